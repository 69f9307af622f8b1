"""sard optimize, with ONNX Runtime and the onnx package as the judges."""

import os

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from support.common import FIXTURES, sard, sard_error, sard_json
from support.graphs import assert_same_outputs, floats, make_model, run_in_runtime, run_in_sard

TABLE = np.random.default_rng(0).standard_normal((500, 32)).astype(np.float32)
X = TABLE[:3]
node = helper.make_node


def tensors(**arrays):
    return [numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()]


def optimized(model, folder, *cases):
    """The result and its report, once it has proved valid and equal to the original."""
    source, target = folder / "model.v1.onnx", folder / "model.v1-optimized.onnx"
    onnx.save(model, source)
    [report] = sard_json("optimize", source)
    assert report["path"] == str(target)
    assert report["bytes_saved"] == source.stat().st_size - target.stat().st_size >= 0
    onnx.checker.check_model(target, full_check=True)
    for feeds in cases:
        expected = run_in_runtime(source, feeds)
        assert_same_outputs(run_in_runtime(target, feeds), expected)
        assert_same_outputs(run_in_sard(target, feeds), expected)
    result = onnx.load(target)
    assert result.opset_import == model.opset_import
    assert result.graph.input == model.graph.input
    assert result.graph.output == model.graph.output
    return result, report


def tied_model():
    nodes = [
        node("Gather", ["table", "ids"], ["rows"], doc_string="Looks words up."),
        node("MatMul", ["rows", "head"], ["y"]),
        node("Neg", ["spare"], ["dead"]),
    ]
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])
    weights = tensors(head=TABLE.T, table=TABLE, spare=TABLE + 1)
    weights[1].doc_string = "One row a word."
    model = make_model(nodes, [ids], [floats("y", ["n", 500])], weights, opset=12)
    model.graph.value_info.extend([floats("rows", ["n", 32]), floats("dead", [500, 32])])
    model.metadata_props.add(key="licence", value="MIT")
    return model


def test_a_tied_matrix_is_stored_once_and_survivors_keep_their_notes(tmp_path):
    result, report = optimized(tied_model(), tmp_path, {"ids": np.array([0, 499, 7])})
    assert report["transposed"] == 1
    assert report["bytes_after"] < TABLE.nbytes + 1000
    assert [(w.name, w.doc_string) for w in result.graph.initializer] == [
        ("table", "One row a word.")
    ]
    assert [n.op_type for n in result.graph.node] == ["Transpose", "Gather", "MatMul"]
    assert result.graph.node[1].doc_string == "Looks words up."
    assert [info.name for info in result.graph.value_info] == ["rows"]
    assert result.metadata_props[0].value == "MIT"


def test_weights_are_shared_across_branches_whatever_their_names(tmp_path):
    def branch(name, twin, other):
        nodes = [node("MatMul", ["x", twin], ["t"]), node("Add", ["t", other], ["result"])]
        weights = tensors(**{twin: TABLE.T, other: TABLE[:, len(name)]})
        return helper.make_graph(nodes, name, [], [floats("result", ["n", 500])], weights)

    branches = {"then_branch": branch("yes", "a", "b"), "else_branch": branch("no", "b", "a")}
    nodes = [node("If", ["c"], ["y"], **branches)]
    inputs = [floats("x", ["n", 32]), helper.make_tensor_value_info("c", TensorProto.BOOL, [])]
    model = make_model(nodes, inputs, [floats("y", ["n", 500])])
    cases = [{"x": X, "c": np.array(condition)} for condition in (True, False)]
    _, report = optimized(model, tmp_path, *cases)
    assert report["merged"] == 1
    assert report["bytes_after"] < TABLE.nbytes + 5000


def test_defaults_are_not_constants_and_outputs_keep_their_names(tmp_path):
    nodes = [node("Sub", ["default", "first"], ["y"])]
    weights = tensors(default=TABLE, first=TABLE, second=TABLE)
    shape = TABLE.shape
    outputs = [floats("y", shape), floats("second", shape)]
    model = make_model(nodes, [floats("default", shape)], outputs, weights)
    result, _ = optimized(model, tmp_path, {"default": TABLE + 1})
    assert [w.name for w in result.graph.initializer] == ["default", "first"]


def test_folding_never_grows_the_file(tmp_path):
    nodes = [
        node("Constant", [], ["scale"], value=numpy_helper.from_array(TABLE[0])),
        node("Mul", ["scale", "offset"], ["small"]),
        node("ConstantOfShape", ["shape"], ["large"]),
        node("Cast", ["halves"], ["wide"], to=TensorProto.FLOAT),
        node("Sum", ["x", "small", "large", "wide"], ["y"]),
    ]
    weights = tensors(offset=TABLE[1], shape=TABLE.shape, halves=TABLE.astype(np.float16))
    model = make_model(nodes, [floats("x", [32])], [floats("y", TABLE.shape)], weights)
    result, _ = optimized(model, tmp_path, {"x": TABLE[2]})
    assert [n.op_type for n in result.graph.node] == ["ConstantOfShape", "Cast", "Sum"]


def test_a_model_with_nothing_to_gain_is_no_larger(tmp_path):
    model = make_model(
        [node("Add", ["x", "w"], ["y"])], [floats("x", [32])], [floats("y", [32])], tensors(w=X[0])
    )
    assert optimized(model, tmp_path, {"x": X[1]})[0] == model


def test_the_input_may_be_overwritten_or_piped(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(tied_model(), path)
    piped = sard("optimize", "-", "-o", "-", stdin=path.read_bytes()).stdout
    assert "saved" in sard("optimize", path, "-o", path).stdout
    assert path.read_bytes() == piped


def test_what_cannot_be_checked_is_refused_and_leaves_no_file(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(make_model([node("Unheard", ["x"], ["y"])], [floats("x")], [floats("y")]), path)
    assert "Unheard" in sard_error("optimize", path)
    assert "training" in sard_error("optimize", FIXTURES / "onnx" / "everything.onnx", "-o", path)
    checkpoint = FIXTURES / "models" / "bert-base"
    assert "export the checkpoint" in sard_error(
        "optimize", checkpoint, "-o", tmp_path / "b.onnx", status=2
    )
    assert os.listdir(tmp_path) == ["model.onnx"]
