"""Names and lines in C, C++, Rust, Fortran, Ada and assembly, with full and with minimal debug info."""

import re

import pytest
from support.frames import CLANG, Program, each_compiler
from support.common import CHAIN, RUSTC, assert_marks

LEVELS = [("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("gcc", "-g1"),
          (CLANG, "-gdwarf-4"), (CLANG, "-gdwarf-5"), (CLANG, "-gmlt")]


@pytest.fixture
def program(tmp_path):
    return Program("languages", tmp_path)


def assert_frames(program, source, expected):
    """`expected` gives each mark's function and then, for each caller, its name and the text of the call."""
    def stack(mark, function, *callers):
        return [program.place(function, source, f"5eed{mark:04x}"),
                *(program.place(name, source, text) for name, text in callers)]

    assert ({mark: program.at_mark(mark) for mark in expected} ==
            {mark: stack(mark, *frames) for mark, frames in expected.items()})


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-g1"), ("gcc", "-gdwarf-4 -g1"), (CLANG, "-gmlt"), (CLANG, "-gdwarf-4 -gmlt"),
    (CLANG, "-gmlt -fdebug-info-for-profiling")])
def test_c_with_minimal_debug_info_keeps_its_inline_frames(tmp_path, compiler, flags):
    program = Program("chain", tmp_path).link(compiler, "-O2", *flags.split(), "main.c", "second.c").ingest()
    assert "DW_TAG_volatile_type" not in program.dump()
    assert_marks(program.connection, program.id, program.marks, CHAIN)
    program.assert_consistent()


def test_a_line_table_without_a_unit_leaves_the_names_of_symbols(program):
    program.link(CLANG, "-O2", "-gline-directives-only", "embedded.c").ingest()
    assert ".debug_line" in program.sections() and "DW_TAG_compile_unit" not in program.dump()
    assert program.at_mark(1) + program.at_mark(3) == [("before", None, None), ("main", None, None)]


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g", "-O2 -gdwarf-4", "-O2 -g1", "-O2 -g -flto"])
def test_nested_c_functions_are_not_inline_frames(program, flags):
    program.link("gcc", *flags.split(), "nested.c").ingest()
    assert [name for name in program.symbols if name.startswith("grandchild.")]
    assert_frames(program, "nested.c", {1: ["step", ("child", "step();")], 2: ["grandchild"], 3: ["child"],
                                        4: ["main"]})


@pytest.mark.parametrize("optimize", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler, level", LEVELS)
def test_cxx_methods_lambdas_and_local_classes(program, compiler, level, optimize):
    program.link(compiler, optimize, level, "scopes.cc").ingest()

    def holder(mark):
        """The symbol around a mark, as c++filt spells it."""
        (address,) = program.marks[mark]
        name = next(name for name, (start, size) in program.symbols.items() if 0 <= address - start < size)
        return program.run("c++filt", name).strip()

    assert "operator()" in holder(4)
    put = "put" if level == "-gmlt" else "shop::Box<int>::put(int)"
    assert_frames(program, "scopes.cc", {
        1: [put, ("shop::Till::Till()", "put(1)")], 2: ["(anonymous namespace)::hidden()"],
        3: ["host()::Local::run()"], 4: [holder(4)]})


@pytest.mark.parametrize("debuginfo", [1, 2])
@pytest.mark.parametrize("mangling, prefix", [("legacy", "_ZN"), ("v0", "_R")])
def test_rust_generics_and_closures(program, mangling, prefix, debuginfo):
    program.run(RUSTC, "--edition=2021", "--crate-name=demo", "--crate-type=lib", "--emit=obj",
                "-O", f"-Cdebuginfo={debuginfo}", "-Ccodegen-units=1",
                *["-Csymbol-mangling-version=v0"] * (mangling == "v0"), "lib.rs", "-o", "lib.o")
    program.link("gcc", "-shared", "-nostdlib", "lib.o").ingest()
    assert [name for name in program.symbols if name.startswith(prefix) and "3run" in name]
    bump, closure, apply = {
        "legacy": ("demo::meter::Gauge::bump", "demo::meter::run::{{closure}}", "demo::meter::apply"),
        "v0": ("<demo::meter::Gauge>::bump", "demo::meter::run::{closure#0}",
               "demo::meter::apply::<demo::meter::run::{closure#0}>")}[mangling]
    callers = [(apply, "in apply"), ("demo::meter::run", "apply(||")]
    assert_frames(program, "lib.rs", {1: [bump, (closure, "g.bump()"), *callers], 2: [closure, *callers],
                                      3: ["demo::meter::run"], 4: ["entry"]})


@pytest.mark.parametrize("level", ["-gdwarf-4", "-gdwarf-5", "-g1"])
def test_fortran_modules_and_contained_procedures(program, level):
    program.link("gfortran", "-O0", level, "weather.f90").ingest()
    assert "DW_LANG_Fortran" in program.dump()
    assert_frames(program, "weather.f90", {1: ["__weather_MOD_sample"], 2: ["__weather_MOD_forecast"],
                                           3: ["refine"], 4: ["legacy_"], 5: ["report"]})


def test_fortran_inline_frames(program):
    program.link("gfortran", "-O2", "-g", "weather.f90").ingest()
    assert not [name for name in program.symbols if "refine" in name]
    assert_frames(program, "weather.f90", {3: ["refine", ("__weather_MOD_forecast", "call refine")]})


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -gdwarf-4", "-O2 -g", "-O2 -g1"])
def test_ada_packages_overloads_and_nested_procedures(program, flags):
    program.run("gcc", "-c", "-fPIC", *flags.split(), "valves.adb")
    program.link("gcc", "-shared", "-nostdlib", "valves.o").ingest()
    assert "DW_LANG_Ada" in program.dump()
    assert_frames(program, "valves.adb", {
        1: ["valves__step", ("valves__open", "from Open")], 2: ["valves__open__check"], 3: ["valves__open"],
        4: ["valves__open__2"]})


@each_compiler
@pytest.mark.parametrize("version", [4, 5])
def test_assembly_takes_names_from_symbols_and_lines_from_the_assembler(program, compiler, version):
    program.link(compiler, f"-gdwarf-{version}", "-shared", "-nostdlib", "copy.S").ingest()
    assert "DW_LANG_Mips_Assembler" in program.dump()
    assert not re.search(r'DW_TAG_subprogram\n.*"bare"\)\n(.+\n)*.*high_pc', program.dump())
    assert_frames(program, "copy.S", {1: ["sized"], 2: ["sized"], 3: ["bare"], 4: ["elsewhere"]})


@each_compiler
def test_functions_made_by_an_assembler_macro(program, compiler):
    program.link(compiler, "-g", "-shared", "-nostdlib", "macros.S").ingest()
    assert_frames(program, "macros.S", {1: ["on_read"], 2: ["on_write"]})


@pytest.mark.parametrize("level", ["-g", "-g1"])
def test_assembly_between_c_functions_takes_no_line_from_them(program, level):
    program.link("gcc", "-O0", level, "embedded.c").ingest()
    assert program.marks[1] < program.marks[2] < program.marks[3]
    assert program.at_mark(2) == [("raw", None, None)]
    assert_frames(program, "embedded.c", {1: ["before"], 3: ["main"]})
