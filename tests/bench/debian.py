"""Debian's debug packages of any architecture, unpacked into a cache."""

import gzip
import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from . import corpus, elf


class Package(NamedTuple):
    name: str
    architecture: str
    holds: str


def read_list(path: Path) -> list[Package]:
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    return [Package(*line.split(None, 2)) for line in lines]


class Mirror:
    """The machine's own apt sources. The indexes are private, so no architecture is added to the system."""

    def __init__(self, cache: Path, packages: Sequence[Package]) -> None:
        self.cache = cache
        self.architectures = sorted({package.architecture for package in packages})

    @cached_property
    def _apt_get(self) -> list[str]:
        state = self.cache / "apt"
        (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        settings = {"Dir::State::Lists": state / "lists", "Dir::Cache": state, "Acquire::Languages": "none",
                    "Dir::Cache::pkgcache": "pkgcache.bin", "Dir::State::status": os.devnull,
                    "APT::Architectures": ",".join(self.architectures)}
        command = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        # A source that is down matters only if a download then fails.
        subprocess.run([*command, "update"], stdout=2)
        return command

    def _cached(self, package: Package) -> list[Path]:
        return list(self.cache.glob(f"debs/{package.name}_*_{package.architecture}.deb"))

    def download(self, packages: Sequence[Package]) -> None:
        """Fetch today's version of each package of which the cache has none."""
        if names := [f"{one.name}:{one.architecture}" for one in packages if not self._cached(one)]:
            debs = self.cache / "debs"
            debs.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=debs) as partial:
                subprocess.run([*self._apt_get, "download", *names], check=True, cwd=partial, stdout=2)
                for deb in Path(partial).glob("*.deb"):
                    deb.rename(debs / deb.name)

    def unpack(self, package: Package) -> tuple[Path, str]:
        """The root of a downloaded package's files, and its version."""
        deb = max(self._cached(package), key=lambda deb: corpus.version_order(deb.name))
        root = self.cache / "trees" / deb.stem
        if not root.exists():
            root.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                subprocess.run(["dpkg-deb", "--extract", deb, Path(scratch, "root")], check=True)
                inflate_kernels(Path(scratch, "root"))
                Path(scratch, "root").rename(root)
        return root, deb.stem.split("_")[1].replace("%3a", ":")


def inflate_kernels(root: Path) -> None:
    for path in root.glob("boot/*.gz"):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))


def elf_files(root: Path) -> list[Path]:
    return [path for path in sorted(root.rglob("*"))
            if path.is_file() and not path.is_symlink() and elf.kind(path) is not None]
