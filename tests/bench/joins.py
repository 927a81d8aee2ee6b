"""A join over a table of samples, run by a new sqlite3 process."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import process
from .measure import Settings


class Sample(NamedTuple):
    build_id: str
    address: int


def write_samples(path: Path, samples: Iterable[Sample]) -> Path:
    """A database with the table `samples`, in this order."""
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE samples(build_id BLOB, addr INTEGER)")
        connection.executemany("INSERT INTO samples VALUES (?, ?)",
                               ((bytes.fromhex(build_id), (address + 2**63) % 2**64 - 2**63)
                                for build_id, address in samples))
    return path


class Join(NamedTuple):
    archive: Path  # the connection's main database, unless it is found by SYMLITE_PATH
    samples: Path
    name_column: str = "function"
    cache_bytes: int | None = None
    by_path: bool = False


class Racer:
    """Runs the sides of one race. They must all give the same totals, and a frame for nearly every sample."""

    def __init__(self, settings: Settings, scratch: Path, count: int) -> None:
        self.settings, self.output, self.count = settings, scratch / "totals", count
        self.totals = ""

    def run(self, join: Join) -> process.Run:
        setting = [f"SELECT sym_config('cache_bytes', {join.cache_bytes})"] if join.cache_bytes else []
        trace = str(join.samples).replace("'", "''")
        command: process.Command = [
            "sqlite3", "-bail", "-readonly", "-init", "/dev/null",
            ":memory:" if join.by_path else join.archive,
            f".load '{self.settings.build / 'lib' / 'symlite.so'}'", f"ATTACH '{trace}' AS trace", *setting,
            f"SELECT count(*), count(f.{join.name_column}), count(f.file), sum(f.line)"
            " FROM trace.samples JOIN symbolize(build_id, addr) AS f"]
        run = process.run(command, self.settings.limit, stdout=self.output,
                          variables={"SYMLITE_PATH": str(join.archive)} if join.by_path else None)
        self.check(join, self.output.read_text().splitlines()[-1])
        return run

    def check(self, join: Join, totals: str) -> None:
        named = int(totals.split("|")[1])
        if named < 0.99 * self.count:
            raise process.Failed(f"{join.archive} names only {named:,} frames for {self.count:,} samples")
        if self.totals and totals != self.totals:
            raise process.Failed(f"{join.archive} gives the totals {totals}, and another run {self.totals}")
        self.totals = totals

    def race(self, joins: Sequence[Join]) -> list[process.Run]:
        return process.race([partial(self.run, join) for join in joins], self.settings.repeats,
                            self.settings.step_seconds)
