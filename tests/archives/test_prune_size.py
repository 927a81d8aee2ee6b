"""prune --max-size: what is left fits, and no removed build could have stayed.

What a set of builds takes is found without symlite: the others are deleted with SQL, and SQLite vacuums.
"""

import functools
import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.keeping import sql, stored
from support.common import run, scratch, symlite

FUNCTIONS = (900, 2, 300, 40, 2500, 2, 2, 120, 1200, 10)
IDS = [f"{(7 * number) % 11 + 16:02x}" * 20 for number in range(len(FUNCTIONS))]
LAYOUTS = {"ours": "", "plain": "PRAGMA auto_vacuum=NONE; PRAGMA page_size=4096; VACUUM",
           "incremental": "PRAGMA auto_vacuum=INCREMENTAL", "wal": "PRAGMA journal_mode=WAL",
           "shared": "CREATE TABLE mine AS SELECT zeroblob(300000)"}


def script(archive, text):
    with closing(sqlite3.connect(archive)) as connection:
        connection.executescript(f"PRAGMA synchronous=OFF; {text}")


@functools.cache
def mixed():
    """Builds of very different sizes: random names do not compress."""
    directory, generator = scratch(), random.Random(1)
    for build, count in zip(IDS, FUNCTIONS):
        names = [f"f{generator.getrandbits(128):x}" for _ in range(count)]
        source = "".join(f".type {name}, @function\n{name}: ret\n" for name in names)
        run("gcc", "-shared", "-nostdlib", f"-Wl,--build-id=0x{build}", "-xassembler", "-", "-o",
            directory / build, input=source)
    symlite("ingest", directory / "mixed.db", *(directory / build for build in IDS))
    return directory / "mixed.db"


def size_with(archive, kept, layout="ours"):
    if layout == "shared":
        return sum(len(block) for build in kept for block in stored(archive)[build])
    copy = shutil.copyfile(archive, archive.with_name("copy.db"))
    others = "build_id NOT IN (" + ", ".join(f"x'{build}'" for build in kept) + ")"
    script(copy, f"DELETE FROM symlite_blocks WHERE id IN (SELECT id FROM symlite_layers, symlite_blocks"
                 f" WHERE {others} AND id >= first_block AND id < first_block + blocks);"
           + "".join(f"DELETE FROM symlite_{table} WHERE {others};"
                     for table in ("layers", "builds", "paths", "labels")) + "VACUUM")
    return copy.stat().st_size


def pruned(archive, *options):
    return [build["build_id"] for build in json.loads(symlite("prune", "--json", *options, archive).stdout)]


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=12)
@given(oldest_first=st.permutations(IDS), model=st.sets(st.sampled_from(IDS), min_size=1),
       labelled=st.sets(st.sampled_from(IDS), max_size=2), margin=st.sampled_from([0, -1, 700, 5000]))
def test_the_newest_that_fit_stay(layout, oldest_first, model, labelled, margin):
    before = shutil.copyfile(mixed(), scratch() / "before.db")
    script(before, "".join(f"UPDATE symlite_builds SET added = {age} WHERE build_id = x'{build}';"
                           for age, build in enumerate(oldest_first, 1))
           + "".join(f"INSERT INTO symlite_labels VALUES(x'{build}', 'keep');" for build in labelled)
           + LAYOUTS[layout])
    limit = size_with(before, model | labelled, layout) + margin
    options = ["--max-size", limit, *(["--keep-label", "keep"] if labelled else [])]
    archive = shutil.copyfile(before, before.with_name("pruned.db"))
    planned = pruned(archive, "--dry-run", *options)
    assert archive.read_bytes() == before.read_bytes()
    assert pruned(archive, *options) == planned

    left = set(stored(archive))
    assert left == set(IDS) - set(planned) and left >= labelled
    if left != labelled:
        assert (size_with(archive, left, layout) if layout == "shared" else archive.stat().st_size) <= limit
    for build in planned:
        newer = left & set(oldest_first[oldest_first.index(build):])
        assert size_with(before, labelled | newer | {build}, layout) > limit
        assert size_with(before, left | {build}, layout) > limit


def test_a_small_build_outlives_many_pages_of_others(tmp_path):
    archive = shutil.copyfile(mixed(), tmp_path / "symbols.db")
    newest, large = IDS[1], bytes.fromhex(IDS[4])
    sql(archive, "UPDATE symlite_builds SET added = added + 9 WHERE build_id = ?", bytes.fromhex(newest))
    sql(archive, "UPDATE symlite_blocks SET data = zeroblob(20000000)"
                 " WHERE id = (SELECT first_block FROM symlite_layers WHERE build_id = ?)", large)
    limit = size_with(archive, {newest})
    pruned(archive, "--max-size", limit)
    assert newest in stored(archive) and archive.stat().st_size <= limit


def test_a_file_too_large_to_rewrite_is_cut_to_the_page(tmp_path):
    archive = shutil.copyfile(mixed(), tmp_path / "symbols.db")
    for age, build in enumerate(IDS, 1):
        sql(archive, "UPDATE symlite_builds SET added = ? WHERE build_id = ?", age, bytes.fromhex(build))
    for build, size in (IDS[0], 3_000_000), (IDS[-1], 17_000_000):
        sql(archive, "UPDATE symlite_blocks SET data = zeroblob(?) WHERE id = (SELECT first_block"
                     " FROM symlite_layers WHERE build_id = ?)", size, bytes.fromhex(build))
    without_oldest = shutil.copyfile(archive, tmp_path / "without.db")
    symlite("remove", without_oldest, IDS[0])
    limit = without_oldest.stat().st_size
    assert len(pruned(archive, "--dry-run", "--max-size", limit - 1)) > 1
    assert pruned(archive, "--max-size", limit) == IDS[:1]


def test_free_pages_go_before_any_build(tmp_path):
    archive = shutil.copyfile(mixed(), tmp_path / "symbols.db")
    script(archive, LAYOUTS["plain"])
    limit = archive.stat().st_size
    script(archive, "CREATE TABLE gone AS SELECT zeroblob(300000); DROP TABLE gone")
    assert pruned(archive, "--max-size", limit) == []
    assert archive.stat().st_size <= limit
