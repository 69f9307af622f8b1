"""`sard tokenize` against the tokenizers library, on tiny vocabularies."""

import itertools
import json
import random
import shutil

import pytest
from support.common import FIXTURES, SST2, sard_error, sard_json
from support.tokenizing import AWKWARD_PIECES, AWKWARD_TEXTS, assert_same, scrambled_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers
from tokenizers import processors as post_processors
from tokenizers.models import BPE

TINY = FIXTURES / "tokenizers"
FAMILIES = sorted(folder.name for folder in TINY.iterdir())
TEXTS = AWKWARD_TEXTS + scrambled_texts(1500)


def reference(family):
    return Tokenizer.from_file(str(TINY / family / "reference.json"))


def assert_file_is_obeyed(tokenizer, texts, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_same(folder, tokenizer, texts, folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_vocabulary_files(family, tmp_path):
    assert_same(TINY / family, reference(family), TEXTS, tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_tokenizer_json(family, tmp_path):
    assert_file_is_obeyed(reference(family), TEXTS, tmp_path)


@pytest.mark.parametrize("family", ["bert", "roberta", "t5"])
def test_pairs_are_cut_longest_first(family, tmp_path):
    tokenizer = reference(family)
    tokenizer.enable_truncation(11)
    pairs = [("a " * first, "b " * second) for first in range(12) for second in range(12)]
    assert_same(TINY / family, tokenizer, pairs, tmp_path, "--max-length", 11)


def test_padding_and_truncation_in_the_file_do_not_apply(tmp_path):
    tokenizer = reference("bert")
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=64)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same(tmp_path, reference("bert"), AWKWARD_TEXTS, tmp_path)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_added_tokens_with_every_flag(family, tmp_path):
    tokenizer = reference(family)
    names = ("single_word", "lstrip", "rstrip", "normalized")
    settings = itertools.product([False, True], repeat=len(names))
    tokens = [
        AddedToken(f"Tok\u00e9{index}", **dict(zip(names, flags, strict=True)))
        for index, flags in enumerate(settings)
    ]
    tokenizer.add_tokens([*tokens, "two words"])
    contents = [token.content for token in tokens]
    pieces = [*contents, *map(str.upper, contents), "two words", *" " * 20, *AWKWARD_PIECES]
    assert_file_is_obeyed(tokenizer, scrambled_texts(2000, pieces), tmp_path)


@pytest.mark.parametrize("options", list(itertools.product([False, True], repeat=4)))
def test_bert_normalizer_options(options, tmp_path):
    tokenizer = reference("bert")
    tokenizer.normalizer = normalizers.BertNormalizer(*options)
    tokenizer.post_processor = post_processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    assert_file_is_obeyed(tokenizer, TEXTS[:400], tmp_path)


@pytest.mark.parametrize(("content", "scheme"), [(" ", "always"), ("\u2581", "never")])
def test_stages_of_converted_sentencepiece_models(content, scheme, tmp_path):
    tokenizer = reference("t5")
    tokenizer.normalizer = normalizers.Sequence(
        [
            tokenizer.normalizer,
            normalizers.Strip(left=False, right=True),
            normalizers.Replace(Regex(" {2,}"), content),
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    assert_file_is_obeyed(tokenizer, TEXTS, tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_long_words_with_merges_in_any_order(seed, tmp_path):
    """Long words are merged in windows, and a window's end may change tokens far before it."""
    generator = random.Random(seed)
    tokens, merges = ["a", "b"], []
    while len(merges) < 60:
        left, right = generator.choices(tokens, k=2)
        if left + right not in tokens and len(left + right) < 8:
            tokens.append(left + right)
            merges.append((left, right))
    generator.shuffle(merges)
    tokenizer = Tokenizer(BPE({token: id for id, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words = ["".join(generator.choices("ab", k=20_000)) for _ in range(5)]
    assert_file_is_obeyed(tokenizer, [*words, "a" * 5001, "ab" * 3000], tmp_path)


RUNS = [piece * count for piece in "a7! \n\u3000\u00e9\U0001d400" for count in (1, 2, 15, 31, 62)]
LONG_TEXTS = scrambled_texts(1000, [*RUNS, *["'s", "'ll", "'", " ", "\u2581"] * 4])


@pytest.mark.parametrize("family", ["bert", "t5", "xlm-roberta"])
def test_words_that_cross_the_splitters_blocks(family, tmp_path):
    assert_file_is_obeyed(reference(family), LONG_TEXTS, tmp_path)


def test_byte_level_words_that_cross_the_splitters_blocks(tmp_path):
    """Any two bytes merge, so that a wrong cut shows in the ids."""
    split = pre_tokenizers.ByteLevel(add_prefix_space=False)
    letters = sorted(
        {c for text in LONG_TEXTS for word, _ in split.pre_tokenize_str(text) for c in word}
    )
    merges = list(itertools.product(letters, repeat=2))
    tokens = [*letters, *map("".join, merges)]
    tokenizer = Tokenizer(BPE({token: id for id, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = split
    assert_file_is_obeyed(tokenizer, LONG_TEXTS, tmp_path)


def test_a_real_vocabulary_without_tokenizer_json():
    (row,) = sard_json("tokenize", SST2, "This film is so bad")
    assert row["ids"] == [101, 2023, 2143, 2003, 2061, 2919, 102]
    assert row["tokens"] == ["[CLS]", "this", "film", "is", "so", "bad", "[SEP]"]


def test_a_vocabulary_given_by_itself(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes(b"[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\nsome\r\nother\r\n##s")
    (row,) = sard_json("tokenize", TINY / "bert", "--tokenizer", path, "Some others here")
    assert row["ids"] == [2, 5, 6, 7, 1, 3]


@pytest.mark.parametrize(
    ("stage", "component", "words"),
    [
        ("normalizer", normalizers.NFKC(), "normalizer: NFKC"),
        ("pre_tokenizer", pre_tokenizers.Digits(), "pre-tokenizer: Digits"),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(use_regex=False), "use_regex"),
        ("pre_tokenizer", pre_tokenizers.Metaspace(), "BPE: Metaspace"),
        ("post_processor", post_processors.Sequence([]), "post-processor: Sequence"),
        ("decoder", decoders.CTC(), "decoder: CTC"),
        ("model", BPE({"a": 0}, [], dropout=0.5), "dropout"),
    ],
)
def test_other_stages_are_refused_by_name(stage, component, words, tmp_path):
    tokenizer = reference("gpt2")
    setattr(tokenizer, stage, component)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert words in sard_error("tokenize", tmp_path, "text")


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("tokenizer_config.json", json.dumps({"tokenizer_class": "PhobertTokenizer"}), "Phobert"),
        ("merges.txt", "no such\n", "merge 1 needs a token"),
        ("merges.txt", None, "needs a merges.txt"),
        ("vocab.json", '{"a": 0, "b"', "cut short"),
        ("vocab.json", '{"a": 0, "b": 0}', "two tokens have the id 0"),
        ("vocab.json", '{"a": 4000000000}', "past the limit"),
    ],
)
def test_bad_files_are_refused(name, contents, words, tmp_path):
    shutil.copytree(TINY / "gpt2", tmp_path, dirs_exist_ok=True)
    (tmp_path / name).unlink()
    if contents is not None:
        (tmp_path / name).write_text(contents)
    assert words in sard_error("tokenize", tmp_path, "text")
