"""The text tasks against the real pipelines, whose answers scripts/fixtures/tasks.py records."""

import gzip
import json
import shutil

import numpy as np
import onnx
import pytest
from support.common import FIXTURES, SST2, assert_equal, sard, sard_error, sard_json
from support.tasks import assert_same, case_name, peak_megabytes, run_case

MODELS = FIXTURES / "models"
CASES = json.loads(gzip.decompress((FIXTURES / "tasks.json.gz").read_bytes()))
ROW_CASES = [case for case in CASES if case["command"] != "rerank"]


def find_case(command, model, pairs=False):
    return next(
        case
        for case in CASES
        if (case["command"], case["model"], len(case["texts"][0])) == (command, model, 1 + pairs)
    )


@pytest.mark.parametrize("form", ["checkpoint", "model.onnx", "folder"])
@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_equals_the_pipeline(case, form, tmp_path):
    model = MODELS / case["model"]
    if form != "checkpoint":
        sard("export", model, tmp_path / form, "--opset", 12 if form == "folder" else 17)
        model = tmp_path / form
    assert_same(run_case(case, model), case["expected"])


@pytest.mark.parametrize("case", ROW_CASES, ids=case_name)
def test_a_text_has_one_result_in_any_batch(case):
    model, texts = MODELS / case["model"], case["texts"]
    alone = [run_case(case, model, "--threads=1", texts=[text])[0] for text in texts]
    assert run_case(case, model, "--threads=3", texts=texts * 9) == alone * 9


def test_many_texts_stay_in_order():
    case = find_case("classify", "bert-classifier")
    rows = run_case(case, MODELS / case["model"], texts=case["texts"] * 700)
    assert rows == run_case(case, MODELS / case["model"]) * 700


def test_sst2(tmp_path):
    model = tmp_path / "sst2.onnx"
    sard("export", SST2, model)
    assert sard("classify", model, "This film is so bad").stdout == "NEGATIVE 0.9998\n"
    texts = ["What a joy!", "This film is so bad", "It drags on. " * 40, "Fine."]
    together = sard_json("classify", model, *texts)
    assert [row["label"] for row in together] == ["POSITIVE", "NEGATIVE", "NEGATIVE", "POSITIVE"]
    assert together == [sard_json("classify", SST2, text)[0] for text in texts]
    model.unlink()


def test_cut_texts_are_counted():
    process = sard("classify", MODELS / "bert-classifier", "dog " * 99, "dog", "fox " * 99)
    assert "cut 2 of 3 texts" in process.stderr
    assert sard("tag", MODELS / "bert-tagger", "dog " * 99).stderr == ""


def test_regression_gives_the_logits(tmp_path):
    shutil.copytree(MODELS / "bert-reranker", tmp_path / "model")
    config = tmp_path / "model" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"problem_type": "regression"}))
    case = find_case("classify", "bert-reranker", pairs=True)
    logits = np.array([row["score"] for row in run_case(case, tmp_path / "model")])
    assert_equal(1 / (1 + np.exp(-logits)), [row["score"] for row in case["expected"]])


@pytest.mark.parametrize(
    ("command", "name"), [("classify", "roberta-classifier"), ("fill", "bert-mlm")]
)
def test_a_model_without_a_mask_is_never_padded(command, name, tmp_path):
    model = tmp_path / "model.onnx"
    sard("export", MODELS / name, model, "--inputs", "input_ids", "--rename", "input_ids=input")
    case = find_case(command, name)
    assert_same(run_case(case, model), case["expected"])


def test_bert_without_type_ids_refuses_pairs(tmp_path):
    model = tmp_path / "model.onnx"
    sard("export", MODELS / "bert-classifier", model, "--inputs", "input_ids,attention_mask")
    assert "token_type_ids" in sard_error("classify", model, "the dog", "--pair", "the fox")


def test_fixed_axes_are_filled(tmp_path):
    path = tmp_path / "model.onnx"
    sard("export", MODELS / "bert-tagger", path)
    model = onnx.load(path)
    for value in model.graph.input:
        for axis, size in zip(value.type.tensor_type.shape.dim, [3, 48], strict=True):
            axis.dim_value = size
    onnx.save(model, path)
    case = next(c for c in CASES if c["model"] == "bert-tagger" and not c["flags"])
    assert_same(run_case(case, path), case["expected"])


def test_ungrouped_tokens_come_once_each_from_windows(tmp_path):
    shutil.copytree(MODELS / "bert-tagger", tmp_path / "model")
    config = tmp_path / "model" / "config.json"
    config.write_text(config.read_text().replace('"O"', '"B-OTHER"'))
    text = "the quick brown fox lives in Berlin. " * 20
    (tokens,) = sard_json("tokenize", tmp_path / "model", text)
    (tags,) = sard_json(
        "tag", tmp_path / "model", text, "--aggregation-strategy=none", "--stride=7"
    )
    assert [tag["index"] for tag in tags] == list(range(1, len(tokens["ids"]) - 1))
    assert [[tag["start"], tag["end"]] for tag in tags] == tokens["offsets"][1:-1]


def test_an_empty_context_has_the_empty_answer():
    rows = sard_json("answer", MODELS / "bert-qa", "--question", "Who?", stdin="Anna\n\nMax\n")
    assert [row["answer"] for row in rows] == ["Anna", "", "Max"]


def test_embed_writes_a_matrix(tmp_path):
    case = find_case("embed", "sentence-dense")
    path = tmp_path / "new" / "vectors.npy"
    sard("embed", MODELS / case["model"], *[text for (text,) in case["texts"]], "-o", path)
    assert_equal(np.load(path), case["expected"])
    sard("embed", MODELS / case["model"], "-o", path, stdin="")
    assert np.load(path).shape == (0, 8)


def test_fill_computes_logits_for_the_masks_alone(tmp_path):
    """With a large vocabulary, a logit for each token of a batch would take 400 MB."""
    path = tmp_path / "model.onnx"
    sard("export", MODELS / "bert-untied", path)
    model = onnx.load(path)
    size = model.graph.output[0].type.tensor_type.shape.dim[2].dim_value
    for weight in model.graph.initializer:
        if size in weight.dims:
            padding = [(0, 100_000 if length == size else 0) for length in weight.dims]
            array = np.pad(onnx.numpy_helper.to_array(weight), padding)
            weight.CopyFrom(onnx.numpy_helper.from_array(array, weight.name))
    model.graph.output[0].type.tensor_type.shape.dim[2].dim_value += 100_000
    onnx.save(model, path)
    assert peak_megabytes("fill", path, *["[MASK] " + "dog " * 12] * 100) < 120


def test_tokenize_needs_no_weights(tmp_path):
    shutil.copytree(MODELS / "bert-mlm", tmp_path / "model")
    (tmp_path / "model" / "model.safetensors").unlink()
    case = find_case("tokenize", "bert-mlm")
    assert run_case(case, tmp_path / "model") == case["expected"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["fill", "bert-mlm", "a [MASK]", "nothing"], 1, "text 2: the text has no [MASK]"),
        (["fill", "bert-mlm", "dog " * 60 + "[MASK]"], 1, "48 tokens"),
        (["rerank", "bert-classifier", "a", "--query", "b"], 1, "3 scores"),
        (["rerank", "bert-reranker", "a"], 2, "--query"),
        (["answer", "bert-qa", "a"], 2, "--question"),
        (["answer", "bert-qa", "a " * 60, "--question", "b " * 60], 1, "text 1"),
        (["answer", "bert-qa", "a", "--question", "b", "--max-length", 49], 2, "at most 48"),
        (["tag", "bert-tagger", "a", "--aggregation-strategy", "best"], 2, "'best'"),
        (["tag", "bert-tagger", "a", "--stride", 46], 2, "stride"),
        (["tag", "bert-tagger", "--column", "a", "--column", "b"], 2, "not pairs"),
        (["embed", "sentence-mean", "a", "--prompt", "title"], 2, "query"),
        (["classify", "bert-base", "a"], 1, "classifier"),
    ],
)
def test_refusals(words, status, message):
    assert message in sard_error(words[0], MODELS / words[1], *words[2:], status=status)
