"""The debug files and their stripped binaries, fetched from Debian's packages into a cache."""

import os
import re
import shutil
import subprocess
import tempfile
import urllib.parse
from pathlib import Path
from typing import NamedTuple

from . import elf


class Source(NamedTuple):
    package: str  # a regular expression, of whose matches the newest is taken
    members: str  # a tar wildcard
    symbol: str  # the file is the largest member that defines this function
    stripped: tuple[str, str] | None = None  # the package and wildcard of the binary, if the file has no code


BY_ID = "./usr/lib/debug/.build-id/*"
SOURCES = {
    "libc": Source("libc6-dbg", BY_ID, "__libc_malloc", ("libc6", "*/libc.so.6")),
    "libstdc++": Source(r"libstdc\+\+6-12-dbg", "*/debug/libstdc++.so.*", "__cxa_throw"),
    "vmlinux": Source(r"linux-image-6\.1\.0-[0-9]+-cloud-amd64-dbg", "*/boot/vmlinux-*", "start_kernel"),
    "libjvm": Source("openjdk-17-dbg", BY_ID, "JVM_GC", ("openjdk-17-jre-headless", "*/server/libjvm.so")),
    "ceph-osd": Source("ceph-osd-dbg", BY_ID, "_ZN3OSD4initEv", ("ceph-osd", "*/bin/ceph-osd")),
    "wb_view": Source("connectome-workbench-dbg", BY_ID, "main", ("connectome-workbench", "*/bin/wb_view")),
}
# A large binary without targets of its own: it shows whether the others' figures carry over.
UNTARGETED = "wb_view"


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


def apt_download(package: str, debs: Path) -> Path:
    debs.mkdir(parents=True, exist_ok=True)
    # An interrupted download must not pass for a package.
    with tempfile.TemporaryDirectory(dir=debs) as partial:
        subprocess.run(["apt-get", "download", package], check=True, cwd=partial, stdout=2)
        deb, = Path(partial).glob("*.deb")
        return deb.rename(debs / deb.name)


def cached(source: Source, debs: Path) -> list[Path]:
    """Oldest first."""
    return sorted((deb for deb in debs.glob("*.deb") if re.match(source.package + "_", deb.name)),
                  key=lambda deb: version_order(deb.name))


def apt_cache(*arguments: str) -> list[str]:
    return subprocess.run(["apt-cache", *arguments], check=True, stdout=subprocess.PIPE,
                          text=True).stdout.splitlines()


def offered(source: Source) -> list[str]:
    """What apt has, as NAME=VERSION, oldest first."""
    names = [line.split()[0] for line in apt_cache("search", "--names-only", f"^{source.package}$")]
    if not names:
        raise CorpusError(f"apt knows no package {source.package}; run apt-get update")
    rows = (line.split("|") for line in apt_cache("madison", *names))
    return sorted({f"{row[0].strip()}={row[1].strip()}" for row in rows}, key=version_order)


def download(source: Source, debs: Path) -> Path:
    """The newest package in `debs`, which is fetched if there is none."""
    if have := cached(source, debs):
        return have[-1]
    return apt_download(offered(source)[-1], debs)


def download_previous(source: Source, debs: Path) -> Path:
    """The one before that."""
    newest = download(source, debs)
    if have := cached(source, debs)[:-1]:
        return have[-1]
    order = version_order(urllib.parse.unquote(newest.stem.rpartition("_")[0]))
    if older := [package for package in offered(source) if version_order(package) < order]:
        return apt_download(older[-1], debs)
    raise CorpusError(f"apt has nothing older than {newest.name}; put such a package into {debs}")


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


def extract(name: str, deb: Path, cache: Path) -> Binary:
    source = SOURCES[name]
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


def fetch(name: str, cache: Path) -> Binary:
    return extract(name, download(SOURCES[name], cache / "debs"), cache)


def fetch_previous(name: str, cache: Path) -> Binary:
    return extract(name, download_previous(SOURCES[name], cache / "debs"), cache)


def fetch_stripped(binary: Binary) -> Path | None:
    """The file that was stripped to make this debug file, which alone has the unwind rules. None if
    the debug file is a whole binary. Raises CorpusError if apt no longer has that version."""
    if not (source := SOURCES[binary.name].stripped):
        return None
    kept = binary.path.parent / "stripped" / binary.name
    if kept.exists():
        return kept
    package, member = source
    version = urllib.parse.unquote(binary.package.split()[1])
    with tempfile.TemporaryDirectory(dir=binary.path.parent) as scratch:
        try:
            unpack(apt_download(f"{package}={version}", Path(scratch)), Path(scratch), member)
        except subprocess.CalledProcessError as error:
            raise CorpusError(f"{package} {version} could not be fetched; to move to a newer version, "
                              f"delete its debug package from {binary.path.parents[2] / 'debs'}") from error
        wanted = elf.build_id(binary.path)
        for path in Path(scratch).rglob(Path(member).name):
            if not path.is_symlink() and elf.build_id(path) == wanted:
                kept.parent.mkdir(exist_ok=True)
                return path.rename(kept)
    raise CorpusError(f"{package} {version} has no file with the build id {wanted}")
