"""NumPy arrays as the library's tensors, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sard.errors import UnsupportedError

STRING = 8
# NumPy's names for the types, by ONNX's numbers. NumPy itself has those up to complex128.
DTYPE_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    24: "float8_e8m0fnu",
}
LAST_OF_NUMPY = 15
_DTYPES = {type: np.dtype(name) for type, name in DTYPE_NAMES.items() if type <= LAST_OF_NUMPY}
_TYPES = {dtype: type for type, dtype in _DTYPES.items()}


def _rare_type(name: str, dtype: np.dtype[Any]) -> int:
    for type, known in DTYPE_NAMES.items():
        if known == dtype.name:
            return type
    raise UnsupportedError(f'input "{name}" is {dtype.name}, which sard cannot take from NumPy')


def _rare_dtype(type: int) -> np.dtype[Any]:
    try:
        return np.dtype(DTYPE_NAMES[type])
    except KeyError:
        raise UnsupportedError(f"an output has ONNX's type {type}, which NumPy lacks") from None
    except TypeError:
        message = f"an output is {DTYPE_NAMES[type]}: import ml_dtypes, so that NumPy has that type"
        raise UnsupportedError(message) from None


def to_tensor(name: str, array: NDArray[Any]) -> tuple[str, int, tuple[int, ...], Any]:
    """An array is copied only if it is strided, unaligned or in the other byte order."""
    type = _TYPES.get(array.dtype)
    if type is None:
        if array.dtype.kind in "OSTU":
            return name, STRING, array.shape, array.ravel().tolist()
        type = _rare_type(name, array.dtype)
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
    flags = array.flags
    return name, type, array.shape, array if flags.c_contiguous and flags.aligned else array.copy()


def to_array(type: int, shape: list[int], elements: Any) -> NDArray[Any]:
    if type == STRING:
        return np.array(elements, object).reshape(shape)
    return np.ndarray(shape, _DTYPES[type] if type in _DTYPES else _rare_dtype(type), elements)
