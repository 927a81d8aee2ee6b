"""What other tools say about a binary, in a form that JSON keeps, and checks of the Python reader."""

import json
import re
import struct

from support import format_reader
from support.common import run
from support.unwind import Rule, readelf_rules

REGISTERS = {62: "rax rdx rcx rbx rsi rdi rbp rsp".split() + [f"r{number}" for number in range(8, 16)],
             183: [f"x{number}" for number in range(31)] + ["sp"]}
KINDS, BINDINGS = {1: "FUNC", 3: "OBJECT"}, ["GLOBAL", "WEAK", "LOCAL"]


def peer_symbols(binary):
    """[address, size, type, binding, name] of each function, and of each variable that has a size."""
    table = run("readelf", "-sW", binary).stdout.split("'.symtab'")[1]
    rows = re.findall(r": (\w+) +(\w+) (FUNC|OBJECT) +(\w+) +\w+ +\d+ (\S+)", table)
    return sorted([int(address, 16), int(size, 0), kind, *rest] for address, size, kind, *rest in rows
                  if kind == "FUNC" or size != "0")


def peer_frames(binary, stride):
    """llvm-symbolizer's frames for each `stride`th instruction that has a line, padding aside."""
    listing = run("llvm-objdump-22", "-d", "-j", ".text", binary).stdout
    addresses = [f"0x{address}" for address in re.findall(r"^ *(\w+): .*\t", listing, re.M)[::stride]]
    covered = {address + i for address, size, kind, *_ in peer_symbols(binary) if kind == "FUNC"
               for i in range(size)}
    output = run("llvm-symbolizer-22", "--disable-gsym", "--no-demangle", "--output-style=JSON",
                 f"--obj={binary}", *(each for each in addresses if int(each, 16) in covered)).stdout
    return {each["Address"]: [[frame[key] for key in
                               ("FunctionName", "FileName", "Line", "Column", "Discriminator")]
                              for frame in each["Symbol"]]
            for each in json.loads(output) if each["Symbol"][0]["Line"]}


def peer_rules(binary):
    return [[*rule[:-1], {str(key): code.hex() for key, code in rule.expressions.items()}]
            for rule in readelf_rules(binary)]


def demangled(names, *options):
    return dict(zip(names, run("c++filt", *options, input="\n".join(names)).stdout.splitlines()))


def observe(binary, stride=1):
    headers = run("readelf", "-lSW", binary).stdout
    frames = peer_frames(binary, stride)
    symbols = peer_symbols(binary)[::stride]
    names = {frame[0] for stack in frames.values() for frame in stack} | {symbol[-1] for symbol in symbols}
    return {
        "segments": [[int(number, 16) for number in (address, offset, file_size, memory_size)]
                     for offset, address, file_size, memory_size in
                     re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) (\w+)", headers)],
        "sections": {name: [int(address, 16), int(size, 16)] for name, address, size in
                     re.findall(r"\] (\S+) +\w+ +(\w+) \w+ (\w+) \w\w +W?A", headers) if int(size, 16)},
        "header": [*binary.read_bytes()[4:6], *struct.unpack_from("<7xB10xH4xQ16xI", binary.read_bytes())],
        "section_numbers": [int(number) for number, size in
                            re.findall(r"(\d+)\] \S+ +\w+ +\w+ \w+ (\w+) \w\w +W?A", headers)
                            if int(size, 16)],
        "demangled": demangled(sorted(name for name in names if name.startswith("_Z"))),
        "symbols": symbols, "rules": peer_rules(binary), "frames": frames}


def spell(row):
    """A row of the Python reader as peer_rules() has it."""
    rule, names = row.rule, REGISTERS[row.machine]

    def text(place):
        return (names[place.operand] if place.kind == 4 else
                ["u", "s", "c{:+}", "v{:+}", "", "exp", "vexp"][place.kind].format(place.operand))

    cells = {place.register: text(place) for place in rule.registers}
    ra = cells.pop(rule.return_register, None)
    cfa = "exp" if rule.cfa.kind == 6 else f"{names[rule.cfa.register]}{rule.cfa.operand:+}"
    places = {"None": rule.cfa, **{str(place.register): place for place in rule.registers}}
    return list(Rule(row.start, row.end, cfa, ra, cells.get(6 if row.machine == 62 else 29), ra == "u",
                     bool(rule.flags & 1), row.function_start, row.function_end,
                     " ".join(f"{names[number]}={cell}" for number, cell in cells.items()) or None,
                     bool(rule.flags & 2),
                     {key: place.operand.hex() for key, place in places.items() if place.kind >= 5}))


def assert_indexes(layer):
    """The postings and the symbol references are just what the other blocks imply."""
    expected, references = {}, {}
    for row in layer.rows:
        for number, site in layer.stack(row):
            expected.setdefault((0, number), set()).add(row.block)
        if site.file:
            expected.setdefault((1, site.file), set()).add(row.block)
    plain = demangled([entry.name.split("@")[0] for entry in layer.entries.values()], "-p")
    for number, entry in layer.entries.items():
        name = entry.name.split("@")[0]
        if plain[name] != name:
            expected.setdefault((2, format_reader.name_key(plain[name])), set()).add(number // layer.slots)
    assert layer.postings == {key: sorted(blocks) for key, blocks in expected.items()}
    for symbol in layer.symbols:
        references.setdefault(symbol.entry, set()).add(symbol.block)
    assert [entry.symbol_blocks for entry in layer.entries.values()] == [
        sorted(references.get(number, [])) for number in layer.entries]
    order = [(entry.name.encode(), layer.files.get(entry.file, ""), entry.line)
             for entry in layer.entries.values()]
    assert order == sorted(order) and list(layer.files.values()) == sorted(layer.files.values())


def assert_read_as_observed(build, observed, stride=1):
    """`build` is from the Python reader. Its last layer is from the binary itself."""
    first, last = build.layers[0], build.layers[-1]
    assert {address: build.frames(int(address, 16)) for address in observed["frames"]} == observed["frames"]
    assert sorted([each.address, each.size, KINDS[each.kind], BINDINGS[each.binding],
                   first.entries[each.entry].name]
                  for each in first.symbols
                  if each.kind == 1 or each.kind == 3 and each.size)[::stride] == observed["symbols"]
    assert list(map(spell, last.unwind_rows)) == observed["rules"]
    assert [list(segment[:4]) for segment in last.segments] == observed["segments"]
    assert {each.name: [each.address, each.size] for each in last.sections} == observed["sections"]
    if "header" in observed:  # which format 1 lacks
        elf_class, order, abi, machine, entry, flags = observed["header"]
        assert last.header == [elf_class, order, machine, abi, flags, entry]
        assert last.section_numbers == observed["section_numbers"]
    for layer in build.layers:
        assert_indexes(layer)
