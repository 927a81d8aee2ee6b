"""Packages as inputs. Each is deleted before its builds are asked about."""

import functools
import gzip
import hashlib
import io
import os
import shutil
import tarfile
import zipfile

import pytest

import test_debug_files_split as split
from support.debug_files import assert_answers, chain
from support.inputs import deb, debug_files, fill, other, paths, pieces, rpm, tar, tree, zip_file
from support.common import SYMLITE, builds, connect, copy_fixture, frames, line_of, run, scratch, symlite

MAKERS = {
    "xz.deb": deb, "zstd.ddeb": functools.partial(deb, compression="zstd"),
    "gzip.deb": functools.partial(deb, compression="gzip"),
    "none.deb": functools.partial(deb, compression="none"),
    "zstd.rpm": rpm, "xz.rpm": functools.partial(rpm, payload="w1.xzdio"),
    "gzip.rpm": functools.partial(rpm, payload="w1.gzdio"),
    "p.tar": tar, "p.tar.gz": tar, "p.tar.xz": tar, "p.tar.zst": tar, "p.tar.bz2": tar, "p.zip": zip_file}
PROG_PATHS = {"/usr/bin/prog", "/usr/bin/hard", "/usr/bin/soft", "/usr/lib/absolute", "/usr/lib/twice"}


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "a.db"


@functools.cache
def packages(kind):
    """The program's package and its debug package."""
    top = scratch()
    root = tree(top / "main", {
        "usr/bin/prog": pieces().binary, "usr/bin/soft": "prog", "usr/lib/absolute": "/usr/bin/prog",
        "usr/lib/twice": "../bin/soft", "usr/share/README": b"text\n",
        "usr/share/empty": b"", "usr/share/fake.zip": b"text\n", "usr/share/data.tar.txt": b"text\n"})
    os.link(root / "usr/bin/prog", root / "usr/bin/hard")
    return (MAKERS[kind](top / f"main-{kind}", root),
            MAKERS[kind](top / f"debug-{kind}", tree(top / "debug", debug_files())))


def fill_and_delete(archive, files, *words, **options):
    root = tree(scratch(), files)
    filled = fill(archive, *words or files, cwd=root, **options)
    shutil.rmtree(root)
    return filled


def tar_bytes(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as file:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            file.addfile(info, io.BytesIO(data))
        size = file.offset
    return out.getvalue()[:size]  # with no end marker


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("step", [1, -1], ids=["binary first", "debug first"])
def test_a_package_and_its_debug_package(archive, kind, step):
    _, [summary] = fill_and_delete(archive, {each.name: each for each in packages(kind)[::step]})
    assert "1 build added, " in summary and "2 debug files paired" in summary
    assert_answers(archive, pieces().program)
    [build] = builds(archive)
    assert build["has_segments"] and not build["missing"] and build["path"] in PROG_PATHS
    assert {path for path in build["paths"] if "/.build-id/" not in path} == PROG_PATHS


def test_packages_in_separate_runs(archive):
    main, debug = packages("xz.deb")
    assert "debug-only" in fill_and_delete(archive, {"d.deb": debug}).messages[0]
    fill_and_delete(archive, {"m.deb": main})
    assert_answers(archive, pieces().program)
    assert builds(archive)[0]["has_segments"]


def test_packages_in_a_directory_and_one_with_any_name(archive):
    files = {"pool/c/DEBUG.RPM": packages("xz.rpm")[1], "download": packages("xz.deb")[0]}
    fill_and_delete(archive, files, "pool", "download")
    assert_answers(archive, pieces().program)


@pytest.mark.parametrize("outer", ["p.zip", "p.tar.gz", "xz.deb"])
def test_packages_inside_another(archive, tmp_path, outer):
    inner = {"a/m.deb": packages("gzip.deb")[0], "b/d.zip": packages("p.zip")[1]}
    files = {outer: MAKERS[outer](tmp_path / outer, tree(tmp_path / "in", inner)).read_bytes()}
    results, [_] = fill_and_delete(archive, files)
    assert any(each["path"].startswith(f"{outer}:/a/m.deb:/usr/bin/") for each in results)
    assert_answers(archive, pieces().program)


def test_android_apk(archive, tmp_path):
    root = tree(tmp_path / "in", {"AndroidManifest.xml": b"\3\0\10\0", "classes.dex": b"dex\n035\0",
                                  "lib/x86_64/libchain.so": chain().path})
    fill_and_delete(archive, {"app.apk": zip_file(tmp_path / "app.apk", root, "-n", ".so")})
    assert paths(archive) == {chain().id: {"/lib/x86_64/libchain.so"}}
    assert_answers(archive, chain())


def test_alpine_apk(archive):
    parts = [tar_bytes({".SIGN.RSA.key.pub": bytes(256)}), tar_bytes({".PKGINFO": b"pkgname = chain\n"}),
             tar_bytes({"usr/bin/prog": chain().path.read_bytes()}) + bytes(1024)]
    fill_and_delete(archive, {"chain-1-r0.apk": b"".join(map(gzip.compress, parts))})
    assert paths(archive) == {chain().id: {"/usr/bin/prog"}}
    assert_answers(archive, chain())


@pytest.mark.parametrize("tool, suffix", [("xz", "xz"), ("zstd", "zst"), ("gzip", "gz")])
@pytest.mark.parametrize("packaged", [False, True])
def test_compressed_kernel_module(archive, tmp_path, tool, suffix, packaged):
    build = copy_fixture("chain", tmp_path / "build")
    run("gcc", "-O2", "-g", "-r", "-Wl,--build-id=sha1", "main.c", "second.c", "-o", "m.ko", cwd=build)
    root = tree(tmp_path / "in", {f"lib/m.ko.{suffix}": run(tool, "-c", build / "m.ko", text=False).stdout})
    [result] = fill(archive, deb(tmp_path / "linux.deb", root) if packaged else root).results
    shutil.rmtree(build)
    shutil.rmtree(root)
    assert paths(archive) == {result["build_id"]: {f"{'' if packaged else root}/lib/m.ko"}}
    connection = connect(archive)
    [(address,)] = connection.execute("SELECT sym_from_name(?, 'outer')", (result["build_id"],))
    function, file, line = frames(connection, result["build_id"], address)[-1]
    assert (function, file) == ("outer", "main.c") and line <= line_of("chain/main.c", "0x5eed0003")


@pytest.mark.parametrize("packed", [False, True], ids=["dwo", "dwp"])
@pytest.mark.parametrize("step", [1, -1])
def test_split_dwarf_in_another_package(archive, tmp_path, packed, step):
    program = split.built("clang-22", 5)
    if packed:
        split.pack(program, tmp_path / "units/usr/lib/debug/prog.dwp")
    else:
        split.place_units(program, tmp_path / "units/obj")
    files = [("m.tar", tar(tmp_path / "m.tar", tree(tmp_path / "main", {"bin/prog": program.path}))),
             ("u.zip", zip_file(tmp_path / "u.zip", tmp_path / "units"))]
    shutil.rmtree(tmp_path / "units")
    _, [summary] = fill_and_delete(archive, dict(files[::step]))
    assert "paired" in summary and "skipped" not in summary
    assert_answers(archive, program, split.EXPECTED)


def test_each_release_finds_its_own_dwp_file(archive, tmp_path):
    programs, files = [split.built("clang-22", 5), split.built("gcc", 4)], {}
    for number, program in enumerate(programs):
        root = tmp_path / str(number)
        split.pack(program, root / "units/prog.dwp")
        files[f"prog_{number}.tar"] = tar(root / "m.tar", tree(root / "main", {"prog": program.path}))
        files[f"prog-dbg_{number}.tar"] = tar(root / "u.tar", root / "units")
    _, [summary] = fill_and_delete(archive, files)
    assert "2 builds added, 2 debug files paired" in summary
    for program in programs:
        assert_answers(archive, program, split.EXPECTED)


@pytest.mark.parametrize("name, recorded", [
    ("../x", "/x"), ("./a//b/../é x", "/a/é x"), ("/opt/x", "/opt/x"), ("caf\udce9", "/caf\ufffd"),
    ("d/" * 200 + "x", "/" + "d/" * 200 + "x")], ids=["up", "dots", "absolute", "latin-1", "long"])
def test_member_names_are_only_recorded(archive, tmp_path, name, recorded):
    root = tree(tmp_path / "in", {"p.tar": tar_bytes({name: chain().path.read_bytes()}) + bytes(1024)})
    fill(archive, "p.tar", cwd=root)
    assert {path.name for path in tmp_path.rglob("*")} == {"a.db", "in", "p.tar"}
    assert paths(archive) == {chain().id: {recorded}}
    assert_answers(archive, chain())


def test_zip_member_names_in_any_locale(archive, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as file:
        file.write(chain().path, "é/程序")
        file.write(other().path, "cafe_")
    monkeypatch.setenv("LC_ALL", "C")
    fill_and_delete(archive, {"p.zip": (tmp_path / "p.zip").read_bytes().replace(b"cafe_", b"cafe\xe9")})
    assert paths(archive) == {chain().id: {"/é/程序"}, other().id: {"/cafe\ufffd"}}


@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind not in ("p.tar", "p.zip")])
def test_a_truncated_package_fails_wherever_it_is_cut(archive, kind):
    whole = packages(kind)[1].read_bytes()
    sizes = {*range(72, len(whole) - 64, len(whole) // 40), max(whole.find(b"data.tar"), 72)}
    files = {f"{size:06}-{kind}": whole[:size] for size in sorted(sizes)}
    results, _ = fill_and_delete(archive, {**files, "other": other().path}, ".", status=1)
    assert [each["path"] for each in results[:-1] if "truncated" in each["error"]] == [
        f"./{name}" for name in files]
    assert paths(archive).keys() == {other().id}


@pytest.mark.parametrize("kind", ["p.tar", "p.zip"])
def test_a_plain_container_cut_inside_a_member(archive, kind):
    whole = packages(kind)[1].read_bytes()
    [result], _ = fill_and_delete(archive, {kind: whole[:len(whole) // 2]}, status=1)
    assert "truncated" in result["error"] and not archive.exists()


@pytest.mark.parametrize("name", ["p.tar.gz", "p.zip"])
def test_a_changed_byte_is_caught_by_the_checksum(archive, tmp_path, name):
    root = tree(tmp_path / "in", {"prog": chain().path, "zeros": bytes(200_000)})
    whole = (zip_file(tmp_path / name, root, "-0").read_bytes() if name == "p.zip"
             else gzip.compress(tar(tmp_path / "p.tar", root).read_bytes(), 0))
    assert b"local_step" in whole
    [result], _ = fill_and_delete(archive, {name: whole.replace(b"local_step", b"lokal_step")}, status=1)
    assert "damaged" in result["error"] and not archive.exists()


def deb_with_digests(target, root, compression="none", wrong=lambda data: data):
    sums = "".join(f"{hashlib.md5(wrong(path.read_bytes())).hexdigest()}  {path.relative_to(root)}\n"
                   for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    return deb(target, tree(root, {"DEBIAN/md5sums": sums.encode()}), compression)


def rpm_without_md5(target, root):
    """As in FIPS mode. Tag 1004 becomes one that means nothing."""
    whole = rpm(target, root, "w0.ufdio").read_bytes()
    tag = bytes.fromhex("000003ec00000007")
    assert 96 < whole.index(tag) < 400
    target.write_bytes(whole.replace(tag, bytes.fromhex("000003e700000007"), 1))
    return target


@pytest.mark.parametrize("inside", [False, True], ids=["alone", "in a tar file"])
@pytest.mark.parametrize("old, new", [(b"local_step", b"lokal_step"), (b"\x7fELF", b"\x7fELG")])
@pytest.mark.parametrize("name, make", [
    ("p.deb", deb_with_digests), ("p.rpm", functools.partial(rpm, payload="w0.ufdio")),
    ("fips.rpm", rpm_without_md5)])
def test_a_changed_byte_is_caught_by_the_digest(archive, tmp_path, name, make, old, new, inside):
    root = tree(tmp_path / "in", {"usr/bin/prog": chain().path, "usr/bin/soft": "prog", "usr/empty": b"",
                                  "usr/zeros": bytes(200_000)})
    os.link(root / "usr/bin/prog", root / "usr/bin/hard")
    whole = make(tmp_path / name, root).read_bytes()
    assert old in whole

    def files(package):
        return {"outer.tar": tar_bytes({name: package}) + bytes(1024)} if inside else {name: package}
    results, _ = fill_and_delete(archive, files(whole.replace(old, new)), status=1)
    assert "does not match its digest" in results[0]["error"] and name in results[0]["error"]
    assert not archive.exists()
    fill_and_delete(archive, files(whole))
    assert_answers(archive, chain())


def test_a_repacked_deb_with_stale_md5sums_is_taken_as_dpkg_takes_it(archive, tmp_path):
    root = tree(tmp_path / "in", {"usr/bin/prog": chain().path})
    package = deb_with_digests(tmp_path / "p.deb", root, "xz", wrong=lambda data: data + b"!")
    fill(archive, package)
    assert_answers(archive, chain())


def test_a_damaged_inner_package_does_not_keep_the_rest_out(archive, tmp_path):
    root = tree(tmp_path / "in", {"a.deb": packages("xz.deb")[0].read_bytes()[:-200], "b": other().path})
    (failed, added), _ = fill_and_delete(archive, {"p.tar": tar(tmp_path / "p.tar", root)}, status=1)
    assert failed["error"].startswith("p.tar:/a.deb: the package is truncated") and added["status"] == "added"
    assert_answers(archive, other())


def test_a_package_without_binaries_draws_a_warning(archive, tmp_path):
    package = deb(tmp_path / "doc.deb", tree(tmp_path / "in", {"README": b"text\n"}))
    assert "doc.deb: the package has no ELF files" in fill(archive, package).messages[0]


def test_no_room_to_unpack(archive, tmp_path):
    package = packages("xz.deb")[0]
    missing = symlite("ingest", archive, package, env={**os.environ, "TMPDIR": f"{tmp_path}/no"}, status=1)
    full = run("prlimit", "--fsize=4096", SYMLITE, "ingest", archive, package, status=1)
    for done in missing, full:
        assert f"{package}: cannot write a temporary file" in done.stderr and "TMPDIR" in done.stderr
