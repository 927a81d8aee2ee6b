"""Printing a benchmark's rows as they are measured."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from . import corpus, process, report
from .measure import Pair


def ratio_heading(title: str) -> list[str]:
    return [report.row(title, "beside", "figure", "needed"), "|---|---|--:|--:|"]


def ratio_row(title: str, beside: str, pair: Pair, show: Callable[[float], str], *,
              target: float | None = None, is_speed: bool = False, is_share: bool = False) -> str:
    """A speed is the peer's time over ours, and its target is the least. Any other ratio is our figure
    over the peer's, and its target is the most."""
    if not pair.peer:
        raise process.Failed(f"{title}: the figure for {beside} is 0")
    ratio = pair.peer / pair.ours if is_speed else pair.ours / pair.peer
    figure = f"{ratio:.1%}" if is_share else f"{ratio:.2f}x"
    needed = ""
    if target is not None:
        is_met = ratio >= target if is_speed else ratio <= target
        bound = f"{target:.0%}" if is_share else f"{target:g}x"
        needed = f"{'≥' if is_speed else '≤'} {bound} {'met' if is_met else report.MISSED}"
    return report.row(title, beside, f"{figure} ({show(pair.ours)} vs {show(pair.peer)})", needed)


def print_rows(measure: Callable[[Path], Iterable[str]]) -> int:
    """`measure` gets a scratch directory. The exit status is 1 after a failure or a missed target."""
    missed = False
    try:
        with tempfile.TemporaryDirectory(prefix="symlite-bench-") as scratch:
            for row in measure(Path(scratch)):
                print(row, flush=True)
                missed |= report.MISSED in row
    except (OSError, subprocess.CalledProcessError, corpus.CorpusError, process.Failed) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return int(missed)
