"""Earlier versions of symlite, built from this repository's history into a cache."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .corpus import CorpusError

REPOSITORY = Path(__file__).resolve().parents[2]
RELEASE_1 = "12bcc061a008fff44e12296b60a68c84c49f8273"
LAST_OF_SERIES = "63f8bbb6c1dedfb5b7c9fbf83c30361d89ee6390"
SERIES_LENGTH = 30
PROGRAM = "build/bin/symlite"


def ending_at(last: str, count: int, repository: Path = REPOSITORY) -> list[str]:
    """Successive commits, oldest first."""
    listing = subprocess.run(["git", "rev-list", "--first-parent", "--reverse", f"--max-count={count}", last],
                             cwd=repository, capture_output=True, text=True)
    commits = listing.stdout.split()
    if len(commits) != count:
        raise CorpusError(f"{repository} lacks the history up to commit {last}: a full git clone is needed")
    return commits


def build(commits: Sequence[str], cache: Path, repository: Path = REPOSITORY) -> list[Path]:
    """Each commit's program. They are made in one folder, one after another, as a developer would."""
    home = cache / "commits"
    if missing := [commit for commit in commits if not (home / commit).exists()]:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as folder:
            subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", repository, folder],
                           check=True)
            for commit in missing:
                subprocess.run(["git", "checkout", "--quiet", "--detach", commit], cwd=folder, check=True)
                # The calling make's variables and flags must not reach what is cached.
                subprocess.run(["make", "-s", PROGRAM], cwd=folder, env={"PATH": os.environ["PATH"]},
                               stdout=2, check=True)
                Path(shutil.copy(Path(folder, PROGRAM), Path(folder, "kept"))).rename(home / commit)
    return [home / commit for commit in commits]


def release_1(cache: Path) -> Path:
    return build(ending_at(RELEASE_1, 1), cache)[0]


def series(cache: Path, count: int = SERIES_LENGTH) -> list[Path]:
    return build(ending_at(LAST_OF_SERIES, count), cache)
