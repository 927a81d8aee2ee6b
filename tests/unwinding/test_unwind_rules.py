"""The stored unwind rules equal readelf's, in sym_unwind and in symlite_find_recipe()."""

import ctypes
import re
import sqlite3
from contextlib import closing
from ctypes import POINTER, byref, c_void_p
from pathlib import Path

import pytest
from support.damage import sections
from support.go import run_go
from support.common import FIXTURES, build_id, builds, connect, run, symbols, symlite
from support.unwind import (AARCH64, HAS_RULE, OUTERMOST, SIGNAL_FRAME, SIGNED_RETURN, X86_64, Recipe,
                            Request, assert_equals_readelf, assert_rules, check, lib, readelf_rules,
                            with_gaps)

ARM_GCC = "aarch64-linux-gnu-gcc"
DEBUG_FRAME = ("-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
UNKNOWN_BUILD = 7
NAMES = {X86_64: "rax rdx rcx rbx rsi rdi rbp rsp".split() + [f"r{n}" for n in range(8, 16)] + ["rip"]
         + [f"xmm{n}" for n in range(16)],
         AARCH64: [f"x{n}" for n in range(31)] + ["sp"] + [None] * 32 + [f"v{n}" for n in range(32)]}


def build(directory, compiler, *flags, source="shapes.c", name="prog"):
    run(compiler, "-O2", "-Wl,--build-id", *flags, FIXTURES / "rules" / source, "-o", directory / name)
    return directory / name


def ingest(directory, *binaries, name="a.db"):
    for binary in binaries:
        assert "unwind rules are damaged" not in symlite("ingest", directory / name, binary).stderr
    return directory / name


def has_unwind(archive):
    (listed,) = builds(archive)
    assert list(connect(archive).execute("SELECT has_unwind FROM sym_builds")) == [(listed["has_unwind"],)]
    return listed["has_unwind"]


def as_row(recipe):
    """A recipe in readelf's spelling."""
    if not recipe.flags & HAS_RULE:
        return (recipe.start, recipe.end or None, *[None] * 9, {})
    names, places = NAMES[recipe.arch], recipe.registers[:recipe.count]
    forms = ["u", "s", "c{:+}", "v{:+}", None, "exp", "vexp"]
    cells = {each.number: forms[each.kind].format(each.offset) if forms[each.kind] else names[each.offset]
             for each in places}
    expressions = {each.number: ctypes.string_at(each.expression, each.size) for each in places if each.size}
    cfa = f"{names[recipe.cfa.number]}{recipe.cfa.offset:+}"
    if recipe.cfa.kind == 6:
        cfa, expressions[None] = "exp", ctypes.string_at(recipe.cfa.expression, recipe.cfa.size)
    return (recipe.start, recipe.end, cfa, cells.pop(recipe.return_register, None),
            cells.get(6 if recipe.arch == X86_64 else 29), bool(recipe.flags & OUTERMOST),
            bool(recipe.flags & SIGNAL_FRAME), recipe.function_start, recipe.function_end,
            " ".join(f"{names[number]}={cell}" for number, cell in cells.items()) or None,
            bool(recipe.flags & SIGNED_RETURN), expressions)


def assert_recipes(archive, build, rules):
    handle, found, raw = c_void_p(), POINTER(Recipe)(), bytes.fromhex(build)
    check(lib.symlite_open(bytes(archive), None, byref(handle)))
    for rule in rules:
        check(lib.symlite_find_recipe(handle, byref(Request(raw + b"\0", len(raw) + 1, rule.start_addr)),
                                      byref(found)))
        assert as_row(found.contents) == rule
        assert bytes(found.contents.id[:found.contents.id_size]) == raw
        lib.symlite_recipe_free(found)
    assert lib.symlite_find_recipe(handle, byref(Request(b"\1\2", 2, 0)), byref(found)) == UNKNOWN_BUILD
    assert b"0102" in lib.symlite_error_message()
    lib.symlite_close(handle)


@pytest.mark.parametrize("compiler, name", [("gcc", "libc.so.6"), ("gcc", "libstdc++.so.6"),
                                            (ARM_GCC, "libc.so.6")])
def test_every_rule_of_a_system_library(tmp_path, compiler, name):
    library = Path(run(compiler, f"-print-file-name={name}").stdout.strip()).resolve()
    # Under another id, its debug file is not found, and so not read.
    original = bytes.fromhex(build_id(library))
    (tmp_path / name).write_bytes(library.read_bytes().replace(original, original[::-1]))
    archive = ingest(tmp_path, tmp_path / name)
    rules = assert_equals_readelf(archive, tmp_path / name)
    assert len(rules) > 15000
    special = [rule for number, rule in enumerate(with_gaps(rules))
               if rule.expressions or rule.outermost or rule.signal_frame or number % 23 == 0]
    assert_recipes(archive, original[::-1].hex(), special)
    if name == "libc.so.6":
        assert any(rule.outermost for rule in rules)
        assert compiler == ARM_GCC or any(rule.signal_frame and len(rule.expressions) == 18 for rule in rules)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-no-pie", "-fcf-protection", "-Wl,-z,ibtplt"]), ("gcc", ["-O0"]),
    ("gcc", DEBUG_FRAME), ("gcc", [*DEBUG_FRAME, "-gz=zlib"]),
    ("gcc", [*DEBUG_FRAME, "-gdwarf64", "-fno-dwarf2-cfi-asm"]),
    ("gcc", [*DEBUG_FRAME, "-Wl,--compress-debug-sections=zstd"]),
    ("clang-22", ["-fuse-ld=lld"]), ("clang-22", [*DEBUG_FRAME, "-fuse-ld=lld"]),
    ("clang-22", ["-g", "-fforce-dwarf-frame"]),
    (ARM_GCC, []), (ARM_GCC, DEBUG_FRAME), (ARM_GCC, ["-mbranch-protection=standard"]),
    (ARM_GCC, ["-mbranch-protection=pac-ret+leaf+b-key"]),
    ("clang-22", ["--target=aarch64-linux-gnu", "-fuse-ld=lld", "-mbranch-protection=standard"]),
], ids=lambda value: value if isinstance(value, str) else "".join(value))
def test_compilers_and_linkers(tmp_path, compiler, flags):
    binary = build(tmp_path, compiler, *flags)
    archive = ingest(tmp_path, binary)
    rules = assert_equals_readelf(archive, binary)
    assert_recipes(archive, build_id(binary), with_gaps(rules))
    assert has_unwind(archive)
    addresses = symbols(binary)
    assert {addresses[name] for name in ("leaf", "realigned", "main")} <= {r.function_start for r in rules}
    assert any(rule.ra_signed for rule in rules) == any("branch-protection" in flag for flag in flags)
    if compiler == "gcc" and not flags:
        computed = {rule.function_start for rule in rules if rule.cfa == "exp"}
        assert computed == {addresses["realigned"], int(re.search(
            r" \.plt +PROGBITS +(\w+)", run("readelf", "-SW", binary).stdout)[1], 16)}


def test_instructions_that_compilers_seldom_write(tmp_path):
    binary = build(tmp_path, "gcc", "-shared", source="odd.s")
    archive = ingest(tmp_path, binary)
    rules = assert_equals_readelf(archive, binary)
    assert_recipes(archive, build_id(binary), with_gaps(rules))
    assert "rbx=r8 rbp=s r12=v+8 r14=u r15=vexp xmm6=c-48" in [rule.registers for rule in rules]


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_discarded_functions_have_no_rules(tmp_path, linker):
    binary = build(tmp_path, "clang-22", *DEBUG_FRAME, "-ffunction-sections", "-Wl,--gc-sections",
                   f"-fuse-ld={linker}")
    leftover = re.search(r"pc=0+\.\.(\w+)", run("readelf", "-wf", binary).stdout)
    assert int(leftover[1], 16) > symbols(binary)["main"]
    assert_equals_readelf(ingest(tmp_path, binary), binary)


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
def test_go_s_own_table_gives_the_frames_that_its_dwarf_does(tmp_path, tmp_path_factory, arch):
    """It has no rule in the few functions that switch stacks."""
    binary = tmp_path / "prog"
    run_go(tmp_path_factory, "build", "-ldflags=-B 0x5eed5eed5eed5eed", "-o", binary,
           FIXTURES / "go/crash.go",
           env={"GOARCH": arch})
    expected = {rule.start_addr: rule.cfa for rule in readelf_rules(binary)}
    run("llvm-strip-22", binary)
    with closing(connect(ingest(tmp_path, binary))) as db:
        found = dict(db.execute("SELECT value, cfa FROM json_each(?), sym_unwind(?, value) WHERE cfa NOT NULL"
                                " AND NOT signal_frame", (str(list(expected)), build_id(binary))))
    assert len(found) > 0.95 * len(expected) > 2000
    assert found == {address: expected[address] for address in found}


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_file_without_section_headers(tmp_path, linker):
    binary = build(tmp_path, "clang-22", f"-fuse-ld={linker}")
    rules, name = readelf_rules(binary), build_id(binary)
    run("llvm-objcopy-22", "--strip-sections", binary)
    assert_rules(ingest(tmp_path, binary), name, rules)


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    """A program whose own rules are in its debug file, and its start-up code's in the stripped one."""
    directory = tmp_path_factory.mktemp("apart")
    whole = build(directory, "gcc", *DEBUG_FRAME)
    debug, stripped = (tmp_path_factory.mktemp(name) / name for name in ("debug", "stripped"))
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", whole, debug)
    run("strip", whole, "-o", stripped)
    return whole, {".debug_frame": debug, ".eh_frame": stripped}


@pytest.mark.parametrize("first, second", [(".debug_frame", ".eh_frame"), (".eh_frame", ".debug_frame")])
def test_a_binary_and_its_debug_file_arrive_apart(tmp_path, apart, first, second):
    whole, parts = apart
    archive = ingest(tmp_path, parts[first])
    assert_rules(archive, build_id(whole), readelf_rules(whole, first))
    other = ingest(tmp_path, parts[second], name="other.db")
    symlite("merge", tmp_path / "merged.db", archive, other)
    for each in (tmp_path / "merged.db", ingest(tmp_path, parts[second])):
        assert_recipes(each, build_id(whole), with_gaps(assert_equals_readelf(each, whole)))
        symlite("check", each)


def test_a_debug_file_alone_has_no_rules_until_its_binary_comes(tmp_path):
    binary = build(tmp_path, "gcc", "-g")
    run("objcopy", "--only-keep-debug", binary, tmp_path / "symbols")
    archive = ingest(tmp_path, tmp_path / "symbols")
    assert not has_unwind(archive)
    assert_rules(archive, build_id(binary), [])
    run("strip", binary)
    assert has_unwind(ingest(tmp_path, binary))
    assert_equals_readelf(archive, binary)


def test_other_machines_have_no_rules(tmp_path):
    binary = build(tmp_path, "clang-22", "--target=i386-linux-gnu", "-fuse-ld=lld", "-shared", "-nostdlib",
                   source="../chain/second.c")
    assert ".eh_frame" in sections(binary) and not has_unwind(ingest(tmp_path, binary))


def test_no_rule_is_a_row_and_an_unknown_build_is_none(tmp_path):
    binaries = [build(tmp_path, "gcc", level, name=level[1:]) for level in ("-O1", "-O2")]
    one, two = map(build_id, binaries)
    db = connect(ingest(tmp_path, *binaries))
    main = symbols(binaries[1])["main"]
    db.execute("CREATE TEMP TABLE asked(id, addr)")
    db.executemany("INSERT INTO asked VALUES (?, ?)", [
        (one, 0), (two.upper(), None), (two.upper(), hex(main)), ("0123", main), (None, 0), (one, -1)])
    assert db.execute("SELECT build, cfa FROM asked LEFT JOIN sym_unwind(id, addr)").fetchall() == [
        (one, None), (None, None), (two, "rsp+8"), (None, None), (None, None), (one, None)]
    with pytest.raises(sqlite3.Error, match="0x"):
        db.execute("SELECT * FROM sym_unwind(?, '1000')", (one,))


def test_a_damaged_entry_costs_only_its_function(tmp_path):
    binary = build(tmp_path, "gcc")
    start, rules = symbols(binary)["two_exits"], readelf_rules(binary)
    offset = int(re.search(rf"^(\w+) .* pc=0*{start:x}\.", run("readelf", "-wf", binary).stdout, re.M)[1], 16)
    data = bytearray(binary.read_bytes())
    data[data.index(sections(binary)[".eh_frame"].data) + offset + 17] = 0x3f  # no instruction
    binary.write_bytes(data)
    assert "1 of its functions' unwind rules" in symlite("ingest", tmp_path / "a.db", binary).stderr
    assert_rules(tmp_path / "a.db", build_id(binary), [r for r in rules if r.function_start != start])


def test_a_damaged_block_never_reads_as_no_rule(tmp_path):
    binary = build(tmp_path, "gcc", "-s")
    archive, start = ingest(tmp_path, binary), readelf_rules(binary)[0].start_addr
    intact, refusals = archive.read_bytes(), 0
    for block, data in connect(archive).execute("SELECT id, data FROM symlite_blocks").fetchall():
        copy = tmp_path / f"{block}.db"
        copy.write_bytes(intact.replace(data, data[:-6] + bytes([data[-6] ^ 1]) + data[-5:]))
        symlite("check", copy, status=1)
        try:
            rows = connect(copy).execute("SELECT cfa FROM sym_unwind(?, ?)", (build_id(binary), start))
            assert rows.fetchone()[0]
        except sqlite3.DatabaseError as error:
            refusals += copy.name in str(error)
    assert refusals == 2  # the directory, and the rules
