"""A family of small programs, each a small edit of the one before."""

import hashlib
import random
import subprocess
import tempfile
from pathlib import Path

FILES, FUNCTIONS_PER_FILE = 50, 20
HEADER = """static inline unsigned mix(unsigned value, unsigned by)
{
    value ^= value >> (by % 13 + 1);
    return value * by;
}

static inline unsigned fold(const unsigned *values, unsigned count, unsigned by)
{
    unsigned sum = 0;
    while (count--)
        sum += mix(values[count], by);
    return sum;
}
"""
STATEMENTS = ("    sum += mix(values[{0} % 7], {0});\n", "    sum ^= fold(values, count, {0});\n",
              "    if (sum > {0})\n        sum -= values[sum % count];\n",
              "    values[{0} % 5] = sum + {0};\n")


def function(dice: random.Random) -> str:
    body = "".join(dice.choice(STATEMENTS).format(dice.randrange(3, 9999)) for _ in range(dice.randint(3, 9)))
    return (f"unsigned step_{dice.getrandbits(48):012x}(unsigned *values, unsigned count)\n"
            f"{{\n    unsigned sum = count;\n{body}    return sum;\n}}\n")


def compile_file(folder: Path, number: int, functions: list[str]) -> None:
    (folder / f"part{number}.c").write_text("\n".join(['#include "inline.h"\n', *functions]))
    subprocess.run(["gcc", "-O1", "-g", "-fpic", f"-ffile-prefix-map={folder}=/src", "-c", f"part{number}.c"],
                   cwd=folder, check=True)


def write_family(folder: Path, programs: list[Path]) -> None:
    """Each night a new function replaces an old one. That moves lines and code, and keeps the size level."""
    dice = random.Random(1)
    files = [[function(dice) for _ in range(FUNCTIONS_PER_FILE)] for _ in range(FILES)]
    (folder / "inline.h").write_text(HEADER)
    for number, functions in enumerate(files):
        compile_file(folder, number, functions)
    for program in programs:
        number = dice.randrange(FILES)
        files[number][dice.randrange(FUNCTIONS_PER_FILE)] = function(dice)
        compile_file(folder, number, files[number])
        subprocess.run(["gcc", "-shared", "-Wl,--build-id=sha1", "-o", "linked",
                        *(f"part{number}.o" for number in range(FILES))], cwd=folder, check=True)
        (folder / "linked").replace(program)


def family(cache: Path, count: int) -> list[Path]:
    """Oldest first. The cache keeps them for as long as this file is the same."""
    home = cache / "nightlies" / hashlib.sha1(Path(__file__).read_bytes()).hexdigest()[:12]
    programs = [home / f"night-{night}" for night in range(1, count + 1)]
    if not all(program.exists() for program in programs):
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as folder:
            write_family(Path(folder), programs)
    return programs
