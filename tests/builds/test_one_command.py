"""report, stack and filter without an archive, and ingest of what a recording or core dump names."""

import json
import os
import re
import shutil
import socket
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.builds import CLOCK, at_home, compile_app, flags_in, names, perf, record, report, share
from support.perf import Imported
from support.stack import (PT_LOAD, compose_elf, functions, need_ptrace, segments_of, settle, started,
                           wait_until)
from support.common import SYMLITE, build_id, builds, line_of, run, symlite

HOT_LINE = line_of("builds/app.c", "hot's line")


@pytest.fixture
def app(tmp_path):
    return compile_app(tmp_path / "app")


def forget_cache():
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)


def assert_whole(stacks):
    assert share(stacks, "__libc_start_call_main", "main", "hot", "spin") > 0.8


@pytest.mark.parametrize("options", ["-N -g", "-N -g -z", "-N -g --buildid-mmap", "-N -g --threads",
                                     "-N --call-graph dwarf,4096", "-N -g -o -"])
def test_the_cache_and_a_shipped_archive_outlast_the_program(tmp_path, app, options):
    data, archive = record(tmp_path, options, app, "spin"), tmp_path / "symbols.db"
    assert_whole(report(tmp_path, data)[0])
    symlite("ingest", archive, data)
    assert {build_id(app)} < {build["build_id"] for build in builds(archive)}
    assert "seen in" not in symlite("list", archive).stdout
    compile_app(app, "-DSWAPPED")
    assert_whole(report(tmp_path, data)[0])
    forget_cache()
    symlite("merge", tmp_path / "shipped.db", archive)
    assert_whole(report(tmp_path, tmp_path / "shipped.db", data)[0])
    assert not Path(os.environ["XDG_CACHE_HOME"]).exists()


def test_straight_from_perf(tmp_path, app):
    record(tmp_path, "-N", "true")
    done = run("sh", "-c", f'perf record -qN {" ".join(CLOCK)} -g -o - ./app spin | "$0" report -f folded -',
               SYMLITE, cwd=tmp_path, env=at_home(tmp_path))
    assert ";main;hot;spin " in done.stdout


def test_a_program_that_is_gone_comes_from_the_cache_of_perf(tmp_path, app):
    data = record(tmp_path, "-g", app, "spin")
    app.unlink()
    assert_whole(report(tmp_path, data)[0])


def test_a_debug_directory_and_symlite_path(tmp_path, app, monkeypatch):
    identity, archive = build_id(app), tmp_path / "symbols.db"
    debug = tmp_path / "debug" / ".build-id" / identity[:2] / f"{identity[2:]}.debug"
    debug.parent.mkdir(parents=True)
    symlite("ingest", archive, app)
    run("objcopy", "--only-keep-debug", app, debug)
    run("strip", app)
    data = record(tmp_path, "-N -g", app, "spin")
    assert "hot" not in names(report(tmp_path, data)[0])
    assert_whole(report(tmp_path, "--debug-dir", tmp_path / "debug", data)[0])
    forget_cache()
    monkeypatch.setenv("SYMLITE_PATH", str(archive))
    assert_whole(report(tmp_path, data)[0])


def test_a_trace_database_needs_no_archive_either(tmp_path, app):
    symlite("ingest", tmp_path / "other.db", "/bin/true")
    imported = Imported(tmp_path / "other.db", tmp_path, record(tmp_path, "-N -g -z", app, "spin"))
    assert_whole(report(tmp_path, imported.path)[0])


def test_a_real_server_has_every_name_that_perf_has(tmp_path):
    """With the kernel's frames, where it lets us have them."""
    path = tmp_path / "socket"
    sees_kernel = not os.geteuid() or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2
    with subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", path, "--save", ""], cwd=tmp_path,
                          stdout=subprocess.DEVNULL) as server:
        try:
            with socket.socket(socket.AF_UNIX) as client:
                wait_until(lambda: not client.connect_ex(str(path)))
            data = record(tmp_path, f"-g -p {server.pid}", "redis-benchmark", "-s", path, "-n", "8000", "-t",
                          "set,get,lpush,zadd", event=("-e", "cpu-clock") if sees_kernel else CLOCK)
        finally:
            server.kill()
    text = perf(tmp_path, "script", "--no-inline", "--max-stack", "1000", "-F", "ip,sym,dso").stdout
    theirs = [re.findall(r"^\s*\w+ (.*) \((.*)\)$", stack, re.M) for stack in text.strip().split("\n\n")]
    unnamed = Counter(os.path.basename(module) for stack in theirs for name, module in stack
                      if name == "[unknown]")
    stacks, _ = report(tmp_path, data)
    assert sum(stacks.values()) == len(theirs) > 50
    leaves = {name for stack in theirs for name, module in stack[:1]
              if os.path.basename(module).startswith("redis") and name.isidentifier()}
    assert leaves and leaves <= names(stacks)
    ours = Counter()
    for stack, count in stacks.items():
        for name in stack:
            if unknown := re.fullmatch(r"\[unknown\](?: \((.*)\))?", name):
                ours[unknown[1] or "[unknown]"] += count
    # perf drops a whole chain in which a stray return address looks like one of the kernel's markers.
    assert (ours - unnamed).total() <= theirs.count([]) * max(map(len, stacks))
    assert not sees_kernel or any("sys_" in name for name in names(stacks))


def stack(*words, **options):
    done = symlite("stack", "--json", *words, **options)
    return json.loads(done.stdout)[0], done.stderr


def assert_rests_in_hot(thread):
    assert thread["end"] == "bottom" and functions(thread)[1:4] == ["rest", "hot", "main"]
    assert thread["frames"][2]["source"][0]["line"] == HOT_LINE
    assert thread["frames"][0]["source"][0]["file"].endswith("read.c")


def dump(app):
    need_ptrace()
    with started(app, "rest") as child:
        settle(child.pid)
        run("gdb", "-nx", "-batch", "--readnever", "-p", child.pid, "-ex", "gcore core", cwd=app.parent,
            env={"PATH": "/usr/bin:/bin"})
    return app.parent / "core"


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_the_stack_of_a_process(tmp_path, flags, is_replaced):
    need_ptrace()
    app = compile_app(tmp_path / "app", *flags)
    with started(app, "rest") as child:
        settle(child.pid)
        if is_replaced:
            compile_app(app, "-DSWAPPED", *flags)
        thread, messages = stack("--pid", child.pid)
    assert_rests_in_hot(thread)
    assert messages == ""


def test_the_stack_of_a_core_and_its_archive(tmp_path, app):
    core, archive = dump(app), tmp_path / "symbols.db"
    assert_rests_in_hot(stack("--core", core)[0])
    run("zstd", "-1", core)
    symlite("ingest", archive, f"{core}.zst")
    modules = json.loads(symlite("stack", "--core", core, "--modules", "--json").stdout)
    assert {build["build_id"] for build in builds(archive)} == {module["build_id"] for module in modules}
    assert "[vdso]" in {module["path"] for module in modules}
    compile_app(app, "-DSWAPPED")
    assert_rests_in_hot(stack("--core", core)[0])
    assert_rests_in_hot(stack(archive, "--archive-only", "--core", core)[0])
    forget_cache()
    thread, messages = stack("--core", core)
    assert "cold" not in functions(thread) and "missing build" in messages


@pytest.mark.parametrize("lacks", ["id", "first page"])
def test_a_core_s_module_without_an_id_needs_the_users_word(tmp_path, lacks):
    flags = ("-Wl,--build-id=none",) if lacks == "id" else ()
    app, archive = compile_app(tmp_path / "app", *flags), tmp_path / "symbols.db"
    core = dump(app)
    if lacks == "first page":
        start = int(stack("--core", core, "--modules")[0]["start"], 16)
        kept = [segment for segment in segments_of(core.read_bytes()) if segment[2] != start]
        core.write_bytes(compose_elf(62, [*kept, (PT_LOAD, 5, start + 0x1000, 0x1000, b"")]))
    kept = shutil.copy(app, tmp_path / "kept")
    symlite("ingest", archive, compile_app(app, "-DSWAPPED", *flags))
    for words in (), (archive,):
        thread, messages = stack(*words, "--core", core)
        assert not {"hot", "cold"} & set(functions(thread)) and len(flags_in(messages, app)) == 1
    assert_rests_in_hot(stack("--module", f"app={kept}", "--core", core)[0])
    shutil.copy(kept, app)
    assert_rests_in_hot(stack("--trust-paths", "--core", core)[0])
    [flag] = flags_in(stack("--core", core)[1], app)[:1]
    assert_rests_in_hot(stack(*flag, "--core", core)[0])
