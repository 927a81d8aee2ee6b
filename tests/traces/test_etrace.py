"""etrace files, composed from the addresses of a real program."""

import json
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given, settings, strategies

from support.execution import Etrace, bare, imported, parse_lcov, report, rows, symbols
from support.common import connect, symlite

RANGES = "SELECT start_addr, end_addr, hits, weight, build_id IS NOT NULL FROM ranges ORDER BY 1, 2"


def written(directory, data):
    (directory / "run.etrace").write_bytes(data)
    return directory / "run.etrace"


def import_bytes(directory, data, **options):
    """The messages, and the database."""
    (directory / "trace.db").unlink(missing_ok=True)
    done = imported(bare(), written(directory, data), directory / "trace.db", **options)
    return done.stderr, directory / "trace.db"


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [32, 64])
def test_byte_orders_sizes_and_unknown_records(order, bits, tmp_path):
    start, end = symbols(bare().path)["fib"]
    etrace, far = Etrace(order, bits), 1 << bits - 2
    messages, database = import_bytes(tmp_path, b"".join([
        etrace.info(flags=2), etrace.record(3, b"a note"), etrace.arch(), etrace.executed([]),
        etrace.executed([(0xffffffff, start, end)] * 20_000), etrace.record(0x7777, bytes(300_001)),
        etrace.record(6, b""), etrace.executed([(5, start, end), (7, far, far + 3)], cpu=3)]))
    assert "warning" not in messages
    assert rows(database, RANGES) == [
        (start, end, 20_001, 20_000 * 0xffffffff + 5, 1), (far, far + 3, 1, 7, 0)]
    assert rows(database, "SELECT format, complete, unit FROM recordings, events") == [
        ("etrace", 1, "nanoseconds")]


def test_time_is_shared_by_bytes_and_charged_once(tmp_path):
    functions = symbols(bare().path)
    start, end = min(functions.values())[0] - 40, max(functions.values())[1] + 60
    recording = written(tmp_path, Etrace().file([(3 * (end - start), start, end), (1000, 0x10, 0x20)]))
    got = Counter()
    for row in json.loads(report(bare(), recording, "top", "--json").stdout):
        got[row["function"]] += row["self_weight"]
    for name in "fib", "classify", "_start":
        assert got[name] == 3 * (functions[name][1] - functions[name][0])
    assert got["[unknown]"] >= 1000 + 3 * 100
    assert sum(got.values()) == 3 * (end - start) + 1000


@settings(max_examples=12)
@given(strategies.lists(strategies.tuples(strategies.integers(0, 2**32 - 1), strategies.integers(-100, 900),
                                          strategies.integers(0, 700)), min_size=1, max_size=12))
def test_reports_and_views_add_up(tmp_path, entries):
    base = min(symbols(bare().path).values())[0]
    data = Etrace().file([(time, base + at, base + at + size) for time, at, size in entries])
    _, database = import_bytes(tmp_path, data)
    totals = len(entries), sum(time for time, _, _ in entries)
    for by in "function", "line":
        top = json.loads(report(bare(), database, "top", "--json", "--by", by).stdout)
        assert (sum(row["self_hits"] for row in top), sum(row["self_weight"] for row in top)) == totals
    with closing(connect(database)) as connection:
        connection.execute("ATTACH ? AS symbols", [str(bare().archive)])
        for query in ("sum(hits), sum(weight) FROM ranges", "sum(hits), sum(weight) FROM range_parts",
                      "sum(hits), sum(time) FROM address_costs",
                      "sum(self_hits), sum(self_time) FROM function_costs"):
            assert connection.execute(f"SELECT {query}").fetchone() == totals


def test_only_a_range_over_its_first_byte_enters_a_function(tmp_path):
    functions = symbols(bare().path)
    fib, never, classify = (functions[name] for name in ("fib", "never", "classify"))
    recording = written(tmp_path, Etrace().file([(1, fib[0], never[1]), (1, fib[0], fib[0] + 1),
                                                 (1, classify[0] + 4, classify[1])]))
    records = parse_lcov(report(bare(), recording, "lcov").stdout)
    assert records["main.c"].entries == {"fib": 2, "never": 1, "helper": 0, "main": 0}
    assert records["other.c"].entries["classify"] == 0 and any(records["other.c"].lines.values())


def test_impossible_ranges_keep_their_time(tmp_path):
    start, end = symbols(bare().path)["fib"]
    entries = [(1, start, start), (2, end, start), (4, 0, 1 << 40), (8, 2**63 - 1, 2**63 + 1),
               (16, 2**64 - 1, 0)]
    messages, database = import_bytes(tmp_path, Etrace().file(entries))
    assert "5 of them" in messages
    assert rows(database, "SELECT sum(hits), sum(weight), count(build_id) FROM ranges") == [(5, 31, 0)]


def test_the_tops_of_address_spaces(tmp_path):
    messages, database = import_bytes(tmp_path, Etrace(bits=32).file([(9, 0xfffffff0, 0)]))
    assert rows(database, RANGES) == [(0xfffffff0, 1 << 32, 1, 9, 0)]
    assert "not the traced program" in messages
    _, database = import_bytes(tmp_path, Etrace().file([(9, 2**64 - 32, 2**64 - 16)]))
    assert rows(database, RANGES) == [(-32, -16, 1, 9, 0)]


@pytest.mark.parametrize("size, entries", [(12, 0), (23, 0), (33, 0), (50, 0), (56 + 20, 1), (56 + 59, 2)])
def test_a_file_cut_short_gives_its_whole_entries(size, entries, tmp_path):
    whole = Etrace().file([(1, *symbols(bare().path)["fib"])] * 3)
    messages, database = import_bytes(tmp_path, whole[:size])
    assert "cut short" in messages
    assert rows(database, "SELECT complete, (SELECT total(hits) FROM ranges) FROM recordings") == [
        (0, entries)]


ETRACE = Etrace()


@pytest.mark.parametrize("data, cause", [
    (ETRACE.info(flags=1) + ETRACE.arch(), "-d nochain"),
    (ETRACE.info(major=1) + ETRACE.arch(), "version 1"),
    (ETRACE.info() + ETRACE.executed([]), "byte 20: an exec record before the arch record"),
    (ETRACE.info() + Etrace(bits=16).arch(), "16 bits"),
    (ETRACE.info() + ETRACE.record(5, b"abc"), "only 3 bytes"),
    (ETRACE.file([(1, 2, 3)]) + ETRACE.record(1, bytes(29)), "no whole number of entries"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_refusals_store_nothing(data, cause, tmp_path):
    _, database = import_bytes(tmp_path, ETRACE.file([(1, *symbols(bare().path)["fib"])]))
    before = rows(database, RANGES)
    message = imported(bare(), written(tmp_path, data), database, status=1).stderr
    assert "run.etrace" in message and cause in message
    assert rows(database, RANGES) == before


def test_the_build_must_be_named(tmp_path):
    done = symlite("report", bare().archive, written(tmp_path, ETRACE.file([])), status=1)
    assert "--exe BUILD" in done.stderr


def test_the_inverted_flag_of_old_writers_can_be_overruled(tmp_path):
    entries = [(1, *symbols(bare().path)["fib"])]
    _, expected = import_bytes(tmp_path, ETRACE.file(entries))
    path = written(tmp_path, ETRACE.info(flags=1) + ETRACE.arch() + ETRACE.executed(entries))
    assert "--unchained" in imported(bare(), path, tmp_path / "old.db", status=1).stderr
    imported(bare(), path, tmp_path / "old.db", "--unchained")
    assert rows(tmp_path / "old.db", RANGES) == rows(expected, RANGES) != []
