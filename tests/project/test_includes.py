"""Includes point one way: tools -> {ingest, ext} -> schema, and queries need neither libelf nor libdw."""

import os
import re

import pytest

from support.common import BUILD, EXTENSION, ROOT, run

MAY_USE = {"schema": {"schema"}, "ext": {"ext", "schema"}, "ingest": {"ingest", "schema"},
           "tools": {"tools", "ingest", "ext", "schema"}}
# Not <elf.h>: that is the C library's, and has only numbers and layouts.
ELFUTILS = re.compile(r"elfutils/.*|(libelf|gelf|nlist|dwarf|libdw\w*)\.h")


def wrong_includes(root, part):
    """Each include of `part` that it may not have, found as the compiler would find it."""
    files = sorted((root / part).rglob("*.[ch]"))
    assert files
    wrong = []
    for path in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', path.read_text(), re.M):
            folders = path.parent, root / "ext/include", root
            found = [folder / name for folder in folders if (folder / name).is_file()]
            if found:
                allowed = os.path.relpath(found[0], root).split(os.sep)[0] in MAY_USE[part]
            else:
                allowed = "ingest" in MAY_USE[part] or not ELFUTILS.fullmatch(name)
            if not allowed:
                wrong.append(f"{path.relative_to(root)}: {name}")
    return wrong


@pytest.mark.parametrize("part", MAY_USE)
def test_includes_point_one_way(part):
    assert wrong_includes(ROOT, part) == []


@pytest.mark.parametrize("part, name", [
    ("schema", "ext/a.h"), ("schema", "public.h"), ("schema", "../ingest/a.h"), ("schema", "gelf.h"),
    ("ext", "ingest/a.h"), ("ext", "tools/a.h"), ("ext", "elfutils/libdw.h"), ("ingest", "ext/a.h"),
    ("ingest", "tools/a.h"), ("tools", "tests/a.h")])
def test_a_wrong_include_is_seen(tmp_path, part, name):
    for folder in *MAY_USE, "tests":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.h").touch()
    (tmp_path / "ext/include").mkdir()
    (tmp_path / "ext/include/public.h").touch()
    (tmp_path / part / "b.c").write_text(f'#include <elf.h>\n#include "schema/a.h"\n#  include "{name}"\n')
    assert wrong_includes(tmp_path, part) == [f"{part}/b.c: {name}"]


def headers_reached(root, path, seen):
    for name in re.findall(r'^#include "(.*?)"', path.read_text(), re.M):
        if name not in seen and (root / name).is_file():
            seen.add(name)
            headers_reached(root, root / name, seen)
    return seen


def test_tools_see_nothing_of_the_engine():
    seen = set()
    for path in (ROOT / "tools").rglob("*.[ch]"):
        headers_reached(ROOT, path, seen)
    assert {os.path.dirname(name) for name in seen if name.startswith("ext/")} == {"ext/include", "ext/query"}


@pytest.mark.parametrize("library", [EXTENSION, BUILD / "lib" / "libsymlite.so"], ids=lambda path: path.name)
def test_queries_load_no_elfutils(library):
    needed = set(re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", library).stdout))
    assert "libzstd" in needed and not needed & {"libelf", "libdw"}
