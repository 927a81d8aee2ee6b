"""Logs of the real qemu-user, and the same logs as other releases and editors would leave them."""

import gzip
import re
from collections import Counter

import pytest

from support.execution import (SOURCES, assert_stated_counts, bare, imported, parse_lcov, plain, program,
                               qemu_log, report, rows, symbols)
from support.common import run, symlite
from support.target import disassemble

LAYOUTS = [("gcc", "-fPIE", "-pie"), ("gcc", "-no-pie"), ("gcc", "-static-pie"),
           ("clang-22", "-fuse-ld=lld-22", "-fPIE", "-pie"), ("clang-22", "-fuse-ld=lld-22", "-no-pie")]
GUESTS = {"x86_64": "x86_64-linux-gnu", "i386": "i686-linux-gnu", "aarch64": "aarch64-linux-gnu",
          "arm": "armv7a-linux-gnueabihf", "arm thumb": "thumbv7a-linux-gnueabihf -mthumb",
          "riscv64": "riscv64-linux-gnu -march=rv64gc", "ppc64le": "powerpc64le-linux-gnu",
          "s390x": "s390x-linux-gnu", "mips": "mips-linux-gnu -mno-abicalls -mno-gpopt"}
COMMAND = "-d exec,nochain,in_asm,page"
RANGES = "SELECT start_addr, end_addr, hits FROM ranges ORDER BY 1, 2"


def import_text(text, directory, built=None, name="edited", **options):
    """The messages, and the database."""
    log, database = directory / f"{name}.log", directory / f"{name}.db"
    log.write_bytes(text if isinstance(text, bytes) else text.encode())
    return imported(built or bare(), log, database, **options).stderr, database


@pytest.mark.parametrize("layout", LAYOUTS, ids=" ".join)
def test_counts_are_the_sources_in_any_layout(layout):
    built = program(layout[0], "-O0", *layout[1:], *SOURCES)
    done = report(built, qemu_log(built), "lcov")
    assert_stated_counts(done.stdout)
    assert "warning" not in done.stderr


@pytest.mark.parametrize("guest", GUESTS)
def test_other_guests(guest, tmp_path):
    built = bare(GUESTS[guest])
    log = qemu_log(built, guest.split()[0])
    assert "warning" not in imported(built, log, tmp_path / "trace.db").stderr
    assert_stated_counts(report(built, tmp_path / "trace.db", "lcov").stdout)

    # Each block ends where an instruction does.
    ends = {each.address for each in disassemble(built.path, "llvm-objdump-22", "-z")}
    ends |= {end for _, end in symbols(built.path).values()}
    assert {end for _, end, _ in rows(tmp_path / "trace.db", RANGES)} <= ends


def test_bytes_that_continue_on_a_second_line(tmp_path):
    """With a block for each instruction, the long one is the last of its block."""
    log = qemu_log(bare(), options=("-singlestep",))
    assert re.search(r"movabsq.*\n0x\w+:  23 01\n\n", log.read_text())
    imported(bare(), log, tmp_path / "trace.db")
    [address] = [each.address for each in disassemble(bare().path) if "0x123456789abcdef" in each.text]
    assert (address, address + 10, 1) in rows(tmp_path / "trace.db", RANGES)
    assert_stated_counts(report(bare(), log, "lcov").stdout)


def test_every_execution_is_kept_and_other_code_is_a_row_of_its_own(tmp_path):
    log, database = qemu_log(plain()), tmp_path / "trace.db"
    imported(plain(), log, database)
    executions = re.findall(r"^Trace 0: \w+ \[\w+/(\w+)/", log.read_text(), re.M)
    start, end = (int(re.search(rf"^{name} +(\w+)", log.read_text(), re.M)[1], 16)
                  for name in ("start_code", "end_code"))
    inside = Counter(start <= int(address, 16) < end for address in executions)
    assert rows(database, "SELECT build_id IS NOT NULL, sum(hits), sum(weight) FROM ranges GROUP BY 1") == [
        (0, inside[False], None), (1, inside[True], None)]
    assert rows(database, "SELECT format, complete, unit FROM recordings, events") == [("qemu", 1, None)]
    assert re.search(rf"\b{inside[False]}\b.*\[unknown\]", report(plain(), database, "top").stdout)


def test_threads_and_signals():
    built = program("gcc", "-O0", "-static", "-pthread", "threads.c")
    log = qemu_log(built)
    text = log.read_text()
    assert "\nTrace 1: " in text and "\nStopped execution" in text
    assert_stated_counts(report(built, log, "lcov").stdout, ["threads.c"])


def as_object_dump(text):
    """As a QEMU without a disassembler lists blocks."""
    def dump(match):
        code = "".join(re.findall(r"^0x\w+:  ((?:\w\w ?)+)", match[0], re.M)).replace(" ", "")
        lines = "".join(f"\nOBJD-T: {code[at:at + 64]}" for at in range(0, len(code), 64))
        return f"{match[0].split(':')[0]}:  {lines}\n"
    return re.sub(r"(^0x.*\n)+", dump, text, flags=re.M)


SPELLINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "two terminals": lambda text: text.replace("\n", "\r\r\n"),
    "CR, long symbol": lambda text: text.replace("] fib\n", "] " + "f" * 300_000 + "\n", 2)
                                        .replace("\n", "\r"),
    "object dump": as_object_dump,
    "QEMU 8": lambda text: re.sub(r"\[0{8}(\w{8}/)", r"[\1", text),
    "QEMU 5": lambda text: re.sub(r"/(\w{8})/\w{8}\]", r"/0x\1]", text),
    "privilege": lambda text: re.sub(r"^(IN:.*\n)", r"\1Priv: 0; Virt: 0\n\n", text, flags=re.M),
    "host code": lambda text: text.replace("\n\nTrace", "\n\nOUT: [size=2]\n0x7f00:  8b 5d  movl\n\nTrace"),
    "program's output": lambda text: "hello\n" + text.replace("\nIN:", "\nTrace this: 0x1\nIN:"),
    "long symbol": lambda text: text.replace("] fib\n", "] " + "f" * 300_000 + "\n", 2),
    "no page": lambda text: text[text.index("IN:"):],
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_same_ranges(spelling, tmp_path):
    text = qemu_log(bare()).read_text()
    edited = SPELLINGS[spelling](text)
    assert edited != text
    messages, database = import_text(edited, tmp_path)
    assert "warning" not in messages
    assert rows(database, RANGES) == rows(import_text(text, tmp_path, name="whole")[1], RANGES)


def test_standard_input_and_joined_logs():
    text = qemu_log(plain()).read_text()
    moved = re.sub(r"\b(0x0*|0+)40(\w{8})\b", r"\g<1>55\2", text)
    assert_stated_counts(report(plain(), "-", "lcov", input=text + moved).stdout, times=2)


def listing(address, size):
    code = "".join(f"{address + i:#010x}:  90   nop\n" for i in range(size))
    return f"----------------\nIN: \n{code}\n"


def execution(cpu, host, address):
    return f"Trace {cpu}: {host:#x} [00000000/{address:016x}/00000000/00000200] \n"


def test_translations_of_one_address_keep_their_own_sizes(tmp_path):
    at, _ = symbols(bare().path)["main"]
    first, second = execution(0, 0x100, at), execution(1, 0x200, at)
    stopped = f"Stopped execution of TB chain before 0x100 [{at:016x}] main\n"
    threads = listing(at, 5) + first + execution(1, 0x100, at)
    threads += listing(at, 2) + first + second + stopped + first
    assert rows(import_text(threads, tmp_path)[1], RANGES) == [(at, at + 2, 1), (at, at + 5, 3)]
    reused = listing(at, 5) + first + listing(at, 3) + first + first
    assert rows(import_text(reused, tmp_path, name="reused")[1], RANGES) == [(at, at + 3, 2), (at, at + 5, 1)]


def test_mnemonics_that_look_like_bytes(tmp_path):
    at, _ = symbols(bare().path)["main"]
    text = "".join(f"IN: \n{at + i:#x}:  nop\n{at + i + 4:#x}:  {last}\n\n" + execution(0, 0x100 + i, at + i)
                   for i, last in ((0, "ba  0x1000"), (8, "addc  %g1, 1, %g1"), (16, "dadd\ta0,a1,a2")))
    assert rows(import_text(text, tmp_path)[1], RANGES) == [(at + i, at + i + 8, 1) for i in (0, 8, 16)]


def test_more_translations_than_are_counted_at_once(tmp_path):
    at, _ = symbols(bare().path)["main"]
    text = listing(at, 4) + "".join(execution(0, 64 * host, at) for host in range(1, 270_001))
    assert rows(import_text(text, tmp_path)[1], RANGES) == [(at, at + 4, 270_000)]


@pytest.mark.parametrize("after", ["\nTrace 0: 0x", "\nIN: classify\n", "\nIN: classify\n0x0020"])
def test_a_log_cut_short_gives_what_it_holds(after, tmp_path):
    text = qemu_log(bare()).read_text()
    text = text[:text.rindex(after) + len(after)]
    messages, database = import_text(text, tmp_path)
    assert "cut short" in messages
    assert rows(database, "SELECT complete, sum(hits) FROM recordings, ranges") == [
        (0, len(re.findall(r"^Trace.*\n", text, re.M)))]


def test_damaged_lines_and_unlisted_blocks_are_warned_of(tmp_path):
    at, _ = symbols(bare().path)["main"]
    text = listing(at, 4) + execution(0, 1, at) + "Trace 0: 0x7f [00\n" + 2 * execution(0, 2, at + 8)
    messages, database = import_text(text, tmp_path)
    assert re.search("damaged lines.*: 1 of", messages) and re.search("does not list.*: 2 of", messages)
    assert rows(database, RANGES) == [(at, at + 4, 1), (at + 8, at + 9, 2)]


@pytest.mark.parametrize("missing", ["exec", "nochain", "in_asm", "page"])
def test_a_log_without_an_item_is_refused(missing, tmp_path):
    items = ",".join(item for item in COMMAND.split()[1].split(",") if item != missing)
    log = qemu_log(plain(), items=items)
    message = imported(plain(), log, tmp_path / "trace.db", status=1).stderr
    assert str(log) in message and f"`{missing}`" in message and COMMAND in message


def test_the_build_must_be_named(tmp_path):
    done = symlite("import", plain().archive, tmp_path / "trace.db", qemu_log(plain()), status=1)
    assert "--exe BUILD" in done.stderr


def test_another_program_is_noticed(tmp_path):
    log = qemu_log(plain())
    for other in bare(), program("gcc", "-O1", "-fPIE", "-pie", *SOURCES):
        assert "not the traced program" in report(other, log, "lcov", status=1).stderr
    reordered = program("gcc", "-O0", "-fPIE", "-pie", *reversed(SOURCES))
    assert "not to be the traced program" in report(reordered, log, "top").stderr
    fixed = program("gcc", "-O0", "-no-pie", *SOURCES)
    no_page = qemu_log(bare(), items="exec,nochain,in_asm")
    assert "not the traced program" in report(fixed, no_page, "top").stderr


def test_a_debug_file_is_enough(tmp_path):
    run("objcopy", "--only-keep-debug", plain().path, tmp_path / "prog.debug")
    symlite("ingest", tmp_path / "symbols.db", tmp_path / "prog.debug")
    built = plain()._replace(path=tmp_path / "prog.debug", archive=tmp_path / "symbols.db")
    text = report(built, qemu_log(plain()), "lcov").stdout
    assert_stated_counts(text)
    assert parse_lcov(text) == parse_lcov(report(plain(), qemu_log(plain()), "lcov").stdout)
