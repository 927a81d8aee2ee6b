"""symlite stack --pid. The right answers are those of eu-stack and llvm-symbolizer with the binaries."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.stack import (DEPTH, PEER_ENVIRONMENT, Programs, assert_same_frames, eu_stack, functions,
                           need_ptrace, pcs, resting_threads, settle, stack)
from support.common import build_id, line_of, run, symlite


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    need_ptrace()
    return Programs(tmp_path_factory.mktemp("stack"), "threads")


@pytest.fixture(scope="module")
def running(programs, tmp_path_factory):
    """A process whose binaries have been deleted."""
    directory = programs.install(tmp_path_factory.mktemp("running") / "with space")
    with resting_threads(directory) as child:
        expected = eu_stack("-p", child.pid)
        shutil.rmtree(directory)
        yield SimpleNamespace(pid=child.pid, directory=directory, expected=expected)


@pytest.fixture
def pid(running):
    settle(running.pid)
    return running.pid


def by_name(archive, pid, *options):
    return {thread["name"]: thread for thread in stack(archive, "--pid", pid, *options)[0]}


def first_mappings(pid):
    found = {}
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, *_, path = line.removesuffix(" (deleted)").split(maxsplit=5)
        found.setdefault(path, int(span.split("-")[0], 16))
    return found


@pytest.mark.parametrize("options", [(), ("--archive-only",)])
def test_frames_equal_eu_stack(programs, running, pid, options):
    threads, messages = stack(programs.archive, "--pid", pid, *options)
    assert_same_frames(threads, running.expected)
    assert (threads[0]["tid"], messages) == (pid, "")


def test_each_kind_of_stack_is_there(programs, pid):
    threads = by_name(programs.archive, pid)
    assert functions(threads["deep"]).count("recurse") == DEPTH + 1
    assert functions(threads["plugin"])[1:4] == ["rest", "plugin_entry", "run"]
    for name in ("handler", "other stack"):
        flagged = [frame["number"] for frame in threads[name]["frames"] if frame["signal_frame"]]
        assert flagged == [functions(threads[name]).index("handler") + 1]
    frames = threads["deep"]["frames"]
    for frame, caller in zip(frames, frames[1:]):
        assert frame["stack_size"] == int(caller["sp"], 16) - int(frame["sp"], 16)


def test_source_equals_llvm_symbolizer(programs, running, pid):
    frames = [frame for thread in by_name(programs.archive, pid).values() for frame in thread["frames"]]
    for name in programs.names:
        path, binary = str(running.directory / name), programs.built / name
        bias = first_mappings(pid)[path]
        ours = {int(frame["pc"], 16) - bias - 1: frame for frame in frames
                if frame["module"] == path and frame["function"] != "_start"}
        answers = json.loads(run("llvm-symbolizer-22", "--output-style=JSON", "-e", binary, *map(hex, ours),
                                 env=PEER_ENVIRONMENT).stdout)
        starts = {line.split()[-1]: line.split()[0] for line in run("nm", binary).stdout.splitlines()}
        assert max(len(answer["Symbol"]) for answer in answers) > 1
        for (address, frame), answer in zip(ours.items(), answers, strict=True):
            assert (frame["address"], frame["build_id"]) == (hex(address), build_id(binary))
            assert frame["function_offset"] == address - int(starts[frame["function"]], 16)
            assert [(each["function"], each["file"], each["line"], each["col"]) for each in frame["source"]] \
                == [(each["FunctionName"], each["FileName"], each["Line"], each["Column"])
                    for each in answer["Symbol"]]


def test_text_is_tombstone_lines_with_source_beneath(programs, running, pid):
    text = symlite("stack", programs.archive, "-p", pid, "--tid", pid).stdout
    assert text.startswith(f"pid: {pid}, tid: {pid}, name: threads\n    #00 pc ")
    assert re.findall(r"^    #(\d+) pc [0-9a-f]{16}  /", text, re.M) == [
        f"{number:02}" for number in range(len(running.expected[pid]))]
    address = running.expected[pid][2][0] - first_mappings(pid)[str(running.directory / "threads")] - 1
    assert re.search(
        rf"#02 pc {address:016x}  {re.escape(str(running.directory))}/threads \(main\+\d+\) "
        rf"\(BuildId: {build_id(programs.built / 'threads')}\)\n"
        r"        inner at \S+threads.c:\d+:\d+\n"
        rf"        inlined into outer at \S+threads.c:{line_of('stack/threads.c', 'inner();')}:\d+\n"
        r"        inlined into main at ", text)


def test_modules(programs, running, pid):
    modules = {module["path"]: module for module in stack(programs.archive, "--pid", pid, "--modules")[0]}
    files = {str(running.directory / name): programs.built / name for name in programs.names}
    files |= {os.path.realpath(path): path for path in programs.libraries}
    assert modules.keys() == {*files, "[vdso]"}
    text = symlite("stack", programs.archive, "--pid", pid, "--modules").stdout
    for path, module in modules.items():
        assert module["start"] == module["load_bias"] == hex(first_mappings(pid)[path])
        assert module["deleted"] == path.startswith(str(running.directory))
        assert path == "[vdso]" or module["build_id"] == build_id(files[path])
        assert f"{module['build_id']} {path}{' (deleted)' * module['deleted']}\n" in text


def test_one_thread(programs, running, pid):
    tid = max(running.expected.keys() - {pid})
    (thread,), _ = stack(programs.archive, "--pid", pid, "--tid", tid)
    assert pcs(thread) == [pc for pc, _ in running.expected[tid]]
    assert stack(programs.archive, "--pid", pid, "--tid", os.getpid(), status=1) == (
        [], f"symlite: process {pid} has no thread {os.getpid()}\n")


def test_hostile_names_stay_text(programs, tmp_path):
    directory = programs.install(tmp_path / os.fsdecode(b"%s\"\033[31m\xff"))
    with resting_threads(directory) as child:
        threads = by_name(programs.archive, child.pid, "--archive-only")
        assert threads["a) \"\n\033[2J\\\ufffd"]["end"] == "bottom"
        assert threads["threads"]["frames"][1]["module"] == f"{tmp_path}/%s\"\033[31m\ufffd/threads"
        symlite("ingest", tmp_path / "other.db", programs.built / "plugin.so")
        for options in ((), ("--modules",), ("--archive-only",)):
            done = symlite("stack", tmp_path / "other.db", "--pid", child.pid, *options, text=False)
            assert re.fullmatch(rb"[ -~\n]+", done.stdout + done.stderr)


def test_missing_build(programs, running, pid, tmp_path):
    archive = tmp_path / "partial.db"
    shutil.copy(programs.archive, archive)
    plugin_id = build_id(programs.built / "plugin.so")
    symlite("remove", archive, plugin_id)
    threads, messages = stack(archive, "--pid", pid, "--archive-only")
    cut, = (thread for thread in threads if thread["end"] != "bottom")
    assert (cut["name"], cut["end"]) == ("plugin", "missing-build")
    assert pcs(cut) == [pc for pc, _ in running.expected[cut["tid"]][:3]]
    assert "plugin.so" in cut["message"] and "plugin.so" in messages and plugin_id in messages
    assert "the stack ends early: " in symlite("stack", archive, "--pid", pid, "--archive-only").stdout
    settle(pid)
    assert_same_frames(stack(archive, "--pid", pid)[0], running.expected)  # from the process itself


@pytest.mark.parametrize("arguments", [(), ("--pid", "1", "--core", "c"), ("--pid", "0"), ("--pid", "1x"),
                                       ("--core", "c", "--tid", "-1"), ("--core", "c", "more")])
def test_wrong_usage(arguments):
    assert "symlite stack" in symlite("stack", "none.db", *arguments, status=2).stderr


def test_no_such_process_or_archive(programs, pid, tmp_path):
    assert "5000000" in symlite("stack", programs.archive, "--pid", 5_000_000, status=1).stderr
    assert "none.db" in symlite("stack", tmp_path / "none.db", "--pid", pid, status=1).stderr
    assert not (tmp_path / "none.db").exists()
