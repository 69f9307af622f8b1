"""Real checkpoints, exported, against transformers and sentence-transformers themselves."""

import json
import subprocess

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from support.common import SST2, assert_equal, sard, sard_json
from support.environments import python_of
from support.models import (
    MODELS,
    assert_outputs_equal,
    assert_runs_right,
    cases,
    edited_copy,
    export,
    ports,
    run_onnxruntime,
    run_sard,
    session_of,
)

ROBERTA = "FacebookAI/roberta-base"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "This film is so bad",
    "Anna moved from Zürich to São Paulo in 2019, and has never once looked back.",
    "Why?",
]
LONG_TEXT = " ".join(f"Sentence number {number} follows the last one." for number in range(22))


@pytest.fixture
def path(tmp_path):
    """For an export, which is too large to leave behind."""
    yield tmp_path / "model.onnx"
    for file in tmp_path.rglob("*"):
        if file.is_file():
            file.unlink()


def batches(tokenizer, names, long=True):
    """One text, padding on the right, on the left and inside, and one long text."""

    def encode(texts, **options):
        encoded = tokenizer(
            texts, padding=True, return_tensors="np", return_token_type_ids=True, **options
        )
        return {name: encoded[name].astype(np.int64) for name in names}

    holed = encode(TEXTS[:2])
    holed["attention_mask"][1, 3:6] = 0
    found = [encode(TEXTS[:1]), encode(TEXTS), encode(TEXTS, padding_side="left"), holed]
    return found + [encode([LONG_TEXT])] if long else found


def answers(run, inputs):
    with torch.no_grad():
        outputs = run({name: torch.from_numpy(array) for name, array in inputs.items()})
    return inputs, {name: tensor.numpy() for name, tensor in outputs.items()}


@pytest.mark.parametrize(
    "name, kind, flags",
    [
        (SST2, "AutoModelForSequenceClassification", []),
        (SST2, "AutoModelForSequenceClassification", ["--opset", 23]),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "AutoModelForSequenceClassification", []),
        ("dslim/bert-base-NER", "AutoModelForTokenClassification", []),
        ("distilbert/distilbert-base-cased-distilled-squad", "AutoModelForQuestionAnswering", []),
        ("google-bert/bert-base-cased", "AutoModel", ["--task", "default", "--opset", 12]),
        ("google-bert/bert-base-cased", "AutoModelForMaskedLM", []),
        (ROBERTA, "AutoModelForMaskedLM", ["--opset", 14]),
        ("FacebookAI/xlm-roberta-base", "AutoModelForMaskedLM", ["--external-data"]),
    ],
)
def test_a_real_model_equals_transformers(name, kind, flags, path):
    export(name, path, *flags)
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = batches(tokenizer, ports(path)[0], long="MaskedLM" not in kind)
    assert_runs_right(path, [answers(lambda given: model(**given), batch) for batch in inputs])
    weights = sum(4 * parameter.numel() for parameter in model.parameters())
    tokenizer_size = len(tokenizer.backend_tokenizer.to_str().encode())
    assert sum(f.stat().st_size for f in path.parent.iterdir()) < 1.01 * weights + tokenizer_size


@pytest.mark.parametrize(
    "name",
    [
        MINILM,
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ],
)
def test_a_real_sentence_model(name, path):
    export(name, path)
    model = SentenceTransformer(name).eval()

    def run(inputs):
        features = model(inputs)
        return {
            "last_hidden_state": features["token_embeddings"],
            "sentence_embedding": features["sentence_embedding"],
        }

    assert_runs_right(path, [answers(run, b) for b in batches(model.tokenizer, ports(path)[0])])


def test_berts_axes_at_opset_12(path):
    export("google-bert/bert-base-cased", path, "--task", "feature-extraction", "--opset", 12)
    axes = ["batch_size", "sequence_length"]
    assert ports(path) == [
        dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], axes),
        {"last_hidden_state": [*axes, 768], "pooler_output": ["batch_size", 768]},
    ]


def test_a_bare_pytorch_file_with_one_renamed_input(path):
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(ROBERTA, num_labels=3)
    for parameter in model.eval().classifier.parameters():
        parameter.data.normal_(0, 0.1)
    weights = path.parent / "pytorch_model.bin"
    torch.save(model.state_dict(), weights)
    renames = ["input_ids=input", "logits=output", "sequence_length=sentence_length"]
    flags = [word for rename in renames for word in ("--rename", rename)]
    export(weights, path, "--config", ROBERTA, "--inputs", "input_ids", *flags)
    assert ports(path) == [
        {"input": ["batch_size", "sentence_length"]},
        {"output": ["batch_size", 3]},
    ]

    session = session_of(path)
    for ids in [[0, 713, 822, 16, 98, 1099, 2]], [[0, 713, 16, 2], [0, 98, 1099, 2]]:
        expected = model(torch.tensor(ids)).logits.detach().numpy()
        actual = run_onnxruntime(session, {"input": np.array(ids)})["output"]
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)
    assert sard_json("tokenize", path, TEXTS[0])[0]["ids"] == [0, 713, 822, 16, 98, 1099, 2]


def test_weights_past_2_gb_become_external_data(path):
    table = "embeddings.word_embeddings.weight"

    def enlarge(weights):
        return weights | {table: np.pad(weights[table], [(0, 2**25), (0, 0)])}

    export(edited_copy("bert-base", path.parent, enlarge), path)
    assert path.with_suffix(".onnx_data").stat().st_size > 2**31
    inputs, expected = cases("bert-base")["mixed"]
    assert_outputs_equal(run_onnxruntime(session_of(path), inputs), expected)
    assert_outputs_equal(run_sard(path, inputs), expected)


def test_another_exporters_repository_by_name():
    theirs = np.array(sard_json("embed", "Xenova/all-MiniLM-L6-v2", *TEXTS))
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)  # it lists no Normalize module
    assert_equal(theirs, SentenceTransformer(MINILM).encode(TEXTS))
    sard("verify", "Xenova/all-MiniLM-L6-v2", "--against", MINILM)


# ---- Folders

LOAD_FOLDERS = """
import json, sys
import optimum.onnxruntime, sentence_transformers, transformers

results = []
for kind, folder, texts in json.load(sys.stdin):
    if kind == "SentenceTransformer":
        model = sentence_transformers.SentenceTransformer(folder, backend="onnx")
        results.append({"sentence_embedding": model.encode(texts).tolist()})
        continue
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(texts, padding=True, return_tensors="np")
    outputs = getattr(optimum.onnxruntime, kind).from_pretrained(folder)(**inputs)
    results.append({name: array.tolist() for name, array in (dict(inputs) | outputs).items()})
print(json.dumps(results))
"""


def test_optimum_and_sentence_transformers_load_our_folders(path):
    jobs = [
        ("ORTModelForSequenceClassification", SST2),
        ("ORTModelForSequenceClassification", MODELS / "xlm-roberta-classifier"),
        ("ORTModelForTokenClassification", MODELS / "bert-tagger"),
        ("ORTModelForQuestionAnswering", MODELS / "mpnet-qa"),
        ("ORTModelForMaskedLM", MODELS / "roberta-mlm"),
        ("ORTModelForFeatureExtraction", MODELS / "distilbert-base"),
        ("SentenceTransformer", MINILM),
        ("SentenceTransformer", MODELS / "sentence-mean"),
    ]
    texts = [TEXTS[0], TEXTS[2]]
    requests = [(kind, str(path.parent / str(i)), texts) for i, (kind, _) in enumerate(jobs)]
    for (_, model), (_, folder, _) in zip(jobs, requests, strict=True):
        sard("export", model, folder)
    printed = subprocess.check_output(
        [python_of("optimum"), "-c", LOAD_FOLDERS], input=json.dumps(requests), text=True
    )

    for (kind, name), result in zip(jobs, json.loads(printed.splitlines()[-1]), strict=True):
        if kind == "SentenceTransformer":
            assert_equal(result["sentence_embedding"], SentenceTransformer(str(name)).encode(texts))
            continue
        auto = kind.replace("ORT", "Auto").removesuffix("ForFeatureExtraction")
        model = getattr(transformers, auto).from_pretrained(name).eval()
        inputs = transformers.AutoTokenizer.from_pretrained(name)(
            texts, padding=True, return_tensors="pt"
        )
        assert result["input_ids"] == inputs["input_ids"].tolist()
        for output, expected in model(**inputs).items():
            assert_equal(result[output], expected.detach())


def test_a_folder_keeps_the_modules_for_this_release_too(tmp_path):
    """With the weights put back, the folder is the sentence model that it was made from."""
    source = MODELS / "sentence-dense"
    sard("export", source, tmp_path)
    (tmp_path / "model.safetensors").write_bytes((source / "model.safetensors").read_bytes())
    expected = SentenceTransformer(str(source)).encode(TEXTS)
    assert_equal(SentenceTransformer(str(tmp_path)).encode(TEXTS), expected)
    inputs, outputs = cases(source.name)["mixed"]
    assert_outputs_equal(run_sard(tmp_path, inputs), outputs)
