"""Every timing and size for one binary."""

import json
import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import answers, corpus, elf, process, workload
from .process import Command, Run

# Seconds for one process, unless an option says otherwise. It only keeps a hang from lasting.
PATIENCE = 1800
# Timed passes in one process, after the one that warms it; and runs to one answer.
BATCH_PASSES, JOIN_PASSES, UNSEEN_PASSES, STARTS = 3, 10, 3, 300
# Where one side is very slow, both get fewer addresses, so that both finish.
SMALL_CACHE_ADDRESSES, ADDR2LINE_ADDRESSES = 20_000, 2000
MEBIBYTE = 1 << 20


class Settings(NamedTuple):
    build: Path
    threads: int
    repeats: int
    step_seconds: float  # a race starts no further round after this long
    limit: float  # seconds for one process
    slow_peers: bool


class Pair(NamedTuple):
    """Seconds or bytes."""

    ours: float
    peer: float


class Join(NamedTuple):
    times: Pair  # the peer is the same join over constants
    cache_bytes: int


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
                  lambda: make(self.gsym, ["llvm-gsymutil-22", f"--convert={path}", f"--out-file={self.gsym}",
                                           f"--num-threads={threads}", "--quiet"]))
        self.figures["size of debug file's"] = Pair(self.archive.stat().st_size, self.gsym.stat().st_size)

    def make_whole(self) -> None:
        """Add what only the stripped binary has. All lookups then use this archive."""
        if stripped := corpus.fetch_stripped(self.binary):
            self.archive.unlink()
            self.run([self.symlite, "ingest", self.archive, self.binary.path, stripped])
            self.run([self.symlite, "list", "--json", self.archive], stdout=self.output)
            builds = json.loads(self.output.read_bytes())
            if [(build["has_lines"], build["has_unwind"]) for build in builds] != [(True, True)]:
                raise process.Failed(f"{stripped} did not add unwind rules to its debug file's build")
        else:
            self.notes.append("The debug file is a whole binary.")
        self.figures["size"] = Pair(self.archive.stat().st_size, self.gsym.stat().st_size)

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

    def drive(self, program: str, passes: int, arguments: Command, batch: Path,
              cache_mb: int | None = None) -> list[list[float]]:
        """A driver's line for each pass after the one that warms it: seconds, frames, and perhaps more."""
        process.run([self.settings.build / "bench" / program, str(1 + passes), *arguments],
                    self.settings.limit, batch, self.output,
                    {"SYMLITE_CACHE_MB": str(cache_mb)} if cache_mb else None)
        lines = [[float(word) for word in line.split()] for line in self.output.read_text().splitlines()]
        frames = {line[1] for line in lines}
        if len(lines) != 1 + passes or 0 in frames or (len(frames) > 1 and "slices" not in arguments):
            raise process.Failed(f"{program} left out a pass, or found no frames or not the same in each")
        return lines[1:]

    def symlite_passes(self, way: str, passes: int, batch: Path,
                       cache_mb: int | None = None) -> list[list[float]]:
        arguments: Command = [way, self.archive, self.binary.path, self.settings.build / "lib"]
        return self.drive("warm_symlite", passes, arguments, batch, cache_mb)

    def race_passes(self, ours: Callable[[int], list[list[float]]], peer: Callable[[int], list[list[float]]],
                    passes: int) -> Pair:
        """The fastest pass of each side. Both run as many processes, of as many passes."""
        sides = process.in_turn([partial(ours, passes), partial(peer, passes)], self.settings.repeats,
                                self.settings.step_seconds)
        return Pair(*(min(line[0] for lines in runs for line in lines) for runs in sides))

    def join(self, way: str, passes: int, batch: Path) -> Join:
        seconds, _, floors, cached = zip(*self.symlite_passes(way, passes, batch))
        return Join(Pair(min(seconds), min(floors)), int(max(cached)))

    def small_caches(self, name: str, addresses: Sequence[int], batch: Path, working_set: int) -> None:
        cache_mb = max(1, round(working_set / 10 / MEBIBYTE))
        self.notes.append(f"The {name} working set is {working_set / MEBIBYTE:.1f} MiB, and its small "
                          f"cache {cache_mb} MiB.")
        count = min(SMALL_CACHE_ADDRESSES, len(addresses) // 2)
        first, second = addresses[:count], addresses[count:2 * count]
        drawn = self.save("drawn", [*first, *second])
        ordered = self.save("ordered", [*sorted(first), *sorted(second)])
        for key, way, path in (("warm", "perfetto", batch), ("join", "slices", drawn),
                               ("ordered join", "slices", ordered)):
            default = partial(self.symlite_passes, way, batch=path)
            self.figures[f"{name} {key}, small cache"] = self.race_passes(partial(default, cache_mb=cache_mb),
                                                                          default, 1)

    def workload(self, name: str, addresses: Sequence[int]) -> None:
        batch = self.save(name, addresses)
        self.race(f"{name} cold", partial(self.run, self.lookup, batch),
                  partial(self.run, self.symbolizer, batch))
        self.figures[f"{name} warm"] = self.race_passes(
            partial(self.symlite_passes, "perfetto", batch=batch),
            partial(self.drive, "warm_gsym", arguments=[self.gsym], batch=batch), BATCH_PASSES)
        join = self.join("join", JOIN_PASSES, batch)
        self.figures[f"{name} join"] = join.times
        if self.is_thorough:
            self.small_caches(name, addresses, batch, join.cache_bytes)

    def threads(self, addresses: Sequence[int]) -> None:
        batch = self.save("threads", addresses)
        two, one = self.race_passes(partial(self.symlite_passes, "threads", batch=batch),
                                    partial(self.symlite_passes, "perfetto", batch=batch), BATCH_PASSES)
        self.figures["threads"] = Pair(two / 2, one)

    def addr2line(self, addresses: Sequence[int]) -> None:
        batch = self.save("addr2line", addresses[:ADDR2LINE_ADDRESSES])
        self.race("addr2line cold", partial(self.run, self.lookup, batch),
                  partial(self.run, ["addr2line", "-fiCe", self.binary.path], batch))

    def measure(self, functions: elf.Functions, uniform: Sequence[int], seed: int) -> None:
        # No tool pays for reading the disk.
        self.run(["cat", self.binary.path])
        self.ingest()
        self.make_whole()
        self.start(uniform)
        self.workload("uniform", uniform)
        unseen = self.save("unseen", workload.unseen(functions, len(uniform), 1 + UNSEEN_PASSES, seed))
        self.figures["unseen join"] = self.join("slices", UNSEEN_PASSES, unseen).times
        if self.is_thorough:
            self.workload("skewed", workload.skewed(functions, len(uniform), seed))
            self.threads(uniform)
        if self.settings.slow_peers:
            self.addr2line(uniform)
