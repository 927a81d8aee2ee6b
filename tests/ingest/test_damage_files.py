"""Real binaries and archives with changed bytes and cut ends, under a cap on memory."""

import json
import random
import re
import sqlite3
import struct
import sys
from pathlib import Path

import pytest
from support.damage import capped, patched, sections
from support.common import (CHAIN, FIXTURES, SYMLITE, assert_marks, build_chain, build_id, connect, frames,
                            host_environment, marks, run, symlite)

COPIES = 120


def mutate(data, places, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.choice(chance.choice(places))
        data[at] = chance.choice([0, 0x7f, 0x80, 0xff, data[at] ^ 1 << chance.randrange(8)])
    return bytes(data)


def object_file(directory):
    run("gcc", "-O2", "-g", "-r", "-Wl,--build-id", FIXTURES / "chain/second.c", "-o", directory / "prog")
    return directory / "prog"


BINARIES = {
    "gcc": build_chain,
    "clang": lambda directory: build_chain(directory, compiler="clang-22"),
    "compressed": lambda directory: build_chain(directory, "-gdwarf-4", "-gz"),
    "split": lambda directory: build_chain(directory, "-gsplit-dwarf"),
    "object": object_file,
}


@pytest.mark.parametrize("kind", BINARIES)
def test_damaged_binaries_are_stored_or_refused_by_name(tmp_path, kind):
    binary = BINARIES[kind](tmp_path)
    data, chance = binary.read_bytes(), random.Random(kind)
    own_id = data.index(bytes.fromhex(build_id(binary)))
    places = [range(64), range(64, 512), range(struct.unpack_from("<40xQ", data)[0], len(data))]
    places += [range(section.offset, section.offset + len(section.data))
               for name, section in sections(binary).items()
               if section.data and re.search("debug|sym|rela|note", name)]
    copies = [tmp_path / f"copy-{number}.so" for number in range(COPIES)]
    for number, copy in enumerate(copies):
        distinct = patched(data, own_id, struct.pack("<I", number))
        cut = number % 10 == 0
        copy.write_bytes(distinct[:chance.randrange(len(data))] if cut else mutate(distinct, places, chance))

    archive = tmp_path / "out.db"
    messages = capped(SYMLITE, "ingest", archive, binary, *copies, status=1).stderr
    assert "out of memory" not in messages
    connection = connect(archive)
    stored = {path for path, in connection.execute("SELECT path FROM symlite_paths")}
    assert len(stored) > COPIES // 4 and not stored & set(map(str, copies[::10]))
    assert [copy for copy in copies if str(copy) not in stored and f"{copy}: " not in messages] == []
    for addresses in marks(binary).values():
        assert connection.execute("SELECT hex(function), hex(file) FROM sym_builds, symbolize(build_id, ?)",
                                  addresses[:1]).fetchall()
    if kind != "object":
        assert_marks(connection, build_id(binary), marks(binary), CHAIN)


def second_unit(section):
    return section.offset + 4 + struct.unpack_from("<I", section.data)[0]


# The section, the offset in the unit's share of it (DWARF 4), and what is written there.
UNIT_DAMAGE = {
    "length": (".debug_info", 0, b"\xf0\xff\xff\x7f"),
    "version": (".debug_info", 4, b"\x63"),
    "abbreviations": (".debug_info", 6, b"\xff\xff\xff\x7f"),
    "address size": (".debug_info", 10, b"\x03"),
    "first DIE": (".debug_info", 11, b"\x7f"),
    "later DIEs": (".debug_info", 40, b"\x7f" * 60),
    "line table's length": (".debug_line", 0, b"\xf0\xff\xff\x7f"),
    "line table's version": (".debug_line", 4, b"\x63"),
    "line range": (".debug_line", 14, b"\0"),
}


@pytest.fixture(scope="module", params=["gcc", "clang-22"])
def program(request, tmp_path_factory):
    binary = build_chain(tmp_path_factory.mktemp("program"), "-gdwarf-4", compiler=request.param)
    return binary, build_id(binary), marks(binary)


@pytest.mark.parametrize("victim", ["outer", "second"])
@pytest.mark.parametrize("damage", UNIT_DAMAGE)
def test_one_bad_unit_costs_a_warning(tmp_path, program, damage, victim):
    binary, build, addresses = program
    name, offset, new = UNIT_DAMAGE[damage]
    section = sections(binary)[name]
    start = section.offset if victim == "outer" else second_unit(section)
    (tmp_path / "bad").write_bytes(patched(binary.read_bytes(), start + offset, new))
    messages = capped(SYMLITE, "ingest", tmp_path / "out.db", tmp_path / "bad").stderr
    assert len(re.findall(r"/bad: the unit at offset \w+ of .debug_info is left out: ", messages)) == 1
    only_a_name = [(victim, None, None)]
    expected = {mark: [only_a_name if stack[-1][0] == victim else stack for stack in stacks]
                for mark, stacks in CHAIN.items()}
    assert_marks(connect(tmp_path / "out.db"), build, addresses, expected)


def answers(path, as_main, build, addresses):
    """For each question, its answer or None for an error."""
    def attempt(question):
        try:
            return question()
        except (sqlite3.Error, UnicodeDecodeError):
            return None

    def rows(sql, *parameters):
        return connection.execute(sql, parameters).fetchall()

    connection = connect(path if as_main else ":memory:")
    if not as_main and not attempt(lambda: rows("SELECT sym_open(?)", str(path))):
        return [None] * (len(addresses) + 4)
    found = [attempt(lambda: rows("SELECT * FROM symbolize(?, ?)", build, each)) for each in addresses]
    found += [attempt(lambda: rows(f"SELECT {call}", build))
              for call in ("sym_status(?, 1)", "sym_from_name(?, 'outer+1')", "sym_from_offset(?, 0x1040)")]
    listed = attempt(lambda: rows("SELECT build_id, arch, has_lines, has_segments, bytes FROM sym_builds"))
    is_marked_damaged = listed and any(row[1:] == (None,) * 4 for row in listed)
    found.append(None if is_marked_damaged else listed)
    connection.close()
    return found


def damaged_archives(data, chance):
    yield from ((f"cut at {size}", data[:size]) for size in range(2, len(data), 331))
    used = [at for at in range(len(data)) if any(data[max(at - 2, 0):at + 3])]
    headers = [at for at in used if at % 1024 < 12 or at < 128]
    for at in headers + chance.sample(used, 500):
        yield f"bit at {at}", patched(data, at, bytes([data[at] ^ 1 << chance.randrange(8)]))
    for at in range(1024, len(data), 1024):
        yield f"zeros at {at}", patched(data, at, bytes(1024))


def compare_damaged_archives(archive, as_main, build, addresses):
    """Runs in a process of its own."""
    right, copy = answers(archive, as_main, build, addresses), Path(archive).with_name("copy.db")
    outcomes = {"same": [], "error": [], "changed": []}
    for name, data in damaged_archives(Path(archive).read_bytes(), random.Random(as_main)):
        copy.write_bytes(data)
        found = answers(copy, as_main, build, addresses)
        changed = any(answer not in (None, wanted) for answer, wanted in zip(found, right))
        outcomes["changed" if changed else "error" if None in found else "same"].append(name)
    print(json.dumps({"right": right, **outcomes}))


@pytest.mark.parametrize("as_main", [False, True], ids=["opened", "main"])
def test_damaged_archive_gives_the_right_answer_or_an_error(tmp_path, as_main):
    binary, archive = build_chain(tmp_path), tmp_path / "whole.db"
    symlite("ingest", archive, binary)
    build, addresses = build_id(binary), marks(binary)
    assert frames(connect(archive), build, addresses[3][0]) == CHAIN[3][0]
    arguments = json.dumps([str(archive), as_main, build, addresses[1] + addresses[3]])
    # Python leaks by design.
    environment = host_environment(ASAN_OPTIONS="exitcode=99:allocator_may_return_null=1:detect_leaks=0",
                                   PYTHONPATH=FIXTURES.parent)
    outcomes = json.loads(capped(sys.executable, __file__, arguments, env=environment).stdout)
    assert None not in outcomes["right"]
    assert outcomes["changed"] == []
    assert len(outcomes["error"]) > 100 and outcomes["same"]


if __name__ == "__main__":
    compare_damaged_archives(*json.loads(sys.argv[1]))
