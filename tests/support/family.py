"""A family of libraries, each an edit of the one before, for the tests of sharing."""

import functools
import random
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from support.common import build_id, connect, run, scratch, symlite
from support.keeping import sql, stored

FILES, FUNCTIONS_PER_FILE = 12, 25
HEADER = """unsigned outside(unsigned);
static inline __attribute__((always_inline)) unsigned inner(unsigned value)
{
    return outside(value) ^ value >> 3;
}
static inline __attribute__((always_inline)) unsigned middle(unsigned value, unsigned by)
{
    return inner(value) * by;
}
"""
STATEMENTS = ("    sum += middle(sum, {});\n", "    sum ^= inner({});\n",
              "    if (sum > {})\n        sum -= outside(sum);\n")


def _function(dice):
    body = "".join(dice.choice(STATEMENTS).format(dice.randrange(3, 999)) for _ in range(dice.randint(1, 5)))
    return f"unsigned f{dice.getrandbits(64):x}(unsigned sum)\n{{\n{body}    return sum;\n}}\n"


@functools.cache
def _sources(number):
    """The functions of each file. An edit replaces one function, and adds or drops a few."""
    dice = random.Random(number)
    if not number:
        return [[_function(dice) for _ in range(FUNCTIONS_PER_FILE)] for _ in range(FILES)]
    files = [list(functions) for functions in _sources(number - 1)]
    functions = dice.choice(files)
    at = dice.randrange(len(functions))
    functions[at:at + dice.randint(1, 3)] = [_function(dice) for _ in range(dice.randint(1, 4))]
    return files


@functools.cache
def _object(index, text):
    directory = scratch()
    (directory / "family.h").write_text(HEADER)
    (directory / f"part{index}.c").write_text(f'#include "family.h"\n{text}')
    run("gcc", "-Og", "-g", "-fpic", f"-ffile-prefix-map={directory}=/src", "-c", f"part{index}.c",
        cwd=directory)
    return directory / f"part{index}.o"


@functools.cache
def member(number):
    """No two have the same directory or file name."""
    binary = scratch() / f"member{number}.so"
    run("gcc", "-shared", "-Wl,--build-id=sha1", "-o", binary,
        *(_object(index, "".join(functions)) for index, functions in enumerate(_sources(number))))
    return SimpleNamespace(binary=binary, id=build_id(binary))


@functools.cache
def _archive(numbers):
    archive = scratch() / "symbols.db"
    if numbers[1:]:
        shutil.copyfile(_archive(numbers[:-1]), archive)
    symlite("ingest", archive, member(numbers[-1]).binary)
    return archive


def family_archive(path, *numbers):
    """Write an archive of these members, ingested in this order."""
    return Path(shutil.copyfile(_archive(numbers), path))


def size_alone(number):
    return _archive((number,)).stat().st_size


def row_bytes(archive):
    return int(sql(archive, "SELECT total(length(data)) FROM symlite_blocks")[0][0])


QUERIES = (
    "SELECT * FROM sym_symbols(?1)",
    "SELECT * FROM sym_lines(?1)",
    "SELECT * FROM sym_inlines(?1)",
    "SELECT f.* FROM sym_lines(?1) l, symbolize(?1, l.start_addr) f",
    "SELECT u.* FROM sym_lines(?1) l, sym_unwind(?1, l.start_addr) u",
    "SELECT n.* FROM sym_symbols(?1) s CROSS JOIN sym_symbols(?1, s.name) n",
    "SELECT * FROM sym_inlines(?1, 'middle')",
    "SELECT * FROM sym_lines(?1) WHERE function = 'inner'",
    "SELECT * FROM sym_lines(?1) WHERE file = '/src/part3.c'",
)


def answers(archive, build):
    with closing(connect()) as connection:
        connection.execute("SELECT sym_open(?)", (str(archive),))
        return [connection.execute(query, (build,)).fetchall() for query in QUERIES]


@functools.cache
def answers_alone(number):
    found = answers(_archive((number,)), member(number).id)
    assert all(found)
    return found


def assert_no_garbage(archive):
    """Just the rows that no layer has are ownerless, and each of those is needed."""
    owned = "EXISTS (SELECT 1 FROM symlite_layers WHERE b.id - first_block BETWEEN 0 AND blocks - 1)"
    assert sql(archive, f"SELECT id FROM symlite_blocks b WHERE ownerless = {owned}") == []
    assert sql(archive, "SELECT id FROM symlite_blocks WHERE ownerless"
                        " EXCEPT SELECT base FROM symlite_blocks") == []
    assert sql(archive, "SELECT first_block FROM symlite_likeness"
                        " EXCEPT SELECT first_block FROM symlite_layers") == []


def assert_family(archive, numbers):
    """The archive has just these members, and each answers as it does alone."""
    assert sorted(stored(archive)) == sorted(member(number).id for number in numbers)
    for number in numbers:
        assert answers(archive, member(number).id) == answers_alone(number), f"member {number}"
    assert_no_garbage(archive)
