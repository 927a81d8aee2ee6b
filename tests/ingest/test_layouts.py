"""A rewritten binary keeps its id and moves its file offsets. The right answers are the kernel's maps."""

import functools
import itertools
from contextlib import closing
from types import SimpleNamespace

import pytest

from support import format_reader
from support.debug_files import ask, ingest, named_sections
from support.maps import NO_BIAS, Map, Region, Target, address_of, check, compile_to, mappings, module
from support.one_id import add, drop_fingerprints, insert_page, patchelf
from support.stack import functions, need_ptrace, settle, stack
from support.common import build_id, connect, run, scratch, symlite

KINDS = {"fixed": (["-no-pie"], patchelf), "fixed, lld": (["-no-pie", "-fuse-ld=lld"], patchelf),
         "fixed, one segment": (["-no-pie", "-Wl,-z,noseparate-code"], patchelf),
         "movable": (["-pie"], patchelf), "movable, shifted": (["-pie"], insert_page)}
PAGE = 4096


def observe(path):
    """Where the kernel put the code of a file, and which of its bytes `main` is."""
    with Target(path) as target:
        listed = [each for each in mappings(target.pid) if each.path == str(path)]
        bias = target.biases[str(path)]
    address = address_of(path, "main")
    [code] = [each for each in listed if each.start <= bias + address < each.end]
    return SimpleNamespace(path=path, listed=listed, code=code, bias=bias, address=address,
                           offset=bias + address - code.start + code.offset)


@functools.cache
def pair(kind):
    """A program with several pages of code, as it was linked and as it was rewritten."""
    flags, rewrite = KINDS[kind]
    directory = scratch()
    (directory / "room.c").write_text('void room(void) { __asm__(".skip 20000, 0x90"); }')
    built = compile_to(directory / "built", "target.c", "-g", directory / "room.c", *flags)
    both = observe(built), observe(rewrite(built, directory / "shipped"))
    assert build_id(both[1].path) == build_id(built)
    assert (both[0].offset == both[1].offset) == (kind == "movable")
    return both


def from_offset(archive, seen, *mapping):
    return ask(archive, f"sym_from_offset(?, ?{', ?' * len(mapping)})", build_id(seen.path), seen.offset,
               *mapping)


def from_mapping(archive, seen):
    return from_offset(archive, seen, seen.code.start, seen.code.end, seen.code.offset)


def worked_out_bias(archive, seen, start, end, offset, regions=()):
    with Map(archive=archive) as found:
        check(found.set([module("gone", start, end, offset, 123, build_id(seen.path), NO_BIAS)], regions))
        return None if found.modules()[0].flags & NO_BIAS else found.modules()[0].bias


def biases(archive, seen):
    """From the mapping of its code, and from all its mappings as one."""
    code = seen.code
    return [worked_out_bias(archive, seen, code.start, code.end, code.offset,
                            [Region(code.start, code.end, 1)]),
            worked_out_bias(archive, seen, seen.listed[0].start, seen.listed[-1].end, 0)]


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


@pytest.mark.parametrize("how", ["ingest", "merge"])
@pytest.mark.parametrize("order", [1, -1], ids=["built first", "shipped first"])
@pytest.mark.parametrize("kind", KINDS)
def test_both_layouts_answer(archive, kind, order, how):
    first, second = pair(kind)[::order]
    ingest(archive, first.path)
    size = ask(archive, "sum(bytes) FROM symlite_layers")
    assert add(how, archive, second.path)[0] == "improved"
    assert ask(archive, "sum(bytes) FROM symlite_layers") < size + 300
    for seen in first, second:
        assert add(how, archive, seen.path)[0] == "known"
        assert from_mapping(archive, seen) == seen.address
        assert from_offset(archive, seen) in (seen.address, None)
        assert from_offset(archive, seen, None, None, None) == from_offset(archive, seen)
        assert biases(archive, seen) == [seen.bias] * 2
    symlite("check", archive)


@pytest.mark.parametrize("kind", ["fixed", "movable, shifted"])
def test_an_offset_alone_is_null_where_the_layouts_disagree(archive, kind):
    built, shipped = pair(kind)
    symlite("ingest", archive, built.path, shipped.path)
    text = named_sections(built.path)[".text"]
    assert ask(archive, "sym_from_offset(?, ?)", build_id(built.path), text.offset + 2 * PAGE) is None


@pytest.mark.parametrize("fingerprint", [True, False])
@pytest.mark.parametrize("order", [1, -1], ids=["built is stored", "shipped is stored"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_other_layout_is_never_answered_wrongly(archive, kind, order, fingerprint):
    stored, seen = pair(kind)[::order]
    ingest(archive, stored.path)
    if not fingerprint:
        drop_fingerprints(archive)
    knowable = kind != "movable, shifted"
    assert from_mapping(archive, seen) == (seen.address if knowable else None)
    assert biases(archive, seen) == [seen.bias if knowable else None, seen.bias]


@pytest.mark.parametrize("kind", ["fixed", "fixed, lld", "movable"])
def test_a_piece_of_a_mapping_is_enough(archive, kind):
    symlite("ingest", archive, *(each.path for each in pair(kind)))
    for seen in pair(kind):
        start = (seen.bias + seen.address) & -PAGE
        assert from_offset(archive, seen, start, start + PAGE, seen.offset & -PAGE) == seen.address


@pytest.mark.parametrize("order", [1, -1], ids=["built is stored", "shipped is stored"])
@pytest.mark.parametrize("kind", ["fixed", "movable, shifted"])
def test_the_stack_of_either_layout(archive, kind, order):
    need_ptrace()
    stored, seen = pair(kind)[::order]
    ingest(archive, stored.path)
    with Target(seen.path) as target:
        settle(target.pid)
        [thread], _ = stack(archive, "--pid", target.pid)
    assert "main" in functions(thread) and functions(thread)[-1] == "_start"


def test_a_fixed_program_needs_only_its_debug_file(archive, tmp_path):
    built, shipped = pair("fixed")
    run("objcopy", "--only-keep-debug", built.path, tmp_path / "debug")
    ingest(archive, tmp_path / "debug")
    assert [from_mapping(archive, seen) for seen in (built, shipped)] == [built.address] * 2


def stored_layouts(archive):
    [build] = format_reader.read(archive).values()
    return sorted([segment[:4] for segment in layout] for layout in build.layouts())


def load_segments(path):
    rows = [line.split() for line in run("readelf", "-lW", path).stdout.splitlines() if " LOAD " in line]
    return [tuple(int(row[i], 16) for i in (2, 1, 4, 5)) for row in rows]


@pytest.mark.parametrize("how", ["ingest", "merge"])
def test_a_layout_outlives_its_layer(archive, tmp_path, how):
    built, shipped = pair("fixed")
    run("eu-strip", "-o", tmp_path / "stripped", built.path)
    for order in itertools.permutations([tmp_path / "stripped", shipped.path]):
        archive.unlink(missing_ok=True)
        for path in order:
            add(how, archive, path)
        add(how, archive, shipped.path, "--force")
        assert stored_layouts(archive) == sorted(map(load_segments, order))


def test_more_layouts_than_layers_are_merged(tmp_path):
    built = pair("movable")[0].path
    copies = [patchelf(built, tmp_path / f"copy{i}", "/lib" * (8 * i + 8)) for i in range(12)]
    symlite("ingest", tmp_path / "one.db", *copies[:7])
    symlite("ingest", tmp_path / "two.db", *copies[5:])
    symlite("merge", tmp_path / "all.db", tmp_path / "one.db", tmp_path / "two.db")
    assert stored_layouts(tmp_path / "all.db") == sorted(map(load_segments, copies))
    with closing(connect(tmp_path / "all.db")) as db:
        assert db.execute("SELECT count(*) FROM symlite_layers").fetchall() == [(2,)]
