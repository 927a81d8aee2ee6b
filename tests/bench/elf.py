"""What readelf says of a file, so that no input of a benchmark comes from symlite."""

import bisect
import itertools
import os
import random
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

FUNCTION = re.compile(r"^ *\d+: ([0-9a-f]+) +(\w+) I?FUNC +\w+ +\w+(?: +\[.*?\])? +\d+ (\S+)", re.M)
RELOCATABLE = 1  # e_type
MIPS, ARM = 8, 40  # e_machine


class Symbol(NamedTuple):
    start: int
    end: int
    name: str


def readelf(*arguments: str | Path) -> str:
    # Debug-only files make it complain of missing contents, so its status says nothing.
    return subprocess.run(["readelf", "--wide", *arguments], capture_output=True, text=True,
                          errors="surrogateescape").stdout


def header_field(path: Path, offset: int) -> int | None:
    """Two bytes of the ELF header. None if this is no ELF file."""
    with path.open("rb") as stream:
        header = stream.read(offset + 2)
    if not header.startswith(b"\x7fELF"):
        return None
    return int.from_bytes(header[offset:], "big" if header[5:6] == b"\2" else "little")


def kind(path: Path) -> int | None:
    return header_field(path, 16)


def build_id(path: Path) -> str | None:
    found = re.search(r"Build ID: (\w+)", readelf("--notes", path))
    return found[1] if found else None


def dwz_name(path: Path) -> str | None:
    """The path of the dwz file that holds part of this file's DWARF, as it is recorded."""
    dump = readelf("--hex-dump=.gnu_debugaltlink", path)
    contents = bytes.fromhex("".join(re.findall(r"^  0x[0-9a-f]+ (.{35})", dump, re.M)))
    return os.fsdecode(contents.partition(b"\0")[0]) or None


def dwz_file(path: Path) -> Path | None:
    """Where that file is. An unpacked package refers to it as if it were installed."""
    if not (name := dwz_name(path)):
        return None
    places = (root / name.lstrip("/") for root in path.absolute().parents)
    return next((place for place in places if place.is_file()), None)


def file_symbols(path: Path) -> set[str]:
    return set(re.findall(r" FILE +\w+ +\w+ +ABS (.+)", readelf("--syms", path)))


class Functions:
    """A file's function symbols that have a size."""

    def __init__(self, path: Path) -> None:
        # ARM and MIPS keep the instruction set in the lowest bit.
        mask = ~1 if header_field(path, 18) in (ARM, MIPS) else ~0
        found = {Symbol(int(start, 16) & mask, (int(start, 16) & mask) + int(size, 0), name)
                 for start, size, name in FUNCTION.findall(readelf("--syms", path))}
        self.symbols = sorted(symbol for symbol in found if symbol.end > symbol.start)
        self._starts = [symbol.start for symbol in self.symbols]
        self._reach: list[int] = list(itertools.accumulate((symbol.end for symbol in self.symbols), max))
        self._by_name: dict[str, list[int]] = {}
        for symbol in self.symbols:
            self._by_name.setdefault(symbol.name, []).append(symbol.start)

    def starts_of(self, name: str) -> list[int]:
        return self._by_name.get(name, [])

    def covering(self, address: int) -> list[Symbol]:
        """Every symbol that holds the address, the nearest first."""
        found = []
        index = bisect.bisect_right(self._starts, address) - 1
        while index >= 0 and self._reach[index] > address:
            if self.symbols[index].end > address:
                found.append(self.symbols[index])
            index -= 1
        return found

    def unique_name(self, address: int) -> str | None:
        """The address as `symbol+offset`, if a symbol whose name no other has covers it."""
        return next((f"{symbol.name}+{address - symbol.start:#x}" for symbol in self.covering(address)
                     if len(self.starts_of(symbol.name)) == 1), None)

    def draw(self, count: int, seed: int) -> list[int]:
        """Addresses drawn uniformly, with replacement. A byte under several symbols counts once."""
        if not self.symbols:
            return []
        sizes = [max(0, symbol.end - max(symbol.start, reach))
                 for symbol, reach in zip(self.symbols, [0, *self._reach])]
        totals = list(itertools.accumulate(sizes))
        generator = random.Random(seed)
        addresses = []
        for _ in range(count):
            byte = generator.randrange(totals[-1])
            index = bisect.bisect_right(totals, byte)
            addresses.append(self.symbols[index].end - (totals[index] - byte))
        return addresses
