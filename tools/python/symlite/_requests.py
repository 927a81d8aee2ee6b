"""From Python's, numpy's and pandas's values to the requests of a batch."""

from __future__ import annotations

import ctypes
import operator
import re
from collections.abc import Iterable
from itertools import repeat
from typing import Any

from ._library import REQUEST, TEXT

HEX = re.compile(r"\s*0[xX][0-9a-fA-F]+\s*")


def is_missing(value: object) -> bool:
    return value is None or (not isinstance(value, (str, bytes)) and str(value) in ("nan", "<NA>"))


def to_address(value: Any) -> int | None:
    """As in SQL, a negative number stands for an address from 2^63 up."""
    if hasattr(value, "__index__"):
        number = operator.index(value)
    elif is_missing(value):
        return None
    elif isinstance(value, str) and HEX.fullmatch(value):
        number = int(value, 16)
    elif isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        number = int(value)
    elif isinstance(value, float):
        raise ValueError(f"{value!r} is not an address: a float must be whole and under 2^53; use integers")
    else:
        raise ValueError(f"{value!r} is not an address: give an integer, or hex text with 0x")
    if not -2**63 <= number < 2**64:
        raise ValueError(f"{value!r} is not an address: it has more than 64 bits")
    return number % 2**64


def to_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable) or getattr(values, "ndim",
                                                                                       1) != 1:
        raise TypeError(f"{what} must be a list, or an array of one dimension")
    kind = getattr(values, "dtype", None)
    if getattr(kind, "kind", "") == "f" and getattr(kind, "itemsize", 8) < 8:
        raise ValueError(f"{what} of type {kind} have lost their low bits")
    return list(values.tolist() if hasattr(values, "tolist") else values)


class Requests:
    """`packed` has one request for each of `places`: those where neither value is missing."""

    def __init__(self, build_ids: Any, addresses: Any) -> None:
        self.addresses = [value if type(value) is int and 0 <= value < 2**64 else to_address(value)
                          for value in to_list(addresses, "addresses")]
        self._buffers: list[object] = []
        keys: Iterable[tuple[int, int] | None]
        if isinstance(build_ids, (str, bytes, bytearray, memoryview)):
            keys = repeat(self._keep(build_ids))
        else:
            ids = to_list(build_ids, "build ids")
            if len(ids) != len(self.addresses):
                raise ValueError(f"there are {len(ids)} build ids for {len(self.addresses)} addresses")
            kept = {value: None if is_missing(value) else self._keep(value) for value in set(ids)}
            keys = map(kept.get, ids)
        self.places, packed = [], []
        for place, (key, address) in enumerate(zip(keys, self.addresses)):
            if key and address is not None:
                self.places.append(place)
                packed.append(REQUEST.pack(*key, address))
        self.packed = b"".join(packed)

    def _keep(self, build_id: object) -> tuple[int, int]:
        if not isinstance(build_id, (str, bytes, bytearray,
                                     memoryview)) or (isinstance(build_id, str) and "\0" in build_id):
            raise TypeError(f"{build_id!r} is not a build id: give hex text or bytes")
        data = build_id.encode() if isinstance(build_id, str) else bytes(build_id)
        buffer = ctypes.create_string_buffer(data)
        self._buffers.append(buffer)
        return ctypes.addressof(buffer), TEXT if isinstance(build_id, str) else len(data)
