"""The examples in the README and the docs run, with tiny models under the real ones' names.

tests/full runs them on the real models, and checks what they print.
"""

import re

import numpy as np
import pytest
from support import manual
from support.common import SST2
from support.generating import GENERATORS
from support.models import MODELS, edited_copy

COMMIT = "0" * 40


def stretched(name, folder, table, rows, **config):
    """A copy with a longer table, which has room for the examples' lengths or ids."""

    def edit(weights):
        (key,) = (key for key in weights if key.endswith(table))
        return weights | {key: np.resize(weights[key], (rows, weights[key].shape[1]))}

    parent = MODELS if (MODELS / name).exists() else GENERATORS
    return edited_copy(name, folder, edit, parent, **config)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    words = "word_embeddings.weight"
    stand_ins = {
        SST2: stretched("distilbert-classifier", folder, words, 3000, vocab_size=3000),
        "cross-encoder/ms-marco-MiniLM-L6-v2": MODELS / "bert-reranker",
        "dslim/bert-base-NER": MODELS / "bert-tagger",
        "facebook/bart-large-cnn": GENERATORS / "bart-lm",
        "FacebookAI/roberta-base": MODELS / "roberta-mlm",
        "google-t5/t5-small": GENERATORS / "t5-lm",
        "openai-community/gpt2": stretched("gpt2-lm", folder, "wpe.weight", 128, n_positions=128),
        "sentence-transformers/all-MiniLM-L6-v2": MODELS / "sentence-mean",
    }
    for name, model in stand_ins.items():
        for alias in name, name.split("/")[1]:
            entry = folder / f"models--{alias.replace('/', '--')}"
            for part in "refs", "snapshots":
                (entry / part).mkdir(parents=True)
            (entry / "refs" / "main").write_text(COMMIT)
            (entry / "snapshots" / COMMIT).symlink_to(model)
    return folder


@pytest.fixture
def folder(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    manual.prepare(tmp_path)
    (tmp_path / "pytorch_model.bin").symlink_to(MODELS / "roberta-mlm" / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize("page", manual.WITH_EXAMPLES)
def test_a_pages_examples_succeed(page, folder):
    assert manual.run_commands(page, folder) or "" in manual.programs(page)
    manual.run_program(page, folder)


def test_the_examples_in_c_succeed(folder):
    whole, fragments = manual.c_programs()
    assert re.fullmatch(r"\w+ 0\.\d{4}\n", manual.run_c(whole, folder))
    manual.run_c(fragments, folder)


def test_the_examples_are_found():
    assert {"README", "export", "migrating", "one-file", "python"} <= set(manual.WITH_EXAMPLES)
    assert "NEGATIVE 0.9998" in dict(manual.commands("README")).values()
    assert manual.programs("python").keys() == {"", "ray", "transformers"}
