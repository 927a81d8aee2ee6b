"""What the tests of ingest's inputs share: programs in pieces, and packages made by the real tools."""

import functools
import json
import os
import shutil
import stat
import struct
from collections import namedtuple
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from support.debug_files import by_id, chain, put, separate
from support.common import builds, connect, run, scratch, symlite

Pieces = namedtuple("Pieces", "program binary debug dwz")
Filled = namedtuple("Filled", "results messages")


@functools.cache
def pieces():
    """A program as distributions ship it. It has no debug link, so only its id leads to the rest."""
    directory, program = scratch(), chain()
    put(program.path, directory / "full")
    put(chain("gcc", "-O1").path, directory / "sibling")
    run("dwz", "-m", "common", "-M", "/usr/lib/debug/.dwz/chain.debug", "full", "sibling", cwd=directory)
    binary, debug = separate(directory / "full", directory, link=False)
    assert b"local_step" in (directory / "common").read_bytes()
    assert b".gnu_debugaltlink" in debug.read_bytes()
    return Pieces(program, binary, debug, directory / "common")


def other():
    return chain("gcc", "-no-pie")


def tree(root, files):
    """Make a directory from {path: a file to copy, bytes, or the text of a symbolic link}."""
    for name, source in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, bytes):
            path.write_bytes(source)
        elif isinstance(source, str):
            path.symlink_to(source)
        else:
            shutil.copy(source, path)
    return root


def debug_files():
    return {by_id(Path("usr/lib/debug"), pieces().program.id): pieces().debug,
            "usr/lib/debug/.dwz/chain.debug": pieces().dwz}


def deb(target, root, compression="xz"):
    tree(root, {"DEBIAN/control": b"Package: chain\nVersion: 1\nArchitecture: all\n"
                                  b"Maintainer: symlite\nDescription: a fixture\n"})
    (root / "DEBIAN").chmod(0o755)
    run("dpkg-deb", "--root-owner-group", f"-Z{compression}", "-z1", "--build", root, target)
    return target


def rpm(target, root, payload="w1.zstdio"):
    top = scratch()
    (top / "spec").write_text("Name: chain\nVersion: 1\nRelease: 1\nSummary: a fixture\nLicense: none\n"
                              f"AutoReqProv: no\n%description\n%install\ncp -a '{root}'/. %{{buildroot}}\n"
                              "%files\n/usr\n")
    macros = {"_topdir": top, "_tmppath": top, "_dbpath": top / "db", "_binary_payload": payload,
              "__os_install_post": "%{nil}", "debug_package": "%{nil}", "_build_id_links": "none"}
    run("rpmbuild", "-bb", *(f"--define={name} {value}" for name, value in macros.items()), top / "spec")
    [made] = top.glob("RPMS/*/*.rpm")
    return Path(shutil.move(made, target))


def tar(target, root):
    run("tar", "--sort=name", "-caf", target, "-C", root, ".")
    return target


def zip_file(target, root, *options):
    run("zip", "-qry", *options, target, ".", cwd=root)
    return target


def fill(archive, *words, **options):
    """Ingest, and check that nothing stays in TMPDIR."""
    temporary = scratch()
    done = symlite("ingest", "--json", archive, *words, env={**os.environ, "TMPDIR": str(temporary)},
                   **options)
    assert not os.listdir(temporary)
    return Filled(json.loads(done.stdout), done.stderr.splitlines())


def paths(archive):
    return {build["build_id"]: set(build["paths"]) for build in builds(archive)}


def source_files(archive, program):
    with closing(connect(archive)) as connection:
        return {file for addresses in program.marks.values() for (file,) in
                connection.execute("SELECT file FROM symbolize(?, ?)", (program.id, addresses[0]))}


def rpm_6(target, files, pack=bytes):
    """rpm's format 6, which Debian 12 cannot write. A file is (path, mode, inode, bytes)."""
    def header(tags):
        entries, values = b"", b""
        for tag, (kind, layout, items) in sorted(tags.items()):
            values += bytes(-len(values) % struct.calcsize(layout or "B"))
            entries += struct.pack(">4I", tag, kind, len(values), len(items))
            values += b"".join(struct.pack(">" + layout, item) if layout else item + b"\0" for item in items)
        return b"\x8e\xad\xe8\x01" + struct.pack(">3I", 0, len(tags), len(values)) + entries + values

    def padded(data):
        return data + bytes(-len(data) % 4)

    paths, modes, inodes, contents = zip(*files)
    payload = b"".join(padded(b"07070X%08x" % n) + padded(b"" if inode in inodes[n + 1:] else data)
                       for n, (_, _, inode, data) in enumerate(files))
    payload = pack(payload + padded(b"070701" + b"0" * 88 + b"0000000b00000000TRAILER!!!\0"))
    tags = {1030: (3, "H", modes), 1096: (4, "I", inodes), 1116: (4, "I", range(len(files))),
            1036: (8, "", [data * stat.S_ISLNK(mode) for mode, data in zip(modes, contents)]),
            1117: (8, "", [os.path.basename(path).encode() for path in paths]),
            1118: (8, "", [os.path.dirname(path).encode() + b"/" for path in paths]),
            5008: (5, "Q", list(map(len, contents))), 5092: (8, "", [sha256(payload).hexdigest().encode()])}
    target.write_bytes(b"\xed\xab\xee\xdb\x04".ljust(96, b"\0") + header({}) + header(tags) + payload)
    return target
