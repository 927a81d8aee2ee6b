"""An empty file, as a failed copy leaves, is no archive. Only a writer may take it for one."""

import sqlite3
from contextlib import closing

import pytest

from support.keeping import archive_of, assert_holds, program, sql
from support.sql import MARK_LINE, mark_line, scalar
from support.common import connect, symlite

ANT = (b"ant" * 20)[:20].hex()


@pytest.mark.parametrize("command", [
    "check {}", "list {}", f"lookup {{}} {ANT} 0x1000", "merge new.db {}", "filter {}",
    f"remove {{}} {ANT}", "prune --max-size 1G {}"])
def test_each_verb_refuses_it(tmp_path, command):
    (tmp_path / "cut.db").touch()
    done = symlite(*command.format("cut.db").split(), cwd=tmp_path, status=1)
    assert "cut.db: not a symlite archive: the file is empty" in done.stderr
    assert [(file.name, file.stat().st_size) for file in tmp_path.iterdir()] == [("cut.db", 0)]


@pytest.mark.parametrize("name", ["cut.db", "cut.symlite", f"{ANT}.db", f"{ANT}.sqlite", ANT])
@pytest.mark.parametrize("command", ["check d", "list d", f"lookup d {ANT} 0x1000", "merge new.db d"])
def test_in_a_directory(tmp_path, command, name):
    (tmp_path / "d").mkdir()
    archive_of(tmp_path / "d" / "sound.db", "ant")
    (tmp_path / "d" / "stamp").touch()
    symlite(*command.split(), cwd=tmp_path)
    (tmp_path / "d" / name).touch()
    done = symlite(*command.split(), cwd=tmp_path, status=1)
    assert f"{name}: not a symlite archive: the file is empty" in done.stderr


def test_in_sql(tmp_path, monkeypatch):
    archive = archive_of(tmp_path / "symbols.db", "ant")
    monkeypatch.setenv("SYMLITE_PATH", str(archive))
    db = connect()
    assert mark_line(db, program("ant")) == MARK_LINE
    archive.write_bytes(b"")
    with pytest.raises(sqlite3.OperationalError, match="symbols.db: .* the file is empty"):
        mark_line(db, program("ant"))
    monkeypatch.delenv("SYMLITE_PATH")
    with pytest.raises(sqlite3.OperationalError, match="symbols.db: .* the file is empty"):
        scalar(connect(), "sym_open(?)", str(archive))


def test_a_database_without_tables_is_no_archive_either(tmp_path):
    sql(tmp_path / "bare.db", "PRAGMA user_version=1")
    assert "it has no symlite_* tables" in symlite("check", tmp_path / "bare.db", status=1).stderr


def test_a_file_whose_first_writer_is_at_work_is_not_refused(tmp_path):
    archive_of(tmp_path / "sound.db", "ant")
    with closing(sqlite3.connect(tmp_path / "new.db", isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert (tmp_path / "new.db").stat().st_size == 0
        assert ANT in symlite("list", tmp_path).stdout
        assert "unknown build" in symlite("lookup", tmp_path / "new.db", ANT, "0x1000", status=1).stderr


@pytest.mark.parametrize("verb", ["ingest", "merge"])
def test_a_writer_fills_it(tmp_path, verb):
    source = program("ant").binary if verb == "ingest" else archive_of(tmp_path / "source.db", "ant")
    (tmp_path / "new.db").touch()
    symlite(verb, tmp_path / "new.db", source)
    assert_holds(tmp_path / "new.db", "ant")
