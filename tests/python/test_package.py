"""The Python package, installed from its wheel outside the checkout. The source gives the frames."""

import importlib
import json
import os
import re
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
import pandas
import pytest

from support.common import CHAIN, PYTHON_LEAKS, ROOT, connect, host_environment, run, symbols
from support.packaging import commit_working_tree, make_environment, make_from_this_build
from support.sql import chain, chain_without_lines

PIP = (sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-cache-dir",
       "--disable-pip-version-check", "--target")
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    wheel = make_from_this_build("wheel", f"WHEEL_DIR={directory}/it's here").stdout.strip()
    run(sys.executable, "-m", "wheel", "unpack", wheel, cwd=directory)  # which checks the RECORD
    run(*PIP, directory / "site", wheel)
    return directory / "site"


@pytest.fixture(scope="module")
def symlite(site):
    sys.path.insert(0, str(site))
    yield importlib.import_module("symlite")
    sys.path.remove(str(site))


@pytest.fixture
def archive(symlite):
    with symlite.Archive(chain().archive) as opened:
        yield opened


def places(frames):
    return [(frame.function, os.path.basename(frame.file), frame.line) for frame in frames]


@pytest.mark.parametrize("convert", [
    list, iter, numpy.array, pandas.Series, lambda a: numpy.array(a, "uint64"),
    lambda a: numpy.array(a, ">u4"), lambda a: numpy.array(a, float),
    lambda a: list(numpy.array(a, "uint64")), lambda a: list(map(hex, a)),
    lambda a: pandas.array(a, "UInt64")])
def test_any_kind_of_list(archive, convert):
    at = chain().marks
    found = archive.symbolize(chain().id, convert([at[5][0], 1, at[3][0], at[5][0]]))
    assert list(map(places, found)) == [CHAIN[5][0], [], CHAIN[3][0], CHAIN[5][0]]


@pytest.mark.parametrize("program", [chain, chain_without_lines])
def test_frames_have_the_columns_of_sql(symlite, program):
    program, addresses = program(), range(0x1000, 0x1200)
    db = connect(program.archive)
    expected = [db.execute("SELECT * FROM symbolize(?, ?)", (program.id, address)).fetchall()
                for address in addresses]
    assert any(expected) and symlite.Archive(program.archive).symbolize(bytes.fromhex(program.id),
                                                                        addresses) == expected
    columns = db.execute("SELECT * FROM symbolize(NULL, 0)").description
    assert symlite.Frame._fields == tuple(column[0] for column in columns)


def test_kernel_addresses(symlite):
    program = chain("-fno-pie", "-no-pie", "-nostdlib", "-mcmodel=kernel", "-Wl,-e,main",
                    "-Wl,-Ttext-segment=0xffffffff81000000")
    archive, unsigned = symlite.Archive(program.archive), numpy.array(program.marks[3], "uint64")
    for addresses in unsigned, unsigned.view("int64"), program.marks[3]:
        assert list(map(places, archive.symbolize(program.id, addresses))) == CHAIN[3]
    with pytest.raises(ValueError, match="under 2\\^53"):
        archive.symbolize(program.id, unsigned.astype(float))


@pytest.mark.parametrize("kind", [float, "Int64", object])
def test_columns_keep_what_is_missing(symlite, kind):
    first, second = chain(), chain("-O1")
    table = pandas.DataFrame({"id": [first.id, first.id, None, second.id, "ab" * 20],
                              "addr": pandas.Series([first.marks[5][0], None, 7, second.marks[3][0], 7],
                                                    dtype=kind)})
    archive = symlite.Archive(first.archive, second.archive)
    frames = pandas.DataFrame(archive.symbolize(table.id, table.addr, columns=True, skip_unknown_builds=True))
    assert list(zip(frames["index"], frames.function)) == [(0, "local_step"), (0, "second"), (1, None),
                                                           (2, None), (3, "outer"), (4, None)]
    assert archive.symbolize(first.id, []) == [] and archive.symbolize([], [], columns=True)["line"] == []


def test_failures_have_the_library_s_message(symlite, archive, tmp_path):
    (tmp_path / "notes.txt").write_text("not an archive\n" * 100)
    for name in "absent.db", "notes.txt":
        with pytest.raises(symlite.Error, match=f"{name}: "):
            symlite.Archive(tmp_path / name)
    with pytest.raises(symlite.UnknownBuild, match="abab"):
        archive.symbolize("ab" * 20, [1])
    with pytest.raises(symlite.Error, match="'prog' is not a build id"):
        archive.symbolize("prog", [1])
    assert archive.build_id("prog") == chain().id
    with pytest.raises(symlite.AmbiguousBuild, match=chain().id):
        symlite.Archive(chain().archive, chain("-O1").archive).build_id("prog")
    damaged = shutil.copy(chain().archive, tmp_path)
    sqlite3.connect(damaged,
                    isolation_level=None).execute("UPDATE symlite_blocks SET data = zeroblob(length(data))")
    with pytest.raises(symlite.CorruptArchive, match="symbols.db"):
        symlite.Archive(damaged).symbolize(chain().id, chain().marks[3], skip_unknown_builds=True)
    archive.close()
    with pytest.raises(symlite.Error, match="closed"):
        archive.symbolize(chain().id, [1])


@pytest.mark.parametrize("ids, addresses", [
    ("ab", ["401000"]), ("ab", [1.5]), ("ab", [2**64]), ("ab", numpy.array([1], "float32")), ("ab", 4096),
    ("ab", "0x10"),
    ("ab", numpy.zeros((2, 2), int)), (["ab"], [1, 2]), ([12], [1]), (None, [1])], ids=str)
def test_what_is_no_address_or_id_is_refused(archive, ids, addresses):
    with pytest.raises((TypeError, ValueError), match="address|build id"):
        archive.symbolize(ids, addresses)


def test_threads_share_an_archive(archive):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda mark: archive.symbolize(chain().id, chain().marks[mark] * 500),
                           [3, 5, 6, 7] * 8)
        assert [places(found[-1]) for found in answers] == [CHAIN[mark][0] for mark in [3, 5, 6, 7] * 8]


def test_connections(symlite, site):
    db = symlite.connect(chain().archive, timeout=1)
    assert db.execute("SELECT sym_from_name(?, 'main')",
                      (chain().id,)).fetchall() == [(symbols(chain().binary)["main"],)]
    assert symlite.loadable_path().startswith(str(site))
    with pytest.raises(sqlite3.OperationalError, match="not authorized"):
        db.execute("SELECT load_extension(?)", (symlite.loadable_path(),))
    with pytest.raises(symlite.Error, match="use symlite.Archive"):
        symlite.load(object())


BATCH = """
import json, sys
sys.modules["sqlite3"] = sys.modules["numpy"] = None
import symlite
frames, = symlite.Archive(sys.argv[1]).symbolize(sys.argv[2], [int(sys.argv[3])])
print(json.dumps([frame.function for frame in frames]))
"""


def assert_batches_work(site, directory):
    done = run(sys.executable, "-c", BATCH, chain().archive, chain().id, chain().marks[5][0], cwd=directory,
               env=host_environment(PYTHONPATH=site, **PYTHON_LEAKS))
    assert json.loads(done.stdout) == ["local_step", "second"]


def test_batches_need_neither_sqlite3_nor_numpy(site, tmp_path):
    assert_batches_work(site, tmp_path)


@pytest.mark.own_build
def test_pip_builds_it_from_git(tmp_path):
    origin = commit_working_tree(tmp_path / "origin.git")
    run(*PIP, tmp_path / "site", f"git+{origin.as_uri()}", env={**make_environment(), "CFLAGS": "-O0"},
        timeout=900)
    shutil.rmtree(origin)
    assert_batches_work(tmp_path / "site", tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=["sql", "batch"])
def test_the_examples_of_the_docs(site, tmp_path, example):
    program = chain()
    (tmp_path / "symbols.db").symlink_to(program.archive)
    samples = pandas.DataFrame({"build_id": program.id,
                                "addr": [*program.marks[3] * 2, None, *program.marks[5]]})
    samples.to_csv(tmp_path / "samples.csv")
    samples.to_sql("samples", sqlite3.connect(tmp_path / "trace.db"))
    printed = run(sys.executable, "-c", example, cwd=tmp_path,
                  env=host_environment(PYTHONPATH=site, **PYTHON_LEAKS)).stdout
    assert printed.split()[-2:] == ["outer,2", "local_step,1"]


def test_it_is_typed(site):
    assert (site / "symlite/py.typed").exists()
