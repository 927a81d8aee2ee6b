"""The cache changes no answer, whatever its bound and the order of a join. llvm-symbolizer and the
source give the answers."""

import functools
import random

import pytest

from support.common import build_id, connect, run, scratch, symbols, symlite
from support.reverse import BIG, big, peer_frames, shapes, two_layers
from support.sql import chain, scalar

FRAMES = ("SELECT samples.rowid, file, line, ifnull(col, 0) FROM samples CROSS JOIN symbolize(build_id, addr)"
          " ORDER BY 1, depth")
BOUNDS = pytest.mark.parametrize("bound", [0, 150_000, 400_000, 256 << 20])


def with_samples(archives, samples, bound):
    db = connect()
    for archive in archives:
        scalar(db, "sym_open(?)", str(archive))
    scalar(db, "sym_config('cache_bytes', ?)", bound)
    db.execute("CREATE TABLE samples(build_id, addr)")
    db.executemany("INSERT INTO samples VALUES(?, ?)", samples)
    return db


@functools.cache
def peer_samples():
    programs = [chain(), shapes(), shapes("clang-22"), two_layers()]
    samples = [(program.id, address, frames) for program in programs
               for address, frames in peer_frames(program.binary).items()]
    random.Random(14).shuffle(samples)
    return programs, samples


@BOUNDS
def test_shuffled_builds_have_llvms_frames(bound):
    programs, samples = peer_samples()
    db = with_samples([program.archive for program in programs], [sample[:2] for sample in samples], bound)
    wanted = [(number, *frame[1:4]) for number, (*_, frames) in enumerate(samples, 1) for frame in frames]
    for _ in range(3):  # what a full cache turns away at first, it takes the second time
        assert db.execute(FRAMES).fetchall() == wanted


@functools.cache
def long_function():
    """One function of 5,000 lines of two bytes each, which is many pieces and many groups of sites."""
    directory = scratch()
    body = "".join(f".loc 1 {line} {line % 7}\nnop\nnop\n" for line in range(1, 5001))
    (directory / "long.s").write_text(f'.file 1 "long.c"\n.type f, @function\nf:\n{body}.size f, . - f\n')
    run("gcc", "-g", "-shared", "-nostdlib", "-Wl,--build-id", "long.s", "-o", "prog", cwd=directory)
    symlite("ingest", directory / "symbols.db", directory / "prog")
    return directory / "symbols.db", build_id(directory / "prog"), symbols(directory / "prog")["f"]


@BOUNDS
def test_each_byte_of_a_long_function(bound):
    archive, build, start = long_function()
    offsets = random.Random(14).sample(range(10000), 10000)
    db = with_samples([archive], [(build, start + offset) for offset in offsets], bound)
    assert db.execute("SELECT function_offset, line, ifnull(col, 0) FROM samples"
                      " CROSS JOIN symbolize(build_id, addr)").fetchall() == [
        (offset, offset // 2 + 1, (offset // 2 + 1) % 7) for offset in offsets]


def test_a_layers_row_ends_where_a_richer_layer_begins():
    """Asked in one order or the other, each byte has the answer that it has alone."""
    program = two_layers()
    known = peer_frames(program.binary)
    addresses = range(min(known) - 200, max(known) + 64)
    query = "SELECT addr, function, line FROM samples CROSS JOIN symbolize(build_id, addr)"
    answers = [sorted(with_samples([program.archive], [(program.id, address) for address in order], bound)
                      .execute(query), key=repr)
               for order, bound in [(addresses, 0), (addresses, 1 << 20), (reversed(addresses), 1 << 20)]]
    assert answers[0] == answers[1] == answers[2]
    assert any(function.endswith("@plt") for _, function, _ in answers[0] if function)


def test_a_scan_does_not_push_out_what_is_used_again():
    """Reads of the archive's blocks show as statements, since it is the main database."""
    program = big()
    db = connect(program.archive)
    scalar(db, "sym_config('cache_bytes', 400000)")
    addresses = [address for address, in db.execute("SELECT start_addr FROM sym_lines(?)", (program.id,))]
    hot = ("(SELECT count(function) FROM json_each(?) JOIN symbolize(?, value))", str(addresses[::2000]),
           program.id)
    for first in range(0, 5000, 100):
        assert scalar(db, *hot) >= len(addresses[::2000])
        scalar(db, hot[0], str(addresses[first::5000] + addresses[first + 1::5000]), program.id)
        assert scalar(db, "sym_config('cache_used_bytes')") <= 400000 + 10000
    statements = []
    db.set_trace_callback(statements.append)
    scalar(db, *hot)
    assert len(addresses) >= BIG and not [text for text in statements if "sqlite_master" in text]


def test_one_copy_of_a_name_serves_all_its_addresses():
    archive, build, start = long_function()
    longer = scratch() / "prog"
    name = "n" * 50000
    run("objcopy", "--redefine-sym", f"f={name}", "--strip-debug", archive.with_name("prog"), longer)
    symlite("ingest", longer.with_name("symbols.db"), longer)
    db = with_samples([longer.with_name("symbols.db")], [(build, start + i) for i in range(10000)], 256 << 20)
    assert scalar(db, "sum(function = ?1 AND linkage_name = ?1) FROM samples, symbolize(build_id, addr)"
                      " WHERE addr % 8 = 0", name) == 1250
    assert scalar(db, "sym_config('cache_used_bytes')") < 10 * len(name)
