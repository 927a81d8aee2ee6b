"""The tables, and the builds that they list: docs/format.md."""

import sqlite3
import struct
from contextlib import closing

import xxhash

from . import rows
from .items import Record
from .layer import Layer


def signed(number):
    return number - (number >> 63 << 64)


def digest(frame):
    return signed(xxhash.xxh3_64_intdigest(frame))


def checksum(build_id, go_id, arch, records):
    value = 0
    numbers = [struct.pack("<q", number) for record in records for number in record]
    for data in [build_id, go_id or b"", arch.encode()] + numbers:
        value = xxhash.xxh3_64_intdigest(data, seed=value)
    return signed(value)


class Build:
    def __init__(self, db, version, build_id, go_id, arch, stored_checksum):
        records = [Record(*row) for row in db.execute(
            f"SELECT {', '.join(Record._fields)} FROM symlite_layers WHERE build_id = ? ORDER BY rank",
            (build_id,))]
        assert records and checksum(build_id, go_id, arch, records) == stored_checksum
        self.id, self.go_id, self.arch = build_id, go_id, arch
        self.layers = [layer(db, version, each) for each in records]

    def frames(self, address):
        return next(filter(None, (layer.frames(address) for layer in self.layers)), [])

    def layouts(self):
        """The distinct lists of segments whose file offsets count."""
        trusted = [layer for layer in self.layers if layer.record.contents & 1 << 4]
        found = [layer.segments for layer in trusted if layer.record.contents & 1 << 8]
        found += [layout for layer in self.layers for layout in layer.layouts]
        return set(map(tuple, found or [layer.segments for layer in trusted[:1]]))


def layer(db, version, record):
    read_block = rows.format_1_block if version == 1 else rows.block
    frames, ways = zip(*(read_block(db, record.first_block + i) for i in range(record.blocks)))
    assert digest(frames[0]) == record.digest and ways[0] == ("whole",)
    assert sum(map(len, frames)) == record.bytes or any("frame" in way for way in ways)
    return Layer(record, list(frames), ways)


def read(archive):
    """Every build of an archive, by its id in hex."""
    with closing(sqlite3.connect(archive)) as db:
        (version,), = db.execute("SELECT value FROM symlite_meta WHERE key = 'format'")
        assert version in (1, 2)
        builds = db.execute("SELECT build_id, go_id, arch, checksum FROM symlite_builds").fetchall()
        assert {row[0] for row in builds} == {row[0] for row in db.execute("SELECT * FROM symlite_layers")}
        return {row[0].hex(): Build(db, version, *row) for row in builds}
