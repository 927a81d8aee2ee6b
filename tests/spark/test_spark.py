"""The Spark job, on two executors in processes of their own, gives the single machine's answer."""

import json
import os
import pickle
import random
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from support.common import CHAIN, EXTENSION, ROOT, build_chain, build_id, connect, marks, run, symlite

ENVIRONMENT = Path(os.environ["SYMLITE_TEST_SPARK"])
PYTHON = ENVIRONMENT / "bin/python"
JOB = ROOT / "tools/spark/symbolize_parquet.py"
LIKE_A_KERNEL = ["-mcmodel=kernel", "-fno-pic", "-no-pie", "-nostdlib", "-static",
                 "-Wl,-Ttext-segment=0xffffffff81000000,-e,main,--unresolved-symbols=ignore-all"]
ID_TYPES = {"string": str.upper, "binary": bytes.fromhex}
ADDRESS_TYPES = {"uint64": int, "int64": lambda address: address - (address >> 63 << 64), "string": hex}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A directory with the archive in both forms and no binary, and the marks of each build."""
    directory = tmp_path_factory.mktemp("stored")
    variants = [[f"-Wl,--build-id=0x{n:02x}5eedc0de5eedc0", f"-falign-functions={2 << n}"] for n in range(9)]
    binaries = [build_chain(directory / "work", *flags, name=f"prog{n}")
                for n, flags in enumerate([*variants, LIKE_A_KERNEL])]
    marked = {build_id(binary): marks(binary) for binary in binaries}
    assert marked[build_id(binaries[-1])][1][0] >= 2**63
    symlite("ingest", directory / "all symbols.db", *binaries)
    symlite("merge", "--split", directory / "by-id", directory / "all symbols.db")
    shutil.rmtree(directory / "work")
    return directory, marked


def sample_keys(marked):
    keys = [(build, address + delta) for build, found in marked.items() for copies in found.values()
            for address in copies for delta in range(-8, 8)]
    keys += [(build, address) for build in [*marked, "0badf00d", None]
             for address in (0, 2**63, 2**64 - 1, None)]
    keys *= 3
    random.Random(1).shuffle(keys)
    return keys


def write_table(directory, keys, id_type, address_type):
    rows = [{"sample": n, "build_id": build and ID_TYPES[id_type](build),
             "addr": None if address is None else ADDRESS_TYPES.get(address_type, float)(address),
             "thread.name": None if n % 5 == 0 else f"wörker {n % 7}", "tags": [n, None][:n % 3]}
            for n, (build, address) in enumerate(keys)]
    (directory / "rows").write_bytes(pickle.dumps(rows))
    convert("write", directory / "rows", directory / "in.parquet", id_type, address_type)
    return rows


def convert(*arguments):
    run(PYTHON, Path(__file__).with_name("convert.py"), *arguments)


def submit(directory, master, *arguments, status=0):
    [home] = {path.resolve() for path in ENVIRONMENT.glob("lib/python*/site-packages/pyspark")}
    (directory / "events").mkdir()
    settings = {
        "driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "ui.enabled": "false",
        "master.rest.enabled": "false", "sql.shuffle.partitions": 2, "local.dir": directory / "scratch",
        # No task starts before both executors are there.
        "cores.max": 2, "scheduler.minRegisteredResourcesRatio": 1,
        "scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "eventLog.enabled": "true", "eventLog.dir": directory / "events", "eventLog.compress": "false",
        "eventLog.rolling.enabled": "false"}
    environment = {**os.environ, "SPARK_HOME": home, "JAVA_HOME": ENVIRONMENT / "lib/jvm",
                   "PYSPARK_PYTHON": PYTHON, "PYSPARK_DRIVER_PYTHON": PYTHON,
                   "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
                   # Short-lived JVMs do better without the optimizing compiler.
                   "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    return run(home / "bin/spark-submit", "--master", master,
               *[f"--conf=spark.{name}={value}" for name, value in settings.items()],
               JOB, "in.parquet", "out", "--extension", EXTENSION, *arguments,
               cwd=directory, env=environment, timeout=900, status=status)


def lookups_by_executor(directory):
    """How many keys each executor read in the stage that runs Python, from Spark's event log."""
    [log] = (directory / "events").glob("app-*")
    events = [json.loads(line) for line in log.read_text().splitlines()]
    [stage] = [event["Stage Info"]["Stage ID"] for event in events
               if event["Event"] == "SparkListenerStageCompleted"
               and any(rdd["Name"] == "PythonRDD" for rdd in event["Stage Info"]["RDD Info"])]
    counts = Counter()
    for event in events:
        if event["Event"] == "SparkListenerTaskEnd" and event["Stage ID"] == stage:
            read = event["Task Metrics"]["Shuffle Read Metrics"]["Total Records Read"]
            counts[event["Task Info"]["Executor ID"]] += read
    return counts


def single_machine(db, build, address):
    key = build, None if address is None else hex(address)
    cursor = db.execute("SELECT * FROM symbolize(?, ?) ORDER BY depth", key)
    names = [column[0] for column in cursor.description]
    frames = [{name: value for name, value in zip(names, row) if name != "depth"} for row in cursor]
    return {"sym_status": db.execute("SELECT sym_status(?, ?)", key).fetchone()[0], "sym_frames": frames}


@pytest.mark.parametrize("option, source, id_type, address_type", [
    ("--archive", "all symbols.db", "string", "uint64"), ("--shared", "by-id", "binary", "int64")],
    ids=["shipped", "shared"])
def test_two_executors_give_the_single_machines_answer(stored, tmp_path, option, source, id_type,
                                                       address_type):
    directory, marked = stored
    keys = sample_keys(marked)
    rows = write_table(tmp_path, keys, id_type, address_type)
    submit(tmp_path, "local-cluster[2,1,1024]", option, directory / source)
    convert("read", tmp_path / "rows", tmp_path / "out")
    got = sorted(pickle.loads((tmp_path / "rows").read_bytes()), key=lambda row: row["sample"])

    with closing(connect(directory / "all symbols.db")) as db:
        assert got == [{**row, **single_machine(db, *key)} for row, key in zip(rows, keys)]
    assert list(got[0]) == [*rows[0], "sym_status", "sym_frames"]
    assert {row["sym_status"] for row in got} >= {"ok", "unknown-address", "unknown-build", None}

    stacks = {key: tuple((frame["function"], frame["file"] and Path(frame["file"]).name, frame["line"])
                         for frame in row["sym_frames"]) for key, row in zip(keys, got)}
    for build, found in marked.items():
        for mark, expected in CHAIN.items():
            assert {stacks[build, address] for address in found[mark]} == set(map(tuple, expected))

    counts = lookups_by_executor(tmp_path)
    print(f"\n{option}: {len(rows)} rows; keys looked up by each executor: {dict(counts)}")
    assert len(counts) == 2 and min(counts.values()) > 0
    assert sum(counts.values()) == len(set(keys))


def test_a_shipped_archive_has_what_is_still_in_its_wal_file(stored, tmp_path):
    directory, marked = stored
    first, *_, last = marked
    archive = shutil.copyfile(directory / "by-id" / f"{first}.db", tmp_path / "live.db")
    write_table(tmp_path, [(last, marked[last][3][0])], "string", "string")
    with closing(connect(archive)) as db:
        db.executescript("PRAGMA journal_mode=WAL; SELECT * FROM symlite_meta")
        symlite("merge", "--build", last, archive, directory / "all symbols.db")
        assert bytes.fromhex(last) not in archive.read_bytes()
        submit(tmp_path, "local[1]", "--archive", archive)
    convert("read", tmp_path / "rows", tmp_path / "out")
    [row] = pickle.loads((tmp_path / "rows").read_bytes())
    assert [frame["function"] for frame in row["sym_frames"]] == ["outer"]


def test_addresses_that_have_lost_bits_are_refused(stored, tmp_path):
    write_table(tmp_path, [("0badf00d", 2**63 + 1)], "string", "double")
    done = submit(tmp_path, "local[1]", "--shared", stored[0] / "by-id", status=1)
    assert "symlite: in.parquet: addr is double" in done.stdout + done.stderr
    assert not (tmp_path / "out").exists()


def test_a_malformed_value_is_named(stored, tmp_path):
    write_table(tmp_path, [("not an id", 16)], "string", "string")
    done = submit(tmp_path, "local[1]", "--shared", stored[0] / "by-id", status=1)
    assert "build_id 'NOT AN ID', addr '0x10': " in done.stdout + done.stderr
    assert not (tmp_path / "out/_SUCCESS").exists()
