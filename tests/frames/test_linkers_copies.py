"""Code that several units or functions claim: COMDAT copies, and identical code that was folded."""

import pytest
from support.frames import CLANG, Program, bare, each_compiler, each_linker

COPIES = {
    "one.o": {1: ["shared.h:0x5eed0001", "shared.h:step(); /* first"],
              2: ["shared.h:0x5eed0002; /* first"]},
    "two.o": {1: ["shared.h:0x5eed0001", "shared.h:step(); /* second"],
              2: ["shared.h:0x5eed0002; /* second"]},
}
CALLERS = {3: ["one.cc:0x5eed0003"], 4: ["two.cc:0x5eed0004"]}


def comdat(directory, compiler, linker, flags):
    """`flags` gives each object's, in the order of the link."""
    program = Program("linkers/comdat", directory)
    for name, more in flags.items():
        program.run(compiler, "-fPIE", *more.split(), "-c", name.replace(".o", ".cc"))
        assert " W _Z6sharedv" in program.run("nm", name)
    return program.link(compiler, "-pie", *flags, linker=linker).ingest()


@each_compiler
@each_linker
@pytest.mark.parametrize("flags", [
    {"one.o": "-O2 -g", "two.o": "-O2 -g"},
    {"two.o": "-O2 -g", "one.o": "-O2 -gdwarf-4"},
    {"one.o": "-O2 -gdwarf-4", "two.o": "-O0 -gdwarf-4 -DLONGER"},
    {"two.o": "-O0 -g -DLONGER", "one.o": "-O2 -g"},
    {"one.o": "-O2 -g1", "two.o": "-O2 -g"},
], ids=["same-size", "same-size-reversed", "longer-dropped", "longer-kept", "minimal-kept"])
def test_the_comdat_copy_that_was_kept_answers(tmp_path, compiler, linker, flags):
    program = comdat(tmp_path, compiler, linker, flags)
    program.assert_stacks(COPIES[next(iter(flags))] | CALLERS)
    program.assert_consistent()


@each_compiler
@each_linker
def test_a_kept_copy_without_debug_info_takes_no_lines_from_a_different_one(tmp_path, compiler, linker):
    program = comdat(tmp_path, compiler, linker, {"one.o": "-O2", "two.o": "-O0 -g -DLONGER"})
    assert program.at_mark(1) == program.at_mark(2) == [("shared()", None, None)]
    assert program.at_mark(3) == [("main", None, None)]
    program.assert_stacks({4: CALLERS[4]})


COLOURS = {"red": "main.c", "blue": "main.c", "green": "other.c"}
TREES = {"willow": "main.c", "ash": "main.c", "cedar": "other.c"}


def folded(directory, compiler, linker, *arguments):
    program = Program("linkers/folded", directory)
    program.link(compiler, "-O2", "-ffunction-sections", "-Wl,--icf=all",
                 *["-fno-ipa-icf"] * (compiler == "gcc"), *arguments, linker=linker)
    assert all(len(addresses) == 1 for addresses in program.marks.values())
    return program.ingest()


def assert_one_colour(program):
    name = bare(program.at_mark(1)[0][0])
    file = COLOURS[name]
    program.assert_stacks({1: [f"{file}:{name} 1"], 2: [f"{file}:{name} 2", f"{file}:{name}_step();"],
                           3: [f"{file}:{name} 3"], 4: ["main.c:0x5eed0004"]})


@each_compiler
@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("flags", ["-gdwarf-4 main.c other.c", "-gdwarf-5 other.c main.c",
                                   "-g -x c++ main.c other.c"])
def test_folded_functions_answer_as_one_of_them(tmp_path, compiler, linker, flags):
    program = folded(tmp_path, compiler, linker, *flags.split())
    assert_one_colour(program)
    name = bare(program.at_mark(5)[0][0])
    program.assert_stacks({5: [f"{TREES[name]}:{name} 5"]})
    program.assert_consistent()


@pytest.mark.parametrize("compiler, level", [("gcc", "-g1"), (CLANG, "-gmlt")])
@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("sources", ["main.c other.c", "other.c main.c", "-x c++ main.c other.c"])
def test_folded_functions_with_minimal_debug_info(tmp_path, compiler, level, linker, sources):
    program = folded(tmp_path, compiler, linker, level, *sources.split())
    assert bare(program.at_mark(1)[0][0]) in COLOURS and bare(program.at_mark(5)[0][0]) in TREES
    program.assert_consistent()


@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("level", ["-g", "-gmlt"])
def test_folded_into_a_function_without_debug_info(tmp_path, linker, level):
    Program("linkers/folded", tmp_path).run(CLANG, "-O2", "-ffunction-sections", "-c", "other.c")
    program = folded(tmp_path, CLANG, linker, level, "other.o", "main.c")
    assert program.at_mark(1)[0][0] in COLOURS and program.at_mark(5)[0][0] in TREES
    program.assert_consistent()


@each_compiler
@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("level", ["-g", "-g1"])
def test_folded_functions_of_which_only_one_has_an_inlined_call(tmp_path, compiler, linker, level):
    program = folded(tmp_path, compiler, linker, level, "unlike.c")
    assert program.at_mark(1)[0][0] in ("direct", "composed")
    program.assert_consistent()


@each_compiler
@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("level", ["-g", "-g1"])
def test_a_folded_function_takes_no_mangled_name_from_another(tmp_path, compiler, linker, level):
    program = folded(tmp_path, compiler, linker, level, "private.cc")
    assert program.at_mark(1)[0][0] in ("red", "red()", "blue", "blue()")
    assert program.at_mark(2) in [[program.place(name, "private.cc", f"/* {space}")]
                                  for space in ("zebra", "mole", "alpaca")
                                  for name in ("run", f"(anonymous namespace)::{space}::run()")]
    program.assert_consistent()


def test_functions_that_gcc_itself_merged(tmp_path):
    program = Program("linkers/folded", tmp_path)
    program.link("gcc", "-Os", "-g", "-flto", "main.c", "other.c").ingest()
    assert len(program.marks[1]) == 1
    assert_one_colour(program)
    program.assert_consistent()
