"""Each machine, word size and byte order, and addresses with their top bit set."""

import re

import pytest

from support.common import CHAIN, FIXTURES, assert_marks, build_chain, frame, frames, marks, run, symlite
from support.target import LINKED, TARGETS, compile_for, disassemble, ingested, link_for

SOURCE = "targets/main.c"
EXPECTED = {
    5: [frame("leaf", SOURCE, "MARK(5)"), frame("outer", SOURCE, "from outer")],
    6: [frame("helper", SOURCE, "MARK(6)")],
    7: [frame("outer", SOURCE, "MARK(7)")],
    8: [frame("_start", SOURCE, "MARK(8)")],
}
MARK = re.compile(r"(?:svc #|int \$|xori (?:zero, ?zero|0, 0), ?)(?:0x)?(\d)\b")


def find_marks(listing):
    return {int(match[1]): each.address for each in listing if (match := MARK.match(each.text))}


def symbol_names(binary):
    """All of them, which `nm` does not give."""
    return re.findall(r"^ *\d+: .* (\S+)$", run("readelf", "-sW", binary).stdout, re.M)


def assert_program(binary, has_dwarf=True):
    assert (".debug_info" in run("readelf", "-SW", binary).stdout) == has_dwarf
    addresses = find_marks(disassemble(binary))
    assert addresses.keys() == EXPECTED.keys()
    connection, build = ingested(binary)
    for mark, stack in EXPECTED.items():
        wanted = stack if has_dwarf else [(stack[-1][0], None, None)]
        assert frames(connection, build, addresses[mark]) == wanted
    return connection, build, addresses


@pytest.mark.parametrize("target, linker", LINKED)
def test_frames_with_dwarf_and_with_symbols_only(tmp_path, target, linker):
    # GNU ld 2.40 lacks the relocations that clang uses for RISC-V's DWARF 5.
    version = 4 if linker == "bfd" else 5
    compiled = compile_for(target, SOURCE, tmp_path / "main.o", f"-gdwarf-{version}", "-fno-pic")
    for name, flags in ("dwarf", []), ("symbols", ["--strip-debug"]):
        binary = link_for(target, linker, tmp_path / name, compiled, *flags)
        connection, build, addresses = assert_program(binary, has_dwarf=not flags)
        # The mark is all that `helper` does, so this is its entry: no Thumb bit, no descriptor.
        assert connection.execute("SELECT sym_from_name(?, 'helper')", [build]).fetchone() == (addresses[6],)
        assert connection.execute("SELECT function_offset FROM symbolize(?, ?)",
                                  [build, addresses[6]]).fetchall() == [(0,)]

    value = int(re.search(r"(\w+) +\d+ FUNC .* helper$", run("readelf", "-sW", binary).stdout, re.M)[1], 16)
    assert (value == addresses[6] + 1) == (target in ("thumb", "cortex-m"))
    assert (value > addresses[8]) == (target == "ppc64-v1")
    if target.startswith("riscv"):
        assert any(each.text.startswith("auipc") for each in disassemble(compiled))
        assert not any(each.text.startswith("auipc") for each in disassemble(binary)), "it was not relaxed"


@pytest.mark.parametrize("target", ["armeb", "ppc32", "ppc64-v2"])
@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_big_endian_compression_headers(tmp_path, target, method):
    compiled = compile_for(target, SOURCE, tmp_path / "main.o", "-g", "-fno-pic")
    binary = link_for(target, "lld", tmp_path / "prog", compiled, f"--compress-debug-sections={method}")
    assert method.upper() in run("readelf", "-tW", binary).stdout
    assert_program(binary)


@pytest.mark.parametrize("target", TARGETS)
def test_addresses_with_the_top_bit_set(tmp_path, target):
    base = 0xc0000000 if TARGETS[target].bits == 32 else 0xffff800008000000
    compiled = compile_for(target, SOURCE, tmp_path / "main.o", "-g", "-fpie")
    linker, option = ("bfd", "-Ttext-segment") if target in ("ppc64-v1", "x32") else ("lld", "--image-base")
    for name, flags in ("dwarf", []), ("symbols", ["--strip-debug"]):
        binary = link_for(target, linker, tmp_path / name, compiled, f"{option}={base:#x}", *flags)
        connection, build, addresses = assert_program(binary, has_dwarf=not flags)
        assert addresses[6] > base
        # Neither a sign-extended address nor a truncated one is the same place.
        assert frames(connection, build, addresses[6] ^ 0xffffffff00000000) == []
        assert frames(connection, build, addresses[6] & 0x7fffffff) == []


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("flags, lowest", [
    ("-m32", 0x8000000), ("-m32", 0xc0000000), ("-mcmodel=kernel", 0xffffffff81000000)])
def test_inline_chains_on_x86(tmp_path, compiler, flags, lowest):
    binary = build_chain(tmp_path, flags, "-fno-pie", "-nostdlib", "-static",
                         f"-Wl,-e,main,-Ttext-segment={lowest:#x}", compiler=compiler)
    addresses = marks(binary)
    assert lowest < addresses[3][0] < lowest + 0x10000
    assert_marks(*ingested(binary), addresses, CHAIN)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_a_function_across_two_to_the_63(tmp_path, compiler):
    run(compiler, "-O2", "-g", "-fpie", "-ffunction-sections", "-c", FIXTURES / "chain/main.c",
        FIXTURES / "chain/second.c", cwd=tmp_path)
    binary = link_for("x86-64", "lld", tmp_path / "prog", tmp_path / "main.o", tmp_path / "second.o", "-e",
                      "main", "--image-base=0x7fffffffffff0000", "-Ttext=0x7ffffffffffffff0")
    addresses = marks(binary)
    start, end = min(addresses[3]), min(addresses[4])
    assert start < 2**63 < end
    connection, build = ingested(binary)
    assert_marks(connection, build, addresses, CHAIN)
    assert connection.execute("SELECT function, function_offset FROM symbolize(?, ?)",
                              [build, end - 2**64]).fetchall() == [("outer", end - start)]
    assert connection.execute("SELECT sym_from_name(?, ?)",
                              [build, f"outer+{end - start:#x}"]).fetchone() == (end - 2**64,)
    assert "outer" in symlite("lookup", f"{binary}.db", build, hex(end)).stdout


@pytest.mark.parametrize("assembler", ["clang", "gas"])
@pytest.mark.parametrize("target, options, mapping", [
    ("x86-64", "", []), ("arm", "", ["$a", "$d"]), ("cortex-m", "-mthumb", ["$t", "$d"]),
    ("aarch64", "", ["$x", "$d"]), ("riscv64", "-march=rv64gc", ["$x", "$d"]), ("ppc32", "-a32", [])])
def test_mapping_symbols_and_local_labels_are_not_names(tmp_path, assembler, target, options, mapping):
    compiled = tmp_path / "labels.o"
    if assembler == "clang":
        compile_for(target, "targets/labels.S", compiled, "-Wa,-L")
    else:
        text = compile_for(target, "targets/labels.S", tmp_path / "labels.s", "-E")
        run(TARGETS[target].binutils + "as", "-L", *options.split(), text, "-o", compiled)
    binary = link_for(target, "lld", tmp_path / "prog", compiled, "--discard-none")
    for prefix in [".Llocal", *mapping]:
        assert any(name.startswith(prefix) for name in symbol_names(binary)), prefix
    addresses = find_marks(disassemble(binary))
    connection, build = ingested(binary)
    for address in range(addresses[5], addresses[7] + 1):
        assert frames(connection, build, address) == [("_start", None, None)]
    assert connection.execute("SELECT sym_from_name(?, '.Llocal')", [build]).fetchone() == (None,)
