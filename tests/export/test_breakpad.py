"""Breakpad symbol files, as LLDB reads them and as their records say."""

import os
import re
import shutil
import uuid

import pytest

from support.common import FIXTURES, connect, run, symbols, symlite
from support.export import CRASH, exported, shop
from support.sql import chain
from support.stack import PEER_ENVIRONMENT, need_ptrace


def records(path):
    """For each address: its frames, innermost first."""
    files, origins, frames = {}, {}, {}
    for line in path.read_text().splitlines():
        kind, _, rest = line.partition(" ")
        if kind in ("FILE", "INLINE_ORIGIN"):
            assert not frames
            (files if kind == "FILE" else origins).update([rest.split(" ", 1)])
        elif kind == "FUNC":
            start, size, _, name = rest.split(" ", 3)
            frames.update({int(start, 16) + offset: [[name, None, None]] for offset in range(int(size, 16))})
        elif kind == "INLINE":
            depth, number, file, origin, *ranges = rest.split()
            for start, size in zip(*[(int(word, 16) for word in ranges)] * 2):
                for address in range(start, start + size):
                    assert len(frames[address]) == int(depth) + 1
                    frames[address][0][1:] = files[file], int(number)
                    frames[address].insert(0, [origins[origin], None, None])
        elif kind not in ("MODULE", "INFO", "STACK"):
            size, number, file = rest.split()
            for address in range(int(kind, 16), int(kind, 16) + int(size, 16)):
                frames[address][0][1:] = files[file], int(number) or None
    return frames


@pytest.mark.parametrize("make, flag, base",
                         [(shop, "-pie", 0), (shop, "-no-pie", 0x400000), (chain, "-O3", 0)])
def test_records_give_the_archive_s_frames(tmp_path, make, flag, base):
    program = make(flag)
    path, db = exported(program.archive, program.id, tmp_path / "a.sym", "-f",
                        "breakpad"), connect(program.archive)
    known = {offset: [list(row) for row in db.execute("SELECT function, file, line FROM symbolize(?, ?)",
                                                      (program.id, base + offset))]
             for offset in range(0x3000)}
    assert records(path) == {offset: frames for offset, frames in known.items() if frames}
    guid = uuid.UUID(bytes_le=bytes.fromhex(program.id)[:16]).hex.upper()
    assert path.read_text().startswith(
        f"MODULE Linux x86_64 {guid}0 {program.binary.name}\nINFO CODE_ID {program.id.upper()}\n")
    symlite("export", program.archive, "-f", "breakpad", "--tree", tmp_path)
    assert (tmp_path / program.binary.name / f"{guid}0" / f"{program.binary.name}.sym").read_bytes() \
        == path.read_bytes()


def lldb(*words, commands):
    words = [*(word for option, command in commands for word in (option, command)), *words]
    return run("lldb-22", "-x", "-b", *words, env=PEER_ENVIRONMENT, status=None).stdout


def test_lldb_reads_a_minidump_with_it(tmp_path):
    need_ptrace()
    # LLDB's dumps give a module the size of its first segment.
    program, dump = shop("-Wl,-z,noseparate-code"), tmp_path / "crash.dmp"
    binary = shutil.copy(program.binary, tmp_path)
    lldb(binary, commands=[("-o", "settings set target.disable-aslr false"), ("-o", "run"),
                           ("-k", f"process save-core --plugin-name=minidump --style=stack {dump}"),
                           ("-k", "quit")])
    os.unlink(binary)
    path = exported(program.archive, program.id, tmp_path / "shop.sym", "--format", "breakpad")
    text = lldb("-c", dump, commands=[("-o", f"target symbols add {path}"), ("-o", "bt")])
    found = re.findall(r"frame #\d+: \w+ shop`\S*?(\w+)(?:\(.*\))? at (\S+):(\d+)",
                       text.rpartition("(lldb) bt")[2])
    assert [(name, file, int(number)) for name, file, number in found] == CRASH, text


RULES = {
    "gcc": ("""f: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16; pop %rbx
               .cfi_def_cfa_offset 8; .cfi_restore rbx; nop; .cfi_escape 0x0f, 2, 0x31, 0x12; nop
               .cfi_escape 0x0f, 3, 0x77, 0x20, 0x06; .cfi_undefined rip; ret; .cfi_endproc""",
            ["INIT +0 3 .cfa: $rsp 8 + .ra: .cfa -8 + ^", "+1 .cfa: $rsp 16 + $rbx: .cfa -16 + ^",
             "+2 .cfa: $rsp 8 + $rbx: $rbx", "INIT +4 1 .cfa: $rsp 32 + ^ .ra: 0"]),
    "aarch64-linux-gnu-gcc": (
        """f: .cfi_startproc; stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset 29, -32
           .cfi_offset 30, -24; .cfi_offset 72, -16; ret; .cfi_endproc""",
        ["INIT +0 8 .cfa: sp 0 + .ra: x30", "+4 .cfa: sp 32 + .ra: .cfa -24 + ^ x29: .cfa -32 + ^"]),
}


@pytest.mark.parametrize("compiler", RULES)
def test_rules_that_cannot_be_said_are_left_out(tmp_path, compiler):
    source, expected = RULES[compiler]
    run(compiler, "-shared", "-nostdlib", "-Wl,--build-id", "-xassembler", "-", "-o", tmp_path / "a.so",
        input=source + "\n")
    symlite("ingest", tmp_path / "a.db", tmp_path / "a.so")
    start, text = symbols(tmp_path / "a.so")["f"], symlite("export", tmp_path / "a.db", "a.so", "-f",
                                                           "breakpad", "-o", "-").stdout
    assert re.findall("^STACK CFI (.*)", text, re.M) \
        == [re.sub(r"\+(\d)", lambda match: f"{start + int(match[1]):x}", each) for each in expected]


@pytest.mark.parametrize("flags, cause", [(["-c"], "no load segments"),
                                          (["-shared", "-fPIC", "-Wl,--build-id=none"], "no GNU build id")])
def test_what_no_minidump_could_use_is_refused(tmp_path, flags, cause):
    run("gcc", "-g", *flags, FIXTURES / "chain/second.c", "-o", tmp_path / "a")
    symlite("ingest", tmp_path / "a.db", tmp_path / "a")
    assert cause in symlite("export", tmp_path / "a.db", tmp_path / "a", "-f", "breakpad", "-o",
                            tmp_path / "a.sym", status=1).stderr
    assert not os.path.exists(tmp_path / "a.sym")


def test_a_library_goes_by_its_soname_and_a_debug_file_by_its_binary(tmp_path):
    for name, flag in ("libfoo.so.1.2.3", "-Wl,-soname,libfoo.so.1"), ("tool", "-O1"):
        run("gcc", "-g", "-shared", "-fPIC", "-Wl,--build-id", flag, FIXTURES / "chain/second.c", "-o", name,
            cwd=tmp_path)
        run("objcopy", "--only-keep-debug", name, f"{name}.debug", cwd=tmp_path)
        run("strip", name, cwd=tmp_path)
    os.unlink(tmp_path / "tool")
    for name in "libfoo.so.1.2.3.debug", "libfoo.so.1.2.3", "tool.debug":
        symlite("ingest", "a.db", name, cwd=tmp_path)
    done = symlite("export", "a.db", "-f", "breakpad", "--tree", "tree", cwd=tmp_path)
    assert {path.parts[-3]: path.read_text().split()[4] for path in tmp_path.glob("tree/*/*/*.sym")} \
        == {"libfoo.so.1": "libfoo.so.1", "tool": "tool"}
    assert re.findall(r"no unwind rules for \S*/(\S+),", done.stderr) == ["tool.debug"]


def test_a_tree_is_no_place_for_a_build_without_an_id(tmp_path):
    run("gcc", "-g", "-shared", "-fPIC", "-Wl,--build-id=none", FIXTURES / "chain/second.c", "-o", "a",
        cwd=tmp_path)
    symlite("ingest", "a.db", "a", cwd=tmp_path)
    assert "no GNU build id" in symlite("export", "a.db", "--tree", "tree", cwd=tmp_path).stderr
