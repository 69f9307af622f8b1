"""Real GPT-2, BART and T5 models against transformers' generate(), and their folders in Optimum."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from support.common import BUILD, ROOT, assert_equal, sard, sard_json
from support.environments import python_of
from support.foreign import foreign
from support.generating import (
    GENERATORS,
    WRITERS,
    assert_logits_equal,
    assert_steps_equal,
    generated,
)
from support.models import export, run_onnxruntime, session_of

GPT2 = "openai-community/gpt2"
ARTICLE = (
    "The city council voted on Tuesday to rebuild the old stone bridge across the river, which was "
    "closed last spring after floods weakened two of its arches. The work will cost twelve million "
    "dollars and take two years. Shop owners on the east bank said that the closure had halved "
    "their trade, and asked for a ferry in the meantime. The mayor promised an answer by March."
)
TASKS = ["translate English to German: The house is wonderful.", f"summarize: {ARTICLE}"]
# The prompts, and the name of Optimum's export where that is tested too.
REAL = {
    GPT2: (["The best hotel in town", "日本語の", "Once upon a time, in a land far away,"], "gpt2"),
    "google-t5/t5-small": (TASKS, "t5"),
    "google/flan-t5-small": (TASKS, None),
    "facebook/bart-base": (["The chief says there is no <mask> in Syria", "Good day."], "bart"),
    "facebook/bart-large-cnn": ([ARTICLE], None),
}


@pytest.fixture
def scratch(tmp_path):
    """For exports, which are too large to leave behind."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def load(name):
    has_encoder = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name).eval(), transformers.AutoTokenizer.from_pretrained(name)


def continuation(model, tokenizer, prompt, **settings):
    inputs = tokenizer(prompt, return_tensors="pt")
    start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    ids = model.generate(**inputs, **settings)[0, start:].tolist()
    return {"text": tokenizer.decode(ids, skip_special_tokens=True), "ids": ids}


@torch.no_grad()
def two_steps(model, tokenizer):
    """A padded batch, and one more token for each row. The answers come from one pass, uncached."""
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts, after_encoder = (
        ["A rather longer text pads the other.", "Why?"],
        model.config.is_encoder_decoder,
    )
    side = "right" if after_encoder else "left"
    inputs = dict(tokenizer(texts, padding=True, padding_side=side, return_tensors="pt"))
    if after_encoder:
        own = {"decoder_input_ids": torch.tensor([[0, 100, 200], [0, 300, 400]])}
    else:
        positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        own = {"input_ids": inputs["input_ids"], "position_ids": positions}
    logits = model(**inputs | own, use_cache=False).logits.numpy()
    steps = []
    for part in slice(None, -1), slice(-1, None):
        step = inputs | {name: tensor[:, part] for name, tensor in own.items()}
        if not after_encoder:
            step["attention_mask"] = step["attention_mask"][:, : part.stop]
        steps.append(({name: step[name].numpy() for name in step}, {"logits": logits[:, part]}))
    return steps


def weight_bytes(module):
    return sum(4 * parameter.numel() for parameter in module.parameters())


PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_bytes(*args):
    """Through a small process, since a child's peak starts from its parent's."""
    return int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, BUILD / "sard", *args]))


@pytest.mark.parametrize("name", REAL)
def test_a_real_model(name, scratch):
    (model, tokenizer), (prompts, optimum_name) = load(name), REAL[name]
    expected = [continuation(model, tokenizer, prompt) for prompt in prompts]
    path = scratch / "m.onnx"
    sard("export", name, path)
    assert path.stat().st_size <= 1.02 * weight_bytes(model)
    assert_steps_equal(path, two_steps(model, tokenizer))
    sources = [name, path]
    for source in sources:
        assert peak_bytes("generate", source, *prompts) <= 1.2 * weight_bytes(model)
    if optimum_name:
        sources.append(foreign("optimum", optimum_name))
        sard("verify", sources[-1], "--against", name)
    for source in sources:
        assert sard_json("generate", source, *prompts) == expected, source
    if model.generation_config.num_beams in (None, 1):
        expected = [continuation(model, tokenizer, prompt, num_beams=4) for prompt in prompts]
        assert sard_json("generate", name, *prompts, "--num-beams", 4) == expected


def test_a_real_folder(scratch):
    name = "google-t5/t5-small"
    model, tokenizer = load(name)
    sard("export", name, scratch)
    for file, part in ("encoder_model", model.encoder), ("decoder_model_merged", model.decoder):
        assert (scratch / f"{file}.onnx").stat().st_size <= 1.02 * weight_bytes(part)
    assert_steps_equal(scratch, two_steps(model, tokenizer))
    assert sard_json("generate", scratch, TASKS[0]) == [continuation(model, tokenizer, TASKS[0])]


IN_OPTIMUM = """
import json, sys
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM
from transformers import AutoTokenizer

for folder, prompts, settings in json.load(sys.stdin):
    kind = ORTModelForCausalLM if folder.endswith("gpt2-lm") else ORTModelForSeq2SeqLM
    model = kind.from_pretrained(folder)
    tokenizer, rows = AutoTokenizer.from_pretrained(folder), []
    for prompt in prompts:
        inputs = tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
        start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        rows.append(model.generate(**inputs, **settings)[0, start:].tolist())
    print(json.dumps(rows))
"""


def test_optimum_generates_from_our_folders(tmp_path):
    jobs, expected = [], []
    for name in WRITERS:
        sard("export", GENERATORS / name, tmp_path / name)
        answers = generated(name)
        for case in answers["cases"][:2]:  # greedy, and three beams
            jobs.append([str(tmp_path / name), answers["prompts"], case["settings"]])
            expected.append(case["ids"])
    command = [python_of("optimum"), "-c", IN_OPTIMUM]
    output = subprocess.check_output(command, input=json.dumps(jobs), text=True)
    assert [json.loads(line) for line in output.splitlines()] == expected


@pytest.mark.parametrize("saved_as", ["pytorch", "keras"])
def test_gpt2_at_opset_12(saved_as, scratch):
    model, tokenizer = load(GPT2)
    folder = scratch / "checkpoint"
    if saved_as == "keras":
        model.save_pretrained(scratch)
        script = ROOT / "scripts" / "fixtures" / "keras_weights.py"
        job = f"GPT2LMHeadModel,{scratch},{folder}"
        subprocess.run([python_of("tensorflow"), script, job], check=True)
    else:
        model.config.save_pretrained(folder)
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    steps = two_steps(model, tokenizer)
    assert_steps_equal(export(folder, scratch / "m.onnx", "--opset", 12), steps)

    path = export(folder, scratch / "m.onnx", "--opset", 12, "--inputs", "input_ids")
    inputs, expected = ({name: side[name][:1] for name in side} for side in steps[0])
    logits = run_onnxruntime(session_of(path), {"input_ids": inputs["input_ids"]})["logits"]
    assert_logits_equal(logits, expected["logits"], inputs)


def test_bart_classifies_pairs(tmp_path):
    name = "facebook/bart-large-mnli"
    pairs = [
        {"text": "I have a problem with my phone.", "text_pair": "This is about technology."},
        {"text": "It rained all day.", "text_pair": "It was dry."},
    ]
    (tmp_path / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    flags = "--input", tmp_path / "pairs.jsonl", "--column", "text", "--column", "text_pair"
    expected = transformers.pipeline("text-classification", name)(pairs)
    for answer, wanted in zip(sard_json("classify", name, *flags), expected, strict=True):
        assert answer["label"] == wanted["label"]
        assert_equal(answer["score"], wanted["score"])
