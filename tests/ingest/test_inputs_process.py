"""ingest --pid"""

import os
import re
import shutil
import subprocess

import pytest

from support.debug_files import assert_answers, chain
from support.inputs import fill, paths, tree
from support.common import FIXTURES, build_id, connect, frames, run, scratch


def library():
    return chain("gcc", "-shared", "-fPIC")


@pytest.fixture(scope="module")
def waiter():
    path = scratch() / "waiter"
    run("gcc", "-g", "-Wl,--build-id=sha1", FIXTURES / "inputs/waiter.c", "-o", path)
    return path


@pytest.fixture
def process(waiter, tmp_path):
    root = tree(tmp_path / "my  app", {"the waiter": waiter, "a plugin.so": library().path, "data": b"text"})
    with subprocess.Popen([root / "the waiter", root / "a plugin.so", root / "data"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.root, child.clock_gettime = root, int(child.stdout.readline())
        yield child


def assert_main(archive, waiter):
    address = int(re.search(r"(\w+) T main", run("nm", waiter).stdout).group(1), 16)
    assert frames(connect(archive), build_id(waiter), address) == [("main", "waiter.c", 9)]


def test_all_that_is_mapped(process, waiter, tmp_path):
    archive = tmp_path / "a.db"
    fill(archive, "--pid", process.pid)
    shutil.rmtree(process.root)
    recorded = paths(archive)
    assert recorded.pop(build_id(waiter)) == {f"{process.root}/the waiter"}
    assert recorded.pop(library().id) == {f"{process.root}/a plugin.so"}
    assert_main(archive, waiter)
    assert_answers(archive, library())
    for path in re.findall(r"(/\S+) \(0x", run("ldd", waiter).stdout):
        assert recorded.pop(build_id(path)) == {os.path.realpath(path)}
    [(vdso, names)] = recorded.items()
    assert names == {"[vdso]"}
    assert frames(connect(archive), vdso, process.clock_gettime)[-1][0].endswith("clock_gettime")


def test_an_executable_that_was_replaced(process, waiter, tmp_path):
    for name in "the waiter", "data":
        (process.root / name).unlink()
    tree(process.root, {"the waiter": chain().path})
    fill(tmp_path / "a.db", "--pid", process.pid)
    recorded = paths(tmp_path / "a.db")
    assert recorded[build_id(waiter)] == {f"{process.root}/the waiter"} and chain().id not in recorded
    assert_main(tmp_path / "a.db", waiter)


def test_a_deleted_library_is_read_or_named(process, waiter, tmp_path):
    (process.root / "a plugin.so").unlink()
    mapped = f"/proc/{process.pid}/map_files"
    privileged = os.path.exists(f"{mapped}/{os.listdir(mapped)[0]}")
    messages = fill(tmp_path / "a.db", "--pid", process.pid, status=0 if privileged else 1).messages
    if privileged:
        assert_answers(tmp_path / "a.db", library())
    else:
        assert "a plugin.so: the file is gone" in messages[0]
    assert_main(tmp_path / "a.db", waiter)


def test_a_process_that_has_exited(process, tmp_path):
    process.stdin.close()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert "it has exited" in fill(tmp_path / "a.db", "--pid", process.pid, status=1).messages[0]


def test_no_such_process(tmp_path):
    beyond = 1 << 23  # the kernel's limit is 2^22
    messages = fill(tmp_path / "a.db", "--pid", beyond, chain().path, status=1).messages
    assert messages[0] == f"symlite: process {beyond}: No such process"
    assert_answers(tmp_path / "a.db", chain())
