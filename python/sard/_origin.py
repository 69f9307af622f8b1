"""Where a model comes from, in a form that another process can open again."""

import os
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from sard import _native
from sard._arguments import Path
from sard.errors import NotFoundError

FOR_RUNNING, FOR_READING, FOR_TOKENIZING = range(3)


class Readable(Protocol):
    def read(self) -> bytes: ...


class Pretrained(Protocol):
    """A model or a tokenizer of transformers or sentence-transformers."""

    @property
    def save_pretrained(self) -> Callable[..., Any]: ...


Source = Path | bytes | bytearray | memoryview | Readable | Pretrained


class Folder:
    """A temporary folder that goes with this object, and whose files travel in its pickle."""

    def __init__(self, files: dict[str, bytes] | None = None) -> None:
        import tempfile

        self._path = tempfile.mkdtemp(prefix="sard-")
        weakref.finalize(self, _remove_folder, self._path, os.getpid())
        for name, data in (files or {}).items():
            path = os.path.join(self._path, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)

    def __fspath__(self) -> str:
        return self._path

    def __reduce__(self) -> tuple[Any, ...]:
        import pathlib

        paths = [path for path in pathlib.Path(self).rglob("*") if path.is_file()]
        return Folder, ({str(path.relative_to(self._path)): path.read_bytes() for path in paths},)


def _remove_folder(path: str, owner: int) -> None:
    import shutil

    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(path, ignore_errors=True)


class Origin(NamedTuple):
    name: Path | None
    data: bytes | None = None
    task: str | None = None
    precision: str | None = None
    revision: str | None = None
    weights: Path | None = None
    config: Path | None = None
    tokenizer: Path | None = None
    data_folder: Path | None = None

    def open(self, purpose: int, threads: int) -> _native.Model:
        paths = self.name, self.weights, self.config, self.tokenizer, self.data_folder
        name, weights, config, tokenizer, folder = (
            None if path is None else os.fsencode(path) for path in paths
        )
        choices = self.task, self.precision, self.revision
        return _native.Model(
            name, self.data, purpose, threads, *choices, weights, config, tokenizer, folder
        )


def _place(part: Path | Pretrained | None) -> Path | None:
    """A path that holds after a change of directory, a hub name, or an object's saved files."""
    if part is None:
        return None
    if isinstance(part, str | os.PathLike):
        name = os.fspath(part)
        if name.startswith(os.sep) or (isinstance(part, str) and not os.path.exists(name)):
            return name
        return os.path.join(os.getcwd(), name)
    if not hasattr(part, "save_pretrained"):
        raise TypeError(f"a {type(part).__name__} is no path, hub name or object of transformers")
    folder = Folder()
    part.save_pretrained(os.fspath(folder))
    return folder


def _former_tokenizer(model: Any, saved: Path | None) -> Path | None:
    """A transformers model holds no tokenizer, but knows where it was loaded from."""
    for place in saved, _place(getattr(model, "name_or_path", None) or None):
        try:
            if place:
                Origin(place).open(FOR_TOKENIZING, 1)
                return None if place is saved else place
        except NotFoundError:
            pass
    return None


def origin_of(
    source: Source,
    *,
    task: str | None = None,
    precision: str | None = None,
    revision: str | None = None,
    weights: Path | None = None,
    config: Path | Pretrained | None = None,
    tokenizer: Path | Pretrained | None = None,
    data_folder: Path | None = None,
) -> Origin:
    name, data = None, None
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)  # copies only what could change under the library
    elif isinstance(source, str | os.PathLike) or not hasattr(source, "read"):
        name = _place(source)
    else:
        data = source.read()
        if not isinstance(data, bytes):
            raise TypeError("a model's file must be opened in binary mode")
    tokenizer = _place(tokenizer)
    if tokenizer is None and isinstance(name, Folder):
        tokenizer = _former_tokenizer(source, name)
    parts = _place(weights), _place(config), tokenizer, _place(data_folder)
    return Origin(name, data, task, precision, revision, *parts)
