"""Measure joins over many large builds, and what a next release costs. Exits with 1 if a target is missed
or a run is stopped."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from . import corpus, history, nightlies, report, sharing, table
from .measure import PATIENCE, Settings
from .mixed import Mixed
from .options import positive

PARTS = ("shuffled", "skewed", "releases", "commits", "nightlies")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.builds", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help="what to measure")
    add("--binaries", nargs="+", choices=corpus.SOURCES, default=[*report.LARGE, corpus.UNTARGETED],
        metavar="NAME", help="of the shuffled and the skewed join")
    add("--addresses", type=positive, default=200_000, help="in a join; a nightly gets a tenth")
    add("--samples", type=positive, default=2_000_000, help="in the skewed join")
    add("--builds", type=positive, default=30, help="in the skewed join")
    add("--nights", type=positive, default=300, help="how many nightlies")
    add("--seed", type=int, default=1, help="of the draw")
    add("--repeats", type=positive, default=3, help="rounds of each race, of which the best counts")
    add("--step-seconds", type=positive, default=20, help="a race starts no further round after this long")
    add("--limit", type=positive, default=PATIENCE, help="fail if a timed process takes more seconds")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for ingest")
    add("--cache", type=Path, default=corpus.default_cache(), help="for packages and programs")
    add("--build", type=Path, default=Path("build"), help="make's output directory")
    options = parser.parse_args()
    if options.nights <= sharing.EARLY_NIGHT:
        parser.error(f"--nights must be more than {sharing.EARLY_NIGHT}")
    return options


def join_rows(options: argparse.Namespace, settings: Settings, scratch: Path) -> Iterator[str]:
    yield from table.ratio_heading("a join over many builds")
    binaries = [corpus.fetch(name, options.cache.resolve()) for name in options.binaries]
    mixed = Mixed(settings, binaries, scratch)
    if "shuffled" in options.only:
        yield from mixed.shuffled(options.addresses, options.seed)
    if "skewed" in options.only:
        yield mixed.time_order(options.builds, options.samples, options.seed)


def sharing_rows(options: argparse.Namespace, settings: Settings, scratch: Path) -> Iterator[str]:
    yield from table.ratio_heading("a build after its predecessors")
    cache = options.cache.resolve()
    bench = sharing.Sharing(settings, scratch, options.addresses, options.seed)
    if "releases" in options.only:
        for name in sharing.RELEASE_TARGETS:
            yield from bench.releases(corpus.fetch_previous(name, cache), corpus.fetch(name, cache))
    if "commits" in options.only:
        yield bench.commits(history.series(cache))
    if "nightlies" in options.only:
        yield from bench.nightlies(nightlies.family(cache, options.nights))


def main() -> int:
    options = parse_arguments()
    settings = Settings(options.build.resolve(), options.threads, options.repeats, options.step_seconds,
                        options.limit, slow_peers=False)

    def rows(scratch: Path) -> Iterator[str]:
        if {"shuffled", "skewed"} & set(options.only):
            yield from join_rows(options, settings, scratch)
            yield ""
        if {"releases", "commits", "nightlies"} & set(options.only):
            yield from sharing_rows(options, settings, scratch)

    return table.print_rows(rows)


if __name__ == "__main__":
    sys.exit(main())
