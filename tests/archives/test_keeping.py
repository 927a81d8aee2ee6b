"""symlite remove, prune, check and list."""

import json
import sqlite3
import time

import pytest

from support.damage import patched
from support.keeping import (DAMAGE, LABELS, NAMES, archive_of, assert_answers, assert_holds, damage, ids,
                             program, sql, stored)
from support.sql import many
from support.common import builds, symlite

AGES_IN_DAYS = {"ant": 400, "bee": 10, "cat": 100, "dog": 1}


@pytest.fixture
def archive(tmp_path):
    path = archive_of(tmp_path / "symbols.db", *NAMES)
    for name, days in AGES_IN_DAYS.items():
        sql(path, "UPDATE symlite_builds SET added = ? WHERE build_id = ?", int(time.time()) - days * 86400,
            bytes.fromhex(program(name).id))
    return path


def delete(verb, archive, *arguments):
    """Run dry, then for real, and give the ids that went."""
    before = archive.read_bytes()
    planned = json.loads(symlite(verb, "--json", "--dry-run", archive, *arguments).stdout)
    assert archive.read_bytes() == before and not archive.with_name(archive.name + "-journal").exists()
    done = json.loads(symlite(verb, "--json", archive, *arguments).stdout)
    assert planned == [{**each, "status": "would remove"} for each in done]
    assert all(each["status"] == "removed" for each in done)
    return sorted(each["build_id"] for each in done)


def test_remove_by_id_prefix_and_name(archive):
    size = archive.stat().st_size
    assert delete("remove", archive, program("ant").id, program("bee").id[:6], "dog", "ant") == ids(
        "ant", "bee", "dog")
    assert archive.stat().st_size < size
    assert_holds(archive, "cat")
    assert "unknown build" in symlite("lookup", archive, program("ant").id, "0x1000", status=1).stderr


def test_an_emptied_archive_is_still_one(archive):
    symlite("remove", archive, *NAMES)
    assert_holds(archive)
    symlite("ingest", archive, program("bee").binary)
    assert_holds(archive, "bee")


@pytest.mark.parametrize("name, cause", [("eel", "unknown build"), ("6", "ambiguous"), ("", "unknown build")])
def test_one_bad_name_removes_nothing(archive, name, cause):
    before = archive.read_bytes()
    done = symlite("remove", archive, "ant", name, status=1)
    assert cause in done.stderr and "nothing was removed" in done.stderr and not done.stdout
    assert archive.read_bytes() == before


@pytest.mark.parametrize("how", DAMAGE)
def test_removing_a_damaged_build_spares_the_others(archive, how):
    damage(archive, "bee", how)
    symlite("remove", archive, program("bee").id)
    assert_answers(archive, "ant", "cat", "dog")
    assert "ok: 3 builds" in symlite("check", archive).stderr


@pytest.mark.parametrize("options, gone", [
    ("--older-than 1y", ["ant"]),
    ("--older-than 3mo", ["ant", "cat"]),
    ("--older-than 1w", ["ant", "bee", "cat"]),
    ("--older-than 23h", NAMES),
    ("--older-than 401d", []),
    ("--label nightly", ["bee", "cat"]),
    ("--label v1 --label v2", ["ant", "cat"]),
    ("--label nightly --older-than 30d", ["cat"]),
    ("--label nightly --keep-label v2", ["bee"]),
    ("--older-than 5d --keep-label release", ["bee", "cat"]),
    ("--max-size 1G", []),
    ("--max-size 1k --keep-label release", ["bee", "cat", "dog"]),
])
def test_prune(archive, options, gone):
    assert delete("prune", archive, *options.split()) == ids(*gone)
    assert_holds(archive, *set(NAMES) - set(gone))


def test_ingesting_again_makes_a_build_young(archive):
    symlite("ingest", archive, program("ant").binary)
    assert delete("prune", archive, "--older-than", "30d") == ids("cat")


@pytest.fixture
def large(tmp_path):
    """Six builds of many pages each that share nothing, and their ids, the oldest first."""
    order, path = [f"{number:02}" * 20 for number in (5, 2, 6, 1, 4, 3)], tmp_path / "large.db"
    for build in order:
        binary = tmp_path / build
        binary.write_bytes(many().binary.read_bytes().replace(bytes.fromhex(many().id), bytes.fromhex(build)))
        symlite("ingest", path, binary)
        sql(path, "DELETE FROM symlite_likeness")
    return path, order


def test_max_size_takes_the_oldest_and_no_more_than_it_must(large, tmp_path):
    archive, order = large
    symlite("merge", "--id", order[0], tmp_path / "one.db", archive)
    share = (archive.stat().st_size - (tmp_path / "one.db").stat().st_size) // 5
    limit = archive.stat().st_size - 3 * share // 2
    assert delete("prune", archive, "--max-size", limit) == sorted(order[:2])
    assert archive.stat().st_size <= limit
    address, function, _ = many().rows[-1]
    for build in order[2:]:
        assert f"{function} at " in symlite("lookup", archive, build, hex(address)).stdout


@pytest.mark.parametrize("auto_vacuum", ["FULL", "NONE"])
def test_the_file_shrinks_by_what_the_builds_cost(large, auto_vacuum):
    archive, order = large
    cost = sum(len(block) for build in order[:4] for block in stored(archive)[build])
    with sqlite3.connect(archive) as connection:
        connection.executescript(f"PRAGMA auto_vacuum={auto_vacuum}; VACUUM")
    size = archive.stat().st_size
    symlite("remove", archive, *order[:4])
    assert archive.stat().st_size <= size - cost


@pytest.mark.parametrize("table", ["samples", "symlite_notes", "symlite_blocks2", "SYMLITE_X", "sqliteX"])
@pytest.mark.parametrize("command", [["prune", "--label", "nightly"], ["remove", "bee", "cat"]])
def test_a_users_own_rows_keep_their_numbers(archive, table, command):
    sql(archive, f"CREATE TABLE {table}(addr)")
    sql(archive, f"INSERT INTO {table}(rowid, addr) VALUES(7, 42)")
    symlite(command[0], archive, *command[1:])
    assert sql(archive, f"SELECT rowid, addr FROM {table}") == [(7, 42)]
    assert_holds(archive, "ant", "dog")


@pytest.mark.parametrize("options, status, cause", [
    ([], 2, "needs --older-than"),
    (["--keep-label", "release"], 2, "needs --older-than"),
    (["--older-than", "30"], 2, "not '30'"),
    (["--older-than", "6m"], 2, "not '6m'"),
    (["--older-than", "-1d"], 2, "not '-1d'"),
    (["--max-size", "1,5G"], 2, "not '1,5G'"),
    (["--max-size", ""], 2, "needs a size"),
    (["--older-than", "1d", "--keep-label", ""], 2, "cannot be empty"),
    (["--older-than", "1d", "--keep-label", "relase"], 1, "no build has the label 'relase'"),
])
def test_a_slip_prunes_nothing(archive, options, status, cause):
    before = archive.read_bytes()
    assert cause in symlite("prune", *options, archive, status=status).stderr
    assert archive.read_bytes() == before


def test_prune_keeps_a_build_whose_record_is_damaged(archive):
    damage(archive, "ant", "record")
    assert "it is kept" in symlite("prune", "--older-than", "30d", archive).stderr
    assert sorted(stored(archive)) == ids("ant", "bee", "dog")


@pytest.mark.parametrize("command", [["check"], ["list"], ["remove", "ant"], ["prune", "--label=x"]])
def test_a_mistyped_archive_is_not_made(tmp_path, command):
    done = symlite(command[0], tmp_path / "gone.db", *command[1:], status=1)
    assert "gone.db: cannot open" in done.stderr and not list(tmp_path.iterdir())


def damaged(archive):
    report = json.loads(symlite("check", "--json", archive, status=1).stdout)
    return [each["build_id"] for each in report if each["status"] != "ok"]


def test_check_counts_every_block(archive):
    done = symlite("check", archive)
    assert f"ok: 4 builds, {sum(map(len, stored(archive).values()))} blocks" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize("how", DAMAGE)
def test_check_names_each_damaged_build_and_no_other(archive, how):
    damage(archive, "bee", how)
    damage(archive, "dog", how)
    assert damaged(archive) == ids("bee", "dog")
    done = symlite("check", archive, status=1)
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["damaged", build] for build in ids("bee", "dog")]
    assert "2 of 4 builds damaged" in done.stderr


def test_check_sees_a_flipped_bit_in_any_block(archive):
    symlite("merge", archive, many().archive)
    sound = archive.read_bytes()
    for number, data in sql(archive, "SELECT id, data FROM symlite_blocks JOIN symlite_layers ON"
                                     " id >= first_block WHERE build_id = ?", bytes.fromhex(many().id)):
        archive.write_bytes(sound)
        sql(archive, "UPDATE symlite_blocks SET data = ? WHERE id = ?",
            patched(data, len(data) // 2, bytes([data[len(data) // 2] ^ 4])), number)
        assert damaged(archive) == [many().id]


def test_check_sees_a_broken_page_and_merge_saves_the_rest(archive, tmp_path):
    symlite("merge", archive, many().archive)
    data, block = archive.read_bytes(), max(stored(archive)[many().id], key=len)
    archive.write_bytes(patched(data, data.index(block[:40]) // 1024 * 1024, bytes(1024)))
    assert damaged(archive) == [many().id]
    assert many().id in symlite("merge", tmp_path / "saved.db", archive, status=1).stderr
    assert_holds(tmp_path / "saved.db", *NAMES)


def test_check_sees_a_copy_that_was_cut_short(archive):
    archive.write_bytes(archive.read_bytes()[:-2048])
    assert "damaged" in symlite("check", archive, status=1).stderr


def test_check_goes_through_a_directory(archive, tmp_path):
    directory = tmp_path / "symbols"
    symlite("merge", "--split", directory, archive)
    assert "ok: 4 builds" in symlite("check", directory).stderr
    damage(directory / f"{program('cat').id}.db", "cat", "cut block")
    (directory / f"{program('ant').id}.db").write_text("<html>404</html>")
    assert damaged(directory) == ids("cat")
    assert f"{program('ant').id}.db: not a symlite archive" in symlite("check", directory, status=1).stderr


def test_list_shows_what_each_build_holds_and_costs(archive):
    rows = [line.split() for line in symlite("list", archive).stdout.splitlines()[1:]]
    assert len(rows) == len(NAMES)
    for name, build, row in zip(NAMES, builds(archive), rows):
        each = program(name)
        [(added,)] = sql(archive, "SELECT date(added, 'unixepoch') FROM symlite_builds WHERE build_id = ?",
                         bytes.fromhex(each.id))
        assert (build["build_id"], build["labels"]) == (each.id, LABELS[name])
        assert build["bytes"] == sum(map(len, stored(archive)[each.id])) and build["added"].startswith(added)
        assert row[:2] == [each.id, "x86_64"] and row[2].startswith("lines,symbols,segments")
        assert row[-3:] == [added, ",".join(LABELS[name]) or "-", str(each.binary)]


@pytest.mark.parametrize("how", ["record", "lost record"])
def test_list_names_a_damaged_build_and_shows_the_others(tmp_path, how):
    archive = archive_of(tmp_path / "a.db", "ant", "bee", "cat")
    damage(archive, "bee", how)
    done = symlite("list", "--json", archive, status=1)
    assert [build["build_id"] for build in json.loads(done.stdout)] == ids("ant", "cat")
    assert f"build {program('bee').id} is damaged" in done.stderr
