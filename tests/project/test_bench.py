"""The benchmark's comparison finds differences, and its draw and verdicts are right."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from support import common
from bench import agreement, answers, corpus, debian, dies, distribution, elf
from bench import measure, process, report, workload
from bench.measure import Pair


class Sample:
    """Every byte of a program's functions, with both tools' answers."""

    def __init__(self, binary):
        self.binary, self.functions = binary, elf.Functions(binary)
        self.addresses = sorted({address for symbol in self.functions.symbols
                                 for address in range(symbol.start, symbol.end)})
        archive, saved = binary.with_suffix(".db"), binary.with_suffix(".llvm")
        common.symlite("ingest", archive, binary)
        answers.save_llvm(binary, self.addresses, saved)
        self.theirs = list(answers.read_llvm(saved))
        self.ours = list(answers.from_symlite(common.EXTENSION, archive, elf.build_id(binary),
                                              self.addresses))

    def compare(self, ours=None, theirs=None):
        return agreement.compare(self.binary, self.functions, self.addresses, ours or self.ours,
                                 theirs or self.theirs)

    def spoil(self, stacks, change):
        """The address of a mark that is inlined twice, and `stacks` with its answer changed."""
        address = common.marks(self.binary)[1][0]
        return address, [change(stack) if at == address else stack
                         for at, stack in zip(self.addresses, stacks)]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return Sample(common.build_chain(tmp_path_factory.mktemp("bench")))


def edit(depth, **fields):
    def change(stack):
        frames = list(stack)
        frames[depth] = frames[depth]._replace(**fields)
        return tuple(frames)
    return change


def addresses_of(kinds):
    return {kind: [difference.address for difference in found] for kind, found in kinds.items()}


def test_each_tool_is_read_as_the_source_says(sample):
    address = common.marks(sample.binary)[1][0]
    index = sample.addresses.index(address)
    third = answers.from_elfutils(sample.binary, [address])[address]
    for stack in sample.ours[index], sample.theirs[index], third:
        assert [(name, file.rpartition("/")[2], line) for name, file, line, _ in stack] in common.CHAIN[1]
        assert all(frame.column for frame in stack)


def test_right_answers_agree(sample):
    result = sample.compare()
    assert result.agreeing == result.total == len(sample.addresses) > 50
    assert not list(result.examples())


CHANGES = {
    "line": edit(0, line=999), "column": edit(0, column=999), "file": edit(0, file="/other/chain.h"),
    "call line": edit(-1, line=999), "call column": edit(1, column=999), "inline name": edit(1, name="other"),
    "lost line": edit(0, file="", line=0, column=0), "lost frame": lambda stack: stack[1:],
    "extra frame": lambda stack: stack[:1] + stack, "no answer": lambda stack: (answers.UNKNOWN,),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_wrong_answer_is_found_and_not_excused(sample, change):
    address, ours = sample.spoil(sample.ours, CHANGES[change])
    result = sample.compare(ours=ours)
    assert addresses_of(result.differences) == {agreement.AGAINST_US: [address]}
    assert result.agreeing == result.total - 1
    assert hex(address) in next(iter(result.examples()))


def test_elfutils_breaks_ties(sample):
    address, theirs = sample.spoil(sample.theirs, edit(0, line=999))
    _, ours = sample.spoil(sample.ours, edit(0, line=998))
    assert addresses_of(sample.compare(theirs=theirs).differences) == {
        "elfutils sides with symlite": [address]}
    assert addresses_of(sample.compare(ours, theirs).differences) == {agreement.UNEXPLAINED: [address]}


@pytest.mark.parametrize("name", ["main", ""])
def test_a_wrong_outermost_name_is_reported(sample, name):
    address, ours = sample.spoil(sample.ours, edit(-1, name=name))
    assert addresses_of(sample.compare(ours=ours).outer_names)[agreement.UNEXPLAINED] == [address]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """An unpacked debug package: two programs that share a dwz file, and a relocatable file."""
    root, work = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("work")
    debug = root / "usr/lib/debug"
    (debug / ".dwz").mkdir(parents=True)
    for name, flag in ("one", "-fpie"), ("two", "-fno-asynchronous-unwind-tables"):
        shutil.copy(common.build_chain(work, flag, name=name), debug)
    common.run("dwz", "-m", ".dwz/both", "-M", "/usr/lib/debug/.dwz/both", "one", "two", cwd=debug)
    common.run("gcc", "-O2", "-g", "-ffunction-sections", "-c", "main.c", "-o", debug / "main.o", cwd=work)
    (root / "README").write_text("No ELF file.")
    return root


def test_names_are_read_from_the_dies_and_the_dwz_file(package):
    binary = package / "usr/lib/debug/one"
    address = common.marks(binary)[1][0]
    assert dies.Dies(binary).chains([address])[address] == [["leaf", "middle", "outer"]]


def test_dwz_excuses_no_wrong_name(package, tmp_path):
    sample = Sample(shutil.copytree(package, tmp_path / "copy") / "usr/lib/debug/one")
    index, depth = next((index, depth) for index, stack in enumerate(sample.theirs)
                        for depth, frame in enumerate(stack[:-1]) if not frame.name)
    address, ours = sample.addresses[index], list(sample.ours)
    ours[index] = edit(depth, name="other")(ours[index])
    kinds = addresses_of(sample.compare(ours=ours).differences)
    assert address not in kinds.pop("LLVM misses names in the dwz file")
    assert kinds in ({agreement.UNEXPLAINED: [address]}, {agreement.AGAINST_US: [address]})


def test_every_file_of_a_package_is_compared(package):
    tally = distribution.examine(common.BUILD, package, 600, 1)
    assert (tally.files, tally.sampled_files, tally.failures, tally.warnings) == (4, 3, [], [])
    assert list(tally.differences) == ["LLVM misses names in the dwz file"]


def test_a_file_that_fails_fails_its_package(package, tmp_path):
    shutil.copy(package / "usr/lib/debug/main.o", tmp_path)
    (tmp_path / "cut").write_bytes((package / "usr/lib/debug/one").read_bytes()[:100])
    tally = distribution.examine(common.BUILD, tmp_path, 100, 1)
    assert tally.addresses and any("/cut" in failure for failure in tally.failures)


def test_a_package_without_code_fails(tmp_path):
    assert distribution.examine(common.BUILD, tmp_path, 100, 1).failures


def test_a_difference_without_a_cause_fails_its_package(sample):
    _, theirs = sample.spoil(sample.theirs, edit(0, line=999))
    tally = distribution.Tally()
    tally.count(sample.binary, sample.compare(theirs=theirs))
    assert len(tally.failures) == 1


def test_the_list_has_thirty_packages():
    packages = debian.read_list(Path(distribution.__file__).with_suffix(".txt"))
    assert len({package.name for package in packages}) >= 30


def test_missing_answers_are_an_error(sample):
    with pytest.raises(ValueError):
        sample.compare(ours=sample.ours[:-1])


def test_the_draw_is_seeded_and_uniform(sample):
    count = 200 * len(sample.addresses)
    drawn = sample.functions.draw(count, 1)
    assert drawn == sample.functions.draw(count, 1) != sample.functions.draw(count, 2)
    hits = Counter(drawn)
    assert sorted(hits) == sample.addresses
    assert 120 < min(hits.values()) and max(hits.values()) < 280


def test_the_skewed_draw_follows_zipf():
    symbols = [elf.Symbol(start, start + 1000, "") for start in range(0, 100_000, 1000)]
    functions = SimpleNamespace(symbols=symbols)
    drawn = workload.skewed(functions, 50_000, 1)
    assert drawn == workload.skewed(functions, 50_000, 1) != workload.skewed(functions, 50_000, 2)
    hits = sorted(Counter(address // 1000 for address in drawn).values(), reverse=True)
    assert [hits[0] / hits[1], hits[0] / hits[9]] == pytest.approx([2, 10], rel=0.15)
    assert max(Counter(address // 1000 for address in set(drawn)).values()) == workload.HOT_ADDRESSES


def made_up(name, key, ours, peer):
    return report.Result(name, "package 1", {key: Pair(ours, peer)}, [])


# For libjvm, ceph-osd and vmlinux, a figure of ours that is just on target if the peer's is 300.
ON_TARGET = {
    "ingest": (100, 100, 150), "ingest memory": (120, 120, 120), "size": (75, 60, 120),
    "uniform cold": (20, 20, 30), "uniform warm": (30, 30, 100), "uniform join": (750, 900, 750),
    "start": (600, 600, 600),
}


@pytest.mark.parametrize("one", report.HEADLINES, ids=lambda one: one.key)
def test_each_target_is_met_up_to_its_bound(one):
    for name, ours in zip(["libjvm", "ceph-osd", "vmlinux"], ON_TARGET[one.key]):
        assert report.cell(made_up(name, one.key, ours, 300), one).endswith(" met")
        for worse in ours + 0.1, None:
            assert report.cell(made_up(name, one.key, worse, 300), one).endswith(report.MISSED)
    for name in "libc", corpus.HELD_OUT:
        assert report.cell(made_up(name, one.key, 1e6, 300), one).endswith(")")


def test_agreement_can_be_missed():
    for agreeing, missed in (998, False), (997, True):
        result = report.Result("libc", "", {}, [], agreeing, 1000)
        assert report.is_missed(report.Report("", "", [result])) == missed


def redraw(*arguments):
    return subprocess.run([sys.executable, "-m", "bench", "--redraw", *arguments], text=True,
                          capture_output=True, cwd=common.ROOT / "tests")


@pytest.mark.parametrize("seconds, status, cell", [(1, 0, "6.00x (1.00 s vs 6.00 s), ≥ 3x met"),
                                                   (4, 1, "1.50x (4.00 s vs 6.00 s), ≥ 3x **missed**")])
def test_saved_figures_give_the_table_and_the_chart(tmp_path, seconds, status, cell):
    report.Report("machine", "method", [made_up("libjvm", "ingest", seconds, 6)]).save(tmp_path / "saved")
    done = redraw(tmp_path / "saved", "--chart", tmp_path / "chart.svg")
    assert (done.returncode, done.stderr) == (status, "") and f"| {cell} |" in done.stdout
    panel = ElementTree.parse(tmp_path / "chart.svg").find("{*}g")
    bar, mark = panel.findall("{*}rect")
    to_mark = float(mark.get("x")) + float(mark.get("width")) / 2 - float(bar.get("x"))
    assert float(bar.get("width")) / to_mark == pytest.approx(6 / seconds / 3, rel=0.01)
    assert [text.text for text in panel.findall("{*}text")][2:] == (
        ["libjvm", "1.50x", "missed"] if status else ["libjvm", "6.00x"])


@pytest.mark.parametrize("text", ["", "[]", '{"results": [{"name": "libc"}]}'])
def test_other_files_are_not_redrawn(tmp_path, text):
    (tmp_path / "other").write_text(text)
    done = redraw(tmp_path / "other")
    assert done.returncode == 1 and done.stderr.startswith(f"bench: {tmp_path}/other was not saved by --json")


@pytest.mark.parametrize("step_seconds, order", [(1000, "opopopo"), (1e-9, "opo")])
def test_a_peer_runs_between_two_runs_of_ours(step_seconds, order):
    runs = []
    measure.in_turn(lambda: runs.append("o"), lambda: runs.append("p"),
                    measure.Settings(None, 1, 3, step_seconds, 1, False))
    assert "".join(runs) == order


def test_a_slow_or_failing_peer_gives_no_timing(tmp_path):
    with pytest.raises(process.TooSlow):
        process.run(["sleep", "60"], 0.05)
    with pytest.raises(process.Failed):
        process.run(["false"], 60)
    with pytest.raises(process.Failed):
        process.run_bare(["false"], tmp_path / "output")
