"""The archives and GSYM files that several parts of the benchmark use, so that each is made once."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from . import corpus, process
from .process import Command


def convert_command(binary: Path, gsym: Path, threads: int) -> Command:
    return ["llvm-gsymutil-22", f"--convert={binary}", f"--out-file={gsym}", f"--num-threads={threads}",
            "--quiet"]


class Products:
    """They are kept in make's output directory. An archive lasts until symlite is built again."""

    def __init__(self, build: Path, threads: int, limit: float) -> None:
        self.symlite, self.home = build / "bin" / "symlite", build / "bench" / "products"
        self.threads, self.limit = threads, limit
        self.home.mkdir(parents=True, exist_ok=True)

    def path(self, binary: corpus.Binary, suffix: str) -> Path:
        """The name has the package's version."""
        return self.home / f"{binary.path.parent.name}.{binary.name}.{suffix}"

    def update(self, product: Path, make: Callable[[Path], object], *inputs: Path) -> Path:
        """Unless it is newer than its inputs, make it under another name, so that no half passes for it."""
        if product.exists() and all(one.stat().st_mtime_ns < product.stat().st_mtime_ns for one in inputs):
            return product
        partial = product.with_name(f"partial.{product.name}")
        partial.unlink(missing_ok=True)
        make(partial)
        return partial.replace(product)

    def archive(self, binary: corpus.Binary) -> Path:
        """Of the debug file alone."""
        def make(path: Path) -> None:
            process.run([self.symlite, "ingest", path, binary.path], self.limit)
        return self.update(self.path(binary, "db"), make, binary.path, self.symlite)

    def gsym(self, binary: corpus.Binary) -> Path:
        def make(path: Path) -> None:
            process.run(convert_command(binary.path, path, self.threads), self.limit)
        return self.update(self.path(binary, "gsym"), make, binary.path)

    def adopt(self, binary: corpus.Binary, archive: Path, gsym: Path) -> None:
        """Keep copies of what a race has just made."""
        for suffix, made in ("db", archive), ("gsym", gsym):
            self.path(binary, suffix).unlink(missing_ok=True)
            self.update(self.path(binary, suffix), functools.partial(shutil.copyfile, made))
