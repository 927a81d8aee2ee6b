"""Measure exports and the server. Exits with 1 if a target is missed or an answer is wrong."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from . import corpus, elf, process, report, table
from .measure import PATIENCE, Pair
from .options import positive
from .serving import Serving

# Or it would find the original by its build id.
SYMBOLIZER = ["llvm-symbolizer-22", "--no-debuginfod", "--debug-file-directory=/nonexistent", "--no-demangle",
              "--output-style=JSON"]
KEYS = {"FunctionName": "linkage_name", "FileName": "file", "Line": "line", "Column": "col",
        "Discriminator": "discriminator"}


class Export:
    def __init__(self, options: argparse.Namespace, binary: corpus.Binary, scratch: Path) -> None:
        self.symlite, self.output = options.build.resolve() / "bin" / "symlite", scratch / "output"
        self.binary, self.repeats = binary, options.repeats
        self.archive, self.file = scratch / "symbols.db", scratch / "export.debug"
        self.id, self.scratch = elf.build_id(binary.path) or "", scratch

    def make(self, product: Path, *words: str | Path) -> process.Run:
        product.unlink(missing_ok=True)
        return process.run([self.symlite, *words], PATIENCE)

    def costs(self) -> Iterator[str]:
        inputs = [self.binary.path, *filter(None, [corpus.fetch_stripped(self.binary)])]
        peer, ours = process.race([partial(self.make, self.archive, "ingest", self.archive, *inputs),
                                   partial(self.make, self.file, "export", self.archive, self.id, "-o",
                                           self.file)], self.repeats)
        yield table.ratio_row(f"{self.binary.name}: export time", "its ingest",
                              Pair(ours.seconds, peer.seconds), report.duration, target=1)
        yield table.ratio_row("its peak memory", "its ingest", Pair(ours.peak_bytes, peer.peak_bytes),
                              report.megabytes, target=1)

    def first_answer(self, address: int) -> str:
        ours, peer = process.race([partial(process.run, [*SYMBOLIZER, "-e", path, hex(address)], PATIENCE)
                                   for path in (self.file, self.binary.path)], self.repeats)
        size = report.megabytes(self.file.stat().st_size)
        return table.ratio_row(f"llvm-symbolizer's first answer from its {size}", "the original",
                               Pair(ours.seconds, peer.seconds), report.duration, target=1)

    def ask(self, command: process.Command) -> str:
        process.run(command, PATIENCE, self.scratch / "list", self.output)
        return self.output.read_text(errors="replace")

    def agreement(self, addresses: Sequence[int]) -> str:
        """LLVM replaces the outermost name by that of the symbol there, such as f.cold."""
        (self.scratch / "list").write_text("".join(f"{address:#x}\n" for address in addresses))
        process.run(["llvm-dwarfdump-22", "--verify", self.file], PATIENCE)
        self.make(again := self.scratch / "again.db", "ingest", again, self.file)
        own, round_trip = (self.ask([self.symlite, "lookup", "--json", archive, self.id])
                           for archive in (self.archive, again))
        if own != round_trip:
            raise process.Failed(f"{self.binary.name}: its export gives other answers when it is ingested")
        functions, renamed = elf.Functions(self.binary.path), 0
        for address, answer, line in zip(addresses, json.loads(own),
                                         self.ask([*SYMBOLIZER, "-e", self.file]).splitlines(), strict=True):
            ours = [[frame[key] or None for key in KEYS.values()] for frame in answer["frames"]]
            theirs = [[frame[key] or None for key in KEYS] for frame in json.loads(line)["Symbol"]]
            if ours and ours[-1][0] != theirs[-1][0]:
                renamed += 1
                ours[-1][0] = theirs[-1][0] if functions.covering(address) else ours[-1][0]
            if ours != theirs:
                raise process.Failed(f"{self.binary.name}: at {address:#x} LLVM gives {theirs}, not {ours}")
        return report.row(f"its frames at {len(addresses):,} addresses", "the archive's",
                          f"equal; {renamed / len(addresses):.1%} by their symbol's name", "")


def rows(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    cache = options.cache.resolve()
    for name in options.binaries:
        binary = corpus.fetch(name, cache)
        addresses = elf.Functions(binary.path).draw(options.addresses, 1)
        export = Export(options, binary, scratch)
        yield from export.costs()
        yield export.first_answer(addresses[0])
        yield export.agreement(addresses)
        if name in report.LARGE:
            serving = Serving(options.build.resolve(), export.archive, export.id, addresses, scratch,
                              options.seconds)
            yield serving.rate_row(f"serving {name}")
            yield serving.stress_row(corpus.fetch("libc", cache).path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.export", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--binaries", nargs="+", choices=corpus.SOURCES, default=list(corpus.SOURCES), metavar="NAME")
    add("--addresses", type=positive, default=50_000, help="that are compared, and that the batches are of")
    add("--seconds", type=positive, default=5, help="of each load")
    add("--repeats", type=positive, default=3, help="rounds of each race, of which the best counts")
    add("--cache", type=Path, default=corpus.default_cache(), help="for packages")
    add("--build", type=Path, default=Path("build"), help="make's output directory")
    print(*table.ratio_heading("exports and the server"), sep="\n")
    return table.print_rows(partial(rows, parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
