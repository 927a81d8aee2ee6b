"""Symbolize a Parquet table of (build_id, addr) with Spark. docs/spark.md says how to run it."""

# PySpark need not be installed where this file is checked.
# mypy: disable-error-code="import"

import argparse
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from decimal import Decimal
from typing import Iterable, Iterator, NamedTuple, Optional, Union

from pyspark import SparkFiles
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, types

BuildId = Union[str, bytes, bytearray, None]
Address = Union[int, Decimal, str, None]
Answer = tuple[BuildId, Address, Optional[str], list[tuple[object, ...]]]

ADDED = ("sym_status", "sym_frames")
FRAME = {"function": "string", "linkage_name": "string", "file": "string", "line": "long", "col": "long",
         "discriminator": "long", "inlined": "boolean", "function_offset": "long", "decl_line": "long"}
FRAMES_SQL = f"SELECT {', '.join(FRAME)} FROM symbolize(?, ?) ORDER BY depth"
INLINED = list(FRAME).index("inlined")


class BadInput(Exception):
    pass


class Place(NamedTuple):
    """A file that Spark has shipped, or a path that is the same on every executor."""
    name: str
    shipped: bool

    def on_executor(self) -> str:
        return str(SparkFiles.get(self.name)) if self.shipped else self.name


def ship(spark: SparkSession, path: str) -> Place:
    spark.sparkContext.addFile(path)
    return Place(os.path.basename(path), shipped=True)


def snapshot(archive: str, directory: str) -> str:
    """Spark copies bytes without a lock, and leaves behind what is in a journal or a WAL file."""
    if "://" in archive:
        return archive
    path = os.path.join(directory, os.path.basename(archive))
    try:
        with closing(sqlite3.connect(os.path.abspath(archive), timeout=30)) as source, \
                closing(sqlite3.connect(path)) as copy:
            source.execute("BEGIN")
            source.execute("SELECT count(*) FROM sqlite_master").fetchall()
            source.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE").fetchall()
    except sqlite3.Error as error:
        sys.exit(f"symlite: {archive}: {error}")
    return path


def bindable(address: Address) -> Union[int, str, None]:
    """Spark reads Parquet's unsigned 64-bit integers as decimals. SQLite's integers are signed."""
    return hex(int(address)) if isinstance(address, Decimal) else address


def answer(keys: Iterable[tuple[BuildId, Address]], extension: Place, archive: Place) -> Iterator[Answer]:
    """Runs on an executor, with one connection, and so one cache, for a whole partition."""
    with closing(sqlite3.connect(":memory:")) as db:
        if not hasattr(db, "enable_load_extension"):
            raise BadInput(f"{sys.executable} cannot load SQLite extensions; set PYSPARK_PYTHON")
        db.enable_load_extension(True)
        db.execute("SELECT load_extension(?, 'sqlite3_symlite_init')", [extension.on_executor()])
        db.enable_load_extension(False)
        db.execute("SELECT sym_open(?)", [archive.on_executor()])
        for build, address in keys:
            key = build, bindable(address)
            try:
                [status] = db.execute("SELECT sym_status(?, ?)", key).fetchone()
                rows = db.execute(FRAMES_SQL, key).fetchall()
            except sqlite3.Error as error:
                raise BadInput(f"build_id {build!r}, addr {address!r}: {error}") from None
            frames = [(*row[:INLINED], bool(row[INLINED]), *row[INLINED + 1:]) for row in rows]
            yield build, address, status, frames


def check_columns(table: DataFrame) -> None:
    kinds = {field.name.lower(): field.dataType for field in table.schema}
    for name in "build_id", "addr":
        if name not in kinds:
            raise BadInput(f"no column {name}; there are {', '.join(table.columns)}")
    for name in ADDED:
        if name in kinds:
            raise BadInput(f"there is a column {name} already")
    build, address = kinds["build_id"], kinds["addr"]
    if not isinstance(build, (types.StringType, types.BinaryType)):
        raise BadInput(f"build_id is {build.simpleString()}, and must be string or binary")
    whole = isinstance(address, types.DecimalType) and address.scale == 0
    if not whole and not isinstance(address, (types.IntegralType, types.StringType)):
        raise BadInput(f"addr is {address.simpleString()}, and must be an integer or 0x hex text")


def symbolize(table: DataFrame, extension: Place, archive: Place, partitions: int) -> DataFrame:
    """The table's rows, each with the ADDED columns.

    Only distinct keys pass through Python. The other columns stay in the JVM, unconverted.
    """
    check_columns(table)
    keys = table.select("build_id", "addr").distinct()
    build_type, address_type = (field.dataType.simpleString() for field in keys.schema)
    frame = ", ".join(f"`{name}`: {kind}" for name, kind in FRAME.items())
    schema = (f"build_id {build_type}, addr {address_type}, "
              f"sym_status string, sym_frames array<struct<{frame}>>")
    # A build's blocks are then decoded by one task only, and once, in the order of addresses.
    ordered = keys.repartition(partitions, "build_id").sortWithinPartitions("build_id", "addr")
    answers = table.sparkSession.createDataFrame(
        ordered.rdd.mapPartitions(lambda rows: answer(rows, extension, archive)), schema)
    same_key = [table[name].eqNullSafe(answers[name]) for name in ("build_id", "addr")]
    return table.join(answers, same_key, "left").select(table["*"], *(answers[name] for name in ADDED))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Symbolize a Parquet table of (build_id, addr).")
    parser.add_argument("input", help="a Parquet table with the columns build_id and addr")
    parser.add_argument("output", help="the new table: the same rows, with sym_status and sym_frames")
    parser.add_argument("--extension", required=True, help="symlite.so, which is shipped to the executors")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--archive", help="an archive to ship to the executors")
    source.add_argument("--shared", help="an archive, or a directory of them, that every executor can read")
    parser.add_argument("--partitions", type=int, help="how many lookup tasks (default: 4 for each core)")
    arguments = parser.parse_args()
    for path in arguments.extension, arguments.archive:
        if path is not None and "://" not in path and not os.path.isfile(path):
            parser.error(f"{path}: " + ("a directory cannot be shipped" if os.path.isdir(path)
                                        else "no such file"))
    if arguments.partitions is not None and arguments.partitions < 1:
        parser.error("--partitions must be 1 or more")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="symlite-") as directory, \
            SparkSession.builder.appName("symlite").getOrCreate() as spark:
        extension = ship(spark, arguments.extension)
        archive = (ship(spark, snapshot(arguments.archive, directory)) if arguments.archive
                   else Place(os.path.abspath(arguments.shared), shipped=False))
        partitions = arguments.partitions or 4 * spark.sparkContext.defaultParallelism
        try:
            table = spark.read.parquet(arguments.input)
            symbolize(table, extension, archive, partitions).write.parquet(arguments.output)
        except BadInput as error:
            sys.exit(f"symlite: {arguments.input}: {error}")
        except AnalysisException as error:
            sys.exit(f"symlite: {error}")


if __name__ == "__main__":
    main()
