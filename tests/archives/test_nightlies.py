"""Many builds of one path: naming them by label, listing them by date, and keeping the last few."""

import json
import shutil
from contextlib import closing

import pytest

from support.common import CHAIN, FIXTURES, builds, connect, run, symlite
from support.family import member
from support.keeping import assert_holds, ids, program, sql, stored

DAY = 86400
MIDNIGHT = 1_700_006_400  # 2023-11-15


def store(archive, name, path, *labels, day=None):
    path.parent.mkdir(exist_ok=True)
    shutil.copyfile(program(name).binary, path)
    symlite("ingest", *(f"--label={label}" for label in labels), archive, path)
    if day is not None:
        sql(archive, "UPDATE symlite_builds SET added = ? WHERE build_id = ?", MIDNIGHT + day * DAY,
            bytes.fromhex(program(name).id))


@pytest.fixture
def archive(tmp_path):
    """Four servers and two tools. Neither their ids nor the order of storing follow their dates."""
    archive = tmp_path / "symbols.db"
    store(archive, "bee", tmp_path / "bin/server", "nightly", "n2", day=2)
    store(archive, "dog", tmp_path / "bin/server", "nightly", "n1", "v1", day=1)
    store(archive, "ant", tmp_path / "bin/server", "nightly", "ci:12:30", day=4)
    store(archive, "cat", tmp_path / "bin/server", "nightly", "n3", day=3)
    store(archive, "elk", tmp_path / "bin/tool", "n1", day=1)
    store(archive, "fox", tmp_path / "bin/tool", "n2", day=2)
    return archive


def chosen(archive, name, **options):
    done = symlite("merge", "--json", "--build", name, archive.parent / "copy.db", archive, **options)
    return [row["build_id"] for row in json.loads(done.stdout)]


@pytest.mark.parametrize("is_split", [False, True])
def test_a_label_chooses_among_the_builds_of_a_path(archive, tmp_path, is_split):
    if is_split:
        symlite("merge", "--split", tmp_path / "split", archive)
        archive = tmp_path / "split"
    for name, expected in (("n2:server", "bee"), ("n2:tool", "fox"), (f"n1:{tmp_path}/bin/server", "dog"),
                           ("n3:bin/server", "cat"), ("ci:12:30:server", "ant"), ("n1:./bin/tool", "elk")):
        assert chosen(archive, name, cwd=tmp_path) == ids(expected), name
    address = program("cat").marks[3][0]
    assert CHAIN[3][0][0][0] in symlite("lookup", archive, "n3:server", hex(address)).stdout


def test_a_name_that_fits_none_or_several_says_so(archive):
    for name in "n3:tool", "n9:server", "n2:", ":server":
        assert f"unknown build '{name}'" in symlite("lookup", archive, name, "0", status=1).stderr
    said = symlite("lookup", archive, "nightly:server", "0", status=1).stderr
    assert "fits 4 builds" in said and "labelled n2, nightly" in said


def test_a_path_with_a_colon_is_still_a_path(archive, tmp_path):
    store(archive, "gnu", tmp_path / "bin/n2:server")
    assert chosen(archive, "n2:server") == ids("gnu")


def listed(*arguments, **options):
    return [row["build_id"] for row in json.loads(symlite("list", "--json", *arguments, **options).stdout)]


def test_list_by_label_is_in_order_of_date(archive):
    assert listed("--label", "nightly", archive) == [program(name).id
                                                     for name in ("dog", "bee", "cat", "ant")]
    assert listed("--label=n3", "--label=n1", archive) == [program(name).id for name in ("dog", "elk", "cat")]
    table = symlite("list", "--label", "nightly", archive).stdout.splitlines()[1:]
    assert [line.split()[5] for line in table] == ["2023-11-16", "2023-11-17", "2023-11-18", "2023-11-19"]
    assert "has the label 'nighty'" in symlite("list", "--label", "nighty", archive, status=1).stderr


def test_sym_builds_has_the_labels_of_all_copies_and_the_date(archive, tmp_path):
    odd = 'a "b",\\ \N{SNOWMAN}'
    store(tmp_path / "other.db", "bee", tmp_path / "bin/server", odd, "n2")
    store(tmp_path / "other.db", "gnu", tmp_path / "bin/bare", day=9)
    with closing(connect(archive)) as connection:
        connection.execute("SELECT sym_open(?)", (str(tmp_path / "other.db"),))
        found = {row[0]: row[1:]
                 for row in connection.execute("SELECT build_id, labels, added FROM sym_builds")}
        later = connection.execute("SELECT build_id FROM sym_builds, json_each(labels)"
                                   " WHERE value = 'nightly'"
                                   " AND added >= date('2023-11-18') ORDER BY added").fetchall()
    assert json.loads(found[program("bee").id][0]) == [odd, "n2", "nightly"]
    assert found[program("gnu").id] == ("[]", "2023-11-24 00:00:00")
    assert later == [(program("cat").id,), (program("ant").id,)]


@pytest.mark.parametrize("options, left", [
    ("--keep-last 1", "ant fox"),
    ("--keep-last 2", "ant cat elk fox"),
    ("--keep-last 9", "ant bee cat dog elk fox"),
    ("--keep-last 1 --label nightly", "ant elk fox"),
    ("--keep-last 1 --keep-label v1 --keep-label ci:12:30", "ant cat dog fox"),
    ("--keep-last 2 --older-than 1d", "ant cat elk fox"),
    ("--keep-last 1 --older-than 200y", "ant bee cat dog elk fox"),
    ("--keep-last 1 --max-size 1", "ant fox"),
    ("--keep-last 1 --max-size 1G", "ant bee cat dog elk fox"),
])
def test_keep_last_counts_for_each_path(archive, options, left):
    symlite("prune", *options.split(), archive)
    assert_holds(archive, *left.split())


def test_a_build_stays_while_it_is_the_last_at_any_path_of_its_binary(archive, tmp_path):
    store(archive, "dog", tmp_path / "bin/pinned", day=1)
    run("objcopy", "--only-keep-debug", program("bee").binary, tmp_path / "bee.debug")
    symlite("ingest", archive, tmp_path / "bee.debug")
    sql(archive, "UPDATE symlite_builds SET added = 1 WHERE build_id = ?", bytes.fromhex(program("bee").id))
    symlite("prune", "--keep-last", "1", archive)
    assert_holds(archive, "ant", "dog", "fox")


@pytest.mark.parametrize("days", [(1, 2), (1, 1)])
@pytest.mark.parametrize("copied", [False, True])
def test_an_old_build_that_comes_again_is_new_only_at_that_path(tmp_path, days, copied):
    archive = tmp_path / "symbols.db"
    for name, day in zip(("ant", "bee"), days):
        store(archive, name, tmp_path / "app/server", day=day)
    sql(archive, "UPDATE symlite_paths AS p SET added ="
                 " (SELECT added FROM symlite_builds WHERE build_id = p.build_id)")
    store(archive, "ant", tmp_path / "old/server")
    if copied:
        symlite("merge", tmp_path / "copy.db", archive)
        archive = tmp_path / "copy.db"
    symlite("prune", "--keep-last", "1", archive)
    assert_holds(archive, "ant", "bee")
    store(archive, "ant", tmp_path / "app/server")
    symlite("prune", "--keep-last", "1", archive)
    assert_holds(archive, "ant")


@pytest.mark.parametrize("count", ["0", "", "-1", "two"])
def test_keep_last_refuses_what_would_remove_all(archive, count):
    assert "--keep-last needs a number" in symlite("prune", "--keep-last", count, archive, status=2).stderr


def test_builds_are_stored_in_the_order_of_the_inputs_on_any_number_of_threads(tmp_path):
    members = [member(number) for number in range(6)]
    found = []
    for jobs in 1, 2, 8:
        archive = tmp_path / f"{jobs}.db"
        symlite("ingest", "-j", jobs, "--label=all", archive, *(each.binary for each in members))
        assert listed("--label=all", archive) == [each.id for each in members]
        found.append(stored(archive))
    assert found[0] == found[1] == found[2]


def test_merging_a_directory_follows_the_dates(archive, tmp_path):
    symlite("merge", "--split", "--label=nightly", tmp_path / "split", archive)
    done = symlite("merge", "--json", tmp_path / "joined.db", tmp_path / "split")
    order = [program(name).id for name in ("dog", "bee", "cat", "ant")]
    assert [row["build_id"] for row in json.loads(done.stdout)] == order


def test_an_archive_of_format_1_that_fits_is_left_alone(tmp_path):
    source = FIXTURES / "format-1/symbols.db"
    archive = shutil.copyfile(source, tmp_path / "old.db")
    assert "nothing to remove" in symlite("prune", "--max-size", source.stat().st_size, archive).stderr
    assert archive.read_bytes() == source.read_bytes()


def test_converting_format_1_twice_changes_nothing(tmp_path):
    source = FIXTURES / "format-1/symbols.db"
    symlite("merge", tmp_path / "new.db", source)
    again = json.loads(symlite("merge", "--json", tmp_path / "new.db", source).stdout)
    assert {row["status"] for row in again} == {"known"}


@pytest.mark.parametrize("tree", ["symlite_labels", "symlite_paths", "symlite_layers_by_block"])
def test_merge_saves_the_builds_behind_a_broken_page(archive, tmp_path, tree):
    (page,), = sql(archive, "SELECT rootpage FROM sqlite_schema WHERE name = ?", tree)
    with open(archive, "r+b") as file:
        file.seek((page - 1) * 1024)
        file.write(bytes(1024))
    assert "can be saved with 'merge'" in symlite("check", archive, status=1).stderr
    symlite("merge", tmp_path / "saved.db", archive, status=0 if "block" in tree else 1)
    assert_holds(tmp_path / "saved.db", "ant", "bee", "cat", "dog", "elk", "fox")
    assert all(row["labels" if "paths" in tree else "paths"] for row in builds(tmp_path / "saved.db"))
