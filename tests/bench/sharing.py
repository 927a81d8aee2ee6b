"""What a build costs in an archive that has its predecessors."""

import os
import shutil
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import corpus, elf, process, report
from .joins import Join, Racer, Sample, write_samples
from .measure import STARTS, Pair, Settings
from .products import Products
from .table import ratio_row

# The most that the archive may grow by, as a share of the build alone.
RELEASE_TARGETS, COMMIT_TARGET = {"libjvm": 0.15, "vmlinux": 0.3}, 0.1
DIFFERENCE_TARGET = 1.5
EARLY_NIGHT = 10
# Two equal costs are measured as unequal, so "no more" allows a tenth.
LATE_NIGHT_TARGET = 1.1
# A nightly's runs are so short that they need more rounds.
NIGHTLY_ROUNDS = 10
ALONE = "the build alone"


class Addition(NamedTuple):
    """A side of a race."""

    program: Path
    before: Path | None  # the archive that it goes into, or None for an empty one
    after: Path


def copy_to_disk(source: Path, target: Path) -> None:
    """Or the next commit would pay for writing the copy."""
    shutil.copyfile(source, target)
    with target.open("rb") as stream:
        os.fsync(stream.fileno())


def size(archive: Path | None) -> int:
    return archive.stat().st_size if archive and archive.exists() else 0


class Sharing:
    def __init__(self, settings: Settings, scratch: Path, addresses: int, seed: int) -> None:
        self.settings, self.scratch, self.addresses, self.seed = settings, scratch, addresses, seed
        self.products = Products(settings.build, settings.threads, settings.limit)

    def ingest(self, archive: Path, program: Path) -> process.Run:
        return process.run([self.products.symlite, "ingest", f"-j{self.settings.threads}", archive, program],
                           self.settings.limit)

    def growth(self, archive: Path, program: Path) -> int:
        before = size(archive)
        self.ingest(archive, program)
        return size(archive) - before

    def add(self, addition: Addition) -> process.Run:
        addition.after.unlink(missing_ok=True)
        if addition.before:
            copy_to_disk(addition.before, addition.after)
        return self.ingest(addition.after, addition.program)

    def first_answer(self, archive: Path, samples: Iterator[Sample]) -> float:
        build_id, address = next(samples)
        output = self.scratch / "output"
        seconds = process.run_bare([self.products.symlite, "lookup", archive, build_id, hex(address)], output)
        if output.read_bytes().strip() in (b"", b"%#x ??" % address):
            raise process.Failed(f"{archive} gave no answer for {address:#x}")
        return seconds

    def draw(self, program: Path, count: int) -> list[Sample]:
        build_id = elf.build_id(program) or ""
        return [Sample(build_id, address) for address in elf.Functions(program).draw(count, self.seed)]

    def times(self, sides: Sequence[Addition], rounds: int, count: int) -> dict[str, Pair]:
        """Race two additions, and then queries of what they leave."""
        seconds = self.settings.step_seconds
        ingests = process.race([partial(self.add, side) for side in sides], rounds, seconds)

        # One program must give the same totals in either archive.
        programs = {side.program for side in sides}
        samples = {program: self.draw(program, count) for program in programs}
        racers = {program: Racer(self.settings, self.scratch, count) for program in programs}
        tables = [write_samples(side.after.with_suffix(".samples"), samples[side.program]) for side in sides]
        joins = process.race([partial(racers[side.program].run, Join(side.after, table))
                              for side, table in zip(sides, tables)], rounds, seconds)

        starts = process.in_turn([partial(self.first_answer, side.after, iter(samples[side.program]))
                                  for side in sides], min(STARTS, count))
        return {"ingest time": Pair(*(run.seconds for run in ingests)),
                f"join time, {count:,} addresses": Pair(*(run.seconds for run in joins)),
                "time to one answer": Pair(*(statistics.median(times) for times in starts))}

    def releases(self, older: corpus.Binary, newer: corpus.Binary) -> Iterator[str]:
        shared = Addition(newer.path, self.products.archive(older), self.scratch / "shared.db")
        alone = Addition(newer.path, None, self.scratch / "alone.db")
        times = self.times([shared, alone], self.settings.repeats, self.addresses)
        yield ratio_row(f"{newer.name} of {newer.package}, after {older.package.split()[1]}: growth", ALONE,
                        Pair(size(shared.after) - size(shared.before), size(alone.after)), report.kilobytes,
                        target=RELEASE_TARGETS.get(newer.name), is_share=True)
        for title, pair in times.items():
            yield ratio_row(f"its {title}", ALONE, pair, report.duration, target=DIFFERENCE_TARGET)

    def commits(self, programs: Sequence[Path]) -> str:
        """A commit that leaves the program as it was would be free, and so does not count."""
        first, *changed = {elf.build_id(program): program for program in programs}.values()
        archive, alone = self.scratch / "commits.db", self.scratch / "alone.db"
        self.ingest(archive, first)
        pairs = []
        for program in changed:
            alone.unlink(missing_ok=True)
            pairs.append(Pair(self.growth(archive, program), self.growth(alone, program)))
        mean_alone = statistics.mean(pair.peer for pair in pairs)
        mean_share = statistics.mean(pair.ours / pair.peer for pair in pairs)
        title = f"{len(programs)} commits of symlite: mean growth by the {len(changed)} that change it"
        return ratio_row(title, ALONE, Pair(mean_share * mean_alone, mean_alone), report.kilobytes,
                         target=COMMIT_TARGET, is_share=True)

    def nightlies(self, programs: Sequence[Path]) -> Iterator[str]:
        archive = self.scratch / "nightlies.db"
        sides: list[Addition] = []
        growths = []
        for night, program in enumerate(programs, 1):
            if night in (EARLY_NIGHT, len(programs)):
                before = self.scratch / f"before-{night}.db"
                shutil.copyfile(archive, before)
                sides.insert(0, Addition(program, before, self.scratch / f"after-{night}.db"))
            growths.append(self.growth(archive, program))

        # Edits differ in size, so each night stands with those before it, but for the first of all.
        window, early = EARLY_NIGHT - 1, f"nightly {EARLY_NIGHT}"
        late_growth = statistics.mean(growths[-window:])
        yield ratio_row(f"nightly {len(programs)}: growth, mean of the last {window}", early,
                        Pair(late_growth, statistics.mean(growths[1:EARLY_NIGHT])), report.kilobytes,
                        target=LATE_NIGHT_TARGET)
        times = self.times(sides, NIGHTLY_ROUNDS * self.settings.repeats, max(1, self.addresses // 10))
        for title, pair in times.items():
            yield ratio_row(f"its {title}", early, pair, report.duration, target=LATE_NIGHT_TARGET)
        yield ratio_row(f"all {len(programs)} nightlies: mean growth", "the first alone",
                        Pair(statistics.mean(growths[1:]), growths[0]), report.kilobytes, is_share=True)
