"""libsymlite, from C programs."""

import os
import random
import re
import shutil

import pytest
from support.common import (BUILD, CHAIN, EXTENSION, PROGRAM_FLAGS, ROOT, build_chain, build_id, connect,
                            marks, run, symlite)

LIB = BUILD / "lib"
IO, NOT_ARCHIVE, CORRUPT, INVALID, UNKNOWN_BUILD = "2", "3", "4", "6", "7"


def link(source, output, *compiler):
    run(*compiler, "-Wall", "-Wextra", "-Werror", *PROGRAM_FLAGS, f"-I{BUILD}/include", source, "-pthread",
        f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lsymlite", "-o", output)
    return output


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    program = link(ROOT / "tests/programs/batch.c", tmp_path_factory.mktemp("batch") / "batch",
                   "gcc", f"-I{ROOT}")

    def ask(archive, requests, flags=0):
        output = run(program, archive, flags, *(word for request in requests for word in request)).stdout
        return [line.split("\t") for line in output.splitlines()]
    return ask


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An archive of two builds whose binaries are gone, and each one's marks by its id."""
    directory = tmp_path_factory.mktemp("stored")
    binaries = [build_chain(directory / "src", level, name=f"prog{level}") for level in ("-O2", "-O0")]
    symlite("ingest", directory / "a.db", *binaries)
    found = {build_id(binary): marks(binary) for binary in binaries}
    shutil.rmtree(directory / "src")
    return directory / "a.db", found


def first_mark(stored, mark=3, build=0):
    name, found = list(stored[1].items())[build]
    return name, found[mark][0]


def test_shuffled_mixed_and_repeated_requests_match_the_source(batch, stored):
    archive, found = stored
    asked = [(mark, spelling, address) for build in found for mark in CHAIN for address in found[build][mark]
             for spelling in (build, build, "0x" + build.upper(), "raw:" + build, "raw:" + build + "0000")]
    random.Random(1).shuffle(asked)
    rows = batch(archive, [request[1:] for request in asked])
    for index, (mark, _, _) in enumerate(asked):
        stack = [(row[2], os.path.basename(row[3]), int(row[4])) for row in rows if row[1] == str(index)]
        assert stack in CHAIN[mark]


def test_every_field_equals_sql(batch, stored):
    archive, found = stored
    requests = [(build, found[build][3][0] + step) for step in range(-300, 300) for build in found]
    sql = """SELECT function, file, ifnull(line, 0), linkage_name, ifnull(col, 0), ifnull(discriminator, 0),
             ifnull(decl_line, 0), inlined, ifnull(function_offset, 0) FROM symbolize(?, ?) ORDER BY depth"""
    connection = connect(archive)
    expected = [["frame", str(index), *map(str, row)] for index, request in enumerate(requests)
                for row in connection.execute(sql, request)]
    assert len(expected) > 300
    assert batch(archive, requests) == expected


def test_errors_are_per_request_and_in_order(batch, stored):
    good = first_mark(stored)
    rows = batch(stored[0], [("abcd", 1), good, ("not hex", 1), (good[0], 2**64 - 1), ("abcd", 1)])
    assert [row[:3] for row in rows] == [["frame", "1", "outer"], ["error", "0", UNKNOWN_BUILD],
                                         ["error", "2", INVALID], ["error", "4", UNKNOWN_BUILD]]
    assert "abcd" in rows[1][3] and "not hex" in rows[2][3]


def test_a_damaged_build_fails_only_its_own_requests(batch, stored, tmp_path):
    archive = shutil.copy(stored[0], tmp_path)
    connect(archive).execute(
        "DELETE FROM symlite_blocks WHERE rowid = (SELECT min(rowid) FROM symlite_blocks)")
    frame, error = batch(archive, [first_mark(stored), first_mark(stored, build=1)])
    assert frame[2] == "outer" and error[2] == CORRUPT and archive in error[3]


def test_empty_batch(batch, stored):
    assert batch(stored[0], []) == []


def test_flags(batch, stored):
    names = [batch(stored[0], [first_mark(stored)], flags)[0][2:6:3] for flags in (1, 2)]
    assert names == [["None", "outer"], ["outer", "None"]]
    assert batch(stored[0], [], 4)[0][:2] == ["failed", INVALID]


def test_search_path_and_directories(batch, stored, monkeypatch):
    assert batch(stored[0].parent, [first_mark(stored)])[0][2] == "outer"
    assert batch("", [first_mark(stored)])[0][2] == UNKNOWN_BUILD
    monkeypatch.setenv("SYMLITE_PATH", str(stored[0]))
    assert batch("", [first_mark(stored)])[0][2] == "outer"


@pytest.mark.parametrize("path, status", [(ROOT / "absent.db", IO), (ROOT / "Makefile", NOT_ARCHIVE)])
def test_open_names_the_bad_file(batch, path, status):
    (row,) = batch(path, [])
    assert row[:2] == ["failed", status] and str(path) in row[2]


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -pedantic", "g++ -std=c++11 -pedantic -xc++"])
def test_the_documented_example(stored, tmp_path, compiler):
    source = tmp_path / "where.c"
    source.write_text(re.search(r"```c\n(#include.*?)```", (ROOT / "docs/c-api.md").read_text(), re.S)[1])
    program = link(source, tmp_path / "where", *compiler.split())
    output = run(program, stored[0], "prog-O2", hex(first_mark(stored, 5)[1])).stdout
    assert [(function, file, int(line)) for function, file, line
            in re.findall(r"(\w+) at .*/(.*):(\d+)", output)] == CHAIN[5][0]
    assert "unknown build" in run(program, stored[0], "other", "0", status=1).stderr


def test_what_the_libraries_link_and_export():
    def needed(library):
        return set(re.findall(r"NEEDED.*\[lib(\w+)", run("readelf", "-d", library).stdout))
    assert needed(EXTENSION) - {"asan"} == {"zstd", "c"}
    assert needed(LIB / "libsymlite.so") - {"asan"} == {"sqlite3", "zstd", "c"}
    headers = "".join(path.read_text() for path in (ROOT / "ext/include").glob("*.h"))
    declared = re.findall(r"^SYMLITE_API[^(]*\b(symlite_\w+)\(", headers, re.M)
    exported = run("nm", "-D", "--defined-only", LIB / "libsymlite.so").stdout
    assert set(re.findall(r" T (\w+)", exported)) == set(declared)
