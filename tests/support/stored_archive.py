"""As a program, this writes tests/fixtures/format-2: an archive, and what other tools say of its builds.

Every later release must read it, so it is written only while its format is unreleased.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from support.common import FIXTURES, run, symlite
from support.format import observe

FIXTURE = FIXTURES / "format-2"
ADDED, STRIDE = 1800000000, 29


def compile_release(directory, release):
    """The binary and its id."""
    for name in "ledger.cc", "ledger.h":
        shutil.copy(FIXTURE / name, directory)
    binary, build = directory / f"ledger-{release}.so", f"a{release}" * 20
    run("g++", "-std=c++17", "-O1", "-g", "-fPIC", "-shared", "-nostdlib", "-falign-functions=16",
        f"-DRELEASE={release}", f"-ffile-prefix-map={directory}=/src", f"-Wl,--build-id=0x{build}",
        "ledger.cc", "-o", binary, cwd=directory)
    return binary, build


def write_fixture(directory):
    """Release 1 is stored first and then removed, which leaves rows without an owner."""
    archive, builds = directory / "symbols.db", []
    for release in 1, 2, 3, 4:
        binary, build = compile_release(directory, release)
        symlite("ingest", f"--label=v{release}", archive, binary)
        builds.append({"build_id": build, "go_build_id": None, "labels": [f"v{release}"],
                       "paths": [f"/opt/{binary.name}"], "layers": 1, "arch": "x86_64", "stride": STRIDE,
                       **observe(binary, STRIDE)})
    symlite("remove", archive, builds.pop(0)["build_id"])
    with closing(sqlite3.connect(archive, isolation_level=None)) as db:
        db.execute("UPDATE symlite_builds SET added = ?", (ADDED,))
        db.execute("UPDATE symlite_paths SET path = replace(path, ?, '/opt')", (str(directory),))
        db.execute("VACUUM")
    shutil.copyfile(archive, FIXTURE / "symbols.db")
    text = json.dumps({"added": ADDED, "builds": builds})
    (FIXTURE / "expected.json").write_text(text.replace(']], "', ']],\n"') + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_fixture(Path(scratch).resolve())
