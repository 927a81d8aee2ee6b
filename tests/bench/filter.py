"""Time symlite filter on ordinary log text against grep -c. Exits with 1 if the target is missed."""

import argparse
import filecmp
import os
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import process, report, table
from .fleet import verdict
from .measure import PATIENCE
from .process import Command

TARGET = 0.2
PATTERN = "BuildId"
# Services, a web server, logcat, the kernel and a JVM: full of what frames are made of, but no frames.
LINES = (
    "Dec 25 {time} web{small} systemd[1]: Started session-{number}.scope - Session {number} of User app.",
    '10.0.{small}.{small} - - [25/Dec/2026:{time} +0000] "GET /api/v2/items/{hex}?q=a+b#top HTTP/1.1" 200 '
    '{number} "-" "Mozilla/5.0 (X11; Linux x86_64)"',
    "12-25 {time}.{small:03} {number:5} {number:5} I ActivityManager: Start proc {number}:com.example/u0a"
    "{small} for service {{com.example/.Sync}} (flags=0x{hex})",
    "[{number:5}.{number:06}] pci 0000:00:{small:02x}.0: BAR 0 [mem 0x{hex}-0x{hex} 64bit] (irq #{small})",
    '{{"time":"2026-12-25T{time}Z","level":"info","msg":"grpc call #{number} done","trace":"{hex}{hex}",'
    '"peer":{{"port":{number}}},"tags":["rpc","runtime"]}}',
    "I1225 {time}.{number:06} {number} pool.cc:{small}] worker #{small} (0x7f{hex}) took task [{hex}]",
    "\tat com.example.store.Cache$Loader.load(Cache.java:{small}) ~[store-1.{small}.jar:?]",
    "2026-12-25 {time} UTC [{number}] LOG:  checkpoint complete: wrote {number} buffers (0.{small}%)",
)
# One line in a hundred has to be parsed before it is seen to be no frame.
NEAR_MISS = "Dec 25 {time} web{small} app[{number}]: thread [0x7f{hex}] moved pc to base+0x{hex} (#{small})"


def write_log(path: Path, megabytes: int) -> None:
    dice = random.Random(1)
    block = "".join((dice.choice(LINES) if index % 100 else NEAR_MISS).format(
        time=f"15:{index // 1000 % 60:02}:{index % 60:02}", small=dice.randrange(256),
        number=dice.randrange(99999), hex=f"{dice.getrandbits(32):08x}") + "\n" for index in range(80_000))
    with path.open("w") as log:
        log.write(PATTERN + "\n")  # grep fails if it finds nothing
        while log.tell() < megabytes * 1e6:
            log.write(block)


def rows(symlite: Path, scratch: Path, megabytes: int, repeats: int) -> Iterator[str]:
    log, archive, output = scratch / "log", scratch / "symbols.db", scratch / "output"
    write_log(log, megabytes)
    process.run([symlite, "ingest", archive, symlite], PATIENCE)

    command: Command = [symlite, "filter", archive]
    # With /dev/null as its output, GNU grep stops at the first match.
    sides: list[tuple[str, Command, Path]] = [
        (f"`grep -c {PATTERN}`", ["env", "LC_ALL=C", "grep", "-c", PATTERN], scratch / "count"),
        ("`cat` into a file", ["cat"], output),
        ("`symlite filter`, output discarded", command, Path(os.devnull)),
        ("`symlite filter` into a file", command, output),
    ]
    runs = process.race([partial(process.run, words, PATIENCE, log, target) for _, words, target in sides],
                        repeats)
    if not filecmp.cmp(log, output, shallow=False):
        raise process.Failed("the filter changed the log")
    grep = runs[0].seconds
    for (title, words, _), (seconds, _) in zip(sides, runs):
        has_target = words is command
        yield report.row(title, report.duration(seconds), f"{log.stat().st_size / seconds / 1e6:,.0f} MB/s",
                         f"{grep / seconds:.2f}x", f"{TARGET}x" if has_target else "",
                         verdict(grep / seconds >= TARGET) if has_target else "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.filter", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=250, help="the size of the log")
    parser.add_argument("--repeats", type=int, default=5, help="rounds, of which the best counts")
    parser.add_argument("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    print(report.row("measure", "time", "speed", "of grep's speed", "target", ""),
          "|---|--:|--:|--:|--:|---|", sep="\n")
    symlite = options.build.resolve() / "bin" / "symlite"
    return table.print_rows(lambda scratch: rows(symlite, scratch, options.megabytes, options.repeats))


if __name__ == "__main__":
    sys.exit(main())
