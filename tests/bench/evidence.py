"""What other tools say about the addresses in dispute. Each is run only if it is needed."""

import bisect
import posixpath
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from . import answers, dies, elf


class Evidence:
    def __init__(self, binary: Path, functions: elf.Functions, disputed: Sequence[int]) -> None:
        self.binary, self.functions, self.disputed = binary, functions, disputed

    @cached_property
    def elfutils(self) -> dict[int, answers.Stack]:
        return answers.from_elfutils(self.binary, self.disputed)

    @cached_property
    def llvm_starts(self) -> dict[int, int]:
        return answers.llvm_function_starts(self.binary, self.disputed)

    @cached_property
    def die_names(self) -> dict[int, list[list[str]]]:
        return dies.Dies(self.binary).chains(self.disputed)

    @cached_property
    def has_dwz(self) -> bool:
        return elf.dwz_name(self.binary) is not None

    @cached_property
    def file_symbols(self) -> set[str]:
        return {posixpath.normpath(name) for name in elf.file_symbols(self.binary)}

    @cached_property
    def _row_addresses(self) -> list[int]:
        with subprocess.Popen(["llvm-dwarfdump-22", "--debug-line", self.binary], stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as dump:
            return sorted({int(line.split(None, 1)[0], 16) for line in dump.stdout or ()
                           if line.startswith(b"0x") and b"end_sequence" not in line})

    def row_is_inherited(self, address: int) -> bool:
        """Whether the nearest row of any line table starts before the address's function does."""
        symbols = self.functions.covering(address)
        count = bisect.bisect_right(self._row_addresses, address)
        return bool(symbols and count) and self._row_addresses[count - 1] < symbols[-1].start
