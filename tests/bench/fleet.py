"""Measure symlite with thousands of builds. Exits with 1 if a target is missed."""

import argparse
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from . import elf, process, report, table
from .measure import PATIENCE
from .process import Command

FIXTURE = Path(__file__).parent.parent / "fixtures" / "chain"
MEGABYTE = 1_000_000
RUN_LENGTH = 1000  # samples in a row from one build, as in traces laid end to end
RENAMED = b"symlite_error_message"


def fleet_id(number: int) -> str:
    return hashlib.sha1(str(number).encode()).hexdigest()


def write_copies(template: Path, numbers: range, directory: Path) -> Path:
    """Copies of a binary that differ in their build ids. Those of symlite differ in one name too, since
    builds of equal contents share their remembered answers."""
    image, own = template.read_bytes(), bytes.fromhex(elf.build_id(template) or "")
    if len(own) != 20 or image.count(own) != 1:
        raise process.Failed(f"{template} needs a SHA-1 build id")
    directory.mkdir()
    for number in numbers:
        copy = image.replace(own, bytes.fromhex(fleet_id(number)))
        copy = copy.replace(RENAMED, b"f%0*d" % (len(RENAMED) - 1, number))
        (directory / f"app-{number}").write_bytes(copy)
    return directory


def verdict(met: bool) -> str:
    return "met" if met else report.MISSED


class Fleet:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.symlite, self.extension = build / "bin" / "symlite", build / "lib" / "symlite.so"
        self.scratch, self.small = scratch, scratch / "small"
        subprocess.run(["gcc", "-O2", "-g", "-Wl,--build-id=sha1", "main.c", "second.c", "-o", self.small],
                       cwd=FIXTURE, check=True)

    def fill(self, template: Path, numbers: range, archive: Path) -> float:
        inputs = write_copies(template, numbers, self.scratch / "inputs")
        os.sync()  # or the first commits would pay for writing the inputs
        seconds = process.run([self.symlite, "ingest", archive, inputs], PATIENCE).seconds
        shutil.rmtree(inputs)
        return seconds

    def split(self, archive: Path) -> Path:
        process.run([self.symlite, "merge", "--split", archive.with_suffix(""), archive], PATIENCE)
        return archive.with_suffix("")

    def query(self, database: str | Path, archive: Path, *statements: str) -> Command:
        return ["sqlite3", database, f".load {self.extension}", ".output /dev/null",
                f"SELECT sym_open('{archive}')", ".output", *statements]

    def first_answers(self, commands: Sequence[Command], repeats: int = 200) -> list[float]:
        """The median time of each. They take turns, so that drift touches all alike."""
        def answer(command: Command) -> float:
            seconds = process.run_bare(command, output)
            if b"outer" not in output.read_bytes():
                raise process.Failed(f"a wrong first answer: {output.read_bytes()!r}")
            return seconds

        output = self.scratch / "output"
        sides = process.in_turn([partial(answer, command) for command in commands], repeats)
        return [statistics.median(times) for times in sides]

    def ingest_growth(self, count: int) -> str:
        """Commits wait for the disk, whose speed drifts. So the short run is the mean of ten, half
        before the long one and half after, which together last as long."""
        def short_run() -> float:
            (self.scratch / "tenth.db").unlink(missing_ok=True)
            return self.fill(self.small, range(count // 10), self.scratch / "tenth.db")

        times = [short_run() for _ in range(5)]
        long = self.fill(self.small, range(count), self.scratch / "many.db")
        times += [short_run() for _ in range(5)]
        short = statistics.mean(times)
        return report.row(f"ingest of {count:,} builds, over {count // 10:,} "
                          f"({report.duration(min(times))} to {report.duration(max(times))})",
                          f"{report.duration(long)} / {report.duration(short)} = {long / short:.2f}x",
                          "12x", verdict(long <= 12 * short))

    def many_builds(self, count: int) -> Iterator[str]:
        yield self.ingest_growth(count)
        few, many = self.scratch / "few.db", self.scratch / "many.db"
        self.fill(self.small, range(10), few)
        symbols = subprocess.run(["nm", self.small], stdout=subprocess.PIPE, text=True, check=True).stdout
        address = next(line.split()[0] for line in symbols.splitlines() if line.endswith(" outer"))
        select = f"SELECT function FROM symbolize('{fleet_id(7)}', '0x{address}')"
        layouts = {"one archive": (few, many), "a directory": (self.split(few), self.split(many))}
        for layout, pair in layouts.items():
            clients: dict[str, list[Command]] = {
                "lookup": [[self.symlite, "lookup", archive, fleet_id(7), address] for archive in pair],
                "SQL": [self.query(":memory:", archive, select) for archive in pair],
            }
            for client, commands in clients.items():
                base, large = self.first_answers(commands)
                yield report.row(f"first answer among {count:,} builds, over 10: {layout}, {client}",
                                 f"{report.duration(large)} / {report.duration(base)} = {large / base:.2f}x",
                                 "1.5x", verdict(large <= 1.5 * base))

    def write_samples(self, builds: int, count: int) -> Path:
        ids = json.dumps([fleet_id(number) for number in range(builds)])
        addresses = json.dumps(elf.Functions(self.symlite).draw(4093, 1))
        script, trace = self.scratch / "samples.sql", self.scratch / "trace.db"
        script.write_text(f"""
            PRAGMA journal_mode=OFF;
            CREATE TEMP TABLE ids(n INTEGER PRIMARY KEY, id);
            CREATE TEMP TABLE addresses(n INTEGER PRIMARY KEY, addr);
            INSERT INTO ids SELECT key, value FROM json_each('{ids}');
            INSERT INTO addresses SELECT key, value FROM json_each('{addresses}');
            CREATE TABLE samples AS SELECT id AS build_id, addr FROM generate_series(0, {count - 1}) s
                CROSS JOIN ids ON ids.n = s.value / {RUN_LENGTH} * 7919 % {builds}
                CROSS JOIN addresses ON addresses.n = s.value % 4093;""")
        process.run(["sqlite3", "-bail", trace], PATIENCE, script)
        return trace

    def long_join(self, builds: int, count: int) -> Iterator[str]:
        """The builds are copies of symlite itself, so that decoded they exceed the cache."""
        archive, output = self.scratch / "join.db", self.scratch / "output"
        if RENAMED not in self.symlite.read_bytes():
            raise process.Failed(f"{self.symlite} has no {RENAMED.decode()}, by which its copies differ")
        for first in range(0, builds, 100):
            self.fill(self.symlite, range(first, min(first + 100, builds)), archive)
        trace = self.write_samples(builds, count)
        join = ("SELECT sum(depth = 0), sum(length(function) + length(file) + line),"
                " sym_config('cache_bytes') FROM samples, symbolize(build_id, addr)")
        for layout, source, setting in (("one archive", archive, "sym_config('cache_bytes')"),
                                        ("a directory", self.split(archive), str(32 * MEGABYTE))):
            run = process.run(self.query(trace, source, f"SELECT sym_config('cache_bytes', {setting})", join),
                              PATIENCE, stdout=output)
            answered, _, bound = map(int, output.read_text().splitlines()[-1].split("|"))
            if answered != count:
                raise process.Failed(f"the join answered {answered:,} of {count:,} samples")
            if run.peak_bytes < bound / 2:
                raise process.Failed("the join did not fill the cache")
            yield report.row(f"peak memory of a join of {count:,} samples over {builds:,} builds: {layout}, "
                             f"cache of {report.megabytes(bound)}",
                             f"{report.megabytes(run.peak_bytes)}, in {report.duration(run.seconds)}",
                             report.megabytes(bound + 50 * MEGABYTE),
                             verdict(run.peak_bytes <= bound + 50 * MEGABYTE))


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.fleet", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--builds", type=int, default=10_000, help="the join has a tenth as many")
    parser.add_argument("--samples", type=int, default=10_000_000, help="in the join")
    parser.add_argument("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    print(report.row("measure", "figure", "at most", ""), "|---|--:|--:|---|", sep="\n")

    def rows(scratch: Path) -> Iterator[str]:
        fleet = Fleet(options.build.resolve(), scratch)
        yield from fleet.many_builds(options.builds)
        yield from fleet.long_join(options.builds // 10, options.samples)

    return table.print_rows(rows)


if __name__ == "__main__":
    sys.exit(main())
