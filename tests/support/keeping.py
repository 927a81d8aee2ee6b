"""Builds and archives for the tests of keeping and of durability. Each is made once in a process."""

import functools
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from support.sql import chain
from support.common import CHAIN, assert_marks, connect, scratch, symlite

NAMES = ("ant", "bee", "cat", "dog")
LABELS = {"ant": ["release", "v1"], "bee": ["nightly"], "cat": ["nightly", "v2"], "dog": []}


@functools.cache
def program(name):
    """The chain program, under this file name, with an id made of the name."""
    model = chain()
    build = (name.encode() * 20)[:20]
    binary = scratch() / name
    binary.write_bytes(model.binary.read_bytes().replace(bytes.fromhex(model.id), build))
    return SimpleNamespace(binary=binary, id=build.hex(), marks=model.marks)


def ids(*names):
    return sorted(program(name).id for name in names)


@functools.cache
def _archive_of(names):
    archive = scratch() / "symbols.db"
    for name in names:
        symlite("ingest", *(f"--label={label}" for label in LABELS.get(name, [])), archive,
                program(name).binary)
    return archive


def archive_of(path, *names):
    """Write an archive of these programs, ingested in this order, with their LABELS."""
    return Path(shutil.copyfile(_archive_of(names), path))


def sql(archive, statement, *parameters):
    with closing(sqlite3.connect(archive, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


def stored(archive):
    """Each build's blocks, by id, read without symlite."""
    found = {}
    for build, data in sql(archive, "SELECT build_id, data FROM symlite_layers JOIN symlite_blocks"
                                    " ON id >= first_block AND id < first_block + blocks ORDER BY rank, id"):
        found.setdefault(build.hex(), []).append(data)
    return found


def assert_answers(archive, *names):
    with closing(connect()) as connection:
        connection.execute("SELECT sym_open(?)", (str(archive),))
        for name in names:
            assert_marks(connection, program(name).id, program(name).marks, CHAIN)


def assert_holds(archive, *names):
    """The archive has just these builds, with right answers, and nothing of any other."""
    assert_answers(archive, *names)
    assert sorted(stored(archive)) == ids(*names)
    assert sql(archive, "SELECT count(*) FROM symlite_blocks") == [(sum(map(len, stored(archive).values())),)]
    for table in "builds", "layers", "paths", "labels", "aliases":
        assert {build.hex() for build, in sql(archive, f"SELECT build_id FROM symlite_{table}")} <= set(
            ids(*names))
    symlite("check", archive)


_BLOCK = "(SELECT first_block + {} FROM symlite_layers WHERE build_id = ?1)"
DAMAGE = {
    "directory": f"UPDATE symlite_blocks SET data = zeroblob(40) WHERE id = {_BLOCK.format(0)}",
    "cut block": f"UPDATE symlite_blocks SET data = substr(data, 2) WHERE id = {_BLOCK.format(1)}",
    "lost block": f"DELETE FROM symlite_blocks WHERE id = {_BLOCK.format('blocks - 1')}",
    "swapped block": f"UPDATE symlite_blocks SET data = (SELECT data FROM symlite_blocks"
                     f" WHERE id = {_BLOCK.format(1)}) WHERE id = {_BLOCK.format(2)}",
    "record": "UPDATE symlite_builds SET arch = 'vax' WHERE build_id = ?1",
    "lost record": "DELETE FROM symlite_builds WHERE build_id = ?1",
    "neighbour's blocks": "UPDATE symlite_layers SET first_block = 1 WHERE build_id = ?1",
}


def damage(archive, name, how):
    sql(archive, DAMAGE[how], bytes.fromhex(program(name).id))
