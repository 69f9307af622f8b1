"""Writes src/text/unicode_differences.inc by asking the tokenizers library about every character.

That library takes each property from another version of Unicode, and utf8proc's version depends on
the system. So a character is listed if any of three versions disagrees with the library: Python's,
the installed utf8proc's, or the regex package's, which is the newest.
"""

import ctypes
import ctypes.util
import textwrap
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import regex  # type: ignore[import-untyped, unused-ignore]
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

Value = TypeVar("Value")

OUTPUT = Path(__file__).resolve().parents[1] / "src" / "text" / "unicode_differences.inc"
# The other planes are empty or private in every version.
CHARACTERS = [
    chr(code) for code in [*range(0x80, 0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)]
]
CLASSES = {
    "LETTER": ("Lu", "Ll", "Lt", "Lm", "Lo"),
    "NUMBER": ("Nd", "Nl", "No"),
    "PUNCTUATION": ("Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po"),
    "MARK": ("Mn",),
    "CONTROL": ("Cc", "Cf", "Co"),
}
CLASS_OF_CATEGORY = {category: name for name, group in CLASSES.items() for category in group}
WORD_CATEGORIES = {*CLASSES["LETTER"], "Mn", "Mc", "Me", "Nd", "Nl", "Pc"}
NEWEST_CATEGORY = regex.compile(
    "|".join(rf"(?P<{name}>\p{{{name}}})" for name in {*CLASS_OF_CATEGORY, *WORD_CATEGORIES})
)
NEWEST_NORMALIZES = regex.compile(r"\P{ccc=0}|\p{dt=canonical}")

UTF8PROC = ctypes.CDLL(ctypes.util.find_library("utf8proc"))
UTF8PROC.utf8proc_category_string.restype = ctypes.c_char_p

CLEAN = normalizers.BertNormalizer(True, False, False, False)
STRIP_ACCENTS = normalizers.BertNormalizer(False, False, True, False)
NFD = normalizers.NFD()
LOWERCASE = normalizers.Lowercase()
BERT_SPLIT = pre_tokenizers.BertPreTokenizer()
BYTE_SPLIT = pre_tokenizers.ByteLevel(add_prefix_space=False)
SINGLE_WORD = Tokenizer(models.BPE())
SINGLE_WORD.add_tokens([AddedToken("a", single_word=True)])


def categories(char: str) -> set[str]:
    newest = NEWEST_CATEGORY.match(char)
    return {
        str(newest and newest.lastgroup),
        UTF8PROC.utf8proc_category_string(ord(char)).decode(),
        unicodedata.category(char),
    }


def library_class(char: str) -> str:
    if CLEAN.normalize_str(char) == "":
        return "CONTROL"
    if len(BYTE_SPLIT.pre_tokenize_str("a" + char)) == 1:
        return "LETTER"
    if len(BYTE_SPLIT.pre_tokenize_str("1" + char)) == 1:
        return "NUMBER"
    if len(BERT_SPLIT.pre_tokenize_str(f"a{char}a")) == 3:
        return "PUNCTUATION"
    return "MARK" if STRIP_ACCENTS.normalize_str(char) == "" else "OTHER"


def class_differs(char: str, name: str) -> bool:
    classes = {CLASS_OF_CATEGORY.get(category, "OTHER") for category in categories(char)}
    return classes != {name} and not char.isspace()


def library_is_word(char: str) -> bool:
    return not SINGLE_WORD.encode("a" + char).ids


def word_differs(char: str, is_word: bool) -> bool:
    return {category in WORD_CATEGORIES for category in categories(char)} != {is_word}


def library_normalizes(char: str) -> bool:
    # A mark with a combining class moves past the highest class or the lowest.
    probe = f"\u0345{char}\u0334"
    return bool(NFD.normalize_str(probe) != probe)


def lowercase_shift(char: str) -> int:
    return ord(LOWERCASE.normalize_str(char)[0]) - ord(char)


def lowercase_differs(char: str, shift: int) -> bool:
    return {ord(char) + shift} != {ord(char.lower()[0]), UTF8PROC.utf8proc_tolower(ord(char))}


def table(
    name: str,
    value_of: Callable[[str], Value],
    differs: Callable[[str, Value], bool],
    spell: Callable[[Value], str],
) -> str:
    """Ranges that hold each difference, and run on over characters with the same value."""
    ranges: list[tuple[int, int, Value]] = []
    is_open = False
    for char in CHARACTERS:
        value = value_of(char)
        is_open = is_open and ranges[-1][2] == value
        if differs(char, value):
            first = ranges.pop()[0] if is_open else ord(char)
            ranges.append((first, ord(char), value))
            is_open = True
    entries = [f"{{0x{first:X},~0x{last:X},~{spell(value)}}}," for first, last, value in ranges]
    body = textwrap.indent(textwrap.fill(" ".join(entries), 96), "    ").replace("~", " ")
    return f"static const Difference {name}[] = {{\n{body}\n}};\n"


def main() -> None:
    tables = [
        table(
            "class_differences",
            library_class,
            class_differs,
            lambda name: f"CHAR_{name}",
        ),
        table("word_differences", library_is_word, word_differs, lambda flag: str(flag).lower()),
        table(
            "normalization_differences",
            library_normalizes,
            lambda char, known: not known and bool(NEWEST_NORMALIZES.match(char)),
            lambda known: str(known).lower(),
        ),
        table("lowercase_differences", lowercase_shift, lowercase_differs, str),
    ]
    header = "// Written by scripts/unicode_differences.py.\n// clang-format off\n"
    OUTPUT.write_text("\n".join([header, *tables]))


if __name__ == "__main__":
    main()
