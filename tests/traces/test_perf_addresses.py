"""What an address in a composed recording means: in processes, in the kernel and in generated code."""

import gzip
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from support import perf as p
from support.perf import BASE, IN_KERNEL, IN_USER, KERNEL, PID, Event, Imported, Program, Recording
from support.profiles import perfetto_export, pprof
from support.common import build_id, copy_fixture, line_of, run, symlite

TEXT, SLIDE, MODULE_BASE = 0xffffffff81000000, 0x1a400000, 0xffffffffc0a00000


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return p.two_programs(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="module")
def kernel(world, tmp_path_factory):
    """The `chain` fixture, linked where Linux is."""
    directory = tmp_path_factory.mktemp("kernel")
    (directory / "head.s").write_text('.section .text.unlikely,"ax"\n.globl _text, _stext\n'
                                      '_text: _stext: nop\n')
    image = Program(directory, "-nostdlib", "-static", "-fno-pie", "-mcmodel=kernel", "head.s",
                    f"-Wl,-Ttext={TEXT:#x},-e,main", name="vmlinux")
    assert image.symbols["_text"] == TEXT
    symlite("ingest", world[0], image.path)
    return image


def with_kernel(kernel, *events, slide=SLIDE, listed_as="[kernel.kallsyms]", symbol="_text"):
    recording = Recording(*events)
    recording.kernel_mmap(f"[kernel.kallsyms]{symbol}", TEXT + slide, 0x100000,
                          kernel.symbols[symbol] + slide)
    recording.list_id(listed_as, kernel.id, mode=KERNEL)
    return recording


def test_return_addresses_move_into_the_call_once_and_the_first_of_a_context_stays(world, kernel, tmp_path):
    archive, program, _ = world
    recording = with_kernel(kernel)
    program.map(recording)
    in_kernel = [kernel.symbols["second"], kernel.after_call]
    in_user = [program.symbols["outer"], program.after_call]
    chain = [IN_KERNEL, *(each + SLIDE for each in in_kernel), IN_USER, *map(program.at, in_user)]
    recording.sample(chain[1], mode=KERNEL, chain=chain)
    imported = Imported(archive, tmp_path, recording.as_file())
    [sample] = imported.samples()
    call = line_of("chain/main.c", "\touter();")
    assert [frame.addr % 2**64 for frame in sample.frames] == [in_kernel[0], in_kernel[1] - 1, in_user[0],
                                                               in_user[1] - 1]
    assert imported.rows("SELECT function, line FROM stack_frames WHERE depth % 2") == [("main", call)] * 2


@pytest.mark.parametrize("chain, expected", [
    ([], [0x10]),
    ([IN_USER], [0x10]),
    ([0x10, 0x21], [0x10, 0x20]),
    ([IN_USER, 0x10, 0], [0x10, 0]),
    ([IN_USER, 0x10, IN_KERNEL, 0x21], [0x10, IN_KERNEL - 1, 0x20]),
])
def test_odd_chains(world, tmp_path, chain, expected):
    recording = Recording()
    recording.sample(0x10, chain=chain)
    [sample] = Imported(world[0], tmp_path, recording.as_file()).samples()
    assert [frame.raw for frame in sample.frames] == expected


def test_thumb_return_addresses(world, tmp_path):
    recording = Recording(arch="armv7l")
    recording.sample(0x10, 0x21, 0x30)
    [sample] = Imported(world[0], tmp_path, recording.as_pipe()).samples()
    assert [frame.raw for frame in sample.frames] == [0x10, 0x1f, 0x2f]


def test_call_stacks_from_the_branch_buffer(world, tmp_path):
    archive, program, _ = world
    recording = Recording(Event(fields=p.USUAL | p.BRANCH_STACK, branch_type=1 << 11))
    program.map(recording)
    call = program.after_call - 5
    recording.sample(program.at("outer"), 0xbad,
                     more={p.BRANCH_STACK: recording.words(1, program.at(call), program.at("outer"), 0)})
    [sample] = Imported(archive, tmp_path, recording.as_file()).samples()
    assert [frame.addr for frame in sample.frames] == [program.symbols["outer"], call]


def test_fork_exec_exit_and_a_pid_that_is_used_again(world, tmp_path):
    archive, first, second = world
    child, far = PID + 1, 2 * BASE // 3 & -4096
    recording = Recording()
    recording.comm("parent")
    first.map(recording)
    recording.fork(child)
    recording.fork(PID, tid=PID + 2)
    second.map(recording, far)
    recording.sample(first.at("outer"), pid=child)
    recording.sample(second.at("other", far), pid=child)
    recording.sample(second.at("other", far), tid=PID + 2)
    recording.comm("next", child, is_exec=True)
    recording.sample(TEXT, mode=KERNEL, pid=child, chain=[IN_USER, first.at("outer")])
    recording.sample(first.at("outer"), pid=child)
    second.map(recording, pid=child)
    recording.fork(child, kind=4)
    recording.sample(second.at("other"), pid=child)
    recording.sample(first.at("outer"))
    recording.fork(child)
    recording.sample(first.at("second"), pid=child)
    recording.fork(child, made_up=True)
    recording.sample(first.at("second"), pid=child)
    samples = Imported(archive, tmp_path, recording.as_file()).samples()
    assert [(each.tid - PID, each.thread, each.frames[-1].function) for each in samples] == [
        (1, "parent", "outer"), (1, "parent", None), (2, "parent", "other"), (1, "next", "outer"),
        (1, "next", None), (1, "next", "other"), (0, "parent", "outer"), (1, "parent", "second"),
        (1, "parent", None)]


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 8), st.integers(0, 9), st.booleans()),
                max_size=9))
def test_mappings_over_parts_of_mappings(world, tmp_path_factory, mappings):
    recording, pages = Recording(), [(None, None)] * 24
    for number, (first, count, offset, code) in enumerate(mappings):
        recording.mmap(f"/lib/{number}", BASE + first * 4096, count * 4096, offset * 4096, code=code)
        pages[first:first + count] = [(f"/lib/{number}", offset + page) if code else (None, None)
                                      for page in range(count)]
    for page in range(24):
        recording.sample(BASE + page * 4096)
        recording.sample(BASE + page * 4096 + 4095)
    rows = Imported(world[0], tmp_path_factory.mktemp("maps"), recording.as_file()).rows("""
        SELECT m.path, l.file_offset / 4096 FROM samples AS s JOIN stacks AS k ON k.id = s.stack_id
        JOIN locations AS l ON l.id = k.location_id LEFT JOIN modules AS m ON m.id = l.module_id
        ORDER BY s.id""")
    assert rows[::2] == rows[1::2] == pages


@pytest.mark.parametrize("how", ["mapping", "table", "padded", "pipe"])
@pytest.mark.parametrize("which", [1, 2], ids=["20-bytes", "8-bytes"])
def test_build_ids(world, tmp_path, how, which):
    program, recording = world[which], Recording()
    program.map(recording, path="/elsewhere/app", with_id=how == "mapping")
    if how == "pipe":
        recording.end_round()
        recording.end_round()
        recording.records.append(recording.id_record("/elsewhere/app", program.id))
    elif how != "mapping":
        recording.list_id("/elsewhere/app", program.id, sized=how == "table")
    recording.sample(program.at("outer"))
    imported = Imported(world[0], tmp_path, recording.as_pipe() if how == "pipe" else recording.as_file())
    assert imported.leaves() == ["outer"]
    assert imported.rows("SELECT path, build_id, matched_by FROM modules") == [
        ("/elsewhere/app", program.id.hex(), "id")]


@pytest.mark.parametrize("path", ["/b/app", "/a/app (deleted)", "[vdso]"])
def test_no_module_gets_the_id_of_another(world, tmp_path, path):
    archive, program, _ = world
    recording = Recording()
    recording.list_id("/a/app", program.id)
    recording.list_id("[vdso]", program.id)
    recording.list_id(path, program.id, mode=5)  # a guest's
    program.map(recording, path=path, pid=PID + 1)
    program.map(recording, 0xf7000000, path=path, with_id=False)
    recording.sample(program.at("outer", 0xf7000000))
    assert Imported(archive, tmp_path, recording.as_file()).leaves() == [None]


def test_two_builds_at_one_path(world, tmp_path):
    archive, first, second = world
    for with_id, expected in ((True, ["second", "other"]), (False, [None, None])):
        recording = Recording()
        for program, name in ((first, "second"), (second, "other")):
            program.map(recording, path=first.path, with_id=with_id)
            recording.list_id(first.path, program.id)
            recording.sample(program.at(name))
        imported = Imported(archive, tmp_path, recording.as_file())
        assert imported.leaves() == expected
        assert ("has several build ids" in imported.messages) != with_id


@pytest.mark.parametrize("packed", [False, True])
def test_the_listed_id_is_of_neither_file_if_a_path_had_two(world, tmp_path, packed):
    archive, first, second = world
    recording = Recording()
    recording.list_id(first.path, second.id)
    for inode, program in enumerate((first, second), 1):
        program.map(recording, path=first.path, with_id=False, inode=inode)
        recording.sample(program.at("outer"))
    imported = Imported(archive, tmp_path, (gzip.compress if packed else bytes)(recording.as_file()))
    assert imported.leaves() == [None, None]
    assert f"{first.path} has several build ids or files" in imported.messages


@pytest.mark.parametrize("slide, listed_as, symbol", [
    (0, "[kernel.kallsyms]", "_text"), (SLIDE, "[kernel.kallsyms]", "_text"),
    (SLIDE, "/usr/lib/debug/boot/vmlinux-6.1", "outer")])
def test_the_kernel_wherever_it_was_loaded(world, kernel, tmp_path, slide, listed_as, symbol):
    recording = with_kernel(kernel, slide=slide, listed_as=listed_as, symbol=symbol)
    recording.sample(kernel.marks[5][0] + slide, mode=KERNEL, pid=0)
    recording.sample(kernel.marks[5][0] + slide, mode=p.GUEST_KERNEL, chain=[])
    recording.sample(kernel.marks[5][0] + slide)
    host, guest, user = Imported(world[0], tmp_path, recording.as_file()).samples()
    assert (host.thread, *host.frames[0][3:]) == ("swapper", "second", ("local_step",),
                                                  line_of("chain/second.c", "0x5eed0005"))
    assert [(each.frames[0].module, each.frames[0].function) for each in (guest, user)] == [
        ("[guest]", None), (None, None)]


@pytest.mark.parametrize("mapping, warning", [
    (("[kernel.kallsyms]_text", 0, 0, 0), "kptr_restrict"),
    (("[kernel.kallsyms]absent", TEXT, 0x100000, TEXT), "no symbol 'absent'")])
def test_a_kernel_whose_place_is_unknown_is_not_guessed(world, kernel, tmp_path, mapping, warning):
    recording = Recording()
    recording.kernel_mmap(*mapping)
    recording.list_id("[kernel.kallsyms]", kernel.id, mode=KERNEL)
    recording.sample(kernel.symbols["outer"], mode=KERNEL)
    imported = Imported(world[0], tmp_path, recording.as_file())
    assert imported.leaves() == [None] and warning in imported.messages


def test_a_kernel_without_an_id_is_named_by_option(world, kernel, tmp_path):
    recording = with_kernel(kernel)
    recording.sample(kernel.symbols["outer"] + SLIDE, mode=KERNEL)
    assert Imported(world[0], tmp_path, recording.as_pipe()).leaves() == [None]
    assert Imported(world[0], tmp_path, recording.as_pipe(), "--module",
                    "[kernel.kallsyms]=vmlinux").leaves() == ["outer"]


@pytest.mark.parametrize("path", ["/lib/modules/6.1/mod.ko.xz", "[mod]"])
def test_a_kernel_module_answers_for_its_text_alone(world, kernel, tmp_path, path):
    copy_fixture("module", tmp_path)
    run("gcc", "-O2", "-g", "-c", "mod.c", cwd=tmp_path)
    run("ld", "-r", "--build-id", "mod.o", "-o", "mod.ko", cwd=tmp_path)
    symlite("ingest", world[0], tmp_path / "mod.ko")
    listing = run("objdump", "-ht", tmp_path / "mod.ko").stdout
    size = int(re.search(r" \.text +(\w+)", listing)[1], 16)
    (_, first), (_, last) = sorted(re.findall(r"^(\w+) .* F \.text\t\w+ (\w+)$", listing, re.M))
    recording = with_kernel(kernel)
    recording.kernel_mmap(path, MODULE_BASE, 0x4000)
    recording.list_id(path, bytes.fromhex(build_id(tmp_path / "mod.ko")), mode=KERNEL)
    for offset in (0, size - 1, size, size + 4):
        recording.sample(MODULE_BASE + offset, kernel.after_call + SLIDE, mode=KERNEL)
    imported = Imported(world[0], tmp_path, recording.as_file())
    assert imported.stacks() == [[first, "main"], [last, "main"], [None, "main"], [None, "main"]]
    assert {sample.frames[0].module for sample in imported.samples()} == {path}


def test_bpf_programs_have_their_names_while_they_are_loaded(world, tmp_path):
    recording = Recording()
    for gone in (0, 1):
        recording.stamped(17, recording.pack("QIHH", MODULE_BASE, 64, 1, gone) + p.padded("bpf_prog_filter"))
        recording.sample(MODULE_BASE + 63, mode=KERNEL)
    assert Imported(world[0], tmp_path, recording.as_file()).leaves() == ["bpf_prog_filter", None]


def test_deferred_user_frames_join_their_samples(world, kernel, tmp_path):
    archive, program, _ = world
    recording = with_kernel(kernel)
    program.map(recording)
    for tid, cookie, function in ((1, 6, "main"), (1, 7, "outer"), (2, 7, "main"), (1, 7, "second")):
        address = kernel.symbols[function] + SLIDE
        recording.sample(address, mode=KERNEL, tid=PID + tid,
                         chain=[IN_KERNEL, address, p.USER_DEFERRED, cookie])
    recording.stamped(22, recording.words(7, 2, program.at("outer"), program.at(program.after_call)),
                      tid=PID + 1)
    samples = sorted(Imported(archive, tmp_path, recording.as_file()).samples(), key=lambda each: each.time)
    assert [[frame.function for frame in each.frames] for each in samples] == [
        ["main"], ["outer", "outer", "main"], ["main"], ["second", "outer", "main"]]
    assert [frame.addr for frame in samples[1].frames[1:]] == [program.symbols["outer"],
                                                               program.after_call - 1]


@pytest.mark.parametrize("chain_comes", [True, False])
def test_a_deferred_sample_in_user_mode_has_its_leaf_once(world, tmp_path, chain_comes):
    archive, program, _ = world
    recording = Recording()
    program.map(recording)
    recording.sample(program.at("outer"), chain=[p.USER_DEFERRED, 7])
    if chain_comes:
        recording.stamped(22, recording.words(7, 2, program.at("outer"), program.at(program.after_call)))
    assert Imported(archive, tmp_path, recording.as_file()).stacks() == [["outer", "main"][:1 + chain_comes]]


def test_an_off_cpu_sample_is_that_of_the_sleeper(world, tmp_path):
    archive, program, _ = world
    recording = Recording(Event("offcpu-time", fields=p.IP | p.TID | p.TIME | p.PERIOD | p.RAW, config=10))
    program.map(recording)
    raw = recording.pack("ii", PID, PID + 1) + recording.words(
        3 * 10**9, 3, IN_USER, program.at("outer"), program.at(program.after_call), 0) + bytes(4)
    recording.sample(TEXT, mode=KERNEL, pid=0, period=1, more={p.RAW: recording.pack("I", len(raw)) + raw})
    imported = Imported(archive, tmp_path, recording.as_file())
    (sample,) = imported.samples()
    assert (sample.pid, sample.tid, sample.weight) == (PID, PID + 1, 3 * 10**9)
    assert [frame.addr for frame in sample.frames] == [program.symbols["outer"], program.after_call - 1]
    assert imported.rows("SELECT unit FROM events") == [("nanoseconds",)]


def test_simpleperf_has_moved_its_callers_and_names_no_kernel_symbol(world, kernel, tmp_path):
    archive, program, _ = world
    recording = Recording()
    recording.more_features[129] = b"simpleperf_version\x001\0"
    recording.kernel_mmap("[kernel.kallsyms]", TEXT + SLIDE, 0x100000)
    recording.list_id("[kernel.kallsyms]", kernel.id, mode=KERNEL)
    program.map(recording)
    inside = [kernel.symbols["outer"], kernel.after_call - 1]
    outside = [program.symbols["outer"], program.after_call - 1]
    recording.sample(inside[0] + SLIDE, mode=KERNEL, chain=[
        IN_KERNEL, *(address + SLIDE for address in inside), IN_USER, IN_USER, *map(program.at, outside)])
    imported = Imported(archive, tmp_path, recording.as_file())
    assert [frame.addr % 2**64 for frame in imported.samples()[0].frames] == inside + outside
    assert "warning" not in imported.messages


@pytest.mark.parametrize("writer", ["pprof", "perfetto"])
@pytest.mark.parametrize("symbol, skew, known", [("_text", 0, True), ("outer", 0, True), ("", 0, True),
                                                 ("", 0x1000, False)])
def test_kernel_addresses_of_other_formats(world, kernel, tmp_path, writer, symbol, skew, known):
    start, name = kernel.symbols[symbol or "_text"] + SLIDE - skew, f"[kernel.kallsyms]{symbol}"
    address, path = kernel.marks[3][0] + SLIDE, tmp_path / "recording"
    if writer == "pprof":
        mapping = (start, start + 0x100000, 0, name, kernel.id.hex())
        path.write_bytes(pprof([([(1, address)], [1, 1])], [mapping]))
    else:
        start, address = start - 2**64, address - 2**64
        perfetto_export(path, [(kernel.id.hex(), start, 0, start, start + 0x100000, 0, "/" + name)],
                        [(1, None, 0, [("", 0, address)])])
    imported = Imported(world[0], tmp_path, path)
    ((frame,),) = [sample.frames for sample in imported.samples()]
    assert (frame.module, frame.addr) == ("[kernel.kallsyms]", kernel.marks[3][0] - 2**64 if known else None)
    assert ("at which symbol" in imported.messages) != known


def generated(*addresses, pid=PID):
    recording = Recording()
    recording.mmap("//anon", 0x1000, 0x1000, 0x1000, pid=pid)
    for address in addresses:
        recording.sample(address, pid=pid)
    return recording


def test_jit_maps_as_runtimes_write_them(world, tmp_path):
    (tmp_path / f"perf-{PID}.map").write_bytes(
        b"1000 100 old\n0x0000000000001040 0x10 void A::b(int, char) [x]\r\n\nnonsense\n1200 0 empty\n"
        b"5000 10 unmapped\n1300\t10\tlast; 'one'")
    (tmp_path / f"perf-{PID + 1}.map").write_text("1000 10 the child's\n")
    recording = generated(0x103f, 0x1040, 0x1050, 0x1100, 0x1200, 0x5000, 0x130f)
    recording.fork(PID + 1)
    recording.sample(0x1000, 0x1050, pid=PID + 1)
    imported = Imported(world[0], tmp_path, recording.as_file(), "--jit-dir", tmp_path)
    assert imported.stacks() == [["old"], ["void A::b(int, char) [x]"], ["old"], [None], [None], [None],
                                 ["last; 'one'"], ["the child's", "void A::b(int, char) [x]"]]
    assert "START SIZE NAME': 1" in imported.messages and "missing" not in imported.messages


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_jit_maps_as_editors_save_them(world, tmp_path, end, encoding):
    names = [f"é\U0001f600 {number}" for number in range(2000)]
    lines = [f"{0x1000 + number:x} 1 {name}" for number, name in enumerate(names)]
    lines.insert(1000, "9000 1 " + "long" * 50_000)
    (tmp_path / f"perf-{PID}.map").write_bytes(end.join(lines).encode(encoding))
    recording = generated(*range(0x1000, 0x1000 + len(names)))
    imported = Imported(world[0], tmp_path, recording.as_file(), "--jit-dir", tmp_path)
    assert imported.leaves() == names and "START SIZE NAME" not in imported.messages


def test_a_jit_map_in_tmp_needs_the_users_word_if_the_recording_is_from_elsewhere(world, tmp_path):
    pid = 2 * PID + os.getpid()
    data, shared = generated(0x1000, pid=pid).as_file(), Path(f"/tmp/perf-{pid}.map")
    try:
        shared.write_text("1000 10 shared\n")
        for options in (), ("--jit-dir", tmp_path):
            imported = Imported(world[0], tmp_path, data, *options)
            assert imported.leaves() == [None] and "give --jit-dir /tmp" in imported.messages
        for options in ("--jit-dir", "/tmp"), ("--trust-paths",):
            assert Imported(world[0], tmp_path, data, *options).leaves() == ["shared"]
        (tmp_path / shared.name).write_text("1000 10 named\n")
        assert Imported(world[0], tmp_path, data, "--jit-dir", tmp_path).leaves() == ["named"]
    finally:
        shared.unlink()


def test_a_jit_map_must_be_a_regular_file(world, tmp_path):
    os.mkfifo(tmp_path / f"perf-{PID}.map")
    imported = Imported(world[0], tmp_path, generated(0x1000).as_file(), "--jit-dir", tmp_path, timeout=60)
    assert imported.leaves() == [None] and "not a regular file" in imported.messages
