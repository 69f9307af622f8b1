"""Python's values, spelled as the library takes them."""

import json
import operator
import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from sard.errors import ArgumentError

Path = str | os.PathLike[str]
LARGEST_COUNT = 2**31 - 1


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


def count(name: str, value: int | None) -> int:
    """The library takes 0 for a default, so a caller's 0 must not reach it."""
    if value is None:
        return 0
    if operator.index(value) < 1:
        raise ArgumentError(f"{name} must be at least 1, not {value}")
    return min(operator.index(value), LARGEST_COUNT)


def setting_words(settings: Mapping[str, Any]) -> list[str]:
    """Generation settings, as names and JSON values in turn."""
    return [
        word
        for name, value in settings.items()
        for word in (name, json.dumps(value, default=_plain_number))
    ]


def _plain_number(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be a generation setting")


def target_of(output: Path | Writable) -> bytes | Callable[[bytes], None]:
    if isinstance(output, str | os.PathLike):
        return os.fsencode(output)
    write = output.write

    def write_all(data: bytes) -> None:
        # An unbuffered file may take only a part.
        while isinstance(taken := write(data), int) and taken < len(data):
            if taken < 1:
                raise OSError("the file took no bytes")
            data = data[taken:]

    return write_all
