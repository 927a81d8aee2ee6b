"""Installed from a clone or from the .deb, symlite does its job with no checkout in sight."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.common import (BUILD, CHAIN, PROGRAM_FLAGS, ROOT, SYMLITE, build_chain, build_id,
                            host_environment, marks, run, symlite)
from support.packaging import commit_working_tree, make, make_environment, make_from_this_build

PACKAGING = ROOT / "tools/packaging"
EXPORTS = {
    "symlite.so": {"sqlite3_symlite_init"},
    "libllvm_symbolizer_wrapper.so": {f"LlvmSymbolizer_{name}" for name in (
        "Create", "Destroy", "Symbolize", "FreeBatchSymbolizationResult")},
    "libsymlite.so": {"SYMLITE_1"} | {f"symlite_{name}@@SYMLITE_1" for name in (
        "version", "error_message", "open", "add", "close", "symbolize", "result_free", "find_build",
        "fail", "open_memory", "find_recipe", "recipe_free", "map_create", "map_destroy", "map_set",
        "map_module", "map_find", "map_is_mapped", "map_function", "map_check", "map_set_loader", "unwind",
        "backtrace_free", "backtrace_expand", "frame_format", "method_name", "end_name")},
    "libsymlite-live.so": {"SYMLITE_1"} | {f"symlite_{name}@@SYMLITE_1" for name in (
        "process_open", "process_open_core", "process_close", "process_id", "process_missing_bytes",
        "process_map", "process_refresh", "process_read_word", "process_threads", "backtrace", "use_signal",
        "capture", "capture_read", "backtrace_capture")} | {
        "SYMLITE_2", "symlite_process_fault_address@@SYMLITE_2"},
}


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*")
            if path.is_symlink() or not path.is_dir()}


def assert_does_its_job(prefix, lib, work, flags, **variables):
    """Ingest, delete the binary, and ask the command, SQL and the C example of the docs."""
    binary = build_chain(work / "source")
    build, [address], [expected] = build_id(binary), marks(binary)[5], CHAIN[5]
    environment = {**os.environ, "PATH": f"{prefix}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": lib,
                   "PKG_CONFIG_LIBDIR": lib / "pkgconfig", **variables}

    def output(*command, **more):
        return run(*command, cwd=work, env={**environment, **more}).stdout

    def places(text):
        return [(function, file, int(line))
                for function, file, line in re.findall(r"(\w+) at .*/(.*?):(\d+)", text)]

    output(prefix / "bin/symlite", "ingest", "symbols.db", binary)
    shutil.rmtree(work / "source")
    assert places(output(prefix / "bin/symlite", "lookup", "symbols.db", "prog", hex(address))) == expected

    preload = {"LD_PRELOAD": host_environment().get("LD_PRELOAD", "")} if flags else {}
    query = f"SELECT function || ' at ' || file || ':' || line FROM symbolize('{build}', {address})"
    answer = output("sqlite3", "-init", os.devnull, "symbols.db", ".load symlite", query, **preload)
    assert places(answer) == expected

    example = re.search(r"```c\n(.*?)```", (prefix / "share/doc/symlite/c-api.md").read_text(), re.S)
    (work / "where.c").write_text(example.group(1))
    found = shlex.split(output("pkg-config", "--cflags", "--libs", "symlite"))
    assert found == [f"-I{prefix}/include", f"-L{lib}", "-lsymlite"]
    output("cc", *flags, "where.c", *found, "-o", "where")
    assert f"libsymlite.so.1 => {lib}/libsymlite.so.1 " in output("ldd", "./where")
    assert places(output("./where", "symbols.db", build, hex(address))) == expected
    version = output("pkg-config", "--modversion", "symlite").strip()
    assert output(prefix / "bin/symlite", "--version").split()[1] == version

    example = re.search(r"```c\n(.*?)```", (prefix / "share/doc/symlite/backtraces.md").read_text(), re.S)
    (work / "trace.c").write_text(example.group(1))
    found = shlex.split(output("pkg-config", "--cflags", "--libs", "symlite-live"))
    output("cc", *flags, "-g", "trace.c", *found, "-o", "trace")
    assert re.search(r"#00 .*/trace \(print_stack\+.*#01 .*\(main\+", output("./trace"), re.S)
    # Loaded by its path alone, it finds the libsymlite that was installed with it.
    assert f"=> {lib}/libsymlite.so.1 " in output("ldd", lib / "libsymlite-live.so.1", LD_LIBRARY_PATH="")


@pytest.mark.own_build
def test_a_clone_installs_and_can_then_be_deleted(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "my prefix"
    run("git", "clone", commit_working_tree(tmp_path / "origin.git").as_uri(), clone, env=make_environment())
    make(clone, "install", "CFLAGS=-O0", f"PREFIX={prefix}")
    shutil.rmtree(clone)
    assert_does_its_job(prefix, prefix / "lib", tmp_path, [])


def test_deb(tmp_path, monkeypatch):
    monkeypatch.setenv("DPKG_DEB_COMPRESSOR_LEVEL", "0")
    package = Path(make_from_this_build("deb", f"DEB_DIR={tmp_path}", umask=0o077).stdout.strip())

    def field(name):
        return {item.split()[0] for item in run("dpkg-deb", "-f", package, name).stdout.split(",")}

    assert field("Depends") - {"libasan8"} == {
        "libc6", "libelf1", "libisal2", "liblzma5", "libsqlite3-0", "libzstd1", "zlib1g"}
    assert field("Recommends") == {"libarchive13", "libcurl4", "libdebuginfod1", "libmicrohttpd12"}
    assert "libiberty" in field("Built-Using")
    assert {tuple(line.split()[:2]) for line in run("dpkg-deb", "-c", package).stdout.splitlines()} == {
        (mode, "root/root") for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx")}

    root = tmp_path / "root"
    run("dpkg-deb", "--raw-extract", package, root)
    run("md5sum", "--check", "DEBIAN/md5sums", cwd=root)
    assert re.search(r"libiberty.*LGPL", (root / "usr/share/doc/symlite/copyright").read_text(), re.S)
    assert (root / "usr/share/man/man1/symlite.1.gz").exists()
    lib = root / "usr/lib" / run("cc", "-print-multiarch").stdout.strip()
    assert_does_its_job(root / "usr", lib, tmp_path, PROGRAM_FLAGS, PKG_CONFIG_SYSROOT_DIR=root)


def test_destdir_stages_everything_and_uninstall_leaves_only_what_was_there(tmp_path):
    stage = tmp_path / "it's a stage"
    prefix = stage / "opt/tools"
    (prefix / "lib").mkdir(parents=True)
    (prefix / "lib/libother.so").write_text("another project's")
    variables = [f"DESTDIR={stage}", "PREFIX=/opt/tools"]
    for _ in range(2):
        make_from_this_build("install", *variables)

    version = symlite("--version").stdout.split()[1]
    assert files_under(prefix) >= {
        "bin/symlite", "include/symlite.h", "lib/symlite.so", "lib/libllvm_symbolizer_wrapper.so",
        f"lib/libsymlite.so.{version}", "lib/pkgconfig/symlite.pc", "share/man/man1/symlite.1",
        "share/bash-completion/completions/symlite", "share/symlite/symbolize_parquet.py",
        "include/symlite_unwind.h", "include/symlite_live.h", f"lib/libsymlite-live.so.{version}",
        "lib/symlite/bin/llvm-symbolizer", "lib/symlite/bin/addr2line",
        "lib/libsymlite-live.so.1", "lib/libsymlite-live.so", "lib/pkgconfig/symlite-live.pc"}
    assert version in run(prefix / "lib/symlite/bin/addr2line", "--version").stdout
    assert os.readlink(prefix / "lib/libsymlite.so") == "libsymlite.so.1"
    assert os.readlink(prefix / "lib/libsymlite.so.1") == f"libsymlite.so.{version}"
    assert not [name for name in files_under(stage) if bytes(tmp_path) in (stage / name).read_bytes()]

    # Uninstalling needs no build, and may be done twice.
    for _ in range(2):
        make(ROOT, "uninstall", f"BUILD={tmp_path}/none", *variables)
    assert files_under(tmp_path) == {"it's a stage/opt/tools/lib/libother.so"}
    assert not list(stage.rglob("*symlite*"))


def test_a_tilde_that_the_shell_left_is_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    make_from_this_build("install", "PREFIX=~/.local", "LIBDIR=~/lib64")
    assert (tmp_path / ".local/bin/symlite").exists()
    found = run("pkg-config", "--variable=extension", tmp_path / "lib64/pkgconfig/symlite.pc").stdout
    assert Path(found.strip()).samefile(tmp_path / "lib64/symlite.so")


@pytest.mark.parametrize("library", EXPORTS)
def test_exported_symbols(library):
    assert set(run("nm", "-D", "-j", "--defined-only", BUILD / "lib" / library).stdout.split()) == \
        EXPORTS[library]


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -xc", "g++ -std=c++11 -xc++"])
@pytest.mark.parametrize("header", ["symlite.h", "symlite_unwind.h", "symlite_live.h"])
def test_each_header_compiles_alone(header, compiler):
    run(*compiler.split(), "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{BUILD}/include",
        "-", input=f"#include <{header}>\n")


def verbs():
    """From the source, so that a help text which the generators misread is caught."""
    return sorted(set(re.findall(r"&(\w+)_verb\b", (ROOT / "tools/cli/main.c").read_text())))


def test_the_man_page_has_every_word_of_the_help():
    page = run(PACKAGING / "man-page", SYMLITE, "/usr/share/doc/symlite").stdout
    shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", input=page)
    assert shown.stderr == ""
    text = " ".join(shown.stdout.split())
    assert len(verbs()) >= 7
    for verb in verbs():
        words = symlite(verb, "--help").stdout.split()
        assert " ".join([verb, *words[1:]]) in text


def complete(*words):
    """What bash would offer for the last word, with `<default>` for its own file names."""
    script = '''source "$1"; shift; compopt() { echo "<$2>"; }
                COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                read -r _ _ function _ < <(complete -p symlite); $function; echo "${COMPREPLY[@]}"'''
    done = run("bash", "-c", script, "bash", PACKAGING / "completion.bash", SYMLITE, *words)
    assert done.stderr == ""
    return sorted(done.stdout.split())


def test_completion_offers_every_verb_and_option():
    assert complete("") == complete("help", "") == verbs()
    for verb in verbs():
        # An example may pipe into another program, which has options of its own.
        text = symlite(verb, "--help").stdout.partition("\nExample")[0]
        options = {"--help", *re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text)}
        assert set(complete(verb, "a.db", "--")) == options, verb


@pytest.mark.parametrize("words, expected", [
    (["ing"], ["ingest"]), (["--v"], ["--version"]), (["ingest", "--map"], ["--map-prefix"]),
    (["ingest", "sym"], ["<default>"]), (["ingest", "--force", ""], ["<default>"]),
    (["ingest", "-j", ""], []), (["ingest", "--debug-dir", ""], ["<dirnames>"]),
    (["ingest", "--debug-dir", "=", "bu"], ["<dirnames>"]), (["prune", "--max-size", "="], [])], ids=str)
def test_completion_of_arguments(words, expected):
    assert complete(*words) == expected


def test_a_target_that_needs_micromamba_says_so(tmp_path):
    done = run(PACKAGING / "conda-env", tmp_path / "env", "elfutils", env={"PATH": str(tmp_path)}, status=1)
    assert "needs micromamba" in done.stderr
