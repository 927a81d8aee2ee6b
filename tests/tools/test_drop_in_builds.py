"""Which stored build answers for a file. GNU addr2line, which reads the file itself, is the reference."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support.drop_ins import ADDR2LINE, SYMBOLIZER
from support.one_id import FIXED_ID
from support.common import builds, run, symbols, symlite

SOURCE = """static __attribute__((noinline)) int old_name(int x) { return x * 3 + 1; }
int main(int count, char **words) { return old_name(count); }
"""
EDITS = {"lines": ("a.c", "\n" * 40 + SOURCE), "file name": ("b.c", SOURCE),
         "local name": ("a.c", SOURCE.replace("old_name", "new_name")),
         "code": ("a.c", "\n" + SOURCE.replace("+ 1", "+ 2"))}
NO_ID, FIXED = "-Wl,--build-id=none", f"-Wl,--build-id=0x{FIXED_ID}"


def compile_as(path, *flags, edit=None):
    name, text = EDITS[edit] if edit else ("a.c", SOURCE)
    (path.parent / name).write_text(text)
    run("gcc", "-gdwarf-4", "-O1", *flags, name, "-o", path, cwd=path.parent)
    return path


def address_in(binary):
    return hex(next(address for name, address in symbols(binary).items() if name.endswith("_name")))


def answer(tool, binary, address):
    return run(tool, "-sfe", binary, address).stdout


def assert_own_answer(binary, address=None):
    address = address or address_in(binary)
    assert answer(ADDR2LINE, binary, address) == answer("addr2line", binary, address)


def split(binary):
    debug = binary.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", binary, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", binary)
    return debug


@pytest.fixture
def ship(tmp_path, monkeypatch):
    """Put files into an archive on SYMLITE_PATH."""
    monkeypatch.setenv("SYMLITE_PATH", str(tmp_path / "shipped.db"))
    return lambda *files: symlite("ingest", tmp_path / "shipped.db", *files)


@pytest.fixture
def cache():
    return Path(os.environ["XDG_CACHE_HOME"]) / "symlite/cache.db"


@pytest.mark.parametrize("edit", ["lines", "file name", "local name"])
@pytest.mark.parametrize("kind", ["program", "object", "debug file"])
@pytest.mark.parametrize("earlier_in", ["cache", "SYMLITE_PATH"])
def test_an_edit_of_a_file_without_an_id(tmp_path, ship, edit, kind, earlier_in):
    for version in (None, edit, None):
        binary = compile_as(tmp_path / "out", "-c" if kind == "object" else NO_ID, edit=version)
        address = address_in(binary)
        if kind == "debug file":
            split(binary)
        if earlier_in == "SYMLITE_PATH" and not version:
            ship(binary)
        assert_own_answer(binary, address)


@pytest.mark.parametrize("flag, edit, shipped", [
    *((NO_ID, edit, shipped) for edit in ("lines", "local name") for shipped in (False, True)),
    *((FIXED, edit, shipped) for edit in ("local name", "code") for shipped in (False, True)),
    (FIXED, "lines", False), (FIXED, "file name", False)])
def test_two_files_in_one_process(tmp_path, ship, flag, edit, shipped):
    first, second = compile_as(tmp_path / "first", flag), compile_as(tmp_path / "second", flag, edit=edit)
    if shipped:
        ship(first)
    text = "".join(f"{binary} {address_in(binary)}\n" for binary in (first, second, first))
    want = run("llvm-symbolizer-22", "--disable-gsym", "--no-debuginfod", input=text).stdout
    assert len(set(want.split("\n\n")[:-1])) == 2
    for _ in ("cold", "warm"):
        assert run(SYMBOLIZER, input=text).stdout == want


def test_symbols_contradict_a_richer_earlier_edit(tmp_path, ship):
    ship(compile_as(tmp_path / "out", NO_ID))
    binary = compile_as(tmp_path / "out", NO_ID, edit="local name")
    run("strip", "-g", binary)
    assert answer(ADDR2LINE, binary, address_in(binary)).startswith("new_name\n")


def test_the_cache_does_not_answer_for_a_stripped_file_without_an_id(tmp_path):
    assert_own_answer(compile_as(tmp_path / "out", NO_ID))
    binary = compile_as(tmp_path / "out", NO_ID, edit="local name")
    address = address_in(binary)
    run("strip", binary)
    assert answer(ADDR2LINE, binary, address) == "??\n??:0\n"


@pytest.mark.parametrize("flag", [NO_ID, "-Wl,--build-id"])
@pytest.mark.parametrize("how", ["-s", "-g"])
def test_a_stripped_file_is_answered_from_a_richer_archive(tmp_path, ship, cache, flag, how):
    binary = compile_as(tmp_path / "out", flag)
    address = address_in(binary)
    want = answer("addr2line", binary, address)
    ship(binary)
    run("strip", how, binary)
    assert answer(ADDR2LINE, binary, address) == want
    assert not cache.exists()


@pytest.mark.parametrize("flag", [NO_ID, "-Wl,--build-id"])
@pytest.mark.parametrize("how", ["-s", "-g"])
@pytest.mark.parametrize("has_debug_file", [False, True])
def test_a_poorer_copy_hides_nothing(tmp_path, ship, flag, how, has_debug_file):
    binary = compile_as(tmp_path / "out", flag)
    address = address_in(binary)
    run("strip", how, binary, "-o", tmp_path / "stripped")
    ship(tmp_path / "stripped")
    if has_debug_file:
        split(binary)
    assert_own_answer(binary, address)


def test_a_shipped_debug_file_is_joined_with_the_binary(tmp_path, ship):
    run("gcc", "-gdwarf-4", "-Wl,--build-id", "-xc", "-", "-o", tmp_path / "out",
        input='#include <stdio.h>\nint main(void) { return puts("x"); }')
    binary, main = tmp_path / "out", hex(symbols(tmp_path / "out")["main"])
    want = answer("addr2line", binary, main)
    debug = split(binary)
    ship(debug)
    debug.unlink()
    stub = next(line.split()[0] for line in run("objdump", "-d", binary).stdout.splitlines()
                if line.endswith("<puts@plt>:"))
    assert answer(ADDR2LINE, binary, main) == want
    assert answer(ADDR2LINE, binary, stub).startswith("puts@plt\n")


def test_another_program_in_the_cache_does_not_hide_a_shipped_build(tmp_path, ship):
    (tmp_path / "more.c").write_text("".join(f"int more{n}(void) {{ return {n}; }}\n" for n in range(9)))
    assert_own_answer(compile_as(tmp_path / "other", FIXED, "more.c", edit="local name"))
    binary = compile_as(tmp_path / "out", FIXED)
    address = address_in(binary)
    want = answer("addr2line", binary, address)
    ship(binary)
    run("strip", binary)
    assert answer(ADDR2LINE, binary, address) == want


def test_a_file_gains_its_dwarf_while_a_client_runs(tmp_path):
    full, binary = compile_as(tmp_path / "full", "-Wl,--build-id"), tmp_path / "out"
    run("strip", full, "-o", binary)
    with subprocess.Popen([ADDR2LINE, "-sfe", binary], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as child:
        for want in ("??\n??:0\n", answer("addr2line", full, address_in(full))):
            print(address_in(full), file=child.stdin, flush=True)
            assert child.stdout.readline() + child.stdout.readline() == want
            shutil.copy(full, binary)


def bytes_read(binary):
    """From all files together, up to the first answer."""
    with subprocess.Popen([ADDR2LINE, "-e", binary], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as child:
        print(address_in(binary), file=child.stdin, flush=True)
        assert "a.c:" in child.stdout.readline()
        return int(Path(f"/proc/{child.pid}/io").read_text().split()[1])


@pytest.mark.parametrize("shipped", [False, True])
def test_a_warm_start_reads_only_headers_until_the_file_changes(tmp_path, ship, cache, shipped):
    (tmp_path / "more.s").write_text('.text\n.skip 4000000\n.section .note.GNU-stack, ""\n')
    binary = compile_as(tmp_path / "out", FIXED, "more.s")
    edited = compile_as(tmp_path / "edited", FIXED, "more.s", edit="code")
    if shipped:
        ship(binary)
    time.sleep(3)  # a file that has only just been written gets no hint
    for _ in range(2):
        assert_own_answer(binary)
    assert bytes_read(binary) < 1_000_000
    assert shipped or len(builds(cache)) == 1
    status = binary.stat()
    binary.write_bytes(edited.read_bytes())
    os.utime(binary, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_own_answer(binary)
