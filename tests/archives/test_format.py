"""Archives of earlier releases stay readable, and those of later ones are refused untouched."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from support import format_reader
from support.format import assert_read_as_observed
from support.keeping import archive_of, assert_answers, assert_holds, program, sql, stored
from support.sql import scalar
from support.common import FIXTURES, builds, connect, line_of, symlite
from support.unwind import Rule, assert_rules

FIXTURE = FIXTURES / "format-1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
CXX = "33" * 20
CURRENT = 1


@pytest.fixture
def old(tmp_path):
    return shutil.copyfile(FIXTURE / "symbols.db", tmp_path / "old.db")


def assert_places(db, build):
    """symbolize(), sym_lines(), sym_inlines() and sym_status() at each address."""
    key = build["go_build_id"] or build["build_id"]
    assert len(build["frames"]) > 10
    for address, frames in build["frames"].items():
        number, names = int(address, 16), [build["demangled"].get(frame[0], frame[0]) for frame in frames]
        expected = [(name, *frame) for name, frame in zip(names, frames)]
        columns = "function, linkage_name, file, line, ifnull(col, 0), discriminator"
        assert db.execute(f"SELECT {columns} FROM symbolize(?, ?)", (key, address)).fetchall() == expected
        assert db.execute(f"SELECT {columns} FROM sym_lines(?1, ?2, ?2 + 1)",
                          (key, number)).fetchall() == expected[:1]
        assert db.execute("SELECT function, caller, call_file, call_line, call_col FROM sym_inlines(?1)"
                          " WHERE start_addr <= ?2 AND end_addr > ?2 ORDER BY level DESC",
                          (key, number)).fetchall() == [
            (callee, caller, *frame[1:4]) for callee, caller, frame in zip(names, names[1:], frames[1:])]
        assert scalar(db, "sym_status(?, ?)", key, address) == "ok"
        # These two go through the postings.
        for condition, value in ("file", frames[0][1]), ("linkage_name", frames[0][0]):
            assert scalar(db, f"sum(start_addr <= ?2 AND end_addr > ?2) FROM sym_lines(?1)"
                              f" WHERE {condition} = ?3", key, number, value) == 1


def assert_symbols(db, build):
    key = build["build_id"]
    for address, size, kind, _, name in build["symbols"]:
        assert db.execute("SELECT name, kind, addr, ifnull(size, 0) FROM sym_symbols(?, ?)",
                          (key, name)).fetchall() == [
            (build["demangled"].get(name, name), "data" if kind == "OBJECT" else "function", address, size)]
        assert scalar(db, "sym_from_name(?, ?)", key, f"{name}+2") == address + 2
    for address, offset, size, _ in build["segments"]:
        if size:
            assert scalar(db, "sym_from_offset(?, ?)", key, offset + size - 1) == address + size - 1
    assert scalar(db, "sym_from_name(?, '.text')", key) == build["sections"][".text"][0]


def assert_plain_names(db):
    """Right answers are in stack.cc."""
    for name, linkage_name, text in [("limit", "_ZN5store5limitE", "long limit"),
                                     ("fill", "_ZN5store4fillERNS_5StackIiEEi", "void fill"),
                                     ("Stack::operator+=", "_ZN5store5StackIiEpLEi", "operator+=")]:
        rows = db.execute("SELECT linkage_name, file, line FROM sym_symbols(?, ?)", (CXX, name)).fetchall()
        assert rows == [(linkage_name, "/src/stack.cc", line_of("format-1/stack.cc", text))]
    assert set(db.execute("SELECT call_line FROM sym_inlines(?, 'push')", (CXX,))) == {
        (line_of("format-1/stack.cc", text),) for text in ("stack.push(i)", "push(value)")}


def assert_expected(archive):
    listed = {build["build_id"]: build for build in builds(archive)}
    with closing(connect()) as db:
        db.execute("SELECT sym_open(?)", (str(archive),))
        for build in EXPECTED["builds"]:
            for key in "go_build_id", "labels", "paths":
                assert listed[build["build_id"]][key] == build[key]
            assert db.execute("SELECT arch, has_lines, has_segments, has_unwind FROM sym_builds"
                              " WHERE build_id = ?", (build["build_id"],)).fetchall() == [
                (build["arch"], 1, 1, bool(build["rules"]))]
            assert_places(db, build)
            assert_symbols(db, build)
            assert_rules(archive, build["build_id"], [Rule(*rule) for rule in build["rules"]])
        assert_plain_names(db)


def test_the_fixture_is_what_it_claims(old):
    assert sql(old, "SELECT value FROM symlite_meta WHERE key = 'format'") == [(1,)]
    assert dict(sql(old, "SELECT lower(hex(build_id)), count(*) FROM symlite_layers GROUP BY 1")) == {
        build["build_id"]: build["layers"] for build in EXPECTED["builds"]}
    assert {frame[1][:5] for build in EXPECTED["builds"] for frames in build["frames"].values()
            for frame in frames} == {"/src/"}
    layers = [layer for build in format_reader.read(old).values() for layer in build.layers]
    assert {path[:5] for layer in layers for path in layer.files.values()} == {"/src/"}
    assert b"/tmp/" not in old.read_bytes()

    rows = [row for layer in layers for row in layer.unwind_rows]
    assert {row.machine for row in rows} == {62, 183}
    assert {row.rule.flags for row in rows} == {0, 1, 2}
    assert {place.kind for row in rows for place in row.rule.registers} == set(range(7))
    assert {symbol.kind for layer in layers for symbol in layer.symbols} == {0, 1, 2, 3}
    assert {space for layer in layers for space, _ in layer.postings} == {0, 1, 2}
    for kind, count in enumerate([8, 13, 3, 5, 7, 5]):
        assert {number for layer in layers for _, frame in layer.blocks[kind]
                for number, column in enumerate(format_reader.split(frame)) if column} == set(range(count))


def test_the_docs_suffice_to_read_format_1(old):
    read = format_reader.read(old)
    for build in EXPECTED["builds"]:
        assert_read_as_observed(read[build["build_id"]], build, build["stride"])


def test_format_1_is_read_and_checked_without_being_changed(old):
    assert_expected(old)
    assert f"ok: {len(EXPECTED['builds'])} builds" in symlite("check", old).stderr
    assert old.read_bytes() == (FIXTURE / "symbols.db").read_bytes()


def test_format_1_is_merged_from(old, tmp_path):
    new = archive_of(tmp_path / "new.db", "ant")
    symlite("merge", new, old)
    assert_expected(new)
    assert stored(old).items() <= stored(new).items()
    assert sql(new, "SELECT count(*) FROM symlite_builds WHERE added = ?", EXPECTED["added"]) == [
        (len(EXPECTED["builds"]),)]


def layout(archive):
    return (sql(archive, "SELECT name, sql FROM sqlite_master WHERE name LIKE 'symlite%' ORDER BY name"),
            sql(archive, "SELECT value FROM symlite_meta WHERE key = 'format'"))


def test_a_writer_brings_format_1_to_the_tables_of_a_new_archive(old, tmp_path):
    symlite("ingest", old, program("ant").binary)
    assert layout(old) == layout(archive_of(tmp_path / "new.db", "ant"))
    assert layout(old)[1] == [(CURRENT,)]
    assert_expected(old)
    assert_answers(old, "ant")
    symlite("check", old)


def test_a_migration_is_whole_or_absent(tmp_path):
    """From format 0, a database with no archive. A user's own name blocks it half way."""
    database = tmp_path / "trace.db"
    sql(database, "CREATE TABLE symlite_paths_by_path(addr)")
    before = database.read_bytes()
    assert "symlite_paths_by_path" in symlite("ingest", database, program("ant").binary, status=1).stderr
    assert database.read_bytes() == before
    sql(database, "ALTER TABLE symlite_paths_by_path RENAME TO samples")
    symlite("ingest", database, program("ant").binary)
    assert layout(database) == layout(archive_of(tmp_path / "new.db", "ant"))
    assert_holds(database, "ant")


@pytest.mark.parametrize("changes, message", [
    ([f"UPDATE symlite_meta SET value = {CURRENT + 1} WHERE key = 'format'", "DROP TABLE symlite_aliases"],
     f"has format {CURRENT + 1}, .* upgrade symlite"),
    (["DELETE FROM symlite_meta WHERE key = 'format'"], "no format version"),
])
def test_another_format_is_refused_by_everything(old, tmp_path, changes, message):
    for change in changes:
        sql(old, change)
    before, other = old.read_bytes(), archive_of(tmp_path / "other.db", "ant")
    for command in (["ingest", old, program("ant").binary], ["list", old], ["check", old],
                    ["lookup", old, "inlines", "0x1000"], ["remove", old, "inlines"],
                    ["prune", "--label=release", old], ["merge", old, other], ["merge", other, old]):
        assert re.search(f"old.db: .*{message}", symlite(*command, status=1).stderr), command
    with closing(connect(old)) as connection, pytest.raises(sqlite3.DatabaseError, match=message):
        connection.execute("SELECT * FROM symbolize(?, 4096)", (EXPECTED["builds"][0]["build_id"],))
    assert old.read_bytes() == before
    assert_holds(other, "ant")
