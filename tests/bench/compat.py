"""Time `perf report --sort srcline` on a C++ program with the drop-in and with GNU addr2line.
Exits with 1 if the target is missed."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from . import process, report, table
from .fleet import verdict
from .measure import PATIENCE
from .traces import Chains


def rows(build: Path, scratch: Path, samples: int, repeats: int, limit: float) -> Iterator[str]:
    drop_in = build / "compat"
    if not (drop_in / "addr2line").exists():
        raise process.Failed(f"{drop_in}/addr2line is not built")
    recording = Chains(build, scratch / "recording", repeats, limit).record("perf.data", samples)
    output, cache, gnu = scratch / "output", scratch / "cache", scratch / "gnu"
    gnu.mkdir()
    (gnu / "addr2line").symlink_to("/usr/bin/addr2line")

    def perf_report(tools: Path, key: str = "srcline", prefix: process.Command = ()) -> process.Run:
        command: process.Command = [
            *prefix, "env", f"HOME={scratch}", f"XDG_CACHE_HOME={cache}",
            f"PATH={tools}:{os.environ['PATH']}", "perf", "report", "-i", recording.path, "--stdio",
            "--no-children", "-g", "none", "--sort", key]
        run = process.run(command, limit, stdout=output)
        if key == "srcline" and b"stl_tree.h:" not in output.read_bytes():
            raise process.Failed(f"perf found no source lines with {tools}/addr2line")
        return run

    # With an empty cache the drop-in ingests, on as many threads as it has cores. GNU addr2line has one.
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]

    def from_nothing() -> process.Run:
        shutil.rmtree(cache, ignore_errors=True)
        return perf_report(drop_in, prefix=one_core)

    perf_report(drop_in)
    sides = [lambda: perf_report(gnu), lambda: perf_report(drop_in), lambda: perf_report(gnu, "symbol"),
             lambda: perf_report(gnu, prefix=one_core), from_nothing]
    theirs, warm, floor, pinned, cold = (run.seconds for run in process.race(sides, repeats))
    yield report.row(f"`perf report --sort srcline`, {recording.samples:,} samples, GNU addr2line",
                     report.duration(theirs), "", "", "")
    yield report.row("with the drop-in, its cache warm", report.duration(warm), f"{theirs / warm:.1f}x",
                     "at least 20x", verdict(theirs >= 20 * warm))
    yield report.row("`--sort symbol`, for perf's own time", report.duration(floor), f"{theirs / floor:.1f}x",
                     "", "")
    yield report.row("on one core, GNU addr2line", report.duration(pinned), "", "", "")
    yield report.row("on one core, with the drop-in, its cache empty", report.duration(cold),
                     f"{pinned / cold:.1f}x", "", "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.compat", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--samples", type=int, default=20_000, help="at least this many are recorded")
    parser.add_argument("--repeats", type=int, default=2, help="rounds, of which the best counts")
    parser.add_argument("--limit", type=float, default=PATIENCE, help="fail if a run takes more seconds")
    parser.add_argument("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    print(report.row("measure", "time", "speed-up", "target", ""), "|---|--:|--:|--:|---|", sep="\n")
    return table.print_rows(lambda scratch: rows(options.build.resolve(), scratch, options.samples,
                                                 options.repeats, options.limit))


if __name__ == "__main__":
    sys.exit(main())
