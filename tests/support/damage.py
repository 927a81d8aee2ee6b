"""What the tests of damage share with each other and with the fuzzers' seeds."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

from support.common import SANITIZED, run


class Section(NamedTuple):
    offset: int
    data: bytes


def sections(binary):
    """The sections of an ELF file by name, as they are stored."""
    data = Path(binary).read_bytes()
    order, wide = "<>"[data[5] - 1], data[4] == 2
    table, size, count, names = struct.unpack_from(order + ("40xQ10x3H" if wide else "32xI10x3H"), data)
    headers = [struct.unpack_from(order + ("I20x2Q" if wide else "I12x2I"), data, table + i * size)
               for i in range(count)]
    text = data[headers[names][1]:]
    return {text[name:text.index(0, name)].decode(): Section(offset, data[offset:offset + length])
            for name, offset, length in headers[1:]}


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new):]


def capped(*command, **options):
    """Run a program with 512 MiB of address space. The cap on CPU time is for hangs, and is far above
    what any case needs. The sanitizer reserves terabytes, so under it the cap is on each allocation."""
    environment = options.pop("env", os.environ).copy()
    environment["ASAN_OPTIONS"] += ":max_allocation_size_mb=512"
    memory = [] if SANITIZED else [f"--as={512 << 20}"]
    return run("prlimit", "--cpu=20", "--core=0", *memory, *command, env=environment, **options)
