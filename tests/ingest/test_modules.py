"""Kernel modules and other relocatable files, at the addresses that docs/debug-files.md gives them."""

import functools
import re
from collections import namedtuple

import pytest

from support.debug_files import (COMPILERS, Program, ask, assert_answers, assert_complete, hashed_id, ingest,
                                 move, named_sections, sections)
from support.common import build_id, builds, connect, copy_fixture, frame, frames, run, scratch

STEP = frame("step", "module/mod.c", "MARK(1)")
IN_MOD = {
    1: [[STEP, frame(caller, "module/mod.c", f"from {caller}")] for caller in ("mod_work", "mod_init")],
    **{mark: [[frame(function, "module/mod.c", f"MARK({mark})")]]
       for mark, function in {2: "mod_work", 3: "twin", 4: "mod_init", 5: "mod_exit"}.items()},
}
IN_BOTH = {**IN_MOD, 6: [[frame("twin", "module/other.c", "MARK(6)")]],
           7: [[frame("other_init", "module/other.c", "MARK(7)")]]}

Symbol = namedtuple("Symbol", "name address size binding")


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


def layout(path):
    """Each loaded section's address, by index."""
    loaded = [section for section in sections(path) if "A" in section.flags]
    addresses, end = {}, 0
    for section in sorted(loaded, key=lambda section: ("X" not in section.flags, section.name != ".text")):
        addresses[section.index] = end + -end % max(section.alignment, 1)
        end = addresses[section.index] + section.size
    return addresses


def symbols(path):
    starts = layout(path)
    rows = re.findall(r"^ *\d+: (\w+) +(\d+) \w+ +(\w+) +\w+(?: +\[.*\])? +(\w+) (\S+)$",
                      run("readelf", "-sW", path).stdout, re.M)
    return [Symbol(name, int(value, 16) + (starts.get(int(index), 0) if index.isdigit() else 0), int(size),
                   binding) for value, size, binding, index, name in rows]


def describe(path):
    assert "REL (Relocatable file)" in run("readelf", "-h", path).stdout
    found = {}
    for symbol in symbols(path):
        if match := re.fullmatch(r"mark(\d)_\d+", symbol.name):
            found.setdefault(int(match[1]), []).append(symbol.address)
    return Program(path, None, found)


@functools.cache
def compiled(compiler, *flags, source="mod.c"):
    directory = copy_fixture("module", scratch())
    run(compiler, "-O2", "-g", *flags, "-c", source, "-o", "mod.o", cwd=directory)
    return describe(directory / "mod.o")


@functools.cache
def module(compiler, *flags, linker="ld"):
    """Both units, joined as the kernel's build does it."""
    flags = ("-fno-pie", "-mcmodel=kernel", *flags)
    path = scratch() / "mod.ko"
    run(linker, "-r", "--build-id=sha1", "-o", path,
        *[compiled(compiler, *flags, source=source).path for source in ("mod.c", "other.c")])
    return describe(path)._replace(id=build_id(path))


def assert_object(archive, program, expected=IN_MOD):
    result = ingest(archive, program.path)
    assert not result.messages
    assert_answers(archive, program._replace(id=result.id), expected)


def from_name(archive, program, text):
    return ask(archive, "sym_from_name(?, ?)", program.id, text)


@pytest.mark.parametrize("compiler, linker", [("gcc", "ld"), ("clang-22", "ld.lld-22")])
@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("flags", [[], ["-ffunction-sections"]], ids=["plain", "function sections"])
def test_module(archive, compiler, linker, version, flags):
    program = module(compiler, f"-gdwarf-{version}", *flags, linker=linker)
    names = named_sections(program.path)
    assert {".init.text", ".exit.text", ".rela.debug_info"} <= names.keys()
    assert (".text.mod_work" in names) == bool(flags)
    assert_complete(archive, program.path, program, expected=IN_BOTH)


@pytest.mark.parametrize("target, relocation", [
    ("i386-linux-gnu", "R_386_32"), ("x86_64-linux-gnux32", "R_X86_64_32"),
    ("aarch64-linux-gnu", "R_AARCH64_ABS64"), ("aarch64_be-linux-gnu", "R_AARCH64_ABS64"),
    ("armv7-linux-gnueabihf", "R_ARM_ABS32"), ("thumbv7-linux-gnueabihf", "R_ARM_ABS32"),
    ("riscv32-linux-gnu", "R_RISCV_SUB"), ("riscv64-linux-gnu", "R_RISCV_SUB"),
    ("powerpc-linux-gnu", "R_PPC_ADDR32"), ("powerpc64-linux-gnu", "R_PPC64_ADDR64"),
    ("powerpc64le-linux-gnu", "R_PPC64_ADDR64"), ("s390x-linux-gnu", "R_390_64"),
    ("mips-linux-gnu", "R_MIPS_32"), ("mips64el-linux-gnuabi64", "R_MIPS_64"),
    ("loongarch64-linux-gnu", "R_LARCH_SUB"), ("sparcv9-linux-gnu", "R_SPARC_UA"),
])
@pytest.mark.parametrize("version", [4, 5])
def test_architectures(archive, target, relocation, version):
    program = compiled("clang-22", f"--target={target}", f"-gdwarf-{version}")
    listing = run("llvm-readelf-22", "-r", program.path).stdout
    assert relocation in listing[listing.index(".debug_"):]
    assert_object(archive, program)


def test_compact_relocations(archive):
    program = compiled("clang-22", "-Wa,--crel,--allow-experimental-crel")
    assert ".crel.debug_info" in run("readelf", "-SW", program.path).stdout
    assert_object(archive, program)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("method", ["zlib-gnu", "zlib-gabi", "zstd"])
def test_relocations_apply_to_compressed_sections(archive, tmp_path, compiler, method):
    program, path = module(compiler), tmp_path / "packed.ko"
    run("objcopy", f"--compress-debug-sections={method}", program.path, path)
    names = named_sections(path)
    assert ".zdebug_info" in names or "C" in names[".debug_info"].flags
    assert_complete(archive, path, program, expected=IN_BOTH)


@pytest.mark.parametrize("flags", [[], ["-ffunction-sections"], ["-gsplit-dwarf"]], ids=" ".join)
def test_an_empty_range_at_the_first_byte_ends_no_list(archive, flags):
    program = compiled("gcc", "-gdwarf-4", *flags, source="first.c")
    listing = run("llvm-dwarfdump-22", "--debug-ranges", program.path).stdout
    assert re.search(r"^00000000 (<End of list>|0{16} 0{16})$", listing, re.M)
    assert_object(archive, program, {1: [[frame("scaled", "module/first.c", "MARK(1)"),
                                          frame("first", "module/first.c", "from first")]]})


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("tool", ["objcopy", "llvm-objcopy-22", "eu-strip",
                                  "eu-strip --reloc-debug-sections"])
@pytest.mark.parametrize("way", ["linked", "module first", "debug file first"])
def test_module_with_a_separate_debug_file(archive, tmp_path, compiler, tool, way):
    program = module(compiler)
    stripped, debug = tmp_path / "mod.ko", tmp_path / "mod.ko.debug"
    if tool.startswith("eu-strip"):
        run(*tool.split(), "-g", "-f", debug, "-o", stripped, program.path)
    else:
        run(tool, "--only-keep-debug", program.path, debug)
        run(tool, "--strip-debug", f"--add-gnu-debuglink={debug}", program.path, stripped)
    assert ".debug_info" not in named_sections(stripped) and named_sections(debug)[".text"].type == "NOBITS"
    files = [stripped] if way == "linked" else [stripped, move(debug, tmp_path / "far/away")]
    for file in reversed(files) if way == "debug file first" else files:
        assert "note" not in ingest(archive, file).messages
    assert len(builds(archive)) == 1
    assert_answers(archive, program, IN_BOTH)
    assert from_name(archive, program, ".exit.text") == program.marks[5][0]


def test_signed_module(archive, tmp_path):
    program, path = module("gcc"), tmp_path / "signed.ko"
    path.write_bytes(program.path.read_bytes() + bytes(range(256)) + b"~Module signature appended~\n")
    assert_complete(archive, path, program, expected=IN_BOTH)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_names_and_sections_with_offsets(archive, compiler):
    program = module(compiler)
    ingest(archive, program.path)
    table, starts = {symbol.name: symbol for symbol in symbols(program.path)}, layout(program.path)
    for name in "mod_work", "mod_init", "mod_exit", "other_init", "counter", "license":
        assert from_name(archive, program, name) == table[name].address
    for text in "mod_init+0x9", "mod_init+9", f"mod_init+0x9/{table['mod_init'].size:#x}":
        assert from_name(archive, program, text) == table["mod_init"].address + 9
    for name in ".text", ".init.text", ".exit.text", ".rodata", ".bss":
        start = starts[named_sections(program.path)[name].index]
        assert from_name(archive, program, f"{name}+0x0") == start

    # The kernel's spellings of a place lead to its frames.
    [address] = program.marks[4]
    in_section = address - starts[named_sections(program.path)[".init.text"].index]
    for text in f".init.text+{in_section:#x}", f"mod_init+{address - table['mod_init'].address:#x}":
        assert frames(connect(archive), program.id, from_name(archive, program, text)) == IN_BOTH[4][0]

    for unknown in "elsewhere", "step", "mod_wor", ".debug_info", ".init", "mod_init+":
        assert from_name(archive, program, unknown) is None
    assert ask(archive, "sym_from_offset(?, 64)", program.id) is None


@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_offset_beyond_a_section_is_no_place_in_the_next(archive, compiler):
    program = module(compiler)
    ingest(archive, program.path)
    text = named_sections(program.path)[".text"]
    assert program.marks[4][0] > text.size
    assert from_name(archive, program, f".text+{program.marks[4][0]:#x}") is None
    assert from_name(archive, program, f"mod_work+{program.marks[4][0]:#x}") is None
    # A return address may be the first byte after its section.
    assert from_name(archive, program, f".text+{text.size:#x}") == text.size


@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_ambiguous_name_needs_its_size(archive, compiler):
    program = module(compiler)
    ingest(archive, program.path)
    twins = [symbol for symbol in symbols(program.path) if symbol.name == "twin"]
    assert len(twins) == 2
    assert from_name(archive, program, "twin+0x1") is None
    for twin in twins:
        assert from_name(archive, program, f"twin+0x1/{twin.size:#x}") == twin.address + 1


def test_an_ambiguous_section_name_gives_null(archive):
    program = compiled("clang-22", "-ffunction-sections", "-fno-unique-section-names")
    assert sum(section.name == ".text" and section.size > 0 for section in sections(program.path)) == 2
    assert_object(archive, program)
    assert ask(archive, "sym_from_name(build_id, '.text+0') FROM sym_builds") is None


@pytest.mark.parametrize("compiler", COMPILERS)
def test_hashed_id_of_an_object_file(archive, tmp_path, compiler):
    path = compiled(compiler).path
    data, starts = path.read_bytes(), layout(path)
    expected = hashed_id(
        [(starts[section.index], data[section.offset:section.offset + section.size])
         for section in sections(path) if "A" in section.flags and section.type != "NOBITS" and section.size]
        + [(symbol.address, symbol.name.encode()) for symbol in symbols(path) if symbol.binding != "LOCAL"])
    assert ingest(archive, path).id == expected
    for tool, option in ("strip", "-g"), ("strip", "--strip-unneeded"), ("llvm-strip-22", "-g"):
        run(tool, option, path, "-o", tmp_path / "stripped.o")
        assert ingest(archive, tmp_path / "stripped.o")[:2] == ("known", expected)
