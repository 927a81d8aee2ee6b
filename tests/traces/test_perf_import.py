"""What `import` and `report` promise, on composed recordings whose counts are known."""

import gzip
import json
import shlex
import shutil
import struct
import time
from datetime import datetime

import pytest
import xxhash

from support.perf import BASE, Event, Imported, Program, Recording, two_programs
from support.common import line_of, symlite

FAR, ABSENT = BASE + 0x100000, bytes(range(1, 21))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return two_programs(tmp_path_factory.mktemp("programs"))


def without_id(program, path):
    recording = Recording()
    program.map(recording, with_id=False, path=path)
    recording.sample(program.at("outer"))
    return recording.as_file()


def mixed(program):
    """Ten samples of 1,000 ns: 4 in inlined code, 2 in outer, 3 in a missing build, 1 in no mapping."""
    recording = Recording()
    program.map(recording)
    recording.mmap("/lib/absent.so", FAR, 4096, id=ABSENT)
    recording.mmap("/lib/idle.so", FAR + 4096, 4096, id=ABSENT[::-1])
    for address, count in ((program.at(program.marks[5][0]), 4), (program.at(program.marks[3][0]), 2),
                           (FAR, 3), (0x10, 1)):
        for _ in range(count):
            recording.sample(address, program.at(program.after_call))
    return recording.as_file()


def test_a_path_is_a_match_only_if_it_is_trusted(world, tmp_path):
    archive, program, _ = world
    data = without_id(program, program.path)
    assert Imported(archive, tmp_path, data).rows("SELECT build_id FROM modules") == [(None,)]
    imported = Imported(archive, tmp_path, data, "--trust-paths")
    assert imported.leaves() == ["outer"]
    assert imported.rows("SELECT build_id, matched_by FROM modules") == [(program.id.hex(), "path")]


def test_a_trusted_path_yields_to_the_architecture_and_to_the_segments(world, tmp_path):
    archive, program, _ = world
    foreign, moved = Recording(arch="aarch64"), Recording()
    program.map(foreign, with_id=False)
    moved.mmap(program.path, BASE, 0x1000, 0x40000)
    for recording in foreign, moved:
        recording.sample(program.at("outer"))
        imported = Imported(archive, tmp_path, recording.as_file(), "--trust-paths")
        assert imported.rows("SELECT build_id FROM modules") == [(None,)]


def test_the_same_name_in_another_directory_is_no_match(world, tmp_path):
    imported = Imported(world[0], tmp_path, without_id(world[1], "/opt/prog"), "--trust-paths")
    assert imported.leaves() == [None]
    assert "/opt/prog" in imported.messages and "--module" in imported.messages


@pytest.mark.parametrize("path", ["/opt/app", "opt/app", "app"])
def test_module_names_the_build(world, tmp_path, path):
    archive, program, _ = world
    for build in (program.id.hex()[:10], "prog"):
        imported = Imported(archive, tmp_path, without_id(program, "/opt/app"), "--module", f"{path}={build}")
        assert imported.leaves() == ["outer"]


def test_module_does_not_overrule_a_recorded_id(world, tmp_path):
    imported = Imported(world[0], tmp_path, mixed(world[1]), "--module", "absent.so=prog",
                        "--module", "no=prog")
    assert imported.leaves().count(None) == 4
    assert "not applied to /lib/absent.so" in imported.messages and "--module no:" in imported.messages


@pytest.mark.parametrize("options", [(), ("--trust-paths",)])
def test_the_candidates_of_a_path_come_with_their_flags_newest_first(world, tmp_path, options):
    first, second = Program(tmp_path / "first"), world[2]
    archive, path = tmp_path / "symbols.db", tmp_path / "it's an app"
    for program, label in ((first, "monday"), (second, "tuesday")):
        symlite("ingest", "--label", label, archive, shutil.copy(program.path, path))
    recording = Recording()
    second.map(recording, with_id=False, path=path)
    first.map(recording, FAR)
    recording.sample(second.at("outer"), first.at(first.after_call, FAR))
    unknown = Imported(archive, tmp_path, recording.as_file(), "--json", *options)
    assert unknown.stacks() == [[None, "main"]]
    assert json.loads(unknown.output)[0]["missing"][0]["candidates"] == [second.id.hex(), first.id.hex()]
    lines = [shlex.split(line) for line in unknown.messages.splitlines() if line.startswith("  --")]
    assert [(line[:2], line[4]) for line in lines] == [
        (["--module", f"{path}={second.id.hex()}"], "tuesday"),
        (["--module", f"{path}={first.id.hex()}"], "monday")]
    assert abs(datetime.fromisoformat(" ".join(lines[0][2:4]) + "Z").timestamp() - time.time()) < 3600
    assert Imported(archive, tmp_path, recording.as_file(), *lines[0][:2]).stacks() == [["outer", "main"]]


def test_the_summary_gives_the_unresolved_share_and_the_missing_builds(world, tmp_path):
    imported = Imported(world[0], tmp_path, mixed(world[1]), "--json")
    assert "10 samples, 40.00% unresolved" in imported.messages
    assert f"{ABSENT.hex()} /lib/absent.so (3 samples)" in imported.messages
    [summary] = json.loads(imported.output)
    assert (summary["format"], summary["hits"], summary["unresolved"]) == ("perf", 10, 4)
    assert summary["missing"] == [{"path": "/lib/absent.so", "build_id": ABSENT.hex(), "hits": 3}]


def test_top_folded_and_the_views_agree_and_keep_unknown_code(world, tmp_path):
    archive, program, _ = world
    imported = Imported(archive, tmp_path, mixed(program))
    here = str(program.path)
    expected = {("local_step", here, 4, 4), ("second", here, 0, 4), ("outer", here, 2, 2),
                ("main", here, 0, 10), ("[unknown]", "/lib/absent.so", 3, 3), ("[unknown]", None, 1, 1)}
    for costs in ("self_hits, total_hits", "self_time / 1000, total_time / 1000"):
        assert set(imported.rows(f"SELECT function, module, {costs} FROM function_costs")) == expected
    assert sorted(imported.rows("SELECT hits, time FROM address_costs")) == [
        (hits, 1000 * hits) for hits in (1, 2, 3, 4)]
    for source in (imported.path, imported.recording):
        top = json.loads(symlite("report", "--format", "top", "--json", archive, source).stdout)
        assert {(row["function"], row["module"], row["self_hits"], row["total_hits"])
                for row in top} == expected
        assert all(row["total_weight"] == 1000 * row["total_hits"] for row in top)
        lines = json.loads(symlite("report", "--by", "line", "--json", archive, source).stdout)
        assert (lines[0]["line"], lines[0]["self_hits"]) == (line_of("chain/second.c", "0x5eed0005"), 4)
        folded = dict(line.rsplit(" ", 1) for line in
                      symlite("report", "--format", "folded", archive, source).stdout.splitlines())
        assert (folded.pop("main;second;local_step"), folded.pop("main;outer")) == ("4", "2")
        assert sum(map(int, folded.values())) == 4 and all(stack.startswith("main;[") for stack in folded)


def test_recursion_counts_once_in_a_total(world, tmp_path):
    archive, program, _ = world
    recording = Recording()
    program.map(recording)
    recording.sample(program.at("main"), *[program.at(program.after_call)] * 3)
    imported = Imported(archive, tmp_path, recording.as_file())
    assert imported.rows("SELECT function, self_hits, total_hits FROM function_costs") == [("main", 1, 1)]
    [row] = json.loads(symlite("report", "--json", archive, imported.path).stdout)
    assert (row["self_hits"], row["total_hits"]) == (1, 1)


def test_a_build_that_is_ingested_after_the_import(world, tmp_path):
    _, program, other = world
    archive = tmp_path / "symbols.db"
    symlite("ingest", archive, other.path)
    imported = Imported(archive, tmp_path, mixed(program))
    assert "100.00% unresolved" in imported.messages
    symlite("ingest", archive, program.path)
    folded = symlite("report", "--format", "folded", archive, imported.path).stdout
    assert "main;second;local_step 4\n" in folded
    assert imported.rows("SELECT total_hits FROM function_costs WHERE function = 'main'") == [(10,)]


def test_a_report_is_of_one_event(world, tmp_path):
    archive, program, _ = world
    fields = Event().fields | 1 << 16
    recording = Recording(Event("quiet", 1, fields), Event("ticks", 2, fields),
                          Event("faults", 3, fields, config=2))
    program.map(recording)
    recording.sample(program.at("main"), event=2)
    recording.sample(program.at(program.marks[3][0]), event=1)
    folded = ("report", "--format", "folded", archive, Imported(archive, tmp_path, recording.as_file()).path)
    assert symlite(*folded).stdout == "outer 1\n"
    assert symlite(*folded, "--event", "faults").stdout == "main 1\n"
    assert "ticks" in symlite(*folded, "--event", "other", status=1).stderr


def test_a_recording_is_counted_once_under_any_name_and_another_adds(world, tmp_path):
    archive, program, other = world
    data = mixed(program)
    imported = Imported(archive, tmp_path, data)
    (tmp_path / "link").symlink_to(shutil.copy(imported.recording, tmp_path / "copy"))
    (tmp_path / "packed").write_bytes(gzip.compress(data))
    for recording in imported.recording, tmp_path / "link", tmp_path / "packed", "-":
        done = symlite("import", archive, imported.path, recording, input=data, text=False)
        assert b"replaces its earlier import" in done.stderr
        assert imported.rows("SELECT count(*), (SELECT sum(hits) FROM samples) FROM recordings") == [(1, 10)]
    assert imported.rows("SELECT digest FROM recordings") == [(xxhash.xxh3_128_hexdigest(data),)]
    symlite("import", archive, imported.path, "-", input=mixed(other), text=False)
    assert imported.rows("SELECT sum(hits) FROM samples") == [(20,)]


def test_a_whole_recording_replaces_its_own_beginning(world, tmp_path):
    archive, program, _ = world
    data = mixed(program)
    start, size = struct.unpack_from("<QQ", data, 40)
    imported = Imported(archive, tmp_path, data[:start + size - 100])
    assert imported.rows("SELECT complete, (SELECT sum(hits) FROM samples) FROM recordings") == [(0, 8)]
    (tmp_path / "whole").write_bytes(data)
    symlite("import", archive, imported.path, tmp_path / "whole")
    assert imported.rows("SELECT complete, (SELECT sum(hits) FROM samples) FROM recordings") == [(1, 10)]
