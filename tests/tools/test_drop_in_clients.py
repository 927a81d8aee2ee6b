"""The real clients of the drop-ins, on stripped binaries."""

import os
import re

import pytest

from support.drop_ins import COMPAT, build_shapes, strip_into_archive
from support.profiles import pprof
from support.common import copy_fixture, line_of, marks, run

FILL = f"shapes.cc:{line_of('drop_ins/shapes.cc', '0x5eed0001')}"
DRAW = f"shapes.cc:{line_of('drop_ins/shapes.cc', 'from draw')}"


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    binary = build_shapes(tmp_path_factory.mktemp("shapes"))
    home = {"HOME": str(binary.parent), "XDG_CACHE_HOME": str(binary.parent), "DEBUGINFOD_URLS": ""}
    return binary, strip_into_archive(binary) | home


def test_perf(shapes, tmp_path):
    binary, environment = shapes
    data = tmp_path / "perf.data"
    done = run("perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "500", "-g", "-o", data,
               binary, status=None, env=environment)
    if done.returncode and re.search("perf_event_paranoid|[Pp]ermission|not permitted", done.stderr):
        pytest.skip("the kernel forbids perf_event_open")
    report = run("perf", "report", "-i", data, "--stdio", "--no-children", "-g", "none", "--sort", "srcline",
                 env=environment).stdout
    assert float(re.search(rf"([\d.]+)% +{FILL}\b", report).group(1)) > 50
    script = run("perf", "script", "-i", data, "-F", "+srcline", "--inline", env=environment).stdout
    assert FILL in script


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitizers(tmp_path, sanitizer):
    copy_fixture("drop_ins", tmp_path)
    run("clang-22", "-O1", "-g", f"-fsanitize={sanitizer}", "faults.c", "-o", "faults", cwd=tmp_path)
    environment = strip_into_archive(tmp_path / "faults")
    store, overflows, worker, races = (line_of("drop_ins/faults.c", text)
                                       for text in ("the store", "overflows", "from worker", "races"))
    for tool in ("llvm-symbolizer", "addr2line"):
        options = f"external_symbolizer_path={COMPAT / tool}:allow_addr2line=1:exitcode=7"
        report = run(tmp_path / "faults", *["race"] * (sanitizer == "thread"), status=7,
                     env=environment | {f"{name}SAN_OPTIONS": options for name in ("A", "T", "UB")}).stderr
        callers = [("main", overflows)] if sanitizer == "address" else [("main", races), ("worker", worker)]
        for function, line in callers:
            assert re.search(rf"#0 .*store \S+faults.c:{store}\b.*\n.*#1 .*{function} \S+faults.c:{line}\b",
                             report), report
        if (sanitizer, tool) == ("thread", "llvm-symbolizer"):
            assert "Location is global 'tally' of size 16" in report


def test_pprof(shapes, tmp_path):
    """Not `go tool pprof`, which reads binaries itself and runs no symbolizer."""
    binary, environment = shapes
    client = tmp_path / "pprof"
    run("go", "build", "-gcflags=github.com/...=-N -l", "-ldflags=-s -w", "-o", client,
        "github.com/google/pprof",
        env=os.environ | {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": f"{tmp_path}/go"})
    base = 0x555500000000
    profile = tmp_path / "cpu.pb"
    mapping = (base, base + 0x2000, 0, str(binary), "")
    profile.write_bytes(pprof([([(1, base + marks(binary)[1][0])], [1, 1000])], [mapping]))
    text = run(client, "-symbolize=local", "-lines", "-top", profile,
               env=environment | {"PPROF_TOOLS": str(COMPAT)}).stdout
    assert re.search(rf"shapes::Box::fill \S+{FILL} \(inline\)", text), text
    assert re.search(rf"shapes::draw \S+{DRAW}", text), text
