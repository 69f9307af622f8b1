"""An exception for each sard_status. Each is also the built-in one that a caller would expect."""

from typing import Any


class Error(Exception):
    """A failure, with the library's message."""

    index: int | None = None
    """Which input caused it, where one did."""


class OutOfMemoryError(Error, MemoryError):
    pass


class FileError(Error, OSError):
    pass


class NotFoundError(FileError, FileNotFoundError):
    """A file, a hub model or a part of one is missing."""


class NetworkError(Error, ConnectionError):
    pass


class InvalidError(Error, ValueError):
    """Malformed data: a file, a tensor or a text."""


class UnsupportedError(Error, NotImplementedError):
    """Well formed, but beyond sard or past a stated limit."""


class ArgumentError(Error, ValueError):
    """A wrong call."""


class MismatchError(Error):
    """A check found different results."""

    report: dict[str, Any] | None = None


class TruncationWarning(UserWarning):
    """The model did not see the whole of a text."""


_BY_STATUS: dict[int, type[Error]] = {
    1: OutOfMemoryError,
    2: FileError,
    3: NotFoundError,
    4: NetworkError,
    5: InvalidError,
    6: UnsupportedError,
    7: ArgumentError,
    8: MismatchError,
}


def from_status(status: int, message: str, index: int) -> Error:
    error = _BY_STATUS.get(status, Error)(message)
    if index >= 0:
        error.index = index
    return error
