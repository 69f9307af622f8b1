"""Opening and saving a model through libsard, by path, bytes and stream."""

import ctypes
import io
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ssize_t, c_void_p

from support.library import SardError, library

FOR_READING = 1
READ = ctypes.CFUNCTYPE(c_ssize_t, c_void_p, POINTER(ctypes.c_char), c_size_t)
WRITE = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)


class OpenOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("purpose", c_int),
        ("unused_texts", c_char_p * 6),
        ("data_folder", c_char_p),
        ("progress", c_void_p * 2),
    ]


def call(name, *arguments):
    if status := getattr(library(), name)(*arguments):
        raise SardError(status, library().sard_last_error().decode())


@contextmanager
def opened(source, data_folder=None):
    """A model from bytes, a binary file object or a path."""
    folder = bytes(data_folder) if data_folder else None
    options = OpenOptions(ctypes.sizeof(OpenOptions), FOR_READING, data_folder=folder)
    model = c_void_p()
    tail = byref(options), byref(model)

    def read(_, data, size):
        chunk = source.read(size)
        ctypes.memmove(data, chunk, len(chunk))
        return len(chunk)

    if isinstance(source, bytes):
        call("sard_model_open_bytes", source, c_size_t(len(source)), *tail)
    elif isinstance(source, io.IOBase):
        call("sard_model_open_stream", READ(read), None, *tail)
    else:
        call("sard_model_open", bytes(source), *tail)
    try:
        yield model
    finally:
        library().sard_model_free(model)


def save_to_bytes(model):
    data, size = c_void_p(), c_size_t()
    call("sard_model_save_bytes", model, byref(data), byref(size))
    saved = ctypes.string_at(data, size.value)
    library().sard_bytes_free(data)
    return saved


def save_to_stream(model):
    stream = io.BytesIO()

    def write(_, data, size):
        stream.write(ctypes.string_at(data, size))
        return 0

    call("sard_model_save_stream", model, WRITE(write), None)
    return stream.getvalue()


def round_trip(path, copy):
    """Loads and saves a file in each of the three ways, and returns the bytes that all wrote."""
    with opened(path) as model:
        call("sard_model_save", model, bytes(copy))
    saved = copy.read_bytes()
    with opened(path.read_bytes(), path.parent) as model:
        same_from_bytes = save_to_bytes(model) == saved
    with path.open("rb") as stream, opened(stream, path.parent) as model:
        same_from_stream = save_to_stream(model) == saved
    assert same_from_bytes
    assert same_from_stream
    return saved
