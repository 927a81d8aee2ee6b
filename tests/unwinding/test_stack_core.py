"""symlite stack --core, on the dumps of the kernel, gdb and qemu-user."""

import json
import os
import shutil
import signal
import struct
from types import SimpleNamespace

import pytest

from support.stack import (FLAGS, PEER_ENVIRONMENT, PT_LOAD, PT_NOTE, Programs, allow_core,
                           assert_same_frames, compose_elf, eu_stack, file_note, functions, need_core_limit,
                           need_kernel_cores, need_ptrace, pcs, resting_threads, segments_of, stack)
from support.common import BUILD, PROGRAM_FLAGS, build_id, line_of, run, symlite


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("cores"), "threads", "crash")


@pytest.fixture(scope="module", params=["kernel", "gcore"])
def dump(request, programs, tmp_path_factory):
    """A core dump whose binaries have been deleted."""
    by_kernel = request.param == "kernel"
    need_kernel_cores() if by_kernel else need_ptrace()
    scratch = tmp_path_factory.mktemp("dump")
    directory = programs.install(scratch / "with space")
    with resting_threads(directory, cwd=scratch, env={"MALLOC_ARENA_MAX": "1"}) as child:
        modules, _ = stack(programs.archive, "--pid", child.pid, "--modules")
        if by_kernel:
            child.send_signal(signal.SIGABRT)
            child.wait()
        else:
            run("gdb", "-nx", "-batch", "--readnever", "-p", child.pid, "-ex", "gcore core", cwd=scratch,
                env=PEER_ENVIRONMENT)
    path, = scratch.glob("core*")
    expected = eu_stack("--core", path, "-e", directory / "threads")
    shutil.rmtree(directory)
    return SimpleNamespace(path=path, directory=directory, expected=expected, pid=child.pid, modules=modules,
                           by_kernel=by_kernel)


@pytest.mark.parametrize("options", [(), ("--archive-only",)])
def test_frames_equal_eu_stack(programs, dump, options):
    threads, messages = stack(programs.archive, "--core", dump.path, *options)
    assert_same_frames(threads, dump.expected)
    assert messages == ""
    assert {(thread["pid"], thread["name"]) for thread in threads} == {(dump.pid, "threads")}
    if dump.by_kernel:
        assert [thread["signal"] for thread in threads] == [signal.SIGABRT] + [None] * 5


def test_modules_are_the_process_s(programs, dump):
    assert stack(programs.archive, "--core", dump.path, "--modules")[0] == dump.modules


def test_compressed(programs, dump, tmp_path):
    packed, scratch = tmp_path / "core.zst", tmp_path / "scratch"
    run("zstd", "-1", dump.path, "-o", packed)
    arguments, options = (programs.archive, "--core", packed), {"env": {**os.environ, "TMPDIR": str(scratch)}}
    assert "set TMPDIR" in symlite("stack", *arguments, status=1, **options).stderr
    scratch.mkdir()
    assert_same_frames(stack(*arguments, **options)[0], dump.expected)
    assert not list(scratch.iterdir())
    data = packed.read_bytes()
    packed.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert "cannot be unpacked" in symlite("stack", *arguments, status=1).stderr
    for length in (4, 100, len(data) - 100):
        packed.write_bytes(data[:length])
        assert "truncated" in symlite("stack", *arguments, status=None).stderr


def test_a_limit_on_file_size_does_not_end_a_library_s_host(dump, tmp_path):
    run("zstd", "-1", dump.path, "-o", tmp_path / "core.zst")
    run("cc", *PROGRAM_FLAGS, "-xc", "-", f"-I{BUILD}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib",
        "-lsymlite-live", "-lsymlite", "-o", tmp_path / "host", input="""
        #include <stdio.h>
        #include <symlite_live.h>
        int main(void)
        {
            struct symlite_process *process;
            if (symlite_process_open_core("core.zst", NULL, NULL, 0, &process))
                puts(symlite_error_message());
        }""")
    assert "File too large" in run("prlimit", "--fsize=4096", tmp_path / "host", cwd=tmp_path).stdout


def test_truncated(programs, dump, tmp_path):
    """Whatever frames are left are right."""
    cut, size, counts = tmp_path / "cut", dump.path.stat().st_size, set()
    shutil.copy(dump.path, cut)
    lengths = {size * part // 16 for part in range(1, 16)} | {size - 2 * 4**power for power in range(5, 9)}
    for length in sorted(lengths | {4, 63, 64, 500, 2500, 4000, 9000, 20000}, reverse=True):
        os.truncate(cut, length)
        done = symlite("stack", "--json", "--archive-only", programs.archive, "--core", cut, status=None)
        assert f"{cut}: the core dump is truncated" in done.stderr, length
        assert done.returncode == (0 if done.stdout else 1)
        threads = json.loads(done.stdout or "[]")
        for thread in threads:
            whole = [pc for pc, _ in dump.expected[thread["tid"]]]
            assert pcs(thread) == whole[:max(1, len(thread["frames"]))], length
            assert (thread["end"] == "bottom") == (pcs(thread) == whole)
        counts.add(sum(len(thread["frames"]) for thread in threads))
    assert len(counts) > (3 if dump.by_kernel else 1)


@pytest.mark.parametrize("at_path", ["nothing", "same", "another", "fifo"])
def test_build_that_the_archive_lacks(programs, dump, tmp_path, at_path):
    archive, plugin = tmp_path / "partial.db", dump.directory / "plugin.so"
    shutil.copy(programs.archive, archive)
    symlite("remove", archive, build_id(programs.built / "plugin.so"))
    dump.directory.mkdir()
    try:
        if at_path == "same":
            shutil.copy(programs.built / "plugin.so", plugin)
        elif at_path == "fifo":
            os.mkfifo(plugin)
        elif at_path == "another":
            run("gcc", *FLAGS, "-shared", "-fPIC", "-Dplugin_entry=impostor", programs.built / "plugin.c",
                "-o", plugin)
            symlite("ingest", archive, plugin)
        threads, messages = stack(archive, "--core", dump.path)
    finally:
        shutil.rmtree(dump.directory)
    assert str(plugin) in messages and "impostor" not in str(threads)
    if at_path == "same":
        return assert_same_frames(threads, dump.expected)
    cut, = (thread for thread in threads if thread["end"] != "bottom")
    assert (cut["end"], functions(cut)[1:]) == ("missing-build", ["rest", None])
    assert ("another build" in messages) == (at_path == "another")


def crashed(programs, directory, how):
    need_kernel_cores()
    binaries = programs.install(directory / "bin")
    run(binaries / "crash", how, cwd=directory, preexec_fn=allow_core, status=-signal.SIGSEGV)
    core, = directory.glob("core*")
    expected = eu_stack("--core", core, "-e", binaries / "crash")
    shutil.rmtree(binaries)
    (thread, _), _ = stack(programs.archive, "--core", core, "--archive-only")
    assert thread["signal"] == signal.SIGSEGV and thread["tid"] != thread["pid"]
    return thread, [pc for pc, _ in expected[thread["tid"]]], core


def test_call_through_null(programs, tmp_path):
    thread, _, core = crashed(programs, tmp_path, "null")
    assert (pcs(thread)[0], functions(thread)[:3], thread["end"]) == (0, [None, "choose", "run"], "bottom")
    caller = thread["frames"][1]
    assert (caller["method"], caller["source"][0]["line"]) == ("call", line_of("stack/crash.c", "nothing();"))
    assert ", signal: 11 (SIGSEGV), fault address: 0x0\n" in \
        symlite("stack", programs.archive, "--core", core).stdout


def test_stack_overflow(programs, tmp_path):
    thread, expected, _ = crashed(programs, tmp_path, "overflow")
    assert pcs(thread) == expected and thread["end"] == "bottom"
    assert functions(thread).count("overflow") > 5000


def test_smashed_stack(programs, tmp_path):
    thread, _, _ = crashed(programs, tmp_path, "smash")
    assert (functions(thread), thread["end"]) == (["trap", "smash"], "corrupt")
    assert "0x4141414141414141" in thread["message"]


@pytest.mark.parametrize("content, message", [
    (b"", "it is empty"), (b"some text\n" * 20, "not an ELF file"),
    (compose_elf(62, [], kind=2), "another kind of ELF file"), (compose_elf(243, []), "x86-64 and AArch64"),
    (compose_elf(62, []), "has no threads"), (None, "No such file"), (os.mkfifo, "not a regular file"),
    (os.mkdir, "not a regular file")], ids=lambda value: value if isinstance(value, str) else "")
def test_not_a_core(programs, tmp_path, content, message):
    path = tmp_path / "input"
    if content is not None:
        content(path) if callable(content) else path.write_bytes(content)
    done = symlite("stack", programs.archive, "--core", path, status=1)
    assert done.stderr.startswith(f"symlite: {path}: ") and message in done.stderr and not done.stdout


def test_aarch64(programs, tmp_path):
    """qemu-user dumps real registers and stacks. The list of files and the code that it omits are added."""
    need_core_limit()
    binary, archive = tmp_path / "crash", tmp_path / "arm.db"
    run("aarch64-linux-gnu-gcc", *FLAGS, "-static", "-mbranch-protection=pac-ret", programs.built / "crash.c",
        "-o", binary)
    run("qemu-aarch64", "-s", "262144", binary, "trap", cwd=tmp_path, preexec_fn=allow_core,
        status=-signal.SIGSEGV)
    core, = tmp_path.glob("qemu_*.core")
    image = binary.read_bytes()
    symlite("ingest", archive, binary)
    binary.unlink()
    _, flags, start, size, _ = next(segment for segment in segments_of(image) if segment[0] == PT_LOAD)
    size += -size % 4096
    (_, _, _, _, notes), *memory = segments_of(core.read_bytes())
    if struct.pack("<I", 0x46494c45) not in notes:
        assert "does not list its files" in stack(archive, "--core", core)[1]
    core.write_bytes(compose_elf(183, [
        (PT_NOTE, 0, 0, 0, notes + file_note([(start, start + size, 0, binary)])),
        (PT_LOAD, flags, start, size, image[:4096]),
        *(segment for segment in memory if not start <= segment[2] < start + size)]))
    thread = stack(archive, "--core", core, "--archive-only")[0][0]
    assert functions(thread) == ["trap", "choose", "run", "start_thread", "thread_start"]
    assert thread["end"] == "bottom"
    assert thread["frames"][2]["source"][0]["line"] == line_of("stack/crash.c", "choose(how);")
