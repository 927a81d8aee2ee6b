"""A .debug_info of many megabytes, whose units are read while the rest is still being inflated.

Each is assembled here. Unit N describes one byte of code, and has a long constant as ballast.
"""

import struct
import subprocess
import zlib

import pytest
from support.common import SYMLITE, connect, frames, run
from support.damage import capped, patched, sections

BUILD_ID, CODE = "0123456789abcdef", 0x10000
UNITS, BALLAST = 40, 400_001
REF_ADDR, REF4 = 0x10, 0x13
ZLIB, ZSTD = 1, 2


def assemble(directory, reach=0, ballast=BALLAST, method="none"):
    """The function of unit N has the name that unit N + `reach` declares."""
    source = f""".text
.type code, @function; code: .fill {UNITS}, 1, 0x90; .size code, {UNITS}
.section .debug_abbrev
.byte 1, 0x11, 1, 0, 0
.byte 2, 0x2e, 0, 0x03, 0x08, 0, 0                                              # name
.byte 3, 0x34, 0, 0x1c, 0x04, 0, 0                                              # const_value
.byte 4, 0x2e, 0, 0x31, {REF_ADDR if reach else REF4}, 0x11, 1, 0x12, 0x0b, 0, 0  # origin, low_pc, high_pc
.byte 0
.section .debug_info
"""
    for n in range(UNITS):
        origin = f".Lname{(n + reach) % UNITS}" if reach else f".Lname{n} - 0b"
        source += f"""0: .long 2f - 1f; 1: .short 4; .long 0; .byte 8, 1
.Lname{n}: .byte 2; .asciz "name{n}"
.byte 3; .long {ballast}; .fill {ballast}, 1, {n + 1}
.byte 4; .long {origin}; .quad code + {n}; .byte 1, 0; 2:
"""
    binary = directory / "prog"
    run("gcc", "-shared", "-nostdlib", f"-Wl,--build-id=0x{BUILD_ID},-Ttext={CODE:#x}",
        f"-Wl,--compress-debug-sections={method}", "-xassembler", "-", "-o", binary, input=source)
    return binary


def ingest(binary, threads=2, status=0):
    return capped(SYMLITE, "ingest", f"-j{threads}", binary.with_name("out.db"), binary, status=status).stderr


def names(binary):
    connection = connect(binary.with_name("out.db"))
    return [frames(connection, BUILD_ID, CODE + n)[0][0] for n in range(UNITS)]


def declared(reach=0):
    return [f"name{(n + reach) % UNITS}" for n in range(UNITS)]


def store_compressed(binary, method, stream):
    """Append `stream` to the file, as the compressed form of its .debug_info."""
    data, found = binary.read_bytes(), sections(binary)
    contents = struct.pack("<2I2Q", method, 0, len(found[".debug_info"].data), 1) + stream
    header = struct.unpack_from("<40xQ", data)[0] + 64 * (list(found).index(".debug_info") + 1)
    data = patched(data, header + 8, struct.pack("<4Q", 0x800, 0, len(data), len(contents)))
    binary.write_bytes(data + contents)


def zstd_frame(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("method, threads", [("none", 1), ("none", 3), ("zlib", 2), ("zstd", 3)])
@pytest.mark.parametrize("reach", [0, UNITS // 2], ids=["own unit", "far ahead and behind"])
def test_each_function_has_its_name(tmp_path, method, threads, reach):
    binary = assemble(tmp_path, reach, method=method)
    assert "left out" not in ingest(binary, threads)
    assert names(binary) == declared(reach)


@pytest.mark.parametrize("method", ["none", "zlib"])
def test_finished_units_take_no_memory(tmp_path, method):
    def peak(ballast):
        binary = assemble(tmp_path, ballast=ballast, method=method)
        run("/usr/bin/time", "-f%M", "-o", tmp_path / "peak", SYMLITE, "ingest", "-j1",
            tmp_path / f"{ballast}.db", binary)
        return int((tmp_path / "peak").read_text()) << 10

    assert peak(1 << 20) - peak(1) < (UNITS << 20) // 2


@pytest.mark.parametrize("offset, new", [(0, b"\xf0\xff\xff\x7f"), (4, b"\x63")], ids=["length", "version"])
@pytest.mark.parametrize("reach", [0, 1])
def test_damaged_header_costs_its_unit(tmp_path, reach, offset, new):
    binary, victim = assemble(tmp_path, reach), UNITS // 2
    info = sections(binary)[".debug_info"]
    start = info.data.index(f"name{victim}\0".encode()) - 13
    binary.write_bytes(patched(binary.read_bytes(), info.offset + start + offset, new))
    messages = ingest(binary)
    assert messages.count("left out") == 1 and f"the unit at offset {start:#x} " in messages
    expected = declared(reach)
    expected[victim] = expected[victim - reach] = "code"
    assert names(binary) == expected


def test_several_zstd_frames(tmp_path):
    binary = assemble(tmp_path)
    data, step = sections(binary)[".debug_info"].data, 4 << 20
    parts = [data[at:at + step] for at in range(0, len(data), step)]
    store_compressed(binary, ZSTD, b"".join(map(zstd_frame, parts)))
    ingest(binary)
    assert names(binary) == declared()


def test_stream_that_is_long_and_padded(tmp_path):
    binary = assemble(tmp_path, ballast=50_000)
    store_compressed(binary, ZLIB, zlib.compress(sections(binary)[".debug_info"].data, level=0) + bytes(7))
    ingest(binary)
    assert names(binary) == declared()


LATE_DAMAGE = {
    "cut in half": lambda stream: stream[:len(stream) // 2],
    "no checksum": lambda stream: stream[:-4],
    "wrong checksum": lambda stream: stream[:-1] + bytes([stream[-1] ^ 1]),
}


@pytest.mark.parametrize("method, compress", [(ZLIB, zlib.compress), (ZSTD, zstd_frame)],
                         ids=["zlib", "zstd"])
@pytest.mark.parametrize("damage", LATE_DAMAGE)
def test_damage_behind_units_that_were_read_stores_nothing(tmp_path, method, compress, damage):
    binary = assemble(tmp_path)
    store_compressed(binary, method, LATE_DAMAGE[damage](compress(sections(binary)[".debug_info"].data)))
    message = ingest(binary, threads=3, status=1)
    assert f"{binary}: section .debug_info is damaged: it does not decompress" in message
    assert connect(tmp_path / "out.db").execute("SELECT count(*) FROM sym_builds").fetchone() == (0,)
