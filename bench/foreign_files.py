"""Other exporters' files on tensors, beside ONNX Runtime and OpenVINO."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from support.foreign import foreign

from bench import contest
from bench.engines import onnx_runtime, open_vino
from bench.setting import WORK, exported, sard_seconds

TOKENS, PAST, REPEATS = 32, 64, 8

# The recipe of tests/support/exporters.py, the model, and the file.
FILES = [
    ("resnet", "18", "model"),
    ("resnet", "50", "model"),
    ("optimum", "sst2", "model"),
    ("optimum-O2", "sst2", "model"),
    ("optimum", "minilm", "model"),
    ("optimum-O2", "minilm", "model"),
    ("torchscript", "minilm", "model"),
    ("dynamo", "minilm", "model"),
    ("download", "xenova", "model"),
    ("download", "xenova", "model_quantized"),
    ("optimum", "roberta", "model"),
    ("optimum", "mpnet", "model"),
    ("optimum", "gpt2", "model"),
    ("optimum", "t5", "encoder_model"),
    ("optimum", "t5", "decoder_model_merged"),
    ("optimum", "bart", "encoder_model"),
    ("optimum", "bart", "decoder_model_merged"),
]


def axis_size(axis: int | str, is_step: bool) -> int:
    if isinstance(axis, int):
        return axis
    if "batch" in axis:
        return 1
    if "past" in axis:
        return PAST + ("+" in axis)
    return 1 if is_step and "encoder" not in axis else TOKENS


def made_up_inputs(path: Path) -> dict[str, Any]:
    """One image, one text of TOKENS, or one step of a decoder after PAST tokens."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    ports = onnxruntime.InferenceSession(path, options).get_inputs()
    is_step = any("past" in port.name for port in ports)
    random = np.random.default_rng(0)
    arrays: dict[str, Any] = {}
    for port in ports:
        shape = [axis_size(axis, is_step) for axis in port.shape]
        if "float" in port.type:
            arrays[port.name] = random.standard_normal(shape, np.float32)
        elif port.name == "input_ids":
            arrays[port.name] = random.integers(1000, 20000, shape)
        else:
            arrays[port.name] = np.ones(shape, bool if "bool" in port.type else np.int64)
    return arrays


def sard_on(path: Path, arrays: dict[str, Any], name: str) -> contest.Contestant:
    np.savez(WORK / f"{name}.npz", **arrays)
    return sard_seconds(path, "--tensor", WORK / f"{name}.npz", rounds=REPEATS)


def contestants(recipe: str, model: str, path: Path) -> Iterator[tuple[str, contest.Contestant]]:
    arrays = made_up_inputs(path)
    engines = {"ORT": onnx_runtime(path)}
    if recipe == "resnet":
        engines["OV"] = open_vino(path)
    for name, engine in engines.items():
        yield name, contest.timed(functools.partial(engine, arrays), repeats=REPEATS)
    yield "sard", sard_on(path, arrays, "inputs")
    if recipe.startswith("optimum") and model in ("sst2", "minilm"):
        yield "sard's export", sard_on(exported(model), made_up_inputs(exported(model)), "own")


def run(rounds: int, only: str) -> None:
    columns = ["File", *contest.VERDICT_COLUMNS, "sard on its own export, ms"]
    contest.print_heading("Other exporters' files, per run", columns)
    for recipe, model, file in FILES:
        if only in (name := f"{recipe} {model} {file}".removesuffix(" model")):
            path = foreign(recipe, model) / f"{file}.onnx"
            times = contest.best_times(dict(contestants(recipe, model, path)), rounds)
            own = times.get("sard's export")
            cells = contest.verdict(times)
            contest.print_row(name, *cells, contest.milliseconds(own) if own else "")
