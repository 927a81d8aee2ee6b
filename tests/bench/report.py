"""The measures and their targets, and the results as Markdown and JSON."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import corpus, measure, workload
from .agreement import Agreement, Kinds
from .measure import Pair, Settings
from .process import Command

LARGE = ("libjvm", "ceph-osd", "vmlinux")
AGREEMENT_TARGET = 0.998
MISSED = "**missed**"


class Result(NamedTuple):
    name: str
    package: str
    figures: dict[str, Pair]  # empty if only agreement was asked for
    notes: list[str]
    agreeing: int = 0
    compared: int = 0
    examples: Sequence[str] = ()


class Report(NamedTuple):
    machine: str
    method: str
    results: list[Result]
    unmeasured: list[str]  # the binaries that a stopped run did not finish

    def save(self, path: Path) -> None:
        saved = self._asdict() | {"results": [result._asdict() for result in self.results]}
        path.write_text(json.dumps(saved, indent=1) + "\n")


def load(path: Path) -> Report:
    try:
        saved = json.loads(path.read_bytes())
        results = [Result(**fields | {"figures": {key: Pair(*two) for key, two in fields["figures"].items()}})
                   for fields in saved["results"]]
        return Report(saved["machine"], saved["method"], results, saved["unmeasured"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise OSError(f"{path} was not saved by --json: {error!r}") from error


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs"


def kilobytes(size: float) -> str:
    return f"{size / 1e3:,.{1 if size < 1e5 else 0}f} kB"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.{2 if size < 1e7 else 0}f} MB"


class Measure(NamedTuple):
    """A speed is the peer's time over ours, and its target is the least. Any other ratio is our figure
    over the peer's, and its target is the most."""

    key: str
    title: str
    peer: str
    is_speed: bool
    targets: Sequence[float] = ()  # for each of LARGE
    show: Callable[[float], str] = duration

    def ratio(self, result: Result) -> float | None:
        ours, peer = result.figures.get(self.key, (None, None))
        if not ours or not peer:
            return None
        return peer / ours if self.is_speed else ours / peer

    def target(self, result: Result) -> float | None:
        return dict(zip(LARGE, self.targets)).get(result.name)

    def is_missed(self, result: Result) -> bool:
        ratio, target = self.ratio(result), self.target(result)
        return target is not None and (ratio is None or (ratio < target if self.is_speed else ratio > target))

    @property
    def unit(self) -> str:
        return "x" if self.show is duration else ""

    def ratio_text(self, ratio: float) -> str:
        return f"{ratio:.{3 if ratio < 1 else 2 if ratio < 10 else 1}f}{self.unit}"


CONVERT, GSYM_FILE = "`llvm-gsymutil --convert`", "the GSYM file"
SYMBOLIZER, READER = "`llvm-symbolizer`", "`GsymReader::lookup`"
CONSTANTS, SELECT_1 = "a join over constants", "`sqlite3 :memory: 'select 1'`"
HEADLINES = (
    Measure("ingest", "ingest speed", CONVERT, True, (5, 5, 3.5)),
    Measure("ingest memory", "ingest peak memory", CONVERT, False, (0.25, 0.25, 0.25), megabytes),
    Measure("size", "whole archive's size", GSYM_FILE, False, (0.25, 0.2, 0.4), megabytes),
    Measure("size since release 1", "whole archive's size", "release 1's", False, (1.1, 1.1, 1.1), megabytes),
    Measure("uniform cold", "cold batch speed", SYMBOLIZER, True, (15, 15, 10)),
    Measure("uniform warm", "warm batch speed, Perfetto ABI", READER, True, (10, 10, 3)),
    Measure("shifted join", "SQL join time, unseen addresses a byte further", CONSTANTS, False, (4, 4, 4)),
    Measure("uniform join", "SQL join time, repeated addresses", CONSTANTS, False, (2, 2, 2)),
    Measure("start", "time from start to one answer", SELECT_1, False, (2, 2, 2)),
)
OTHERS = (
    Measure("fresh join", "SQL join time, unseen addresses freshly drawn", CONSTANTS, False),
    Measure("size of debug file's", "size, from the debug file alone", GSYM_FILE, False, show=megabytes),
    Measure("uniform cold memory", "cold batch peak memory", SYMBOLIZER, False, show=megabytes),
    Measure("start of lookup", "time to one answer, `symlite lookup`", SELECT_1, False),
    Measure("start of shell", "time to one answer, `sqlite3` shell", SELECT_1, False),
    Measure("skewed warm", "skewed: warm batch speed", READER, True),
    Measure("skewed join", "skewed: join time, repeated addresses", CONSTANTS, False),
    Measure("threads", "warm batch speed, two threads", "one thread", True),
    Measure("addr2line cold", f"cold batch speed, {measure.ADDR2LINE_ADDRESSES:,} addresses", "`addr2line`",
            True),
)
MEASURES = HEADLINES + OTHERS


def row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def cell(result: Result, one: Measure) -> str:
    if one.key not in result.figures:
        return ""
    text = " vs ".join(map(one.show, result.figures[one.key]))
    if ratio := one.ratio(result):
        text = f"{one.ratio_text(ratio)} ({text})"
    if target := one.target(result):
        text += f", {'≥' if one.is_speed else '≤'} {target:g}{one.unit} "
        text += MISSED if one.is_missed(result) else "met"
    return text


def agreement_cell(result: Result) -> str:
    if not result.compared:
        return ""
    share = result.agreeing / result.compared
    text = f"{result.agreeing:,} ({share:.3%})"
    if result.name == corpus.UNTARGETED:
        return text
    return f"{text}, ≥ {AGREEMENT_TARGET:.1%} {'met' if share >= AGREEMENT_TARGET else MISSED}"


def table(title: str, measures: Sequence[Measure], results: Sequence[Result]) -> Iterator[str]:
    yield row(title, "peer", *(result.name for result in results))
    yield "|---|---|" + "--:|" * len(results)
    for one in measures:
        if any(one.key in result.figures for result in results):
            yield row(one.title, one.peer, *(cell(result, one) for result in results))


def markdown(report: Report) -> Iterator[str]:
    results = report.results
    yield from (report.machine, "", *table("measure", HEADLINES, results))
    yield row("addresses that agree", SYMBOLIZER, *map(agreement_cell, results))
    if any(result.figures for result in results):
        yield from ("", *table("without targets", OTHERS, results))
    if report.unmeasured:
        yield from ("", f"**The run was stopped** before it finished {', '.join(report.unmeasured)}.")
    yield from ("", report.method, "")
    for result in results:
        yield " ".join([f"- {result.name} ({result.package}).", *result.notes])
    for result in results:
        for example in result.examples:
            yield f"\n```\n{result.name}, {example}\n```"


def is_missed(report: Report) -> bool:
    if report.unmeasured:
        return True
    return any(MISSED in agreement_cell(result) or any(MISSED in cell(result, one) for one in HEADLINES)
               for result in report.results)


def differences(agreement: Agreement) -> str:
    def counts(kinds: Kinds) -> str:
        return "; ".join(f"{len(found):,} {kind}" for kind, found in sorted(kinds.items())) or "none"
    return (f"Frames differ: {counts(agreement.differences)}. "
            f"Only the outermost name differs: {counts(agreement.outer_names)}.")


def method(settings: Settings) -> str:
    points = [
        "A cell has the ratio, then symlite's figure and the peer's. A speed is the peer's time over "
        "symlite's; any other ratio is symlite's figure over the peer's.",
        f"symlite and its peer run in turn and equally often, up to {settings.repeats} times; no round "
        f"starts after {settings.step_seconds:g} s. The least time and the most memory count. Files are in "
        "the page cache.",
        f"Both ingesters read the debug file with {settings.threads} threads. The whole archive also has the "
        "stripped binary's unwind rules, and all lookups use it.",
        "Cold is a new process that prints demangled frames, on one thread. Warm is the best of "
        f"{settings.repeats} passes a process, after one that warms it: symlite's names are demangled, "
        "and GsymReader's are not.",
        "The join reads function, file and line, in turn with a join over as many rows of constants. After a "
        f"pass that warms the blocks, the best counts: of {measure.UNSEEN_PASSES} passes that each have "
        f"unseen addresses, or of {measure.JOIN_PASSES} that repeat the first. An address a byte further "
        "than in the pass before mostly stays in a row of code that was seen; a fresh one often does not.",
        f"Start to one answer is the median of up to {measure.STARTS} processes of each kind, run in turn, "
        "each for another address. The worse of `symlite lookup` and the `sqlite3` shell counts.",
        "The skewed batch follows Zipf's law over the functions, with "
        f"{workload.HOT_ADDRESSES} hot addresses in each.",
        "Two threads have a symbolizer and the whole batch each; the time is per batch.",
    ]
    return "\n".join(f"- {point}" for point in points)


def version(program: str | Path) -> str:
    text = subprocess.run([program, "--version"], stdout=subprocess.PIPE, text=True, check=True).stdout
    found = re.search(r"\d+\.\d+[.\d]*", text)
    return f"{Path(program).name} {found[0] if found else '(unknown version)'}"


def machine(build: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    programs: Command = (build / "bin" / "symlite", "llvm-symbolizer-22", "llvm-gsymutil-22", "addr2line",
                         "eu-addr2line", "sqlite3")
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"{memory / 2**30:.0f} GiB; {platform.freedesktop_os_release()['PRETTY_NAME']}, "
            f"Linux {platform.release()}.\n{', '.join(map(version, programs))}.")
