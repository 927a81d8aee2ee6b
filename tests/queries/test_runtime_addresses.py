"""Run-time addresses, in SQL and on the command line. The tracer's source gives the frames."""

import json
import os
import re
import shlex
import sqlite3
import struct
from collections import Counter

import pytest
from hypothesis import given, strategies as st

from support.common import ROOT, connect, run, symbols, symlite
from support.sql import MARK_LINE, chain, scalar
from support.tracer import EXPECTED, traced

SPELLINGS = {
    "array": json.dumps, "strings": lambda stack: json.dumps(list(map(hex, stack)), indent=1),
    "python": lambda stack: str(list(map(hex, stack))), "words": lambda stack: " ".join(map(hex, stack)),
    "bare": lambda stack: "".join(f"{address:016X},\r\n" for address in stack),
    "blob": lambda stack: struct.pack(f"<{len(stack)}Q", *stack),
}


def own_frames(db, maps, stack):
    rows = db.execute("""SELECT function, file, line FROM symbolize_stack(?, ?)
                         WHERE module LIKE '%/my app/%' AND function IS NOT '_start'""", (maps, stack))
    return [(function, file and os.path.basename(file), line) for function, file, line in rows]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld")], ids=str)
def test_callers_are_at_their_calls_and_a_fault_is_not_moved(flags, spelling):
    made = traced(*flags)
    db = connect(made.archive)
    assert [own_frames(db, made.maps, SPELLINGS[spelling](stack)) for stack in made.stacks] == EXPECTED


def test_every_address_has_a_row_and_says_why_it_is_unknown():
    made = traced()
    heap = int(re.search(r"^(\w+)-.*\[stack\]", made.maps, re.M)[1], 16)
    other = made.maps.replace(made.ids[made.library], "ab" * 20)
    stack = [made.stacks[1][0], made.stacks[1][1], 16, heap + 8, made.stacks[0][1]]
    query = "SELECT position, depth, module, build_id, status, function, inlined FROM symbolize_stack(?, ?)"
    rows = connect(made.archive).execute(query, (other, json.dumps(stack))).fetchall()
    own = made.program, made.ids[made.program]
    assert [row[:4] + row[5:] for row in rows] == [
        (0, 0, *own, "trace", 0), (1, 0, made.library, "ab" * 20, None, 0), (2, 0, None, None, None, 0),
        (3, 0, "[stack]", None, None, 0), (4, 0, *own, "folded_in", 1), (4, 1, *own, "direct", 0)]
    assert [row[4] for row in rows] == ["ok", "unknown-build", "unknown-address", "unknown-address", "ok",
                                        "ok"]


def test_addr_is_ready_for_symbolize_and_one_number_is_a_stack():
    made = traced()
    db = connect(made.archive)
    assert db.execute("""SELECT count(*), sum(s.line = f.line)
                         FROM symbolize_stack(?, ?) AS s, symbolize(s.build_id, s.addr) AS f
                         WHERE s.depth = f.depth AND s.file LIKE '%/tracer.c'""",
                      (made.maps, json.dumps(made.stacks[0]))).fetchall() == [(4, 4)]
    for address in made.stacks[0][0], float(made.stacks[0][0]):
        assert own_frames(db, made.maps.encode(), address) == EXPECTED[0][:1]
    assert own_frames(db, None, 1) == own_frames(db, made.maps, None) == own_frames(db, made.maps, "[]") == []


def test_rows_of_several_processes_take_turns():
    runs = [traced(), traced("-no-pie")]
    db = connect()
    db.execute("CREATE TABLE t(maps, stack)")
    for made in runs:
        scalar(db, "sym_open(?)", str(made.archive))
    db.executemany("INSERT INTO t VALUES (?, ?)",
                   [(made.maps, json.dumps(made.stacks[0])) for made in runs] * 5)
    for limit in 1 << 28, 0:
        scalar(db, "sym_config('cache_bytes', ?)", limit)
        rows = db.execute("""SELECT module, line, count(*) FROM t, symbolize_stack(maps, stack)
                             WHERE function = 'direct' GROUP BY 1, 2""").fetchall()
        assert rows == sorted((made.program, EXPECTED[0][2][2], 5) for made in runs)


def test_paths_count_only_when_trusted():
    made = traced()
    db, stack = connect(made.archive), json.dumps(made.stacks[1])
    assert own_frames(db, made.plain, stack) == [(None, None, None)] * 4
    scalar(db, "sym_config('trust_paths', 1)")
    assert own_frames(db, made.plain, stack) == EXPECTED[1]
    scalar(db, "sym_config('trust_paths', 0)")
    assert own_frames(db, made.plain, stack) == [(None, None, None)] * 4


def test_maps_are_the_kernel_s_with_ids():
    made = traced()
    fields = re.findall(r"^(\w+)-(\w+) (\S+) (\w+) \S+ \d+ *(.*)", made.plain, re.M)
    expected = [(int(start, 16), int(end, 16), int(offset, 16), perms, path or None) for start, end, perms,
                offset, path in fields]
    for text in made.maps, made.plain, "\ufeff" + made.maps.replace("\n", "\r\n"):
        rows = connect().execute("SELECT * FROM sym_maps(?)", (text,)).fetchall()
        assert [(start % 2**64, end % 2**64, *rest) for start, end, *rest, _ in rows] == expected
        ids = {(row[4], row[5]) for row in rows if row[4] in made.ids}
        assert ids == {(path, None if text is made.plain else each) for path, each in made.ids.items()}


GOOD = "1000-2000 r-xp 00000000 08:01 7 /bin/a\n"


@pytest.mark.parametrize("maps, stack, message", [
    (GOOD + "3000-2000 r-xp 0 0:0 0\n", 1, "line 2: the mapping does not end"),
    (GOOD + "\n2000 3000\n", 1, "line 3: not a mapping"),
    (GOOD * 2, 1, "two mappings hold 0x1000"), ("server.maps", 1, "no line is a mapping"),
    (GOOD[:-1] + " (BuildId: xyz)", 1, "line 1: its build id"),
    (GOOD, "0x10 main 0x20", "word 'main', at position 1"),
    (GOOD, "[1, 2.5]", "word '2.5'"), (GOOD, "[1, 2", "does not end with"), (GOOD, b"1234567", "7 bytes"),
    (GOOD, 1.5, "REAL"),
    (GOOD, "1" * 17, "word '1{17}'")])
def test_what_is_malformed_is_named(maps, stack, message):
    with pytest.raises(sqlite3.OperationalError, match=f"symbolize_stack: .*{message}"):
        own_frames(connect(chain().archive), maps, stack)


@given(st.integers(0, 2**64 - 1), st.sampled_from(["{:x}", "0x{:x}", " 0X{:016X}\n"]))
def test_sym_address(number, layout):
    assert scalar(connect(), "sym_address(?)", layout.format(number)) % 2**64 == number


def test_sym_address_of_other_values():
    db = connect()
    assert scalar(db, "sym_address('0x7f10') - sym_address('7f00')") == scalar(db, "sym_address(16)") == 16
    assert scalar(db, "sym_address(NULL)") is None
    with pytest.raises(sqlite3.OperationalError, match="sym_address: 'main'"):
        scalar(db, "sym_address('main')")


def test_a_whole_real_is_an_address():
    program = chain()
    assert scalar(connect(program.archive), "(SELECT line FROM symbolize(?, ?))", program.id,
                  float(program.marks[3][0])) == MARK_LINE


def test_sym_build():
    first, second = chain(), chain("-O1")
    db = connect(first.archive)
    assert [scalar(db, "sym_build(?)", name) for name in ("prog", str(first.binary), first.id[:8], "absent",
                                                          None)] == [first.id] * 3 + [None] * 2
    scalar(db, "sym_open(?)", str(second.archive))
    with pytest.raises(sqlite3.OperationalError) as raised:
        scalar(db, "sym_build('prog')")
    assert first.id in str(raised.value) and second.id in str(raised.value)


@pytest.mark.parametrize("name, short", [
    ("main", "main"), ("geo::Shape::area(int) const", "geo::Shape::area"),
    ("_ZNK3geo5Shape4areaEi", "geo::Shape::area"),
    ("std::vector<int, std::allocator<int> >::push_back(int const&)", "std::vector::push_back"),
    ("std::pair<int, int> geo::twice<std::pair<int, int> >(int (*)(char))", "geo::twice"),
    ("bool geo::operator< <int>(geo::Box<int> const&, int)", "geo::operator<"),
    ("geo::Box<int>::operator()(int) &&", "geo::Box::operator()"),
    ("geo::Box<int>::operator bool() const", "geo::Box::operator bool"),
    ("operator new[](unsigned long)", "operator new[]"),
    ("(anonymous namespace)::step(int)", "(anonymous namespace)::step"),
    ("main::{lambda()#1}&& std::forward<main::{lambda()#1}>(int&)", "std::forward"),
    ("A::f() const::'lambda'()&& std::forward<A::f() const::'lambda'()>(int&)", "std::forward"),
    ("A::operator()(int) const::Local& std::get<0>(int&)", "std::get"),
    ("A::f(int) const &::Local::run(char)", "A::f::Local::run"),
    ("void (std::thread::*&&std::forward<void (std::thread::*)()>(int&))()", "std::forward"),
    ("std::enable_if<(2)<(9), int>::type small<2>(int)", "small"),
    ("decltype ({parm#1}<{parm#1}) less<int>(int)", "less"),
    ("decltype (f(1)) (anonymous namespace)::g<int>()", "(anonymous namespace)::g"),
    ("int (*(*pick<int>(int))(char))(long)", "pick"), ("int (&row<int>()) [3]", "row"),
    ("A::operator int (*)(char)()", "A::operator int (*)(char)"),
    ("char* A::operator*<int>(int)", "A::operator*"),
    ("main.(*Server).Run", "main.(*Server).Run"), ("[unknown] (libz.so)", "[unknown] (libz.so)"), ("", ""),
    (None, None)])
def test_sym_short(name, short):
    assert scalar(connect(), "sym_short(?)", name) == short


def test_lookup_takes_names_and_offsets():
    program = chain()
    start, mark = symbols(program.binary)["outer"], program.marks[3][0]
    words = [f"outer+{mark - start:#x}", f"outer+{mark - start}", "outer"]
    command = "lookup", "--json", program.archive, "prog"
    for done in symlite(*command, *words), symlite(*command, input="\n".join(words) + "+0"):
        answers = json.loads(done.stdout)
        assert [int(answer["address"], 16) for answer in answers] == [mark, mark, start]
        assert answers[0]["frames"][0]["line"] == MARK_LINE


def test_lookup_takes_a_map(tmp_path):
    made = traced()
    (tmp_path / "ids").write_text(made.maps)
    (tmp_path / "plain").write_text(made.plain)
    words = [hex(made.stacks[1][1] - 1), "10", hex(made.stacks[1][0])]

    def found(*options):
        answers = json.loads(symlite("lookup", "--json", made.archive, *options, *words, cwd=tmp_path).stdout)
        return [(answer["module"], [(each["function"], each["line"]) for each in answer["frames"]])
                for answer in answers]

    expected = [(made.library, [EXPECTED[1][1][::2]]), (None, []), (made.program, [EXPECTED[1][0][::2]])]
    assert found("--maps", "ids") == found("--maps", "plain", "--trust-paths") == expected
    assert found("--maps", "plain") == [(module, []) for module, _ in expected]
    (tmp_path / "bad").write_text(GOOD + "12 34\n")
    assert "bad: line 2" in symlite("lookup", made.archive, "--maps", "bad", "1", cwd=tmp_path,
                                    status=1).stderr


@pytest.fixture
def tables(tmp_path):
    """A tracer's own database, with stack N there N + 1 times."""
    made = traced()
    os.symlink(made.archive, tmp_path / "symbols.db")
    db = connect(tmp_path / "trace.db")
    db.executescript("CREATE TABLE processes(pid, maps); CREATE TABLE samples(pid, stack, cost)")
    db.execute("INSERT INTO processes VALUES (7, ?)", (made.maps,))
    db.executemany("INSERT INTO samples VALUES (7, ?, 10)",
                   [(json.dumps(stack),) for n, stack in enumerate(made.stacks) for _ in range(n + 1)])
    scalar(db, "sym_open(?)", str(made.archive))
    return db


def queried(directory, sql, *options, **more):
    return symlite("report", "symbols.db", "trace.db", "--query", sql, *options, cwd=directory, **more)


def test_the_page_s_query_and_command(tables, tmp_path):
    page = (ROOT / "docs/runtime.md").read_text()
    assert tables.execute(re.search(r"```sql\n(.*?)```", page, re.S)[1]).fetchall() == [(*EXPECTED[0][0][::2],
                                                                                         6)]
    command = re.search(r"^symlite (report .*?)```", page, re.S | re.M)[1].replace("\\\n", "")
    assert "6 samples, 0.00% unresolved" in symlite(*shlex.split(command), cwd=tmp_path).stderr
    assert '"folded_in"' in (tmp_path / "flame.html").read_text()


def test_a_report_on_stacks(tables, tmp_path):
    before = (tmp_path / "trace.db").read_bytes()
    text = queried(tmp_path, "SELECT maps, stack, 2 AS hits FROM samples JOIN processes USING (pid);", "-f",
                   "folded").stdout
    ours = {name for stack in EXPECTED for name, _, _ in stack}
    found = {tuple(name for name in stack.split(";") if name in ours): int(hits) for stack,
             hits in (line.rsplit(" ", 1) for line in text.splitlines())}
    assert found == {tuple(name for name, _, _ in reversed(stack)): 2 * (n + 1) for n,
                     stack in enumerate(EXPECTED)}
    assert (tmp_path / "trace.db").read_bytes() == before


def test_the_readme_s_table_gets_a_report(tmp_path):
    program = chain()
    os.symlink(program.archive, tmp_path / "symbols.db")
    db = connect(tmp_path / "trace.db")
    db.execute("CREATE TABLE samples(build_id, addr)")
    places = [program.marks[3][0]] * 3 + [hex(program.marks[6][0]), None]
    db.executemany("INSERT INTO samples VALUES (?, ?)", [(program.id, place) for place in places])
    command = re.search(r"^build/bin/symlite (report .*)", (ROOT / "README.md").read_text(), re.M)[1]
    symlite(*shlex.split(command), cwd=tmp_path)
    assert '"outer"' in (tmp_path / "flame.html").read_text()
    rows = json.loads(queried(tmp_path, "SELECT *, 10 * rowid AS weight FROM samples", "--json").stdout)
    assert {row["function"]: (row["self_hits"], row["self_weight"])
            for row in rows} == {"outer": (3, 60), "second": (1, 40), "[unknown]": (1, 50)}


@pytest.mark.parametrize("small, large, unit, weights", [
    (0.4, 1, "thousandths", (1200, 1000)), (2e-7, 3e-7, "billionths", (600, 300)),
    (2.0, 3, "events", (6, 3))])
def test_fractions_of_weights_count(tmp_path, small, large, unit, weights):
    program = chain()
    os.symlink(program.archive, tmp_path / "symbols.db")
    db = connect(tmp_path / "trace.db")
    db.execute("CREATE TABLE samples(build_id, addr, weight)")
    db.executemany("INSERT INTO samples VALUES (?, ?, ?)",
                   [(program.id, program.marks[6][0], large)]
                   + [(program.id, program.marks[3][0], small)] * 3)
    rows = json.loads(queried(tmp_path, "SELECT * FROM samples", "--json").stdout)
    assert [(row["function"], row["self_hits"], row["self_weight"], row["unit"]) for row in rows] \
        == [("outer", 3, weights[0], unit), ("second", 1, weights[1], unit)]
    assert "if 'n' is a count" in queried(tmp_path, "SELECT build_id, addr, 3 AS n FROM samples").stderr
    assert "--query" in symlite("report", "symbols.db", "trace.db", cwd=tmp_path, status=1).stderr


def test_a_query_s_threads_slice_it(tables, tmp_path):
    sql = """SELECT maps, stack, pid, samples.rowid % 3 > 0 AS tid, 'w' AS thread
             FROM samples JOIN processes USING (pid)"""
    rows = json.loads(queried(tmp_path, sql, "--by", "thread", "--json").stdout)
    assert Counter({row["thread"]: row["self_hits"] for row in rows}) == {"w (1)": 4, "w (0)": 2}


@pytest.mark.parametrize("sql, message", [
    ("SELECT pid FROM samples", "needs the columns maps and stack"),
    ("SELECT * FROM absent", "no such table: absent"),
    ("DELETE FROM samples", "one SELECT"), ("SELECT 1 AS maps, 2 AS stack; SELECT 2", "one SELECT"),
    ("SELECT maps, 'oops' AS stack FROM processes", "row 1 of --query: .*'oops'"),
    ("SELECT maps, 1 AS stack, 0.4 AS hits FROM processes", "hits must be a whole number"),
    ("SELECT maps, 1 AS stack, -1 AS hits FROM processes", "hits must be a number")])
def test_a_bad_query_is_explained(tables, tmp_path, sql, message):
    assert re.search(f"trace.db: .*{message}", queried(tmp_path, sql, status=1).stderr)
    assert run("sqlite3", tmp_path / "trace.db", "SELECT count(*) FROM samples").stdout == "6\n"
