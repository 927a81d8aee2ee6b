"""Every timing and size for one binary."""

import json
import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import answers, corpus, elf, process, products, workload
from .process import Command, Run

# Seconds for one process, unless an option says otherwise. It only keeps a hang from lasting.
PATIENCE = 1800
# Timed passes in one process, after the one that warms it; and runs to one answer.
JOIN_PASSES, UNSEEN_PASSES, STARTS = 10, 3, 300
# addr2line is very slow, so both sides get fewer addresses.
ADDR2LINE_ADDRESSES = 2000


class Settings(NamedTuple):
    build: Path
    threads: int
    repeats: int  # rounds of a race, and timed passes of a warm batch
    step_seconds: float  # a race starts no further round after this long
    limit: float  # seconds for one process
    slow_peers: bool


class Pair(NamedTuple):
    """Seconds or bytes."""

    ours: float
    peer: float


class Bench:
    """measure() fills `figures`, under the keys of report.MEASURES, and `notes`. Unless it is
    thorough, it leaves out the workloads that have no targets."""

    def __init__(self, settings: Settings, binary: corpus.Binary, scratch: Path, is_thorough: bool) -> None:
        self.settings, self.binary, self.scratch, self.is_thorough = settings, binary, scratch, is_thorough
        self.build_id = elf.build_id(binary.path) or ""
        self.archive, self.gsym = scratch / "archive.db", scratch / "converted.gsym"
        self.output = scratch / "output"
        self.symlite = settings.build / "bin" / "symlite"
        self.lookup: Command = [self.symlite, "lookup", self.archive, self.build_id]
        self.symbolizer: Command = [*answers.LLVM_SYMBOLIZER, f"--obj={binary.path}"]
        self.figures: dict[str, Pair] = {}
        self.notes: list[str] = []

    def save(self, name: str, addresses: Sequence[int]) -> Path:
        (self.scratch / name).write_text(answers.address_lines(addresses))
        return self.scratch / name

    def run(self, command: Command, stdin: Path = Path(os.devnull), stdout: Path = Path(os.devnull)) -> Run:
        return process.run(command, self.settings.limit, stdin, stdout)

    def race(self, key: str, ours: Callable[[], Run], peer: Callable[[], Run]) -> None:
        our_best, peer_best = process.race([ours, peer], self.settings.repeats, self.settings.step_seconds)
        self.figures[key] = Pair(our_best.seconds, peer_best.seconds)
        self.figures[f"{key} memory"] = Pair(our_best.peak_bytes, peer_best.peak_bytes)

    def ingest(self) -> None:
        def make(product: Path, command: Command) -> Run:
            product.unlink(missing_ok=True)
            return self.run(command)
        path, threads = self.binary.path, self.settings.threads
        self.race("ingest",
                  lambda: make(self.archive, [self.symlite, "ingest", f"-j{threads}", self.archive, path]),
                  lambda: make(self.gsym, products.convert_command(path, self.gsym, threads)))
        kept = products.Products(self.settings.build, threads, self.settings.limit)
        kept.adopt(self.binary, self.archive, self.gsym)
        self.figures["size of debug file's"] = Pair(self.archive.stat().st_size, self.gsym.stat().st_size)

    def make_whole(self, release_1: Path) -> None:
        """Add what only the stripped binary has. All lookups then use this archive."""
        inputs = [self.binary.path]
        if stripped := corpus.fetch_stripped(self.binary):
            inputs.append(stripped)
            self.archive.unlink()
            self.run([self.symlite, "ingest", self.archive, *inputs])
            self.run([self.symlite, "list", "--json", self.archive], stdout=self.output)
            builds = json.loads(self.output.read_bytes())
            if [(build["has_lines"], build["has_unwind"]) for build in builds] != [(True, True)]:
                raise process.Failed(f"{stripped} did not add unwind rules to its debug file's build")
        else:
            self.notes.append("The debug file is a whole binary.")
        self.figures["size"] = Pair(self.archive.stat().st_size, self.gsym.stat().st_size)
        earlier = self.scratch / "release-1.db"
        self.run([release_1, "ingest", earlier, *inputs])
        self.figures["size since release 1"] = Pair(self.archive.stat().st_size, earlier.stat().st_size)

    def start(self, addresses: Sequence[int]) -> None:
        extension = self.settings.build / "lib" / "symlite.so"
        times: list[list[float]] = [[], [], []]
        for address in addresses[:STARTS]:
            query = f"SELECT function, file, line FROM symbolize('{self.build_id}', '{address:#x}')"
            commands: list[Command] = [[*self.lookup, hex(address)],
                                       ["sqlite3", self.archive, f".load '{extension}'", query],
                                       ["sqlite3", ":memory:", "select 1"]]
            for command, found in zip(commands, times):
                found.append(process.run_bare(command, self.output))
                if self.output.read_bytes().strip() in (b"", b"%#x ??" % address):
                    raise process.Failed(f"{command[0]} gave no answer for {address:#x}")
        lookup, shell, floor = (statistics.median(found) for found in times)
        self.figures |= {"start": Pair(max(lookup, shell), floor), "start of lookup": Pair(lookup, floor),
                         "start of shell": Pair(shell, floor)}

    def drive(self, program: str, passes: int, arguments: Command, batch: Path) -> list[list[float]]:
        """A driver's line for each pass after the one that warms it: seconds, frames, and perhaps more."""
        process.run([self.settings.build / "bench" / program, str(1 + passes), *arguments],
                    self.settings.limit, batch, self.output)
        lines = [[float(word) for word in line.split()] for line in self.output.read_text().splitlines()]
        frames = {line[1] for line in lines}
        if len(lines) != 1 + passes or 0 in frames or (len(frames) > 1 and "slices" not in arguments):
            raise process.Failed(f"{program} left out a pass, or found no frames or not the same in each")
        return lines[1:]

    def symlite_passes(self, way: str, passes: int, batch: Path) -> list[list[float]]:
        arguments: Command = [way, self.archive, self.binary.path, self.settings.build / "lib"]
        return self.drive("warm_symlite", passes, arguments, batch)

    def race_passes(self, ours: Callable[[int], list[list[float]]],
                    peer: Callable[[int], list[list[float]]]) -> Pair:
        """The fastest pass of each side. Both run as many processes, of as many passes."""
        passes = self.settings.repeats
        sides = process.in_turn([partial(ours, passes), partial(peer, passes)], self.settings.repeats,
                                self.settings.step_seconds)
        return Pair(*(min(line[0] for lines in runs for line in lines) for runs in sides))

    def join(self, way: str, passes: int, batch: Path) -> Pair:
        """The peer is the same join over constants."""
        seconds, _, floors = zip(*self.symlite_passes(way, passes, batch))
        return Pair(min(seconds), min(floors))

    def cold(self, addresses: Sequence[int]) -> None:
        batch = self.save("cold", addresses)
        self.race("uniform cold", partial(self.run, self.lookup, batch),
                  partial(self.run, self.symbolizer, batch))

    def workload(self, name: str, addresses: Sequence[int]) -> None:
        batch = self.save(name, addresses)
        self.figures[f"{name} warm"] = self.race_passes(
            partial(self.symlite_passes, "perfetto", batch=batch),
            partial(self.drive, "warm_gsym", arguments=[self.gsym], batch=batch))
        self.figures[f"{name} join"] = self.join("join", JOIN_PASSES, batch)

    def threads(self, addresses: Sequence[int]) -> None:
        batch = self.save("threads", addresses)
        two, one = self.race_passes(partial(self.symlite_passes, "threads", batch=batch),
                                    partial(self.symlite_passes, "perfetto", batch=batch))
        self.figures["threads"] = Pair(two / 2, one)

    def addr2line(self, addresses: Sequence[int]) -> None:
        batch = self.save("addr2line", addresses[:ADDR2LINE_ADDRESSES])
        self.race("addr2line cold", partial(self.run, self.lookup, batch),
                  partial(self.run, ["addr2line", "-fiCe", self.binary.path], batch))

    def measure(self, functions: elf.Functions, uniform: Sequence[int], seed: int, release_1: Path) -> None:
        # No tool pays for reading the disk.
        self.run(["cat", self.binary.path])
        self.ingest()
        self.make_whole(release_1)
        self.start(uniform)
        self.cold(uniform)
        self.workload("uniform", uniform)
        shifted = self.save("shifted", workload.shifted(uniform, 1 + UNSEEN_PASSES))
        self.figures["shifted join"] = self.join("slices", UNSEEN_PASSES, shifted)
        if self.is_thorough:
            fresh = self.save("fresh", workload.fresh(functions, len(uniform), 1 + UNSEEN_PASSES, seed))
            self.figures["fresh join"] = self.join("slices", UNSEEN_PASSES, fresh)
            self.workload("skewed", workload.skewed(functions, len(uniform), seed))
            self.threads(uniform)
        if self.settings.slow_peers:
            self.addr2line(uniform)
