"""Each task equals its reference on a real model, in each form that the model can take."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.common import ROOT, SST2, sard
from support.environments import python_of
from support.foreign import CACHE, foreign
from support.tasks import assert_same, case_name, run_case

FORTUNES = Path("/usr/share/games/fortunes")
HEADS = {
    "classify": "text-classification",
    "embed": "feature-extraction",
    "rerank": "text-classification",
    "tag": "token-classification",
    "answer": "question-answering",
    "fill": "fill-mask",
}


def fortunes(name, count):
    return [text.strip() for text in (FORTUNES / name).read_text().split("\n%\n")[:count]]


def singles(texts):
    return [[text] for text in texts]


ENGLISH = fortunes("people", 10) + fortunes("politics", 10)
FOREIGN = fortunes("de/zitate", 3) + fortunes("chinese", 2) + ["Café in Zürich 👩‍💻 ", ""]
LONG = " ".join(fortunes("literature", 26))
TEXTS = singles([*ENGLISH, *FOREIGN, LONG])
QUESTIONS = [["Who said this?", text] for text in [*ENGLISH[::2], FOREIGN[0], LONG]]


def masked(mask):
    texts = [re.sub(r"\b[a-z]{4,}\b", mask, text, count=1) for text in [*ENGLISH[::2], LONG]]
    return singles([text for text in texts if mask in text] + [f"The {mask} of {mask} is Paris."])


SENTENCES = "sentence-transformers/"
NER = "dslim/bert-base-NER"
SQUAD = "distilbert/distilbert-base-cased-distilled-squad"
CASES = [
    dict(zip(["command", "model", "flags", "texts"], case, strict=True))
    for case in [
        ("classify", SST2, {"top": 2}, TEXTS),
        ("embed", SENTENCES + "all-MiniLM-L6-v2", {}, TEXTS),
        ("embed", SENTENCES + "all-mpnet-base-v2", {}, TEXTS),
        ("embed", "intfloat/e5-small-v2", {"prompt-text": "query: "}, TEXTS),
        ("embed", SENTENCES + "paraphrase-multilingual-MiniLM-L12-v2", {}, TEXTS),
        ("rerank", "cross-encoder/ms-marco-MiniLM-L6-v2", {"query": "What is a diplomat?"}, TEXTS),
        ("tag", NER, {}, TEXTS),
        ("tag", NER, {"aggregation-strategy": "average"}, TEXTS[10:]),
        ("answer", SQUAD, {"top": 2}, QUESTIONS),
        ("fill", "FacebookAI/roberta-base", {}, masked("<mask>")),
        ("fill", "google-bert/bert-base-cased", {}, masked("[MASK]")),
    ]
]


def answers_from(python, cases):
    script = ROOT / "scripts" / "fixtures" / "pipelines.py"
    answers = subprocess.check_output([python, script], input=json.dumps(cases), text=True)
    return dict(zip(map(case_name, cases), json.loads(answers), strict=True))


@pytest.fixture(scope="module")
def expected():
    older = [case for case in CASES if case["command"] == "answer"]
    current = [case for case in CASES if case["command"] != "answer"]
    return answers_from(sys.executable, current) | answers_from(python_of("optimum"), older)


def optimum_folder(case):
    """What `optimum-cli export onnx` writes, tokenizer and all."""
    folder = CACHE / f"optimum-cli-{case['model'].split('/')[-1]}"
    if not folder.exists():
        command = [python_of("optimum"), "-m", "optimum.commands.optimum_cli", "export", "onnx"]
        unfinished = folder.with_name(folder.name + ".partial")
        flags = ["--model", case["model"], "--task", HEADS[case["command"]]]
        subprocess.run([*command, *flags, unfinished], check=True)
        unfinished.rename(folder)
    return folder


@pytest.mark.parametrize("form", ["checkpoint", "file", "optimum"])
@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_task_equals_its_reference(case, form, expected, tmp_path):
    model = optimum_folder(case) if form == "optimum" else case["model"]
    if form == "file":
        model = tmp_path / "model.onnx"
        sard("export", case["model"], model, "--task", HEADS[case["command"]])
    actual = run_case(case, model)
    if form == "file":
        model.unlink()
    right = expected[case_name(case)]
    if form == "optimum" and case["command"] == "embed":
        # Optimum's folder does not record a sentence model's own, shorter, length limit.
        short = [i for i, (text,) in enumerate(case["texts"]) if len(text.encode()) < 300]
        actual, right = [actual[i] for i in short], [right[i] for i in short]
    assert_same(actual, right)


def test_a_quantized_file_gives_a_text_one_result_in_any_batch():
    """Its activations are scaled by the whole batch, so texts must run one at a time."""
    model = foreign("download", "xenova") / "model_quantized.onnx"
    words = ["embed", model, "--tokenizer", SENTENCES + "all-MiniLM-L6-v2"]
    alone = [sard(*words, text).stdout for text in ENGLISH[:4]]
    assert sard(*words, *ENGLISH[:4]).stdout == "".join(alone)
