"""Programs that are checked against their source: at their marks, and at every byte of their code."""

import functools
import json
import os
import re
from pathlib import Path

import pytest
from support.common import (FIXTURES, NM, build_id, connect, copy_fixture, frames, line_of, marks, run,
                            symlite)

CLANG = "clang-22"
COMPILERS = ["gcc", CLANG]
LINKERS = ["bfd", "gold", "lld", *os.environ.get("SYMLITE_TEST_LINKERS", "").split()]
each_compiler = pytest.mark.parametrize("compiler", COMPILERS)
each_linker = pytest.mark.parametrize("linker", LINKERS)
each_script_linker = pytest.mark.parametrize("linker", [name for name in LINKERS if name != "mold"])


def link_with(linker):
    """Flags with which either compiler uses a linker, and asks it for a build id."""
    return ["-B/usr/lib/llvm-22/bin"] * (linker == "lld") + [f"-fuse-ld={linker}", "-Wl,--build-id=sha1"]


def bare(function):
    """`shop::Till::open(int)` is `open`."""
    return function and function.replace("(anonymous namespace)", "").split("(")[0].split("::")[-1]


@functools.cache
def owners(source):
    """The function that each line of a C or C++ fixture is in, going by braces in the first column."""
    lines = (FIXTURES / source).read_text().splitlines()
    found, name = {}, None
    for number, line in enumerate(lines, 1):
        if lines[number:number + 1] == ["{"]:
            name = re.findall(r"(~?\w+)\(", line)[-1]
        if name:
            found[number] = name
        if line.startswith("}"):
            name = None
    return found


class Program:
    """A copy of a fixture, in which `prog` is built and then ingested."""

    def __init__(self, fixture, directory):
        self.fixture = fixture
        self.directory = copy_fixture(fixture, directory)
        self.binary = self.directory / "prog"

    def run(self, *command):
        return run(*command, cwd=self.directory).stdout

    def link(self, compiler, *arguments, linker="bfd"):
        if linker == "mold" and "clang" not in compiler:  # it cannot read gcc 16's scripts for these
            arguments += ("-shared-libgcc" if compiler == "g++" else "-static-libgcc", "-fno-link-libatomic")
        self.run(compiler, *arguments, *link_with(linker), "-o", "prog")
        return self

    def ingest(self):
        archive = self.directory / "symbols.db"
        assert "warning" not in symlite("ingest", archive, self.binary).stderr
        self.connection, self.id = connect(archive), build_id(self.binary)
        return self

    @functools.cached_property
    def marks(self):
        return marks(self.binary)

    @functools.cached_property
    def symbols(self):
        """name: (address, size)"""
        rows = [line.split() for line in self.run(*NM, "-P", "--defined-only", "prog").splitlines()]
        return {row[0]: (int(row[2], 16), int(row[3], 16) if row[3:] else 0) for row in rows}

    def dump(self, *options):
        return self.run("llvm-dwarfdump-22", *options, "prog")

    def functions(self):
        """(name, DW_AT_low_pc) of each function's DIE, whatever the linker wrote there."""
        found = []
        for die in self.dump("--debug-info", "--verbose").split("\n\n"):
            name = re.search(r'DW_AT_(?:name|abstract_origin).*"(.*)"', die)
            address = re.search(r"DW_AT_low_pc.*?0x([0-9a-f]{16})", die)
            if "DW_TAG_subprogram" in die and name and address:
                found.append((name[1], int(address[1], 16)))
        return found

    def sections(self):
        """name: (address, size, flags)"""
        table = self.run("readelf", "-SW", "prog")
        rows = re.findall(r"\] (\S+) +\w+ +(\w{8,}) \w+ (\w+) \w\w +([A-Z]*)", table)
        return {name: (int(address, 16), int(size, 16), flags) for name, address, size, flags in rows}

    def frames(self, address):
        return frames(self.connection, self.id, address)

    def at_mark(self, mark):
        """The frames at a mark of which there is one copy."""
        (address,) = self.marks[mark]
        return self.frames(address)

    def place(self, function, source, text):
        return function, source, line_of(f"{self.fixture}/{source}", text)

    def stack(self, *places):
        """The frames for places written `file:text`, innermost first, with the functions of the source."""
        found = [self.place(None, *place.split(":", 1)) for place in places]
        return [(owners(f"{self.fixture}/{file}")[line], file, line) for _, file, line in found]

    def bare_frames(self, mark):
        return [(bare(function), file, line) for function, file, line in self.at_mark(mark)]

    def assert_stacks(self, stacks):
        """`stacks` gives the places of each mark."""
        got = {mark: self.bare_frames(mark) for mark in stacks}
        wanted = {mark: self.stack(*places) for mark, places in stacks.items()}
        wrong = [(mark, got[mark], wanted[mark]) for mark in stacks if got[mark] != wanted[mark]]
        assert not wrong, f"mark, frames, right frames: {wrong}"

    def all_frames(self):
        """Every distinct frame at any byte of code, with the first address that has it."""
        code = [address for start, size, flags in self.sections().values() if "X" in flags
                for address in range(start, start + size)]
        rows = self.connection.execute(
            "SELECT function, file, line, min(value) FROM json_each(?), symbolize(?, value) GROUP BY 1, 2, 3",
            (json.dumps(code), self.id))
        found = {(name, file and os.path.basename(file), line): hex(at) for name, file, line, at in rows}
        assert found
        return found

    def assert_consistent(self):
        """Nothing named dead is found, and no function comes with a line that is not its own."""
        wrong = {}
        for (function, file, line), address in self.all_frames().items():
            source = Path(self.fixture, file or "")
            if "dead" in f"{function} {file}":
                wrong[function, file, line] = address
            elif function and line and os.path.splitext(file)[1] in (".c", ".cc", ".h"):
                if owners(source).get(line) != re.sub(r"[. ].*", "", bare(function)):
                    wrong[function, file, line] = address
        assert not wrong, wrong
