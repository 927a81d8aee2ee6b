"""Archives of earlier releases stay readable, and those of later ones are refused untouched."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from keeping_support import archive_of, assert_answers, assert_holds, program, sql, stored
from sql_support import scalar
from support import FIXTURES, builds, connect, symlite

FIXTURE = FIXTURES / "format-1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
CURRENT = 1


@pytest.fixture
def old(tmp_path):
    return shutil.copyfile(FIXTURE / "symbols.db", tmp_path / "old.db")


def assert_expected(archive):
    listed = {build["build_id"]: build for build in builds(archive)}
    with closing(connect(archive)) as connection:
        for build in EXPECTED["builds"]:
            for key in "go_build_id", "labels", "paths":
                assert listed[build["build_id"]][key] == build[key]
            assert all(listed[build["build_id"]][f"has_{what}"] for what in ("lines", "symbols", "segments"))
            offset, address = build["offset"]
            assert scalar(connection, "sym_from_offset(?, ?)", build["build_id"], offset) == address
            assert len(build["frames"]) > 10
            for address, frames in build["frames"].items():
                rows = connection.execute(
                    "SELECT function, file, line, ifnull(col, 0), ifnull(discriminator, 0)"
                    " FROM symbolize(?, ?) ORDER BY depth",
                    (build["go_build_id"] or build["build_id"], address))
                assert list(map(list, rows)) == frames, (build["paths"], address)


def test_the_fixture_is_what_it_claims(old):
    assert sql(old, "SELECT value FROM symlite_meta WHERE key = 'format'") == [(1,)]
    assert dict(sql(old, "SELECT lower(hex(build_id)), count(*) FROM symlite_layers GROUP BY 1")) == {
        build["build_id"]: build["layers"] for build in EXPECTED["builds"]}
    assert {frame[1][:5] for build in EXPECTED["builds"] for frames in build["frames"].values()
            for frame in frames} == {"/src/"}
    assert b"/tmp/" not in old.read_bytes()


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
