"""Jobs of many like parts give the right answers, and open each file a few times at most."""

import ctypes
import json
import os
import resource
import shutil
import signal
import struct
import time
from contextlib import closing, contextmanager

import pytest

from support.common import CHAIN, assert_marks, builds, connect, run, shell, symlite
from support.execution import Etrace
from support.keeping import program

MANY = 40  # more than a connection keeps open


@contextmanager
def counted_opens(directory, counts):
    """Count how often each of a directory's files is opened. Closes keep inotify from joining events."""
    libc, opened, closed = ctypes.CDLL(None), 0x20, 0x10
    watch = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(watch, bytes(directory), opened | closed) >= 0
    yield
    events = os.read(watch, 1 << 20)
    os.close(watch)
    while events:
        _, mask, _, size = struct.unpack_from("iIII", events)
        name, events = events[16:16 + size].rstrip(b"\0"), events[16 + size:]
        if name and mask & opened:
            counts[name] = counts.get(name, 0) + 1


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A directory with an archive for each of many programs, not named after their ids."""
    root = tmp_path_factory.mktemp("fleet")
    programs = [program(f"p{number:02}") for number in range(MANY)]
    symlite("ingest", root / "all.db", *(each.binary for each in programs))
    symlite("merge", "--split", root / "split", root / "all.db")
    for each in programs:
        (root / f"split/{each.id}.db").rename(root / f"split/{each.binary.name}.db")
    time.sleep(0.1)  # until their time stamps can be relied on
    return root, programs


def test_builds_are_found_in_a_directory_without_opening_all_of_it_each_time(fleet):
    root, programs = fleet
    counts = {}
    with counted_opens(root / "split", counts), closing(connect()) as connection:
        connection.execute("SELECT sym_open(?)", (str(root / "split"),))
        for each in programs:
            assert_marks(connection, each.id + "0000", each.marks, CHAIN)
    assert len(counts) == MANY and max(counts.values()) <= 4


def test_a_file_that_is_written_over_in_such_a_directory_is_seen(fleet, tmp_path):
    root, programs = fleet
    directory = shutil.copytree(root / "split", tmp_path / "split")
    time.sleep(0.1)
    late = program("late")
    with closing(connect()) as connection:
        connection.execute("SELECT sym_open(?)", (str(directory),))
        assert connection.execute("SELECT sym_status(?, 0)", (late.id,)).fetchall() == [("unknown-build",)]
        symlite("ingest", directory / "p07.db", late.binary)
        assert_marks(connection, late.id, late.marks, CHAIN)


def test_modules_without_ids_cost_no_search_of_the_directory_each(fleet, tmp_path):
    root, programs = fleet
    starts = [0x10000000 + number * 0x10000 for number in range(MANY)]
    samples = b"".join(struct.pack("3Q", 1, 1, start + programs[0].marks[3][0]) for start in starts)
    maps = "".join(f"{start + 0x1000:x}-{start + 0x2000:x} r-xp 00001000 08:01 1 {each.binary}\n"
                   for start, each in zip(starts, programs))
    (tmp_path / "cpu.prof").write_bytes(
        struct.pack("5Q", 0, 3, 0, 1000, 0) + samples + struct.pack("3Q", 0, 1, 0) + maps.encode())
    counts = {}
    with counted_opens(root / "split", counts):
        done = symlite("report", "--trust-paths", "--json", root / "split", tmp_path / "cpu.prof")
    found = [(row["function"], row["build_id"]) for row in json.loads(done.stdout)]
    assert sorted(found) == [("outer", each.id) for each in programs]
    assert max(counts.values()) <= 12


def test_remove_takes_many_file_names(fleet, tmp_path):
    root, programs = fleet
    archive = shutil.copyfile(root / "all.db", tmp_path / "all.db")
    symlite("remove", archive, "p01", *(each.binary.name for each in programs[1:]))
    assert [row["build_id"] for row in builds(archive)] == [programs[0].id]


def split_unit(number):
    """A unit whose one function is described by a DIE of the unit before it."""
    return f"""
.section .debug_info
.long 1f-0f\n0: .short 5\n.byte 4,8\n.long 0\n.quad {number + 1}
.byte 1\n.long 0\n.asciz "all.dwo"\n.quad _start+{number}\n.byte 1\n.long 8+8*{number}\n1:
.section .debug_addr\n.quad _start+{number}
""", f"""
.long 1f-0f\n0: .short 5\n.byte 5,8\n.long 0\n.quad {number + 1}\n.byte 1
named{number}: .byte 2\n.asciz "f{number}"
.byte 3,0,1\n.long named{max(number - 1, 0)}-start\n.byte 0\n1:
"""


@pytest.mark.parametrize("jobs", [1, 4])
def test_many_units_of_one_dwo_file(tmp_path, jobs):
    count = 300
    skeletons, units = map("".join, zip(*map(split_unit, range(count))))
    (tmp_path / "main.s").write_text(f"""
.text\n.globl _start\n_start: .fill {count},1,0xc3
.section .debug_abbrev\n.byte 1,0x4a,0, 0x10,0x17, 0x76,0x08, 0x11,0x01, 0x12,0x0b, 0x73,0x17, 0,0, 0
.section .debug_line\n.long 1f-0f\n0: .short 4\n.long 1f-2f
2: .byte 1,1,1,-5,14,13,0,1,1,1,1,0,0,0,1,0,0,1,0,0\n1:
.section .debug_addr\n.long 4+8*{count}\n.short 5\n.byte 8,0
{skeletons}""")
    (tmp_path / "dwo.s").write_text(f"""
.section .debug_abbrev.dwo,"e"
.byte 1,0x11,1,0,0, 2,0x2e,0,0x03,0x08,0,0, 3,0x2e,0,0x11,0x1b,0x12,0x0b,0x31,0x10,0,0, 0
.section .debug_info.dwo,"e"\nstart:{units}""")
    run("as", "dwo.s", "-o", "all.dwo", cwd=tmp_path)
    run("gcc", "-nostdlib", "-static", "-Wl,--build-id,-Ttext=0x500000", "main.s", "-o", "main", cwd=tmp_path)
    assert "warning" not in symlite("ingest", "-j", jobs, tmp_path / "s.db", tmp_path / "main").stderr
    names = shell(tmp_path / "s.db", f"SELECT function FROM sym_builds, generate_series(0, {count - 1}),"
                                     " symbolize(build_id, 0x500000 + value) ORDER BY value").stdout
    assert names.split() == [f"f{max(number - 1, 0)}" for number in range(count)]


def test_function_costs_sorts_no_name_for_each_frame(tmp_path):
    names = [f"f{number}_{'x' * 2000}" for number in range(4)]
    (tmp_path / "a.s").write_text("".join(
        f".type {name},@function\n{name}:\n" + "nop\n" * 1000 + f".size {name},1000\n" for name in names))
    run("gcc", "-g", "-nostdlib", "-static", "-Wl,--build-id,-Ttext=0x500000,-e,0", "a.s", "-o", "a",
        cwd=tmp_path)
    starts = [0x500000 + 1000 * function + offset for function in range(4) for offset in range(0, 980, 2)]
    (tmp_path / "run.etrace").write_bytes(Etrace().file([(20, start, start + 20) for start in starts]))
    symlite("ingest", "s.db", "a", cwd=tmp_path)
    symlite("import", "s.db", "t.db", "run.etrace", "--exe", "a", cwd=tmp_path)

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))

    done = shell(tmp_path / "t.db", "SELECT function, self_hits, total_time FROM function_costs ORDER BY 1",
                 env={"SYMLITE_PATH": tmp_path / "s.db"}, preexec_fn=limit_files)
    assert done.stdout.split() == [f"{name}|490|9800" for name in names]
