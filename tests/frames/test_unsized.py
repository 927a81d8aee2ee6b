"""A symbol without a size does not lend its name to the stripped functions after it."""

from contextlib import closing

from support.common import build_id, connect, frames, run, symbols, symlite

SOURCE = """
.text
.globl exported
.type exported, @function
exported:
    .cfi_startproc
    nop
    ret
    .cfi_endproc
.type private, @function
private:
    .cfi_startproc
    nop
    ret
    .cfi_endproc
.size private, . - private
"""


def test_it_ends_where_the_unwind_table_starts_another_function(tmp_path):
    run("gcc", "-shared", "-nostdlib", "-Wl,--build-id", "-xassembler", "-", "-o", "whole.so", input=SOURCE,
        cwd=tmp_path)
    run("strip", "whole.so", "-o", "stripped.so", cwd=tmp_path)
    symlite("ingest", tmp_path / "symbols.db", tmp_path / "stripped.so")
    build, at = build_id(tmp_path / "whole.so"), symbols(tmp_path / "whole.so")
    with closing(connect(tmp_path / "symbols.db")) as db:
        assert frames(db, build, at["exported"] + 1) == [("exported", None, None)]
        assert frames(db, build, at["private"]) == frames(db, build, at["private"] + 1) == []
