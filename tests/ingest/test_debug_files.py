"""Separate debug files, compressed sections, dwz, and files that have only some symbols."""

import functools
import lzma
import os
import shutil
import zlib

import pytest

from support.debug_files import (COMPILERS, Program, ask, assert_answers, assert_complete, by_id, chain,
                                 describe, drop_section_headers, hashed_id, ingest, move, named_sections,
                                 nothing, put, sections, separate)
from support.common import (CHAIN, assert_marks, build_chain, builds, connect, copy_fixture, frames, marks,
                            run, scratch, symlite)


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


def section_bytes(path, name):
    section = named_sections(path)[name]
    return path.read_bytes()[section.offset:section.offset + section.size]


@functools.cache
def without_id(compiler, *flags):
    path = build_chain(scratch(), "-Wl,--build-id=none", *flags, compiler=compiler)
    assert "Build ID" not in run("readelf", "-n", path).stdout
    data = path.read_bytes()
    pieces = [(section.address, data[section.offset:section.offset + section.size])
              for section in sections(path)
              if "A" in section.flags and section.type != "NOBITS" and section.size]
    return Program(path, hashed_id(pieces), marks(path))


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("place, debug_dir", [
    ("root/bin/prog.debug", None),
    ("root/bin/.debug/prog.debug", None),
    ("root/usr/lib/debug/bin/prog.debug", None),
    ("store/prog.debug", "store"),
    ("store/{home}/prog.debug", "store"),
])
def test_debuglink(archive, tmp_path, compiler, place, debug_dir):
    program = chain(compiler)
    stripped, debug = separate(program.path, tmp_path / "root/bin")
    assert section_bytes(stripped, ".gnu_debuglink").startswith(b"prog.debug\0")
    move(debug, tmp_path / place.format(home=stripped.parent))
    options = ["--debug-dir", "empty", "--debug-dir", debug_dir] if debug_dir else []
    (tmp_path / "empty").mkdir()
    assert_complete(archive, "root/bin/prog", program, *options, cwd=tmp_path)


@pytest.mark.parametrize("name", ["a", "ab", "abc", "abcd", "prog", "my prog é.dbg"])
def test_debuglink_names_of_any_padding(archive, tmp_path, name):
    stripped, debug = separate(chain().path, tmp_path, link=False)
    run("objcopy", f"--add-gnu-debuglink={move(debug, tmp_path / '.debug' / name)}", stripped)
    assert_complete(archive, stripped, chain())


def test_debuglink_beside_the_target_of_a_symbolic_link(archive, tmp_path):
    stripped, _ = separate(chain().path, tmp_path / "opt")
    assert_complete(archive, put(stripped, tmp_path / "bin/alias", os.symlink), chain())


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("make", [chain, without_id])
def test_stale_debuglink_file_is_refused_until_the_right_one_comes(archive, tmp_path, compiler, make):
    program = make(compiler)
    stripped, debug = separate(program.path, tmp_path / "bin")
    right = move(debug, tmp_path / "right")
    run("objcopy", "--only-keep-debug", make(compiler, "-O1").path, debug)
    crc = int.from_bytes(section_bytes(stripped, ".gnu_debuglink")[-4:], "little")
    assert zlib.crc32(right.read_bytes()) == crc != zlib.crc32(debug.read_bytes())

    messages = ingest(archive, stripped).messages
    assert str(debug) in messages and "CRC" in messages
    assert_answers(archive, program, nothing(program))

    move(right, tmp_path / "bin/.debug/prog.debug")
    assert ingest(archive, stripped) == ("improved", program.id, "")
    assert_answers(archive, program)


@pytest.mark.parametrize("make", [lambda path: None, os.mkfifo, os.mkdir, lambda path: path.write_text("no")],
                         ids=["absent", "pipe", "directory", "text"])
def test_missing_debug_file_is_named_and_the_rest_is_stored(archive, tmp_path, make):
    program = chain("gcc", "-rdynamic")
    stripped, debug = separate(program.path, tmp_path)
    debug.unlink()
    make(debug)
    result = ingest(archive, stripped, timeout=60)
    assert result.status == "added" and "prog.debug is missing" in result.messages
    assert frames(connect(archive), program.id, program.marks[3][0]) == [("outer", None, None)]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("root, debug_dir", [
    ("store", "store"), ("store", "store/.build-id"), ("package/usr/lib/debug", None)])
def test_build_id_folder(archive, tmp_path, compiler, root, debug_dir):
    program = chain(compiler)
    stripped, debug = separate(program.path, tmp_path / "package/usr/bin", link=False)
    assert ".gnu_debuglink" not in named_sections(stripped)
    move(debug, by_id(tmp_path / root, program.id))
    assert_complete(archive, stripped, program, *["--debug-dir", tmp_path / debug_dir] if debug_dir else [])


def test_another_builds_file_in_a_build_id_folder_is_refused(archive, tmp_path):
    program = chain()
    stripped, _ = separate(program.path, tmp_path / "bin", link=False)
    wrong = put(chain("gcc", "-O1").path, by_id(tmp_path / "store", program.id))
    messages = ingest(archive, stripped, "--debug-dir", tmp_path / "store").messages
    assert str(wrong) in messages and "build id does not match" in messages
    assert_answers(archive, program, nothing(program))


def compression(path):
    if ".zdebug_info" in named_sections(path):
        return "zlib-gnu" if section_bytes(path, ".zdebug_info").startswith(b"ZLIB") else None
    if "C" in named_sections(path)[".debug_info"].flags:
        return {1: "zlib-gabi", 2: "zstd"}[section_bytes(path, ".debug_info")[0]]
    return None


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("method", ["zlib-gnu", "zlib-gabi", "zstd"])
@pytest.mark.parametrize("apart", [False, True], ids=["in the binary", "in a debug file"])
def test_compressed_sections(archive, tmp_path, compiler, method, apart):
    program = chain(compiler)
    packed = path = tmp_path / "packed"
    run("objcopy", *["--only-keep-debug"] * apart, f"--compress-debug-sections={method}", program.path, path)
    if apart:
        path = tmp_path / "prog"
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={packed}", program.path, path)
    assert compression(packed) == method
    assert_complete(archive, path, program)


def test_compressed_symbol_table(archive, tmp_path):
    program = chain()
    stripped, debug = separate(program.path, tmp_path)
    run("eu-elfcompress", "-t", "zlib", "-n", ".s??tab", debug)
    assert all("C" in named_sections(debug)[name].flags for name in (".symtab", ".strtab"))
    ingest(archive, debug)
    assert_answers(archive, program)
    [address] = [line.split()[0] for line in run("nm", program.path).stdout.splitlines() if " _start" in line]
    assert ask(archive, "sym_from_name(?, '_start')", program.id) == int(address, 16)


def run_dwz(directory, compiler, form, link, *flags):
    """Make prog, whose names and inlined functions are in common.debug."""
    # dwz 0.15 does not know the indexed forms of clang's DWARF 5.
    flags += ("-gdwarf-4",) * (compiler != "gcc")
    program = chain(compiler, *flags)
    path = put(program.path, directory / "prog")
    put(chain(compiler, *flags, "-O1").path, directory / "sibling")
    run("dwz", *["-5"] * (form == ".debug_sup"), "-m", "common.debug", "-M", link, "prog", "sibling",
        cwd=directory)
    assert link.encode() in section_bytes(path, form)
    assert b"local_step" in (directory / "common.debug").read_bytes()
    assert b"local_step" not in path.read_bytes()
    return program, path, directory / "common.debug"


DWZ_FORMS = [".gnu_debugaltlink", ".debug_sup"]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("form", DWZ_FORMS)
@pytest.mark.parametrize("method", ["none", "zlib-gnu", "zstd"])
def test_dwz(archive, tmp_path, compiler, form, method):
    program, path, common = run_dwz(tmp_path / "bin", compiler, form, "../.dwz/common.debug")
    if method != "none":
        for file in path, common:
            run("objcopy", f"--compress-debug-sections={method}", file)
        assert compression(path) == method
    move(common, tmp_path / ".dwz/common.debug")
    assert_complete(archive, path, program)


@pytest.mark.parametrize("form", DWZ_FORMS)
@pytest.mark.parametrize("root", ["package/usr/lib/debug", "store"])
def test_dwz_file_of_a_package_that_is_not_installed(archive, tmp_path, form, root):
    program, path, common = run_dwz(tmp_path / "work", "gcc", form, "/usr/lib/debug/.dwz/x/common.debug")
    stripped, debug = separate(path, tmp_path / "package/usr/bin", link=False)
    move(debug, by_id(tmp_path / root, program.id))
    move(common, tmp_path / root / ".dwz/x/common.debug")
    assert_complete(archive, stripped, program, *["--debug-dir", tmp_path / root] * (root == "store"))


def test_dwz_file_by_its_build_id(archive, tmp_path):
    program, path, common = run_dwz(tmp_path / "work", "gcc", ".gnu_debugaltlink", "gone.debug")
    move(common, by_id(tmp_path / "store", section_bytes(path, ".gnu_debugaltlink")[-20:].hex()))
    assert_complete(archive, path, program, "--debug-dir", tmp_path / "store")


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("form", DWZ_FORMS)
@pytest.mark.parametrize("foreign", [False, True], ids=["absent", "another build's"])
def test_missing_dwz_file(archive, tmp_path, compiler, form, foreign):
    program, path, common = run_dwz(tmp_path / "bin", compiler, form, "common.debug")
    right = move(common, tmp_path / "right")
    if foreign:
        move(run_dwz(tmp_path / "other", compiler, form, "common.debug", "-Dleaf=twig")[2], common)
    messages = ingest(archive, path).messages
    assert "common.debug is missing" in messages and ("does not match" in messages) == foreign

    connection = connect(archive)
    for mark, stacks in CHAIN.items():
        for address in program.marks[mark]:
            got = frames(connection, program.id, address)
            [stack] = [stack for stack in stacks if stack[-1][0] == got[-1][0]]
            assert [place for _, *place in got] == [place for _, *place in stack]
            assert all(mine[0] in (None, true[0]) for mine, true in zip(got, stack))

    move(right, common)
    assert ingest(archive, common).status == "companion"
    assert ingest(archive, path) == ("improved", program.id, "")
    assert_answers(archive, program)


@functools.cache
def library(compiler, *flags):
    directory = copy_fixture("exports", scratch())
    run(compiler, "-O1", "-g", "-fPIC", "-shared", "-nostdlib", "-Wl,--build-id=sha1", *flags, "lib.c",
        "-o", "lib.so", cwd=directory)
    return describe(directory / "lib.so")


EXPORTED = {1: [[("exported_first", None, None)]], 2: [[]], 3: [[("exported_last", None, None)]]}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_dynsym_alone_lends_no_name_to_a_static_function(archive, tmp_path, compiler):
    stripped, _ = separate(library(compiler).path, tmp_path, link=False)
    assert_complete(archive, stripped, library(compiler), expected=EXPORTED)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_no_section_headers(archive, tmp_path, compiler, style):
    program = library(compiler, f"-Wl,--hash-style={style}")
    assert (".gnu.hash" in named_sections(program.path)) == (style == "gnu")
    bare = drop_section_headers(program.path, tmp_path / "bare")
    assert_complete(archive, bare, program, expected=EXPORTED)


def test_no_section_headers_with_a_debug_file(archive, tmp_path):
    program = chain()
    move(separate(program.path, tmp_path / "work")[1], by_id(tmp_path / "store", program.id))
    bare = drop_section_headers(program.path, tmp_path / "bare")
    assert_complete(archive, bare, program, "--debug-dir", tmp_path / "store")
    text = named_sections(program.path)[".text"]
    assert ask(archive, "sym_from_offset(?, ?)", program.id, text.offset) == text.address
    assert ask(archive, "sym_from_name(?, '.text')", program.id) == text.address


def with_minidebuginfo(program, directory, pack=lzma.compress):
    stripped, debug = separate(program.path, directory, link=False)
    run("objcopy", "--strip-all", "--keep-symbol=private_helper", debug)
    assert run("nm", "-j", debug).stdout.split() == ["private_helper"]
    debug.write_bytes(pack(debug.read_bytes()))
    run("objcopy", "--add-section", f".gnu_debugdata={debug}", stripped)
    debug.unlink()
    return stripped


@pytest.mark.parametrize("compiler", COMPILERS)
def test_minidebuginfo_adds_to_dynsym(archive, tmp_path, compiler):
    program = library(compiler)
    assert_complete(archive, with_minidebuginfo(program, tmp_path), program,
                    expected={**EXPORTED, 2: [[("private_helper", None, None)]]})


def test_damaged_minidebuginfo_costs_a_warning_and_a_sound_copy_improves_it(archive, tmp_path):
    program = library("gcc")
    damaged = with_minidebuginfo(program, tmp_path / "damaged", lambda data: lzma.compress(data)[:99])
    assert "warning" in ingest(archive, damaged).messages
    assert_answers(archive, program, EXPORTED)
    assert ingest(archive, with_minidebuginfo(program, tmp_path / "sound")).status == "improved"
    assert_answers(archive, program, {**EXPORTED, 2: [[("private_helper", None, None)]]})


@pytest.mark.parametrize("compiler, linker", [("gcc", "bfd"), ("gcc", "gold"), ("clang-22", "lld-22")])
def test_hashed_id_follows_the_recipe_and_survives_strip(archive, tmp_path, compiler, linker):
    program = without_id(compiler, f"-fuse-ld={linker}")
    assert_complete(archive, program.path, program)
    for tool in "strip", "eu-strip", "llvm-strip-22":
        copy = shutil.copy(program.path, tmp_path / tool)
        run(tool, copy)
        assert ".symtab" not in named_sections(copy)
        assert ingest(archive, copy)[:2] == ("known", program.id), tool


def test_debug_file_without_an_id_asks_for_its_binary(archive, tmp_path):
    program = without_id("gcc")
    stripped, debug = separate(program.path, tmp_path)
    alone = tmp_path / "alone.db"
    warning = symlite("ingest", alone, debug).stderr
    assert f"warning: {debug}" in warning and ".gnu_debuglink" in warning
    assert_marks(connect(alone), builds(alone)[0]["build_id"], marks(program.path), CHAIN)
    assert_complete(archive, stripped, program)


def test_an_id_of_zeros_finds_no_debug_file(archive, tmp_path):
    zeros = "00" * 20
    program, other = (chain("gcc", f"-Wl,--build-id=0x{zeros}", level) for level in ("-O2", "-O1"))
    assert program.id == other.id == zeros
    stripped, _ = separate(program.path, tmp_path / "bin", link=False)
    put(other.path, by_id(tmp_path / "store", zeros))
    result = ingest(archive, stripped, "--debug-dir", tmp_path / "store")
    assert result.id != zeros
    assert_answers(archive, program._replace(id=result.id), nothing(program))
