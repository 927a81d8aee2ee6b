"""symlite serve, on loopback. The fixtures' sources give the frames."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from support.common import CHAIN, builds, run, symlite
from support.export import exported, serving
from support.keeping import DAMAGE, archive_of, damage, ids, program
from support.sql import chain, many
from support.stack import wait_until


@pytest.fixture(scope="module")
def server():
    with serving(chain().archive) as started:
        yield started


def places(answer):
    return [(frame["function"], os.path.basename(frame["file"]), frame["line"]) for frame in answer["frames"]]


def debuginfo(build):
    return f"/buildid/{build}/debuginfo"


def test_a_batch_has_frames_and_errors_in_order(server):
    build, at = chain().id, chain().marks
    answers = server.symbolize([{"build_id": build, "addresses": [at[5][0], hex(at[3][0]), -1]},
                                {"address": 7, "build_id": "ab" * 20},
                                {"build_id": "<b>\x1b", "addr": 2**64 - 1},
                                {"build_id": build.upper(), "address": at[6][0]}])
    assert [places(answer) for answer in answers] == [CHAIN[5][0], CHAIN[3][0], [], [], [], CHAIN[6][0]]
    assert [answer.get("error", {}).get("status") for answer in answers] == [None, None, None,
                                                                             "unknown-build", "invalid", None]
    assert [(answer["build_id"], answer["address"]) for answer in answers[2:5]] \
        == [(build, hex(2**64 - 1)), ("ab" * 20, "0x7"), ("<b>\x1b", hex(2**64 - 1))]
    assert "abab" in answers[3]["error"]["message"]
    assert answers[0]["frames"] == json.loads(symlite("lookup", "--json", chain().archive, build,
                                                      hex(at[5][0])).stdout)[0]["frames"]
    assert server.symbolize([]) == []


def test_the_largest_batch_in_small_chunks_as_windows_saves_it():
    rows = (many().rows * 4)[:10000]
    body = ("\ufeff" + json.dumps([{"build_id": many().id, "address": hex(row[0])} for row in rows],
                                  indent=4).replace("\n", "\r\n")).encode()
    with serving(many().archive) as server:
        answers = json.loads(server.ask("/symbolize", iter([body[:1], *(body[at:at + 999]
                                                                        for at in range(1, len(body),
                                                                                        999))])).body)
    assert [places(answer) for answer in answers] == [[(name, "many.cc", line)] for _, name, line in rows]


@pytest.mark.parametrize("body, status, message", [
    ("", 400, "not JSON"), ("[{", 400, "not JSON"), ("[] []", 400, "not JSON"), ("7", 400, "expected {"),
    ("[" * 9999, 400, "expected {"),
    ('{"build_id": "ab"}', 400, "needs build_id, and address"),
    ('{"build_id": "ab", "address": "1000"}', 400, "'1000' is not an address"),
    ('{"build_id": "ab", "addresses": [1, 1.5]}', 400, "after 1 addresses: '1.5'"),
    ('{"build_id": "ab", "address": 18446744073709551616}', 400, "64 bits"),
    ('{"id": "ab"}', 400, "'id' is no key"), ('{"\\u001b[2J": 1}', 400, "\\x1b[2J"),
    ('{"build_id": "' + "a" * 99999, 400, "too long"),
    (json.dumps({"build_id": "ab", "addresses": [0] * 10001}), 413, "at most 10000 addresses"),
    (" " * (2**21 + 1), 413, "at most 2097152 bytes")],
    ids=lambda value: str(value)[:20])
def test_a_bad_batch_is_explained(server, body, status, message):
    response = server.ask("/symbolize", body)
    assert response.status == status and message in response.body.decode()
    assert response.headers["Content-Type"].startswith("text/plain")


def exchange(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(data)
        return connection.recv(4096).decode()


@pytest.mark.parametrize("data, status", [
    (b"POST /symbolize HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999999\r\n\r\n", 413),
    (b"POST /symbolize HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
     + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 33, 413),
    (b"GET / HTTP/1.1\r\nHost: a\r\nCookie: " + b"a" * 100000, 431)], ids=["length", "chunks", "header"])
def test_too_much_is_refused_before_it_has_all_come(server, data, status):
    assert exchange(server, data).startswith(f"HTTP/1.1 {status} ")


def test_no_path_names_a_file(server):
    build = chain().id
    for path in ("/symbols.db", "/../symbols.db", f"/{chain().archive}", "/%2e%2e/%2e%2e/etc/passwd",
                 "/prog.db", debuginfo("prog"), debuginfo(build[:8]),
                 debuginfo(""), debuginfo("ab" * 300), f"/buildid/{build}/executable",
                 f"/buildid/{build}/source/etc/passwd", f"/buildid/{build}/section/.text",
                 f"/{'ab' * 20}.db"):
        assert server.ask(path).status == 404, path
    for method, path in ("PUT", f"/{build}.db"), ("DELETE", debuginfo(build)), ("GET", "/symbolize"):
        assert server.ask(path, method=method).status == 405


def test_files_are_those_of_export_and_of_split(server, tmp_path):
    build = chain().id
    response = server.ask(debuginfo(build))
    assert response.body == exported(chain().archive, build, tmp_path / "own").read_bytes()
    assert server.ask("/" + debuginfo(build),
                      method="HEAD").headers["X-DEBUGINFOD-SIZE"] == str(len(response.body))
    (tmp_path / "got.db").write_bytes(server.ask(f"/{build}.db").body)
    symlite("check", tmp_path / "got.db")
    (got,), (own,) = builds(tmp_path / "got.db"), builds(chain().archive)
    assert {**got, "archive": None} == {**own, "archive": None}


def test_an_archive_has_the_labels_of_the_moment(tmp_path):
    archive, build = shutil.copy(chain().archive, tmp_path), chain().id
    with serving(archive) as server:
        for count, label in enumerate(["first", "second"], 1):
            run("sqlite3", archive, f"INSERT INTO symlite_labels VALUES (x'{build}', '{label}')")
            (tmp_path / "got.db").write_bytes(server.ask(f"/{build}.db").body)
            assert len(builds(tmp_path / "got.db")[0]["labels"]) == count


def test_by_default_it_is_on_loopback(server):
    assert server.url.startswith("http://127.0.0.1:")
    taken = f"127.0.0.1:{server.port}"
    assert f"{taken}: Address" in symlite("serve", chain().archive, "--listen", taken, status=1).stderr
    assert "write HOST:PORT" in symlite("serve", chain().archive, "--listen", "localhost", status=1).stderr
    assert "absent.db" in symlite("serve", "absent.db", "--listen", "0", status=1).stderr


def test_only_its_own_archive_is_served_and_that_is_not_changed(tmp_path):
    archive = Path(shutil.copy(chain().archive, tmp_path))
    (tmp_path / "scratch").mkdir()
    with serving(archive, env={**os.environ, "SYMLITE_PATH": str(many().archive),
                               "TMPDIR": str(tmp_path / "scratch")}) as server:
        assert [server.ask(path).status for path in (debuginfo(many().id), debuginfo(chain().id),
                                                     f"/{chain().id}.db")] == [404, 200, 200]
        assert sorted(path.name for path in tmp_path.rglob("*")) == ["scratch", "symbols.db"]
    assert archive.read_bytes() == chain().archive.read_bytes()


@pytest.mark.parametrize("is_directory", [False, True])
def test_new_and_better_builds_are_seen_at_once(tmp_path, is_directory):
    served = tmp_path / "served"
    served.mkdir()
    archive, build = served / "a.db", chain().id
    symlite("ingest", archive, many().binary)
    run("strip", "--strip-debug", chain().binary, "-o", tmp_path / "bare")
    with serving(served if is_directory else archive) as server:
        assert server.ask(debuginfo(build)).status == 404
        symlite("ingest", served / "b.db" if is_directory else archive, tmp_path / "bare")
        assert b"chain.h" not in server.ask(debuginfo(build)).body and server.ask(debuginfo(build)).status \
            == 200
        symlite("ingest", archive, chain().binary)
        assert b"chain.h" in server.ask(debuginfo(build)).body
        assert places(server.symbolize({"build_id": build, "addresses": chain().marks[3]})[0]) == CHAIN[3][0]
        symlite("remove", archive, many().id)
        assert server.ask(debuginfo(many().id)).status == 404


def test_ten_clients_cause_one_export():
    with serving(many().archive) as server, ThreadPoolExecutor(10) as pool:
        bodies = {response.body for response in pool.map(server.ask, [debuginfo(many().id)] * 10)}
        assert len(bodies) == 1 and bodies.pop().startswith(b"\x7fELF") \
            and server.said().count("made the debug file") == 1


def test_the_cache_of_files_is_bounded(tmp_path):
    archive = archive_of(tmp_path / "a.db", "ant", "bee", "cat")
    ant, bee, cat = (program(name).id for name in ("ant", "bee", "cat"))
    size = exported(archive, ant, tmp_path / "own").stat().st_size
    with serving(archive, "--export-cache", str(size * 5 // 2)) as server:
        for build in ant, bee, ant, cat, ant, bee:
            assert server.ask(debuginfo(build)).status == 200
        assert re.findall(r"made the debug file of (\w+)", server.said()) == [ant, bee, cat, bee]
    with serving(archive, "--export-cache", "1") as server:
        assert server.ask(debuginfo(ant)).body == (tmp_path / "own").read_bytes()


def test_damage_is_an_error_and_never_a_missing_build(tmp_path):
    archive = archive_of(tmp_path / "a.db", "ant", "bee")
    damage(archive, "ant", next(iter(DAMAGE)))
    with serving(archive) as server:
        for path in debuginfo(*ids("ant")), "/{}.db".format(*ids("ant")):
            response = server.ask(path)
            assert response.status == 500 and b"damaged" in response.body
        assert server.ask(debuginfo(*ids("bee"))).status == 200


def test_connections_and_time_are_limited():
    with serving(chain().archive, "--connections", "2", "--timeout", "2") as server, ExitStack() as stack:
        idle, slow = (stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
                      for _ in range(2))
        slow.sendall(b"POST /symbolize HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n[")
        response = server.ask("/")
        assert response.status == 503 and b"limit of 2 connections" in response.body
        for connection in idle, slow:
            assert re.fullmatch(r"HTTP/1.1 408 .*within 2 seconds\n", connection.recv(4096).decode(), re.S)
        wait_until(lambda: server.ask("/").status == 200)


def test_sigterm_lets_running_requests_finish(tmp_path):
    archive = shutil.copy(chain().archive, tmp_path)
    body = json.dumps({"build_id": chain().id, "addresses": chain().marks[3]}).encode()
    with serving(archive) as server, closing(server.connect()) as idle, closing(server.connect()) as posting:
        idle.request("GET", "/")
        idle.getresponse().read()
        posting.putrequest("POST", "/symbolize")
        posting.putheader("Content-Length", len(body))
        posting.putheader("Expect", "100-continue")
        posting.endheaders()
        assert b" 100 " in posting.sock.recv(4096)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in server.said())
        with pytest.raises(ConnectionError):
            server.ask("/")
        posting.send(body)
        assert places(json.load(posting.getresponse())[0]) == CHAIN[3][0]
        assert server.process.wait(60) == 0


LOAD = """
wrk.method, wrk.body = "POST", io.open(os.getenv("BODY")):read("*a")
local expected, threads = io.open(os.getenv("EXPECTED")):read("*a"), {}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function response(status, headers, body) if status ~= 200 or body ~= expected then wrong = wrong + 1 end end
function done(summary) print("wrong " .. threads[1]:get("wrong") .. " of " .. summary.requests) end
"""


def test_answers_stay_right_under_load_while_builds_come_and_go(tmp_path):
    archive, rows = shutil.copy(many().archive, tmp_path), many().rows[::30]
    (tmp_path / "body").write_text(json.dumps({"build_id": many().id, "addresses": [row[0] for row in rows]}))
    (tmp_path / "load.lua").write_text(LOAD)
    with serving(archive, "--cache", "100k") as server:
        expected = server.ask("/symbolize", (tmp_path / "body").read_text()).body
        assert [places(answer) for answer in json.loads(expected)] == [[(name, "many.cc", line)] for _, name,
                                                                       line in rows]
        (tmp_path / "expected").write_bytes(expected)
        command = ["wrk", "-t1", "-c16", "-d3s", "--timeout", "60s", "-s", "load.lua", server.url
                   + "/symbolize"]
        with subprocess.Popen(command, cwd=tmp_path, env={"PATH": "/usr/bin", "BODY": "body",
                                                          "EXPECTED": "expected"}, stdout=subprocess.PIPE,
                              text=True) as load:
            while load.poll() is None:
                symlite("ingest", archive, chain().binary)
                symlite("remove", archive, chain().id)
            said = load.stdout.read()
    assert re.search(r"wrong 0 of [1-9]", said) and "errors" not in said, said
