"""What blocks decode to, in either format."""

from collections import namedtuple

CODE, FUNCTIONS, FILES, SYMBOLS, UNWIND, POSTINGS, CODEBOOK = range(7)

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


def text(data):
    assert len(data) <= 65535 and 0 not in data
    return data.decode(errors="surrogateescape")
