"""libsard through ctypes: open a model, run it on NumPy arrays, save it."""

import ctypes as c
import functools
import json
import os

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from support.common import BUILD

INVALID, UNSUPPORTED, ARGUMENT = 5, 6, 7


class SardError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def _structure(**fields):
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


_Text = _structure(data=c.c_void_p, size=c.c_size_t)
_Tensor = _structure(
    name=c.c_char_p, type=c.c_int, rank=c.c_int, shape=c.POINTER(c.c_int64), data=c.c_void_p
)
_Operator = _structure(domain=c.c_char_p, name=c.c_char_p, since=c.c_int)
_OpenOptions = _structure(size=c.c_size_t, purpose=c.c_int, task=c.c_char_p, precision=c.c_char_p)
_SessionOptions = _structure(size=c.c_size_t, threads=c.c_int, profile=c.c_bool)
_RunOptions = _structure(
    size=c.c_size_t, outputs=c.POINTER(c.c_char_p), output_count=c.c_size_t, no_rewrites=c.c_bool
)
_Setting = _structure(name=c.c_char_p, value=c.c_char_p)
_PieceFunction = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_size_t, _Text, c.c_bool)
_GenerateOptions = _structure(
    size=c.c_size_t,
    settings=c.POINTER(_Setting),
    setting_count=c.c_size_t,
    stream=_PieceFunction,
    context=c.c_void_p,
)
_Row = _structure(
    item_count=c.c_size_t, truncated=c.c_bool, token_count=c.c_size_t, ids=c.POINTER(c.c_int32)
)


@functools.cache
def library():
    loaded = c.CDLL(str(BUILD / "libsard.so"))
    loaded.sard_last_error.restype = c.c_char_p
    loaded.sard_supported_operator.restype = c.c_bool
    loaded.sard_results_row.restype = c.POINTER(_Row)
    return loaded


def _check(status):
    if status:
        raise SardError(status, library().sard_last_error().decode(errors="replace"))


def _options(kind, *values):
    return c.byref(kind(c.sizeof(kind), *values))


def supported_operators():
    """The first opset that sard runs, by (domain, name)."""
    found, operator, index = {}, _Operator(), 0
    while library().sard_supported_operator(c.c_size_t(index), c.byref(operator)):
        key = operator.domain.decode(), operator.name.decode()
        found[key] = min(operator.since, found.get(key, operator.since))
        index += 1
    return found


def _to_tensor(name, value):
    """A sard_tensor, and the objects that it points into."""
    array = np.asarray(value)
    if array.dtype.kind in "OUS":
        kind = TensorProto.STRING
        owner = [text.encode() if isinstance(text, str) else bytes(text) for text in array.flat]
        texts = (_Text * array.size)(*[(c.cast(text, c.c_void_p), len(text)) for text in owner])
        data, owner = c.addressof(texts), (owner, texts)
    else:
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        owner = np.require(array, requirements="CA")
        if array.dtype.isbuiltin != 1:  # the onnx package packs those narrower than a byte
            owner = np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8).copy()
        data = owner.ctypes.data
    shape = (c.c_int64 * array.ndim)(*array.shape)
    return _Tensor(name.encode(), kind, array.ndim, shape, data), owner


def _to_array(tensor):
    shape = tensor.shape[: tensor.rank]
    count = int(np.prod(shape))
    if tensor.type == TensorProto.STRING:
        texts = c.cast(tensor.data, c.POINTER(_Text))[:count] if count else []
        strings = [c.string_at(text.data, text.size).decode() for text in texts]
        return np.array(strings, dtype=object).reshape(shape)
    dtype = helper.tensor_dtype_to_np_dtype(tensor.type)
    bits = next((n for n in (2, 4) if dtype.name.endswith(f"int{n}")), 8 * dtype.itemsize)
    data = c.string_at(tensor.data, (count * bits + 7) // 8)
    if bits < 8:
        return numpy_helper.to_array(TensorProto(data_type=tensor.type, dims=shape, raw_data=data))
    return np.frombuffer(data, dtype).reshape(shape)


class Model:
    """A model and one session. `source` is a name, a path, bytes or a ModelProto."""

    def __init__(self, source, *, task=None, precision=None, threads=1, for_reading=False):
        self._model, self._session, self._threads = c.c_void_p(), c.c_void_p(), threads
        options = _options(
            _OpenOptions, int(for_reading), task and task.encode(), precision and precision.encode()
        )
        if hasattr(source, "SerializeToString"):
            source = source.SerializeToString()
        self._source = source  # bytes are not copied
        if isinstance(source, bytes):
            size = c.c_size_t(len(source))
            _check(library().sard_model_open_bytes(source, size, options, c.byref(self._model)))
        else:
            _check(library().sard_model_open(os.fsencode(source), options, c.byref(self._model)))

    def __del__(self):
        library().sard_session_free(self._session)
        library().sard_model_free(self._model)

    def _start_session(self):
        if not self._session:
            options = _options(_SessionOptions, self._threads)
            _check(library().sard_session_create(self._model, options, c.byref(self._session)))

    def generate(self, prompts, **settings):
        """The new ids of each prompt, and the pieces of bytes that were streamed for it."""
        self._start_session()
        pieces, results = [[] for _ in prompts], c.c_void_p()

        @_PieceFunction
        def stream(_context, index, piece, _last):
            pieces[index].append(c.string_at(piece.data, piece.size))
            return True

        pairs = [(name.encode(), json.dumps(value).encode()) for name, value in settings.items()]
        options = _options(_GenerateOptions, (_Setting * len(pairs))(*pairs), len(pairs), stream)
        texts, _owner = _to_tensor("", np.array(prompts, dtype=object))
        given = c.c_void_p(texts.data), c.c_size_t(len(prompts))
        _check(library().sard_generate(self._session, *given, options, c.byref(results)))
        rows = [library().sard_results_row(results, c.c_size_t(i))[0] for i in range(len(prompts))]
        ids = [row.ids[: row.token_count] for row in rows]
        library().sard_results_free(results)
        return ids, pieces

    def prepare(self, inputs, *, outputs=(), rewrites=True):
        """A function that runs the model and converts nothing, for timing."""
        self._start_session()
        converted = [_to_tensor(name, value) for name, value in inputs.items()]
        tensors = (_Tensor * len(converted))(*[tensor for tensor, _ in converted])
        names = (c.c_char_p * len(outputs))(*[name.encode() for name in outputs])
        options = _options(_RunOptions, names, len(outputs), not rewrites)
        results, count = c.POINTER(_Tensor)(), c.c_size_t()

        def call():
            size, out = c.c_size_t(len(converted)), (c.byref(results), c.byref(count))
            _check(library().sard_run(self._session, tensors, size, options, *out))
            return results[: count.value]

        return call

    def run(self, inputs, *, outputs=(), rewrites=True):
        """The outputs by name, in order."""
        call = self.prepare(inputs, outputs=outputs, rewrites=rewrites)
        return {tensor.name.decode(): _to_array(tensor) for tensor in call()}

    def save(self, path):
        _check(library().sard_model_save(self._model, os.fsencode(path)))

    def to_bytes(self):
        data, size = c.c_void_p(), c.c_size_t()
        _check(library().sard_model_save_bytes(self._model, c.byref(data), c.byref(size)))
        saved = c.string_at(data, size.value)
        library().sard_bytes_free(data)
        return saved
