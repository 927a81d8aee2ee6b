"""The per-user cache costs time, and never an answer, when its file cannot be had."""

import itertools
import os
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.drop_ins import ADDR2LINE, SYMBOLIZER, build_shapes
from support.family import assert_family, member, row_bytes
from support.common import FIXTURES, PRELOAD, build_chain, build_id, builds, marks, run, symbols, symlite


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """A program, the arguments that ask about it, and GNU addr2line's answer."""
    binary = build_chain(tmp_path_factory.mktemp("chain"), "-gdwarf-4")
    arguments = ["-fie", binary, hex(marks(binary)[1][0])]
    return binary, arguments, run("addr2line", *arguments).stdout


@pytest.fixture
def cache():
    return Path(os.environ["XDG_CACHE_HOME"]) / "symlite/cache.db"


def execute(database, statement):
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute(statement)


def test_rebuilds_share_their_blocks(cache):
    sizes = []
    for number in range(3):
        run(ADDR2LINE, "-e", member(number).binary, "0")
        sizes.append(row_bytes(cache))
    assert sizes[2] < 1.4 * sizes[0]
    assert_family(cache, range(3))


def test_deleted_at_any_moment(chain, cache):
    _, arguments, want = chain
    done = threading.Event()

    def delete():
        while not done.wait(0.003):
            shutil.rmtree(cache.parent, ignore_errors=True)
    deleter = threading.Thread(target=delete)
    deleter.start()
    try:
        answers = [run(ADDR2LINE, *arguments) for _ in range(60)]
    finally:
        done.set()
        deleter.join()
    assert {(answer.stdout, answer.stderr) for answer in answers} == {(want, "")}


@pytest.mark.parametrize("is_new", [True, False])
def test_the_disk_fills_at_any_write(chain, cache, tmp_path, is_new):
    binary, arguments, want = chain
    run("gcc", "-shared", "-fPIC", FIXTURES / "keeping/faults.c", "-o", tmp_path / "faults.so")
    full = os.environ | {"LD_PRELOAD": f"{PRELOAD or ''} {tmp_path}/faults.so", "FAULT": "full"}
    earlier = [] if is_new else [build_chain(tmp_path, "-O1")]
    for at in itertools.count(1, 3):
        shutil.rmtree(cache.parent, ignore_errors=True)
        for other in earlier:
            run(ADDR2LINE, "-e", other, "0")
        done = run(ADDR2LINE, *arguments, env=full | {"FAULT_AT": str(at)})
        assert (done.stdout, done.stderr) == (want, "")
        listing = symlite("list", "--json", cache, status=None).stdout
        assert all(build_id(other) in listing for other in earlier)
        if build_id(binary) in listing:
            break
    assert at > 10, "the fault library sees no writes"


@pytest.mark.parametrize("room", [0, 3000])
def test_no_room_on_any_disk(chain, room):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    _, arguments, want = chain
    for options in ({"preexec_fn": limit}, {}, {"preexec_fn": limit}):
        done = run(ADDR2LINE, *arguments, **options)
        assert (done.stdout, done.stderr) == (want, "")


def test_a_limit_on_file_size_does_not_end_the_process(chain):
    _, arguments, want = chain
    done = run(ADDR2LINE, *arguments,
               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)))
    assert done.stdout == want


def test_a_locked_cache_is_done_without(chain, cache):
    _, arguments, want = chain
    run(ADDR2LINE, *arguments)
    with closing(sqlite3.connect(cache, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        done = run(ADDR2LINE, *arguments)
    assert (done.stdout, done.stderr) == (want, "")
    symlite("check", cache)


def test_an_error_that_names_the_cache_leaves_it(chain, cache):
    binary, arguments, _ = chain
    run(ADDR2LINE, *arguments)
    neighbour = cache.with_name("cache.db.txt")
    neighbour.write_text("no ELF file")
    for path in (neighbour, cache):
        assert "not an ELF file" in run(ADDR2LINE, "-e", path, "0", status=1).stderr
    done = run(ADDR2LINE, *arguments, env=os.environ | {"SYMLITE_PATH": str(neighbour)}, status=1)
    assert "not a symlite archive" in done.stderr
    assert [build["build_id"] for build in builds(cache)] == [build_id(binary)]


def test_it_is_private_in_an_open_directory(chain, cache):
    cache.parent.mkdir(mode=0o755)
    for _ in range(2):
        run(ADDR2LINE, *chain[1], umask=0)
        assert stat.S_IMODE(cache.stat().st_mode) == 0o600
        cache.chmod(0o644)


def test_a_newer_release_keeps_its_cache(chain, cache):
    _, arguments, want = chain
    run(ADDR2LINE, *arguments)
    execute(cache, "UPDATE symlite_meta SET value = 999 WHERE key = 'format'")
    before = cache.read_bytes()
    assert run(ADDR2LINE, *arguments).stdout == want
    assert cache.read_bytes() == before


@contextmanager
def conversation(*command):
    """ask() sends llvm-symbolizer a request, and gives its reply."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        def ask(request):
            print(request, file=child.stdin, flush=True)
            return "".join(iter(child.stdout.readline, "\n"))
        yield ask


@pytest.mark.parametrize("loss", ["deleted", "evicted"])
@pytest.mark.parametrize("kind", ["code", "data", "symbol"])
def test_a_build_is_lost_between_requests(tmp_path, cache, kind, loss):
    shapes = build_shapes(tmp_path)
    request = {"code": hex(marks(shapes)[1][0]), "data": f"DATA {symbols(shapes)['sides']}",
               "symbol": "main"}[kind]
    want = run("llvm-symbolizer-22", "--disable-gsym", "--no-debuginfod", "-e", shapes, input=request).stdout
    run(ADDR2LINE, "-e", shapes, "0")
    with conversation(SYMBOLIZER, "-e", shapes) as ask:
        assert ask("8") == "??\n??:0:0\n"
        if loss == "deleted":
            shutil.rmtree(cache.parent)
        else:
            symlite("remove", cache, build_id(shapes))
        assert ask(request) + "\n" == want


def test_eviction_removes_no_more_than_it_must(tmp_path, cache, monkeypatch):
    def use(name, functions):
        names = [f"n{pow(7, i, 1 << 127):x}" for i in range(50, 50 + functions)]
        run("gcc", "-shared", "-nostdlib", "-Wl,--build-id", "-xassembler", "-", "-o", tmp_path / name,
            input="".join(f".type {n}, @function\n{n}: ret\n.size {n}, 1\n" for n in names))
        assert run(ADDR2LINE, "-fe", tmp_path / name, names[0]).stdout.startswith(names[0])
        execute(cache, "UPDATE symlite_builds SET added = added - 3600")
        return build_id(tmp_path / name)
    oldest, _, recent = use("small", 500), use("large", 10_000), use("recent", 501)
    limit = cache.stat().st_size
    monkeypatch.setenv("SYMLITE_DISK_CACHE_MB", str(limit / 2**20))
    newest = use("newest", 2000)
    assert {build["build_id"] for build in builds(cache)} == {oldest, recent, newest}
    assert cache.stat().st_size <= limit
