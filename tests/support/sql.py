"""Programs and archives for the tests of the SQL functions. Each is built once in a process."""

import functools
import shutil
from pathlib import Path
from types import SimpleNamespace

from support.common import build_chain, build_id, line_of, marks, run, scratch, symbols, symlite

MANY = 3000


def archived(binary):
    """Ingest a binary into an archive beside it, which tests must copy before they change it."""
    archive = binary.with_name("symbols.db")
    symlite("ingest", archive, binary)
    return SimpleNamespace(binary=binary, archive=archive, id=build_id(binary), marks=marks(binary))


@functools.cache
def chain(*flags, compiler="gcc"):
    return archived(build_chain(scratch(), *flags, compiler=compiler))


def chain_with_id(hex_id):
    return chain(f"-Wl,--build-id=0x{hex_id}")


@functools.cache
def chain_without_lines():
    binary = scratch() / "bare"
    run("strip", "--strip-debug", chain().binary, "-o", binary)
    return archived(binary)


@functools.cache
def many():
    """A program of many blocks. `rows` has (address, function, line) for each function, by address."""
    source = scratch() / "many.s"
    lines = ['.file 1 "many.cc"', ".text"]
    for i in range(MANY):
        name = f"_Z6fn{i:04}v"
        lines += [f".type {name}, @function", f"{name}:"]
        lines += [f".loc 1 {4 * i + k} 0\nnop" for k in (1, 2, 3)] + [f".size {name}, . - {name}"]
    source.write_text("\n".join(lines) + "\n")
    binary = source.with_suffix(".so")
    run("gcc", "-g", "-shared", "-nostdlib", "-Wl,--build-id", source, "-o", binary)
    program, addresses = archived(binary), symbols(binary)
    program.rows = [(addresses[f"_Z6fn{i:04}v"], f"fn{i:04}()", 4 * i + 1) for i in range(MANY)]
    return program


def copy_archive(program, path):
    return Path(shutil.copyfile(program.archive, path))


def scalar(connection, expression, *parameters):
    return connection.execute(f"SELECT {expression}", parameters).fetchall()[0][0]


def mark_line(connection, program):
    """The line that symbolize() gives for mark 3 of a chain program, or None. MARK_LINE is right."""
    return scalar(connection, "(SELECT line FROM symbolize(?, ?))", program.id, program.marks[3][0])


def add_samples(connection, program, addresses):
    connection.execute("CREATE TEMP TABLE samples(build_id, addr)")
    connection.executemany("INSERT INTO samples VALUES(?, ?)", [(program.id, each) for each in addresses])


MARK_LINE = line_of("chain/main.c", "0x5eed0003")
