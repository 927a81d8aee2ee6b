"""A file that is overwritten while it is read gives an error, at whichever read that happens."""

import functools
import itertools
import os
import shutil

import pytest

from support.debug_files import assert_answers, chain, separate
from support.drop_ins import ADDR2LINE
from support.inputs import other, tar, tree
from support.perf import Program, Recording
from support.profiles import build_busy, busy_pprof, mapping_of, perfetto_export
from support.stack import PEER_ENVIRONMENT, Programs, need_ptrace, resting_threads
from support.common import FIXTURES, PRELOAD, SYMLITE, builds, run, scratch

CHANGED = "changed while it was read"


@functools.cache
def overwriter():
    library = scratch() / "overwriter.so"
    run("gcc", "-shared", "-fPIC", FIXTURES / "overwriter.c", "-o", library)
    return library


def overwritten_runs(victim, command, how, numbers=None, replaced_by=None):
    """Run the command once for each read of the victim, which is overwritten just before that read."""
    original, directory = victim.read_bytes(), scratch()
    replacement, done = directory / "replacement", directory / "done"
    replacement.write_bytes(replaced_by or (b"" if how == "emptied" else
                                            original.replace(b"local_step", b"lokal_step")))
    environment = os.environ | {"LD_PRELOAD": f"{PRELOAD or ''} {overwriter()}", "VICTIM": str(victim),
                                "REPLACEMENT": str(replacement), "DONE": str(done), "HOW": how}
    for number in numbers or itertools.count():
        result = run(*command, env=environment | {"READ_NUMBER": str(number)}, status=None)
        victim.write_bytes(original)
        if not done.exists():
            assert number and result.returncode == 0, result.stderr
            return
        done.unlink()
        assert result.returncode in (0, 1), result.stderr
        yield result


each_way = pytest.mark.parametrize("how", ["emptied", "same size and time"])


@each_way
@pytest.mark.parametrize("kind", ["binary", "debug file", "package"])
def test_ingest_stores_nothing_of_two_versions(tmp_path, how, kind):
    archive, given = tmp_path / "a.db", tmp_path / "prog"
    victim = shutil.copy(chain().path, given)
    if kind == "debug file":
        (tmp_path / "split").mkdir()
        given, victim = separate(given, tmp_path / "split")
    elif kind == "package":
        victim = given = tar(tmp_path / "p.tar", tree(tmp_path / "in", {"prog": chain().path}))
    noticed = 0
    for done in overwritten_runs(victim, [SYMLITE, "ingest", archive, given, other().path], how):
        stored = {build["build_id"]: build for build in builds(archive)}
        assert_answers(archive, other())
        if CHANGED in done.stderr:
            noticed += 1
            assert victim.name in done.stderr
            assert chain().id not in stored or (kind == "debug file" and not stored[chain().id]["has_lines"])
        archive.unlink()
    assert noticed > (kind != "package")
    assert_answers(archive, chain())


@each_way
def test_a_drop_in_caches_nothing_of_two_versions(tmp_path, how):
    victim = shutil.copy(chain().path, tmp_path / "prog")
    command = [ADDR2LINE, "-fie", victim, hex(chain().marks[5][0])]
    for done in overwritten_runs(victim, command, how):
        assert f"{victim}: the file {CHANGED}" in done.stderr and done.returncode == 1
    assert run(*command).stdout.startswith("local_step\n")


@pytest.mark.parametrize("how", ["renamed", "deleted"])
def test_moving_a_file_does_not_change_it(tmp_path, how):
    archive, victim = tmp_path / "a.db", shutil.copy(chain().path, tmp_path / "prog")
    for done in overwritten_runs(victim, [SYMLITE, "ingest", archive, victim], how):
        assert CHANGED not in done.stderr
        archive.unlink(missing_ok=True)
    assert_answers(archive, chain())


@each_way
@pytest.mark.parametrize("kind", ["pprof", "perf", "perfetto"])
def test_recordings(tmp_path, how, kind):
    busy, recording = build_busy(tmp_path), tmp_path / "recording"
    if kind == "pprof":
        recording.write_bytes(busy_pprof(busy, {"left": 3}))
    elif kind == "perf":
        run("perf", "record", "-N", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-o", recording, "--",
            "awk", "BEGIN { while (i < 2e6) i++ }")
    else:
        start, end, offset = mapping_of(busy)
        samples = [(n, 1, 0, [("", 0, busy.address)]) for n in range(20_000)]
        perfetto_export(recording, [(busy.id, offset, 0, start, end, 0, str(busy.path))], samples)
    results = list(overwritten_runs(recording, [SYMLITE, "report", busy.archive, recording], how))
    assert CHANGED in results[-1].stderr and str(recording) in results[-1].stderr
    assert results[-1].returncode == 1 and not results[-1].stdout


@each_way
@pytest.mark.parametrize("packed", [False, True])
def test_core_dumps(tmp_path, how, packed):
    need_ptrace()
    programs, core = Programs(tmp_path, "threads"), tmp_path / "core"
    with resting_threads(programs.built, cwd=tmp_path, env={"MALLOC_ARENA_MAX": "1"}) as child:
        run("gdb", "-nx", "-batch", "--readnever", "-p", child.pid, "-ex", "gcore core", cwd=tmp_path,
            env=PEER_ENVIRONMENT)
    if packed:
        run("zstd", "-1", core)
        core = core.with_suffix(".zst")
    command = [SYMLITE, "stack", programs.archive, "--core", core]
    results = list(overwritten_runs(core, command, how, [1] if packed else [1, 5, 300]))
    assert len(results) == (1 if packed else 3)
    for done in results:
        assert f"{core}: the file {CHANGED}" in done.stderr and done.returncode == 1


def test_a_recording_that_only_grows_is_read(tmp_path):
    program, recording, path = Program(tmp_path), Recording(), tmp_path / "growing"
    program.map(recording)
    for _ in range(200):
        recording.sample(program.at("outer"))
    path.write_bytes(recording.as_pipe())
    recording.sample(program.at("outer"))
    command = [SYMLITE, "report", "-f", "folded", path]
    results = list(overwritten_runs(path, command, "emptied", replaced_by=recording.as_pipe()))
    assert results and {each.stdout for each in results} <= {"outer 200\n", "outer 201\n"}
