"""Other tools, with a stripped binary and its export. The source gives the right answers."""

import os
import re
import shutil
import signal

import pytest

from support.builds import perf
from support.common import line_of, run, symbols, symlite
from support.export import CRASH, at, exported, serving, shop
from support.stack import PEER_ENVIRONMENT, allow_core, need_kernel_cores, need_ptrace


def line(text):
    return line_of("export/shop.cc", text)


@pytest.fixture(scope="module", params=["-pie", "-no-pie"])
def program(request):
    program = shop(request.param)
    program.tree = program.binary.with_name("tree")
    symlite("export", program.archive, "--tree", program.tree)
    program.debug, = program.tree.rglob("*.debug")
    return program


def gdb(program, *commands, more=(), setting=None, env=None):
    words = [word for command in commands for word in ("-ex", command)]
    done = run("gdb", "-nx", "-batch", "-iex", setting or f"set debug-file-directory {program.tree}", *words,
               program.binary, *more,
               env={**PEER_ENVIRONMENT, **(env or {})})
    assert not re.search("DWARF|outside of ELF|BFD", done.stderr), done.stderr
    return done.stdout


def backtrace(text):
    """From the last frame 0 on."""
    frames = re.findall(r"^#(\d+) +(?:0x\w+ in )?\S*?(\w+)(?:\(.*?\))?(?: \[clone .*\])?"
                        r" \(\) at (?:\S*/)?(\S+):(\d+)", text, re.M)
    start = max(place for place, each in enumerate(frames) if each[0] == "0")
    return [(name, file, int(number)) for _, name, file, number in frames[start:]]


@pytest.mark.parametrize("place, expected", [
    ("shop::deliver", [at("deliver", "deliver starts")]), ("deliver", [at("deliver", "deliver starts")]),
    ("shop::stock", [at("stock", "stock starts"), CRASH[2]]), ("Shelf::put", CRASH[:3]),
    (f"shop.cc:{line('in put')}", CRASH[:3])])
def test_gdb_stops_at_names_and_lines(program, place, expected):
    need_ptrace()
    text = gdb(program, f"break {place}", "run", "bt")
    assert "Breakpoint 1, " in text or "Breakpoint 1." in text
    assert backtrace(text) == [*expected, CRASH[3]]


def test_gdb_sets_the_breakpoints_that_it_would_in_the_whole_binary(program):
    """The function has a cold part, and one of its lines has only an inlined call."""
    places = "shop::deliver", *(f"shop.cc:{line(text)}"
                                for text in ("from deliver", "from stock", "after the call"))
    commands = [word for place in places for word in ("-ex", f"break {place}")]
    found = [re.findall(r"^Breakpoint \d at (\w+): file \S+, line (\d+)",
                        run("gdb", "-nx", "-batch", *commands, path, env=PEER_ENVIRONMENT).stdout, re.M)
             for path in (program.debug, program.whole)]
    assert len(found[0]) == len(places) and found[0] == found[1]


def crash(program, directory):
    need_kernel_cores()
    run(program.binary, cwd=directory, preexec_fn=allow_core, status=-signal.SIGSEGV)
    return next(directory.glob("core*"))


def test_gdb_shows_a_core_s_inlined_frames(program, tmp_path):
    core = crash(program, tmp_path)
    assert backtrace(gdb(program, "bt", more=[core])) == CRASH
    assert "shop.cc" not in gdb(program, "bt", more=[core], setting="set debug-file-directory /nowhere")


def faulting_address(program):
    """From the disassembly: the store of 7."""
    return "0x" + re.search(r"^ *(\w+):.*movl +\$0x7,", run("objdump", "-d", program.whole).stdout, re.M)[1]


@pytest.mark.parametrize("tool", ["addr2line", "eu-addr2line"])
def test_addr2line(program, tool):
    text = run(tool, "-fiC", "-e", program.debug, faulting_address(program), env=PEER_ENVIRONMENT).stdout
    found = re.findall(r"^\S*?(\w+)\(.*\n\S*/(shop.cc):(\d+)", text, re.M)
    assert [(name, file, int(number)) for name, file, number in found] == CRASH[:3]


def test_valgrind(program, tmp_path):
    binary = shutil.copy(program.binary, tmp_path)
    shutil.copy(program.debug, tmp_path / "shop.debug")
    run("objcopy", "--add-gnu-debuglink=shop.debug", binary, cwd=tmp_path)
    text = run("valgrind", binary, cwd=tmp_path, env=PEER_ENVIRONMENT, status=-signal.SIGSEGV).stderr
    found = re.findall(r"(?:at|by) 0x\w+: \S*?(\w+)(?:\(.*\))? \((\S+):(\d+)\)", text)
    assert [(name, file, int(number)) for name, file, number in found[:4]] == CRASH and "WARNING" not in text


def test_perf_has_names_and_lines(program, tmp_path):
    perf(tmp_path, "record", "-N", "-e", "cpu-clock:u", "-o", "perf.data", program.binary, "spin")
    root = tmp_path / "root"
    shutil.copytree(program.tree, root / "usr/lib/debug")
    (root / program.binary.parent.relative_to("/")).mkdir(parents=True)
    shutil.copy(program.binary, root / program.binary.relative_to("/"))
    text = perf(tmp_path, "report", "-i", "perf.data", "--stdio", "--symfs", root, "--dsos", "shop", "--sort",
                "sym,srcline").stdout
    assert re.search(r"% +\[\.\] (\S+) +(\S+)", text).groups() == ("spin", f"shop.cc:{line('in spin')}")


@pytest.fixture
def client(program, tmp_path):
    """The environment of a debuginfod client."""
    with serving(program.archive) as server:
        yield {**PEER_ENVIRONMENT, "DEBUGINFOD_URLS": server.url,
               "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"), "DEBUGINFOD_RETRY_LIMIT": "0"}


def test_debuginfod_find(program, client, tmp_path):
    found = run("debuginfod-find", "debuginfo", program.id, env=client).stdout.strip()
    assert open(found, "rb").read() == exported(program.archive, program.id, tmp_path / "own").read_bytes()
    for words in ("executable", program.id), ("source", program.id, "/etc/passwd"), ("debuginfo", "ab" * 20):
        assert "No such file" in run("debuginfod-find", *words, env=client, status=1).stderr


def test_gdb_asks_the_server(program, client, tmp_path):
    assert backtrace(gdb(program, "bt", more=[crash(program, tmp_path)], setting="set debuginfod enabled on",
                         env=client)) == CRASH


def test_llvm_symbolizer_asks_the_server(program, client):
    text = run("llvm-symbolizer-22", "--debuginfod", "-e", program.binary,
               hex(symbols(program.whole)["_ZL4spinv"]), env=client).stdout
    name, place = text.split()
    assert (name, os.path.basename(place).split(":")[:2]) == ("spin()",
                                                              ["shop.cc", str(line("void spin") + 1)])
