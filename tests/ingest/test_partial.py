"""A build that is read several times, each time without other companions, ends with the best of all."""

import functools
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from support import format_reader
from support.debug_files import ask, assert_answers, describe, ingest
from support.format import assert_read_as_observed, observe
from support.one_id import add, drop_fingerprints, frames_of
from support.common import build_chain, build_id, connect, run, scratch, symlite

UNITS = 10


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


def keep_only(path, kept):
    """Leave only these of the .dwo files beside a binary."""
    hidden = path.parent / "hidden"
    hidden.mkdir(exist_ok=True)
    for unit in sorted([*path.parent.glob("*.dwo"), *hidden.iterdir()]):
        shutil.move(unit, (path.parent if unit.name in kept else hidden) / unit.name)


def listings(archive, build):
    with closing(connect(archive)) as db:
        return [db.execute(f"SELECT * FROM {source}(?)", (build,)).fetchall()
                for source in ("sym_lines", "sym_inlines", "sym_symbols")]


@pytest.mark.parametrize("fingerprint", [True, False])
@pytest.mark.parametrize("how", ["ingest", "merge"])
@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_each_side_lacks_another_unit(archive, tmp_path, compiler, how, fingerprint):
    path = build_chain(tmp_path / "work", "-gsplit-dwarf", compiler=compiler)
    program = describe(path)
    first, second = (unit.name for unit in path.parent.glob("*.dwo"))
    ingest(tmp_path / "whole.db", path)

    keep_only(path, [first])
    ingest(archive, path)
    if not fingerprint:
        drop_fingerprints(archive)
    assert add(how, archive, path)[0] == "known"
    keep_only(path, [second])
    assert add(how, archive, path)[0] == "improved"
    for kept in [first], [second], []:
        keep_only(path, kept)
        assert add(how, archive, path)[0] == "known"
        add(how, archive, path, "--force")
    assert_answers(archive, program)
    assert listings(archive, program.id) == listings(tmp_path / "whole.db", program.id)
    keep_only(path, [first, second])
    assert_read_as_observed(format_reader.read(archive)[program.id], observe(path))
    symlite("check", archive)


@functools.cache
def many_units():
    directory = scratch()
    for i in range(UNITS):
        (directory / f"{i}.c").write_text(
            f"static inline __attribute__((always_inline)) int inner{i}(int x) {{ return x * x; }}\n"
            f"int outer{i}(int x) {{ return inner{i}(x); }}\n")
    run("gcc", "-g", "-O1", "-gsplit-dwarf", "-fPIC", "-c", *(f"{i}.c" for i in range(UNITS)), cwd=directory)
    run("gcc", "-shared", "-Wl,--build-id", *(f"{i}.o" for i in range(UNITS)), "-o", "many.so", cwd=directory)
    return SimpleNamespace(path=directory / "many.so", id=build_id(directory / "many.so"))


def units_with_inlined_calls(archive):
    library = many_units()
    return [i for i in range(UNITS) if frames_of(archive, library.id, library.path, f"outer{i}") ==
            [(f"inner{i}", f"{i}.c", 1), (f"outer{i}", f"{i}.c", 2)]]


@pytest.mark.parametrize("how", ["ingest", "merge"])
def test_more_sides_than_layers(archive, how):
    for i in range(UNITS):
        keep_only(many_units().path, [f"{i}.dwo"])
        add(how, archive, many_units().path)
    assert units_with_inlined_calls(archive) == list(range(UNITS))
    assert ask(archive, "count(*) FROM symlite_layers") == 1
    assert ask(archive, "missing FROM symlite_layers") == 0


@pytest.mark.parametrize("how", ["ingest", "merge"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_side_that_lacks_fewer_does_not_win_whole(archive, order, how):
    for kept in [[0], [1, 2, 3]][::order]:
        keep_only(many_units().path, [f"{i}.dwo" for i in kept])
        add(how, archive, many_units().path)
    assert units_with_inlined_calls(archive) == [0, 1, 2, 3]
    assert ask(archive, "missing FROM symlite_layers") == UNITS - 4


@pytest.mark.parametrize("how", ["ingest", "merge"])
def test_a_debug_file_and_a_binary_each_lack_a_unit(archive, tmp_path, how):
    library = many_units()
    run("objcopy", "--only-keep-debug", library.path, tmp_path / "debug")
    for path, unit in (library.path, 4), (tmp_path / "debug", 5):
        keep_only(library.path, [f"{unit}.dwo"])
        assert add(how, archive, path)[0] != "known"
    assert units_with_inlined_calls(archive) == [4, 5]
    assert ask(archive, "has_segments FROM sym_builds") == 1
