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
    at = program().addresses[0]
    logs["segfault"] = f"segfault at 0 ip {LOADED + at:x} sp 0 error 6 in prog[{at:x},{LOADED:x}+2000]\n"
    logs["java"] = f"Native frames: \nC  [prog+{at:#x}]  inner+0x1\nj  Main.main()V+0\nV  [prog+0x10]\n"
    logs["valgrind"] = ("--7-- Reading syms from /bin/prog\n--7--    svma 0x1000, avma 0x1000\n"
                        f"==7==    at {at:#x}: inner (in /bin/prog)\n")
    logs["summary"] = f"SUMMARY: AddressSanitizer: SEGV (/bin/prog+{at:#x}) (BuildId: 5eed) in inner\n"
    logs["bare"] = "PC: @ {0:#x} 32  inner\n#1  {0:#x} in ?? ()\n   2:  {0:#x} - main\n".format(LOADED + at)
    corpus.mkdir()
    for name, log in logs.items():
        (corpus / name).write_text(log.replace(str(program().path), "/bin/prog"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
