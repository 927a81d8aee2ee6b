"""Nothing is lost to a crash, a full disk or other writers, and read-only archives work.

Faults come at a counted system call (fixtures/keeping/faults.c), so no test depends on timing.
"""

import functools
import itertools
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from support.family import assert_family, family_archive, member
from support.keeping import NAMES, archive_of, assert_answers, assert_holds, ids, program, sql, stored
from support.sql import MARK_LINE, mark_line
from support.common import (EXTENSION, FIXTURES, PRELOAD, SYMLITE, build_chain, connect, host_environment,
                            marks, run, scratch, symlite)


@functools.cache
def fault_library():
    library = scratch() / "faults.so"
    run("gcc", "-shared", "-fPIC", FIXTURES / "keeping" / "faults.c", "-o", library)
    return library


def with_fault(fault, at=None):
    place = {"FAULT_AT": str(at)} if at else {}
    return {**os.environ, "LD_PRELOAD": f"{PRELOAD or ''} {fault_library()}", "FAULT": fault, **place}


def lookup(archive, name, *prefix, **options):
    return run(*prefix, SYMLITE, "lookup", archive, program(name).id, hex(program(name).marks[3][0]),
               **options)


def assert_lookup(archive, name, *prefix):
    assert f"main.c:{MARK_LINE}:" in lookup(archive, name, *prefix).stdout


def assert_attached(archive, name):
    with closing(connect(timeout=0)) as connection:
        connection.execute("ATTACH ? AS symbols", (str(archive),))
        assert mark_line(connection, program(name)) == MARK_LINE


READERS = (assert_lookup, assert_answers, assert_attached)


def faulty_runs(fault, stride, reset, command):
    """Run the command with the fault at every `stride`th call, until it has no such call left."""
    for at in itertools.count(1, stride):
        reset()
        done = symlite(*command, env=with_fault(fault, at), status=None)
        yield done
        if not done.returncode:
            assert at > 10, "the fault library sees no writes"
            return
        assert done.returncode == (-signal.SIGKILL if fault == "kill" else 1), done.stderr
        assert fault == "kill" or "disk is full" in done.stderr or "No space left" in done.stderr


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("verb, stride", [("ingest", 1), ("force", 4), ("merge", 4), ("prune", 4)])
def test_a_fault_at_any_write_leaves_the_old_state_or_the_new(tmp_path, fault, verb, stride):
    archive, source = tmp_path / "symbols.db", archive_of(tmp_path / "source.db", *NAMES)
    command, before, after = {
        "ingest": (["ingest", archive, program("cat").binary], NAMES[:2], NAMES[:3]),
        "force": (["ingest", "--force", archive, program("ant").binary], NAMES[:2], NAMES[:2]),
        "merge": (["merge", archive, source], NAMES[:2], NAMES),
        "prune": (["prune", "--label", "nightly", archive], NAMES, ("ant", "dog")),
    }[verb]
    blocks = stored(source)
    old, new = ({build: blocks[build] for build in ids(*names)} for names in (before, after))

    def reset():
        archive.with_name("symbols.db-journal").unlink(missing_ok=True)
        archive_of(archive, *before)

    # Whoever comes first after the fault has to roll it back, so they take turns.
    for done, first in zip(faulty_runs(fault, stride, reset, command), itertools.cycle([*READERS, None])):
        if first:
            first(archive, "ant")
            assert stored(archive) in ([old, new] if done.returncode else [new])
            assert sql(archive, "PRAGMA integrity_check") == [("ok",)]
        symlite(*command)
        assert stored(archive) == new
    assert_holds(archive, *after)


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("verb, stride", [("ingest", 7), ("force", 23), ("remove", 29)])
def test_a_fault_harms_no_build_that_shares_blocks(tmp_path, fault, verb, stride):
    archive = tmp_path / "symbols.db"
    command, after = {
        "ingest": (["ingest", archive, member(3).binary], {0, 1, 2, 3}),
        "force": (["ingest", "--force", archive, member(0).binary], {0, 1, 2}),
        "remove": (["remove", archive, member(0).id], {1, 2}),
    }[verb]

    def reset():
        archive.with_name("symbols.db-journal").unlink(missing_ok=True)
        family_archive(archive, 0, 1, 2)

    for done in faulty_runs(fault, stride, reset, command):
        symlite("check", archive)
        is_new = not done.returncode or len(stored(archive)) == len(after)
        assert_family(archive, after if is_new else {0, 1, 2})


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_fault_while_the_archive_is_made(tmp_path, fault):
    archive = tmp_path / "symbols.db"
    command = ["ingest", archive, program("ant").binary]

    def reset():
        for file in tmp_path.iterdir():
            file.unlink()

    for _, query_first in zip(faulty_runs(fault, 1, reset, command), itertools.cycle([True, False])):
        if query_first:
            done = lookup(archive, "ant", status=None)
            # Only a full disk makes it fall back on creating the file in place.
            causes = "unknown build", "No such file" if fault == "kill" else "the file is empty"
            assert f"main.c:{MARK_LINE}:" in done.stdout or any(cause in done.stderr for cause in causes)
        symlite(*command)
        assert_answers(archive, "ant")
        assert sql(archive, "SELECT * FROM pragma_integrity_check, pragma_page_size, pragma_auto_vacuum") == [
            ("ok", 1024, 1)]


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([SYMLITE, *arguments], stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def stops(process):
    """Yield each time that the process has stopped, and check that it ends well."""
    while os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        yield
        process.send_signal(signal.SIGCONT)
    assert process.wait() == 0, process.stderr.read()


def test_no_lock_is_held_while_dwarf_is_parsed(tmp_path):
    archive, count = archive_of(tmp_path / "symbols.db", "ant"), 0
    bee = build_chain(tmp_path, "-gsplit-dwarf", f"-Wl,--build-id=0x{program('bee').id}", name="bee")
    assert marks(bee) == program("bee").marks
    with started("ingest", archive, bee, env=with_fault("parse")) as ingest:
        for count, _ in enumerate(stops(ingest), 1):
            with closing(sqlite3.connect(archive, timeout=0)) as connection:
                connection.execute("BEGIN EXCLUSIVE")
            if count == 1:
                symlite("ingest", archive, program("cat").binary, bee)
    assert count > 1
    assert_holds(archive, "ant", "bee", "cat")


def test_readers_answer_while_a_writer_is_in_its_transaction(tmp_path):
    archive, count = archive_of(tmp_path / "symbols.db", "ant"), 0
    with started("ingest", archive, program("bee").binary, env=with_fault("stop", 1)) as ingest:
        for count, _ in enumerate(stops(ingest), 1):
            with closing(sqlite3.connect(archive, timeout=0)) as connection:
                with pytest.raises(sqlite3.OperationalError, match="locked"):
                    connection.execute("BEGIN IMMEDIATE")
            for reader in READERS:
                reader(archive, "ant")
    assert count == 1
    assert_holds(archive, "ant", "bee")


def test_simultaneous_ingests_into_a_new_archive_with_readers(tmp_path):
    archive = tmp_path / "symbols.db"
    names = [f"p{number:02}" for number in range(24)]
    shares = [[program(name).binary for name in [*names[first::8], "ant"]] for first in range(8)]
    with ExitStack() as stack:
        writers = [stack.enter_context(started("ingest", archive, *share)) for share in shares]
        while not archive.exists() and writers[0].poll() is None:
            time.sleep(0.001)
        opened, attached = (stack.enter_context(closing(connect(timeout=60))) for _ in range(2))
        opened.execute("SELECT sym_open(?)", (str(archive),))
        attached.execute("ATTACH ? AS symbols", (str(archive),))
        seen, running = set(), True
        while running:
            running = any(writer.poll() is None for writer in writers)
            for connection, name in itertools.product((opened, attached), names):
                line = mark_line(connection, program(name))
                assert line == MARK_LINE or (line is None and name not in seen)
                seen |= {name} if line else set()
            if seen:
                assert_lookup(archive, min(seen))
        assert [writer.stderr.read() for writer in writers if writer.returncode] == []
    assert seen == set(names)
    assert_holds(archive, "ant", *names)


def test_writers_of_every_kind_at_once(tmp_path):
    first, second = archive_of(tmp_path / "a.db", *NAMES), archive_of(tmp_path / "b.db", "eel")
    commands = [("merge", "--label=v1", second, first), ("merge", "--build=eel", first, second),
                ("remove", first, "dog"), ("prune", "--label=nightly", first),
                ("ingest", first, program("fox").binary), ("check", first)]
    with ExitStack() as stack:
        for process in [stack.enter_context(started(*each, stdout=subprocess.DEVNULL)) for each in commands]:
            assert process.wait() == 0, process.stderr.read()
    assert_holds(first, "ant", "eel", "fox")
    assert_holds(second, "ant", "eel")


def test_a_base_is_removed_while_others_come_to_share_with_it(tmp_path):
    archive = family_archive(tmp_path / "symbols.db", 0, 1, 2)
    source = family_archive(tmp_path / "source.db", 6, 7)
    commands = [*(("ingest", archive, member(number).binary) for number in (3, 4, 5)),
                ("merge", archive, source), *(("remove", archive, member(number).id) for number in (0, 2))]
    with ExitStack() as stack:
        for process in [stack.enter_context(started(*each, stdout=subprocess.DEVNULL)) for each in commands]:
            assert process.wait() == 0, process.stderr.read()
    assert_family(archive, {1, 3, 4, 5, 6, 7})


@pytest.fixture
def unprivileged():
    """A command prefix under which even root obeys permission bits."""
    prefix = [] if os.geteuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    if prefix and run(*prefix, "true", status=None).returncode:
        pytest.skip("the kernel does not let root give up its capabilities here")
    return prefix


@contextmanager
def read_only(directory):
    for file in directory.iterdir():
        file.chmod(0o444)
    directory.chmod(0o555)
    try:
        yield
    finally:
        directory.chmod(0o755)
        for file in directory.iterdir():
            file.chmod(0o644)


@pytest.fixture
def shipped(tmp_path):
    (tmp_path / "shipped").mkdir()
    return archive_of(tmp_path / "shipped" / "symbols.db", "ant", "bee")


def test_a_read_only_file_in_a_read_only_directory(shipped, tmp_path, unprivileged):
    ant, before = program("ant"), shipped.read_bytes()
    query = f"SELECT line FROM symbolize('{ant.id}', {ant.marks[3][0]})"
    with read_only(shipped.parent):
        for path in shipped, shipped.with_name("new"):
            run(*unprivileged, "sh", "-c", ': >> "$0"', path, status=2)
        assert_lookup(shipped, "ant", *unprivileged)
        assert_lookup(shipped.parent, "bee", *unprivileged)
        assert ant.id in run(*unprivileged, SYMLITE, "list", shipped).stdout
        run(*unprivileged, SYMLITE, "check", shipped)
        run(*unprivileged, SYMLITE, "merge", tmp_path / "copy.db", shipped)
        for database, reach in [(shipped, "SELECT 1"), (":memory:", f"ATTACH '{shipped}' AS symbols"),
                                (":memory:", f"SELECT sym_open('{shipped}')")]:
            done = run(*unprivileged, "/usr/bin/sqlite3", "-init", os.devnull, database,
                       f".load '{EXTENSION}'", reach, query, env=host_environment())
            assert done.stdout.split()[-1] == str(MARK_LINE)
        for verb, operand in ("ingest", program("cat").binary), ("remove", "ant"):
            done = run(*unprivileged, SYMLITE, verb, shipped, operand, status=1)
            assert f"{shipped}: the archive is read-only" in done.stderr
    assert shipped.read_bytes() == before and list(shipped.parent.iterdir()) == [shipped]
    assert_holds(tmp_path / "copy.db", "ant", "bee")


def test_a_reader_who_cannot_undo_a_crash_is_told_what_to_do(shipped, unprivileged):
    before = shipped.read_bytes()
    for at in itertools.count(1, 4):
        symlite("ingest", shipped, program("cat").binary, env=with_fault("kill", at), status=-signal.SIGKILL)
        if shipped.read_bytes() != before:
            break
    with read_only(shipped.parent):
        assert "run 'symlite check'" in lookup(shipped, "ant", *unprivileged, status=1).stderr
    symlite("check", shipped)
    with read_only(shipped.parent):
        assert_lookup(shipped, "ant", *unprivileged)


def test_a_wal_archive_that_cannot_be_written_says_why(shipped, unprivileged):
    sql(shipped, "PRAGMA journal_mode=WAL")
    with read_only(shipped.parent):
        for done in [lookup(shipped, "ant", *unprivileged, status=1),
                     lookup(shipped.parent, "ant", *unprivileged, status=1),
                     run(*unprivileged, SYMLITE, "check", shipped, status=1)]:
            assert f"{shipped}: it is in WAL mode" in done.stderr and "journal_mode=DELETE" in done.stderr
    sql(shipped, "PRAGMA journal_mode=DELETE")
    with read_only(shipped.parent):
        assert_lookup(shipped, "ant", *unprivileged)


def test_a_wal_archive_on_a_read_only_mount_says_why(shipped):
    sql(shipped, "PRAGMA journal_mode=WAL")
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c",
               'mount --bind -o ro "$0" "$0" && exec "$@"', shipped.parent]
    if run(*mounted, "true", status=None).returncode:
        pytest.skip("the kernel allows no private mount here")
    assert f"{shipped}: it is in WAL mode" in lookup(shipped, "ant", *mounted, status=1).stderr


def test_a_journal_that_outlived_its_archive_spoils_no_new_one(shipped):
    before = shipped.read_bytes()
    for at in itertools.count(1, 4):
        symlite("ingest", shipped, program("cat").binary, env=with_fault("kill", at), status=-signal.SIGKILL)
        if shipped.read_bytes() != before:
            break
    shipped.unlink()
    symlite("ingest", shipped, program("dog").binary)
    assert_holds(shipped, "dog")
