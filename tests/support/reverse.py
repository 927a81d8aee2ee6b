"""What the tests of sym_symbols, sym_lines and sym_inlines share. Programs are built once in a process."""

import functools
import json
import re
from collections import Counter, namedtuple
from types import SimpleNamespace

from hypothesis import strategies as st

from support.debug_files import sections
from support.sql import archived, chain, scalar
from support.common import build_id, connect, copy_fixture, run, scratch, symlite

KERNEL = ("-nostdlib", "-static", "-fno-pie", "-no-pie", "-mcmodel=kernel", "-Wl,-e,main",
          "-Wl,-Ttext-segment=0xffffffff81000000")


def signed(address):
    return address - (address >> 63 << 64)


def built(*commands):
    directory = copy_fixture("reverse", scratch())
    for command in commands:
        run(*command, cwd=directory)
    return archived(directory / "prog")


@functools.cache
def shapes(compiler="gcc"):
    driver = {"gcc": "g++", "clang-22": "clang++-22"}[compiler]
    return built([driver, "-O2", "-g", "-Wl,--build-id", "shapes.cc", "-o", "prog"])


@functools.cache
def library():
    return built(["gcc", "-O1", "-g", "-shared", "-fPIC", "-Wl,--build-id,--version-script=versions.map",
                  "left.c", "right.c", "-o", "prog"])


@functools.cache
def garden(mangling):
    flags = ["-Csymbol-mangling-version=v0"] * (mangling == "v0")
    return built(["/usr/bin/rustc", "-g", "-O", "--crate-type=lib", "--emit=obj", *flags, "garden.rs"],
                 ["gcc", "-shared", "-Wl,--build-id", "garden.o", "-o", "prog"])


def kernel():
    return chain(*KERNEL)


@functools.cache
def straddling():
    """Code on both sides of 2^63, where SQLite's integers turn negative."""
    directory = copy_fixture("chain", scratch())
    run("gcc", "-O2", "-g", "-fPIE", "-fvisibility=hidden", "-nostdlib", "-static", "-Wl,--build-id,-e,main",
        "-Wl,-Ttext=0x7fffffffffffffd0", "-Wl,-Ttext-segment=0x7fffffffffffe000", "main.c", "second.c",
        "-o", "prog", cwd=directory)
    return archived(directory / "prog")


@functools.cache
def two_layers():
    """A debug file and its stripped library, stored one after the other. Only the library has the PLT."""
    whole, directory = chain("-shared", "-fPIC"), scratch()
    archive, debug, stripped = directory / "symbols.db", scratch() / "debug", directory / "stripped"
    run("objcopy", "--only-keep-debug", whole.binary, debug)
    run("strip", whole.binary, "-o", stripped)
    symlite("ingest", archive, debug)
    symlite("ingest", archive, stripped)
    assert scalar(connect(archive), "count(*) FROM symlite_layers") == 2
    return SimpleNamespace(**{**vars(whole), "archive": archive})


BIG = 20000


def with_dwarf(text, dies, size):
    """Assembly of one unit, whose `size` bytes of code begin at .Lstart."""
    abbreviations = [
        "1, 0x11, 1, 0x10, 0x17, 0x11, 1, 0x12, 7",  # unit: line table, address, size
        "2, 0x2e, 0, 0x6e, 8",  # inline function: linkage name
        "3, 0x2e, 1, 0x6e, 8, 0x11, 1, 0x12, 7",  # function: linkage name, address, size
        "4, 0x1d, 0, 0x31, 0x13, 0x11, 1, 0x12, 7, 0x58, 6, 0x59, 6"]  # call: origin, address, size, place
    return "\n".join([
        *text, ".section .debug_line", ".Llines:", ".section .debug_abbrev", ".Labbreviations:",
        *(f".byte {each}, 0, 0" for each in abbreviations), ".byte 0", ".section .debug_info",
        ".Lunit: .long .Lend - .Lunit - 4\n.short 4\n.long .Labbreviations\n.byte 8",
        f".byte 1\n.long .Llines\n.quad .Lstart, {size}", *dies, ".byte 0", ".Lend:", ""])


@functools.cache
def big():
    """`void big::fnN()` for each N below BIG, each with `big::stepN()` inlined at line 2N+1.
    A hundred of them share a source file."""
    text = [*(f'.file {i + 1} "part{i}.cc"' for i in range(BIG // 100)), ".text", ".Lstart:"]
    dies = []
    for i in range(BIG):
        name, step = f"_ZN3big7fn{i:05}Ev", f"_ZN3big9step{i:05}Ev"
        file = i // 100 + 1
        text += [f".type {name}, @function", f"{name}:", f".loc {file} {2 * i + 1} 0", "nop", f".Lin{i}:",
                 f".loc {file} {2 * i + 2} 0", "nop", f".size {name}, 2"]
        dies += [f'.Lstep{i}: .byte 2\n.asciz "{step}"', f'.byte 3\n.asciz "{name}"\n.quad {name}, 2',
                 f".byte 4\n.long .Lstep{i} - .Lunit\n.quad .Lin{i}, 1\n.long {file}, {2 * i + 1}\n.byte 0"]
    source = scratch() / "big.s"
    source.write_text(with_dwarf(text, dies, 2 * BIG))
    binary, archive = source.with_suffix(".so"), source.with_suffix(".db")
    run("gcc", "-shared", "-nostdlib", "-Wl,--build-id", source, "-o", binary)
    symlite("ingest", archive, binary)
    start = next(section.address for section in sections(binary) if section.name == ".text")
    return SimpleNamespace(binary=binary, archive=archive, id=build_id(binary), start=start)


def ask(program, sql, **parameters):
    """The rows of a query, in which :id is the program's build."""
    return connect(program.archive).execute(sql, {"id": program.id, **parameters}).fetchall()


def rows_and_loaded_share(table, sql):
    """A query's rows in big(), and what it loads as a share of what listing all of `table` loads."""
    def ask_anew(sql):
        connection = connect(big().archive)
        rows = connection.execute(sql, {"id": big().id, "start": big().start}).fetchall()
        return rows, scalar(connection, "sym_config('cache_used_bytes')")
    rows, loaded = ask_anew(sql)
    return rows, loaded / ask_anew(f"SELECT max({table}) FROM {table.split('.')[0]}(:id)")[1]


Symbol = namedtuple("Symbol", "name address size type section")


@functools.cache
def symbol_table(binary):
    """The defined functions and variables, from readelf."""
    table = run("readelf", "-sW", binary).stdout.split("'.symtab'")[-1]
    rows = re.findall(r"\d+: (\w+) +(\w+) (FUNC|OBJECT) +\w+ +\w+ +(\d+) (\S+)", table)
    return [Symbol(name, int(address, 16), int(size, 0), kind, section)
            for address, size, kind, section, name in rows]


Frame = namedtuple("Frame", "linkage_name file line col discriminator decl_line")


@functools.cache
def peer_frames(binary):
    """llvm-symbolizer's frames, innermost first, at each byte of a function that has a line."""
    addresses = {symbol.address + i for symbol in symbol_table(binary) if symbol.type == "FUNC"
                 for i in range(symbol.size)}
    answers = run("llvm-symbolizer-22", "--disable-gsym", "--no-demangle", "--output-style=JSON", "-e",
                  binary, input="".join(f"{address:#x}\n" for address in sorted(addresses))).stdout
    keys = "FunctionName", "FileName", "Line", "Column", "Discriminator", "StartLine"
    return {int(answer["Address"], 16): [Frame(*map(frame.get, keys)) for frame in answer["Symbol"]]
            for answer in map(json.loads, answers.splitlines()) if answer["Symbol"][0]["Line"]}


@functools.cache
def copied(make_program, table):
    """A connection in which the plain table `copy` has all rows of a function, with its column types."""
    program = make_program()
    connection = connect(program.archive)
    connection.execute(f"CREATE TEMP TABLE copy AS SELECT * FROM {table}(?)", (program.id,))
    return program, connection


def literal(value):
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


def near(value):
    """SQL values that equal or nearly equal a column's."""
    if isinstance(value, int):
        return [*(repr(signed((value + step) % 2**64)) for step in (0, 0, 0, -1, 1, 7)), f"{value}.0",
                f"{value}.5"]
    return [*map(literal, [value, value, value, value.upper(), value[:-1], value + " ", value.split("(")[0]]),
            f"CAST({literal(value)} AS BLOB)", f"{literal(value)} || char(0)"]


@functools.cache
def conditions(connection, columns, converting):
    """WHERE clauses over the values in `copy`, with @ before each column. Only if `converting` do they
    compare numbers with text columns, or numerals with number columns."""
    def terms(column):
        values = [value for value, in connection.execute(f"SELECT DISTINCT {column} FROM copy ORDER BY 1")
                  if value is not None]
        odd, is_number = ["NULL", "'x'", "''", "x'00'"], isinstance(values[0], int)
        if is_number or converting:
            odd += ["0", "-1", "1e30", "-1e30", str(2**63 - 1), str(-2**63)]
        if is_number and converting:
            odd += [f"'{value}'" for value in values[:8]]
        usual = st.sampled_from([each for value in values for each in near(value)])
        value = st.one_of(usual, usual.map(str), usual.map("({})".format), st.sampled_from(odd))
        operator = st.sampled_from(["=", "=", "=", "<", "<=", ">", ">=", "IS", "!="])
        patterns = [each for text in values if not is_number for each in (
            # SQLite's own indexes lose the collation of `a = x OR a = y COLLATE c`, hence the AND.
            f"(@{column} = {literal(text.upper())} COLLATE NOCASE AND random())",
            f"@{column} LIKE {literal('%' + text[-6:].upper())}",
            f"@{column} GLOB {literal(text[:-1] + '?')}")]
        return st.one_of(st.builds(f"@{column} {{}} {{}}".format, operator, value),
                         st.sampled_from(patterns or [f"@{column} IS NULL"]),
                         st.builds(f"@{column} BETWEEN {{}} AND {{}}".format, value, value),
                         st.builds(f"@{column} IN ({{}}, {{}}, {{}})".format, value, value, value))
    term = st.one_of(*map(terms, columns))
    return st.recursive(term, lambda part: st.builds("({} {} {})".format, part,
                                                     st.sampled_from(["AND", "OR"]), part), max_leaves=3)


def check_any_where(data, make_program, table, columns):
    """An index never changes the rows: they are those of a scan, and of a plain table."""
    program, connection = copied(make_program, table)
    # A unary plus also takes away the affinity that makes '5' equal 5.
    converting = data.draw(st.booleans())
    where = data.draw(conditions(connection, columns, converting))
    order = data.draw(st.sampled_from([*columns, *(f"{column} DESC" for column in columns)]))

    def rows(source, prefix):
        condition = re.sub(r"(?<![\w'])@", prefix, where)
        query = f"SELECT {order.split()[0]}, * FROM {source} WHERE {condition} ORDER BY {prefix}{order}"
        found = connection.execute(query).fetchall()
        return [row[0] for row in found], Counter(found)
    indexed = rows(f"{table}('{program.id}')", "")
    assert indexed == rows("copy", "")
    assert converting or indexed == rows(f"{table}('{program.id}')", "+")
