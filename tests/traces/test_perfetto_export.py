"""Importing Perfetto's SQLite export. The exports are composed from real binaries' addresses."""

import gzip
import sqlite3
from contextlib import closing
import re

import pytest

from support.profiles import (EXPORT_COLUMNS, LINKERS, assert_ways, build_busy, folded, imported, mapping_of,
                              perfetto_export, query, stack)
from support.common import symlite

COUNTS = {"left": 3, "right": 2, "descend": 1}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    built = {linker: build_busy(tmp_path_factory.mktemp(linker), linker) for linker in LINKERS}
    for busy in built.values():
        busy.path.unlink()
    assert built["lld"].address != built["lld"].offset
    return built


@pytest.fixture
def busy(programs):
    return programs["lld"]


def export(busy, directory, script="", with_bias=True, within=0, build=None, more=()):
    """rel_pc is as libunwindstack makes it: the offset in the ELF file, plus the bias that it found."""
    start, end, offset = mapping_of(busy)
    bias = busy.address - busy.offset
    found = bias if with_bias else 0
    mappings = [(busy.id if build is None else build, within + offset, within, start, end, found,
                 str(busy.path)), ("", 0, 0, 0, 0, 0, "/kernel"), ("", 0, 0, 0, 0, 0, "")]
    samples = [(100 + n, 1, n, [("", 0, address - bias + found) for address in stack(busy, way)])
               for way, count in COUNTS.items() for n in range(count)]
    return perfetto_export(directory / "export.db", mappings, samples + list(more), script)


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("with_bias", [True, False], ids=["bias", "no bias"])
@pytest.mark.parametrize("within", [0, 0x7000], ids=["file", "in an apk"])
def test_addresses(programs, tmp_path, linker, with_bias, within):
    busy = programs[linker]
    path = export(busy, tmp_path, with_bias=with_bias, within=within)
    before = path.read_bytes()
    assert_ways(busy, imported(busy.archive, path)[0], COUNTS)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", ["proto", "perf"])
def test_no_caller_is_moved_again(busy, tmp_path, kind):
    script = f"CREATE TABLE metadata AS SELECT 'trace_type' AS name, '{kind}' AS str_value"
    path = export(busy, tmp_path, script, with_bias=False)
    assert_ways(busy, imported(busy.archive, path)[0], COUNTS)


@pytest.mark.parametrize("with_bias", [True, False], ids=["bias", "no bias"])
def test_a_build_may_come_after_the_import(programs, busy, tmp_path, with_bias):
    database, messages = imported(programs["ld"].archive, export(busy, tmp_path, with_bias=with_bias))
    assert busy.id in messages
    assert folded(busy.archive, database)["main;right;helper;spin;churn"] == 2


def test_a_mapping_without_an_id_is_trusted_by_path_and_gzip_is_undone(busy, tmp_path):
    packed = tmp_path / "export.gz"
    packed.write_bytes(gzip.compress(export(busy, tmp_path, build="").read_bytes()))
    assert_ways(busy, imported(busy.archive, packed, "--trust-paths")[0], COUNTS)


def test_named_frames_and_samples_without_a_stack(busy, tmp_path):
    more = [(1, 1, 0, [("schedule", 1, 0), ("do_syscall_64", 1, 0), (None, 0, busy.marks[3])]),
            (2, 1, 0, [("", 0, busy.marks[3]), ("ERROR INVALID_MAP", 2, 0)]), (3, None, None, [])]
    stacks = folded(busy.archive, export(busy, tmp_path, more=more))
    assert stacks == {"main;left;spin;churn": 3, "main;right;helper;spin;churn": 2,
                      "main;descend;descend;descend;spin;churn": 1, "left;do_syscall_64;schedule": 1,
                      "ERROR INVALID_MAP;left": 1, "[unknown]": 1}


def test_threads_sessions_and_allocations(busy, tmp_path):
    database, _ = imported(busy.archive, export(busy, tmp_path, """
        CREATE TABLE thread AS SELECT 1 AS utid, 4243 AS tid, 'it''s; mine' AS name, 7 AS upid;
        CREATE TABLE process AS SELECT 7 AS upid, 4242 AS pid;
        DROP VIEW perf_sample;
        CREATE VIEW perf_sample AS SELECT *, cpu AS perf_session_id FROM __intrinsic_perf_sample;
        CREATE TABLE perf_counter_track(perf_session_id, name, is_timebase);
        INSERT INTO perf_counter_track VALUES (0, 'instructions', 0), (0, 'cpu-clock', 1), (1, 'faults', 1);
        CREATE TABLE heap_profile_allocation(ts, callsite_id, count, size);
        INSERT INTO heap_profile_allocation VALUES (5, 2, 4, 4096), (6, 2, -1, -1024);"""))
    thread = (4242, 4243, "it's; mine")
    assert query(database, "SELECT e.name, timestamp, cpu, sum(hits), sum(weight), pid, tid, t.name"
                           " FROM samples JOIN events AS e ON e.id = event_id LEFT JOIN threads AS t"
                           " ON t.id = thread_id GROUP BY e.id ORDER BY e.id") == [
        ("cpu-clock", 100, 0, 3, None, *thread), ("faults", 101, 1, 2, None, *thread),
        ("samples-2", 102, 2, 1, None, *thread), ("alloc_space", 5, None, 4, 4096, None, None, None)]
    assert folded(busy.archive, database, "--event=alloc_space").keys() == {"main;left;spin;churn"}


OTHER_SAMPLES = """
CREATE TABLE thread AS SELECT 1 AS utid, 4243 AS tid, 'main' AS name, NULL AS upid;
CREATE TABLE cpu_profile_stack_sample AS SELECT 7 AS ts, 1 AS utid, 2 AS callsite_id;
CREATE TABLE instruments_sample AS SELECT 8 AS ts, 1 AS utid, 2 AS callsite_id;
CREATE TABLE stack_sample_task_context AS SELECT 5 AS id, 1 AS utid;"""
ALL_SOURCES = """CREATE TABLE stack_sample(ts, source, {}, callsite_id);
INSERT INTO stack_sample VALUES (100, 'linux.perf', {task}, 2), (7, 'chrome', {task}, 2);"""


@pytest.mark.parametrize("script, rows", [
    ("", [("cpu_profile", 7, 4243), ("instruments", 8, 4243)]),
    (ALL_SOURCES.format("utid", task=1), [("chrome", 7, 4243)]),
    (ALL_SOURCES.format("task_context_id", task=5), [("chrome", 7, 4243)]),
], ids=["older tables", "stack_sample", "with contexts"])
def test_samples_of_other_sources_count_once(busy, tmp_path, script, rows):
    database, messages = imported(busy.archive, export(busy, tmp_path, OTHER_SAMPLES + script))
    assert "warning" not in messages
    assert query(database, "SELECT e.name, timestamp, tid FROM samples JOIN events AS e ON e.id = event_id"
                           " JOIN threads AS t ON t.id = thread_id WHERE e.name != 'samples'") == rows
    assert folded(busy.archive, database, f"--event={rows[0][0]}") == {"main;left;spin;churn": 1}
    assert sum(folded(busy.archive, database).values()) == 6


def test_a_table_of_samples_that_cannot_be_read_is_named(busy, tmp_path):
    path = export(busy, tmp_path, "CREATE VIEW cpu_profile_stack_sample AS SELECT * FROM only_in_perfetto")
    assert "cpu_profile_stack_sample cannot be read" in imported(busy.archive, path)[1]


def test_optional_views_that_only_perfetto_can_run_are_passed_over(busy, tmp_path):
    script = "CREATE VIEW thread AS SELECT 1 AS utid, 1 AS tid, 1 AS upid, extract_arg(1, 'a') AS name"
    assert_ways(busy, imported(busy.archive, export(busy, tmp_path, script))[0], COUNTS)


def test_a_very_deep_stack(busy, tmp_path):
    more = [(1, 1, 0, [("", 0, busy.marks[3])] * 30000)]
    database, _ = imported(busy.archive, export(busy, tmp_path, more=more))
    assert max(map(len, folded(busy.archive, database))) == len(";".join(["left"] * 30000))


def samples_from(source):
    return f"DROP VIEW perf_sample; CREATE VIEW perf_sample(ts, utid, cpu, callsite_id) AS {source}"


MANY = "FROM " + ", ".join(["__intrinsic_stack_profile_callsite"] * 14)


@pytest.mark.parametrize("script, cause", [
    ("UPDATE __intrinsic_stack_profile_callsite SET parent_id = 2 WHERE id = 0", "is its own ancestor"),
    ("UPDATE __intrinsic_stack_profile_callsite SET parent_id = id", "is its own ancestor"),
    ("UPDATE __intrinsic_perf_sample SET callsite_id = 99", "callsite 99 is used but not defined"),
    ("DELETE FROM __intrinsic_stack_profile_frame", "frame 2 is used but not defined"),
    ("DELETE FROM __intrinsic_stack_profile_mapping", "mapping 0 is used but not defined"),
    ("UPDATE __intrinsic_stack_profile_frame SET id = 0", "the same id"),
    ("DROP VIEW stack_profile_mapping", "no such table: stack_profile_mapping"),
    (samples_from("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i, 1, 1, 1 FROM n"),
     "not authorized"),
    (samples_from("SELECT length(printf('%2000000000d', 1)), 1, 1, 1"), "not authorized"),
    (samples_from(f"SELECT 1, 1, 1, 1 {MANY}"), "far more work"),
    (samples_from(f"SELECT count(*), 1, 1, 1 {MANY}"), "far more work"),
], ids=lambda value: value[:30])
def test_a_damaged_or_endless_export_is_a_clear_error(busy, tmp_path, script, cause):
    path = export(busy, tmp_path, script)
    messages = symlite("import", busy.archive, tmp_path / "trace.db", path, status=1).stderr
    assert f"{path}: " in messages and cause in messages


# As trace_processor orders them, the views come last, and their part of the schema with them.
LATE_VIEWS = "".join(f"CREATE TABLE filler_{n}({'x' * 200});" for n in range(8)) + "".join(
    f"DROP VIEW {name}; CREATE VIEW {name} AS SELECT * /* {'x' * 600} */ FROM __intrinsic_{name};"
    for name in EXPORT_COLUMNS)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_an_export_that_is_cut_short_gives_what_it_holds(busy, tmp_path, pack):
    more = [(n, 1, 0, [("", 0, address) for address in stack(busy, "left")]) for n in range(300)]
    path = export(busy, tmp_path, LATE_VIEWS, more=more)
    whole = path.read_bytes()
    expected = {"main;left;spin;churn": 303, "main;right;helper;spin;churn": 2,
                "main;descend;descend;descend;spin;churn": 1}
    totals = []
    for size in 17, 99, 511, *range(512, len(whole), 1100), len(whole) - 1:
        path.write_bytes(pack(whole[:size]))
        done = symlite("report", busy.archive, path, "--format=folded", status=None)
        assert "cut short" in done.stderr and str(path) in done.stderr
        stacks = {name: int(count) for name, count in re.findall(r"(.+) (\d+)\n", done.stdout)}
        assert done.returncode == (0 if stacks else 1)
        assert all(count <= expected[name] for name, count in stacks.items())
        totals.append(sum(stacks.values()))
    assert totals == sorted(totals) and totals[0] == 0 and totals[-1] == 306
    assert query(imported(busy.archive, path)[0], "SELECT complete FROM recordings") == [(0,)]


def move_to_end(name):
    """The script that gives a table new pages, after all others."""
    return f"CREATE TABLE moved AS SELECT * FROM __intrinsic_{name}; DROP VIEW {name};" \
           f" CREATE VIEW {name} AS SELECT * FROM moved;"


def test_the_samples_before_a_cut_are_kept(busy, tmp_path):
    path = export(busy, tmp_path, more=[(n, 1, 0, [("", 0, busy.marks[3])]) for n in range(1000)])
    path.write_bytes(path.read_bytes()[:-1500])
    stacks = folded(busy.archive, path)
    assert 800 < stacks.pop("left") < 1000 and sorted(stacks.values()) == [1, 2, 3]


@pytest.mark.parametrize("lost", ["mapping", "frame", "callsite"])
def test_samples_whose_stacks_were_cut_off_are_unknown_code(busy, tmp_path, lost):
    path = export(busy, tmp_path, move_to_end(f"stack_profile_{lost}"))
    (page,), = query(path, "SELECT rootpage FROM sqlite_master WHERE name = 'moved'")
    path.write_bytes(path.read_bytes()[:512 * page - 1])
    stacks = folded(busy.archive, path)
    assert sum(stacks.values()) == 6 and set(";".join(stacks).split(";")) == {"[unknown]"}


def test_rows_in_a_write_ahead_log_are_not_passed_over(busy, tmp_path):
    path = export(busy, tmp_path)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode=WAL; CREATE TABLE later(x)")
        assert "wal_checkpoint" in symlite("report", busy.archive, path, status=1).stderr
        writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert_ways(busy, imported(busy.archive, path)[0], COUNTS)
