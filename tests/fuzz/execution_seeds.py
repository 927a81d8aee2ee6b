"""Write the first inputs of the qemu and etrace targets into DIRECTORY/TARGET/. Their addresses fit the
made-up program of recording.c."""

import sys
from pathlib import Path

from support.execution import Etrace

PAGES = "host mmap_min_addr=0x1000\nend_code    0x000000400000a000\nstart_code  0x0000004000001000\n"
LISTINGS = {
    "x86": "{0:#x}:  48 b8 ef cd ab 89 67 45  movabsq  $1, %rax\n{1:#x}:  23 01\n",
    "thumb": "{0:#x}:  e9c2 0100  strd     r0, r1, [r2]\n{1:#x}:  bd80       pop      {{r7, pc}}\n",
    "sparc": "{0:#x}:  nop\n{1:#x}:  ba  0x1000\n",
    "dump": "{0:#x}:  \nOBJD-T: 554889e5\nOBJD-T: c3\n",
}


def block(listing, host, address):
    place = f"{host:#x} [0000000000000000/{address:016x}/1040c0b3/00000200] f\n"
    return (f"----------------\nIN: f\n{listing.format(address, address + 8)}\n"
            f"Trace 0: {place}Trace 1: {place}"
            f"Stopped execution of TB chain before {host:#x} [{address:016x}] f\n")


def qemu_seeds():
    for name, listing in LISTINGS.items():
        blocks = (block(listing, host, address) for host, address in
                  ((0x100, 0x4002000000), (0x200, 0x4000001100), (0x300, 0x4000001100)))
        yield name, (PAGES + "".join(blocks)).encode()
    yield "no-page", block(LISTINGS["x86"], 0x100, 0x1000).replace("\n", "\r\n").encode()
    yield "chained", (PAGES + "Linking TBs 0x100 index 0 -> 0x200\n").encode()


def etrace_seeds():
    entries = [(10, 0x1000, 0x1010), (20, 0xff0, 0x1010), (30, 0x20000, 0x20004), (0, 8, 8)]
    for order, name in ("<", "little"), (">", "big"):
        for bits in 32, 64:
            etrace = Etrace(order, bits)
            more = etrace.record(3, b"note") + etrace.executed(entries)
            yield f"{name}-{bits}", etrace.file(entries) + more


if __name__ == "__main__":
    for target, seeds in ("qemu", qemu_seeds), ("etrace", etrace_seeds):
        corpus = Path(sys.argv[1]) / target
        corpus.mkdir(exist_ok=True)
        for name, data in seeds():
            (corpus / name).write_bytes(data)
