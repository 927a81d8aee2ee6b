"""Programs whose stacks are looked at, what eu-stack says of them, and composed core dumps."""

import json
import os
import re
import resource
import shutil
import struct
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.common import copy_fixture, run, symlite

FLAGS = ("-O2", "-g", "-fomit-frame-pointer", "-fno-stack-protector", "-Wl,--build-id", "-pthread")
THREADS, DEPTH = 6, 1000
PEER_ENVIRONMENT = {"PATH": "/usr/bin:/bin"}  # no debuginfod
PT_LOAD, PT_NOTE, NT_FILE = 1, 4, 0x46494c45


class Programs:
    """Programs of the `stack` fixture in an archive with their libraries. Only copies of them run."""

    def __init__(self, directory, *names):
        self.built, self.archive = copy_fixture("stack", directory / "built"), directory / "symbols.db"
        self.names = (*names, "plugin.so")
        for name in names:
            run("gcc", *FLAGS, f"{name}.c", "-o", name, cwd=self.built)
        run("gcc", *FLAGS, "-shared", "-fPIC", "plugin.c", "-o", "plugin.so", cwd=self.built)
        self.libraries = re.findall(r"(/\S+) \(0x", run("ldd", self.built / names[0]).stdout)
        symlite("ingest", self.archive, *(self.built / name for name in self.names), *self.libraries)

    def install(self, directory):
        directory.mkdir()
        for name in self.names:
            shutil.copy(self.built / name, directory)
        return directory


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def states(pid):
    """The kernel's letter for each thread."""
    return {int(task.name): chr((task / "stat").read_bytes().rpartition(b") ")[2][0])
            for task in Path(f"/proc/{pid}/task").iterdir()}


def settle(pid, letters="S"):
    wait_until(lambda: set(states(pid).values()) == set(letters))


def need_ptrace():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (2 if os.geteuid() == 0 else 1):
        pytest.skip("kernel.yama.ptrace_scope forbids ptrace")


def allow_core():
    resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)


def need_core_limit():
    if 0 <= resource.getrlimit(resource.RLIMIT_CORE)[1] < 1 << 30:
        pytest.skip("the hard RLIMIT_CORE forbids core dumps")


def need_kernel_cores():
    need_core_limit()
    if not re.fullmatch(r"core[^/]*", Path("/proc/sys/kernel/core_pattern").read_text()):
        pytest.skip("kernel.core_pattern does not put core dumps in the working directory")


@contextmanager
def started(*command, ready=1, **options):
    """A child that has written `ready` bytes."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as child:
        try:
            assert child.stdout.read(ready) == b"r" * ready
            yield child
        finally:
            child.kill()


@contextmanager
def resting_threads(directory, **options):
    def prepare():
        allow_core()
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10,) * 2)  # for small core dumps

    with started(directory / "threads", directory / "plugin.so", str(DEPTH), ready=THREADS,
                 preexec_fn=prepare, **options) as child:
        settle(child.pid)
        yield child


def eu_stack(*arguments):
    """For each thread, the pc and function of each frame."""
    text = run("eu-stack", "-n", "0", "-r", *arguments, env=PEER_ENVIRONMENT, status=None).stdout
    parts = re.split(r"^TID (\d+):", text, flags=re.M)
    return {int(tid): [(int(pc, 16), name) for pc, name in re.findall(r"^#\d+ +(\w+) *(\S*)", frames, re.M)]
            for tid, frames in zip(parts[1::2], parts[2::2])}


def stack(archive, *arguments, **options):
    """What --json prints, and the messages."""
    done = symlite("stack", "--json", archive, *arguments, **options)
    return json.loads(done.stdout), done.stderr


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def pcs(thread):
    return [int(frame["pc"], 16) for frame in thread["frames"]]


def assert_same_frames(threads, expected):
    """The C library has several names for a function, so only the fixture's are compared."""
    assert len(expected) == THREADS and max(map(len, expected.values())) > DEPTH
    assert {thread["tid"]: pcs(thread) for thread in threads} == {
        tid: [pc for pc, _ in frames] for tid, frames in expected.items()}
    for thread in threads:
        assert thread["end"] == "bottom"
        assert {frame["method"] for frame in thread["frames"][1:]} == {"rule"}
        for frame, (_, name) in zip(thread["frames"], expected[thread["tid"]]):
            assert frame["function"] == name or "/libc.so" in frame["module"]


def note(kind, data):
    return struct.pack("<III8s", 5, len(data), kind, b"CORE") + data + bytes(-len(data) % 4)


def file_note(mappings):
    """Each is (start, end, offset, path)."""
    table = b"".join(struct.pack("<3Q", *mapping[:3]) for mapping in mappings)
    paths = b"".join(os.fsencode(mapping[3]) + b"\0" for mapping in mappings)
    return note(NT_FILE, struct.pack("<QQ", len(mappings), 1) + table + paths)


def segments_of(elf):
    """Each is (type, flags, address, size in memory, bytes)."""
    (start,), (count,) = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<H", elf, 56)
    return [(kind, flags, address, size, elf[offset:offset + stored])
            for kind, flags, offset, address, _, stored, size, _
            in struct.iter_unpack("<II6Q", elf[start:start + 56 * count])]


def compose_elf(machine, segments, kind=4):
    head = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", kind, machine, 1, 0, 64, 0, 0, 64, 56,
                       len(segments), 0, 0, 0)
    offset = 64 + 56 * len(segments)
    for kind, flags, address, size, data in segments:
        head += struct.pack("<II6Q", kind, flags, offset, address, 0, len(data), size, 4)
        offset += len(data)
    return head + b"".join(segment[4] for segment in segments)
