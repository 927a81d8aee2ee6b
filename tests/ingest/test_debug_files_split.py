"""Split DWARF: .dwo files, .dwp packages, and units left in the object files."""

import functools
import shutil

import pytest

from support.debug_files import (COMPILERS, assert_answers, assert_complete, by_id, describe, ingest, move,
                                 named_sections, put, sections, separate)
from support.common import connect, copy_fixture, frame, frames, run, scratch

CHECK = "meter::Gauge::check() const"
LEFT, RIGHT = "meter::left(meter::Gauge const&)", "meter::right(meter::Gauge const&)"
CALLERS = [frame(LEFT, "split/left.cc", "from left"), frame(RIGHT, "split/right.cc", "from right")]
EXPECTED = {
    1: [[frame(CHECK, "split/gauge.h", "0x5eed0001"), caller] for caller in CALLERS],
    2: [[frame(CHECK, "split/gauge.h", "0x5eed0002"), caller] for caller in CALLERS],
    3: [[frame(LEFT, "split/left.cc", "0x5eed0003")]],
    4: [[frame("complain()", "split/right.cc", "0x5eed0004")]],
    5: [[frame(RIGHT, "split/right.cc", "0x5eed0005")]],
}
UNITS = ["left", "right"]
EVERY_FORM = [(compiler, version) for compiler in COMPILERS for version in (4, 5)]
# No tool here packs gcc's DWARF 5.
PACKAGES = [("gcc", 4, "dwp"), ("gcc", 4, "llvm-dwp-22"), ("clang-22", 4, "llvm-dwp-22"),
            ("clang-22", 5, "llvm-dwp-22")]


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


def build(directory, compiler, version, *flags):
    copy_fixture("split", directory)
    run(compiler, "-O2", "-g", f"-gdwarf-{version}", "-gsplit-dwarf", "-fno-exceptions", *flags, "-c",
        "left.cc", "right.cc", cwd=directory)
    run(compiler, "-Wl,--build-id=sha1", "left.o", "right.o", "-o", "prog", cwd=directory)
    dump = run("llvm-dwarfdump-22", "--debug-info", directory / "prog").stdout
    assert dump.count("dwo_name") == 2 and f"version = 0x000{version}" in dump
    return describe(directory / "prog")


@functools.cache
def built(*how):
    """A build whose compilation directory is gone, so that only a test's own copies can be found."""
    program = build(scratch(), *how)
    return program._replace(path=move(program.path.parent, scratch() / "moved") / "prog")


def place_units(program, directory, suffix=".dwo"):
    return [put(program.path.with_name(unit + suffix), directory / (unit + suffix)) for unit in UNITS]


def pack(program, target, tool="llvm-dwp-22", units=UNITS):
    target.parent.mkdir(parents=True, exist_ok=True)
    run(tool, *[program.path.with_name(f"{unit}.dwo") for unit in units], "-o", target)
    assert ".debug_cu_index" in named_sections(target)
    return target


def assert_whole(archive, path, program, *options):
    assert_complete(archive, path, program, *options, expected=EXPECTED)


@pytest.mark.parametrize("compiler, version", EVERY_FORM)
def test_dwo_files_beside_the_binary(archive, compiler, version):
    program = built(compiler, version)
    assert "DW_AT_ranges" in run("llvm-dwarfdump-22", program.path.with_name("right.dwo"), status=None).stdout
    assert (".cold" in run("nm", program.path).stdout) == (compiler == "gcc")
    assert_whole(archive, program.path, program)


@pytest.mark.parametrize("compiler, version", EVERY_FORM)
@pytest.mark.parametrize("flag, trait", [
    ("-ffunction-sections", ".text._ZN5meter4left"), ("-fdebug-types-section", "DW_TAG_type_unit"),
    ("-gdwarf64", "DWARF64")])
def test_dwo_variants(archive, compiler, version, flag, trait):
    program = built(compiler, version, flag)
    dump = run("llvm-dwarfdump-22", "--debug-info", "--debug-types", program.path.with_name("left.dwo"),
               status=None).stdout
    assert trait in dump + run("readelf", "-SW", program.path.with_name("left.o")).stdout
    assert_whole(archive, program.path, program)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("flag", ["-fbasic-block-sections=all", "-fsplit-dwarf-inlining"])
def test_clangs_own_variants(archive, version, flag):
    program = built("clang-22", version, flag)
    dump = run("llvm-dwarfdump-22", program.path).stdout + run("nm", program.path).stdout
    assert (".__part." if "block" in flag else "DW_TAG_inlined_subroutine") in dump
    assert_whole(archive, program.path, program)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_dwo_files_in_the_compilation_directory(archive, tmp_path, compiler):
    program = build(tmp_path / "work", compiler, 5)
    assert_whole(archive, move(program.path, tmp_path / "bin/prog"), program)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("place", ["store", "bin", "debug"])
def test_dwo_files_of_a_stripped_binary(archive, tmp_path, compiler, place):
    program = built(compiler, 5)
    stripped, debug = separate(program.path, tmp_path / "bin")
    move(debug, tmp_path / "bin/.debug/prog.debug")
    place_units(program, tmp_path / {"debug": "bin/.debug"}.get(place, place))
    assert_whole(archive, stripped, program, *["--debug-dir", tmp_path / place] * (place == "store"))


@pytest.mark.parametrize("version", [4, 5])
def test_units_left_in_the_object_files(archive, tmp_path, version):
    program = built("clang-22", version, "-gsplit-dwarf=single")
    assert not list(program.path.parent.glob("*.dwo"))
    assert ".debug_info.dwo" in named_sections(program.path.with_name("left.o"))
    assert ".debug_info.dwo" not in named_sections(program.path)
    assert_whole(archive, program.path, program)


def assert_object_has_right_unit(archive, path, *options):
    result = ingest(archive, path, *options)
    assert not result.messages
    connection = connect(archive)
    [(start,)] = connection.execute("SELECT sym_from_name(?, '_ZN5meter5rightERKNS_5GaugeE')", (result.id,))
    stacks = [frames(connection, result.id, start + offset) for offset in range(24)]
    assert EXPECTED[5][0] in stacks and EXPECTED[1][1] in stacks


@pytest.mark.parametrize("compiler, flags", [("gcc", []), ("clang-22", []),
                                             ("clang-22", ["-gsplit-dwarf=single"])])
def test_an_object_file_with_split_dwarf(archive, tmp_path, compiler, flags):
    path = built(compiler, 5, *flags).path.with_name("right.o")
    assert_object_has_right_unit(archive, put(path, tmp_path / "renamed.o") if flags else path)


def test_joined_objects_take_their_units_from_the_originals(archive, tmp_path):
    directory = built("clang-22", 5, "-gsplit-dwarf=single").path.parent
    path = tmp_path / "joined.o"
    run("ld.lld-22", "-r", "left.o", "right.o", "-o", path, cwd=directory)
    assert ".debug_info.dwo" in named_sections(path)
    assert_object_has_right_unit(archive, path, "--debug-dir", directory)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("method", ["zlib-gnu", "zlib-gabi", "zstd"])
@pytest.mark.parametrize("packaged", [False, True], ids=["dwo", "dwp"])
def test_compressed_units(archive, tmp_path, compiler, method, packaged):
    program = built(compiler, 4 if packaged and compiler == "gcc" else 5)
    files = [pack(program, tmp_path / "prog.dwp")] if packaged else place_units(program, tmp_path)
    for file in files:
        run("objcopy", f"--compress-debug-sections={method}", file)
        assert any("C" in section.flags or section.name.startswith(".zdebug") for section in sections(file))
    assert_whole(archive, put(program.path, tmp_path / "prog"), program)


@pytest.mark.parametrize("compiler, version, tool", PACKAGES)
@pytest.mark.parametrize("flags", [[], ["-fdebug-types-section"]], ids=["plain", "type units"])
def test_package(archive, tmp_path, compiler, version, tool, flags):
    program = built(compiler, version, *flags)
    pack(program, tmp_path / "prog.dwp", tool)
    assert_whole(archive, put(program.path, tmp_path / "prog"), program)


@pytest.mark.parametrize("compiler, version", [("gcc", 4), ("clang-22", 5)])
@pytest.mark.parametrize("given, place", [
    ("bin/prog", "bin/prog.dwp"), ("bin/prog", "bin/.debug/prog.debug.dwp"), ("bin/prog", "store/prog.dwp"),
    ("bin/prog", "by id"), ("bin/alias", "bin/prog.dwp"), ("bin/.debug/prog.debug", "bin/.debug/prog.dwp")])
def test_package_of_a_stripped_binary(archive, tmp_path, compiler, version, given, place):
    program = built(compiler, version)
    stripped, debug = separate(program.path, tmp_path / "bin")
    move(debug, tmp_path / "bin/.debug/prog.debug")
    (tmp_path / "bin/alias").symlink_to("prog")
    (tmp_path / "store").mkdir()
    pack(program,
         by_id(tmp_path / "store", program.id).with_suffix(".dwp") if place == "by id" else tmp_path / place)
    assert "warning" not in ingest(archive, tmp_path / given, "--debug-dir", tmp_path / "store").messages
    assert_answers(archive, program, EXPECTED)


def test_package_of_a_library_reached_through_its_soname(archive, tmp_path):
    program = built("clang-22", 5)
    put(program.path, tmp_path / "libx.so.1.2")
    pack(program, tmp_path / "libx.so.1.2.dwp")
    (tmp_path / "libx.so.1").symlink_to("libx.so.1.2")
    assert_whole(archive, tmp_path / "libx.so.1", program)


def test_a_unit_that_the_package_lacks_comes_from_its_dwo_file(archive, tmp_path):
    program = built("clang-22", 5)
    pack(program, tmp_path / "prog.dwp", units=["left"])
    shutil.copy(program.path.with_name("right.dwo"), tmp_path)
    assert_whole(archive, put(program.path, tmp_path / "prog"), program)


def assert_right_unit_is_missing(archive, program):
    """Its functions keep their names. A line of inlined code may stay, but no frame is made up."""
    connection = connect(archive)
    assert frames(connection, program.id, program.marks[5][0]) == EXPECTED[5][0]
    stacks = [frames(connection, program.id, address) for address in program.marks[1]]
    assert [[name for name, *_ in stack] for stack in stacks if stack[-1][0] == RIGHT] == [[RIGHT]]
    return stacks


@pytest.mark.parametrize("compiler, version", EVERY_FORM)
@pytest.mark.parametrize("stale", [False, True], ids=["absent", "stale"])
def test_missing_dwo_file(archive, tmp_path, compiler, version, stale):
    program = built(compiler, version)
    path = put(program.path, tmp_path / "prog")
    place_units(program, tmp_path)[1].unlink()
    if stale:
        shutil.copy(built(compiler, version, "-Dcheck=other").path.with_name("right.dwo"), tmp_path)
    messages = ingest(archive, path).messages
    assert "right.dwo is missing" in messages and "left.dwo" not in messages
    assert ("does not match" in messages) == stale
    assert EXPECTED[1][0] in assert_right_unit_is_missing(archive, program)

    place_units(program, tmp_path)
    assert ingest(archive, path) == ("improved", program.id, "")
    assert_answers(archive, program, EXPECTED)


@pytest.mark.parametrize("compiler, version", [("gcc", 4), ("clang-22", 5)])
@pytest.mark.parametrize("stale", [False, True], ids=["absent", "stale"])
def test_missing_package(archive, tmp_path, compiler, version, stale):
    program = built(compiler, version)
    path = put(program.path, tmp_path / "prog")
    if stale:
        pack(built(compiler, version, "-Dcheck=other"), tmp_path / "prog.dwp")
    messages = ingest(archive, path).messages
    assert all(name in messages for name in ("left.dwo", "right.dwo", "prog.dwp"))
    assert_right_unit_is_missing(archive, program)

    assert ingest(archive, pack(program, tmp_path / "prog.dwp")).status == "companion"
    assert ingest(archive, path) == ("improved", program.id, "")
    assert_answers(archive, program, EXPECTED)
