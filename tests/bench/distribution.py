"""Ingest every ELF file of many Debian debug packages, and compare sampled addresses with llvm-symbolizer.
Exits with 1 if a file fails or a difference is unexplained."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from . import agreement, answers, corpus, debian, elf, process
from .options import positive


@dataclass
class Tally:
    files: int = 0
    sampled_files: int = 0
    addresses: int = 0
    differences: Counter[str] = field(default_factory=Counter)
    outer_names: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def count(self, path: Path, result: agreement.Agreement) -> None:
        self.sampled_files += 1
        self.addresses += result.total
        self.differences.update({kind: len(found) for kind, found in result.differences.items()})
        self.outer_names.update({kind: len(found) for kind, found in result.outer_names.items()})
        self.failures += [f"{path}: {example}" for example in result.examples()]

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


def ingest(build: Path, archive: Path, files: Sequence[Path], tally: Tally) -> dict[Path, str]:
    """The build id of each file that is a build."""
    run = subprocess.run([build / "bin" / "symlite", "ingest", "--json", archive, *files],
                         capture_output=True, text=True, env=process.environment(), timeout=600)
    tally.files += len(files)
    tally.warnings += [line for line in run.stderr.splitlines()
                       if not line.startswith((f"symlite: {archive}:", "symlite: note:"))]
    if run.returncode:
        tally.failures.append(f"ingest ended with status {run.returncode}")
    if run.returncode not in (0, 1) or not run.stdout:
        return {}
    entries = dict(zip(files, json.loads(run.stdout), strict=True))
    tally.failures += [entry["error"] for entry in entries.values() if entry["status"] == "failed"]
    return {path: entry["build_id"] for path, entry in entries.items()
            if entry["status"] not in ("companion", "failed")}


def link(module: Path, output: Path) -> Path:
    """A relocatable file as a program, since the peers' addresses do not tell its sections apart."""
    subprocess.run(["ld.lld-22", "--unresolved-symbols=ignore-all", "--entry=0", "--threads=1",
                    "-zexecstack", module, "-o", output], check=True)
    return output


def compare(build: Path, archive: Path, path: Path, build_id: str, count: int,
            seed: int) -> agreement.Agreement | None:
    """None if the file has no function to draw addresses from."""
    relocatable = elf.kind(path) == elf.RELOCATABLE
    binary = link(path, archive.with_name("linked")) if relocatable else path
    functions = elf.Functions(binary)
    places: dict[int, int | str] = {address: address for address in sorted(functions.draw(count, seed))}
    if relocatable:
        places = {address: name for address in places if (name := functions.unique_name(address))}
    if not places:
        return None
    saved = archive.with_name("llvm")
    answers.save_llvm(binary, places, saved)
    ours = answers.from_symlite(build / "lib" / "symlite.so", archive, build_id, places.values())
    return agreement.compare(binary, functions, list(places), ours, answers.read_llvm(saved), count)


def examine(build: Path, root: Path, count: int, seed: int) -> Tally:
    """The files share `count` draws by their size, and each gets at least a hundredth."""
    tally = Tally()
    with tempfile.TemporaryDirectory(prefix="symlite-distribution-") as scratch:
        archive = Path(scratch, "archive.db")
        files = debian.elf_files(root)
        builds = ingest(build, archive, files, tally) if files else {}
        total = sum(path.stat().st_size for path in builds)
        for path, build_id in builds.items():
            share = max(count // 100, count * path.stat().st_size // total, 1)
            if result := compare(build, archive, path, build_id, share, seed):
                tally.count(path, result)
    if not tally.addresses:
        tally.failures.append(f"{root}: no address was compared")
    return tally


def row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def listing(kinds: Counter[str]) -> str:
    return "; ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())


def figures(tally: Tally) -> Iterable[str]:
    agreeing = tally.addresses - tally.differences.total()
    # Rounded down, so that 100% means all.
    return (f"{tally.files:,}", f"{tally.addresses:,}",
            f"{agreeing * 10000 // max(tally.addresses, 1) / 100:g}%", listing(tally.differences))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="distribution", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("packages", nargs="*", metavar="NAME[:ARCH]", help="which of distribution.txt; by default all")
    add("--addresses", type=positive, default=5000, help="how many to draw from each package")
    add("--seed", type=int, default=1, help="of the draw")
    add("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="packages examined at once")
    add("--cache", type=Path, default=corpus.default_cache(), help="for packages and their files")
    add("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    listed = debian.read_list(Path(__file__).with_suffix(".txt"))
    chosen = []
    for name in options.packages:
        if not (found := [one for one in listed if name in (one.name, f"{one.name}:{one.architecture}")]):
            parser.error(f"{name} is not in distribution.txt")
        chosen += found
    options.listed, options.packages = listed, chosen or listed
    return options


def main() -> int:
    options = parse_arguments()
    mirror, total = debian.Mirror(options.cache.resolve(), options.listed), Tally()
    try:
        mirror.download(options.packages)
        print(row("package", "version", "holds", "files", "addresses", "agree", "differences"))
        print("|---|---|---|--:|--:|--:|---|")
        roots, versions = zip(*map(mirror.unpack, options.packages))
        work = partial(examine, options.build.resolve(), count=options.addresses, seed=options.seed)
        with ProcessPoolExecutor(options.jobs) as pool:
            for package, version, tally in zip(options.packages, versions, pool.map(work, roots)):
                print(row(f"{package.name}:{package.architecture}", version, package.holds, *figures(tally)),
                      flush=True)
                for failure in tally.failures:
                    print(f"FAILED {failure}", file=sys.stderr)
                total.add(tally)
    except (OSError, subprocess.SubprocessError) as error:
        print(f"distribution: {error}", file=sys.stderr)
        return 1
    print(row(f"all {len(options.packages)}", "", "", *figures(total)))
    print(f"\nAddresses came from {total.sampled_files:,} files. The rest are dwz files or have no function.")
    print(f"Only the outermost name differs: {listing(total.outer_names) or 'nowhere'}.")
    print(f"Warnings from ingest: {len(total.warnings)}", *total.warnings, sep="\n  ")
    print("FAILED" if total.failures else "passed")
    return int(bool(total.failures))


if __name__ == "__main__":
    sys.exit(main())
