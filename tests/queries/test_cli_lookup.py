"""The command's usage, and its `list` and `lookup` verbs."""

import json
import os
import random
import re
import select
import shutil
import socket
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies as st

from support.sql import many
from support.common import CHAIN, SYMLITE, build_chain, build_id, builds, marks, run, symlite

IDS = "abcd1111" + "11" * 16, "abcd2222" + "22" * 16


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An archive of one/prog, also known as one/unique, and two/prog. The binaries are gone."""
    top = tmp_path_factory.mktemp("lookup")
    one = build_chain(top / "one", f"-Wl,--build-id=0x{IDS[0]}")
    two = build_chain(top / "two", f"-Wl,--build-id=0x{IDS[1]}", "-no-pie")
    symlite("ingest", top / "a.db", one, two, shutil.copy(one, top / "one/unique"))
    found = SimpleNamespace(top=top, archive=top / "a.db", marks=marks(one))
    shutil.rmtree(top / "one")
    shutil.rmtree(top / "two")
    return found


@pytest.mark.parametrize("verb", [[], ["ingest"], ["list"], ["lookup"]])
def test_help_has_examples(verb):
    done = symlite(*verb, "--help")
    assert done.stdout.startswith(" ".join(["usage: symlite", *verb])) and not done.stderr
    assert "Examples:\n  symlite " in done.stdout
    assert symlite("help", *verb).stdout == done.stdout


def test_version():
    assert re.fullmatch(r"symlite \d+\.\d+\.\d+ \(archive format \d+\)\n", symlite("--version").stdout)


@pytest.mark.parametrize("words, cause", [
    ("", "usage:"), ("frob", "unknown verb 'frob'"), ("--frob", "unknown option"),
    ("ingest a.db", "at least one file"), ("ingest a.db x -j", "needs a value"),
    ("ingest -j0 a.db x", "1 or more"), ("ingest -j -1 a.db x", "1 or more"), ("ingest -j 2x a.db x", "'2x'"),
    ("list", "one archive"), ("list a b", "one archive"), ("list -x a", "unknown option -x"),
    ("lookup a.db", "a build"), ("lookup --frob a.db x", "unknown option --frob")])
def test_wrong_usage(words, cause, tmp_path):
    done = symlite(*words.split(), status=2, cwd=tmp_path)
    assert cause in done.stderr and not done.stdout and not os.listdir(tmp_path)


def test_list(stored):
    first, second = builds(stored.archive)
    assert (first["build_id"], second["build_id"]) == IDS
    assert first["paths"] == [str(stored.top / "one/prog"), str(stored.top / "one/unique")]
    assert first["has_lines"] and first["has_segments"]
    lines = symlite("list", stored.archive).stdout.splitlines()
    assert [line[lines[0].index("PATH"):] for line in lines[1:]] == first["paths"] + second["paths"]


def test_text_and_json_give_the_source_frames(stored):
    for mark, addresses in stored.marks.items():
        arguments = stored.archive, "unique", *map(hex, addresses)
        answers = json.loads(symlite("lookup", "--json", *arguments).stdout)
        from_json = {tuple((f["function"], os.path.basename(f["file"]), f["line"]) for f in answer["frames"])
                     for answer in answers}
        from_text = {tuple((name, file, int(line))
                           for name, file, line in re.findall(r"(\w+) at .*/(.*?):(\d+)", answer))
                     for answer in re.split("(?m)^0x", symlite("lookup", *arguments).stdout)[1:]}
        assert from_json == from_text == set(map(tuple, CHAIN[mark]))


def test_unknown_address_is_no_failure_but_unknown_build_is(stored):
    assert symlite("lookup", stored.archive, "unique", "f" * 16).stdout == "0xffffffffffffffff ??\n"
    done = symlite("lookup", stored.archive, "nothing", "1", status=1)
    assert "a.db: unknown build 'nothing'" in done.stderr and not done.stdout


@pytest.mark.parametrize("name", [IDS[0], IDS[0].upper(), "0x" + IDS[0], "abcd1", "ABCD11", "unique",
                                  "{}/one/prog", "one/prog", "./one/../one/prog"])
def test_ways_to_name_a_build(stored, name):
    done = symlite("lookup", stored.archive, name.format(stored.top), hex(stored.marks[3][0]), cwd=stored.top)
    assert " outer at " in done.stdout


@pytest.mark.parametrize("name", ["prog", "abcd"])
def test_ambiguous_build_lists_the_candidates(stored, name):
    done = symlite("lookup", stored.archive, name, "1", status=1)
    assert "ambiguous" in done.stderr and all(each in done.stderr for each in IDS) and not done.stdout


@given(words=st.lists(st.tuples(st.integers(0, 2**64 - 1),
                                st.sampled_from(["{:x}", "{:X}", "0x{:x}", "0X{:X}", "{:016x}", '"0x{:x}"']),
                                st.sampled_from(["\n", "\r\n", "\r", ",", ", ", ";", "\t", "\n\n", ",\r\n",
                                                 "\xa0", "\n```\n", " # face 12\n"]))),
       encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), last=st.sampled_from(["", "beef"]))
def test_pasted_address_lists(stored, words, encoding, last):
    text = "".join(form.format(address) + gap for address, form, gap in words) + last
    done = symlite("lookup", "--json", stored.archive, "unique", input=text.encode(encoding), text=False)
    expected = [hex(address) for address, _, _ in words] + ["0xbeef"] * bool(last)
    assert [answer["address"] for answer in json.loads(done.stdout)] == expected


@pytest.mark.parametrize("word", ["nowhere", "0x", "1" * 17, "-5", "1.5", "0" * 60 + "g"])
def test_bad_word_is_named_and_the_rest_answered(stored, word):
    done = symlite("lookup", stored.archive, "unique", input=f"1\n{word}\n2\n", status=1)
    assert f"standard input, line 2: '{word[:17]}" in done.stderr and done.stdout == "0x1 ??\n0x2 ??\n"
    symlite("lookup", stored.archive, "unique", "--", word, status=2)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_list_may_arrive_a_byte_at_a_time(stored, encoding, end):
    text = end.join(["\ufeff1\u202f2 # " + "é\U0001f600" * 20, "3 " + "g" * 70 + "\u200b4", "é", "5"])
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)  # a read gets one packet
    with ours, theirs, subprocess.Popen([SYMLITE, "lookup", stored.archive, "unique"], stdin=theirs,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        for byte in text.encode(encoding):
            ours.send(bytes([byte]))
        ours.shutdown(socket.SHUT_WR)
        output, messages = child.communicate()
    assert output.decode().split() == [word for number in range(1, 6) for word in (hex(number), "??")]
    assert re.findall(r"line (\d+): '(.*)' is not", messages.decode()) == [("2", "g" * 48), ("3", "é")]


def test_each_line_is_answered_before_the_next_is_sent(stored):
    with subprocess.Popen([SYMLITE, "lookup", stored.archive, "unique"], bufsize=0,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        for mark, function in (3, b"outer"), (6, b"second"):
            child.stdin.write(b"%x\n" % stored.marks[mark][0])
            assert select.select([child.stdout], [], [], 120)[0]
            assert child.stdout.readline().split()[1] == function
    assert child.returncode == 0


@pytest.mark.parametrize("words", [["list"], ["lookup", "unique", "1"]])
def test_full_output_is_a_failure(stored, words):
    done = run("sh", "-c", '"$@" >/dev/full', "sh", SYMLITE, words[0], stored.archive, *words[1:], status=1)
    assert "cannot write to standard output: No space left" in done.stderr


def test_hostile_names_stay_text(tmp_path):
    hostile = "x\x1b[2J\x9b\u202e\"\\'; DROP TABLE symlite_builds;--%s%n\né"
    placeholder = "f" * (len(hostile.encode()) + 1)
    (tmp_path / f"{placeholder}.c").write_text(f"int {placeholder}(void) {{ return 0x5eed0001; }}\n")
    run("gcc", "-g", "-shared", "-Wl,--build-id", f"{placeholder}.c", "-o", "lib", cwd=tmp_path)
    address, build = hex(marks(tmp_path / "lib")[1][0]), build_id(tmp_path / "lib")
    raw = hostile.encode() + b"\xff"
    binary, archive = tmp_path / os.fsdecode(raw), tmp_path / "a.db"
    binary.write_bytes((tmp_path / "lib").read_bytes().replace(placeholder.encode(), raw))

    ingested = symlite("ingest", "--json", archive, binary, f"{binary}.gone", status=1)
    escaped = "x\\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\"\\'; DROP TABLE symlite_builds;--%s%n\\x0aé\\xff"
    for text in (ingested.stderr, symlite("list", archive).stdout,
                 symlite("lookup", archive, build, address).stdout):
        assert escaped in text and text.replace("\n", "").isprintable()
    decoded = hostile + "\ufffd"
    assert json.loads(ingested.stdout)[0]["path"] == builds(archive)[0]["path"] == f"{tmp_path}/{decoded}"
    [frame] = json.loads(symlite("lookup", "--json", archive, binary, address).stdout)[0]["frames"]
    assert (frame["function"], frame["file"]) == (decoded, f"{tmp_path}/{decoded}.c")


def test_a_large_batch_is_answered_in_the_order_asked(tmp_path):
    program = many()
    rows = random.Random(1).choices(program.rows, k=60000)
    asked = tmp_path / "addresses"
    asked.write_text("".join(f"{address:#x}\n" for address, _, _ in rows))
    with asked.open() as addresses:
        text = subprocess.check_output([SYMLITE, "lookup", program.archive, program.id],
                                       stdin=addresses, text=True)
    found = re.findall(r"0x([0-9a-f]+)\s+(fn\d+\(\)).*?many\.cc:(\d+)", text, re.S)
    assert [(int(address, 16), name, int(line)) for address, name, line in found] == rows
