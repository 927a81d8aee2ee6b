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
    if not (build / "compat" / "addr2line").exists():
        raise process.Failed(f"{build}/compat/addr2line is not built")
    recording = Chains(build, scratch / "recording", repeats).record("perf.data", samples)
    output, cache, gnu = scratch / "output", scratch / "cache", scratch / "gnu"
    gnu.mkdir()
    (gnu / "addr2line").symlink_to("/usr/bin/addr2line")

    def perf_report(tools: Path, key: str = "srcline", patience: float = PATIENCE) -> float:
        command: process.Command = [
            "env", f"HOME={scratch}", f"XDG_CACHE_HOME={cache}", f"PATH={tools}:{os.environ['PATH']}",
            "perf", "report", "-i", recording.path, "--stdio", "--no-children", "-g", "none", "--sort", key]
        seconds = process.run(command, patience, stdout=output).seconds
        if key == "srcline" and b"stl_tree.h:" not in output.read_bytes():
            raise process.Failed(f"perf found no source lines with {tools}/addr2line")
        return seconds

    def from_nothing() -> float:
        shutil.rmtree(cache, ignore_errors=True)
        return perf_report(build / "compat")

    cold = min(from_nothing() for _ in range(repeats))
    warm = min(perf_report(build / "compat") for _ in range(repeats))
    floor = min(perf_report(gnu, "symbol") for _ in range(repeats))
    try:
        theirs, bound = perf_report(gnu, patience=limit), ""
    except process.TooSlow:
        theirs, bound = limit, "over "
    yield report.row(f"`perf report --sort srcline`, {recording.samples:,} samples, GNU addr2line",
                     bound + report.duration(theirs), "", "", "")
    yield report.row("with the drop-in, its cache warm", report.duration(warm),
                     f"{bound}{theirs / warm:.1f}x", "at least 20x", verdict(theirs >= 20 * warm))
    yield report.row("with the drop-in, its cache empty", report.duration(cold),
                     f"{bound}{theirs / cold:.1f}x", "", "")
    yield report.row("`--sort symbol`, for perf's own time", report.duration(floor),
                     f"{bound}{theirs / floor:.1f}x", "", "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.compat", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--samples", type=int, default=20_000, help="at least this many are recorded")
    parser.add_argument("--repeats", type=int, default=3, help="the best is kept; GNU addr2line runs once")
    parser.add_argument("--limit", type=float, default=300, help="seconds for GNU addr2line")
    parser.add_argument("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    print(report.row("measure", "time", "speed-up", "target", ""), "|---|--:|--:|--:|---|", sep="\n")
    return table.print_rows(lambda scratch: rows(options.build.resolve(), scratch, options.samples,
                                                 options.repeats, options.limit))


if __name__ == "__main__":
    sys.exit(main())
