"""First inputs for the pprof and Perfetto targets."""

import gzip
from pathlib import Path

from support.profiles import gperftools, perfetto_export, pprof

PROGRAM, LIBRARY = (0x401000, 0x409000, 0x1000), (0x7f001000, 0x7f002000, 0x1000)


def pprof_seeds():
    mappings = [(*PROGRAM, "/bin/program", ""), (*LIBRARY, "/lib/known.so", "5fed"),
                (*LIBRARY, "/lib/missing.so", "5eed"), (0, 2**64 - 1, 0, "", "")]
    stacks = [[(1, 0x401010), (2, 0x7f001020, "inner", "outer")],
              [(3, 0x7f001030, "inner", "outer"), (4, 0x50), (0, 0, "named")], []]
    cpu = pprof([(places, [2, 500]) for places in stacks], mappings)
    yield "cpu", cpu
    yield "gzip", gzip.compress(cpu, mtime=0)
    types = [("objects", "count"), ("space", "bytes"), ("delay", "seconds"), ("errors", "count")]
    yield "heap", pprof([([(0, 0x1010)], [1, 2, 3, -4])], types=types, default="space")
    lines = ["00401000-00409000 r-xp 00001000 08:01 7 /bin/program (deleted)",
             "7f001000-7f002000 r-xp 00001000 08:01 8 /lib/known.so.1"]
    for word in "<Q", ">I":
        yield f"gperftools-{word[1]}", gperftools([(3, [0x401010, 0x7f001020]), (1, [5])], lines, word)


def perfetto_seeds():
    mappings = [("5fed", 0x1000, 0, *LIBRARY[:2], 0, "/lib/known.so"), ("", 0, 0, 0, 0, 0, "/kernel"),
                ("5eed", 0x3000, 0x2000, *LIBRARY[:2], 0x1000, "/missing.apk")]
    places = [("schedule", 1, 0), ("", 0, 0x1010), ("f", 2, 0x2020), (None, None, 1)]
    samples = [(n, 1, 0, places[n:]) for n in range(5)]
    yield "plain", perfetto_export(Path("plain.export"), mappings, samples).read_bytes()
    yield "full", perfetto_export(Path("full.export"), mappings, samples, """
        CREATE TABLE thread AS SELECT 1 AS utid, 2 AS tid, 'name' AS name, 3 AS upid;
        CREATE TABLE process AS SELECT 3 AS upid, 4 AS pid;
        CREATE TABLE metadata AS SELECT 'trace_type' AS name, 'perf' AS str_value;
        ALTER TABLE __intrinsic_perf_sample ADD perf_session_id DEFAULT 1;
        CREATE TABLE perf_counter_track AS SELECT 1 AS perf_session_id, 'cycles' AS name, 1 AS is_timebase;
        CREATE TABLE heap_profile_allocation AS SELECT 1 AS ts, 2 AS callsite_id, 3 AS count, 4 AS size;
        """).read_bytes()
