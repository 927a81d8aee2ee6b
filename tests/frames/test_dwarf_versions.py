"""The main job, for each version of DWARF and both compilers: ingest, delete the binary, ask."""

import pytest

from support.common import (CHAIN, assert_marks, build_chain, build_id, connect, copy_fixture, marks, run,
                            symlite)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("flags", ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gdwarf64",
                                   "-gdwarf-4 -fdebug-types-section", "-gdwarf-5 -ffunction-sections"])
def test_inline_chains_with_the_binary_gone(tmp_path, compiler, flags):
    program = build_chain(tmp_path, *flags.split(), compiler=compiler)
    build, addresses = build_id(program), marks(program)
    symlite("ingest", tmp_path / "a.db", program)
    program.unlink()
    assert_marks(connect(tmp_path / "a.db"), build, addresses, CHAIN)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("version", [4, 5])
def test_paths_are_whole(tmp_path, compiler, version):
    """The linker may put the directory first in .debug_line_str, just where .debug_str ends."""
    (tmp_path / "include").mkdir()
    copy_fixture("chain", tmp_path).joinpath("chain.h").rename(tmp_path / "include" / "chain.h")
    run(compiler, "-O2", f"-gdwarf-{version}", "-Wl,--build-id", "-Iinclude", "main.c", "second.c",
        cwd=tmp_path)
    program = tmp_path / "a.out"
    symlite("ingest", tmp_path / "a.db", program)
    for address in marks(program)[1]:
        rows = connect(tmp_path / "a.db").execute("SELECT file FROM symbolize(?, ?) WHERE depth = 0",
                                                  (build_id(program), address))
        assert rows.fetchall() == [(str(tmp_path / "include" / "chain.h"),)]
