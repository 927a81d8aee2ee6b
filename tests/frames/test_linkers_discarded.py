"""Debug info of code that the linker dropped never answers for the code that it kept."""

import pytest
from support.frames import CLANG, Program, each_compiler, each_linker, each_script_linker

LIVE = {1: ["main.c:0x5eed0001", "main.c:live_step();"], 2: ["main.c:0x5eed0002"],
        3: ["main.c:0x5eed0003"], 4: ["main.c:0x5eed0004"]}


def collected(directory, compiler, linker, *flags):
    program = Program("linkers/discarded", directory)
    program.run(compiler, "-O1", "-c", "plain.c")
    return program.link(compiler, "-O1", "-g", "-fPIE", "-pie", "-Wl,--gc-sections", *flags, "dead.c",
                        "dead_asm.S", "main.c", "plain.o", linker=linker)


def assert_only_live_code(program):
    assert not [name for name in program.symbols if "dead" in name]
    program.ingest().assert_stacks(LIVE)
    assert program.at_mark(5) == [("plain", None, None)]
    assert program.frames(0) == program.frames(1) == program.frames(2**64 - 1) == []
    program.assert_consistent()


@each_compiler
@each_linker
@pytest.mark.parametrize("version", [4, 5])
def test_functions_left_at_zero_cover_the_live_code(tmp_path, compiler, linker, version):
    program = collected(tmp_path, compiler, linker, f"-gdwarf-{version}", "-ffunction-sections")
    assert f"0x{0:016x}" in program.dump("--name=dead_first")
    assert program.marks[4][0] < 10000
    assert_only_live_code(program)


@pytest.mark.parametrize("compiler, flag", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("gcc", "-g1"), ("gcc", "-gno-as-loc-support"),
    (CLANG, "-gdwarf-4"), (CLANG, "-gdwarf-5"), (CLANG, "-gmlt")])
def test_gold_leaves_functions_at_their_offsets_in_a_dropped_section(tmp_path, compiler, flag):
    program = collected(tmp_path, compiler, "gold", flag)
    start, size, _ = program.sections()[".text"]
    assert [address for name, address in program.functions() if "dead" in name and 0 < address - start < size]
    assert_only_live_code(program)


@each_compiler
@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("tombstone", [1, 0x1000, 0xdead0000, 2**64 - 2, 2**64 - 1], ids=hex)
def test_any_tombstone(tmp_path, compiler, version, tombstone):
    program = collected(tmp_path, compiler, "lld", f"-gdwarf-{version}",
                        f"-Wl,-z,dead-reloc-in-nonalloc=.debug_*={tombstone:#x}")
    assert ("dead_first", tombstone) in program.functions()
    assert_only_live_code(program)


RESET = {1: ["main.c:0x5eed0001"], 2: ["main.c:0x5eed0002", "main.c:clock_on();"]}
TICK = {3: ["main.c:0x5eed0003"], 4: ["main.c:0x5eed0004"]}
DEAD = ["-DDEAD", "-ffunction-sections", "-Wl,--gc-sections"]


def firmware(directory, compiler, linker, *arguments):
    return Program("linkers/firmware", directory).link(
        compiler, "-O1", "-g", "-static", "-nostdlib", "-fno-asynchronous-unwind-tables",
        "-Wl,-T,layout.ld,-e,reset", *arguments, "main.c", linker=linker)


def drop_symbols(program):
    assert program.marks  # objdump needs the symbols to find where instructions start
    program.run("llvm-objcopy-22", "--strip-all", "--keep-section=.debug_*", "--wildcard", "prog")
    assert ".symtab" not in program.sections() and ".debug_info" in program.sections()


@each_compiler
@each_script_linker
@pytest.mark.parametrize("flags", [["-gdwarf-4"], ["-gdwarf-5"], ["-g1"]], ids=" ".join)
def test_real_code_at_zero_under_dead_code(tmp_path, compiler, linker, flags):
    program = firmware(tmp_path, compiler, linker, *DEAD, *flags).ingest()
    assert program.symbols["reset"][0] == 0 and "dead_twin" not in program.symbols
    assert program.dump("--debug-line").count("end_sequence") >= 5
    program.assert_stacks(RESET | TICK)
    program.assert_consistent()


@each_compiler
@pytest.mark.parametrize("tombstone", [1, 4, 2**64 - 1], ids=hex)
def test_real_code_at_zero_with_another_tombstone(tmp_path, compiler, tombstone):
    program = firmware(tmp_path, compiler, "lld", *DEAD,
                       f"-Wl,-z,dead-reloc-in-nonalloc=.debug_*={tombstone:#x}").ingest()
    assert {("reset", 0), ("dead_large", tombstone)} <= set(program.functions())
    program.assert_stacks(RESET | TICK)
    program.assert_consistent()


@each_compiler
@pytest.mark.parametrize("sections", ["-ffunction-sections", "-fno-function-sections"])
def test_real_code_at_zero_alone(tmp_path, compiler, sections):
    program = firmware(tmp_path, compiler, "bfd", sections)
    assert min(program.symbols["reset"][0], program.symbols["tick"][0]) == 0
    program.ingest().assert_stacks(RESET | TICK)


@each_compiler
@each_script_linker
def test_without_symbols_functions_at_zero_give_no_wrong_frame(tmp_path, compiler, linker):
    program = firmware(tmp_path, compiler, linker, *DEAD)
    assert {("reset", 0), ("dead_twin", 0)} <= set(program.functions())
    drop_symbols(program)
    program.ingest().assert_stacks(TICK)
    program.assert_consistent()


@each_compiler
@each_script_linker
@pytest.mark.parametrize("sized", ["-DSIZED", "-USIZED"])
def test_assembly_start_up_code_at_zero_under_dead_code(tmp_path, compiler, linker, sized):
    program = firmware(tmp_path, compiler, linker, *DEAD, sized, "start.S").ingest()
    assert program.symbols["start"][0] == 0 and ("dead_large", 0) in program.functions()
    program.assert_stacks(RESET | TICK)
    program.assert_consistent()
    for mark in 5, 6:
        assert program.at_mark(mark) == [program.place("start", "start.S", f"0x5eed000{mark}")]


@each_compiler
def test_padded_start_up_code_without_a_size_takes_no_dead_lines(tmp_path, compiler):
    program = firmware(tmp_path, compiler, "bfd", *DEAD, "-falign-functions=32", "start.S").ingest()
    assert program.symbols["start"] == (0, 0) and program.symbols["reset"][0] == 32
    assert program.at_mark(5) in ([("start", None, None)], [program.place("start", "start.S", "0x5eed0005")])
    program.assert_consistent()


@each_compiler
@each_script_linker
@pytest.mark.parametrize("level", ["-g", "-g1"])
def test_start_up_code_without_debug_info_takes_no_dead_lines(tmp_path, compiler, linker, level):
    Program("linkers/firmware", tmp_path).run(compiler, "-c", "start.S")
    program = firmware(tmp_path, compiler, linker, *DEAD, level, "start.o").ingest()
    assert program.symbols["start"][0] == 0 and "dead_large" not in program.symbols
    assert program.at_mark(5) == program.at_mark(6) == [("start", None, None)]
    program.assert_stacks(RESET | TICK)
    program.assert_consistent()
