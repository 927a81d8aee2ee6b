"""Names of C++20, C++23 and D: how they are shown, and found."""

import re

import pytest
from support.common import FIXTURES, run, symlite
from support.frames import CLANG, Program


def spellings(source):
    text = (FIXTURES / "names" / source).read_text()
    return {int(mark, 16): name for mark, name in re.findall(r"0x5eed00(\w\w);.*// (.*)", text)}


def assert_spelled(program, source):
    expected = spellings(source)
    assert len(expected) > 1
    assert {mark: program.at_mark(mark)[0][0] for mark in expected} == expected


def found(program, name):
    rows = program.connection.execute("SELECT addr, size FROM sym_symbols(?, ?)", (program.id, name))
    return [mark for start, size in rows for mark, (at,) in program.marks.items() if 0 <= at - start < size]


@pytest.fixture(scope="module")
def modern(tmp_path_factory):
    program = Program("names", tmp_path_factory.mktemp("modern"))
    return program.link(CLANG, "-std=c++23", "-O1", "-g", "modern.cc").ingest()


def test_constraints_explicit_this_and_bit_int(modern):
    assert all(any(code in name for name in modern.symbols) for code in ("Tk", "Q", "Tn", "_ZNH", "DB24_"))
    assert_spelled(modern, "modern.cc")


def test_they_are_found_by_their_shown_and_their_plain_names(modern):
    for mark, name in spellings("modern.cc").items():
        assert found(modern, name) == [mark]
    for mark, name in enumerate(["weigh", "pair", "trail", "fixed", "relay", "Shelf::stock", "narrow"], 1):
        assert found(modern, name) == [mark], name


def test_a_class_called_like_a_placeholder_keeps_its_name(tmp_path):
    program = Program("names", tmp_path)
    (tmp_path / "own.cc").write_text("""
        volatile int sink; struct T {}; template <class A> concept Any = true;
        template <class A> requires Any<A> void mix(A, T) { sink = 0x5eed0001; }
        int main() { mix(1, T()); }""")
    program.link(CLANG, "-std=c++20", "-g", "own.cc").ingest()
    assert program.at_mark(1)[0][0].endswith(", T)")


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g"])
def test_d(tmp_path, flags):
    program = Program("names", tmp_path).link("gdc", *flags.split(), "-fno-druntime", "depot.d").ingest()
    assert_spelled(program, "depot.d")
    assert found(program, "depot.Bay.load(int, char*)") == [1]


def test_a_name_that_expands_without_end_stays_as_it_is(tmp_path):
    """Each parameter is a pair of the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1fITk1CiEv1pIiiE" + "".join(f"S1_IS{d}_S{d}_E" for d in digits[2:])
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", tmp_path / "prog",
        input=f".globl {name}\n.type {name}, @function\n{name}: ret\n.size {name}, 1\n")
    symlite("ingest", tmp_path / "a.db", tmp_path / "prog")
    assert symlite("lookup", tmp_path / "a.db", "prog", "1000").stdout.split()[1] == name


@pytest.mark.parametrize("compiler", ["g++", CLANG.replace("clang", "clang++")])
def test_no_more_names_stay_mangled_than_with_llvm(tmp_path, compiler):
    program = Program("names", tmp_path).link(compiler, "-std=c++20", "library.cc").ingest()
    names = sorted(name for name in program.symbols if name.startswith("_Z"))
    theirs = set(run("llvm-cxxfilt-22", input="\n".join(names)).stdout.split("\n")).intersection(names)
    shown = dict(program.connection.execute("SELECT linkage_name, name FROM sym_symbols(?)", (program.id,)))
    ours = {name for name in names if shown.get(name) == name}
    print(f"{compiler}: {len(names)} names; mangled in symlite {len(ours)}, llvm-cxxfilt {len(theirs)}")
    assert len(shown.keys() & names) > 400 and ours <= theirs
