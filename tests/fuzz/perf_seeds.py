"""Write the first inputs of the perf.data target into DIRECTORY/perf/."""

import sys
from pathlib import Path

from support import perf as p

TEXT = 0xffffffff81000000


def composed(order):
    """A little of everything that the reader knows."""
    rich = p.Event("rich", 2, (1 << 17) - 1, read_format=8 | 4 | 1, branch_type=1 << 11, registers=0b11)
    recording = p.Recording(p.Event(fields=p.USUAL | p.IDENTIFIER), rich, order=order)
    words = recording.words
    recording.kernel_mmap("[kernel.kallsyms]_text", TEXT, 0x1000, TEXT)
    recording.kernel_mmap("/mod.ko", TEXT + 0x1000, 0x1000)
    recording.stamped(17, recording.pack("QIHH", TEXT + 0x2000, 64, 1, 0) + p.padded("bpf"))
    recording.comm("app", is_exec=True)
    recording.mmap("/app", 0x1000, 0x4000, id=b"\1" * 20)
    recording.mmap("/lib", 0x2000, 0x1000, 0x1000)
    recording.mmap("//anon", 0x8000, 0x1000)
    recording.records.append(recording.id_record("/lib", b"\3" * 8))
    for path in ("/vmlinux", "/mod.ko"):
        recording.list_id(path, b"\5" * 20, mode=p.KERNEL)
    recording.fork(p.PID + 1)
    recording.end_round()
    recording.sample(0x1010, 0x2010, 0x8010, pid=p.PID + 1)
    recording.sample(TEXT, mode=p.KERNEL, chain=[p.IN_KERNEL, TEXT, TEXT + 0x1010, TEXT + 0x2010,
                                                 p.USER_DEFERRED, 7])
    recording.stamped(22, words(7, 2, 0x1010, 0x2010))
    recording.sample(0x1020, event=1, time=1001, more={
        p.READ: words(2, 0, 5, 1, 6, 2), p.RAW: recording.pack("II", 4, 0),
        p.BRANCH_STACK: words(1, 0x1030, 0x1020, 0), p.REGS_USER: words(2, 1, 2),
        p.STACK_USER: words(8, 0, 8)})
    recording.stamped(2, words(1, 5))
    recording.end_round()
    return recording


def main(directory):
    directory.mkdir(exist_ok=True)
    for name, order in (("little", "<"), ("big", ">")):
        for compression in (None, 81, 83):
            recording = composed(order)
            if compression:
                recording.compress(compression, piece=200)
            (directory / f"{name}-{compression}-file").write_bytes(recording.as_file())
            (directory / f"{name}-{compression}-pipe").write_bytes(recording.as_pipe())


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "perf")
