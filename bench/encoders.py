"""Encoders from text to answer, beside ONNX Runtime and OpenVINO."""

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from support.foreign import foreign
from tokenizers import Tokenizer

from bench import contest, corpus
from bench.engines import Engine, onnx_runtime, open_vino
from bench.setting import WEIGHT_BYTES, exported, limits, sard_seconds, texts_file

# The command that each model serves, and how many tokens of a text it reads.
MODELS = {
    "sst2": ("classify", 512),
    "minilm": ("embed", 256),
    "ner": ("tag", 512),
    "odd": ("embed", 512),
}
REAL_MODELS = "sst2", "minilm", "ner"


@dataclass
class Workload:
    name: str
    texts: list[str]
    batch_sizes: tuple[int, ...]  # for the peers to choose from
    repeats: int = 1

    @property
    def one_at_a_time(self) -> bool:
        return self.batch_sizes == (1,)

    def flags(self, task: str) -> list[object]:
        """For sard bench."""
        manner = ["--one-at-a-time"] * self.one_at_a_time
        return ["--task", task, "--input", texts_file("texts", self.texts), *manner]


def workloads() -> Iterator[Workload]:
    yield Workload("7 tokens", ["This film is so bad"], (1,), repeats=20)
    yield Workload("One sentence at a time", corpus.sentences(32), (1,))
    yield Workload("File of sentences", corpus.sentences(128), (4, 16))
    yield Workload("File of documents", corpus.documents(24), (1, 2))


class Pipeline:
    """What a careful user of a peer writes: tokenize, sort by length, pad, run, finish."""

    def __init__(self, engine: Engine, tokenizer: Tokenizer, task: str) -> None:
        self.engine, self.tokenizer, self.task = engine, tokenizer, task

    def answer(self, encodings: list[Any]) -> Any:
        ids = np.zeros((len(encodings), max(map(len, encodings))), np.int64)
        mask = np.zeros_like(ids)
        for row, encoding in enumerate(encodings):
            ids[row, : len(encoding)] = encoding.ids
            mask[row, : len(encoding)] = 1
        output = self.engine(
            {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        )
        if self.task != "embed":
            return output.argmax(-1)
        sums = np.matmul(mask[:, None].astype(np.float32), output)[:, 0]
        return sums / np.linalg.norm(sums, axis=-1, keepdims=True)

    def one_by_one(self, texts: list[str]) -> list[Any]:
        return [self.answer([self.tokenizer.encode(text)]) for text in texts]

    def in_batches(self, texts: list[str], size: int) -> list[Any]:
        encodings = sorted(self.tokenizer.encode_batch(texts), key=len)
        return [self.answer(encodings[at : at + size]) for at in range(0, len(texts), size)]


def peer_engines(model: str) -> dict[str, Engine]:
    plain, fused = (foreign(recipe, model) / "model.onnx" for recipe in ("optimum", "optimum-O2"))
    return {"ORT": onnx_runtime(plain), "ORT O2": onnx_runtime(fused), "OV": open_vino(plain)}


def peer_tokenizer(model: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(foreign("optimum", model) / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MODELS[model][1])
    return tokenizer


def limit_seconds(model: str, workload: Workload, precision: str) -> float:
    """The larger of a text's arithmetic at peak, with no unread rows, and reading the weights."""
    config = json.loads((foreign("optimum", model) / "config.json").read_text())
    lengths = [len(encoding) for encoding in peer_tokenizer(model).encode_batch(workload.texts)]
    width = config.get("hidden_size", config.get("dim"))
    inner = config.get("intermediate_size", config.get("hidden_dim"))
    layers = config.get("num_hidden_layers", config.get("n_layers"))
    key_and_value = 2 * width * width
    rest = 2 * width * width + 2 * width * inner
    reading = WEIGHT_BYTES[precision] * layers * (key_and_value + rest) / limits()["bandwidth"]
    total = 0.0
    for length in lengths:
        queries = (layers - 1) * length + (1 if MODELS[model][0] == "classify" else length)
        projections = 2 * (layers * length * key_and_value + queries * rest) / limits()[precision]
        attention = 4 * queries * length * width / limits()["float32"]
        total += max(projections + attention, reading if workload.one_at_a_time else 0)
    return total / len(lengths)


def peer_contestants(
    pipelines: dict[str, Pipeline], workload: Workload
) -> Iterator[tuple[str, contest.Contestant]]:
    texts = workload.texts
    for name, pipeline in pipelines.items():
        if workload.one_at_a_time:
            work = functools.partial(pipeline.one_by_one, texts)
            yield name, contest.timed(work, len(texts), workload.repeats)
            continue
        for size in workload.batch_sizes:
            work = functools.partial(pipeline.in_batches, texts, size)
            yield f"{name}, by {size}", contest.timed(work, len(texts))


def run(rounds: int, only: str) -> None:
    columns = ["Model", "Work", *contest.VERDICT_COLUMNS, "Share of the limit"]
    contest.print_heading("Encoders in float32, per text", columns)
    for model in REAL_MODELS:
        task = MODELS[model][0]
        chosen = [workload for workload in workloads() if only in f"{model} {workload.name}"]
        if not chosen:
            continue
        tokenizer = peer_tokenizer(model)
        engines = peer_engines(model)
        pipelines = {name: Pipeline(engine, tokenizer, task) for name, engine in engines.items()}
        for workload in chosen:
            flags = workload.flags(task)
            contestants = dict(peer_contestants(pipelines, workload))
            contestants["sard"] = sard_seconds(exported(model), *flags, rounds=workload.repeats)
            times = contest.best_times(contestants, rounds)
            share = f"{limit_seconds(model, workload, 'float32') / times['sard']:.0%}"
            contest.print_row(model, workload.name, *contest.verdict(times), share)
