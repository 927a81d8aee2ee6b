"""symlite.h, for ctypes."""

import ctypes
import functools
import os
import struct
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint8, c_uint32, c_void_p

from ._errors import exception_for
from ._extension import LIBRARIES

TEXT = c_size_t(-1).value
UNKNOWN_BUILD = 7

REQUEST = struct.Struct("@PNQ")
RANGE = struct.Struct("@II")
FRAME = struct.Struct("@PPPQIIIIII")


class Options(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("flags", c_uint32), ("cache_bytes", c_size_t)]


class BuildId(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("data", c_uint8 * 256)]


class Failure(ctypes.Structure):
    _fields_ = [("request", c_size_t), ("status", c_int), ("message", c_char_p)]


class Result(ctypes.Structure):
    _fields_ = [("ranges", c_void_p), ("range_count", c_size_t), ("frames", c_void_p),
                ("frame_count", c_size_t),
                ("errors", POINTER(Failure)), ("error_count", c_size_t)]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(os.path.join(LIBRARIES, "libsymlite.so"))
    loaded.symlite_error_message.restype = c_char_p
    loaded.symlite_open.argtypes = [c_char_p, POINTER(Options), POINTER(c_void_p)]
    loaded.symlite_add.argtypes = [c_void_p, c_char_p]
    loaded.symlite_close.argtypes = [c_void_p]
    loaded.symlite_find_build.argtypes = [c_void_p, c_char_p, c_uint32, POINTER(BuildId)]
    loaded.symlite_symbolize.argtypes = [c_void_p, c_char_p, c_size_t, c_uint32, POINTER(POINTER(Result))]
    loaded.symlite_result_free.argtypes = [POINTER(Result)]
    return loaded


def check(status: int) -> None:
    if status:
        raise exception_for(status, library().symlite_error_message())
