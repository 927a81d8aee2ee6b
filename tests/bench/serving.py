"""The server under load from wrk, on loopback."""

import json
import re
import subprocess
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import process, report, table
from .measure import PATIENCE, Pair

BATCH, CACHE_BYTES, ALLOWANCE = 1000, 32_000_000, 100_000_000
# It sends the batches in turn. With CHECK, an answer must be one of those that were checked before.
SCRIPT = """
local requests, known, turn, threads = {}, {}, 0, {}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function init()
  for body in io.lines("bodies") do table.insert(requests, wrk.format("POST", nil, nil, body)) end
  for number = 1, os.getenv("CHECK") and #requests or 0 do
    known[io.open("answer-" .. number):read("*a")] = true
  end
end
function request() turn = turn % #requests + 1 return requests[turn] end
if os.getenv("CHECK") then
  function response(status, headers, body) if not known[body] then wrong = wrong + 1 end end
end
function done(summary)
  local errors = threads[1]:get("wrong")
  for _, kind in ipairs{"connect", "read", "write", "status", "timeout"} do
    errors = errors + summary.errors[kind]
  end
  print("result", summary.requests, summary.duration, errors)
end
"""


class Serving:
    def __init__(self, build: Path, archive: Path, build_id: str, addresses: Sequence[int], scratch: Path,
                 seconds: int) -> None:
        self.build, self.archive, self.id = build, archive, build_id
        self.scratch, self.seconds = scratch, seconds
        self.symlite, self.list = build / "bin" / "symlite", scratch / "addresses"
        self.list.write_text("".join(f"{address:#x}\n" for address in addresses))
        self.bodies = [json.dumps({"build_id": build_id,
                                   "addresses": list(map(hex, addresses[at:at + BATCH]))})
                       for at in range(0, len(addresses), BATCH)]
        (scratch / "bodies").write_text("\n".join(self.bodies))
        (scratch / "load.lua").write_text(SCRIPT)

    @contextmanager
    def server(self, *options: str) -> Iterator[tuple[int, str]]:
        with subprocess.Popen([self.symlite, "serve", self.archive, "--listen", "0", *options],
                              stderr=subprocess.PIPE, text=True, env=process.environment()) as child:
            try:
                assert child.stderr
                yield child.pid, child.stderr.readline().split()[-1]
            finally:
                child.terminate()

    def warm(self, url: str) -> None:
        """Each answer must have the frames of `lookup`, and is kept for wrk."""
        process.run([self.symlite, "lookup", "--json", self.archive, self.id], PATIENCE, self.list,
                    self.scratch / "lookup")
        expected = [answer["frames"] for answer in json.loads((self.scratch / "lookup").read_text())]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for number, body in enumerate(self.bodies):
            answer = opener.open(url + "/symbolize", body.encode()).read()
            if [each["frames"] for each in json.loads(answer)] != expected[number * BATCH:][:BATCH]:
                raise process.Failed("the server's frames are not those of lookup")
            (self.scratch / f"answer-{number + 1}").write_bytes(answer)

    def load(self, url: str, connections: int, **variables: str) -> "subprocess.Popen[str]":
        command = ["wrk", "-t1", f"-c{connections}", f"-d{self.seconds}s", "--timeout", "60s", "-s",
                   "load.lua", url + "/symbolize"]
        return subprocess.Popen(command, cwd=self.scratch, env={**process.environment(), **variables},
                                stdout=subprocess.PIPE, text=True)

    def seconds_each(self, load: "subprocess.Popen[str]") -> float:
        said = load.communicate()[0]
        found = re.search(r"^result\s+([1-9]\d*)\s+(\d+)\s+0$", said, re.M)
        if not found:
            raise process.Failed(f"there were wrong answers or errors under load:\n{said}")
        return int(found[2]) / 1e6 / int(found[1])

    def rate_row(self, name: str) -> str:
        """Each side has one thread that answers."""
        with self.server("-j1") as (_, url):
            self.warm(url)
            ours = self.seconds_each(self.load(url, 1))
        process.run([self.build / "bench" / "batches", self.archive, self.id, str(BATCH), str(self.seconds)],
                    PATIENCE, self.list, self.scratch / "seconds")
        pair = Pair(ours, float((self.scratch / "seconds").read_text()))
        return table.ratio_row(f"{name}: speed of batches of {BATCH:,}", "the C API", pair, report.duration,
                               target=0.5, is_speed=True)

    def stress_row(self, other: Path) -> str:
        """`other` is ingested and removed meanwhile, again and again."""
        with self.server("--cache", str(CACHE_BYTES)) as (pid, url):
            self.warm(url)
            load = self.load(url, 64, CHECK="1")
            while load.poll() is None:
                process.run([self.symlite, "ingest", self.archive, other], PATIENCE)
                process.run([self.symlite, "remove", self.archive, other], PATIENCE)
            self.seconds_each(load)
            peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
        bound = CACHE_BYTES + ALLOWANCE
        title = f"its peak memory, with 64 connections, an ingest and a {report.megabytes(CACHE_BYTES)} cache"
        return report.row(title, "", report.megabytes(peak),
                          f"≤ {report.megabytes(bound)} {'met' if peak <= bound else report.MISSED}")
