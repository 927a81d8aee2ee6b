"""What the tests of pprof, Perfetto and callgrind share: the `busy` program, and recordings composed from
its disassembly."""

import os
import re
import sqlite3
import struct
from collections import Counter, namedtuple
from contextlib import closing

from support.common import build_id, connect, copy_fixture, frame, frames, marks, run, symlite

LINKERS = {"ld": ["-fuse-ld=bfd"], "lld": ["-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"],
           "fixed": ["-fuse-ld=bfd", "-no-pie"]}
LOAD_ADDRESS = 0x55d400000000

# `returns` maps (caller, callee) to the address after the call. `address` and `offset` are the code's.
Busy = namedtuple("Busy", "path id archive marks returns address offset size")


def build_busy(directory, linker="ld"):
    """Build and ingest it. The caller deletes the binary."""
    copy_fixture("pprof", directory)
    path, archive = directory / "busy", directory / "symbols.db"
    run("gcc", "-O1", "-g", "-Wl,--build-id=sha1", *LINKERS[linker], "busy.c", "-o", path, cwd=directory)
    symlite("ingest", archive, path)
    code = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", path).stdout)
    offset, address, size = (int(number, 16) for number in code.groups())
    return Busy(path, build_id(path), archive, {n: at[0] for n, at in marks(path).items()},
                return_addresses(run("objdump", "-d", "--no-show-raw-insn", path).stdout),
                address, offset, size)


def return_addresses(listing):
    return {(caller, callee): int(after, 16)
            for caller, body in re.findall(r"^\w+ <(\S+)>:\n((?:.+\n)+)", listing, re.M)
            for callee, after in re.findall(r"call +\w+ <(\S+)>\n(?= *(\w+):)", body)}


def at(function, text):
    return frame(function, "pprof/busy.c", text)


CHURN = (at("churn", "0x5eed0001"), at("spin", "from spin"))
# The ways from main to spin, innermost first: the calls, and the frames that the source gives them.
WAYS = {
    "left": ([("left", "spin"), ("main", "left")], (at("left", "from left"), at("main", "first"))),
    "right": ([("right", "spin"), ("main", "right")],
              (at("helper", "from helper"), at("right", "from right"), at("main", "second"))),
    "descend": ([("descend", "spin"), ("descend", "descend"), ("descend", "descend"), ("main", "descend")],
                (at("descend", "from the bottom"), at("descend", "from descend"),
                 at("descend", "from descend"), at("main", "third"))),
}


def stack(busy, way, back=1):
    """ELF addresses from churn outwards, with return addresses moved `back`."""
    return [busy.marks[1]] + [busy.returns[call] - back for call in WAYS[way][0]]


def imported(archive, recording, *options):
    """The trace database, and the messages."""
    database = recording.with_name(recording.name + ".trace")
    database.unlink(missing_ok=True)
    return database, symlite("import", *options, archive, database, recording).stderr


def query(database, sql, *parameters):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql, parameters).fetchall()


def stored_stacks(database):
    """Hits by stack: (build id, address) from the innermost."""
    links = {row[0]: row[1:] for row in query(
        database, "SELECT s.id, caller_id, build_id, addr FROM stacks AS s JOIN locations AS l"
                  " ON l.id = location_id")}
    found = Counter()
    for link, hits in query(database, "SELECT stack_id, hits FROM samples"):
        places = []
        while link:
            link, *place = links[link]
            places.append(tuple(place))
        found[tuple(places)] += hits
    return found


def symbolized(archive, places):
    with closing(connect(archive)) as connection:
        return tuple(each for build, address in places if address is not None
                     for each in frames(connection, build, address))


def assert_ways(busy, database, counts):
    """The database has just these stacks, to the byte."""
    found = stored_stacks(database)
    places = {way: tuple((busy.id, address) for address in stack(busy, way)) for way in counts}
    assert found == {places[way]: count for way, count in counts.items()}
    for way in counts:
        assert symbolized(busy.archive, places[way]) == CHURN + WAYS[way][1]


def folded(archive, recording, *options):
    lines = symlite("report", "--format=folded", *options, archive, recording).stdout.splitlines()
    return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}


def go_pprof(*arguments):
    """What the real pprof prints. It has no complaint, as it would if it looked for a binary."""
    done = run("go", "tool", "pprof", *arguments, env={**os.environ, "PPROF_BINARY_PATH": "/nonexistent"})
    assert "-proto" in arguments or done.stderr == ""
    return done.stdout


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 0x80 else bytes([number & 0x7f | 0x80]) + varint(number >> 7)


def message(*fields):
    """Protobuf from (number, integer or bytes) pairs."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int) else
                    varint(number << 3 | 2) + varint(len(value)) + value for number, value in fields)


def pprof(samples, mappings=(), types=(("samples", "count"), ("cpu", "nanoseconds")), default=""):
    """A profile, in pprof's order of fields. A sample is (locations, values, label...); a location is
    (mapping number, address, function name...); a mapping is (start, end, offset, path, build id); a label is
    (key, text) or (key, number, unit)."""
    texts, locations, functions = {"": 0}, {}, {}

    def text(value):
        return texts.setdefault(value, len(texts))

    def number(table, key):
        return 3 * table.setdefault(key, len(table) + 1)

    fields = [(1, message((1, text(name)), (2, text(unit)))) for name, unit in types]
    for places, values, *labels in samples:
        ids = b"".join(varint(number(locations, place)) for place in places)
        labels = [(3,
                   message((1, text(key)), *([(3, value), (4, text(*unit))] if unit else [(2, text(value))])))
                  for key, value, *unit in labels]
        fields.append((2, message((1, ids), *[(2, value) for value in values], *labels)))
    for index, (start, end, offset, path, build) in enumerate(mappings, 1):
        fields.append((3, message((1, index), (2, start), (3, end), (4, offset), (5, text(path)),
                                  (6, text(build)))))
    for place in reversed(locations):
        lines = [(4, message((1, number(functions, name)), (2, 1))) for name in place[2:]]
        fields.append((4, message((1, number(locations, place)), (2, place[0]), (3, place[1]), *lines)))
    fields += [(5, message((1, number(functions, name)), (2, text(name)))) for name in functions]
    last = (14, text(default))
    return message(*fields, *[(6, each.encode(errors="surrogateescape")) for each in texts], last)


def mapping_of(busy, base=LOAD_ADDRESS):
    """The code's (start, end, offset), as the kernel maps it."""
    return base + (busy.address & ~0xfff), base + (busy.address + busy.size | 0xfff) + 1, busy.offset & ~0xfff


def busy_pprof(busy, counts, mappings=None, base=LOAD_ADDRESS, mapping=1):
    if mappings is None:
        mappings = [(*mapping_of(busy, base), "/elsewhere/renamed", busy.id)]
    return pprof([([(mapping, base + address) for address in stack(busy, way)], [count, 1000 * count])
                  for way, count in counts.items()], mappings)


def gperftools(stacks, lines, word="<Q"):
    """A CPU profile from (hits, addresses) and the lines of a memory map."""
    words = [0, 3, 0, 250, 0, *[n for hits, each in stacks for n in (hits, len(each), *each)], 0, 1, 0]
    return b"".join(struct.pack(word, n) for n in words) + "".join(line + "\n" for line in lines).encode()


EXPORT_COLUMNS = {
    "stack_profile_mapping": 'id, build_id, exact_offset, start_offset, start, "end", load_bias, name',
    "stack_profile_frame": "id, name, mapping, rel_pc",
    "stack_profile_callsite": "id, depth, parent_id, frame_id",
    "perf_sample": "ts, utid, cpu, callsite_id",
}


def perfetto_export(path, mappings, samples, script=""):
    """Tables under views, as trace_processor writes them. A mapping is a row without its id. A sample is
    (ts, utid, cpu, frames from the innermost), and a frame is (name, mapping, rel_pc)."""
    frame_ids, sites, sample_rows = {}, {}, []
    for *row, places in samples:
        site = None
        for depth, place in enumerate(reversed(places)):
            site = sites.setdefault((depth, site, frame_ids.setdefault(place, len(frame_ids))), len(sites))
        sample_rows.append((*row, site))
    numbered = [[(n, *row) for n, row in enumerate(table)] for table in (mappings, frame_ids, sites)]
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA page_size = 512; PRAGMA synchronous = OFF")
        for (name, columns), rows in zip(EXPORT_COLUMNS.items(), numbered + [sample_rows]):
            connection.execute(f"CREATE TABLE __intrinsic_{name}({columns})")
            connection.execute(f"CREATE VIEW {name} AS SELECT * FROM __intrinsic_{name}")
            connection.executemany(f"INSERT INTO __intrinsic_{name} VALUES (?{',?' * columns.count(',')})",
                                   rows)
        connection.executescript(script)
        connection.commit()
    return path
