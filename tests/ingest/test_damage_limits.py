"""Files that ask for endless or quadratic work meet a stated limit; deep but plausible ones pass.

Each is assembled here. It has a function `good` with a sound unit, and a function `odd` for the case.
"""

import lzma
import re
import struct

import pytest
from support.damage import capped, patched, sections
from support.common import SYMLITE, build_chain, connect, frames, run

BUILD_ID = "0123456789abcdef"
GOOD, ODD, ODD_SIZE = 0x10000, 0x10010, 1 << 16
UNIT, FUNCTION, DECLARATION, INLINED, BLOCK, SCATTERED, TYPE, UNIT_IN = range(1, 9)
PRELUDE = f"""
.text
.type good, @function; good: .fill 16, 1, 0x90; .size good, 16
.type odd, @function; odd: .fill {ODD_SIZE}, 1, 0x90; .size odd, {ODD_SIZE}
.section .debug_abbrev
.byte {UNIT}, 0x11, 1, 0x10, 0x17, 0, 0                                # stmt_list
.byte {FUNCTION}, 0x2e, 1, 0x31, 0x10, 0x11, 0x01, 0x12, 0x06, 0, 0    # origin, low_pc, high_pc
.byte {DECLARATION}, 0x2e, 0, 0x03, 0x08, 0x47, 0x10, 0, 0             # name, specification
.byte {INLINED}, 0x1d, 1, 0x31, 0x10, 0x11, 0x01, 0x12, 0x06, 0, 0
.byte {BLOCK}, 0x0b, 1, 0, 0
.byte {SCATTERED}, 0x2e, 0, 0x55, 0x17, 0, 0                           # ranges
.byte {TYPE}, 0x01, 1, 0x01, 0x13, 0, 0                                # sibling
.byte {UNIT_IN}, 0x11, 1, 0x10, 0x17, 0x1b, 0x08, 0, 0                 # stmt_list, comp_dir
.byte 9, 0x2e, 0, 0x03, 0x08, 0, 0                                     # name
.byte 0
"""


def repeat(count, text):
    return f".rept {count}\n{text}\n.endr\n"


def lines(label, start, rows, files=1):
    """A line table whose rows are one byte each, from line 11 of a.c on."""
    return f""".section .debug_line
{label}: .long 2f - 0f; 0: .short 4; .long 1f - 0f; 0: .byte 1, 1, 1, 0, 2, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0
{repeat(files, '.asciz "a.c"; .byte 0, 0, 0')} .byte 0
1: .byte 0, 9, 2; .quad {start}; .byte 3, 10, 1; .fill {rows}, 1, 13; .byte 0, 1, 1; 2:
"""


def unit(body, root=f".byte {UNIT}; .long odd_lines", abbreviations=0):
    return f""".section .debug_info
.long 9f - 8f; 8: .short 4; .long {abbreviations}; .byte 8; {root}
{body}
.byte 0; 9:
"""


def function(origin, body="", start="odd", size=ODD_SIZE):
    return f".byte {FUNCTION}; .long {origin}; .quad {start}; .long {size}\n{body}\n.byte 0\n"


def named(label):
    return f'{label}: .byte 9; .asciz "{label}"\n'


def assemble(directory, text, rows=16, files=1):
    good = unit(named("from_dwarf") + function("from_dwarf", start="good", size=16),
                f".byte {UNIT}; .long good_lines")
    source = PRELUDE + lines("good_lines", "good", 16) + lines("odd_lines", "odd", rows, files) + text + good
    run("gcc", "-shared", "-nostdlib", f"-Wl,--build-id=0x{BUILD_ID},-Ttext={GOOD:#x}", "-xassembler", "-",
        "-o", directory / "prog", input=source)
    return directory / "prog"


def ingest(binary, status=0):
    return capped(SYMLITE, "ingest", "-j2", binary.with_name("out.db"), binary, status=status).stderr


def odd_frames(binary):
    """The frames of `odd`, once `good` is seen to be whole."""
    connection = connect(binary.with_name("out.db"))
    assert frames(connection, BUILD_ID, GOOD + 2) == [("from_dwarf", "a.c", 13)]
    return frames(connection, BUILD_ID, ODD)


def assert_refused(binary, cause):
    message = ingest(binary, status=1)
    assert f"{binary}: " in message and cause in message


def chain_of_references(links, last=named("last")):
    step = f'.byte {DECLARATION}; .asciz ""; .long . + 4'
    return unit(function("first") + "first:\n" + repeat(links - 1, step) + last)


def inlined_calls(depth):
    call = f".byte {INLINED}; .long inner; .quad odd; .long 1"
    return unit(named("inner") + named("outer") + function("outer", repeat(depth, call) + f".fill {depth}"))


def blocks(depth):
    return unit(named("outer") + function("outer", f".fill {depth}, 1, {BLOCK}; .fill {depth}"))


def shared_ranges(count):
    ranges = f".section .debug_ranges\n{repeat(count, '.quad odd, odd + 1')} .quad 0, 0\n"
    return ranges + unit(repeat(count, f".byte {SCATTERED}; .long 0"))


def overlapping_functions(count):
    each = function("outer", size=f"{ODD_SIZE} - n") + "n = n + 1"
    return unit("n = 0\n" + named("outer") + repeat(count, each))


def wide_origin(count):
    """Functions whose origin, in a partial unit, has many attributes that take no room."""
    return unit(repeat(count, function("wide"))) + f""".section .debug_abbrev
wide_table: .byte 1, 0x3c, 1, 0, 0, 2, 0x2e, 0; .fill {count}, 2, 0x193f; .byte 0, 0, 0
""" + unit("wide: .byte 2", ".byte 1", "wide_table")


BAD_UNITS = {
    "attributes": (wide_origin(100_000), "the DIE of a function"),
    "own origin": (unit("self: " + function("self")), "cycle"),
    "cycle": (chain_of_references(3, f'.byte {DECLARATION}; .asciz ""; .long first'), "cycle"),
    "long chain": (chain_of_references(32), "limit of 32"),
    "inlined calls": (inlined_calls(1024), "limit of 1024"),
    "blocks": (blocks(1 << 20), "limit of 65536"),
    "shared ranges": (shared_ranges(50_000), "limit for a unit of its size"),
    "overlapping functions": (overlapping_functions(2000), "limit for a unit of its size"),
}


@pytest.mark.parametrize("case", BAD_UNITS)
def test_unit_beyond_a_limit_is_left_out(tmp_path, case):
    text, cause = BAD_UNITS[case]
    binary = assemble(tmp_path, text, rows=ODD_SIZE if case == "overlapping functions" else 16)
    message = ingest(binary)
    assert f"{binary}: the unit at offset 0x0 of .debug_info is left out" in message and cause in message
    assert odd_frames(binary) == [("odd", None, None)]


PLAUSIBLE_UNITS = {
    "chain": (chain_of_references(31), ["last"]),
    "inlined calls": (inlined_calls(1023), ["inner"] * 1023 + ["outer"]),
    "blocks": (blocks(65_000), ["outer"]),
    "sibling that points back": (
        unit(f".byte {TYPE}; .long 11; .byte 0\n" + named("outer") + function("outer")), ["outer"]),
    "units that share a line table": (unit(named("outer") + function("outer")) + repeat(1000, unit("")),
                                      ["outer"]),
}


@pytest.mark.parametrize("case", PLAUSIBLE_UNITS)
def test_unit_within_the_limits_is_read(tmp_path, case):
    text, names = PLAUSIBLE_UNITS[case]
    binary = assemble(tmp_path, text)
    assert "left out" not in ingest(binary)
    stack = odd_frames(binary)
    assert [name for name, _, _ in stack] == names and stack[0][1:] == ("a.c", 11)


def test_many_units_on_one_long_line_table(tmp_path):
    assert_refused(assemble(tmp_path, repeat(50_000, unit("")), rows=1 << 20), "share line tables")


def test_many_directories_on_one_long_list_of_files(tmp_path):
    each = unit("", f'.byte {UNIT_IN}; .long odd_lines; .asciz "/src"')
    assert_refused(assemble(tmp_path, repeat(50_000, each), files=100_000), "share line tables")


def test_many_units_on_one_long_table_of_abbreviations(tmp_path):
    table = repeat(100_000, "n = n + 1; .uleb128 n; .byte 0x11, 1, 0, 0")
    text = f".section .debug_abbrev\nn = 0\nlong_table:\n{table} .byte 0\n"
    units = repeat(50_000, unit("", ".uleb128 100000", "long_table"))
    assert_refused(assemble(tmp_path, text + units), "share abbreviations")


def with_sections(binary, contents, header, count):
    """Append `contents`, and `count` sections that each claim all of it. `header` is (type, flags)."""
    data = binary.read_bytes()
    table, known = struct.unpack_from("<40xQ12xH", data)
    extra = struct.pack("<2I4Q2I2Q", 0, *header, 0, len(data), len(contents), 0, 0, 4, 0) * count
    data = patched(data, 40, struct.pack("<Q", len(data) + len(contents)))
    binary.write_bytes(patched(data, 60, struct.pack("<H", known + count)) + contents +
                       data[table:table + 64 * known] + extra)


@pytest.mark.parametrize("header", [(1, 2), (7, 0)], ids=["loaded", "notes"])
def test_many_sections_over_the_same_bytes(tmp_path, header):
    binary = build_chain(tmp_path, "-Wl,--build-id=none")
    with_sections(binary, bytes(12 << 20), header, 60_000)
    assert_refused(binary, "sections overlap")


def test_many_symbols_inside_one_long_name(tmp_path):
    labels = "".join(f"s{i}: nop\n" for i in range(30_000))
    binary = assemble(tmp_path, f".text\n{labels}{'x' * 60_000}: nop\n")
    data, found = bytearray(binary.read_bytes()), sections(binary)
    start = found[".strtab"].data.index(b"xxx")
    for i in range(1, len(found[".symtab"].data) // 24):
        struct.pack_into("<I", data, found[".symtab"].offset + 24 * i, start + i)
    binary.write_bytes(data)
    assert_refused(binary, "names of its symbols")


def test_many_functions_inside_one_long_name(tmp_path):
    text = """.section .debug_abbrev; pointing: .byte 1, 0x11, 1, 0, 0
.byte 2, 0x2e, 0, 0x03, 0x0e, 0x11, 0x01, 0x12, 0x0b, 0, 0, 0
.section .debug_str; .fill 60000, 1, 'x'; .byte 0
n = 0
"""
    each = ".byte 2; .long n; .quad odd + n; .byte 1; n = n + 1"
    assert_refused(assemble(tmp_path, text + unit(repeat(30_000, each), ".byte 1", "pointing")),
                   "names or paths")


def test_many_files_in_one_long_directory(tmp_path):
    rows = "".join(f'.file {n} "{n}.c"; .loc {n} 1; nop\n' for n in range(1, 30_000))
    source = f""".text\n{rows}
.section .debug_abbrev; .byte 1, 0x11, 1, 0x10, 0x17, 0x1b, 0x08, 0, 0, 0
""" + unit("", ".byte 1; .long 0; .fill 60000, 1, 'x'; .byte 0")
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", tmp_path / "prog", input=source)
    assert_refused(tmp_path / "prog", "names or paths")


@pytest.mark.parametrize("method, place, form", [("zlib", 8, "<Q"), ("zstd", 8, "<Q"), ("zlib-gnu", 4, ">Q")])
@pytest.mark.parametrize("size, cause", [(1 << 30, "limit of 1100 to 1"), (2**64 - 1, "limit of 1100 to 1"),
                                         (1 << 20, "does not decompress"), (1, "does not decompress")])
def test_compressed_section_that_claims_another_size(tmp_path, method, place, form, size, cause):
    binary = assemble(tmp_path, blocks(1000))
    run("objcopy", f"--compress-debug-sections={method}", binary)
    section = sections(binary)[".zdebug_info" if method == "zlib-gnu" else ".debug_info"]
    binary.write_bytes(patched(binary.read_bytes(), section.offset + place, struct.pack(form, size)))
    assert_refused(binary, cause)


def test_mini_debug_info_that_expands_without_end(tmp_path):
    (tmp_path / "zeros.xz").write_bytes(lzma.compress(bytes(48 << 20), preset=0))
    binary = assemble(tmp_path, "")
    run("objcopy", f"--add-section=.gnu_debugdata={tmp_path}/zeros.xz", binary)
    assert ".gnu_debugdata is left out: it does not decompress within the limit" in ingest(binary)
    assert odd_frames(binary) == [("odd", None, None)]


def test_string_offsets_shorter_than_their_header(tmp_path):
    """Their end is the end of the file and of a page."""
    text = """.section .debug_abbrev; indexed: .byte 1, 0x11, 0, 0x10, 0x17, 0x1b, 0x25, 0, 0, 0
.section .debug_str; .asciz "/src"
.section .debug_str_offsets; .short 0
.section .debug_info; .long 14; .short 5; .byte 1, 8; .long indexed; .byte 1; .long odd_lines; .byte 0
"""
    binary = assemble(tmp_path, text)
    data = binary.read_bytes()
    data += bytes(-len(data) % 4096 + 4096)
    old = struct.pack("<2Q", sections(binary)[".debug_str_offsets"].offset, 2)
    binary.write_bytes(data.replace(old, struct.pack("<2Q", len(data) - 2, 2)))
    ingest(binary)
    assert odd_frames(binary) == [("odd", "a.c", 11)]


def doubling(levels, earlier=0):
    """Types of which each names the one before it twice, after `earlier` things that can be named."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    template, *types = (["S_"] + [f"S{digits[n // 36]}{digits[n % 36]}_" for n in range(levels)])[earlier:]
    return "1aIiiE" + "".join(f"{template}I{each}{each}E" for each in types)


HARD_NAMES = {
    "doubling": "_Z1f" + doubling(60),
    "doubling in a pack": f"_Z1fDp1bI{doubling(60, 1)}E",
    "doubling with a constraint": "_Z1fITk1CiEv" + doubling(60, 1),
    "deep Rust types": "_RINvC1a1f" + "R" * 60_000 + "hE",
    "Rust reference to itself": "_RNvB_1f",
    "Rust crate without a name": "_RCsB2PD5_0",
    "Rust lifetimes": "_RINvC1a1fFGzzzzzzzzz_EuE",
    "Rust lifetimes that are not printed": "_RNvMINvC1a1fFGzzzzzzzzz_EuEh1g",
}


@pytest.mark.parametrize("case", HARD_NAMES)
def test_name_that_demangles_without_end_stays_as_it_is(tmp_path, case):
    name = HARD_NAMES[case]
    binary = assemble(tmp_path, f".text\n{name}: nop\n")
    ingest(binary)
    assert name in capped(SYMLITE, "lookup", tmp_path / "out.db", BUILD_ID, hex(ODD + ODD_SIZE)).stdout


@pytest.mark.parametrize("name, text", [
    (f"_Z1fDp1bI{doubling(2, 1)}E", "f((b<a<int, int>, a<a<int, int>, a<int, int> > >)...)"),
    ("_Z1fIJiEEvP1a" + "S1_" * 50 + "DpT_", "void f<int>(" + "a*, " * 51 + "int)"),
    ("_RINvC1a1fFG_RL0_hEuE", "a::f::<for<'a> fn(&'a u8)>"),
    ("_RNvC1a19ACKNOWLEDGEMENT_LEN", "a::ACKNOWLEDGEMENT_LEN"),
], ids=["doubling", "pack", "lifetime", "like a lifetime"])
def test_name_that_only_looks_like_those_is_demangled(tmp_path, name, text):
    binary = assemble(tmp_path, f".text\n{name}: nop\n")
    ingest(binary)
    assert frames(connect(tmp_path / "out.db"), BUILD_ID, ODD + ODD_SIZE) == [(text, None, None)]


def test_indexed_string_at_the_end_of_its_section(tmp_path):
    """What follows the section must not be taken for the function's name."""
    text = """.section .debug_abbrev
indexed: .byte 1, 0x2e, 0, 0x03, 0x25, 0, 0, 0
.section .debug_str; .asciz "name"
.section .debug_str_offsets; .long 8; .short 5, 0; .long 5
.section .debug_info; .long 10; .short 5; .byte 3, 8; .long indexed; nameless: .byte 1, 0
"""
    binary = assemble(tmp_path, text + unit(function("nameless")))
    ingest(binary)
    assert odd_frames(binary) == [("odd", "a.c", 11)]


def test_type_unit_whose_type_is_outside_it(tmp_path):
    text = ".section .debug_info; .long 22; .short 5; .byte 2, 8; .long 0; .quad 1; .long 0; .byte 5, 0\n"
    binary = assemble(tmp_path, text)
    assert ingest(binary).count("is left out") == 1
    assert odd_frames(binary) == [("odd", None, None)]


def test_debug_info_that_ends_inside_a_die_at_the_end_of_the_file(tmp_path):
    """The length of an expression is not there, and would lie beyond the last page."""
    binary = assemble(tmp_path, ".section .debug_abbrev\ncut: .byte 1, 0x11, 0, 0x02, 0x18, 0, 0, 0\n"
                                ".section .debug_info; .long 8; .short 4; .long cut; .byte 8, 1\n")
    image = bytearray(binary.read_bytes())
    listing = run("readelf", "-SW", binary).stdout
    index, offset, size = re.search(r"\[ *(\d+)\] \.debug_info +\w+ +\w+ (\w+) (\w+)", listing).groups()
    info = image[int(offset, 16):int(offset, 16) + int(size, 16)]
    image += bytes(-(len(image) + len(info)) % 65536)
    struct.pack_into("<Q", image, struct.unpack_from("<Q", image, 0x28)[0] + 64 * int(index) + 24, len(image))
    binary.write_bytes(image + info)
    assert ingest(binary).count("is left out") == 1
    assert odd_frames(binary) == [("odd", None, None)]


def test_a_very_deep_name(tmp_path):
    ingest(assemble(tmp_path, ".text\n_Z1f" + "P" * 60_000 + "i: nop\n"))
    found = capped(SYMLITE, "lookup", tmp_path / "out.db", BUILD_ID, hex(ODD + ODD_SIZE)).stdout
    assert found.split()[1] == "f(int" + "*" * 60_000 + ")"
