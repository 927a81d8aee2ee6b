"""The main job, for each version of DWARF and both compilers: ingest, delete the binary, ask."""

import pytest

from support import CHAIN, assert_marks, build_chain, build_id, connect, marks, symlite


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("flags", ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gdwarf64",
                                   "-gdwarf-4 -fdebug-types-section", "-gdwarf-5 -ffunction-sections"])
def test_inline_chains_with_the_binary_gone(tmp_path, compiler, flags):
    program = build_chain(tmp_path, *flags.split(), compiler=compiler)
    build, addresses = build_id(program), marks(program)
    symlite("ingest", tmp_path / "a.db", program)
    program.unlink()
    assert_marks(connect(tmp_path / "a.db"), build, addresses, CHAIN)
