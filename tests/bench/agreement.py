"""Compare symlite's frames with llvm-symbolizer's, and sort the differences into kinds by evidence.

Two stacks agree if every frame has the same file, line and column, and every inlined frame the same
name. The outermost name is judged apart, since LLVM takes it from the symbol table and symlite from DWARF.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import answers, elf
from .answers import UNKNOWN, Stack
from .evidence import Evidence

UNEXPLAINED = "unexplained"
AGAINST_US = "elfutils sides with LLVM"
FOR_US = "elfutils sides with symlite"  # a vote, which is no explanation yet


class Difference(NamedTuple):
    address: int
    ours: Stack
    theirs: Stack

    def __str__(self) -> str:
        lines = [f"{self.address:#x}"]
        for tool, stack in (("symlite", self.ours), ("LLVM", self.theirs)):
            lines += [f"  {tool:8}{name or '??'} {file or '??'}:{line}:{column}"
                      for name, file, line, column in stack]
        return "\n".join(lines)


Kinds = dict[str, list[Difference]]


@dataclass
class Agreement:
    total: int
    differences: Kinds
    outer_names: Kinds  # addresses that agree, but for the outermost name

    @property
    def agreeing(self) -> int:
        return self.total - sum(map(len, self.differences.values()))

    def examples(self, count: int = 2) -> Iterable[str]:
        """A few differences of each kind whose cause is not known."""
        for what, kinds in (("frames", self.differences), ("outermost name", self.outer_names)):
            for kind in (UNEXPLAINED, AGAINST_US, FOR_US):
                for difference in kinds.get(kind, [])[:count]:
                    yield f"{what}, {kind}: {difference}"


def places(stack: Stack) -> list[tuple[str, int, int]]:
    return [frame[1:] for frame in stack]


def agree(one: Stack, other: Stack) -> bool:
    return one[:-1] == other[:-1] and one[-1][1:] == other[-1][1:]


def only_lacks_names(poorer: Stack, richer: Stack) -> bool:
    return places(poorer) == places(richer) and all(
        one.name in ("", other.name) for one, other in zip(poorer[:-1], richer))


def stem(name: str) -> str:
    """A symbol without its version, or the suffix that the compiler gives a clone or a part."""
    return re.split(r"[.@]", name, maxsplit=1)[0] or name


def outer_name_kind(difference: Difference, functions: elf.Functions) -> str | None:
    ours, theirs = difference.ours[-1].name, difference.theirs[-1].name
    if ours and stem(ours) == stem(theirs):
        return "LLVM adds a suffix"
    if (method := re.fullmatch(r"([-+])\[(\w+)(?:\((\w*)\))? (\S+)\]", ours)) and stem(theirs) == "_".join(
            ["_i" if method[1] == "-" else "_c", method[2], method[3] or "", method[4].replace(":", "_")]):
        return "an Objective-C method's symbol"
    # A cold part has one symbol. The function's other names are at its entry.
    entries = functions.starts_of(theirs.removesuffix(".cold")) if theirs.endswith(".cold") else []
    symbols = [symbol for address in (difference.address, *entries) for symbol in functions.covering(address)]
    if stem(ours) in {stem(symbol.name) for symbol in symbols}:
        return "another symbol of the function"
    return None


def sort_outer_names(binary: Path, functions: elf.Functions, differences: Sequence[Difference]) -> Kinds:
    kinds: Kinds = defaultdict(list)
    doubts: dict[tuple[str, str], list[Difference]] = defaultdict(list)
    for difference in differences:
        if kind := outer_name_kind(difference, functions):
            kinds[kind].append(difference)
        else:
            doubts[difference.ours[-1].name, difference.theirs[-1].name].append(difference)
    third = answers.from_elfutils(binary, [group[0].address for group in doubts.values()])
    for (ours, _), group in doubts.items():
        named = ours and ours in [frame.name for frame in third.get(group[0].address, ())[-1:]]
        kinds["DWARF's name, as elfutils has it" if named else UNEXPLAINED] += group
    return dict(kinds)


def frames_kind(difference: Difference, evidence: Evidence) -> str:
    address, ours, theirs = difference
    if len(ours) == len(theirs) and ours[0][1:] == UNKNOWN[1:]:
        if agree(ours, (theirs[0]._replace(file="", line=0, column=0), *theirs[1:])):
            if not theirs[0].line and theirs[0].file in evidence.file_symbols:
                return "LLVM takes a file from the symbol table"
            if theirs[0].line and evidence.row_is_inherited(address):
                return "LLVM runs the previous function's line on"
    third = evidence.elfutils.get(address)
    if evidence.has_dwz and only_lacks_names(theirs, ours):
        inlined = [frame.name for frame in ours[:-1]]
        # elfutils often loses inlined frames whose origin is in the dwz file. Then the DIEs decide.
        if ((third and [frame.name for frame in third[:-1]] == inlined)
                or inlined in [names[:-1] for names in evidence.die_names[address]]):
            return "LLVM misses names in the dwz file"
    if third and agree(third, ours):
        if ours[0].line and address not in evidence.llvm_starts:
            return "LLVM picks a unit that lacks the function"
        return FOR_US
    # elfutils too mistakes discarded code for live code, so here its vote is worth nothing.
    if evidence.llvm_starts.get(address) == 0 and not evidence.functions.covering(0):
        return "LLVM answers from discarded code"
    return AGAINST_US if third and agree(third, theirs) else UNEXPLAINED


def sort_frames(binary: Path, functions: elf.Functions, differences: Sequence[Difference],
                limit: int) -> Kinds:
    disputed = list(dict.fromkeys(difference.address for difference in differences))[:limit]
    evidence = Evidence(binary, functions, disputed)
    kinds: Kinds = defaultdict(list)
    for difference in differences:
        kinds[frames_kind(difference, evidence)].append(difference)
    return dict(kinds)


def compare(binary: Path, functions: elf.Functions, addresses: Sequence[int], ours: Iterable[Stack],
            theirs: Iterable[Stack], limit: int = 2000) -> Agreement:
    """eu-addr2line is asked about the first `limit` addresses whose frames differ, and no more."""
    frames, names = [], []
    for address, our, their in zip(addresses, ours, theirs, strict=True):
        if not agree(our, their):
            frames.append(Difference(address, our, their))
        elif our[-1].name != their[-1].name:
            names.append(Difference(address, our, their))
    return Agreement(len(addresses), sort_frames(binary, functions, frames, limit),
                     sort_outer_names(binary, functions, names))
