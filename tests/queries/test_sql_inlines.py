"""sym_inlines(): every place where a function was inlined. The source, llvm-dwarfdump and llvm-symbolizer
give the answers."""

import os
import re
import sqlite3
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.reverse import (BIG, ask, big, check_any_where, garden, kernel, peer_frames,
                             rows_and_loaded_share, shapes, straddling, two_layers)
from support.sql import chain, chain_without_lines
from support.common import line_of, run

PROGRAMS = {"gcc": chain, "clang": lambda: chain(compiler="clang-22"), "C++": shapes,
            "clang C++": lambda: shapes("clang-22"), "Rust": lambda: garden("v0"), "kernel": kernel,
            "around 2^63": straddling, "two layers": two_layers}
each_program = pytest.mark.parametrize("make", PROGRAMS.values(), ids=PROGRAMS)


def span(start, end):
    return range(start % 2**64, end % 2**64)


@each_program
def test_every_byte_has_the_inlined_calls_that_llvm_gives(make):
    program = make()
    rows = ask(program, "SELECT start_addr, end_addr, level, linkage_name, call_file, call_line,"
                        " ifnull(call_col, 0) FROM sym_inlines(:id)")
    frames = peer_frames(program.binary)
    got = [(address, *rest) for start, end, *rest in rows for address in span(start, end)
           if address in frames]
    wanted = [(address, len(stack) - 1 - i, callee.linkage_name, caller.file, caller.line, caller.col)
              for address, stack in frames.items()
              for i, (callee, caller) in enumerate(zip(stack, stack[1:]))]
    assert wanted and sorted(got) == sorted(wanted)


@each_program
def test_a_place_is_one_inlined_call_of_dwarfs(make):
    program, places = make(), defaultdict(list)
    for place, start, end in ask(program, "SELECT place, start_addr, end_addr FROM sym_inlines(:id)"):
        places[place] += span(start, end)
    calls = []
    for die in run("llvm-dwarfdump-22", program.binary).stdout.split("\n\n"):
        ranges = re.findall(r"\[(0x\w+), (0x\w+)\)|low_pc\s+\((\w+)\)\s+DW_AT_high_pc\s+\((\w+)\)", die)
        if "DW_TAG_inlined_subroutine" in die:
            calls.append(sorted(address for each in ranges
                                for address in range(*(int(bound, 16) for bound in each if bound))))
    assert places and sorted(map(sorted, places.values())) == sorted(filter(None, calls))


@pytest.mark.parametrize("make", [chain, kernel, two_layers])
def test_the_calls_of_the_source(make):
    def calls(name):
        rows = ask(make(), "SELECT DISTINCT place, function, caller, call_file, call_line, outer_function,"
                           " level FROM sym_inlines(:id, :name) ORDER BY outer_function", name=name)
        return [(function, caller, os.path.basename(file), *rest)
                for _, function, caller, file, *rest in rows]
    in_middle = "leaf", "middle", "chain.h", line_of("chain/chain.h", "leaf();")
    assert calls("leaf") == [(*in_middle, "outer", 2), (*in_middle, "second", 3)]
    assert calls("middle") == [
        ("middle", "outer", "main.c", line_of("chain/main.c", "from outer"), "outer", 1),
        ("middle", "local_step", "second.c", line_of("chain/second.c", "from local_step"), "second", 2)]
    assert calls("outer") == calls("none") == []


def inlined_into(program, name):
    query = "SELECT DISTINCT function, outer_function FROM sym_inlines(:id, :name) ORDER BY 1, 2"
    return ask(program, query, name=name)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_cpp_names_in_every_spelling(compiler):
    touch = [("geo::Shape::touch() const", f"geo::Shape::area({types}) const") for types in ("", "int")]
    poke = [(f"void geo::poke<{kind}>({kind})", "with_lambda(int)") for kind in ("double", "int")]
    add = [("geo::Shape::operator+=(int)", "geo::Shape::operator()(int)")]
    expected = {"touch": touch, "Shape::touch": touch, "geo::Shape::touch": touch, touch[0][0]: touch,
                "_ZNK3geo5Shape5touchEv": touch, "poke": poke, "geo::poke": poke, "geo::poke<int>": poke[1:],
                poke[0][0]: poke[:1], "operator+=": add, "operator+": [], "Crate::touch": [], "": []}
    assert {name: inlined_into(shapes(compiler), name) for name in expected} == expected


@pytest.mark.parametrize("mangling", ["legacy", "v0"])
def test_rust_names(mangling):
    for name in "prune", "garden::beds::prune":
        assert inlined_into(garden(mangling), name) == [
            ("garden::beds::prune", "<garden::beds::Rose as garden::beds::Grow>::grow")]


@each_program
def test_a_name_gives_its_part_of_the_whole_list(make):
    everything = ask(make(), "SELECT linkage_name, * FROM sym_inlines(:id)")
    for name in {row[0] for row in everything}:
        rows = ask(make(), "SELECT linkage_name, * FROM sym_inlines(:id, :name)", name=name)
        assert sorted(rows, key=str) == sorted((row for row in everything if row[0] == name), key=str)


def test_joins_and_alternatives():
    program = chain()
    assert ask(program, """
        SELECT value, count(DISTINCT place) FROM sym_builds, json_each('["leaf", "local_step", "main"]')
        LEFT JOIN sym_inlines(build_id, value) GROUP BY 1""") == [("leaf", 2), ("local_step", 1), ("main", 0)]
    assert ask(program, """
        SELECT function FROM sym_inlines(:id) WHERE function = 'leaf' OR linkage_name = 'leaf'
        OR start_addr <= :at AND :at < end_addr ORDER BY 1""", at=program.marks[5][0]) == [
        ("leaf",), ("leaf",), ("local_step",)]


def test_unknown_and_bad_arguments():
    assert ask(chain_without_lines(), "SELECT * FROM sym_inlines(:id)") == []
    for arguments in "'0badf00d'", "NULL", ":id, NULL":
        assert ask(chain(), f"SELECT * FROM sym_inlines({arguments})") == []
    for call, message in ("sym_inlines", "sym_inlines"), ("sym_inlines('leaf')", "build id"):
        with pytest.raises(sqlite3.OperationalError, match=message):
            ask(chain(), f"SELECT * FROM {call}")


@pytest.mark.parametrize("make", [shapes, straddling, two_layers])
@settings(max_examples=100)
@given(st.data())
def test_any_where_gives_the_rows_of_a_scan(make, data):
    check_any_where(data, make, "sym_inlines", ("start_addr", "end_addr", "function", "linkage_name"))


@pytest.mark.parametrize("source", [
    "(:id, 'step12345')", "(:id, 'big::step12345()')", "(:id, '_ZN3big9step12345Ev')",
    "(:id) WHERE function = 'big::step12345()'", "(:id) WHERE linkage_name = '_ZN3big9step12345Ev'",
    "(:id) WHERE start_addr <= :start + 24691 AND end_addr > :start + 24691"])
def test_names_and_addresses_use_an_index(source):
    rows, share = rows_and_loaded_share("sym_inlines.function",
                                        f"SELECT start_addr, caller, call_line FROM sym_inlines{source}")
    assert rows == [(big().start + 24691, "big::fn12345()", 24691)]
    assert share < 0.25


def test_a_list_of_many_blocks():
    rows = ask(big(), "SELECT start_addr, end_addr, function, place FROM sym_inlines(:id) ORDER BY 1")
    assert [row[:3] for row in rows] == [
        (big().start + 2 * i + 1, big().start + 2 * i + 2, f"big::step{i:05}()") for i in range(BIG)]
    assert len({row[3] for row in rows}) == BIG
