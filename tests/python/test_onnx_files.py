"""Reading and saving ONNX files, with the onnx package as the judge."""

import os
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support.common import FIXTURES, sard, sard_error
from support.graphs import assert_same_outputs, floats, make_model, run_in_runtime, run_in_sard
from support.library import SardError
from support.mock_hub import as_cached
from support.saving import opened, round_trip, save_to_bytes

EVERYTHING = FIXTURES / "onnx" / "everything.onnx"
# Field 1000 as a varint, 999 as eight bytes, 998 as text and 997 as four bytes.
UNKNOWN_FIELDS = b"\xc0\x3e\x07" + b"\xb9\x3e12345678" + b"\xb2\x3e\x02hi" + b"\xad\x3e1234"
X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)


def add_unknown_fields(message):
    """To a message and to every message inside it."""
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                add_unknown_fields(inner)
    message.MergeFromString(UNKNOWN_FIELDS)
    return message


def saved(model, folder, name="model.onnx"):
    path = folder / name
    path.write_bytes(model.SerializeToString())
    return path


def test_every_message_keeps_its_unknown_fields(tmp_path):
    model = add_unknown_fields(onnx.load(EVERYTHING))
    copy = round_trip(saved(model, tmp_path), tmp_path / "copy.onnx")
    assert onnx.load_from_string(copy).SerializeToString() == model.SerializeToString()
    assert copy.count(UNKNOWN_FIELDS) > 100


def test_a_graph_with_an_if_an_empty_tensor_and_unknown_fields_runs_and_round_trips(tmp_path):
    original = add_unknown_fields(onnx.load(EVERYTHING))
    copy = sard("export", "-", "-", stdin=original.SerializeToString()).stdout
    assert onnx.load_from_string(copy) == original
    product = X @ np.arange(16, dtype=np.float32).reshape(4, 4)
    called = product + np.where(product < 0, 0.5 * product, product)
    step = np.arange(1, 5)
    assert_same_outputs(run_in_sard(copy, {"x": X}), {"y": called + step})
    feeds = {"x": X, "flag": np.array(False)}
    assert_same_outputs(run_in_sard(saved(original, tmp_path), feeds), {"y": called * step})


def test_the_onnx_package_s_node_cases_round_trip():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    assert len(cases) > 1000
    for case in cases:
        with opened(case.model.SerializeToString()) as model:
            copy = onnx.load_from_string(save_to_bytes(model))
        assert copy.SerializeToString() == case.model.SerializeToString(), case.name


def test_a_subgraph_s_input_may_hide_an_outer_name(tmp_path):
    count = helper.make_tensor_value_info("i", TensorProto.INT64, [])
    go = helper.make_tensor_value_info("go", TensorProto.BOOL, [])
    double = helper.make_node("Add", ["x", "x"], ["twice"])
    body = helper.make_graph([double], "body", [count, go, floats("x")], [go, floats("twice")])
    loop = helper.make_node("Loop", ["three", "", "x"], ["y"], body=body)
    three = numpy_helper.from_array(np.array(3), "three")
    model = make_model([loop], [floats("x")], [floats("y")], [three])
    path = saved(model, tmp_path)
    assert onnx.load_from_string(round_trip(path, tmp_path / "copy.onnx")) == model
    assert_same_outputs(run_in_sard(path, {"x": X}), {"y": 8 * X})


def relu(source, target, **options):
    return helper.make_node("Relu", [source], [target], **options)


def if_around(inner):
    graph = helper.make_graph([inner], "branch", [], [floats(inner.output[0])])
    return helper.make_node("If", ["c"], ["y"], then_branch=graph, else_branch=graph)


TRUE = [numpy_helper.from_array(np.array(True), "c")]


def test_nodes_out_of_order_are_sorted(tmp_path):
    nodes = [
        if_around(relu("b", "z")),
        helper.make_node("Neg", ["a"], ["b"]),
        helper.make_node("Sub", ["x", "half"], ["a"]),
    ]
    initializers = [*TRUE, numpy_helper.from_array(np.float32(0.5), "half")]
    path = saved(
        make_model(nodes, [floats("x", [2, 4])], [floats("y", [2, 4])], initializers), tmp_path
    )
    assert_same_outputs(run_in_sard(path, {"x": X}), {"y": np.maximum(0.5 - X, 0)})
    onnx.checker.check_model(round_trip(path, tmp_path / "copy.onnx"))


def weight(**fields):
    return [TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [2], **fields})]


@pytest.mark.parametrize(
    ("nodes", "initializers", "words"),
    [
        ([relu("a", "y"), relu("y", "a")], [], "depends on itself"),
        ([relu("a", "y")], [], "nothing defines 'a'"),
        ([relu("x", "y"), relu("x", "y")], [], "'y' is defined twice"),
        ([relu("x", "a")], [], "graph output: nothing defines 'y'"),
        ([relu("x", "y", domain="far.away")], [], "no opset is imported for its domain 'far.away'"),
        ([relu("x", "y", name="a\0b")], [], "NUL"),
        ([if_around(relu("x", "x"))], TRUE, "defined in an outer graph too"),
        ([relu("x", "y")], weight(raw_data=b"1234"), "needs 8 bytes of data, but has 4"),
        ([relu("x", "y")], weight(float_data=[1, 2, 3]), "needs 8 bytes of data, but has 12"),
        ([relu("x", "y")], weight(dims=[2**40, 2**40]), "tensor 'w'"),
        ([relu("x", "y")], weight(dims=[-1]), "tensor 'w'"),
    ],
)
def test_a_malformed_model_gets_one_line(tmp_path, nodes, initializers, words):
    path = saved(make_model(nodes, [floats("x")], [floats("y")], initializers), tmp_path)
    assert words in sard_error("export", path, tmp_path / "copy.onnx")
    assert os.listdir(tmp_path) == [path.name]


# ---- Functions


def function(name, inputs, outputs, nodes, opset=17, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, opsets, **options)


def invoke(name, inputs, outputs, **attributes):
    return helper.make_node(name, inputs, outputs, domain="local", **attributes)


def with_reference(node, name, reference, kind):
    node.attribute.add(name=name, ref_attr_name=reference, type=kind)
    return node


def test_functions_give_the_results_of_onnx_runtime(tmp_path):
    constant = helper.make_node("Constant", [], ["low"])
    floor = function(
        "Floor",
        ["x", "high"],
        ["y", "low"],
        [
            with_reference(constant, "value_float", "at", onnx.AttributeProto.FLOAT),
            helper.make_node("Clip", ["x", "low", "high"], ["y"]),
        ],
        attribute_protos=[helper.make_attribute("at", -0.5)],
    )
    branches = {
        key: helper.make_graph(
            [invoke("Floor", ["x"], ["z", "spare"], at=at)], key, [], [floats("z")]
        )
        for key, at in (("then_branch", 0.1), ("else_branch", 0.7))
    }
    choose = function(
        "Choose", ["x", "c"], ["y"], [helper.make_node("If", ["c"], ["y"], **branches)]
    )
    nodes = [
        invoke("Floor", ["x"], ["a", "limit"]),
        invoke("Floor", ["x", "half"], ["b", "unread"], at=0.0),
        invoke("Choose", ["a", "c"], ["y"]),
    ]
    inputs = [floats("x"), helper.make_tensor_value_info("c", TensorProto.BOOL, [])]
    half = numpy_helper.from_array(np.float32(0.5), "half")
    outputs = [floats(name) for name in ("a", "limit", "b", "y")]
    path = saved(make_model(nodes, inputs, outputs, [half], [floor, choose]), tmp_path)
    for condition in (True, False):
        feeds = {"x": X, "c": np.array(condition)}
        assert_same_outputs(run_in_sard(path, feeds), run_in_runtime(path, feeds))


def test_a_function_keeps_its_opset_and_may_return_its_input_or_a_value_twice(tmp_path):
    old = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    functions = [function("Old", ["x"], ["y", "x", "y"], [old], opset=11)]
    nodes = [invoke("Old", ["x"], ["a", "b", "c"])]
    model = make_model(nodes, [floats("x")], map(floats, "abc"), functions=functions)
    expected = {"a": X[None], "b": X, "c": X[None]}
    assert_same_outputs(run_in_sard(saved(model, tmp_path), {"x": X}), expected)


def test_a_graph_passed_to_a_function_reads_the_caller_s_values(tmp_path):
    choice = helper.make_node("If", ["c"], ["y"])
    for name in ("then_branch", "else_branch"):
        with_reference(choice, name, "work", onnx.AttributeProto.GRAPH)
    work = helper.make_graph([relu("x", "positive")], "work", [], [floats("positive")])
    functions = [function("Either", ["c"], ["y"], [choice], attributes=["work"])]
    inputs = [floats("x"), helper.make_tensor_value_info("c", TensorProto.BOOL, [])]
    model = make_model(
        [invoke("Either", ["c"], ["y"], work=work)], inputs, [floats("y")], [], functions
    )
    outputs = run_in_sard(saved(model, tmp_path), {"x": X, "c": np.array(False)})
    assert_same_outputs(outputs, {"y": np.maximum(X, 0)})


def doubling(level):
    callee = f"F{level + 1}"
    nodes = [invoke(callee, ["x"], ["t"]), invoke(callee, ["t"], ["y"])]
    return function(f"F{level}", ["x"], ["y"], nodes)


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        ([doubling(0), function("F1", ["x"], ["y"], [invoke("F0", ["x"], ["y"])])], "calls itself"),
        ([*map(doubling, range(50)), function("F50", ["x"], ["y"], [relu("x", "y")])], "too large"),
        ([function("F0", [], ["y"], [helper.make_node("Constant", [], ["y"])])], "only 0 inputs"),
        ([doubling(0), doubling(0)], "'F0' is defined twice"),
    ],
)
def test_a_function_that_cannot_be_inlined_is_refused(tmp_path, functions, words):
    model = make_model([invoke("F0", ["x"], ["y"])], [floats("x")], [floats("y")], [], functions)
    assert words in sard_error("run", saved(model, tmp_path), "x=1")


# ---- External data


@pytest.fixture
def external(tmp_path):
    """A model whose initializer and Constant node lie in model/weights.bin."""
    random = np.random.default_rng(0)
    first, second = (random.standard_normal(s).astype(np.float32) for s in ((4, 99), (99, 5)))
    nodes = [
        helper.make_node(
            "Constant", [], ["second"], value=numpy_helper.from_array(second, "value")
        ),
        helper.make_node("MatMul", ["x", "first"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "second"], ["y"]),
    ]
    initializers = [numpy_helper.from_array(first, "first")]
    model = make_model(nodes, [floats("x", ["n", 4])], [floats("y", ["n", 5])], initializers)
    path = tmp_path / "model" / "model.onnx"
    path.parent.mkdir()
    onnx.save(
        model, path, save_as_external_data=True, location="weights.bin", convert_attribute=True
    )
    return path


def test_external_data_is_taken_in_by_all_three_ways(external, tmp_path):
    copy = round_trip(external, tmp_path / "copy.onnx")
    assert onnx.load_from_string(copy) == onnx.load(external)
    assert_same_outputs(run_in_sard(external, {"x": X}), run_in_runtime(copy, {"x": X}))


def test_external_data_is_written_on_request_even_over_the_input(external, tmp_path):
    expected = run_in_runtime(external, {"x": X})
    path = tmp_path / "new folder" / "é.onnx"
    for source in (external, path):
        sard("export", source, path, "--external-data")
        assert sorted(os.listdir(path.parent)) == ["é.onnx", "é.onnx_data"]
        assert path.stat().st_size < 1000
        onnx.checker.check_model(path, full_check=True)
        assert_same_outputs(run_in_runtime(path, {"x": X}), expected)


def test_bytes_without_a_folder_have_no_external_data(external):
    with pytest.raises(SardError, match="no folder"), opened(external.read_bytes()):
        pass


def test_links_into_a_hub_cache_are_followed(external, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name, blob in (("model.onnx", "1234"), ("weights.bin", "5678")):
        (snapshot / name).symlink_to((external.parent / name).rename(external.parent / blob))
    assert run_in_sard(snapshot / "model.onnx", {"x": X})["y"].shape == (2, 5)


def test_links_into_the_blobs_that_a_cache_shares_are_followed(external, tmp_path):
    snapshot = as_cached(external.parent, tmp_path / "cache")
    assert run_in_sard(snapshot / "model.onnx", {"x": X})["y"].shape == (2, 5)
    (snapshot / "weights.bin").resolve().rename(tmp_path / "cache" / "token")
    (snapshot / "weights.bin").unlink()
    (snapshot / "weights.bin").symlink_to(tmp_path / "cache" / "token")
    assert "links outside" in sard_error("inspect", snapshot / "model.onnx")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("location", "../model-other/weights.bin", "outside the model's folder"),
        ("location", "{}/model-other/weights.bin", "outside the model's folder"),
        ("location", "link/weights.bin", "links outside the model's folder"),
        ("location", "absent.bin", "absent.bin"),
        ("offset", "3000", "truncated"),
        ("offset", "-1", "not a size"),
        ("offset", "9" * 30, "not a size"),
        ("length", "8", "needs 1584 bytes"),
    ],
)
def test_bad_external_data_is_refused(external, tmp_path, key, value, words):
    other = tmp_path / "model-other"
    other.mkdir()
    (other / "weights.bin").write_bytes(bytes(10000))
    (external.parent / "link").symlink_to(other)
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data.add(key=key, value=value.format(tmp_path))
    assert words in sard_error("inspect", saved(model, external.parent))


def test_tensors_may_share_external_data_but_not_without_end(external):
    model = onnx.load(external, load_external_data=False)
    for copies in range(100):
        model.graph.initializer.add().CopyFrom(model.graph.initializer[0])
        model.graph.initializer[-1].name = f"copy{copies}"
        if copies == 3:
            sard("inspect", saved(model, external.parent))
    assert "16 times over" in sard_error("inspect", saved(model, external.parent))
