"""The `tracer` fixture: real stacks of run-time addresses, their process's maps, and what the source says."""

import functools
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

from support.common import build_id, copy_fixture, frame, run, scratch, symlite


def at(function, text, source="tracer.c"):
    return frame(function, f"tracer/{source}", text)


# Each stack's frames in the fixture's own code.
EXPECTED = [
    [at("trace", "in trace"), at("folded_in", "from folded_in"), at("direct", "from direct"),
     at("main", "/* first")],
    [at("trace", "in trace"), at("visit", "from visit", "visit.c"), at("main", "/* second")],
    [at("trace", "in trace"), at("handle", "from handle"), at("fault", "in fault"), at("main", "/* third")],
]


@functools.cache
def traced(*flags):
    """The binaries are gone when it returns."""
    directory = copy_fixture("tracer", scratch() / "my app")
    gcc = ("gcc", "-O2", "-g", "-fcf-protection=none", "-Wl,--build-id")
    run(*gcc, "-shared", "-fPIC", "visit.c", "-o", "libvisit.so", cwd=directory)
    run(*gcc, *flags, "tracer.c", "-L.", "-lvisit", "-Wl,-rpath,$ORIGIN", "-o", "tracer", cwd=directory)
    archive, binaries = directory / "symbols.db", [directory / "tracer", directory / "libvisit.so"]
    with subprocess.Popen(binaries[:1], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        stacks = [[int(word, 16) for word in child.stdout.readline().split()] for _ in EXPECTED]
        maps, plain = symlite("maps", child.pid).stdout, Path(f"/proc/{child.pid}/maps").read_text()
    libc = re.search(r"/\S*/libc\.so\S*", plain)[0]
    symlite("ingest", archive, *binaries, libc)
    ids = {str(path): build_id(path) for path in (*binaries, libc)}
    for path in binaries:
        path.unlink()
    return SimpleNamespace(archive=archive, stacks=stacks, maps=maps, plain=plain, ids=ids,
                           program=str(binaries[0]), library=str(binaries[1]))
