"""An export says what the archive says: to llvm-symbolizer, to readelf, and to ingest."""

import json
import os
import re
import shutil
import stat

import pytest

from support.common import FIXTURES, build_chain, build_id, builds, connect, run, symlite
from support.export import exported, shop
from support.go import run_go
from support.keeping import DAMAGE, archive_of, damage, ids
from support.sql import chain, many
from support.target import TARGETS, compile_for, link_for
from support.unwind import assert_equals_readelf

LIBC = "/lib/x86_64-linux-gnu/libc.so.6"


def addresses_to_try(db, build, most):
    """The edges of its rows, and what follows each."""
    rows = db.execute("SELECT start_addr, end_addr FROM sym_lines(?)", (build,)).fetchall()
    rows = rows[::len(rows) // most + 1]
    return sorted({address % 2**64 for start, end in rows for address in (start, end - 1, end)})


def assert_llvm_agrees(db, build, path, addresses):
    """It takes the outermost name from the symbol table, so where that has no symbol of the archive's name,
    it may show the one that is there."""
    lines = run("llvm-symbolizer-22", "--no-debuginfod", "--debug-file-directory=/nonexistent",
                "--no-demangle", "--output-style=JSON", "-e", path,
                input="\n".join(map(hex, addresses))).stdout.splitlines()
    assert len(lines) == len(addresses)
    for address, line in zip(addresses, lines):
        theirs = [[each[key] or None for key in ("FunctionName", "FileName", "Line", "Column",
                                                 "Discriminator")] for each in json.loads(line)["Symbol"]]
        ours = [list(row)
                for row in db.execute("""SELECT linkage_name, file, line, col, nullif(discriminator, 0)
                                                   FROM symbolize(?, ?)""", (build, hex(address)))]
        if not ours:
            assert theirs[0][1:] == [None] * 4, hex(address)
            continue
        if ours[-1][0] != theirs[-1][0]:
            here = [name for name,
                    in db.execute("SELECT linkage_name FROM sym_symbols(?, ?)", (build, hex(address)))]
            assert ours[-1][0] not in here or len(here) > 1 and theirs[-1][0] in here, hex(address)
            theirs[-1][0] = ours[-1][0]
        assert ours == theirs, hex(address)


def assert_same_answers(db, again, build, addresses):
    for query in ("SELECT * FROM symbolize(?, ?)",
                  "SELECT cfa, ra, registers, ra_signed FROM sym_unwind(?, ?)"):
        for address in map(hex, addresses):
            assert db.execute(query, (build, address)).fetchall() \
                == again.execute(query, (build, address)).fetchall()
    for query in ("SELECT name, kind, addr FROM sym_symbols(?)",
                  "SELECT arch, has_segments FROM sym_builds WHERE build_id = ?",
                  "SELECT sum(end_addr - start_addr), sum((end_addr - start_addr) * line) FROM sym_lines(?)"):
        assert sorted(db.execute(query, (build,))) == sorted(again.execute(query, (build,)))


def assert_export_is_right(archive, build, directory, most=1000):
    path = exported(archive, build, directory / "export.debug")
    assert build_id(path) == build
    verified = run("llvm-dwarfdump-22", "--verify", path)
    assert "No errors" in verified.stdout and "warning" not in verified.stdout + verified.stderr
    db = connect(archive)
    addresses = addresses_to_try(db, build, most)
    assert len(addresses) > 2
    assert_llvm_agrees(db, build, path, addresses)
    (directory / "again.db").unlink(missing_ok=True)
    assert "warning" not in symlite("ingest", directory / "again.db", path).stderr
    assert_same_answers(db, connect(directory / "again.db"), build, addresses)
    return path


def headers(path):
    """What must be as in the binary: its kind, its loaded sections with their numbers, and its segments."""
    text = run("llvm-readelf-22", "-hSlW", path).stdout
    sections = re.findall(r"^ *\[ *(\d+)\] (\S+) +\S+ +(\w+) \w+ (\w*[1-9a-f]\w*) \w+ +(W?)A(X?)", text, re.M)
    return re.findall(r"^ *(?:Class|Data|Type|Machine|Flags|Entry point address):.*", text,
                      re.M), sections, re.findall(r"^ *LOAD +(\w+ \w+) \w+ (.*)", text, re.M)


def assert_binary_exports(binary, directory, **options):
    archive = directory / "symbols.db"
    symlite("ingest", archive, binary)
    build, = builds(archive)
    return assert_export_is_right(archive, build["build_id"], directory, **options)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ""), ("gcc", "-O0 -no-pie"), ("gcc", "-g1 -flto"), ("gcc", "-s"), ("gcc", "-g0 -fuse-ld=gold"),
    ("gcc", "-gsplit-dwarf"),
    ("gcc", "-fdebug-prefix-map=/=./"), ("clang-22", "-fuse-ld=lld -fbasic-block-sections=all"),
    ("clang-22", "-gmlt -fdebug-info-for-profiling"),
    ("gcc", "-nostdlib -static -Wl,-e,main,-Ttext=0"),
    ("gcc", "-fno-pie -no-pie -nostdlib -mcmodel=kernel -Wl,-e,main,-Ttext-segment=0xffffffff81000000")])
def test_programs(tmp_path, compiler, flags):
    binary = build_chain(tmp_path, *flags.split(), "-rdynamic" if flags == "-s" else "-w", compiler=compiler)
    assert headers(assert_binary_exports(binary, tmp_path)) == headers(binary)


@pytest.mark.parametrize("target", TARGETS)
def test_each_class_and_byte_order(tmp_path, target):
    compiled = compile_for(target, "targets/main.c", tmp_path / "main.o", "-gdwarf-4", "-fno-pic")
    binary = link_for(target, "bfd" if target in ("ppc64-v1", "x32") else "lld", tmp_path / "prog", compiled)
    assert headers(assert_binary_exports(binary, tmp_path)) == headers(binary)


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "s390x-linux-gnu", "bpfeb", "avr", "msp430",
                                    "mips64-linux-gnu"])
def test_objects_of_any_machine(tmp_path, triple):
    run("clang-22", f"--target={triple}", "-O2", "-g", "-w", "-ffunction-sections", "-c",
        FIXTURES / "chain/second.c", "-o", tmp_path / "a.o")
    assert headers(assert_binary_exports(tmp_path / "a.o", tmp_path))[0] == headers(tmp_path / "a.o")[0]


def test_more_sections_than_a_symbol_can_name(tmp_path):
    source = "".join(f'.section .text.f{n}, "ax"\n.type f{n}, @function\nf{n}: ret\n.size f{n}, 1\n'
                     for n in range(66000))
    run("as", "-o", tmp_path / "a.o", input=source)
    symlite("ingest", tmp_path / "a.db", tmp_path / "a.o")
    symlite("ingest", tmp_path / "b.db", exported(tmp_path / "a.db", "a.o", tmp_path / "a.debug"))
    assert symlite("lookup", tmp_path / "b.db", "a.debug", hex(65999)).stdout == "0x101cf f65999\n"


def test_cxx_with_a_cold_part_and_its_unwind_rules(tmp_path):
    program = shop()
    assert ".cold" in run("nm", program.whole).stdout
    path = assert_export_is_right(program.archive, program.id, tmp_path)
    # readelf fails on an .eh_frame without bytes.
    (tmp_path / "frames").write_bytes(path.read_bytes().replace(b".eh_frame\0", b".no_frame\0"))
    assert_equals_readelf(program.archive, tmp_path / "frames")


@pytest.mark.parametrize("flags", ["", "-s -w"])
def test_go(tmp_path, tmp_path_factory, flags):
    (tmp_path / "main.go").write_text("package main\nfunc main() { println(len(make([]int, 3))) }\n")
    run_go(tmp_path_factory, "build", f"-ldflags={flags}", "-o", "prog", "main.go", cwd=tmp_path)
    assert_binary_exports(tmp_path / "prog", tmp_path, most=300)
    assert builds(tmp_path / "again.db")[0]["go_build_id"] == run("go", "tool", "buildid",
                                                                  tmp_path / "prog").stdout.strip()


def test_the_c_library_on_any_number_of_threads(tmp_path):
    path = assert_binary_exports(os.path.realpath(LIBC), tmp_path)
    for jobs in 1, 5:
        assert exported(tmp_path / "symbols.db", "libc.so.6", tmp_path / "other", "-j",
                        jobs).read_bytes() == path.read_bytes()


def test_layers_are_joined(tmp_path):
    program = shop()
    run("objcopy", "--only-keep-debug", program.whole, tmp_path / "shop.debug")
    for path in tmp_path / "shop.debug", program.binary:
        symlite("ingest", tmp_path / "symbols.db", path)
    path = assert_export_is_right(tmp_path / "symbols.db", program.id, tmp_path)
    assert headers(path) == headers(program.binary) and "abort@plt" in run("nm", path).stdout


def test_format_1(tmp_path):
    archive = shutil.copy(FIXTURES / "format-1/symbols.db", tmp_path)
    for build in builds(archive):
        assert_export_is_right(archive, build["build_id"], tmp_path, most=200)


def test_a_tree_of_all_or_of_some(tmp_path):
    archive = archive_of(tmp_path / "a.db", "ant", "bee", "cat")
    for name, options, expected in ("all", [], ["ant", "bee", "cat"]), ("some", ["ant", "--label", "v2"],
                                                                        ["ant", "cat"]):
        assert f"{len(expected)} builds exported" in symlite("export", archive, "--tree",
                                                             tmp_path / name / "debug", *options).stderr
        found = {str(path.relative_to(tmp_path / name)): build_id(path)
                 for path in (tmp_path / name).rglob("*") if path.is_file()}
        assert found == {f"debug/.build-id/{each[:2]}/{each[2:]}.debug": each for each in ids(*expected)}


def test_damage_costs_its_own_build_and_leaves_no_file(tmp_path):
    archive = archive_of(tmp_path / "a.db", "ant", "bee")
    damage(archive, "ant", next(iter(DAMAGE)))
    assert "damaged" in symlite("export", archive, "--tree", tmp_path / "out", status=1).stderr
    assert [build_id(path) for path in (tmp_path / "out").rglob("*") if path.is_file()] == list(ids("bee"))


def test_only_an_export_is_replaced(tmp_path):
    program = chain()
    for victim in program.binary, program.archive:
        copy = shutil.copy(victim, tmp_path)
        assert "would overwrite" in symlite("export", program.archive, "prog", "-o", copy, status=1).stderr
        assert open(copy, "rb").read() == victim.read_bytes()
    exported(many().archive, many().id, tmp_path / "out")
    assert build_id(exported(program.archive, "prog", tmp_path / "out")) == program.id
    assert symlite("export", program.archive, "prog", "-o", "-",
                   text=False).stdout == (tmp_path / "out").read_bytes()
    assert "No space left" in symlite("export", program.archive, "prog", "-o", "/dev/full", status=1).stderr


def test_it_is_as_private_as_the_archive(tmp_path):
    os.chmod(archive := shutil.copy(chain().archive, tmp_path), 0o600)
    assert stat.S_IMODE(exported(archive, "prog", tmp_path / "out").stat().st_mode) == 0o600


@pytest.mark.parametrize("words, status, message", [
    ("prog", 2, "either -o FILE or --tree"), ("-o x", 2, "one build"),
    ("prog -o x -f pdb", 2, "there are debug and breakpad"),
    ("absent -o x", 1, "absent"), ("--tree x --label none", 1, "has the label 'none'"),
    ("prog -o no/x", 1, "no/x: No such file")])
def test_refusals(tmp_path, words, status, message):
    assert message in symlite("export", chain().archive, *words.split(), cwd=tmp_path, status=status).stderr
    assert not list(tmp_path.iterdir())
