"""Each method and each end of a walk, on stacks that are made up, and on random ones."""

import random
import struct

import pytest
from support.common import FIXTURES, build_id, run, symbols, symlite
from support.unwind import (AARCH64, EXECUTABLE, PC_RETURNS, SIGNAL_FRAME, X86_64, Map, Region, module,
                            readelf_rules, registers)

BIAS, SIZE, STACK, MISSING, JIT = 0x400000, 0x100000, 0x7000000, 0x600000, 0x800000
RBP, RSP = 6, 7
SIGRETURN = bytes.fromhex("48c7c00f0000000f05")


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def mapped(directory, compiler, *arguments):
    binary = directory / "prog"
    run(compiler, "-O2", "-Wl,--build-id", *arguments, "-o", binary, cwd=FIXTURES / "rules")
    symlite("ingest", directory / "a.db", binary)
    modules = [module(binary, build_id(binary), BIAS, SIZE), module("/gone.so", "0badf00d", MISSING, SIZE)]
    regions = [Region(start, start + SIZE, EXECUTABLE) for start in (BIAS, MISSING, JIT)]
    return binary, Map(directory / "a.db", modules, regions), Map(directory / "a.db", modules)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    directory = tmp_path_factory.mktemp("odd")
    binary, modules, _ = mapped(directory, "clang-22", "-shared", "-fuse-ld=lld", "odd.s")
    at = {name: BIAS + address for name, address in symbols(binary).items()}
    listing = run("objdump", "-d", "-j", ".plt", binary).stdout
    at["in_stub"] = BIAS + 6 + int(listing.split(" <puts@plt>:")[0].split()[-1], 16)

    def unwind(pc, rbp, stack, **options):
        memory = {STACK: words(*(at.get(word, word) for word in stack)), JIT + 64: SIGRETURN}
        done = modules.unwind(registers(X86_64, at.get(pc, pc), {RSP: STACK, RBP: rbp}), memory, **options)
        return " ".join(f"{frame.function}:{frame.method}" for frame in done.frames), done
    return unwind


def context(pc, sp):
    """A ucontext_t as far as rip."""
    return [0] * 20 + [sp, pc]


@pytest.mark.parametrize("pc, rbp, stack, frames, end, message", [
    ("in_ruled", 0, [STACK + 24, "in_by_rbp", 0, 0, "in_bottom"],
     "ruled:registers by_rbp:rule bottom:rule", "bottom", "complete"),
    ("in_ruled", 0, [0, 0], "ruled:registers", "bottom", "complete"),
    ("in_bare", STACK + 8, ["in_ruled", STACK + 24, JIT + 5, 0, "in_bottom"],
     "bare:registers None:frame-pointer bottom:frame-pointer", "bottom", ""),
    (0, 0, ["in_bottom"], "None:registers bottom:call", "bottom", ""),
    ("bare", 0, ["in_bottom"], "bare:registers bottom:call", "bottom", ""),
    ("in_stub", 0, ["in_bottom"], "puts@plt:registers bottom:call", "bottom", ""),
    ("in_ruled", 0, [0, JIT + 64, *context("bottom", STACK - 4096)],
     "ruled:registers None:rule bottom:signal-context", "bottom", ""),
    ("bare.cold", 0, ["in_bottom"], "bare.cold:registers", "no-rule", "no unwind rule"),
    ("in_bare", STACK, [0, 12345], "bare:registers", "no-rule", "no frame pointer"),
    ("in_bare", STACK, [STACK, "in_bare"], "bare:registers bare:frame-pointer", "no-rule", ""),
    ("in_ruled", 0, [0, MISSING + 9], "ruled:registers None:rule", "missing-build", "0badf00d /gone.so"),
    ("in_ruled", 0, [0], "ruled:registers", "unreadable", hex(STACK + 8)),
    ("in_ruled", 0, [0, 0x4141414141], "ruled:registers", "corrupt", "0x4141414141"),
    ("in_ruled", 0, [0, "in_ruled", STACK, "in_by_rbp"],
     "ruled:registers ruled:rule by_rbp:rule", "corrupt", ""),
    (JIT + 64, 0, context(JIT + 64, STACK), "None:registers None:signal-context", "corrupt", hex(STACK)),
])
def test_methods_and_ends(walk, pc, rbp, stack, frames, end, message):
    found, done = walk(pc, rbp, stack)
    assert (found, done.end) == (frames, end) and message in done.message
    for callee, caller in zip(done.frames, done.frames[1:]):
        assert bool(callee.flags & SIGNAL_FRAME) == (caller.method == "signal-context")


def test_skip_and_limit(walk):
    stack = [0, "in_ruled"] * 4 + [0, "in_bottom"]
    done = walk("in_ruled", 0, stack, skip=1, limit=2)[1]
    assert [frame.sp for frame in done.frames] == [STACK + 16, STACK + 32] and done.end == "limit"
    assert walk("in_ruled", 0, stack, limit=6)[1].end == "bottom"


@pytest.mark.parametrize("arch, compiler, sp", [(X86_64, "gcc", RSP), (AARCH64, "aarch64-linux-gnu-gcc", 31)])
def test_a_random_stack_always_ends_with_a_reason(tmp_path, arch, compiler, sp):
    binary, *maps = mapped(tmp_path, compiler, "shapes.c")
    code = [BIAS + rule.start_addr for rule in readelf_rules(binary)] + [MISSING + 8, JIT + 8, JIT + 64]
    chance, ends, methods = random.Random(arch), set(), set()

    def word():
        return chance.choice([chance.choice(code), chance.choice(code) + 4, chance.getrandbits(64),
                              STACK + 8 * chance.randrange(-4, 132), chance.choice([0, 2**64 - 8])])

    for _ in range(40):
        memory = {STACK: words(*(word() for _ in range(128))),
                  JIT + 64: SIGRETURN if arch == X86_64 else words(0xd4000001d2801168)}
        for _ in range(50):
            values = {number: word() for number in range(32) if chance.random() < 0.9}
            values[sp] = STACK + 8 * chance.randrange(128) if chance.random() < 0.9 else word()
            done = chance.choice(maps).unwind(registers(arch, word(), values, chance.choice([0, PC_RETURNS])),
                                              memory, limit=1000)
            assert done.frames and done.message
            ends.add(done.end)
            methods.update(frame.method for frame in done.frames)
    assert ends == {"bottom", "missing-build", "no-rule", "unreadable", "corrupt"}
    assert methods == {"registers", "rule", "frame-pointer", "call", "signal-context"}
