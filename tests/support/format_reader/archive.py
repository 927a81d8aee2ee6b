"""The tables, and the builds that they list: docs/format.md."""

import sqlite3
import struct
from contextlib import closing

import xxhash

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
    def __init__(self, db, build_id, go_id, arch, stored_checksum):
        records = [Record(*row) for row in db.execute(
            f"SELECT {', '.join(Record._fields)} FROM symlite_layers WHERE build_id = ? ORDER BY rank",
            (build_id,))]
        assert records and checksum(build_id, go_id, arch, records) == stored_checksum
        self.id, self.go_id, self.arch = build_id, go_id, arch
        self.layers = [layer(db, each) for each in records]

    def frames(self, address):
        return next(filter(None, (layer.frames(address) for layer in self.layers)), [])

    def layouts(self):
        """The distinct lists of segments whose file offsets count."""
        trusted = [layer for layer in self.layers if layer.record.contents & 1 << 4]
        found = [layer.segments for layer in trusted if layer.record.contents & 1 << 8]
        found += [layout for layer in self.layers for layout in layer.layouts]
        return set(map(tuple, found or [layer.segments for layer in trusted[:1]]))


def block(db, number):
    (data,), = db.execute("SELECT data FROM symlite_blocks WHERE id = ?", (number,))
    if isinstance(data, int):
        assert data < 0
        (data,), = db.execute("SELECT data FROM symlite_blocks WHERE id = ?", (data,))
    return data


def layer(db, record):
    frames = [block(db, record.first_block + i) for i in range(record.blocks)]
    assert digest(frames[0]) == record.digest and sum(map(len, frames)) == record.bytes
    return Layer(record, frames)


def read(archive):
    """Every build of an archive, by its id in hex."""
    with closing(sqlite3.connect(archive)) as db:
        (version,), = db.execute("SELECT value FROM symlite_meta WHERE key = 'format'")
        assert version in (1, 2)
        rows = db.execute("SELECT build_id, go_id, arch, checksum FROM symlite_builds").fetchall()
        assert {row[0] for row in rows} == {row[0] for row in db.execute("SELECT * FROM symlite_layers")}
        return {row[0].hex(): Build(db, *row) for row in rows}
