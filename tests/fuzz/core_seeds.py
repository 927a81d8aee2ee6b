"""Compose small core dumps, with a module and a chain of frame pointers, into DIRECTORY/core/."""

import struct
import sys
from pathlib import Path

from support.stack import PT_LOAD, PT_NOTE, compose_elf, file_note, note

CODE, VDSO, STACK = 0x10000, 0x20000, 0x30000
NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, AT_SYSINFO_EHDR = 1, 3, 6, 33


def composed(machine, pc, sp, fp):
    """The last three say where those registers are in a thread's note."""
    words = [0] * 35
    words[pc], words[sp], words[fp] = CODE + 0x100, STACK, STACK + 16
    status = struct.pack("<12xH18xI76x35Q", 11, 7, *words)
    identity = struct.pack("<III4s8s", 4, 8, 3, b"GNU", b"\x5e\xed" * 4)
    module = compose_elf(machine, [(PT_NOTE, 4, 176, 24, identity), (PT_LOAD, 5, 200, 0x800, bytes(8))], 3)
    notes = (note(NT_PRSTATUS, status) + note(NT_PRPSINFO, struct.pack("<24xI12x96s", 7, b"seed"))
             + note(NT_AUXV, struct.pack("<QQ", AT_SYSINFO_EHDR, VDSO))
             + file_note([(CODE, CODE + 0x1000, 0, "/seed (deleted)")]))
    frames = struct.pack("<6Q", CODE + 0x200, 0, STACK + 32, CODE + 0x300, 0, VDSO + 0x100)
    return compose_elf(machine, [(PT_NOTE, 0, 0, 0, notes), (PT_LOAD, 5, CODE, 0x1000, module),
                                 (PT_LOAD, 5, VDSO, 0x1000, module), (PT_LOAD, 6, STACK, 0x1000, frames)])


def main(directory):
    directory.mkdir(exist_ok=True)
    (directory / "x86-64").write_bytes(composed(62, 16, 19, 4))
    (directory / "aarch64").write_bytes(composed(183, 32, 31, 29))


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "core")
