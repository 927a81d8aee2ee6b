"""One build from several files: the best of each is kept, and file offsets are right or unknown."""

import itertools
from contextlib import closing

import pytest

from support.debug_files import (CHAIN_NAMES, COMPILERS, ask, assert_answers, chain, drop_section_headers,
                                 ingest, move, named_sections, put, sections, separate)
from support.common import CHAIN, build_chain, builds, connect, frames, run, symlite

LAYOUTS = [("gcc", "-fuse-ld=bfd"), ("gcc", "-fuse-ld=bfd", "-no-pie", "-Wl,-z,noseparate-code"),
           ("gcc", "-fuse-ld=gold"), ("clang-22", "-fuse-ld=lld-22"),
           ("clang-22", "-fuse-ld=lld-22", "-no-pie", "-Wl,--no-rosegment"),
           ("clang-22", "-fuse-ld=lld-22", "-Wl,-z,separate-loadable-segments")]


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


def apart(program, directory, tool="objcopy"):
    """A stripped binary and a debug file that cannot find each other."""
    stripped, debug = separate(program.path, directory / "bin", tool)
    return stripped, move(debug, directory / "far/away.debug")


def true_offsets(binary):
    """The first and last byte of each loaded section: file offset -> address."""
    return {section.offset + at: section.address + at for section in sections(binary)
            if "A" in section.flags and section.type != "NOBITS" and section.size
            for at in (0, section.size - 1)}


def stored_offsets(archive, build, offsets):
    with closing(connect(archive)) as connection:
        return {offset: connection.execute("SELECT sym_from_offset(?, ?)", (build, offset)).fetchone()[0]
                for offset in offsets}


def assert_best_of_both(archive, program, stripped):
    assert [build["build_id"] for build in builds(archive)] == [program.id]
    assert_answers(archive, program)
    offsets = true_offsets(stripped)
    assert stored_offsets(archive, program.id, offsets) == offsets


@pytest.mark.parametrize("layout", LAYOUTS, ids=" ".join)
@pytest.mark.parametrize("tool", ["objcopy", "eu-strip", "llvm-objcopy-22"])
def test_offsets_from_a_debug_file_are_right_or_unknown(archive, tmp_path, layout, tool):
    program = chain(*layout)
    stripped, debug = apart(program, tmp_path, tool)
    messages = ingest(archive, debug).messages
    assert_answers(archive, program)

    offsets = true_offsets(stripped)
    known = ask(archive, "has_segments FROM sym_builds")
    assert stored_offsets(archive, program.id, offsets) == (offsets if known else dict.fromkeys(offsets))
    assert ("ingest the stripped binary" in messages) == (not known)
    # Only eu-strip leaves the program headers as they were.
    assert known == (tool == "eu-strip")

    assert ingest(archive, stripped) == ("improved", program.id, "")
    assert_best_of_both(archive, program, stripped)


@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[3]], ids=" ".join)
@pytest.mark.parametrize("rewrite", [
    ["objcopy", "--compress-debug-sections"], ["objcopy", "--only-keep-debug"], ["eu-elfcompress"]],
    ids=" ".join)
def test_offsets_from_a_rewritten_debug_file_are_never_wrong(archive, tmp_path, layout, rewrite):
    program = chain(*layout)
    stripped, debug = apart(program, tmp_path, "eu-strip")
    before = debug.read_bytes()
    run(*rewrite, debug)
    assert debug.read_bytes() != before
    ingest(archive, debug)
    offsets = true_offsets(stripped)
    assert stored_offsets(archive, program.id, offsets) in (offsets, dict.fromkeys(offsets))


@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[3]], ids=" ".join)
@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["binary first", "debug file first"])
@pytest.mark.parametrize("together", [False, True], ids=["two runs", "one run"])
def test_either_order_makes_one_build(archive, tmp_path, layout, order, together):
    program = chain(*layout, "-rdynamic")
    files = apart(program, tmp_path)
    kept = put(files[0], tmp_path / "kept")
    if together:
        symlite("ingest", archive, *[files[i] for i in order])
    else:
        for i, status in zip(order, ["added", "improved"]):
            assert ingest(archive, files[i]).status == status
            files[i].unlink()
    assert_best_of_both(archive, program, kept)
    assert ask(archive, "path FROM sym_builds") == str(files[0])


def test_plt_names_of_the_binary_join_the_debug_files_lines(archive, tmp_path):
    program = chain("gcc", "-shared", "-fPIC")
    listing = run("objdump", "-d", program.path).stdout.splitlines()
    [stub] = [int(line.split()[0], 16) for line in listing if line.endswith("<outer@plt>:")]
    for order in itertools.permutations(apart(program, tmp_path)):
        archive.unlink(missing_ok=True)
        for file in order:
            ingest(archive, file)
        assert_answers(archive, program)
        with closing(connect(archive)) as connection:
            assert frames(connection, program.id, stub) == [("outer@plt", None, None)]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("options", [[], ["--force"]], ids=["plain", "forced"])
def test_a_poorer_file_replaces_nothing(archive, tmp_path, compiler, options):
    program = chain(compiler)
    stripped, debug = apart(program, tmp_path)
    run("strip", "--strip-debug", program.path, "-o", tmp_path / "symbols")
    ingest(archive, program.path)
    for poorer in stripped, debug, tmp_path / "symbols", drop_section_headers(stripped, tmp_path / "bare"):
        assert ingest(archive, poorer, *options) == ("known", program.id, "")
        assert_best_of_both(archive, program, stripped)


def test_each_richer_file_improves_the_build(archive, tmp_path):
    program = chain()
    stripped, _ = apart(program, tmp_path)
    run("strip", "--strip-debug", program.path, "-o", tmp_path / "symbols")
    ingest(archive, drop_section_headers(stripped, tmp_path / "bare"))
    assert ingest(archive, stripped).status == "improved"
    assert ask(archive, "sym_from_name(?, '.text')", program.id) == named_sections(stripped)[".text"].address
    for richer, expected in (tmp_path / "symbols", CHAIN_NAMES), (program.path, CHAIN):
        assert ingest(archive, richer).status == "improved"
        assert_answers(archive, program, expected)
    assert ask(archive, "count(*) FROM symlite_layers") == 1


@pytest.mark.parametrize("options", [[], ["--force"]], ids=["plain", "forced"])
def test_a_binary_that_has_lost_its_dwo_files_replaces_nothing(archive, tmp_path, options):
    path = build_chain(tmp_path / "work", "-gsplit-dwarf")
    program = chain()._replace(id=ingest(archive, path).id)
    assert_answers(archive, program)
    units = list(path.parent.glob("*.dwo"))
    assert len(units) == 2
    for unit in units:
        unit.unlink()
    assert ingest(archive, path, *options).status == "known"
    assert_answers(archive, program)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["poorer first", "richer first"])
@pytest.mark.parametrize("options", [[], ["--force"]], ids=["plain", "forced"])
def test_full_dwarf_beats_minimal_dwarf_of_the_same_code(archive, order, options):
    """A hashed or a fixed id does not depend on the debug information."""
    programs = [chain("clang-22", "-Wl,--build-id=0x5eed5eed", *flags)
                for flags in (["-gline-tables-only", "-gno-inline-line-tables"], [])]
    assert programs[0].marks == programs[1].marks
    assert "inlined_subroutine" not in run("llvm-dwarfdump-22", programs[0].path).stdout
    for i in order:
        ingest(archive, programs[i].path, *options)
    assert_answers(archive, programs[1])


def test_dwarf_without_its_line_table_is_poorer(archive, tmp_path):
    program = chain()
    _, debug = separate(program.path, tmp_path / "far")
    path = tmp_path / "prog"
    run("objcopy", "--remove-section=.debug_line", f"--add-gnu-debuglink={debug}", program.path, path)
    assert ".debug_info" in named_sections(path) and ".debug_line" not in named_sections(path)
    ingest(archive, path)
    assert ingest(archive, path, "--debug-dir", debug.parent).status == "improved"
    assert ingest(archive, path, "--force").status == "known"
    assert_answers(archive, program)
