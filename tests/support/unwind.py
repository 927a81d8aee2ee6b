"""symlite_unwind.h through ctypes, and the rules of a binary as readelf gives them."""

import ctypes
import re
from collections import namedtuple
from contextlib import closing
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p

from support.common import BUILD, build_id, connect, run

X86_64, AARCH64 = 62, 183
HAS_RULE, OUTERMOST, SIGNAL_FRAME, SIGNED_RETURN = 1, 2, 4, 8
PC_RETURNS = EXECUTABLE = 1

lib = ctypes.CDLL(str(BUILD / "lib" / "libsymlite.so"))
lib.symlite_error_message.restype = lib.symlite_method_name.restype = lib.symlite_end_name.restype = c_char_p


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Request = structure(build_id=c_char_p, size=c_size_t, address=c_uint64)
Place = structure(number=c_uint32, kind=c_int, offset=c_int64, expression=c_void_p, size=c_size_t)
Recipe = structure(start=c_uint64, end=c_uint64, function_start=c_uint64, function_end=c_uint64,
                   flags=c_uint32, arch=c_int, cfa=Place, return_register=c_uint32, registers=POINTER(Place),
                   count=c_size_t, id_size=c_size_t, id=c_uint8 * 256)
Module = structure(path=c_char_p, start=c_uint64, end=c_uint64, file_offset=c_uint64, load_bias=c_uint64,
                   build_id=c_char_p, size=c_size_t, flags=c_uint32, reserved=c_uint32)
Region = structure(start=c_uint64, end=c_uint64, flags=c_uint32, reserved=c_uint32)
Registers = structure(arch=c_int, flags=c_uint32, pc=c_uint64, values=c_uint64 * 32, known=c_uint64,
                      pointer_mask=c_uint64)
StackFrame = structure(pc=c_uint64, sp=c_uint64, stack_size=c_uint64, module=POINTER(Module),
                       address=c_uint64, function=c_char_p, linkage_name=c_char_p, function_offset=c_uint64,
                       number=c_uint32, method=c_int, flags=c_uint32, reserved=c_uint32 * 3)
Backtrace = structure(frames=POINTER(StackFrame), count=c_size_t, end=c_int, message=c_char_p)
Reader = ctypes.CFUNCTYPE(c_int, c_void_p, c_uint64, c_void_p, c_size_t)

Frame = namedtuple("Frame", "function method pc sp address flags")
Walk = namedtuple("Walk", "frames end message")


def check(status):
    assert status == 0, lib.symlite_error_message()


def module(path, build, bias, size):
    raw = bytes.fromhex(build)
    return Module(str(path).encode(), bias, bias + size, 0, bias, raw, len(raw))


def registers(arch, pc, values, flags=0, pointer_mask=0):
    return Registers(arch, flags, pc, tuple(values.get(number, 0) for number in range(32)),
                     sum(1 << number for number in values), pointer_mask)


class Map:
    """A map that the caller fills in."""

    def __init__(self, archive, modules, regions=()):
        self.map = c_void_p()
        check(lib.symlite_map_create(str(archive).encode(), None, byref(self.map)))
        check(lib.symlite_map_set(self.map, (Module * len(modules))(*modules), c_size_t(len(modules)),
                                  (Region * len(regions))(*regions), c_size_t(len(regions))))

    def __del__(self):
        lib.symlite_map_destroy(self.map)

    def unwind(self, start, memory, skip=0, limit=0):
        """`memory` has bytes by their address."""
        def read(_, address, buffer, size):
            for first, data in memory.items():
                if first <= address <= first + len(data) - size:
                    ctypes.memmove(buffer, data[address - first:address - first + size], size)
                    return 0
            return -1

        found = POINTER(Backtrace)()
        check(lib.symlite_unwind(self.map, byref(start), Reader(read), None, c_size_t(skip), c_size_t(limit),
                                 byref(found)))
        trace = found.contents
        frames = [Frame(each.function and each.function.decode(),
                        lib.symlite_method_name(each.method).decode(), each.pc, each.sp, each.address,
                        each.flags) for each in trace.frames[:trace.count]]
        walk = Walk(frames, lib.symlite_end_name(trace.end).decode(), trace.message.decode())
        lib.symlite_backtrace_free(found)
        return walk


# A row of sym_unwind, and the bytes of its expressions by register; the CFA's are under None.
Rule = namedtuple("Rule", "start_addr end_addr cfa ra fp outermost signal_frame function_start function_end "
                          "registers ra_signed expressions")
OPERATIONS = {"deref": 0x06, "const1u": 0x08, "const1s": 0x09, "const2u": 0x0a, "const2s": 0x0b,
              "const4u": 0x0c, "const4s": 0x0d, "drop": 0x13, "and": 0x1a, "minus": 0x1c, "mul": 0x1e,
              "plus": 0x22, "plus_uconst": 0x23, "shl": 0x24, "ge": 0x2a, "lit": 0x30, "breg": 0x70}


def leb128(number, signed):
    if (-64 <= number < 64) if signed else number < 128:
        return bytes([number & 0x7f])
    return bytes([number & 0x7f | 0x80]) + leb128(number >> 7, signed)


def assemble(text):
    """The bytes of an expression that readelf has spelled."""
    code = b""
    for name, number, operand in re.findall(r"DW_OP_(lit|breg|\w+)(\d*)(?: \(\w+\))?(?:: (-?\d+))?", text):
        code += bytes([OPERATIONS[name] + int(number or 0)])
        if name.startswith("const"):
            code += int(operand).to_bytes(int(name[5]), "little", signed=name[6] == "s")
        elif operand:
            code += leb128(int(operand), name == "breg")
    return code


def entries(binary, option):
    """Each CIE and FDE: its section, its heading and its other lines."""
    listing = run("readelf", "-wN", option, binary).stdout
    for section, text in re.findall(r"Contents of the (\S+) section:(.*?)(?=Contents of|\Z)", listing, re.S):
        for entry in re.split(r"\n(?=[0-9a-f]{8} )", text):
            heading, *lines = entry.split("\n")
            if " CIE" in heading or " FDE" in heading:
                yield section, heading, [line for line in lines if line]


def table_rows(lines):
    """The cells of a -wF table, by address and column."""
    rows = [re.sub(r"r\d+ \((\w+)\)", r"\1", line).split() for line in lines]
    return {int(row[0], 16): dict(zip(rows[0][1:], row[1:])) for row in rows[1:]}


def hidden_states(lines, address, initial):
    """What -wF does not show, from -wf's instructions: expressions, signing, and which `u` is meant."""
    states, state, remembered = {}, dict(initial), []
    for name, rest in re.findall(r"^  DW_CFA_(\w+):? ?(.*)", "\n".join(lines), re.M):
        register = re.match(r"r(\d+)(?: \((\w+)\))?", rest)
        if name.startswith("advance_loc"):
            states[address], address = dict(state), int(rest.split()[-1], 16)
        elif name == "remember_state":
            remembered.append(dict(state))
        elif name == "restore_state":
            state = remembered.pop()
        elif name in ("AARCH64_negate_ra_state", "GNU_window_save"):
            state["signed"] = not state.get("signed")
        elif name.startswith("def_cfa") and "offset" not in name:
            state[None] = assemble(rest)
        elif register:
            state[int(register[1])] = (initial.get(int(register[1])) if name.startswith("restore") else
                                       register[2] if name == "undefined" else assemble(rest))
    return {**states, address: state}


def function_rules(start, end, rows, states, common):
    rules = []
    addresses = sorted(address for address in rows if address < end)
    for address, stop in zip(addresses, addresses[1:] + [end]):
        state, cells = states[address], dict(rows[address])
        outermost = isinstance(state.get(common["ra"]), str)
        cfa, ra = cells.pop("CFA"), cells.pop("ra", "u")
        cells = {name: cell for name, cell in cells.items() if cell != "u" or name in state.values()}
        rule = Rule(address, stop, cfa, ra if ra != "u" or outermost else None,
                    cells.get("rbp", cells.get("x29")), outermost, common["signal"], start, end,
                    " ".join(map("=".join, cells.items())) or None, bool(state.get("signed")),
                    {key: code for key, code in state.items() if code and isinstance(code, bytes)})
        if rules and rules[-1][2:] == rule[2:]:
            rule = rule._replace(start_addr=rules.pop().start_addr)
        rules.append(rule)
    return rules


def readelf_rules(binary, only=None):
    """Every rule of the code that the linker kept, in order; .eh_frame's where both sections have one."""
    commons, functions = {}, {}
    for (section, heading, table), (_, _, program) in zip(entries(binary, "-wF"), entries(binary, "-wf")):
        if " CIE" in heading:
            commons[section, heading[:8]] = {
                "ra": int(re.search(r"ra=(\d+)", heading)[1]), "signal": "S" in heading.split('"')[1],
                "row": table_rows(table).get(0), "state": hidden_states(program, 0, {})[0]}
            continue
        offset, *bounds = re.search(r"cie=(\w+) pc=(\w+)\.\.(\w+)", heading).groups()
        common, (start, end) = commons[section, offset], (int(each, 16) for each in bounds)
        if 0 < start < end and only in (None, section) and (section == ".eh_frame" or start not in functions):
            functions[start] = function_rules(start, end, {start: common["row"], **table_rows(table)},
                                              hidden_states(program, start, common["state"]), common)
    return [rule for start in sorted(functions) for rule in functions[start]]


def with_gaps(rules):
    """With the intervals that have no rule, from 0 to the end of all addresses."""
    rows, end = [], 0
    for rule in rules:
        rows += [Rule(end, rule.start_addr, *[None] * 9, {})] * (end < rule.start_addr) + [rule]
        end = rule.end_addr
    return rows + [Rule(end, None, *[None] * 9, {})]


def assert_rules(archive, build, rules):
    """sym_unwind gives just these rules and the gaps between, at the first and last byte of each."""
    expected = with_gaps(rules)
    with closing(connect(archive)) as db:
        query = f"SELECT {', '.join(Rule._fields[:-1])} FROM json_each(?), sym_unwind(?, value)"
        lasts = [(row.end_addr or 0) - 1 for row in expected]
        for addresses in ([row.start_addr for row in expected], lasts):
            found = db.execute(query, (str(addresses), build)).fetchall()
            assert len(found) == len(expected)
            for got, row in zip(found, expected):
                assert got == row[:-1]


def assert_equals_readelf(archive, binary):
    rules = readelf_rules(binary)
    assert rules
    assert_rules(archive, build_id(binary), rules)
    return rules
