"""Other tools' files of real models, saved and optimized."""

import filecmp

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.common import sard, sard_error, sard_json
from support.foreign import foreign
from support.graphs import assert_same_outputs, floats, make_model, run_in_runtime, run_in_sard
from support.saving import round_trip


@pytest.mark.parametrize(
    ("recipe", "model", "name"),
    [
        ("optimum", "minilm", "model.onnx"),
        ("optimum-O2", "minilm", "model.onnx"),
        ("optimum", "gpt2", "model.onnx"),
        ("optimum", "t5", "decoder_model_merged.onnx"),
        ("dynamo", "minilm", "model.onnx"),
        ("download", "xenova", "model_quantized.onnx"),
    ],
)
def test_a_file_round_trips(tmp_path, recipe, model, name):
    path = foreign(recipe, model) / name
    equal = onnx.load_from_string(round_trip(path, tmp_path / "copy.onnx")) == onnx.load(path)
    assert equal


def test_resnet_18_survives_the_round_trip_and_runs_from_bytes(tmp_path):
    path = foreign("resnet", "18") / "model.onnx"
    original, copy = onnx.load(path), round_trip(path, tmp_path / "copy.onnx")
    equal = onnx.load_from_string(copy) == original
    assert equal
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    feeds = {original.graph.input[0].name: image}
    assert_same_outputs(run_in_sard(copy, feeds), run_in_runtime(path, feeds))


def gpt2_with_two_tables(path):
    """Writes Optimum's GPT-2 with a head of its own, and returns its distinct weights' size."""
    model = onnx.load(foreign("optimum", "gpt2") / "model.onnx")
    graph = model.graph
    table = next(w for w in graph.initializer if list(w.dims) == [50257, 768])
    heads = [w for w in graph.initializer if list(w.dims) == [768, 50257]]
    distinct = {w.raw_data for w in graph.initializer if w not in heads}
    if not heads:
        transpose = next(
            n for n in graph.node if n.op_type == "Transpose" and table.name in n.input
        )
        head = numpy_helper.from_array(numpy_helper.to_array(table).T, transpose.output[0])
        graph.initializer.append(head)
        graph.node.remove(transpose)
    onnx.save(model, path)
    return sum(map(len, distinct))


def test_optimize_stores_gpt2_s_tied_matrix_once(tmp_path):
    source, target = tmp_path / "gpt2.onnx", tmp_path / "gpt2-optimized.onnx"
    distinct = gpt2_with_two_tables(source)
    assert source.stat().st_size > 1.25 * distinct
    [report] = sard_json("optimize", source)
    assert report["bytes_after"] == target.stat().st_size < 1.02 * distinct
    onnx.checker.check_model(target, full_check=True)

    ids = np.array([[464, 2646, 318, 523, 2089]])
    feeds = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(5)[None],
    }
    for layer in range(12):
        for part in ("key", "value"):
            feeds[f"past_key_values.{layer}.{part}"] = np.zeros((1, 12, 0, 64), np.float32)
    expected = run_in_runtime(source, feeds)
    assert_same_outputs(run_in_runtime(target, feeds), expected)
    assert_same_outputs(run_in_sard(target, feeds), expected)


def test_optimize_keeps_both_branches_of_a_merged_decoder(tmp_path):
    source, target = foreign("optimum", "t5") / "decoder_model_merged.onnx", tmp_path / "t5.onnx"
    [report] = sard_json("optimize", source, "-o", target)
    assert report["bytes_saved"] >= 32128 * 512 * 4
    onnx.checker.check_model(target)
    random = np.random.default_rng(0)
    feeds = {
        "input_ids": np.array([[37]]),
        "encoder_attention_mask": np.ones((1, 3), np.int64),
        "encoder_hidden_states": random.standard_normal((1, 3, 512), np.float32),
    }
    for layer in range(6):
        for part in ("decoder.key", "decoder.value", "encoder.key", "encoder.value"):
            feeds[f"past_key_values.{layer}.{part}"] = random.standard_normal(
                (1, 8, 3, 64), np.float32
            )
    for cached in (False, True):
        feeds["use_cache_branch"] = np.array([cached])
        expected = run_in_runtime(source, feeds)
        assert_same_outputs(run_in_runtime(target, feeds), expected)
        assert_same_outputs(run_in_sard(target, feeds), expected)


def test_a_model_past_two_gigabytes_gets_external_data(tmp_path):
    rows = 2**21 + 1
    with (tmp_path / "weights").open("wb") as data:
        data.seek((rows - 1) * 1024)
        data.write(np.arange(256, dtype=np.float32).tobytes())
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[rows, 256])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights")
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, [1])
    gather = helper.make_node("Gather", ["table", "ids"], ["y"])
    source, copy = tmp_path / "source.onnx", tmp_path / "copy.onnx"
    source.write_bytes(
        make_model([gather], [ids], [floats("y", [1, 256])], [table]).SerializeToString()
    )

    assert "2 GB" in sard_error("export", source, "-")
    sard("export", source, copy)
    onnx.checker.check_model(copy)
    assert filecmp.cmp(tmp_path / "weights", tmp_path / "copy.onnx_data", shallow=False)
    assert_same_outputs(run_in_sard(copy, {"ids": np.array([-1])}), {"y": np.arange(256.0)[None]})
    (tmp_path / "copy.onnx_data").unlink()
