"""What trace.db holds in tests/fixtures/format-1 and trace-format-2. As a program, it writes the latter.

The recordings are composed from the addresses in expected.json, whose frames are llvm-symbolizer's.
Every later release must read both files, so one is written only while its format is unreleased.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from support.execution import Etrace
from support.profiles import pprof
from support.common import FIXTURES, symlite

STORED = FIXTURES / "format-1"
TRACES = {1: STORED / "trace.db", 2: FIXTURES / "trace-format-2" / "trace.db"}
BUILD = next(build for build in json.loads((STORED / "expected.json").read_text())["builds"]
             if build["paths"] == ["/opt/c++"])
MISSING = "ab" * 20
NANOSECONDS_PER_HIT, NANOSECONDS_PER_BYTE, OUTSIDE_NANOSECONDS = 1000, 10, 7

# By address: (function, file, line) from the innermost.
FRAMES = {int(address, 16): [(BUILD["demangled"].get(name, name), file, line)
                             for name, file, line, *_ in frames]
          for address, frames in BUILD["frames"].items()}
MAIN, FILL = ([address for address in sorted(FRAMES) if name in FRAMES[address][-1][0]]
              for name in ("main", "fill"))
PUSH = next(address for address in FILL if len(FRAMES[address]) == 2)

# Hits by stack, from the innermost. None is code of the missing build. One stack is recursive.
SAMPLES = {(PUSH, MAIN[1]): 5, (FILL[0], MAIN[1]): 3, (MAIN[0],): 2, (PUSH, FILL[0], MAIN[1]): 7,
           (None, MAIN[1]): 1}
# It runs twice, and ends before fill's last instruction.
RANGE = FILL[0], FILL[-1]


def compose(directory):
    """A pprof profile and an etrace file."""
    address, offset = max(segment[:2] for segment in BUILD["segments"] if segment[0] <= RANGE[0])
    base = 0x7f0000000000
    mappings = [(base + address, base + 0x100000, offset, "/opt/c++", BUILD["build_id"]),
                (0x1000, 0x2000, 0, "/lib/gone.so", MISSING)]
    profile, ranges = directory / "cpu.pprof", directory / "run.etrace"
    profile.write_bytes(pprof([([(1, base + place) if place else (2, 0x1234) for place in places],
                                [hits, NANOSECONDS_PER_HIT * hits]) for places, hits in SAMPLES.items()],
                              mappings))
    ranges.write_bytes(Etrace().file([(NANOSECONDS_PER_BYTE * (RANGE[1] - RANGE[0]), *RANGE)] * 2 +
                                     [(OUTSIDE_NANOSECONDS, 0x900000, 0x900010)]))
    return profile, ranges


def write_trace(directory):
    archive, trace = shutil.copyfile(STORED / "symbols.db", directory / "writing.db"), directory / "trace.db"
    with closing(sqlite3.connect(trace, isolation_level=None)) as connection:
        connection.executescript("PRAGMA page_size = 512; VACUUM")
        symlite("import", archive, trace, *compose(directory), "--exe", BUILD["build_id"])
        connection.execute("UPDATE recordings SET modified = 0, path = replace(path, ?, '/opt')",
                           (str(directory),))
        connection.execute("VACUUM")
    return trace


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(write_trace(Path(scratch)), TRACES[2])
