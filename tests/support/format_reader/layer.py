"""A layer: its directory, and all that its blocks hold."""

import bisect
import itertools
import struct
from collections import Counter

from . import columns, packed
from .items import (CODE, CODEBOOK, FILES, FUNCTIONS, POSTINGS, SYMBOLS, UNWIND, Fingerprint, Section,
                    Segment, add_delta)


def to_end(column, read):
    items = []
    while column.more():
        items.append(read(column))
    return items


def segment(column):
    return Segment(*column.varints(6))


class Layer:
    """`blocks` has, for each kind, the (key, bytes) of its blocks. `entries` and `files` are by number, in
    sorted order. `seen` counts the packed codings that were met, and `ways` has how each block was stored."""

    def __init__(self, record, frames, ways):
        self.record, self.directory, self.ways, self.seen = record, frames[0], ways, Counter()
        columns.decode(frames[0], 13, self._directory, frames[1:])
        self.symbols = self._columns(SYMBOLS, 5, columns.symbols)
        self.unwind_rows = self._columns(UNWIND, 7, columns.unwind_rows)
        self.postings = dict(self._columns(POSTINGS, 5, columns.postings))
        if self.is_packed:
            entries, paths = self._unpack()
        else:
            self.rows = self._columns(CODE, 8, columns.code_rows)
            entries = self._columns(FUNCTIONS, 13, columns.entries)
            paths = self._columns(FILES, 3, columns.paths)
        self.entries = dict(entries)
        self.files = {number + 1: path for number, path in paths}

    def _directory(self, c, frames):
        shifts = to_end(c[10], columns.Column.varint)
        shifts += [0] * (len(frames) - len(shifts))
        self.row_order = [add_delta(index, shift) for index, shift in enumerate(shifts)]
        assert sorted(self.row_order) == list(range(len(frames)))
        frames = [frames[row] for row in self.row_order]
        self.ways = [self.ways[0], *(self.ways[1 + row] for row in self.row_order)]
        counts = to_end(c[0], columns.Column.varint)
        self.blocks = [[] for _ in range(max(len(counts), CODEBOOK + 1))]
        for blocks, count in zip(self.blocks, counts):
            key = 0
            for _ in range(count):
                key += c[2].varint()
                assert frames[0][-4:] == c[1].read(4)
                blocks.append((key, frames.pop(0)))
        assert not frames
        self.is_packed = bool(self.blocks[CODEBOOK])
        self.slots = 128 if self.is_packed else 256
        self.segments = to_end(c[3], segment)
        self.sections = to_end(c[4], lambda column: Section(*column.varints(3), column.string().decode()))
        self.fingerprint = Fingerprint(*to_end(c[5], columns.Column.varint)[:8])
        self.layouts = to_end(c[6], lambda column: [segment(column) for _ in range(column.varint())])
        self.missing_parts = to_end(c[7], columns.Column.varint)
        assert self.missing_parts == sorted(self.missing_parts)
        marks = itertools.accumulate(to_end(c[8], columns.Column.varint), add_delta, initial=0)
        next(marks)
        self.marks = [list(itertools.islice(marks, len(blocks))) for blocks in self.blocks[:UNWIND]]
        self.likeness = struct.unpack("<16I", c[9].read()) if c[9].more() else None
        numbers = to_end(c[11], columns.Column.varint)
        self.header, gaps = numbers[:6], numbers[6:] + [0] * (len(self.sections) - len(numbers[6:]))
        self.section_numbers = list(itertools.accumulate(gap + 1 for gap in gaps)) if numbers else None
        self.soname = c[12].read()
        return []

    def _columns(self, kind, count, decoder):
        return [item for number, (key, frame) in enumerate(self.blocks[kind])
                for item in columns.decode(frame, count, decoder, key, number)]

    def _unpack(self):
        (_, frame), = self.blocks[CODEBOOK]
        book, = columns.decode(frame, 3, lambda c: [packed.Codebook(c, self.seen)])
        code = [list(packed.code_rows(book, data, key, number))
                for number, (key, data) in enumerate(self.blocks[CODE])]
        self.rows = sum(code, [])
        assert self.marks[CODE] == [rows[0].function for rows in code]
        first_symbols = {symbol.block: symbol.entry for symbol in reversed(self.symbols)}
        assert all(self.marks[SYMBOLS][block] == entry for block, entry in first_symbols.items())
        return self._by_name(book, FUNCTIONS, packed.entries), self._by_name(book, FILES, packed.paths)

    def _by_name(self, book, kind, decoder):
        assert sorted(self.marks[kind]) == list(range(len(self.blocks[kind])))
        blocks = [list(decoder(book, self.blocks[kind][number][1], number)) for number in self.marks[kind]]
        assert blocks == sorted(blocks, key=lambda items: not items)
        return sum(blocks, [])

    def stack(self, row):
        """The entry's number and the site of each of a row's frames, outermost first."""
        number = row.function
        for index in row.stack:
            site = self.entries[number].sites[index]
            yield number, site
            number = site.callee

    def frames(self, address):
        """[name, path, line, column, discriminator] for each frame, innermost first."""
        count = bisect.bisect_right(self.rows, address, key=lambda row: row.start)
        if not count or address >= self.rows[count - 1].end:
            return []
        return [[self.entries[number].name, self.files[site.file] if site.file else None, *site[1:4]]
                for number, site in self.stack(self.rows[count - 1])][::-1]
