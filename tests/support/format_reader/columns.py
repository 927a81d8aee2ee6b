"""The blocks that are columns in a zstd frame: docs/format-blocks.md."""

import io
import re

import xxhash
import zstandard

from .items import Entry, Place, Row, Rule, Site, Symbol, UnwindRow, add_delta, text, unfold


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
    data = b""
    for _ in range(count):
        data = data[:shared.varint()] + rest.string()
        yield text(data)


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
        yield own, Entry(name, file, line, list(sites_of(c, sites, file, line, own, guesses)),
                         c[6].varints(references))
    assert all_sites == all_references == 0


def paths(c, _, number):
    return enumerate(front_coded(c[1], c[2], c[0].varint()), 256 * number)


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
