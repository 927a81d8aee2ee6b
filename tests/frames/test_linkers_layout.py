"""Functions in several pieces or from several units, odd line tables, and symbols without DWARF."""

import re

import pytest
from support.frames import CLANG, Program, each_compiler, each_linker, owners
from support.common import CHAIN, assert_marks


def line_rows(program):
    """(address, line, file number, ends a sequence) in the order of the line programs."""
    rows = re.findall(r"^0x(\w{16}) +(\d+) +\d+ +(\d+) (.*)", program.dump("--debug-line"), re.M)
    return [(int(address, 16), int(line), int(file), "end_sequence" in rest)
            for address, line, file, rest in rows]


@each_linker
@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("gcc", "-g1 -ffunction-sections"),
    (CLANG, "-gdwarf-4 -fbasic-block-sections=all"), (CLANG, "-gdwarf-5 -fbasic-block-sections=all"),
    (CLANG, "-gmlt -fbasic-block-sections=all")])
def test_each_part_of_a_split_function_has_its_name(tmp_path, compiler, flags, linker):
    program = Program("linkers/split", tmp_path)
    program.link(compiler, "-O2", *flags.split(), "main.c", linker=linker).ingest()
    start, size = program.symbols["parse"]
    assert not start <= program.marks[3][0] < start + size
    program.assert_stacks({
        1: ["main.c:0x5eed0001"], 2: ["main.c:0x5eed0002", "main.c:check(v)"],
        3: ["main.c:0x5eed0003", "main.c:check(v)"], 4: ["main.c:0x5eed0004"], 5: ["main.c:0x5eed0005"]})
    assert program.at_mark(3)[-1][0] == "parse"
    program.assert_consistent()


@each_linker
@pytest.mark.parametrize("level", ["-g", "-g1"])
def test_a_cold_part_that_opens_with_a_landing_pad(tmp_path, linker, level):
    program = Program("linkers/split", tmp_path).link("g++", "-O2", level, "pads.cc", linker=linker).ingest()
    started = {address for address, _, _, ends in line_rows(program) if not ends}
    cold = {name: program.symbols[f"_Z{len(name)}{name}v.cold"][0] for name in ("first", "second")}
    assert set(cold.values()) - started
    for name, address in cold.items():
        function, _, line = program.frames(address)[-1]
        assert function == f"{name}()"
        assert line is None or owners("linkers/split/pads.cc")[line] == name
    program.assert_consistent()


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler, linker, flags", [
    ("gcc", "bfd", "-flto"), ("gcc", "gold", "-flto"), ("gcc", "bfd", "-flto -flto-partition=max"),
    (CLANG, "lld", "-flto"), (CLANG, "lld", "-flto=thin")])
def test_calls_inlined_across_units(tmp_path, compiler, linker, flags, version):
    program = Program("linkers/lto", tmp_path)
    program.link(compiler, "-O2", f"-gdwarf-{version}", "-ffunction-sections", "-Wl,--gc-sections",
                 *flags.split(), "main.c", "relay.c", "store.c", linker=linker).ingest()
    assert "relay" not in program.symbols and "store" not in program.symbols
    program.assert_stacks({
        1: ["main.c:0x5eed0001"], 2: ["store.c:0x5eed0002", "relay.c:from relay", "main.c:from outer"],
        3: ["relay.c:0x5eed0003", "main.c:from outer"], 4: ["main.c:0x5eed0004"]})
    program.assert_consistent()


@pytest.mark.parametrize("compilers", [(CLANG, CLANG), ("gcc", CLANG), (CLANG, "gcc")], ids="+".join)
def test_missing_and_partial_aranges(tmp_path, compilers):
    program = Program("chain", tmp_path)
    for compiler, source in zip(compilers, ["main.c", "second.c"]):
        program.run(compiler, "-O2", "-g", "-c", source)
    program.link("gcc", "main.o", "second.o").ingest()
    assert program.dump("--debug-aranges").count("Address Range Header") == compilers.count("gcc")
    assert_marks(program.connection, program.id, program.marks, CHAIN)


@each_linker
def test_the_last_of_several_rows_at_an_address_answers(tmp_path, linker):
    program = Program("linkers/rows", tmp_path)
    program.link("gcc", "-Os", "-g", "-ffunction-sections", "stacked.c", linker=linker).ingest()
    rows = line_rows(program)
    assert len({line for address, line, _, ends in rows if address == program.marks[1][0] and not ends}) > 1
    program.assert_stacks({1: ["stacked.c:0x5eed0001", "stacked.c:inner();", "stacked.c:wrapper();"],
                           2: ["stacked.c:0x5eed0002"], 3: ["stacked.c:0x5eed0003"]})
    program.assert_consistent()


@each_compiler
def test_a_sequence_that_ends_where_the_next_begins(tmp_path, compiler):
    program = Program("linkers/rows", tmp_path)
    program.link(compiler, "-Os", "-g", "-ffunction-sections", "-falign-functions=1", "stacked.c").ingest()
    border = program.symbols["next"][0]
    assert {ends for address, _, _, ends in line_rows(program) if address == border} == {True, False}
    assert program.frames(border - 1) == program.stack("stacked.c:first returns")
    assert program.frames(border)[-1][0] == "next"
    program.assert_consistent()


def test_line_zero_is_no_line_rather_than_the_one_before(tmp_path):
    program = Program("linkers/rows", tmp_path).link(CLANG, "-Os", "-g", "merged.c").ingest()
    (call,) = re.findall(r"(\w+):.*call.*<report>", program.run("objdump", "-d", "prog"))
    assert [line for address, line, _, _ in line_rows(program) if address <= int(call, 16)][-1] == 0
    assert program.frames(int(call, 16)) == [("choose", "merged.c", None),
                                             *program.stack("merged.c:choose(sink)")]


@pytest.mark.parametrize("compiler, flags, first_file", [
    (CLANG, "-O2", 0), (CLANG, "-O2 -gembed-source", 0), ("gcc", "-O0", 1)])
def test_dwarf_5_counts_files_from_zero(tmp_path, compiler, flags, first_file):
    program = Program("linkers/rows", tmp_path)
    program.link(compiler, "-gdwarf-5", *flags.split(), "files.c").ingest()
    assert min(file for _, _, file, _ in line_rows(program)) == first_file
    program.assert_stacks({1: ["first.h:0x5eed0001"], 2: ["first.h:0x5eed0002", "files.c:header_step"],
                           3: ["files.c:0x5eed0003"]})
    assert program.at_mark(4) == [("main", "grammar.y", 700)]


def aliases(directory, linker, level):
    program = Program("linkers/symbols", directory)
    program.link("gcc", "-O2", level, "-fPIC", "-shared", "-nostdlib", "-Wl,--version-script=aliases.map",
                 "aliases.c", linker=linker).ingest()
    at = {re.sub("@.*", "", name): address for name, (address, _) in program.symbols.items()}
    assert at["aaa_open"] == at["real_open"] == at["zzz_open"] and at["copy"] == at["pick_copy"]
    return program


@each_linker
def test_of_aliases_dwarf_names_the_one_that_was_written(tmp_path, linker):
    aliases(tmp_path, linker, "-g").assert_stacks({n: [f"aliases.c:0x5eed000{n}"] for n in (1, 2, 3, 4)})


@each_linker
def test_without_dwarf_a_strong_alias_answers(tmp_path, linker):
    program = aliases(tmp_path, linker, "-g0")
    names = {1: {"real_open", "aaa_open"}, 2: {"fetch_v1", "fetch"}, 3: {"plain_copy"},
             4: {"pick_copy", "copy"}}
    for mark, right in names.items():
        assert program.at_mark(mark) in [[(name, None, None)] for name in right]


@each_compiler
@each_linker
def test_symbols_with_and_without_sizes(tmp_path, compiler, linker):
    program = Program("linkers/symbols", tmp_path)
    program.link(compiler, "-shared", "-nostdlib", "sizes.s", linker=linker).ingest()
    assert program.symbols["unsized"][1] == program.symbols["last_label"][1] == 0
    assert program.symbols["region_start"][0] == program.symbols["sized"][0]
    names = {1: ["sized"], 2: [], 3: ["unsized"], 4: ["entry_two"], 5: ["enclosing"], 6: ["last_label"]}
    assert {mark: [frame[0] for frame in program.at_mark(mark)] for mark in names} == names
    start, size, _ = program.sections()[".text"]
    assert program.frames(start + size - 1) == [("last_label", None, None)]
    assert program.frames(start + size) == program.frames(program.sections()[".rodata"][0]) == []
