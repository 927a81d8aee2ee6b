"""What the tests of companion files, layers and relocatable files share."""

import functools
import json
import re
import shutil
from collections import namedtuple
from contextlib import closing

import xxhash

from support.common import CHAIN, assert_marks, build_chain, build_id, connect, marks, run, scratch, symlite

COMPILERS = ["gcc", "clang-22"]
# What the symbol table alone says of the `chain` fixture's marks.
CHAIN_NAMES = {mark: [[(stack[-1][0], None, None)] for stack in stacks] for mark, stacks in CHAIN.items()}

Section = namedtuple("Section", "index name type address offset size flags alignment")
Program = namedtuple("Program", "path id marks")
Ingested = namedtuple("Ingested", "status id messages")


def describe(path):
    return Program(path, build_id(path), marks(path))


@functools.cache
def chain(compiler="gcc", *flags):
    """The `chain` fixture, built once. Tests change only copies of it."""
    return describe(build_chain(scratch(), *flags, compiler=compiler))


def put(source, target, how=shutil.copy):
    target.parent.mkdir(parents=True, exist_ok=True)
    how(source, target)
    return target


def move(source, target):
    return put(source, target, shutil.move)


def by_id(root, build):
    return root / ".build-id" / build[:2] / f"{build[2:]}.debug"


def sections(path):
    pattern = r"^ *\[ *(\d+)\] (\S+) +(\S+) +(\w{8,}) (\w+) (\w+) \w+ +([A-Za-z]*) +\d+ +\d+ +(\d+)$"
    return [Section(int(index), name, kind, int(address, 16), int(offset, 16), int(size, 16), flags, int(to))
            for index, name, kind, address, offset, size, flags, to
            in re.findall(pattern, run("readelf", "-SW", path).stdout, re.M) if index != "0"]


def named_sections(path):
    return {section.name: section for section in sections(path)}


def separate(full, directory, tool="objcopy", link=True):
    """Make DIRECTORY/prog, stripped, and DIRECTORY/prog.debug."""
    directory.mkdir(parents=True, exist_ok=True)
    stripped, debug = directory / "prog", directory / "prog.debug"
    if tool == "eu-strip":
        run(tool, "-f", debug, "-o", stripped, full)
    else:
        run(tool, "--only-keep-debug", full, debug)
        run(tool, "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, full, stripped)
    assert not {".debug_info", ".symtab"} & named_sections(stripped).keys()
    assert named_sections(debug)[".text"].type == "NOBITS"
    return stripped, debug


def drop_section_headers(source, target):
    run("llvm-objcopy-22", "--strip-sections", source, target)
    assert not sections(target)
    return target


def ingest(archive, path, *options, **more):
    done = symlite("ingest", "--json", *options, archive, path, **more)
    [result] = json.loads(done.stdout)
    messages = [line for line in done.stderr.splitlines() if re.search("warning|note:", line)]
    return Ingested(result["status"], result["build_id"], "\n".join(messages))


def ask(archive, expression, *values):
    with closing(connect(archive)) as connection:
        return connection.execute(f"SELECT {expression}", values).fetchone()[0]


def assert_answers(archive, program, expected=CHAIN):
    with closing(connect(archive)) as connection:
        assert_marks(connection, program.id, program.marks, expected)


def assert_complete(archive, path, program, *options, expected=CHAIN, **more):
    """Ingesting `path` draws no message and gives every frame."""
    assert ingest(archive, path, *options, **more) == ("added", program.id, "")
    assert_answers(archive, program, expected)


def nothing(program):
    return {mark: [[]] for mark in program.marks}


def hashed_id(pieces):
    """The recipe of docs/format.md, over (address, bytes) pairs."""
    return xxhash.xxh3_128_hexdigest(b"".join(address.to_bytes(8, "little") + xxhash.xxh3_128_digest(data)
                                              for address, data in pieces))
