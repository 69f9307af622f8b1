"""quantize, export --quantize and --precision, against float32 in ONNX Runtime."""

import lzma
import re
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.common import FIXTURES, assert_equal, sard, sard_error, sard_json
from support.comparison import planned, reference_session, run_reference, transformer_inputs
from support.generating import GENERATORS, WRITERS
from support.graphs import floats, make_model, run_in_runtime, run_in_sard
from support.models import MODELS, edited_copy, export
from support.quantizing import first_step_inputs, relative_error

BUDGET = 0.03
TEXTS = ["this film is so bad", "a", "the cat sat on the mat and did not move"]
IDS = np.random.default_rng(0).integers(5, 60, (3, 11))
BERT_INPUTS = {"input_ids": IDS, "attention_mask": IDS * 0 + 1, "token_type_ids": IDS * 0}


def widened(weights, outliers=1):
    """Random weights of width 64, which is rotated. `outliers` scales two channels of each norm."""
    random = np.random.default_rng(1)

    def widen(name, array):
        sizes = {16: 64} | ({48: 192, 64: 256} if ".h." in name else {})
        shape = [sizes.get(size, size) for size in array.shape]
        is_norm = "norm" in name.lower() or "ln_" in name
        numbers = random.normal(is_norm and name.endswith("weight"), 0.05, shape)
        if is_norm:
            numbers[:2] *= outliers
        return numbers

    return {name: widen(name, array) for name, array in weights.items()}


def wide_bert(name, folder, edit=lambda weights: weights, **config):
    return edited_copy(name, folder, lambda old: edit(widened(old, 8)), hidden_size=64, **config)


def wide_generator(name, folder):
    width = {"n_embd" if name == "gpt2-lm" else "d_model": 64}
    return edited_copy(name, folder, widened, GENERATORS, **width)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """With a tied head."""
    return wide_bert("bert-mlm", tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return wide_generator("gpt2-lm", tmp_path_factory.mktemp("gpt2"))


def quantize(source, path, *flags):
    [report] = sard_json("quantize", source, path, *flags)
    onnx.checker.check_model(path, full_check=True)
    return report


def matrices(path, kind):
    """The shapes of the stored matrices of one type, at any depth."""

    def find(graph):
        inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
        own = [each for each in graph.initializer if each.data_type == kind]
        shapes = [tuple(each.dims) for each in own if len(each.dims) == 2 and min(each.dims) >= 16]
        return shapes + [shape for each in inner for shape in find(each)]

    return sorted(find(onnx.load(path).graph))


def centred_inputs(path):
    nodes = onnx.load(path).graph.node
    return sum(node.op_type == "Sub" and "constant" in node.input[1] for node in nodes)


def assert_close_both_ways(path, inputs, expected, name):
    """In ONNX Runtime and in sard. Run as written, the two must also equal each other."""
    as_written = run_reference(reference_session(path), inputs)[name]
    assert_equal(run_in_sard(path, inputs, "--precision", "float32")[name], as_written)
    for actual in as_written, run_in_runtime(path, inputs)[name], run_in_sard(path, inputs)[name]:
        assert 0 < relative_error(actual, expected) < BUDGET


@pytest.mark.parametrize("opset", [12, 13, 17, 23])
def test_encoder(bert, tmp_path, opset):
    source, path = export(bert, tmp_path / "v1.2.onnx", "--opset", opset), tmp_path / "small.onnx"
    report = quantize(source, path)
    assert report["opset"] == opset and report["bytes"] == path.stat().st_size
    assert report["int8_share"] == 1 and report["kept_wide"] == []
    assert 0 < report["check"]["outputs"][0]["relative_error"] < BUDGET
    # Of the float matrices only the positions and the rotation are left, and the head has no copy.
    assert matrices(path, TensorProto.FLOAT) == [(48, 64), (64, 64)]
    assert [shape for shape in matrices(path, TensorProto.INT8) if 120 in shape] == [(120, 64)]
    # Four inputs in each layer, and the head's two.
    assert centred_inputs(path) == 10
    expected = run_in_runtime(source, BERT_INPUTS)["logits"]
    assert_close_both_ways(path, BERT_INPUTS, expected, "logits")

    sard("quantize", source, "--threads", 1)
    assert (tmp_path / "v1.2-quantized.onnx").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("opset", [12, 17])
def test_without_a_tokenizer_the_normalisations_balance(bert, tmp_path, opset):
    checkpoint = shutil.copytree(bert, tmp_path / "bert", ignore=shutil.ignore_patterns("token*"))
    source = export(checkpoint, tmp_path / "model.onnx", "--opset", opset)
    quantize(source, tmp_path / "small.onnx")
    assert centred_inputs(tmp_path / "small.onnx") == 6


def test_an_encoders_products_are_centred_on_what_they_read(tmp_path):
    def add_constant(weights):
        """To what attention gives. The next product takes it off again."""
        constant, weights = np.random.default_rng(5).normal(0, 30, 64), dict(weights)
        [value] = [name for name in weights if name.endswith("0.attention.self.value.bias")]
        dense = value.replace("self.value.bias", "output.dense.")
        weights[value] = weights[value] + constant
        weights[dense + "bias"] = weights[dense + "bias"] - weights[dense + "weight"] @ constant
        return weights

    checkpoint, path = wide_bert("bert-base", tmp_path, add_constant), tmp_path / "small.onnx"
    expected = run_in_sard(checkpoint, BERT_INPUTS)["last_hidden_state"]

    def error(*model):
        actual = run_in_sard(model[0], BERT_INPUTS, *model[1:])["last_hidden_state"]
        return relative_error(actual, expected)

    assert quantize(checkpoint, path)["kept_wide"] == []
    sampled = max(error(path), error(checkpoint, "--precision", "int8"))
    (checkpoint / "tokenizer.json").unlink()
    assert sampled < error(checkpoint, "--precision", "int8") / 4


@pytest.mark.parametrize("inner", [128, 512])
def test_what_an_activation_gives_is_rotated_widely(tmp_path, inner):
    def widen_inner(weights):
        random = np.random.default_rng(6)
        shapes = {"intermediate.dense.weight": (inner, 64), "intermediate.dense.bias": (inner,)}
        shapes["output.dense.weight"] = (64, inner)
        parts = {name: re.split(r"layer\.\d\.", name)[-1] for name in weights}
        return {
            name: random.normal(0, 0.05, shapes[parts[name]]) if parts[name] in shapes else array
            for name, array in weights.items()
        }

    checkpoint = wide_bert("bert-base", tmp_path, widen_inner, intermediate_size=inner)
    path, block = tmp_path / "small.onnx", min(inner, 256)
    assert quantize(checkpoint, path)["int8_share"] == 1
    assert matrices(path, TensorProto.FLOAT).count((block, block)) == 1
    assert "Rotate" not in planned(path)
    expected = run_in_sard(checkpoint, BERT_INPUTS)["last_hidden_state"]
    assert_close_both_ways(path, BERT_INPUTS, expected, "last_hidden_state")


def test_export_does_both_steps(bert, tmp_path):
    path = export(bert, tmp_path / "model.onnx", "--quantize", "--rename", "input_ids=ids")
    expected = run_in_sard(bert, BERT_INPUTS)["logits"]
    inputs = {name.removeprefix("input_"): array for name, array in BERT_INPUTS.items()}
    assert_close_both_ways(path, inputs, expected, "logits")
    assert "quantized already" in sard_error("quantize", path, status=2)


def test_verify_judges_by_the_budget(bert, tmp_path):
    path = tmp_path / "model.onnx"
    quantize(bert, path, "--max-error", 0.04)
    assert "4% relative error" in sard("verify", path, "--against", bert).stdout
    sard("verify", path)
    for flags in ["--max-error", 1e-4], ["--rtol", 1e-3]:
        assert "FAIL logits" in sard("verify", path, "--against", bert, *flags, status=1).stdout
    other = wide_bert("bert-mlm", tmp_path, lambda weights: {k: -w for k, w in weights.items()})
    sard("verify", path, "--against", other, status=1)

    expected = run_in_sard(bert, BERT_INPUTS)
    np.savez(tmp_path / "case.npz", **BERT_INPUTS, **expected)
    [report] = sard_json("verify", path, "--against", tmp_path / "case.npz")
    error = relative_error(run_in_sard(path, BERT_INPUTS)["logits"], expected["logits"])
    assert report["outputs"][0]["relative_error"] == pytest.approx(error, rel=1e-3)


def chain(path, weights, opset=17):
    names = ["x", *(f"h{i}" for i in range(len(weights) - 1)), "y"]
    nodes = [
        helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(len(weights))
    ]
    stored = [numpy_helper.from_array(np.float32(w), f"w{i}") for i, w in enumerate(weights)]
    ports = [floats("x", ["n", len(weights[0])])], [floats("y", ["n", None])]
    onnx.save(make_model(nodes, *ports, stored, opset=opset), path)
    return path


def test_only_the_layer_that_breaks_the_budget_stays_wide(tmp_path):
    random = np.random.default_rng(2)
    weights = [np.linalg.qr(random.normal(size=(48, 48)))[0] for _ in range(8)]
    # A huge weight for an input that is always zero leaves no bits for the others.
    weights[4][:, 0], weights[5][0] = 0, 100
    source, path = chain(tmp_path / "chain.onnx", weights), tmp_path / "small.onnx"
    report = quantize(source, path)
    assert report["kept_wide"] == ["w5"] and report["int8_share"] == 7 / 8
    inputs = {"x": np.float32(random.normal(size=(9, 48)))}
    assert_close_both_ways(path, inputs, run_in_runtime(source, inputs)["y"], "y")

    before = sorted(tmp_path.iterdir())
    assert "budget" in sard_error("quantize", source, "--max-error", 1e-6)
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("opset", [11, 12, 17])
def test_every_way_to_read_a_matrix(tmp_path, opset):
    random = np.random.default_rng(3)
    table, shared = random.normal(size=(2048, 64)), random.normal(size=(64, 70))
    arrays = {"table": table, "head": table.T, "shared": shared, "turned": shared.T + 1}
    arrays |= {"gain": random.normal(1, 0.1, 64), "beta": random.normal(size=64)}
    arrays |= {"words": random.normal(size=(2048, 64)), "bias": random.normal(size=(1, 70))}
    arrays["gain"][0] = 0
    stored = [numpy_helper.from_array(np.float32(array), name) for name, array in arrays.items()]
    node = helper.make_node
    branches = {
        name: helper.make_graph([node("MatMul", [x, "shared"], [name])], name, [], [floats(name)])
        for name, x in [("then_branch", "x"), ("else_branch", "rows")]
    }
    half = numpy_helper.from_array(np.float16(shared))
    nodes = [
        node("Gather", ["table", "ids"], ["rows"]),
        node("Gather", ["words", "ids"], ["looked_up"]),
        node("Mul", ["gain", "rows"], ["scaled"]),
        node("Add", ["scaled", "beta"], ["x"]),
        node("MatMul", ["x", "head"], ["tied"]),
        node("Gemm", ["x", "turned", "bias"], ["gemm"], transB=1),
        node("If", ["flag"], ["branched"], **branches),
        node("Constant", [], ["half"], value=half),
        node("Cast", ["half"], ["cast"], to=TensorProto.FLOAT),
        node("MatMul", ["x", "cast"], ["widened"]),
    ]
    inputs = [
        helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"]),
        helper.make_tensor_value_info("flag", TensorProto.BOOL, []),
    ]
    names = ["looked_up", "tied", "gemm", "branched", "widened"]
    outputs = [floats(name, ["n", None]) for name in names]
    source, path = tmp_path / "model.onnx", tmp_path / "small.onnx"
    onnx.save(make_model(nodes, inputs, outputs, stored, opset=opset), source)
    assert quantize(source, path)["kept_wide"] == []
    assert matrices(path, TensorProto.INT8) == [(64, 70)] * 3 + [(257, 64)] + [(2048, 64)] * 2
    assert matrices(path, TensorProto.FLOAT) == [(64, 64)]
    for flag, checked in (True, names), (False, ["branched"]):
        feeds = {"ids": np.array([0, 7, 2047, -2]), "flag": np.array(flag)}
        expected = run_in_runtime(source, feeds)
        for name in checked:
            assert_close_both_ways(path, feeds, expected[name], name)

    # The first eighth of a table that no product reads has a second byte.
    feeds["ids"] = np.array([0, 255, -2048, 256, -1])
    rows = run_in_sard(path, feeds)["looked_up"]
    errors = np.array(list(map(relative_error, rows, arrays["words"][feeds["ids"]])))
    assert max(errors[:3]) < 1e-4 and max(errors[3:]) < 0.01


@pytest.mark.parametrize(
    "name",
    [
        "dynamo-bert",
        "optimum-eager-12-bert",
        "optimum-O2-bert",
        "optimum-eager-O2-bert",
        "optimum-gpt2",
    ],
)
def test_other_exporters(tmp_path, name):
    source, path = tmp_path / "theirs.onnx", tmp_path / "small.onnx"
    source.write_bytes(lzma.decompress((FIXTURES / "foreign" / f"{name}.onnx.xz").read_bytes()))
    assert quantize(source, path)["int8_share"] > 0.5
    session = reference_session(source)
    inputs, output = transformer_inputs(session, 2, 9, 0, None), session.get_outputs()[0].name
    assert_close_both_ways(path, inputs, run_reference(session, inputs)[output], output)


@pytest.mark.parametrize("name", WRITERS)
def test_step_graphs(tmp_path, name):
    checkpoint = wide_generator(name, tmp_path)
    source, path = export(checkpoint, tmp_path / "model.onnx"), tmp_path / "small.onnx"
    [measured] = quantize(source, path)["check"]["outputs"]
    assert measured["agreement"] >= 0.95 and measured["cases"] >= 40
    inputs = first_step_inputs(
        reference_session(source), IDS[0], None if name == "gpt2-lm" else IDS[1]
    )
    assert_close_both_ways(path, inputs, run_in_runtime(source, inputs)["logits"], "logits")
    sard("verify", path, "--against", checkpoint)
    assert "agreement" in sard_error("quantize", source, "--max-error", 0.1, status=2)


def with_a_copy_for_the_head(path):
    """As other exporters store a tied table."""
    model = onnx.load(path)
    [table] = [each for each in model.graph.initializer if each.name.endswith("wte.weight")]
    [head] = [n for n in model.graph.node if table.name in n.input and n.op_type != "Gather"]
    head.input[list(head.input).index(table.name)] = "copy"
    model.graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(table), "copy"))
    onnx.save(model, path)
    return path


def test_a_decoders_head_is_centred_on_what_it_reads(gpt2, tmp_path):
    def add_constant(weights):
        """Where no normalisation shows it."""
        [name] = [name for name in weights if name.endswith("h.1.mlp.c_proj.bias")]
        return weights | {name: weights[name] + np.random.default_rng(4).normal(0, 30, 64)}

    checkpoint = edited_copy(gpt2.name, tmp_path, add_constant, gpt2.parent)
    inputs = first_step_inputs(
        reference_session(export(checkpoint, tmp_path / "model.onnx")), IDS[0]
    )
    expected = run_in_sard(checkpoint, inputs)["logits"]
    sampled = run_in_sard(checkpoint, inputs, "--precision", "int8")["logits"]
    (checkpoint / "tokenizer.json").unlink()
    unsampled = run_in_sard(checkpoint, inputs, "--precision", "int8")["logits"]
    twice, small = with_a_copy_for_the_head(tmp_path / "model.onnx"), tmp_path / "small.onnx"
    in_memory = run_in_sard(twice, inputs, "--precision", "int8")["logits"]
    assert quantize(twice, small)["kept_wide"] == []
    for actual in sampled, in_memory, run_in_sard(small, inputs)["logits"]:
        assert relative_error(actual, expected) < relative_error(unsampled, expected) / 4


def test_an_encoder_in_its_own_file(tmp_path):
    checkpoint = wide_generator("t5-lm", tmp_path)
    sard("export", checkpoint, tmp_path / "t5")
    sard("quantize", tmp_path / "t5")
    for name in "encoder_model.onnx", "decoder_model_merged.onnx":
        onnx.checker.check_model(tmp_path / "t5-quantized" / name, full_check=True)
        assert matrices(tmp_path / "t5-quantized" / name, TensorProto.INT8)
    sard("verify", tmp_path / "t5-quantized", "--against", checkpoint)


@pytest.mark.parametrize("flags", [["--search"], ["--search", "--text"]])
def test_searches(gpt2, tmp_path, flags):
    source, path, direct = (tmp_path / f"{name}.onnx" for name in ("model", "small", "direct"))
    sard("export", gpt2, source, *flags)
    for report in quantize(source, path), *sard_json("export", gpt2, direct, "--quantize", *flags):
        assert report["check"]["outputs"][0]["agreement"] >= 0.95
    assert matrices(path, TensorProto.FLOAT) == [(48, 64), (64, 64)]
    if "--text" in flags:
        return
    inputs = {"input_ids": IDS, "attention_mask": IDS * 0 + 1}
    inputs |= {"num_beams": np.array(2), "max_length": np.array(16)}
    expected = run_reference(reference_session(path), inputs)["output_ids"]
    np.testing.assert_array_equal(
        run_in_sard(path, inputs, "--precision", "float32")["output_ids"], expected
    )
    assert run_in_runtime(path, inputs)["output_ids"].shape == expected.shape


def test_a_classifier_that_takes_text(tmp_path):
    checkpoint = wide_bert("roberta-classifier", tmp_path)
    source, path = tmp_path / "model.onnx", tmp_path / "small.onnx"
    sard("export", checkpoint, source, "--text")
    assert 0 < quantize(source, path)["check"]["outputs"][0]["relative_error"] < BUDGET
    sard("verify", path, "--against", checkpoint)


@pytest.mark.parametrize(("precision", "bound"), [("int8", BUDGET), ("int16", 0.001)])
def test_precision_needs_no_file(tmp_path, precision, bound):
    checkpoint, flag = wide_bert("bert-base", tmp_path), f"--precision={precision}"
    together = sard_json("embed", checkpoint, *TEXTS, flag)
    assert 0 < relative_error(together, sard_json("embed", checkpoint, *TEXTS)) < bound
    assert [
        sard_json("embed", checkpoint, text, flag, "--threads", 1)[0] for text in TEXTS
    ] == together
    [report] = sard_json("verify", checkpoint, flag)
    assert 0 < report["outputs"][0]["relative_error"] < bound
    assert "quantize" in sard_error("export", checkpoint, tmp_path / "x.onnx", flag, status=2)


def test_users_texts(tmp_path):
    checkpoint = shutil.copytree(MODELS / "bert-tagger", tmp_path / "tagger")
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    [report] = sard_json("quantize", f"{checkpoint}/", "--input", tmp_path / "texts.txt")
    assert report["check"]["inputs"] == "3 texts"
    assert (tmp_path / "tagger-quantized.onnx").exists()


def test_refusals(tmp_path):
    path, fine = tmp_path / "model.onnx", [np.eye(16)]
    assert "opset 10" in sard_error("quantize", chain(path, fine, opset=10))
    assert "no float32 matrix" in sard_error("quantize", chain(path, [np.eye(4)]))
    assert "not finite" in sard_error("quantize", chain(path, [np.full((16, 16), np.nan)]))
    chain(path, fine)
    for flags in ["--max-error", 3], ["--max-error", 0], ["--min-agreement", 0.9], ["-o", "-"]:
        sard_error("quantize", path, *flags, status=2)
    assert list(tmp_path.iterdir()) == [path]
