"""The five debug files, fetched from Debian's packages into a cache."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from . import elf


class Source(NamedTuple):
    package: str  # a regular expression, of whose matches the newest is taken
    members: str  # a tar wildcard
    symbol: str  # the file is the largest member that defines this function


BY_ID = "./usr/lib/debug/.build-id/*"
SOURCES = {
    "libc": Source("libc6-dbg", BY_ID, "__libc_malloc"),
    "libstdc++": Source(r"libstdc\+\+6-12-dbg", "*/debug/libstdc++.so.*", "__cxa_throw"),
    "vmlinux": Source(r"linux-image-6\.1\.0-[0-9]+-cloud-amd64-dbg", "*/boot/vmlinux-*", "start_kernel"),
    "libjvm": Source("openjdk-17-dbg", BY_ID, "JVM_GC"),
    "ceph-osd": Source("ceph-osd-dbg", BY_ID, "_ZN3OSD4initEv"),
}


class Binary(NamedTuple):
    name: str
    path: Path
    package: str  # its name and version


class CorpusError(Exception):
    pass


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "symlite-bench"


def version_order(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def download(source: Source, debs: Path) -> Path:
    """The newest package in `debs`, which is fetched if there is none."""
    if not (have := [deb for deb in debs.glob("*.deb") if re.match(source.package + "_", deb.name)]):
        listing = subprocess.run(["apt-cache", "search", "--names-only", f"^{source.package}$"],
                                 check=True, stdout=subprocess.PIPE, text=True).stdout
        if not (names := [line.split()[0] for line in listing.splitlines()]):
            raise CorpusError(f"apt knows no package {source.package}; run apt-get update")
        debs.mkdir(parents=True, exist_ok=True)
        # An interrupted download must not pass for a package.
        with tempfile.TemporaryDirectory(dir=debs) as partial:
            subprocess.run(["apt-get", "download", max(names, key=version_order)], check=True, cwd=partial,
                           stdout=2)
            have = [deb.rename(debs / deb.name) for deb in Path(partial).glob("*.deb")]
    return max(have, key=lambda deb: version_order(deb.name))


def unpack(deb: Path, directory: Path, *members: str) -> None:
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", deb], stdout=subprocess.PIPE) as tar:
        subprocess.run(["tar", "-x", "-C", directory, "--wildcards", *members], stdin=tar.stdout, check=True)


def choose(directory: Path, symbol: str) -> Path:
    files = [path for path in directory.rglob("*") if path.is_file() and not path.is_symlink()]
    for path in sorted(files, key=lambda path: -path.stat().st_size):
        if any(found.name == symbol for found in elf.Functions(path).symbols):
            return path
    raise CorpusError(f"no file of the package defines {symbol}")


def adopt_dwz(binary: Path, deb: Path, unpacked: Path) -> None:
    """Put the binary's dwz file, if it has one, beside it: not every peer takes a search path."""
    if not (name := elf.dwz_name(binary)):
        return
    unpack(deb, unpacked, f"*/{Path(name).name}")
    dwz = next(path for path in unpacked.rglob(Path(name).name) if path.is_file())
    local = dwz.rename(binary.with_name("shared.dwz"))
    link = unpacked / "link"
    link.write_bytes(local.name.encode() + b"\0" + bytes.fromhex(elf.build_id(local) or ""))
    subprocess.run(["llvm-objcopy-22", f"--update-section=.gnu_debugaltlink={link}", binary], check=True)


def fetch(name: str, cache: Path) -> Binary:
    source = SOURCES[name]
    deb = download(source, cache / "debs")
    home = cache / "files" / deb.stem
    if not home.exists():
        home.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            unpacked, kept = Path(scratch, "unpacked"), Path(scratch, "kept")
            unpacked.mkdir()
            kept.mkdir()
            unpack(deb, unpacked, source.members)
            adopt_dwz(choose(unpacked, source.symbol).rename(kept / name), deb, unpacked)
            shutil.move(kept, home)
    return Binary(name, home / name, " ".join(deb.stem.split("_")[:2]))
