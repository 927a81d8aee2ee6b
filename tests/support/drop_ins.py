"""What the tests of the drop-ins share."""

import os

from support.common import BUILD, copy_fixture, run, symlite

COMPAT = BUILD / "compat"
SYMBOLIZER, ADDR2LINE = COMPAT / "llvm-symbolizer", COMPAT / "addr2line"
LLVM_ADDR2LINE = COMPAT / "llvm-addr2line"


def build_shapes(directory):
    """DWARF 4, because GNU addr2line is wrong about 5."""
    copy_fixture("drop_ins", directory)
    run("g++", "-O1", "-gdwarf-4", "-Wl,--build-id", "shapes.cc", "-o", "shapes", cwd=directory)
    return directory / "shapes"


def strip_into_archive(binary):
    """Leave the names and lines in an archive alone, and give the environment that finds it."""
    archive = binary.with_name(binary.name + ".db")
    symlite("ingest", archive, binary)
    run("strip", binary)
    return {**os.environ, "SYMLITE_PATH": str(archive), "PATH": f"{COMPAT}:{os.environ['PATH']}"}
