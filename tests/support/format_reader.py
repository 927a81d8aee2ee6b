"""A reader of archives that follows docs/format.md and docs/format-blocks.md, and uses no symlite code.

It decodes whole layers, and asserts what those pages promise.
"""

import bisect
import io
import re
import sqlite3
import struct
from collections import namedtuple
from contextlib import closing

import xxhash
import zstandard

CODE, FUNCTIONS, FILES, SYMBOLS, UNWIND, POSTINGS = range(6)

Record = namedtuple("Record", "contents symbols missing ingester first_block blocks bytes digest")
Segment = namedtuple("Segment", "address offset file_size memory_size flags alignment")
Section = namedtuple("Section", "address size flags name")
Fingerprint = namedtuple("Fingerprint", "elf_type id_is_hashed code functions symtab dynsym files dwarf_size",
                         defaults=[0] * 8)
Row = namedtuple("Row", "start end function function_start stack block")
Entry = namedtuple("Entry", "name file line sites symbol_blocks")
Site = namedtuple("Site", "file line column discriminator callee")
Symbol = namedtuple("Symbol", "address size kind binding entry block")
Place = namedtuple("Place", "register kind operand")
Rule = namedtuple("Rule", "flags return_register cfa registers")
UnwindRow = namedtuple("UnwindRow", "start end function_start function_end machine rule")


def unfold(number):
    return (number >> 1) ^ -(number & 1)


def add_delta(value, folded):
    return (value + unfold(folded)) % 2**32


class Column(io.BytesIO):
    def more(self):
        return self.tell() < len(self.getvalue())

    def byte(self):
        return self.read(1)[0]

    def varint(self):
        value = shift = 0
        while (byte := self.byte()) & 0x80:
            value |= (byte & 0x7f) << shift
            shift += 7
        return value | byte << shift

    def varints(self, count):
        return [self.varint() for _ in range(count)]

    def delta(self, value):
        return add_delta(value, self.varint())

    def string(self):
        return bytes(iter(self.byte, 0))


def split(frame):
    """The bytes of each column of a stored block."""
    parameters = zstandard.get_frame_parameters(frame)
    assert parameters.has_checksum and not parameters.dict_id and parameters.content_size <= 32 << 20
    body = Column(zstandard.decompress(frame))
    columns = [body.read(size) for size in body.varints(body.varint())]
    assert not body.more()
    return columns


def decode(frame, count, decoder, *arguments):
    """What a decoder yields from the first `count` columns, which it must use up."""
    columns = [Column(data) for data in (split(frame) + [b""] * count)[:count]]
    items = list(decoder(columns, *arguments))
    assert not any(column.more() for column in columns)
    return items


def front_coded(shared, rest, count):
    text = b""
    for _ in range(count):
        text = text[:shared.varint()] + rest.string()
        yield text.decode(errors="surrogateescape")


def code_rows(c, address, number):
    rows, parts, all_pushes = c[0].varints(3)
    function, function_start, stack = 0, None, []
    for _ in range(rows):
        length = c[1].varint()
        pops, pushes = divmod(c[2].byte(), 16)
        if pops == 15:
            parts -= 1
            stack = []
            if change := c[6].varint():
                function, function_start = add_delta(function, change - 1), address - c[7].varint()
                stack = [c[5].varint()]
        else:
            pops += c[3].varint() if pops == 14 else 0
            *stack, top = stack[:len(stack) - pops]
            stack.append(c[4].delta(top))
        pushes += c[3].varint() if pushes == 15 else 0
        all_pushes -= pushes
        stack = stack + c[5].varints(pushes)
        if stack:
            yield Row(address, address + length, function, function_start, stack, number)
        address += length
    assert parts == all_pushes == 0


def sites_of(c, count, file, line, last_callee, guesses):
    for _ in range(count):
        head, column, callee = c[7].varint(), c[8].varint(), None
        line = add_delta(line, head >> 3)
        file = c[9].delta(file) if head & 4 else file
        discriminator = c[10].varint() if head & 2 else 0
        if head & 1:
            slot = ((file * 31 + line) * 31 + column) % 4096
            callee = c[12].delta(guesses[slot]) if slot in guesses else c[11].delta(last_callee)
            guesses[slot] = last_callee = callee
        yield Site(file, line, column, discriminator, callee)


def entries(c, _, number):
    count, all_sites, all_references = c[0].varints(3)
    file, line, guesses = 0, 0, {}
    for own, name in enumerate(front_coded(c[1], c[2], count), 256 * number):
        file, line = c[3].delta(file), c[4].delta(line)
        sites, references = divmod(c[5].varint(), 4)
        references += c[6].varint() if references == 3 else 0
        all_sites, all_references = all_sites - sites, all_references - references
        yield Entry(name, file, line, list(sites_of(c, sites, file, line, own, guesses)),
                    c[6].varints(references))
    assert all_sites == all_references == 0


def paths(c, *_):
    return front_coded(c[1], c[2], c[0].varint())


def symbols(c, key, number):
    address = size = entry = 0
    for index in range(c[0].varint()):
        step = c[1].varint()
        address += c[1].varint() if step & 1 else size + step // 2
        size, byte, entry = c[2].varint(), c[3].byte(), c[4].delta(entry)
        assert index or address == key
        if not byte >> 4:
            yield Symbol(address, size, byte & 3, byte >> 2, entry, number)


def place(column):
    register, kind = column.varint(), column.byte()
    assert kind <= 6
    return Place(register, kind,
                 None if kind < 2 else unfold(column.varint()) if kind < 5 else column.read(column.varint()))


def rule(column):
    flags, return_register, count = column.varints(3)
    return Rule(flags, return_register, place(column), [place(column) for _ in range(count)])


def unwind_rows(c, address, _):
    machine, functions, all_rows, rule_count, registers = c[0].varints(5)
    rules = [rule(c[6]) for _ in range(rule_count)]
    unused, followers = iter(range(rule_count)), {}
    for _ in range(functions):
        start = address = address + c[1].varint()
        lengths, before = c[3].varints(c[2].varint()) + [c[4].varint()], "start"
        all_rows -= len(lengths)
        for length in lengths:
            code = c[5].varint()
            number = followers[before] if code == 0 else next(unused) if code == 1 else code - 2
            followers[before] = number
            before = number
            yield UnwindRow(address, address + length, start, start + sum(lengths), machine, rules[number])
            address += length
    assert all_rows == 0 and registers == sum(len(each.registers) for each in rules)


def postings(c, first_key, _):
    count, all_items = c[0].varints(2)
    key = first = 0
    for index in range(count):
        key, first = key + c[1].varint(), c[3].delta(first)
        items = [first]
        for step in c[4].varints(c[2].varint()):
            items.append(items[-1] + step + 1)
        assert index or key == first_key
        all_items -= len(items)
        yield divmod(key, 2**32), items
    assert all_items == 0


def name_key(demangled):
    """The key of a name as `c++filt -p` spells it, or None."""
    word = r"[0-9A-Za-z_$\x80-\U0010ffff]"
    depth, identifier = 0, None
    for token in re.finditer(f"{word}+|.", demangled):
        if token[0] == "operator" and not depth:
            identifier = re.match(r"operator([!%&(*+,\-/<=>\[^|~][&)*+\-=>\]|]?)?",
                                  demangled[token.start():])[0]
            break
        if not re.match(word, token[0]):
            depth = max(0, depth + (token[0] in "<([{") - (token[0] in ">)]}"))
        elif not depth and token[0] not in ("const", "volatile"):
            identifier = token[0]
    return identifier and xxhash.xxh3_64_intdigest(identifier.encode()) % 2**24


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


class Layer:
    """`blocks` has, for each kind, the (key, stored bytes) of its blocks."""

    def __init__(self, record, frames):
        assert digest(frames[0]) == record.digest and sum(map(len, frames)) == record.bytes
        self.record, self.directory = record, frames[0]
        (self.blocks, self.segments, self.sections, self.fingerprint, self.layouts,
         self.missing_parts) = decode(frames[0], 8, self._directory, frames[1:])
        self.rows = self._all(CODE, 8, code_rows)
        self.entries = self._all(FUNCTIONS, 13, entries)
        self.files = [None] + self._all(FILES, 3, paths)
        self.symbols = self._all(SYMBOLS, 5, symbols)
        self.unwind_rows = self._all(UNWIND, 7, unwind_rows)
        self.postings = dict(self._all(POSTINGS, 5, postings))

    @staticmethod
    def _directory(c, frames):
        kinds, segments, sections = [], [], []
        while c[0].more() or len(kinds) <= POSTINGS:
            kinds.append([])
            key = 0
            for _ in range(c[0].varint() if c[0].more() else 0):
                key += c[2].varint()
                assert frames[0][-4:] == c[1].read(4)
                kinds[-1].append((key, frames.pop(0)))
        assert not frames
        while c[3].more():
            segments.append(Segment(*c[3].varints(6)))
        while c[4].more():
            sections.append(Section(*c[4].varints(3), c[4].string().decode()))
        fingerprint, layouts, missing_parts = [], [], []
        while c[5].more():
            fingerprint.append(c[5].varint())
        while c[6].more():
            layouts.append([Segment(*c[6].varints(6)) for _ in range(c[6].varint())])
        while c[7].more():
            missing_parts.append(c[7].varint())
        assert missing_parts == sorted(missing_parts)
        return kinds, segments, sections, Fingerprint(*fingerprint[:8]), layouts, missing_parts

    def _all(self, kind, count, decoder):
        return [item for number, (key, frame) in enumerate(self.blocks[kind])
                for item in decode(frame, count, decoder, key, number)]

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
        return [[self.entries[number].name, self.files[site.file], *site[1:4]]
                for number, site in self.stack(self.rows[count - 1])][::-1]


class Build:
    def __init__(self, db, build_id, go_id, arch, stored_checksum):
        records = [Record(*row) for row in db.execute(
            f"SELECT {', '.join(Record._fields)} FROM symlite_layers WHERE build_id = ? ORDER BY rank",
            (build_id,))]
        assert records and checksum(build_id, go_id, arch, records) == stored_checksum
        self.id, self.go_id, self.arch = build_id, go_id, arch
        self.layers = [Layer(each, [block(db, each.first_block + i) for i in range(each.blocks)])
                       for each in records]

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


def read(archive):
    """Every build of an archive, by its id in hex."""
    with closing(sqlite3.connect(archive)) as db:
        assert db.execute("SELECT value FROM symlite_meta WHERE key = 'format'").fetchall() == [(1,)]
        rows = db.execute("SELECT build_id, go_id, arch, checksum FROM symlite_builds").fetchall()
        assert {row[0] for row in rows} == {row[0] for row in db.execute("SELECT * FROM symlite_layers")}
        return {row[0].hex(): Build(db, *row) for row in rows}
