"""Time symbolize_stack() beside symbolize() on the same frames. Exits with 1 if the target is missed."""

import argparse
import json
import random
import re
import sqlite3
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from . import elf, process, report, table
from .measure import PATIENCE, Pair

DEPTH, PROCESSES, DISTINCT_STACKS, CALL_SITES = 20, 4, 10_007, 10_000
SPELLINGS = {"as_blob": "blobs", "as_hex": "hex words", "as_json": "JSON arrays"}
READ = "SELECT count(*), sum(length(function) + length(file) + line) FROM "


def map_of_a_run(symlite: Path, archive: Path) -> str:
    with subprocess.Popen([symlite, "lookup", archive, symlite.name], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        child.stdin.write(b"0\n")
        child.stdin.flush()
        child.stdout.readline()
        return subprocess.check_output([symlite, "maps", str(child.pid)], text=True)


def write_trace(path: Path, symlite: Path, archive: Path, count: int) -> None:
    """Samples of several runs of symlite, in turn. Each stack is there in three spellings, and as frames."""
    maps = [map_of_a_run(symlite, archive) for _ in range(PROCESSES)]
    starts = [int(re.findall(rf"^(\w+)-.* {re.escape(str(symlite))} ", text, re.M)[0], 16) for text in maps]
    sites, chance = elf.Functions(symlite).draw(CALL_SITES, 1), random.Random(1)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("""PRAGMA journal_mode=OFF;
            CREATE TABLE processes(pid INTEGER PRIMARY KEY, maps);
            CREATE TEMP TABLE drawn(n INTEGER PRIMARY KEY, pid, as_blob, as_hex, as_json, addrs)""")
        db.executemany("INSERT INTO processes VALUES (?, ?)", enumerate(maps))
        for number in range(DISTINCT_STACKS):
            pid, addresses = number % PROCESSES, chance.choices(sites, k=DEPTH)
            stack = [starts[pid] + address + bool(position) for position, address in enumerate(addresses)]
            db.execute("INSERT INTO drawn VALUES (?, ?, ?, ?, ?, ?)", (
                number, pid, struct.pack(f"<{DEPTH}Q", *stack), " ".join(map(hex, stack)), json.dumps(stack),
                json.dumps(addresses)))
        series = (f"WITH RECURSIVE s(k) AS (SELECT 0 UNION ALL SELECT k + 1 FROM s LIMIT {count}) "
                  f"SELECT {{}} FROM s CROSS JOIN drawn ON n = k * 7919 % {DISTINCT_STACKS}")
        for name in SPELLINGS:
            db.execute(f"CREATE TABLE {name} AS " + series.format(f"pid, {name} AS stack"))
        db.execute("CREATE TABLE frames AS "
                   + series.format(f"X'{elf.build_id(symlite)}' AS build_id, value AS addr")
                   + " CROSS JOIN json_each(addrs)")


def rows(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    build = options.build.resolve()
    symlite, archive, trace = build / "bin" / "symlite", scratch / "symbols.db", scratch / "trace.db"
    process.run([symlite, "ingest", archive, symlite], PATIENCE)
    write_trace(trace, symlite, archive, options.stacks)
    answers = set()

    def join(source: str) -> process.Run:
        output = scratch / "output"
        run = process.run(["sqlite3", trace, f".load {build / 'lib' / 'symlite.so'}",
                           f"SELECT sym_open('{archive}')", READ + source], PATIENCE, stdout=output)
        answers.add(output.read_text())
        return run

    sources = [f"{name} CROSS JOIN processes USING (pid), symbolize_stack(maps, stack)" for name in SPELLINGS]
    peer, *ours = process.race([partial(join, source) for source in ("frames, symbolize(build_id, addr)",
                                                                     *sources)], options.repeats, 120)
    if len(answers) != 1:
        raise process.Failed(f"the joins do not agree: {sorted(answers)}")
    for title, run in zip(SPELLINGS.values(), ours):
        yield table.ratio_row(f"{options.stacks:,} stacks of {DEPTH} frames, as {title}", "`symbolize()`",
                              Pair(run.seconds, peer.seconds), report.duration, target=1.5)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.stacks", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--stacks", type=int, default=1_000_000, help="in the join")
    parser.add_argument("--repeats", type=int, default=3, help="rounds, of which the best counts")
    parser.add_argument("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    print(*table.ratio_heading("`symbolize_stack()`"), sep="\n")
    return table.print_rows(partial(rows, options))


if __name__ == "__main__":
    sys.exit(main())
