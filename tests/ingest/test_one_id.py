"""Two programs with one build id are told apart, and no copy of one program is taken for another."""

import ctypes
import functools
import itertools
import os
import re
import shutil

import pytest
import xxhash

from support import format_reader
from support.debug_files import (assert_answers, chain, drop_section_headers, ingest, move, named_sections,
                                 sections, separate)
from support.maps import mappings
from support.one_id import FIXED_ID, add, compile_text, drop_fingerprints, frames_of, merge, patchelf
from support.common import builds, run, scratch, symlite

SOURCE = """volatile int sink;
__attribute__((noinline)) void {name}(void) {{ {body} }}
int main(void) {{ {name}(); }}
"""
VARIANTS = {"first": ("work", "sink = 1;"), "longer": ("work", "sink = 2; sink = 3;"),
            "other bytes": ("work", "sink = 2;"), "other name": ("rest", "sink = 1;")}


@functools.cache
def program(variant, form="whole"):
    """A variant with FIXED_ID, in a directory where it finds no other file."""
    directory = scratch()
    path = directory / f"{variant}-{form}".replace(" ", "-")
    if form == "whole":
        name, body = VARIANTS[variant]
        return compile_text(directory, path.name, SOURCE.format(name=name, body=body), "-rdynamic",
                            f"-Wl,--build-id=0x{FIXED_ID}")
    if form == "headerless":
        return drop_section_headers(program(variant), path)
    run("objcopy", {"stripped": "--strip-all", "debug": "--only-keep-debug"}[form], program(variant), path)
    return path


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "symbols.db"


def assert_refused(how, archive, stored, newcomer):
    before = archive.read_bytes()
    status, messages = add(how, archive, newcomer, status=1)
    assert status == "failed" and archive.read_bytes() == before
    for part in stored.name, newcomer.name, FIXED_ID, "a different program", "--force":
        assert part in messages


FORMS = ["whole", "stripped", "debug", "headerless"]
# A debug file has no code bytes to compare.
TOLD_APART = [(variant, *forms) for variant in list(VARIANTS)[1:]
              for forms in itertools.product(FORMS, repeat=2)
              if variant != "other bytes" or "debug" not in forms]


@pytest.mark.parametrize("how", ["ingest", "merge"])
@pytest.mark.parametrize("variant, stored_form, new_form", TOLD_APART)
def test_a_different_program_is_refused(archive, how, variant, stored_form, new_form):
    ingest(archive, program("first", stored_form))
    assert_refused(how, archive, program("first", stored_form), program(variant, new_form))


@pytest.mark.parametrize("how", ["ingest", "merge"])
@pytest.mark.parametrize("variant", ["longer", "other name"])
@pytest.mark.parametrize("form", FORMS)
def test_a_build_without_a_fingerprint_is_compared_by_what_it_holds(archive, how, variant, form):
    ingest(archive, program("first"))
    drop_fingerprints(archive)
    assert_refused(how, archive, program("first"), program(variant, form))
    assert add(how, archive, program("first", form))[0] == "known"


def test_another_architecture_is_refused(archive, tmp_path):
    ingest(archive, program("first"))
    other = compile_text(tmp_path, "arm", "int f(void) { return 1; }", "--target=aarch64-linux-gnu",
                         "-shared", "-nostdlib", "-fuse-ld=lld-22", f"-Wl,--build-id=0x{FIXED_ID}",
                         compiler="clang-22")
    assert_refused("ingest", archive, program("first"), other)


def test_one_run_stores_one_and_refuses_the_other(archive):
    done = symlite("ingest", archive, program("first"), program("longer"), chain().path, status=1)
    assert "a different program" in done.stderr
    assert {build["build_id"]: build["paths"] for build in builds(archive)} == {
        FIXED_ID: [str(program("first"))], chain().id: [str(chain().path)]}


def test_merge_goes_on_after_a_refusal(archive, tmp_path):
    ingest(archive, program("first"))
    symlite("ingest", tmp_path / "source.db", program("longer"), chain().path)
    assert "1 build added" in symlite("merge", archive, tmp_path / "source.db", status=1).stderr
    assert_answers(archive, chain())


@pytest.mark.parametrize("how", ["ingest", "merge"])
def test_force_replaces_the_other_program_whole(archive, how):
    add("ingest", archive, program("first"))
    newcomer = program("other name", "stripped")
    status, messages = add(how, archive, newcomer, "--force")
    assert status == "added" and "it replaces a different program" in messages
    [build] = builds(archive)
    assert (build["paths"], build["labels"]) == ([str(newcomer)], [newcomer.name])
    assert frames_of(archive, FIXED_ID, program("other name"), "rest") == [("rest", None, None)]
    symlite("check", archive)


def test_the_debug_file_of_another_program_is_not_taken(archive, tmp_path):
    folder = tmp_path / "debug" / FIXED_ID[:2]
    folder.mkdir(parents=True)
    shutil.copy(program("longer", "debug"), folder / f"{FIXED_ID[2:]}.debug")
    result = ingest(archive, program("first", "stripped"), "--debug-dir", folder.parent)
    assert "is of a different program" in result.messages
    assert frames_of(archive, FIXED_ID, program("first"), "work") == [("work", None, None)]


def copies_of(binary, directory):
    """The same program after each tool that may rewrite it."""
    copies = [binary]

    def rewrite(*command):
        copies.append(shutil.copy(binary, directory / f"copy{len(copies)}"))
        run(*command, copies[-1])

    for command in (["strip"], ["strip", "-x"], ["strip", "-g"], ["llvm-strip-22"], ["eu-elfcompress"],
                    ["objcopy", "--compress-debug-sections=zlib-gnu"], ["objcopy", "--only-keep-debug"],
                    ["llvm-objcopy-22", "--only-keep-debug"], ["objcopy", "--localize-symbol=outer"],
                    ["dwz"]):
        rewrite(*command)
    stripped, debug = separate(binary, directory / "elfutils", "eu-strip")
    copies += [stripped, move(debug, directory / "far" / "away.debug")]
    copies.append(drop_section_headers(binary, directory / "headerless"))
    copies.append(drop_section_headers(copies[1], directory / "stripped-headerless"))
    copies.append(patchelf(binary, directory / "patched"))
    copies.append(drop_section_headers(copies[-1], directory / "patched-headerless"))
    return copies


@pytest.mark.parametrize("flags", [["-rdynamic"], ["-no-pie"], ["-no-pie", "-Wl,-z,noseparate-code"],
                                   ["-fuse-ld=gold"], ["-fuse-ld=lld"], ["-shared", "-fPIC"]], ids=" ".join)
def test_no_copy_of_a_program_is_refused(tmp_path, flags):
    built = chain("gcc", *flags)
    copies = copies_of(built.path, tmp_path)
    for number, first in enumerate(copies):
        archive = tmp_path / f"{number}.db"
        ingest(archive, first)
        if number % 2:
            drop_fingerprints(archive)
        symlite("ingest", archive, *copies)
        assert_answers(archive, built)
        merge(tmp_path / "all.db", archive)
    assert_answers(tmp_path / "all.db", built)


def test_no_copy_of_a_kernel_module_is_refused(tmp_path):
    text = ('__attribute__((section(".init.text"))) int start(void) { return 1; }\n'
            "static int count;\nint work(void) { return ++count; }\n")
    unit = compile_text(tmp_path, "unit.o", text, "-c")
    module = tmp_path / "module.ko"
    run("ld", "-r", f"--build-id=0x{FIXED_ID}", unit, "-o", module)
    run("strip", "-g", module, "-o", tmp_path / "a")
    run("strip", "--strip-unneeded", module, "-o", tmp_path / "b")
    run("objcopy", "--only-keep-debug", module, tmp_path / "c")
    run("eu-strip", "--reloc-debug-sections", "-f", tmp_path / "d", "-o", tmp_path / "e", module)
    copies = [module, *(tmp_path / name for name in "abcde")]
    for number, first in enumerate(copies):
        ingest(tmp_path / f"{number}.db", first)
        symlite("ingest", tmp_path / f"{number}.db", *copies)
        assert frames_of(tmp_path / f"{number}.db", FIXED_ID, module, "work") == [("work", "unit.c", 3)]


def test_the_vdso_may_be_patched(archive, tmp_path):
    [vdso] = [mapping for mapping in mappings("self") if mapping.path == "[vdso]"]
    image = bytearray(ctypes.string_at(vdso.start, vdso.end - vdso.start))
    (tmp_path / "booted").write_bytes(image)
    text = named_sections(tmp_path / "booted")[".text"]
    image[text.offset:text.offset + text.size] = os.urandom(text.size)
    (tmp_path / "elsewhere").write_bytes(image)
    first, second = (ingest(archive, tmp_path / name) for name in ("booted", "elsewhere"))
    assert (second.status, second.id) == ("known", first.id)


def test_no_copy_of_a_go_program_is_refused(tmp_path):
    (tmp_path / "main.go").write_text('package main\n\nfunc main() { println("x") }\n')
    run("go", "build", "-o", "whole", "main.go", cwd=tmp_path,
        env={**os.environ, "GOCACHE": str(tmp_path / "cache"), "GOTOOLCHAIN": "local"})
    run("strip", "whole", "-o", "stripped", cwd=tmp_path)
    run("objcopy", "--only-keep-debug", "whole", "debug", cwd=tmp_path)
    for number, order in enumerate(itertools.permutations(["whole", "stripped", "debug"])):
        assert len({ingest(tmp_path / f"{number}.db", tmp_path / name).id for name in order}) == 1


def test_the_fingerprint_is_as_specified(archive, tmp_path):
    path = compile_text(tmp_path, "prog", 'int main(void) { __asm__(".skip 150000, 0x90"); }', "-no-pie",
                        f"-Wl,--build-id=0x{FIXED_ID}")
    data, named = path.read_bytes(), named_sections(path)

    def chained(seed, offset, size):
        for at in range(offset, offset + size, 65536):
            seed = xxhash.xxh3_64_intdigest(data[at:min(at + 65536, offset + size)], seed=seed)
        return seed

    def of_sections(*names):
        return functools.reduce(lambda seed, name: chained(seed, named[name].offset, named[name].size),
                                names, 0)

    shift = named[".text"].address - named[".text"].offset
    listing = run("readelf", "-wf", path).stdout
    functions = [(int(start, 16), int(end, 16))
                 for start, end in re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", listing)]
    ingest(archive, path)
    assert format_reader.read(archive)[FIXED_ID].layers[0].fingerprint == format_reader.Fingerprint(
        elf_type=2, code=sum(of_sections(each.name) for each in sections(path) if "X" in each.flags) % 2**64,
        functions=sum(chained(start, start - shift, end - start) for start, end in functions) % 2**64,
        symtab=of_sections(".symtab", ".strtab"), dynsym=of_sections(".dynsym", ".dynstr"),
        dwarf_size=named[".debug_info"].size)
