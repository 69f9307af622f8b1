"""The onnx package's backend node tests, run on sard."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper

from support.library import UNSUPPORTED, Model, SardError

FIRST_OPSET = 11


def _as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _declare_first_opset(model):
    """A case declares the opset at which its operator last changed, so a later one is the same."""
    for opset in model.opset_import:
        if opset.domain == "" and opset.version < FIRST_OPSET:
            schemas = [
                onnx.defs.get_schema(node.op_type, FIRST_OPSET) for node in model.graph.node
            ]
            if all(schema.since_version <= opset.version for schema in schemas):
                opset.version = FIRST_OPSET


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    for case in cases:
        _declare_first_opset(case.model)
    return cases


def assert_same(actual, expected, rtol, atol):
    """The same type and shape, and the same elements: exactly, unless they are floats."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "OUS":
        strings = [text.decode() if isinstance(text, bytes) else text for text in expected.flat]
        assert list(actual.flat) == strings
        return
    assert actual.dtype == expected.dtype
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, 2**-6)  # as the onnx package's own runner does
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=rtol, atol=atol)


def run_case(case):
    """None if it passes, or sard's reason for refusing it. Anything else raises."""
    names = [value.name for value in case.model.graph.input]
    try:
        model = Model(case.model)
        for inputs, expected in case.data_sets:
            feeds = {name: _as_array(value) for name, value in zip(names, inputs, strict=False)}
            for rewrites in (False, True):
                outputs = model.run(feeds, rewrites=rewrites).values()
                for actual, wanted in zip(outputs, expected, strict=True):
                    assert_same(actual, _as_array(wanted), case.rtol, case.atol)
    except SardError as error:
        if error.status != UNSUPPORTED:
            raise
        return str(error)
    return None
