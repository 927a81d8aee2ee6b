"""A reader of archives that follows docs/format*.md, and uses no symlite code.

It decodes whole layers, and asserts what those pages promise.
"""

from .archive import checksum, digest, read
from .columns import Column, name_key, rule, split
from .items import CODE, CODEBOOK, FILES, FUNCTIONS, POSTINGS, SYMBOLS, UNWIND, Fingerprint

__all__ = ["CODE", "CODEBOOK", "FILES", "FUNCTIONS", "POSTINGS", "SYMBOLS", "UNWIND", "Column", "Fingerprint",
           "checksum", "digest", "name_key", "read", "rule", "split"]
