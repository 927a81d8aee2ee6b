"""The codebook and the packed blocks: docs/format-packed.md, whose numbers for the codes these are."""

import itertools

import xxhash

from .items import Entry, Row, Site, add_delta, text

GROUP = 32


class Codebook:
    def __init__(self, c, seen):
        self.codes = [self._words(c[0].read(242)) for _ in range(75)]
        self.dictionary, self.callees, self.seen = c[1].read(), [], seen
        while c[2].more():
            self.callees.append(c[2].varint())
        assert len(self.dictionary) <= 65536 and len(self.callees) <= 1024

    @staticmethod
    def _words(lengths):
        """The symbols, by their words as text."""
        assert len(lengths) == 242 and 1 <= min(lengths) and max(lengths) <= 15
        words, word, before = {}, 0, 0
        for length, symbol in sorted(zip(lengths, itertools.count())):
            word <<= length - before
            assert word < 1 << length
            words[f"{word:0{length}b}"] = symbol
            word, before = word + 1, length
        return words


def digits_of(data):
    return "".join(f"{byte:08b}" for byte in data)


class Bits:
    """Calling it with a code gives the next number."""

    def __init__(self, book, digits, at=0):
        self.book, self.digits, self.at = book, digits, at

    def take_digits(self, count):
        self.at += count
        assert self.at <= len(self.digits)
        return self.digits[self.at - count:self.at]

    def take(self, count):
        return int("0" + self.take_digits(count), 2)

    def assert_at_end(self):
        assert self.digits[self.at:] == "0" * (-self.at % 8)

    def __call__(self, code):
        self.book.seen[code] += 1
        words = self.book.codes[code]
        for length in range(1, 16):
            if (symbol := words.get(self.digits[self.at:self.at + length])) is not None:
                break
        assert symbol is not None
        self.at += length
        if symbol < 128:
            return symbol
        count = 6 + (symbol - 128) // 2
        return (2 + symbol % 2) << count | self.take(count)


def pieces(book, data, has_slots):
    """The bits of each piece, which the caller must use up, with its slots or its bytes of code."""
    body = data[:-4]
    assert xxhash.xxh3_64_intdigest(body) % 2**32 == int.from_bytes(data[-4:], "little")
    bits = Bits(book, digits_of(body))
    table = [(bits(2 if has_slots else 1), bits(3)) for _ in range(bits(0))]
    assert (table or has_slots) and all(extent for extent, _ in table)
    slots = []
    while has_slots and len(slots) < sum(extent for extent, _ in table):
        first = bits.take(7)
        slots += range(first, first + bits(0))
    assert len(set(slots)) == len(slots) and all(slot < 128 for slot in slots)
    for extent, size in table:
        end = bits.at + size
        yield bits, slots[:extent] if has_slots else extent
        del slots[:extent]
        assert bits.at == end
    assert not slots
    bits.assert_at_end()


class CodePiece:
    def __init__(self, bits):
        self.bits, self.row_class, self.function, self.function_start = bits, 1, None, None
        self.stacks = []  # of the rows of the present part

    def rows(self, address, end, block):
        while address < end:
            start, source, count = self.bits.at, self.bits, 1
            if self.bits(4 + self.row_class) == 0:
                count, distance, change = self.bits(32), self.bits(33), self.bits(34)
                assert count and distance <= start and change < 8
                source = Bits(self.bits.book, self.bits.digits, start - distance)
                self.row_class ^= change
            else:
                self.bits.at = start
            for _ in range(count):
                stack = self._stack(source, address)
                self.stacks.append(stack)
                size = source(12 + self.row_class)
                assert size and len(stack) <= 1024
                if stack:
                    yield Row(address, address + size, self.function, self.function_start, stack, block)
                address += size
        assert address == end

    def _stack(self, source, address):
        op = source(4 + self.row_class)
        assert 0 < op < 80
        if op == 1:
            self.row_class, self.stacks = 1, []
            return []
        if op < 4:
            return self._part(source, op, address)
        if op < 16:
            self.row_class = 2 if op == 4 else 3
            return self.stacks[2 - op]
        pops, pushes = divmod(op - 16, 8)
        self.row_class = 4 + bool(pushes) + 2 * bool(pops)
        pops += source(28) if pops == 7 else 0
        pushes += source(28) if pushes == 7 else 0
        assert pops < len(self.stacks[-1])
        *stack, top = self.stacks[-1][:len(self.stacks[-1]) - pops]
        return stack + [add_delta(top, source(16 + self.row_class))] + self._pushed(source, pushes)

    def _part(self, source, op, address):
        if source is not self.bits:
            source.book.seen["repeated part"] += 1
            source(30)
        self.function = self.bits(29) if self.function is None else add_delta(self.function, self.bits(30))
        offset, pushes = (source(31), source(28)) if op == 3 else (0, 0)
        self.row_class, self.stacks, self.function_start = 0, [], address - offset
        return [source(24)] + self._pushed(source, pushes)

    @staticmethod
    def _pushed(source, count):
        return [source(25 + min(left, 2)) for left in reversed(range(count))]


def code_rows(book, data, address, number):
    for bits, size in pieces(book, data, False):
        yield from CodePiece(bits).rows(address, address + size, number)
        address += size


def context_after(byte):
    return 2 if byte in b"0123456789" else 3 if ord("a") <= byte <= ord("z") else 4 if byte == ord("_") else 5


def copy(bits, window, way, distance):
    """Gives the distance, which may be new."""
    size, dictionary = bits(41 + way), bits.book.dictionary
    assert size
    if way == 3:
        start = bits.take(max(len(dictionary) - 1, 0).bit_length())
        assert start + size <= len(dictionary)
        window += dictionary[start:start + size]
        return distance
    distance = bits(45) if way == 2 else distance
    assert distance
    for _ in range(size):
        window.append(window[-distance])
    return distance


def names(bits):
    """Those of one piece, each read when it is asked for."""
    window, name = bytearray(), b""
    while True:
        start, context, distance = len(window), 0, len(name) + 1
        if window:
            shared = bits(35)
            assert shared <= len(name)
            window += name[:shared]
        while token := bits(36 + context):
            assert token != 7 and token < 264
            if token >= 8:
                window.append(token % 256)
                context = context_after(token % 256)
                continue
            context, distance = 1, copy(bits, window, (token - 1) % 3 + 1, distance)
            if token > 3:
                break
        name = bytes(window[start:])
        window.append(0)
        yield text(name)


def paths(book, data, number):
    for bits, slots in pieces(book, data, True):
        yield from zip([128 * number + slot for slot in slots], names(bits))


class Sites:
    """Of one short entry, or one group. `model` may be None."""

    def __init__(self, bits, own, recent, model):
        self.bits, self.own, self.last_callee, self.recent, self.model = bits, own, own, recent, model
        self.state = 0 if model is None else 3

    def read(self, count, file, line):
        sites = [Site(file, line, 0, 0, None)]
        for index in range(count):
            sites.append(self._site(sites[-1], not index))
        return sites[1:]

    def take(self, site):
        return site if site.callee is None else site._replace(callee=self._callee(site.callee))

    def _site(self, before, is_first):
        bits, file, line = self.bits, before.file, before.line
        head = bits(55 + self.state)
        if head < 3:
            site, *self.model = self.model[head:]
            self.state = 4
            return self.take(site)
        moved = is_first or head == 3
        if head == 3:
            file, line, head = add_delta(file, bits(60)), bits(61), bits(55 + self.state)
            assert head >= 4
        lines, has_discriminator, is_call = head - 4 >> 2, head >> 1 & 1, head & 1
        line = add_delta(line, lines) if is_first else (line + lines) % 2**32
        moved = moved or lines > 0
        if moved:
            column = bits((64 if is_first else 62) + is_call)
        else:
            column = (before.column + bits(66 + has_discriminator)) % 2**32
        if self.model is None:
            self.state = 2 if moved else 1
        else:
            self.state, self.model = 3, list(itertools.dropwhile(lambda site: site.line < line, self.model))
        return Site(file, line, column, bits(68) if has_discriminator else 0,
                    self._callee(None) if is_call else None)

    def _callee(self, taken):
        choice = self.bits(69 if taken is None else 70)
        if choice < 8:
            callee = self.recent[-1 - choice]
        elif choice < 11:
            callee = add_delta([taken, self.last_callee, self.own][choice - 8], self.bits(63 + choice))
        elif choice == 11:
            callee = self.bits.book.callees[self.bits(74)]
        else:
            callee = add_delta(taken, choice - 12)
        if choice >= 8:
            self.recent.append(callee)
        self.last_callee = callee
        return callee


def long_sites(bits, own, count, file, line):
    sites, table = [], bits.at
    groups = [(size := bits(54), 0 if size else bits(33)) for _ in range(0, count, GROUP)]
    for size, distance in groups:
        end = bits.at + size
        if not size:
            bits.book.seen["repeated group"] += 1
            bits.at = table - distance
        sites += Sites(bits, own, [0] * 8, None).read(min(GROUP, count - len(sites)), file, line)
        assert bits.at == end if size else bits.at <= table
        bits.at = end
    return sites


def piece_entries(bits, numbers):
    before, recent, last_blocks = Entry("", 0, 0, [], []), [0] * 8, []
    for own, name in zip(numbers, names(bits)):
        shape, file, line = bits(47 if own == numbers[0] else 46), before.file, before.line
        count, declared = divmod(shape - 1, 3) if shape else (len(before.sites), 0)
        if declared == 1:
            line = add_delta(line, bits(50))
        elif declared == 2:
            file, line = add_delta(file, bits(48)), bits(49)
        if (listed := bits(52 if before.symbol_blocks else 51)) > 1:
            last_blocks = [bits(53) for _ in range(listed - 1)]
        if not shape:
            assert count <= GROUP
            sites = list(map(Sites(bits, own, recent, None).take, before.sites))
        elif count > GROUP:
            sites = long_sites(bits, own, count, file, line)
        else:
            model = before.sites if declared == 0 and len(before.sites) <= GROUP else None
            sites = Sites(bits, own, recent, model).read(count, file, line)
        before = Entry(name, file, line, sites, last_blocks if listed else [])
        yield own, before


def entries(book, data, number):
    for bits, slots in pieces(book, data, True):
        yield from piece_entries(bits, [128 * number + slot for slot in slots])
