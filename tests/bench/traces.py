"""Time folded stacks from perf recordings: of call chains, and of stacks that must be unwound.
Exits with 1 if a target is missed."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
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
RACE_SECONDS = 60  # a race starts no further round after this long


class Recording(NamedTuple):
    path: Path
    samples: int


def output(command: Command) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace", check=True,
                          env=process.environment()).stdout


def folded_stacks(recording: Recording) -> list[tuple[str, int]]:
    """What Traces.folded() wrote last: each stack and its samples."""
    lines = recording.path.with_suffix(".folded").read_text(errors="replace").splitlines()
    return [(stack, int(count)) for stack, count in (line.rsplit(" ", 1) for line in lines)]


def report_row(recording: Recording, run: process.Run, *more: str) -> str:
    return report.row(f"`symlite report --format folded`, {recording.samples:,} samples "
                      f"({report.megabytes(run.peak_bytes)})", report.duration(run.seconds),
                      *(more or ("", "", "")))


def peer_row(title: str, peer: process.Run, ours: process.Run, target: float) -> str:
    return report.row(title, report.duration(peer.seconds), f"{peer.seconds / ours.seconds:.2f}x",
                      f"at least {target}x", verdict(peer.seconds >= target * ours.seconds))


class Traces:
    """A program, its archive, and perf."""

    compile: Command
    call_graph: Command
    landmarks: tuple[str, ...]  # some stack must have all of these

    def __init__(self, build: Path, scratch: Path, repeats: int, limit: float) -> None:
        self.symlite, self.scratch, self.repeats = build / "bin" / "symlite", scratch, repeats
        self.program, self.archive = scratch / "workload", scratch / "symbols.db"
        self.script_output, self.limit = scratch / "script", limit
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

    def folded(self, recording: Recording) -> process.Run:
        command: Command = [self.symlite, "report", "--format", "folded", self.archive, recording.path]
        run = process.run(command, self.limit, stdout=recording.path.with_suffix(".folded"))
        stacks = folded_stacks(recording)
        if sum(count for _, count in stacks) != recording.samples:
            raise process.Failed(f"the folded stacks do not add up to perf's {recording.samples:,} samples")
        if not any(all(name in stack for name in self.landmarks) for stack, _ in stacks):
            raise process.Failed(f"no folded stack has {' and '.join(self.landmarks)}")
        return run

    def script(self, recording: Recording, *flags: str) -> process.Run:
        return process.run([*self.perf, "script", "-i", recording.path, *flags], self.limit,
                           stdout=self.script_output)

    def race(self, recording: Recording, *flags: str) -> list[process.Run]:
        """symlite's report, and `perf script` with these flags. Both write a file."""
        return process.race([partial(self.folded, recording), partial(self.script, recording, *flags)],
                            self.repeats, RACE_SECONDS)


class Chains(Traces):
    compile = ["g++", "-std=c++17", "-fno-omit-frame-pointer", WORKLOAD]
    call_graph = ["-g"]
    landmarks = ("logs::evaluate", "visit")

    def with_lines(self, recording: Recording) -> Iterator[str]:
        """A race of its own, as perf is too slow here for as many rounds as the others get."""
        ours, peer = self.race(recording, "-F", "+srcline", "--inline")
        if b"workload.cc:" not in self.script_output.read_bytes():
            raise process.Failed("perf found no source lines")
        yield report_row(recording, ours)
        yield peer_row(f"`perf script -F +srcline --inline` with {ADDR2LINE}", peer, ours, 20)

    def rows(self, samples: int) -> Iterator[str]:
        ingest = process.run(self.ingest, self.limit)
        yield report.row("`symlite ingest` of the program and its libraries, once",
                         report.duration(ingest.seconds), "", "", "")
        small = self.record("small.data", samples)
        large = self.record("large.data", 10 * small.samples)
        # --no-inline is what perf 6.1 does by default with these call chains; later ones may do more.
        ours, plain, longer = process.race([partial(self.folded, small),
                                            partial(self.script, small, "--no-inline"),
                                            partial(self.folded, large)], self.repeats, RACE_SECONDS)
        yield report_row(small, ours)
        yield peer_row("`perf script --no-inline`", plain, ours, 1)
        yield report_row(large, longer, f"{longer.seconds / ours.seconds:.2f}x", "at most 12x",
                         verdict(longer.seconds <= 12 * ours.seconds))
        yield from self.with_lines(small)


class Unwinding(Traces):
    compile = ["gcc", "-fomit-frame-pointer", CALCULATOR, "-lm"]
    call_graph = ["--call-graph", "dwarf", "-m", "16M"]
    landmarks = ("_start", "bracket", "strtod")

    def rows(self, samples: int) -> Iterator[str]:
        recording = self.record("dwarf.data", samples)
        process.run(self.ingest, self.limit)
        ours, peer = self.race(recording, "--no-inline")
        whole = sum(count for stack, count in folded_stacks(recording) if "_start" in stack.split(";"))
        frames = [line for line in self.script_output.read_bytes().splitlines() if line.startswith(b"\t")]
        theirs = sum(b" _start+" in line for line in frames)
        if min(whole, theirs) < 0.99 * recording.samples:
            raise process.Failed(f"of {recording.samples:,} stacks, symlite unwound {whole:,} to the bottom "
                                 f"and perf {theirs:,}")
        yield report.row(f"`symlite report --format folded`, `--call-graph dwarf`, {recording.samples:,} "
                         f"samples {len(frames) / recording.samples:.0f} frames deep "
                         f"({report.megabytes(ours.peak_bytes)})", report.duration(ours.seconds), "", "", "")
        yield peer_row("`perf script --no-inline` on those", peer, ours, 5)


def rows(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    build = options.build.resolve()
    if options.only != "dwarf":
        chains = Chains(build, scratch / "chains", options.repeats, options.limit)
        yield from chains.rows(options.samples)
    if options.only != "chains":
        unwinding = Unwinding(build, scratch / "dwarf", options.repeats, options.limit)
        yield from unwinding.rows(options.dwarf_samples)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.traces", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--samples", type=int, default=100_000, help="the long run has ten times as many")
    parser.add_argument("--dwarf-samples", type=int, default=50_000, help="each takes 8 kB of TMPDIR")
    parser.add_argument("--only", choices=("chains", "dwarf"), help="one kind of recording")
    parser.add_argument("--keep", type=Path, help="a new directory in which the recordings stay")
    parser.add_argument("--repeats", type=int, default=5, help="rounds, of which the best counts")
    parser.add_argument("--limit", type=float, default=PATIENCE, help="fail if a run takes more seconds")
    parser.add_argument("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    print(report.row("measure", "time", "over symlite's report", "target", ""),
          "|---|--:|--:|--:|---|", sep="\n")
    return table.print_rows(lambda scratch: rows(options, (options.keep or scratch).resolve()))


if __name__ == "__main__":
    sys.exit(main())
