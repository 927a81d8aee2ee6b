"""Modules that are not simply one mapped file: in gaps, copied, rewritten, in an APK, or Go's."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest

from support.builds import perf
from support.common import FIXTURES, build_id, builds, frame, run, symlite
from support.go import run_go
from support.maps import Map, mappings
from support.stack import (PEER_ENVIRONMENT, allow_core, functions, need_kernel_cores, need_ptrace, settle,
                           stack,
                           started)

SOURCE = FIXTURES / "stack/hosted.c"
OWN = ["rest", "visit", "main"]
APK_OFFSET = 0x8000


def build(directory, *flags, library=(), rounds=0):
    run("gcc", "-O1", "-gdwarf-4", "-Wl,--build-id", *flags, SOURCE, "-o", directory / "host")
    run("gcc", "-O1", "-g", "-Wl,--build-id,-e,visit,-z,noseparate-code", "-shared", "-fPIC", "-nostdlib",
        f"-DLIBRARY={rounds}", *library, SOURCE, "-o", directory / "lib.so")
    return directory / "host", directory / "lib.so"


def archive_of(directory, *binaries):
    symlite("ingest", directory / "a.db", *binaries, os.path.realpath("/lib/x86_64-linux-gnu/libc.so.6"))
    return directory / "a.db"


def own_frames(archive, *arguments, **options):
    (thread,), _ = stack(archive, "--archive-only", *arguments, **options)
    assert thread["end"] == "bottom"
    return [name for name in functions(thread) if name in OWN]


def assert_process_and_core(archive, child, directory, *core_options):
    need_ptrace()
    settle(child.pid)
    assert own_frames(archive, "--pid", child.pid) == OWN
    run("gdb", "-nx", "-batch", "--readnever", "-p", child.pid, "-ex", "gcore core", cwd=directory,
        env=PEER_ENVIRONMENT)
    assert own_frames(archive, "--core", directory / "core", *core_options) == OWN


def test_a_library_and_generated_code_between_a_program_s_segments(tmp_path):
    host, library = build(tmp_path, "-no-pie", "-Wl,-z,max-page-size=0x200000,-z,separate-code",
                          library=["-Wl,-Ttext-segment=0x480000"])
    with started(host, library, env={"GENERATE_AT": str(0x500000)}) as child, Map(child.pid) as modules:
        starts = {each.start: each.path for each in mappings(child.pid)}
        assert [starts[start] for start in (0x480000, 0x500000, 0x600000)] == [str(library), "", str(host)]
        assert [found and found.path.decode()
                for found in map(modules.find, (0x400000, 0x480000, 0x500000, 0x600000))
                ] == [str(host), str(library), None, str(host)]
        assert_process_and_core(archive_of(tmp_path, host, library), child, tmp_path)


def test_code_and_headers_that_were_copied_to_anonymous_memory(tmp_path):
    host, library = build(tmp_path, "-no-pie", "-Wl,-z,noseparate-code")
    with started(host, library, env={"REPLACE_CODE": "1"}) as child, Map(child.pid) as modules:
        assert mappings(child.pid)[0][2:] == (True, 0, "")
        found = modules.find(0x400000)
        assert (found.path.decode(), found.hex_id) == (str(host), build_id(host))
        assert_process_and_core(archive_of(tmp_path, host, library), child, tmp_path)
        assert " (rest+" in symlite("stack", "--pid", child.pid).stdout


def test_a_program_whose_headers_bolt_has_moved(tmp_path):
    host, library = build(tmp_path, "-Wl,-q")
    run("llvm-bolt-22", host, "-o", tmp_path / "bolted", "-update-debug-sections")
    with started(tmp_path / "bolted", library) as child:
        assert_process_and_core(archive_of(tmp_path, tmp_path / "bolted", library), child, tmp_path)


def test_a_core_with_relative_paths(tmp_path):
    host, library = build(tmp_path)
    archive = archive_of(tmp_path, host, library)
    with started(host, library) as child:
        assert_process_and_core(archive, child, tmp_path)
    core, directory = tmp_path / "core", os.fsencode(tmp_path) + b"/"
    core.write_bytes(core.read_bytes().replace(directory, b"." + b"/" * (len(directory) - 1)))
    assert own_frames(archive, "--core", core, cwd="/") == OWN
    assert " (visit+" in symlite("stack", "--core", core, cwd=tmp_path).stdout


def make_apk(library):
    path = library.with_name("base.apk")
    with zipfile.ZipFile(path, "w") as apk:
        apk.writestr("classes.dex", b"dex" * 3000)
        member = zipfile.ZipInfo("lib/x86_64/lib.so")
        member.extra = bytes(APK_OFFSET - apk.fp.tell() - 30 - len(member.filename))
        apk.writestr(member, library.read_bytes())
    assert path.read_bytes().index(b"\x7fELF") == APK_OFFSET
    return path


def test_a_library_that_is_mapped_from_an_apk(tmp_path):
    host, library = build(tmp_path)
    apk = make_apk(library)
    with started(host, apk, str(APK_OFFSET)) as child:
        archive = archive_of(tmp_path, host, apk)
        assert_process_and_core(archive, child, tmp_path, "--trust-paths")
        assert "visit" not in symlite("stack", archive, "--core", tmp_path / "core").stdout
        symlite("ingest", tmp_path / "live.db", "--pid", child.pid)
    assert [each["paths"] for each in builds(tmp_path / "live.db") if each["build_id"]
            == build_id(library)] == [
        [f"{apk}!/lib/x86_64/lib.so"]]


def test_a_recording_of_it_needs_the_apk_that_ran(tmp_path):
    host, library = build(tmp_path, rounds=50_000_000)
    apk, recording = make_apk(library), tmp_path / "perf.data"
    perf(tmp_path, "record", "-N", "-e", "cpu-clock:u", "-o", recording, host, apk, APK_OFFSET)
    archive = archive_of(tmp_path, apk)
    for words in [archive], []:
        assert "visit " in symlite("report", "--format=folded", *words, recording).stdout
    shutil.copy(apk, tmp_path / "copy")
    (tmp_path / "copy").replace(apk)
    assert "visit " not in symlite("report", "--format=folded", archive, recording).stdout


@pytest.mark.parametrize("ldflags", ["", "-s -w"])
def test_the_core_of_a_go_program(tmp_path, tmp_path_factory, ldflags):
    need_kernel_cores()
    run_go(tmp_path_factory, "build", f"-ldflags={ldflags}", "-o", tmp_path / "prog",
           FIXTURES / "go/crash.go")
    symlite("ingest", tmp_path / "a.db", tmp_path / "prog")
    run("./prog", cwd=tmp_path, env={"GOTRACEBACK": "crash"}, preexec_fn=allow_core, status=None)
    (tmp_path / "prog").unlink()
    threads, _ = stack(tmp_path / "a.db", "--core", *tmp_path.glob("core*"))
    (crashed,) = [thread for thread in threads if "main.main" in functions(thread)]
    own = [(each["function"], Path(each["source"][0]["file"]).name, each["source"][0]["line"])
           for each in crashed["frames"] if each["function"].startswith("main.")]
    assert own == [frame("main.fetch", "go/crash.go", "the fault"),
                   frame("main.main", "go/crash.go", "from main")]
    assert crashed["end"] == "bottom"
