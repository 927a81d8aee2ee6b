"""Write a log of each format into DIRECTORY/filter/, and their builds into DIRECTORY/filter.db."""

import sys
from pathlib import Path

from support.filter import LOADED, kernel, markup, merged, module, oops, program, samples, tombstone


def main(directory):
    corpus = directory / "filter"
    if corpus.exists():
        return
    merged(directory, program(), kernel(), module()).rename(directory / "filter.db")
    logs = {**samples(program(), kernel()),
            "module": oops(module(), " [my_mod]") + oops(module(), f" [my_mod {module().id}]"),
            "apk": tombstone(program(), "/base.apk!prog (offset 0x1000)", "", "\033[1mF DEBUG : "),
            "data": "Sanitizer:\r\n" + markup(program(), f"data:{LOADED + program().symbols['table']:#x}")}
    corpus.mkdir()
    for name, log in logs.items():
        (corpus / name).write_text(log.replace(str(program().path), "/bin/prog"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
