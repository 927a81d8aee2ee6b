"""The script behind `make demo`."""

import os
import re
from collections import Counter

from support.common import BUILD, PRELOAD, ROOT, build_id, run


def test_demo_prints_the_profile_of_its_samples(tmp_path):
    done = run(ROOT / "tools/demo/run", BUILD, tmp_path, env={**os.environ, "SQLITE_PRELOAD": PRELOAD or ""})
    assert sorted(os.listdir(tmp_path)) == ["samples.csv", "symbols.db"]
    rows = re.findall(r"^(\d+) +(\S.*?) +(\S+:\d+) *$", done.stdout, re.M)
    assert len(rows) == 8 and all(" > " in stack for _, stack, _ in rows)

    binary = BUILD / "demo/symlite-sampled"
    addresses = re.findall(build_id(binary) + ",(.*)", (tmp_path / "samples.csv").read_text())
    expected = Counter()
    answers = run("llvm-symbolizer-22", "--obj", binary, input="\n".join(addresses)).stdout
    for answer in answers.strip().split("\n\n"):
        lines = answer.splitlines()
        expected[tuple(reversed(lines[:-2:2])), os.path.basename(lines[1]).rsplit(":", 1)[0]] += 1
    # The outermost name is left out: the peer spells it as the symbol does, with .constprop and the like.
    for count, stack, source in rows:
        assert 0 < int(count) <= expected[tuple(stack.split(" > ")[1:]), os.path.basename(source)]
