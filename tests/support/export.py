"""Exporting, serving, and a stripped program whose debug information is only in an archive."""

import functools
import http.client
import json
import re
import signal
import subprocess
import tempfile
from contextlib import closing, contextmanager
from types import SimpleNamespace

from support.common import SYMLITE, build_id, copy_fixture, frame, run, scratch, symlite
from support.stack import wait_until


def at(function, text):
    return frame(function, "export/shop.cc", text)


# Where `shop` crashes, by names without scopes.
CRASH = [at("put", "in put"), at("stock", "from stock"), at("deliver", "from deliver"),
         at("main", "from main")]


@functools.cache
def shop(*flags):
    """The program is stripped, has no unwind rules of its own, and its source is gone."""
    directory = copy_fixture("export", scratch())
    binary, archive = directory / "shop", directory / "symbols.db"
    run("g++", "-O2", "-g", "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-Wl,--build-id", *flags,
        "shop.cc", "-o", binary, cwd=directory)
    symlite("ingest", archive, binary)
    run("cp", binary, directory / "whole")
    run("strip", binary)
    (directory / "shop.cc").unlink()
    return SimpleNamespace(binary=binary, whole=directory / "whole", archive=archive, id=build_id(binary))


def exported(archive, build, path, *options):
    assert symlite("export", archive, build, "-o", path, *options).stderr == ""
    return path


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        wait_until(lambda: "serving" in self.said() or process.poll() is not None)
        self.url, port = re.search(r"at (http://\S+:(\d+))", self.said()).groups()
        self.port = int(port)

    def said(self):
        with open(self.log.name, errors="replace") as log:
            return log.read()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def ask(self, path, body=None, method=None):
        with closing(self.connect()) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body)
            response = connection.getresponse()
            return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())

    def symbolize(self, batch):
        response = self.ask("/symbolize", json.dumps(batch))
        assert (response.status, response.headers["Content-Type"]) == (200, "application/json"), response.body
        return json.loads(response.body)


@contextmanager
def serving(archive, *options, **more):
    """On a free port of loopback. It must then end well on SIGTERM."""
    with tempfile.NamedTemporaryFile() as log:
        command = [SYMLITE, "serve", archive, "--listen", "0", *options]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log, **more) as process:
            try:
                server = Server(process, log)
                yield server
                process.send_signal(signal.SIGTERM)
                assert process.wait(60) == 0, server.said()
            finally:
                process.kill()
