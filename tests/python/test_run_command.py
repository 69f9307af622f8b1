"""sard run: tensors from files and inline, and outputs printed or written."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.common import FIXTURES, assert_equal, sard, sard_error, sard_json


def save(path, nodes, inputs, outputs):
    graph = helper.make_graph(nodes, "graph", inputs, outputs)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def copier(folder, kind, shape, names=("y",)):
    """A model that copies its input x to each of its outputs."""
    values = [helper.make_tensor_value_info(name, kind, shape) for name in ["x", *names]]
    nodes = [helper.make_node("Identity", ["x"], [name]) for name in names]
    return save(folder / "copy.onnx", nodes, values[:1], values[1:])


def test_arrays_from_files(tmp_path):
    model = FIXTURES / "models" / "bert-qa"
    with np.load(model / "expected.npz") as saved:
        arrays = {name[len("full.") :]: saved[name] for name in saved if name.startswith("full.")}
    np.savez(tmp_path / "all.npz", **arrays)
    sard("run", model, tmp_path / "all.npz", "-o", tmp_path / "a" / "b")
    for name in ["start_logits", "end_logits"]:
        assert_equal(np.load(tmp_path / "a" / "b" / f"{name}.npy"), arrays[name])

    np.save(tmp_path / "ids.npy", arrays["input_ids"].astype(np.int32))
    words = [f"input_ids={tmp_path}/ids.npy", f"token_type_ids={tmp_path}/all.npz"]
    words += [f"attention_mask={[1] * 7}", "--no-rewrites", "--outputs", "end_logits"]
    sard("run", model, *words, "-o", tmp_path / "end.npy")
    assert_equal(np.load(tmp_path / "end.npy"), arrays["end_logits"])
    assert "--outputs" in sard_error("run", model, tmp_path / "all.npz", "-o", "x.npy", status=2)


@pytest.mark.parametrize(
    ("kind", "declared", "value", "shape", "values"),
    [
        (TensorProto.INT64, [], "-9007199254740993", [], [-9007199254740993]),
        (TensorProto.INT64, [1], "4", [1], [4]),
        (TensorProto.UINT8, None, "[[1, 2], [3, 255]]", [2, 2], [1, 2, 3, 255]),
        (TensorProto.FLOAT, ["a", "b"], "[0.5, -2, inf]", [1, 3], [0.5, -2, None]),
        (TensorProto.FLOAT, ["a"], "[]", [0], []),
        (TensorProto.DOUBLE, [], "0.1", [], [0.1]),
        (TensorProto.BOOL, ["a"], "[true, false, 1]", [3], [True, False, True]),
        (TensorProto.STRING, ["a"], "a = [b] ☕", [1], ["a = [b] ☕"]),
        (TensorProto.STRING, ["a"], "", [1], [""]),
        (TensorProto.STRING, ["a"], '["a", "b\\n"]', [2], ["a", "b\n"]),
    ],
)
def test_inline_values(kind, declared, value, shape, values, tmp_path):
    (output,) = sard_json("run", copier(tmp_path, kind, declared), f"x={value}")
    assert (output["name"], output["shape"], output["values"]) == ("y", shape, values)


def test_half_floats_round_as_numpy_does(tmp_path):
    numbers = [0.1, -3.14159, 6e-8, 2049, 2051, 65504, 0]
    (output,) = sard_json("run", copier(tmp_path, TensorProto.FLOAT16, None), f"x={numbers}")
    assert np.array_equal(np.float32(output["values"]), np.float16(numbers))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["z=1"], "no input 'z'; it has x"),
        (["x=[1,2]", "--outputs", "z"], "no output 'z'; it has y"),
        (["x=[1,2,3]"], "[3]"),
        (["x=[[1,2],[3]]"], "even lists"),
        (["x=[1,2.5]"], "int8"),
        (["x=[1,128]"], "int8"),
        (["x=missing.npy"], "missing.npy"),
    ],
)
def test_wrong_tensors(words, message, tmp_path):
    assert message in sard_error("run", copier(tmp_path, TensorProto.INT8, [2]), *words)


def test_a_missing_input_and_a_wrong_type_are_named(tmp_path):
    assert '"x" is missing' in sard_error("run", copier(tmp_path, TensorProto.INT8, [2]), status=2)
    np.save(tmp_path / "x.npy", np.zeros(2))
    line = sard_error("run", copier(tmp_path, TensorProto.INT8, [2]), tmp_path / "x.npy")
    assert "float64" in line and "int8" in line


def test_names_stay_inside_the_folder(tmp_path):
    model = copier(tmp_path, TensorProto.FLOAT, [], ["../up", "/a/b", "%2Fa%2Fb", ".."])
    sard("run", model, "x=1", "-o", tmp_path / "out")
    assert sorted(os.listdir(tmp_path)) == ["copy.onnx", "out"]
    written = set(os.listdir(tmp_path / "out"))
    assert written == {"..%2Fup.npy", "%2Fa%2Fb.npy", "%252Fa%252Fb.npy", "...npy"}


def test_an_unsupported_model_is_refused_but_described_and_copied(tmp_path):
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xz"]
    nodes = [helper.make_node("Det", ["x"], ["y"]), helper.make_node("DFT", ["y"], ["z"])]
    model = save(tmp_path / "model.onnx", nodes, values[:1], values[1:])
    for said in [sard_error("run", model, "x=1"), sard_json("inspect", model)[0]["lacking"]]:
        assert "Det" in said and "DFT" in said
    sard("export", model, tmp_path / "copy.onnx")
    assert onnx.load(tmp_path / "copy.onnx") == onnx.load(model)


def test_element_types_are_listed_among_the_lacks(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    main (float[2, 2] x, double[2, 2] wide) => (float a, double b, float c) {
      a = Det (x)
      b = MatMul (wide, wide)
      tiny = Cast <to = 17> (x)
      c = Cast <to = 1> (tiny)
    }""")
    path = tmp_path / "model.onnx"
    for lacks in [["Det", "MatMul: type float64", "float8e4m3fn"], ["float64", "float8e4m3fn"]]:
        onnx.save(model, path)
        for said in [sard_error("run", path, "x=1"), sard_json("inspect", path)[0]["lacking"]]:
            assert all(lack in said for lack in lacks)
        model.graph.node[0].op_type = "Neg"
    model.graph.node[0].op_type, model.graph.node[0].input[0] = "Det", "odd"
    model.graph.initializer.add(name="odd", data_type=99)
    onnx.save(model, path)
    said = sard_error("run", path, "x=1")
    assert "unknown element type" in said and "Det" in said
