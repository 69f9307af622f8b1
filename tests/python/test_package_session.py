"""sard.InferenceSession, against the class of that name in ONNX Runtime."""

import io
import tracemalloc

import numpy as np
import onnxruntime
import pytest
import sard
from onnx import TensorProto, helper, numpy_helper
from support.common import assert_equal
from support.graphs import floats, make_model
from support.models import MODELS, cases

NUMBERS = ["bool", "float16", "float32", "float64"]
NUMBERS += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def one_node(operator, type=TensorProto.FLOAT):
    x, y = (helper.make_tensor_value_info(name, type, None) for name in "xy")
    return make_model([helper.make_node(operator, ["x"], ["y"])], [x], [y]).SerializeToString()


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    path = tmp_path_factory.mktemp("session") / "bert.onnx"
    sard.export(MODELS / "bert-base", path)
    return path


def described(runtime, source):
    """A program that does not know which of the two it has imported."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    sides = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    ports = [[(port.name, port.type, port.shape) for port in side] for side in sides]
    meta = session.get_modelmeta()
    header = {name: getattr(meta, name) for name in dir(meta) if not name.startswith("_")}
    return ports, {name: value for name, value in header.items() if not callable(value)}


def test_a_model_is_described_alike(bert):
    nodes = [helper.make_node("Add", ["x", "bias"], ["y"])]
    inputs = [floats("x", ["rows", None, 2]), floats("bias", [2])]
    bias = numpy_helper.from_array(np.ones(2, np.float32), "bias")
    model = make_model(nodes, inputs, [floats("y", ["rows", None, 2])], [bias])
    model.domain, model.model_version, model.doc_string = "example", 7, 'a "model"'
    model.producer_name, model.graph.doc_string = "a test", "é"
    helper.set_model_props(model, {"key": "value"})
    assert described(sard, model.SerializeToString()) == described(
        onnxruntime, model.SerializeToString()
    )
    ours, theirs = described(sard, str(bert)), described(onnxruntime, str(bert))
    assert ours[0][0] == theirs[0][0]
    assert ours[1] == theirs[1] | {"version": 0}  # theirs is 2**63 - 1 where a file has none


@pytest.mark.parametrize(
    "source",
    [str, lambda path: path.read_bytes(), lambda path: io.BytesIO(path.read_bytes()), sard.load],
    ids=["path", "bytes", "file", "loaded"],
)
def test_a_run_gives_the_outputs_of_transformers(bert, source):
    session = sard.InferenceSession(source(bert))
    names = [port.name for port in session.get_outputs()]
    for inputs, expected in cases("bert-base").values():
        for name, output in zip(names, session.run(None, inputs), strict=True):
            assert_equal(output, expected[name])
        lists = {name: array.tolist() for name, array in inputs.items()}
        assert_equal(session.run(names[::-1], lists)[0], expected[names[-1]])


@pytest.mark.parametrize("dtype", NUMBERS)
def test_each_type_and_layout_passes_through(dtype):
    array = np.arange(24).astype(dtype).reshape(2, 3, 4)
    model = one_node("Identity", helper.np_dtype_to_tensor_dtype(array.dtype))
    session = sard.InferenceSession(model)
    assert session.get_inputs()[0].type == onnxruntime.InferenceSession(model).get_inputs()[0].type
    unaligned = np.frombuffer(b"\0" + array.tobytes(), dtype, offset=1)
    swapped = array.astype(array.dtype.newbyteorder())
    for given in array, array.T, array[:, ::2], array[:0], array[1, 1, 1], unaligned, swapped:
        (output,) = session.run(None, {"x": given})
        assert output.dtype == dtype and output.shape == given.shape
        assert np.array_equal(output, given) and not np.shares_memory(output, given)


def test_strings_pass_through():
    session = sard.InferenceSession(one_node("Identity", TensorProto.STRING))
    texts = [["é", ""], ["a\0b", "end\0"]]
    for given in texts, np.array(texts, object):
        assert session.run(None, {"x": given})[0].tolist() == texts


def test_outputs_are_the_callers_own():
    session = sard.InferenceSession(one_node("Neg"))
    given = np.ones(1 << 18, np.float32)
    (first,) = session.run(None, {"x": given})
    (second,) = session.run(None, {"x": first})
    del session
    second += 1
    assert (first == -1).all() and (second == 2).all() and (given == 1).all()


def test_large_arrays_are_not_copied_on_the_way_in_or_out():
    session = sard.InferenceSession(one_node("Neg"))
    given = np.ones(1 << 20, np.float32)
    tracemalloc.start()  # which sees NumPy's memory and Python's, but not the library's
    session.run(None, {"x": given})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < given.nbytes / 20


def test_bytes_that_could_change_are_copied(bert):
    data = bytearray(bert.read_bytes())
    session = sard.InferenceSession(data)
    data[:] = bytes(len(data))
    inputs, expected = next(iter(cases("bert-base").values()))
    assert_equal(session.run(["pooler_output"], inputs)[0], expected["pooler_output"])


@pytest.mark.parametrize(
    "outputs, feed, words",
    [
        (None, {}, '"x" is missing'),
        (None, {"x": [1], "z": [1]}, "no input 'z'; it has x"),
        (["z"], {"x": [1]}, "no output 'z'; it has y"),
        (None, {"x": [1.5]}, "float64"),
        (None, {"x": np.ones(1, np.float32)}, "float32"),
    ],
)
def test_a_wrong_run_has_the_librarys_message(outputs, feed, words):
    session = sard.InferenceSession(one_node("Neg", TensorProto.INT64))
    with pytest.raises(sard.Error, match=words):
        session.run(outputs, feed)
    assert session.run(None, {"x": [1]})[0].tolist() == [-1]


def test_what_sard_lacks_is_refused():
    with pytest.raises(sard.UnsupportedError, match="Det"):
        sard.InferenceSession(one_node("Det"))
    with pytest.raises(sard.InvalidError):
        sard.InferenceSession(one_node("Neg")[:-9])
    with pytest.raises(sard.UnsupportedError, match="CUDA"):
        sard.InferenceSession(one_node("Neg"), providers=["CUDAExecutionProvider"])
    with pytest.warns(UserWarning, match="CUDA"):
        providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
        sard.InferenceSession(one_node("Neg"), providers=providers)
