"""Running make and git as a user would, apart from the make that runs the tests."""

import os

from support.common import BUILD, ROOT, run

# What `make test` passes down about its own build.
INHERITED = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "BUILD", "CFLAGS", "CPPFLAGS", "LDFLAGS", "EXTRA_FLAGS",
             "PREFIX", "DESTDIR", "LIBDIR"}


def make_environment():
    kept = {name: value for name, value in os.environ.items()
            if name not in INHERITED and not name.startswith("GIT_")}
    return {**kept, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def make(checkout, *arguments, **options):
    return run("make", "-s", "-C", checkout, "LDCONFIG=", *arguments, env=make_environment(), timeout=900,
               **options)


def make_from_this_build(*arguments, **options):
    return make(ROOT, "--assume-old=all", "--assume-old=wheel-libraries", f"BUILD={BUILD}", *arguments,
                **options)


def commit_working_tree(origin):
    """A new repository with the working tree, less what git ignores, so that uncommitted work is tested."""
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=symlite", "-c",
           "user.email="]
    run("git", "init", "--bare", origin, env=make_environment())
    run(*git, "add", "Makefile", "pyproject.toml", "schema", "ingest", "ext", "tools", "tests", "docs",
        cwd=ROOT, env=make_environment())
    run(*git, "commit", "-m", "The working tree", cwd=ROOT, env=make_environment())
    return origin
