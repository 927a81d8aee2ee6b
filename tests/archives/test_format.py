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
from support.common import FIXTURES, builds, connect, line_of, run, symlite
from support.unwind import Rule, assert_rules

FIXTURE = FIXTURES / "format-1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
SHARING = FIXTURES / "format-2"
SHARING_EXPECTED = json.loads((SHARING / "expected.json").read_text())
CXX = "33" * 20
CURRENT = 2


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


def assert_expected(archive, expected=EXPECTED):
    listed = {build["build_id"]: build for build in builds(archive)}
    with closing(connect()) as db:
        db.execute("SELECT sym_open(?)", (str(archive),))
        for build in expected["builds"]:
            for key in "go_build_id", "labels", "paths":
                assert listed[build["build_id"]][key] == build[key]
            assert db.execute("SELECT arch, has_lines, has_segments, has_unwind FROM sym_builds"
                              " WHERE build_id = ?", (build["build_id"],)).fetchall() == [
                (build["arch"], 1, 1, bool(build["rules"]))]
            assert_places(db, build)
            assert_symbols(db, build)
            assert_rules(archive, build["build_id"], [Rule(*rule) for rule in build["rules"]])
        if expected is EXPECTED:
            assert_plain_names(db)


def assert_read_by_the_docs(archive, expected=EXPECTED):
    """Gives the layers of the expected builds."""
    read = format_reader.read(archive)
    for build in expected["builds"]:
        assert_read_as_observed(read[build["build_id"]], build, build["stride"])
    return [layer for build in expected["builds"] for layer in read[build["build_id"]].layers]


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
    assert not any(layer.is_packed for layer in assert_read_by_the_docs(old))


def test_format_1_is_read_and_checked_without_being_changed(old):
    assert_expected(old)
    assert f"ok: {len(EXPECTED['builds'])} builds" in symlite("check", old).stderr
    assert old.read_bytes() == (FIXTURE / "symbols.db").read_bytes()


def test_format_1_is_read_as_the_main_database_of_a_read_only_connection(old):
    with closing(connect(f"file:{old}?mode=ro", uri=True)) as db:
        for build in EXPECTED["builds"]:
            assert_places(db, build)
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.execute("DELETE FROM symlite_labels")


def test_format_1_is_merged_from_and_packed(old, tmp_path):
    new = archive_of(tmp_path / "new.db", "ant")
    symlite("merge", new, old)
    assert_expected(new)
    assert all(layer.is_packed for layer in assert_read_by_the_docs(new))
    symlite("check", new)
    assert old.read_bytes() == (FIXTURE / "symbols.db").read_bytes()
    assert sql(new, "SELECT count(*) FROM symlite_builds WHERE added = ?", EXPECTED["added"]) == [
        (len(EXPECTED["builds"]),)]


def layout(archive):
    return (sql(archive, "SELECT name, sql FROM sqlite_master WHERE name LIKE 'symlite%' ORDER BY name"),
            sql(archive, "SELECT value FROM symlite_meta WHERE key = 'format'"))


def test_a_writer_brings_format_1_to_the_tables_of_a_new_archive(old, tmp_path):
    before = stored(old)
    symlite("ingest", old, program("ant").binary)
    assert before.items() < stored(old).items()
    assert not any(layer.is_packed for layer in assert_read_by_the_docs(old))
    assert layout(old) == layout(archive_of(tmp_path / "new.db", "ant"))
    assert layout(old)[1] == [(CURRENT,)]
    assert_expected(old)
    assert_answers(old, "ant")
    symlite("check", old)


@pytest.fixture(params=["plain", "indexed"])
def with_negative_ids(old, request):
    """Format 1 lets a row name another that has its bytes. Here all do, and equal ones name the same."""
    sql(old, "INSERT INTO symlite_blocks SELECT -min(id), data FROM symlite_blocks GROUP BY data")
    sql(old, "UPDATE symlite_blocks AS b SET data = (SELECT id FROM symlite_blocks"
             " WHERE id < 0 AND data = b.data) WHERE id > 0")
    if request.param == "indexed":
        sql(old, "CREATE INDEX symlite_blocks_by_shared ON symlite_blocks(data)"
                 " WHERE typeof(data) = 'integer'")
    assert sql(old, "SELECT sum(id < 0) < sum(id > 0) FROM symlite_blocks") == [(1,)]
    return old


def test_negative_ids_are_read_merged_from_and_migrated(with_negative_ids, tmp_path):
    old, plain = with_negative_ids, shutil.copyfile(FIXTURE / "symbols.db", tmp_path / "plain.db")
    assert_expected(old)
    assert_read_by_the_docs(old)
    symlite("check", old)
    for source in old, plain:
        symlite("merge", source.with_suffix(".new"), source)
        symlite("remove", source, "inlines")
        symlite("check", source)
    assert stored(old.with_suffix(".new")) == stored(plain.with_suffix(".new"))
    assert sql(old, "SELECT * FROM symlite_blocks") == sql(plain, "SELECT * FROM symlite_blocks")
    assert layout(old) == layout(plain)


@pytest.mark.parametrize("change", [
    "DELETE FROM symlite_blocks WHERE id = -2", "UPDATE symlite_blocks SET data = -2 WHERE id = -2",
    "UPDATE symlite_blocks SET data = -3 WHERE data = -2",
    "UPDATE symlite_blocks SET data = 1000 WHERE data = -2;"
    " UPDATE symlite_blocks SET id = 1000 WHERE id = -2"])
def test_a_bad_negative_id_is_damage(with_negative_ids, tmp_path, change):
    old, sound = with_negative_ids, shutil.copyfile(FIXTURE / "symbols.db", tmp_path / "sound.db")
    (reached,), = sql(old, "SELECT count(*) FROM symlite_blocks WHERE data = -2")
    for statement in change.split(";"):
        sql(old, statement)
    assert f"{reached} of {len(EXPECTED['builds'])} builds damaged" in symlite("check", old, status=1).stderr
    assert "block 2 is missing" in symlite("lookup", old, "inlines", "0x1040", status=1).stderr
    symlite("merge", "--force", old, sound)
    assert_expected(old)
    symlite("check", old)


@pytest.fixture
def sharing(tmp_path):
    return shutil.copyfile(SHARING / "symbols.db", tmp_path / "sharing.db")


def test_the_docs_suffice_to_read_format_2_and_its_fixture_is_what_it_claims(sharing):
    assert sql(sharing, "SELECT value FROM symlite_meta WHERE key = 'format'") == [(2,)]
    assert sql(sharing, "SELECT max(ownerless), max(base > id) FROM symlite_blocks") == [(1, 1)]
    assert b"/tmp/" not in sharing.read_bytes()
    layers = assert_read_by_the_docs(sharing, SHARING_EXPECTED)
    assert {path[:5] for layer in layers for path in layer.files.values()} == {"/src/"}
    assert {way[:2] for layer in layers for way in layer.ways} >= {
        ("whole",), ("alias", "whole"), ("alias", "edits"), ("edits", "edits"), ("frame", "frame")}
    # Among the codes are those of repeats, and of the groups of long entries.
    assert set().union(*(layer.seen for layer in layers)) == {*range(75), "repeated part", "repeated group"}
    before, after, _ = (layer.marks[format_reader.FUNCTIONS] for layer in layers)
    assert before == sorted(before) and after != sorted(after) and len(after) > len(before)


def test_format_2_is_read_and_checked_without_being_changed(sharing):
    assert_expected(sharing, SHARING_EXPECTED)
    assert f"ok: {len(SHARING_EXPECTED['builds'])} builds" in symlite("check", sharing).stderr
    assert sharing.read_bytes() == (SHARING / "symbols.db").read_bytes()


def test_the_two_formats_are_merged_into_each_other(old, sharing):
    symlite("merge", old, sharing)
    symlite("merge", sharing, old)
    for archive in old, sharing:
        for expected in EXPECTED, SHARING_EXPECTED:
            assert_expected(archive, expected)
            assert_read_by_the_docs(archive, expected)
        symlite("check", archive)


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


def test_rows_are_in_an_order_that_fills_the_pages(tmp_path):
    """In the order of their numbers they leave about 250 bytes each unused."""
    archive = tmp_path / "own.db"
    symlite("ingest", archive, run("gcc", "-print-file-name=libc.so.6").stdout.strip())
    (rows, unused), = sql(archive, "SELECT sum(ncell), sum(unused) FROM dbstat"
                                   " WHERE name = 'symlite_blocks' AND pagetype = 'leaf'")
    assert rows > 100 and unused < 100 * rows
