"""What the tests of two files with one id share."""

import json
import sqlite3
import struct
from contextlib import closing

import zstandard

from support import format_reader
from support.common import connect, frames, run, symbols, symlite
from support.unwind import leb128

FIXED_ID = "5eed" * 10


def compile_text(directory, name, text, *flags, compiler="gcc"):
    """Build DIRECTORY/NAME from `text`. The source is always DIRECTORY/unit.c."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "unit.c").write_text(text)
    run(compiler, "-g", "-O1", *flags, "unit.c", "-o", name, cwd=directory)
    return directory / name


def frames_of(archive, build, binary, name):
    """The frames at the start of a function of `binary`."""
    with closing(connect(archive)) as connection:
        return frames(connection, build, symbols(binary)[name])


def merge(target, source, *options, **more):
    """The status of the one build, and the messages."""
    done = symlite("merge", "--json", *options, target, source, **more)
    [result] = json.loads(done.stdout)
    return result["status"], done.stderr


def add(how, archive, path, *options, **more):
    """Bring a file into an archive by ingest, or by way of an archive of its own. As merge()."""
    if how == "merge":
        source = archive.with_name("source.db")
        source.unlink(missing_ok=True)
        symlite("ingest", "--label", path.name, source, path)
        return merge(archive, source, *options, **more)
    done = symlite("ingest", "--json", "--label", path.name, *options, archive, path, **more)
    [result] = json.loads(done.stdout)
    return result["status"], done.stderr


def drop_fingerprints(archive):
    """Empty the directory's columns that the first release did not write, but for the marks and rows."""
    builds = format_reader.read(archive)
    with closing(sqlite3.connect(archive, isolation_level=None)) as db:
        for build in builds.values():
            records = []
            for layer in build.layers:
                columns = format_reader.split(layer.directory)
                columns[5:8], columns[9] = [b""] * 3, b""
                sizes = b"".join(leb128(number, False) for number in (len(columns), *map(len, columns)))
                frame = zstandard.ZstdCompressor(write_checksum=True).compress(sizes + b"".join(columns))
                record = layer.record._replace(bytes=layer.record.bytes - len(layer.directory) + len(frame),
                                               digest=format_reader.digest(frame))
                db.execute("UPDATE symlite_blocks SET data = ? WHERE id = ?", (frame, record.first_block))
                db.execute("UPDATE symlite_layers SET bytes = ?, digest = ? WHERE first_block = ?",
                           (record.bytes, record.digest, record.first_block))
                records.append(record)
            db.execute("UPDATE symlite_builds SET checksum = ? WHERE build_id = ?",
                       (format_reader.checksum(build.id, build.go_id, build.arch, records), build.id))


def patchelf(source, target, rpath="$ORIGIN/../lib"):
    run("patchelf", "--set-rpath", rpath, "--output", target, source)
    target.chmod(0o755)
    return target


def insert_page(source, target):
    """A copy of an x86-64 file in which all but the first page lies a page further on."""
    data = bytearray(source.read_bytes())
    segments, sections, _, _, _, segment_count, _, section_count = struct.unpack_from("<QQIHHHHH", data, 32)
    for at in ([segments + 56 * i + 8 for i in range(segment_count)] +
               [sections + 64 * i + 24 for i in range(section_count)] + [40]):
        offset, = struct.unpack_from("<Q", data, at)
        struct.pack_into("<Q", data, at, offset + 4096 * (offset >= 4096))
    target.write_bytes(data[:4096] + bytes(4096) + data[4096:])
    target.chmod(0o755)
    return target
