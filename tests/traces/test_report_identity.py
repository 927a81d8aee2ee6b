"""Which frames a report counts as one function. The addresses are found through binutils."""

import json
import re
from types import SimpleNamespace

from support.common import build_id, run, symlite
from support.composed import compose

WORK = """namespace ns { static ATTRIBUTES long work(long n, long step) {
    long sum = 0;
    for (volatile long i = 0; i < n; i = i + step) sum += i * i; return sum; } }
long first(long n) { return ns::work(n, 3); }
long second(long n) { return ns::work(n + 1, STEP); }
long (*volatile pointer)(long, long) = POINTER;
"""


def library(directory, sources, *flags):
    directory.mkdir(exist_ok=True)
    for name, text in sources.items():
        (directory / name).write_text(text)
    run("gcc", "-O2", "-g", "-shared", "-fPIC", "-Wl,--build-id", *flags, *sources, "-o", "lib.so",
        cwd=directory)
    symlite("ingest", directory.parent / "symbols.db", directory / "lib.so")
    return directory / "lib.so"


def addresses(binary, place):
    """For each symbol with code of FILE:LINE, one such address."""
    found, symbol, is_wanted = {}, None, False
    for line in run("objdump", "-dl", "--no-show-raw-insn", binary).stdout.splitlines():
        if match := re.match(r"\w+ <(.*)>:$", line):
            symbol, is_wanted = match[1], False
        elif match := re.match(r"/\S*/(\S+:\d+)", line):
            is_wanted = match[1] == place
        elif is_wanted and (match := re.match(r" +(\w+):\t", line)):
            found.setdefault(symbol, int(match[1], 16))
    return found


def trace(binary, samples):
    return compose(binary.with_name("t.db"), SimpleNamespace(id=build_id(binary)),
                   [([address], hits) for address, hits in samples])


def rows(database, *options):
    found = json.loads(symlite("report", "--json", *options, database.parents[1] / "symbols.db",
                               database).stdout)
    return [row for row in found if row["self_hits"] or row.get("base_self_share")]


def working(directory, attributes, step, pointer, *flags):
    binary = library(directory, {"a.cc": WORK}, f"-DATTRIBUTES={attributes}", f"-DSTEP={step}",
                     f"-DPOINTER={pointer}", *flags)
    places = addresses(binary, "a.cc:3")
    return trace(binary, [(address, 1) for address in places.values()]), sorted(places)


def test_inlined_and_whole_copies_are_one_function(tmp_path):
    database, symbols = working(tmp_path / "a", "inline __attribute__((always_inline))", 4, "ns::work")
    assert len(symbols) == 3
    assert [(row["function"], row["self_hits"]) for row in rows(database)] == [("ns::work(long, long)", 3)]


def test_a_diff_follows_a_function_that_is_cloned_or_inlined(tmp_path):
    plain, _ = working(tmp_path / "a", "__attribute__((noipa))", 3, 0)
    cloned, symbols = working(tmp_path / "b", "__attribute__((noinline))", 3, 0)
    inlined, _ = working(tmp_path / "c", "inline __attribute__((always_inline))", 3, 0)
    assert symbols == ["_ZN2nsL4workEll.constprop.0"]
    for new, old in (cloned, plain), (inlined, plain), (cloned, inlined):
        assert [(row["self_share"], row["base_self_share"]) for row in rows(new, "--diff", old)] == [(1, 1)]


def test_static_namesakes_stay_apart(tmp_path):
    source = """__attribute__((noipa)) static int helper(int n) { return n * 7; }
                int NAME(int n) { return helper(n); }"""
    binary = library(tmp_path / "a", {f"{name}.c": source.replace("NAME", name) for name in "ab"})
    database = trace(binary, [(addresses(binary, "a.c:1")["helper"], 3),
                              (addresses(binary, "b.c:1")["helper"], 1)])
    for options in (), ("--diff", database):
        assert [(row["function"], row["file"][-3:], row["self_hits"]) for row in rows(database, *options)] \
            == [("helper", "a.c", 3), ("helper", "b.c", 1)]


def test_inlined_lambdas_stay_apart(tmp_path):
    binary = library(tmp_path / "a", {"a.cc": """volatile int sink;
        void run() {
            auto one = [] { sink = 1; };
            auto two = [] { sink = 2; };
            one(), two(); }"""})
    database = trace(binary, [(addresses(binary, f"a.cc:{line}")["_Z3runv"], line) for line in (3, 4)])
    assert [(row["line"], row["self_hits"]) for row in rows(database)] == [(4, 4), (3, 3)]


def test_a_bare_name_is_not_given_to_another_instance_of_a_template(tmp_path):
    binary = library(tmp_path / "a", {"a.cc": """volatile int sink; namespace { struct Left; struct Right; }
        template <class T> struct Box { static void put() {
            sink = 1; } };
        void (*pointer)() = Box<Left>::put;
        void run() { Box<Right>::put(); sink = 2; }"""})
    places = addresses(binary, "a.cc:3")
    database = trace(binary, [(address, 1 + (symbol == "_Z3runv")) for symbol, address in places.items()])
    assert [(row["function"], row["self_hits"]) for row in rows(database)] \
        == [("put", 2), ("Box<(anonymous namespace)::Left>::put()", 1)]
