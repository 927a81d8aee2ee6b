"""import and report as people use them: wrong orders, shared files, full disks and odd names."""

import gzip
import json
import os
import re
import resource
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

from support.execution import Etrace
from support.perf import Recording
from support.profiles import folded, pprof, query
from support.stored_trace import BUILD, RANGE, SAMPLES, STORED, compose
from support.common import SYMLITE, connect, run, symlite

FORMATS = "top", "folded", "flame", "pprof", "callgrind", "annotate"
HITS = sum(SAMPLES.values())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "symbols.db", "trace.db":
        shutil.copyfile(STORED / name, name)
    compose(tmp_path)


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def named(*names, types=(("samples", "count"), ("cpu", "nanoseconds")), path="/lib/a.so"):
    """A profile with a sample in each function, which only the profile knows."""
    return pprof([([(1, 0x1000 + n, name)], [1, 1000][:len(types)]) for n, name in enumerate(names)],
                 [(0x1000, 0x100000, 0, path, "")], types)


@pytest.mark.parametrize("command, status, cause", [
    ("report cpu.pprof symbols.db", 1, "cpu.pprof: not a symlite archive"),
    ("report trace.db symbols.db", 1, "trace.db: not a symlite archive"),
    ("report symbols.db symbols.db", 1, "it is an archive, not a recording"),
    ("report symbols.db trace.db -o trace.db", 2, "would overwrite its input"),
    ("report symbols.db cpu.pprof -f lcov -o run.etrace", 1, "samples are not coverage"),
    ("report symbols.db cpu.pprof -f lcov -o new", 1, "samples are not coverage"),
    ("report symbols.db cpu.pprof --jit-dir nowhere", 1, "--jit-dir nowhere: no such directory"),
    ("report symbols.db trace.db --jit-dir .", 1, "give them when you import"),
    ("import trace.db symbols.db cpu.pprof", 1, "trace.db: not a symlite archive"),
    ("import symbols.db cpu.pprof trace.db", 1, "cpu.pprof: not a trace database"),
    ("import symbols.db cpu.pprof run.etrace", 1, "cpu.pprof: not a trace database"),
    ("import symbols.db new.db trace.db", 1, "it is a trace database, not a recording"),
    ("import symbols.db - cpu.pprof", 2, "must be a file"),
])
def test_a_mistake_is_named_and_changes_no_file(tmp_path, command, status, cause):
    before = contents(tmp_path)
    assert cause in symlite(*command.split(), status=status).stderr
    assert contents(tmp_path) == before


def test_the_archive_can_hold_the_trace_tables():
    symlite("import", "symbols.db", "symbols.db", "cpu.pprof", "run.etrace", "--exe", BUILD["build_id"])
    for event in "cpu", "time":
        shared, apart = (folded("symbols.db", trace, "-e", event) for trace in ("symbols.db", "trace.db"))
        assert shared == apart
    symlite("check", "symbols.db")


def test_a_bad_recording_does_not_stop_the_others():
    done = symlite("import", "--json", "symbols.db", "new.db", "run.etrace", "cpu.pprof", status=1)
    assert "run.etrace: " in done.stderr and "--exe" in done.stderr
    assert [(each["path"], each["hits"]) for each in json.loads(done.stdout)] == [("cpu.pprof", HITS)]
    assert query("new.db", "SELECT format FROM recordings") == [("pprof",)]


def test_a_relative_directory_that_is_imported_again_counts_once(tmp_path):
    recording = Recording()
    recording.sample(0x1000)
    (tmp_path / "perf.data").mkdir()
    (tmp_path / "perf.data/data").write_bytes(recording.as_file())
    for _ in range(2):
        symlite("import", "symbols.db", "new.db", "perf.data")
    assert query("new.db", "SELECT sum(hits) FROM samples") == [(1,)]


def test_weights_in_different_units_are_not_added(tmp_path):
    (tmp_path / "cycles").write_bytes(named("f", types=(("samples", "count"), ("cpu", "cycles"))))
    symlite("import", "symbols.db", "trace.db", "cycles")
    rows = json.loads(symlite("report", "symbols.db", "trace.db", "--json").stdout)
    assert {(row["unit"], row["self_weight"]) for row in rows} == {(None, None)}
    assert sum(row["self_hits"] for row in rows) == HITS + 1


def test_a_report_repeats_what_the_import_said_of_losses():
    run("sqlite3", "trace.db", "UPDATE recordings SET complete = 0, lost = 36 WHERE format = 'pprof'")
    messages = symlite("report", "symbols.db", "trace.db").stderr
    assert "/opt/cpu.pprof: the recording was cut short" in messages and "lost 36 more" in messages


def test_ranges_that_overlap_add_up_as_in_the_view(tmp_path, monkeypatch):
    start, end = RANGE
    entries = [(101 + n, start + n % 7, end + n) for n in range(-20, 300, 3)]
    (tmp_path / "overlaps").write_bytes(Etrace().file(entries))
    symlite("import", "symbols.db", "new.db", "overlaps", "--exe", BUILD["build_id"])
    rows = json.loads(symlite("report", "symbols.db", "new.db", "--json").stdout)
    assert sum(row["self_weight"] for row in rows) == sum(entry[0] for entry in entries)
    monkeypatch.setenv("SYMLITE_PATH", "symbols.db")
    columns = "function", "self_hits", "total_hits", "self_weight", "total_weight"
    with closing(connect("new.db")) as connection:
        assert {tuple(map(row.get, columns)) for row in rows} == set(connection.execute(
            f"SELECT {', '.join(columns)} FROM function_costs WHERE total_weight OR total_hits"))


def limit_files():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000))


@pytest.mark.parametrize("database", ["trace.db", "new.db"])
def test_an_import_that_fills_the_disk_leaves_nothing(tmp_path, database):
    """It is larger than SQLite's cache, so the disk fills before the commit."""
    (tmp_path / "large").write_bytes(named(*(f"{n:03000}" for n in range(1000))))
    before = contents(tmp_path)
    messages = symlite("import", "symbols.db", database, "large", status=1, preexec_fn=limit_files).stderr
    assert f"{database}: " in messages and "File too large" in messages
    assert contents(tmp_path) == before


@pytest.mark.parametrize("form", FORMATS)
def test_a_report_that_cannot_be_written(form):
    command = [SYMLITE, "report", "symbols.db", "trace.db", "--event=cpu", "--format", form]
    assert "/dev/full: cannot write the report: No space" in run(*command, "-o", "/dev/full", status=1).stderr
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_an_interrupted_copy_of_a_pipe_is_not_left_behind(tmp_path):
    (tmp_path / "spool").mkdir()
    with subprocess.Popen([SYMLITE, "report", "symbols.db", "-"], stdin=subprocess.PIPE,
                          env={**os.environ, "TMPDIR": str(tmp_path / "spool")}) as process:
        # More than a pipe and the first read hold, so the copy has begun when this returns.
        process.stdin.write(b"SQLite format 3\0" + bytes(4 << 20))
        process.stdin.flush()
        process.kill()
    assert not contents(tmp_path / "spool")


HOSTILE = ["a\nb 5", "x;y", "\x1b]0;title\x07", "\x9b2J", "</script><!--", '"\\', "%s%n", "\udcff", "\r", " ",
           "'); DROP TABLE samples; --", "fn=(1)", "w" * 70000]


@pytest.mark.parametrize("form", [*FORMATS, "top --by=line", "top --json"])
def test_odd_names_of_functions_modules_events_and_files_stay_text(tmp_path, form):
    odd = "".join(HOSTILE[:-1])
    recording = tmp_path / odd.replace("/", "")
    recording.write_bytes(named(*HOSTILE, types=(("samples", "count"), (odd, odd)), path=odd))
    done = symlite("report", "symbols.db", recording, "--format", *form.split(), text=False)
    controls = "[\0-\t\v-\x1f\x7f-\x9f]"
    assert not re.search(controls, done.stderr.decode())
    if form == "pprof":
        assert all(name.encode(errors="surrogateescape") in gzip.decompress(done.stdout) for name in HOSTILE)
        return
    text = done.stdout.decode()
    assert not re.search(controls, text) and not re.search("^b 5", text, re.M)
    if form == "folded":
        assert [line[-2:] for line in text.splitlines()] == [" 1"] * len(HOSTILE) and ";" not in text
    elif form == "top --json":
        assert {row["function"] for row in json.loads(text)} >= set(HOSTILE) - {"\udcff"}
    elif form == "flame":
        assert "</script><!--" not in text
