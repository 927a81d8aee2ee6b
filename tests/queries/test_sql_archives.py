"""Where SQL finds archives, and what it does when they change or are damaged."""

import re
import sqlite3
import time

import pytest

from support.sql import (MARK_LINE, add_samples, chain, chain_with_id, chain_without_lines, copy_archive,
                         many, mark_line, scalar)
from support.common import connect, run, shell, symbols, symlite

EVERY_WAY = pytest.mark.parametrize("way", ["main", "attach", "path", "open", "directory"])


@pytest.fixture
def reach(monkeypatch):
    """Gives a connection that finds an archive in one of EVERY_WAY."""
    def connection(way, archive):
        if way in ("path", "directory"):
            monkeypatch.setenv("SYMLITE_PATH", str(archive if way == "path" else archive.parent))
        db = connect(archive if way == "main" else ":memory:")
        if way == "attach":
            db.execute('ATTACH ? AS "odd ""@ name"', (str(archive),))
        if way == "open":
            scalar(db, "sym_open(?)", str(archive))
        return db
    return connection


def change(archive, script):
    db = sqlite3.connect(archive)
    db.executescript(script)
    db.close()


@pytest.mark.parametrize("first_rich", range(4))
def test_the_richest_copy_answers_then_the_first(tmp_path, monkeypatch, first_rich):
    copies = [chain() if i >= first_rich else chain_without_lines() for i in range(4)]
    paths = [str(copy_archive(copy, tmp_path / f"{9 - i}.db")) for i, copy in enumerate(copies)]
    monkeypatch.setenv("SYMLITE_PATH", f":{tmp_path}/absent:{paths[2]}:")
    db = connect(paths[0])
    scalar(db, "sym_open(?)", paths[3])
    db.execute("ATTACH ? AS other", (paths[1],))
    assert db.execute("SELECT archive FROM sym_builds").fetchall() == [(paths[first_rich],)]
    for path in set(paths) - {paths[first_rich]}:
        change(path, "DELETE FROM symlite_blocks WHERE id > 1")
    assert mark_line(db, chain()) == MARK_LINE


def emptied(archive):
    symlite("remove", copy_archive(chain(), archive), chain().id)
    return archive


def test_attach_and_detach(tmp_path):
    db = connect(emptied(tmp_path / "none.db"))
    assert mark_line(db, chain()) is None
    for program, line in [(chain(), MARK_LINE), (many(), None), (chain(), MARK_LINE)]:
        db.execute("ATTACH ? AS symbols", (str(program.archive),))
        assert mark_line(db, chain()) == line
        assert scalar(db, "build_id FROM sym_builds") == program.id
        db.execute("DETACH symbols")
        assert mark_line(db, chain()) is None
        assert scalar(db, "sym_status(?, 0)", program.id) == "unknown-build"


@pytest.mark.parametrize("name", ["any.db", "any", "{}.db", "{}.symlite", "{}.sqlite", "{}"])
def test_directories(tmp_path, reach, name):
    program = chain()
    (tmp_path / "README").write_text("Not an archive.\n" * 100)
    (tmp_path / "deeper").mkdir()
    for i in range(40):  # more than stay open
        copy_archive(chain_with_id("1234567812345678"), tmp_path / f"a{i}.db")
    db = reach("open", tmp_path)
    assert mark_line(db, program) is None
    path = copy_archive(program, tmp_path / name.format(program.id))
    assert mark_line(db, program) == MARK_LINE
    assert scalar(db, "sym_status(?, ?)", program.id + "0000", program.marks[3][0]) == "ok"
    assert scalar(db, "count(*) FROM sym_builds") == 2
    path.unlink()
    assert mark_line(db, program) is None


def test_a_relative_path_outlives_chdir(tmp_path, monkeypatch):
    monkeypatch.chdir(chain().archive.parent)
    db = connect()
    assert scalar(db, "sym_open('symbols.db')") == 1
    monkeypatch.chdir(tmp_path)
    assert mark_line(db, chain()) == MARK_LINE


@EVERY_WAY
def test_ingests_are_seen(tmp_path, reach, way):
    program, archive = chain(), copy_archive(many(), tmp_path / "a.db")
    db = reach(way, archive)
    status = ("sym_status(?, ?)", program.id, program.marks[3][0])
    assert (scalar(db, *status), mark_line(db, program)) == ("unknown-build", None)
    symlite("ingest", archive, chain_without_lines().binary, timeout=20)
    assert (scalar(db, *status), mark_line(db, program)) == ("no-line-info", None)
    symlite("ingest", archive, program.binary, timeout=20)
    assert (mark_line(db, program), scalar(db, *status)) == (MARK_LINE, "ok")


@EVERY_WAY
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_an_ingest_into_a_settled_file_is_seen(tmp_path, reach, way, mode):
    program, archive = chain(), copy_archive(many(), tmp_path / "a.db")
    keeper = sqlite3.connect(archive)
    keeper.execute(f"PRAGMA journal_mode={mode}")
    keeper.execute("SELECT count(*) FROM symlite_builds").fetchall()
    db = reach(way, archive)
    for _ in range(2):
        time.sleep(0.1)  # until its time stamp is trusted
        assert mark_line(db, program) is None
    symlite("ingest", archive, program.binary, timeout=20)
    assert mark_line(db, program) == MARK_LINE


@pytest.mark.parametrize("column", ["sym_status(build_id, addr)",
                                    "(SELECT line FROM symbolize(build_id, addr))"])
def test_a_call_for_each_row_does_not_search_again(tmp_path, column):
    program = many()
    db = connect(copy_archive(program, tmp_path / "a.db"))
    add_samples(db, program, [row[0] for row in program.rows])
    db.commit()
    time.sleep(0.1)
    statements = []
    db.set_trace_callback(statements.append)
    assert scalar(db, f"count({column}) FROM samples") == len(program.rows)
    assert sum("symlite_layers WHERE" in text for text in statements) == 1


def test_the_connections_own_writes_are_seen(tmp_path, monkeypatch):
    archive = copy_archive(chain(), tmp_path / "a.db")
    monkeypatch.setenv("SYMLITE_PATH", str(archive))
    db = connect(archive)
    assert mark_line(db, chain()) == MARK_LINE
    for statement in ["BEGIN EXCLUSIVE", "DELETE FROM symlite_builds", "DELETE FROM symlite_layers"]:
        db.execute(statement)
    assert mark_line(db, chain()) is None
    db.execute("ROLLBACK")
    assert mark_line(db, chain()) == MARK_LINE


def replace(archive, program, how):
    if how == "rename":
        copy_archive(program, archive.with_name(".new")).rename(archive)
    else:
        copy_archive(program, archive)


@pytest.mark.parametrize("how", ["rename", "overwrite"])
@pytest.mark.parametrize("way", ["path", "open", "directory"])
def test_a_replaced_file_is_seen(tmp_path, reach, way, how):
    archive = copy_archive(chain_without_lines(), tmp_path / "a.db")
    db = reach(way, archive)
    for program, line in [(chain(), MARK_LINE), (many(), None), (chain(), MARK_LINE)]:
        scalar(db, "sym_status(?, 0)", chain().id)
        replace(archive, program, how)
        assert mark_line(db, chain()) == line


def test_a_file_renamed_over_an_attached_one_can_be_opened(tmp_path, reach):
    archive = copy_archive(many(), tmp_path / "a.db")
    db = reach("attach", archive)
    replace(archive, chain(), "rename")
    scalar(db, "sym_open(?)", str(archive))
    assert mark_line(db, chain()) == MARK_LINE


@pytest.mark.parametrize("how", ["rename", "overwrite", "ingest"])
def test_blocks_may_move_in_mid_query(tmp_path, reach, how):
    program, archive = many(), copy_archive(many(), tmp_path / "a.db")
    moved = copy_archive(chain(), tmp_path / "b.db")
    symlite("ingest", moved, program.binary)
    db = reach("open", archive)
    add_samples(db, program, [row[0] for row in program.rows])
    cursor = db.execute("SELECT addr, function, line FROM samples, symbolize(build_id, addr)")
    rows = cursor.fetchmany(5)
    if how == "rename":
        moved.rename(archive)
    elif how == "overwrite":
        archive.write_bytes(moved.read_bytes())
    else:
        symlite("ingest", "--force", archive, chain().binary, program.binary, timeout=20)
    assert rows + cursor.fetchall() == program.rows


@EVERY_WAY
@pytest.mark.parametrize("script, message", [
    ("UPDATE symlite_blocks SET data = substr(data, 1, length(data) - 1) WHERE id > 1", "is damaged: block"),
    ("DELETE FROM symlite_blocks WHERE id = 1", "is damaged: block 1"),
    ("UPDATE symlite_layers SET first_block = first_block + 1", "record fails its checksum"),
    ("DELETE FROM symlite_builds", "record fails its checksum"),
    ("DELETE FROM symlite_layers", "record fails its checksum"),
    ("UPDATE symlite_meta SET value = 999 WHERE key = 'format'", "format 999, which is newer"),
    ("DROP TABLE symlite_blocks; CREATE VIEW symlite_blocks AS SELECT 1 id, sym_status('ab', 1) data",
     "not a real table")])
def test_damage_names_the_file_and_the_cause(tmp_path, reach, way, script, message):
    program, archive = chain(), copy_archive(chain(), tmp_path / "a.db")
    change(archive, script)
    before = archive.read_bytes()
    for call in ["* FROM symbolize(?, ?)", "sym_status(?, ?)"]:
        with pytest.raises(sqlite3.DatabaseError, match=f"{re.escape(str(archive))}: .*{message}"):
            scalar(reach(way, archive), call, program.id, program.marks[3][0])
    assert archive.read_bytes() == before


def test_damage_spares_other_builds_and_the_transaction(tmp_path):
    archive = copy_archive(many(), tmp_path / "a.db")
    symlite("ingest", archive, chain().binary)
    change(archive, "UPDATE symlite_blocks SET data = x'00' WHERE id = 1")
    db = connect(archive)
    db.execute("BEGIN")
    with pytest.raises(sqlite3.DatabaseError, match=f"build {many().id} is damaged"):
        scalar(db, "sym_status(?, 0)", many().id)
    db.execute("CREATE TABLE mine(x)")
    db.execute("COMMIT")
    assert mark_line(db, chain()) == MARK_LINE


SEARCHES = ["count(*) FROM symbolize(?, 4096)", "count(*) FROM sym_symbols(?)", "count(*) FROM sym_lines(?)",
            "count(*) FROM sym_inlines(?)", "count(*) FROM sym_unwind(?, 4096)", "sym_status(?, 4096)",
            "sym_from_offset(?, 4096)", "sym_from_name(?, 'main')"]


@pytest.mark.parametrize("call", SEARCHES)
def test_a_path_is_no_build_id(call):
    db = connect(chain().archive)
    for path in str(chain().binary), "./prog", "build/prog", "/" + "long/" * 60, "caf\u00e9/prog", "prog.so":
        with pytest.raises(sqlite3.OperationalError, match="not a build id") as caught:
            scalar(db, call, path)
        advice = re.search(r"\(SELECT .*\)", str(caught.value))[0].replace("FILE_NAME", "prog")
        assert scalar(db, advice) == chain().id
    for parts in 2, 4:
        assert scalar(db, call, "/".join(["aB3-_xYz09aB3-_xYz09"] * parts)) in (0, None, "unknown-build")


def test_a_go_build_id_may_look_like_a_path(tmp_path):
    source = """.section .note.go.buildid, "a", @note
                .long 4, 12, 4
                .ascii "Go\\0\\0release/v1.2"
                .text
                .type only, @function
                only: ret
                .size only, 1
             """
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", tmp_path / "prog", input=source)
    symlite("ingest", tmp_path / "a.db", tmp_path / "prog")
    db, address = connect(tmp_path / "a.db"), symbols(tmp_path / "prog")["only"]
    assert scalar(db, "function FROM symbolize('release/v1.2', ?)", address) == "only"


@pytest.mark.parametrize("call", [*SEARCHES, "count(?) FROM sym_builds"])
def test_a_search_with_no_archive_says_how_to_name_one(tmp_path, reach, call):
    (tmp_path / "hollow").mkdir()
    for db, cause in [(connect(), ""), (reach("attach", tmp_path / "made.db"), ""),
                      (reach("path", tmp_path / "typo.db"), "typo.db does not exist"),
                      (reach("path", tmp_path / "hollow"), "hollow holds none")]:
        with pytest.raises(sqlite3.OperationalError, match=f"no archive.*{cause}.*ATTACH.*sym_open"):
            scalar(db, call, chain().id)
        scalar(db, "sym_open(?)", str(chain().archive))
        scalar(db, call, chain().id)


def test_a_directory_of_other_builds_is_an_archive(tmp_path, reach):
    copy_archive(many(), tmp_path / f"{many().id}.db")
    assert scalar(reach("open", tmp_path), "sym_status(?, 0)", chain().id) == "unknown-build"


@pytest.mark.parametrize("script", [
    "UPDATE symlite_builds SET arch = 'vax' WHERE build_id = {}",
    "DELETE FROM symlite_builds WHERE build_id = {}",
    "DELETE FROM symlite_layers WHERE build_id = {}",
    "UPDATE symlite_layers SET blocks = -1 WHERE build_id = {}",
    "UPDATE symlite_builds SET build_id = randomblob(300) WHERE build_id = {}",
    "UPDATE symlite_builds SET build_id = 7 WHERE build_id = {}"])
def test_a_damaged_build_is_listed_without_its_contents(tmp_path, script):
    archive = copy_archive(many(), tmp_path / "a.db")
    symlite("ingest", archive, chain().binary)
    change(archive, script.format(f"x'{many().id}'"))
    db = connect(archive)
    assert set(db.execute("SELECT build_id, path, arch, bytes > 0, archive FROM sym_builds")) == {
        (many().id, str(many().binary), None, None, str(archive)),
        (chain().id, str(chain().binary), "x86_64", 1, str(archive))}
    listed = symlite("list", archive, status=1)
    assert chain().id in listed.stdout and f"build {many().id} is damaged" in listed.stderr


def test_what_is_no_archive(tmp_path, reach):
    text, other = tmp_path / "text.db", tmp_path / "other.db"
    text.write_text("Not a database.\n" * 100)
    change(other, "CREATE TABLE t(x)")
    db = connect(chain().archive)
    for path, message in [(text, "not a SQLite database"), (other, "no symlite_"),
                          (tmp_path / "absent.db", "No such file")]:
        with pytest.raises(sqlite3.DatabaseError, match=f"{re.escape(str(path))}: .*{message}"):
            scalar(db, "sym_open(?)", str(path))
        assert mark_line(db, chain()) == MARK_LINE
    for entry in (text, tmp_path):
        done = shell(":memory:", "SELECT * FROM sym_builds", env={"SYMLITE_PATH": entry}, status=1)
        assert f"{text}: not a symlite archive" in done.stderr
