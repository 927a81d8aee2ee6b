"""Function names read from llvm-dwarfdump's listing of the DIEs, following references into a dwz file."""

import bisect
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from . import elf

FUNCTION = re.compile(r"^0x([0-9a-f]+): +DW_TAG_(subprogram|inlined_subroutine) .*\n((?: .*\n)*)", re.M)
ATTRIBUTE = re.compile(r"DW_AT_(\w+) \[\w+\]\t\((.*)\)$", re.M)
RANGE = re.compile(r"^ +\[0x([0-9a-f]+), 0x([0-9a-f]+)\)", re.M)


def dump(path: Path, section: str) -> str:
    return subprocess.run(["llvm-dwarfdump-22", "--verbose", f"--debug-{section}", path],
                          capture_output=True, text=True, errors="surrogateescape").stdout


def number(text: str) -> int:
    """An attribute's value: the last number before any quoted name."""
    return int(re.findall(r"0x[0-9a-f]+|^\d+$", text.partition('"')[0])[-1], 0)


def ranges(body: str) -> list[tuple[int, int]]:
    attributes = dict(ATTRIBUTE.findall(body))
    if "high_pc" in attributes:
        low, high = number(attributes["low_pc"]), number(attributes["high_pc"])
        return [(low, high if "high_pc [DW_FORM_addr" in body else low + high)]
    return [(int(start, 16), int(end, 16)) for start, end in RANGE.findall(body)]


class Dies:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.functions = {int(offset, 16): (tag, body)
                          for offset, tag, body in FUNCTION.findall(dump(path, "info"))}

    @cached_property
    def shared(self) -> "Dies":
        if not (path := elf.dwz_file(self.path)):
            raise FileNotFoundError(f"the dwz file of {self.path} is missing")
        return Dies(path)

    @cached_property
    def strings(self) -> dict[int, str]:
        return {int(offset, 16): text
                for offset, text in re.findall(r'^0x(\w+): "(.*)"$', dump(self.path, "str"), re.M)}

    def _names(self, offset: int) -> Iterator[tuple[str, str]]:
        attributes = dict(ATTRIBUTE.findall(self.functions.get(offset, ("", ""))[1]))
        for key in ("linkage_name", "name"):
            if value := attributes.get(key):
                yield key, value.split('"')[1] if '"' in value else self.shared.strings.get(number(value), "")
        if value := attributes.get("abstract_origin") or attributes.get("specification"):
            yield from (self.shared if value.startswith("<alt") else self)._names(number(value))

    def name(self, offset: int) -> str:
        """The nearest linkage name along the DIE's references, or else the nearest plain one."""
        names: dict[str, str] = dict(reversed(list(self._names(offset))))
        return names.get("linkage_name", names.get("name", ""))

    def chains(self, addresses: Sequence[int]) -> dict[int, list[list[str]]]:
        """For each function whose DIE covers an address, the names of its frames, innermost first."""
        wanted = sorted(set(addresses))
        found: dict[int, list[list[str]]] = defaultdict(list)
        for offset, (tag, body) in self.functions.items():
            for address in {address for start, end in ranges(body) for address in
                            wanted[bisect.bisect_left(wanted, start):bisect.bisect_left(wanted, end)]}:
                if tag == "subprogram":
                    found[address].append([])
                if found[address]:
                    found[address][-1].insert(0, self.name(offset))
        return found
