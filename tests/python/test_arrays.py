"""NumPy's files, in and out of a model that passes them through."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support.common import sard, sard_error

NUMBERS = np.arange(24).reshape(2, 3, 4) * 5
TEXTS = np.array([["é", "", "日本語"], ["a\0b", "😀", "plain"]])
ARRAYS = {
    **{np.dtype(code).name: NUMBERS.astype(code) for code in "?bBhHiIlLefd"},
    "big_endian": NUMBERS.astype(">f8"),
    "fortran": np.asfortranarray(NUMBERS.astype("f4")),
    "fortran_matrix": np.asfortranarray(np.arange(70 * 45, dtype=">i2").reshape(70, 45)),
    "scalar": np.array(7),
    "empty": np.zeros((2, 0), "f4"),
    "texts": TEXTS,
    "texts_reordered": np.asfortranarray(TEXTS.astype(">U9")),
    "byte_texts": np.char.encode(TEXTS),
    "no_text": np.array(""),
}


def save_identity(path, arrays):
    def port(name, array):
        dtype = np.dtype(object) if array.dtype.kind in "US" else array.dtype.newbyteorder("=")
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(dtype), array.shape
        )

    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"same_{name}"]) for name in arrays],
        "identity",
        [port(name, array) for name, array in arrays.items()],
        [port(f"same_{name}", array) for name, array in arrays.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def assert_passed_through(folder):
    for name, array in ARRAYS.items():
        expected = np.char.decode(array) if array.dtype.kind == "S" else array
        actual = np.load(folder / f"same_{name}.npy")
        assert (actual.shape, actual.dtype.kind) == (expected.shape, expected.dtype.kind), name
        np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(tmp_path, save):
    save(tmp_path / "in.npz", **ARRAYS)
    sard("run", save_identity(tmp_path / "m.onnx", ARRAYS), tmp_path / "in.npz", "-o", tmp_path)
    assert_passed_through(tmp_path)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_single_arrays(tmp_path, version):
    for name, array in ARRAYS.items():
        with open(tmp_path / f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version)
    inputs = [f"{name}={tmp_path / name}.npy" for name in ARRAYS]
    sard("run", save_identity(tmp_path / "m.onnx", ARRAYS), *inputs, "-o", tmp_path)
    assert_passed_through(tmp_path)


@pytest.mark.parametrize(("dtype", "words"), [(object, "pickle"), ("i4,f4", "structured")])
def test_other_arrays_are_refused(tmp_path, dtype, words):
    np.save(tmp_path / "x.npy", np.zeros(2, dtype))
    model = save_identity(tmp_path / "m.onnx", {"x": np.zeros(2)})
    assert words in sard_error("run", model, f"x={tmp_path / 'x.npy'}")
