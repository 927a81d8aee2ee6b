"""The pprof and callgrind reports, as pprof and callgrind_annotate read them with the binaries gone."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings, strategies

from support.profiles import (CHURN, WAYS, assert_ways, build_busy, busy_pprof, folded, go_pprof, imported,
                              pprof, query)
from support.common import run, symlite

COUNTS = {"left": 500, "right": 30, "descend": 2}
# Self and total hits.
COSTS = {"churn": (532, 532), "spin": (0, 532), "main": (0, 532), "left": (0, 500), "helper": (0, 30),
         "right": (0, 30), "descend": (0, 2)}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    built = build_busy(tmp_path_factory.mktemp("busy"), "lld")
    built.path.unlink()
    return built


def report(busy, kind, profile):
    recording, output = busy.archive.with_name("recording"), busy.archive.with_name(kind)
    recording.write_bytes(profile)
    symlite("report", busy.archive, recording, "--format", kind, "-o", output)
    return output


def named(stacks, types=(("samples", "count"),)):
    """A profile from (names from the outermost, values...)."""
    return pprof([([(0, 0, name) for name in reversed(names)], values) for names, *values in stacks],
                 types=types)


def pprof_top(profile, *options):
    text = go_pprof("-top", "-nodefraction=0", *options, profile)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*?)(?: \(inline\))?$", text, re.M)
    return {name: (int(own), int(total)) for own, total, name in rows}


def test_pprof_top(busy):
    profile = report(busy, "pprof", busy_pprof(busy, COUNTS))
    assert profile.read_bytes()[:2] == b"\x1f\x8b"
    assert pprof_top(profile, "-sample_index=samples") == COSTS
    assert pprof_top(profile, "-unit=us") == COSTS


def test_pprof_has_lines_inlined_frames_and_the_build(busy):
    profile = report(busy, "pprof", busy_pprof(busy, COUNTS))
    blocks = re.split(r"-+\+-+\n", go_pprof("-traces", "-lines", "-sample_index=samples", profile))[1:-1]
    assert {int(block.split()[0]): re.findall(r"(\w+) \S*/(\S+):(\d+)( \(inline\))?", block)
            for block in blocks} == {
        count: [(name, file, str(line), " (inline)" * (name in ("churn", "helper")))
                for name, file, line in CHURN + WAYS[way][1]] for way, count in COUNTS.items()}
    raw = go_pprof("-raw", profile)
    assert f"/elsewhere/renamed {busy.id} [FN][FL][LN][IN]" in raw
    assert f" {busy.marks[1]:#x} M=1 churn " in raw


def test_pprof_imports_again(busy, tmp_path):
    profile = report(busy, "pprof", busy_pprof(busy, COUNTS))
    go_pprof("-proto", "-output", tmp_path / "rewritten", profile)
    for each in profile, tmp_path / "rewritten":
        database, _ = imported(busy.archive, each)
        assert_ways(busy, database, COUNTS)
        assert query(database, "SELECT name, unit, sum(weight) FROM events, samples") == [
            ("cpu", "nanoseconds", 532000)]


def test_pprof_needs_no_archive_to_import_again(busy, tmp_path):
    symlite("ingest", tmp_path / "other.db", "/bin/true")
    assert folded(tmp_path / "other.db", report(busy, "pprof", busy_pprof(busy, COUNTS))) == {
        "main;left;spin;churn": 500, "main;right;helper;spin;churn": 30,
        "main;descend;descend;descend;spin;churn": 2}


def test_pprof_keeps_unknown_code_and_odd_names(busy):
    names = ["f(int, char)", "std::vector<int>::at(unsigned long)", "é \"x\""]
    samples = [([(0, 0, name)], [1, 0]) for name in names] + [([(1, 0x1234)], [2, 0]), ([], [4, 0])]
    profile = report(busy, "pprof", pprof(samples, [(0x1000, 0x2000, 0, "/lib/gone.so", "")]))
    expected = {**dict.fromkeys(names, 1), "[unknown] (gone.so)": 2, "[unknown]": 4}
    assert pprof_top(profile, "-sample_index=0") == {name: (n, n) for name, n in expected.items()}
    assert folded(busy.archive, profile) == expected


def annotate(path, *options):
    done = run("callgrind_annotate", "--threshold=100", "--show-percs=no", *options, path, cwd="/")
    assert done.stderr == ""
    return done.stdout


def callgrind_costs(path, event="Samples"):
    """Self and inclusive cost by function."""
    columns = []
    for inclusive in "no", "yes":
        text = annotate(path, "--auto=no", f"--show={event}", f"--sort={event}", f"--inclusive={inclusive}")
        rows = re.findall(r"^ *([\d,.]+) +[^:\n]+:(.*?)(?: \[[^[]*\])?$",
                          text.partition("file:function")[2], re.M)
        assert len(rows) == len({name for _, name in rows})
        columns.append({name: int(cost.replace(",", "").replace(".", "0")) for cost, name in rows})
    return {name: (columns[0].get(name, 0), total) for name, total in columns[1].items()}


def test_callgrind_costs(busy):
    path = report(busy, "callgrind", busy_pprof(busy, COUNTS))
    assert callgrind_costs(path) == COSTS
    assert callgrind_costs(path, "nanoseconds") == {
        name: (1000 * own, 1000 * total) for name, (own, total) in COSTS.items()}
    assert re.search(r"^ *532 +532,000 +PROGRAM TOTALS", annotate(path), re.M)


def test_callgrind_annotates_the_source(busy):
    path = report(busy, "callgrind", busy_pprof(busy, COUNTS))
    text = annotate(path, "--auto=yes", "--show=Samples")
    assert re.search(r"^ *532 +sink = 0x5eed0001;", text, re.M)
    assert re.search(r"from left \*/\n *500 +=> \S+:spin \(500x\)", text)
    assert re.search(r"from right \*/\n *30 +=> \S+/busy.c:helper \(30x\)", text)


def test_a_program_that_spends_all_its_time_in_a_library(busy):
    profile = pprof([([(1, 0x10), (2, busy.returns["left", "spin"] - 1)], [3, 3])],
                    [(0, 0, 0, "/lib/libc.so.6", ""), (0, 0, 0, "/bin/busy", busy.id)])
    assert "File: busy\n" in go_pprof("-top", report(busy, "pprof", profile))
    text = annotate(report(busy, "callgrind", profile), "--auto=yes", "--show=Samples")
    assert re.search(r"from left \*/\n *3 +=> \S+\[unknown\] \(libc.so.6\)", text)


def test_callgrind_names_stay_text(busy):
    names = {"(1)": "(1)", "(2) x": "(2) x", "(anonymous namespace)::f()": "(anonymous namespace)::f()",
             "a\nfn=b\n1 999": r"a\x0afn=b\x0a1 999", " ": r"\x20", "#c": "#c"}
    path = report(busy, "callgrind", named([(["top", name], n) for n, name in enumerate(names, 1)]))
    assert callgrind_costs(path) == {"top": (0, 21),
                                     **{name: (n, n) for n, name in enumerate(names.values(), 1)}}


def test_callgrind_calls_that_have_weight_but_no_hits(busy):
    path = report(busy, "callgrind", named([("ab", 0, 7)], [("objects", "count"), ("space", "bytes")]))
    assert callgrind_costs(path, "bytes") == {"a": (0, 7), "b": (7, 7)}


@settings(max_examples=12)
@given(strategies.dictionaries(strategies.text("abcd", min_size=1, max_size=7), strategies.integers(1, 99),
                               min_size=3))
def test_costs_with_any_recursion_and_any_outermost_function(busy, stacks):
    own, total = Counter(), Counter()
    for names, hits in stacks.items():
        own[names[-1]] += hits
        total.update(dict.fromkeys(names, hits))
    expected = {name: (own[name], total[name]) for name in total}
    costs = callgrind_costs(report(busy, "callgrind", named(stacks.items())))
    assert costs.pop("[root]", (0, 0))[0] == 0 and costs == expected
    assert pprof_top(report(busy, "pprof", named(stacks.items()))) == expected
