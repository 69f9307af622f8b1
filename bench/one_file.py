"""A search inside the graph: in sard, beside sard's own search, ONNX Runtime and Optimum."""

import json
from typing import Any

import numpy as np
from support.foreign import foreign

from bench import contest, corpus
from bench.engines import onnx_runtime
from bench.processes import PeerGenerator
from bench.setting import SARD, WORK, hub_name, output_of, sard_seconds

# The model, its text and its decoder's first token.
WORKLOADS = {
    "t5, a sentence": ("t5", f"translate English to German: {corpus.of_length(1, 110, 130)[0]}", 0),
    "bart, a document": ("bart", corpus.documents(1)[0], 2),
}
BEAMS, NEW_TOKENS = 4, 32
SETTINGS = {"num_beams": BEAMS, "max_new_tokens": NEW_TOKENS, "min_new_tokens": NEW_TOKENS}
FLAGS = [f"--set={name}={value}" for name, value in SETTINGS.items()]


def search_inputs(ids: list[int], start: int) -> dict[str, Any]:
    numbers = {"num_beams": BEAMS, "max_length": 1 + NEW_TOKENS, "decoder_start_token_id": start}
    inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], **numbers}
    return {name: np.array(value) for name, value in inputs.items()}


def measure(model: str, text: str, start: int, rounds: int) -> dict[str, float]:
    path = WORK / f"{model}-search.onnx"
    output_of(SARD, "export", hub_name(model), path, "--search", *FLAGS)
    ids = json.loads(output_of(SARD, "tokenize", path, text, "--json"))["ids"]
    engine, inputs = onnx_runtime(path), search_inputs(ids, start)
    optimum = PeerGenerator("optimum", foreign("optimum", model), [ids], settings=SETTINGS)
    contestants: dict[str, contest.Contestant] = {
        "sard": sard_seconds(path, text),
        "sard, natively": sard_seconds(hub_name(model), text, *FLAGS),
        "ONNX Runtime": contest.timed(lambda: engine(inputs)),
        "Optimum": optimum,
    }
    with optimum.process:
        return contest.best_times(contestants, rounds)


def run(rounds: int, only: str) -> None:
    columns = [
        "Work",
        "The file in sard, ms",
        "sard's own search, ms",
        "The file in ONNX Runtime, ms",
    ]
    title = f"A search in the graph: {BEAMS} beams, {NEW_TOKENS} new tokens"
    contest.print_heading(title, [*columns, "Optimum's loop, ms", "Ratio in the two runtimes"])
    for name, workload in WORKLOADS.items():
        if only in name:
            times = measure(*workload, rounds)
            ratio = f"{times['ONNX Runtime'] / times['sard']:.2f}x"
            contest.print_row(name, *map(contest.milliseconds, times.values()), ratio)
