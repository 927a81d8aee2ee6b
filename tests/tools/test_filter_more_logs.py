"""Segfault lines, hs_err files, valgrind, sanitizers' summaries, newer kernels, and bare addresses."""

import os
import re

import pytest

from support import filter as f
from support.common import copy_fixture, run, symlite
from support.filter import CALLS, FAULT, LOADED, STACK, filtered, program

NAMED = ("--module", "prog=prog")


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld")])
@pytest.mark.parametrize("with_offset", [True, False])
@pytest.mark.parametrize("form", ["my app[7]: segfault at 10 ip {:016x} sp 00007ffd00000000 error 6",
                                  "traps: prog[7] general protection fault ip:{:x} sp:7ffd00000000 error:0"])
def test_the_kernel_s_line_about_a_fault(tmp_path, flags, with_offset, form):
    built = program(*flags)
    offset, address, size = built.code
    bias, start = 0 if "-no-pie" in flags else LOADED, address & -4096
    size = (address + size + 4095 & -4096) - start

    def log(size):
        place = f"{built.addresses[0] - address + offset:x}," * with_offset + f"{bias + start:x}+{size:x}"
        return f"[ 12.5] {form.format(bias + built.addresses[0])} in prog[{place}] likely on CPU 0\n"

    assert filtered(built.archive, log(size), *NAMED) == ([FAULT], "")
    found, messages = filtered(built.archive, log(size))
    assert found == [] and "--module prog=" in messages
    if bias and not with_offset:
        assert filtered(built.archive, log(size + 4096), *NAMED)[0] == []


def java_frame(built, number, kind="C"):
    address = built.addresses[number]
    return f"{kind}  [prog+{address:#x}]  {f.FUNCTIONS[number]}+{address - built.starts[number]:#x}\n"


def test_hs_err():
    built = program()
    heading = "Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)\n"
    java = "j  Main.main([Ljava/lang/String;)V+0\nv  ~StubRoutines::call_stub\n"
    log = ("# Problematic frame:\n# " + java_frame(built, 0) + "#\n" + heading + java_frame(built, 0) + java
           + java_frame(built, 1, "V") + java_frame(built, 2) + "\n"
           + heading + "J 12 c2 Main.hot()V (9 bytes) @ 0x7f00 [0x7e00+0x100]\n" + java_frame(built, 3))
    assert filtered(built.archive, log) == ([FAULT, *STACK], "")


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    """A program without any names, and an archive that has them."""
    directory = copy_fixture("filter", tmp_path_factory.mktemp("stripped"))
    run("gcc", "-O1", "-g", "-Wl,--build-id", "crash.c", "-o", "prog", cwd=directory)
    symlite("ingest", "a.db", "prog", cwd=directory)
    run("strip", directory / "prog")
    return directory / "a.db", directory / "prog"


def test_valgrind(stripped):
    archive, binary = stripped
    log = run("valgrind", "--tool=none", "-v", "-v", "--time-stamp=yes", binary, status=None).stderr
    assert filtered(archive, log, *NAMED)[0][:4] == STACK
    without_addresses = re.sub(r".*Reading syms.*\n", "", log)
    found, messages = filtered(archive, without_addresses, *NAMED)
    assert found == [] and "valgrind's -v -v" in messages


def test_gdb_with_either_kind_of_map(stripped, tmp_path):
    archive, binary = stripped
    output = run("gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "-ex", "info proc mappings", "-ex",
                 "python gdb.execute('shell cat /proc/%d/maps >maps' % gdb.selected_inferior().pid)",
                 binary, cwd=tmp_path, env={"PATH": os.environ["PATH"]}).stdout
    log, heading, table = output.partition("process ")
    assert filtered(archive, log, "--maps", tmp_path / "maps")[0] == STACK
    (tmp_path / "table").write_text(heading + table, encoding="utf-16", newline="\r\n")
    assert filtered(archive, log, "--maps", tmp_path / "table", *NAMED)[0] == STACK
    # Its inode is no evidence for a file that was written after the map.
    os.utime(tmp_path / "maps", (1, 1))
    found, messages = filtered(archive, log, "--maps", tmp_path / "maps")
    assert found == [] and f"--module {binary}=" in messages


def test_glog(tmp_path):
    copy_fixture("filter", tmp_path)
    run("gcc", "-O1", "-g", "-c", "crash.c", cwd=tmp_path)
    run("g++", "-Wl,--build-id", "crash.o", "-xc++", "-", "-lglog", "-o", "prog", cwd=tmp_path, input="""
        #include <fstream>
        #include <glog/logging.h>
        bool ready = (google::InstallFailureSignalHandler(),
                      !!(std::ofstream("maps") << std::ifstream("/proc/self/maps").rdbuf()));""")
    symlite("ingest", "a.db", "prog", run("gcc", "-print-file-name=libc.so.6").stdout.strip(), cwd=tmp_path)
    run("strip", tmp_path / "prog")
    log = run("./prog", cwd=tmp_path, status=None).stderr
    found, _ = filtered(tmp_path / "a.db", log, "--maps", tmp_path / "maps")
    assert [frames for frames in found if frames[0][1] == "crash.c"] in (STACK, [FAULT, *STACK])


def saved_map(directory, built, remark=""):
    line = f"{LOADED + 0x1000:x}-{LOADED + 0x2000:x} r-xp 00001000 fe:00 12   /gone/my prog{remark}"
    (directory / "maps").write_text(line + "\nSize:    4 kB\nVmFlags: rd ex\n")
    return "--maps", directory / "maps"


def test_absl_and_rust(tmp_path):
    built = program()
    pcs = [LOADED + address for address in built.addresses]
    absl = f"PC: @     {pcs[0]:#x}  (unknown)  (unknown)\n" + "".join(
        f"    @     {pc:#x}         32  {name}\n" for pc, name in zip(pcs, ("(unknown)", *f.FUNCTIONS[1:])))
    rust = "".join(f"  {number:2}:     {pc:#x} - <unknown>\n" for number, pc in enumerate(pcs[1:]))
    options = saved_map(tmp_path, built, f" (deleted) (BuildId: {built.id})")
    assert filtered(built.archive, absl + rust, *options) == ([FAULT, *STACK, *CALLS], "")
    found, messages = filtered(built.archive, absl + rust)
    assert found == [] and "no stack frame was recognised" in messages and "--maps" in messages


@pytest.mark.parametrize("text, cause", [
    ("", "no line is a mapping"), ("1000-2000 r-xp 0 00:00 0\n3000-4000 r-xp\n", "line 2: not a mapping"),
    ("2000-1000 r-xp 0 00:00 0", "line 1: the mapping does not end"),
    ("1000-3000 r-xp 0 00:00 0\n2000-4000 r-xp 0 00:00 0\n", "two mappings hold 0x2000"),
    ("1000-2000 r-xp 0 00:00 1 /a (BuildId: xyz)", "line 1: its build id")])
def test_a_bad_map_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "maps").write_text(text)
    done = symlite("filter", "--maps", tmp_path / "maps", program().archive, input="log\n", status=1)
    assert f"{tmp_path}/maps: {cause}" in done.stderr


@pytest.mark.parametrize("tail", ["", " in inner"])
def test_a_sanitizer_s_summary(tail):
    built = program()
    place = f"(/a (b)/prog+{built.addresses[0]:#x}) (BuildId: {built.id})"
    log = f"SUMMARY: AddressSanitizer: SEGV {place}{tail}\n"
    assert filtered(built.archive, log) == ([FAULT], "")


@pytest.mark.parametrize("name", [
    "bpf_prog_6deef7357e7b4530_sd_fw+0x3a/0x100", "bpf_prog_6deef7357e7b4530+0x3/0x9",
    "bpf_trampoline_6442468304+0x43/0x1000", "ftrace_trampoline+0x9/0x10 [__builtin__ftrace]"])
def test_generated_code_is_no_evidence_against_a_kernel(name):
    log = f.oops(f.kernel()).replace(" <TASK>", f" {name}")
    assert filtered(f.kernel().archive, log) == (STACK, "")


@pytest.mark.parametrize("suffix", [".llvm.8123456789", ".412"])
def test_a_kernel_that_prints_names_without_their_lto_suffixes(tmp_path, suffix):
    built, image = f.kernel(), tmp_path / f"vmlinux-{f.RELEASE}"
    copy_fixture("filter", tmp_path)
    run("gcc", "-O1", "-g", "-Wl,--build-id", *f.KERNEL_FLAGS, "crash.c", "-o", image, cwd=tmp_path)
    run("objcopy", f"--redefine-sym=hidden=hidden{suffix}", image)
    symlite("ingest", tmp_path / "a.db", image)
    assert filtered(tmp_path / "a.db", f.oops(built)) == (STACK, "")
