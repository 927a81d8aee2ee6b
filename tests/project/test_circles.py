"""No file needs itself by way of others: not through the symbols of its object, nor through its includes."""

import os
import re
from pathlib import Path

from support.common import BUILD, ROOT, run

PARTS = "schema", "ext", "ingest", "tools"


def circles(needs):
    """The groups of two or more in which each reaches every other. `needs` has a set for each."""
    reaches = {}
    for start in needs:
        reaches[start], waiting = set(), [start]
        while waiting:
            new = needs[waiting.pop()] - reaches[start]
            reaches[start] |= new
            waiting += new
    groups = {tuple(sorted(b for b in reaches[a] if a in reaches[b])) for a in needs}
    return sorted(group for group in groups if len(group) > 1)


def files(root, pattern):
    return [str(path.relative_to(root)) for part in PARTS for path in sorted((root / part).rglob(pattern))]


def symbol_needs(root, objects):
    """For each C file that was compiled into `objects`, those that define what it uses."""
    sources = {str((objects / name).with_suffix(".o")): name for name in files(root, "*.c")}
    built = [path for path in sources if os.path.exists(path)]
    definers, uses = {}, {sources[path]: set() for path in built}
    for path, symbol, kind in re.findall(r"^(.*): (\S+) (\S)", run("nm", "-gAP", *built).stdout, re.M):
        if kind in "Uwv":
            uses[sources[path]].add(symbol)
        else:
            definers.setdefault(symbol, set()).add(sources[path])
    return {name: {definer for symbol in used for definer in definers.get(symbol, ())}
            for name, used in uses.items()}


def include_needs(root, pattern):
    """For each such file, the project's headers that it includes."""
    headers, needs = set(files(root, "*.h")), {}
    for name in files(root, pattern):
        needs[name] = set()
        for included in re.findall(r'^\s*#\s*include\s*"(.*?)"', (root / name).read_text(), re.M):
            folders = Path(name).parent, "ext/include", ""
            found = (os.path.normpath(Path(folder, included)) for folder in folders)
            needs[name].update([path for path in found if path in headers][:1])
    return needs


def pair_needs(root, objects):
    """Both kinds of need, with x.c and x.h taken as one, which is called x."""
    needs = {}
    for name, needed in *include_needs(root, "*.[ch]").items(), *symbol_needs(root, objects).items():
        needs.setdefault(name[:-2], set()).update(other[:-2] for other in needed)
    return needs


def test_objects_form_no_circle():
    needs = symbol_needs(ROOT, BUILD / "obj")
    assert "schema/base/hash.c" in needs["schema/base/intern.c"]
    assert circles(needs) == []


def test_headers_form_no_circle():
    needs = include_needs(ROOT, "*.h")
    assert "schema/base/hash_table.h" in needs["schema/base/intern.h"]
    assert circles(needs) == []


def test_files_with_their_headers_form_no_circle():
    assert circles(pair_needs(ROOT, BUILD / "obj")) == []


def build(root, texts):
    (root / "ext/include").mkdir(parents=True)
    for name, text in texts.items():
        (root / "ext" / name).write_text(text + "\n")
    for path in root.rglob("*.c"):
        run("gcc", "-c", path, "-o", path.with_suffix(".o"))


def test_a_circle_of_objects_is_seen(tmp_path):
    build(tmp_path, {"a.c": "int b(void); int a(void) { return b(); }",
                     "b.c": "extern int (*c)(void); int b(void) { return c(); }",
                     "c.c": "int a(void); int (*c)(void) = a;",
                     "user.c": "int a(void); int main(void) { return a(); }"})
    assert circles(symbol_needs(tmp_path, tmp_path)) == [("ext/a.c", "ext/b.c", "ext/c.c")]


def test_a_circle_of_headers_is_seen(tmp_path):
    build(tmp_path, {"a.h": '#include "b.h"', "b.h": '#include "c.h"', "include/c.h": '#include "ext/a.h"',
                     "user.h": '#include "ext/a.h"'})
    assert circles(include_needs(tmp_path, "*.h")) == [("ext/a.h", "ext/b.h", "ext/include/c.h")]


def test_a_callee_that_includes_its_callers_header_is_seen(tmp_path):
    build(tmp_path, {"a.h": "int b(void);", "a.c": '#include "a.h"\nint a(void) { return b(); }',
                     "b.c": '#include "a.h"\nint b(void) { return 1; }'})
    assert circles(symbol_needs(tmp_path, tmp_path)) == []
    assert circles(pair_needs(tmp_path, tmp_path)) == [("ext/a", "ext/b")]
