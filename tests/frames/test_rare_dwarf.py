"""Valid DWARF of small machines, older compilers and very large programs."""

import re
import struct

import pytest
from support.common import CHAIN, assert_marks, builds, connect, frames, run, symlite
from support.frames import CLANG, Program
from support.target import disassemble

SOURCE = """volatile char sink;
static inline __attribute__((always_inline)) void leaf(void)
{
    sink = 85;
}
__attribute__((noinline)) void before(void) { sink = 1; }
void outer(void)
{
    leaf();
    before();
}
"""


def assert_leaf(binary, store, address_of=int):
    """Some instruction that stores is `leaf`'s, and all of them are `outer`'s."""
    archive = binary.with_suffix(".db")
    assert "warning" not in symlite("ingest", archive, binary).stderr
    connection, build = connect(archive), builds(archive)[0]["build_id"]
    code = [each for each in disassemble(binary, *store[1:]) if each.label == "outer" and each.text != "nop"]
    found = {each.address: frames(connection, build, address_of(each.address)) for each in code}
    assert {stack[-1][0] for stack in found.values()} == {"outer"}
    assert [("leaf", "small.c", 4), ("outer", "small.c", 9)] in [
        found[each.address] for each in code if re.match(store[0], each.text)]


def compile_small(directory, target):
    (directory / "small.c").write_text(SOURCE)
    run(CLANG, "-target", *target.split(), "-O2", "-g", "-c", "small.c", cwd=directory)
    return directory / "small.o"


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("target, store", [("avr -mmcu=atmega328p", "sts"), ("msp430", r"mov\.b")])
def test_machines_of_16_bits(tmp_path, target, store, version):
    compiled = compile_small(tmp_path, f"{target} -gdwarf-{version}")
    run("ld.lld-22", "-e", "outer", "--image-base=0", "-Ttext=0x200", compiled, "-o", tmp_path / "prog")
    assert ("addr_size = 0x02" in run("llvm-dwarfdump-22", tmp_path / "prog").stdout) == ("avr" in target)
    for binary in compiled, tmp_path / "prog":
        assert_leaf(binary, [store, "llvm-objdump-22", *["--mcpu=atmega328p"] * ("avr" in target)])


@pytest.mark.parametrize("target", ["bpfel", "bpfeb"])
def test_a_bpf_object(tmp_path, target):
    """Its listing counts instructions, in decimal."""
    assert_leaf(compile_small(tmp_path, target), [r"\*\(u8 \*\)"], lambda listed: 8 * int(f"{listed:x}"))


def test_the_isa_bit_of_micromips(tmp_path):
    compiled = compile_small(tmp_path, "mipsel-linux-gnu -mmicromips -fno-pic -mno-abicalls"
                                       " -fno-integrated-as -mllvm -disable-mips-delay-filler")
    run("mipsel-linux-gnu-ld", "-e", "outer", compiled, "-o", tmp_path / "prog")
    starts = re.findall(r"\n(0x\w{16}) ", run("llvm-dwarfdump-22", "--debug-line", tmp_path / "prog").stdout)
    assert any(int(start, 16) % 2 for start in starts)
    assert_leaf(tmp_path / "prog", ["sb", "llvm-objdump-22", "--mattr=+micromips"])


def test_range_lists_that_stay_with_the_skeleton(tmp_path):
    """gcc 10's split DWARF 5, made from a later gcc's by moving the lists where that had them."""
    program = Program("chain", tmp_path)
    for name in "main", "second":
        program.run("gcc", "-O2", "-gdwarf-5", "-gsplit-dwarf", "-fno-reorder-blocks-and-partition",
                    "-fno-reorder-functions", "-dA", "-S", f"{name}.c")
        text = (tmp_path / f"{name}.s").read_text()
        assert "\t.section\t.debug_rnglists," not in text
        (tmp_path / f"{name}.s").write_text(lists_with_skeleton(text))
        program.run("gcc", "-gsplit-dwarf", "-c", f"{name}.s")
    program.link("gcc", "main.o", "second.o").ingest()
    assert "DW_AT_rnglists_base" in program.dump()
    assert_marks(program.connection, program.id, program.marks, CHAIN)


def lists_with_skeleton(text):
    """The skeleton gives up DW_AT_GNU_pubnames, which has no bytes, for the base."""
    if ".debug_rnglists.dwo" not in text:
        return text
    text = re.sub(r"\.debug_rnglists\.dwo,.*", '.debug_rnglists,"",@progbits\n.Llists:', text, count=1)
    text = re.sub(r".*\(DW_AT_GNU_pubnames\)\n.*", "\t.uleb128 0x74\n\t.uleb128 0x17", text)
    text = re.sub(r".*# DW_AT_GNU_pubnames\n", "\t.long .Llists+12\n", text)
    return re.sub(r".*(# Length of Compilation Unit Info\n(?:.*\n)\t.byte\t0x4\b(?:.*\n)*?)(\t\.section)",
                  r"\t.long .Lafter-.-4 \1.Lafter:\n\2", text)


def section_header(elf, name):
    """Where the offset and size of a section are written."""
    table, = struct.unpack_from("<Q", elf, 0x28)
    count, names = struct.unpack_from("<HH", elf, 0x3c)
    text, = struct.unpack_from("<Q", elf, table + 64 * names + 24)
    return next(at + 24 for at in range(table, table + 64 * count, 64)
                if elf.startswith(name + b"\0", text + struct.unpack_from("<I", elf, at)[0]))


def test_a_package_whose_units_lie_beyond_4_gib(tmp_path):
    """The first unit is followed by a hole, so the second's offset no longer fits the index."""
    program = Program("chain", tmp_path)
    program.run(CLANG, "-O2", "-gdwarf-5", "-gsplit-dwarf", "-c", "main.c", "second.c")
    program.link(CLANG, "main.o", "second.o").run("llvm-dwp-22", "main.dwo", "second.dwo", "-o", "prog.dwp")
    for name in "main.dwo", "second.dwo":
        (tmp_path / name).unlink()
    package = bytearray((tmp_path / "prog.dwp").read_bytes())
    header = section_header(package, b".debug_info.dwo")
    start, size = struct.unpack_from("<QQ", package, header)
    units = package[start:start + size]
    first = 4 + struct.unpack_from("<I", units)[0]
    struct.pack_into("<QQ", package, header, len(package), size + 2**32)
    with open(tmp_path / "prog.dwp", "wb") as out:
        out.write(package + units[:first])
        out.seek(2**32, 1)
        out.write(units[first:])
    program.ingest()
    assert_marks(program.connection, program.id, program.marks, CHAIN)
