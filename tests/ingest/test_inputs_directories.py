"""Directories as inputs, pairing among loose files, --label and --map-prefix."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from support.debug_files import assert_answers, chain, separate
from support.inputs import fill, other, paths, pieces, source_files, tree
from support.common import SYMLITE, build_chain, builds, marks, run, symlite


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "a.db"


def test_a_tree_gives_its_elf_files_and_no_word_on_the_rest(archive, tmp_path):
    link = f".build-id/{other().id[:2]}/{other().id[2:]}"
    root = tree(tmp_path / "in", {
        "bin/prog": chain().path, "a/b/c/.hidden dir/other": other().path, "bin/alias": "prog",
        link: "../../a/b/c/.hidden dir/other", "README": b"text\n", "empty": b"", "short": b"\x7fE",
        "notes.zip": b"no zip file\n", "self": "self", "ping": "pong", "pong": "ping", "a/b/up": "../..",
        "dangling": "nowhere", "pipe link": "pipe", "null": os.devnull})
    os.mkfifo(root / "pipe")
    os.link(root / "bin/prog", root / "hard")
    results, [summary] = fill(archive, root)
    shutil.rmtree(root)
    assert [each["status"] for each in results] == ["added"] * 2 and "2 builds added; " in summary
    assert paths(archive) == {chain().id: {f"{root}/{name}" for name in ("bin/prog", "bin/alias", "hard")},
                              other().id: {f"{root}/a/b/c/.hidden dir/other"}}
    assert_answers(archive, chain())
    assert_answers(archive, other())


def test_a_named_link_to_a_directory_is_followed(archive, tmp_path):
    tree(tmp_path, {"real/prog": chain().path, "out": "real"})
    fill(archive, "out", cwd=tmp_path)
    assert paths(archive) == {chain().id: {f"{tmp_path}/out/prog", f"{tmp_path}/real/prog"}}


def test_a_directory_without_binaries_draws_a_warning(archive, tmp_path):
    results, messages = fill(archive, tree(tmp_path / "in", {"README": b"text\n"}))
    assert not results and "in: the directory adds no ELF files" in messages[0]


def test_bad_files_are_named_and_the_rest_goes_in(archive, tmp_path):
    root = tree(tmp_path / "in", {"cut": other().path.read_bytes()[:5000], "locked": other().path,
                                  "shut/other": other().path, "whole": chain().path})
    for name in "locked", "shut":
        (root / name).chmod(0)
    humble = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    done = run(*humble, SYMLITE, "ingest", archive, "in", status=1, cwd=tmp_path)
    (root / "shut").chmod(0o700)
    for text in ("in/cut: the file is truncated", "in/locked: Permission denied",
                 "in/shut: Permission denied", "1 build added, 3 failed"):
        assert text in done.stderr
    assert_answers(archive, chain())


def test_many_files_give_the_same_blocks_at_any_thread_count(tmp_path):
    whole, old = chain().path.read_bytes(), bytes.fromhex(chain().id)
    ids = [bytes([number]) * len(old) for number in range(1, 25)]
    root = tree(tmp_path / "in", {f"{n % 3}/{n}": whole.replace(old, new) for n, new in enumerate(ids)})
    stored = []
    for threads in 1, 2, 8:
        archive = tmp_path / f"{threads}.db"
        results = fill(archive, "-j", threads, root).results
        with closing(sqlite3.connect(archive)) as connection:
            stored.append((results, connection.execute(
                "SELECT build_id, data FROM symlite_layers, symlite_blocks WHERE id >= first_block"
                " AND id < first_block + blocks ORDER BY build_id, id").fetchall()))
    assert stored[0] == stored[1] == stored[2] and {row[0] for row in stored[0][1]} == set(ids)
    for new in ids:
        assert_answers(archive, chain()._replace(id=new.hex()))


@pytest.mark.parametrize("order", itertools.permutations("abc"), ids="".join)
def test_loose_files_are_paired_in_any_order(archive, tmp_path, order):
    root = tree(tmp_path / "in", {"a/1": pieces().binary, "b/2": pieces().debug, "c/3": pieces().dwz})
    results, [summary] = fill(archive, *order, cwd=root)
    shutil.rmtree(root)
    assert [each["path"][0] for each in results] == list(order)
    assert "1 build added, 2 debug files paired; " in summary
    assert_answers(archive, pieces().program)
    assert builds(archive)[0]["has_segments"]


@pytest.mark.parametrize("order", [("bin", "debug"), ("debug", "bin")], ids="-".join)
def test_namesakes_without_ids_are_paired_by_checksum(archive, tmp_path, order):
    programs = {}
    for name, flags in ("one", []), ("two", ["-no-pie"]):
        full = build_chain(tmp_path / "build" / name, "-Wl,--build-id=none", *flags)
        binary, debug = separate(full, full.parent / "parts")
        programs[f"bin/{name}/prog"] = marks(full)
        tree(tmp_path / "in", {f"bin/{name}/prog": binary, f"debug/{name[::-1]}/prog.debug": debug})
    shutil.rmtree(tmp_path / "build")
    results, [summary] = fill(archive, *order, cwd=tmp_path / "in")
    shutil.rmtree(tmp_path / "in")
    assert "2 builds added, 2 debug files paired; " in summary and len(results) == 4
    ids = {each["path"]: each["build_id"] for each in results}
    for path, addresses in programs.items():
        assert_answers(archive, chain()._replace(id=ids[path], marks=addresses))


def test_labels_add_up_on_the_builds_of_each_run(archive):
    odd = "v2 'é\"; --"
    fill(archive, "--label", "v1", "--label=nightly", chain().path, other().path)
    fill(archive, "--label", odd, "--label", "v1", chain().path)
    assert {build["build_id"]: sorted(build["labels"]) for build in builds(archive)} == {
        chain().id: ["nightly", "v1", odd], other().id: ["nightly", "v1"]}


@pytest.mark.parametrize("maps, directory", [
    (["{old}=/src"], "/src/"), (["{old}/=/src/"], "/src/"), (["{old}="], ""), (["{old}=/a=b"], "/a=b/"),
    (["{old}=/first", "{old}=/last", "/elsewhere=/no"], "/last/"), (["/=/root"], "/root{old}/"),
    (["{part}=/src"], "{old}/")])
def test_map_prefix(archive, maps, directory):
    old = str(chain().path.parent)
    fill(archive, *(f"--map-prefix={each}".format(old=old, part=old[:-1]) for each in maps), chain().path)
    assert source_files(archive, chain()) == {
        directory.format(old=old) + name for name in ("main.c", "second.c", "chain.h")}
    assert_answers(archive, chain())


def test_map_prefix_on_a_stored_build_needs_force(archive):
    words = f"--map-prefix={chain().path.parent}=/src", chain().path
    fill(archive, chain().path)
    assert "--force applies --map-prefix" in fill(archive, *words).messages[0]
    fill(archive, "--force", *words)
    assert "/src/main.c" in source_files(archive, chain())


@pytest.mark.parametrize("option", ["--map-prefix=/old", "--map-prefix==/new", "--label=", "--pid=0",
                                    "--pid=self"])
def test_wrong_usage(archive, option):
    assert option[2:].split("=")[0] in symlite("ingest", option, archive, chain().path, status=2).stderr
    assert not archive.exists()
