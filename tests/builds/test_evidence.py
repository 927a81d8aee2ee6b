"""A recording's module gets a build only on evidence. Real recordings, whose program is then rebuilt."""

import gzip
import os
import shutil
import subprocess

import pytest

from support.builds import at_home, compile_app, flags_in, names, record, report, share
from support.perf import Imported
from support.profiles import pprof
from support.stack import started
from support.common import build_id, run, symbols, symlite

WITHOUT_IDS = ["-N -g -z", "-N -g -o -", "-N -g --no-buildid", "-N -g -z -k monotonic"]


@pytest.fixture
def app(tmp_path):
    return tmp_path / "app"


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


def assert_right(stacks):
    assert share(stacks, "main", "hot", "spin") > 0.8 and "cold" not in names(stacks)


def assert_unknown(stacks):
    assert share(stacks, "[unknown] (app)") > 0.8 and not names(stacks) & {"hot", "cold", "spin", "main"}


@pytest.mark.parametrize("options", WITHOUT_IDS)
def test_the_earlier_build_at_a_path_is_not_taken_and_the_right_one_is(tmp_path, app, archive, options):
    symlite("ingest", archive, compile_app(app, "-DSWAPPED"))
    data = record(tmp_path, options, compile_app(app), "spin")
    stacks, messages = report(tmp_path, archive, data)
    assert_unknown(stacks)
    assert f"missing build {build_id(app)} {app} " in messages and " 0.00% unresolved" not in messages
    symlite("ingest", archive, app)
    assert_right(report(tmp_path, archive, data)[0])
    assert Imported(archive, tmp_path, data).rows("SELECT matched_by FROM modules WHERE path = ?",
                                                  str(app)) == [("file",)]


def rebuild(app, other):
    compile_app(app, "-DSWAPPED")


def overwrite(app, other):
    """The inode, its generation, the size and the time of modification all stay."""
    before = app.stat()
    app.write_bytes(other.read_bytes())
    os.utime(app, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename(app, other):
    other.rename(app)


@pytest.mark.parametrize("copy", ["original", "copied", "gzipped", "touched"])
@pytest.mark.parametrize("change", [rebuild, overwrite, rename])
def test_a_file_that_has_changed_since_is_no_evidence(tmp_path, app, archive, change, copy):
    other = compile_app(tmp_path / "other", "-DSWAPPED")
    symlite("ingest", archive, compile_app(app))
    right = build_id(app)
    data = record(tmp_path, "-N -g -z", app, "spin")
    change(app, other)
    symlite("ingest", archive, app)
    if copy == "touched":
        data.touch()
    elif copy != "original":
        content, data = data.read_bytes(), tmp_path / "copy"
        data.write_bytes(gzip.compress(content) if copy == "gzipped" else content)
    assert_unknown(report(tmp_path, data)[0])
    stacks, messages = report(tmp_path, archive, data)
    assert_unknown(stacks)
    flags = flags_in(messages, app)
    assert flags == [["--module", f"{app}={each}"] for each in (build_id(app), right)]
    assert_right(report(tmp_path, *flags[1], archive, data)[0])


def test_a_copy_of_the_recording_is_as_good_as_the_original(tmp_path, app):
    data = record(tmp_path, "-N -g -z", compile_app(app), "spin")
    assert_right(report(tmp_path, shutil.copyfile(data, tmp_path / "copy"))[0])


def test_trusted_paths_take_the_only_build_and_the_flag_takes_the_file_that_is_there(tmp_path, app, archive):
    symlite("ingest", archive, compile_app(app))
    data = record(tmp_path, "-N -g -z", app, "spin")
    compile_app(app)
    stacks, messages = report(tmp_path, data)
    assert_unknown(stacks)
    [flag] = flags_in(messages, app)
    for words in flag, ("--module", f"app={app}"), ("--trust-paths",), ("--trust-paths", archive):
        assert_right(report(tmp_path, *words, data)[0])
    assert_unknown(report(tmp_path, data)[0])  # the user's word is not remembered


def test_a_library_that_is_only_a_caller(tmp_path, app, archive):
    """perf's table of ids leaves it out."""
    (tmp_path / "a.c").write_text("void via(void (*f)(void)) { f(); }\nvoid not(void (*f)(void)) { f(); }\n")
    (tmp_path / "b.c").write_text("void not(void (*f)(void)) { f(); }\nvoid via(void (*f)(void)) { f(); }\n")
    (tmp_path / "main.c").write_text("void via(void (*)(void));\nvolatile long sink;\n"
                                     "void spin(void) { while (++sink < 30000000); }\n"
                                     "int main(void) { via(spin); }\n")
    library = tmp_path / "libvia.so"
    run("gcc", "-shared", "-fPIC", "b.c", "-o", library, cwd=tmp_path)
    run("gcc", "main.c", library, "-Wl,-z,now", "-o", app, cwd=tmp_path)
    symlite("ingest", archive, app, library)
    run("gcc", "-shared", "-fPIC", "a.c", "-o", library, cwd=tmp_path)
    data = record(tmp_path, "-N -g", app)
    assert share(report(tmp_path, archive, data)[0], "main", "[unknown] (libvia.so)", "spin") > 0.8
    assert share(report(tmp_path, data)[0], "main", "via", "spin") > 0.8


@pytest.mark.parametrize("replace", ["mv other app", "cat other > app"])
@pytest.mark.parametrize("runs_again", [False, True])
def test_a_program_that_is_replaced_during_the_recording(tmp_path, app, replace, runs_again):
    """perf then lists the new file's id for the path."""
    compile_app(app), compile_app(tmp_path / "other", "-DSWAPPED")
    script = f"./app spin; sleep 0.02; {replace}; sleep 0.02" + "; ./app spin" * runs_again
    stacks, messages = report(tmp_path, record(tmp_path, "-N -g", "sh", "-c", script))
    assert "cold" not in names(stacks) and "--buildid-mmap" in messages
    assert share(stacks, "[unknown] (app)") > 0.2
    if runs_again and replace.startswith("mv"):
        assert share(stacks, "main", "hot", "spin") > 0.2


@pytest.mark.parametrize("replace", ["mv other app", "rm app; cp other app"])
def test_perf_s_cache_shows_a_replacement_after_the_file_has_gone(tmp_path, app, replace):
    compile_app(app), compile_app(tmp_path / "other", "-DSWAPPED")
    data = record(tmp_path, "-g", "sh", "-c", f"./app spin; sleep 0.02; {replace}; sleep 0.02")
    app.unlink()
    stacks, messages = report(tmp_path, data)
    assert "cold" not in names(stacks) and "--buildid-mmap" in messages


def test_the_candidates_include_the_builds_in_perf_s_cache(tmp_path, app):
    record(tmp_path, "", compile_app(app), "spin")
    right = build_id(app)
    data = record(tmp_path, "-N -g -z", app, "spin")
    compile_app(app, "-DSWAPPED")
    flags = flags_in(report(tmp_path, data)[1], app)
    assert flags == [["--module", f"{app}={each}"] for each in (build_id(app), right)]
    assert_right(report(tmp_path, *flags[1], data)[0])


@pytest.mark.parametrize("size", [10, 32])
def test_an_id_of_a_size_that_perf_s_table_cannot_hold(tmp_path, app, archive, size):
    data = record(tmp_path, "-N -g", compile_app(app, "-Wl,--build-id=0x" + "5a" * size), "spin")
    assert_right(report(tmp_path, data)[0])
    symlite("ingest", archive, data)
    app.unlink()
    assert_right(report(tmp_path, archive, data)[0])


FIXED_ID = "-Wl,--build-id=0x" + "5a" * 20


@pytest.mark.parametrize("options", ["-g", "-g --buildid-mmap"])
def test_an_archive_with_another_program_under_the_id(tmp_path, app, archive, options):
    symlite("ingest", archive, compile_app(app, FIXED_ID, "-DSWAPPED"))
    data = record(tmp_path, options, compile_app(app, FIXED_ID), "spin")
    stacks, messages = report(tmp_path, archive, data)
    assert_unknown(stacks)
    assert "another program" in messages
    with started(app, "rest") as child:
        assert "app.c" not in symlite("stack", archive, "--pid", child.pid).stdout


def test_a_rebuild_with_the_same_id_yields_to_the_file_that_ran(tmp_path, app):
    data = record(tmp_path, "-g", compile_app(app, FIXED_ID), "spin")
    compile_app(app, FIXED_ID, "-DSWAPPED")
    assert_right(report(tmp_path, data)[0])


def test_a_stripped_copy_in_the_archive_does_not_hide_a_process_s_names(tmp_path, app, archive):
    run("strip", "-o", tmp_path / "stripped", compile_app(app))
    symlite("ingest", archive, tmp_path / "stripped")
    with started(app, "rest") as child:
        assert "(hot+" in symlite("stack", archive, "--pid", child.pid).stdout


def test_importing_again_keeps_what_the_file_had_shown(tmp_path, app, archive):
    symlite("ingest", archive, compile_app(app))
    data = record(tmp_path, "-N -g -z", app, "spin")
    symlite("import", archive, trace := tmp_path / "trace.db", data)
    compile_app(app, "-DSWAPPED")
    assert "replaces" in symlite("import", archive, trace, data).stderr
    assert_right(report(tmp_path, archive, trace)[0])


@pytest.mark.parametrize("whole_is_gone", [False, True])
def test_the_beginning_of_a_recording_is_not_added_to_the_whole(tmp_path, app, archive, whole_is_gone):
    symlite("ingest", archive, compile_app(app))
    data = record(tmp_path, "-N -g -o -", app, "spin")
    symlite("import", archive, trace := tmp_path / "trace.db", data)
    whole = report(tmp_path, archive, trace)[0]
    (part := tmp_path / "part").write_bytes(data.read_bytes()[:-1001])
    if whole_is_gone:
        data.unlink()
    assert "beginning of an earlier import" in symlite("import", archive, trace, part).stderr
    assert report(tmp_path, archive, trace)[0] == whole
    part.write_bytes(record(tmp_path, "-N -g -o -", app, "spin").read_bytes()[:-1001])
    symlite("import", archive, trace, part)
    assert sum(report(tmp_path, archive, trace)[0].values()) > sum(whole.values())


def test_a_running_program_whose_file_was_replaced_before(tmp_path, app):
    with started(compile_app(app), "rest", *["spin"] * 98) as child:
        compile_app(app, "-DSWAPPED")
        child.stdin.write(b"x")
        child.stdin.flush()
        data = record(tmp_path, f"-N -g -z -p {child.pid}", "sleep", "0.1")
        child.send_signal(subprocess.signal.SIGSTOP)
        stacks, _ = report(tmp_path, data)
    assert share(stacks, "spin") > 0.8 and share(stacks, "cold", "spin") > 0.8  # it has over 99 arguments


def test_a_file_without_an_id_whose_lines_were_edited(tmp_path, app, archive):
    def lines(*words):
        return symlite("report", "--by=line", *words, data, env=at_home(tmp_path))

    for line in 1000, 2000:
        (tmp_path / "a.c").write_text(f"#line {line}\nvolatile long n; int main() {{ while (++n < 3e7); }}\n")
        run("gcc", "-g", "-Wl,--build-id=none", "a.c", "-o", app, cwd=tmp_path)
        if line == 1000:
            symlite("ingest", archive, app)
        data = record(tmp_path, "-N", app)
        assert f"a.c:{line}" in lines().stdout
    done = lines(archive)
    assert "a.c" not in done.stdout and "ingest it again" in done.stderr


def test_gperftools_gives_inodes(tmp_path, app):
    profile = tmp_path / "cpu.prof"
    run(compile_app(app), *["spin"] * 6, env={"LD_PRELOAD": "libprofiler.so", "CPUPROFILE": str(profile),
                                              "CPUPROFILE_FREQUENCY": "1000"})
    assert_right(report(tmp_path, profile)[0])
    shutil.rmtree(os.environ["XDG_CACHE_HOME"])
    compile_app(app, "-DSWAPPED")
    for each in profile, shutil.copyfile(profile, tmp_path / "copy"):
        assert_unknown(report(tmp_path, each)[0])


def test_the_names_in_a_profile_choose_among_the_builds_at_its_path(tmp_path, app, archive):
    profiles = {}
    for flags in (), ("-DSWAPPED",):
        symlite("ingest", archive, compile_app(app, "-no-pie", *flags))
        profiles[build_id(app)] = pprof([([(1, symbols(app)["hot"] + 4, "hot")], [1, 1])],
                                        [(0x401000, 0x402000, 0x1000, str(app), "")])
    for build, profile in profiles.items():
        assert Imported(archive, tmp_path, profile).rows("SELECT build_id, matched_by FROM modules") == [
            (build, "frames")]


def test_the_vdso_without_an_id_is_that_of_the_recorded_kernel(tmp_path, app, archive):
    data = record(tmp_path, "-N -g -z", compile_app(app), "time")
    (tmp_path / "v.c").write_text("void impostor(void) { __asm__(\".fill 4096, 1, 0x90\"); }\n")
    run("gcc", "-shared", "-nostdlib", "-Wl,-N", "v.c", "-o", "v.so", cwd=tmp_path)
    symlite("ingest", archive, tmp_path / "v.so")
    run("sqlite3", archive, "UPDATE symlite_paths SET path = '[vdso]'")
    assert "impostor" not in names(report(tmp_path, archive, data)[0])
    with started(app, "rest") as child:
        symlite("ingest", archive, "--pid", child.pid)
    vdso = "SELECT matched_by, build_id FROM modules WHERE path = '[vdso]'"
    [(evidence, build)] = Imported(archive, tmp_path, data).rows(vdso)
    assert evidence == "file" and build != build_id(tmp_path / "v.so")
    assert build in symlite("list", archive).stdout
    release = os.uname().release.encode()
    elsewhere = data.read_bytes().replace(release, b"0" + release[1:])
    assert Imported(archive, tmp_path, elsewhere).rows(vdso) == [(None, None)]


@pytest.mark.parametrize("change", ["none", "older", "newer", "owner"])
def test_a_jit_map_must_be_the_recorded_process_s(tmp_path, app, change):
    if change == "owner" and os.geteuid():
        pytest.skip("the kernel lets only root give a file away")
    compile_app(app)
    data = record(tmp_path, "-N", "sh", "-c", "./app generate > named")
    path = (tmp_path / "named").read_text().strip()
    try:
        if change == "older":
            os.utime(path, (os.stat(path).st_mtime - 1,) * 2)
        elif change == "newer":
            os.utime(path, (data.stat().st_mtime + 0.1,) * 2)
        elif change == "owner":
            os.chown(path, 65534, 65534)
        stacks, messages = report(tmp_path, data)
    finally:
        os.unlink(path)
    assert ("generated" in names(stacks)) == (change == "none") == (path not in messages)


def test_patchelf_moves_offsets_and_either_layout_answers_early_or_late(tmp_path, app, archive):
    built = compile_app(tmp_path / "built", "-no-pie")
    run("patchelf", "--set-rpath", "$ORIGIN/" + "x" * 500, shutil.copy(built, app))
    data = record(tmp_path, "-N -g --buildid-mmap", app, "spin")
    symlite("ingest", archive, "/bin/true")
    early = Imported(archive, tmp_path, data)
    symlite("ingest", archive, built)
    for source in data, early.path:
        assert_right(report(tmp_path, archive, source)[0])
    assert early.rows("SELECT function FROM function_costs ORDER BY self_hits DESC LIMIT 1") == [("spin",)]


def test_a_stack_that_lacks_a_build_is_cut_until_it_is_imported_again(tmp_path, app, archive):
    data = record(tmp_path, "-N --call-graph dwarf,2048", compile_app(app, "-O1", "-fno-inline"), "spin")
    symlite("ingest", archive, "/bin/true")
    early = Imported(archive, tmp_path, data)
    symlite("ingest", archive, data)
    stacks, messages = report(tmp_path, archive, early.path)
    assert share(stacks, "[cut stack]", "spin") > 0.8 and "import it again" in messages
    for form in "top", "flame", "callgrind":
        assert "[cut stack]" in symlite("report", "--format", form, archive, early.path).stdout
    assert b"[cut stack]" in gzip.decompress(symlite("report", "--format=pprof", archive, early.path,
                                                     text=False).stdout)
    symlite("import", archive, early.path, data)
    stacks, _ = report(tmp_path, archive, early.path)
    assert_right(stacks)
    assert "[cut stack]" not in names(stacks)
    symlite("ingest", tmp_path / "poor.db", "/bin/true")
    assert "earlier import stays" in symlite("import", tmp_path / "poor.db", early.path, data).stderr
    assert report(tmp_path, archive, early.path)[0] == stacks
