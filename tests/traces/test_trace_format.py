"""Trace databases of earlier releases stay readable. Newer, damaged and hostile ones are refused."""

import json
import shutil
from collections import Counter
from contextlib import closing

import pytest

from support.execution import parse_lcov
from support.profiles import folded, pprof, query, stored_stacks
from support.stored_trace import (BUILD, FILL, FRAMES, MISSING, NANOSECONDS_PER_BYTE, NANOSECONDS_PER_HIT,
                                  OUTSIDE_NANOSECONDS, RANGE, SAMPLES, STORED, TRACES, compose, write_trace)
from support.common import connect, symlite

UNKNOWN = [("[unknown]", None, None)]
STACKS = {tuple(frame for place in places for frame in FRAMES.get(place, UNKNOWN)): hits
          for places, hits in SAMPLES.items()}
INSTRUCTIONS = [(FRAMES[start], 2 * NANOSECONDS_PER_BYTE * (end - start))
                for start, end in zip(FILL, FILL[1:])]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMLITE_PATH", str(tmp_path / "symbols.db"))
    return shutil.copyfile(STORED / "symbols.db", tmp_path / "symbols.db")


@pytest.fixture
def old(tmp_path):
    return shutil.copyfile(STORED / "trace.db", tmp_path / "old.db")


@pytest.fixture(params=["format 1", "format 2", "migrated", "fresh"])
def trace(request, archive, old, tmp_path):
    if request.param == "fresh":
        return write_trace(tmp_path)
    if request.param == "format 2":
        return shutil.copyfile(TRACES[2], old)
    if request.param == "migrated":
        (tmp_path / "empty.pprof").write_bytes(pprof([], []))
        symlite("import", archive, old, tmp_path / "empty.pprof")
        change(old, "DELETE FROM events WHERE recording_id = 3; DELETE FROM recordings WHERE id = 3")
    return old


def ask(trace, sql):
    with closing(connect(trace)) as connection:
        return connection.execute(sql).fetchall()


def change(trace, script):
    with closing(connect(trace)) as connection:
        connection.executescript(script)


def by_function(costs):
    """(self, total) from pairs of frames and a cost."""
    own, total = Counter(), Counter()
    for frames, cost in costs:
        own[frames[0][0]] += cost
        total.update(dict.fromkeys({frame[0] for frame in frames}, cost))
    return {name: (own[name], total[name]) for name in total}


FUNCTION_TIMES = {
    "cpu": by_function((frames, NANOSECONDS_PER_HIT * hits) for frames, hits in STACKS.items()),
    "time": by_function([*INSTRUCTIONS, (UNKNOWN, OUTSIDE_NANOSECONDS)])}


def test_the_tables(trace, request):
    version = 1 if request.node.callspec.params["trace"] == "format 1" else 2
    assert query(trace, "SELECT * FROM trace_meta") == [("format", version)]
    assert query(trace, "SELECT path, format, complete, lost, name, unit FROM recordings AS r"
                        " JOIN events ON recording_id = r.id") == [
        ("/opt/cpu.pprof", "pprof", 1, 0, "cpu", "nanoseconds"),
        ("/opt/run.etrace", "etrace", 1, 0, "time", "nanoseconds")]
    assert stored_stacks(trace) == {
        tuple((BUILD["build_id"], place) if place else (MISSING, None) for place in places): hits
        for places, hits in SAMPLES.items()}
    assert set(query(trace, "SELECT build_id, start_addr, end_addr, hits FROM ranges")) == {
        (BUILD["build_id"], *RANGE, 2), (None, 0x900000, 0x900010, 1)}
    assert b"/tmp/" not in TRACES[version].read_bytes()


def test_the_views(archive, trace):
    assert {tuple(ask(trace, f"SELECT function, file, line FROM stack_frames WHERE stack_id = {stack}"
                             " ORDER BY depth, inline_depth")): hits
            for stack, hits in query(trace, "SELECT stack_id, hits FROM samples")} == STACKS
    for event, times in FUNCTION_TIMES.items():
        assert {name: tuple(rest) for name, *rest in ask(
            trace, f"SELECT function, self_time, total_time FROM function_costs WHERE event = '{event}'")
        } == times
    leaves, lines = Counter(), Counter({None: OUTSIDE_NANOSECONDS})
    for places, hits in SAMPLES.items():
        leaves[places[0]] += hits
    for frames, time in INSTRUCTIONS:
        lines[frames[0][2]] += time
    assert dict(ask(trace, "SELECT addr, hits FROM address_costs WHERE event = 'cpu'")) == leaves
    assert dict(ask(trace, "SELECT line, sum(weight) FROM range_parts AS p LEFT JOIN"
                           " symbolize(p.build_id, p.addr) ON depth = 0 GROUP BY 1")) == lines
    assert ask(trace, "SELECT sum(size), sum(hits) FROM range_parts") == [(RANGE[1] - RANGE[0] + 16, 3)]


def test_the_reports(archive, trace):
    before = trace.read_bytes()
    assert folded(archive, trace) == {
        ";".join(frame[0] for frame in reversed(frames)).replace("]", "] (gone.so)"): hits
        for frames, hits in STACKS.items()}
    for event, times in FUNCTION_TIMES.items():
        rows = json.loads(symlite("report", archive, trace, "--json", "--event", event).stdout)
        assert {row["function"]: (row["self_weight"], row["total_weight"]) for row in rows} == times
    record = parse_lcov(symlite("report", archive, trace, "--format=lcov").stdout)["stack.cc"]
    assert record.entries["_ZN5store4fillERNS_5StackIiEEi"] == 2 and record.entries["main"] == 0
    assert trace.read_bytes() == before


def test_an_old_database_takes_more_recordings(archive, old, tmp_path):
    before = folded(archive, old)
    symlite("import", archive, old, compose(tmp_path)[0])
    assert folded(archive, old) == {stack: 2 * hits for stack, hits in before.items()}


def test_a_migrated_database_is_like_a_new_one_and_keeps_the_users_things(archive, old, tmp_path):
    change(old, "CREATE TABLE notes AS SELECT 7 AS x; CREATE VIEW mine AS SELECT count(*) FROM stack_frames")
    frames = ask(old, "SELECT * FROM mine")[0][0]
    symlite("import", archive, old, compose(tmp_path)[0])
    assert ask(old, "SELECT * FROM notes, mine") == [(7, 2 * frames)]
    schema = ("SELECT m.name, iif(m.type = 'table', c.name, m.sql) FROM sqlite_master AS m LEFT JOIN"
              " pragma_table_info(m.name) AS c WHERE m.name NOT IN ('notes', 'mine') ORDER BY 1, c.cid")
    assert ask(old, schema) == ask(write_trace(tmp_path), schema)


def test_a_recording_of_format_1_is_known_again_while_its_file_is_there(archive, old, tmp_path):
    profile, before = compose(tmp_path)[0], folded(archive, old)
    change(old, f"UPDATE recordings SET path = '{profile}', modified = {profile.stat().st_mtime_ns}"
                " WHERE format = 'pprof'")
    symlite("import", archive, old, shutil.copy(profile, tmp_path / "copy"))
    assert folded(archive, old, "--event", "cpu") == before


@pytest.mark.parametrize("view, key, table", [
    ("location_frames", "location_id", "locations"), ("stack_locations", "stack_id", "stacks"),
    ("stack_frames", "stack_id", "stacks"), ("range_parts", "range_id", "ranges")])
def test_a_view_looks_up_its_key(archive, tmp_path, view, key, table):
    """Ten times the rows take about ten times the steps, not a hundred."""
    def steps(count):
        trace = shutil.copyfile(original, tmp_path / f"{count}.db")
        numbers = f"WITH n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n LIMIT {count})"
        change(trace, f"""
            {numbers} INSERT INTO locations(id) SELECT i FROM n;
            {numbers} INSERT INTO stacks SELECT i, 1, 1, i FROM n;
            {numbers} INSERT INTO samples(stack_id) SELECT i FROM n;
            {numbers} INSERT INTO ranges SELECT i, 2, NULL, NULL, i, i + 1, 1, 1 FROM n;""")
        ticks = []
        with closing(connect(trace)) as connection:
            connection.set_progress_handler(lambda: ticks.append(1), 100)
            assert connection.execute(f"SELECT sum((SELECT count(*) FROM {view} WHERE {key} = t.id))"
                                      f" FROM {table} AS t").fetchone()[0] > count
        return len(ticks)

    original = write_trace(tmp_path)
    assert steps(1000) < 12 * steps(100)


def as_view(table):
    return f"ALTER TABLE {table} RENAME TO real; CREATE VIEW {table} AS WITH RECURSIVE n AS" \
           " (SELECT * FROM real UNION ALL SELECT * FROM n) SELECT * FROM n"


@pytest.mark.parametrize("script, cause", [
    ("UPDATE trace_meta SET value = 3; DROP TABLE mappings", "has format 3, and this symlite reads up to 2"),
    ("DELETE FROM trace_meta", "no format version"),
    (as_view("trace_meta"), "no format version"),
    ("DROP TABLE threads", "a table is missing"),
    (as_view("samples"), "a table is missing"),
    ("ALTER TABLE samples RENAME hits TO h; ALTER TABLE samples ADD hits AS (length(hex(zeroblob(4e8))))",
     "no plain table"),
    ("DROP TABLE mappings; CREATE VIRTUAL TABLE mappings USING rtree(id, a, b)", "a table is missing"),
], ids=lambda value: value[:30])
def test_other_tables_are_refused_untouched(archive, old, tmp_path, script, cause):
    change(old, script)
    before = old.read_bytes()
    for command in ["report", archive, old], ["import", archive, old, compose(tmp_path)[0]]:
        messages = symlite(*command, status=1).stderr
        assert f"{old}: " in messages and cause in messages
    assert old.read_bytes() == before


@pytest.mark.parametrize("script, event, cause", [
    ("UPDATE stacks SET caller_id = id", "cpu", "caller does not come before it"),
    ("UPDATE stacks SET caller_id = 2 WHERE id = 1", "cpu", "caller does not come before it"),
    ("DELETE FROM stacks WHERE id = 1", "cpu", "caller does not come before it"),
    ("UPDATE samples SET stack_id = 99", "cpu", "a sample's stack is missing"),
    ("DELETE FROM locations", "cpu", "a stack's location is missing"),
    ("UPDATE samples SET hits = -1", "cpu", "counts are negative"),
    ("UPDATE samples SET hits = 1 << 62", "cpu", "more than 2^63"),
    ("UPDATE ranges SET hits = -1", "time", "counts are negative"),
    ("UPDATE ranges SET hits = 1 << 62", "time", "more than 2^63"),
], ids=lambda value: value[:30])
def test_damaged_rows_are_refused_and_views_still_end(archive, old, script, event, cause):
    change(old, script)
    for form in "top", "flame", "lcov":
        done = symlite("report", archive, old, "--format", form, "--event", event, status=1)
        assert f"{old}: the trace database is damaged: " in done.stderr and cause in done.stderr
        assert not done.stdout
    assert len(ask(old, "SELECT * FROM stack_frames LIMIT 100")) < 100


def test_a_database_that_is_cut_short_says_so(archive, old, tmp_path):
    whole = old.read_bytes()
    for size in 50, 1024, len(whole) - 512:
        old.write_bytes(whole[:size])
        for command in ["report", archive, old], ["import", archive, old, compose(tmp_path)[0]]:
            messages = symlite(*command, status=1).stderr
            assert f"{old}: " in messages and ("cut short" in messages or "not a SQLite" in messages)
        assert old.read_bytes() == whole[:size]


def test_its_views_and_triggers_are_not_run(archive, old, tmp_path):
    before = symlite("report", archive, old, "--event=time").stdout
    change(old, "DROP VIEW range_parts; CREATE VIEW range_parts AS SELECT 1;"
                "CREATE TRIGGER wipe AFTER INSERT ON samples BEGIN DELETE FROM ranges; END")
    symlite("import", archive, old, compose(tmp_path)[0])
    assert symlite("report", archive, old, "--event=time").stdout == before
