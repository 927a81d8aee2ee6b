"""Freestanding programs for other machines, and their disassembly."""

import re
from collections import namedtuple

from support.common import FIXTURES, build_id, connect, run, symlite

# `binutils` is the prefix of the GNU tools, and `emulation` is their linker's name for the target.
Target = namedtuple("Target", "flags binutils emulation bits order machine")
ARM, AARCH64, RISCV, POWER = (f"{name}-" for name in (
    "arm-linux-gnueabihf", "aarch64-linux-gnu", "riscv64-linux-gnu", "powerpc64-linux-gnu"))
TARGETS = {
    "x86-64": Target("x86_64-linux-gnu", "", "elf_x86_64", 64, "little", 62),
    "x32": Target("x86_64-linux-gnux32", "", "elf32_x86_64", 32, "little", 62),
    "i386": Target("i686-linux-gnu", "", "elf_i386", 32, "little", 3),
    "arm": Target("armv7a-linux-gnueabihf", ARM, "armelf_linux_eabi", 32, "little", 40),
    "armeb": Target("armebv7a-linux-gnueabihf", ARM, "armelfb_linux_eabi", 32, "big", 40),
    "thumb": Target("thumbv7a-linux-gnueabihf -mthumb -DMIXED", ARM, "armelf_linux_eabi", 32, "little", 40),
    "cortex-m": Target("thumbv7m-none-eabi", ARM, "armelf_linux_eabi", 32, "little", 40),
    "aarch64": Target("aarch64-linux-gnu", AARCH64, "aarch64linux", 64, "little", 183),
    "aarch64-be": Target("aarch64_be-linux-gnu", AARCH64, "aarch64linuxb", 64, "big", 183),
    "riscv32": Target("riscv32-linux-gnu -march=rv32imac", RISCV, "elf32lriscv", 32, "little", 243),
    "riscv64": Target("riscv64-linux-gnu -march=rv64gc", RISCV, "elf64lriscv", 64, "little", 243),
    "ppc32": Target("powerpc-linux-gnu -msecure-plt", POWER, "elf32ppclinux", 32, "big", 20),
    "ppc64-v1": Target("powerpc64-linux-gnu -mabi=elfv1", POWER, "elf64ppc", 64, "big", 21),
    "ppc64-v2": Target("powerpc64-linux-gnu -mabi=elfv2", POWER, "elf64ppc", 64, "big", 21),
    "ppc64le": Target("powerpc64le-linux-gnu", POWER, "elf64lppc", 64, "little", 21),
}
# lld does not link ELFv1.
LINKED = [(name, linker) for name in TARGETS for linker in ("bfd", "lld")
          if (name, linker) != ("ppc64-v1", "lld")]


def compile_for(target, source, output, *flags):
    run("clang-22", "-target", *TARGETS[target].flags.split(), "-O2", "-ffreestanding", "-fno-unwind-tables",
        "-fno-asynchronous-unwind-tables", *flags, "-c", FIXTURES / source, "-o", output)
    return output


def link_for(target, linker, output, *arguments):
    """Link, and check that the result is for that machine."""
    wanted = TARGETS[target]
    program = "ld.lld-22" if linker == "lld" else f"{wanted.binutils}ld.{linker}"
    more = ["--be8"] if target == "armeb" else []
    run(program, "-m", wanted.emulation, "--build-id=sha1", *more, *arguments, "-o", output)
    header = output.read_bytes()[:20]
    assert (header[4] * 32, ("little", "big")[header[5] - 1]) == (wanted.bits, wanted.order)
    assert int.from_bytes(header[18:], wanted.order) == wanted.machine
    return output


Instruction = namedtuple("Instruction", "address label text")


def disassemble(binary, *command):
    """Each instruction, with the symbol above it."""
    listing = run(*command or ["llvm-objdump-22"], "-d", "--no-show-raw-insn", binary).stdout
    found, label = [], None
    for line in listing.splitlines():
        if match := re.fullmatch(r"[0-9a-f]+ <\.?(.*)>:", line):
            label = match[1]
        elif match := re.fullmatch(r" *([0-9a-f]+):\s+(.*)", line):
            found.append(Instruction(int(match[1], 16), label, " ".join(match[2].split())))
    return found


def ingested(binary):
    """A connection to a new archive of this file alone, and its id. Ingest must have nothing to warn of."""
    archive = binary.with_name(binary.name + ".db")
    assert "warning" not in symlite("ingest", archive, binary).stderr
    return connect(archive), build_id(binary)
