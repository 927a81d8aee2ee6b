"""An indexed condition gives the rows of a plain table, whatever bytes the names and paths have."""

import functools
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.reverse import garden, library, shapes, with_dwarf
from support.common import build_id, connect, run, scratch, symlite

PIECES = [b"a", b"A", b"\xe9", b"\\xe9", b"\\", "é".encode(), "É".encode(), b"\xc3", b"\xed\xa0\x80",
          b"\xc0\xaf", "\ufffd".encode(), "\uffff".encode(), "\ufeff".encode(), "\U0001f600".encode(),
          b"%", b"_", b"*", b"[", b" ", b"1", b"1e1", b".cold", b"@plt", b"@V1", b"@plt2", b"::", b"(", b"<"]
MANGLED = [b"_ZN2ns%d%sEv", b"_Z%d%s", b"_ZN2ns%d%sIiEEPFivEv", b"_ZTV%d%s", b"_Z%d%sv@plt", b"_Z%d%sv.cold",
           b"_ZN2ns%d%s17h0123456789abcdefE", b"_ZN2ns%d%s17h0123456789abcdefE@plt", b"_RNvC2ns%d%s"]
TEXT_COLUMNS = {"sym_symbols": ["name", "linkage_name"], "sym_lines": ["file", "function", "linkage_name"],
                "sym_inlines": ["function", "linkage_name"]}
CONDITIONS = ["{} = :v", "{} IN (:v, 'a', 1)", "{} LIKE :v", "{} GLOB :v", "{} LIKE '%' || substr(:v, -3)",
              "{} GLOB '*' || substr(:v, -2)", "{} LIKE substr(:v, 1, length(:v) - 1) || '_'",
              "{} = upper(:v) COLLATE NOCASE", "{} = :v || ' ' COLLATE RTRIM", "{} = CAST(:v AS BLOB)",
              "{} = :v || char(0)", "{} LIKE :v || char(0) || 'x'", "{} = CAST(:v AS NUMERIC)",
              "{} LIKE :v ESCAPE '\\'", "{} IN (SELECT :v UNION SELECT 10)"]

texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map(b"".join)
names = texts | st.builds(lambda form, text: form % (len(text), text), st.sampled_from(MANGLED), texts)


def quoted(text):
    return '"' + "".join(f"\\{byte:03o}" for byte in text) + '"'


def assemble(functions, *flags):
    """An archive and id of a program. For each (name, path) it has a function in that file, which holds an
    inlined call of that name, and a symbol."""
    text, dies, binary = [".text", ".Lstart:"], [], scratch() / "prog"
    for i, (name, path) in enumerate(functions):
        symbol = f"{i:03}".ljust(len(name) + 3, "Q")
        text += [f".file {i + 1} {quoted(b'/' + path)}", f".type Q{symbol}, @function", f"Q{symbol}: .Lf{i}:",
                 f".loc {i + 1} 1 0", "nop", f".Lin{i}:", f".loc {i + 1} 2 0", "nop", f".size Q{symbol}, 2"]
        dies += [f".Lcallee{i}: .byte 2\n.asciz {quoted(name)}",
                 f".byte 3\n.asciz {quoted(name)}\n.quad .Lf{i}, 2",
                 f".byte 4\n.long .Lcallee{i} - .Lunit\n.quad .Lin{i}, 1\n.long {i + 1}, 1\n.byte 0"]
    source = with_dwarf(text, dies, 2 * len(functions))
    run("gcc", "-static", "-nostdlib", "-Wl,--build-id,-e,0", *flags, "-xassembler", "-", "-o", binary,
        input=source)
    # The assembler and the linker would read meaning into some of these names.
    data = binary.read_bytes()
    for i, (name, _) in enumerate(functions):
        data = data.replace(f"Q{i:03}".ljust(len(name) + 4, "Q").encode(), name + bytes(4))
    binary.write_bytes(data)
    symlite("ingest", binary.with_suffix(".db"), binary)
    return binary.with_suffix(".db"), build_id(binary)


def with_copies(archive, build, encoding="UTF-8"):
    db = connect()
    db.execute(f"PRAGMA encoding='{encoding}'")
    db.execute("SELECT sym_open(?)", [str(archive)])
    for table in TEXT_COLUMNS:
        db.execute(f"CREATE TABLE copy_{table} AS SELECT * FROM {table}(?)", [build])
    return db


def assert_same_rows(db, build, table, where, value):
    indexed, plain = (Counter(db.execute(f"SELECT * FROM {source} WHERE {where}", {"id": build, "v": value}))
                      for source in (f"{table}(:id)", f"copy_{table}"))
    assert indexed == plain, (table, where, value)
    return indexed


def assert_every_text_is_found(db, build, conditions):
    for table, columns in TEXT_COLUMNS.items():
        for column in columns:
            for value, in db.execute(f"SELECT DISTINCT {column} FROM copy_{table} WHERE {column} NOTNULL"):
                assert assert_same_rows(db, build, table, f"{column} = :v", value)
                for condition in conditions:
                    assert_same_rows(db, build, table, condition.format(column), value)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
@settings(max_examples=12)
@given(functions=st.lists(st.tuples(names, texts), min_size=20, max_size=20))
def test_any_bytes(encoding, functions):
    archive, build = assemble(functions)
    db = with_copies(archive, build, encoding)
    assert all(db.execute(f"SELECT count(*) FROM copy_{table}").fetchone()[0] >= 20 for table in TEXT_COLUMNS)
    assert_every_text_is_found(db, build, CONDITIONS)


@pytest.mark.parametrize("make", [shapes, library, functools.partial(garden, "v0"),
                                  functools.partial(garden, "legacy")])
def test_what_compilers_name(make):
    assert_every_text_is_found(with_copies(make().archive, make().id), make().id, [])


@pytest.mark.parametrize("table", ["sym_lines", "sym_inlines"])
@pytest.mark.parametrize("start", [2**63 - 4, 2**63 - 2, 2**63 - 3])
def test_rows_that_end_where_integers_turn_negative(table, start):
    archive, build = assemble([(b"first", b"a"), (b"second", b"b")], f"-Wl,-Ttext={start:#x}",
                              f"-Wl,-Ttext-segment={2**63 - 0x2000:#x}")
    db = with_copies(archive, build)
    for bound in -2**63, -2**63 + 1, -1, 0, 5, 2**63 - 2, 2**63 - 1:
        for where in "end_addr <= :v", "end_addr >= :v", "start_addr >= 0 AND end_addr <= :v":
            assert_same_rows(db, build, table, where, bound)
    assert assert_same_rows(db, build, table, "start_addr > 0 AND end_addr < :v", 0) or start % 2
