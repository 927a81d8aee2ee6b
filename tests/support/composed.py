"""A trace database written with plain SQL, as a user's converter would, from stacks that a test chooses."""

import sqlite3
from contextlib import closing

TABLES = """
CREATE TABLE trace_meta(key PRIMARY KEY, value);
CREATE TABLE recordings(id INTEGER PRIMARY KEY, path, format, size, modified, complete, lost);
CREATE TABLE events(id INTEGER PRIMARY KEY, recording_id, name, unit);
CREATE TABLE threads(id INTEGER PRIMARY KEY, recording_id, pid, tid, name);
CREATE TABLE modules(id INTEGER PRIMARY KEY, recording_id, path, build_id, matched_by);
CREATE TABLE mappings(id INTEGER PRIMARY KEY, recording_id, module_id, pid, start_addr, end_addr,
                      file_offset);
CREATE TABLE locations(id INTEGER PRIMARY KEY, recording_id, module_id, build_id, addr, file_offset, raw_addr,
                       name);
CREATE TABLE stacks(id INTEGER PRIMARY KEY, recording_id, caller_id, location_id);
CREATE TABLE samples(id INTEGER PRIMARY KEY, event_id, thread_id, timestamp, cpu, hits, weight, stack_id,
                     build_id, addr);
CREATE TABLE ranges(id INTEGER PRIMARY KEY, event_id, module_id, build_id, start_addr, end_addr, hits,
                    weight);
"""


def compose(path, program, samples, event="cpu", module="/bin/prog", like=None):
    """A sample is (stack, hits) or (stack, hits, nanoseconds); a hit takes 1 ms unless it says. A stack
    lists, outermost first, addresses in `program`, or names as a JIT compiler gives them. `like` is a
    trace database whose tables and views are copied."""
    schema = TABLES
    if like:
        with closing(sqlite3.connect(like)) as db:
            schema = "".join(f"{sql};" for sql, in db.execute("SELECT sql FROM sqlite_master") if sql)
    locations, stacks, rows = {}, {}, []
    for stack, hits, *time in samples:
        caller = None
        for frame in stack:
            location = locations.setdefault(frame, len(locations) + 1)
            caller = stacks.setdefault((caller, location), len(stacks) + 1)
        rows.append((hits, time[0] if time else hits * 10**6, caller))
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("PRAGMA synchronous=OFF; BEGIN;" + schema)
        db.execute("INSERT INTO trace_meta VALUES ('format', 1)")
        db.execute("INSERT INTO recordings(id, complete, lost) VALUES (1, 1, 0)")
        db.execute("INSERT INTO events VALUES (1, 1, ?, 'nanoseconds')", (event,))
        db.execute("INSERT INTO modules VALUES (1, 1, ?, ?, 'id')", (module, program.id))
        db.executemany("INSERT INTO locations VALUES (?, 1, ?, ?, ?, NULL, NULL, ?)", [
            (number, *((None, None, None, frame) if isinstance(frame, str) else (1, program.id, frame, None)))
            for frame, number in locations.items()])
        db.executemany("INSERT INTO stacks VALUES (?, 1, ?, ?)", [(n, *key) for key, n in stacks.items()])
        db.executemany("INSERT INTO samples(event_id, hits, weight, stack_id) VALUES (1, ?, ?, ?)", rows)
    return path
