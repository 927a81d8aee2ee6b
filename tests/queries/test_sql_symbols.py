"""sym_symbols(): functions and variables by name and by address. The source and readelf give the answers."""

import os
import re
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.reverse import (BIG, ask, big, check_any_where, garden, kernel, library, rows_and_loaded_share,
                             shapes, signed, straddling, symbol_table, two_layers)
from support.sql import chain, chain_without_lines
from support.common import connect, line_of, run, symbols

each_compiler = pytest.mark.parametrize("compiler", ["gcc", "clang-22"])


def named(program, name):
    rows = ask(program, "SELECT linkage_name FROM sym_symbols(:id, :name)", name=name)
    return sorted(linkage_name for linkage_name, in rows)


def places(program, name):
    rows = ask(program, "SELECT kind, file, line FROM sym_symbols(:id, :name)", name=name)
    return sorted((kind, file and os.path.basename(file), line) for kind, file, line in rows)


def place(kind, source, text):
    return kind, source, line_of(f"reverse/{source}", text)


@pytest.mark.parametrize("make",
                         [chain, chain_without_lines, shapes, library, kernel, straddling, two_layers])
def test_every_symbol_is_listed_once(make):
    program = make()
    listed = ask(program, "SELECT linkage_name, addr, size, kind FROM sym_symbols(:id)")
    assert len(set(listed)) == len(listed)
    sized = {(name, signed(address), size, "function" if kind == "FUNC" else "data")
             for name, address, size, kind, _ in symbol_table(program.binary) if size}
    assert len(sized) >= 4 and sized <= set(listed)
    known = symbols(program.binary)
    assert {name for name, *_ in listed if not name.endswith("@plt")} <= known.keys()


AREAS = ["_ZNK3geo5Shape4areaEi", "_ZNK3geo5Shape4areaEv"]
TWICE = ["_ZN3geo5twiceIdEET_S1_", "_ZN3geo5twiceIiEET_S1_"]
OPEN = ["_ZN3geo5CrateIiE4openEi", "_ZN3geo5CrateIlE4openEl"]
CONSTRUCTORS = ["_ZN3geo5ShapeC1Ei", "_ZN3geo5ShapeC2Ei"]
SECRET = ["_ZN12_GLOBAL__N_16secretEi"]
CPP_NAMES = {
    "area": ["_Z4aread", *AREAS],
    "Shape::area": AREAS,
    "geo::Shape::area": AREAS,
    "geo::Shape::area() const": AREAS[1:],
    "geo::Shape::area(int) const": AREAS[:1],
    "area(double)": ["_Z4aread"],
    "twice": TWICE,
    "geo::twice": TWICE,
    "geo::twice<int>": TWICE[1:],
    "int geo::twice<int>(int)": TWICE[1:],
    "open": OPEN,
    "geo::Crate::open": OPEN,
    "geo::Crate<long>::open": OPEN[1:],
    "Shape": CONSTRUCTORS,
    "geo::Shape::Shape": CONSTRUCTORS,
    "~Shape": ["_ZN3geo5ShapeD1Ev", "_ZN3geo5ShapeD2Ev"],
    "operator<": ["_ZNK3geo5ShapeltERKS0_"],
    "operator<<": ["_ZN3geo5ShapelsEi"],
    "geo::Shape::operator()": ["_ZN3geo5ShapeclEi"],
    "operator[]": ["_ZN3geo5ShapeixEi"],
    "operator long": ["_ZNK3geo5ShapecvlEv"],
    "tagged": ["_ZN3geo6taggedB2v2Ev"],
    "geo::tagged": ["_ZN3geo6taggedB2v2Ev"],
    "secret": SECRET,
    "(anonymous namespace)::secret": SECRET,
    "with_lambda": ["_Z11with_lambdai"],
    "plain_c": ["plain_c"],
    "tally": ["_ZN3geo5tallyE"],
    "geo::Shape::made": ["_ZN3geo5Shape4madeE"],
    "calls": ["_ZZ11with_lambdaiE5calls"],
    **dict.fromkeys(["", "geo", "Area", "are", "rea", "hape::area", "Crate::area", "area%", "area(char)",
                     "int", "operator", "geo::twice<char>", "touch", "::", "<", "(", "a" * 5000], []),
}


@each_compiler
def test_cpp_names_in_every_spelling(compiler):
    program = shapes(compiler)
    assert {name: named(program, name) for name in CPP_NAMES} == CPP_NAMES


@each_compiler
def test_each_symbol_is_found_by_its_mangled_and_its_demangled_name(compiler):
    program = shapes(compiler)
    mangled = [symbol.name for symbol in symbol_table(program.binary) if symbol.name.startswith("_Z")]
    assert len(mangled) > 20
    for name, demangled in zip(mangled, run("c++filt", *mangled).stdout.splitlines()):
        rows = ask(program, "SELECT name, linkage_name FROM sym_symbols(:id, :name)", name=name)
        assert rows == [(demangled, name)]
        assert name in named(program, demangled)


@each_compiler
def test_a_lambda_is_a_call_operator(compiler):
    program = shapes(compiler)
    [body] = [name for name in symbols(program.binary) if re.match("_ZZ11with_lambdaiENK", name)]
    assert named(program, "operator()") == ["_ZN3geo5ShapeclEi", body]


@pytest.mark.parametrize("mangling", ["legacy", "v0"])
def test_rust_names(mangling):
    program = garden(mangling)
    for word, spellings, kind, text in [
            ("water", ["Rose::water", "garden::beds::Rose::water"], "function", "fn water"),
            ("grow", ["<garden::beds::Rose as garden::beds::Grow>::grow", "Rose::grow"], "function",
             "of Rose"),
            ("pick", ["beds::pick", "garden::beds::pick"], "function", "fn pick"),
            ("SEEDS", ["garden::beds::SEEDS"], "data", "SEEDS")]:
        [mangled] = [name for name in symbols(program.binary) if word in name]
        [(shown,)] = ask(program, "SELECT name FROM sym_symbols(:id, :name)", name=mangled)
        for name in word, shown, *spellings:
            assert named(program, name) == [mangled], name
        assert places(program, word) == [place(kind, "garden.rs", text)]


def test_versioned_symbols():
    program, addresses = library(), symbols(library().binary)
    query = "SELECT name, linkage_name, addr FROM sym_symbols(:id, :name) ORDER BY addr"
    old, new = ("fetch", "fetch@V1", addresses["fetch_old"]), ("fetch", "fetch@@V2", addresses["fetch_new"])
    assert ask(program, query, name="fetch") == [old, new]
    assert ask(program, query, name="fetch@V1") == [old]
    assert ask(program, query, name="fetch@@V2") == [new]
    assert ask(program, query, name="fetch@V3") == []


def test_c_functions_and_variables_have_their_declarations():
    expected = {
        "left": [place("function", "left.c", "int left(")],
        "helper": [place("function", source, "int helper(") for source in ("left.c", "right.c")],
        "level": [place("data", source, "int level") for source in ("left.c", "right.c")],
        "shared_table": [place("data", "left.c", "int shared_table")],
        "banner": [place("data", "left.c", "banner")],
        "zeroed": [place("data", "left.c", "zeroed")],
        "seen": [place("data", "left.c", "int seen")],
        "right_alias": [("function", None, None)],  # DWARF says nothing of it
        "per_thread": [],  # its value is no address
    }
    assert {name: places(library(), name) for name in expected} == expected


@each_compiler
def test_cpp_functions_and_variables_have_their_definitions(compiler):
    expected = {name: [place(kind, "shapes.cc", text)] for name, kind, text in [
        ("tally", "data", "int tally"),
        ("made", "data", "long Shape::made" if compiler == "gcc" else "static long made"),  # as in DWARF
        ("secret_count", "data", "int secret_count"), ("calls", "data", "int calls"),
        ("geo::Shape::area() const", "function", "Shape::area()"), ("geo::twice<int>", "function", "T twice"),
        ("secret", "function", "int secret(")]}
    assert {name: places(shapes(compiler), name) for name in expected} == expected


def test_without_debug_information_there_is_no_place():
    assert places(chain_without_lines(), "outer") == [("function", None, None)]
    assert places(chain_without_lines(), "sink") == [("data", None, None)]


@pytest.mark.parametrize("make", [library, kernel, straddling, two_layers])
def test_by_address(make):
    program = make()
    table = [symbol for symbol in symbol_table(program.binary) if symbol.size]
    query = "SELECT linkage_name FROM sym_symbols(:id) WHERE {}"
    for symbol in table:
        here = {(other.name,) for other in table if other.address == symbol.address}
        elsewhere = {(other.name,) for other in table} - here
        for where in "addr = :at", "addr BETWEEN :at AND :at", "addr <= :at AND addr + 1 > :at":
            rows = set(ask(program, query.format(where), at=signed(symbol.address)))
            assert here <= rows and not rows & elsewhere
        for inside in signed(symbol.address), hex(symbol.address + symbol.size - 1):
            rows = set(ask(program, "SELECT linkage_name FROM sym_symbols(:id, :at)", at=inside))
            assert here <= rows and not rows & elsewhere
        after = ask(program, "SELECT addr FROM sym_symbols(:id, :at)", at=hex(symbol.address + symbol.size))
        assert (signed(symbol.address),) not in after


def test_both_layers_of_a_build_answer():
    program = two_layers()
    stub = re.search(r"^(\w+) <outer@plt>", run("objdump", "-d", program.binary).stdout, re.M)[1]
    query = "SELECT addr, line FROM sym_symbols(:id) WHERE linkage_name = :name"
    assert ask(program, query, name="outer@plt") == [(int(stub, 16), None)]
    assert ask(program, query, name="outer") == [
        (symbols(program.binary)["outer"], line_of("chain/main.c", "void outer"))]


def test_joins_and_alternatives():
    program, addresses = shapes(), symbols(shapes().binary)
    assert ask(program, """
        SELECT value, addr FROM sym_builds, json_each('["tally", "none", null, "main"]')
        LEFT JOIN sym_symbols(build_id, value)""") == [
        ("tally", addresses["_ZN3geo5tallyE"]), ("none", None), (None, None), ("main", addresses["main"])]
    assert ask(program, """
        SELECT linkage_name FROM sym_symbols(:id)
        WHERE name = 'main' OR addr IN (:main, :c) OR linkage_name = '_Z4aread' ORDER BY 1""",
               main=addresses["main"], c=addresses["plain_c"]) == [("_Z4aread",), ("main",), ("plain_c",)]
    assert ask(program, """
        SELECT linkage_name FROM sym_symbols
        WHERE arg_build_id = :id AND arg_name = 'main' OR arg_build_id = :id AND arg_name = 'plain_c'
        ORDER BY 1""") == [("main",), ("plain_c",)]
    assert ask(program, "SELECT function FROM sym_symbols(:id, 'secret') AS s, symbolize(:id, s.addr)") == [
        ("(anonymous namespace)::secret(int)",)]


def test_unknown_and_bad_arguments():
    for arguments in "'0badf00d'", "NULL", "'0badf00d', 'main'", ":id, NULL", ":id, -1":
        assert ask(chain(), f"SELECT * FROM sym_symbols({arguments})") == []
    for call, message in ("sym_symbols", "sym_symbols"), ("sym_symbols('main')", "build id"):
        with pytest.raises(sqlite3.OperationalError, match=message):
            connect(chain().archive).execute(f"SELECT * FROM {call}").fetchall()


@pytest.mark.parametrize("make", [shapes, library, straddling, two_layers])
@settings(max_examples=100)
@given(st.data())
def test_any_where_gives_the_rows_of_a_scan(make, data):
    check_any_where(data, make, "sym_symbols", ("addr", "name", "linkage_name"))


@pytest.mark.parametrize("source", [
    "(:id, 'fn12345')", "(:id, 'big::fn12345')", "(:id, 'big::fn12345()')", "(:id, '_ZN3big7fn12345Ev')",
    "(:id) WHERE name = 'big::fn12345()'", "(:id) WHERE linkage_name = '_ZN3big7fn12345Ev'",
    "(:id) WHERE name IN ('big::fn12345()', 'none')", "(:id) WHERE addr = :start + 24690",
    "(:id) WHERE addr BETWEEN :start + 24689 AND :start + 24691",
    "(:id) AS s JOIN json_each('[24690]') ON s.addr = :start + value",
    "(:id, :start + 24691)"])
def test_names_and_addresses_use_an_index(source):
    rows, share = rows_and_loaded_share("sym_symbols.name", f"SELECT name, addr FROM sym_symbols{source}")
    assert rows == [("big::fn12345()", big().start + 24690)]
    assert share < 0.25


def test_a_listing_of_many_blocks_with_no_cache():
    connection = connect(big().archive)
    connection.execute("SELECT sym_config('cache_bytes', 0)")
    rows = connection.execute("SELECT name, addr FROM sym_symbols(?) WHERE kind = 'function'", (big().id,))
    assert rows.fetchall() == [(f"big::fn{i:05}()", big().start + 2 * i) for i in range(BIG)]
