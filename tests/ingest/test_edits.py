"""Files without a build id whose loaded bytes are the same, and whose lines or local names are not."""

from contextlib import closing

import pytest

from support.debug_files import ask, ingest
from support.keeping import sql
from support.one_id import add, compile_text, drop_fingerprints, frames_of, merge
from support.common import connect, run, symlite

SOURCE = """static inline __attribute__((always_inline)) int triple(int x) { return x * 3; }
static __attribute__((noinline)) int local(int x) { return triple(x); }
int main(int count, char **words) { return local(count); }
static volatile int table[4] __attribute__((used)) = {1};
"""
KINDS = {"program": ["-Wl,--build-id=none"], "object": ["-c"]}
# The edited text, the function to ask about, and its frames.
EDITS = {"lines": ("\n" * 40 + SOURCE, "local", [("triple", "unit.c", 41), ("local", "unit.c", 42)]),
         "name": (SOURCE.replace("local", "other"), "other",
                  [("triple", "unit.c", 1), ("other", "unit.c", 2)]),
         "inlined name": (SOURCE.replace("triple", "thrice"), "local",
                          [("thrice", "unit.c", 1), ("local", "unit.c", 2)]),
         "file": ('#line 1 "moved.c"\n' + SOURCE, "local",
                  [("triple", "moved.c", 1), ("local", "moved.c", 2)])}
ORIGINAL = [("triple", "unit.c", 1), ("local", "unit.c", 2)]


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


@pytest.mark.parametrize("fingerprint", [True, False])
@pytest.mark.parametrize("how", ["ingest", "merge"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_gets_its_own_answers(archive, tmp_path, edit, kind, how, fingerprint):
    text, name, expected = EDITS[edit]
    before = compile_text(tmp_path, "before", SOURCE, *KINDS[kind])
    build = ingest(archive, before).id
    assert frames_of(archive, build, before, "local") == ORIGINAL
    if not fingerprint:
        drop_fingerprints(archive)
    after = compile_text(tmp_path, "after", text, *KINDS[kind])
    status, messages = add(how, archive, after)
    assert status == "improved" and f"it replaces another edit, {before}" in messages
    assert frames_of(archive, build, after, name) == expected

    run("strip", "--strip-unneeded", after, "-o", tmp_path / "stripped")
    for same in after, tmp_path / "stripped":
        assert ingest(archive, same) == ("known", build, "")
    assert frames_of(archive, build, after, name) == expected
    symlite("check", archive)


@pytest.mark.parametrize("how", ["ingest", "merge"])
def test_an_edit_without_dwarf_does_not_get_the_earlier_dwarf(archive, tmp_path, how):
    build = ingest(archive, compile_text(tmp_path, "before", SOURCE, *KINDS["program"])).id
    after = compile_text(tmp_path, "after", EDITS["name"][0], "-g0", *KINDS["program"])
    assert add(how, archive, after)[0] == "improved"
    assert frames_of(archive, build, after, "other") == [("other", None, None)]


@pytest.mark.parametrize("old, new, expected", [("static volatile", "\nstatic volatile", ("table", 5)),
                                                ("table", "cells", ("cells", 4))])
def test_an_edit_of_a_variable(archive, tmp_path, old, new, expected):
    build = ingest(archive, compile_text(tmp_path, "before", SOURCE, *KINDS["program"])).id
    after = compile_text(tmp_path, "after", SOURCE.replace(old, new), *KINDS["program"])
    assert ingest(archive, after)[:2] == ("improved", build)
    with closing(connect(archive)) as db:
        assert db.execute("SELECT name, line FROM sym_symbols(?) WHERE name IN ('table', 'cells')",
                          (build,)).fetchall() == [expected]


@pytest.mark.parametrize("fingerprint", [True, False])
@pytest.mark.parametrize("rewrite", [["true"], ["eu-elfcompress"], ["dwz"], ["strip", "-g"]], ids=" ".join)
def test_a_rewritten_copy_is_no_edit(archive, tmp_path, rewrite, fingerprint):
    path = compile_text(tmp_path, "prog", SOURCE, *KINDS["program"])
    build = ingest(archive, path).id
    if not fingerprint:
        drop_fingerprints(archive)
    run(*rewrite, path)
    assert ingest(archive, path) == ("known", build, "")
    assert frames_of(archive, build, path, "local") == ORIGINAL


def test_merge_keeps_the_later_edit_and_says_so(archive, tmp_path):
    before = compile_text(tmp_path, "before", SOURCE, *KINDS["program"])
    build = ingest(tmp_path / "old.db", before).id
    sql(tmp_path / "old.db", "UPDATE symlite_builds SET added = added - 1000")
    text, name, expected = EDITS["lines"]
    ingest(archive, compile_text(tmp_path, "after", text, *KINDS["program"]))
    assert "which came in later" in merge(archive, tmp_path / "old.db")[1]
    assert frames_of(archive, build, before, name) == expected
    merge(archive, tmp_path / "old.db", "--force")
    assert frames_of(archive, build, before, name) == ORIGINAL


@pytest.mark.parametrize("how", ["ingest", "merge"])
@pytest.mark.parametrize("order", [1, -1], ids=["poorer first", "richer first"])
@pytest.mark.parametrize("linking", ["-Wl,--build-id=none", "-Wl,--build-id=0x5eed5eed"])
def test_minimal_dwarf_never_hides_full_dwarf(archive, tmp_path, linking, order, how):
    """Both describe inlined calls, so their layers' records are alike."""
    both = [compile_text(tmp_path, name, SOURCE, flag, linking, compiler="clang-22")
            for name, flag in (("minimal", "-gmlt"), ("full", "-g"))][::order]
    build = ingest(archive, both[0]).id
    assert add(how, archive, both[1])[0] == ("improved" if order == 1 else "known")
    assert ask(archive, "line FROM sym_symbols(?, 'local')", build) == 2
