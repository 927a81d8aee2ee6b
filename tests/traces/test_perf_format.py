"""Composed recordings: the forms of perf.data that this machine's perf does not write, and damaged ones."""

import pytest
from hypothesis import given, strategies as st

from support import perf as p
from support.perf import PID, Event, Imported, Recording, two_programs
from support.common import SANITIZED, SYMLITE, run, symlite

EVERY_FIELD = (1 << 17) - 1


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return two_programs(tmp_path_factory.mktemp("programs"))


def simple(program, *events, **options):
    """Three samples in outer, which main has called."""
    recording = Recording(*events, **options)
    recording.comm("prog", is_exec=True)
    program.map(recording)
    for _ in range(3):
        recording.sample(program.at("outer"), program.at(program.after_call))
    return recording


def perf_script(recording, fields):
    listing = run("perf", "script", "-i", recording, "--no-inline", "-F", fields,
                  env={"PATH": "/usr/bin", "HOME": str(recording.parent)}).stdout
    return [sample.split() for sample in listing.split("\n\n") if sample.strip()]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("form", ["as_file", "as_pipe"])
@pytest.mark.parametrize("compression", [None, 81, 83])
def test_forms(world, tmp_path, order, form, compression):
    archive, program, _ = world
    recording = simple(program, Event("ticks"), order=order)
    if compression:
        recording.compress(compression, piece=21)
    imported = Imported(archive, tmp_path, getattr(recording, form)())
    assert imported.stacks() == [["outer", "main"]] * 3
    assert [sample[:7] for sample in imported.samples()] == [
        ("ticks", PID, PID, "prog", time, None, 1000) for time in (1030, 1040, 1050)]
    assert "warning" not in imported.messages


@pytest.mark.parametrize("order", "<>")
def test_perf_itself_reads_what_is_composed(world, tmp_path, order):
    _, program, _ = world
    recording = Recording(Event("ticks"), order=order)
    recording.comm("prog")
    program.map(recording, with_id=False)
    recording.sample(program.at("outer"), program.at(program.after_call), period=7)
    (tmp_path / "composed").write_bytes(recording.as_file())
    [words] = perf_script(tmp_path / "composed", "comm,tid,period,event,ip,sym")
    assert words[:4] + words[5::2] == ["prog", str(PID), "7", "ticks:", "outer", "main"]


def test_feature_bits_of_a_32_bit_big_endian_machine(world, tmp_path):
    data = simple(world[1], Event("ticks"), order=">").as_file()
    data = data[:72] + data[76:80] + data[72:76] + data[80:]
    assert Imported(world[0], tmp_path, data).rows("SELECT name FROM events") == [("ticks",)]


def test_compressed_records_that_inflate_to_many_buffers(world, tmp_path):
    recording = simple(world[1])
    recording.records += recording.records[-1:] * 20_000
    recording.compress(piece=60_000)
    imported = Imported(world[0], tmp_path, recording.as_file())
    assert imported.rows("SELECT count(*), count(DISTINCT stack_id) FROM samples") == [(20_003, 1)]


@given(fields=st.integers(0, EVERY_FIELD), order=st.sampled_from("<>"), second=st.integers(0, EVERY_FIELD))
def test_any_fields_in_two_events(world, tmp_path_factory, fields, order, second):
    archive, program, _ = world
    needed = p.IDENTIFIER | p.IP | p.TID
    events = [Event(name, id, bits | needed, read_format=3, branch_type=1 << 17, registers=0b1011)
              for name, id, bits in (("one", 11, fields), ("two", 22, second))]
    recording = Recording(*events, order=order)
    program.map(recording, event=1, time=0)
    more = {p.READ: recording.words(1, 2, 3), p.RAW: recording.pack("I", 12) + bytes(12),
            p.BRANCH_STACK: recording.words(1, 0, 1, 2, 3), p.REGS_USER: recording.words(2, 7, 8, 9),
            p.STACK_USER: recording.words(16, 1, 2, 8)}
    for event in (0, 1):
        recording.sample(program.at("outer"), program.at(program.after_call), event=event, period=5, time=99,
                         tid=PID + 1, more=more)
    samples = Imported(archive, tmp_path_factory.mktemp("fields"), recording.as_file()).samples()
    assert {each.event: (each.tid, each.time, each.cpu, each.weight,
                         [frame.function for frame in each.frames]) for each in samples} == {
        event.name: (PID + 1, 99 if event.fields & p.TIME else None, 3 if event.fields & p.CPU else None,
                     5 if event.fields & p.PERIOD else 1000,
                     ["outer", "main"][:2 if event.fields & p.CALLCHAIN else 1]) for event in events}


def test_a_sample_too_short_for_its_stack_is_damaged(world, tmp_path):
    recording = Recording(Event(fields=p.USUAL | p.REGS_USER | p.STACK_USER, registers=0b11))
    recording.sample(1, more={p.REGS_USER: recording.words(2, 7, 8), p.STACK_USER: recording.words(16, 1, 2)})
    assert "type 9 at byte 256 is damaged" in Imported(world[0], tmp_path, recording.as_file(),
                                                       status=1).messages


def test_events_by_plain_ids_twins_and_strays(world, tmp_path):
    fields = p.USUAL | p.ADDR | p.ID | p.STREAM_ID | p.CPU
    recording = Recording(Event("same", 5, fields), Event("same", 6, fields), Event("lost", 7, fields))
    world[1].map(recording, event=1)
    for event in (1, 0, 2, 1):
        recording.sample(world[1].at("outer"), event=event)
    recording.events = recording.events[:2]
    imported = Imported(world[0], tmp_path, recording.as_file())
    assert [sample.event for sample in imported.samples()] == ["same#2", "same", "same#2"]
    assert imported.leaves() == ["outer"] * 3
    assert "does not describe are left out: 1" in imported.messages


def test_a_group_gives_each_counter_its_gain(world, tmp_path):
    fields, with_ids_and_time = p.USUAL | p.ID | p.READ, 8 | 4 | 1
    recording = Recording(Event("lead", 5, fields, read_format=with_ids_and_time),
                          Event("member", 6, fields, config=2, read_format=with_ids_and_time))
    for lead, member in ((100, 3), (250, 3), (300, 10)):
        recording.sample(1, more={p.READ: recording.words(2, 999, lead, 5, member, 6)})
    samples = Imported(world[0], tmp_path, recording.as_file()).samples()
    assert [(each.event, each.weight) for each in samples] == [
        ("lead", 100), ("member", 3), ("lead", 150), ("lead", 50), ("member", 7)]


def test_a_later_round_can_bring_an_earlier_mapping(world, tmp_path):
    archive, first, second = world
    recording = Recording()
    first.map(recording, time=10)
    recording.end_round()
    recording.sample(second.at("other"), time=50)
    recording.sample(first.at("outer"), time=20)
    recording.end_round()
    second.map(recording, time=40)
    recording.sample(first.at("second"), time=30)
    recording.end_round()
    assert Imported(archive, tmp_path, recording.as_pipe()).leaves() == ["outer", "second", "other"]


def test_without_rounds_memory_is_bounded_and_no_sample_is_lost(world, tmp_path):
    """800 MB of records, as zstd frames that follow each other."""
    recording = Recording(Event(fields=p.USUAL | p.RAW))
    for _ in range(10):
        recording.sample(1, more={p.RAW: recording.pack("I", 63_996) + bytes(63_996)})
    recording.compress(piece=60_000)
    recording.records *= 1250
    (tmp_path / "large").write_bytes(recording.as_pipe())
    done = run("/usr/bin/time", "-f", "%M", SYMLITE, "import", world[0], tmp_path / "t.db",
               tmp_path / "large")
    assert "12500 samples" in done.stderr
    assert SANITIZED or int(done.stderr.split()[-1]) < 300_000


def test_losses_are_counted_once(world, tmp_path):
    recording = simple(world[1])
    recording.stamped(2, recording.words(1, 30))
    recording.stamped(2, recording.words(1, 12))
    recording.stamped(13, recording.words(5))
    recording.stamped(13, recording.words(42), time=0)  # perf's own total of the first two
    imported = Imported(world[0], tmp_path, recording.as_file())
    assert imported.rows("SELECT lost FROM recordings") == [(47,)]
    assert "lost 47" in imported.messages


def test_payloads_and_unknown_records_are_passed_over(world, tmp_path):
    recording = simple(world[1])
    recording.records[2:2] = [recording.record(66, recording.pack("II", 13, 0)) + b"\xff" * 16,
                              recording.record(71, recording.words(24, 0, 0, 0, 0)) + b"\xff" * 24,
                              recording.record(63, b"later"), recording.record(200, b"later")]
    imported = Imported(world[0], tmp_path, recording.as_pipe())
    assert imported.leaves() == ["outer"] * 3
    assert "hardware trace is not decoded" in imported.messages


def test_a_cut_anywhere(world, tmp_path):
    recording = simple(world[1], Event("ticks"))
    data, start = recording.as_file(), 256
    ends = [start + len(b"".join(recording.records[:count])) for count in (3, 4, 5)]
    for size in [*range(8, len(data), 29), start, *ends, len(data) - 1]:
        imported = Imported(world[0], tmp_path, data[:size], status=int(size < start))
        if size < start:
            assert f"{imported.recording}: it ends within its header" in imported.messages
        else:
            assert "cut short" in imported.messages
            assert imported.rows("SELECT count(*) FROM samples") == [(sum(end <= size for end in ends),)]
            assert imported.rows("SELECT name, unit FROM events") == [("cpu-clock", "nanoseconds")]


def test_a_cut_within_compressed_records(world, tmp_path):
    recording = simple(world[1])
    recording.records[-1] = recording.records[-1][:-8]
    recording.compress()
    imported = Imported(world[0], tmp_path, recording.as_pipe())
    assert imported.leaves() == ["outer"] * 2 and "cut short" in imported.messages


def test_a_directory_whose_parts_are_missing(world, tmp_path):
    recording = simple(world[1])
    features = {**recording.features(), 24: recording.words(1)}
    recording.features = lambda: features
    assert "are not beside it" in Imported(world[0], tmp_path, recording.as_file(), status=1).messages


@pytest.mark.parametrize("bad, cause", [
    (b"\x09\0\0\0\0\0\x04\0", "type 9 at byte"),
    (b"\x09\0\0\0\0\0\xff\xff", "type 9 at byte"),
    (b"\x0a\0\0\0\0\0\x10\0" + bytes(8), "type 10 at byte"),
    (b"\x51\0\0\0\0\0\x18\0" + b"not zstd at all!", "the compressed record at byte"),
])
def test_damage_is_an_error_and_what_was_stored_stays(world, tmp_path, bad, cause):
    recording = simple(world[1])
    imported = Imported(world[0], tmp_path, recording.as_file())
    recording.records.append(bad)
    (tmp_path / "bad").write_bytes(recording.as_file())
    done = symlite("import", world[0], imported.path, tmp_path / "bad", status=1)
    assert f"{tmp_path / 'bad'}: " in done.stderr and cause in done.stderr
    assert imported.leaves() == ["outer"] * 3
