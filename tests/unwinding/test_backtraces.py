"""Backtraces of this process through the C API. The programs check what only they can know."""

import os
import re
import resource

import pytest

from support.maps import GONE, IO, SOURCES, plugin
from support.common import BUILD, PROGRAM_FLAGS, ROOT, build_id, frame, run, symlite


def link(source, output):
    run("gcc", "-O2", "-g", "-Wall", "-Wextra", "-Werror", *PROGRAM_FLAGS, "-fomit-frame-pointer",
        "-Wl,--build-id", f"-I{BUILD}/include", source, "-pthread", f"-L{BUILD}/lib",
        f"-Wl,-rpath,{BUILD}/lib", "-lsymlite-live", "-lsymlite", "-o", output)
    return output


def program_fixture(name):
    @pytest.fixture(scope="module", name=name)
    def built(tmp_path_factory):
        return link(SOURCES / f"{name}.c", tmp_path_factory.mktemp("with space") / name)
    return built


CALLING, SIBLINGS, CAPTURING = map(program_fixture, ["calling", "siblings", "capturing"])


def lines(*command, **options):
    return run(*command, timeout=60, **options).stdout.splitlines()


def test_names_need_no_set_up_and_frames_can_be_skipped(calling):
    assert lines(calling, "skipping", 0, 2, 1000) == [
        "inner middle outer skipping main _start bottom", "outer skipping main _start bottom", "bottom"]


def test_every_field_and_the_tombstone_line(calling):
    line, offset, unknown = lines(calling, "fields")
    address = int(re.search(r"(\w+) T middle$", run("nm", calling).stdout, re.M)[1], 16) + int(offset)
    assert line == f"#01 pc {address:016x}  {calling} (middle+{offset}) (BuildId: {build_id(calling)})"
    assert unknown == "#100 pc 0000000000000abc  <unknown>"


@pytest.mark.parametrize("source", ["archive", "dwarf", "symbols"])
def test_a_frame_expands_even_after_its_process_is_closed(calling, source, tmp_path, monkeypatch):
    if source == "archive":
        symlite("ingest", tmp_path / "a.db", calling)
        run("strip", calling, "-o", tmp_path / "stripped")
        calling = tmp_path / "stripped"
        monkeypatch.setenv("SYMLITE_PATH", str(tmp_path / "a.db"))
    monkeypatch.setenv("FLAGS", {"archive": "4", "dwarf": "1", "symbols": "0"}[source])
    found = [(name, file, int(line)) for name, file, line in map(str.split, lines(calling, "expanding"))]
    if source == "symbols":
        assert [(name, line) for name, _, line in found] == [("inner", 0), ("middle", 0)]
    else:
        assert found == [frame(name, "backtraces/calling.c", text) for name, text in [
            ("inlined", "the call */"), ("inner", "from inner"), ("middle", "from middle")]]


def test_reading_words(calling):
    assert lines(calling, "words")[0].endswith("the memory at 0xffffffffffffffff cannot be read")


def test_a_forked_child_walks_its_own_stack(calling):
    assert lines(calling, "forking") == [
        "inner middle outer forking main _start bottom", "inner middle forking main _start bottom"]


@pytest.mark.parametrize("flags", ["-Wl,--build-id", "-Wl,--build-id=none", "-fuse-ld=lld"])
def test_builds_deleted_from_one_path_are_read_from_memory(calling, tmp_path, flags):
    names = ["first", "and_second"]
    assert lines(calling, "deleting", *(plugin(tmp_path, name, flags) for name in names), cwd=tmp_path) == [
        f"inner {name} enter deleting main _start bottom" for name in names]


@pytest.mark.parametrize("scenario, stack, times", [
    ("reading", "in_read", 3), ("busy", "in_loop", 20), ("allocating", "in_malloc", 20),
    ("handling", "in_read handler <signal> in_raise", 2), ("choosing", "in_read", 2)])
def test_another_thread_is_walked_and_goes_on(siblings, scenario, stack, times):
    found = lines(siblings, scenario, env={**os.environ, "MALLOC_ARENA_MAX": "1"})
    assert [re.sub(r"^\S+@plt ", "", line) for line in found] == [f"{stack} run bottom"] * times


@pytest.mark.parametrize("scenario", ["blocking", "waiting"])
def test_a_thread_that_would_not_handle_the_signal_is_not_sent_it(siblings, scenario):
    [line] = lines(siblings, scenario)
    assert re.fullmatch(rf"{IO} thread \d+ blocks signal \d+, .*", line)


def test_threads_that_exit_meanwhile(siblings):
    found = lines(siblings, "exiting")
    assert len(found) == 31 and re.match(rf"{GONE} thread \d+ has exited", found[-1])
    for line in found:
        assert re.match(rf"{GONE} thread \d+ has exited|(\S+@plt )?(in_passing )?(run )?bottom$", line)


def test_threads_share_a_map_while_they_load_and_unload(siblings, tmp_path):
    names = ["a", "bb", "ccc", "dddd"]
    for name in names:
        plugin(tmp_path, name)
    assert lines(siblings, "sharing", *names, cwd=tmp_path) == ["160"]


def test_a_crash_is_captured_on_either_stack_with_or_without_its_context(capturing):
    stack = "crash crashing main _start bottom"
    assert lines(capturing, "crashing") == [f"handler <signal> {stack}", stack] * 2


def test_a_stack_overflow_is_captured(capturing):
    def small_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
    assert lines(capturing, "overflowing", preexec_fn=small_stack) == \
        ["all 1 bottom"] * 4 + ["some 0 unreadable"]


def test_captures_that_interrupt_malloc(capturing):
    assert lines(capturing, "profiling") == ["1 bottom"] * 100


def test_a_capture_without_room_for_a_stack(capturing):
    assert lines(capturing, "cramped") == ["cramped unreadable"]


def test_capturing_calls_nothing_that_allocates_or_locks():
    objects = [BUILD / f"obj/tools/live/{name}.o" for name in ("capture", "memory", "registers")]
    called, defined = (set(run("nm", "-j", option, *objects).stdout.split())
                       for option in ("--undefined-only", "--defined-only"))
    assert "symlite_capture" in defined and "syscall" in called
    outside = {re.sub(r"^__(\w+)_chk$", r"\1", name) for name in called - defined
               if not re.match(r"__(asan|stack_chk)_|_GLOBAL_OFFSET", name)}
    assert outside <= {"__errno_location", "pthread_self", "getpid", "gettid", "sigaltstack", "syscall",
                       "open", "pread", "close", "memcpy", "memset", "stpcpy", "strcpy", "strlen"}
    assert "BIND_NOW" in run("readelf", "-d", BUILD / "lib/libsymlite-live.so").stdout


def test_the_documented_example(tmp_path):
    text = re.search(r"```c\n(.*?)```", (ROOT / "docs/backtraces.md").read_text(), re.S)[1]
    (tmp_path / "trace.c").write_text(text)
    found = lines(link(tmp_path / "trace.c", tmp_path / "trace"))
    line = text[:text.index("symlite_backtrace(")].count("\n") + 1
    assert found[0].startswith("#00 pc ") and found[1] == f"      print_stack at {tmp_path}/trace.c:{line}"
    assert "(_start+" in found[-2] and found[-1] == "the stack is complete"
