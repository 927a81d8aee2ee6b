"""The lcov and annotate reports."""

import json
import os
import re
import sqlite3
from contextlib import closing

import pytest

from support.execution import (SOURCES, Etrace, assert_stated_counts, bare, imported, parse_lcov, plain,
                               program, qemu_log, report, stated, symbols)
from support.common import FIXTURES, build_id, copy_fixture, line_of, run, symlite
from support.target import disassemble

FILES = (*SOURCES, "shared.h")


def source_lines(file):
    return (FIXTURES / "coverage" / file).read_text().splitlines()


def gcov_counts(directory):
    """(file, line) -> count, and (file, function) -> count."""
    copy_fixture("coverage", directory)
    run("gcc", "-O0", "--coverage", *SOURCES, "-o", "counted", cwd=directory)
    run(directory / "counted")
    lines, entries = {}, {}
    for unit in run("gcov", "--json-format", "--stdout", *directory.glob("*.gcda")).stdout.splitlines():
        for file in json.loads(unit)["files"]:
            for counts, items, key, value in ((lines, "lines", "line_number", "count"),
                                              (entries, "functions", "name", "execution_count")):
                for item in file[items]:
                    place = file["file"], item[key]
                    counts[place] = counts.get(place, 0) + item[value]
    return lines, entries


def test_lines_and_entries_are_gcovs(tmp_path):
    expected_lines, expected_entries = gcov_counts(tmp_path)
    records = parse_lcov(report(plain(), qemu_log(plain()), "lcov").stdout)
    lines = {(file, line): count for file in records for line, count in records[file].lines.items()}
    entries = {(file, name): count for file in records for name, count in records[file].entries.items()}

    # The differences that docs/traces/reports.md explains.
    def compared(counts):
        return {(file, line): count for (file, line), count in counts.items()
                if not re.fullmatch(r"[{}]|case \d+:|default:", source_lines(file)[line - 1].strip())}

    assert compared(lines) == compared(expected_lines)
    assert len(compared(lines)) > 40 and 0 in compared(lines).values()
    assert entries == {**expected_entries, ("shared.h", "sum_below"): 5}


def test_genhtml_accepts_it_in_a_tree_that_has_moved(tmp_path):
    tree = copy_fixture("coverage", tmp_path / "checked out")
    report(plain(), qemu_log(plain()), "lcov", "--source-root", tree, "-o", tmp_path / "coverage.info")
    records = parse_lcov((tmp_path / "coverage.info").read_text())
    assert {record.path for record in records.values()} == {str(tree / file) for file in FILES}
    done = run("genhtml", "-o", tmp_path / "html", tmp_path / "coverage.info")
    counts = [count for record in records.values() for count in record.lines.values()]
    assert f"({sum(map(bool, counts))} of {len(counts)} lines)" in done.stdout
    assert "(8 of 9 functions)" in done.stdout and not done.stderr


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
def test_optimized_code(compiler):
    built = program(compiler, "-O2", "-fno-unroll-loops", "-Wl,--as-needed", "optimized.cc")
    functions = symbols(built.path)
    assert not any("scale" in name or "repeat" in name for name in functions)
    assert compiler != "g++" or {"_Z5spliti.cold", "_Z6seldomi.part.0"} <= functions.keys()
    text = report(built, qemu_log(built), "lcov").stdout
    assert_stated_counts(text, ["optimized.cc"])
    assert sorted(count for name, count in parse_lcov(text)["optimized.cc"].entries.items()
                  if "both" in name) == [1, 2]


def test_recordings_add_up_and_exe_chooses_a_build(tmp_path):
    archive, database = tmp_path / "symbols.db", tmp_path / "trace.db"
    symlite("ingest", archive, plain().path, bare().path)
    first, second = (each._replace(archive=archive) for each in (plain(), bare()))
    imported(first, qemu_log(plain()), database)
    (tmp_path / "again.log").write_bytes(qemu_log(plain()).read_bytes() + b"\n")
    imported(first, tmp_path / "again.log", database)
    assert "did not run" in report(second, database, "lcov", status=1).stderr
    imported(second, qemu_log(bare()), database)
    assert_stated_counts(report(first, database, "lcov").stdout, times=2)
    assert_stated_counts(report(second, database, "lcov").stdout)
    both = symlite("report", archive, database, "--format", "lcov").stdout
    assert sorted(re.findall(r"FNDA:(\d+),fib", both)) == ["177", "354"]


def composed(built, directory, *names):
    """An etrace file in which those functions ran from end to end, for 10 ns a byte."""
    ranges = [symbols(built.path)[name] for name in names]
    (directory / "run.etrace").write_bytes(Etrace().file([(10 * (end - at), at, end) for at, end in ranges]))
    return directory / "run.etrace"


def test_odd_names_stay_in_their_fields(tmp_path):
    (tmp_path / "odd.c").write_text('''#line 1 "/src/a\\nend_of_record/../b\\n\\033.c"
        int odd(void) __asm__("\\"a,b\\"");
        int odd(void) { return 1; }
        int main(void) { return odd(); }\n''')
    built = program("gcc", "-no-pie", tmp_path / "odd.c")
    [record] = parse_lcov(report(built, composed(built, tmp_path, "main"), "lcov").stdout).values()
    assert record.path == "/src/b\\x0a\\x1b.c"
    assert {name.strip('"'): count for name, count in record.entries.items()} == {"a;b": 0, "main": 1}


@pytest.mark.parametrize("top", ["/top", "top"])
def test_spellings_of_a_path_are_one_file_and_its_names_differ(top, tmp_path):
    for unit, line in ("main", 3), ("other", 7):
        (tmp_path / f"{unit}.c").write_text(f'''#line {line} "{unit}/../common.h"
            static int helper(void) {{ return {line}; }}
            int {unit}(void) {{ return helper(); }}\n''')
    run("gcc", "-g", "-c", f"-fdebug-prefix-map={tmp_path}={top}", "main.c", "other.c", cwd=tmp_path)
    built = program("gcc", "-no-pie", tmp_path / "main.o", tmp_path / "other.o")
    [record] = parse_lcov(report(built, composed(built, tmp_path, "main"), "lcov").stdout).values()
    assert record.path == f"{top}/common.h"
    assert record.starts == {"helper:3": 3, "main": 4, "helper:7": 7, "other": 8}


def test_an_inlined_call_with_only_another_files_lines(tmp_path):
    (tmp_path / "home.c").write_text('''volatile int sink;
        static inline void either(int first) {
            if (first) sink = 1; else
        #line 1 "away.h"
            sink = 2;
        #line 7 "home.c"
        }
        int main(void) { either(0); either(1); return 0; }\n''')
    run("gcc", "-g", "-O2", "-c", "home.c", cwd=tmp_path)
    built = program("gcc", "-no-pie", tmp_path / "home.o")
    records = parse_lcov(report(built, composed(built, tmp_path, "main"), "lcov").stdout)
    assert records["home.c"].entries == {"either": 2, "main": 1}
    assert (records["away.h"].entries, records["away.h"].lines) == ({}, {1: 1})


def test_a_build_without_lines_has_no_coverage(tmp_path):
    run("strip", "-g", plain().path, "-o", tmp_path / "prog")
    symlite("ingest", tmp_path / "symbols.db", tmp_path / "prog")
    built = plain()._replace(path=tmp_path / "prog", archive=tmp_path / "symbols.db")
    assert "no lines" in report(built, qemu_log(plain()), "lcov", status=1).stderr


def parse_annotation(text):
    """(file name, line) -> (cells, text)"""
    found, file = {}, None
    for line in text.split("\n"):
        if match := re.match(r"== \S*/(\S+)", line):
            file = match[1]
        elif match := re.fullmatch(r"((?: +[-.#\d]+)+) +(\d+):(?: (.*))?", line):
            found[file, int(match[2])] = match[1].split(), match[3] or ""
    return found


def annotate(*roots, built=None):
    built = built or bare()
    options = [word for root in roots for word in ("--source-root", root)]
    return report(built, qemu_log(built), "annotate", *options).stdout


def test_annotate_shows_the_source_with_its_counts():
    got = parse_annotation(annotate(bare().directory))
    for file in FILES:
        assert [text for (name, _), (_, text) in got.items() if name == file] == source_lines(file)
    for place, count in stated("ran", *FILES).items():
        assert got[place][0] == [str(count or "#####")]
    assert got["main.c", 1][0] == ["-"]


def test_no_text_is_read_without_a_root(tmp_path):
    for roots, advice in ((), "--source-root DIR"), ([tmp_path], "not under any --source-root"):
        text = annotate(*roots)
        got = parse_annotation(text)
        assert advice in text and not any(text for _, text in got.values())
        assert got["main.c", line_of("coverage/main.c", "n < 2")][0] == ["177"]
    for root in tmp_path / "absent", bare().path:
        done = report(bare(), qemu_log(bare()), "annotate", "--source-root", root, status=1)
        assert f"--source-root {root}" in done.stderr


def test_the_longest_trailing_part_of_a_path_wins(tmp_path):
    for path in "one/main.c", f"two/{bare().directory.name}/main.c", "one/other.c":
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    text = annotate(tmp_path / "one", tmp_path / "two")
    got = parse_annotation(text)
    assert got["main.c", 1][1] == f"two/{bare().directory.name}/main.c"
    assert got["other.c", 1][1] == "one/other.c"
    assert "not the text that was compiled" in text
    assert got["main.c", line_of("coverage/main.c", "n < 2")] == (["177"], "")


def test_nothing_outside_the_root_is_read(tmp_path):
    root = tmp_path / "root"
    (root / "src").mkdir(parents=True)
    (tmp_path / "root-not").mkdir()
    for path in "outside.c", "root-not/near.c", "root-not/below.c":
        (tmp_path / path).write_text("private\n")
    (root / "src/util.c").write_text("public\n")
    (root / "link.c").symlink_to(tmp_path / "outside.c")
    (root / "directory").symlink_to(tmp_path / "root-not")
    (root / "inside.c").symlink_to("real.c")
    (root / "real.c").write_text("linked\n")
    (root / "util.c").symlink_to("src/util.c")
    os.mkfifo(root / "pipe.c")
    paths = [tmp_path / "outside.c", "../outside.c", "src/../../outside.c", "../root-not/near.c", "link.c",
             "directory/below.c", "pipe.c", "src", "inside.c", "/build/src/util.c", "/usr/include/util.c"]
    (tmp_path / "paths.c").write_text("int main(void) { return 0; }\n" + "".join(
        f'#line 1 "{path}"\nvoid f{number}(void) {{}}\n' for number, path in enumerate(paths)))
    built = program("gcc", "-no-pie", "-fdebug-prefix-map=/=", tmp_path / "paths.c")
    text = report(built, composed(built, tmp_path, "main"), "annotate", "--source-root", root).stdout
    assert "private" not in text
    assert text.count(": public") == 1 and text.count(": linked") == 1
    assert "usr/include/util.c (not under" in text


def test_any_bytes_in_the_source_stay_text(tmp_path):
    (tmp_path / "main.c").write_bytes(
        b"\xef\xbb\xbfone\r\n\ttwo\t\xc3\xa9\tx\r\n\x1b[2J\xff\0\xe2\x80\xae\rlast")
    got = parse_annotation(annotate(tmp_path))
    assert [got["main.c", line][1] for line in range(1, 5)] == [
        "one", "        two     é       x", r"\x1b[2J\xff\x00\xe2\x80\xae", "last"]


def test_annotated_time_is_shared_by_bytes(tmp_path):
    start, end = symbols(bare().path)["from_other"]
    (tmp_path / "run.etrace").write_bytes(Etrace().file([(10 * (end - start), start, end), (77, 16, 32)]))
    text = report(bare(), tmp_path / "run.etrace", "annotate").stdout
    got = {place: [int(cell) if cell.isdigit() else 0 for cell in cells]
           for place, (cells, _) in parse_annotation(re.sub(r"(?<=\d) ns\b", "", text)).items()}
    assert len(re.findall(r"\d ns ", text)) == sum(map(bool, (n for row in got.values() for n in row[1:])))

    expected = {}
    frames = run("llvm-symbolizer-22", "-e", bare().path, input="\n".join(map(hex, range(start, end)))).stdout
    for answer in frames.strip().split("\n\n"):
        for depth, (file, line) in enumerate(re.findall(r"/([\w.]+):(\d+):\d+$", answer, re.M)):
            costs = expected.setdefault((file, int(line)), [0, 0])
            costs[:] = costs[0] + 10 * (not depth), costs[1] + 10
    assert {place: cells[1:] for place, cells in got.items() if cells[2]} == expected
    assert sum(cells[1] for cells in got.values()) == 10 * (end - start)
    assert text.endswith(": 1 hits, 77 nanoseconds\n")


@pytest.fixture
def sampled(tmp_path):
    """Five samples in fib(), under two calls of itself and main(), and two in main()."""
    database = tmp_path / "trace.db"
    (tmp_path / "empty.etrace").write_bytes(Etrace().file([]))
    imported(bare(), tmp_path / "empty.etrace", database)
    calls = {each.label: each.address for each in disassemble(bare().path) if each.text.endswith("<fib>")}
    addresses = [calls["main"], calls["fib"], calls["fib"], symbols(bare().path)["fib"][0]]
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE events SET unit = NULL")
        for number, address in enumerate(addresses, 1):
            connection.execute("INSERT INTO locations(id, recording_id, module_id, build_id, addr)"
                               " VALUES (?, 1, 1, ?, ?)", (number, build_id(bare().path), address))
            connection.execute("INSERT INTO stacks VALUES (?, 1, ?, ?)", (number, number - 1 or None, number))
        connection.execute("INSERT INTO samples(event_id, hits, stack_id) VALUES (1, 5, 4), (1, 2, 1)")
    return database


def test_annotate_shows_samples_per_line(sampled):
    text = report(bare(), sampled, "annotate", "--source-root", bare().directory).stdout
    got = {text.split("/*")[0].strip(): cells for cells, text in parse_annotation(text).values()
           if cells != [".", "."]}
    assert got == {"{": ["5", "5"], "return fib(n - 1) + fib(n - 2);": [".", "5"],
                   "sink = fib(10);": ["2", "7"]}


def test_samples_are_not_coverage(sampled):
    done = report(bare(), sampled, "lcov", status=1)
    assert "samples are not coverage" in done.stderr and not done.stdout
