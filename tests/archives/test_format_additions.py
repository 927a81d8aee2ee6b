"""What docs/format.md lets a later release add is passed over by readers, and kept whole by writers."""

import re
import shutil
from contextlib import closing

import pytest
import zstandard

from support import format_reader
from support.format_reader import CODEBOOK, POSTINGS, SYMBOLS, UNWIND, Column, split
from support.keeping import archive_of, assert_answers, assert_holds, program, sql, stored
from support.sql import MARK_LINE, mark_line, scalar
from support.common import FIXTURES, connect, run, symlite
from support.stored_archive import compile_release
from support.unwind import assert_equals_readelf, leb128

LATER_BIT = 1 << 40


def varints(*numbers):
    return b"".join(leb128(number, False) for number in numbers)


def join(columns):
    body = varints(len(columns), *map(len, columns)) + b"".join(columns)
    return zstandard.ZstdCompressor(write_checksum=True).compress(body)


class Edit:
    """A build's one layer, which shares no rows, as a later release might have written it. `kinds` has
    [key, columns], or for a packed block [key, bytes]."""

    def __init__(self, archive, build):
        self.archive, self.build = archive, format_reader.read(archive)[build]
        self.layer, = self.build.layers
        self.record, self.directory = self.layer.record, (split(self.layer.directory) + [b""] * 13)[:13]
        self.directory[10] = b""  # its rows are written in order
        self.first_with_columns = SYMBOLS if self.layer.is_packed else 0
        self.kinds = [[[key, data if kind < self.first_with_columns else split(data)] for key, data in blocks]
                      for kind, blocks in enumerate(self.layer.blocks)]

    def save(self):
        frames = [data if isinstance(data, bytes) else join(data)
                  for blocks in self.kinds for _, data in blocks]
        steps = [key - (blocks[i - 1][0] if i else 0)
                 for blocks in self.kinds for i, (key, _) in enumerate(blocks)]
        frames.insert(0, join([varints(*map(len, self.kinds)), b"".join(frame[-4:] for frame in frames),
                               varints(*steps), *self.directory[3:]]))
        (last,), = sql(self.archive, "SELECT value FROM symlite_meta WHERE key = 'last_block'")
        sql(self.archive, "DELETE FROM symlite_blocks WHERE id >= ?1 AND id < ?1 + ?2",
            self.record.first_block, self.record.blocks)
        for number, frame in enumerate(frames, last + 1):
            sql(self.archive, "INSERT INTO symlite_blocks(id, data) VALUES(?, ?)", number, frame)
        sql(self.archive, "UPDATE symlite_meta SET value = ? WHERE key = 'last_block'", last + len(frames))
        if self.layer.likeness:
            sql(self.archive, "UPDATE symlite_likeness SET first_block = ? WHERE first_block = ?",
                last + 1, self.record.first_block)
        record = self.record._replace(first_block=last + 1, blocks=len(frames), bytes=sum(map(len, frames)),
                                      digest=format_reader.digest(frames[0]))
        sql(self.archive, "REPLACE INTO symlite_layers VALUES(?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
            self.build.id, *record)
        sql(self.archive, "UPDATE symlite_builds SET checksum = ? WHERE build_id = ?",
            format_reader.checksum(self.build.id, self.build.go_id, self.build.arch, [record]), self.build.id)


def new_kinds(edit):
    edit.kinds += [[[5, [b"one"]], [9, [b"two", b"\xff"]]], [], [[0, []]]]


def add_columns(columns):
    columns += [b"\xff" * size for size in range(1, 30)]


def new_directory_columns(edit):
    add_columns(edit.directory)


def new_block_columns(edit):
    for blocks in edit.kinds[edit.first_with_columns:]:
        for _, columns in blocks:
            add_columns(columns)


def new_codebook_columns(edit):
    add_columns(edit.kinds[CODEBOOK][0][1])


def new_contents(edit):
    edit.record = edit.record._replace(contents=edit.record.contents | LATER_BIT | 1 << 3, ingester=99)


def new_posting_spaces(edit):
    """One in the last block, and one in a block of its own."""
    columns = edit.kinds[POSTINGS][-1][1]
    (space, value), (keys, items) = max(edit.layer.postings), Column(columns[0]).varints(2)
    columns[:4] = [varints(keys + 1, items + 1), columns[1] + varints((3 - space << 32) - value),
                   columns[2] + varints(0), columns[3] + varints(2000)]
    edit.kinds[POSTINGS].append([200 << 32, [varints(1, 1), varints(200 << 32), varints(0), varints(2000)]])


def new_rule_flags(edit):
    for _, columns in edit.kinds[UNWIND]:
        old, new = Column(columns[6]), b""
        while old.more():
            start = old.tell()
            flags = format_reader.rule(old).flags | 8 | 128 | 1 << 20
            new += varints(flags) + columns[6][start + 1:old.tell()]
        columns[6] = new


def new_symbol_kinds(edit):
    """Two more symbols, with the last one's name."""
    columns = edit.kinds[SYMBOLS][-1][1]
    columns[0] = varints(Column(columns[0]).varint() + 2)
    for number, more in enumerate([varints(16, 16), varints(4, 4), b"\x11\x83", varints(0, 0)], 1):
        columns[number] += more


# Encoding a layer again would lose the first of these, and keeps the others.
FRAGILE = [new_kinds, new_directory_columns, new_block_columns, new_posting_spaces, new_symbol_kinds]
ADDITIONS = FRAGILE + [new_contents, new_rule_flags]


def edited(archive, *additions, build=None):
    edit = Edit(archive, build or program("ant").id)
    for addition in additions:
        addition(edit)
    edit.save()
    return archive


def listings(archive, build=None):
    build = build or program("ant").id
    with closing(connect(archive)) as db:
        return [db.execute(f"SELECT * FROM {source}", (build,)).fetchall() for source in (
            "sym_symbols(?)", "sym_lines(?)", "sym_inlines(?)", "sym_inlines(?, 'leaf')",
            "sym_lines(?) WHERE file LIKE '%/chain.h'", "sym_symbols(?1) s, sym_symbols(?1, s.name)",
            "(SELECT sym_from_name(?1, name) FROM sym_symbols(?1))")]


def kept(archive):
    layers = format_reader.read(archive)[program("ant").id].layers
    return [layer.record._replace(first_block=0) for layer in layers], stored(archive)[program("ant").id]


@pytest.mark.parametrize("addition", ADDITIONS)
def test_an_addition_is_passed_over_and_kept(tmp_path, addition):
    archive = archive_of(tmp_path / "later.db", "ant", "bee")
    answers, plain = listings(archive), kept(archive)
    later = kept(edited(archive, addition))
    assert later != plain and all(answers)

    symlite("ingest", archive, program("ant").binary, program("cat").binary)
    symlite("remove", archive, "bee")
    symlite("merge", archive, archive_of(tmp_path / "plain.db", "ant"))
    symlite("merge", tmp_path / "copy.db", archive)
    for each in archive, tmp_path / "copy.db":
        assert kept(each) == later and listings(each) == answers
        assert_equals_readelf(each, program("ant").binary)
        assert_holds(each, "ant", "cat")
    symlite("remove", archive, "ant")
    assert_holds(archive, "cat")


@pytest.mark.parametrize("addition", ADDITIONS)
def test_a_layer_of_format_1_is_packed_unless_that_loses_an_addition(tmp_path, addition):
    build, old = "11" * 20, shutil.copyfile(FIXTURES / "format-1" / "symbols.db", tmp_path / "old.db")
    answers = listings(old, build)
    symlite("merge", "--build", build, tmp_path / "new.db", edited(old, addition, build=build))
    symlite("check", tmp_path / "new.db")
    assert listings(old, build) == listings(tmp_path / "new.db", build) == answers
    assert (stored(tmp_path / "new.db")[build] == stored(old)[build]) == (addition in FRAGILE)
    before, after = (format_reader.read(each)[build].layers[0] for each in (old, tmp_path / "new.db"))
    assert (before.record[:4], before.unwind_rows) == (after.record[:4], after.unwind_rows)


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """The archive and the id of each of two similar builds, stored alone."""
    directory, found = tmp_path_factory.mktemp("releases"), []
    for release in 2, 3:
        binary, build = compile_release(directory, release)
        symlite("ingest", binary.with_suffix(".db"), binary)
        found.append((binary.with_suffix(".db"), build))
    return found


def contents(archive, build):
    """What a build's blocks hold, however they are stored."""
    edit = Edit(archive, build)
    return edit.directory, edit.kinds


@pytest.mark.parametrize("addition", [None, new_codebook_columns, *FRAGILE])
def test_a_layer_follows_a_base_unless_that_loses_an_addition(releases, tmp_path, addition):
    (first, _), (second, build) = releases
    target = shutil.copyfile(first, tmp_path / "target.db")
    source = shutil.copyfile(second, tmp_path / "source.db")
    symlite("merge", target, edited(source, *filter(None, [addition]), build=build))
    symlite("check", target)
    assert (contents(target, build) == contents(source, build)) == bool(addition)
    assert listings(target, build) == listings(second, build)


def test_a_codebook_with_an_addition_is_not_taken_for_another_layer(releases, tmp_path):
    (first, base), (second, build) = releases
    target = edited(shutil.copyfile(first, tmp_path / "target.db"), new_codebook_columns, build=base)
    symlite("ingest", target, second.with_suffix(".so"))
    assert contents(target, build) == contents(second, build)


def test_a_block_of_an_unknown_kind_is_checked(tmp_path):
    archive = edited(archive_of(tmp_path / "later.db", "ant"), new_kinds)
    (last,), = sql(archive, "SELECT max(id) FROM symlite_blocks")
    sql(archive, "UPDATE symlite_blocks SET data = ? WHERE id = ?", join([b"sound, but another"]), last)
    assert f"block {last} is missing or fails" in symlite("check", archive, status=1).stderr
    assert_answers(archive, "ant")


def test_a_layer_with_an_unknown_bit_replaces_its_equal_and_is_not_replaced(tmp_path):
    later = edited(archive_of(tmp_path / "later.db", "ant"), new_kinds, new_contents)
    archive = archive_of(tmp_path / "plain.db", "ant")
    symlite("merge", archive, later)
    symlite("ingest", "--force", archive, program("ant").binary)
    assert kept(archive) == kept(later)


def test_an_unknown_bit_does_not_outrank_lines(tmp_path):
    run("strip", "--strip-debug", program("ant").binary, "-o", tmp_path / "bare")
    symlite("ingest", tmp_path / "later.db", tmp_path / "bare")
    archive = edited(tmp_path / "later.db", new_kinds, new_contents)
    (record,), blocks = kept(archive)
    with closing(connect(archive)) as db:
        assert mark_line(db, program("ant")) is None
        scalar(db, "sym_open(?)", str(archive_of(tmp_path / "plain.db", "ant")))
        assert mark_line(db, program("ant")) == MARK_LINE
    symlite("ingest", archive, program("ant").binary)
    assert_holds(archive, "ant")
    assert kept(archive)[0][1:] == [record] and kept(archive)[1][-len(blocks):] == blocks


def test_a_higher_write_format_is_read_but_neither_changed_nor_copied(tmp_path):
    archive, other = archive_of(tmp_path / "later.db", "ant"), archive_of(tmp_path / "other.db", "bee")
    sql(archive, "CREATE TABLE symlite_sources(build_id, text)")
    sql(archive, "REPLACE INTO symlite_meta VALUES('write_format', 3)")
    before = archive.read_bytes()
    for command in (["ingest", archive, program("bee").binary], ["remove", archive, "ant"],
                    ["prune", "--label=release", archive], ["merge", archive, other],
                    ["merge", other, archive]):
        assert re.search("later.db: .*format 3.*upgrade symlite", symlite(*command, status=1).stderr), command
    assert archive.read_bytes() == before
    assert_holds(archive, "ant")
    assert_holds(other, "bee")

    sql(archive, "UPDATE symlite_meta SET value = 2 WHERE key = 'write_format'")
    sql(archive, "INSERT INTO symlite_meta VALUES('later', 'kept')")
    symlite("merge", archive, other)
    assert_holds(archive, "ant", "bee")
    assert sql(archive, "SELECT value FROM symlite_meta WHERE key = 'later'") == [("kept",)]
