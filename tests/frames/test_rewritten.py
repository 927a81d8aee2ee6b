"""Binaries that a tool has changed after the compiler, and linkers' rarer ways."""

import re

import pytest
from support.common import CHAIN, assert_marks, connect, frames, symlite
from support.frames import Program

ID = "5eed" * 10


def test_bolt_s_folding_keeps_a_name_with_its_own_line(tmp_path):
    program = Program("rewritten", tmp_path)
    program.link("gcc", "-O2", "-gdwarf-4", "-fno-ipa-icf", "-Wl,-q", "twins.c")
    program.run("llvm-bolt-22", "prog", "-o", "bolted", "-update-debug-sections", "-icf=all")
    (tmp_path / "bolted").replace(program.binary)
    program.ingest()
    for mark, first, second in (1, "late", "early"), (2, "third", "fourth"):
        start, size = program.symbols[first]
        assert program.symbols[second][0] == start
        (address,) = [at for at in program.marks[mark] if 0 <= at - start < size]
        ((function, _, line),) = program.frames(address)
        assert function in (first, second) and line
    program.assert_consistent()


@pytest.mark.parametrize("stripping", ["--strip-all", "--strip-debug"])
def test_a_library_that_was_moved_after_its_debug_file_was_split_off(tmp_path, stripping):
    """As prelink does it, though here by linking twice."""
    program = Program("chain", tmp_path)
    program.run("gcc", "-O2", "-g", "-fPIC", "-c", "main.c", "second.c")
    for name, base in ("before", 0), ("prog", 0x4200000000):
        program.run("gcc", "-shared", "-nostdlib", f"-Wl,--build-id=0x{ID},-Ttext-segment={base:#x}",
                    "main.o",
                    "second.o", "-o", name)
    program.run("objcopy", "--only-keep-debug", "before", "prog.debug")
    program.run("objcopy", stripping, "--add-gnu-debuglink=prog.debug", "prog")
    for inputs in ["prog"], ["prog.debug", "prog"]:
        archive = tmp_path / f"{len(inputs)}.db"
        symlite("ingest", archive, *inputs, cwd=tmp_path)
        connection = connect(archive)
        assert_marks(connection, ID, program.marks, CHAIN)
        assert frames(connection, ID, program.marks[3][0] - 0x4200000000) == []


@pytest.mark.parametrize("distance", [0, 4])
def test_a_tombstone_inside_live_code(tmp_path, distance):
    program = Program("chain", tmp_path)
    (tmp_path / "gone.c").write_text("volatile int x;\nvoid dead(void)\n{\n" + "x++;\n" * 9
                                     + "}\nvoid kept(void) {}")
    program.run("gcc", "-O1", "-g", "-ffunction-sections", "-c", "gone.c")
    program.run("gcc", "-O2", "-c", "main.c", "second.c")
    flags = ["main.o", "second.o", "gone.o", "-no-pie", "-Wl,--gc-sections,-u,kept"]
    start, size = program.link("gcc", *flags, linker="lld").symbols["outer"]
    program.link("gcc", *flags, f"-Wl,-z,dead-reloc-in-nonalloc=.debug_*={start + distance:#x}", linker="lld")
    assert ("dead", start + distance) in program.functions()
    program.ingest()
    assert {tuple(program.frames(at)) for at in range(start, start + size)} == {(("outer", None, None),)}


def test_a_debug_file_whose_only_names_are_dynamic(tmp_path):
    program = Program("chain", tmp_path).link("gcc", "-O2", "-fPIC", "-shared", "-s", "main.c", "second.c")
    address = program.marks[3][0]
    program.run("llvm-objcopy-22", "--only-keep-debug", "--set-section-type=.dynsym=11",
                "--set-section-type=.dynstr=3", "prog")
    assert re.search(r"\.text +NOBITS", program.run("readelf", "-SW", "prog"))
    assert program.ingest().frames(address) == [("outer", None, None)]


@pytest.mark.parametrize("names", [("a", "z"), ("z", "a")])
def test_the_smaller_of_two_symbols_with_one_start_shows_through(tmp_path, names):
    program = Program("chain", tmp_path)
    labels = [f".globl {name}; .type {name}, @function; .size {name}, {size}; {name}:\n"
              for name, size in zip(names, (4, 12))]
    (tmp_path / "code.s").write_text("".join(labels) + ".fill 12, 1, 0x90\n")
    start, _ = program.link("gcc", "-shared", "-nostdlib", "code.s").ingest().symbols["a"]
    assert [program.frames(start + at)[0][0] for at in range(12)] == [names[0]] * 4 + [names[1]] * 8
