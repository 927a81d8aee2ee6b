"""From the rows of symlite_blocks to a block: "Shared blocks" in docs/format.md."""

import zstandard

from .items import unfold
from .packed import Bits, digits_of


def number(bits, order):
    zeros = 0
    while not bits.take(1):
        zeros += 1
    assert zeros + order <= 31
    return (1 << zeros + order | bits.take(zeros + order)) - (1 << order)


def apply_edits(base, edits):
    bits, old, new, position = Bits(None, digits_of(edits)), digits_of(base), "", 0
    literal_order, shift_order, copy_order = bits.take(4), bits.take(4), bits.take(4)
    size = len(base) + unfold(number(bits, 3))
    while len(new) < 8 * size:
        count = number(bits, literal_order)
        new += bits.take_digits(count)
        if len(new) < 8 * size:
            position += count + unfold(number(bits, shift_order))
            count = number(bits, copy_order) + 1
            assert 0 <= position <= len(old) - count
            new += old[position:position + count]
            position += count
    assert len(new) == 8 * size
    bits.assert_at_end()
    return int(new, 2).to_bytes(size, "big")


def apply_frame(base, frame):
    """The same content and checksum as the writer's frame, though not the same bytes."""
    prefix = zstandard.ZstdCompressionDict(zstandard.decompress(base), zstandard.DICT_TYPE_RAWCONTENT)
    content = zstandard.ZstdDecompressor(prefix).decompress(frame)
    block = zstandard.ZstdCompressor(write_checksum=True).compress(content)
    assert block[-4:] == frame[-4:]
    return block


def format_1_block(db, row):
    (data,), = db.execute("SELECT data FROM symlite_blocks WHERE id = ?", (row,))
    if isinstance(data, int):
        assert data < 0
        (data,), = db.execute("SELECT data FROM symlite_blocks WHERE id = ?", (data,))
    return data, ("whole",)


def block(db, row):
    """Its bytes, and what each of the rows that gave them is."""
    (data, base), = db.execute("SELECT data, base FROM symlite_blocks WHERE id = ?", (row,))
    if base is None:
        return data, ("whole",)
    old, way = block(db, base)
    if not data:
        assert way[0] != "alias"
        return old, ("alias", *way)
    assert way[0] != "alias" and len(way) <= 16
    name, apply = [("edits", apply_edits), ("frame", apply_frame)][data[0]]
    return apply(old, data[1:]), (name, *way)
