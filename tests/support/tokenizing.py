"""Texts that try a tokenizer, and comparing `sard tokenize` with the tokenizers library."""

import json
import random
from pathlib import Path

from support.common import sard, sard_json

FORTUNES = Path("/usr/share/games/fortunes")

AWKWARD_TEXTS = [
    "",
    " ",
    "This film is so bad",
    "  doubled  spaces,   leading and trailing  ",
    "tabs\tand\t\tline\r\nends\n\n",
    "I'm sure they've said it's Bob's, and WE'LL see: don't  'quote' 3.14e10",
    "caf\u00e9 cafe\u0301 \u00c5ngstr\u00f6m A\u030a \u0130stanbul \u039f\u0394\u039f\u03a3",
    "\u4f60\u597d\uff0c\u4e16\u754c \u3053\u3093\u306b\u3061\u306f \ud55c\uad6d\uc5b4",
    "\uff26\uff55\uff4c\uff4c \uff76\uff9e \ufb01ne \u00bd \u2026 \u2122",
    "no\u00a0break\u202fspace\u3000and\u200bzero\u00adwidth",
    "\U0001f468\u200d\U0001f469\u200d\U0001f467 \U0001f1e9\U0001f1ea \u2764\ufe0f",
    "\x01control\x00 at\x7f the\ufffd start",
    "a <mask> b<mask>c  [MASK] </s> <s>x [SEP]y <|endoftext|> <extra_id_0> <UNK> <extra_id_",
    "\u2581marked \u2581\u2581 in\u2581side",
    " ".join(c * count for c in "-.=*" for count in range(2, 40)),  # ties between Unigram scores
    "x" * 101 + " " + "ab" * 1500 + " " + "=" * 2500,
]
# Characters that act on their neighbours, or that some stage treats apart.
AWKWARD_PIECES = [
    *"   \t\r\n\x00\x01\x0b\x1c\x85\xa0\xad\u2003\u2028\u3000\u200b\u200d\ufeff\ufffd\u2581",
    *"\u0301\u0323\u0334\u0345\u0897\u0941\u094d\u0e33\u302e\u3099\ufe0f\U0001d165\U0001d15f",
    *"aesZ19_.,'#<\xa8\xb5\xbd\xc9\u0120\u0130\u0600\u0915\u0958\u1100\u1161\u1e69\u2026\u4e2d",
    *"\uac01\uf900\ufb01\ufdfa\uff21\uff76\uff9e\U0001f1e9\U0001f600",
    *("the", "ing", "'ll", "n't", "<s>", "</s>", "<mask>", "[MASK]", "<UNK>", "<|endoftext|>"),
]


def scrambled_texts(count, pieces=AWKWARD_PIECES):
    generator = random.Random(0)
    return ["".join(generator.choices(pieces, k=generator.randint(1, 12))) for _ in range(count)]


def code_point_texts():
    """Every character: inside a word, after a digit, and alone."""
    characters = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    return [
        "".join(f"a{c}b 1{c} {c} " for c in characters[start : start + 64])
        for start in range(0, len(characters), 64)
    ]


def real_lines(count=100_000):
    """Lines in English, German, Spanish, Russian and Chinese."""
    lines = []
    for path in sorted(FORTUNES.rglob("*")):
        if path.is_file() and not path.is_symlink() and path.suffix != ".dat":
            lines += path.read_text("utf-8", errors="replace").split("\n")
    return random.Random(0).sample([line for line in lines if len(line) > 1], count)


def tokenize(model, texts, folder, *flags, ids_only=False):
    """The rows that `sard tokenize` prints. A text may be a pair."""
    is_pair = isinstance(texts[0], tuple)
    path = folder / "texts.jsonl"
    rows = (dict(zip("ab", text if is_pair else [text], strict=False)) for text in texts)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    columns = ["--column", "a"] + ["--column", "b"] * is_pair
    command = ["tokenize", model, "--input", path, *columns, *flags]
    if not ids_only:
        return sard_json(*command)
    return [list(map(int, line.split())) for line in sard(*command).stdout.splitlines()]


def assert_same(model, tokenizer, texts, folder, *flags):
    """Compares ids and offsets, and then ids alone, which come through the word cache."""
    rows = tokenize(model, texts, folder, *flags)
    plain_rows = tokenize(model, texts, folder, *flags, ids_only=True)
    for row, ids, text in zip(rows, plain_rows, texts, strict=True):
        encoding = tokenizer.encode(*text) if isinstance(text, tuple) else tokenizer.encode(text)
        assert row["ids"] == ids == encoding.ids, ascii(text)
        assert list(map(tuple, row["offsets"])) == encoding.offsets, ascii(text)
