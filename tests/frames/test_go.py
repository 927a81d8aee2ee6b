"""Go binaries: from DWARF, and from the runtime's own table when they are stripped."""

import functools
import json
import re

import pytest

from support.common import builds, connect, copy_fixture, frame, frames, marks, run, symlite
from support.go import run_go
from support.target import disassemble

SOURCE = "go/main.go"
IN_OUTER = [frame("main.(*gauge).outer", SOURCE, "from outer")]
EXPECTED = {
    1: [frame("main.leaf", SOURCE, "0x5eed0001"), frame("main.middle", SOURCE, "from middle")] + IN_OUTER,
    2: [frame("main.middle", SOURCE, "0x5eed0002")] + IN_OUTER,
    3: [frame("main.(*gauge).outer", SOURCE, "0x5eed0003")],
    4: [frame("main.main.func1", SOURCE, "0x5eed0004")],
}
# Options, linker options and environment. MIPS has 32 bits and is big-endian.
KINDS = {
    "plain": ([], "", {}),
    "pie": (["-buildmode=pie"], "", {}),
    "cgo": ([], "-linkmode=external", {"CGO_ENABLED": "1"}),
    "cgo-pie-lld": (["-buildmode=pie"], "-linkmode=external -extld=clang-22 -extldflags=-fuse-ld=lld-22",
                    {"CGO_ENABLED": "1"}),
    "cgo-pie-android": (["-buildmode=pie"], "-linkmode=external -extld=clang-22 "
                        "-extldflags '-fuse-ld=lld-22 -Wl,--pack-dyn-relocs=android'", {"CGO_ENABLED": "1"}),
    "mips": ([], "", {"GOARCH": "mips"}),
}


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    directory = copy_fixture("go", tmp_path_factory.mktemp("go"))
    command = functools.partial(run_go, tmp_path_factory, cwd=directory)
    command.directory = directory
    return command


@pytest.fixture(scope="module")
def program(go):
    @functools.cache
    def build(kind, ldflags=""):
        options, own_ldflags, env = KINDS[kind]
        binary = go.directory / (kind + ldflags.replace(" ", ""))
        sources = ["main.go", "native.go"] if "cgo" in kind else ["main.go"]
        go("build", *options, f"-ldflags={own_ldflags} {ldflags}", "-o", binary, *sources, env=env)
        header = run("readelf", "-h", binary).stdout
        assert ("DYN" in header) == ("pie" in kind)
        assert ("ELF32" in header) == ("big endian" in header) == (kind == "mips")
        assert ("LOOS+0x2" in sections(binary)) == ("android" in kind)
        assert (b"GCC: (" in binary.read_bytes()) == ("cgo" in kind)
        return binary
    return build


def sections(binary):
    return run("readelf", "-SW", binary).stdout


@functools.cache
def find_marks(binary):
    if not binary.name.startswith("mips"):
        return {mark: address for mark, (address,) in marks(binary).items()}
    code = disassemble(binary, "llvm-objdump-22", "--disassemble-symbols=main.(*gauge).outer,main.main.func1")
    return {int(low.text.split()[-1], 0): high.address for high, low in zip(code, code[1:])
            if re.fullmatch(r"lui .*, 0x5eed", high.text)}


def ingest(go, binary, directory):
    """A connection to an archive of this file alone, and Go's id for it."""
    assert "warning" not in symlite("ingest", directory / "go.db", binary).stderr
    return connect(directory / "go.db"), go("tool", "buildid", binary).strip()


def assert_frames(connection, build, addresses):
    for mark, stack in EXPECTED.items():
        assert frames(connection, build, addresses[mark]) == stack


@pytest.mark.parametrize("kind", KINDS)
def test_with_dwarf(go, program, tmp_path, kind):
    binary = program(kind)
    assert "debug_info" in sections(binary)
    connection, build = ingest(go, binary, tmp_path)
    assert_frames(connection, build, find_marks(binary))
    if "cgo" in kind:
        in_c = frame("in_c", "go/native.go", "0x5eed0005")
        assert frames(connection, build, find_marks(binary)[5]) == [in_c]


@pytest.mark.parametrize("kind, how", [
    *[(kind, how) for kind in KINDS for how in ("-s -w", "llvm-strip-22")], ("plain", "-w"),
    ("plain", "strip"), ("pie", "strip"), ("cgo", "strip"), ("cgo", "llvm-strip-22 --strip-sections")])
def test_stripped(go, program, tmp_path, kind, how):
    whole = program(kind)
    if how.startswith("-"):
        binary = program(kind, how)
    else:
        binary = tmp_path / "stripped"
        run(*how.split(), whole, "-o", binary)
    assert "debug_info" not in sections(binary)
    assert ("SYMTAB" in sections(binary)) == (how == "-w")
    addresses = find_marks(binary if how.startswith("-") and kind != "mips" else whole)
    symlite("ingest", tmp_path / "go.db", binary)
    connection, (listed,) = connect(tmp_path / "go.db"), builds(tmp_path / "go.db")
    assert_frames(connection, listed["go_build_id"], addresses)
    if "cgo" in kind:
        # C code is not in Go's table, but older releases export this function.
        is_exported = " in_c\n" in run("nm", "-D", whole).stdout
        assert frames(connection, listed["go_build_id"], addresses[5]) == [("in_c", None, None)] * is_exported


def go_functions(go, binary):
    """Start and size by name, from Go's own nm."""
    rows = re.findall(r"^ *(\w+) +(\d+) [Tt] (.*)$", go("tool", "nm", "-size", binary), re.M)
    return {name: (int(start, 16), int(size)) for start, size, name in rows}


@pytest.mark.parametrize("kind", ["plain", "mips"])
def test_the_whole_runtime_agrees_with_go(go, program, tmp_path, kind):
    """Go's addr2line gives the outermost function with the innermost line."""
    binary = program(kind, "-s -w")
    addresses = [address for start, size in go_functions(go, program(kind)).values()
                 for address in range(start, start + size - 32, 52)]
    answers = go("tool", "addr2line", binary, input="\n".join(map(hex, addresses)) + "\n").splitlines()
    connection, build = ingest(go, binary, tmp_path)
    inlined = 0
    for address, function, place in zip(addresses, answers[::2], answers[1::2], strict=True):
        rows = connection.execute("SELECT function, file || ':' || line FROM symbolize(?, ?) ORDER BY depth",
                                  [build, address]).fetchall()
        if place.endswith(":-1"):  # padding
            assert rows == []
        else:
            assert (rows[-1][0], rows[0][1]) == (function, place)
        inlined += len(rows) > 2
    assert inlined > 100


@pytest.mark.parametrize("ldflags", ["", "-s -w"])
def test_names_give_addresses(go, program, tmp_path, ldflags):
    connection, build = ingest(go, program("plain", ldflags), tmp_path)
    functions = go_functions(go, program("plain"))
    for name in "main.main", "main.(*gauge).outer", "main.main.func1", "runtime.mallocgc":
        assert connection.execute("SELECT sym_from_name(?, ?)",
                                  [build, f"{name}+0x4"]).fetchone() == (functions[name][0] + 4,)


@pytest.mark.parametrize("gnu_id", [None, "5eed00005eed00015eed00025eed00035eed0004"])
def test_gos_own_build_id(go, program, tmp_path, gnu_id):
    binary = program("plain", f"-B=0x{gnu_id}" if gnu_id else "")
    if not gnu_id and ".note.gnu.build-id" in sections(binary):  # Go 1.24 and later make one unasked
        run("llvm-objcopy-22", "--remove-section=.note.gnu.build-id", binary, binary := tmp_path / "prog")
    assert ("NT_GNU_BUILD_ID" in run("readelf", "-n", binary).stdout) == bool(gnu_id)
    connection, go_id = ingest(go, binary, tmp_path)
    (listed,) = builds(tmp_path / "go.db")
    assert listed["go_build_id"] == go_id and "/" in go_id
    addresses = find_marks(binary)
    for build in go_id, gnu_id or listed["build_id"]:
        assert_frames(connection, build, addresses)
        answer = symlite("lookup", "--json", "--", tmp_path / "go.db", build, hex(addresses[1])).stdout
        assert re.findall(r'"function": ?("[^"]*")', answer) == [json.dumps(name) for name, *_ in EXPECTED[1]]
    assert connection.execute("SELECT sym_status(?, ?)",
                              [go_id.swapcase(), addresses[1]]).fetchone() == ("unknown-build",)


def test_an_id_that_starts_with_a_dash_is_no_option(go, program, tmp_path):
    """One Go id in 64 does."""
    go_id = "-jT1xA4sQk0_fE9uYb2c/Zr7-mW3vLd8hN5pG6oKi/aB1cD2eF3gH4iJ5kL6mN/oP7qR8sT9uV0wX1yZ2_-"
    binary = program("plain", f"-buildid={go_id}")
    assert ingest(go, binary, tmp_path)[1] == go_id
    assert "main.leaf" in symlite("lookup", tmp_path / "go.db", go_id, hex(find_marks(binary)[1])).stdout


def test_a_table_from_before_go_1_16_costs_a_warning(program, tmp_path):
    binary = program("plain", "-w")
    offset = int(re.search(r"\.gopclntab +PROGBITS +\w+ (\w+)", sections(binary))[1], 16)
    data = bytearray(binary.read_bytes())
    data[offset] = 0xfb
    (tmp_path / "old").write_bytes(data)
    assert "before Go 1.16" in symlite("ingest", tmp_path / "go.db", tmp_path / "old").stderr
    build = builds(tmp_path / "go.db")[0]["build_id"]
    assert frames(connect(tmp_path / "go.db"), build, find_marks(binary)[1]) == [(IN_OUTER[0][0], None, None)]
