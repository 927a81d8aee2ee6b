"""What symlite writes today is what docs/ specifies: the Python reader gets other tools' answers from it."""

import pytest
import xxhash

from support import format_reader
from support.format_reader import CODE, FILES, FUNCTIONS, POSTINGS, SYMBOLS, UNWIND
from support.format import assert_read_as_observed, observe
from support.common import build_id, run, symlite
from support.stored_archive import compile_release

LIBRARY_USER = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>
struct Shape {
    virtual ~Shape() {}
    virtual int operator()(int) const;
    bool operator<(const Shape &) const;
    long n;
};
int Shape::operator()(int i) const { return i + n; }
bool Shape::operator<(const Shape &other) const { return n < other.n; }
void order(std::vector<Shape> &shapes) { std::sort(shapes.begin(), shapes.end()); }
int &slot(std::map<std::string, int> &map, const char *key) { return map[key]; }
"""


def read_back(binary, stride=1):
    archive = binary.with_suffix(".db")
    symlite("ingest", archive, binary)
    build, observed = format_reader.read(archive)[build_id(binary)], observe(binary, stride)
    assert len(observed["frames"]) > 300 and observed["symbols"] and observed["rules"]
    assert_read_as_observed(build, observed, stride)
    return build.layers[0]


def test_templates_and_operators(tmp_path):
    (tmp_path / "user.cc").write_text(LIBRARY_USER)
    run("clang-22", "-O2", "-g", "-fPIC", "-shared", "-Wl,--build-id", "user.cc", "-o", "user.so",
        cwd=tmp_path)
    layer = read_back(tmp_path / "user.so")
    assert max(len(row.stack) for row in layer.rows) > 5


def test_several_blocks_of_every_kind(tmp_path):
    """Each unit has a variable of one name, so that its entry refers to many symbol blocks."""
    units, per_unit = 4, 2100
    for unit in range(units):
        lines = [f'.file {i + 1} "unit{unit}-{i}.cc"' for i in range(100)] + [".text"]
        for i in range(per_unit):
            name = f"_Z7fn{unit}{i:04}v"
            lines += [f".type {name}, @function", f"{name}:", ".cfi_startproc",
                      f".loc {i % 100 + 1} {i + 1} {i % 7}", "nop", f".cfi_def_cfa_offset {16 + i % 5 * 8}",
                      "ret", ".cfi_endproc", f".size {name}, . - {name}"]
        lines += [".type table, @object", "table: nop", ".size table, 1"]
        (tmp_path / f"{unit}.s").write_text("\n".join(lines) + "\n")
    run("gcc", "-g", "-shared", "-nostdlib", "-Wl,--build-id", *(f"{unit}.s" for unit in range(units)),
        "-o", "large.so", cwd=tmp_path)
    layer = read_back(tmp_path / "large.so", stride=23)
    assert all(len(layer.blocks[kind]) > 1 for kind in (CODE, FUNCTIONS, FILES, SYMBOLS, UNWIND, POSTINGS))
    assert [len(entry.symbol_blocks) for entry in layer.entries.values() if entry.name == "table"] == [units]


def test_releases_that_share_their_rows(tmp_path):
    """The last two have the same code."""
    releases = [compile_release(tmp_path, release) for release in (1, 2, 3, 4, 5)]
    for binary, _ in releases:
        symlite("ingest", tmp_path / "all.db", binary)
    read = format_reader.read(tmp_path / "all.db")
    for binary, build in releases:
        assert_read_as_observed(read[build], observe(binary, 7), 7)
    assert {way[:2] for build in read.values() for way in build.layers[0].ways} >= {
        ("alias", "whole"), ("alias", "edits"), ("alias", "frame"), ("edits", "edits"), ("frame", "frame")}
    layer = read[build].layers[0]
    hashes = [xxhash.xxh3_64_intdigest(entry.name) for entry in layer.entries.values()]
    assert layer.likeness[:8] == tuple(min(each >> 32 for each in hashes if each % 8 == n) for n in range(8))


@pytest.mark.parametrize("name, identifier", [
    ("std::vector<int>::push_back", "push_back"), ("Foo::~Foo", "Foo"), ("vtable for Foo", "Foo"),
    ("Foo::operator+=", "operator+="), ("operator<< <char>", "operator<"), ("operator new", "operator")])
def test_the_examples_of_identifiers(name, identifier):
    assert format_reader.name_key(name) == xxhash.xxh3_64_intdigest(identifier) & 0xffffff
