"""What a command writes never destroys or exposes what it reads."""

import os
import resource
import shutil
import stat
import tarfile

import pytest

from support.perf import PID, Recording, two_programs
from support.common import run, symlite


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return two_programs(tmp_path_factory.mktemp("outputs"))


@pytest.fixture
def here(built, tmp_path, monkeypatch):
    """A directory with symbols.db, prog, perf.data and a JIT's map, which all can read."""
    archive, program, _ = built
    recording = Recording()
    program.map(recording)
    recording.mmap("//anon", 0x1000, 0x1000, 0x1000)
    recording.sample(program.at(program.marks[3][0]))
    recording.sample(0x1000)
    (tmp_path / "perf.data").write_bytes(recording.as_file())
    (tmp_path / f"perf-{PID}.map").write_text("1000 10 generated\n")
    shutil.copy(archive, tmp_path), shutil.copy(program.path, tmp_path)
    shutil.copy(program.path.with_name("main.c"), tmp_path)
    for path in tmp_path.iterdir():
        path.chmod(0o644)
    monkeypatch.chdir(tmp_path)
    earlier = os.umask(0o022)
    yield tmp_path
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


REPORT = ("report", "symbols.db", "perf.data", "--jit-dir", ".", "-o", "out")
COMMANDS = [(REPORT, "symbols.db"), (REPORT, "perf.data"), (REPORT, f"perf-{PID}.map"),
            ((*REPORT, "--format=annotate", "--source-root=."), "main.c"),
            (("report", "perf.data", "--module=x=./prog", "-o", "out"), "prog"),
            (("import", "symbols.db", "out", "perf.data"), "perf.data"),
            (("import", "symbols.db", "out", "perf.data"), "symbols.db"),
            (("import", "symbols.db", "out", "perf.data", "--jit-dir=."), f"perf-{PID}.map"),
            (("ingest", "out", "prog"), "prog"), (("ingest", "out", "."), "prog"),
            (("ingest", "out", "perf.data"), "perf.data"), (("merge", "out", "symbols.db"), "symbols.db")]


@pytest.mark.parametrize("permissions", [0o644, 0o640, 0o600], ids=oct)
@pytest.mark.parametrize("command, source", COMMANDS, ids=range(len(COMMANDS)))
def test_a_new_file_is_as_private_as_its_inputs(here, command, source, permissions):
    os.chmod(source, permissions)
    symlite(*command)
    assert mode("out") == permissions


def test_also_through_a_debug_file_a_package_and_a_split(here):
    run("sh", "-ec", "objcopy --only-keep-debug prog prog.debug; strip prog;"
                     "objcopy --add-gnu-debuglink=prog.debug prog; chmod 644 prog; chmod 600 prog.debug")
    os.mkdir("packages")
    with tarfile.open("packages/a.tar", "w") as package:
        package.add("prog")
    os.chmod("packages/a.tar", 0o600)
    symlite("ingest", "a.db", "prog")
    symlite("ingest", "b.db", "packages")
    symlite("merge", "--split", "folder", "a.db")
    assert {mode(path) for path in ("a.db", "b.db", *here.glob("folder/*"))} == {0o600}


def test_another_group_is_no_reader(here):
    if os.geteuid():
        pytest.skip("the kernel lets only root give a file away")
    os.chown("perf.data", 0, 4711), os.chmod("perf.data", 0o640)
    symlite(*REPORT)
    assert mode("out") == 0o600


def test_an_archive_that_is_there_keeps_its_permissions(here):
    os.chmod("prog", 0o600)
    symlite("ingest", "symbols.db", "prog")
    assert mode("symbols.db") == 0o644


def test_a_failed_report_keeps_the_earlier_file_and_a_good_one_keeps_its_link(here):
    (here / "real").write_text("earlier")
    os.chmod("real", 0o640), os.symlink("real", "out")
    before = set(os.listdir())
    done = symlite(*REPORT, "--format=flame", status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert "out: " in done.stderr and (here / "real").read_text() == "earlier" and set(os.listdir()) == before
    symlite(*REPORT)
    assert "outer" in (here / "real").read_text() and os.path.islink("out") and mode("real") == 0o640
    assert "outer" in symlite(*REPORT[:-1], "/dev/stdout").stdout


@pytest.mark.parametrize("words, victim", [
    (("symbols.db", "perf.data"), "symbols.db"), (("symbols.db", "perf.data"), "link"),
    ((".", "perf.data"), "symbols.db"), (("perf.data",), "symbols.db"), (("perf.data",), "prog"),
    (("symbols.db", "-"), "perf.data"), (("symbols.db", "perf.data", "--jit-dir=."), f"perf-{PID}.map"),
    (("symbols.db", "perf.data", "--format=annotate", "--source-root=."), "main.c")], ids=range(8))
def test_a_report_overwrites_no_input(here, words, victim):
    os.link("perf.data", "link")
    before = (here / victim).read_bytes()
    with open("perf.data") as recording:
        done = symlite("report", *words, "-o", victim, stdin=recording, status=None)
    assert done.returncode in (1, 2) and "would overwrite" in done.stderr
    assert (here / victim).read_bytes() == before
