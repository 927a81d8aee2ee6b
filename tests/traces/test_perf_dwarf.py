"""perf record --call-graph dwarf. The right answers are what `perf script` says while the binaries exist."""

import re
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from support.perf import IN_KERNEL, KERNEL, REGS_USER, STACK_USER, USER, USUAL, Event, Imported, Recording
from support.stack import PEER_ENVIRONMENT, Programs
from support.common import FIXTURES, build_id, run, symlite

DEPTH = 150


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("dwarf"), "threads")


def record(programs, scratch, depth, *options):
    """The recording, and for each thread and time the (module, address, function) of perf's frames."""
    directory = programs.install(scratch / "bin")
    apart = {"cwd": scratch, "env": {**PEER_ENVIRONMENT, "HOME": str(scratch)}}
    done = run("perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-c", "500000",
               "--user-callchains", "-m", "512K", "-o", "perf.data", *options, directory / "threads",
               directory / "plugin.so", depth, "spin", status=None, **apart)
    if done.returncode and re.search("perf_event_paranoid|not permitted|No permission", done.stderr):
        pytest.skip("the kernel forbids perf_event_open")
    assert done.returncode == 0, done.stderr
    text = run("perf", "script", "--no-inline", "--ns", "--max-stack", "1000", "-F", "tid,time,ip,sym,dso",
               **apart).stdout
    symlite("ingest", programs.archive, scratch / "perf.data")  # perf has no ids for mere callers
    shutil.rmtree(directory)
    parts = re.split(r"^ *(\d+) +(\d+)\.(\d{9}): *$", text, flags=re.M)
    script = {(int(tid), int(seconds + rest)): [(module, int(address, 16), name) for address, name, module
                                                in re.findall(r"^\s*(\w+) (.*) \((.*)\)$", frames, re.M)]
              for tid, seconds, rest, frames in zip(*[iter(parts[1:])] * 4)}
    return SimpleNamespace(path=scratch / "perf.data", script=script, directory=directory)


@pytest.fixture(scope="module")
def recording(programs, tmp_path_factory):
    return record(programs, tmp_path_factory.mktemp("recording"), DEPTH, "--call-graph", "dwarf,16384")


def comparable(frames):
    """perf got beyond the program's own frames, and the archive has all the code: not the vDSO's."""
    return (any(name in ("main", "run") for _, _, name in frames[:-2])
            and all(module.startswith("/") for module, _, _ in frames))


def test_frames_equal_perf_script(programs, recording, tmp_path):
    samples = Imported(programs.archive, tmp_path, recording.path).samples()
    assert len(samples) == len(recording.script)
    seen = Counter()
    for sample in samples:
        expected = recording.script[sample.tid, sample.time]
        if not comparable(expected):
            continue
        # perf takes a signal trampoline's address for one after a call, and moves it.
        moved = [False] + [callee == "handler" for _, _, callee in expected]
        assert [(frame.module, frame.addr) for frame in sample.frames] == [
            (module, address + back) for (module, address, _), back in zip(expected, moved)]
        for frame, (module, _, name) in zip(sample.frames, expected):
            if module.startswith(str(recording.directory)) and "@plt" not in frame.function:
                assert frame.function == name
        seen[sample.thread] += 1
    assert {"threads", "deep", "plugin", "handler", "realigned"} <= seen.keys()
    assert seen.total() > 0.8 * len(samples)


def test_folded_report_has_callers_and_inline_frames(programs, recording):
    folded = symlite("report", "--format", "folded", programs.archive, recording.path).stdout
    for stack in (";run;" + "recurse;" * (DEPTH + 1) + "outer;inner;rest ", ";main;outer;inner;rest ",
                  ";run;plugin_entry;plugin_inlined;rest ", ";handler;outer;inner;rest "):
        assert stack in re.sub(r"_\[i\]", "", folded)


def test_too_deep(programs, tmp_path):
    made = record(programs, tmp_path, 1000, "--call-graph", "dwarf,1024", "-z")
    imported = Imported(programs.archive, tmp_path, made.path)
    assert "stacks lack their outer frames" in imported.messages
    cut = [stack for stack in imported.stacks() if stack[:2] == ["rest", "recurse"]]
    assert cut and all(set(stack[1:]) == {"recurse"} and 50 < len(stack) < 130 for stack in cut)


def test_debug_file_lacks_rules(programs, recording, tmp_path):
    archive = tmp_path / "partial.db"
    shutil.copy(programs.archive, archive)
    symlite("remove", archive, build_id(programs.built / "plugin.so"))
    run("objcopy", "--only-keep-debug", programs.built / "plugin.so", tmp_path / "plugin.debug")
    symlite("ingest", archive, tmp_path / "plugin.debug")
    imported = Imported(archive, tmp_path, recording.path, "--module",
                        f"{recording.directory}/plugin.so=plugin.debug")
    assert "whose unwind rules the archive lacks" in imported.messages
    cut = [sample.frames for sample in imported.samples()
           if sample.thread == "plugin" and sample.frames[0].function == "rest"]
    assert cut and all([(frame.module, frame.function) for frame in frames[1:]] ==
                       [(f"{recording.directory}/plugin.so", None), (None, "[cut stack]")] for frames in cut)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_composed_samples(arch, tmp_path):
    binary, archive, base, sp = tmp_path / "calls", tmp_path / "symbols.db", 0x5500_0000_0000, 0x7ffc_0000
    run(f"{arch}-linux-gnu-gcc", "-nostdlib", "-static-pie", "-Wl,--build-id", FIXTURES / "stack/calls.S",
        "-o", binary)
    symlite("ingest", archive, binary)
    at = {name: base + int(address, 16) for address, _, name in map(str.split, run("nm", binary).stdout
                                                                    .splitlines())}
    if arch == "x86_64":
        mask, registers = 0xff0fff, [0] * 7 + [sp, at["leaf"]] + [0] * 11
        words = [at["after_leaf"], 0, 0, 0, at["after_middle"]]
    else:
        mask, registers = 2**33 - 1, [0] * 30 + [at["after_leaf"], sp, at["leaf"]]
        words = [0, 0, 0, at["after_middle"] | 0x2a << 48]  # with an authentication code
    made = Recording(Event(fields=USUAL | REGS_USER | STACK_USER, registers=mask), arch=arch)
    made.mmap(binary, base, 0x10000, id=bytes.fromhex(build_id(binary)))

    def state(valid):
        return {REGS_USER: made.words(2, *registers),
                STACK_USER: made.words(8 * len(words), *words, 8 * valid)}

    kernel = 0xffff_ffff_8100_0000
    made.sample(at["leaf"], chain=[], mode=USER, more=state(len(words)))
    made.sample(kernel, chain=[IN_KERNEL, kernel, kernel + 64], mode=KERNEL, more=state(len(words)))
    made.sample(kernel, mode=KERNEL, more={REGS_USER: made.words(0), STACK_USER: made.words(0)})
    made.sample(at["leaf"], chain=[], mode=USER, more=state(len(words) - 1))
    binary.unlink()
    whole = ["leaf", "middle", "_start"]
    assert Imported(archive, tmp_path, made.as_file()).stacks() == [
        whole, [None, None, *whole], [None], whole[:2]]
