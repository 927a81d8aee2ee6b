"""Every timing and size for one binary."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from . import answers, corpus, elf, process
from .process import Command, Run

# The limit for steps that have no other: it only keeps a hang from lasting.
PATIENCE = 1800
# Passes over a batch in one process, after the one that warms it; and runs to one answer.
BATCH_PASSES, JOIN_PASSES, SHIFTED_PASSES, STARTS = 5, 10, 3, 300
MEBIBYTE = 1 << 20

T = TypeVar("T")


class Settings(NamedTuple):
    build: Path
    threads: int
    repeats: int
    step_seconds: float  # a peer is not run again once it has used this much
    limit: float  # for addr2line, and for symlite with a small cache
    slow_peers: bool


class Pair(NamedTuple):
    """Seconds or bytes. None stands for a run that was stopped at the limit, or lost in noise."""

    ours: float | None
    peer: float | None


class Join(NamedTuple):
    seconds: float
    floor: float  # the seconds of the same join over constants
    cache_bytes: int


def in_turn(ours: Callable[[], T], peer: Callable[[], T], settings: Settings) -> tuple[list[T], list[T]]:
    """Each run of the peer lies between two of ours, so that the machine's drift falls on both."""
    our_runs, peer_runs, used = [ours()], list[T](), 0.0
    while len(peer_runs) < settings.repeats and used < settings.step_seconds:
        start = time.perf_counter()
        peer_runs.append(peer())
        used += time.perf_counter() - start
        our_runs.append(ours())
    return our_runs, peer_runs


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

    def race(self, key: str, ours: Callable[[], Run], peer: Callable[[], Run]) -> None:
        our_best, peer_best = map(process.best, in_turn(ours, peer, self.settings))
        self.figures[key] = Pair(our_best.seconds, peer_best.seconds)
        self.figures[f"{key} memory"] = Pair(our_best.peak_bytes, peer_best.peak_bytes)

    def ingest(self) -> None:
        def make(product: Path, command: Command) -> Run:
            product.unlink(missing_ok=True)
            return process.run(command, PATIENCE)
        path, threads = self.binary.path, self.settings.threads
        self.race("ingest",
                  lambda: make(self.archive, [self.symlite, "ingest", f"-j{threads}", self.archive, path]),
                  lambda: make(self.gsym, ["llvm-gsymutil-22", f"--convert={path}", f"--out-file={self.gsym}",
                                           f"--num-threads={threads}", "--quiet"]))
        self.figures["size of debug file's"] = Pair(self.archive.stat().st_size, self.gsym.stat().st_size)

    def make_whole(self) -> None:
        """Add what only the stripped binary has. All lookups then use this archive."""
        try:
            if stripped := corpus.fetch_stripped(self.binary):
                self.archive.unlink()
                process.run([self.symlite, "ingest", self.archive, self.binary.path, stripped], PATIENCE)
                process.run([self.symlite, "list", "--json", self.archive], PATIENCE, stdout=self.output)
                builds = json.loads(self.output.read_bytes())
                if [(build["has_lines"], build["has_unwind"]) for build in builds] != [(True, True)]:
                    raise process.Failed(f"{stripped} did not add unwind rules to its debug file's build")
            else:
                self.notes.append("The debug file is a whole binary.")
        except corpus.CorpusError as error:
            self.notes.append(f"**The archive is not whole**, as it lacks the unwind rules: {error}.")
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
        """A driver's line for each pass: the seconds, the frames, and perhaps more."""
        process.run([self.settings.build / "bench" / program, str(passes), *arguments],
                    self.settings.limit if cache_mb else PATIENCE, batch, self.output,
                    {"SYMLITE_CACHE_MB": str(cache_mb)} if cache_mb else None)
        lines = [[float(word) for word in line.split()] for line in self.output.read_text().splitlines()]
        frames = {line[1] for line in lines}
        if len(lines) != passes or 0 in frames or (len(frames) > 1 and "shifted" not in arguments):
            raise process.Failed(f"{program} found no frames, or not the same in each pass")
        return lines

    def warm_passes(self, way: str, passes: int, batch: Path,
                    cache_mb: int | None = None) -> list[list[float]]:
        arguments: Command = [way, self.archive, self.binary.path, self.settings.build / "lib"]
        return self.drive("warm_symlite", 1 + passes, arguments, batch, cache_mb)[1:]

    def warm(self, way: str, batch: Path) -> float:
        return min(line[0] for line in self.warm_passes(way, BATCH_PASSES, batch))

    def join(self, way: str, passes: int, batch: Path) -> Join:
        seconds, _, floors, cached = zip(*self.warm_passes(way, passes, batch))
        return Join(min(seconds), min(floors), int(max(cached)))

    def small_cache(self, way: str, batch: Path, cache_mb: int) -> float | None:
        try:
            return self.warm_passes(way, 1, batch, cache_mb)[0][0]
        except process.TooSlow:
            return None

    def workload(self, name: str, batch: Path) -> None:
        self.race(f"{name} cold", lambda: process.run(self.lookup, PATIENCE, batch),
                  lambda: process.run(self.symbolizer, PATIENCE, batch))
        ours, gsym = in_turn(lambda: self.warm("perfetto", batch),
                             lambda: self.drive("warm_gsym", 1, [self.gsym], batch)[0][0], self.settings)
        warm, join = min(ours), self.join("join", JOIN_PASSES, batch)
        self.figures |= {f"{name} warm": Pair(warm, min(gsym)),
                         f"{name} join": Pair(join.seconds, join.floor)}
        if not self.is_thorough:
            return
        ordered = batch.with_suffix(".ordered")
        ordered.write_text(answers.address_lines(sorted(int(line, 16) for line in batch.read_text().split())))
        cache_mb = max(1, round(join.cache_bytes / 10 / MEBIBYTE))
        self.notes.append(f"The {name} working set is {join.cache_bytes / MEBIBYTE:.1f} MiB, and its small "
                          f"cache {cache_mb} MiB.")
        self.figures |= {
            f"{name} warm, small cache": Pair(self.small_cache("perfetto", batch, cache_mb), warm),
            f"{name} join, small cache": Pair(self.small_cache("join", batch, cache_mb), join.seconds),
            f"{name} ordered join, small cache": Pair(self.small_cache("join", ordered, cache_mb),
                                                      join.seconds),
        }

    def threads(self, batch: Path) -> None:
        two, one = in_turn(lambda: self.warm("threads", batch), lambda: self.warm("perfetto", batch),
                           self.settings._replace(repeats=1))
        self.figures["threads"] = Pair(min(two) / 2, min(one))

    def slow_peers(self, addresses: Sequence[int], batch: Path) -> None:
        cold, warm = self.figures["uniform cold"], self.figures["uniform warm"]
        twice = process.run(self.symbolizer, PATIENCE, self.save("twice", [*addresses, *addresses]))
        added = twice.seconds - (cold.peer or 0)
        self.figures["llvm-symbolizer warm"] = Pair(warm.ours, added if added > 0 else None)
        try:
            seconds = process.run(["addr2line", "-fiCe", self.binary.path], self.settings.limit,
                                  batch).seconds
        except process.TooSlow:
            seconds = None
        self.figures["addr2line cold"] = Pair(cold.ours, seconds)

    def measure(self, uniform: Sequence[int], skewed: Sequence[int]) -> None:
        # No tool pays for reading the disk.
        subprocess.run(["cat", self.binary.path], stdout=subprocess.DEVNULL, check=True)
        self.ingest()
        self.make_whole()
        self.start(uniform)
        batch = self.save("uniform", uniform)
        self.workload("uniform", batch)
        if self.is_thorough:
            self.workload("skewed", self.save("skewed", skewed))
            shifted = self.join("shifted", SHIFTED_PASSES, batch)
            self.figures["shifted join"] = Pair(shifted.seconds, shifted.floor)
            self.threads(batch)
        if self.settings.slow_peers:
            self.slow_peers(uniform, batch)
