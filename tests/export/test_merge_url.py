"""symlite merge from symlite's own server and from a static one, both on loopback."""

import functools
import http.server
import json
import os
import shutil
import stat
import threading

import pytest

from support.common import builds, symlite
from support.export import serving
from support.keeping import DAMAGE, archive_of, assert_holds, damage, program


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def static(tmp_path):
    """The URL of a folder of split archives, and the folder."""
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            if not self.path.startswith("/moved/"):
                return super().do_GET()
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved").replace("/file", "file://", 1))
            self.end_headers()

    folder = tmp_path / "www"
    symlite("merge", "--split", folder, archive_of(tmp_path / "all.db", "ant", "bee", "cat"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0),
                                         functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", folder
        server.shutdown()


def wanted(*names):
    return [word for name in names for word in ("--build", program(name).id)]


def test_from_symlite(tmp_path):
    with serving(archive_of(tmp_path / "all.db", "ant", "bee", "cat")) as server:
        symlite("merge", tmp_path / "mine.db", server.url, *wanted("ant", "cat"))
        assert "not found" in symlite("merge", tmp_path / "mine.db", server.url + "/", *wanted("dog"),
                                      status=1).stderr
    assert_holds(tmp_path / "mine.db", "ant", "cat")
    assert "cannot fetch it" in symlite("merge", tmp_path / "mine.db", server.url, *wanted("bee"),
                                        status=1).stderr


def test_from_a_static_server_after_files_and_other_servers(static, tmp_path):
    url, _ = static
    symlite("merge", tmp_path / "mine.db", archive_of(tmp_path / "local.db", "dog"), url + "/none", url
            + "/moved", *wanted("bee", "dog"))
    assert_holds(tmp_path / "mine.db", "bee", "dog")


def test_a_whole_archive(static, tmp_path):
    url, folder = static
    shutil.copy(tmp_path / "all.db", folder)
    for name, options, expected in [("a", [], ["ant", "bee", "cat"]), ("b", ["--label", "v2"], ["cat"]),
                                    ("c", wanted("bee"), ["bee"]),
                                    ("d", ["--build", f"v2:{program('cat').binary.name}"], ["cat"])]:
        symlite("merge", tmp_path / name, url + "/all.db", *options)
        assert_holds(tmp_path / name, *expected)


@pytest.mark.parametrize("harm, message", [
    (lambda path: damage(path, "ant", next(iter(DAMAGE))), "damaged"),
    (lambda path: path.write_text("<html>Sign in</html>" * 50), "not a symlite archive"),
    (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
    (lambda path: path.write_text(""), "empty"),
    (lambda path: shutil.copy(path.with_stem(program("bee").id), path), "without that build")],
                         ids=["damaged", "page", "cut", "empty", "other"])
def test_what_comes_is_verified(static, tmp_path, harm, message):
    url, folder = static
    harm(folder / f"{program('ant').id}.db")
    done = symlite("merge", "--json", tmp_path / "mine.db", url, *wanted("ant", "cat"), status=1)
    assert f"{url}/{program('ant').id}.db: " in done.stderr and message in done.stderr
    assert {row["build_id"]: row["status"] for row in json.loads(done.stdout)} \
        == {program("ant").id: "failed", program("cat").id: "added"}
    assert_holds(tmp_path / "mine.db", "cat")
    symlite("merge", "--split", folder / "mirror", tmp_path / "all.db")
    symlite("merge", tmp_path / "mine.db", url, url + "/mirror", *wanted("ant"))
    assert_holds(tmp_path / "mine.db", "ant", "cat")


def test_a_redirect_reaches_no_local_file(static, tmp_path):
    url, folder = static
    assert "cannot fetch it" in symlite("merge", tmp_path / "mine.db", f"{url}/moved/file{folder}",
                                        *wanted("ant"), status=1).stderr


def test_secrets_stay_secret(static, tmp_path):
    url = static[0].replace("//", "//ann:hunter2@") + "?token=hunter3"
    done = symlite("merge", "--json", tmp_path / "mine.db", url, *wanted("ant", "dog"), status=1)
    assert "hunter" not in done.stdout + done.stderr and len(builds(tmp_path / "mine.db")) == 1
    assert stat.S_IMODE((tmp_path / "mine.db").stat().st_mode) == 0o600
    assert "hunter" not in symlite("merge", url, tmp_path / "mine.db", status=2).stderr


def test_a_server_needs_an_id(static, tmp_path):
    assert "give --build ID" in symlite("merge", tmp_path / "mine.db", static[0], status=2).stderr
    assert "whole build id" in symlite("merge", tmp_path / "mine.db", static[0], "--build", "ant",
                                       status=1).stderr
