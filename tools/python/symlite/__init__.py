"""Symbolize addresses from symlite archives: in SQL with connect(), or in batches with Archive."""

from ._archive import Archive, Frame
from ._errors import AmbiguousBuild, CorruptArchive, Error, UnknownBuild
from ._extension import connect, load, loadable_path

__all__ = ["AmbiguousBuild", "Archive", "CorruptArchive", "Error", "Frame", "UnknownBuild", "connect", "load",
           "loadable_path"]
