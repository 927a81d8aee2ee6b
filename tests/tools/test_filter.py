"""symlite filter: which build a frame gets, and that the log itself always comes through."""

import array
import fcntl
import os
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import termios
import time

import pytest
from hypothesis import given, strategies as st

from support.filter import OTHER_ID, STACK, filtered, kernel, merged, program, samples, split, tombstone
from support.common import SANITIZED, SYMLITE, run, symlite

ADDED = rb" {8,}(?:inlined into )?\w+(?: at /\S+crash\.c(?::\d+)*|\+0x\w+)?"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return merged(tmp_path_factory.mktemp("filter"), program(), kernel())


def other():
    """Of the same source and name, with its code elsewhere."""
    return program("-falign-functions=64")


def start(*arguments):
    return subprocess.Popen([SYMLITE, "filter", *arguments], bufsize=0, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def read_until(process, ending):
    text = b""
    while not text.endswith(ending):
        assert select.select([process.stdout], [], [], 60)[0], text
        text += process.stdout.read(1 << 16) or pytest.fail(f"the output ended: {text}")
    return text


def test_an_id_never_falls_back_to_the_name():
    built = program()
    log = tombstone(built, identity=OTHER_ID)
    assert filtered(built.archive, log, "--module", f"prog={built.id}") == (
        [], f"symlite: missing build {OTHER_ID} {built.path} (4 frames)\n")
    assert filtered(built.archive, tombstone(built).replace(built.id + ")", built.id[:9]))[0] == []


def without_names(log):
    return re.sub(r" \(\w+\+\d+\)", "", log)


def test_trusted_paths_go_by_path_then_name_then_the_users_choice(tmp_path):
    built, archive = program(), merged(tmp_path, program(), other())
    log = without_names(tombstone(built, identity="") + tombstone(other(), identity=""))
    assert filtered(archive, log)[0] == []
    assert filtered(archive, log, "--trust-paths") == (STACK * 2, "")
    log = without_names(tombstone(built, f"./{built.path.parent.name}/prog", ""))
    assert filtered(archive, log, "--trust-paths") == (STACK, "")
    log = without_names(tombstone(built, "/opt/prog", ""))
    frames, messages = filtered(archive, log, "--trust-paths")
    assert not frames and "unknown build for /opt/prog (4 frames)" in messages
    assert built.id in messages and other().id in messages
    for path in ("/opt/prog", "prog"):
        assert filtered(archive, log, "--module", f"{path}={built.id[:10]}") == (STACK, "")


@pytest.mark.parametrize("name", ["tombstone", "sanitizer", "glibc", "coredump"])
def test_a_namesake_that_contradicts_the_log_gives_nothing(name):
    built = program()
    log = {**samples(built, kernel()), "tombstone": tombstone(built, identity="")}[name]
    log = log.replace("with build-id", "without")
    assert filtered(built.archive, log)[0] == STACK
    frames, messages = filtered(other().archive, log)
    assert not frames and re.search(f"wrong build for .*prog .*{other().id}", messages)


def test_a_later_stack_of_the_right_build_is_trusted_again():
    log = tombstone(other(), "/bin/prog", "") + tombstone(program(), "/bin/prog", "")
    found = split(log, symlite("filter", program().archive, input=log).stdout)
    assert [frames for _, frames in found] == [[]] * 4 + STACK


def test_line_endings(archive):
    log = tombstone(program()).encode()
    plain = symlite("filter", archive, input=log, text=False).stdout
    assert plain.count(b"\n") == 9
    for change in (lambda text: text.replace(b"\n", b"\r\n"), lambda text: text[:-1],
                   lambda text: text.replace(b"\n", b"\r\n")[:-2], lambda text: b"\xef\xbb\xbf\0\xff" + text):
        output = symlite("filter", archive, input=change(log), text=False).stdout
        assert re.sub(rb" {8,}", b" " * 8, output) == re.sub(rb" {8,}", b" " * 8, change(plain))


def test_frames_that_lone_returns_divide_are_not_mixed(archive):
    for log in samples(program(), kernel()).values():
        whole, divided = (symlite("filter", archive, input=text.encode(), text=False).stdout
                          for text in (log, log.replace("\n", "\r")))
        assert re.findall(rb"\w+ at /\S+", divided) == re.findall(rb"\w+ at /\S+", whole) != []


def in_pieces(archive, pieces):
    """The output, when each piece is a read of its own."""
    with start(archive) as process:
        for piece in pieces:
            process.stdin.write(piece)
            unread = array.array("i", [1])
            while unread[0] and process.poll() is None:
                time.sleep(0.0002)
                fcntl.ioctl(process.stdin, termios.FIONREAD, unread)
        output = process.communicate()[0]
    assert process.returncode == 0
    return output


@given(st.data())
def test_any_bytes_in_any_pieces_come_through(archive, data):
    lines = "".join(samples(program(), kernel()).values()).encode().splitlines(keepends=True)
    scraps = [b"\r\n", b"\n", b"+0x", b"{{{"]
    parts = st.sampled_from(lines) | st.binary(max_size=40) | st.sampled_from(scraps)
    log = b"".join(data.draw(st.lists(parts, max_size=20)))
    log += b"\n" + lines[0][:data.draw(st.sampled_from([-1, None]))]
    cuts = sorted(data.draw(st.lists(st.integers(0, len(log)), max_size=12)))
    output = in_pieces(archive, [log[a:b] for a, b in zip([0, *cuts], [*cuts, None])])
    assert output == in_pieces(archive, [log]) and output != log
    assert re.sub(rb"(?:\r?\n" + ADDED + rb")+\Z|(?<=\n)" + ADDED + rb"\r?\n", b"", output) == log


def test_frames_are_found_at_any_alignment(archive):
    logs = list(samples(program(), kernel()).values())
    log = "".join("x" * shift + "\n" + each for shift in range(33) for each in logs)
    assert filtered(archive, log)[0] == STACK * 33 * len(logs)


def test_a_very_long_line_takes_no_memory(archive, tmp_path):
    frame = tombstone(program()).encode()
    log = b"#0 (+0x" * 6_000_000 + b"\n" + b"x" * 60_000 + frame
    done = run("/usr/bin/time", "-f%M", "-o", tmp_path / "peak", SYMLITE, "filter", archive, input=log,
               text=False)
    assert done.stdout[:len(log) - len(frame)] == log[:-len(frame)] and done.stdout.count(b"crash.c:") == 5
    assert SANITIZED or int((tmp_path / "peak").read_text()) < 20_000


@pytest.mark.parametrize("identity", [None, ""], ids=["by id", "by name"])
def test_it_streams_and_sees_new_builds(identity, tmp_path):
    shutil.copy(kernel().archive, tmp_path / "live.db")
    frame = tombstone(program(), identity=identity).encode().splitlines(keepends=True)[1] + b"."
    with start(tmp_path / "live.db") as process:
        for piece in (frame[:20], frame[20:]):
            process.stdin.write(piece)
            assert read_until(process, piece) == piece
        symlite("merge", tmp_path / "live.db", program().archive)
        for _ in range(100):  # names are looked up again after some milliseconds
            process.stdin.write(frame)
            if b"hidden at " in read_until(process, b"\n."):
                break
            time.sleep(0.05)
        else:
            pytest.fail("the new build was not seen")
        process.terminate()
        assert re.search(b"missing build|unknown build", process.stderr.readline())
        process.stdin.close()
        assert process.wait() == -signal.SIGTERM


@pytest.mark.parametrize("damage", ["blocks", "truncated", "text", "absent"])
def test_a_damaged_archive_does_not_lose_the_log(damage, archive, tmp_path):
    path = tmp_path / "bad.db"
    content = archive.read_bytes()
    if damage != "absent":
        path.write_bytes({"blocks": content, "truncated": content[:5000], "text": b"words\n" * 100}[damage])
    if damage == "blocks":
        with sqlite3.connect(path) as db:
            db.execute("UPDATE symlite_blocks SET data = zeroblob(length(data))")
    log = "".join(samples(program(), kernel()).values())
    done = symlite("filter", path, input=log, status=1)
    assert done.stdout == log and "bad.db" in done.stderr and "wrong build" not in done.stderr
    assert "missing build for ./prog" not in done.stderr


def test_several_logs_and_one_that_is_missing(archive, tmp_path):
    log = tombstone(program())
    (tmp_path / "a.log").write_text(log[:-1])
    done = symlite("filter", archive, tmp_path / "a.log", tmp_path / "none", "-", input=log, status=1)
    assert [frames for _, frames in split(log * 2, done.stdout)] == STACK * 2
    assert done.stderr == f"symlite: {tmp_path}/none: No such file or directory\n"


def test_outputs_that_cannot_take_the_log(archive, tmp_path):
    log = tmp_path / "a.log"
    log.write_text("text\n")
    for target, message in (("/dev/full", "No space left"), (log, "it is also the output")):
        with open(target, "a") as output:
            done = subprocess.run([SYMLITE, "filter", archive, log], stdout=output, stderr=subprocess.PIPE)
        assert done.returncode == 1 and message in os.fsdecode(done.stderr)
    assert log.read_text() == "text\n"


def test_the_summary_is_bounded_and_harmless(archive):
    log = "".join(f"#00 pc 00001000  /lib/\x1b]{number}.so\n" for number in range(1003))
    messages = symlite("filter", archive, input=log).stderr
    assert messages.count("missing build") == 1000 and "and 3 frames in other modules" in messages
    assert "\x1b" not in messages


def test_utf16_is_copied_with_a_warning(archive):
    log = tombstone(program()).encode("utf-16")
    done = symlite("filter", archive, input=log, text=False)
    assert done.stdout == log and b"UTF-16" in done.stderr


def test_wrong_usage(archive):
    assert "PATH=BUILD" in symlite("filter", "--module", "prog", archive, status=2).stderr
    assert "unknown build 'none'" in symlite("filter", "--kernel", "none", archive, status=1).stderr
