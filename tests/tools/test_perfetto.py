"""libllvm_symbolizer_wrapper.so, through dlopen() in a C program."""

import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support.common import (BUILD, CHAIN, PROGRAM_FLAGS, ROOT, build_chain, build_id, builds, marks, run,
                            symlite)

INVALID = [("<invalid>", "<invalid>", 0)]
OUTER = CHAIN[3][0]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """`with host() as ask` holds one handle. ask() gives each request's frames, or its error's text."""
    program = tmp_path_factory.mktemp("host") / "host"
    run("gcc", *PROGRAM_FLAGS, ROOT / "tests/programs/perfetto_host.c", "-ldl", "-o", program)

    @contextmanager
    def start():
        def ask(*requests):
            print(*(word for request in requests for word in request), sep="\t", file=child.stdin, flush=True)
            answers = [[] for _ in requests]
            while (line := child.stdout.readline()) != "end\n":
                kind, index, *rest = line.rstrip("\n").split("\t")
                if kind == "error":
                    assert answers[int(index)] == []
                    answers[int(index)] = rest[0]
                else:
                    answers[int(index)].append((rest[0], os.path.basename(rest[1]), int(rest[2])))
            return answers
        with subprocess.Popen([program, BUILD / "lib/libllvm_symbolizer_wrapper.so"], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            yield ask
        assert child.returncode == 0
    return start


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    """Two builds, each with the address of OUTER."""
    paths = [build_chain(tmp_path_factory.mktemp("chain"), level) for level in ("-O2", "-O0")]
    return [(path, marks(path)[3][0]) for path in paths]


@pytest.fixture
def cache():
    return Path(os.environ["XDG_CACHE_HOME"]) / "symlite/cache.db"


def test_files_need_no_set_up(host, binaries, cache):
    asked = [(mark, path, address) for path, _ in binaries for mark, addresses in marks(path).items()
             for address in addresses] * 2
    random.Random(1).shuffle(asked)
    with host() as ask:
        assert ask() == []
        for (mark, _, _), stack in zip(asked, ask(*(request[1:] for request in asked))):
            assert stack in CHAIN[mark]
    assert {build["build_id"] for build in builds(cache)} == {build_id(path) for path, _ in binaries}


def test_bad_requests_leave_the_others_alone(host, binaries, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    bad = [tmp_path / "absent", ROOT / "Makefile", tmp_path, tmp_path / "fifo"]
    with host() as ask:
        *errors, empty, unknown, good = ask(*((path, 1) for path in bad), ("", 1), (binaries[0][0], 2**63),
                                            binaries[0])
    assert [error.split(": ")[0] for error in errors] == list(map(str, bad))
    assert (empty, unknown, good) == ("the request has no binary path", INVALID, OUTER)


def test_names_are_demangled_and_an_unknown_file_is_invalid(host, tmp_path):
    run("g++", "-xc++", "-shared", "-", "-o", tmp_path / "lib.so",
        input="namespace n { int f(char) { return 0x5eed0001; } }")
    with host() as ask:
        answers = ask((tmp_path / "lib.so", marks(tmp_path / "lib.so")[1][0]))
    assert answers == [[("n::f(char)", "<invalid>", 0)]]


def test_recorded_paths(host, binaries, cache, tmp_path, monkeypatch):
    path, archive = tmp_path / "prog", tmp_path / "a.db"
    monkeypatch.setenv("SYMLITE_PATH", str(archive))
    symlite("ingest", archive, shutil.copy(binaries[0][0], path))
    with host() as ask:
        run("strip", path)
        assert ask((path, binaries[0][1])) == [OUTER]
        path.unlink()
        assert ask((path, binaries[0][1])) == [OUTER]
        symlite("ingest", archive, shutil.copy(binaries[1][0], path))
        assert ask((path, binaries[1][1])) == [OUTER]
        path.unlink()
        error, good = ask((path, binaries[0][1]), binaries[0])
    assert good == OUTER and all(build_id(binary) in error for binary, _ in binaries)
    assert not cache.exists()


def test_a_file_replaced_between_batches(host, binaries, tmp_path):
    with host() as ask:
        for binary, address in binaries * 2:
            assert ask((shutil.copy(binary, tmp_path / "prog"), address)) == [OUTER]


@pytest.mark.parametrize("home", [True, False])
def test_the_cache_is_in_home_or_else_in_memory(host, binaries, tmp_path, monkeypatch, home):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setenv("HOME" if home else "TMPDIR", str(tmp_path))
    with host() as ask:
        assert ask(*binaries) == [OUTER, OUTER]
        assert len(list(tmp_path.rglob("cache.db"))) == home
    assert (tmp_path / ".cache/symlite/cache.db").exists() if home else not os.listdir(tmp_path)


def drop_blocks(cache):
    with closing(sqlite3.connect(cache, isolation_level=None)) as connection:
        connection.execute("DELETE FROM symlite_blocks")


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize("damage", [lambda cache: cache.write_text("junk" * 999), drop_blocks,
                                    lambda cache: os.truncate(cache, 5000),
                                    lambda cache: shutil.rmtree(cache.parent)],
                         ids=["junk", "blocks", "truncated", "removed"])
def test_a_damaged_cache_is_made_again(host, binaries, cache, damage, while_open):
    with host() as ask:
        assert ask(binaries[0]) == [OUTER]
        damage(cache)
        if while_open:
            assert ask(*binaries) == [OUTER, OUTER]
    with host() as ask:
        assert ask(*binaries) == [OUTER, OUTER]


def test_a_damaged_archive_of_the_user_is_reported_and_kept(host, binaries, tmp_path, monkeypatch):
    archive = tmp_path / "a.db"
    monkeypatch.setenv("SYMLITE_PATH", str(archive))
    symlite("ingest", archive, binaries[0][0])
    drop_blocks(archive)
    with host() as ask:
        good, error = ask(binaries[1], binaries[0])
    assert good == OUTER and f"{archive}: " in error and "damaged" in error and archive.exists()
