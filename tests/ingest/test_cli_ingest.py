"""The `ingest` verb, and what bad inputs and bad archives do to the command."""

import json
import os
import pty
import re
import shutil
import sqlite3
import struct
import subprocess
import time
from contextlib import closing, suppress

import pytest
import xxhash

from support.common import (CHAIN, SYMLITE, assert_marks, build_chain, build_id, builds, connect, marks, run,
                            symlite)


@pytest.fixture(scope="module")
def prog(tmp_path_factory):
    return build_chain(tmp_path_factory.mktemp("prog"))


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return build_chain(tmp_path_factory.mktemp("other"), "-no-pie", name="other")


@pytest.fixture
def archive(prog, tmp_path):
    symlite("ingest", tmp_path / "a.db", prog)
    return tmp_path / "a.db"


def sql(database, statement, *values):
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def blocks(archive):
    return dict(sql(archive, "SELECT id, data FROM symlite_blocks ORDER BY id"))


def outcomes(*arguments, **options):
    return [each["status"] for each in json.loads(symlite("ingest", "--json", *arguments, **options).stdout)]


def assert_answers(archive, binary):
    with closing(connect(archive)) as connection:
        assert_marks(connection, build_id(binary), marks(binary), CHAIN)


def test_summary_is_one_line(prog, other, tmp_path):
    done = symlite("ingest", "a.db", prog, other, cwd=tmp_path)
    assert re.fullmatch(r"symlite: a.db: 2 builds added; \d+ functions in [\d.]+ k?B \([\d.]+ s\)\n",
                        done.stderr)
    assert not done.stdout and os.listdir(tmp_path) == ["a.db"]
    assert "a.db: 0 builds added, 1 already there (" in symlite("ingest", "a.db", prog, cwd=tmp_path).stderr


def test_ingesting_again_only_records_the_path(archive, prog, tmp_path):
    before = blocks(archive)
    assert outcomes(archive, shutil.copy(prog, tmp_path / "copy"), prog) == ["known", "known"]
    assert blocks(archive) == before
    assert [build["paths"] for build in builds(archive)] == [[str(prog), str(tmp_path / "copy")]]


def assert_redone(archive, prog, *options):
    before = blocks(archive)
    assert outcomes(*options, archive, prog) == ["improved"]
    after = blocks(archive)
    assert not after.keys() & before.keys() and list(after.values()) == list(before.values())
    assert outcomes(archive, prog) == ["known"]
    assert_answers(archive, prog)


def test_force_stores_the_build_anew(archive, prog):
    assert_redone(archive, prog, "--force")


def test_an_older_ingesters_build_is_redone(archive, prog):
    sql(archive, "UPDATE symlite_layers SET ingester = ingester - 1")
    [(build, arch)] = sql(archive, "SELECT build_id, arch FROM symlite_builds")
    [layer] = sql(archive, "SELECT contents, symbols, missing, ingester, first_block, blocks, bytes, digest"
                           " FROM symlite_layers")
    checksum = 0
    for part in build, b"", arch.encode(), *(struct.pack("<q", field) for field in layer):
        checksum = xxhash.xxh3_64_intdigest(part, checksum)
    sql(archive, "UPDATE symlite_builds SET checksum = ?", checksum - (checksum >> 63 << 64))
    assert_answers(archive, prog)
    assert_redone(archive, prog)


def test_blocks_are_the_same_at_any_thread_count(tmp_path):
    # The command itself has many units, with inline functions that they share.
    assert SYMLITE.stat().st_size > 512 << 10
    results = []
    for threads in 1, 2, 3, 16:
        symlite("ingest", "-j", threads, tmp_path / f"{threads}.db", SYMLITE)
        results.append(blocks(tmp_path / f"{threads}.db"))
    assert builds(tmp_path / "1.db")[0]["has_lines"] and all(each == results[0] for each in results)


def slow_ingest(prog, other, directory, ends, terminal_type):
    """The standard error of a run that lasts: between its two binaries, it has more to say than `ends` can
    hold, and nobody reads for a while."""
    reader, writer = ends
    with subprocess.Popen([SYMLITE, "ingest", "a.db", prog, *["m" * 200] * 1000, other], cwd=directory,
                          stderr=writer, env={**os.environ, "TERM": terminal_type}) as child:
        os.close(writer)
        text = b""
        while b"mmm" not in text:
            assert (part := os.read(reader, 256))
            text += part
        time.sleep(0.2)
        with suppress(OSError):  # how a terminal ends
            while part := os.read(reader, 65536):
                text += part
    os.close(reader)
    assert child.returncode == 1
    return text.decode()


def test_progress_bar_on_a_terminal_is_wiped_for_each_message(prog, other, tmp_path):
    text = slow_ingest(prog, other, tmp_path, pty.openpty(), "xterm")
    left, wiped = re.subn(r"(\r(\[[# ]{20}\] +\d+% )?[\w ]+: \w+\x1b\[K)+\r\x1b\[K", "", text)
    assert wiped and re.fullmatch(r"(symlite: m+: No such file or directory\r\n){1000}"
                                  r"symlite: a.db: 2 builds added, 1000 failed; [^\r]*\r\n", left)


@pytest.mark.parametrize("make_ends, terminal_type", [(os.pipe, "xterm"), (pty.openpty, "dumb")])
def test_no_progress_bar_elsewhere(prog, other, tmp_path, make_ends, terminal_type):
    text = slow_ingest(prog, other, tmp_path, make_ends(), terminal_type)
    assert "\x1b" not in text and len(text.splitlines()) == 1001


def test_bad_inputs_are_named_and_the_others_go_in(archive, prog, other, tmp_path):
    causes = {"missing": "No such file", "empty": "it is empty", "script": "not an ELF file",
              "fifo": "not a regular file", "dangling": "No such file"}
    (tmp_path / "empty").touch()
    (tmp_path / "script").write_text("#!/bin/sh\n")
    os.mkfifo(tmp_path / "fifo")
    os.symlink("nowhere", tmp_path / "dangling")
    whole = other.read_bytes()
    for size in {*range(4, 130, 3), *range(130, len(whole), 211), len(whole) - 1}:
        (tmp_path / f"cut{size}").write_bytes(whole[:size])
        causes[f"cut{size}"] = "truncated"
    done = symlite("ingest", "--json", archive, *causes, other, status=1, cwd=tmp_path)
    *failed, last = json.loads(done.stdout)
    for (name, cause), result in zip(causes.items(), failed, strict=True):
        assert result["status"] == "failed" and cause in result["error"]
        assert result["error"].startswith(f"{name}: ")
    assert sorted(done.stderr.splitlines()[:-1]) == sorted(f"symlite: {each['error']}" for each in failed)
    assert last["status"] == "added" and len(builds(archive)) == 2
    assert_answers(archive, prog)
    assert_answers(archive, other)


def test_no_archive_is_made_for_nothing(tmp_path):
    symlite("ingest", "a.db", "missing", status=1, cwd=tmp_path)
    for words in ["list", "a.db"], ["lookup", "a.db", "prog", "1"]:
        assert re.search("a.db: .*No such file", symlite(*words, status=1, cwd=tmp_path).stderr)
    assert not os.listdir(tmp_path)


def test_an_archive_that_cannot_be_made_is_reported_once(prog, other, tmp_path):
    done = symlite("ingest", "no/a.db", prog, other, status=1, cwd=tmp_path)
    assert done.stderr == "symlite: no/a.db: cannot open the archive: No such file or directory\n"


def assert_refused_untouched(archive, other, cause):
    before = archive.read_bytes()
    for verb, *rest in ["ingest", other], ["list"], ["lookup", "prog", "1"]:
        done = symlite(verb, archive, *rest, status=1)
        assert f"{archive}: " in done.stderr and cause in done.stderr and not done.stdout
    assert archive.read_bytes() == before


@pytest.mark.parametrize("content", [b"x", b"notes\n", b"\x7fELF" + bytes(5000)], ids=len)
def test_archive_that_is_no_database(other, tmp_path, content):
    (tmp_path / "a.db").write_bytes(content)
    assert_refused_untouched(tmp_path / "a.db", other, "not a SQLite database")


def test_archive_of_a_newer_format(archive, other):
    sql(archive, "UPDATE symlite_meta SET value = 99 WHERE key = 'format'")
    assert_refused_untouched(archive, other, "format 99, which is newer")


def test_damaged_block_is_an_error_that_force_repairs(archive, prog, other):
    own = blocks(archive)
    symlite("ingest", archive, other)
    words = "lookup", archive, "prog", *(hex(each[0]) for each in marks(prog).values())
    right, noticed = symlite(*words).stdout, 0
    for number, data in own.items():
        damaged = bytearray(data)
        damaged[len(data) // 2] ^= 4
        sql(archive, "UPDATE symlite_blocks SET data = ? WHERE id = ?", damaged, number)
        done = symlite(*words, status=None)
        if done.returncode:
            noticed += 1
            assert done.returncode == 1 and f"{archive}: " in done.stderr and "damaged" in done.stderr
            assert set(done.stdout.splitlines()) < set(right.splitlines())
        else:  # these addresses need no such block
            assert done.stdout == right
        sql(archive, "UPDATE symlite_blocks SET data = ? WHERE id = ?", data, number)
    assert noticed >= 3
    sql(archive, "UPDATE symlite_blocks SET data = x'00' WHERE id <= ?", max(own))
    assert_answers(archive, other)
    symlite("ingest", "--force", archive, prog)
    assert symlite(*words).stdout == right


def test_failed_write_loses_nothing(archive, prog):
    before = blocks(archive)
    done = run("prlimit", f"--fsize={archive.stat().st_size + 1024}", SYMLITE, "ingest", archive, SYMLITE,
               status=1)
    assert f"{archive}: " in done.stderr and "1 failed" in done.stderr
    assert len(builds(archive)) == 1 and blocks(archive) == before


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_ingest_into_a_users_database(prog, tmp_path, journal):
    database = tmp_path / "trace.db"
    sql(database, f"PRAGMA journal_mode={journal}")
    sql(database, "PRAGMA user_version=7")
    sql(database, "CREATE TABLE samples AS SELECT 42 AS addr")
    symlite("ingest", database, prog)
    assert_answers(database, prog)
    assert sql(database, "SELECT * FROM samples, pragma_user_version, pragma_journal_mode") == [
        (42, 7, journal)]
