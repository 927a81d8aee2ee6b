"""What each SQL function gives, and the spellings of its arguments."""

import json
import os
import re
import sqlite3

import pytest
from hypothesis import given, strategies as st

from support.sql import MARK_LINE, archived, chain, chain_with_id, chain_without_lines, mark_line, scalar
from support.common import (CHAIN, assert_marks, build_chain, build_id, connect, copy_fixture, frames,
                            line_of, marks, run, shell, symbols, symlite)

LINE = "(SELECT line FROM symbolize(?, ?))"


def test_columns_are_those_of_the_source():
    program = chain()
    db = connect(program.archive)
    assert_marks(db, program.id, program.marks, CHAIN)
    outer = symbols(program.binary)["outer"]
    address = min(each for each in program.marks[1] if each > outer)
    rows = db.execute("SELECT depth, function, linkage_name, inlined, function_offset, decl_line"
                      " FROM symbolize(?, ?)", (program.id, address)).fetchall()
    assert rows == [(0, "leaf", "leaf", 1, None, line_of("chain/chain.h", "void leaf")),
                    (1, "middle", "middle", 1, None, line_of("chain/chain.h", "void middle")),
                    (2, "outer", "outer", 0, address - outer, line_of("chain/main.c", "void outer"))]
    names = [column[0] for column in db.execute("SELECT * FROM symbolize('', 0)").description]
    assert names == ("depth function linkage_name file line col discriminator inlined function_offset"
                     " decl_line").split()


@pytest.mark.parametrize("compiler", [["g++"], ["clang++-22", "-fdebug-info-for-profiling"]])
def test_cxx_agrees_with_llvm(tmp_path, compiler):
    copy_fixture("sql", tmp_path)
    run(*compiler, "-O1", "-g", "-Wl,--build-id", "names.cc", "-o", "prog", cwd=tmp_path)
    program = archived(tmp_path / "prog")
    db = connect(program.archive)
    start, size = re.search(r"(\w+) (\w+) T _ZN6shapes4fill", run("nm", "-S", program.binary).stdout).groups()
    addresses = range(int(start, 16), int(start, 16) + int(size, 16))
    peer = json.loads(run("llvm-symbolizer-22", "--output-style=JSON", "--no-demangle", "-e", program.binary,
                          *map(hex, addresses)).stdout)
    expected = [[(f["FunctionName"], os.path.normpath(f["FileName"]), f["Line"] or None,
                  f["Column"] or None, f["Discriminator"]) for f in answer["Symbol"]] for answer in peer]
    query = "SELECT linkage_name, file, line, col, discriminator FROM symbolize(?, ?)"
    assert [db.execute(query, (program.id, each)).fetchall() for each in addresses] == expected
    assert any(frame[4] for stack in expected for frame in stack)

    def names(mark):
        return [frame[0] for frame in frames(db, program.id, program.marks[mark][0])]
    assert names(1) == ["shapes::Box::touch(int) const", "shapes::fill(shapes::Box const&, int)"]
    assert names(2) == [f"takes({'LongName' * 256}*)"]


@pytest.mark.parametrize("flags, prefix", [([], "_ZN"), (["-Csymbol-mangling-version=v0"], "_R")])
def test_rust_is_demangled(tmp_path, flags, prefix):
    copy_fixture("sql", tmp_path)
    run("/usr/bin/rustc", "-g", "--crate-type=lib", "--emit=obj", *flags, "names.rs", cwd=tmp_path)
    run("gcc", "-shared", "-Wl,--build-id", "names.o", "-o", "names.so", cwd=tmp_path)
    program = archived(tmp_path / "names.so")
    rows = connect(program.archive).execute("SELECT function, linkage_name, line FROM symbolize(?, ?)",
                                            (program.id, program.marks[1][0])).fetchall()
    (function, linkage_name, line), = rows
    assert (function, line) == ("names::shapes::fill", line_of("sql/names.rs", "0x5eed0001"))
    assert linkage_name.startswith(prefix) and linkage_name in symbols(program.binary)


def test_status_and_unknown_values():
    program, bare = chain(), chain_without_lines()
    address = program.marks[3][0]
    db = connect(program.archive)
    for build, where, status in [(program.id, address, "ok"), (program.id, 1 << 40, "unknown-address"),
                                 (program.id, symbols(program.binary)["sink"], "unknown-address"),
                                 ("abcd", address, "unknown-build"), ("", address, "unknown-build"),
                                 (None, address, None), (program.id, None, None)]:
        assert scalar(db, "sym_status(?, ?)", build, where) == status
        assert scalar(db, "count(*) FROM symbolize(?, ?)", build, where) == (status == "ok")
    db = connect(bare.archive)
    assert scalar(db, "sym_status(?, ?)", bare.id, address) == "no-line-info"
    assert db.execute("SELECT * FROM symbolize(?, ?)", (bare.id, address)).fetchall() == [
        (0, "outer", "outer", None, None, None, None, 0, address - symbols(bare.binary)["outer"], None)]


def test_builds():
    for program, has_lines in [(chain(), 1), (chain_without_lines(), 0)]:
        db = connect(program.archive)
        stored = scalar(db, "sum(length(data)) FROM symlite_blocks")
        assert db.execute("SELECT build_id, path, has_lines, has_segments, bytes, archive FROM sym_builds"
                          ).fetchall() == [(program.id, str(program.binary), has_lines, 1, stored,
                                            str(program.archive))]
        assert re.fullmatch("x86.64", scalar(db, "arch FROM sym_builds WHERE build_id = ?", program.id))
        assert scalar(db, "count(*) FROM sym_builds WHERE build_id = 'abcd'") == 0


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-fuse-ld=lld-22",), ("-fuse-ld=lld-22", "-no-pie")])
def test_from_offset(flags):
    program = chain(*flags, compiler="clang-22")
    db = connect(program.archive)
    listing = run("objdump", "-dF", program.binary).stdout
    pairs = re.findall(r"^([0-9a-f]+) <\S+> \(File Offset: (0x[0-9a-f]+)\):", listing, re.M)
    assert len(pairs) > 3
    for address, offset in pairs:
        assert scalar(db, "sym_from_offset(?, ?)", program.id, offset) == int(address, 16)
        assert not flags or int(offset, 16) != int(address, 16)
    for build, offset in [(program.id, program.binary.stat().st_size), (program.id, -1), (program.id, None),
                          ("abcd", 0)]:
        assert scalar(db, "sym_from_offset(?, ?)", build, offset) is None


def test_from_name(tmp_path):
    program = chain()
    db, known = connect(program.archive), symbols(program.binary)
    text = int(re.search(r"\.text +\w+ +(\w+)", run("objdump", "-h", program.binary).stdout).group(1), 16)
    outer = known["outer"]
    for name, address in [("outer", outer), ("outer+0x1c", outer + 28), (" outer + 12 ", outer + 12),
                          ("outer+0x4/0x40", outer + 4), ("sink", known["sink"]), (".text+0x8", text + 8),
                          ("oute", None), ("outer+x", None), ("+4", None), ("", None), (None, None)]:
        assert scalar(db, "sym_from_name(?, ?)", program.id, name) == address, name

    (tmp_path / "twin.c").write_text("__attribute__((used)) static void twin(void) {}\n")
    run("gcc", "-shared", "-Wl,--build-id", "twin.c", "twin.c", "-o", "twins.so", cwd=tmp_path)
    twins = archived(tmp_path / "twins.so")
    assert scalar(connect(twins.archive), "sym_from_name(?, 'twin')", twins.id) is None


@given(st.data())
def test_spellings(data):
    program = chain()
    digits = program.id + "00" * data.draw(st.integers(0, 300))
    dashes, capitals = (data.draw(st.sets(st.integers(0, 39))) for _ in range(2))
    text = "".join((digit.upper() if i in capitals else digit) + "-" * (i in dashes)
                   for i, digit in enumerate(digits))
    spellings = [bytes.fromhex(digits), text, "0x" + text, "0X" + text, f" {text}\r\n"]
    build = data.draw(st.sampled_from(spellings))
    number = program.marks[3][0]
    address = data.draw(st.sampled_from([number, hex(number), hex(number).upper(), f"0x{number:016x}",
                                         f" {number:#x}\r"]))
    db = connect(program.archive)
    assert scalar(db, LINE, build, address) == MARK_LINE
    assert scalar(db, "sym_status(?, ?)", build, address) == "ok"


def test_an_exact_id_beats_a_padded_one():
    short = chain_with_id("1234567812345678")
    padded = chain("-O0", f"-Wl,--build-id=0x{short.id}00000000")
    db = connect(short.archive)
    db.execute("ATTACH ? AS other", (str(padded.archive),))
    for build, program in [(short.id, short), (padded.id, padded), (padded.id + "00", padded)]:
        assert scalar(db, "sym_from_name(?, 'second')", build) == symbols(program.binary)["second"]
    assert symbols(short.binary)["second"] != symbols(padded.binary)["second"]
    for build in [short.id[:-2], short.id + "01", short.id + "1", short.id + "00" * 300 + "01"]:
        assert scalar(db, "sym_status(?, 0)", build) == "unknown-build"


def test_addresses_from_2_to_the_63():
    program = chain("-fno-pie", "-no-pie", "-nostdlib", "-mcmodel=kernel", "-Wl,-e,main",
                    "-Wl,-Ttext-segment=0xffffffff81000000")
    db, address = connect(program.archive), program.marks[3][0]
    assert scalar(db, LINE, program.id, hex(address)) == MARK_LINE
    assert scalar(db, LINE, program.id, address - 2**64) == MARK_LINE
    assert scalar(db, "sym_from_name(?, 'outer')", program.id) == symbols(program.binary)["outer"] - 2**64
    with pytest.raises(sqlite3.OperationalError, match="REAL"):
        db.execute(f"SELECT * FROM symbolize(?, {address})", (program.id,))


@pytest.mark.parametrize("build, address, message", [
    ("ab", "401000", "'401000' is not an address.*0x"), ("ab", "0x", "not an address"),
    ("ab", "0x1" + "0" * 16, "not an address"), ("ab", "0x12g", "not an address"),
    ("ab", "€" * 50, "'€+' is not an address"), ("€" * 50, 0, "'€+' is not a build id"),
    ("ab", 4096.5, "REAL"), ("ab", 2.0**53, "REAL"), ("ab", b"\1", "cannot be a blob"),
    (1234, 0, "cannot be a number"), ("libc.so", 0, "'libc.so' is not a build id")])
def test_refusals_say_what_to_write(build, address, message):
    for name, prefix in [("symbolize", "* FROM "), ("sym_status", ""), ("sym_from_offset", "")]:
        with pytest.raises(sqlite3.OperationalError, match=f"{name}: .*{message}"):
            scalar(connect(), f"{prefix}{name}(?, ?)", build, address)


@pytest.mark.parametrize("expression, message", [
    ("* FROM symbolize('ab')", r"write symbolize\(build_id, addr\)"), ("* FROM symbolize", "missing"),
    ("sym_from_name('ab', 1)", "must be text"), ("sym_open(NULL)", "give the path"),
    ("sym_config('size')", "the settings are"), ("sym_config('cache_used_bytes', 1)", "only to read"),
    ("sym_config('cache_bytes', -1)", "0 or more"), ("sym_config('cache_bytes', '1')", "an integer")])
def test_wrong_calls(expression, message):
    with pytest.raises(sqlite3.OperationalError, match=message):
        scalar(connect(), expression)


def test_shell_answers_with_the_binary_gone(tmp_path):
    program, archive, binary = chain(), tmp_path / "a.db", tmp_path / "prog"
    binary.write_bytes(program.binary.read_bytes())
    symlite("ingest", archive, binary)
    binary.unlink()
    assert mark_line(connect(archive), program) == MARK_LINE
    done = shell(":memory:", f"ATTACH '{archive}' AS symbols",
                 f"SELECT function, line FROM symbolize(x'{program.id}', {program.marks[3][0]:#x})",
                 "DETACH symbols", "SELECT count(*) FROM sym_builds", status=1)
    assert done.stdout == f"outer|{MARK_LINE}\n" and "sym_builds: there is no archive" in done.stderr
    assert "'401000' is not an address" in shell(archive, "SELECT * FROM symbolize('ab', '401000')",
                                                 status=1).stderr


@pytest.mark.parametrize("call", ["sym_status('{}', 1)", "sym_from_name('{}', 'main')",
                                  "count(*) FROM symbolize('{}', 1)", "count(*) FROM sym_builds"])
def test_shell_closes_cleanly(call):
    """The shell complains if a statement is left when it closes its database."""
    done = shell(chain().archive, "SELECT " + call.format(chain().id))
    assert done.stdout and not done.stderr


def test_bytes_that_are_not_utf8_stay_readable(tmp_path):
    program = build_chain(tmp_path, f"-ffile-prefix-map={tmp_path}=/caf\udce9/naïve")
    symlite("ingest", tmp_path / "a.db", program)
    rows = connect(tmp_path / "a.db").execute("SELECT file FROM symbolize(?, ?)",
                                              (build_id(program), marks(program)[3][0]))
    assert rows.fetchall() == [("/caf\\xe9/naïve/main.c",)]
