"""Real models in narrow numbers: size, and error against float32 in ONNX Runtime.

pytest -s shows the figures.
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import transformers
from support.common import ROOT, SST2, sard, sard_json
from support.environments import python_of
from support.foreign import foreign
from support.library import Model
from support.models import run_onnxruntime
from support.quantizing import first_step_inputs, relative_error

FORTUNES = Path("/usr/share/games/fortunes")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "openai-community/gpt2"
STEPS = 2000


def fortunes(count, shortest=30, longest=200):
    """Alternately from four files, with their lines joined."""
    names = ["people", "politics", "science", "literature"]
    files = [(FORTUNES / name).read_text().split("\n%\n") for name in names]
    texts = [" ".join(text.split()) for group in zip(*files, strict=False) for text in group]
    return [text for text in texts if shortest <= len(text) <= longest][:count]


def token_ids(model, texts):
    return [row["ids"] for row in sard_json("tokenize", model, stdin="\n".join(texts))]


@pytest.fixture
def folder(tmp_path):
    """For exports, which are too large to leave behind."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def export_and_quantize(model, folder, *flags):
    source, path = folder / "model.onnx", folder / "model-quantized.onnx"
    sard("export", model, source, *flags)
    [report] = sard_json("quantize", source)
    share = path.stat().st_size / source.stat().st_size
    print(f"\n{model}: {share:.1%} of the size, {report['int8_share']:.1%} in int8")
    return source, path, share


def in_onnxruntime(path):
    session = onnxruntime.InferenceSession(path)
    return lambda inputs: run_onnxruntime(session, inputs)


def save_as_keras(name, folder):
    [architecture] = transformers.AutoConfig.from_pretrained(name).architectures
    getattr(transformers, architecture).from_pretrained(name).save_pretrained(folder / "source")
    job = f"{architecture},{folder / 'source'},{folder / 'keras'}"
    script = ROOT / "scripts" / "fixtures" / "keras_weights.py"
    subprocess.run([python_of("tensorflow"), script, job], check=True)
    return folder / "keras"


@pytest.mark.parametrize("saved_as", ["safetensors", "keras"])
@pytest.mark.parametrize("model", ["google-bert/bert-base-cased", GPT2, "FacebookAI/roberta-base"])
def test_size(folder, model, saved_as):
    flags = []
    if saved_as == "keras":
        flags = ["--tokenizer", model]
        model = save_as_keras(model, folder)
    assert export_and_quantize(model, folder, "--opset", 12, *flags)[2] <= 0.3


@pytest.mark.parametrize(
    ("model", "output", "bound"),
    [
        (SST2, "logits", 0.015),
        (MINILM, "sentence_embedding", 0.027),
        ("dslim/bert-base-NER", "logits", 0.005),
    ],
)
def test_encoder_error(folder, model, output, bound):
    source, path, _ = export_and_quantize(model, folder)
    session = onnxruntime.InferenceSession(source)
    rows = [np.array([ids]) for ids in token_ids(source, fortunes(100))]
    known = [
        {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0} for ids in rows
    ]
    cases = [{port.name: case[port.name] for port in session.get_inputs()} for case in known]

    def results(run):
        return np.concatenate([run(case)[output].ravel() for case in cases])

    expected = results(lambda case: run_onnxruntime(session, case))
    errors = {
        "sard": relative_error(results(Model(path, threads=0).run), expected),
        "ONNX Runtime": relative_error(results(in_onnxruntime(path)), expected),
    }
    for name in "int8", "int16":
        errors[name] = relative_error(
            results(Model(source, precision=name, threads=0).run), expected
        )
    print({name: f"{error:.3%}" for name, error in errors.items()})
    assert errors.pop("int16") < 0.001
    assert max(errors.values()) < bound


def float_sequences(source, texts, start):
    """(tokens to read, source, how many of the last positions count), until there are STEPS."""
    writer, steps = Model(source, threads=0), 0
    for first in range(0, len(texts), 16):
        batch = texts[first : first + 16]
        written, _ = writer.generate(batch, num_beams=1, max_new_tokens=64)
        for prompt, new in zip(token_ids(source, batch), written, strict=True):
            if start is None:
                yield prompt + new[:-1], None, len(new)
            else:
                yield [start, *new[:-1]], prompt, len(new)
            steps += len(new)
            if steps >= STEPS:
                return


@pytest.mark.parametrize(
    ("model", "texts", "start", "bound"),
    [
        pytest.param(GPT2, fortunes(200), None, 0.95, id="gpt2"),
        pytest.param(
            "google-t5/t5-small",
            [f"translate English to German: {text}" for text in fortunes(200)],
            0,
            0.97,
            id="t5",
        ),
        pytest.param(
            "google/flan-t5-small",
            [f"Translate to French: {text}" for text in fortunes(200)],
            0,
            0.97,
            id="flan",
        ),
        pytest.param("facebook/bart-large-cnn", fortunes(200, 300, 700), 2, 0.97, id="bart"),
    ],
)
def test_next_token_agreement(folder, model, texts, start, bound):
    source, path, _ = export_and_quantize(model, folder)
    sequences = list(float_sequences(source, texts, start))
    session = onnxruntime.InferenceSession(source)
    cases = [(first_step_inputs(session, tokens, ids), count) for tokens, ids, count in sequences]

    def choices(run):
        return np.concatenate([run(case)["logits"][0, -count:].argmax(-1) for case, count in cases])

    expected = choices(lambda case: run_onnxruntime(session, case))
    session = None
    assert len(expected) >= STEPS
    agreement = {
        "sard": np.mean(choices(Model(path, threads=0).run) == expected),
        "ONNX Runtime": np.mean(choices(in_onnxruntime(path)) == expected),
    }
    print({name: f"{share:.2%}" for name, share in agreement.items()}, "of", len(expected))
    assert min(agreement.values()) >= bound


@pytest.mark.parametrize(
    ("recipe", "model"),
    [
        ("optimum", "roberta"),
        ("optimum-O2", "minilm"),
        ("dynamo", "minilm"),
        ("optimum", "gpt2"),
        ("optimum", "t5"),
    ],
)
def test_other_exporters(folder, recipe, model):
    output = folder / ("small" if model == "t5" else "small.onnx")
    [report] = sard_json("quantize", foreign(recipe, model), output)
    print(
        f"\n{recipe} {model}: {report['bytes'] / report['bytes_before']:.1%}",
        report["check"]["outputs"],
    )
    assert report["bytes"] <= 0.3 * report["bytes_before"]
    for path in folder.rglob("*.onnx"):
        onnxruntime.InferenceSession(path)
