"""Reports of a real recording, beside perf's own."""

import functools
import json
import re
from collections import Counter

import pytest

from support.builds import perf
from support.common import FIXTURES, run, scratch, symlite

RECORD = ("record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-c", "200000", "--user-callchains",
          "-o", "perf.data")


@functools.cache
def workload():
    path = scratch() / "work"
    run("g++", "-std=c++17", "-O1", "-g1", "-Wl,--build-id", FIXTURES / "perf/workload.cc", "-o", path)
    return path


def recorded(directory, program, *options):
    perf(directory, *RECORD, *options, program, "300")
    symlite("ingest", "symbols.db", "perf.data", cwd=directory)
    return directory / "symbols.db", directory / "perf.data"


def suggestions(archive, data):
    commands = ("report", archive, data), ("import", archive, "t.db", data), ("report", archive, "t.db")
    return [symlite(*command, cwd=data.parent).stderr.count("frame pointers; record with --call-graph dwarf")
            for command in commands]


def test_reports_on_code_without_frame_pointers(tmp_path):
    inputs = recorded(tmp_path, workload(), "-g")
    text = perf(tmp_path, "report", "--stdio", "--no-inline", "--no-children", "--no-demangle", "-g", "none",
                "-F", "sample,dso,sym", "-i", "perf.data").stdout
    # perf names the stubs by their order, and is wrong for some.
    theirs = Counter(int(count) for count, name in re.findall(r"^ *(\d+) +work +\[\.\] (\S+)", text, re.M)
                     if not re.search("@plt|^0x|^_init$", name))

    def ours(*options):
        rows = json.loads(symlite("report", "--json", "--module", "work", *options, *inputs).stdout)
        return Counter(row["self_hits"] for row in rows
                       if row["self_hits"] and not re.search(r"@plt|^\[|^work\+", row["function"]))

    assert sum(theirs.values()) > 3 and ours("--no-inline") == theirs != ours()
    assert suggestions(*inputs) == [1, 1, 1]


@pytest.mark.parametrize("frames, options", [
    ("-fno-omit-frame-pointer", ["-g"]), ("-fomit-frame-pointer", []),
    ("-fomit-frame-pointer", ["--call-graph", "dwarf"])], ids=str)
def test_dwarf_is_not_suggested_without_cause(tmp_path, frames, options):
    run("gcc", "-O1", frames, "-Wl,--build-id", FIXTURES / "pprof/busy.c", "-o", tmp_path / "busy")
    assert suggestions(*recorded(tmp_path, tmp_path / "busy", *options)) == [0, 0, 0]
