"""Small hand-written models, and running a file in sard and in ONNX Runtime."""

import tempfile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from support.common import assert_equal, sard


def floats(name, shape=None):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def make_model(nodes, inputs, outputs, initializers=(), functions=(), opset=17):
    graph = helper.make_graph(nodes, "main", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", opset)]
    if functions:
        opsets.append(helper.make_opsetid("local", 1))
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def field(number, payload):
    """A length-delimited field, for files that the onnx package refuses to build."""
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def run_in_runtime(path, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def run_in_sard(model, feeds, *flags):
    """`model` is a path, or bytes that go in through standard input."""
    piped = isinstance(model, bytes)
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.npz"), Path(folder, "outputs")
        np.savez(inputs, **feeds)
        name, stdin = ("-", model) if piped else (model, None)
        sard("run", name, inputs, "-o", outputs, *flags, stdin=stdin)
        return {unquote(file.stem): np.load(file) for file in outputs.iterdir()}


def assert_same_outputs(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_equal(actual[name], expected[name])
