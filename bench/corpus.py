"""Real text, all of it distinct, from Debian's fortunes package."""

import functools
import random
from pathlib import Path

FORTUNES = Path("/usr/share/games/fortunes")
PICTURES = {"art", "ascii-art"}
OTHER_LANGUAGES = {"chinese", "song100", "tang300"}


@functools.cache
def english() -> list[str]:
    """Each fortune on one line, shuffled by a fixed seed."""
    texts = set()
    for path in FORTUNES.iterdir():
        if path.is_file() and not path.suffix and path.name not in PICTURES | OTHER_LANGUAGES:
            fortunes = path.read_text(errors="replace").split("\n%\n")
            texts |= {" ".join(fortune.split()) for fortune in fortunes}
    ordered = sorted(text for text in texts if text and text.isprintable())
    random.Random(0).shuffle(ordered)
    return ordered


def of_length(count: int, shortest: int, longest: int) -> list[str]:
    return [text for text in english() if shortest <= len(text) <= longest][:count]


def sentences(count: int) -> list[str]:
    """About 28 tokens on average."""
    return of_length(count, 30, 230)


def documents(count: int) -> list[str]:
    """About 200 tokens on average."""
    return of_length(count, 550, 1400)
