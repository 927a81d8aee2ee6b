"""symlite diff, against the sizes that the assembler was given and that nm reads."""

import json
import re

import pytest

from support.common import ROOT, run, shell, symlite


def sizes(binary):
    rows = map(str.split, run("nm", "-S", "--defined-only", binary).stdout.splitlines())
    return {row[3]: int(row[1], 16) for row in rows if len(row) == 4}


def build(tmp_path, side, files, *flags, compiler="gcc"):
    """Each side is built in a directory of its own, and labelled with its name."""
    directory = tmp_path / side
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    run(compiler, "-g", "-shared", "-fpic", "-nostdlib", "-Wl,--build-id", *flags, *files, "-o", "server",
        cwd=directory)
    symlite("ingest", "--label", side, tmp_path / "symbols.db", directory / "server")
    return sizes(directory / "server") if "-s" not in flags else None


def diff(tmp_path, *options, **more):
    return symlite("diff", *options, tmp_path / "symbols.db", "old:server", "new:server", **more)


def rows(tmp_path, *options):
    found = json.loads(diff(tmp_path, "--json", *options).stdout)
    assert all(row["growth"] == row["new"] - row["old"] for row in found)
    return [(row["name"], row["old"], row["new"]) for row in found]


def code(size, *names, is_sized=True):
    return "".join(f".type {name},@function\n{name}:\n" for name in names) + "nop\n" * size + "".join(
        f".size {name},{size}\n" for name in names if is_sized)


def test_a_constructor_counts_once_here_and_in_the_cookbook(tmp_path):
    source = "struct A { int m; A(int); }; A::A(int x) { m = %s; }"
    old = build(tmp_path, "old", {"a.cc": source % "x"}, compiler="g++")["_ZN1AC1Ei"]
    new = build(tmp_path, "new", {"a.cc": source % "x * x + x / 7"}, compiler="g++")["_ZN1AC2Ei"]
    assert rows(tmp_path) == [("A::A(int)", old, new)]
    query = re.search(r"### Growth between.*?```sql\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.S)
    assert shell(tmp_path / "symbols.db", query[1]).stdout == f"A::A(int)|{old}|{new}\n"


def test_aliases_parts_and_unsized_functions(tmp_path):
    build(tmp_path, "old", {"a.s": code(10, "__GI_copy", "copy", "a") + code(7, "same") + code(9, "gone") +
                            code(5, "split") + code(3, "split.part.0") + code(4, "bare", is_sized=False) +
                            code(6, "static_one.llvm.111")})
    build(tmp_path, "new", {"a.s": code(30, "copy", "__GI_copy", "b") + code(7, "same") + code(2, "fresh") +
                            code(5, "split") + code(6, "split.cold") + code(8, "bare", is_sized=False) +
                            code(6, "static_one.llvm.222")})
    assert rows(tmp_path) == [("copy", 10, 30), ("bare", 4, 8), ("split", 8, 11), ("fresh", 0, 2),
                              ("gone", 9, 0)]
    done = diff(tmp_path, "-n", "2")
    assert [line.split() for line in done.stdout.splitlines()] == [
        ["GROWTH", "OLD", "NEW", "FUNCTION"], ["+20", "10", "30", "copy"], ["-9", "9", "-", "gone"]]
    assert "5 functions changed in size; in all, 44 bytes became 64 (+20)" in done.stderr


def test_files_are_paired_across_build_directories(tmp_path):
    build(tmp_path, "old", {"a/util.s": code(10, "a"), "b/util.s": code(20, "b"), "gone.s": code(3, "c")})
    build(tmp_path, "new", {"a/util.s": code(10, "a"), "b/util.s": code(25, "b"), "more.s": code(4, "d")})
    assert rows(tmp_path, "--by", "file") == [
        (f"{tmp_path}/new/b/util.s", 20, 25), (f"{tmp_path}/new/more.s", 0, 4),
        (f"{tmp_path}/old/gone.s", 3, 0)]
    assert json.loads(diff(tmp_path, "--json",
                           "--by=file").stdout)[0]["old_name"] == f"{tmp_path}/old/b/util.s"


def test_variables(tmp_path):
    build(tmp_path, "old", {"a.c": "char table[100]; int f(void) { return 1; }"})
    build(tmp_path, "new", {"a.c": "char table[300]; int f(void) { return 1; }"})
    assert rows(tmp_path, "--by", "variable") == [("table", 100, 300)]
    assert rows(tmp_path) == [] and diff(tmp_path).stdout == ""


@pytest.mark.parametrize("unit, cause",
                         [("function", "has only its exported names"), ("file", "has no source lines")])
def test_a_stripped_build_is_not_taken_for_a_smaller_one(tmp_path, unit, cause):
    build(tmp_path, "old", {"a.c": "static int g(void) { return 1; } int f(void) { return g(); }"})
    build(tmp_path, "new", {"a.c": "static int g(void) { return 2; } int f(void) { return g(); }"}, "-s")
    assert f"build 'new:server' {cause}" in diff(tmp_path, "--by", unit, status=1).stderr
