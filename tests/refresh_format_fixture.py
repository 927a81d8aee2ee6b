"""Write tests/fixtures/format-1/symbols.db, and expected.json from other tools than symlite.

Every later release must read that archive, so this is run only while format 1 is unreleased.
"""

import json
import os
import re
import shutil
import struct
from pathlib import Path

import xxhash

from damage_support import sections
from format_support import observe
from keeping_support import sql
from sql_support import many, scratch
from support import FIXTURES, build_chain, build_id, run, symlite

FIXTURE = FIXTURES / "format-1"
ADDED = 1700000000
GO_ID = "abcdefghij0123456789/ABCDEFGHIJ0123456789/klmnopqrst0123456789/KLMNOPQRST0123456789"
GO_NOTE = f"""
.section .note.go.buildid, "a", @note
.balign 4
.long 4, {len(GO_ID)}, 4
.ascii "Go\\0\\0", "{GO_ID}"
.balign 4
.section .note.GNU-stack, "", @progbits
"""


def loaded_sections(binary):
    """(name, address, file offset) of each section that is loaded from the file."""
    rows = re.findall(r"(\S+) +\w+ +(\w+) +\w+ +(\w+) +2\*\*\d+\n +CONTENTS, ALLOC",
                      run("objdump", "-h", binary).stdout)
    return [(name, int(address, 16), int(offset, 16)) for name, address, offset in rows]


def content_id(binary):
    """The id of a file that has none, as docs/format.md defines it."""
    stored = sections(binary)
    return xxhash.xxh3_128_hexdigest(b"".join(
        struct.pack("<Q", address) + xxhash.xxh3_128_digest(stored[name].data)
        for name, address, _ in loaded_sections(binary)))


def add(binary, labels, inputs=None, build=None, go_id=None, stride=1, arch="x86_64"):
    for each in inputs or [binary]:
        symlite("ingest", f"--map-prefix={os.getcwd()}=/src", *(f"--label={label}" for label in labels),
                "symbols.db", each)
    return {"build_id": build or build_id(binary), "go_build_id": go_id, "labels": labels,
            "paths": [f"/opt/{each}" for each in sorted(inputs or [binary])],
            "layers": len(inputs or [binary]), "arch": arch, "stride": stride, **observe(binary, stride)}


def add_builds():
    def id_flag(byte, size=20):
        return f"-Wl,--build-id=0x{byte * size}"

    build_chain(".", id_flag("11"), name="inlines")
    yield add("inlines", ["release", "v1.0"])

    # The debug file comes first and alone, so that the stripped binary makes a layer of its own.
    build_chain(".", id_flag("22", 8), "-fuse-ld=lld-22", compiler="clang-22", name="whole")
    run("objcopy", "--only-keep-debug", "whole", "layers.debug")
    run("strip", "whole", "-o", "layers")
    yield add("whole", ["release"], inputs=["layers.debug", "layers"])

    build_chain(".", "-Wl,--build-id=none", "-gdwarf-4", name="no-id")
    yield add("no-id", [], build=content_id("no-id"))

    for source in "stack.cc", "rules.S":
        shutil.copy(FIXTURE / source, ".")
    Path("note.s").write_text(GO_NOTE)
    run("g++", "-O2", "-g", id_flag("33"), "stack.cc", "note.s", "-o", "c++")
    yield add("c++", ["größe", "nightly"], go_id=GO_ID)

    for arch, byte in ("x86_64", "55"), ("aarch64", "66"):
        run(f"{arch}-linux-gnu-gcc", "-O2", "-g", "-shared", "-fPIC", "-nostdlib", id_flag(byte), "rules.S",
            "main.c", "-o", f"{arch}.so")
        yield add(f"{arch}.so", [], arch=arch)

    Path("many-blocks").write_bytes(many().binary.read_bytes().replace(bytes.fromhex(many().id), b"D" * 20))
    yield add("many-blocks", [], stride=151)


def main():
    assert "format 1" in symlite("--version").stdout, "only a release that writes format 1 can do this"
    os.chdir(scratch())
    expected = list(add_builds())
    sql("symbols.db", "UPDATE symlite_paths SET path = replace(path, ?, '/opt')", os.getcwd())
    sql("symbols.db", "UPDATE symlite_builds SET added = ?", ADDED)
    sql("symbols.db", "VACUUM")
    shutil.copyfile("symbols.db", FIXTURE / "symbols.db")
    text = json.dumps({"added": ADDED, "builds": expected}).replace(os.getcwd(), "/src")
    text = re.sub(r' ?("0x\w+": |\{"build_id"|"(segments|sections|demangled|symbols|rules)")', r"\n\1", text)
    (FIXTURE / "expected.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
