"""symlite merge."""

import json

import pytest

from support.keeping import (DAMAGE, NAMES, archive_of, assert_answers, assert_holds, damage, ids, program,
                             sql, stored)
from support.sql import many
from support.common import builds, run, symlite


@pytest.fixture
def source(tmp_path):
    return archive_of(tmp_path / "all.db", *NAMES)


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target.db"


def merge(*arguments, **options):
    done = symlite("merge", "--json", *arguments, **options)
    return {each["build_id"]: each["status"] for each in json.loads(done.stdout)}


def described(archive):
    return [{**build, "archive": None} for build in builds(archive)]


def test_all_builds_are_copied_as_they_are(source, target):
    sql(source, "UPDATE symlite_builds SET added = 1000000000")
    before = source.read_bytes()
    assert merge(target, source) == dict.fromkeys(ids(*NAMES), "added")
    assert stored(target) == stored(source) and described(target) == described(source)
    assert source.read_bytes() == before
    assert_holds(target, *NAMES)


def test_several_sources_join_what_is_there(source, target, tmp_path):
    archive_of(target, "eel")
    symlite("merge", target, many().archive, source)
    assert stored(target) == {**stored(archive_of(tmp_path / "eel.db", "eel")), **stored(many().archive),
                              **stored(source)}
    assert_answers(target, "eel", *NAMES)


@pytest.mark.parametrize("choice, names", [
    (lambda: ["--id", program("bee").id], ["bee"]),
    (lambda: ["--id", program("bee").id[:8].upper(), "--build", "dog"], ["bee", "dog"]),
    (lambda: ["--label", "nightly"], ["bee", "cat"]),
    (lambda: ["--label", "nightly", "--label", "v2", "--build", "ant", "--build", "cat"], NAMES[:3]),
])
def test_a_small_archive_is_cut_from_a_large_one(source, target, choice, names):
    assert f"{len(names)} build" in symlite("merge", *choice(), target, source).stderr
    assert_holds(target, *names)


@pytest.mark.parametrize("option", ["--label", "--build"])
def test_each_choice_that_fits_nothing_is_a_failure(source, target, option):
    assert "'v3'" in symlite("merge", "--label", "v1", option, "v3", target, source, status=1).stderr
    assert_holds(target, "ant")


def test_a_name_must_mean_one_build_in_all_sources(source, target, tmp_path):
    other = archive_of(tmp_path / "other.db", "eel")
    sql(other, "UPDATE symlite_paths SET path = '/opt/ant'")
    done = symlite("merge", "--build", "ant", target, source, other, status=1)
    assert all(build in done.stderr for build in ids("ant", "eel")) and not target.exists()


def test_split_and_join_again(source, target, tmp_path):
    directory = tmp_path / "symbols"
    symlite("merge", "--split", directory, source)
    assert sorted(file.name for file in directory.iterdir()) == [f"{build}.db" for build in ids(*NAMES)]
    assert_holds(directory / f"{program('cat').id}.db", "cat")
    assert_answers(directory, *NAMES)
    (directory / "README").write_text("The symbols of each release.\n")
    symlite("merge", target, directory)
    assert stored(target) == stored(source) and described(target) == described(source)


@pytest.mark.parametrize("order", [("stripped", "debug"), ("debug", "stripped")])
def test_a_build_in_both_ends_with_the_best_of_both(target, tmp_path, order):
    ant = program("ant")
    run("strip", ant.binary, "-o", tmp_path / "stripped")
    run("objcopy", "--only-keep-debug", ant.binary, tmp_path / "debug")
    for archive, name in zip((target, tmp_path / "source.db"), order):
        symlite("ingest", "--label", name, archive, tmp_path / name)
    assert merge(target, tmp_path / "source.db") == {ant.id: "improved"}
    [build] = builds(target)
    assert build["has_lines"] and build["has_segments"] and build["labels"] == ["debug", "stripped"]
    assert build["paths"] == [str(tmp_path / "stripped"), str(tmp_path / "debug")]
    assert_holds(target, "ant")


@pytest.fixture
def poorer(tmp_path):
    run("strip", program("ant").binary, "-o", tmp_path / "stripped")
    symlite("ingest", tmp_path / "poorer.db", tmp_path / "stripped")
    return tmp_path / "poorer.db"


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_a_poorer_copy_never_replaces_a_richer(source, poorer, options):
    before = stored(source)
    assert merge(*options, source, poorer) == {program("ant").id: "known"}
    assert stored(source) == before


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_onto_itself(source, options):
    before = stored(source), described(source)
    symlite("merge", *options, source, source)
    assert (stored(source), described(source)) == before
    assert_holds(source, *NAMES)


@pytest.mark.parametrize("how", DAMAGE)
def test_damage_is_never_copied(source, target, how):
    damage(source, "bee", how)
    assert merge(target, source, status=1) == {**dict.fromkeys(ids(*NAMES), "added"), ids("bee")[0]: "failed"}
    assert_holds(target, "ant", "cat", "dog")


@pytest.mark.parametrize("how", ["cut block", "record", "lost record"])
def test_a_damaged_copy_does_not_count_as_there_and_force_repairs_it(source, target, how):
    damage(archive_of(target, "ant", "bee"), "bee", how)
    done = symlite("merge", target, source, status=1)
    assert f"build {program('bee').id} is damaged" in done.stderr and "--force" in done.stderr
    assert "2 builds added, 0 improved, 1 already there" in done.stderr
    symlite("merge", "--force", target, source)
    assert_holds(target, *NAMES)


def test_force_says_when_it_cannot_repair(source, poorer):
    damage(source, "ant", "cut block")
    assert merge("--force", source, poorer, status=1) == {program("ant").id: "failed"}


def test_bad_sources_are_named_and_the_others_go_in(source, target, tmp_path):
    (tmp_path / "notes.db").write_text("not a database\n" * 100)
    sql(tmp_path / "trace.db", "CREATE TABLE samples(addr)")
    bad = [tmp_path / name for name in ("gone.db", "notes.db", "trace.db")]
    done = symlite("merge", target, *bad, source, status=1)
    assert all(f"{path}: " in done.stderr for path in bad)
    assert_holds(target, *NAMES)


def test_a_target_that_is_no_archive_is_left_alone(source, target):
    target.write_text("precious\n" * 100)
    assert merge(target, source, status=1) == dict.fromkeys(ids(*NAMES), "failed")
    assert target.read_text() == "precious\n" * 100
