"""What docs/format.md lets a later release add is passed over by readers, and kept whole by writers."""

import re
import shutil
from contextlib import closing

import pytest
import zstandard

from support import format_reader
from support.format_reader import POSTINGS, SYMBOLS, UNWIND, Column, split
from support.keeping import archive_of, assert_answers, assert_holds, ids, program, sql, stored
from support.sql import MARK_LINE, mark_line, scalar
from support.common import connect, run, symlite
from support.unwind import assert_equals_readelf, leb128

LATER_BIT = 1 << 40


def varints(*numbers):
    return b"".join(leb128(number, False) for number in numbers)


def join(columns):
    body = varints(len(columns), *map(len, columns)) + b"".join(columns)
    return zstandard.ZstdCompressor(write_checksum=True).compress(body)


class Edit:
    """The one layer of ant, as a later release might have written it. `kinds` has [key, columns]."""

    def __init__(self, archive):
        self.archive, self.build = archive, format_reader.read(archive)[program("ant").id]
        self.layer, = self.build.layers
        self.record, self.directory = self.layer.record, split(self.layer.directory)
        self.kinds = [[[key, split(frame)] for key, frame in blocks] for blocks in self.layer.blocks]

    def save(self):
        frames = [join(columns) for blocks in self.kinds for _, columns in blocks]
        steps = [key - (blocks[i - 1][0] if i else 0)
                 for blocks in self.kinds for i, (key, _) in enumerate(blocks)]
        frames.insert(0, join([varints(*map(len, self.kinds)), b"".join(frame[-4:] for frame in frames),
                               varints(*steps), *self.directory[3:]]))
        (last,), = sql(self.archive, "SELECT value FROM symlite_meta WHERE key = 'last_block'")
        sql(self.archive, "DELETE FROM symlite_blocks WHERE id >= ?1 AND id < ?1 + ?2",
            self.record.first_block, self.record.blocks)
        for number, frame in enumerate(frames, last + 1):
            sql(self.archive, "INSERT INTO symlite_blocks VALUES(?, ?)", number, frame)
        sql(self.archive, "UPDATE symlite_meta SET value = ? WHERE key = 'last_block'", last + len(frames))
        record = self.record._replace(first_block=last + 1, blocks=len(frames), bytes=sum(map(len, frames)),
                                      digest=format_reader.digest(frames[0]))
        sql(self.archive, "REPLACE INTO symlite_layers VALUES(?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
            self.build.id, *record)
        sql(self.archive, "UPDATE symlite_builds SET checksum = ? WHERE build_id = ?",
            format_reader.checksum(self.build.id, self.build.go_id, self.build.arch, [record]), self.build.id)


def new_kinds(edit):
    edit.kinds += [[[5, [b"one"]], [9, [b"two", b"\xff"]]], [], [[0, []]]]


def new_columns(edit):
    for columns in [edit.directory] + [columns for blocks in edit.kinds for _, columns in blocks]:
        columns += [b"\xff" * size for size in range(1, 30)]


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
            flags = format_reader.rule(old).flags | 4 | 128 | 1 << 20
            new += varints(flags) + columns[6][start + 1:old.tell()]
        columns[6] = new


def new_symbol_kinds(edit):
    """Two more symbols, with the last one's name."""
    columns = edit.kinds[SYMBOLS][-1][1]
    columns[0] = varints(Column(columns[0]).varint() + 2)
    for number, more in enumerate([varints(16, 16), varints(4, 4), b"\x11\x83", varints(0, 0)], 1):
        columns[number] += more


ADDITIONS = [new_kinds, new_columns, new_contents, new_posting_spaces, new_rule_flags, new_symbol_kinds]


def edited(archive, *additions):
    edit = Edit(archive)
    for addition in additions:
        addition(edit)
    edit.save()
    return archive


def listings(archive):
    with closing(connect(archive)) as db:
        return [db.execute(f"SELECT * FROM {source}", (program("ant").id,)).fetchall() for source in (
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
    sql(archive, "INSERT INTO symlite_meta VALUES('write_format', 2)")
    before = archive.read_bytes()
    for command in (["ingest", archive, program("bee").binary], ["remove", archive, "ant"],
                    ["prune", "--label=release", archive], ["merge", archive, other],
                    ["merge", other, archive]):
        assert re.search("later.db: .*format 2.*upgrade symlite", symlite(*command, status=1).stderr), command
    assert archive.read_bytes() == before
    assert_holds(archive, "ant")
    assert_holds(other, "bee")

    sql(archive, "UPDATE symlite_meta SET value = 1 WHERE key = 'write_format'")
    sql(archive, "INSERT INTO symlite_meta VALUES('later', 'kept')")
    symlite("merge", archive, other)
    assert_holds(archive, "ant", "bee")
    assert sql(archive, "SELECT value FROM symlite_meta WHERE key = 'later'") == [("kept",)]


@pytest.fixture(params=["plain", "indexed"])
def shared(tmp_path, request):
    """Three builds that differ only in their ids, and so share every block."""
    archive = archive_of(tmp_path / "shared.db", "ant", "bee", "cat")
    sql(archive, "INSERT INTO symlite_blocks SELECT -min(id), data FROM symlite_blocks GROUP BY data")
    sql(archive, "UPDATE symlite_blocks AS b SET data = (SELECT id FROM symlite_blocks"
                 " WHERE id < 0 AND data = b.data) WHERE id > 0")
    if request.param == "indexed":
        sql(archive, "CREATE INDEX symlite_blocks_by_shared ON symlite_blocks(data)"
                     " WHERE typeof(data) = 'integer'")
    assert shared_rows(archive) == 7
    return archive


def shared_rows(archive):
    return sql(archive, "SELECT count(*) FROM symlite_blocks WHERE id < 0")[0][0]


def test_shared_blocks_are_read_checked_and_copied(shared, tmp_path):
    assert_answers(shared, "ant", "bee", "cat")
    assert sorted(format_reader.read(shared)) == ids("ant", "bee", "cat")
    assert "ok: 3 builds, 21 blocks" in symlite("check", shared).stderr
    symlite("merge", tmp_path / "copy.db", shared)
    assert stored(tmp_path / "copy.db") == stored(archive_of(tmp_path / "plain.db", "ant", "bee", "cat"))
    assert_holds(tmp_path / "copy.db", "ant", "bee", "cat")


@pytest.mark.parametrize("last_step", ["remove", "remove damaged", "replace"])
def test_a_shared_block_lasts_as_long_as_it_is_named(shared, last_step):
    symlite("ingest", shared, program("dog").binary)
    sql(shared, "UPDATE symlite_layers SET first_block = -9, blocks = 9 WHERE build_id = ?",
        bytes.fromhex(program("dog").id))
    symlite("remove", shared, "ant", "dog")
    symlite("ingest", "--force", shared, program("bee").binary)
    assert shared_rows(shared) == 7
    assert_answers(shared, "bee", "cat")
    symlite("check", shared)

    if last_step == "remove damaged":
        sql(shared, "DELETE FROM symlite_builds WHERE build_id = ?", bytes.fromhex(program("cat").id))
    symlite(*["ingest", "--force", shared, program("cat").binary] if last_step == "replace" else
            ["remove", shared, program("cat").id])
    assert shared_rows(shared) == 0
    assert_answers(shared, "bee")
    symlite("check", shared)


@pytest.mark.parametrize("change", [
    "DELETE FROM symlite_blocks WHERE id = -2", "UPDATE symlite_blocks SET data = -2 WHERE id = -2",
    "UPDATE symlite_blocks SET data = -3 WHERE data = -2",
    "UPDATE symlite_blocks SET data = 1000 WHERE data = -2;"
    " UPDATE symlite_blocks SET id = 1000 WHERE id = -2"])
def test_a_bad_name_of_a_shared_block_is_damage(shared, tmp_path, change):
    sound = shutil.copyfile(shared, tmp_path / "sound.db")
    for statement in change.split(";"):
        sql(shared, statement)
    assert "3 of 3 builds damaged" in symlite("check", shared, status=1).stderr
    assert "block 2 is missing" in symlite("lookup", shared, "ant", hex(program("ant").marks[3][0]),
                                           status=1).stderr
    symlite("merge", "--force", shared, sound)
    assert_answers(shared, "ant", "bee", "cat")
    assert shared_rows(shared) == 0
