"""Slicing, comparing and naming in reports. The recordings are composed, so every count is known."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from types import SimpleNamespace

import pytest

from support.common import SYMLITE, build_id, run, symbols, symlite
from support.composed import compose
from support.perf import BASE, PID, Event, Recording
from support.profiles import folded, go_pprof, pprof
from support.sql import archived, chain, many

MS = 10**6
OTHER, WORKER = PID + 10, PID + 1


def record(program, path, samples, *events, name="/bin/prog"):
    """A sample is (pid, tid, milliseconds, mark); mark 0 is in a library that nobody has."""
    recording = Recording(*events)
    for pid, comm in (PID, "server"), (OTHER, "client"):
        recording.comm(comm, pid)
        recording.mmap(name, BASE, 0x10000, pid=pid, id=bytes.fromhex(program.id))
        recording.mmap("/lib/libz.so.1", BASE // 2, 0x1000, pid=pid, id=b"z" * 20)
    recording.fork(PID, tid=WORKER)
    recording.comm("worker", tid=WORKER)
    main = BASE + symbols(program.binary)["main"] + 1
    for pid, tid, time, mark in samples:
        recording.sample(BASE + program.marks[mark][0] if mark else BASE // 2, main, pid=pid, tid=tid, time=MS
                         + time * MS)
    path.write_bytes(recording.as_file())
    return path


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    directory, program = tmp_path_factory.mktemp("slices"), chain()
    samples = [(PID, PID, 0, 3), (PID, WORKER, 100, 6), (PID, WORKER, 1200, 6), (OTHER, OTHER, 1500, 3),
               (PID, WORKER, 2100, 3), (OTHER, OTHER, 2500, 0)]
    first = record(program, directory / "first.data", samples, Event("cpu-clock:u"))
    second = record(program, directory / "second.data", samples[:2], Event("cpu-clock:u"))
    symlite("import", program.archive, directory / "both.db", first, second)
    return SimpleNamespace(archive=program.archive, first=first, second=second, both=directory / "both.db")


def top(archive, source, *options):
    return json.loads(symlite("report", "--json", *options, archive, source).stdout)


def hits(made, source, *options, keys=("function",)):
    rows = top(made.archive, source, *options)
    return {"/".join(row[key] for key in keys): row["self_hits"] for row in rows if row["self_hits"]}


@pytest.mark.parametrize("options, expected", [
    ("", {"outer": 3, "second": 2, "[unknown]": 1}), ("--process server", {"outer": 2, "second": 2}),
    (f"--pid {OTHER}", {"outer": 1, "[unknown]": 1}), ("--thread worker", {"outer": 1, "second": 2}),
    (f"--tid {PID} --thread client", {"outer": 2, "[unknown]": 1}), ("--module libz", {"[unknown]": 1}),
    ("--module /bin/prog --process client", {"outer": 1}), ("--time 1.2-2.1", {"second": 1, "outer": 1}),
    ("--time=-100ms", {"outer": 1}), ("--time 100-1201ms", {"second": 2}),
    ("--time 2s-", {"outer": 1, "[unknown]": 1}),
    ("-e cpu-clock --thread server", {"outer": 1})])
def test_filters(made, options, expected):
    assert hits(made, made.first, *options.split()) == expected
    assert hits(made, made.both, "--recording", "first.data", *options.split()) == expected


@pytest.mark.parametrize("by, expected", [
    ("process", {f"server ({PID})": 4, f"client ({OTHER})": 2}),
    ("thread", {f"server ({PID})": 1, f"worker ({WORKER})": 3, f"client ({OTHER})": 2}),
    ("module", {"/bin/prog": 5, "/lib/libz.so.1": 1}), ("time=1s", {"0-1 s": 2, "1-2 s": 2, "2-3 s": 2}),
    ("process,function", {f"server ({PID})/outer": 2, f"server ({PID})/second": 2,
                          f"client ({OTHER})/outer": 1, f"client ({OTHER})/[unknown]": 1})])
def test_parts(made, by, expected):
    assert hits(made, made.first, "--by", by, keys=by.removesuffix("=1s").split(",")) == expected


def test_parts_are_the_first_frames(made):
    assert folded(made.archive, made.second, "--by", "process,thread") == {
        f"server ({PID});server ({PID});main;outer": 1, f"server ({PID});worker ({WORKER});main;second": 1}


def test_what_is_added_up_is_said(made):
    def said(source, *options):
        return re.findall(r"adding up (\d+ \w+)", symlite("report", *options, made.archive, source).stderr)

    assert said(made.both) == ["2 recordings", "2 programs"]
    assert said(made.both, "--by", "recording,process") == said(made.first, "--process", "server") == []
    assert hits(made, made.both, "--by", "recording", keys=["recording"]) == {"first.data (1)": 6,
                                                                              "second.data (2)": 2}
    assert hits(made, made.both, "--recording", "2") == {"outer": 1, "second": 1}


@pytest.mark.parametrize("options, status, message", [
    ("--process nginx", 1, f"both.db: it has no process 'nginx'; it has: server ({PID}), client"),
    ("--module libc", 1, "it has: prog, libz.so.1"),
    ("--recording 3", 1, "no recording '3'; its numbers are: 1 ("), ("-e cpu", 1, "it has: cpu-clock:u"),
    ("--time 3", 2, "--time takes"), ("--time 2-1", 2, "--time takes"), ("--time 1h-", 2, "--time takes"),
    ("--by cpu", 2, "--by takes"),
    ("--by time=0", 2, "--by takes"), ("-f pprof --by thread", 2, "--by and --no-inline are for"),
    ("-f folded --diff x", 2, "--diff is for"),
    ("-f top -o x.html", 2, "x.html is a name for --format flame"), ("-f flame -o x.json", 2, "top --json"),
    ("-o x.svg", 2, "flame.html")])
def test_refusals(made, tmp_path, options, status, message):
    assert message in symlite("report", *options.split(), made.archive, made.both, status=status,
                              cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name, start", [
    ("a.html", b"<!"), ("a.JSON", b"["), ("a.folded", b"main;"), ("a.pb.gz", b"\x1f\x8b"),
    ("a.callgrind", b"# callgrind"), ("a.txt", b"# cpu-clock")])
def test_the_suffix_chooses_the_format(made, tmp_path, name, start):
    symlite("report", made.archive, made.second, "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def tags(profile):
    parts = re.split(r"^ ?(\w+): Total.*", go_pprof("-sample_index=0", "-tags", profile), flags=re.M)
    return {key: {value: float(count) for count, value in re.findall(r"([\d.]+) \(.*\): (.*)", lines)}
            for key, lines in zip(parts[1::2], parts[2::2])}


def test_pprof_gets_threads_and_labels(made, tmp_path):
    symlite("report", made.archive, made.first, "-o", tmp_path / "a.pb.gz")
    found = tags(tmp_path / "a.pb.gz")
    assert found["thread"] == {"server": 1, "worker": 3, "client": 2} and sorted(found["pid"].values()) == [2,
                                                                                                            4]
    (tmp_path / "in.pb").write_bytes(pprof([([(0, 16, "f")], [count, count], ("user", user)) for user,
                                            count in (("ann", 2), ("bo", 5))]))
    symlite("report", made.archive, tmp_path / "in.pb", "-o", tmp_path / "b.pb.gz")
    assert tags(tmp_path / "b.pb.gz") == {"user": {"ann": 2, "bo": 5}}


def test_a_diff_matches_functions_across_builds_and_lengths(tmp_path):
    old, new, archive = chain("-O1"), chain(), tmp_path / "both.db"
    symlite("merge", archive, old.archive, new.archive)
    before = record(old, tmp_path / "before.data", [(PID, PID, 0, mark) for mark in (3, 6, 6, 0)],
                    name="/old/prog-1.0")
    after = record(new, tmp_path / "after.data", [(PID, PID, 0, mark) for mark in [3] * 14 + [6] * 6],
                   name="/new/prog-1.1")
    rows = top(archive, after, "--diff", before)
    assert [(row["function"], round(row["base_self_share"], 9), round(row["self_share"], 9),
             round(row["self_change"], 9)) for row in rows] == [
        ("outer", 0.25, 0.7, 0.45), ("[unknown]", 0.25, 0, -0.25), ("second", 0.5, 0.3, -0.2),
        ("main", 0, 0, 0)]
    assert re.search(r"\+45.00% +70.00% +25.00% .* outer",
                     symlite("report", archive, after, "--diff", before).stdout)


def test_a_diff_within_one_database(made):
    rows = top(made.archive, made.both, "--recording", "2", "--diff", made.both, "--base-recording", "1",
               "--by", "thread")
    assert {row["thread"]: round(6 * row["self_change"], 6) for row in rows} == {"server": 2, "worker": 0,
                                                                                 "client": -2}


def test_no_inline_counts_for_the_symbol(tmp_path):
    program = chain()
    trace = compose(tmp_path / "t.db", program,
                    [([program.marks[1][0]], 2), ([program.marks[3][0]], 1), ([program.marks[5][0]], 4)])
    assert folded(program.archive, trace, "--no-inline") == {"outer": 3, "second": 4}


LIBRARY = """
namespace geo { template <class T> __attribute__((noipa)) T twice(T x) { return x + x; } }
extern "C" {
__attribute__((noipa)) static int hidden(int x) { return 3 * x; }
__attribute__((noipa)) static int secret(int x) { return 5 * x; }
int __GI___libc_work(int x) { return hidden(x) + secret(x) + geo::twice(x) + (int)geo::twice(1.5 * x); }
int work(int) __attribute__((alias("__GI___libc_work")));
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "libw.so"
    run("g++", "-O1", "-g", "-shared", "-fPIC", "-Wl,--build-id", "-xc++", "-", "-o", path, input=LIBRARY)
    return path


def test_names_are_short_and_public(library, tmp_path):
    program, at = archived(library), symbols(library)
    trace = compose(tmp_path / "t.db", program, [([at["work"]], 4), ([at["_ZN3geo5twiceIiEET_S1_"]], 2),
                                                 ([at["_ZN3geo5twiceIdEET_S1_"]], 1)])

    def names(*options):
        return re.findall(r".* ms  (.*)  \(prog\)",
                          symlite("report", *options, program.archive, trace).stdout)

    assert names() == ["work", "geo::twice", "geo::twice"]
    assert names("--full-names")[1:] == ["int geo::twice<int>(int)", "double geo::twice<double>(double)"]
    assert top(program.archive, trace)[0]["linkage_name"] == "__GI___libc_work"


@pytest.mark.parametrize("options", [(), ("--no-inline",)])
def test_unnamed_code_has_a_row_for_each_function(library, tmp_path, options):
    at = {re.sub(r"^_ZL\d+|i$", "", name): address for name, address in symbols(library).items()}
    run("strip", library, "-o", tmp_path / "libw.so")
    symlite("ingest", tmp_path / "s.db", tmp_path / "libw.so")
    samples = [([at["work"]], 16), ([at["hidden"]], 1), ([at["hidden"] + 1], 2), ([at["secret"] + 1], 4),
               ([0x999999], 8)]
    trace = compose(tmp_path / "t.db", SimpleNamespace(id=build_id(library)), samples, module="/lib/libw.so")
    assert folded(tmp_path / "s.db", trace, *options) == {
        "work": 16, f"libw.so+{at['hidden']:#x}": 3, f"libw.so+{at['secret']:#x}": 4,
        "[unknown] (libw.so)": 8}


def test_a_terminal_gets_one_screen(tmp_path):
    program = many()
    trace = compose(tmp_path / "t.db", program, [([address], 1) for address, _, _ in program.rows[:50]])

    def shown(*options):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
        with subprocess.Popen([SYMLITE, "report", *options, program.archive, trace], stdout=theirs,
                              stderr=theirs):
            os.close(theirs)
            with open(ours, errors="replace") as screen:
                return list(iter(lambda: read_line(screen), ""))

    lines = shown()
    rows = sum(" fn0" in line for line in lines)
    assert 25 <= len(lines) < 30 and f"# and {50 - rows} more; -n 0 shows all\n" in lines
    assert sum(" fn0" in line for line in shown("-n", "0")) == 50 == len(top(program.archive, trace))


def read_line(terminal):
    try:
        return terminal.readline()
    except OSError:  # its other end is closed
        return ""


def test_annotate_takes_a_limit(tmp_path):
    program = chain()
    trace = compose(tmp_path / "t.db", program, [([program.marks[3][0]], 1), ([program.marks[6][0]], 1500)])
    text = symlite("report", "-f", "annotate", "-n", "1", program.archive, trace).stdout
    assert re.findall(r"^== \S*/(\S+)", text,
                      re.M) == ["second.c"] and "== and 1 more file\n" in text and " 1.50 s " in text
