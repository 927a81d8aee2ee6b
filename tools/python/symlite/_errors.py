"""The exceptions. Their messages are the C library's."""


class Error(Exception):
    """The base of symlite's own exceptions."""


class CorruptArchive(Error):
    """The archive is damaged."""


class UnknownBuild(Error, LookupError):
    """No archive holds the build."""


class AmbiguousBuild(Error, LookupError):
    """A name fits several builds, which the message lists."""


# By enum symlite_status.
BY_STATUS: dict[int, type[Exception]] = {1: MemoryError, 4: CorruptArchive, 7: UnknownBuild,
                                         8: AmbiguousBuild}


def exception_for(status: int, message: bytes) -> Exception:
    return BY_STATUS.get(status, Error)(message.decode(errors="backslashreplace"))
