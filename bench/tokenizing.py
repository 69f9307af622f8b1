"""Tokenizing unseen text on one thread, and loading a tokenizer."""

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support.environments import python_of
from transformers import AutoTokenizer

from bench import contest, corpus
from bench.processes import Process
from bench.setting import SARD, WORK, output_of, sard_seconds, texts_file

MODELS = {
    "BERT": "google-bert/bert-base-uncased",
    "GPT-2": "openai-community/gpt2",
    "T5": "google-t5/t5-small",
    "XLM-R": "FacebookAI/xlm-roberta-base",
}
REFERENCE = "tokenizers 0.23"


def exact_peers(path: Path, texts: Path) -> dict[str, Callable[[], Any]]:
    """Those that give the reference's ids. Each call is a new process, with an empty cache."""

    def report(python: str, library: str) -> Any:
        script = Path(__file__).with_name("peer_tokenizer.py")
        return json.loads(output_of(python, "-P", script, library, path, texts))

    peers: dict[str, Callable[[], Any]] = {
        REFERENCE: functools.partial(report, sys.executable, "tokenizers"),
        "tokenizers 1.0": functools.partial(report, python_of("fast-tokenizers"), "tokenizers"),
        "tokie": functools.partial(report, python_of("fast-tokenizers"), "tokie"),
    }
    checksums = {name: peer()["checksum"] for name, peer in peers.items()}
    return {name: peer for name, peer in peers.items() if checksums[name] == checksums[REFERENCE]}


def sard_loading(folder: Path) -> float:
    """What tokenizing one letter adds to starting the command."""
    return Process(SARD, "tokenize", folder, "a")() - min(
        Process(SARD, "--version")() for _ in range(3)
    )


def measure(folder: Path, rounds: int) -> tuple[dict[str, float], dict[str, float]]:
    """By contestant, the seconds to encode the corpus and to load."""
    texts = texts_file("english", corpus.english())
    encode = sard_seconds(folder, "--task", "tokenize", "--threads", 1, "--input", texts)
    contestants = exact_peers(folder / "tokenizer.json", texts)
    count = len(corpus.english())
    contestants["sard"] = lambda: {"encode": encode() * count, "load": sard_loading(folder)}
    reports = [{name: each() for name, each in contestants.items()} for _ in range(rounds)]
    encoding, loading = (
        {name: min(report[name][part] for report in reports) for name in contestants}
        for part in ("encode", "load")
    )
    return encoding, loading


def run(rounds: int, only: str) -> None:
    columns = ["Tokenizer", "sard, MB/s", "Fastest exact peer, MB/s", "Ratio", f"To {REFERENCE}"]
    contest.print_heading("Tokenizers", [*columns, "Load, ms", "Fastest peer's load, ms", "Ratio"])
    megabytes = sum(len(text.encode()) for text in corpus.english()) / 1e6
    for name, model in MODELS.items():
        if only not in name:
            continue
        folder = WORK / f"tokenizer-{name}"
        AutoTokenizer.from_pretrained(model).save_pretrained(folder)
        encoding, loading = measure(folder, rounds)
        peer = contest.fastest_peer(encoding)
        contest.print_row(
            name,
            f"{megabytes / encoding['sard']:.3g}",
            f"{megabytes / encoding[peer]:.3g} {peer}",
            contest.ratio(encoding),
            f"{encoding[REFERENCE] / encoding['sard']:.0f}x",
            *contest.verdict(loading),
        )
