"""symbolize() inside larger queries, and the cache under them."""

import random
import sqlite3

import pytest

from support.sql import MARK_LINE, add_samples, chain, chain_with_id, many, scalar
from support.common import connect, shell

JOIN = "SELECT addr, function, line FROM samples, symbolize(build_id, addr) ORDER BY addr"


@pytest.fixture
def db():
    """Samples of each function of many(), shuffled, and three that have no frames."""
    connection = connect()
    connection.execute("ATTACH ? AS symbols", (str(many().archive),))
    addresses = [row[0] for row in many().rows]
    random.Random(1).shuffle(addresses)
    add_samples(connection, many(), addresses[:300] + [None, 1] + addresses[300:])
    connection.execute("INSERT INTO samples VALUES('abcd', 2)")
    return connection


@pytest.mark.parametrize("query", [
    JOIN,
    "SELECT addr, function, line FROM symbolize(build_id, addr) JOIN samples ORDER BY addr",
    "SELECT addr, function, line FROM samples, symbolize WHERE arg_build_id = build_id AND arg_addr = addr"
    " ORDER BY addr",
    "SELECT addr, function, line FROM samples, symbolize(build_id, addr) WHERE depth = 0 OR line = 1"
    " ORDER BY addr",
    "SELECT addr, (SELECT function FROM symbolize(build_id, addr)),"
    " (SELECT line FROM symbolize(build_id, addr))"
    " FROM samples WHERE EXISTS (SELECT 1 FROM symbolize(build_id, addr)) ORDER BY addr",
    "SELECT addr, a.function, b.line - 1 FROM samples, symbolize(build_id, addr) a,"
    " symbolize(build_id, addr + 1) b WHERE sym_status(build_id, addr) = 'ok' ORDER BY addr",
    "SELECT arg_addr, function, line FROM sym_builds b, symbolize"
    " WHERE arg_build_id = b.build_id AND arg_addr IN (SELECT addr FROM samples) ORDER BY 1"])
def test_shapes_of_query(db, query):
    assert db.execute(query).fetchall() == many().rows


def test_left_join_keeps_unknown_samples(db):
    rows = db.execute(JOIN.replace("samples,", "samples LEFT JOIN")).fetchall()
    assert rows == [(None, None, None), (1, None, None), (2, None, None)] + many().rows


def test_or_merges_equal_rows_only(db):
    rows = many().rows
    query = ("SELECT arg_addr, function, line FROM symbolize WHERE (arg_build_id = ?1 AND arg_addr = ?2)"
             " OR (arg_build_id = ?1 AND arg_addr = ?3) ORDER BY 1")
    assert db.execute(query, (many().id, rows[0][0], rows[1][0])).fetchall() == rows[:2]
    assert db.execute(query, (many().id, rows[0][0], rows[0][0])).fetchall() == rows[:1]


def test_in_leaves_digits_as_text():
    program = chain_with_id("1234567812345678")
    db, address = connect(program.archive), program.marks[3][0]
    query = "line FROM symbolize WHERE arg_build_id IN (?, 'ab') AND arg_addr IN (?, 1)"
    assert scalar(db, query, program.id, address) == MARK_LINE
    with pytest.raises(sqlite3.OperationalError, match="not an address"):
        scalar(db, query, program.id, str(address))


def test_results_can_be_stored_in_a_transaction(db):
    db.execute("BEGIN")
    db.execute(f"CREATE TABLE named AS {JOIN}")
    db.execute("UPDATE named SET line = (SELECT line FROM symbolize(?, addr))", (many().id,))
    db.execute("COMMIT")
    assert db.execute("SELECT * FROM named").fetchall() == many().rows
    db.execute("DROP TABLE named")
    db.execute("VACUUM")


def test_stored_views_may_read_but_not_open(tmp_path):
    program, path = chain(), tmp_path / "trace.db"
    connect(path).executescript(f"""
        CREATE TABLE samples AS SELECT '{program.id}' AS build_id, {program.marks[3][0]} AS addr;
        CREATE VIEW named AS SELECT line, sym_status(build_id, addr), (SELECT count(*) FROM sym_builds)
            FROM samples, symbolize(build_id, addr);
        CREATE VIEW opens AS SELECT sym_open('{program.archive}');
        CREATE VIEW sets AS SELECT sym_config('cache_bytes', 0);""")
    done = shell(path, "PRAGMA trusted_schema=0", "SELECT * FROM named",
                 env={"SYMLITE_PATH": program.archive})
    assert done.stdout == f"{MARK_LINE}|ok|1\n"
    for view in ("opens", "sets"):
        with pytest.raises(sqlite3.OperationalError, match="unsafe use"):
            connect(path).execute(f"SELECT * FROM {view}")


@pytest.mark.parametrize("bound", [0, 100_000])
def test_a_small_cache_gives_the_same_answers(db, bound):
    db.execute("DELETE FROM samples WHERE rowid > 300")
    kept = {address for address, in db.execute("SELECT addr FROM samples")}
    expected = [row for row in many().rows if row[0] in kept]
    assert scalar(db, "sym_config('cache_bytes', ?)", bound) == bound
    assert db.execute(JOIN).fetchall() == expected
    # These keep a row's text while later rows evict its block.
    assert db.execute("SELECT min(function), max(linkage_name), max(file) LIKE '%many.cc'"
                      " FROM samples, symbolize(build_id, addr)").fetchall() == [
        (expected[0][1], f"_Z6{expected[-1][1][:-2]}v", 1)]


def test_the_cache_keeps_to_its_bound(db):
    peak = ("max(length(linkage_name) * 0 + sym_config('cache_used_bytes'))"
            " FROM samples, symbolize(build_id, addr)")
    whole = scalar(db, peak)
    db.execute(JOIN).fetchall()
    assert scalar(db, "sym_config('cache_used_bytes')") > whole, "demangled names count"
    scalar(db, "sym_config('cache_bytes', ?)", whole // 2)
    assert scalar(db, "sym_config('cache_used_bytes')") <= whole // 2
    assert 0 < scalar(db, peak) <= whole // 2


def test_unknown_builds_keep_to_the_bound(db):
    scalar(db, "sym_config('cache_bytes', 10000)")
    assert scalar(db, "min(sym_status(printf('%08x', rowid), 0) = 'unknown-build') FROM samples")
    assert 0 < scalar(db, "sym_config('cache_used_bytes')") <= 10000


def test_the_bound_comes_from_the_environment(monkeypatch):
    assert scalar(connect(), "sym_config('cache_bytes')") == 256 << 20
    monkeypatch.setenv("SYMLITE_CACHE_MB", "3")
    assert scalar(connect(), "sym_config('cache_bytes')") == 3 << 20
    monkeypatch.setenv("SYMLITE_CACHE_MB", "lots")
    with pytest.raises(sqlite3.OperationalError, match="SYMLITE_CACHE_MB is 'lots'"):
        connect()
