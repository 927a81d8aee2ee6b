"""The benchmark's comparison finds differences, its races are even, and its verdicts are right."""

import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from support import common
from bench import __main__ as bench_main
from bench import agreement, answers, corpus, debian, dies, distribution, elf
from bench import history, joins, measure, mixed, nightlies, process, products, report, sharing, table
from bench import workload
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


def test_no_fresh_address_comes_twice(sample):
    drawn = workload.fresh(sample.functions, 20, 4, 1)
    assert len(set(drawn)) == len(drawn) > 20 and len(drawn) % 4 == 0


def test_no_shifted_address_comes_twice():
    assert workload.shifted([10, 12, 20, 10, 8, 13], 3) == [10, 20, 13, 11, 21, 14, 12, 22, 15]


def test_interleaving_keeps_every_address_with_its_build():
    batches = [range(100 * index, 100 * index + share) for index, share in enumerate(workload.shares(200, 3))]
    drawn = workload.interleave(batches, 1)
    assert sorted(map(len, batches)) == [66, 67, 67]
    assert sorted(drawn) == [(address // 100, address) for batch in batches for address in batch]
    assert sum(one[0] != other[0] for one, other in zip(drawn, drawn[1:])) > 100


def made_up(name, key, ours, peer):
    return report.Result(name, "package 1", {key: Pair(ours, peer)}, [])


# For libjvm, ceph-osd and vmlinux, a figure of ours that is just on target if the peer's is 350.
ON_TARGET = {
    "ingest": (70, 70, 100), "ingest memory": (87.5, 87.5, 87.5), "size": (87.5, 70, 140),
    "size since release 1": (385, 385, 385), "uniform cold": (23.3, 23.3, 35),
    "uniform warm": (35, 35, 116.6), "shifted join": (1400, 1400, 1400), "uniform join": (700, 700, 700),
    "start": (700, 700, 700),
}


@pytest.mark.parametrize("key", ON_TARGET)
def test_each_target_is_met_up_to_its_bound(key):
    assert {one.key for one in report.MEASURES if one.targets} == set(ON_TARGET)
    one, = (one for one in report.HEADLINES if one.key == key)
    for name, ours in zip(["libjvm", "ceph-osd", "vmlinux"], ON_TARGET[one.key]):
        assert report.cell(made_up(name, one.key, ours, 350), one).endswith(" met")
        assert report.cell(made_up(name, one.key, ours + 0.1, 350), one).endswith(report.MISSED)
    for name in "libc", corpus.UNTARGETED:
        assert report.cell(made_up(name, one.key, 1e6, 350), one).endswith(")")


def test_agreement_can_be_missed():
    for agreeing, missed in (998, False), (997, True):
        result = report.Result("libc", "", {}, [], agreeing, 1000)
        assert report.is_missed(report.Report("", "", [result], [])) == missed


def redraw(*arguments):
    return subprocess.run([sys.executable, "-m", "bench", "--redraw", *arguments], text=True,
                          capture_output=True, cwd=common.ROOT / "tests")


@pytest.mark.parametrize("seconds, status, cell", [(1, 0, "6.00x (1.00 s vs 6.00 s), ≥ 5x met"),
                                                   (4, 1, "1.50x (4.00 s vs 6.00 s), ≥ 5x **missed**")])
def test_saved_figures_give_the_table_and_the_chart(tmp_path, seconds, status, cell):
    report.Report("", "", [made_up("libjvm", "ingest", seconds, 6)], []).save(tmp_path / "saved")
    done = redraw(tmp_path / "saved", "--chart", tmp_path / "chart.svg")
    assert (done.returncode, done.stderr) == (status, "") and f"| {cell} |" in done.stdout
    panel = ElementTree.parse(tmp_path / "chart.svg").find("{*}g")
    bar, mark = panel.findall("{*}rect")
    to_mark = float(mark.get("x")) + float(mark.get("width")) / 2 - float(bar.get("x"))
    assert float(bar.get("width")) / to_mark == pytest.approx(6 / seconds / 5, rel=0.01)
    assert [text.text for text in panel.findall("{*}text")][2:] == (
        ["libjvm", "1.50x", "missed"] if status else ["libjvm", "6.00x"])


@pytest.mark.parametrize("text", ["", "[]", '{"results": [{"name": "libc"}]}'])
def test_other_files_are_not_redrawn(tmp_path, text):
    (tmp_path / "other").write_text(text)
    done = redraw(tmp_path / "other")
    assert done.returncode == 1 and done.stderr.startswith(f"bench: {tmp_path}/other was not saved by --json")


@pytest.mark.parametrize("seconds, order", [(1000, "opopop"), (0, "op")])
def test_the_sides_run_in_turn_and_equally_often(seconds, order):
    runs = []
    process.in_turn([lambda: runs.append("o"), lambda: runs.append("p")], 3, seconds)
    assert "".join(runs) == order


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def mocked(sample, tmp_path):
    """A benchmark whose drivers log their runs. Pass n takes n seconds, so the first would win."""
    for name in "warm_symlite", "warm_gsym":
        write_script(tmp_path / "bench" / name,
                     f'echo {name} $1 >>{tmp_path}/log; seq -f "%g 7 1" $1')
    write_script(tmp_path / "bin/symlite", "")
    settings = measure.Settings(tmp_path, 1, repeats=2, step_seconds=1000, limit=60, slow_peers=False)
    return measure.Bench(settings, corpus.Binary("libc", sample.binary, ""), tmp_path, is_thorough=True)


def test_both_sides_get_the_same_passes_and_warmth(mocked, sample, tmp_path):
    mocked.workload("uniform", sample.addresses)
    passes = 1 + mocked.settings.repeats
    assert (tmp_path / "log").read_text().splitlines()[:5] == [
        *[f"warm_symlite {passes}", f"warm_gsym {passes}"] * 2, f"warm_symlite {1 + measure.JOIN_PASSES}"]
    assert mocked.figures["uniform warm"] == (2, 2)


def test_a_stopped_driver_gives_no_figure(mocked, sample, tmp_path):
    write_script(tmp_path / "bench/warm_symlite", "exec sleep 600")
    mocked.settings = mocked.settings._replace(limit=0.05)
    with pytest.raises(process.Failed, match="was stopped after"):
        mocked.join("join", 1, mocked.save("batch", sample.addresses))


# What a program does, and what the benchmark must say of it.
ENDINGS = {
    "limit": ("exec sleep 600", "was stopped after 2 s"),
    "status 0 at the limit": ("trap 'exit 0' TERM; while :; do sleep 0.1; done", "was stopped after 2 s"),
    "killed": ("kill -KILL $$", "ended with status 137"),
    "terminated": ("kill -TERM $$", "ended with status 143"),
    "failed": ("exit 3", "ended with status 3"),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("side", ["symlite", "llvm-gsymutil-22"])
def test_a_stopped_side_fails_the_run_and_its_saved_figures(sample, tmp_path, monkeypatch, capsys, side,
                                                            ending):
    script, message = ENDINGS[ending]
    limit = 2 if "limit" in ending else 600
    for name in "symlite", "llvm-gsymutil-22":
        write_script(tmp_path / "bin" / name, script if name == side else "")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(report, "machine", lambda build: "")
    monkeypatch.setattr(corpus, "fetch", lambda name, cache: corpus.Binary(name, sample.binary, ""))
    monkeypatch.setattr(history, "release_1", lambda cache: tmp_path / "bin/symlite")
    monkeypatch.setattr(sys, "argv", ["bench", "--binaries=libc", "--addresses=10", f"--limit={limit}",
                                      f"--build={tmp_path}", f"--json={tmp_path}/saved"])
    assert bench_main.main() == 1
    printed = capsys.readouterr()
    assert f"{side} {message}" in printed.err and not printed.out
    done = redraw(tmp_path / "saved")
    assert done.returncode == 1 and "stopped** before it finished libc" in done.stdout


def test_a_stopped_run_fails_a_table_whose_targets_were_met(capsys):
    def rows(scratch):
        yield report.row("met")
        process.run(["sleep", "600"], 0.05)

    assert table.print_rows(rows) == 1
    assert capsys.readouterr() == ("| met |\n", "bench: sleep was stopped after 0.05 s\n")


@pytest.mark.parametrize("script", ["exit 1", "kill -KILL $$"])
def test_a_short_process_that_fails_gives_no_timing(tmp_path, script):
    with pytest.raises(process.Failed):
        process.run_bare(["sh", "-c", script], tmp_path / "output")


@pytest.mark.parametrize("terms, on_target, cells", [
    ({"target": 1.5}, 150, "1.50x (150 vs 100) | ≤ 1.5x met"),
    ({"target": 2, "is_speed": True}, 50, "2.00x (50 vs 100) | ≥ 2x met"),
    ({"target": 0.15, "is_share": True}, 15, "15.0% (15 vs 100) | ≤ 15% met")])
def test_a_row_is_met_up_to_its_bound(terms, on_target, cells):
    assert table.ratio_row("a", "b", Pair(on_target, 100), str, **terms) == f"| a | b | {cells} |"
    assert report.MISSED in table.ratio_row("a", "b", Pair(on_target + 0.1, 100), str, **terms)


@pytest.mark.parametrize("cache, seconds, peak", [(32_000_000, 3, 62_000_000), (4_000_000, 6, 34_000_000)])
def test_the_shuffled_join_has_targets_only_in_the_main_database(cache, seconds, peak):
    def missed(run, by_path=False):
        join = joins.Join(Path(), Path(), cache_bytes=cache, by_path=by_path)
        return [report.MISSED in row for row in mixed.shuffled_rows("", join, run, process.Run(6, 0))]

    assert missed(process.Run(seconds, peak)) == [False, False]
    assert missed(process.Run(seconds + 0.1, peak)) == [True, False]
    assert missed(process.Run(seconds, peak + 1)) == [False, True]
    assert missed(process.Run(100, 10 * peak), by_path=True) == [False, False]


@pytest.fixture
def settings(tmp_path):
    """With the real programs, in an output directory of its own."""
    for folder in "bin", "lib":
        (tmp_path / folder).symlink_to(common.BUILD / folder)
    return measure.Settings(tmp_path, 1, repeats=1, step_seconds=1000, limit=60, slow_peers=False)


def test_copies_have_their_own_ids_digests_and_paths(sample, settings, tmp_path):
    bench = mixed.Mixed(settings, [corpus.Binary("chain", sample.binary, "")], tmp_path)
    archives = sorted(bench.unrelated_builds(3).iterdir())
    address = common.marks(sample.binary)[1][0]
    stacks = [next(answers.from_symlite(common.EXTENSION, archive, archive.stem, [address]))
              for archive in archives]
    assert [[frame.name for frame in stack] for stack in stacks] == [["leaf", "middle", "outer"]] * 3
    assert len({stack[0].file for stack in stacks}) == 3
    with pytest.raises(process.Failed, match="4 builds have only 3 different layers"):
        mixed.check_unrelated([*archives, archives[0]])


def test_a_join_that_answers_nothing_or_otherwise_gives_no_figure(settings, tmp_path, monkeypatch):
    def run(totals):
        write_script(tmp_path / "mock/sqlite3", f"echo '{totals}'")
        racer.run(joins.Join(tmp_path / "archive", tmp_path / "samples"))

    monkeypatch.setenv("PATH", f"{tmp_path}/mock:{os.environ['PATH']}")
    racer = joins.Racer(settings, tmp_path, 9)
    run("9|9|9|70")
    run("9|9|9|70")
    for totals, failure in ("9|9|9|71", "gives the totals"), ("0|0|0|", "names only 0 frames"):
        with pytest.raises(process.Failed, match=failure):
            run(totals)


def test_samples_keep_their_order_and_kernel_addresses(tmp_path):
    samples = [joins.Sample("ff", 2**64 - 16), joins.Sample("01", 5)]
    path = joins.write_samples(tmp_path / "samples.db", samples)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT * FROM samples").fetchall() == [(b"\xff", -16), (b"\1", 5)]


def test_a_product_is_made_again_only_after_its_input_changes(tmp_path):
    kept, source, product = products.Products(tmp_path, 1, 60), tmp_path / "source", tmp_path / "product"
    source.touch()
    os.utime(source, (0, 0))

    def stopped(path):
        path.write_text("half")
        raise process.Failed

    with pytest.raises(process.Failed):
        kept.update(product, stopped, source)
    for text in "first", "second":
        assert kept.update(product, lambda path: path.write_text(text), source).read_text() == "first"
    os.utime(source, (0, product.stat().st_mtime + 1))
    assert kept.update(product, lambda path: path.write_text("third"), source).read_text() == "third"


@pytest.mark.parametrize("name, newest, offered, previous", [
    ("libjvm", "openjdk-17-dbg_17.0.21.1+2-1_amd64.deb",
     ["openjdk-17-dbg=17.0.9+9-1", "openjdk-17-dbg=17.0.19+10-1", "openjdk-17-dbg=17.0.21.1+2-1"], 1),
    ("vmlinux", "linux-image-6.1.0-10-cloud-amd64-dbg_6.1.38-1_amd64.deb",
     [f"linux-image-6.1.0-{abi}-cloud-amd64-dbg=6.1.{abi + 28}-1" for abi in (11, 9, 10, 8)], 1)])
def test_the_previous_release_is_the_next_older(tmp_path, monkeypatch, name, newest, offered, previous):
    (tmp_path / newest).touch()
    monkeypatch.setattr(corpus, "apt_cache", lambda verb, *names: [
        package.replace("=", " | ") + " | mirror" for package in offered])
    monkeypatch.setattr(corpus, "apt_download", lambda package, debs: package)
    assert corpus.download_previous(corpus.SOURCES[name], tmp_path) == offered[previous]


def test_commits_are_built_in_order_and_once(tmp_path):
    repository = tmp_path / "repository"
    common.run("git", "init", "-q", repository)
    (repository / "Makefile").write_text(f"{history.PROGRAM}: number\n\tinstall -D number $@\n")
    for number in "123":
        (repository / "number").write_text(number)
        common.run("git", "add", ".", cwd=repository)
        common.run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", number,
                   cwd=repository)
    commits = history.ending_at("HEAD", 2, repository)
    for source in repository, tmp_path / "absent":
        assert [path.read_text() for path in history.build(commits, tmp_path, source)] == ["2", "3"]
    with pytest.raises(corpus.CorpusError, match="lacks the history"):
        history.ending_at("HEAD", 4, repository)


@pytest.fixture
def family(tmp_path, monkeypatch):
    monkeypatch.setattr(nightlies, "FILES", 2)
    return nightlies.family(tmp_path, 4)


def test_each_nightly_replaces_one_function(family):
    names = [{symbol.name for symbol in elf.Functions(program).symbols if symbol.name.startswith("step_")}
             for program in family]
    assert [len(found) for found in names] == [2 * nightlies.FUNCTIONS_PER_FILE] * 4
    assert [len(after - before) for before, after in zip(names, names[1:])] == [1, 1, 1]


def test_growth_leaves_out_the_first_commit_and_unchanged_ones(family, settings, tmp_path, monkeypatch):
    def ingest(archive, program):
        """100 bytes alone, and then 4 for each night."""
        added = 4 * family.index(program) if archive.exists() else 100
        with archive.open("ab") as stream:
            stream.write(bytes(added))

    bench = sharing.Sharing(settings, tmp_path, 10, 1)
    monkeypatch.setattr(bench, "ingest", ingest)
    row = bench.commits([family[0], family[0], family[2], family[2], family[3]])
    assert "the 2 that change it" in row and "| 10.0% " in row
