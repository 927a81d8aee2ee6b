"""The go command, offline, with one cache for all of pytest's workers."""

import fcntl
import os

from support.common import run


def run_go(tmp_path_factory, *arguments, env={}, **options):
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    settings = {"PATH": os.environ["PATH"], "GOCACHE": shared / "go-cache", "GOPATH": shared / "go-path",
                "GOPROXY": "off", "GOENV": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0", "CC": "gcc"}
    with open(shared / "go.lock", "w") as lock:  # or each worker compiles the runtime
        fcntl.flock(lock, fcntl.LOCK_EX)
        return run("go", *arguments, env={**settings, **env}, **options).stdout
