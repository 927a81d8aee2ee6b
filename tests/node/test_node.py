"""The Node example of docs/python.md, as it stands there. `make test-node` runs this."""

import json
import os
import re

from support.common import BUILD, CHAIN, ROOT, build_chain, marks, run, symlite


def test_the_example(tmp_path):
    binary = build_chain(tmp_path, name="server")
    symlite("ingest", tmp_path / "symbols.db", binary)
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "example.js").write_text(re.search(r"```js\n(.*?)```", (ROOT / "docs/python.md").read_text(),
                                                   re.S)[1])
    printed = run(os.environ["SYMLITE_TEST_NODE"], "example.js", marks(binary)[5][0], cwd=tmp_path).stdout
    assert json.loads(printed) == [{"function": function, "line": line} for function, _, line in CHAIN[5][0]]
