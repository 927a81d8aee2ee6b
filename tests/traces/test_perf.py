"""Recordings by the real perf. The right answers are what `perf script` says while the binaries exist."""

import gzip
import re
import shutil
import struct
from collections import Counter, namedtuple
from itertools import takewhile

import pytest

from support.perf import Imported
from support.common import SYMLITE, copy_fixture, run, symlite

BINARIES = ("busy", "successor", "first.so", "second.so")
HOT = {"in_main", "in_thread", "in_child", "after_exec", "first_plugin", "second_plugin"}
OURS = HOT | {"main", "run_plugin", "run_generated"}
CLOCK = ("-e", "cpu-clock:u", "-c", "500000")
USER_ONLY = "--user-callchains"  # without it, some kernels refuse -g to an ordinary user
MODES = {
    "plain": CLOCK,
    "chains": (*CLOCK, "-g"),
    "frequency": ("-e", "task-clock:u", "-F", "2000", "-g", "--sample-cpu", "-d"),
    "ids-in-mappings": (*CLOCK, "-g", "--buildid-mmap"),
    "compressed": (*CLOCK, "-g", "-z"),
    "pipe": (*CLOCK, "-g"),
    "pipe-compressed": (*CLOCK, "-g", "-z"),
    "many-rounds": (*CLOCK, "-g", "--no-buffering"),
    "events": ("-e", "dummy:u,cpu-clock/period=500000/u,task-clock/period=700000,call-graph=fp/u",
               "-e", "page-faults/period=5/u"),
    "pipe-events": ("-e", "cpu-clock/name=ticks/u,task-clock:u", "-c", "500000"),
    "directory": (*CLOCK, "-g", "--threads"),
    "lld": (*CLOCK, "-g"),
    "fixed-address": (*CLOCK, "-g"),
    "group": ("-e", "{cpu-clock,task-clock,page-faults}:uS", "-c", "500000"),
    "dwarf": (*CLOCK, "--call-graph", "dwarf,512"),
}
LINKING = {"lld": ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld"), "fixed-address": ("-no-pie",)}
Scripted = namedtuple("Scripted", "event pid tid thread time weight functions")
Made = namedtuple("Made", "directory archive data script")


def build(directory, *flags):
    copy_fixture("perf", directory)
    gcc = ("gcc", "-O1", "-g", "-fno-omit-frame-pointer", "-falign-functions=64", "-fno-plt",
           "-Wl,--build-id", *flags)
    run(*gcc, "-pthread", "busy.c", "-o", "busy", cwd=directory)
    run(*gcc, "successor.c", "-o", "successor", cwd=directory)
    for name in ("first", "second"):
        run(*gcc, "-shared", "-fPIC", f"-DNAME={name}_plugin", "plugin.c", "-o", f"{name}.so", cwd=directory)
    return directory


def perf(directory, *arguments, **options):
    """Apart from the user's settings and cache of binaries."""
    return run("perf", *arguments, cwd=directory, env={"PATH": "/usr/bin:/bin", "HOME": str(directory)},
               **options)


def script(directory, data, *options):
    text = perf(directory, "script", "-i", data, "--ns", "--no-inline", *options,
                "-F", "comm,pid,tid,time,period,event,ip,sym").stdout
    heads = re.split(r"^ *(\S+) +(\d+)/(\d+) +(\d+)\.(\d{9}): +(\d+) +(\S+): ", text, flags=re.M)
    return [Scripted(event, int(pid), int(tid), name, int(seconds + nanoseconds), int(period),
                     re.findall(r"^\s*[0-9a-f]+ (.*)", frames, re.M))
            for name, pid, tid, seconds, nanoseconds, period, event, frames in zip(*[iter(heads[1:])] * 8)]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """Record in one of the MODES, once. The binaries are gone when it returns."""
    probe = perf(tmp_path_factory.mktemp("probe"), "record", "-N", *CLOCK, "true", status=None)
    if probe.returncode and re.search("perf_event_paranoid|not permitted|Permission|not implemented",
                                      probe.stderr):
        pytest.skip("the kernel forbids perf_event_open")
    builds, made = {}, {}

    def make(mode):
        flags = LINKING.get(mode, ())
        if flags not in builds:
            builds[flags] = build(tmp_path_factory.mktemp("built"), *flags)
        directory = tmp_path_factory.mktemp(mode)
        data, archive = directory / "perf.data", directory / "symbols.db"
        binaries = [shutil.copy(builds[flags] / name, directory) for name in BINARIES]
        piped = mode.startswith("pipe")
        done = perf(directory, "record", "-N", "-m", "64", "--no-bpf-event", USER_ONLY, *MODES[mode],
                    "-o", "-" if piped else data, "./busy", text=False)
        if piped:
            data.write_bytes(done.stdout)
        said = script(directory, data, *["-G"] * (mode == "dwarf"))
        symlite("ingest", archive, *binaries, data, "--jit-dir", directory)
        for name in BINARIES:
            (directory / name).unlink()
        return Made(directory, archive, data, said)

    return lambda mode: made.get(mode) or made.setdefault(mode, make(mode))


def ours(functions):
    """The innermost frames that are the fixture's. Beyond the C library, which has no frame pointers, a chain
    holds whatever was on the stack."""
    return tuple(takewhile(OURS.__contains__, functions))


def assert_as_perf_says(imported, said):
    """Sample by sample, as far as the frames are the fixture's."""
    got = Counter((each.event, each.pid, each.tid, each.thread, each.time, each.weight,
                   ours(frame.function for frame in each.frames)) for each in imported.samples())
    assert got == Counter((*each[:-1], ours(each.functions)) for each in said)


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "dwarf"])
def test_every_sample_is_as_perf_script_has_it(record, tmp_path, mode):
    made = record(mode)
    imported = Imported(made.archive, tmp_path, made.data)
    assert_as_perf_says(imported, made.script)
    # A group is not inherited by threads and children.
    assert set(imported.leaves()) >= (HOT if mode != "group" else {"in_main", "first_plugin"})
    assert imported.rows("SELECT format, complete FROM recordings") == [("perf", 1)]


def test_samples_with_copied_stacks_have_their_leaves(record, tmp_path):
    made = record("dwarf")
    leaves = Imported(made.archive, tmp_path, made.data).leaves()
    said = [each.functions[0] for each in made.script]
    assert Counter(filter(OURS.__contains__, leaves)) == Counter(filter(OURS.__contains__, said))
    assert len(leaves) == len(said)
    assert set(leaves) >= HOT


def test_the_plugins_did_share_an_address(record, tmp_path):
    made = record("chains")
    rows = Imported(made.archive, tmp_path, made.data).rows("""
        SELECT start_addr FROM mappings JOIN modules AS m ON m.id = module_id
        WHERE m.path LIKE '%/first.so' OR m.path LIKE '%/second.so'""")
    assert len(rows) == 2 and rows[0] == rows[1]


def test_events_keep_their_order_and_units_and_the_dummy_is_none(record, tmp_path):
    made = record("events")
    rows = Imported(made.archive, tmp_path, made.data).rows("SELECT name, unit FROM events ORDER BY id")
    assert [(name.split("/")[0], unit) for name, unit in rows] == [
        ("cpu-clock", "nanoseconds"), ("task-clock", "nanoseconds"), ("page-faults", "events")]


@pytest.mark.parametrize("mode", ["chains", "pipe-compressed"])
def test_standard_input_and_gzip(record, tmp_path, mode):
    made = record(mode)
    data = made.data.read_bytes()
    assert_as_perf_says(Imported(made.archive, tmp_path, "-", input=data, text=False), made.script)
    assert_as_perf_says(Imported(made.archive, tmp_path, gzip.compress(data)), made.script)


def test_ids_that_perf_inject_adds_to_a_pipe(record, tmp_path):
    record("plain")
    build(tmp_path)
    run("sh", "-ec", "perf record -N -e cpu-clock:u -o - ./busy | perf inject -b > piped", cwd=tmp_path,
        env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)})
    said = script(tmp_path, "piped")
    (tmp_path / "moved").mkdir()
    for number, name in enumerate(BINARIES):
        (tmp_path / name).rename(tmp_path / "moved" / str(number))
    symlite("ingest", tmp_path / "symbols.db", tmp_path / "moved")
    assert_as_perf_says(Imported(tmp_path / "symbols.db", tmp_path, tmp_path / "piped"), said)


def test_generated_code_is_named_by_its_map(record, tmp_path):
    made = record("chains")
    start, size = (int(word, 16) for word in next(made.directory.glob("perf-*.map")).read_text().split()[:2])
    listing = perf(made.directory, "script", "-i", made.data, "-G", "-F", "ip").stdout
    inside = sum(start <= int(word, 16) < start + size for word in listing.split())
    imported = Imported(made.archive, tmp_path, made.data, "--jit-dir", made.directory)
    assert imported.leaves().count("JS:*count down") == inside > 0


@pytest.mark.parametrize("mode", ["chains", "pipe", "many-rounds"])
def test_a_recording_cut_short_gives_what_it_holds(record, tmp_path, mode):
    made = record(mode)
    data = made.data.read_bytes()
    start, size = (0, len(data)) if mode == "pipe" else struct.unpack_from("<QQ", data, 40)
    imported = Imported(made.archive, tmp_path, data[:start + size * 3 // 4 | 1])
    assert "cut short" in imported.messages
    assert imported.rows("SELECT complete FROM recordings") == [(0,)]
    times = {sample.time for sample in imported.samples()}
    assert times and times < {each.time for each in made.script}


def test_a_recording_whose_perf_was_killed(record, tmp_path):
    made = record("chains")
    data = made.data.read_bytes()
    start, size = struct.unpack_from("<QQ", data, 40)
    killed = data[:48] + bytes(8) + data[56:start + size]
    imported = Imported(made.archive, tmp_path, killed, "--trust-paths")
    assert_as_perf_says(imported, made.script)
    assert "cut short" in imported.messages


def test_folded_and_the_views_count_as_perf_script_does(record, tmp_path):
    made = record("chains")
    # Not those whose addresses are taken: a stray word on the stack may point at them.
    within = {name: sum(name in each.functions for each in made.script)
              for name in ("in_main", "in_child", "after_exec", "run_plugin")}
    imported = Imported(made.archive, tmp_path, made.data)
    for source in (made.data, imported.path):
        lines = [line.rsplit(" ", 1) for line in
                 symlite("report", "--format", "folded", made.archive, source).stdout.splitlines()]
        assert sum(int(count) for _, count in lines) == len(made.script)
        for name in within:
            assert sum(int(count) for stack, count in lines if name in stack.split(";")) == within[name]
        assert any(stack.endswith(";main;in_main;spin") for stack, _ in lines)
    totals = dict(imported.rows("SELECT function, total_hits FROM function_costs"))
    assert {name: totals[name] for name in within} == within


def test_straight_from_perf_to_a_report(record, tmp_path):
    record("plain")
    symlite("ingest", tmp_path / "symbols.db", build(tmp_path) / "busy")
    recorder = f"HOME=. perf record -qN -e cpu-clock:u -g {USER_ONLY} -o - ./busy"
    done = run("sh", "-c", f'{recorder} | "$0" report symbols.db -', SYMLITE, cwd=tmp_path)
    assert "in_main" in done.stdout and "in_thread" in done.stdout
