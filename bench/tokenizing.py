"""Tokenizing unseen text on one thread, and loading a tokenizer."""

import functools
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AutoTokenizer

from bench import contest, corpus
from bench.processes import Process
from bench.setting import SARD, WORK, sard_seconds, texts_file

MODELS = {
    "BERT": "google-bert/bert-base-uncased",
    "GPT-2": "openai-community/gpt2",
    "T5": "google-t5/t5-small",
    "XLM-R": "FacebookAI/xlm-roberta-base",
}


def peer_encoding(path: Path, texts: list[str]) -> contest.Contestant:
    """Each round has a new tokenizer, whose cache has seen none of the text."""

    def contestant() -> float:
        encode = Tokenizer.from_file(str(path)).encode_batch_fast
        return contest.timed(functools.partial(encode, texts), len(texts))()

    return contestant


def sard_loading(folder: Path) -> contest.Contestant:
    """What tokenizing one letter adds to starting the command."""
    loaded, bare = Process(SARD, "tokenize", folder, "a"), Process(SARD, "--version")
    return lambda: loaded() - min(bare() for _ in range(3))


def run(rounds: int, only: str) -> None:
    columns = ["Tokenizer", "sard, MB/s", "tokenizers, MB/s", "Ratio"]
    contest.print_heading("Tokenizers", [*columns, "sard's load, ms", "Peer's load, ms", "Ratio"])
    texts = corpus.english()
    megabytes = sum(len(text.encode()) for text in texts) / len(texts) / 1e6
    flags = ["--task", "tokenize", "--threads", 1, "--input", texts_file("english", texts)]
    for name, model in MODELS.items():
        if only not in name:
            continue
        folder = WORK / f"tokenizer-{name}"
        AutoTokenizer.from_pretrained(model).save_pretrained(folder)
        path = folder / "tokenizer.json"
        encoding = {"sard": sard_seconds(folder, *flags), "peer": peer_encoding(path, texts)}
        load = functools.partial(Tokenizer.from_file, str(path))
        loading = {"sard": sard_loading(folder), "peer": contest.timed(load)}
        speeds, loads = contest.best_times(encoding, rounds), contest.best_times(loading, rounds)
        contest.print_row(
            name,
            *(f"{megabytes / seconds:.3g}" for seconds in speeds.values()),
            contest.ratio(speeds),
            *map(contest.milliseconds, loads.values()),
            contest.ratio(loads),
        )
