"""What `make deps` asks apt for, on a machine that has no package and on which apt then fails."""

import os
import re

import pytest

from support.common import ROOT, run


def listed(name):
    return set(re.sub("#.*", "", (ROOT / name).read_text()).split())


def make_deps(directory, *goals):
    """The packages that were asked for."""
    scripts = {"dpkg-query": "exit 1", "sudo": 'exec "$@"',
               "apt-get": f'[ $1 = update ] || {{ echo "$@" >{directory}/asked; exit 1; }}'}
    for name, text in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (directory / name).chmod(0o755)
    run("make", "--keep-going", "deps", *goals, f"BUILD={directory}/build", cwd=ROOT, status=2,
        env={"PATH": f"{directory}:{os.environ['PATH']}"})
    return {word for word in (directory / "asked").read_text().split()[1:] if not word.startswith("-")}


@pytest.mark.parametrize("goals", [[], ["all"], ["demo"]], ids=str)
def test_the_product_needs_few_packages(tmp_path, goals):
    asked = make_deps(tmp_path, *goals)
    assert asked == listed("packages.txt") and len(asked) <= 20


def test_the_tests_get_the_rest_and_nothing_is_built_before(tmp_path):
    assert make_deps(tmp_path, "test") == listed("packages.txt") | listed("tests/packages.txt")
    assert {path.name for path in tmp_path.glob("build/*")} <= {"include"}
