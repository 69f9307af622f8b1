"""Real models in narrow numbers: size, and error against float32 in ONNX Runtime.

pytest -s shows the figures. tests/c/test_integers.c checks that integer sums are exact, and
bench/precisions.py times.
"""

import functools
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
from support.one_file import engines, padded, search_inputs, text_inputs
from support.quantizing import first_step_inputs, relative_error

FORTUNES = Path("/usr/share/games/fortunes")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
STEPS = 2000
SUBJECTS = ("people", "politics", "science", "literature", "work", "art", "education", "wisdom")


def fortunes(count, shortest=30, longest=200):
    """Alternately from each subject's file, with their lines joined."""
    files = [(FORTUNES / name).read_text().split("\n%\n") for name in SUBJECTS]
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
    assert report["int8_share"] > 0.999
    return source, path


def in_onnxruntime(path):
    session = onnxruntime.InferenceSession(path)
    return lambda inputs: run_onnxruntime(session, inputs)


def encoder_inputs(session, rows):
    ids, mask = padded(rows)
    known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
    return {port.name: known[port.name] for port in session.get_inputs()}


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
    source, path = export_and_quantize(model, folder, "--opset", 12, *flags)
    assert path.stat().st_size <= 0.3 * source.stat().st_size
    onnxruntime.InferenceSession(path)


# A few sentences that the classifier is unsure of make most of its error, so it is measured on all
# that there are.
@pytest.mark.parametrize(
    ("model", "output", "count", "bound"),
    [
        (SST2, "logits", 1298, 0.015),
        (MINILM, "sentence_embedding", 400, 0.027),
        ("dslim/bert-base-NER", "logits", 400, 0.005),
    ],
)
def test_encoder_error(folder, model, output, count, bound):
    source, path = export_and_quantize(model, folder)
    session = onnxruntime.InferenceSession(source)
    runs = {
        "sard": Model(path, threads=0).run,
        "ONNX Runtime": in_onnxruntime(path),
        "int8": Model(source, precision="int8", threads=0).run,
        "int16": Model(source, precision="int16", threads=0).run,
    }

    case = functools.partial(encoder_inputs, session)

    def results(run, rows):
        return np.concatenate([run(case([ids]))[output].ravel() for ids in rows])

    rows = token_ids(source, fortunes(count))
    assert len(rows) == count
    expected = results(lambda inputs: run_onnxruntime(session, inputs), rows)
    errors = {name: relative_error(results(run, rows), expected) for name, run in runs.items()}
    print({name: f"{error:.3%}" for name, error in errors.items()})
    assert errors.pop("int16") < 0.001
    assert max(errors.values()) < bound

    others = {
        "sard": Model(path, threads=3),
        "int8": Model(source, precision="int8", threads=3),
        "int16": Model(source, precision="int16", threads=3),
    }
    for name, other in others.items():
        for ids, result in zip(rows, other.run(case(rows[:8]))[output], strict=False):
            [alone] = runs[name](case([ids]))[output]
            np.testing.assert_array_equal(result[: len(alone)], alone)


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
            T5,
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
    source, path = export_and_quantize(model, folder)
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
        "int8": np.mean(choices(Model(source, precision="int8", threads=0).run) == expected),
    }
    print({name: f"{share:.2%}" for name, share in agreement.items()}, "of", len(expected))
    assert min(agreement.values()) >= bound

    settings, writer = {"num_beams": 1, "max_new_tokens": 12}, Model(path, threads=1)
    together, _ = Model(path, threads=3).generate(texts[:3], **settings)
    assert together == [writer.generate([text], **settings)[0][0] for text in texts[:3]]


def agreement_until_they_part(rows, expected_rows):
    """Up to their first difference two searches have read the same tokens."""
    same = steps = 0
    for row, expected in zip(rows, expected_rows, strict=True):
        equal = [own == other for own, other in zip(row, expected, strict=False)]
        shared = [*equal, False].index(False)
        same, steps = same + shared, steps + shared + (row != expected)
    assert steps >= 400
    return same / steps


@pytest.mark.parametrize(
    ("model", "prefix", "flags", "bound"),
    [
        pytest.param(GPT2, "", [], 0.95, id="gpt2"),
        pytest.param(GPT2, "", ["--text"], 0.95, id="gpt2-text"),
        pytest.param(T5, "translate English to German: ", [], 0.97, id="t5"),
    ],
)
def test_searches(folder, model, prefix, flags, bound):
    source, path = export_and_quantize(model, folder, "--search", *flags)
    assert path.stat().st_size <= 0.3 * source.stat().st_size
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    texts, new_tokens = [prefix + text for text in fortunes(40, 30, 70)], 24

    def write(run):
        if flags:
            return tokenizer(run(text_inputs(texts, new_tokens))[0].tolist())["input_ids"]
        start = 0 if model == T5 else None
        inputs = search_inputs(tokenizer(texts)["input_ids"], 1, new_tokens, start)
        rows = run(inputs)[0][:, 1 if model == T5 else inputs["input_ids"].shape[1] :].tolist()
        end = tokenizer.eos_token_id
        return [row[: [*row, end].index(end) + 1] for row in rows]

    expected = write(next(engines(source, extensions=True, threads=0)))
    agreement = [
        agreement_until_they_part(write(run), expected)
        for run in engines(path, extensions=True, threads=0)
    ]
    print("ONNX Runtime and sard:", [f"{share:.2%}" for share in agreement])
    assert min(agreement) >= bound


def test_an_encoder_that_takes_text(folder):
    """No RoBERTa classifier is at hand, so the head is random."""
    name, checkpoint = "FacebookAI/roberta-base", folder / "checkpoint"
    transformers.set_seed(0)
    transformers.AutoModelForSequenceClassification.from_pretrained(name).save_pretrained(
        checkpoint
    )
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(checkpoint)
    source, path = export_and_quantize(checkpoint, folder, "--text")
    assert path.stat().st_size <= 0.3 * source.stat().st_size
    inputs = text_inputs(fortunes(20))
    [expected] = next(engines(source, extensions=True, threads=0))(inputs)
    for run in engines(path, extensions=True, threads=0):
        assert 0 < relative_error(run(inputs)[0], expected) < 0.03


def quantize_foreign(source, output):
    """sard then measures the result on text that it has not seen."""
    [report] = sard_json("quantize", source, output)
    share, texts = report["bytes"] / report["bytes_before"], output.with_name("texts.txt")
    print(f"\n{source}: {share:.1%} of the size, {report['int8_share']:.1%} in int8")
    assert share <= 0.3
    texts.write_text("\n".join(fortunes(40)))
    print(sard_json("verify", output, "--against", source, "--input", texts)[0]["outputs"])
    return report


@pytest.mark.parametrize(
    ("recipe", "model", "opset"),
    [
        ("optimum", "roberta", 18),
        ("optimum-O2", "minilm", 18),
        ("dynamo", "minilm", 18),
        ("download", "xenova", 11),
    ],
)
def test_other_exporters_encoders(folder, recipe, model, opset):
    source, path = foreign(recipe, model) / "model.onnx", folder / "small.onnx"
    assert quantize_foreign(source, path)["opset"] == opset
    session = onnxruntime.InferenceSession(source)
    cases = [encoder_inputs(session, [ids]) for ids in token_ids(source, fortunes(40))]

    def states(run):
        return np.concatenate([run(case)["last_hidden_state"][0] for case in cases])

    expected = states(lambda case: run_onnxruntime(session, case))
    assert 0 < relative_error(states(in_onnxruntime(path)), expected) < 0.03


@pytest.mark.parametrize(("model", "name"), [("gpt2", "small.onnx"), ("t5", "small")])
def test_other_exporters_generators(folder, model, name):
    quantize_foreign(foreign("optimum", model), folder / name)
    for path in folder.rglob("*.onnx"):
        onnxruntime.InferenceSession(path)
