"""What the end-to-end tests share: the built product, and programs whose right answers are in their source.

A fixture marks an instruction by storing the constant 0x5eed00NN. Its address comes from the disassembly
and its line from the source text, so no expected value is ever symlite's own output.
"""

import ctypes
import functools
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
BUILD = Path(os.environ.get("SYMLITE_TEST_BUILD", ROOT / "build"))
SYMLITE = BUILD / "bin" / "symlite"
EXTENSION = BUILD / "lib" / "symlite.so"
# What a C program must be built with to load the libraries: the sanitizers, if they have them.
PROGRAM_FLAGS = os.environ.get("SYMLITE_TEST_FLAGS", "").split()
RUSTC = os.environ.get("SYMLITE_TEST_RUSTC", "/usr/bin/rustc")
NM = "nm", "--plugin=/dev/null"  # or it loads LLVM, for 60 ms
SANITIZED = any("sanitize=address" in flag for flag in PROGRAM_FLAGS)

# A sanitizer's report must never pass for symlite's own exit status 1.
# gcc 12's LeakSanitizer guesses the size of a loaded library's thread-local storage, and crashes when wrong.
os.environ["ASAN_OPTIONS"] = ("exitcode=99:handle_sigill=1:allocator_may_return_null=1:"
                              "intercept_tls_get_addr=0")
PYTHON_LEAKS = {"ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":detect_leaks=0"}  # it frees little at exit
# When sanitized, this process has the runtime preloaded. Compilers and peers should not inherit that.
PRELOAD = os.environ.pop("LD_PRELOAD", None)

_SCRATCH = tempfile.TemporaryDirectory(prefix="symlite-test-")


def run(*command, status=0, **options):
    """Run a program and check its exit status, unless that is None. Output is text unless text=False."""
    options.setdefault("text", True)
    options.setdefault("timeout", 300)
    if options["text"]:
        options.setdefault("errors", "surrogateescape")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert status is None or done.returncode == status, f"{command}: {done.returncode}\n{done.stderr}"
    return done


def symlite(*arguments, **options):
    return run(SYMLITE, *arguments, **options)


def builds(archive):
    return json.loads(symlite("list", "--json", archive).stdout)


def host_environment(**more):
    """The environment for a program that loads the extension without being built for the sanitizers."""
    sanitizer = {"LD_PRELOAD": PRELOAD} if PRELOAD else {}
    return {**os.environ, **sanitizer, **{name: str(value) for name, value in more.items()}}


def shell(database, *statements, env=None, **options):
    """Run statements in the sqlite3 shell, with the extension loaded. `env` adds variables."""
    return run("/usr/bin/sqlite3", "-bail", "-init", os.devnull, database, f".load '{EXTENSION}'",
               *statements, env=host_environment(**env or {}), **options)


@functools.cache
def _keep_loaded():
    """Or it would be loaded and unloaded for each connection, which the shell's tests do enough."""
    return ctypes.CDLL(str(EXTENSION))


def connect(database=":memory:", **options):
    """A Python connection in autocommit mode, with the extension loaded."""
    _keep_loaded()
    connection = sqlite3.connect(database, isolation_level=None, **options)
    connection.enable_load_extension(True)
    connection.load_extension(str(EXTENSION))
    return connection


def scratch():
    """A new directory for files that several tests share."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def copy_fixture(name, directory):
    """Copy tests/fixtures/NAME into a directory, to be built there."""
    shutil.copytree(FIXTURES / name, directory, dirs_exist_ok=True)
    return Path(directory)


def build_chain(directory, *flags, compiler="gcc", name="prog"):
    """Build the `chain` fixture, whose frames CHAIN gives."""
    copy_fixture("chain", directory)
    run(compiler, "-O2", "-g", "-Wl,--build-id=sha1", *flags, "main.c", "second.c", "-o", name, cwd=directory)
    return Path(directory) / name


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary, status=None).stdout).group(1)


def symbols(binary):
    """The address of each defined symbol, for any architecture."""
    rows = map(str.split, run("llvm-nm-22", "--defined-only", binary).stdout.splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def marks(binary):
    """The addresses of each mark NN, from the disassembly of x86 code."""
    found = {}
    listing = run("objdump", "-d", "--no-show-raw-insn", binary).stdout
    for address, number in re.findall(r"^ *([0-9a-f]+):.*\$0x5eed00([0-9a-f]{2})\b", listing, re.M):
        found.setdefault(int(number, 16), []).append(int(address, 16))
    return found


def line_of(source, text):
    """The number of the one line of tests/fixtures/SOURCE that holds `text`."""
    lines = (FIXTURES / source).read_text().splitlines()
    numbers = [number for number, line in enumerate(lines, 1) if text in line]
    assert len(numbers) == 1, f"{text!r} is on lines {numbers} of {source}"
    return numbers[0]


def frame(function, source, text):
    """An expected frame: (function, file name, line)."""
    return function, Path(source).name, line_of(source, text)


def frames(connection, build, address):
    """symbolize()'s frames, in the form that frame() gives."""
    rows = connection.execute("SELECT function, file, line FROM symbolize(?, ?) ORDER BY depth",
                              (build, hex(address)))
    return [(function, file and os.path.basename(file), line) for function, file, line in rows]


def _chain():
    leaf = [frame("leaf", "chain/chain.h", "0x5eed0001"), frame("middle", "chain/chain.h", "leaf();")]
    rare = [frame("middle", "chain/chain.h", "0x5eed0002")]
    in_outer = [frame("outer", "chain/main.c", "from outer")]
    in_second = [frame("second", "chain/second.c", "local_step();")]
    in_step = [frame("local_step", "chain/second.c", "from local_step")] + in_second
    return {
        1: [leaf + in_outer, leaf + in_step],
        2: [rare + in_outer, rare + in_step],
        3: [[frame("outer", "chain/main.c", "0x5eed0003")]],
        4: [[frame("outer", "chain/main.c", "0x5eed0004")]],
        5: [[frame("local_step", "chain/second.c", "0x5eed0005")] + in_second],
        6: [[frame("second", "chain/second.c", "0x5eed0006")]],
        7: [[frame("second", "chain/second.c", "0x5eed0007")]],
    }


# For each mark of the `chain` fixture, the frames of each of its copies.
CHAIN = _chain()


def assert_marks(connection, build, addresses, expected):
    """Each mark's copies have just the expected frames, in any order of copies."""
    assert addresses.keys() == expected.keys()
    for mark, stacks in expected.items():
        got = {tuple(frames(connection, build, address)) for address in addresses[mark]}
        assert got == set(map(tuple, stacks)), f"mark {mark}"
