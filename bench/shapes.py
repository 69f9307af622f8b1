"""Encoders on inputs that nothing was tuned to: other lengths, batches and widths."""

from collections.abc import Iterator
from pathlib import Path

import transformers

from bench import contest, corpus
from bench.encoders import (
    MODELS,
    Pipeline,
    Workload,
    peer_contestants,
    peer_engines,
    peer_tokenizer,
)
from bench.precisions import int8_peers, our_variant
from bench.setting import exported, hub_name, sard_seconds


def make_odd_checkpoint() -> None:
    """TinyBERT's shape, with random weights. Its widths and its heads of 26 fill no tile."""
    folder = Path(hub_name("odd"))
    if not folder.exists():
        sizes = {"hidden_size": 312, "intermediate_size": 1200, "num_hidden_layers": 4}
        transformers.set_seed(0)
        transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(hub_name("minilm")).save_pretrained(folder)


def text_of(model: str, tokens: int) -> str:
    """It has that many tokens, besides the special ones."""
    text = " ".join(corpus.documents(40)[30:])
    return text[: peer_tokenizer(model).encode(text).offsets[tokens][1]]


def workloads(model: str) -> Iterator[Workload]:
    for tokens in 1, 17, 77, MODELS[model][1] - 2:
        yield Workload(f"{tokens} tokens", [text_of(model, tokens)], (1,), repeats=5)
    unseen = corpus.sentences(1000)[600:]
    for count in 2, 9, 256:
        sizes = tuple({min(count, size) for size in (4, 16)})
        yield Workload(f"Batch of {count}", unseen[:count], sizes, repeats=1 if count > 9 else 5)
    yield Workload("Mixed lengths", unseen[:40] + corpus.documents(30)[24:], (2, 8))


def run_model(model: str, precision: str, rounds: int, only: str) -> None:
    chosen = [each for each in workloads(model) if only in f"{model} {precision} {each.name}"]
    if not chosen:
        return
    task, tokenizer, is_int8 = MODELS[model][0], peer_tokenizer(model), precision == "int8"
    engines = int8_peers(model) if is_int8 else peer_engines(model)
    variant = our_variant(model, precision) if is_int8 else [exported(model)]
    pipelines = {name: Pipeline(engine, tokenizer, task) for name, engine in engines.items()}
    for workload in chosen:
        contestants = dict(peer_contestants(pipelines, workload))
        contestants["sard"] = sard_seconds(*variant, *workload.flags(task), rounds=workload.repeats)
        times = contest.best_times(contestants, rounds)
        contest.print_row(model, precision, workload.name, *contest.verdict(times))


def run(rounds: int, only: str) -> None:
    columns = ["Model", "Precision", "Work", *contest.VERDICT_COLUMNS]
    contest.print_heading("Encoders on other shapes, per text", columns)
    make_odd_checkpoint()
    for model in "minilm", "odd", "sst2":
        for precision in "float32", "int8":
            run_model(model, precision, rounds, only)
