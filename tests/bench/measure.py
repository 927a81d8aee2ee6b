"""Every timing and size for one binary."""

import math
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import answers, elf, process
from .process import Command, Run

SYMLITE, SYMBOLIZER, GSYM, ADDR2LINE = "symlite", "llvm-symbolizer", "GSYM", "addr2line"
# The limit for all but addr2line: it only keeps a hang from lasting.
PATIENCE = 1800


class Settings(NamedTuple):
    build: Path
    threads: int
    repeats: int
    step_seconds: float  # a step is not repeated once it has used this much
    addr2line_limit: float


@dataclass
class Figures:
    """What a tool has no figure for is None."""

    ingest: Run | None = None
    size: int | None = None
    first: Run | None = None
    cold: Run | None = None
    warm: float | None = None
    warm_sql: float | None = None
    stopped_after: float | None = None  # the time limit, if the tool reached it


class Bench:
    def __init__(self, settings: Settings, binary: Path, addresses: Sequence[int], scratch: Path) -> None:
        self.settings, self.binary = settings, binary
        self.build_id = elf.build_id(binary) or ""
        self.archive, self.gsym = scratch / "archive.db", scratch / "converted.gsym"
        self.output, self.batch = scratch / "output", scratch / "batch"
        self.one, self.twice = scratch / "one", scratch / "twice"
        self.addresses = addresses
        self.batch.write_text(answers.address_lines(addresses))
        self.one.write_text(answers.address_lines(addresses[:1]))
        self.twice.write_text(answers.address_lines(addresses) * 2)

    def repeat(self, step: Callable[[], Run]) -> Run:
        runs = [step()]
        while (len(runs) < self.settings.repeats
               and sum(run.seconds for run in runs) < self.settings.step_seconds):
            runs.append(step())
        return process.best(runs)

    def convert(self, command: Command, product: Path) -> Figures:
        def step() -> Run:
            product.unlink(missing_ok=True)
            return process.run(command, PATIENCE)
        return Figures(ingest=self.repeat(step), size=product.stat().st_size)

    def ask(self, command: Command, questions: Path, limit: float = PATIENCE) -> Run:
        return self.repeat(lambda: process.run(command, limit, questions))

    def warm_pass(self, program: str, cold: Run, *arguments: str | Path) -> float:
        """Run a driver, which prints the seconds and the frames of each pass over the batch."""
        repeats = min(self.settings.repeats, math.ceil(self.settings.step_seconds / cold.seconds))
        command: Command = [self.settings.build / "bench" / program, str(1 + repeats), *arguments]
        process.run(command, PATIENCE, self.batch, self.output)
        passes = [line.split() for line in self.output.read_text().splitlines()]
        if len({frames for _, frames in passes}) != 1 or passes[0][1] == "0":
            raise process.Failed(f"{program} found no frames, or not the same in each pass")
        return min(float(seconds) for seconds, _ in passes[1:])

    def symlite(self) -> Figures:
        program = self.settings.build / "bin" / "symlite"
        figures = self.convert([program, "ingest", f"-j{self.settings.threads}", self.archive, self.binary],
                               self.archive)
        lookup: Command = [program, "lookup", self.archive, self.build_id]
        figures.first, figures.cold = self.ask(lookup, self.one), self.ask(lookup, self.batch)
        figures.warm = self.warm_pass("warm_symlite", figures.cold, self.archive, self.build_id)
        figures.warm_sql = self.warm_pass("warm_symlite", figures.cold, self.archive, self.build_id,
                                          self.settings.build / "lib" / "symlite.so")
        return figures

    def gsymutil(self) -> Figures:
        figures = self.convert(["llvm-gsymutil-22", f"--convert={self.binary}", f"--out-file={self.gsym}",
                                f"--num-threads={self.settings.threads}", "--quiet"], self.gsym)
        lookup = ["llvm-gsymutil-22", "--addresses-from-stdin"]
        questions = self.batch.with_name("gsym-questions")
        questions.write_text(f"{self.addresses[0]:#x} {self.gsym}\n")
        figures.first = self.ask(lookup, questions)
        questions.write_text("".join(f"{address:#x} {self.gsym}\n" for address in self.addresses))
        figures.cold = self.ask(lookup, questions)
        figures.warm = self.warm_pass("warm_gsym", figures.cold, self.gsym)
        return figures

    def on_dwarf(self, command: Command, limit: float) -> Figures:
        """A tool that reads addresses by lines. Warm is what a second copy of the batch adds."""
        figures = Figures(size=self.binary.stat().st_size)
        try:
            figures.first = self.ask(command, self.one, limit)
            figures.cold = self.ask(command, self.batch, limit)
            added = self.ask(command, self.twice, 2 * limit).seconds - figures.cold.seconds
            figures.warm = added if added > 0 else None
        except process.TooSlow:
            figures.stopped_after = limit
        return figures

    def all_tools(self) -> dict[str, Figures]:
        # No tool pays for reading the disk.
        subprocess.run(["cat", self.binary], stdout=subprocess.DEVNULL, check=True)
        return {
            SYMLITE: self.symlite(),
            GSYM: self.gsymutil(),
            SYMBOLIZER: self.on_dwarf([*answers.LLVM_SYMBOLIZER, f"--obj={self.binary}"], PATIENCE),
            ADDR2LINE: self.on_dwarf(["addr2line", "-fiCe", self.binary], self.settings.addr2line_limit),
        }
