"""The graphs of GPT-2, BART and T5 against transformers' answers, and their export."""

import json
import shutil

import numpy as np
import onnx
import pytest
from support.common import assert_equal, sard, sard_error, sard_json
from support.generating import (
    GENERATORS,
    WRITERS,
    assert_logits_equal,
    assert_steps_equal,
    stored_bytes,
)
from support.library import Model
from support.models import (
    OPSETS,
    assert_outputs_equal,
    assert_runs_right,
    cases,
    edited_copy,
    export,
    ports,
    read_weights,
    run_onnxruntime,
    run_sard,
    session_of,
)

GPT2, BART, T5 = (GENERATORS / name for name in WRITERS[:3])
PAIR = ["decoder_model_merged.onnx", "encoder_model.onnx"]


def steps(name):
    found = cases(name, GENERATORS)
    return [found["first"], found["later"]]


def edited(name, folder, edit_weights=None, **config):
    return edited_copy(name, folder, edit_weights, GENERATORS, **config)


def graph_files(folder):
    return sorted(path.name for path in folder.glob("*.onnx*"))


# ---- Step graphs


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("name", WRITERS)
def test_step_graphs_at_every_opset(name, opset, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx", "--opset", opset)
    assert_steps_equal(path, steps(name))
    assert_steps_equal(path, steps(name), Model(path).run)


@pytest.mark.parametrize("name", [*WRITERS, "gpt2-odd", "bart-odd"])
def test_a_checkpoint_and_the_config_values_that_change_sums(name, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx")
    assert_steps_equal(path, steps(name))
    assert_steps_equal(path, steps(name), Model(GENERATORS / name).run)


@pytest.mark.parametrize(
    "name, key, value",
    [
        ("gpt2-odd", "scale_attn_by_inverse_layer_idx", False),
        ("gpt2-lm", "layer_norm_epsilon", 1e-5),
        ("bart-odd", "scale_embedding", False),
        ("t5-lm", "relative_attention_max_distance", 128),
        ("flan-lm", "scale_decoder_outputs", True),
    ],
)
def test_the_fixtures_notice_a_config_value(name, key, value, tmp_path):
    path = export(edited(name, tmp_path, **{key: value}), tmp_path / "m.onnx")
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_steps_equal(path, steps(name))


def test_the_older_spelling_of_an_untied_t5(tmp_path):
    keys = dict.fromkeys(["scale_decoder_outputs", "dense_act_fn", "is_gated_act"])
    model = edited("flan-lm", tmp_path, tie_word_embeddings=False, **keys)
    assert_steps_equal(export(model, tmp_path / "m.onnx"), steps("flan-lm"))


@pytest.mark.parametrize("names", [["input_ids"], ["input_ids", "attention_mask"]])
def test_gpt2_without_a_cache(names, tmp_path):
    path = export(GPT2, tmp_path / "m.onnx", "--inputs", ",".join(names), "--opset", 12)
    assert list(map(list, ports(path))) == [names, ["logits"]]
    inputs, expected = cases("gpt2-lm", GENERATORS)["plain"]
    outputs = run_onnxruntime(session_of(path), {name: inputs[name] for name in names})
    assert_logits_equal(outputs["logits"], expected["logits"], inputs)
    sard("verify", path, "--against", GPT2)


def test_a_cache_needs_its_mask(tmp_path):
    names = [name for name in ports(export(GPT2, tmp_path / "m.onnx"))[0] if "mask" not in name]
    flags = "--inputs", ",".join(names)
    assert "attention_mask" in sard_error("export", GPT2, tmp_path / "n.onnx", *flags, status=2)


def test_only_axes_can_be_renamed(tmp_path):
    path = export(GPT2, tmp_path / "m.onnx", "--rename", "batch_size=N")
    assert ports(path)[0]["input_ids"][0] == "N"
    assert sard_json("generate", path, "a") == sard_json("generate", GPT2, "a")
    message = sard_error("export", GPT2, path, "--rename", "input_ids=ids", status=2)
    assert "input_ids" in message


# ---- Weights


@pytest.mark.parametrize(
    "name, holders",
    [
        ("gpt2-lm", ["lm_head"]),
        ("gpt2-lm", ["wte", "lm_head"]),
        ("bart-lm", ["model.encoder.embed_tokens"]),
        ("bart-lm", ["model.decoder.embed_tokens"]),
        ("bart-lm", ["model.shared", "model.encoder.embed_tokens", "lm_head"]),
        ("t5-lm", ["lm_head"]),
        ("t5-lm", ["shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head"]),
    ],
)
def test_a_tied_table_under_any_name_is_stored_once(name, holders, tmp_path):
    def respell(weights):
        table = weights.pop(next(key for key in weights if "shared" in key or "wte" in key))
        return weights | {f"{holder}.weight": table for holder in holders}

    path = export(edited(name, tmp_path, respell), tmp_path / "m.onnx")
    assert_steps_equal(path, steps(name))
    distinct = read_weights(GENERATORS / name / "model.safetensors").values()
    assert stored_bytes(path) <= 1.02 * sum(array.nbytes for array in distinct)


@pytest.mark.parametrize("name", WRITERS[:3])
def test_keras_weights(name, tmp_path):
    model = edited(name, tmp_path)
    (model / "model.safetensors").unlink()
    shutil.move(model / "keras" / "tf_model.h5", model)
    assert_steps_equal(export(model, tmp_path / "m.onnx", "--opset", 12), steps(name))


# ---- Folders


@pytest.mark.parametrize("opset", [12, 17, 23])
@pytest.mark.parametrize("name", WRITERS[1:])
def test_a_folder_keeps_the_encoder_apart(name, opset, tmp_path):
    sard("export", GENERATORS / name, tmp_path / "out", "--opset", opset)
    assert graph_files(tmp_path / "out") == PAIR
    for file in PAIR:
        onnx.checker.check_model(tmp_path / "out" / file, full_check=True)
    assert_steps_equal(tmp_path / "out", steps(name))
    settings = [
        folder / "generation_config.json" for folder in (tmp_path / "out", GENERATORS / name)
    ]
    assert json.loads(settings[0].read_text()) == json.loads(settings[1].read_text())


def test_a_folder_keeps_nothing_of_an_earlier_export(tmp_path):
    folder = tmp_path / "out"
    [report] = sard_json("export", BART, folder, "--external-data")
    assert graph_files(folder) == sorted(PAIR + [f"{name}_data" for name in PAIR])
    assert report["bytes"] == sum(path.stat().st_size for path in folder.glob("*.onnx*"))
    assert sard_json("generate", folder, "a") == sard_json("generate", BART, "a")
    for model, files in (T5, PAIR), (GPT2, ["model.onnx"]), (BART, PAIR):
        sard("export", model, folder)
        assert graph_files(folder) == files
        assert sard_json("generate", folder, "a") == sard_json("generate", model, "a")
    sard("export", GENERATORS / "bart-classifier", folder)
    assert not (folder / "generation_config.json").exists()


def test_a_failed_check_leaves_neither_file(tmp_path):
    for folder in tmp_path, tmp_path / "new":
        sard("export", T5, folder, "--rtol", 0, "--atol", 0, status=1)
        assert not list(tmp_path.iterdir())


def test_a_decoder_is_never_parted_from_its_encoder(tmp_path):
    folder = tmp_path / "out"
    sard("export", T5, folder)
    for command in "export", "optimize":
        for output in tmp_path / "m.onnx", "-":
            assert "encoder" in sard_error(command, folder, output)
    assert "folder" in sard_error("generate", folder / PAIR[0], "a")
    (folder / PAIR[0]).rename(folder / "decoder_model.onnx")
    assert PAIR[0] in sard_error("generate", folder, "a")


# ---- Checks


@pytest.mark.parametrize("name", WRITERS)
def test_verify_takes_steps_between_any_two_forms(name, tmp_path):
    source, folder = GENERATORS / name, tmp_path / "out"
    sard("export", source, folder)
    path = export(source, tmp_path / "m.onnx")
    (tmp_path / "texts").write_text("".join(f"{'word ' * count}\n" for count in range(60)))
    for model, reference in (path, source), (folder, source), (path, folder):
        [report] = sard_json("verify", model, "--against", reference, "--input", tmp_path / "texts")
        assert report["passed"] and "60 texts" in report["inputs"]


@pytest.mark.parametrize("name", WRITERS[:2])
def test_verify_notices_a_fault_that_only_a_past_shows(name, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx")
    model = onnx.load(path)
    own = [
        port.name for port in model.graph.output if "key" in port.name and "enc" not in port.name
    ]
    swapped = {own[0]: own[1], own[1]: own[0]}
    for node in model.graph.node:
        node.input[:] = [swapped.get(value, value) for value in node.input]
        node.output[:] = [swapped.get(value, value) for value in node.output]
    onnx.save(model, path)
    [report] = sard_json("verify", path, "--against", GENERATORS / name, status=1)
    assert [bool(output["problem"]) for output in report["outputs"]] == [False, True]


# ---- The heads that write no text

READERS = [
    f"{family}-{head}" for family in ("gpt2", "bart", "t5") for head in ("base", "classifier")
]


@pytest.mark.parametrize("opset", [12, 17, 23])
@pytest.mark.parametrize("name", [*READERS, "t5-encoder"])
def test_bare_models_and_classifiers(name, opset, tmp_path):
    flags = [] if "classifier" in name else ["--task", "feature-extraction"]
    examples = cases(name, GENERATORS).values()
    assert_runs_right(
        export(GENERATORS / name, tmp_path / "m.onnx", "--opset", opset, *flags), examples
    )
    for inputs, expected in examples:
        assert_outputs_equal(run_sard(GENERATORS / name, inputs, *flags), expected)


TEXTS = ["This film is so bad", "a", "The quick brown fox"]


def solo_outputs(path, text):
    """In ONNX Runtime. A decoder reads the text shifted right, after BART's start token."""
    ids = np.array([sard_json("tokenize", path, text)[0]["ids"]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    if "decoder_input_ids" in ports(path)[0]:
        inputs["decoder_input_ids"] = np.hstack([[[2]], ids[:, :-1]])
    return run_onnxruntime(session_of(path), inputs)


@pytest.mark.parametrize("name", READERS[1::2])
def test_classify(name, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx")
    for model in GENERATORS / name, path:
        for text, answer in zip(TEXTS, sard_json("classify", model, *TEXTS), strict=True):
            shares = np.exp(solo_outputs(path, text)["logits"][0])
            assert answer["label"] == ["negative", "neutral", "positive"][shares.argmax()]
            assert_equal(answer["score"], shares.max() / shares.sum())


@pytest.mark.parametrize("name", ["gpt2-lm", "bart-base", "t5-lm", "t5-encoder"])
def test_embed_pools_what_sentence_transformers_pools(name, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx", "--task", "feature-extraction")
    states = "encoder_last_hidden_state" if name == "t5-lm" else "last_hidden_state"
    expected = [solo_outputs(path, text)[states][0].mean(axis=0) for text in TEXTS]
    assert_equal(sard_json("embed", GENERATORS / name, *TEXTS), expected)
