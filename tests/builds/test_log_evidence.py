"""Which build a log's frames get when they have no id."""

import os
import re
import shutil
import subprocess

import pytest

from builds_support import compile_app, flags_in
from filter_support import STACK, filtered, merged, program, split, tombstone
from stack_support import started
from support import SYMLITE, build_id, copy_fixture, run, symlite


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


@pytest.mark.parametrize("flags", [(), ("-no-pie",)])
def test_the_writer_of_the_pipe_shows_its_file(tmp_path, flags):
    app = compile_app(tmp_path / "app", *flags)
    with started(app, "stack", ready=0) as child, subprocess.Popen(
            [SYMLITE, "filter"], stdin=child.stdout, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE) as reader:
        output = read_trace(reader.stdout)
        child.stdin.close()
        reader.communicate()
    assert re.findall(r"^ +(\w+) at ", output, re.M) == ["print_stack", "hot", "main"]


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
