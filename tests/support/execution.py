"""Programs whose counts are in their source, their QEMU logs, composed etrace files, and lcov's format."""

import functools
import re
import resource
import sqlite3
import struct
import tempfile
from collections import namedtuple
from contextlib import closing
from pathlib import Path

from support.common import FIXTURES, copy_fixture, run, symlite

LOG_ITEMS = "exec,nochain,in_asm,page"
SOURCES = ("main.c", "other.c")
SCRATCH = tempfile.TemporaryDirectory(prefix="symlite-execution-")

Program = namedtuple("Program", "path archive directory")
Record = namedtuple("Record", "path lines entries starts")


@functools.cache
def program(*command):
    """Build in a copy of the `coverage` fixture, once."""
    directory = copy_fixture("coverage", tempfile.mkdtemp(dir=SCRATCH.name)).resolve()
    run(*command, "-g", "-Wl,--build-id=sha1", "-o", "prog", cwd=directory)
    symlite("ingest", directory / "symbols.db", directory / "prog")
    return Program(directory / "prog", directory / "symbols.db", directory)


def plain():
    return program("gcc", "-O0", "-fPIE", "-pie", *SOURCES)


def bare(target="x86_64-linux-gnu"):
    """With no C library, so that its log is small."""
    return program("clang-22", "-target", *target.split(), "-O0", "-fno-pic", "-nostdlib", "-static",
                   "-fuse-ld=lld-22", "-Wl,-e,_start", "start.c", *SOURCES)


@functools.cache
def qemu_log(built, machine="x86_64", items=LOG_ITEMS, options=()):
    log = Path(tempfile.mkdtemp(dir=SCRATCH.name)) / "qemu.log"
    run(f"qemu-{machine}", *options, "-d", items, "-D", log, built.path, status=None, cwd=log.parent,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    return log


def report(built, recording, form, *options, **more):
    return symlite("report", built.archive, recording, "--exe", built.path, "--format", form, *options,
                   **more)


def imported(built, recording, database, *options, **more):
    return symlite("import", built.archive, database, recording, "--exe", built.path, *options, **more)


def rows(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchall()


def symbols(binary):
    """Each function's first address and its end."""
    found = re.findall(r"^(\w+) (\w+) [tT] (\S+)$", run("llvm-nm-22", "-S", binary).stdout, re.M)
    return {name: (int(start, 16), int(start, 16) + int(size, 16)) for start, size, name in found}


def stated(word, *files):
    """The counts that the fixture's comments state: (file, line) -> count."""
    return {(file, number): int(match[1]) for file in files
            for number, text in enumerate((FIXTURES / "coverage" / file).read_text().splitlines(), 1)
            if (match := re.search(rf"/\* {word} (\d+) \*/", text))}


def parse_lcov(text):
    """The records by file name. Their totals must be those of their lines."""
    records = {}
    assert text.endswith("end_of_record\n")
    for part in text.split("end_of_record\n")[:-1]:
        fields = [line.split(":", 1) for line in part.splitlines()]

        def pairs(key):
            return [value.split(",") for name, value in fields if name == key]

        totals = dict(fields)
        record = Record(totals["SF"], {int(line): int(count) for line, count in pairs("DA")},
                        {name: int(count) for count, name in pairs("FNDA")},
                        {name: int(line) for line, name in pairs("FN")})
        assert record.entries.keys() == record.starts.keys()
        for key, counts, found, hit in ("DA", record.lines, "LF", "LH"), ("FN", record.entries, "FNF", "FNH"):
            assert int(totals[found]) == len(counts) == len(pairs(key))
            assert int(totals[hit]) == sum(map(bool, counts.values()))
        assert records.setdefault(Path(record.path).name, record) is record
    return records


def assert_stated_counts(text, files=(*SOURCES, "shared.h"), times=1):
    records = parse_lcov(text)
    lines = {(file, line): count for file in files for line, count in records[file].lines.items()}
    entries = {(file, records[file].starts[name]): count for file in files
               for name, count in records[file].entries.items()}
    for word, got in ("ran", lines), ("entered", entries):
        expected = {place: count * times for place, count in stated(word, *files).items()}
        wrong = {place: (got.get(place), count) for place, count in expected.items()
                 if got.get(place) != count}
        assert expected and not wrong, f"{word}: (got, stated) {wrong}"


class Etrace:
    """Composes the records of an etrace file."""

    def __init__(self, order="<", bits=64):
        self.order, self.bits = order, bits

    def record(self, kind, payload, cpu=0):
        return struct.pack(f"{self.order}HHI", kind, cpu, len(payload)) + payload

    def info(self, flags=0, major=0):
        return self.record(0x4554, struct.pack(f"{self.order}QHH", flags, major, 0))

    def arch(self):
        """The guest's byte order is not the file's, and the host's bits are not the guest's."""
        return self.record(5, struct.pack(f"{self.order}IBBIBB", 62, self.bits, self.order == "<",
                                          62, 96 - self.bits, self.order == ">"))

    def executed(self, entries, cpu=0):
        """Each entry is (duration, start, end)."""
        layout = self.order + ("III" if self.bits == 32 else "IQQ")
        return self.record(1, struct.pack(f"{self.order}Q", 1000) +
                           b"".join(struct.pack(layout, *entry) for entry in entries), cpu)

    def file(self, entries):
        return self.info() + self.arch() + self.executed(entries)
