"""The results as Markdown."""

import os
import platform
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .agreement import Agreement, Kinds
from .corpus import Binary
from .measure import ADDR2LINE, GSYM, SYMBOLIZER, SYMLITE, Figures, Settings
from .process import Command

LARGE = ("vmlinux", "libjvm", "ceph-osd")
AGREEMENT_TARGET = 0.998


class Result(NamedTuple):
    binary: Binary
    tools: dict[str, Figures]  # empty if only agreement was asked for
    agreement: Agreement


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.{2 if size < 1e7 else 0}f} MB"


class Measure(NamedTuple):
    title: str
    value: Callable[[Figures], float | None]
    show: Callable[[float], str]
    tools: Sequence[str]
    targets: dict[str, float] = {}  # for the large binaries, the least ratio of a peer's figure to ours


ALL = (SYMLITE, GSYM, SYMBOLIZER, ADDR2LINE)
MEASURES = (
    Measure("ingest", lambda f: f.ingest.seconds if f.ingest else None, duration, ALL[:2], {GSYM: 1.5}),
    Measure("ingest memory", lambda f: f.ingest.peak_bytes if f.ingest else None, megabytes, ALL[:2]),
    Measure("size", lambda f: f.size, megabytes, ALL[:3], {GSYM: 2}),
    Measure("start to one answer", lambda f: f.first.seconds if f.first else None, duration, ALL),
    Measure("cold batch", lambda f: f.cold.seconds if f.cold else None, duration, ALL, {SYMBOLIZER: 5}),
    Measure("cold batch memory", lambda f: f.cold.peak_bytes if f.cold else None, megabytes, ALL),
    Measure("warm batch", lambda f: f.warm, duration, ALL),
    Measure("warm batch, SQL join", lambda f: f.warm_sql, duration, ALL[:1]),
)
MISSED = "**missed**"


def row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def cell(result: Result, measure: Measure, tool: str) -> str:
    figures = result.tools[tool]
    value, ours = measure.value(figures), measure.value(result.tools[SYMLITE])
    if value is None:
        return "stopped at the limit" if figures.stopped_after else "within noise"
    if tool == SYMLITE or not ours:
        return measure.show(value)
    text = f"{measure.show(value)} ({value / ours:.2f}x)"
    if tool in measure.targets and result.binary.name in LARGE:
        text += " met" if value / ours >= measure.targets[tool] else f" {MISSED}"
    return text


def counts(kinds: Kinds) -> str:
    return "; ".join(f"{len(found):,} {kind}" for kind, found in sorted(kinds.items())) or "none"


def verdict(agreement: Agreement) -> str:
    share = agreement.agreeing / agreement.total
    return f"{agreement.agreeing:,} ({share:.3%}) {'met' if share >= AGREEMENT_TARGET else MISSED}"


def table(results: Sequence[Result]) -> Iterator[str]:
    yield row("measure", "tool", "target", *(result.binary.name for result in results))
    yield "|---|---|---|" + "--:|" * len(results)
    for measure in MEASURES if results[0].tools else ():
        for tool in measure.tools:
            target = f"{measure.targets[tool]:g}x" if tool in measure.targets else ""
            yield row(measure.title if tool == SYMLITE else "", tool, target,
                      *(cell(result, measure, tool) for result in results))
    yield row("addresses that agree", SYMBOLIZER, f"{AGREEMENT_TARGET:.1%}",
              *(verdict(result.agreement) for result in results))


def details(results: Sequence[Result]) -> Iterator[str]:
    for binary, _, agreement in results:
        yield (f"- {binary.name} ({binary.package}). Frames differ: {counts(agreement.differences)}. "
               f"Only the outermost name differs: {counts(agreement.outer_names)}.")
    for binary, _, agreement in results:
        for example in agreement.examples():
            yield f"\n```\n{binary.name}, {example}\n```"


def method(settings: Settings) -> str:
    return (f"A ratio is the peer's figure over symlite's; the targets for them hold on {', '.join(LARGE)}. "
            f"Ingest uses {settings.threads} threads. A time is the best of {settings.repeats} runs, or of "
            f"fewer once they have taken {settings.step_seconds:g} s. Files are in the page cache.\n"
            "Cold is a new process that prints demangled frames. Warm is the same batch again: through "
            "symlite's C API with demangled names, through GsymReader::lookup with mangled ones, and for "
            "the others, which also print, the time that a second copy of the batch adds. "
            f"addr2line's limit is {settings.addr2line_limit:g} s a batch. "
            "llvm-symbolizer's size is the debug file's.")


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
