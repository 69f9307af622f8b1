"""sard.pipeline and sard.Tokenizer, against the answers of transformers and its relatives."""

import gzip
import json

import numpy as np
import pytest
import sard
import tokenizers
from support.common import FIXTURES, assert_equal
from support.generating import GENERATORS, generated
from support.models import MODELS
from support.package import replay
from support.tasks import assert_same, case_name

CALLS, CASES = (
    json.loads(gzip.decompress((FIXTURES / f"{name}.json.gz").read_bytes()))
    for name in ("python_calls", "tasks")
)
CLASSIFIER, EMBEDDER, WRITER = (
    MODELS / "bert-classifier",
    MODELS / "sentence-mean",
    GENERATORS / "gpt2-lm",
)
LONG = "the fox " * 40


def cases_of(command):
    return [pytest.param(case, id=case_name(case)) for case in CASES if case["command"] == command]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call["task"] + "-")
def test_a_call_returns_what_transformers_returns(call):
    assert_same(replay(call, FIXTURES / call["model"]), call["expected"])


@pytest.mark.parametrize("case", cases_of("embed"))
def test_embeddings_are_one_array(case):
    options = {"prompt_name": case["flags"].get("prompt"), "truncation": True}
    options["prompt"] = case["flags"].get("prompt-text")
    embed = sard.pipeline("feature-extraction", MODELS / case["model"], **options)
    texts = [text for (text,) in case["texts"]]
    vectors = embed(texts)
    assert vectors.dtype == np.float32 and vectors.flags.writeable
    assert_equal(vectors, case["expected"])
    assert_equal(embed(np.array(texts), batch_size=2), case["expected"])
    assert_equal(embed(texts[0]), case["expected"][0])
    assert embed([]).shape == (0, vectors.shape[1])


def test_one_text_is_embedded_as_in_a_list():
    embed = sard.pipeline("feature-extraction", MODELS / "sentence-dense")
    vector = embed("so bad")
    assert np.array_equal(vector, embed(["so bad"])[0])
    assert_equal(embed("so bad", normalize_embeddings=True), vector / np.linalg.norm(vector))
    with pytest.warns(sard.TruncationWarning):
        embed(LONG)


@pytest.mark.parametrize("case", cases_of("rerank"))
def test_ranking_is_a_cross_encoder(case):
    rank = sard.pipeline("text-ranking", MODELS / case["model"], truncation=True)
    query, documents = case["flags"]["query"], [text for (text,) in case["texts"]]
    expected = [{"corpus_id": row["index"], "score": row["score"]} for row in case["expected"]]
    assert_same(rank(query, documents, top_k=case["flags"].get("top")), expected)
    scores = rank([(query, document) for document in documents])
    assert_equal(scores[[row["corpus_id"] for row in expected]], [row["score"] for row in expected])


@pytest.mark.parametrize(
    "name, task", [("gpt2-lm", "text-generation"), ("t5-lm", "text2text-generation")]
)
def test_a_stream_adds_up_to_the_text(name, task):
    answers = generated(name)
    greedy = {"max_new_tokens": 14, "num_beams": 1}
    case = next(case for case in answers["cases"] if case["settings"] == greedy)
    write = sard.pipeline(task, GENERATORS / name, do_sample=False, **greedy)
    streams = [list(write.stream(prompt)) for prompt in answers["prompts"]]
    assert ["".join(pieces) for pieces in streams] == case["texts"]
    assert max(map(len, streams)) > 1


def test_a_stream_raises_what_the_call_would():
    with pytest.raises(sard.Error, match="bad_words_ids"):
        list(sard.pipeline("text-generation", WRITER).stream("a", bad_words_ids=[[3]]))


def test_generation_with_no_length_fills_the_room_that_each_prompt_leaves():
    write = sard.pipeline("text-generation", WRITER, do_sample=False, eos_token_id=None)
    prompts = ["a", "the quick brown fox"]
    rooms = [48 - len(write.tokenizer.encode(prompt)) for prompt in prompts]
    alone = [write(p, max_new_tokens=room) for p, room in zip(prompts, rooms, strict=True)]
    assert write(prompts) == alone


def test_a_seed_repeats_its_samples():
    write = sard.pipeline("text-generation", WRITER, max_new_tokens=12, temperature=3.0)
    first, second = write("a", seed=1, num_return_sequences=2)
    assert first != second
    assert write("a", seed=1) == [first]


def test_a_data_set_that_can_only_be_indexed_is_a_collection():
    class DataSet:
        def __getitem__(self, index):
            return ["so bad", "the fox"][index]

    classify = sard.pipeline("text-classification", CLASSIFIER)
    assert classify(DataSet()) == classify(["so bad", "the fox"])


def test_the_task_defaults_to_the_models_own():
    assert sard.pipeline(model=CLASSIFIER).task == "text-classification"


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_a_precision_changes_the_arithmetic_a_little(precision):
    exact, narrow = (
        sard.pipeline("feature-extraction", EMBEDDER, precision=each)("Anna lives in Berlin.")
        for each in ("float32", precision)
    )
    assert 0 < np.linalg.norm(narrow - exact) < 0.03 * np.linalg.norm(exact)


def test_a_long_text_is_cut_with_a_warning_or_refused():
    classify = sard.pipeline("text-classification", CLASSIFIER)
    with pytest.warns(sard.TruncationWarning):
        assert classify(LONG) == classify(LONG, truncation=True)
    with pytest.raises(sard.InvalidError, match="longer than"):
        classify(LONG, truncation=False)


def test_an_error_says_which_text_caused_it():
    fill = sard.pipeline("fill-mask", MODELS / "bert-mlm", batch_size=2)
    with pytest.raises(ValueError, match="MASK") as caught:
        fill(["a [MASK]"] * 3 + ["none here"])
    assert caught.value.index == 3


@pytest.mark.parametrize(
    "inputs, options, error, words",
    [
        (None, {}, TypeError, "takes texts"),
        (["a", None], {}, TypeError, "item 1 is a NoneType"),
        ("\ud800", {}, UnicodeEncodeError, "surrogates"),
        ({"words": "a"}, {}, sard.ArgumentError, "text_pair"),
        ("a", {"top": 2}, TypeError, "it takes batch_size, top_k"),
        ("a", {"top_k": 0}, sard.ArgumentError, "at least 1"),
        ("a", {"function_to_apply": "tanh"}, sard.ArgumentError, "tanh"),
    ],
)
def test_a_wrong_call_is_named(inputs, options, error, words):
    with pytest.raises(error, match=words):
        sard.pipeline("text-classification", CLASSIFIER)(inputs, **options)


@pytest.mark.parametrize(
    "task, model, options, error, words",
    [
        ("image-classification", CLASSIFIER, {}, NotImplementedError, "there are feature-"),
        ("ner", None, {}, ValueError, "name a model"),
        ("ner", MODELS / "absent", {}, FileNotFoundError, "absent"),
        (None, CLASSIFIER, {"device": 0}, NotImplementedError, "CPU"),
        (None, CLASSIFIER, {"precision": "int4"}, ValueError, "int4"),
        ("summarization", WRITER, {}, NotImplementedError, "text-generation"),
    ],
)
def test_a_wrong_pipeline_is_named(task, model, options, error, words):
    with pytest.raises(error, match=words) as caught:
        sard.pipeline(task, model, **options)
    assert isinstance(caught.value, sard.Error)


@pytest.mark.parametrize("name", ["bert-base", "roberta-base", "xlm-roberta-mlm"])
def test_tokens_and_decoding_are_those_of_tokenizers(name):
    theirs = tokenizers.Tokenizer.from_file(str(MODELS / name / "tokenizer.json"))
    ours, text = sard.Tokenizer(MODELS / name), "Anna lives in the city."
    encoding = theirs.encode(text)
    assert len(ours) == theirs.get_vocab_size()
    assert ours.encode(text) == ours.convert_tokens_to_ids(encoding.tokens) == encoding.ids
    assert ours.tokenize(text, add_special_tokens=True) == encoding.tokens
    for skip in False, True:
        assert ours.batch_decode([np.array(encoding.ids)], skip) == [
            theirs.decode(encoding.ids, skip)
        ]


def test_a_tokenizer_without_a_padding_token_can_be_given_one():
    tokenizer = sard.Tokenizer(WRITER)
    with pytest.raises(sard.ArgumentError, match="no padding token"):
        tokenizer(["a", "a b"], padding=True)
    tokenizer.pad_token_id, tokenizer.padding_side = tokenizer.eos_token_id, "left"
    ids = tokenizer.encode("a")
    padded = tokenizer("a", padding="max_length", max_length=len(ids) + 2)
    assert padded == {"input_ids": [2, 2, *ids], "attention_mask": [0, 0] + [1] * len(ids)}
