"""Registers and stacks taken under qemu-user are unwound here, with the binaries deleted."""

import ctypes
import shutil
import struct
from pathlib import Path

import pytest
from support.common import FIXTURES, ROOT, build_id, run, symlite
from support.unwind import SIGNAL_FRAME, Map, Registers, module

GCC = "aarch64-linux-gnu-gcc"
CALLS = ["recurse"] * 3 + ["outer"]
CRASH = [*CALLS, "crash", "main"]
CHAINS = {"plain": ["save", *CALLS, "main"], "thread": ["save", *CALLS], "leaf": ["leaf", *CRASH],
          "null": [None, *CRASH], "handler": ["save", "from_handler", None, "leaf", *CRASH],
          "alternate": ["save", "from_handler", None, "leaf", *CRASH]}


@pytest.fixture(scope="module", params=["none", "pac-ret+leaf"])
def taken(request, tmp_path_factory):
    directory, root = tmp_path_factory.mktemp("captures"), tmp_path_factory.mktemp("root")
    (root / "lib").mkdir()
    for name in ("libc.so.6", "ld-linux-aarch64.so.1"):
        shutil.copy(run(GCC, f"-print-file-name={name}").stdout.strip(), root / "lib")
    run(GCC, "-O2", "-g", "-fomit-frame-pointer", f"-mbranch-protection={request.param}", "-D_GNU_SOURCE",
        f"-I{ROOT}", f"-I{ROOT}/ext/include", FIXTURES / "rules/captured.c", "-o", root / "prog",
        *(ROOT / f"tools/live/{name}.c" for name in ("capture", "memory", "registers")))
    listing = run("qemu-aarch64", "-cpu", "max", "-L", root, root / "prog", cwd=directory).stdout
    modules = []
    for bias, _, name in (line.partition(" ") for line in listing.splitlines()):
        path = root / "lib" / Path(name).name if name else root / "prog"
        if path.exists():  # the vDSO does not
            symlite("ingest", directory / "a.db", path)
            modules.append(module(path, build_id(path), int(bias), min(path.stat().st_size, 1 << 21)))
    shutil.rmtree(root)
    return directory, Map(directory / "a.db", modules), request.param != "none"


def read_capture(path):
    data, header = path.read_bytes(), 8 + ctypes.sizeof(Registers)
    first, size, second, _ = struct.unpack_from("<4Q", data, header)
    stack = data[header + 32:]
    return Registers.from_buffer_copy(data, 8), {first: stack[:size], second: stack[size:]}


@pytest.mark.parametrize("name", CHAINS)
def test_the_frames_are_the_source_s_calls(taken, name):
    directory, modules, signed = taken
    start, memory = read_capture(directory / name)
    walk, chain = modules.unwind(start, memory), CHAINS[name]
    assert [frame.function for frame in walk.frames[:len(chain)]] == chain, walk
    # The C library's start_thread and thread_start, or its two functions that call main, and _start.
    assert walk.end == "bottom" and len(walk.frames) == len(chain) + (2 if name == "thread" else 3)
    assert name == "thread" or walk.frames[-1].function == "_start"
    unusual = {"null": [(1, "call")], "handler": [(3, "signal-context")],
               "alternate": [(3, "signal-context")]}
    assert [(number, frame.method) for number, frame in enumerate(walk.frames) if frame.method != "rule"] == [
        (0, "registers"), *unusual.get(name, [])]
    assert any(frame.flags & SIGNAL_FRAME for frame in walk.frames) == ("from_handler" in chain)
    assert bool(list(memory.values())[1]) == (name == "alternate")
    # A code is 0 now and then, but not in all of a stack's return addresses.
    returns = {frame.pc for frame in walk.frames[1:len(chain)] if frame.method == "rule"}
    words = [word for data in memory.values() for word, in struct.iter_unpack("<Q", data)]
    assert any(word >> 48 and word % 2**48 in returns for word in words) == signed
