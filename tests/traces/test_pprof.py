"""Importing pprof and gperftools profiles: real ones, with the binaries deleted, and composed ones."""

import gzip
import os
import re
from collections import Counter

import pytest

from support.profiles import (LINKERS, LOAD_ADDRESS, WAYS, assert_ways, build_busy, busy_pprof, folded,
                              go_pprof, gperftools, imported, mapping_of, message, pprof, query,
                              return_addresses, stack, stored_stacks, symbolized)
from support.common import builds, copy_fixture, frame, run, symlite

COUNTS = {"left": 5, "right": 3, "descend": 2}
EVERYTHING = (0, 2**64 - 1, 0)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """By linker. Beside each archive are gperftools' cpu.prof, and pprof's cpu.pb.gz made from it."""
    built = {}
    for linker in LINKERS:
        directory = tmp_path_factory.mktemp(linker)
        built[linker] = busy = build_busy(directory, linker)
        run(busy.path, env={**os.environ, "LD_PRELOAD": "libprofiler.so", "CPUPROFILE_FREQUENCY": "1000",
                            "CPUPROFILE": str(directory / "cpu.prof")})
        busy.path.unlink()
        go_pprof("-symbolize=none", "-proto", "-output", directory / "cpu.pb.gz", directory / "cpu.prof")
    return built


@pytest.fixture
def busy(programs):
    return programs["lld"]


@pytest.fixture
def save(tmp_path):
    def write(data):
        (tmp_path / "profile").write_bytes(data)
        return tmp_path / "profile"
    return write


def pprof_totals(profile):
    """The first two values of all samples, as pprof reads them."""
    rows = re.findall(r"^ +(\d+) +(\d+): ", go_pprof("-symbolize=none", "-raw", profile), re.M)
    return sum(int(hits) for hits, _ in rows), sum(int(time) for _, time in rows)


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("name", ["cpu.prof", "cpu.pb.gz"])
def test_gperftools_callers_are_moved_into_the_call_once(programs, linker, name):
    busy = programs[linker]
    database, _ = imported(busy.archive, busy.archive.with_name(name), "--trust-paths")
    assert query(database, "SELECT name, unit FROM events") == [("cpu", "nanoseconds")]
    assert query(database, "SELECT sum(hits), sum(weight) FROM samples") == [
        pprof_totals(busy.archive.with_name("cpu.pb.gz"))]
    seen = set()
    for places in stored_stacks(database):
        ours = [place for place in places if place[0] == busy.id]
        if ours and ours[0] == places[0] and symbolized(busy.archive, ours[:1])[0][0] == "churn":
            callers = [address for _, address in ours[1:-1]]  # without _start
            [way] = [way for way in WAYS if callers == stack(busy, way)[1:]]
            assert symbolized(busy.archive, ours[1:-1]) == WAYS[way][1]
            seen.add(way)
    assert seen == set(WAYS)


def test_the_calls_end_their_lines(busy):
    """So a return address that was not moved shows."""
    for way in "left", "right":
        unmoved = [(busy.id, address) for address in stack(busy, way, back=0)[1:2]]
        assert symbolized(busy.archive, unmoved)[0] not in WAYS[way][1]


@pytest.mark.parametrize("name", ["cpu.prof", "cpu.pb.gz"])
def test_exe_names_a_program_that_was_ingested_from_elsewhere(busy, tmp_path, name):
    data = busy.archive.with_name(name).read_bytes()
    data = gzip.decompress(data) if name.endswith("gz") else data
    moved = tmp_path / "moved"
    moved.write_bytes(data.replace(os.fsencode(busy.path), b"/" + b"x" * (len(os.fsencode(busy.path)) - 1)))
    assert not any("churn" in names for names in folded(busy.archive, moved))
    assert any(names.endswith("main;right;helper;spin;churn")
               for names in folded(busy.archive, moved, "--exe=busy"))


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    directory = copy_fixture("pprof", tmp_path_factory.mktemp("go"))
    run("go", "build", "-o", "busy", "busy.go", cwd=directory,
        env={**os.environ, "GOCACHE": str(directory / "cache"), "GO111MODULE": "off", "GOFLAGS": ""})
    run(directory / "busy", cwd=directory)
    symlite("ingest", directory / "symbols.db", directory / "busy")
    listing = "".join(run("objdump", "--no-show-raw-insn", f"--disassemble=main.{name}",
                          directory / "busy").stdout for name in ("main", "work"))
    (directory / "busy").unlink()
    return directory, return_addresses(listing)


def pprof_traces(profile):
    """Hits by folded stack, as pprof has them."""
    found = Counter()
    text = go_pprof("-symbolize=none", "-sample_index=0", "-traces", profile)
    for block in re.split(r"-+\+-+\n", text)[1:-1]:
        hits, names = block.split(maxsplit=1)
        found[";".join(line.strip().removesuffix(" (inline)")
                       for line in reversed(names.splitlines()))] += int(hits)
    return found


def test_go_has_moved_its_callers(go):
    directory, returns = go
    archive = directory / "symbols.db"
    build = builds(archive)[0]["build_id"]
    database, _ = imported(archive, directory / "cpu.pb.gz")
    assert query(database, "SELECT sum(hits), sum(weight) FROM samples") == [
        pprof_totals(directory / "cpu.pb.gz")]
    callers = ((build, returns["main.work", "main.spin"] - 1), (build, returns["main.main", "main.work"] - 1))
    assert stored_stacks(database).most_common(1)[0][0][1:3] == callers
    assert symbolized(archive, callers) == tuple(
        frame(f"main.{name}", "pprof/busy.go", f"from {name}") for name in ("helper", "work", "main"))


def test_names_and_inlined_frames_of_the_profile_stand_in_for_a_missing_build(go, busy):
    profile = go[0] / "cpu.pb.gz"
    stacks = folded(busy.archive, profile)
    assert stacks == pprof_traces(profile)
    assert any("main.main;main.work;main.helper;main.spin" in names for names in stacks)


def test_go_heap_profile(go):
    database, _ = imported(go[0] / "symbols.db", go[0] / "heap.pb.gz")
    assert query(database, "SELECT e.name, unit, sum(hits), sum(weight) FROM samples AS s"
                           " JOIN events AS e ON e.id = event_id JOIN stacks AS k ON k.id = stack_id"
                           " JOIN locations AS l ON l.id = location_id WHERE l.name = 'main.hoard'"
                           " GROUP BY e.id ORDER BY e.id") == [
        ("inuse_space", "bytes", 7, 7 * 4096), ("alloc_space", "bytes", 10, 10 * 4096)]


@pytest.mark.parametrize("types, default, expected", [
    ("samples/count", "", [("samples", None, 2, None)]),
    ("wall/milliseconds", "", [("wall", "nanoseconds", 1, 2000000)]),
    ("contentions/count delay/microseconds", "", [("delay", "nanoseconds", 2, 3000)]),
    ("reads/count writes/count", "", [("writes", None, 3, None), ("reads", None, 2, None)]),
    ("reads/count writes/count", "reads", [("reads", None, 2, None), ("writes", None, 3, None)]),
    ("cycles_sample/count cycles_event/count", "", [("cycles_event", "events", 2, 3)]),
    ("alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes", "alloc_objects",
     [("alloc_space", "bytes", 2, 3), ("inuse_space", "bytes", 4, 5)]),
])
def test_sample_types_become_events(busy, save, types, default, expected):
    types = [each.split("/") for each in types.split()]
    profile = save(pprof([([(0, 0, "f")], range(2, 2 + len(types)))], types=types, default=default))
    assert query(imported(busy.archive, profile)[0],
                 "SELECT name, unit, hits, weight FROM events AS e JOIN samples ON e.id = event_id"
                 " ORDER BY e.id") == expected


@pytest.mark.parametrize("linker", ["ld", "lld"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_build_id_decides_and_exe_does_not(programs, save, tmp_path, linker, pack):
    busy, other = programs[linker], programs["fixed"]
    symlite("merge", tmp_path / "both.db", busy.archive, other.archive)
    database, _ = imported(tmp_path / "both.db", save(pack(busy_pprof(busy, COUNTS))), f"--exe={other.id}")
    assert_ways(busy, database, COUNTS)
    assert query(database, "SELECT start_addr, end_addr, file_offset FROM mappings") == [mapping_of(busy)]


@pytest.mark.parametrize("mappings", [[], [(*EVERYTHING, "", "")], [(0, 0, 0, "", "")],
                                      [(0x400000, 0x403000, 0, "", "")]], ids=str)
def test_mappings_that_pprof_makes_up(programs, save, mappings):
    busy = programs["fixed"]
    profile = save(busy_pprof(busy, COUNTS, mappings, base=0, mapping=len(mappings)))
    assert_ways(busy, imported(busy.archive, profile, "--exe=busy")[0], COUNTS)
    assert sum(hits for names, hits in folded(busy.archive, profile).items() if "main" not in names) == 10


def test_addresses_that_no_mapping_explains_are_never_symbolized(busy, save):
    start, end, offset = mapping_of(busy)
    mappings = [(start, start + 1, offset, "/busy", busy.id), (*EVERYTHING, "", ""),
                (start, end, offset, "[kernel.kallsyms]_text", busy.id)]
    places = [(1, LOAD_ADDRESS + busy.marks[1]), (2, busy.marks[1]), (0, busy.marks[1]),
              (3, LOAD_ADDRESS + busy.marks[1])]
    profile = save(pprof([([place], [1, 1]) for place in places] + [([], [1, 1])], mappings))
    stacks = folded(busy.archive, profile, "--exe=busy")
    assert sum(stacks.values()) == 5 and all(names.startswith("[unknown]") for names in stacks)


def test_the_archive_comes_before_the_profiles_names(busy, save):
    profile = pprof([([(1, busy.marks[1], "old", "older")], [1, 1]), ([(1, 1, "only here")], [2, 2])],
                    [(*EVERYTHING, "/busy", busy.id)])
    assert folded(busy.archive, save(profile)) == {"spin;churn": 1, "only here": 2}


def test_a_build_may_come_after_the_import(programs, busy, save):
    database, messages = imported(programs["ld"].archive, save(busy_pprof(busy, {"left": 4})))
    assert busy.id in messages
    assert folded(busy.archive, database) == {"main;left;spin;churn": 4}


def test_negative_values_are_left_out_with_a_warning(busy, save):
    profile = save(pprof([([(0, 0, "f")], [2, 2]), ([(0, 0, "g")], [-1, -1])]))
    database, messages = imported(busy.archive, profile)
    assert "left out 1 negative" in messages and folded(busy.archive, database) == {"f": 2}


@pytest.mark.parametrize("word", ["<Q", ">Q", "<I", ">I"])
def test_gperftools_words_and_map_lines(busy, save, word):
    base = 0x56550000
    start, end, offset = mapping_of(busy, base)
    lines = ["build=something", "00001000-00002000 r-xp 00000000 08:01 7 /lib/libc.so.6",
             f"{start:08x}-{end:08x} r-xp {offset:08x} 08:01 8     /srv/my program (deleted)",
             "f7000000-f7001000 rwxp 00000000 00:00 0 "]
    stacks = [(hits, [base + address for address in stack(busy, way, back=0)])
              for way, hits in COUNTS.items()]
    for option in "--exe=busy", "--module=my program=busy":
        database, _ = imported(busy.archive, save(gperftools(stacks, lines, word)), option)
        assert_ways(busy, database, COUNTS)
    assert query(database, "SELECT sum(weight), complete FROM samples, recordings") == [(2500000, 1)]


@pytest.mark.parametrize("kind", ["pprof", "gzip", "gperftools"])
def test_a_file_cut_anywhere_gives_what_it_holds(programs, save, kind):
    busy = programs["fixed"]
    start, end, offset = mapping_of(busy, 0)
    whole = busy_pprof(busy, COUNTS, base=0)[:-2]
    if kind == "gzip":
        whole = gzip.compress(whole, 0)
    if kind == "gperftools":
        whole = gperftools([(hits, stack(busy, way, back=0)) for way, hits in COUNTS.items()],
                           [f"{start:x}-{end:x} r-xp {offset:x} 08:01 8 {busy.path}"])
    right = {address for way in COUNTS for address in stack(busy, way)}
    totals = []
    for size in [*range(30 if kind == "pprof" else 45, len(whole), 11), len(whole) - 1]:
        database, messages = imported(busy.archive, save(whole[:size]), "--exe=busy")
        assert "cut short" in messages and query(database, "SELECT complete FROM recordings") == [(0,)]
        assert {row[0] for row in query(database, "SELECT addr FROM locations")} <= right | {None}
        totals += query(database, "SELECT total(hits) FROM samples WHERE event_id = 1")[0]
    assert totals == sorted(totals) and totals[-1] == 10 and {5, 8} <= set(totals)


WHOLE = pprof([([(0, 0, "f")], [1, 1])])


@pytest.mark.parametrize("data, cause", [
    (WHOLE + message((2, message((1, 99), (2, 1), (2, 1)))), "location 99 is used but not defined"),
    (pprof([([(7, 1)], [1, 1])]), "mapping 7 is used but not defined"),
    (pprof([([], [1])]), "one value for each sample type"),
    (WHOLE + message((4, message((1, 3)))), "the same id"),
    (WHOLE + message((4, b"\x0a\x7f")), "cannot be decoded"),
    (WHOLE + b"\0\0", f"at byte {len(WHOLE)}: not a protobuf field"),
    (pprof([([], [2**62])], types=[("t", "seconds")]), "does not fit"),
    (pprof([([(0, 0, *"f" * 2000)] * 2000, [1, 1])]), "more frames than it has bytes"),
    (b"\nSome notes\n", "not a "),
    (message((1, message((8, 12345), (10, 1)))) * 3, "trace_processor"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_damage_is_a_clear_error(busy, save, tmp_path, data, cause):
    messages = symlite("import", busy.archive, tmp_path / "trace.db", save(data), status=1).stderr
    assert f"{tmp_path / 'profile'}: " in messages and cause in messages


def test_labels_are_kept_and_tell_threads(busy, tmp_path):
    places, path = [(0, 0, "work")], tmp_path / "labelled.pb"
    path.write_bytes(pprof([
        (places, [1, 10], ("route", "/a'; b"), ("bytes", 0, "bytes"), ("route", "again")),
        (places, [2, 20]),
        (places, [3, 30], ("pid", 7, ""), ("tid", 8, ""), ("thread_comm", "worker"),
         ("timestamp_ns", 99, ""))]))
    other = tmp_path / "other.pb"
    other.write_bytes(pprof([(places, [4, 40], ("route", "/c"))]))
    for recording in path, other, path:
        symlite("import", busy.archive, tmp_path / "trace.db", recording)
    assert query(tmp_path / "trace.db",
                 "SELECT hits, key, value, unit FROM sample_labels LEFT JOIN samples AS s"
                 " ON s.id = sample_id WHERE hits IS NOT 3 ORDER BY 1, 2, 3") == [
        (1, "bytes", 0, "bytes"), (1, "route", "/a'; b", None), (1, "route", "again", None),
        (4, "route", "/c", None)]
    assert query(tmp_path / "trace.db", "SELECT hits, timestamp, pid, tid, name FROM samples"
                                        " JOIN threads AS t ON t.id = thread_id") == [(3, 99, 7, 8, "worker")]


def test_a_profile_of_old_go_is_whole_without_a_map(programs, tmp_path):
    busy, path = programs["fixed"], tmp_path / "cpu.prof"
    path.write_bytes(gperftools([(3, stack(busy, "left", back=0))], []))
    database, messages = imported(busy.archive, path, "--exe", busy.id)
    assert "cut short" not in messages and query(database, "SELECT complete FROM recordings") == [(1,)]
    assert_ways(busy, database, {"left": 3})
