"""Real models with the search or the tokenizer inside the file, against transformers."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from support.common import assert_equal, sard_json
from support.one_file import engines, export, search_inputs, text_inputs
from support.tokenizing import AWKWARD_TEXTS, real_lines

GPT2, BART = "openai-community/gpt2", "facebook/bart-base"
THREADS = 2
ARTICLES = [
    "The city council voted on Tuesday to rebuild the old stone bridge, which was closed last "
    "spring after floods weakened two of its arches. The work will cost twelve million dollars and "
    "take two years. Shop owners said that the closure had halved their trade, and asked for a "
    "ferry in the meantime. The mayor promised an answer by March.",
    "Divers have found the wreck of a wooden cargo ship in the northern lake, forty metres down. "
    "Cold water has kept its masts upright since it sank in a storm in 1881. The museum that paid "
    "for the search says that it will film the ship and leave it where it lies.",
    "A late frost has destroyed a third of the valley's apricot crop, growers said on Monday. Many "
    "had lit candles between the rows for three nights. Prices are expected to double by July, and "
    "the growers' union has asked the government for loans. Cherries, which flower later, were "
    "spared. It is the second bad year in a row, after hail struck the same orchards last summer.",
]


@pytest.fixture
def path(tmp_path):
    """For an export, which is too large to leave behind."""
    yield tmp_path / "m.onnx"
    shutil.rmtree(tmp_path)


def assert_searches_alike(name, texts, path, *flags, **settings):
    """Returns the model."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model.generation_config.update(**settings)
    config = model.generation_config
    expected = model.generate(**tokenizer(texts, padding=True, return_tensors="pt")).tolist()
    export(name, path, "--search", *flags, **settings)
    sizes = config.num_beams, config.max_length - 1, config.decoder_start_token_id
    inputs = search_inputs(tokenizer(texts)["input_ids"], *sizes)
    for run in engines(path, threads=THREADS):
        assert run(inputs)[0].tolist() == expected
    return model


def test_bart_base_at_opset_14(path):
    plain = {"no_repeat_ngram_size": 0, "forced_bos_token_id": None, "min_length": 0}
    texts = ["My friends are cool but they eat too many carbs."]
    model = assert_searches_alike(
        BART, texts, path, "--opset", 14, num_beams=4, max_length=5, **plain
    )
    assert path.stat().st_size <= 1.02 * sum(4 * weight.numel() for weight in model.parameters())


def test_bart_large_cnn_with_its_own_defaults(path):
    assert_searches_alike("facebook/bart-large-cnn", ARTICLES, path)


@pytest.mark.parametrize("beams", [1, 4])
def test_t5_on_a_mixed_batch(beams, path):
    texts = [
        "translate English to German: The house is wonderful.",
        f"summarize: {ARTICLES[1]}",
        "cola sentence: He go home.",
        "translate English to French: Good night.",
    ]
    assert_searches_alike("google-t5/t5-small", texts, path, num_beams=beams, max_length=30)


def continuations(model, tokenizer, texts, new_tokens):
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    ids = model.generate(**inputs, max_new_tokens=new_tokens)
    return tokenizer.batch_decode(ids[:, start:], skip_special_tokens=True)


def assert_writes_alike(name, model, tokenizer, cases, path):
    """Returns the texts of each case, which is a batch and a number of tokens."""
    expected = [continuations(model.eval(), tokenizer, *case) for case in cases]
    export(name, path, "--search", "--text")
    for run in engines(path, extensions=True, threads=THREADS):
        assert [run(text_inputs(*case))[0].tolist() for case in cases] == expected
    rows = sard_json("generate", path, *cases[0][0], "--max-new-tokens", cases[0][1])
    assert [row["text"] for row in rows] == expected[0]
    return expected


def test_gpt2_from_text_to_text(path):
    model = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    two = ["best hotel in bay area", "here is an example of gpt2 model"]
    foreign = ["Привет, как дела? Я", "日本語の文章を書く", "Ça coûte 5 € 😀😀"]
    cases = [(two, 10), (two[:1], 10), (two + foreign, 10), (foreign, 1), (foreign, 3)]
    expected = assert_writes_alike(GPT2, model, tokenizer, cases, path)
    assert any(text.endswith("\ufffd") for texts in expected for text in texts)  # a cut character


def test_bart_from_text_to_text(path):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(BART)
    cases = [(["The chief says there is no <mask> in Syria", "Café au lait <3"], 16)]
    assert_writes_alike(BART, model, transformers.AutoTokenizer.from_pretrained(BART), cases, path)


def test_a_roberta_classifier_takes_text(path):
    name, folder = "FacebookAI/roberta-base", path.parent / "checkpoint"
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    texts = ["This film is so <mask>", "Très bien <3", " ".join(ARTICLES * 3)]
    with torch.no_grad():
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        expected = model(**inputs).logits.numpy()
    assert inputs["input_ids"].shape[1] == 512
    for run in engines(export(folder, path, "--text"), extensions=True, threads=THREADS):
        assert_equal(run(text_inputs(texts))[0], expected)


@pytest.mark.parametrize("name", [GPT2, "FacebookAI/roberta-base", BART])
def test_the_tokenizer_and_the_detokenizer_alone(name, path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if not tokenizer.pad_token:
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    tokenizer.model_max_length = min(tokenizer.model_max_length, 1024)  # BART's names no limit
    lines = [line for line in real_lines(3000) if "\x85" not in line]
    for texts in [lines, [text.replace("\0", "") for text in AWKWARD_TEXTS]]:
        expected = tokenizer(texts, padding=True, truncation=True, return_tensors="np")
        for run in engines(export(name, path, "--task", "tokenizer"), extensions=True):
            ids, mask = run(text_inputs(texts))
            np.testing.assert_array_equal(ids, expected["input_ids"])
            np.testing.assert_array_equal(mask, expected["attention_mask"])
        cut = expected["input_ids"][:300, :-3]
        decoded = tokenizer.batch_decode(cut, skip_special_tokens=True)
        for run in engines(export(name, path, "--task", "detokenizer"), extensions=True):
            assert run({"ids": cut})[0].tolist() == decoded
