"""Measure symlite beside its peers. Exits with 1 if a target is missed."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import agreement, answers, corpus, elf, measure, process, report


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--binaries", nargs="+", choices=corpus.SOURCES, default=list(corpus.SOURCES), metavar="NAME",
        help="which to measure")
    add("--addresses", type=positive, default=200_000, help="how many to draw from each binary")
    add("--seed", type=int, default=1, help="of the draw")
    add("--repeats", type=positive, default=3, help="runs of each step, of which the best counts")
    add("--step-seconds", type=positive, default=5, help="repeat no step that has used this much")
    add("--addr2line-limit", type=positive, default=10, help="seconds for a batch")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for both ingesters")
    add("--agreement-only", action="store_true", help="take no timings")
    add("--cache", type=Path, default=corpus.default_cache(), help="for packages and debug files")
    add("--build", type=Path, default=Path("build"), help="make's output directory")
    return parser.parse_args()


def examine(binary: corpus.Binary, settings: measure.Settings, options: argparse.Namespace) -> report.Result:
    functions = elf.Functions(binary.path)
    addresses = functions.draw(options.addresses, options.seed)
    with tempfile.TemporaryDirectory(prefix="symlite-bench-") as scratch:
        bench = measure.Bench(settings, binary.path, addresses, Path(scratch))
        tools = {} if options.agreement_only else bench.all_tools()
        if not tools:
            process.run([settings.build / "bin" / "symlite", "ingest", bench.archive, binary.path],
                        measure.PATIENCE)
        answers.save_llvm(binary.path, addresses, bench.output)
        ours = answers.from_symlite(settings.build / "lib" / "symlite.so", bench.archive, bench.build_id,
                                    addresses)
        return report.Result(binary, tools, agreement.compare(binary.path, functions, addresses, ours,
                                                              answers.read_llvm(bench.output)))


def main() -> int:
    options = parse_arguments()
    settings = measure.Settings(options.build.resolve(), options.threads, options.repeats,
                                options.step_seconds, options.addr2line_limit)
    results = []
    try:
        machine = report.machine(settings.build)
        for name in options.binaries:
            print(f"bench: {name}", file=sys.stderr)
            results.append(examine(corpus.fetch(name, options.cache.resolve()), settings, options))
    except (OSError, subprocess.CalledProcessError, corpus.CorpusError, process.Failed,
            process.TooSlow) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    table = "\n".join(report.table(results))
    print(machine, table, sep="\n\n")
    print(f"\nA batch is {options.addresses:,} addresses, drawn with seed {options.seed}.")
    if not options.agreement_only:
        print(report.method(settings))
    print("", *report.details(results), sep="\n")
    return int(report.MISSED in table)


if __name__ == "__main__":
    sys.exit(main())
