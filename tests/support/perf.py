"""Compose perf.data files, and read back what an import stored.

The layouts are those of <linux/perf_event.h> and of perf's own format. test_perf_format.py has the real perf
read composed files, so that the composer and the reader cannot share a mistake."""

import ctypes
import re
import struct
from collections import namedtuple
from pathlib import Path

from support.common import NM, build_chain, build_id, connect, marks, run, symlite

(IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK, REGS_USER, STACK_USER,
 WEIGHT, DATA_SRC, IDENTIFIER) = (1 << bit for bit in range(17))
USUAL = IP | TID | TIME | PERIOD | CALLCHAIN
KERNEL, USER, GUEST_KERNEL = 1, 2, 4
IN_KERNEL, IN_USER, USER_DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
PID = 5_000_000  # above any real one, so that /tmp has no map for it
BASE = 0x7f00_0000_0000

Event = namedtuple("Event", "name id fields type config period read_format branch_type registers",
                   defaults=("cpu-clock", 1, USUAL, 1, 0, 1000, 0, 0, 0))


def padded(text):
    data = text if isinstance(text, bytes) else text.encode()
    return data + bytes(8 - len(data) % 8)


def zstd(data):
    out = ctypes.create_string_buffer(len(data) + 1024)
    size = ctypes.CDLL("libzstd.so.1").ZSTD_compress(out, ctypes.c_size_t(len(out)), data,
                                                     ctypes.c_size_t(len(data)), 1)
    return out.raw[:size]


class Recording:
    """Each method adds a record. Times rise by themselves unless one is given."""

    def __init__(self, *events, order="<", arch="x86_64"):
        self.events, self.order, self.arch = events or (Event(),), order, arch
        self.records, self.id_table, self.clock, self.more_features = [], [], 1000, {}

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def record(self, kind, body=b"", misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def add(self, kind, body=b"", misc=0):
        self.records.append(self.record(kind, body, misc))

    def fields(self, event, names, pid, tid, time, more=()):
        self.clock += 10
        values = {TID: self.pack("ii", pid, pid if tid is None else tid), CPU: self.pack("II", 3, 0),
                  TIME: self.words(self.clock if time is None else time), ID: self.words(event.id),
                  IDENTIFIER: self.words(event.id), **dict(more)}
        return b"".join(values.get(name, self.words(77)) for name in names if event.fields & name)

    def stamped(self, kind, body, misc=0, pid=PID, tid=None, time=None, event=0):
        trailer = (TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER)
        self.add(kind, body + self.fields(self.events[event], trailer, pid, tid, time), misc)

    def mmap(self, path, start, size, offset=0, pid=PID, id=None, inode=1, code=True, **stamp):
        identity = self.words(0, inode, 0) if id is None else self.pack("B3x20s", len(id), id)
        self.stamped(10, self.pack("iiQQQ", pid, pid, start, size, offset) + identity
                     + self.pack("II", 5 if code else 3, 2) + padded(str(path)),
                     USER | (0 if id is None else 0x4000) | (0 if code else 0x2000), pid, **stamp)

    def kernel_mmap(self, path, start, size, offset=0, mode=KERNEL):
        self.stamped(1, self.pack("iiQQQ", -1, 0, start, size, offset) + padded(path), mode, time=0)

    def comm(self, name, pid=PID, tid=None, is_exec=False):
        self.stamped(3, self.pack("ii", pid, tid or pid) + padded(name), 0x2000 * is_exec, pid, tid)

    def fork(self, pid, parent=PID, tid=None, made_up=False, kind=7):
        self.stamped(kind, self.pack("iiiiQ", pid, parent, tid or pid, parent, self.clock), 0x2000 * made_up,
                     parent)

    def sample(self, ip, *callers, chain=None, mode=USER, pid=PID, tid=None, time=None, event=0, period=1000,
               more=()):
        """`more` has the bytes of other fields, by their bits."""
        chain = [IN_KERNEL if mode == KERNEL else IN_USER, ip, *callers] if chain is None else chain
        more = {IP: self.words(ip), PERIOD: self.words(period), CALLCHAIN: self.words(len(chain), *chain),
                **dict(more)}
        names = (IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD, READ, CALLCHAIN, RAW,
                 BRANCH_STACK, REGS_USER, STACK_USER, WEIGHT, DATA_SRC)
        self.add(9, self.fields(self.events[event], names, pid, tid, time, more), mode)

    def end_round(self):
        self.add(68)

    def id_record(self, path, id, mode=USER, sized=True, kind=67):
        body = self.pack("i20sB3x", -1, id, len(id) * sized) + padded(str(path))
        return self.record(kind, body, mode | 0x8000 * sized)

    def list_id(self, path, id, **options):
        """In the table at the end of a file."""
        self.id_table.append(self.id_record(path, id, kind=0, **options))

    def compress(self, kind=81, piece=100):
        """Into one stream, cut without regard to the records in it."""
        stream, self.records = zstd(b"".join(self.records)), []
        for start in range(0, len(stream), piece):
            part = stream[start:start + piece]
            self.add(kind, part if kind == 81 else self.words(len(part)) + padded(part))

    def attr(self, event):
        sample_id_all = 1 << (18 if self.order == "<" else 63 - 18)
        return self.pack("IIQQQQQ24xQQ40x", event.type, 128, event.config, event.period, event.fields,
                         event.read_format, sample_id_all, event.branch_type, event.registers)

    def string(self, text):
        return self.pack("I", len(padded(text))) + padded(text)

    def features(self):
        names = b"".join(self.attr(event) + self.pack("I", 1) + self.string(event.name) + self.words(event.id)
                         for event in self.events)
        return {2: b"".join(self.id_table), 3: self.string("host"), 6: self.string(self.arch),
                12: self.pack("II", len(self.events), 128) + names, **self.more_features}

    def as_file(self):
        magic, count = self.words(0x32454c4946524550), len(self.events)
        ids = self.words(*(event.id for event in self.events))
        attrs = b"".join(self.attr(event) + self.words(104 + 8 * number, 8)
                         for number, event in enumerate(self.events))
        data, features = b"".join(self.records), self.features()
        start = 104 + len(ids) + len(attrs)
        at, table = start + len(data) + 16 * len(features), b""
        for body in features.values():
            table += self.words(at, len(body))
            at += len(body)
        header = self.words(104, 144, 104 + 8 * count, len(attrs), start, len(data), 0, 0,
                            *(sum(1 << bit for bit in features) >> 64 * word & 2**64 - 1
                              for word in range(4)))
        return magic + header + ids + attrs + data + table + b"".join(features.values())

    def as_pipe(self):
        head = [self.words(0x32454c4946524550, 16)]
        head += [self.record(64, self.attr(event) + self.words(event.id)) for event in self.events]
        head += [self.record(80, self.words(6) + self.string(self.arch))]
        head += [self.record(78, self.words(2, event.id) + padded(event.name)) for event in self.events]
        return b"".join(head + self.records)


# `function` is the one with a symbol, and `inlined` what lies inside it, outermost first.
Frame = namedtuple("Frame", "module addr raw function inlined line")
Sample = namedtuple("Sample", "event pid tid thread time cpu weight frames")


class Imported:
    """A recording, which may be given as bytes, in a new trace database."""

    def __init__(self, archive, directory, recording, *options, **run_options):
        self.archive = archive
        self.path = Path(directory) / f"trace-{len(list(Path(directory).glob('trace-*.db')))}.db"
        if isinstance(recording, bytes):
            self.path.with_suffix(".data").write_bytes(recording)
            recording = self.path.with_suffix(".data")
        self.recording = recording
        done = symlite("import", *options, archive, self.path, recording, **run_options)
        self.output, self.messages = done.stdout, done.stderr

    def connect(self):
        connection = connect(self.path)
        connection.execute("SELECT sym_open(?)", (str(self.archive),))
        return connection

    def rows(self, sql, *parameters):
        return self.connect().execute(sql, parameters).fetchall()

    def samples(self):
        """In the order in which they were stored, with their frames innermost first."""
        connection = self.connect()
        places = {}
        for place, module, build, addr, raw, name in connection.execute("""
                SELECT l.id, m.path, l.build_id, l.addr, l.raw_addr, l.name
                FROM locations AS l LEFT JOIN modules AS m ON m.id = l.module_id""").fetchall():
            found = connection.execute("SELECT function, line FROM symbolize(?, ?) ORDER BY depth DESC",
                                       (build, addr)).fetchall() or [(name, None)]
            places[place] = Frame(module, addr, raw and raw % 2**64, found[0][0],
                                  tuple(function for function, _ in found[1:]), found[-1][1])
        stacks = {None: ()}
        for stack, caller, place in connection.execute(
                "SELECT id, caller_id, location_id FROM stacks ORDER BY id"):
            stacks[stack] = (places[place], *stacks[caller])
        return [Sample(*row, stacks[stack]) for *row, stack in connection.execute("""
            SELECT e.name, t.pid, t.tid, t.name, s.timestamp, s.cpu, s.weight, s.stack_id
            FROM samples AS s JOIN events AS e ON e.id = s.event_id
            LEFT JOIN threads AS t ON t.id = s.thread_id ORDER BY s.id""")]

    def stacks(self):
        return [[frame.function for frame in sample.frames] for sample in self.samples()]

    def leaves(self):
        return [stack[0] for stack in self.stacks()]


class Program:
    """A build of the `chain` fixture, mapped at `base` in composed recordings."""

    def __init__(self, directory, *flags, name="prog"):
        self.path = build_chain(directory, *flags, name=name)
        self.id, self.marks = bytes.fromhex(build_id(self.path)), marks(self.path)
        headers = run("readelf", "-lW", self.path).stdout
        segment = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers)
        self.offset, self.address, self.size = (int(number, 16) for number in segment.groups())
        self.symbols = {name: int(address, 16) for address, _, name
                        in re.findall(r"^(\w+) (.) (.*)", run(*NM, self.path).stdout, re.M)}
        listing = run("objdump", "-d", "--no-show-raw-insn", self.path).stdout
        self.after_call = int(re.search(r"call .*<outer>\n *(\w+):", listing)[1], 16)

    def map(self, recording, base=BASE, with_id=True, path=None, **options):
        recording.mmap(path or self.path, base, self.offset % 4096 + self.size, self.offset & -4096,
                       id=self.id if with_id else None, **options)

    def at(self, place, base=BASE):
        """The run-time address of a symbol or of an ELF address."""
        return base + self.symbols.get(place, place) - (self.address & -4096)


def two_programs(directory):
    """An archive, and the two builds in it. lld's addresses differ from its file offsets."""
    first = Program(directory / "first", "-B/usr/lib/llvm-22/bin", "-fuse-ld=lld")
    second = Program(directory / "second", "-Wl,--build-id=0x0123456789abcdef", "-Dsecond=other",
                     name="other")
    symlite("ingest", directory / "symbols.db", first.path, second.path)
    return directory / "symbols.db", first, second
