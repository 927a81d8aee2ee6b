"""The SQLite extension."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ._errors import Error

if TYPE_CHECKING:
    import sqlite3

LIBRARIES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib")


def loadable_path() -> str:
    """The extension's file, for any SQLite host to load."""
    return os.path.join(LIBRARIES, "symlite.so")


def load(connection: sqlite3.Connection) -> None:
    """Add symlite's SQL functions to a connection. SQL on it cannot load other extensions afterwards."""
    if not hasattr(connection, "enable_load_extension"):
        raise Error("this Python's sqlite3 cannot load extensions; use symlite.Archive, which needs none")
    connection.enable_load_extension(True)
    try:
        connection.load_extension(loadable_path())
    finally:
        connection.enable_load_extension(False)


def connect(path: str | os.PathLike[str] = ":memory:", **options: Any) -> sqlite3.Connection:
    """sqlite3.connect(), with the extension loaded. The database may be an archive, or your own."""
    import sqlite3  # here, since some Pythons have none

    connection: sqlite3.Connection = sqlite3.connect(path, **options)
    try:
        load(connection)
    except BaseException:
        connection.close()
        raise
    return connection
