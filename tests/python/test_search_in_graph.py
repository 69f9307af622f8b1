"""export --search, against what transformers generated with the tiny models."""

import json
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.common import sard, sard_error, sard_json
from support.generating import GENERATORS, WRITERS, generated, setting_flags
from support.one_file import (
    engines,
    export,
    in_onnx_runtime,
    in_sard,
    padded,
    search_inputs,
    text_inputs,
)

INPUTS = {"num_beams", "max_length", "max_new_tokens"}  # the settings that a file leaves open


def settings_of(name, case):
    return json.loads((GENERATORS / name / "generation_config.json").read_text()) | case["settings"]


def new_token_count(settings, prompt):
    if settings.get("max_new_tokens") or not settings.get("max_length"):
        return settings.get("max_new_tokens") or 20
    return settings["max_length"] - (1 if "decoder_start_token_id" in settings else len(prompt))


def assert_case(run, name, case):
    """Prompts that may write equally many tokens go in one batch."""
    settings, batches = settings_of(name, case), defaultdict(list)
    start = settings.get("decoder_start_token_id")
    end = np.ravel(settings["eos_token_id"] or 0)[0]
    pad = settings.get("pad_token_id", end)
    if settings["num_beams"] > 1:
        pad = pad or end  # as in transformers
    for prompt, ids in zip(generated(name)["prompt_ids"], case["ids"], strict=True):
        batches[new_token_count(settings, prompt)].append((prompt, ids))
    for count, batch in batches.items():
        prompts, answers = zip(*batch, strict=True)
        inputs = search_inputs(prompts, settings["num_beams"], count, start)
        before = inputs["input_ids"] if start is None else np.full((len(prompts), 1), start)
        expected = np.hstack([before, padded(answers, pad)[0]])
        assert run(inputs)[0].tolist() == expected.tolist(), case["settings"]


@pytest.mark.parametrize("name", WRITERS)
def test_the_whole_grid(name, tmp_path):
    by_file = defaultdict(list)
    for case in generated(name)["cases"]:
        fixed = {key: value for key, value in case["settings"].items() if key not in INPUTS}
        by_file[json.dumps(fixed)].append(case)
    for fixed, cases in by_file.items():
        flags = ["--search", "--opset", 14, "--threads", 1]
        path = export(GENERATORS / name, tmp_path / "m.onnx", *flags, **json.loads(fixed))
        for run in engines(path):
            for case in cases:
                assert_case(run, name, case)
        for case in cases:
            flags = ["--threads", 1, *setting_flags(case["settings"])]
            rows = sard_json("generate", path, *generated(name)["prompts"], *flags)
            assert [row["ids"] for row in rows] == case["ids"]
            assert [row["text"] for row in rows] == case["texts"]


def plain_cases(name):
    return [case for case in generated(name)["cases"] if set(case["settings"]) <= INPUTS]


@pytest.mark.parametrize("opset", [17, 18, 23])
@pytest.mark.parametrize("name", WRITERS[:3])
def test_later_opsets_and_running_node_by_node(name, opset, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx", "--search", "--opset", opset)
    onnx.checker.check_model(path, full_check=True)
    for run in [*engines(path), in_sard(path, rewrites=False)]:
        for case in plain_cases(name):
            assert_case(run, name, case)


def test_the_interface(tmp_path):
    path = export(GENERATORS / "bart-lm", tmp_path / "m.onnx", "--search")
    [about] = sard_json("inspect", path)
    assert [(port["name"], len(port["shape"])) for port in about["inputs"] + about["outputs"]] == [
        ("input_ids", 2),
        ("attention_mask", 2),
        ("num_beams", 0),
        ("max_length", 0),
        ("decoder_start_token_id", 0),
        ("output_ids", 2),
    ]
    assert about["needs"] is None
    assert about["metadata"]["sard.format"] == "2"


def test_a_search_without_beams_is_refused_by_name(tmp_path):
    path = export(GENERATORS / "gpt2-lm", tmp_path / "m.onnx", "--search")
    inputs = ["input_ids=[[1, 2]]", "attention_mask=[[1, 1]]", "max_length=5"]
    for beams in 0, -1:
        said = sard_error("run", path, *inputs, f"num_beams={beams}")
        assert said == f"sard: num_beams is {beams}, and must be at least 1"


@pytest.mark.parametrize("name", WRITERS)
def test_the_plan_keeps_every_cache_in_place(name, tmp_path):
    [about] = sard_json("inspect", export(GENERATORS / name, tmp_path / "m.onnx", "--search"))
    assert about["fused"]["SelectSequences"] == (2 if name == "flan-lm" else 4)  # two a layer
    assert "Softmax" not in about["unfused"]


@pytest.mark.parametrize("name", WRITERS[:3])
def test_more_beams_than_tokens(name, tmp_path):
    flags = ["Paris is", "a", "--num-beams", 400, "--max-new-tokens", 4]
    path = export(GENERATORS / name, tmp_path / "m.onnx", "--search")
    assert sard_json("generate", path, *flags) == sard_json("generate", GENERATORS / name, *flags)


def test_an_edited_constant_acts_in_both_runtimes(tmp_path):
    path = export(GENERATORS / "gpt2-lm", tmp_path / "m.onnx", "--search", repetition_penalty=1.25)
    inputs = search_inputs(generated("gpt2-lm")["prompt_ids"], 3, 12)
    [before] = in_sard(path)(inputs)
    model = onnx.load(path)
    body = next(node for node in model.graph.node if node.op_type == "Loop").attribute[0].g
    for constant in body.initializer:
        if not constant.dims and numpy_helper.to_array(constant) == 1.25:
            constant.CopyFrom(numpy_helper.from_array(np.array(0.5, np.float32), constant.name))
    onnx.save(model, edited := tmp_path / "edited.onnx")
    [expected] = in_onnx_runtime(edited)(inputs)
    assert in_sard(edited)(inputs)[0].tolist() == expected.tolist() != before.tolist()
    flags = ["--num-beams", 3, "--max-new-tokens", 12]
    rows = sard_json("generate", edited, *generated("gpt2-lm")["prompts"], *flags)
    new_ids = expected[:, inputs["input_ids"].shape[1] :]
    assert padded([row["ids"] for row in rows], pad=2)[0].tolist() == new_ids.tolist()
    assert "differs" in sard_error("verify", edited, "--against", GENERATORS / "gpt2-lm")


@pytest.mark.parametrize("name", WRITERS[:2])
def test_text_in_and_text_out(name, tmp_path):
    prompts = generated(name)["prompts"]
    for case in generated(name)["cases"][:12]:
        path = export(
            GENERATORS / name, tmp_path / "m.onnx", "--search", "--text", **case["settings"]
        )
        count = case["settings"]["max_new_tokens"]
        texts = [text.replace("\0", "\ufffd") for text in case["texts"]]
        for run in engines(path, extensions=True):
            assert run(text_inputs(prompts, count))[0].tolist() == texts
            assert run(text_inputs(prompts[:1], count))[0].tolist() == texts[:1]
        rows = sard_json("generate", path, *prompts)
        assert [row["ids"] for row in rows] == case["ids"]
        assert [row["text"] for row in rows] == texts


@pytest.mark.parametrize("name", WRITERS[:2])
def test_empty_and_long_texts_go_as_in_generate(name, tmp_path):
    path = export(GENERATORS / name, tmp_path / "m.onnx", "--search", "--text")
    long = ["x y z " * 100] if name == "bart-lm" else []
    for texts in [[""], ["", "Paris is", *long]]:
        rows = sard_json("generate", GENERATORS / name, *texts, "--max-new-tokens", 6)
        for run in engines(path, extensions=True):
            assert run(text_inputs(texts, 6))[0].tolist() == [row["text"] for row in rows]
            assert run(text_inputs(texts, 0))[0].tolist() == [""] * len(texts)


def test_generate_refuses_what_the_file_has_fixed(tmp_path):
    path = export(GENERATORS / "gpt2-lm", tmp_path / "m.onnx", "--search", "--length-penalty", 2)
    sard("generate", path, "a", "--length-penalty", 2, "--num-beams", 2)
    assert "length_penalty was fixed" in sard_error("generate", path, "a", "--length-penalty", 1)
    assert "do_sample was fixed" in sard_error("generate", path, "a", "--do-sample")
    assert "limit" in sard_error("generate", path, "a", "--max-new-tokens", 5000)
    export(GENERATORS / "gpt2-lm", path, "--search", "--text")
    assert "num_beams was fixed" in sard_error("generate", path, "a", "--num-beams", 2)


@pytest.mark.parametrize("flags", [[], ["--text"]])
def test_other_commands_keep_the_search(flags, tmp_path):
    model = GENERATORS / "bart-lm"
    path = export(model, tmp_path / "m.onnx", "--search", "--num-beams", 2, *flags)
    expected = sard_json("generate", model, "Paris is", "--num-beams", 2)
    sard("verify", path, "--against", model)
    sard("optimize", path, tmp_path / "small.onnx")
    renaming = "num_tokens=n" if flags else "num_beams=k"
    export(path, tmp_path / "again.onnx", "--external-data", "--rename", renaming)
    for name in ["small.onnx", "again.onnx"]:
        assert sard_json("generate", tmp_path / name, "Paris is") == expected


@pytest.mark.parametrize(
    ("name", "flags", "status", "words"),
    [
        ("gpt2-lm", ["--search", "--set", "do_sample=true"], 1, "cannot sample"),
        ("gpt2-lm", ["--search", "--opset", 13], 2, "opset 14"),
        ("gpt2-lm", ["--search", "--inputs", "input_ids"], 2, "cannot be chosen"),
        ("gpt2-lm", ["--num-beams", 2], 2, "--search"),
        ("gpt2-lm", ["--text"], 2, "--search"),
        ("t5-lm", ["--search", "--text"], 1, "Unigram"),
        ("bart-classifier", ["--search"], 1, "generates text"),
    ],
)
def test_refusals_leave_no_file(name, flags, status, words, tmp_path):
    assert words in sard_error(
        "export", GENERATORS / name, tmp_path / "m.onnx", *flags, status=status
    )
    assert not list(tmp_path.iterdir())
