"""The Python package beside PyTorch: models in memory, verify, and pipelines on real models."""

import json
import subprocess

import numpy as np
import pytest
import sard
import sentence_transformers
import torch
import transformers
from support.common import FIXTURES, ROOT, SST2, assert_equal
from support.environments import python_of
from support.package import replay
from support.tasks import assert_same

TEXT = "Ada Lovelace wrote the first program in London."
GREEDY = {"do_sample": False, "max_new_tokens": 12}
CALLS = [
    {"task": task, "model": model, "defaults": {}, "lazy": False}
    | {"arguments": arguments, "keywords": keywords}
    for task, model, arguments, keywords in [
        ("sentiment-analysis", SST2, [[TEXT, "So bad"]], {"top_k": None}),
        ("ner", "dslim/bert-base-NER", [TEXT], {}),
        ("text-generation", "openai-community/gpt2", [TEXT], GREEDY),
        # These two take their prefix, beams and lengths from the config.
        ("translation_en_to_de", "google-t5/t5-small", [TEXT], {}),
        ("summarization", "google-t5/t5-small", [[TEXT * 3]], {"max_new_tokens": 40}),
    ]
]


def in_memory(name):
    config = transformers.AutoConfig.from_pretrained(name)
    return getattr(transformers, config.architectures[0]).from_pretrained(name)


def test_pipelines_return_what_those_of_transformers_do():
    command = [python_of("optimum"), ROOT / "scripts" / "fixtures" / "python_calls.py", "-"]
    for call in json.loads(subprocess.check_output(command, input=json.dumps(CALLS), text=True)):
        assert_same(replay(call, call["model"]), call["expected"])


@pytest.mark.parametrize(
    "name",
    [
        *(f"models/bert-{head}" for head in ["base", "classifier", "choice", "qa", "bfloat16"]),
        "models/roberta-mlm",
        "models/mpnet-tagger",
        *(f"generators/{name}-lm" for name in ["gpt2", "bart", "t5"]),
        "generators/bart-classifier",
        "generators/t5-base",
    ],
)
def test_a_model_is_exported_as_it_is_in_memory_and_verified_against_it(name, tmp_path):
    model = in_memory(FIXTURES / name)
    torch.manual_seed(0)
    with torch.no_grad():
        for weights in model.parameters():
            weights += 0.05 * torch.randn_like(weights)
    task = "feature-extraction" if name.endswith("-base") else None
    sard.export(model, tmp_path / "tuned.onnx", task=task)
    model.train()
    report = sard.verify(tmp_path / "tuned.onnx", against=model)
    assert "in PyTorch" in str(report) and model.training
    sard.export(FIXTURES / name, tmp_path / "saved.onnx", task=task)
    with pytest.raises(sard.MismatchError):
        sard.verify(tmp_path / "saved.onnx", against=model)


def test_a_real_model_in_memory(tmp_path):
    model, path = in_memory(SST2), tmp_path / "sst2.onnx"
    sard.export(model, path, rename={"logits": "output"})
    assert sard.verify(path, against=model, texts=[TEXT, "So bad"])["outputs"]
    expected = transformers.pipeline("text-classification", model, tokenizer=SST2)(TEXT)
    assert_same(sard.pipeline(model=path)(TEXT), expected)
    sard.quantize(path)
    assert "in PyTorch" in str(sard.verify(tmp_path / "sst2-quantized.onnx", against=model))


def test_a_sentence_model_in_memory(tmp_path):
    model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    assert_equal(sard.pipeline("feature-extraction", model)([TEXT]), model.encode([TEXT]))
    sard.export(model, tmp_path / "minilm.onnx")
    report = sard.verify(tmp_path / "minilm.onnx", against=model)
    assert len(report["outputs"]) == 2


def test_a_model_that_was_never_saved_takes_a_tokenizer_in_memory(tmp_path):
    folder = FIXTURES / "models" / "bert-classifier"
    config = transformers.AutoConfig.from_pretrained(folder)
    config.name_or_path = ""
    model = transformers.BertForSequenceClassification(config)
    sard.export(model, tmp_path / "bare.onnx")
    assert sard.verify(tmp_path / "bare.onnx", against=model)["outputs"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    theirs = transformers.pipeline("text-classification", model.eval(), tokenizer=tokenizer)
    assert_same(
        sard.pipeline("text-classification", model, tokenizer=tokenizer)(TEXT), theirs(TEXT)
    )


def test_any_module_is_verified_on_given_inputs(tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Tanh())
    path, inputs = tmp_path / "module.onnx", {"x": np.ones((2, 4), np.float32)}
    torch.onnx.export(module.eval(), (torch.ones(2, 4),), path, input_names=["x"])
    assert sard.verify(path, against=module, inputs=inputs)["outputs"]
    with pytest.raises(sard.MismatchError):
        sard.verify(path, against=module[:1], inputs=inputs)
    with pytest.raises(sard.ArgumentError, match="needs its inputs"):
        sard.verify(path, against=module)
