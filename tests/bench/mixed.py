"""Joins whose samples jump between large builds."""

import mmap
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from . import corpus, elf, fleet, process, report, workload
from .joins import Join, Racer, Sample, write_samples
from .measure import Pair, Settings
from .products import Products
from .table import ratio_row

# Each size of the cache, and the least speed with it.
SPEED_TARGETS = {32_000_000: 2, 4_000_000: 1}
MEMORY_BEYOND_CACHE = 30_000_000
TIME_ORDER_TARGET = 2
# How the large binaries' source paths start.
SOURCE_ROOTS = ("/", ".", "make", "debian")


def layer_digests(archive: Path) -> list[int]:
    with closing(sqlite3.connect(archive)) as connection:
        return [digest for digest, in connection.execute("SELECT digest FROM symlite_layers")]


def check_unrelated(archives: Sequence[Path]) -> None:
    """The cache is keyed by digest, so equal layers would count as one."""
    digests = [digest for archive in archives for digest in layer_digests(archive)]
    if len(digests) < len(archives) or len(set(digests)) != len(digests):
        raise process.Failed(f"the {len(archives)} builds have only {len(set(digests))} different layers")


def replace_id(path: Path, old: str, new: str) -> None:
    with path.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as image:
        start = image.find(b"GNU\0" + bytes.fromhex(old)) + 4
        if start < 4 or len(old) != len(new):
            raise process.Failed(f"{path} needs a SHA-1 build id")
        image[start:start + len(new) // 2] = bytes.fromhex(new)


class Mixed:
    def __init__(self, settings: Settings, binaries: Sequence[corpus.Binary], scratch: Path) -> None:
        self.settings, self.binaries, self.scratch = settings, binaries, scratch
        self.products = Products(settings.build, settings.threads, settings.limit)
        self.functions = [elf.Functions(binary.path) for binary in binaries]
        self.ids = [elf.build_id(binary.path) or "" for binary in binaries]

    def warm_gsym(self, files: Sequence[Path], batch: Path) -> process.Run:
        """The pass after the one that warms the reader."""
        output = self.scratch / "output"
        run = process.run([self.settings.build / "bench" / "warm_gsym", "2", *files], self.settings.limit,
                          batch, output)
        passes = [line.split() for line in output.read_text().splitlines()]
        if len(passes) != 2 or not int(passes[1][1]):
            raise process.Failed("warm_gsym left out a pass, or found no frames")
        return run._replace(seconds=float(passes[1][0]))

    def shuffled(self, count: int, seed: int) -> Iterator[str]:
        drawn = workload.interleave([functions.draw(share, seed) for functions, share
                                     in zip(self.functions, workload.shares(count, len(self.ids)))], seed)
        samples = write_samples(self.scratch / "shuffled.db",
                                (Sample(self.ids[index], address) for index, address in drawn))
        batch, archive = self.scratch / "batch", self.scratch / "all.db"
        batch.write_text("".join(f"{address:#x} {index}\n" for index, address in drawn))
        process.run([self.products.symlite, "merge", archive, *map(self.products.archive, self.binaries)],
                    self.settings.limit)
        files = [self.products.gsym(binary) for binary in self.binaries]

        racer = Racer(self.settings, self.scratch, count)
        joins = [Join(archive, samples, "linkage_name", size, by_path)
                 for by_path in (False, True) for size in SPEED_TARGETS]
        sides = [*(partial(racer.run, join) for join in joins), partial(self.warm_gsym, files, batch)]
        *runs, peer = process.race(sides, self.settings.repeats, self.settings.step_seconds)
        title = f"{count:,} shuffled addresses of {len(self.ids)} builds"
        for join, run in zip(joins, runs):
            yield from shuffled_rows(title, join, run, peer)

    def ingest_copy(self, number: int, archive: Path) -> None:
        """A binary under another build id, with other source paths."""
        index = number % len(self.binaries)
        copy, build_id = self.scratch / f"copy-{index}", fleet.fleet_id(number)
        if not copy.exists():
            shutil.copyfile(self.binaries[index].path, copy)
        replace_id(copy, elf.build_id(copy) or "", build_id)
        prefixes = [f"--map-prefix={root}=/copy-{number}/{root.strip('/.')}" for root in SOURCE_ROOTS]
        process.run([self.products.symlite, "ingest", *prefixes, archive, copy], self.settings.limit)

    def unrelated_builds(self, count: int) -> Path:
        """A directory with an archive for each, so that none is stored as a difference."""
        directory = self.scratch / "unrelated"
        directory.mkdir()
        for number in range(count):
            binary = self.binaries[number % len(self.binaries)]
            kept = self.products.update(self.products.path(binary, f"{number}.db"),
                                        partial(self.ingest_copy, number), binary.path, self.products.symlite)
            shutil.copyfile(kept, directory / f"{fleet.fleet_id(number)}.db")
        check_unrelated(list(directory.iterdir()))
        return directory

    def time_order(self, builds: int, count: int, seed: int) -> str:
        directory = self.unrelated_builds(builds)
        batches = [workload.skewed(self.functions[number % len(self.functions)], share, seed + number)
                   for number, share in enumerate(workload.shares(count, builds))]
        ids = [fleet.fleet_id(number) for number in range(builds)]
        samples = [Sample(ids[index], address) for index, address in workload.interleave(batches, seed)]
        tables = (write_samples(self.scratch / "timed.db", samples),
                  write_samples(self.scratch / "sorted.db", sorted(samples)))
        timed, ordered = Racer(self.settings, self.scratch, count).race(
            [Join(directory, table, by_path=True) for table in tables])
        return ratio_row(f"{count:,} skewed samples of {builds} unrelated builds, in time order: time each",
                         "the same, sorted", Pair(timed.seconds / count, ordered.seconds / count),
                         report.microseconds, target=TIME_ORDER_TARGET)


def shuffled_rows(title: str, join: Join, run: process.Run, peer: process.Run) -> Iterator[str]:
    size = join.cache_bytes or 0
    title += f"{' by `SYMLITE_PATH`' if join.by_path else ''}, {size // 1_000_000} MB cache"
    yield ratio_row(f"{title}: speed", f"a warm {report.READER}", Pair(run.seconds, peer.seconds),
                    report.duration, is_speed=True, target=None if join.by_path else SPEED_TARGETS[size])
    bound = size + MEMORY_BEYOND_CACHE
    needed = "" if join.by_path else f"≤ {report.megabytes(bound)} {fleet.verdict(run.peak_bytes <= bound)}"
    yield report.row("its peak memory", "", report.megabytes(run.peak_bytes), needed)
