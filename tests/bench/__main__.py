"""Measure symlite beside its peers. Exits with 1 if a target is missed or a run is stopped."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import agreement, answers, chart, corpus, elf, history, measure, process, report
from .options import positive


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--binaries", nargs="+", choices=corpus.SOURCES, metavar="NAME",
        help=f"which of {', '.join(corpus.SOURCES)} to measure. Otherwise all are, the small ones without "
        "the workloads that have no targets")
    add("--addresses", type=positive, default=200_000, help="how many to draw from each binary")
    add("--seed", type=int, default=1, help="of the draw")
    add("--repeats", type=positive, default=3, help="rounds of each race, and passes of a warm batch")
    add("--step-seconds", type=positive, default=10, help="a race starts no further round after this long")
    add("--limit", type=positive, default=measure.PATIENCE, help="fail if a timed process takes more seconds")
    add("--slow-peers", action="store_true", help="also time addr2line")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for both ingesters")
    add("--agreement-only", action="store_true", help="take no timings")
    add("--cache", type=Path, default=corpus.default_cache(), help="for packages and debug files")
    add("--build", type=Path, default=Path("build"), help="make's output directory")
    add("--json", type=Path, metavar="FILE", help="save the figures")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios that have targets, as SVG")
    add("--redraw", type=Path, metavar="FILE", help="measure nothing, and show what --json saved")
    options = parser.parse_args()
    if options.chart and options.agreement_only:
        parser.error("--agreement-only leaves nothing for --chart to draw")
    for path in options.json, options.chart:
        if path and not path.parent.is_dir():
            parser.error(f"{path.parent} is not a directory")
    return options


def examine(binary: corpus.Binary, settings: measure.Settings, options: argparse.Namespace) -> report.Result:
    functions = elf.Functions(binary.path)
    addresses = functions.draw(options.addresses, options.seed)
    with tempfile.TemporaryDirectory(prefix="symlite-bench-") as scratch:
        bench = measure.Bench(settings, binary, Path(scratch),
                              binary.name in (options.binaries or (*report.LARGE, corpus.UNTARGETED)))
        if options.agreement_only:
            bench.run([bench.symlite, "ingest", bench.archive, binary.path])
        else:
            bench.measure(functions, addresses, options.seed, history.release_1(options.cache.resolve()))
            if binary.name == corpus.UNTARGETED:
                return report.Result(binary.name, binary.package, bench.figures, bench.notes)
        answers.save_llvm(binary.path, addresses, bench.output)
        ours = answers.from_symlite(settings.build / "lib" / "symlite.so", bench.archive, bench.build_id,
                                    addresses)
        found = agreement.compare(binary.path, functions, addresses, ours, answers.read_llvm(bench.output))
    return report.Result(binary.name, binary.package, bench.figures,
                         [*bench.notes, report.differences(found)], found.agreeing, found.total,
                         list(found.examples()))


def run(options: argparse.Namespace) -> report.Report:
    settings = measure.Settings(options.build.resolve(), options.threads, options.repeats,
                                options.step_seconds, options.limit, options.slow_peers)
    method = (f"- A batch is {options.addresses:,} addresses, drawn uniformly from the functions' bytes with "
              f"seed {options.seed}.")
    if not options.agreement_only:
        method += "\n" + report.method(settings)
    names = options.binaries or list(corpus.SOURCES)
    found = report.Report(report.machine(settings.build), method, [], list(names))
    for name in names:
        # Before each, so that a failure loses no figures, and the file says what it lacks.
        if options.json:
            found.save(options.json)
        print(f"bench: {name}", file=sys.stderr)
        found.results.append(examine(corpus.fetch(name, options.cache.resolve()), settings, options))
        found.unmeasured.remove(name)
    if options.json:
        found.save(options.json)
    return found


def main() -> int:
    options = parse_arguments()
    try:
        found = report.load(options.redraw) if options.redraw else run(options)
        print(*report.markdown(found), sep="\n")
        if options.chart:
            options.chart.write_text(chart.draw(found.results), encoding="utf-8")
    except (OSError, subprocess.CalledProcessError, corpus.CorpusError, process.Failed) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return int(report.is_missed(found))


if __name__ == "__main__":
    sys.exit(main())
