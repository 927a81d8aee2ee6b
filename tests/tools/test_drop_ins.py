"""The drop-ins against the real tools, byte for byte; their pipes; and the per-user cache."""

import json
import os
import re
import select
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.drop_ins import ADDR2LINE, LLVM_ADDR2LINE, SYMBOLIZER, build_shapes
from support.common import PRELOAD, build_chain, build_id, builds, marks, run, symlite

LLVM = ["llvm-symbolizer-22", "--disable-gsym", "--no-debuginfod"]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return build_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return build_chain(tmp_path_factory.mktemp("chain"), "-gdwarf-4")


@pytest.fixture(scope="module")
def places(shapes, chain):
    """For each program, its marks, an address without lines and an unknown one."""
    return {binary: [hex(address) for copies in marks(binary).values() for address in copies]
            + [hex(symbol(binary, "_start")), "0x8"] for binary in (shapes, chain)}


@pytest.fixture(scope="module")
def warm(shapes, chain, tmp_path_factory):
    archive = tmp_path_factory.mktemp("warm") / "symbols.db"
    symlite("ingest", archive, shapes, chain)
    return {"SYMLITE_PATH": str(archive)}


@pytest.fixture
def cache():
    return Path(os.environ["XDG_CACHE_HOME"]) / "symlite/cache.db"


def symbol(binary, name):
    return int(re.search(rf"^(\w+) . {name}$", run("nm", binary).stdout, re.M).group(1), 16)


def comparable(text):
    """Archives do not keep where an inlined call starts, so only each reply's last start is compared.
    Nor is the wording of messages."""
    text = re.sub(r'("Message": ?")[^"]+', r"\1", text)
    text = re.sub(r'("StartAddress": ?")\w*("[^}\]]*\},)', r"\1\2", text)
    return re.sub(r"  Function start address: \w+\n(?=(  .*\n)+\S)", "", text)


@pytest.mark.parametrize("style", ["LLVM", "GNU", "JSON"])
@pytest.mark.parametrize("flags", [
    "", "-apsi", "--demangle --inlines --default-arch=x86_64", "--inlining -demangle=false",
    "--no-inlines -a", "--inlining=false --no-demangle --basenames", "--functions=none --pretty-print",
    "-f=short", "--print-address --adjust-vma=0x0 --relative-address -C -f",
])
def test_llvm_symbolizer(places, shapes, warm, style, flags):
    forms = ['CODE "{}" {}', "{} {}\r", "FILE:{} {}", "CODE '{}'  {} ignored"]
    lines = [forms[i % 4].format(binary, address) for binary in places
             for i, address in enumerate(places[binary])]
    lines += [f"DATA {shapes} {symbol(shapes, 'sides') + 5}", f"DATA {shapes} 8", "",
              f"FRAME {shapes} 8", "DATA /nonexistent 8", f"{shapes} nonsense", f"{shapes}", '"open 1',
              f"{shapes} main"]
    arguments = [f"--output-style={style}", *flags.split()]
    want = run(*LLVM, *arguments, input="\n".join(lines)).stdout
    got = run(SYMBOLIZER, *arguments, input="\n".join(lines), env=os.environ | warm).stdout
    assert "chain.h" in want and comparable(got) == comparable(want)


@pytest.mark.parametrize("flags", ["-e {}", "--obj={} --output-style=JSON", "--exe {} -p --output-style=JSON",
                                   "-ape{}", "-e={} --verbose", "--obj {} -a --adjust-vma=1"])
def test_llvm_symbolizer_arguments(places, shapes, flags):
    arguments = [*flags.format(shapes).split(), *places[shapes][:2]]
    want = run(*LLVM, *arguments).stdout
    assert comparable(run(SYMBOLIZER, *arguments).stdout) == comparable(want)


def test_old_spellings_and_preset_options(places, shapes, tmp_path):
    tail = ["-e", shapes, *places[shapes]]
    want = run(*LLVM, "-p", "--no-demangle", "-s", *tail).stdout
    assert run(SYMBOLIZER, "-pretty-print=true", "--demangle=0", "-use-symbol-table=true", "-basenames",
               "-print-address=false", "-functions=true", *tail).stdout == want
    (tmp_path / "flags").write_text("--no-demangle\n")
    assert run(SYMBOLIZER, f"@{tmp_path}/flags", *tail,
               env=os.environ | {"LLVM_SYMBOLIZER_OPTS": " -C -ps "}).stdout == want


@pytest.mark.parametrize("flags", ["", "-f", "-i", "-fi", "-aifC", "-pfiCs", "-ap", "-pi", "-afp",
                                   "--addr --func --inl --dem=auto --pretty --base"])
def test_addr2line(places, warm, flags):
    for binary, addresses in places.items():
        text = "".join(f"{address}\n{address[2:]:0>16}\r\n,\n" for address in addresses)
        text += "\nmain+1\nnonsense\n0xffffffffffffffff"
        want = run("addr2line", *flags.split(), "-e", binary, input=text).stdout
        assert run(ADDR2LINE, *flags.split(), "-e", binary, input=text, env=os.environ | warm).stdout == want


@pytest.mark.parametrize("flags", [[], ["-m32"]])
def test_addr2line_sections(tmp_path, flags):
    (tmp_path / "a.c").write_text("int one(void)\n{\n\treturn 1;\n}\n")
    run("gcc", "-gdwarf-4", *flags, "-shared", "-nostdlib", "a.c", "-o", "a.out", cwd=tmp_path)
    arguments = ["-afj", ".text", "0", "4", "0x99999"]
    want = run("addr2line", *arguments, cwd=tmp_path).stdout
    assert "a.c:2" in want and run(ADDR2LINE, *arguments, cwd=tmp_path).stdout == want
    assert "section .no" in run(ADDR2LINE, "--section=.no", "0", cwd=tmp_path, status=1).stderr


def test_the_sentinel_is_not_address_zero(tmp_path):
    (tmp_path / "a.c").write_text("int one(void) { return 1; }\n")
    run("gcc", "-g", "-c", "a.c", cwd=tmp_path)
    assert run(ADDR2LINE, "-sfe", tmp_path / "a.o", input="0\n,\n").stdout == "one\na.c:1\n??\n??:0\n"


@pytest.mark.parametrize("tool, flag", [
    *((SYMBOLIZER, flag) for flag in ["--filter-markup", "--debuginfod", "--relativenames", "-hello", "-x",
                                      "--output-style=XML", "--inlines=maybe", "--adjust-vma=z", "--obj"]),
    *((ADDR2LINE, flag) for flag in ["--nonsense", "-r", "--demangle=java", "--exe"])])
def test_other_flags_are_refused_by_name(tool, flag):
    done = run(tool, flag, status=2)
    assert flag in done.stderr and not done.stdout


def test_probes():
    assert re.search(r"LLVM version \d+", run(SYMBOLIZER, "--version").stdout)
    assert "--output-style" in run(SYMBOLIZER, "--help").stdout
    assert "symlite" in run(ADDR2LINE, "-v").stdout and "--inlines" in run(ADDR2LINE, "--help").stdout


def test_each_request_is_answered_at_once(shapes, places, tmp_path):
    unknown, address = b"??\n??:0:0\n\n", places[shapes][-2]
    for command, exchanges in [
        ([SYMBOLIZER], [(f"{shapes} {address}", b"_start\n??:0:0\n\n"), ("", unknown), ("\0\1", unknown),
                        ("/nonexistent 1", unknown), (f"{tmp_path} 1", unknown), (f"{__file__} 1", unknown),
                        ("BUILDID:abcd 1", unknown), ("BUILDID:zz 1", unknown), ("x" * 600_000, unknown),
                        (f"{shapes} 0x{'f' * 17}", unknown), (f"FRAME {shapes} {address}", b"??\n\n")]),
        ([SYMBOLIZER, "-e", "/nonexistent"], [("1", unknown)]),
        ([ADDR2LINE, "-fe", shapes], [(address, b"_start\n??:?\n"), (",", b"??\n??:0\n")]),
        ([ADDR2LINE, "-e", "/nonexistent"], [("1", b"??:0\n")]),
    ]:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            for request, reply in exchanges:
                child.stdin.write(request.encode() + b"\n")
                child.stdin.flush()
                assert select.select([child.stdout], [], [], 60)[0]
                assert os.read(child.stdout.fileno(), 4096) == reply
        assert child.returncode == ("/nonexistent" in command)


def test_many_waiting_requests(chain, places):
    text = "\n".join(places[chain]) + "\n"
    assert (run(ADDR2LINE, "-aife", chain, input=text * 5000).stdout
            == run("addr2line", "-aife", chain, input=text).stdout * 5000)


def test_a_missing_file_is_named_once():
    done = run(SYMBOLIZER, "--output-style=JSON", input="/nonexistent 1\n" * 3)
    assert done.stderr.count("/nonexistent") == 1
    assert ["No such file" in json.loads(line)["Error"]["Message"]
            for line in done.stdout.splitlines()] == [True] * 3


@pytest.mark.parametrize("source", ["cache", "SYMLITE_PATH"])
def test_stripped_files_and_ids(shapes, places, tmp_path, warm, source):
    address, stripped = places[shapes][0], tmp_path / "a b"
    want = run(*LLVM, "-e", shapes, address).stdout
    environment = os.environ | (warm if source != "cache" else {})
    run("strip", shapes, "-o", stripped)
    if source == "cache":
        assert run(SYMBOLIZER, "-e", stripped, address).stdout == "??\n??:0:0\n\n"
        assert run(SYMBOLIZER, "-e", shapes, address).stdout == want
    text = f'CODE {stripped} {address}\n"{stripped}" {address}\nBUILDID:{build_id(shapes)} {address}\n'
    assert run(SYMBOLIZER, input=text, env=environment).stdout == want * 3
    assert run(SYMBOLIZER, "--build-id", build_id(shapes).upper(), address, env=environment).stdout == want


def test_a_deleted_file_is_found_by_its_path(shapes, places, tmp_path):
    copy = Path(shutil.copy(shapes, tmp_path))
    symlite("ingest", tmp_path / "a.db", copy)
    want = run("addr2line", "-aife", copy, *places[shapes]).stdout
    copy.unlink()
    environment = os.environ | {"SYMLITE_PATH": str(tmp_path / "a.db")}
    assert run(ADDR2LINE, "-aife", copy, *places[shapes], env=environment).stdout == want


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """Builds that have only `first` in common, and are large enough to outweigh an empty archive."""
    directory = tmp_path_factory.mktemp("variants")
    for i in range(4):
        names = ["first"] + [f"f{pow(7, 1000 * i + k, 1 << 127):x}" for k in range(50, 1050)]
        source = "".join(f".type {n}, @function\n{n}: ret\n.size {n}, 1\n" for n in names)
        (directory / "a.s").write_text(source)
        run("as", "a.s", "-o", "a.o", cwd=directory)
        run("ld", "-shared", f"--build-id=0x{f'1{i}' * 20}", "a.o", "-o", str(i), cwd=directory)
    return [directory / str(i) for i in range(4)]


def use(binary):
    assert run(ADDR2LINE, "-fe", binary, "first").stdout == "first\n??:?\n"


def age(cache):
    with closing(sqlite3.connect(cache, isolation_level=None)) as connection:
        connection.execute("UPDATE symlite_builds SET added = added - 3600")


def test_the_least_recently_used_builds_go(variants, cache, monkeypatch):
    for binary in (variants[0], variants[1], variants[2], variants[0]):
        use(binary)
        age(cache)
    limit = cache.stat().st_size + 5000
    monkeypatch.setenv("SYMLITE_DISK_CACHE_MB", str(limit / 2**20))
    use(variants[3])
    assert {build["build_id"] for build in builds(cache)} == {build_id(variants[i]) for i in (0, 2, 3)}
    assert cache.stat().st_size <= limit
    monkeypatch.setenv("SYMLITE_DISK_CACHE_MB", "0")
    use(variants[2])
    assert [build["build_id"] for build in builds(cache)] == [build_id(variants[2])]
    assert cache.stat().st_size < limit * 0.6
    monkeypatch.setenv("SYMLITE_DISK_CACHE_MB", "lots")
    assert "SYMLITE_DISK_CACHE_MB" in run(ADDR2LINE, "-e", variants[0], "0", status=1).stderr


def test_a_warm_start_writes_nothing(variants, cache):
    use(variants[0])
    with closing(sqlite3.connect(cache, isolation_level=None)) as connection:
        connection.execute("UPDATE symlite_builds SET added = added - 5")
    before = cache.stat().st_mtime_ns, cache.read_bytes()
    use(variants[0])
    assert (cache.stat().st_mtime_ns, cache.read_bytes()) == before


def test_processes_that_evict_each_other(variants, cache, monkeypatch):
    monkeypatch.setenv("SYMLITE_DISK_CACHE_MB", "0")
    address = f"{symbol(variants[0], 'first'):x}\n"
    children = [subprocess.Popen([ADDR2LINE, "-fe", binary], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                 text=True) for binary in variants]
    for _ in range(5):
        for child in children:
            child.stdin.write(address)
            child.stdin.flush()
        assert [child.stdout.readline() + child.stdout.readline()
                for child in children] == ["first\n??:?\n"] * 4
    assert [(child.communicate()[0], child.returncode) for child in children] == [("", 0)] * 4
    symlite("check", cache)


@pytest.mark.parametrize("tool, flags", [(ADDR2LINE, "-f"), (ADDR2LINE, "-pfs"), (SYMBOLIZER, "-p"),
                                         (SYMBOLIZER, "--verbose"), (SYMBOLIZER, "--output-style=GNU"),
                                         (SYMBOLIZER, "--output-style=JSON")])
def test_names_paths_and_messages_are_escaped(tmp_path, tool, flags):
    hostile, escaped = "\x1b\x9b\u202e\u2066é", r"\x1b\xc2\x9b\xe2\x80\xae\xe2\x81\xa6é"
    placeholder = "Q" * len(hostile.encode())
    (tmp_path / f"{placeholder}.c").write_text(f"int f{placeholder}(void) {{ return 0x5eed0001; }}\n")
    run("gcc", "-g", "-shared", f"{placeholder}.c", "-o", "lib", cwd=tmp_path)
    address, binary = hex(marks(tmp_path / "lib")[1][0]), tmp_path / hostile
    binary.write_bytes((tmp_path / "lib").read_bytes().replace(placeholder.encode(), hostile.encode()))
    reply = run(tool, flags, "-e", binary, address).stdout
    if "JSON" in flags:
        [frame] = json.loads(reply)[0]["Symbol"]
        assert (frame["FunctionName"], frame["FileName"]) == (f"f{hostile}", f"{binary}.c")
    else:
        assert f"f{escaped}" in reply and f"{escaped}.c" in reply
    messages = [run(tool, flags, *words, "0", status=None).stderr for words in (
        ["-e", f"{binary}.gone"], [f"--{hostile}"], [f"--demangle={hostile}"],
        ["-e", binary, "--section", hostile] if tool == ADDR2LINE else [f"--functions={hostile}"])]
    assert all(escaped in message for message in messages)
    assert "".join([reply, *messages]).replace("\n", "").isprintable()


def test_a_long_name_stays_mangled_without_a_thread(tmp_path):
    name = "x" * 1100
    run("g++", "-xc++", "-shared", "-", "-o", tmp_path / "lib",
        input=f"int {name}() {{ return 0x5eed0001; }}")
    run("gcc", "-xc", "-shared", "-", "-o", tmp_path / "no-threads.so",
        input="#include <errno.h>\nint pthread_create(void) { return EAGAIN; }")
    command = [ADDR2LINE, "-Cfe", tmp_path / "lib", hex(marks(tmp_path / "lib")[1][0])]
    without = os.environ | {"LD_PRELOAD": f"{PRELOAD or ''} {tmp_path}/no-threads.so"}
    assert run(*command, env=without).stdout.startswith(f"_Z{len(name)}{name}v\n")
    assert run(*command).stdout.startswith(f"{name}()\n")


@pytest.mark.parametrize("flags", ["", "-afi", "-fCsp", "-f --output-style=LLVM", "-i --output-style=JSON"])
def test_llvm_addr2line(places, shapes, flags):
    lines = "".join(f"{address[2 * (i % 2):]}\n" for i, address in enumerate(places[shapes])) + "main\n"
    options = {"input": lines,
               "env": {**os.environ, "LLVM_ADDR2LINE_OPTS": flags, "LLVM_SYMBOLIZER_OPTS": "-i"}}
    expected = run("llvm-addr2line-22", *LLVM[1:], "-e", shapes, **options).stdout
    assert comparable(run(LLVM_ADDR2LINE, "-e", shapes, **options).stdout) == comparable(expected)
