"""Build the fuzzers' first inputs from tests/fixtures, into DIRECTORY/TARGET/. Each target's source
gives its form. They are as small as linkers can make them, since that is what makes fuzzing fast."""

import lzma
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import zstandard

from support import format_reader
from support.damage import sections
from profile_seeds import perfetto_seeds, pprof_seeds
from support.common import FIXTURES, copy_fixture, run, symlite

NEXT_FILE, NEXT_PART = b"<file>", b"<part>"
SEED_ID, BASE_ID = "5eed5eed5eed5eed", "ba5eba5eba5eba5e"
FORMAT_1 = FIXTURES / "format-1" / "symbols.db"
CHAIN = ("main.c", "second.c")
MACHINES = ("x86_64-linux-gnu", "i386-linux-gnu", "aarch64-linux-gnu", "armv7-linux-gnueabihf",
            "riscv64-linux-gnu", "powerpc64le-linux-gnu", "powerpc-linux-gnu")
UNREAD = ("loc", "aranges", "frame", "pub", "names", "macro")


def build(name, *arguments, compiler="clang-22", link=True):
    flags = ["-O2", "-fPIC", "-fno-asynchronous-unwind-tables", "-fno-ident", "-nostdlib",
             f"-ffile-prefix-map={os.getcwd()}=/src"]
    if link:
        flags += ["-shared", f"-Wl,--build-id=0x{SEED_ID},-z,max-page-size=16,-z,norelro"]
        flags += ["-fuse-ld=lld"] if compiler == "clang-22" else ["-Wl,-z,noseparate-code"]
    run(compiler, *flags, *arguments, "-o", name)
    return Path(name)


def debuggable(name, *arguments, **options):
    """With its code where the targets look for it."""
    return build(name, "-g", "-Wl,-Ttext=0x1000", *arguments, **options)


def go_program(release):
    return build("go", f"-DGO={release}", "-Wl,-z,notext,--apply-dynamic-relocs", "go_table.S")


def changed(binary, *arguments):
    run("llvm-objcopy-22", *arguments, binary, "changed")
    return Path("changed").read_bytes()


def with_dwz(name, *flags):
    """A file and the one that it shares with its twin."""
    binary, twin = (debuggable(each, *CHAIN, compiler="gcc") for each in (name, "twin"))
    run("dwz", *flags, "-m", f"{name}.shared", binary, twin)
    return binary, Path(f"{name}.shared")


def elf_seeds():
    for machine in MACHINES:
        target = f"--target={machine}"
        yield f"stubs-{machine}", build("stubs", target, "calls.c").read_bytes()
        yield f"object-{machine}", build("object", target, "-g1", "-c", "second.c", link=False).read_bytes()
    for style in ("gnu", "sysv"):
        binary = build("bare", "calls.c", f"-Wl,--hash-style={style},--build-id=none")
        yield f"headerless-{style}", changed(binary, "--strip-sections")
    for method in ("zlib", "zstd"):
        yield method, changed(build("small", "-g", "second.c"), f"--compress-debug-sections={method}")
    yield "zdebug", build("zdebug", "-g", "-gz=zlib-gnu", "second.c", compiler="gcc").read_bytes()
    yield "folded", build("folded", "-g", "-ffunction-sections", "-Wl,--icf=all,--gc-sections",
                          "classes.cc").read_bytes()

    debug = changed("small", "--only-keep-debug")
    Path("small.debug").write_bytes(debug)
    yield "linked", changed("small", "--strip-all", "--add-gnu-debuglink=small.debug") + NEXT_FILE + debug
    Path("mini.xz").write_bytes(lzma.compress(changed("small.debug", "-g"), lzma.FORMAT_XZ, preset=0))
    yield "mini", changed("small", "--strip-all", "--add-section=.gnu_debugdata=mini.xz")
    for release in (16, 18, 20):
        yield f"go-{release}", go_program(release).read_bytes()
    yield "go-headerless", changed("go", "--strip-sections")


def debug_sections(*binaries):
    def parts(binary):
        yield bytes([binary.read_bytes()[5] - 1])
        for name, section in sections(binary).items():
            if ("debug" in name or "build-id" in name) and not any(word in name for word in UNREAD):
                yield name.encode() + b"\0" + section.data

    return NEXT_FILE.join(NEXT_PART.join(parts(binary)) for binary in binaries)


def dwarf_seeds():
    for compiler in ("gcc", "clang-22"):
        for flags in (["-gdwarf-2"], ["-gdwarf-4"], ["-gdwarf-5", "-gdwarf64"], ["-flto"]):
            yield compiler + flags[0], debug_sections(debuggable("plain", *flags, *CHAIN, compiler=compiler))
        binary = debuggable("cc", "-ffunction-sections", "-Wl,--gc-sections", "classes.cc", compiler=compiler)
        yield f"{compiler}-classes", debug_sections(binary)
    yield "folded", debug_sections(debuggable("folded", "-ffunction-sections", "-Wl,--icf=all", "classes.cc"))
    yield "big-endian", debug_sections(debuggable("big", "--target=powerpc-linux-gnu", *CHAIN))
    for version in (4, 5):
        build("unit.o", "-c", f"-gdwarf-{version}", "-gsplit-dwarf", "-ffunction-sections",
              "-fbasic-block-sections=all", "second.c", link=False)
        split = debuggable("split", "unit.o")
        run("llvm-dwp-22", "unit.dwo", "-o", "split.dwp")
        yield f"dwo-{version}", debug_sections(split, Path("unit.dwo"))
        yield f"dwp-{version}", debug_sections(split, Path("split.dwp"))
    yield "dwz", debug_sections(*with_dwz("gnu"))
    standard = debug_sections(*with_dwz("standard", "--dwarf-5"))
    checksum = sections("standard")[".debug_sup"].data[-20:]  # differs from run to run
    yield "dwz-5", standard.replace(checksum, b"c" * 20)


def forged_codebook(frame):
    lengths, *others = format_reader.split(frame)
    runs = [bytes([len(same[0]), same[0][0]]) for same in re.finditer(rb"(?s)(.)\1{,254}", lengths)]
    return NEXT_PART.join([b"".join(runs), *others])


def forged_block(layer, kind, data):
    if layer.is_packed and kind < format_reader.SYMBOLS:
        return b"<bits>" + data[:-4]
    if kind == format_reader.CODEBOOK:
        return b"<book>" + forged_codebook(data)
    return NEXT_PART.join(format_reader.split(data))


def forged(layer):
    """Its blocks, the directory first."""
    return [NEXT_PART.join(format_reader.split(layer.directory))] + [
        forged_block(layer, kind, data) for kind, blocks in enumerate(layer.blocks) for _, data in blocks]


def two_releases():
    """An archive in which the seeds' build shares rows with an earlier one."""
    archive = Path("releases.db")
    archive.unlink(missing_ok=True)
    for release, build_id in enumerate([BASE_ID, SEED_ID]):
        binary = debuggable("release", f"-DRELEASE={release}", "-funwind-tables", "releases.cc",
                            f"-Wl,--build-id=0x{build_id}", compiler="gcc")
        symlite("ingest", archive, binary)
    return archive


def as_differences(archive, layer):
    """The layer's blocks, as it has them stored."""
    with closing(sqlite3.connect(archive)) as db:
        rows = db.execute("SELECT data, base FROM symlite_blocks WHERE id >= ?", (layer.record.first_block,))
        rows = rows.fetchall()
        rows = [rows[0], *(rows[1 + row] for row in layer.row_order)]
        return [block if not row else b"<diff>" + data if data else b""
                for block, (data, row) in zip(forged(layer), rows)]


def blocks_seeds():
    for name, sources in (("chain", CHAIN), ("classes", ["classes.cc"])):
        symlite("ingest", f"{name}.db", debuggable(name, *sources, "-funwind-tables", compiler="gcc"))
        yield name, NEXT_FILE.join(forged(format_reader.read(f"{name}.db")[SEED_ID].layers[0]))
    archive = two_releases()
    base, layer = (format_reader.read(archive)[each].layers[0] for each in (BASE_ID, SEED_ID))
    assert {way[0] for way in layer.ways} == {"whole", "alias", "edits", "frame"}
    yield "release", NEXT_FILE.join(forged(layer))
    for name, blocks in ("shared", forged(layer)), ("differences", as_differences(archive, layer)):
        yield name, NEXT_FILE.join(forged(base)) + b"<layer>" + NEXT_FILE.join(blocks)
    old = format_reader.read(shutil.copy(FORMAT_1, "old.db"))
    for name, build_id in ("inlines", "11" * 20), ("c++", "33" * 20), ("rules", "55" * 20):
        layer, = old[build_id].layers
        yield f"format-1-{name}", NEXT_FILE.join(forged(layer))
    contents = [zstandard.decompress(data) for blocks in layer.blocks for _, data in blocks]
    yield "format-1-whole", NEXT_FILE.join(forged(layer)[:1] + contents)


def packed_seeds():
    fixture = shutil.copy(FIXTURES / "format-2" / "symbols.db", "fixture.db")
    symlite("ingest", "packed.db", debuggable("packed", *CHAIN, compiler="gcc"))
    for archive in "packed.db", two_releases(), fixture:
        layer = list(format_reader.read(archive).values())[0].layers[0]
        book = forged_codebook(layer.blocks[format_reader.CODEBOOK][0][1])
        for kind, blocks in enumerate(layer.blocks[:format_reader.SYMBOLS]):
            for number, (_, data) in enumerate(blocks):
                yield f"{Path(archive).stem}-{kind}-{number}", bytes([kind]) + data[:-4] + NEXT_FILE + book


def small_archive(archive):
    """Without the time and the scratch directory, the seed is the same in every run."""
    with closing(sqlite3.connect(archive)) as db:
        db.executescript(f"""
            UPDATE symlite_builds SET added = 1;
            UPDATE symlite_paths SET path = replace(path, '{os.getcwd()}', '');
            PRAGMA page_size=512; VACUUM""")
    return Path(archive).read_bytes()


def format_1_archive():
    """One build of the fixture, under the seeds' id."""
    archive = shutil.copy(FORMAT_1, "one.db")
    build, new_id = format_reader.read(archive)["11" * 20], bytes.fromhex(SEED_ID)
    record = build.layers[0].record
    with closing(sqlite3.connect(archive, isolation_level=None)) as db:
        for table in "builds", "layers", "paths", "labels", "aliases":
            db.execute(f"DELETE FROM symlite_{table} WHERE build_id != ?", (build.id,))
            db.execute(f"UPDATE symlite_{table} SET build_id = ?", (new_id,))
        db.execute("DELETE FROM symlite_blocks WHERE id >= ?", (record.first_block + record.blocks,))
        db.execute("UPDATE symlite_builds SET checksum = ?",
                   (format_reader.checksum(new_id, None, build.arch, [record]),))
    symlite("check", archive)
    return archive


def archive_seeds():
    binary = debuggable("prog", *CHAIN)
    run("llvm-objcopy-22", "--only-keep-debug", binary, "symbols")
    run("llvm-strip-22", binary)
    for name, inputs in (("layers", ["symbols", binary]), ("go", [go_program(20)])):
        for each in inputs:
            symlite("ingest", f"{name}.db", each)
        yield name, small_archive(f"{name}.db")
    yield "shared", small_archive(two_releases())
    yield "format-1", small_archive(format_1_archive())


def unwind_seeds():
    Path("short.s").write_text(Path("odd.s").read_text().replace("70000", "7"))
    stack = b"".join(word.to_bytes(8, "little") for i in range(64) for word in (0x100020 + i*16, 0x1009 + i))
    for number, (compiler, *flags) in enumerate([
            ("gcc", "shapes.c"),
            ("clang-22", "short.s"),
            ("clang-22", "--target=aarch64-linux-gnu", "-mbranch-protection=standard", *CHAIN)]):
        Path("places.ld").write_text("SECTIONS { .text 0x1000 : { *(.plt) *(.text*) }"
                                     " .eh_frame 0x2000 : { *(.eh_frame) } }")
        binary = build("rules", "-funwind-tables", "-Wl,-T,places.ld,--no-check-sections",
                       *flags, compiler=compiler)
        yield str(number), bytes([number // 2]) + sections(binary)[".eh_frame"].data + NEXT_PART + stack


def text_seeds():
    texts = ["a0x1004", "a 0XFFFFFFFF81000000 ", f"b{SEED_ID}0000", "b0x5EED-5EED-5EED-5EED", "bgo/id",
             "nouter+0x4/0x40", "n.text + 16", "l0x1000, ffff8000`1234_5678: # note\n```\n['10'\xa0]",
             "w\"a\\\n\x1b\u202e\u00e9\U0001f600", "dputs@plt", "d_Z1fv@@VERSION", "d_Z1f" + "P" * 1100 + "i"]
    for source in ("classes.cc", FIXTURES / "sql/names.cc"):
        build("names.o", "-O0", "-c", source, link=False)
        texts += ["d" + name for name in run("nm", "-j", "names.o").stdout.split() if len(name) < 2000][:40]
    for flags in ([], ["-Csymbol-mangling-version=v0"]):
        run("rustc", *flags, "--crate-type=lib", "--emit=obj", "-o", "names.o", "generic.rs")
        texts += ["d" + name for name in run("nm", "-j", "names.o").stdout.split()]
    build("names.o", "-std=c++23", "-c", FIXTURES / "names/modern.cc", compiler="clang-22", link=False)
    texts += ["d" + name for name in run("nm", "-j", "names.o").stdout.split()]
    texts += ["d_D5depot3Bay4loadMFiPaZv", "d_D5depot__T5stackTlZQjFNbNilZv",
              "m1000-2000 r-xp 0 fe:00 7 /a b (deleted) (BuildId: 5eed)\nSize: 4 kB\n"
              "0x3000 0x4000 0x1000 0x0 r--p /c"]
    yield from ((str(number), text.encode()) for number, text in enumerate(texts))
    yield "utf-16", b"l" + "0x1000\r\n2000".encode("utf-16")


def request_seeds():
    one = f'{{"build_id": "{SEED_ID}", "addresses": [4097, "0x1<part>020", -1]}}'
    texts = [f"/buildid/{SEED_ID}/debuginfo", f"/{SEED_ID}.db", f"/symbolize<file>{one}",
             f'/<file>\ufeff[{one},<part> {{"address": "0x10", "build_id": "go/\\u0069d"}},'
             ' {"addr": 1, "build_id": "?"}]']
    yield from ((str(number), text.encode()) for number, text in enumerate(texts))


def main(directory):
    with tempfile.TemporaryDirectory() as scratch:
        for fixture in ("chain", "damage", "rules"):
            copy_fixture(fixture, scratch)
        os.chdir(scratch)
        for seeds in (elf_seeds, dwarf_seeds, blocks_seeds, packed_seeds, archive_seeds, text_seeds,
                      unwind_seeds, pprof_seeds, perfetto_seeds, request_seeds):
            corpus = directory / seeds.__name__.removesuffix("_seeds")
            corpus.mkdir(parents=True)
            for name, data in seeds():
                (corpus / name).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
