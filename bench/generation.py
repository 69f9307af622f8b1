"""Generation beside OpenVINO and CTranslate2. All write the same number of tokens."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any

from transformers import AutoConfig

from bench import contest, corpus
from bench.processes import PeerGenerator
from bench.setting import SARD, limits, output_of, sard_seconds


@dataclass
class Work:
    name: str
    model: str
    text: str
    beams: int
    new_tokens: int
    ngram_size: int = 0

    @property
    def settings(self) -> dict[str, int]:
        return {
            "num_beams": self.beams,
            "no_repeat_ngram_size": self.ngram_size,
            "max_new_tokens": self.new_tokens,
            "min_new_tokens": self.new_tokens,
        }


def works() -> list[Work]:
    sentence, document = corpus.of_length(1, 100, 130)[0], corpus.of_length(1, 1100, 1400)[0]
    into_german = f"translate English to German: {sentence}"
    return [
        Work("gpt2, greedy, 64 tokens", "openai-community/gpt2", sentence, 1, 64),
        Work("t5-small, 4 beams, 32 tokens", "google-t5/t5-small", into_german, 4, 32),
        Work("bart-large-cnn, 4 beams, 56 tokens", "facebook/bart-large-cnn", document, 4, 56, 3),
    ]


def limit_seconds(config: Any, work: Work, prompt_length: int) -> float:
    """In float32: the prompt's products at peak, then each step's weights read once."""
    width = config.hidden_size
    inner = getattr(config, "d_ff", None) or getattr(config, "decoder_ffn_dim", 4 * width)
    layer = (4 * width * width + 2 * width * inner) * config.num_hidden_layers
    cross = 2 * width * width * config.num_hidden_layers * config.is_encoder_decoder
    prompt = 2 * prompt_length * (layer + cross) / limits()["float32"]
    head = config.vocab_size * width
    steps = work.new_tokens * (layer + cross + head) - layer * (not config.is_encoder_decoder)
    return float(prompt + 4 * steps / limits()["bandwidth"])


def measure(work: Work, ids: list[int], precision: str, rounds: int) -> dict[str, float]:
    flags = [f"--set={name}={value}" for name, value in work.settings.items()]
    contestants = {"sard": sard_seconds(work.model, work.text, *flags, "--precision", precision)}
    job = {"settings": work.settings} | ({"int8": True} if precision == "int8" else {})
    with contextlib.ExitStack() as running:
        for engine in "OV", "CT2":
            contestants[engine] = peer = PeerGenerator(engine, work.model, [ids], **job)
            running.enter_context(peer.process)
        return contest.best_times(contestants, rounds)


def run(rounds: int, only: str) -> None:
    columns = ["Work", "Precision", *contest.VERDICT_COLUMNS, "Share of the limit"]
    contest.print_heading("Generation, per request", columns)
    for work in works():
        for precision in "float32", "int8":
            if only not in f"{work.name} {precision}":
                continue
            ids = json.loads(output_of(SARD, "tokenize", work.model, work.text, "--json"))["ids"]
            times = measure(work, ids, precision, rounds)
            limit = limit_seconds(AutoConfig.from_pretrained(work.model), work, len(ids))
            share = f"{limit / times['sard']:.0%}" if precision == "float32" else ""
            contest.print_row(work.name, precision, *contest.verdict(times), share)
