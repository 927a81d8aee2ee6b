"""Time folded stacks from perf recordings: of call chains, and of stacks that must be unwound.
Exits with 1 if a target is missed."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import process, report, table
from .fleet import verdict
from .measure import PATIENCE
from .process import Command

WORKLOAD = Path(__file__).parent.parent / "fixtures" / "perf" / "workload.cc"
CALCULATOR = Path(__file__).parent / "calculator.c"
PERIOD = 100_000  # nanoseconds of CPU time between samples
ADDR2LINE = "llvm-addr2line-22"


class Recording(NamedTuple):
    path: Path
    samples: int


def output(command: Command) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace", check=True,
                          env=process.environment()).stdout


class Traces:
    """A program, its archive, and perf."""

    compile: Command
    call_graph: Command
    landmarks: tuple[str, ...]  # some stack must have all of these

    def __init__(self, build: Path, scratch: Path, repeats: int) -> None:
        self.symlite, self.scratch, self.repeats = build / "bin" / "symlite", scratch, repeats
        self.program, self.archive = scratch / "workload", scratch / "symbols.db"
        self.output = scratch / "output"
        scratch.mkdir(parents=True)
        subprocess.run([*self.compile, "-O2", "-g", "-Wl,--build-id", "-o", self.program], check=True)
        # The archive gets what perf will read: the libraries too, with any debug files that are installed.
        libraries = re.findall(r"(/\S+) \(0x", output(["ldd", self.program]))
        self.ingest: Command = [self.symlite, "ingest", self.archive, self.program, *libraries]

        # perf runs whatever is called addr2line, and keeps its settings and its cache in the home directory.
        addr2line = shutil.which(ADDR2LINE)
        if not addr2line:
            raise process.Failed(f"{ADDR2LINE} is not installed")
        (scratch / "addr2line").symlink_to(addr2line)
        self.perf: Command = ["env", f"HOME={scratch}", f"PATH={scratch}:{os.environ['PATH']}", "perf"]

    def record(self, name: str, wanted: int) -> Recording:
        """At least that many samples. The kernel may take fewer than it is asked for, so try longer."""
        path, milliseconds = self.scratch / name, wanted * PERIOD / 1e6 * 1.03
        for _ in range(4):
            path.unlink(missing_ok=True)
            process.run([*self.perf, "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-c", str(PERIOD),
                         *self.call_graph, "--user-callchains", "-o", path, self.program,
                         str(round(milliseconds))], PATIENCE)
            samples = output([*self.perf, "script", "-i", path, "-G", "-F", "tid"]).count("\n")
            if samples >= wanted:
                return Recording(path, samples)
            milliseconds *= 1.05 * wanted / max(samples, wanted // 10)
        raise process.Failed(f"perf took only {samples:,} of {wanted:,} samples")

    def best(self, command: Command) -> process.Run:
        return process.best([process.run(command, PATIENCE) for _ in range(self.repeats)])

    def folded(self, recording: Recording) -> process.Run:
        command: Command = [self.symlite, "report", "--format", "folded", self.archive, recording.path]
        process.run(command, PATIENCE, stdout=self.output)
        lines = [line.rsplit(" ", 1) for line in self.output.read_text(errors="replace").splitlines()]
        if sum(int(count) for _, count in lines) != recording.samples:
            raise process.Failed(f"the folded stacks do not add up to perf's {recording.samples:,} samples")
        if not any(all(name in stack for name in self.landmarks) for stack, _ in lines):
            raise process.Failed(f"no folded stack has {' and '.join(self.landmarks)}")
        return self.best(command)


class Chains(Traces):
    compile = ["g++", "-std=c++17", "-fno-omit-frame-pointer", WORKLOAD]
    call_graph = ["-g"]
    landmarks = ("logs::evaluate", "visit")

    def with_lines(self, recording: Recording, ours: float, limit: float) -> str:
        title = f"`perf script -F +srcline --inline` with {ADDR2LINE}"
        try:
            seconds = process.run([*self.perf, "script", "-i", recording.path, "-F", "+srcline", "--inline"],
                                  limit, stdout=self.output).seconds
            bound = ""
        except process.TooSlow:
            seconds, bound = limit, "over "
        with self.output.open("rb") as text:
            if not bound and not any(b"workload.cc:" in line for line in text):
                raise process.Failed("perf found no source lines")
        return report.row(title, bound + report.duration(seconds), f"{bound}{seconds / ours:.1f}x",
                          "at least 20x", verdict(seconds >= 20 * ours))

    def rows(self, samples: int, limit: float) -> Iterator[str]:
        small = self.record("small.data", samples)
        ingest = process.run(self.ingest, PATIENCE)
        yield report.row("`symlite ingest` of the program and its libraries, once",
                         report.duration(ingest.seconds), "", "", "")
        ours = self.folded(small)
        yield report.row(f"`symlite report --format folded`, {small.samples:,} samples "
                         f"({report.megabytes(ours.peak_bytes)})", report.duration(ours.seconds), "", "", "")
        # What perf 6.1 does by default with these call chains; later ones may do more.
        plain = self.best([*self.perf, "script", "-i", small.path, "--no-inline"]).seconds
        yield report.row("`perf script --no-inline`", report.duration(plain), f"{plain / ours.seconds:.2f}x",
                         "at least 1x", verdict(plain >= ours.seconds))
        yield self.with_lines(small, ours.seconds, limit)
        large = self.record("large.data", 10 * small.samples)
        longer = self.folded(large)
        yield report.row(f"`symlite report --format folded`, {large.samples:,} samples "
                         f"({report.megabytes(longer.peak_bytes)})", report.duration(longer.seconds),
                         f"{longer.seconds / ours.seconds:.2f}x", "at most 12x",
                         verdict(longer.seconds <= 12 * ours.seconds))


class Unwinding(Traces):
    compile = ["gcc", "-fomit-frame-pointer", CALCULATOR, "-lm"]
    call_graph = ["--call-graph", "dwarf", "-m", "16M"]
    landmarks = ("_start", "bracket", "strtod")

    def rows(self, samples: int) -> Iterator[str]:
        recording = self.record("dwarf.data", samples)
        process.run(self.ingest, PATIENCE)
        ours = self.folded(recording)
        lines = [line.rsplit(" ", 1) for line in self.output.read_text(errors="replace").splitlines()]
        whole = sum(int(count) for stack, count in lines if "_start" in stack.split(";"))
        script: Command = [*self.perf, "script", "-i", recording.path, "--no-inline"]
        process.run(script, PATIENCE, stdout=self.output)
        frames = [line for line in self.output.read_bytes().splitlines() if line.startswith(b"\t")]
        theirs = sum(b" _start+" in line for line in frames)
        if min(whole, theirs) < 0.99 * recording.samples:
            raise process.Failed(f"of {recording.samples:,} stacks, symlite unwound {whole:,} to the bottom "
                                 f"and perf {theirs:,}")
        yield report.row(f"`symlite report --format folded`, `--call-graph dwarf`, {recording.samples:,} "
                         f"samples {len(frames) / recording.samples:.0f} frames deep "
                         f"({report.megabytes(ours.peak_bytes)})", report.duration(ours.seconds), "", "", "")
        peer = self.best(script).seconds
        yield report.row("`perf script --no-inline` on those", report.duration(peer),
                         f"{peer / ours.seconds:.1f}x", "at least 5x", verdict(peer >= 5 * ours.seconds))


def rows(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    build = options.build.resolve()
    if options.only != "dwarf":
        yield from Chains(build, scratch / "chains", options.repeats).rows(options.samples, options.limit)
    if options.only != "chains":
        yield from Unwinding(build, scratch / "dwarf", options.repeats).rows(options.dwarf_samples)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.traces", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--samples", type=int, default=100_000, help="the long run has ten times as many")
    parser.add_argument("--dwarf-samples", type=int, default=50_000, help="each takes 8 kB of TMPDIR")
    parser.add_argument("--only", choices=("chains", "dwarf"), help="one kind of recording")
    parser.add_argument("--keep", type=Path, help="a new directory in which the recordings stay")
    parser.add_argument("--repeats", type=int, default=5, help="the best is kept; perf with lines runs once")
    parser.add_argument("--limit", type=float, default=300, help="seconds for perf with lines")
    parser.add_argument("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    print(report.row("measure", "time", "over symlite's report", "target", ""),
          "|---|--:|--:|--:|---|", sep="\n")
    return table.print_rows(lambda scratch: rows(options, (options.keep or scratch).resolve()))


if __name__ == "__main__":
    sys.exit(main())
