"""A locked archive costs one wait, and an interrupt ends it.

Sleeps are counted, not slept (fixtures/keeping/waits.c), so no test depends on timing.
"""

import functools
import os
import re
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from support.keeping import NAMES, archive_of, program
from support.sql import MARK_LINE, mark_line
from support.common import (BUILD, EXTENSION, FIXTURES, PRELOAD, PROGRAM_FLAGS, PYTHON_LEAKS, ROOT, SYMLITE,
                            connect, run, scratch)

WAIT = 30


@functools.cache
def wait_library():
    library = scratch() / "waits.so"
    run("gcc", "-shared", "-fPIC", FIXTURES / "keeping" / "waits.c", "-o", library)
    return library


def waits(*command, env=(), **options):
    """How many whole waits a command sat through, and what it wrote."""
    done = run(*command, env={**os.environ, "LD_PRELOAD": f"{PRELOAD or ''} {wait_library()}", **dict(env)},
               status=None, **options)
    return int(re.search(r"^slept (\d+)$", done.stderr, re.M)[1]) / WAIT, done.stdout + done.stderr


@contextmanager
def locked(archive):
    with closing(sqlite3.connect(archive, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        yield


@pytest.fixture
def archive(tmp_path):
    return archive_of(tmp_path / "symbols.db", *NAMES)


def test_each_batch_waits_once(archive, tmp_path):
    run("gcc", *PROGRAM_FLAGS, f"-I{ROOT}", ROOT / "tests/programs/batch.c", f"-L{BUILD}/lib",
        f"-Wl,-rpath,{BUILD}/lib", "-lsymlite", "-pthread", "-o", tmp_path / "batch")
    requests = [word for name in NAMES for address in (1, 2, 3) for word in (program(name).id, address)]
    with locked(archive):
        count, output = waits(tmp_path / "batch", "", 0, *requests, env={"SYMLITE_PATH": archive})
    assert output.count(f"{archive}: database is locked") == len(requests) // 2
    # It asks three batches on each of two threads, which share the clock.
    assert 3 <= count <= 6


STATEMENTS = """
import sqlite3, sys
extension, archive, reach, timeout, warm_up, query = sys.argv[1:]
db = sqlite3.connect(":memory:", timeout=int(timeout))
db.enable_load_extension(True)
db.load_extension(extension)
db.execute(reach, [archive])
db.execute(warm_up).fetchall()
writer = sqlite3.connect(archive, isolation_level=None)
writer.execute("BEGIN EXCLUSIVE")
for _ in range(2):
    try:
        db.execute(query).fetchall()
    except sqlite3.OperationalError as error:
        print(error)
"""
REACHES = ["SELECT sym_open(?)", "ATTACH ? AS symbols"]
QUERIES = ["SELECT * FROM symbolize('{}', 1)", "SELECT sym_status('{}', 1)", "SELECT * FROM sym_lines('{}')",
           "SELECT * FROM sym_builds"]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("reach, timeout", [(REACHES[0], 5), (REACHES[1], 0), (REACHES[1], 5)])
def test_each_statement_waits_once(archive, reach, timeout, query):
    count, output = waits(sys.executable, "-c", STATEMENTS, EXTENSION, archive, reach, timeout,
                          query.format(program("bee").id), query.format(program("ant").id), env=PYTHON_LEAKS)
    assert output.count(f"{archive}: database is locked") == 2
    assert 2 <= count < 2.5


def test_a_drop_in_waits_once_for_many_binaries(archive):
    requests = "".join(f"CODE {program(name).binary} 0x{address}\n" for name in NAMES for address in (1, 2))
    with locked(archive):
        count, output = waits(BUILD / "compat/llvm-symbolizer", input=requests,
                              env={"SYMLITE_PATH": archive})
    assert "database is locked" in output and count == 1


def test_a_writer_waits_once_for_many_binaries(archive):
    with closing(sqlite3.connect(archive, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        count, output = waits(SYMLITE, "ingest", "-j1", archive, program("eel").binary, program("fox").binary)
    assert "database is locked" in output and count * WAIT == 10 * 60


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("reach", REACHES)
def test_an_interrupt_ends_the_wait(archive, reach, query):
    db = connect(timeout=0)
    db.execute(reach, [str(archive)])
    db.execute(query.format(program("bee").id)).fetchall()
    query = query.format(program("ant").id)
    # Nothing but a wait for a lock prepares a statement while this one runs.
    running, waiting = threading.Event(), threading.Event()
    db.set_trace_callback(lambda text: running.set())
    db.set_authorizer(lambda *_: running.is_set() and waiting.set() or sqlite3.SQLITE_OK)
    interrupter = threading.Thread(target=lambda: waiting.wait(60) and db.interrupt())
    with locked(archive), pytest.raises(sqlite3.OperationalError) as caught:
        interrupter.start()
        db.execute(query).fetchall()
    interrupter.join()
    assert caught.value.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT
    assert mark_line(db, program("ant")) == MARK_LINE
