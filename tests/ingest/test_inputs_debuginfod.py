"""ingest --debuginfod, against the real server. That listens on every interface, so the servers and the
client run in a network namespace that has only loopback."""

import os
import pty
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from support.debug_files import CHAIN_NAMES, assert_answers, chain, separate
from support.inputs import deb, debug_files, other, paths, pieces, tree
from support.perf import BASE, Recording
from support.common import FIXTURES, SYMLITE, build_id, builds, run, scratch, symbols

REAL, SHORT_LIVED, MOCK, NOBODY = (f"http://127.0.0.1:{port}" for port in range(8002, 8006))
UNKNOWN = "ab" * 20


def environment(**more):
    return {**{name: value for name, value in os.environ.items()
               if not re.search("^DEBUGINFOD_|_PROXY$", name.upper())}, **more}


@contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], env=environment(), **options) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.fixture(scope="module")
def inside():
    """The words that run a command in the namespace."""
    flags, enter = ("-n", []) if os.geteuid() == 0 else ("-rn", ["-U", "--preserve-credentials"])
    if (probe := run("unshare", flags, "true", status=None)).returncode:
        pytest.skip(f"the kernel forbids a network namespace: {probe.stderr}")
    script = "PATH=$PATH:/usr/sbin; ip link set lo up && echo up && exec cat"
    with started("unshare", flags, "sh", "-c", script,
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"up\n"
        yield ["nsenter", "-t", str(holder.pid), *enter, "-n"]


@contextmanager
def real_server(inside, url, root, wanted):
    """Runs debuginfod over `root`, from when it has every (kind, id) in `wanted`."""
    with started(*inside, "debuginfod", "-p", url[-4:], "-d", scratch() / "index", "-c", 1, "-F", "-Z",
                 ".deb=dpkg-deb --fsys-tarfile", root,
                 stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        deadline = time.monotonic() + 15
        for kind, build in wanted:
            while run(*inside, "debuginfod-find", kind, build, status=None, env=environment(
                    DEBUGINFOD_URLS=url, DEBUGINFOD_CACHE_PATH=str(scratch()))).returncode:
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
        yield


def bare():
    return chain("clang-22")


@pytest.fixture(scope="module")
def real(inside):
    root = tree(scratch(), {"other.debug": separate(other().path, scratch())[1]})
    run("objcopy", "--strip-debug", bare().path, root / "bare")
    deb(root / "chain.deb", tree(scratch(), {"usr/bin/prog": pieces().binary, **debug_files()}))
    dwz = build_id(pieces().dwz)
    with real_server(inside, REAL, root, [("executable", chain().id), ("debuginfo", chain().id),
                                          ("debuginfo", dwz), ("debuginfo", other().id),
                                          ("executable", bare().id)]):
        yield


@pytest.fixture(scope="module")
def requests(inside):
    """Starts the mock, and gives its log."""
    log = tree(scratch(), {"log": b""}) / "log"
    with started(*inside, sys.executable, FIXTURES / "inputs/mock_server.py", MOCK[-4:], chain().path, log,
                 stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as mock:
        assert mock.stdout.readline() == b"listening\n"
        yield log


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "a.db"


@pytest.fixture
def ingest(inside, archive):
    """Gives the messages, and checks that no download stays in TMPDIR or in the user's cache."""
    def call(urls, *words, status=0):
        home = str(scratch())
        done = run(*inside, SYMLITE, "ingest", archive, *words, status=status,
                   env=environment(DEBUGINFOD_URLS=urls, TMPDIR=home, HOME=home, XDG_CACHE_HOME=home))
        assert not os.listdir(home)
        return done.stderr
    return call


def test_found_with_its_binary_and_dwz_file(real, ingest, archive):
    [summary] = ingest(REAL, "--debuginfod", chain().id.upper(), "--label", "fetched").splitlines()
    assert "1 build added, 2 debug files paired" in summary
    assert_answers(archive, chain())
    [build] = builds(archive)
    assert build["has_segments"] and build["labels"] == ["fetched"]
    assert build["path"] in ("/usr/bin/prog", "prog")  # the server says either, by the state of its cache


def test_only_a_debug_file_or_only_a_binary(real, ingest, archive):
    assert "is a debug-only file" in ingest(REAL, "--debuginfod", other().id, bare().id)
    assert_answers(archive, other())
    assert_answers(archive, bare(), CHAIN_NAMES)


def test_not_found_while_the_rest_goes_in(real, ingest, archive):
    text = ingest(REAL, "--debuginfod", UNKNOWN, chain().id, "xyz", status=1)
    assert f"{UNKNOWN}: not found" in text and "down" not in text and "xyz: neither a build id" in text
    assert paths(archive).keys() == {chain().id}


def test_server_down_after_not_found(inside, ingest):
    with real_server(inside, SHORT_LIVED, tree(scratch(), {"prog": chain().path}),
                     [("debuginfo", chain().id)]):
        assert f"{UNKNOWN}: not found" in ingest(SHORT_LIVED, "--debuginfod", UNKNOWN, status=1)
    text = ingest(SHORT_LIVED, "--debuginfod", UNKNOWN, status=1)
    assert f"{UNKNOWN}: the server is down" in text and SHORT_LIVED in text and "not found" not in text


@pytest.mark.parametrize("urls", [f"{MOCK}/503", f"{MOCK}/403", f"{MOCK}/cut", f"{REAL} {NOBODY}",
                                  f"{NOBODY} {REAL}", f"{MOCK}/503 {REAL}", f"{REAL} {MOCK}/503"])
def test_a_failing_server_is_never_not_found(real, requests, ingest, archive, urls):
    text = ingest(urls, "--debuginfod", UNKNOWN, status=1)
    assert "the server is down" in text and "not found" not in text and not archive.exists()


def test_one_good_server_is_enough(real, ingest, archive):
    text = ingest(f"{NOBODY} {REAL}", "--debuginfod", chain().id, other().id)
    assert text.count("warning") == 1 and f"{other().id}: only its debug file came: the server is" in text
    assert_answers(archive, chain())
    assert_answers(archive, other())


def test_another_build_is_refused(requests, ingest, archive):
    assert "another build id" in ingest(f"{MOCK}/any", "--debuginfod", UNKNOWN, status=1)
    assert not archive.exists()


def test_no_server_is_set(ingest):
    assert "set DEBUGINFOD_URLS" in ingest(" ", "--debuginfod", UNKNOWN, status=1)


def test_nothing_is_fetched_unasked(requests, ingest, archive, tmp_path):
    url = f"{MOCK}/unasked"
    for piece in pieces().binary, pieces().debug:
        ingest(url, tree(scratch(), {"piece": piece}))
    assert "No such file" in ingest(url, chain().id, status=1)
    assert "/unasked/" not in requests.read_text()
    ingest(url, "--debuginfod", chain().id)
    assert re.findall("/unasked/.*", requests.read_text()) == [f"/unasked/buildid/{chain().id}/debuginfo"]
    assert_answers(archive, chain())


def test_progress_on_a_terminal(inside, requests, archive):
    reader, writer = pty.openpty()
    with subprocess.Popen([*inside, SYMLITE, "ingest", archive, "--debuginfod", chain().id], stderr=writer,
                          env=environment(DEBUGINFOD_URLS=f"{MOCK}/slow", TERM="xterm")) as child:
        os.close(writer)
        text = b""
        with suppress(OSError):  # how a terminal ends
            while part := os.read(reader, 65536):
                text += part
    os.close(reader)
    assert child.returncode == 0
    assert re.search(rf"\r\[[# ]{{20}}\] +\d+% downloading: {chain().id[:16]}", text.decode())
    assert_answers(archive, chain())


def test_a_recording_s_builds_are_fetched_only_when_asked(real, inside, ingest, archive, tmp_path):
    recording, address = Recording(), symbols(bare().path)["outer"]
    recording.mmap("/elsewhere/prog", BASE + 0x1000, 0x1000, 0x1000, id=bytes.fromhex(bare().id))
    recording.mmap("/elsewhere/gone", 0x1000, 0x1000, id=bytes.fromhex(UNKNOWN))
    recording.sample(BASE + address)
    recording.sample(0x1000)
    (tmp_path / "perf.data").write_bytes(recording.as_file())
    for words, name in ((), "[unknown] (prog)"), (("--debuginfod",), "outer"), ((), "outer"):
        done = run(*inside, SYMLITE, "report", "-f", "folded", *words, tmp_path / "perf.data",
                   env=environment(DEBUGINFOD_URLS=REAL))
        assert f"{name} 1\n" in done.stdout and f"missing build {UNKNOWN}" in done.stderr
    assert "0 builds added" in ingest(REAL, tmp_path / "perf.data")
    ingest(REAL, "--debuginfod", tmp_path / "perf.data")
    assert [build["build_id"] for build in builds(archive)] == [bare().id]
