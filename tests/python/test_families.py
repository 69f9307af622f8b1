"""Each family and head against transformers' answers, and the ways in which checkpoints vary."""

import json

import numpy as np
import onnx
import pytest
from support.common import SST2, assert_equal, sard, sard_error, sard_json
from support.models import (
    MODELS,
    NAMES,
    OPSETS,
    assert_outputs_equal,
    assert_runs_right,
    cases,
    edit_json,
    edited_copy,
    export,
    ports,
    run_onnxruntime,
    run_sard,
    session_of,
    without,
)

IR_VERSIONS = {
    12: 7,
    13: 7,
    14: 7,
    15: 8,
    16: 8,
    17: 8,
    18: 8,
    19: 9,
    20: 9,
    21: 10,
    22: 10,
    23: 11,
}


def assert_answers_as(name, model, *flags):
    inputs, expected = cases(name)["mixed"]
    assert_outputs_equal(run_sard(model, inputs, *flags), expected)


def description(path):
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    return json.loads(metadata["sard.description"])


def export_error(model, folder, *flags, status=1):
    message = sard_error("export", model, folder / "out" / "m.onnx", *flags, status=status)
    assert not list(folder.glob("out/*"))
    return message


@pytest.mark.parametrize("name", NAMES)
def test_export_and_checkpoint_equal_transformers(name, tmp_path):
    examples = cases(name).values()
    assert_runs_right(export(MODELS / name, tmp_path / "m.onnx"), examples)
    for inputs, expected in examples:
        assert_outputs_equal(run_sard(MODELS / name, inputs), expected)


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("name", ["bert-float16", "roberta-mlm", "mpnet-choice", "sentence-dense"])
def test_every_opset(name, opset, tmp_path):
    path = export(MODELS / name, tmp_path / "m.onnx", "--opset", opset)
    model = onnx.load(path)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", opset)]
    assert model.ir_version == IR_VERSIONS[opset]
    assert_runs_right(path, [cases(name)["mixed"]])


@pytest.mark.parametrize("opset", [12, 17, 23])
@pytest.mark.parametrize("name", ["bert-base", "mpnet-base", "sentence-dense"])
def test_a_row_with_every_key_masked_spreads_no_nan(name, opset, tmp_path):
    path = export(MODELS / name, tmp_path / "m.onnx", "--opset", opset)
    inputs, expected = cases(name)["right"]
    inputs["attention_mask"][1] = 0
    for outputs in (
        run_onnxruntime(session_of(path), inputs),
        run_sard(path, inputs),
        run_sard(MODELS / name, inputs),
    ):
        for output, array in outputs.items():
            assert np.isfinite(array).all()
            assert_equal(array[[0, 2]], expected[output][[0, 2]])


@pytest.mark.parametrize("fault", ["dropped bias", "other gelu", "default epsilon"])
def test_the_fixtures_notice_a_small_fault(fault, tmp_path):
    bias = "encoder.layer.0.attention.self.query.bias"
    changes = {
        "dropped bias": {"edit_weights": lambda weights: weights | {bias: 0 * weights[bias]}},
        "other gelu": {"hidden_act": "gelu_new"},
        "default epsilon": {"layer_norm_eps": None},
    }
    faulty = edited_copy("bert-base", tmp_path, **changes[fault])
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_answers_as("bert-base", faulty)


def test_the_real_classifier(tmp_path):
    path = export(SST2, tmp_path / "sst2.onnx")
    assert ports(path) == [
        dict.fromkeys(["input_ids", "attention_mask"], ["batch_size", "sequence_length"]),
        {"logits": ["batch_size", 2]},
    ]
    [answer] = sard_json("classify", path, "This film is so bad")
    assert (answer["label"], round(answer["score"], 4)) == ("NEGATIVE", 0.9998)
    ids = np.array([[101, 2023, 2143, 2003, 2061, 2919, 102], [101, 2307, 102, 0, 0, 0, 0]])
    inputs = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64)}
    assert_runs_right(path, [(inputs, run_sard(SST2, inputs))])
    path.unlink()


# ---- Weights


def test_names_without_the_prefix_and_with_gamma_and_beta(tmp_path):
    def respell(weights):
        return {
            name.removeprefix("bert.")
            .replace("LayerNorm.weight", "LayerNorm.gamma")
            .replace("LayerNorm.bias", "LayerNorm.beta"): array
            for name, array in weights.items()
        }

    assert_answers_as("bert-classifier", edited_copy("bert-classifier", tmp_path, respell))


@pytest.mark.parametrize("stored_as", [["words"], ["decoder"], ["words", "decoder"]])
def test_a_tied_matrix_is_stored_once(stored_as, tmp_path):
    names = {
        "words": "roberta.embeddings.word_embeddings.weight",
        "decoder": "lm_head.decoder.weight",
    }

    def store(weights):
        table = weights.pop(names["words"])
        return weights | {names[key]: table for key in stored_as}

    path = export(edited_copy("roberta-mlm", tmp_path, store), tmp_path / "m.onnx")
    assert_answers_as("roberta-mlm", path)
    vocabulary = ports(path)[1]["logits"][2]
    shapes = [sorted(weight.dims) for weight in onnx.load(path).graph.initializer]
    assert shapes.count([16, vocabulary]) == 1


def test_copies_that_differ_stay_untied(tmp_path):
    assert_answers_as("bert-untied", edited_copy("bert-untied", tmp_path, tie_word_embeddings=True))


def test_an_untied_head_is_never_tied(tmp_path):
    model = edited_copy("bert-untied", tmp_path, without("decoder.weight"))
    assert "missing weights: cls.predictions.decoder.weight" in export_error(model, tmp_path)


def test_a_weight_of_the_wrong_shape(tmp_path):
    message = export_error(edited_copy("bert-base", tmp_path, intermediate_size=30), tmp_path)
    assert "intermediate.dense.weight has the shape [28, 16]" in message and "[30, 16]" in message


# ---- Heads


@pytest.mark.parametrize(
    "name", ["bert-classifier", "bert-tagger", "distilbert-qa", "roberta-mlm", "roberta-tagger"]
)
def test_the_weights_tell_the_head(name, tmp_path):
    assert_answers_as(name, edited_copy(name, tmp_path, architectures=None))


def test_a_five_label_tagger_exports_its_head(tmp_path):
    path = export(MODELS / "bert-tagger", tmp_path / "m.onnx")
    assert ports(path)[1] == {"logits": ["batch_size", "sequence_length", 5]}
    assert description(path)["labels"] == ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def test_the_label_count_comes_from_the_weights(tmp_path):
    model = edited_copy("bert-classifier", tmp_path, id2label={"0": "no", "1": "yes"})
    path = export(model, tmp_path / "m.onnx")
    assert description(path)["labels"] == ["LABEL_0", "LABEL_1", "LABEL_2"]


@pytest.mark.parametrize(
    "name, alias, task",
    [
        ("bert-tagger", "ner", "token-classification"),
        ("bert-classifier", "sentiment-analysis", "text-classification"),
        ("bert-mlm", "masked-lm", "fill-mask"),
        ("bert-qa", "default", "feature-extraction"),
        ("bert-choice", "auto", "multiple-choice"),
    ],
)
def test_task_names(name, alias, task, tmp_path):
    assert description(export(MODELS / name, tmp_path / "m.onnx", "--task", alias))["task"] == task


def test_the_pooler_is_exported_where_there_is_one(tmp_path):
    for name, outputs in ("bert-classifier", 2), ("bert-tagger", 1):
        path = export(MODELS / name, tmp_path / "m.onnx", "--task", "feature-extraction")
        assert list(ports(path)[1]) == ["last_hidden_state", "pooler_output"][:outputs]


def test_a_head_without_weights_is_refused(tmp_path):
    message = export_error(MODELS / "roberta-mlm", tmp_path, "--task", "text-classification")
    for name in "dense.weight", "dense.bias", "out_proj.weight", "out_proj.bias":
        assert f"classifier.{name}" in message
    headless = edited_copy("bert-classifier", tmp_path, without("classifier"))
    assert "classifier.weight, classifier.bias" in export_error(headless, tmp_path)


def test_a_classifier_does_not_pass_for_a_tagger(tmp_path):
    message = export_error(MODELS / "bert-classifier", tmp_path, "--task", "ner")
    assert "trained for text-classification" in message
    damaged = edited_copy("bert-classifier", tmp_path, without("pooler"))
    assert "pooler.dense.weight" in export_error(damaged, tmp_path)


def test_an_unknown_task(tmp_path):
    assert "fill-mask" in export_error(MODELS / "bert-base", tmp_path, "--task", "sing", status=2)


# ---- Configs


def test_an_unknown_architecture_is_refused_by_name(tmp_path):
    message = export_error(edited_copy("bert-base", tmp_path, model_type="llama"), tmp_path)
    for word in '"llama"', "bert", "distilbert", "roberta", "xlm-roberta", "mpnet":
        assert word in message


@pytest.mark.parametrize(
    "key, value, word",
    [
        ("position_embedding_type", "relative_key", "relative_key"),
        ("is_decoder", True, "is_decoder"),
        ("hidden_act", "mish", "mish"),
        ("pruned_heads", {"0": [1]}, "pruned_heads"),
        ("num_attention_heads", 3, "num_attention_heads"),
        ("num_attention_heads", 0, "num_attention_heads"),
        ("num_hidden_layers", 3, "encoder.layer.2"),
        ("num_hidden_layers", 10**9, "limit"),
        ("layer_norm_eps", "small", "layer_norm_eps"),
        ("pad_token_id", 50, "pad id"),
        ("id2label", {"0": "a", "1": "b", "7": "c"}, "id2label"),
        ("problem_type", "ranking", "ranking"),
    ],
)
def test_a_setting_that_cannot_be_obeyed_is_refused(key, value, word, tmp_path):
    model = edited_copy("roberta-classifier", tmp_path, **{key: value})
    assert word in export_error(model, tmp_path)


@pytest.mark.parametrize("name, limit", [("bert", 48), ("roberta", 48), ("mpnet", 136)])
def test_ids_past_the_position_table(name, limit, tmp_path):
    checkpoint = MODELS / f"{name}-classifier"
    inputs, _ = cases(checkpoint.name)["longest"]
    longer = {key: np.hstack([array, array[:, :1]]) for key, array in inputs.items()}
    np.savez(tmp_path / "long.npz", **longer)
    for model in checkpoint, export(checkpoint, tmp_path / "m.onnx"):
        assert f"limit is {limit}" in sard_error("run", model, tmp_path / "long.npz")


# ---- sentence-transformers


def test_the_older_spelling_of_a_sentence_model(tmp_path):
    """It has flags for pooling, and may keep its transformer in a subfolder."""
    model = tmp_path / "old"
    model.mkdir()
    edited_copy("bert-base", model).rename(model / "0_Transformer")
    (model / "1_Pooling").mkdir()
    flags = {"word_embedding_dimension": 16, "pooling_mode_mean_tokens": True}
    (model / "1_Pooling" / "config.json").write_text(json.dumps(flags))
    limits = {"max_seq_length": 9, "do_lower_case": True}
    (model / "0_Transformer" / "sentence_bert_config.json").write_text(json.dumps(limits))
    listing = [
        {"path": f"{index}_{kind}", "type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(["Transformer", "Pooling", "Normalize"])
    ]
    (model / "modules.json").write_text(json.dumps(listing))
    path = export(model, tmp_path / "m.onnx")
    assert_answers_as("sentence-mean", path)
    assert description(path).items() >= {"sentence_limit": 9, "lower_case": True}.items()


def test_a_module_is_never_skipped(tmp_path):
    model = edited_copy("sentence-dense", tmp_path)
    listing = (model / "modules.json").read_text()
    (model / "modules.json").write_text(listing.replace("layer_norm.LayerNorm", "lstm.LSTM"))
    assert '"LSTM"' in export_error(model, tmp_path)
    (model / "modules.json").write_text(listing)
    edit_json(model / "4_Dense" / "config.json", module_input_name="token_embeddings")
    assert "module_input_name" in export_error(model, tmp_path)
    (model / "2_Dense" / "model.safetensors").unlink()
    assert "Dense" in export_error(model, tmp_path)


# ---- Parts from elsewhere


def test_weights_config_and_tokenizer_from_elsewhere(tmp_path):
    tuned, base = MODELS / "roberta-classifier", MODELS / "roberta-mlm"
    bare = tmp_path / "tuned.safetensors"
    bare.write_bytes((tuned / "model.safetensors").read_bytes())
    assert "--config" in export_error(bare, tmp_path)
    assert_answers_as(tuned.name, base, "--weights", bare)
    assert_answers_as(tuned.name, bare, "--config", base)

    path = export(bare, tmp_path / "m.onnx", "--config", base / "config.json")
    assert "--tokenizer" in sard_error("classify", path, "so good")
    borrowed = sard_json("classify", path, "so good", "--tokenizer", tuned)
    assert_equal(borrowed[0]["score"], sard_json("classify", tuned, "so good")[0]["score"])


def test_an_eight_word_vocabulary(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "some", "other", "words"]
    (tmp_path / "words.txt").write_text("\n".join(words))
    table = "embeddings.word_embeddings.weight"
    model = edited_copy(
        "bert-base", tmp_path, lambda weights: weights | {table: weights[table][:8]}, vocab_size=8
    )
    path = export(model, tmp_path / "m.onnx", "--tokenizer", tmp_path / "words.txt")
    ids = sard_json("tokenize", path, "Some other unknown words")[0]["ids"]
    assert ids == [2, 5, 6, 1, 7, 3]
    ones = np.ones((1, 6), np.int64)
    inputs = {"input_ids": np.array([ids]), "attention_mask": ones, "token_type_ids": 0 * ones}
    expected = run_sard(MODELS / "bert-base", inputs)
    assert_runs_right(path, [(inputs, expected)])
    [vector] = sard_json("embed", path, "Some other unknown words")
    assert_equal(vector, expected["last_hidden_state"][0].mean(axis=0))
    sard("verify", path, "--against", model)
