"""The C API for module maps through ctypes, and a process to try it on."""

import contextlib
import ctypes as c
import os
import re
import subprocess
from collections import namedtuple
from pathlib import Path

from support.common import BUILD, FIXTURES, NM, run

SOURCES = FIXTURES / "backtraces"
IO, NOT_ARCHIVE, CORRUPT, INVALID, UNKNOWN_BUILD, GONE = 2, 3, 4, 6, 7, 9
DELETED, NO_BIAS = 1, 2
u32, u64 = c.c_uint32, c.c_uint64


class Module(c.Structure):
    _fields_ = [("path", c.c_char_p), ("start", u64), ("end", u64), ("file_offset", u64), ("bias", u64),
                ("id", c.POINTER(c.c_char)), ("id_size", c.c_size_t), ("flags", u32), ("reserved", u32)]

    @property
    def hex_id(self):
        return self.id[:self.id_size].hex()


class Region(c.Structure):
    _fields_ = [("start", u64), ("end", u64), ("flags", u32), ("reserved", u32)]


class Function(c.Structure):
    _fields_ = [("name", c.c_char_p), ("linkage_name", c.c_char_p), ("start", u64), ("offset", u64),
                ("is_bottom", u32), ("reserved", u32)]


Loader = c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Module), c.c_void_p)
lib = c.CDLL(str(BUILD / "lib/libsymlite-live.so"))
lib.symlite_error_message.restype = c.c_char_p
lib.symlite_process_map.restype = c.c_void_p
lib.symlite_map_module.restype = lib.symlite_map_find.restype = c.POINTER(Module)


def message():
    return lib.symlite_error_message().decode()


def check(status):
    assert status == 0, message()


def module(path, start, end, file_offset=0, bias=0, build="", flags=0):
    raw = bytes.fromhex(build)
    return Module(path and os.fsencode(path), start, end, file_offset, bias,
                  c.create_string_buffer(raw), len(raw), flags)


class Map(contextlib.AbstractContextManager):
    """That of a process, or without a pid an empty one."""

    def __init__(self, pid=None, archive=None):
        self.process, self.map = c.c_void_p(), c.c_void_p()
        archive = archive and os.fsencode(archive)
        if pid is None:
            check(lib.symlite_map_create(archive, None, c.byref(self.map)))
        else:
            check(lib.symlite_process_open(pid, archive, None, 0, c.byref(self.process)))
            self.map = c.c_void_p(lib.symlite_process_map(self.process))

    def __exit__(self, *_):
        lib.symlite_process_close(self.process) if self.process else lib.symlite_map_destroy(self.map)

    def refresh(self):
        check(lib.symlite_process_refresh(self.process))

    def set(self, modules, regions=()):
        return lib.symlite_map_set(self.map, (Module * len(modules))(*modules), c.c_size_t(len(modules)),
                                   (Region * len(regions))(*regions), c.c_size_t(len(regions)))

    def modules(self):
        found = []
        while pointer := lib.symlite_map_module(self.map, c.c_size_t(len(found))):
            found.append(pointer[0])
        return found

    def at_path(self, path):
        return [found for found in self.modules() if found.path == os.fsencode(path)]

    def find(self, address):
        pointer = lib.symlite_map_find(self.map, u64(address))
        return pointer[0] if pointer else None

    def is_mapped(self, address):
        return lib.symlite_map_is_mapped(self.map, u64(address))

    def function(self, address):
        found = Function()
        check(lib.symlite_map_function(self.map, u64(address), c.byref(found)))
        return found


class Target(subprocess.Popen):
    """`biases` has what its dynamic linker says, by path."""

    def __init__(self, program):
        super().__init__([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.listen()

    def listen(self):
        self.biases = {}
        while line := self.stdout.readline().rstrip("\n"):
            bias, name = line.split(" ", 1)
            self.biases["[vdso]" if "linux-vdso" in name else os.path.realpath(name or self.args[0])] = \
                int(bias)

    def tell(self, command):
        print(command, file=self.stdin)
        self.listen()


Mapping = namedtuple("Mapping", "start end is_code offset path")


def mappings(pid):
    rows = re.findall(r"^(\w+)-(\w+) ..(.). (\w+) \S+ \d+ *(.*)", Path(f"/proc/{pid}/maps").read_text(), re.M)
    return [Mapping(int(start, 16), int(end, 16), right == "x", int(offset, 16), path)
            for start, end, right, offset, path in rows]


def extent(binary):
    """The ELF addresses of the pages that it loads."""
    loads = [(int(address, 16), int(size, 16)) for address, size in
             re.findall(r"LOAD +\w+ (\w+) \w+ \w+ (\w+)", run("readelf", "-lW", binary).stdout)]
    return loads[0][0] & -4096, (sum(loads[-1]) + 4095) & -4096


def address_of(binary, name, *options):
    return int(re.search(rf"^(\w+) \w {name}(@.*)?$", run(*NM, *options, binary).stdout, re.M)[1], 16)


def compile_to(output, source, *flags):
    run("gcc", "-O2", "-Wl,--build-id", SOURCES / source, *flags, "-o", output)
    return output


def plugin(directory, name, *flags):
    return compile_to(directory / f"{name}.so", "plugin.c", "-shared", "-fPIC", f"-DNAME={name}",
                      f"-DROOM={100 * len(name)}", *flags)
