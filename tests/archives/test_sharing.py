"""Similar builds share blocks, and nothing but the archive's size shows it."""

import json
import random
import shutil
from contextlib import closing

import pytest

from support import format_reader
from support.family import (answers, answers_alone, assert_family, assert_no_garbage, family_archive, member,
                            row_bytes, size_alone)
from support.keeping import program, sql, stored
from support.common import FIXTURES, builds, connect, run, symlite

CHAINS = """WITH RECURSIVE chain(id, length) AS (SELECT id, 0 FROM symlite_blocks WHERE base IS NULL UNION ALL
    SELECT b.id, length + (length(data) > 0) FROM chain JOIN symlite_blocks b ON b.base = chain.id)
    SELECT max(length) FROM chain"""


def report(*arguments, **options):
    return json.loads(symlite(*arguments, "--json", **options).stdout)


def listed(archive, number):
    return next(build for build in builds(archive) if build["build_id"] == member(number).id)


def present(archive, numbers):
    return {number for number in numbers if member(number).id in stored(archive)}


@pytest.mark.parametrize("seed", range(4))
def test_answers_are_those_of_the_build_alone_after_any_history(tmp_path, seed):
    dice, everyone = random.Random(seed), range(10)
    archives = {family_archive(tmp_path / "a.db", 0, 1, 2): {0, 1, 2},
                family_archive(tmp_path / "b.db", 5): {5}}
    for _ in range(30):
        archive, other = dice.sample(sorted(archives), 2)
        held, force = archives[archive], ["--force"] * (dice.random() < 0.3)
        verb = dice.choice(["ingest", "ingest", "ingest", "merge", "remove", "prune"])
        if verb == "merge" and archives[other]:
            chosen = dice.sample(sorted(archives[other]), dice.randint(1, len(archives[other])))
            symlite("merge", *force, *(f"--id={member(number).id}" for number in chosen), archive, other)
            held.update(chosen)
        elif verb == "remove" and held:
            number = dice.choice(sorted(held))
            symlite("remove", archive, member(number).id)
            held.remove(number)
        elif verb == "prune" and len(held) > 1:
            limit = archive.stat().st_size - dice.randrange(6000)
            gone = {build["build_id"] for build in report("prune", "--max-size", limit, archive)}
            held -= {number for number in held if member(number).id in gone}
            assert archive.stat().st_size <= limit
        else:
            number = dice.choice(everyone)
            symlite("ingest", *force, archive, member(number).binary)
            held.add(number)
        assert_family(archive, held)
    for archive, held in archives.items():
        symlite("check", archive)
        if held:
            symlite("remove", archive, *(member(number).id for number in held))
        assert sql(archive, "SELECT count(*) FROM symlite_blocks") == [(0,)]


def test_the_base_is_found_by_content_among_newer_strangers(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", 0)
    stranger = tmp_path / "library.so"
    names = "".join(f"int g{number}(void) {{ return {number}; }}\n" for number in range(300))
    run("gcc", "-shared", "-g", "-xc", "-", "-o", stranger, input=names)
    symlite("ingest", archive, stranger, program("ant").binary)
    assert sql(archive, "SELECT count(base) FROM symlite_blocks") == [(0,)]
    before = row_bytes(archive)
    (added,) = report("ingest", archive, shutil.copyfile(member(1).binary, stranger))
    assert added["bytes"] == row_bytes(archive) - before < listed(archive, 1)["bytes_alone"] / 5
    assert answers(archive, member(1).id) == answers_alone(1)


def test_merge_shares_builds_that_were_stored_apart(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", 0)
    before = row_bytes(archive)
    (added,) = report("merge", archive, family_archive(tmp_path / "source.db", 1))
    assert added["bytes"] == row_bytes(archive) - before < before / 5
    assert_family(archive, {0, 1})


def test_a_long_series_stays_cheap_and_its_chains_short(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", *range(40))
    assert archive.stat().st_size < 40 * size_alone(0) / 5
    assert sql(archive, CHAINS) == [(16,)]
    assert answers(archive, member(39).id) == answers_alone(39)
    symlite("check", archive)
    symlite("merge", tmp_path / "copy.db", archive)
    assert row_bytes(tmp_path / "copy.db") < 1.05 * row_bytes(archive)
    for number in range(39):
        before = row_bytes(archive)
        symlite("remove", archive, member(number).id)
        assert row_bytes(archive) < before
    assert_family(archive, {39})
    assert row_bytes(archive) == listed(archive, 39)["bytes_alone"]


def test_the_independent_reader_follows_chains(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", *range(4))
    assert sql(archive, CHAINS) == [(3,)]
    build = format_reader.read(archive)[member(3).id]
    alone = format_reader.read(family_archive(tmp_path / "alone.db", 3))[member(3).id]
    for start, *_ in answers_alone(3)[1][::50]:
        assert build.frames(start) == alone.frames(start) != []


def test_a_large_layer_takes_one_difference_for_a_block(tmp_path):
    dice, archive = random.Random(1), tmp_path / "symbols.db"
    names = [f"f{dice.getrandbits(64):x}" for _ in range(50000)]
    for _ in range(4):
        names.insert(0, f"a{dice.getrandbits(64):x}")
        run("gcc", "-shared", "-nostdlib", "-Wl,--build-id", "-xassembler", "-", "-o", tmp_path / "large",
            input="".join(f".type {name}, @function\n{name}: ret\n" for name in names))
        symlite("ingest", archive, tmp_path / "large")
    assert sql(archive, CHAINS) == [(1,)]
    assert row_bytes(archive) < 1.2 * builds(archive)[0]["bytes_alone"]
    symlite("check", archive)


def test_removing_the_base_leaves_the_size_of_the_other_alone(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", 0, 6)
    before = archive.stat().st_size
    symlite("remove", archive, member(0).id)
    assert archive.stat().st_size < before and archive.stat().st_size <= 1.1 * size_alone(6)
    assert_family(archive, {6})


@pytest.mark.parametrize("earlier, number, is_exact", [
    ([], 0, False), ([], 1, False), ([], 2, True), ([0], 1, False), ([0], 2, False), ([0, 1], 2, True)])
def test_list_and_remove_count_what_is_freed(tmp_path, earlier, number, is_exact):
    archive = family_archive(tmp_path / "symbols.db", 0, 1, 2)
    for gone in earlier:
        symlite("remove", archive, member(gone).id)
    build, before = listed(archive, number), row_bytes(archive)
    with closing(connect(archive)) as connection:
        assert connection.execute("SELECT bytes FROM sym_builds WHERE build_id = ?",
                                  (build["build_id"],)).fetchall() == [(build["bytes_alone"],)]
    assert [gone["bytes"] for gone in report("remove", archive, member(number).id)] == [build["bytes"]]
    assert abs(before - row_bytes(archive) - build["bytes"]) <= (0 if is_exact else build["bytes_alone"] / 20)


def test_max_size_keeps_builds_that_cost_little_together(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", *range(10))
    limit = family_archive(tmp_path / "model.db", *range(5, 10)).stat().st_size + 2048
    symlite("prune", "--max-size", limit, archive)
    left = present(archive, range(10))
    assert archive.stat().st_size <= limit and left >= set(range(6, 10)) and len(left) < 10
    assert_family(archive, left)


def test_max_size_keeps_an_old_stranger_when_a_whole_family_must_go(tmp_path):
    archive = tmp_path / "symbols.db"
    symlite("ingest", archive, program("ant").binary)
    limit = archive.stat().st_size + 3000
    for number in range(5):
        symlite("ingest", archive, member(number).binary)
    symlite("prune", "--max-size", limit, archive)
    assert list(stored(archive)) == [program("ant").id]


def test_copies_stand_alone_and_are_as_small_as_their_builds(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", 0, 1, 2, 3)
    sizes = {number: listed(archive, number)["bytes_alone"] for number in range(4)}
    symlite("merge", "--split", tmp_path / "split", archive)
    symlite("merge", "--id", member(1).id, "--id", member(3).id, tmp_path / "subset.db", archive)
    archive.unlink()
    for number, size in sizes.items():
        assert_family(tmp_path / "split" / f"{member(number).id}.db", {number})
        assert row_bytes(tmp_path / "split" / f"{member(number).id}.db") == size
    assert_family(tmp_path / "subset.db", {1, 3})
    assert row_bytes(tmp_path / "subset.db") < 1.3 * sizes[3]


def reached_by(archive, row):
    """The builds with a row that leads to this one."""
    return {build.hex() for build, in sql(
        archive, "WITH RECURSIVE reached(id) AS (SELECT ? UNION SELECT b.id FROM symlite_blocks b, reached r"
                 " WHERE b.base = r.id) SELECT build_id FROM reached JOIN symlite_layers"
                 " ON id - first_block BETWEEN 0 AND blocks - 1", row)}


def damaged(archive):
    return {build["build_id"] for build in report("check", archive, status=None) if build["status"] != "ok"}


NAMED = "id IN (SELECT base FROM symlite_blocks WHERE length(data) {})"
TARGETS = {
    "base of aliases": f"base IS NULL AND {NAMED.format('= 0')}",
    "base of differences": f"base IS NULL AND {NAMED.format('> 0')}",
    "ownerless": "ownerless",
    "edits": f"base AND substr(data, 1, 1) = x'00' AND {NAMED.format('>= 0')}",
    "frame": f"base AND substr(data, 1, 1) = x'01' AND {NAMED.format('>= 0')}",
}
HARMS = {
    "cut": "UPDATE symlite_blocks SET data = substr(data, 1, length(data) / 2) WHERE id = ?",
    "lost": "DELETE FROM symlite_blocks WHERE id = ?",
    "circle": "UPDATE symlite_blocks SET base = id WHERE id = ?",
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("target", TARGETS)
def test_check_names_all_that_damage_reaches_and_force_repairs_each(tmp_path, target, harm):
    archive, held = family_archive(tmp_path / "symbols.db", *range(5)), {1, 2, 3, 4}
    symlite("remove", archive, member(0).id)
    (row,), = sql(archive, f"SELECT min(id) FROM symlite_blocks WHERE {TARGETS[target]}")
    expected = reached_by(archive, row)
    assert len(expected) > 1
    sql(archive, HARMS[harm], row)
    assert damaged(archive) == expected
    symlite("ingest", archive, member(5).binary)
    for number in sorted(held, reverse=harm == "cut"):
        if member(number).id in expected:
            symlite("ingest", "--force", archive, member(number).binary)
            expected.remove(member(number).id)
            assert damaged(archive) == expected
    assert_family(archive, held | {5})


@pytest.mark.parametrize("harm", ["UPDATE symlite_builds SET arch = 'vax' WHERE build_id = ?",
                                  "UPDATE symlite_blocks SET data = x'00' WHERE id ="
                                  " (SELECT first_block FROM symlite_layers WHERE build_id = ?)"])
def test_a_damaged_base_is_passed_over_and_can_be_removed(tmp_path, harm):
    archive = family_archive(tmp_path / "symbols.db", 0, 1, 2)
    for number in 0, 2:
        sql(archive, harm, bytes.fromhex(member(number).id))
    (added,) = report("ingest", archive, member(3).binary)
    assert added["bytes"] < size_alone(3) / 5
    assert damaged(archive) == {member(0).id, member(2).id}
    symlite("remove", archive, member(0).id, member(2).id)
    assert_family(archive, {1, 3})


@pytest.mark.parametrize("has_shared_rows", [False, True])
def test_a_reader_goes_on_while_format_1_is_migrated(tmp_path, has_shared_rows):
    archive = shutil.copyfile(FIXTURES / "format-1" / "symbols.db", tmp_path / "old.db")
    blocks = stored(archive)
    expected = {build: answers(archive, build) for build in blocks}
    if has_shared_rows:
        sql(archive, "INSERT INTO symlite_blocks SELECT -id, data FROM symlite_blocks WHERE id % 2")
        sql(archive, "UPDATE symlite_blocks SET data = -id WHERE id > 0 AND id % 2")
    before = archive.read_bytes()
    with closing(connect()) as reader:
        reader.execute("SELECT sym_open(?)", (str(archive),))
        for build in blocks:
            assert reader.execute("SELECT * FROM sym_symbols(?)", (build,)).fetchall() == expected[build][0]
        assert archive.read_bytes() == before
        for number in 0, 1:
            symlite("ingest", archive, member(number).binary)
        for build, rows in {**expected, member(1).id: answers_alone(1)}.items():
            assert reader.execute("SELECT * FROM sym_lines(?)", (build,)).fetchall() == rows[1]
    assert sql(archive, "SELECT value FROM symlite_meta WHERE key = 'format'") == [(2,)]
    assert {build: stored(archive)[build] for build in blocks} == blocks
    assert listed(archive, 1)["bytes"] < listed(archive, 1)["bytes_alone"] / 5
    assert_no_garbage(archive)
    symlite("check", archive)
