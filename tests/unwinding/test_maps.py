"""Module maps through the C API, against /proc, the dynamic linker and binutils."""

import ctypes as c
import os
import random
import time

import pytest

from support.maps import (CORRUPT, DELETED, GONE, INVALID, IO, NO_BIAS, NOT_ARCHIVE, UNKNOWN_BUILD, Function,
                          Loader, Map, Region, Target, address_of, check, compile_to, extent, lib, mappings,
                          message, module, plugin)
from support.common import build_id, builds, connect, run, symlite

LAYOUTS = ["-fuse-ld=bfd", "-fuse-ld=lld", "-no-pie", "-fuse-ld=lld -no-pie", "-static -DSTATIC",
           "-static-pie -DSTATIC", "-Wl,-z,noseparate-code", "-fuse-ld=lld -Wl,--no-rosegment",
           "-fuse-ld=lld -Wl,-z,max-page-size=65536", "-Wl,-z,max-page-size=0x200000",
           "-fuse-ld=lld -static -DSTATIC"]


@pytest.fixture(scope="module", params=LAYOUTS)
def laid_out(request, tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("a b") / "my  target", "target.c", "-g", *request.param.split())


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """With an archive of it beside it."""
    binary = compile_to(tmp_path_factory.mktemp("maps") / "target", "target.c")
    symlite("ingest", binary.with_suffix(".db"), binary)
    return binary


def test_the_modules_of_another_process(laid_out):
    with Target(laid_out) as target, Map(target.pid) as found:
        assert {each.path.decode(): each.bias for each in found.modules()} == target.biases
        listed = mappings(target.pid)
        for each in found.modules():
            path = each.path.decode()
            first = next(mapping for mapping in listed if mapping.path == path)
            assert (each.start, each.file_offset, each.flags) == (first.start, first.offset, 0)
            assert found.find(each.start).path == found.find(each.end - 1).path == each.path
            if path != "[vdso]":
                assert (each.start - each.bias, each.end - each.bias) == extent(path)
                assert each.hex_id == build_id(path)
        for address in {edge for start, end, *_ in listed for edge in (start - 1, start, end - 1, end)}:
            assert found.is_mapped(address) == any(start <= address < end for start, end, *_ in listed)
        word, first = c.c_uint64(), c.c_uint64(found.at_path(laid_out)[0].start)
        check(lib.symlite_process_read_word(found.process, first, c.byref(word)))
        assert bytes(word) == laid_out.read_bytes()[:8]
        assert lib.symlite_process_read_word(found.process, c.c_uint64(8), c.byref(word)) == IO
        [stack] = [mapping.start for mapping in listed if mapping.path == "[stack]"]
        assert not found.find(stack) and not found.find(0) and not found.function(stack).start
        for name in ("main", "_start"):
            start = target.biases[str(laid_out)] + address_of(laid_out, name)
            function = found.function(start + 3)
            assert (function.name.decode(), function.start, function.offset, function.is_bottom) == \
                (name, start, 3, name == "_start")


def test_this_process_and_its_vdso():
    vdso = c.CDLL("linux-vdso.so.1")
    with Map(0) as found:
        assert {each.path.decode() for each in found.modules()} == \
            {mapping.path for mapping in mappings("self") if mapping.is_code} - {"", "[vsyscall]"}
        for function, path in [(lib.symlite_version, b"libsymlite.so"), (vdso["__vdso_getcpu"], b"[vdso]")]:
            address = c.cast(function, c.c_void_p).value
            assert path in found.find(address).path and found.find(address).id_size
            assert found.function(address).start == address
            assert found.function(address).name.decode() in function.__name__


def test_threads_begin_in_bottom_frames(tmp_path):
    binary = compile_to(tmp_path / "target", "target.c", "-static", "-DSTATIC", "-Wl,-u,pthread_create")
    with Target(binary) as target, Map(target.pid) as found:
        for name, is_bottom in [("clone", 1), ("clone3", 1), ("__clone_internal", 0), ("start_thread", 0)]:
            assert found.function(address_of(binary, name) + 1).is_bottom == is_bottom, name


def test_a_file_without_an_id_has_that_of_its_archive(tmp_path):
    binary = compile_to(tmp_path / "target", "target.c", "-Wl,--build-id=none")
    symlite("ingest", tmp_path / "a.db", binary)
    with Target(binary) as target:
        binary.unlink()
        with Map(target.pid, tmp_path / "a.db") as found:
            [own] = found.at_path(binary)
            assert (own.hex_id, own.flags) == (builds(tmp_path / "a.db")[0]["build_id"], DELETED)
            check(lib.symlite_map_check(found.map, c.byref(own)))


@pytest.mark.parametrize("flags", ["-fuse-ld=bfd", "-fuse-ld=lld", "-Wl,--build-id=none"])
def test_refreshing_as_builds_come_and_go_at_one_path(program, tmp_path, flags):
    path = tmp_path / "the plugin.so"
    with Target(program) as target, Map(target.pid) as found:
        for name in ("first", "second"):
            plugin(tmp_path, name, flags).rename(path)
            target.tell(f"={path}")
            found.refresh()
            assert not found.at_path(path), "it is only mapped as data"
            target.tell(f"+{path}")
            assert not found.at_path(path)
            found.refresh()
            [loaded] = found.at_path(path)
            address = target.biases[str(path)] + address_of(path, name)
            assert found.function(address).name.decode() == name
            target.tell("-")
            found.refresh()
            assert not found.find(address) and not found.is_mapped(address) and loaded.path == bytes(path)


def test_a_module_that_was_asked_about_while_away_has_names_when_back(program, tmp_path):
    path, away = plugin(tmp_path, "first"), tmp_path / "away"
    with Target(program) as target:
        target.tell(f"+{path}")
        with Map(target.pid) as found:
            address = target.biases[str(path)] + address_of(path, "first")
            target.tell("-")
            path.rename(away)
            assert not found.function(address).name
            away.rename(path)
            target.tell(f"+{path}")
            found.refresh()
            assert found.function(target.biases[str(path)] + address_of(path, "first")).name == b"first"


@pytest.mark.parametrize("only_debug_file", [False, True])
def test_a_bias_that_is_worked_out_is_right_or_absent(laid_out, tmp_path, only_debug_file):
    run("objcopy", *["--only-keep-debug"] * only_debug_file, laid_out, tmp_path / "copy")
    symlite("ingest", tmp_path / "a.db", tmp_path / "copy")
    with Target(laid_out) as target:
        bias = target.biases[str(laid_out)]
        listed = [mapping for mapping in mappings(target.pid) if mapping.path == str(laid_out)]
    regions = [Region(start, end, is_code) for start, end, is_code, *_ in listed]
    build, image_end = build_id(laid_out), bias + extent(laid_out)[1]
    with Map(archive=tmp_path / "a.db") as found:
        def worked_out(start, end, offset, regions=()):
            check(found.set([module("gone", start, end, offset, 123, build, NO_BIAS)], regions))
            return None if found.modules()[0].flags & NO_BIAS else found.modules()[0].bias

        assert worked_out(listed[0].start, image_end, 0) == bias
        assert worked_out(listed[0].start, listed[-1].end, 0) == bias
        assert found.function(bias + address_of(laid_out, "main")).name == b"main"
        for start, end, is_code, offset, _ in listed:
            assert worked_out(start, end, offset) in (bias, None)
            answer = worked_out(start, end, offset, regions)
            assert answer == bias or (answer is None and (only_debug_file or not is_code))
        assert worked_out(4096, 8192, 1 << 30) is None and not found.function(5000).name


def test_a_map_that_the_caller_fills_in(program):
    main = address_of(program, "main")
    with Map(archive=program.with_suffix(".db")) as found:
        check(found.set([module("absent", 3 << 20, 4 << 20, build="abcd"),
                         module(program, 2 << 20, 3 << 20, bias=2 << 20),
                         module("renamed", 1 << 20, 2 << 20, bias=1 << 20, build=build_id(program))]))
        assert [each.start >> 20 for each in found.modules()] == [1, 2, 3]
        assert [found.function((i << 20) + main).name for i in range(5)] == \
            [None, b"main", b"main", None, None]
        assert [found.is_mapped(i << 20) for i in range(5)] == [0, 1, 1, 1, 0]
        assert [lib.symlite_map_check(found.map, c.byref(each)) for each in found.modules()] == \
            [0, 0, UNKNOWN_BUILD]
        assert message() == "missing build abcd absent"


@pytest.mark.parametrize("flags", [0, NO_BIAS])
@pytest.mark.parametrize("way", ["file", "wal", "directory", "later"])
def test_a_map_sees_later_ingests(program, tmp_path, monkeypatch, way, flags):
    archive, bias, (start, end) = tmp_path / "a.db", 1 << 20, extent(program)
    main = bias + address_of(program, "main")
    run("strip", program, "-o", tmp_path / "stripped")
    if way == "later":
        monkeypatch.setenv("SYMLITE_PATH", str(archive))
    else:
        symlite("ingest", archive, plugin(tmp_path, "other"))
    if way == "wal":
        connect(archive).execute("PRAGMA journal_mode=WAL").connection.close()
    with Map(archive={"directory": tmp_path, "later": None}.get(way, archive)) as found:
        def state():
            # A file's time stamp is trusted only once it has aged, and that is the case to test.
            time.sleep(0.06)
            return found.function(main).name, lib.symlite_map_check(found.map, c.byref(found.modules()[0]))

        check(found.set([module("gone", bias + start, bias + end, 0, bias, build_id(program), flags)]))
        assert state() == (None, UNKNOWN_BUILD)
        symlite("ingest", archive, tmp_path / "stripped")
        assert state() == (None, 0)
        symlite("ingest", archive, program)
        assert state() == (b"main", 0)
        symlite("remove", archive, build_id(program))
        assert state() == (None, UNKNOWN_BUILD)


def test_an_ingest_takes_over_from_the_loader(program, tmp_path):
    archive, asked, main = tmp_path / "a.db", [], address_of(program, "main")
    run("strip", program, "-o", tmp_path / "stripped")
    symlite("ingest", tmp_path / "poor.db", tmp_path / "stripped")
    symlite("ingest", archive, plugin(tmp_path, "first"))

    @Loader
    def load(_, wanted, out):
        asked.append(wanted[0].path)
        return open_memory((tmp_path / "poor.db").read_bytes(), c.c_void_p(out))

    with Map(archive=archive) as found:
        lib.symlite_map_set_loader(found.map, load, None)
        check(found.set([module("gone", 0, 1 << 20, build=build_id(program))]))
        for binary, name in [(plugin(tmp_path, "second"), None), (program, b"main")]:
            assert found.function(main).name is None
            symlite("ingest", archive, binary)
            assert found.function(main).name == name
    assert asked == [b"gone"]


def test_bad_arguments_change_nothing():
    good, out, one = module("good", 10, 20), c.c_void_p(), c.c_size_t(1)
    with Map() as found:
        check(found.set([good]))
        for bad in [module(None, 1, 2), module("empty", 2, 2), module("flag", 1, 2, flags=8),
                    module("long id", 1, 2, build="ab" * 1000), module("overlap", 19, 30)]:
            assert found.set([good, bad]) == INVALID
        for regions in [[Region(2, 2)], [Region(1, 5), Region(4, 6)], [Region(1, 2, 4)]]:
            assert found.set([], regions) == INVALID
        assert lib.symlite_map_set(found.map, None, one, None, one) == INVALID
        assert lib.symlite_map_check(found.map, None) == INVALID
        assert lib.symlite_map_check(found.map, c.byref(good)) == INVALID
        assert lib.symlite_unwind(found.map, None, None, None, one, one, c.byref(out)) == INVALID
        assert [each.path for each in found.modules()] == [b"good"]
    for pid, archive, flags, status in [(-1, None, 0, INVALID), (0, None, 16, INVALID),
                                        (2**31 - 1, None, 0, GONE), (0, b"/no/such.db", 0, IO)]:
        assert lib.symlite_process_open(pid, archive, None, flags, c.byref(out)) == status
    assert lib.symlite_process_open_core(None, None, None, 0, c.byref(out)) == INVALID
    for tid in (-1, os.getppid()):
        assert lib.symlite_backtrace(None, tid, one, c.byref(out)) == GONE
    assert not out


def open_memory(data, out):
    return lib.symlite_open_memory(data, c.c_size_t(len(data)), None, out)


def test_the_loader_is_asked_once_for_each_build_when_it_is_needed(program):
    asked = []

    @Loader
    def load(_, wanted, out):
        asked.append(wanted[0].path)
        if wanted[0].path == b"refused":
            return lib.symlite_fail(IO, b"the shelf is empty")
        return open_memory(program.with_suffix(".db").read_bytes(), c.c_void_p(out))

    with Map() as found:
        lib.symlite_map_set_loader(found.map, load, None)
        check(found.set([module(path, i << 20, (i + 1) << 20, bias=i << 20, build=build) for i, (path, build)
                         in enumerate([("given", "01"), ("given", "01"), ("refused", "02")])]))
        assert not asked
        main = address_of(program, "main")
        assert [found.function((i << 20) + main).name for i in (0, 1, 2, 2)] == [b"main", b"main", None, None]
        assert asked == [b"given", b"refused"]
        assert lib.symlite_map_check(found.map, c.byref(found.modules()[2])) == UNKNOWN_BUILD
        assert message() == "missing build 02 refused; the shelf is empty"


def test_bad_bytes_are_no_archive_in_memory(program, tmp_path):
    good, out = program.with_suffix(".db").read_bytes(), c.c_void_p()
    connect(tmp_path / "other.db").execute("CREATE TABLE t(x)")
    for data in [b"text" * 1000, good[:100], good[:len(good) // 2], (tmp_path / "other.db").read_bytes()]:
        assert open_memory(data, c.byref(out)) in (NOT_ARCHIVE, CORRUPT) and not out, message()
    assert lib.symlite_open_memory(None, c.c_size_t(0), None, c.byref(out)) == INVALID


def test_a_damaged_archive_in_memory_gives_the_name_or_none(program):
    good, main, rng = program.with_suffix(".db").read_bytes(), address_of(program, "main"), random.Random(1)
    used, names = [at for at, byte in enumerate(good) if byte], set()

    @Loader
    def load(_, wanted, out):
        data = bytearray(good)
        data[rng.choice(used)] ^= 1 << rng.randrange(8)
        return open_memory(bytes(data), c.c_void_p(out))

    for _ in range(200):
        with Map() as found:
            lib.symlite_map_set_loader(found.map, load, None)
            check(found.set([module("any", 0, 1 << 20, build="01")]))
            function = Function()
            lib.symlite_map_function(found.map, c.c_uint64(main), c.byref(function))
            names.add(function.name)
    assert names == {b"main", None}
