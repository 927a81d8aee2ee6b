"""Which build a log's frames get when they have no id."""

import os
import re
import shutil
import subprocess

import pytest

from support.builds import compile_app, flags_in
from support.filter import STACK, filtered, merged, program, split, tombstone
from support.stack import started
from support.common import SYMLITE, build_id, copy_fixture, run, symlite


def added(log, output):
    return [frames[0][0] for _, frames in split(log, output) if frames]


def read_trace(stream):
    lines = []
    while not lines or "libc" not in lines[-1]:
        lines.append(stream.readline().decode())
        assert lines[-1]
    return "".join(lines[:-1])


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-rdynamic",)])
def test_another_program_of_the_same_name_gives_nothing(tmp_path, flags):
    billing = compile_app(tmp_path / "billing/server", *flags)
    symlite("ingest", tmp_path / "s.db", compile_app(tmp_path / "search/server", "-DSWAPPED", *flags))
    log = run(billing, "stack").stdout
    done = symlite("filter", tmp_path / "s.db", input=log)
    assert done.stdout == log
    other = build_id(tmp_path / "search/server")
    assert flags_in(done.stderr, billing) == [["--module", f"{billing}={other}"]]


def test_an_old_log_and_the_program_that_is_there_now(tmp_path):
    app = compile_app(tmp_path / "app")
    (tmp_path / "log").write_text(log := run(app, "stack").stdout)
    right = shutil.copy(app, tmp_path / "right")
    compile_app(app, "-DSWAPPED")
    done = run("sh", "-c", '(sleep 0.05; cat log) | "$0" filter', SYMLITE, cwd=tmp_path)
    assert not {"hot", "cold"} & set(added(log, done.stdout)) and flags_in(done.stderr, app)
    done = symlite("filter", "--module", f"app={right}", input=log)
    assert added(log, done.stdout)[:3] == ["print_stack", "hot", "main"]


def test_a_running_process_shows_the_file_at_a_random_address(tmp_path):
    if os.path.exists(setting := "/proc/sys/kernel/randomize_va_space") and open(setting).read() == "0\n":
        pytest.skip("the kernel does not randomize addresses")
    app = compile_app(tmp_path / "app")
    with started(app, "stack", ready=0) as child:
        log = read_trace(child.stdout)
        compile_app(app, "-DSWAPPED")
        assert added(log, symlite("filter", input=log).stdout) == ["print_stack", "hot", "main"]


def assert_filtered_live(child, pipe):
    with subprocess.Popen([SYMLITE, "filter"], stdin=pipe, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as reader:
        output = read_trace(reader.stdout)
        child.stdin.close()
        reader.communicate()
    assert re.findall(r"^ +(\w+) at ", output, re.M) == ["print_stack", "hot", "main"]


@pytest.mark.parametrize("flags", [(), ("-no-pie",)])
def test_the_writer_of_the_pipe_shows_its_file(tmp_path, flags):
    with started(compile_app(tmp_path / "app", *flags), "stack", ready=0) as child:
        assert_filtered_live(child, child.stdout)


def test_the_writer_is_seen_through_other_stages_of_the_pipeline(tmp_path):
    with started(compile_app(tmp_path / "app", "-no-pie"), "stack", ready=0) as child, subprocess.Popen(
            ["cat"], stdin=child.stdout, stdout=subprocess.PIPE) as stage:
        assert_filtered_live(child, stage.stdout)


def test_ids_and_names_need_no_archive(tmp_path):
    copy_fixture("filter", tmp_path)
    run("clang-22", "-O1", "-g", "-fsanitize=address", "-Wl,--build-id", "crash.c", "-o", "a", cwd=tmp_path)
    run("gcc", "-O1", "-g", "-rdynamic", "crash.c", "-o", "named", cwd=tmp_path)
    log = run(tmp_path / "a", env={"ASAN_OPTIONS": "symbolize=0"}, status=None).stderr
    assert [frames for _, frames in split(log, symlite("filter", input=log).stdout) if frames][:4] == STACK
    log = run(tmp_path / "named", "handle", status=None).stderr
    assert added(log, symlite("filter", input=log).stdout)[:3] == ["hidden", "outer", "main"]


def test_frames_choose_among_the_builds_of_one_name(tmp_path):
    nightlies = [program(), program("-falign-functions=64"), program("-falign-functions=256")]
    archive = merged(tmp_path, *nightlies)
    for built in nightlies:
        assert filtered(archive, tombstone(built, "/opt/prog", "")) == (STACK, "")


def test_builds_that_differ_only_in_their_lines_are_ambiguous(tmp_path):
    source = copy_fixture("filter", tmp_path) / "crash.c"
    source.write_text("\n" * 100 + source.read_text())
    run("gcc", "-O1", "-g", source, "-o", tmp_path / "prog")
    archive = merged(tmp_path, program())
    symlite("ingest", archive, tmp_path / "prog")
    frames, messages = filtered(archive, tombstone(program(), "/opt/prog", ""))
    assert not frames and "ambiguous: /opt/prog (4 frames)" in messages
    assert [flag[1][10:] for flag in flags_in(messages, "/opt/prog")] == [build_id(tmp_path / "prog"),
                                                                          program().id]


def test_agreement_reaches_nameless_frames_only_in_its_own_stack():
    built = program()
    named = tombstone(built, identity="")
    nameless = re.sub(r" \(\w+\+\d+\)", "", named)
    first = named.splitlines(keepends=True)[0] + "".join(nameless.splitlines(keepends=True)[1:])
    assert filtered(built.archive, first + nameless)[0] == STACK


STATIC_CALLERS = """#include <execinfo.h>
volatile int sink;
void print_stack(void) { void *frames[8]; backtrace_symbols_fd(frames, backtrace(frames, 8), 1); }
%s
int main(int count, char **words) { count < 9 ? one() : two(); }
"""
ONE, TWO = (f"static void {name}(void) {{ print_stack(); sink = 0; }}\n" for name in ("one", "two"))


def with_statics(directory, functions):
    (directory / "a.c").write_text(STATIC_CALLERS % functions)
    run("gcc", "-g", "-rdynamic", "-Wl,--build-id", "a.c", "-o", directory / "app", cwd=directory)
    return directory / "app"


def test_a_later_frame_withdraws_what_its_stack_had_agreed_on(tmp_path):
    log = run(with_statics(tmp_path, ONE + TWO)).stdout
    longer = "static void added(void) { sink = 1, sink = 2, sink = 3, sink = 4; }\n"
    symlite("ingest", tmp_path / "s.db", with_statics(tmp_path, longer + ONE + TWO))
    done = symlite("filter", tmp_path / "s.db", input=log)
    assert done.stdout == log and f"wrong build for {tmp_path}/app (4 frames)" in done.stderr


def test_a_stack_is_not_held_when_the_log_pauses_in_it(tmp_path):
    log = run(app := with_statics(tmp_path, ONE + TWO)).stdout
    symlite("ingest", tmp_path / "s.db", app)
    with subprocess.Popen([SYMLITE, "filter", tmp_path / "s.db"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as reader:
        print(first := log.splitlines()[0], file=reader.stdin, flush=True)
        assert reader.stdout.readline() == first + "\n" and "print_stack at" in reader.stdout.readline()


def test_a_file_that_is_younger_than_the_log_did_not_write_it(tmp_path):
    (tmp_path / "log").write_text(log := run(with_statics(tmp_path, ONE + TWO)).stdout)
    app = with_statics(tmp_path, TWO + ONE)
    for _ in "unknown to the cache", "cached":
        done = run("sh", "-c", '"$0" filter < log', SYMLITE, cwd=tmp_path)
        assert not {"print_stack", "one", "two"} & set(added(log, done.stdout)) and flags_in(done.stderr, app)
        own = run(app).stdout
        assert added(own, symlite("filter", input=own).stdout)[:3] == ["print_stack", "one", "main"]


def test_frames_that_fit_the_rebuild_too_do_not_choose_the_archive_s_build(tmp_path):
    symlite("ingest", archive := tmp_path / "s.db", with_statics(tmp_path, TWO + ONE))
    log = run(with_statics(tmp_path, ONE + TWO)).stdout
    done = symlite("filter", archive, input=log)
    assert added(log, done.stdout)[:2] == ["print_stack", "main"] and "ambiguous" in done.stderr
    assert not os.path.exists(os.path.join(os.environ["XDG_CACHE_HOME"], "symlite"))
