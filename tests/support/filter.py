"""What the tests of `symlite filter` share: fixtures/filter/crash.c, its right answers, and logs of it."""

import functools
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from support.common import NM, build_id, copy_fixture, frame, marks, run, symlite

SOURCE = "filter/crash.c"
FAULT = [frame("store", SOURCE, "/* the fault */"), frame("inner", SOURCE, "calls store")]
BEFORE_FAULT = [frame("store", SOURCE, "before the fault"), FAULT[1]]
CALLS = [[frame("hidden", SOURCE, "calls inner")], [frame("outer", SOURCE, "calls hidden")],
         [frame("main", SOURCE, "calls outer")]]
AFTER_INNER = [frame("hidden", SOURCE, "after inner")]
STACK = [FAULT, *CALLS]
FUNCTIONS = ("inner", "hidden", "outer", "main")
OTHER_ID = "0badc0de" * 5
RELEASE = "6.1.0-9-amd64"
KERNEL_FLAGS = ("-nostdlib", "-static", "-fno-pie", "-no-pie", "-mcmodel=kernel", "-falign-functions=16",
                "-Wl,-e,main,--unresolved-symbols=ignore-all,-Ttext=0xffffffff81000000")
MODULE_FLAGS = ("-r", "-fno-pie", "-mcmodel=kernel")
SCRATCH = tempfile.TemporaryDirectory()


class Program(NamedTuple):
    path: Path
    id: str
    archive: Path
    addresses: list  # of the fault, and the three return addresses, from the disassembly
    starts: list  # of their functions
    sizes: list  # from each of those to the next symbol, as the kernel counts
    symbols: dict
    logs: list
    code: list  # the offset, address and size of its segment


@functools.cache
def program(*flags, compiler="gcc", name="prog", runs=()):
    """Built, ingested, run with each (variable, value, argument...) of `runs`, and deleted."""
    directory = copy_fixture("filter", tempfile.mkdtemp(dir=SCRATCH.name))
    path, archive = directory / name, directory / "symbols.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O1", "-g", "-Wl,--build-id=sha1", *flags, "crash.c", "-o", path, cwd=directory)
    symlite("ingest", archive, path)
    listing = re.findall(r"^(\w+) (\w) (\S+)$", run(*NM, path).stdout, re.M)
    symbols = {symbol: int(address, 16) for address, _, symbol in listing}
    code = [symbols[symbol] for _, kind, symbol in listing if kind in "tT"]
    starts = [symbols[function] for function in FUNCTIONS]
    sizes = [min([other - start for other in code if other > start] + [0x1000]) for start in starts]
    addresses = [] if runs else [found for _, (found,) in sorted(marks(path).items())]
    identity = build_id(path)
    segment = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", path).stdout)
    run("objcopy", "--strip-debug", path)
    logs = [run(path, *arguments, env={**os.environ, variable: value}, status=None).stderr
            for variable, value, *arguments in runs]
    path.unlink()
    return Program(path, identity, archive, addresses, starts, sizes, symbols, logs,
                   segment and [int(number, 16) for number in segment.groups()])


def kernel():
    return program(*KERNEL_FLAGS, name=f"boot/vmlinux-{RELEASE}")


def module():
    return program(*MODULE_FLAGS, name=f"lib/modules/{RELEASE}/kernel/my-mod.ko")


def merged(directory, *programs):
    symlite("merge", directory / "merged.db", *(each.archive for each in programs))
    return directory / "merged.db"


def split(log, output):
    """Each line of the log, with the frames that were put under it. All its lines must be there."""
    lines, found = log.splitlines(), []
    for line in output.splitlines():
        if len(found) < len(lines) and line == lines[len(found)]:
            found.append((line, []))
            continue
        match = re.fullmatch(r" {8,}(inlined into )?(.+?)(?: at (.+?)(?::(\d+))?(?::\d+)?)?", line)
        assert match and bool(match[1]) == bool(found[-1][1]), line
        found[-1][1].append((match[2], match[3] and os.path.basename(match[3]), match[4] and int(match[4])))
    assert len(found) == len(lines)
    return found


def filtered(archive, log, *options):
    """The frames under each line that got any with a source line, and the messages."""
    done = symlite("filter", *options, archive, input=log)
    return [frames for _, frames in split(log, done.stdout) if frames and frames[0][2]], done.stderr


def tombstone(built, path=None, identity=None, prefix="      "):
    path, identity = path or built.path, built.id if identity is None else identity
    pcs = [address - (number > 0) for number, address in enumerate(built.addresses)]
    return "".join(f"{prefix}#{number:02} pc {pc:016x}  {path} ({FUNCTIONS[number]}"
                   f"+{pc - built.starts[number]})" + f" (BuildId: {identity})" * bool(identity) + "\n"
                   for number, pc in enumerate(pcs))


def coredump(built, module_line="Module prog with build-id {}", base=0, prefix=" " * 16):
    names = ("store", "n/a", "outer", "main")
    lines = ["Process 71 (prog) of user 0 dumped core.", "", module_line.format(built.id),
             "Module linux-vdso.so.1 without build-id.", "Stack trace of thread 71:"]
    lines += [f"#{number:<2} 0x{address + (0 if base else 0x55d400000000):016x} {names[number]} "
              f"(prog + {address - base:#x})" for number, address in enumerate(built.addresses)]
    return "".join(f"{prefix}{line}\n" for line in lines)


def symbol(built, number, size=None):
    """As the kernel prints an address."""
    return (f"{FUNCTIONS[number]}+{built.addresses[number] - built.starts[number]:#x}"
            f"/{size or built.sizes[number]:#x}")


def oops(built, where="", release=RELEASE, identity="", prefix="[   12.345678] "):
    lines = [f"CPU: 1 PID: 7 Comm: my #1 Tainted: G           OE      {release} #1  Debian {identity}",
             f"RIP: 0010:{symbol(built, 0)}{where}", "RSP: 0018:ffffb1c2c0013e28 EFLAGS: 00010246",
             "Call Trace:", " <TASK>", f" {symbol(built, 1)}{where}", f" ? {symbol(built, 2)}{where}",
             f" {symbol(built, 3)}{where}", " </TASK>"]
    return "".join(f"{prefix}{line}\n" for line in lines)


LOADED = 0x7f0000000000


def markup(built, *elements, identity=None):
    return ("{{{reset}}}\n" f"{{{{{{module:0x3:a:b:elf:{identity or built.id}}}}}}}"
            f"{{{{{{mmap:{LOADED + 0x1000:#x}:0x9000:load:3:rwx:0x1000}}}}}}\n" +
            "".join(f"text {{{{{{{element}}}}}}} more\n" for element in elements))


def samples(built, linux):
    """A log of each format, whose frames are STACK."""
    pcs = list(enumerate(built.addresses))
    return {
        "tombstone": tombstone(built),
        "coredump": coredump(built),
        "oops": oops(linux),
        "sanitizer": "".join(f"    #{n} {LOADED + pc:#x} in {FUNCTIONS[n]} (/bin/prog+{pc - (n > 0):#x})\n"
                             for n, pc in pcs),
        "glibc": "linux-vdso.so.1(__kernel_rt_sigreturn+0) [0xffff9000]\n" + "".join(
            f"./prog({FUNCTIONS[n]}+{pc - built.starts[n]:#x}) [{LOADED + pc:#x}]\n" for n, pc in pcs),
        "markup": markup(built, *(f"bt:{n}:{LOADED + pc:#x}:{'ra' if n else 'pc'}" for n, pc in pcs)),
    }
