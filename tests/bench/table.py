"""Printing a benchmark's rows as they are measured."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from . import process, report


def print_rows(measure: Callable[[Path], Iterable[str]]) -> int:
    """`measure` gets a scratch directory. The exit status is 1 after a failure or a missed target."""
    missed = False
    try:
        with tempfile.TemporaryDirectory(prefix="symlite-bench-") as scratch:
            for row in measure(Path(scratch)):
                print(row, flush=True)
                missed |= report.MISSED in row
    except (OSError, subprocess.CalledProcessError, process.Failed) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return int(missed)
