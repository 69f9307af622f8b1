"""Generation beside llama.cpp, OpenVINO, CTranslate2 and ONNX Runtime, to the same length."""

import contextlib
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from transformers import AutoConfig

from bench import contest, corpus, generator_files
from bench.processes import PeerGenerator
from bench.setting import SARD, WEIGHT_BYTES, WORK, limits, output_of, sard_seconds, texts_file

GPT2 = "openai-community/gpt2"


@dataclass
class Work:
    name: str
    model: str
    texts: Callable[[], list[str]]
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

    @property
    def flags(self) -> list[str]:
        return [f"--set={name}={value}" for name, value in self.settings.items()]


def ids_from(*command: object) -> list[list[int]]:
    return [json.loads(line)["ids"] for line in output_of(SARD, *command, "--json").splitlines()]


def loops(ids: list[int]) -> bool:
    runs = [tuple(ids[start : start + 4]) for start in range(len(ids) - 3)]
    return len(runs) - len(set(runs)) > 3


@functools.cache
def prompts_without_loops() -> list[str]:
    """Most of GPT-2's greedy continuations repeat themselves, which would make guessing easy."""
    texts = corpus.of_length(24, 100, 130)
    written = ids_from("generate", GPT2, "--input", texts_file("prompts", texts), *WORKS[0].flags)
    return [text for text, ids in zip(texts, written, strict=True) if not loops(ids)][:3]


def into_german() -> list[str]:
    return [f"translate English to German: {text}" for text in corpus.of_length(3, 100, 130)]


def article() -> list[str]:
    return corpus.of_length(1, 1100, 1400)


WORKS = [
    Work("gpt2, greedy, 64 tokens", GPT2, prompts_without_loops, 1, 64),
    Work("t5-small, 4 beams, 32 tokens", "google-t5/t5-small", into_german, 4, 32),
    Work("bart-large-cnn, 4 beams, 56 tokens", "facebook/bart-large-cnn", article, 4, 56, 3),
]


def limit_seconds(config: Any, work: Work, precision: str, prompt_length: float) -> float:
    """The prompt's products at peak; then each step reads its weights, keys and values once."""
    width, layers, has_encoder = (
        config.hidden_size,
        config.num_hidden_layers,
        config.is_encoder_decoder,
    )
    inner = getattr(config, "d_ff", None) or getattr(config, "decoder_ffn_dim", 4 * width)
    own = (4 * width * width + 2 * width * inner) * layers
    cross = 2 * width * width * layers * has_encoder
    size, bandwidth = WEIGHT_BYTES[precision], limits()["bandwidth"]
    arithmetic = 2 * prompt_length * (own + cross) / limits()[precision]
    prompt = max(arithmetic, (own + cross) * size / bandwidth)
    weights = work.new_tokens * (own + cross + config.vocab_size * width) - own * (not has_encoder)
    caches = work.new_tokens * (prompt_length + work.new_tokens / 2) * 2 * width * layers
    return float(prompt + (size * weights + 4 * caches) / bandwidth)


def peers_for(work: Work, precision: str) -> dict[str, tuple[str, Callable[[], object], Any]]:
    """By name: the engine, what makes its file, and its options. For int16 they run bfloat16."""
    model, is_int8 = work.model, precision == "int8"
    peers: dict[str, tuple[str, Callable[[], object], Any]] = {}
    folder = functools.partial(generator_files.converted, "openvino", model, is_int8)
    name, engine = ("OV GenAI", "openvino_genai") if model == GPT2 else ("OV", "openvino")
    for hint in {"float32": ["f32"], "int16": ["bf16"], "int8": ["f32", "bf16"]}[precision]:
        peers[f"{name} ({hint})"] = engine, folder, {"hint": hint}
    if precision != "int16":
        peers["CT2"] = "ctranslate", lambda: generator_files.converted("ctranslate", model), {}
    if precision != "int16" and "t5" in model:
        peers["ORT BeamSearch"] = (
            "beam_search",
            lambda: generator_files.beam_search(model, precision),
            {},
        )
    for flash in (False, True) if model == GPT2 else ():
        options = {"flash": flash, "package": str(generator_files.llama_package())}
        name = "llama.cpp" + " (flash attention)" * flash
        peers[name] = "llama", lambda: generator_files.gguf(model, precision), options
    return peers


def our_model(work: Work, precision: str) -> list[object]:
    if precision != "int8":
        return [work.model, "--precision", precision]
    path = WORK / f"{work.model.split('/')[1]}-quantized.onnx"
    if not path.exists():
        output_of(SARD, "quantize", work.model, path)
    return [path]


def measure(work: Work, precision: str, rounds: int) -> list[str]:
    given = "--input", texts_file("generation", work.texts())
    prompts = ids_from("tokenize", work.model, *given)
    ours = *our_model(work, precision), *given, "--one-at-a-time", *work.flags
    contestants = {"sard": sard_seconds(*ours)}
    with contextlib.ExitStack() as running:
        for name, (engine, file, options) in peers_for(work, precision).items():
            job = {"settings": work.settings, "precision": precision, **options}
            contestants[name] = peer = PeerGenerator(engine, file(), prompts, **job)
            running.enter_context(peer.process)
        times = contest.best_times(contestants, rounds)
    length = sum(map(len, prompts)) / len(prompts)
    limit = limit_seconds(AutoConfig.from_pretrained(work.model), work, precision, length)
    return [*contest.verdict(times), f"{limit / times['sard']:.0%}"]


def run_works(title: str, works: list[Work], precisions: list[str], rounds: int, only: str) -> None:
    columns = ["Work", "Precision", *contest.VERDICT_COLUMNS, "Share of the limit"]
    contest.print_heading(title, columns)
    for work in works:
        for precision in precisions:
            if only in f"{work.name} {precision}":
                contest.print_row(work.name, precision, *measure(work, precision, rounds))


def run(rounds: int, only: str) -> None:
    run_works("Generation, per request", WORKS, list(WEIGHT_BYTES), rounds, only)
