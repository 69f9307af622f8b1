"""Real tokenizers, and every setting, against what transformers builds from the same files."""

import functools
import json
import shutil

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from support.common import FIXTURES, SST2, sard, sard_json
from support.tokenizing import (
    AWKWARD_TEXTS,
    assert_same,
    code_point_texts,
    real_lines,
    scrambled_texts,
)
from tokenizers import Tokenizer
from transformers import AutoTokenizer

VOCABULARIES = {
    "google-bert/bert-base-uncased": ["vocab.txt"],
    "google-bert/bert-base-cased": ["vocab.txt"],
    "google-bert/bert-base-multilingual-cased": ["vocab.txt"],
    SST2: ["vocab.txt"],
    "sentence-transformers/all-mpnet-base-v2": ["vocab.txt"],
    "FacebookAI/roberta-base": ["vocab.json", "merges.txt"],
    "openai-community/gpt2": ["vocab.json", "merges.txt"],
    "FacebookAI/xlm-roberta-base": ["sentencepiece.bpe.model"],
    "google-t5/t5-small": ["spiece.model"],
}
SETTINGS_FILES = ["config.json", "tokenizer_config.json", "special_tokens_map.json"]
CORPORA = {
    "real": functools.cache(real_lines),
    "code_points": functools.cache(code_point_texts),
    "awkward": lambda: AWKWARD_TEXTS + scrambled_texts(20_000),
}
TINY = FIXTURES / "tokenizers"
TINY_TEXTS = AWKWARD_TEXTS + scrambled_texts(300) + ["a <new> <NEW>b <image> <extra_id_1> [x]"]


def reference(model):
    tokenizer = AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def copy_files(model, names, folder):
    for name in names:
        try:
            shutil.copy(hf_hub_download(model, name), folder / name)
        except EntryNotFoundError:
            assert name in SETTINGS_FILES


def test_roberta_encodes_a_sentence():
    (row,) = sard_json("tokenize", "roberta-base", "This film is so bad")
    assert row["ids"] == [0, 713, 822, 16, 98, 1099, 2]


@pytest.mark.parametrize("corpus", CORPORA)
@pytest.mark.parametrize("model", [model for model in VOCABULARIES if model != SST2])
def test_as_published(model, corpus, tmp_path):
    assert_same(model, reference(model), CORPORA[corpus](), tmp_path)


@pytest.mark.parametrize("corpus", CORPORA)
@pytest.mark.parametrize("model", VOCABULARIES)
def test_from_vocabulary_files_alone(model, corpus, tmp_path):
    copy_files(model, VOCABULARIES[model] + SETTINGS_FILES, tmp_path)
    assert_same(tmp_path, reference(tmp_path), CORPORA[corpus](), tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "google-t5/t5-small",
        "google/flan-t5-small",
    ],
)
def test_tokenizer_json_alone_is_taken_as_it_is(model, tmp_path):
    copy_files(model, ["tokenizer.json"], tmp_path)
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    assert_same(tmp_path, tokenizer, CORPORA["real"]() + CORPORA["awkward"](), tmp_path)


@pytest.mark.parametrize("has_json", [False, True])
@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("bert", {"do_lower_case": False}),
        ("bert", {"do_lower_case": False, "strip_accents": True}),
        ("bert", {"strip_accents": False, "tokenize_chinese_chars": False}),
        ("bert", {"cls_token": "<new>", "unk_token": "[PAD]", "image_token": "<image>"}),
        ("bert", {"additional_special_tokens": ["<new>", "[x]"]}),
        ("bert", {"split_special_tokens": True}),
        ("bert", {"added_tokens_decoder": {"250": {"content": "<new>", "rstrip": True}}}),
        ("bert", {"tokenizer_class": "MPNetTokenizerFast"}),
        ("mpnet", {"do_lower_case": True}),
        ("roberta", {"add_prefix_space": False, "trim_offsets": False}),
        ("roberta", {"extra_special_tokens": {"image_token": "<image>"}}),
        ("gpt2", {"add_prefix_space": True, "pad_token": "<new>"}),
        ("gpt2", {"add_bos_token": True}),
        ("gpt2", {"add_eos_token": True, "bos_token": None}),
        ("t5", {"extra_ids": 0}),
        ("t5", {"extra_ids": 2, "additional_special_tokens": ["<extra_id_0>", "<extra_id_1>"]}),
        ("xlm-roberta", {"add_prefix_space": False}),
        (
            "xlm-roberta",
            {"mask_token": {"__type": "AddedToken", "content": "<mask>", "lstrip": True}},
        ),
    ],
)
def test_settings_apply_as_in_transformers(family, config, has_json, tmp_path):
    shutil.copytree(TINY / family, tmp_path, dirs_exist_ok=True)
    if has_json:
        (tmp_path / "reference.json").rename(tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert_same(tmp_path, reference(tmp_path), TINY_TEXTS, tmp_path)


@pytest.mark.parametrize("family", sorted(folder.name for folder in TINY.iterdir()))
def test_an_exported_tokenizer_loads_in_both_libraries(family, tmp_path):
    exported = tmp_path / "exported"
    sard("export", FIXTURES / "models" / "xlm-roberta-mlm", exported, "--tokenizer", TINY / family)
    for tokenizer in reference(exported), Tokenizer.from_file(str(exported / "tokenizer.json")):
        assert_same(TINY / family, tokenizer, TINY_TEXTS, tmp_path)
