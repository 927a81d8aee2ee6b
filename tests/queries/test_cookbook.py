"""Each query of docs/cookbook.md, as it stands there. The source, readelf and the composed samples give
the answers."""

import platform
import re
from types import SimpleNamespace

import pytest

from support.composed import compose
from support.reverse import symbol_table
from support.common import ROOT, build_id, connect, copy_fixture, line_of, marks, run, symlite

PAGE = (ROOT / "docs/cookbook.md").read_text()
QUERIES = dict(re.findall(r"^### (.*?)\n.*?```sql\n(.*?)```", PAGE, re.S | re.M))
del QUERIES["Crashes by their top frames"]  # test_core_crashes.py has the dumps for it
FILE = "/src/server.c"
STORE = 10  # bytes in the instruction of a mark
RECIPES = {}


def line(text):
    return line_of("cookbook/server.c", text)


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    directory = copy_fixture("cookbook", tmp_path_factory.mktemp("cookbook"))
    for name, flags in ("old", ["-DOLD"]), ("new", []):
        (directory / name).mkdir()
        run("gcc", "-O1", "-g", f"-ffile-prefix-map={directory}=/src", "-Wl,--build-id", *flags, "server.c",
            "-o", f"{name}/server", cwd=directory)
    binary, archive = directory / "new/server", directory / "symbols.db"
    symlite("ingest", "symbols.db", "old/server", "new/server", cwd=directory)
    run(f"qemu-{platform.machine()}", "-d", "exec,nochain,in_asm,page", "-D", "qemu.log", binary,
        cwd=directory)
    symlite("import", "--exe", binary, archive, "run.db", "qemu.log", cwd=directory)

    old, new = ({symbol.name: symbol for symbol in symbol_table(directory / name / "server")}
                for name in ("old", "new"))
    at, main, in_reply = marks(binary), new["main"].address, marks(binary)[5][0]
    kitchen = SimpleNamespace(directory=directory, archive=archive, id=build_id(binary), old=old, new=new,
                              at=at)
    compose(directory / "samples.db", kitchen, like=directory / "run.db", samples=[
        ([main, at[1][0]], 1), ([main, at[2][0]], 2), ([main, at[3][0]], 4), ([main, at[1][1]], 8),
        ([main, in_reply, at[1][0]], 16), ([main, in_reply, in_reply, at[3][0]], 32), ([0x999999], 64)])
    return kitchen


def recipe(title, trace="samples.db"):
    """Registers a function that gives the right rows."""
    return lambda answer: RECIPES.update({title: (trace, answer)})


@recipe("Hottest inlined lines")
def _(kitchen):
    return [("checksum", FILE, line("0x5eed0001"), 1 + 8 + 16), ("checksum", FILE, line("0x5eed0002"), 2)]


@recipe("Hottest copies of an inlined function")
def _(kitchen):
    return [("parse", FILE, line("in parse"), 1 + 2 + 16), ("reply", FILE, line("in reply"), 8)]


@recipe("Callers of a function")
def _(kitchen):
    return [("reply", 16 + 32), ("main", 1 + 2 + 4)]


@recipe("Hot spots under one function")
def _(kitchen):
    return [("parse", 32), ("checksum", 8 + 16)]


@recipe("Builds to ingest next")
def _(kitchen):
    return [("/bin/prog", kitchen.id, "unknown-address", 64)]


@recipe("Functions that never ran", trace="run.db")
def _(kitchen):
    return [("recover", FILE, line("void recover"))]


@recipe("Size cost of inlining")
def _(kitchen):
    return [("checksum", 2, 4 * STORE)]


@recipe("Growth between two builds")
def _(kitchen):
    old, new = kitchen.old, kitchen.new
    return [("recover", 0, new["recover"].size), ("parse", old["parse"].size, old["parse"].size + STORE),
            ("legacy", old["legacy"].size, 0)]


@recipe("Code size by source file")
def _(kitchen):
    return [(FILE, sum(kitchen.new[name].size for name in ("parse", "reply", "recover", "main")))]


@recipe("From file and line to addresses")
def _(kitchen):
    return [(hex(address), STORE, "checksum") for address in kitchen.at[1]]


@recipe("The variable at an address")
def _(kitchen):
    [held] = [each for each in kitchen.new.values() if each.address <= 0x4100 < each.address + each.size]
    return [(held.name, 0x4100 - held.address, FILE, line(f" {held.name}["))]


@pytest.mark.parametrize("title", sorted({*QUERIES, *RECIPES}))
def test_query(kitchen, title):
    trace, answer = RECIPES[title]
    connection = connect(kitchen.directory / trace)
    connection.execute("ATTACH ? AS symbols", (str(kitchen.archive),))
    assert connection.execute(QUERIES[title]).fetchall() == answer(kitchen)
