"""The kernel's names without vmlinux. Composed lists stand for other boots and for modules."""

import gzip
import os
import re
import struct
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from support.builds import compile_app, names, perf, record, report
from support.perf import KERNEL, Imported, Program, Recording
from support.common import SYMLITE, build_id, builds, run, symlite

ID, TEXT, MODULES = "c0ffee00" * 5, 0xffff_ffff_8100_0000, 0xffff_ffff_c000_0000
CORE = [(0, "T", "_text"), (0, "T", "_stext"), (0, "T", "startup_64"), (0x100, "T", "entry_SYSCALL_64"),
        (0x200, "t", "do_work"), (0x280, "W", "weak_hook"), (0x300, "T", "_etext"), (0x1000, "D", "jiffies")]


def listing(text=TEXT + 0x2a00000, core=CORE):
    lines = ["0000000000000000 A fixed_percpu_data"] + [f"{text + at:016x} {kind} {name}"
                                                        for at, kind, name in core]
    lines += [f"{MODULES + at:016x} {kind} {name}\t[{module}]" for at, kind, name, module in [
        (0x5040, "T", "fs_write", "my_fs"), (0x5000, "t", "fs_read", "my_fs"), (0x100, "d", "table", "my_fs"),
        (0x9000, "t", "net_send", "net"), (0xb000, "t", "bpf_prog_1", "bpf")]]
    return "\n".join(lines) + "\n"


def recording(text, base=MODULES + 0x770000, kernel=ID):
    made = Recording()
    made.kernel_mmap("[kernel.kallsyms]_text", text, 0x2000, text)
    made.kernel_mmap("/lib/modules/6.1/my-fs.ko.xz", base, 0x4000)
    made.kernel_mmap("[net]", base + 0x4000, 0x4000)
    made.list_id("[kernel.kallsyms]", bytes.fromhex(kernel), mode=KERNEL)
    made.list_id("[net]", b"n" * 20, mode=KERNEL)
    for address in text, text + 0x27f, text + 0x280, text + 0x300, base + 0x3f, base + 0x40, base + 0x4008:
        made.sample(address, mode=KERNEL)
    return made.as_file()


LEAVES = ["startup_64", "do_work", "weak_hook", None, "fs_read", "fs_write", "net_send"]


@pytest.mark.parametrize("saved", [str.encode, lambda text: gzip.compress(text.encode()),
                                   lambda text: text.replace("\n", "\r").encode("utf-16"),
                                   lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()[:-2]])
def test_a_copy_from_one_boot_names_the_recordings_of_others(tmp_path, saved):
    (tmp_path / "copy").write_bytes(saved(listing()))
    archive = tmp_path / "symbols.db"
    symlite("ingest", archive, tmp_path / "copy", "--kernel-id", ID)
    assert {build["path"]: build["has_symbols"] for build in builds(archive)} == {
        "[kernel.kallsyms]": True, "[my_fs]": True, "[net]": True}
    for text in TEXT, TEXT + 0x11e00000:
        assert Imported(archive, tmp_path, recording(text)).leaves() == LEAVES
    assert Imported(archive, tmp_path, recording(TEXT, kernel="ab" * 20)).leaves() == [None] * len(LEAVES)
    assert "do_work" in symlite("lookup", archive, ID, hex(TEXT + 0x200)).stdout
    assert "3 already there" in symlite("ingest", archive, tmp_path / "copy", "--kernel-id", ID).stderr
    symlite("check", archive)


def test_the_frames_that_made_no_call_are_taken_at_their_address(tmp_path):
    core = [*CORE[:4], (0x140, "T", "asm_common_interrupt"), (0x180, "T", "panic"), (0x1c0, "t", "stopped"),
            (0x1f0, "t", "__pfx_do_work"), *CORE[4:]]
    (tmp_path / "copy").write_text(listing(core=core))
    symlite("ingest", archive := tmp_path / "symbols.db", tmp_path / "copy", "--kernel-id", ID)
    made = Recording()
    made.kernel_mmap("[kernel.kallsyms]_text", TEXT, 0x2000, TEXT)
    made.list_id("[kernel.kallsyms]", bytes.fromhex(ID), mode=KERNEL)
    for chain in (0x148, 0x1c0), (0x4, 0x200), (0x188, 0x280):
        made.sample(TEXT + chain[0], TEXT + chain[1], mode=KERNEL)
    (tmp_path / "perf.data").write_bytes(made.as_file())
    assert set(report(tmp_path, archive, "perf.data")[0]) == {
        ("stopped", "asm_common_interrupt"), ("do_work", "startup_64"), ("do_work", "panic")}


def test_the_copy_that_perf_keeps_has_its_id_in_its_path(tmp_path):
    folder = tmp_path / ".debug" / "[kernel.kallsyms]" / ID
    folder.mkdir(parents=True)
    (folder / "kallsyms").write_text(listing())
    symlite("ingest", tmp_path / "symbols.db", folder / "kallsyms")
    assert Imported(tmp_path / "symbols.db", tmp_path, recording(TEXT)).leaves() == LEAVES
    (tmp_path / ".debug/.build-id" / ID[:2]).mkdir(parents=True)
    (tmp_path / ".debug/.build-id" / ID[:2] / ID[2:]).symlink_to(folder)
    (tmp_path / "perf.data").write_bytes(recording(TEXT))
    assert names(report(tmp_path, "perf.data")[0]) >= set(LEAVES[:3])


@pytest.mark.parametrize("text, words, message", [
    (listing(), (), "--kernel-id"),
    (re.sub(r"(?m)^\w+", "0" * 16, listing()), ("--kernel-id", ID), "hidden (kernel.kptr_restrict)"),
    ("".join(listing().splitlines(keepends=True)[:6]), ("--kernel-id", ID), "cut short"),
    (listing() + "no symbol\n", ("--kernel-id", ID), "symbol 15 is not")], ids=range(4))
def test_a_list_that_cannot_be_used(tmp_path, text, words, message):
    (tmp_path / "copy").write_text(text)
    done = symlite("ingest", tmp_path / "symbols.db", tmp_path / "copy", *words, status=1)
    assert f"{tmp_path}/copy: " in done.stderr and message in done.stderr
    assert not (tmp_path / "symbols.db").exists()


@pytest.mark.parametrize("linked_at", [TEXT, TEXT - 0x40, 0xffff_ffff_9000_0000])
def test_vmlinux_joins_later_and_earlier_imports_stay_right(tmp_path, linked_at):
    (tmp_path / "head.s").write_text(".text\n.globl _text\n_text: nop\n")
    image = Program(tmp_path, "-nostdlib", "-static", "-fno-pie", "-mcmodel=kernel", "head.s",
                    f"-Wl,-e,main,-Ttext={linked_at:#x}", "-fno-reorder-functions", name="vmlinux")
    start, archive = image.symbols["_text"], tmp_path / "symbols.db"
    core = [(image.symbols[name] - start, "T", name) for name in ("_text", "main", "outer", "second")]
    (tmp_path / "copy").write_text(listing(core=[*core, (0x800, "T", "entry_SYSCALL_64"),
                                                 (0x900, "T", "_etext")]))
    made = Recording()
    made.kernel_mmap("[kernel.kallsyms]_text", TEXT + 0x400000, 0x2000, TEXT + 0x400000)
    made.list_id("[kernel.kallsyms]", image.id, mode=KERNEL)
    made.sample(image.marks[5][0] - start + TEXT + 0x400000, mode=KERNEL)
    symlite("ingest", archive, tmp_path / "copy", "--kernel-id", build_id(image.path))
    early = Imported(archive, tmp_path, made.as_file())
    overlaps = linked_at == TEXT - 0x40
    done = symlite("ingest", archive, image.path, status=overlaps)
    assert early.leaves() == ["second"]
    if overlaps:
        assert "another link address" in done.stderr
        symlite("ingest", "--force", archive, image.path)
    assert Imported(archive, tmp_path, made.as_file()).samples()[0].frames[0].inlined == ("local_step",)


def running_id():
    notes = Path("/sys/kernel/notes").read_bytes()
    return notes[notes.index(struct.pack("III4s", 4, 20, 3, b"GNU")) + 16:][:20].hex()


def need_kallsyms():
    if not re.search(r"^0*[1-9a-f]\w* T _stext$", Path("/proc/kallsyms").read_text(), re.M):
        pytest.skip("the kernel hides its addresses")


def test_the_running_kernel_and_a_copy_of_its_list(tmp_path):
    need_kallsyms()
    (tmp_path / "saved").write_bytes(Path("/proc/kallsyms").read_bytes())
    for number, source in enumerate(("/proc/kallsyms", tmp_path / "saved")):
        symlite("ingest", tmp_path / f"{number}.db", source)
        assert [build["build_id"] for build in builds(tmp_path / f"{number}.db")
                if build["path"] == "[kernel.kallsyms]"] == [running_id()]
    (tmp_path / "other").write_text(listing())
    assert "other symbols" in symlite("ingest", tmp_path / "0.db", tmp_path / "other", "--kernel-id",
                                      running_id(), status=1).stderr


@pytest.mark.parametrize("options", ["-N", "-N -z"])
def test_a_recording_of_the_running_kernel_has_perf_s_names_unasked(tmp_path, options):
    need_kallsyms()
    data = record(tmp_path, options, compile_app(tmp_path / "app"), "kernel", event=("-e", "cpu-clock:k"))
    addresses = defaultdict(set)
    for address, name in re.findall(r"^(\w+) . (\S+)", Path("/proc/kallsyms").read_text(), re.M):
        addresses[name].add(address)
    said = perf(tmp_path, "script", "-F", "ip,sym").stdout.split()[1::2]
    theirs = Counter(min(addresses[name]) for name in said if name in addresses)
    symlite("ingest", tmp_path / "other.db", "/bin/true")
    for words in (), (tmp_path / "other.db",):
        ours = Counter()
        for (name,), count in report(tmp_path, *words, data)[0].items():
            ours[min(addresses.get(name, [None]))] += count
        # By address, since aliases are chosen otherwise, and a few static functions share a name.
        assert (theirs - ours).total() <= 0.02 * theirs.total()
        assert ours[None] <= ours.total() - theirs.total() and theirs.total() > 10


def test_hidden_addresses_get_a_message(tmp_path):
    nobody = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if not os.geteuid() else []
    if re.search("[1-9a-f]", run(*nobody, "head", "-c16", "/proc/kallsyms").stdout) or re.search(
            r"^0*[1-9a-f]\w* T _stext$", run(*nobody, "cat", "/proc/kallsyms").stdout, re.M):
        pytest.skip("the kernel hides its addresses from nobody")
    (tmp_path / "perf.data").write_bytes(recording(TEXT, kernel=running_id()))
    done = run(*nobody, SYMLITE, "report", tmp_path / "perf.data", env={**os.environ, "HOME": str(tmp_path)})
    assert "/proc/kallsyms: its addresses are hidden" in done.stderr
