"""sym_lines(): the line map of a range, and file:line to addresses. The source and llvm-symbolizer give
the answers."""

import os
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.reverse import (BIG, ask, big, check_any_where, kernel, library, peer_frames,
                             rows_and_loaded_share, shapes, signed, straddling, symbol_table, two_layers)
from support.sql import chain, chain_without_lines
from support.common import CHAIN, line_of, symbols

PROGRAMS = {"gcc": chain, "clang": lambda: chain(compiler="clang-22"), "-O0": lambda: chain("-O0"),
            "C++": shapes, "clang C++": lambda: shapes("clang-22"), "kernel": kernel,
            "around 2^63": straddling, "two layers": two_layers}
each_program = pytest.mark.parametrize("make", PROGRAMS.values(), ids=PROGRAMS)


def by_byte(rows):
    """Rows that begin with a range, as what each byte has. No two may share a byte."""
    pairs = [(address, tuple(rest)) for start, end, *rest in rows
             for address in range(start % 2**64, end % 2**64)]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@each_program
def test_every_byte_has_the_line_that_llvm_gives(make):
    program = make()
    got = by_byte(ask(program, "SELECT start_addr, end_addr, file, line, ifnull(col, 0), discriminator,"
                               " inlined FROM sym_lines(:id)"))
    wanted = {address: (*frames[0][1:5], len(frames) > 1)
              for address, frames in peer_frames(program.binary).items()}
    assert len(wanted) > 100
    assert {address: got.get(address) for address in wanted} == wanted


@each_program
def test_rows_are_what_symbolize_gives(make):
    program = make()
    columns = "function, linkage_name, file, line, col, discriminator, inlined, decl_line"
    rows = ask(program, f"SELECT start_addr, end_addr, {columns} FROM sym_lines(:id)")
    assert all(start % 2**64 < end % 2**64 for start, end, *_ in rows)
    got = by_byte(rows)
    around = range(min(got) - 64, max(got) + 64)
    frames = ask(program, f"SELECT value, {columns} FROM json_each(:all), symbolize(:id, value)"
                 " WHERE depth = 0", all=str([signed(address) for address in around]))
    assert got == {address % 2**64: tuple(rest) for address, *rest in frames}
    assert list(got) == sorted(got)


@pytest.mark.parametrize("make", [chain, kernel, straddling, two_layers])
def test_from_file_and_line_to_addresses(make):
    program, starts = make(), symbols(make().binary)
    for mark, stacks in CHAIN.items():
        function, file, line = stacks[0][0]
        rows = ask(program, "SELECT start_addr, end_addr, function, inlined, function_addr"
                            " FROM sym_lines(:id) WHERE file LIKE '%/' || :file AND line = :line",
                   file=file, line=line)
        got = by_byte(rows)
        assert {got[address] for address in program.marks[mark]} == {
            (function, len(stack) > 1, signed(starts[stack[-1][0]])) for stack in stacks}
        others = {address for other in CHAIN if other != mark for address in program.marks[other]}
        assert not others & got.keys()


@pytest.mark.parametrize("make", [chain, kernel, straddling])
@given(st.integers(-20, 200), st.integers(-20, 200), st.sampled_from([signed, hex]))
def test_a_range_is_cut_to_its_bounds(make, low, high, spell):
    program = make()
    whole = by_byte(ask(program, "SELECT start_addr, end_addr, function, line FROM sym_lines(:id)"))
    low, high = program.marks[3][0] + low, program.marks[3][0] + high
    part = ask(program, "SELECT start_addr, end_addr, function, line FROM sym_lines(:id, :low, :high)",
               low=spell(low), high=spell(high))
    assert by_byte(part) == {address: row for address, row in whole.items() if low <= address < high}
    assert all(start != end for start, end, *_ in part)


def test_the_lines_of_a_function_found_by_name():
    rows = ask(library(), """
        SELECT s.addr, l.file, max(l.line), sum(l.end_addr - l.start_addr)
        FROM sym_symbols(:id, 'helper') AS s, sym_lines(:id, s.addr, s.addr + s.size) AS l GROUP BY 1, 2""")
    left, right = sorted(symbol for symbol in symbol_table(library().binary) if symbol.name == "helper")
    assert [(at, os.path.basename(file), line, size) for at, file, line, size in rows] == [
        (symbol.address, source, line_of(f"reverse/{source}", "level++") + 1, symbol.size)
        for symbol, source in [(left, "left.c"), (right, "right.c")]]


def test_code_without_lines_has_its_function():
    program = chain_without_lines()
    [outer] = [symbol for symbol in symbol_table(program.binary) if symbol.name == "outer"]
    start, end = outer.address, outer.address + outer.size
    assert ask(program, "SELECT start_addr, end_addr, file, line, function, inlined"
                        " FROM sym_lines(:id, :start, :end)", start=start, end=end) == [
        (start, end, None, None, "outer", 0)]


def test_both_layers_of_a_build_answer():
    rows = ask(two_layers(), "SELECT DISTINCT function, line IS NULL FROM sym_lines(:id)")
    assert {("outer@plt", True), ("outer", False), ("leaf", False)} <= set(rows)


def test_alternatives_give_each_row_once():
    query = "SELECT start_addr FROM sym_lines(:id) WHERE {} ORDER BY 1"
    parts = ["function = 'leaf'", *(f"start_addr = {chain().marks[mark][0]}" for mark in (1, 3))]
    assert ask(chain(), query.format(" OR ".join(parts))) == [
        (address,) for address in sorted(chain().marks[1] + chain().marks[3])]


def test_unknown_and_bad_arguments():
    data = symbols(chain().binary)["sink"]
    for arguments in "'0badf00d'", "NULL", ":id, NULL, 99999", ":id, 0, NULL", f":id, {data}, {data + 4}":
        assert ask(chain(), f"SELECT * FROM sym_lines({arguments})") == []
    for call, message in [("sym_lines", "sym_lines"), ("sym_lines('main')", "build id"),
                          ("sym_lines(:id, '1000', 5000)", "0x"), ("sym_lines(:id, 0, 1.5)", "REAL")]:
        with pytest.raises(sqlite3.OperationalError, match=message):
            ask(chain(), f"SELECT * FROM {call}")


@pytest.mark.parametrize("make", [shapes, straddling, two_layers])
@settings(max_examples=100)
@given(st.data())
def test_any_where_gives_the_rows_of_a_scan(make, data):
    check_any_where(data, make, "sym_lines", ("start_addr", "end_addr", "file", "line", "function"))


@pytest.mark.parametrize("source", [
    "(:id, :start + 24691, :start + 24692)", "(:id) WHERE start_addr = :start + 24691",
    "(:id) WHERE start_addr <= :start + 24691 AND end_addr > :start + 24691",
    "(:id) WHERE start_addr >= :start + 24691 AND end_addr <= :start + 24692",
    "(:id) WHERE file LIKE '%part123.cc' AND line = 24692",
    "(:id) WHERE function = 'big::step12345()'"])
def test_addresses_files_and_names_use_an_index(source):
    rows, share = rows_and_loaded_share("sym_lines.function", f"SELECT function, line FROM sym_lines{source}")
    assert rows == [("big::step12345()", 24692)]
    assert share < 0.25


def test_a_map_of_many_blocks():
    assert ask(big(), "SELECT start_addr, end_addr, line, inlined FROM sym_lines(:id)") == [
        (big().start + i, big().start + i + 1, i + 1, i % 2) for i in range(2 * BIG)]
