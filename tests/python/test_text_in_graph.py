"""export --text, the tokenizer and the detokenizer alone, and the operators under them."""

import json
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.common import FIXTURES, assert_equal, sard, sard_error, sard_json
from support.library import SardError
from support.one_file import engines, export, in_onnx_runtime, in_sard, padded, text_inputs
from support.tokenizing import AWKWARD_PIECES, AWKWARD_TEXTS, scrambled_texts
from tokenizers import AddedToken, Tokenizer

TOKENIZERS = FIXTURES / "tokenizers"
# The operators' strings end at a NUL, and U+0085 is no white space to them.
PIECES = [piece for piece in AWKWARD_PIECES if piece not in "\x00\x85"] + ["<3", "<|", "<mas"]
TEXTS = [text.replace("\0", "") for text in AWKWARD_TEXTS] + scrambled_texts(600, PIECES)


def reference(name):
    tokenizer = Tokenizer.from_file(str(TOKENIZERS / name / "reference.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.pre_tokenizer.add_prefix_space = False
    return tokenizer


def assert_tokenizes(path, tokenizer, texts, pad, left):
    for run in engines(path, extensions=True):
        for batch in [texts, texts[:1], texts[2:3]]:
            expected = padded([row.ids for row in tokenizer.encode_batch(batch)], pad, left)
            for actual, wanted in zip(run(text_inputs(batch)), expected, strict=True):
                for text, row, wanted_row in zip(batch, actual, wanted, strict=True):
                    assert row.tolist() == wanted_row.tolist(), ascii(text)


def folder_with(tokenizer, folder, **config):
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>", **config}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def test_gpt2s_tokenizer_alone(tmp_path):
    path = tmp_path / "t.onnx"
    report = sard("export", TOKENIZERS / "gpt2", path, "--task", "tokenizer").stdout
    assert "needs onnxruntime-extensions" in report
    assert "onnxruntime-extensions" in sard("inspect", path).stdout
    onnx.checker.check_model(path)
    tokenizer, texts = reference("gpt2"), [text[:200] for text in TEXTS]
    assert_tokenizes(path, tokenizer, texts, tokenizer.token_to_id("<|endoftext|>"), left=True)


def test_robertas_tokenizer_alone(tmp_path):
    tokenizer = reference("roberta")
    path = export(folder_with(tokenizer, tmp_path), tmp_path / "t.onnx", "--task", "tokenizer")
    assert_tokenizes(path, tokenizer, TEXTS, tokenizer.token_to_id("<pad>"), left=False)


@pytest.mark.parametrize("side", ["left", "right"])
def test_added_tokens_and_sides(side, tmp_path):
    tokenizer = reference("roberta")
    tokenizer.add_tokens([AddedToken("[a.b]", rstrip=True), AddedToken("\u4e2d+", lstrip=True)])
    sides = {"padding_side": side, "truncation_side": side}
    folder = folder_with(tokenizer, tmp_path, model_max_length=12, **sides)
    path = export(folder, tmp_path / "t.onnx", "--task", "tokenizer", "--opset", 12)
    tokenizer.enable_truncation(12, direction=side)
    texts = scrambled_texts(400, [*" \n\u3000a0", "[a.b]", "[axb]", "\u4e2d+", "<mask>", "<"])
    assert_tokenizes(path, tokenizer, texts, tokenizer.token_to_id("<pad>"), side == "left")


@pytest.mark.parametrize("name", ["gpt2", "roberta"])
def test_the_detokenizer_repairs_any_bytes(name, tmp_path):
    path = export(TOKENIZERS / name, tmp_path / "d.onnx", "--task", "detokenizer")
    tokenizer, generator = reference(name), random.Random(0)
    every = range(tokenizer.get_vocab_size() + 5)
    broken = [id for id in every if "\ufffd" in tokenizer.decode([id])]
    rows = [row.ids[:40] for row in tokenizer.encode_batch(TEXTS[:100])]
    rows += [generator.choices(pool, k=30) for pool in [every, broken] for _ in range(200)]
    expected = [tokenizer.decode(row).replace("\0", "\ufffd") for row in rows]
    for run in engines(path, extensions=True):
        assert run({"ids": padded(rows, pad=-1)[0]})[0].tolist() == expected
        assert run({"ids": np.zeros((2, 0), np.int64)})[0].tolist() == ["", ""]


@pytest.mark.parametrize("name", ["models/roberta-classifier", "generators/bart-classifier"])
def test_a_classifier_takes_text(name, tmp_path):
    folder, texts = FIXTURES / name, ["This film is so bad", "", "caf\u00e9 <mask>", "x y " * 200]
    path = export(folder, tmp_path / "m.onnx", "--text")
    limit = json.loads(sard_json("inspect", path)[0]["metadata"]["sard.description"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(limit["position_limit"])
    ids, mask = padded([row.ids for row in tokenizer.encode_batch(texts)], pad=1)
    plain = in_onnx_runtime(export(folder, tmp_path / "plain.onnx"))
    [expected] = plain({"input_ids": ids, "attention_mask": mask})
    for run in engines(path, extensions=True):
        assert_equal(run(text_inputs(texts))[0], expected)
    [output] = sard_json("run", path, f"text={texts[0]}")
    assert_equal(output["values"], expected[0])


def test_tokenizers_that_cannot_be_expressed(tmp_path):
    path = tmp_path / "m.onnx"
    assert "WordPiece" in sard_error("export", FIXTURES / "models/bert-classifier", path, "--text")
    assert "WordPiece" in sard_error("export", TOKENIZERS / "bert", path, "--task", "detokenizer")
    assert "Unigram" in sard_error("export", TOKENIZERS / "t5", path, "--task", "tokenizer")
    assert "a space" in sard_error("export", TOKENIZERS / "roberta", path, "--task", "tokenizer")
    for token, words in [("<s>x", "overlaps"), (AddedToken("zq", single_word=True), "single word")]:
        tokenizer = reference("roberta")
        tokenizer.add_tokens([token])
        folder = folder_with(tokenizer, tmp_path)
        assert words in sard_error("export", folder, path, "--task", "tokenizer")
    assert not path.exists()


# ---- The operators, beyond what exports ask of them


def one_node(op_type, input_type, output_types, constants=(), **attributes):
    strings = [np.array([text], dtype=object) for text in constants]
    weights = [numpy_helper.from_array(array, f"c{i}") for i, array in enumerate(strings)]
    outputs = [helper.make_tensor_value_info(f"y{i}", t, None) for i, t in enumerate(output_types)]
    names = ["x", *(weight.name for weight in weights)], [output.name for output in outputs]
    node = helper.make_node(op_type, *names, domain="ai.onnx.contrib", **attributes)
    inputs = [helper.make_tensor_value_info("x", input_type, None)]
    graph = helper.make_graph([node], "g", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.contrib", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def assert_as_in_onnx_runtime(model, x):
    expected, actual = (run({"x": x}) for run in engines(model, extensions=True))
    assert [array.tolist() for array in actual] == [array.tolist() for array in expected]


def replacer(pattern, rewrite, **attributes):
    strings = TensorProto.STRING
    return one_node("StringRegexReplace", strings, [strings], [pattern, rewrite], **attributes)


@pytest.mark.parametrize("replaces_all", [0, 1])
@pytest.mark.parametrize(
    ("pattern", "rewrite"), [("a*", "-"), ("(a)|(b)", r"\2\\\0"), ("b$", ""), (r"\pL\b", "<\\0>")]
)
def test_regex_replace(pattern, rewrite, replaces_all):
    texts = np.array([["", "baaac\u00e9a"], ["ab\n", "a b ab"]], dtype=object)
    assert_as_in_onnx_runtime(replacer(pattern, rewrite, global_replace=replaces_all), texts)


@pytest.mark.parametrize(
    ("pattern", "rewrite", "words"),
    [("(", "", "parenthesis"), ("a", r"\1", "no group"), ("(a|aa)+$", "", "limit")],
)
def test_regex_replace_refuses(pattern, rewrite, words):
    with pytest.raises(SardError, match=words):
        in_sard(replacer(pattern, rewrite))({"x": np.array(["a" * 100 + "b"], dtype=object)})


@pytest.mark.parametrize("padding", [-1, 5])
def test_gpt2_tokenizer(padding):
    vocabulary = json.loads((TOKENIZERS / "gpt2" / "vocab.json").read_text())
    vocabulary["zqzq"] = len(vocabulary)  # no merge leads to it
    merges = (TOKENIZERS / "gpt2" / "merges.txt").read_text()
    files = {"vocab": json.dumps(vocabulary), "merges": merges, "padding_length": padding}
    model = one_node("GPT2Tokenizer", TensorProto.STRING, [TensorProto.INT64] * 2, **files)
    texts = np.array([["zqzq zqzq", ""], ["a <|endoftext|> b", TEXTS[5]]], dtype=object)
    assert_as_in_onnx_runtime(model, texts)


@pytest.mark.parametrize("skips", [0, 1])
def test_bpe_decoder(skips):
    tables = {"id_vocab": "a\n\u0120b\nab", "byte_decoder": "97\t97\n98\t98\n288\t32\n"}
    tables |= {"added_tokens": "4\t<x>\n", "all_special_ids": "2\n4", "unk_token": "?"}
    types = TensorProto.INT64, [TensorProto.STRING]
    model = one_node("BpeDecoder", *types, **tables, skip_special_tokens=skips)
    assert_as_in_onnx_runtime(model, np.array([[0, 1, 2, 3, 4, 9, 1]]))
