"""Each log format. In the fixture, an address that is moved once too often or too seldom has another line."""

import re

import pytest

from support.filter import (AFTER_INNER, BEFORE_FAULT, CALLS, FAULT, LOADED, OTHER_ID, RELEASE, SOURCE, STACK,
                            coredump, filtered, kernel, markup, merged, module, oops, program, split, symbol,
                            tombstone)
from support.common import copy_fixture, frame, run, symlite

HANDLED = (("UNUSED", "", "handle"),)


def clang_asan():
    runs = tuple(("ASAN_OPTIONS", each) for each in ("symbolize=0", "", "enable_symbolizer_markup=1"))
    return program("-fsanitize=address", compiler="clang-22", name="my dir/prog", runs=runs)


@pytest.fixture(scope="module")
def libc(tmp_path_factory):
    """An archive of the C library, for the rule that marks its signal trampoline."""
    directory = tmp_path_factory.mktemp("libc")
    path = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    run("objcopy", "-R", ".gnu_debuglink", "-R", ".note.gnu.build-id", path, directory / "libc.so.6")
    symlite("ingest", directory / "libc.db", directory / "libc.so.6")
    return program()._replace(archive=directory / "libc.db")


@pytest.mark.parametrize("sanitizer, variable", [("address", "ASAN_OPTIONS"), ("thread", "TSAN_OPTIONS")])
def test_gcc_sanitizers(sanitizer, variable):
    built = program(f"-fsanitize={sanitizer}", runs=((variable, "symbolize=0"),))
    frames, messages = filtered(built.archive, built.logs[0], "--trust-paths")
    assert frames == [*STACK, FAULT]
    assert re.search(r"missing build for \S*libc.so.6 \(2 frames\)", messages)


def test_clang_sanitizer_with_and_without_names():
    built = clang_asan()
    assert " in hidden (" in built.logs[1] and " in hidden" not in built.logs[0]
    for log in built.logs[:2]:
        assert filtered(built.archive, log)[0] == [*STACK, FAULT]


def test_sanitizer_frames_that_have_their_source_are_left():
    built = program()
    log = (f"    #0 inner crash.c:26:3 (prog+{built.addresses[0]:#x})\n"
           f"    #0 inner <null> (prog+{built.addresses[0]:#x})\n"
           "    #1 0x55d4 in hidden /src/crash.c:32\n    #2 0x55d4  (<unknown module>)\n")
    done = symlite("filter", built.archive, input=log)
    assert [frames for _, frames in split(log, done.stdout)] == [[], FAULT, [], []] and not done.stderr


def test_clang_markup_is_not_moved_again():
    built = clang_asan()
    assert "{{{bt:0:" in built.logs[2]
    frames, messages = filtered(built.archive, built.logs[2])
    assert frames == [*STACK, FAULT]  # the last is in the summary line
    assert re.search(r"missing build [0-9a-f]{40} \S*libc.so.6 \(2 frames\)", messages)


def test_markup_marks_and_defaults():
    built = program()
    fault, back = (hex(LOADED + address) for address in built.addresses[:2])
    log = markup(built, f"bt:0:{fault}:pc", f"bt:1:{back}", f"bt:1:{back}:ra", f"bt:1:{back}:pc",
                 f"pc:{back}", f"pc:{back}:ra", f"data:{LOADED + built.symbols['table'] + 8:#x}",
                 f"bt:1:{back}:new", "bt:2:0x10", "reset", f"pc:{back}")
    expected = [FAULT, CALLS[0], CALLS[0], AFTER_INNER, AFTER_INNER, CALLS[0],
                [frame("table+0x8", SOURCE, "int table")]]
    assert filtered(built.archive, log) == (expected, "")
    assert filtered(built.archive, clang_asan().logs[2] + log)[0] == expected


@pytest.mark.parametrize("flags, shape", [(("-rdynamic",), r"\(outer\+0x"), ((), r"prog\(\+0x"),
                                          (("-no-pie",), r"prog\[0x")])
def test_glibc_backtrace_through_a_signal(flags, shape, libc, tmp_path):
    built = program(*flags, name="my dir/prog", runs=HANDLED)
    log = built.logs[0]
    assert re.search(shape, log)
    archive = merged(tmp_path, built, libc)
    expected = ([[frame("on_fault", SOURCE, "in the handler")], *STACK], "")
    assert filtered(archive, log, "--trust-paths") == expected
    # backtrace_symbols() has a blank and empty parentheses, and programs log it behind a prefix.
    spaced = log.replace(")[", ") [").replace("prog[", "prog() [")
    prefixed = re.sub(r"(?m)^(?=.)", "E1225 /src/log.c:7] #3 ", spaced)
    assert filtered(archive, prefixed, "--trust-paths") == expected
    # Without the C library, nothing tells whether the fault's address is a return address.
    assert filtered(built.archive, log, "--trust-paths")[0] == [expected[0][0], *CALLS]


def test_bare_address_says_nothing_of_a_pie():
    built = program()
    log = f"./prog[{built.addresses[1]:#x}]\nregs[0x10]\n"
    assert filtered(built.archive, log, "--trust-paths") == ([], "")


@pytest.mark.parametrize("prefix", ["      ", "12-25 15:36:19.123  4711  4711 F DEBUG   :       ",
                                    "F/DEBUG   ( 4711):     ", "\033[1;31m#7 A/DEBUG: "])
@pytest.mark.parametrize("path", ["/data/app/~~a==/base.apk!prog (offset 0x4000)", "/bin/prog (deleted)",
                                  "/data/my app (2)/prog", "/a/base.apk!/lib/arm64-v8a/prog (offset 0x1000)"])
def test_tombstone(prefix, path):
    built = program()
    log = tombstone(built, path, "", prefix) + tombstone(built, path, None, prefix)
    assert filtered(built.archive, log) == (STACK * 2, "")


def test_tombstone_is_not_moved_again():
    built = program()
    log = f"#01 pc {built.addresses[1]:08x}  /bin/prog\n#02 pc 0000beef  <anonymous:7f00>\n"
    assert filtered(built.archive, log, "--trust-paths") == ([AFTER_INNER], "")


def test_tombstone_with_cxx_names(tmp_path):
    copy_fixture("filter", tmp_path)
    run("g++", "-O1", "-g", "-shared", "-fPIC", "call.cc", "-o", "libcall.so.1.2", cwd=tmp_path)
    symlite("ingest", tmp_path / "a.db", tmp_path / "libcall.so.1.2")
    start = int(re.search(r"(\w+) t _ZN12_GLOBAL", run("nm", tmp_path / "libcall.so.1.2").stdout)[1], 16)
    # The name is spelled as by LLVM's demangler, and the file by its soname.
    log = f"#00 pc {start:016x}  /lib/libcall.so.1 ((anonymous namespace)::Sum::operator()(int (*) (int)))\n"
    frames, messages = filtered(tmp_path / "a.db", log)
    assert [[each[1:] for each in stack] for stack in frames] == [[frame("", "filter/call.cc", "int op")[1:]]]
    assert not messages


def test_output_of_symlite_stack():
    """Taken where the archive lacked the build."""
    built = program()
    log = "pid: 7, tid: 7, name: prog\n" + tombstone(built, prefix="    ")
    assert filtered(built.archive, log) == (STACK, "")


@pytest.mark.parametrize("line", ["Module prog with build-id {}", "Found module prog with build-id: {}",
                                  "Module /usr/bin/prog from deb prog.amd64, build-id={}"])
@pytest.mark.parametrize("prefix", [" " * 16, "Dec 25 15:36:19 host systemd-coredump[72]: "])
def test_coredump(line, prefix, tmp_path):
    fixed, moved = program("-no-pie"), program()
    log = coredump(fixed, line, 0x400000, prefix) + coredump(moved, line, 0, prefix)
    assert filtered(merged(tmp_path, fixed, moved), log) == (STACK * 2, "")


def test_coredump_of_a_copy_whose_first_page_patchelf_has_moved():
    fixed = program("-no-pie")
    assert filtered(fixed.archive, coredump(fixed, base=0x3ff000)) == (STACK, "")


def test_coredump_ids_end_with_their_report():
    built = program()
    log = coredump(built._replace(id=OTHER_ID)) + coredump(built, "Module prog from deb prog-1.0.amd64")
    assert filtered(built.archive, log) == (STACK, f"symlite: missing build {OTHER_ID} prog (4 frames)\n")


def test_coredump_frame_that_a_signal_interrupted():
    built = program()
    fault = f"0x0000000000001234 n/a (prog + {built.addresses[0]:#x})\n"
    log = f"#1  0x00007f0000000050 __restore_rt (libc.so.6 + 0x3c050)\n#2  {fault}#3  {fault}"
    assert filtered(built.archive, log, "--trust-paths")[0] == [FAULT, BEFORE_FAULT]


@pytest.mark.parametrize("prefix", ["", "[   12.345678] ", "<4>[   12.345678][    T7] ",
                                    "Dec 25 15:36:19 host kernel: "])
def test_oops(prefix, tmp_path):
    log = oops(kernel(), prefix=prefix) + oops(kernel(), "", "7.0", kernel().id, prefix)
    log += "".join(oops(module(), where, prefix=prefix) for where in (" [my_mod]", f" [any {module().id}]"))
    assert filtered(merged(tmp_path, kernel(), module()), log) == (STACK * 4, "")


def test_oops_of_arm():
    fault, back = symbol(kernel(), 0), symbol(kernel(), 1)
    log = (f"pc : {fault}\nlr : {back}\nsp : ffff80000\nCall trace:\n {fault}\n {back}\n {fault}\n"
           f" {fault} (P)\nPC is at {fault}\n[<c0101>] (inner) from [<c0102>] ({back})\n")
    expected = [FAULT, CALLS[0], FAULT, CALLS[0], BEFORE_FAULT, FAULT, FAULT, CALLS[0]]
    assert filtered(kernel().archive, log) == (expected, "")


def test_oops_of_another_kernel(tmp_path):
    archive = merged(tmp_path, kernel(), module())
    for log, message in [
            (oops(kernel(), identity=OTHER_ID), f"missing build {OTHER_ID} vmlinux of Linux {RELEASE} (4"),
            (oops(module(), f" [my_mod {OTHER_ID}]"), f"missing build {OTHER_ID} my_mod"),
            (oops(kernel(), release="6.2.0"), "missing build for vmlinux of Linux 6.2.0 (4"),
            (oops(module(), " [my_mod]", release="6.2.0"), "missing build for my_mod of Linux 6.2.0 (4"),
            (f"Linux version 6.2.0 (a@b)\n {symbol(kernel(), 1)}\n", "vmlinux of Linux 6.2.0 (1 frame)"),
            (f" {symbol(kernel(), 1, kernel().sizes[1] + 16)}\n", "wrong build for vmlinux (1 frame)"),
            (f" {symbol(module(), 1, module().sizes[1] - 1)} [my_mod]\n", "wrong build for my_mod")]:
        frames, messages = filtered(archive, log)
        assert not frames and message in messages
    log = oops(kernel(), release="6.2.0") + oops(module(), " [renamed]")
    options = ("--kernel", kernel().id, "--module", "renamed=my-mod.ko")
    assert filtered(archive, log, *options) == (STACK * 2, "")


def test_oops_in_a_function_that_has_namesakes(tmp_path):
    (tmp_path / "a.c").write_text("static int show(void) { return 1; }\nvoid *TABLE = show;\n")
    for unit in ("one", "two"):
        run("gcc", "-g", "-c", f"-DTABLE={unit}", "a.c", "-o", f"{unit}.o", cwd=tmp_path)
    run("ld", "-r", "--build-id", "one.o", "two.o", "-o", "m.ko", cwd=tmp_path)
    symlite("ingest", tmp_path / "a.db", tmp_path / "m.ko")
    assert filtered(tmp_path / "a.db", " show+0x4/0x10 [m]\n") == (
        [], "symlite: ambiguous: show (1 frame): m has several functions of that name\n")
