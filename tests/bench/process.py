"""Time programs, and race them on even terms."""

import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

Command = Sequence[str | Path]
T = TypeVar("T")


class Run(NamedTuple):
    seconds: float
    peak_bytes: int


class Failed(Exception):
    """A program failed or was stopped. That gives no figure, and ends the benchmark."""


def environment() -> dict[str, str]:
    """No tool may answer from the user's archives or from the network."""
    return {name: value for name, value in os.environ.items()
            if not name.startswith(("SYMLITE_", "DEBUGINFOD_", "LLVM_SYMBOLIZER_"))}


def run(command: Command, limit: float, stdin: Path = Path(os.devnull),
        stdout: Path = Path(os.devnull), variables: Mapping[str, str] | None = None) -> Run:
    """The wall time of a whole process, and its peak resident memory.

    A child inherits its parent's peak, so GNU time, which is small, stands between. The two wrappers add
    a millisecond or two."""
    with (stdin.open("rb") as source, stdout.open("wb") as sink, tempfile.TemporaryFile() as errors,
          tempfile.NamedTemporaryFile("r") as peak):
        start = time.perf_counter()
        status = subprocess.run(["/usr/bin/time", "-f", "%M", "-o", peak.name, "timeout", "--foreground",
                                 "--kill-after=5", str(limit), *command], stdin=source, stdout=sink,
                                stderr=errors, env={**environment(), **(variables or {})}).returncode
        seconds = time.perf_counter() - start
        if status == 124:
            raise Failed(f"{command[0]} was stopped after {limit:g} s")
        if status:
            errors.seek(0)
            raise Failed(f"{command[0]} ended with status {status}: "
                         + errors.read()[-2000:].decode(errors="replace"))
        return Run(seconds, int(peak.read()) * 1024)


def run_bare(command: Command, stdout: Path) -> float:
    """The wall time of a process that is too short for run(): nothing stands between, and so there is
    no limit."""
    program, variables = shutil.which(command[0]) or command[0], environment()
    with stdout.open("wb") as sink:
        start = time.perf_counter()
        child = os.posix_spawn(program, tuple(command), variables,
                               file_actions=[(os.POSIX_SPAWN_DUP2, sink.fileno(), 1)])
        _, status = os.waitpid(child, 0)
        seconds = time.perf_counter() - start
    if status:
        raise Failed(f"{command[0]} ended with status {os.waitstatus_to_exitcode(status)}")
    return seconds


def in_turn(sides: Sequence[Callable[[], T]], rounds: int, seconds: float = math.inf) -> list[list[T]]:
    """The results of each side. Every side runs once a round, so that all get as many runs and the
    machine's drift falls on all. No further round starts after `seconds`."""
    results: list[list[T]] = [[] for _ in sides]
    start = time.perf_counter()
    for _ in range(rounds):
        for side, kept in zip(sides, results):
            kept.append(side())
        if time.perf_counter() - start >= seconds:
            break
    return results


def best(runs: Sequence[Run]) -> Run:
    """Noise only adds time, so the least is kept; and the most memory."""
    return Run(min(one.seconds for one in runs), max(one.peak_bytes for one in runs))


def race(sides: Sequence[Callable[[], Run]], rounds: int, seconds: float = math.inf) -> list[Run]:
    """The best of each side's runs in turn."""
    return [best(runs) for runs in in_turn(sides, rounds, seconds)]
