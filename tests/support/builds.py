"""fixtures/builds/app.c, whose builds differ only in where hot() and cold() are, and its recordings."""

import os
import re
import shlex
from pathlib import Path

import pytest

from support.common import FIXTURES, run, symlite

CLOCK = ("-e", "cpu-clock:u", "--user-callchains", "-c", "500000")


def compile_app(path, *flags):
    Path(path).parent.mkdir(exist_ok=True)
    run("gcc", "-O0", "-g", "-Wl,--build-id", *flags, FIXTURES / "builds/app.c", "-o", path)
    return path


def at_home(directory):
    """An environment in which perf's cache of binaries is that of one test."""
    return {**{name: value for name, value in os.environ.items() if name != "PERF_BUILDID_DIR"},
            "HOME": str(directory)}


def perf(directory, *words, **options):
    done = run("perf", *words, cwd=directory, env=at_home(directory), status=None, **options)
    if done.returncode and re.search("perf_event_paranoid|not permitted|No permission|not implemented",
                                     os.fsdecode(done.stderr)):
        pytest.skip("the kernel forbids that use of perf_event_open")
    assert done.returncode == 0, done.stderr
    return done


def record(directory, options, *command, event=CLOCK, name="perf.data"):
    """Gives the recording. With `-o -` among the options it is in pipe mode."""
    piped = "-o -" in options
    done = perf(directory, "record", "-q", "--no-bpf-event", *event, "-o", name, *options.split(), *command,
                text=False)
    if piped:
        (directory / name).write_bytes(done.stdout)
    return directory / name


def report(directory, *words):
    """The count of each stack, and the messages."""
    done = symlite("report", "--format=folded", *words, env=at_home(directory), cwd=directory)
    lines = (line.rpartition(" ") for line in done.stdout.splitlines())
    return {tuple(stack.split(";")): int(count) for stack, _, count in lines}, done.stderr


def names(stacks):
    return {name for stack in stacks for name in stack}


def share(stacks, *frames):
    """Of the samples whose stacks have those frames, one after the other."""
    wanted = ";".join(("", *frames, ""))
    return sum(count for stack, count in stacks.items() if wanted in ";".join(("", *stack, ""))) / sum(
        stacks.values())


def flags_in(messages, path):
    """The flags that the summary offers for a module, in its order."""
    lines = [shlex.split(line)[:2] for line in messages.splitlines() if line.startswith("  --")]
    return [line for line in lines if line[1].startswith(f"{path}=")]
