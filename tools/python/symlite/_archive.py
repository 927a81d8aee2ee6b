"""The batch C API."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Union, overload

from ._errors import Error, exception_for
from ._library import FRAME, RANGE, UNKNOWN_BUILD, BuildId, Options, Result, check, library
from ._requests import Requests

BuildIds = Union[str, bytes, Iterable[Any]]


class Frame(NamedTuple):
    """A row of SQL's symbolize(). What is unknown is None."""

    depth: int
    function: str | None
    linkage_name: str | None
    file: str | None
    line: int | None
    col: int | None
    discriminator: int | None
    inlined: bool
    function_offset: int | None
    decl_line: int | None


def read_frames(result: Result) -> list[list[Frame]]:
    """Equal requests share their frames in the result, and so do their lists here."""
    @functools.cache
    def text(pointer: int) -> str | None:
        return ctypes.string_at(pointer).decode(errors="backslashreplace") if pointer else None

    @functools.cache
    def chain(offset: int, count: int) -> tuple[Frame, ...]:
        return tuple(
            Frame(depth, text(function), text(linkage), text(file), line or None, col or None,
                  discriminator if file or line else None, bool(inlined),
                  distance if linkage and not inlined else None, decl_line or None)
            for depth, (function, linkage, file, distance, line, col, discriminator, decl_line, inlined, _)
            in enumerate(rows[offset:offset + count]))

    rows = list(FRAME.iter_unpack(ctypes.string_at(result.frames, result.frame_count * FRAME.size)))
    ranges = RANGE.iter_unpack(ctypes.string_at(result.ranges, result.range_count * RANGE.size))
    return [list(chain(offset, count)) for offset, count in ranges]


def to_columns(addresses: list[int | None], answers: list[list[Frame]]) -> dict[str, list[Any]]:
    nothing = [(None,) * len(Frame._fields)]
    rows = [(index, address, *frame) for index, (address, frames) in enumerate(zip(addresses, answers))
            for frame in frames or nothing]
    return {name: [row[place] for row in rows] for place,
            name in enumerate(("index", "addr", *Frame._fields))}


def c_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"{path!r} has a null character")
    return encoded


class Archive:
    """Archives, or directories of them, searched in order and before those of SYMLITE_PATH.

    Threads may share one and then take turns; with one each, they run in parallel."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *more: str | os.PathLike[str],
                 cache_bytes: int = 0) -> None:
        self._lock, self._handle = threading.Lock(), ctypes.c_void_p()
        options = Options(ctypes.sizeof(Options), 0, cache_bytes)
        check(library().symlite_open(None if path is None else c_path(path), options, self._handle))
        self._finalizer = weakref.finalize(self, library().symlite_close, self._handle)
        self._finalizer.atexit = False  # a daemon thread may be in a batch
        for other in more:
            check(library().symlite_add(self._handle, c_path(other)))

    def close(self) -> None:
        with self._lock:
            self._finalizer()

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, name: str, *arguments: object) -> None:
        with self._lock:
            if not self._finalizer.alive:
                raise Error("the archive is closed")
            check(getattr(library(), name)(self._handle, *arguments))

    def build_id(self, name: str | os.PathLike[str]) -> str:
        """The id of a BUILD: a recorded path or file name, LABEL:PATH, or the start of an id."""
        found = BuildId()
        self._call("symlite_find_build", c_path(name), 0, found)
        return bytes(found.data[:found.size]).hex()

    @overload
    def symbolize(self, build_id: BuildIds, addresses: Iterable[Any], *, columns: Literal[False] = False,
                  skip_unknown_builds: bool = False) -> list[list[Frame]]: ...

    @overload
    def symbolize(self, build_id: BuildIds, addresses: Iterable[Any], *, columns: Literal[True],
                  skip_unknown_builds: bool = False) -> dict[str, list[Any]]: ...

    def symbolize(self, build_id: BuildIds, addresses: Iterable[Any], *, columns: bool = False,
                  skip_unknown_builds: bool = False) -> list[list[Frame]] | dict[str, list[Any]]:
        """The frames of each address, innermost first. An unknown or missing address has none.

        `build_id` is one id, or one for each address. With `columns`, it gives the columns of a DataFrame
        that has a row for each frame, and one for each address without any; `index` is its place."""
        requests = Requests(build_id, addresses)
        result = ctypes.POINTER(Result)()
        try:
            self._call("symlite_symbolize", requests.packed, len(requests.places), 0, result)
            for failure in result.contents.errors[:result.contents.error_count]:
                if failure.status != UNKNOWN_BUILD or not skip_unknown_builds:
                    raise exception_for(failure.status, failure.message)
            found = dict(zip(requests.places, read_frames(result.contents)))
        finally:
            library().symlite_result_free(result)
        answers = [found.get(place) or [] for place in range(len(requests.addresses))]
        return to_columns(requests.addresses, answers) if columns else answers
