"""Each tool's frames for a list of addresses, in one form."""

import functools
import json
import posixpath
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from . import elf

# Without these it would answer from a .gsym file beside the input, or ask the network.
LLVM_SYMBOLIZER = ("llvm-symbolizer-22", "--disable-gsym", "--no-debuginfod", "--inlines")


class Frame(NamedTuple):
    """What is unknown is "" or 0. The name is the linkage name."""

    name: str
    file: str
    line: int
    column: int


# Innermost first. An unknown address has one frame, UNKNOWN.
Stack = tuple[Frame, ...]
UNKNOWN = Frame("", "", 0, 0)


@functools.cache
def _normal_path(path: str) -> str:
    return "" if path in ("", "??") else posixpath.normpath(path)


def make_frame(name: str | None, file: str | None, line: int | None, column: int | None) -> Frame:
    """Paths are compared without `.`, `..` and doubled slashes."""
    return Frame("" if name == "??" else sys.intern(name or ""), _normal_path(file or ""), line or 0,
                 column or 0)


def address_lines(addresses: Iterable[int]) -> str:
    return "".join(f"{address:#x}\n" for address in addresses)


def from_symlite(extension: Path, archive: Path, build_id: str,
                 addresses: Iterable[int | str]) -> Iterator[Stack]:
    """An address that is text is a `symbol+offset`."""
    with closing(sqlite3.connect(archive)) as connection:
        connection.text_factory = lambda text: text.decode(errors="surrogateescape")
        connection.enable_load_extension(True)
        connection.load_extension(str(extension))
        query = "SELECT linkage_name, file, line, col FROM symbolize(?1, {}) ORDER BY depth"
        for address in addresses:
            if isinstance(address, str):
                rows = connection.execute(query.format("sym_from_name(?1, ?2)"), (build_id, address))
            else:
                rows = connection.execute(query.format("?2"), (build_id, hex(address)))
            yield tuple(make_frame(*row) for row in rows) or (UNKNOWN,)


def save_llvm(binary: Path, addresses: Iterable[int], output: Path) -> None:
    """Write llvm-symbolizer's answers to a file, for read_llvm()."""
    with output.open("wb") as stream:
        subprocess.run([*LLVM_SYMBOLIZER, "--no-demangle", f"--obj={binary}"], check=True, stdout=stream,
                       stderr=subprocess.DEVNULL, input=address_lines(addresses).encode())


def read_llvm(path: Path) -> Iterator[Stack]:
    with path.open(errors="surrogateescape") as lines:
        frames: list[Frame] = []
        for name in lines:
            if name == "\n" and frames:
                yield tuple(frames)
                frames = []
            else:
                file, line, column = next(lines).rsplit(":", 2)
                frames.append(make_frame(name[:-1], file, int(line), int(column)))


def llvm_function_starts(binary: Path, addresses: Sequence[int]) -> dict[int, int]:
    """For each address, the start of the outermost function that DWARF gives llvm-symbolizer, if any."""
    if not addresses:
        return {}
    # The symbol table would override the start, and is not consulted for short names.
    text = subprocess.run([*LLVM_SYMBOLIZER, "--functions=short", "--output-style=JSON", f"--obj={binary}"],
                          input=address_lines(addresses), capture_output=True, text=True, check=True,
                          errors="replace").stdout
    return {int(answer["Address"], 16): int(frame["StartAddress"], 16)
            for answer in map(json.loads, text.split("\n")[:-1])
            for frame in answer.get("Symbol", [])[-1:] if frame["StartAddress"]}


def from_elfutils(binary: Path, addresses: Sequence[int]) -> dict[int, Stack]:
    """eu-addr2line's answers. It is slow, so ask only about the addresses in dispute."""
    if not addresses:
        return {}
    with tempfile.TemporaryDirectory() as debug_dir:
        if (dwz := elf.dwz_file(binary)) and (dwz_id := elf.build_id(dwz)):
            link = Path(debug_dir, ".build-id", dwz_id[:2], f"{dwz_id[2:]}.debug")
            link.parent.mkdir(parents=True)
            link.symlink_to(dwz)
        text = subprocess.run(["eu-addr2line", "--addresses", "--functions", "--inlines", "--absolute",
                               f"--debuginfo-path={debug_dir}", "-e", binary],
                              input=address_lines(addresses), capture_output=True, text=True,
                              errors="surrogateescape", env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"}).stdout
    stacks = {}
    for address, body in re.findall(r"^(0x[0-9a-f]+)\n((?:(?!0x[0-9a-f]+\n).*\n.*\n)*)", text, re.M):
        frames = re.findall(r"(.*?)(?: inlined at .*)?\n(.*?)(?::(\d+))?(?::(\d+))?\n", body)
        stacks[int(address, 16)] = tuple(make_frame(name, file, int(line or 0), int(column or 0))
                                         for name, file, line, column in frames)
    return stacks
