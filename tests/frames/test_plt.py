"""PLT stubs are named name@plt. A stub is where the disassembly's call to that function goes."""

import json
import re

import pytest

from support.common import FIXTURES, frames, run
from support.target import LINKED, TARGETS, Instruction, compile_for, disassemble, ingested, link_for

IMPORTS = {"first": "first", "second": "second", "taken": "taken", "method": "shape::area(int)"}
IFUNCS = {"chosen": "chosen", "picked": "picked"}
CALL = re.compile(r"(?:call[lq]? |blx? |jal (?:ra, ?)?|jalr .* # )(?:0x)?([0-9a-f]+)\b")
LEAVE = re.compile(r"(?:bnd )?jmp[lq]? |ldr(?:\.w)? pc|br x17|jalr t1|b(?:ne)?ctr\+?$")
MODES = {"exe": ("-fno-pic", []), "pie": ("-fpie", ["-pie"]), "shared": ("-fPIC", ["-shared"]),
         "static": ("-fno-pic", ["-static"]), "static-pie": ("-fpie", ["-pie", "--no-dynamic-linker"])}


def build(directory, target, linker, mode, cflags="", ldflags=""):
    code_model, flags = MODES[mode]
    if (target, linker) == ("ppc32", "bfd"):
        flags = [*flags, "--secure-plt"]
    if mode.startswith("static"):
        cflags += " -DSTATIC -DIFUNC"
    else:
        library = compile_for(target, "plt/library.c", directory / "library.o", "-fPIC", *cflags.split())
        flags = [*flags, link_for(target, linker, directory / "library.so", "-shared", library)]
    main = compile_for(target, "plt/main.c", directory / "main.o", code_model, *cflags.split())
    return link_for(target, linker, directory / "prog", main, *flags, *ldflags.split())


def call_target(listing, key):
    caller = {each.address: each.text for each in listing if each.label == f"via_{key}"}
    (target,) = {int(match[1], 16) for match in map(CALL.match, caller.values()) if match} - caller.keys()
    return target


def find_stubs(binary, target, linker, names):
    """For each name, its stub's instructions, from where the call lands to the jump that leaves."""
    # Each disassembler knows which parts of its own linker's stubs are Thumb code.
    tool = TARGETS[target].binutils + "objdump" if linker != "lld" else "llvm-objdump-22"
    listing = disassemble(binary, tool)
    index = {each.address: number for number, each in enumerate(listing)}
    stubs = {}
    for key, name in names.items():
        code = listing[index[call_target(listing, key)]:][:12]
        stubs[name] = code[:1 + [bool(LEAVE.match(each.text)) for each in code].index(True)]
    return stubs


def code_sections(binary):
    rows = re.findall(r"\] (\S+) +\w+ +(\w+) \w+ (\w+) \w+ +W?AX", run("readelf", "-SW", binary).stdout)
    return {name: range(int(start, 16), int(start, 16) + int(size, 16)) for name, start, size in rows}


def code_addresses(binary):
    return [address for section in code_sections(binary).values() for address in section]


def assert_named(binary, stubs):
    connection, build = ingested(binary)
    for name, code in stubs.items():
        for each in code:
            assert frames(connection, build, each.address) == [(f"{name}@plt", None, None)], each
    starts = connection.execute("SELECT value FROM json_each(?), symbolize(?, value) "
                                "WHERE function LIKE '%@plt' AND function_offset = 0",
                                [json.dumps(code_addresses(binary)), build])
    # lld gives PowerPC a second stub there, to stand for the function's address.
    seconds = code_sections(binary).get(".glink", [])
    wanted = {code[0].address for code in stubs.values()}
    assert {start for start, in starts if start not in seconds} == wanted
    return connection, build


def strip(binary, how="--strip-all"):
    stripped = binary.with_name(binary.name + how)
    run("llvm-objcopy-22", how, binary, stripped)
    assert ".symtab" not in run("readelf", "-SW", stripped).stdout
    return stripped


@pytest.mark.parametrize("mode, binding", [("exe", "lazy"), ("pie", "now"), ("shared", "lazy")])
@pytest.mark.parametrize("target, linker", LINKED + [("x86-64", "gold"), ("i386", "gold"), ("arm", "gold"),
                                                     ("aarch64", "gold"), ("ppc64le", "gold")])
def test_stubs_of_imports(tmp_path, target, linker, mode, binding):
    binary = build(tmp_path, target, linker, mode, ldflags=f"-z {binding}")
    assert ("NOW" in run("readelf", "-d", binary).stdout) == (binding == "now")
    stubs = find_stubs(binary, target, linker, IMPORTS)
    assert_named(binary, stubs)
    # Only symbols tell what 32-bit PowerPC's position-independent stubs call. No name beats a guess.
    assert_named(strip(binary), {} if target == "ppc32" and mode != "exe" else stubs)


IBT, BTI = "-fcf-protection", "-mbranch-protection=standard"


@pytest.mark.parametrize("target, linker, mode, cflags, ldflags, trait", [
    *[(target, linker, mode, IBT, "", "endbr") for target in ("x86-64", "i386") for linker in ("bfd", "lld")
      for mode in ("exe", "shared")],
    *[("aarch64", linker, *rest) for linker in ("bfd", "lld") for rest in [
        ("exe", BTI, "", "bti c"), ("shared", "", "-z pac-plt", "autia1716"),
        ("exe", BTI, "-z pac-plt", "autia1716")]],
    *[("x86-64", "lld", "pie", "", f"-z retpolineplt -z {binding}", "%r11") for binding in ("lazy", "now")],
    ("arm", "bfd", "shared", "", "--long-plt", "add ip, pc, #0, 4"),
    ("arm", "lld", "exe", "", "--section-start=.got.plt=0x40000000", "ldr r12, [pc"),
    ("thumb", "bfd", "exe", "-march=armv4t -mfloat-abi=soft", "", "bx pc"),
    ("ppc64-v1", "bfd", "shared", "", "--plt-thread-safe --plt-static-chain", "ld r11"),
    *[("ppc64le", linker, "shared", "-mcpu=power10", "", "pld") for linker in ("bfd", "lld")],
    *[("ppc64le", linker, "shared", "-mcpu=power10", "--no-power10-stubs", "bcl")
      for linker in ("bfd", "lld")],
])
def test_other_forms_of_stub(tmp_path, target, linker, mode, cflags, ldflags, trait):
    binary = build(tmp_path, target, linker, mode, cflags, ldflags)
    stubs = find_stubs(binary, target, linker, IMPORTS)
    assert any(trait in each.text for code in stubs.values() for each in code), stubs
    assert (".plt.sec" in run("readelf", "-SW", binary).stdout) == (cflags == IBT)
    assert_named(binary, stubs)
    assert_named(strip(binary), stubs)


@pytest.mark.parametrize("cflags", ["", IBT])
@pytest.mark.parametrize("target", ["x86-64", "i386"])
def test_stubs_without_a_lazy_half(tmp_path, target, cflags):
    binary = build(tmp_path, target, "bfd", "shared", cflags)
    stubs = find_stubs(binary, target, "bfd", IMPORTS)
    section = code_sections(binary)[".plt.got"]
    assert stubs["taken"][0].address == section.start
    connection, build_id = assert_named(strip(binary), stubs)
    assert frames(connection, build_id, section[-1]) == [("taken@plt", None, None)]


def test_stubs_that_the_dynamic_linker_writes(tmp_path):
    binary = build(tmp_path, "ppc32", "bfd", "exe", ldflags="--bss-plt")
    assert re.search(r"\.plt +NOBITS", run("readelf", "-SW", binary).stdout)
    listing = disassemble(binary)
    assert_named(strip(binary), {name: [Instruction(call_target(listing, key), None, "")]
                                 for key, name in IMPORTS.items()})


@pytest.mark.parametrize("target, linker, mode", [
    *[(target, linker, "static") for target, linker in LINKED if target != "cortex-m"],
    *[(target, linker, mode) for target in ("x86-64", "aarch64", "ppc64le") for linker in ("bfd", "lld")
      for mode in ("static-pie", "exe")]])
def test_stubs_of_ifuncs(tmp_path, target, linker, mode):
    binary = build(tmp_path, target, linker, mode, "-DIFUNC")
    assert re.search("IRELATIVE|JMP_IREL", run("readelf", "-rW", binary).stdout)
    stubs = find_stubs(binary, target, linker, {**IFUNCS, **(IMPORTS if mode == "exe" else {})})
    if stubs["chosen"][0].label != "chosen":
        assert_named(binary, stubs)
        return
    # The linker moved the ifunc's own symbol to its stub.
    connection, build_id = ingested(binary)
    for name in IFUNCS:
        assert frames(connection, build_id, stubs[name][0].address) == [(name, None, None)]


def test_a_tail_call_through_the_slot_is_no_stub(tmp_path):
    library = link_for("ppc64le", "bfd", tmp_path / "library.so", "-shared",
                       compile_for("ppc64le", "plt/library.c", tmp_path / "library.o", "-fPIC"))
    run(TARGETS["ppc64le"].binutils + "as", "-a64", "-mlittle", "-mpower10", FIXTURES / "plt/tail.s", "-o",
        tmp_path / "tail.o")
    binary = link_for("ppc64le", "bfd", tmp_path / "prog", "-shared", tmp_path / "tail.o", library)
    (load,) = [each for each in disassemble(binary) if each.text.startswith("pld") and each.label == "tail"]
    assert frames(*ingested(binary), load.address) == [("tail", None, None)]


def test_stubs_of_eight_bytes_that_are_padded_as_by_mold_2(tmp_path):
    source = "".join(f"void {name}(void); void *at_{name}(void) {{ return {name}; }}\n"
                     f"void via_{name}(void) {{ {name}(); __asm__(\"\"); }}\n" for name in "abc")
    binary = tmp_path / "prog"
    run("gcc", "-O2", "-fPIC", "-shared", "-nostdlib", "-Wl,--build-id", "-xc", "-", "-o", binary,
        input=source)
    stubs = find_stubs(binary, "x86-64", "bfd", {name: name for name in "abc"})
    padded, count = re.subn(rb"(?s)(\xff\x25....)\x66\x90", lambda stub: stub[1] + b"\xcc\xcc",
                            binary.read_bytes())
    assert count == 3
    binary.write_bytes(padded)
    assert_named(binary, stubs)
