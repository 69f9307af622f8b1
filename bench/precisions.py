"""Speed against error in int8 and int16, beside the peers. Draws docs/speed-and-error.svg."""

import json
from pathlib import Path
from typing import Any

import nncf
import numpy as np
import openvino
from onnxruntime.quantization import quantize_dynamic
from support.foreign import foreign

from bench import chart, contest, corpus
from bench.encoders import (
    MODELS,
    REAL_MODELS,
    Pipeline,
    limit_seconds,
    peer_contestants,
    peer_tokenizer,
    workloads,
)
from bench.engines import Engine, onnx_runtime, open_vino
from bench.setting import SARD, WORK, exported, output_of, sard_seconds, texts_file

CHART = Path(__file__).parents[1] / "docs" / "speed-and-error.svg"
CHARTED_MODEL, CHARTED_WORK = "sst2", "One sentence at a time"
MEASURED, CALIBRATING = 400, 64  # sentences

# By contestant: its error, and its texts a second.
Points = dict[str, tuple[float, float]]


def arrays_of(ids: list[int]) -> dict[str, Any]:
    row = np.array([ids])
    return {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": row * 0}


def openvino_int8(source: Path, path: Path, model: str) -> None:
    graph = openvino.Core().read_model(source)
    encodings = peer_tokenizer(model).encode_batch(
        corpus.sentences(MEASURED + CALIBRATING)[MEASURED:]
    )
    names = [port.any_name for port in graph.inputs]
    samples = [{name: arrays_of(each.ids)[name] for name in names} for each in encodings]
    options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(samples)}
    openvino.save_model(nncf.quantize(graph, nncf.Dataset(samples), **options), path, False)


def int8_peers(model: str) -> dict[str, Engine]:
    source, engines = foreign("optimum", model) / "model.onnx", {}
    for name, per_channel in ("ORT int8", False), ("ORT int8 per channel", True):
        path = WORK / f"{model}-dynamic-{per_channel}.onnx"
        if not path.exists():
            quantize_dynamic(source, path, per_channel=per_channel)
        engines[name] = onnx_runtime(path)
    path = WORK / f"{model}-nncf.xml"
    if not path.exists():
        openvino_int8(source, path, model)
    return engines | {"OV int8": open_vino(path), "OV int8 and bf16": open_vino(path, "bf16")}


def bfloat16_peers(model: str) -> dict[str, Engine]:
    return {"OV bf16": open_vino(foreign("optimum", model) / "model.onnx", "bf16")}


def peer_errors(model: str, engines: dict[str, Engine]) -> dict[str, float]:
    """The L2 distance from float32's outputs over their norm, as sard verify measures it."""
    encodings = peer_tokenizer(model).encode_batch(corpus.sentences(MEASURED))

    def outputs(engine: Engine) -> Any:
        rows = [np.array(engine(arrays_of(each.ids))[0]) for each in encodings]
        if MODELS[model][0] == "embed":
            rows = [row.sum(0) / np.linalg.norm(row.sum(0)) for row in rows]
        return np.concatenate([row.ravel() for row in rows])

    exact = outputs(onnx_runtime(foreign("optimum", model) / "model.onnx"))
    size = np.linalg.norm(exact)
    return {name: float(np.linalg.norm(outputs(e) - exact) / size) for name, e in engines.items()}


def sard_error(model: str, *variant: object) -> float:
    texts = texts_file("measured", corpus.sentences(MEASURED))
    flags = ["--against", exported(model), "--input", texts, "--max-error", 1, "--json"]
    report = json.loads(output_of(SARD, "verify", *variant, *flags))
    return float(report["outputs"][-1]["relative_error"])


def our_variant(model: str, precision: str) -> list[object]:
    if precision == "int16":
        return [exported(model), "--precision", "int16"]
    output_of(SARD, "quantize", exported(model), "-o", WORK / f"{model}-quantized.onnx")
    return [WORK / f"{model}-quantized.onnx"]


def run_class(model: str, precision: str, rounds: int, only: str) -> Points:
    chosen = [each for each in workloads() if only in f"{model} {precision} {each.name}"]
    if not chosen:
        return {}
    task, variant = MODELS[model][0], our_variant(model, precision)
    engines = int8_peers(model) if precision == "int8" else bfloat16_peers(model)
    errors = peer_errors(model, engines)
    least = min(errors.values())
    errors["sard"] = sard_error(model, *variant)
    tokenizer = peer_tokenizer(model)
    pipelines = {name: Pipeline(engine, tokenizer, task) for name, engine in engines.items()}
    points = {}
    for workload in chosen:
        contestants = dict(peer_contestants(pipelines, workload))
        contestants["sard"] = sard_seconds(*variant, *workload.flags(task), rounds=workload.repeats)
        times = contest.best_times(contestants, rounds)
        share = limit_seconds(model, workload, precision) / times["sard"]
        cells = *contest.verdict(times), f"{share:.0%}", f"{errors['sard']:.2%}", f"{least:.2%}"
        contest.print_row(model, precision, workload.name, *cells)
        if (model, workload.name) == (CHARTED_MODEL, CHARTED_WORK):
            points = {name: (errors[name], 1 / times[name]) for name in errors}
            points[f"sard {precision}"] = points.pop("sard")
    return points


def draw_chart(points: Points, rounds: int) -> None:
    workload = next(each for each in workloads() if each.name == CHARTED_WORK)
    flags = workload.flags(MODELS[CHARTED_MODEL][0])
    exact = sard_seconds(exported(CHARTED_MODEL), *flags, rounds=rounds)()
    title = "DistilBERT SST-2, one sentence at a time"
    CHART.write_text(chart.speed_against_error(title, points, 1 / exact))


def run(rounds: int, only: str) -> None:
    columns = ["Model", "Precision", "Work", *contest.VERDICT_COLUMNS, "Share of the limit"]
    columns += ["sard's error", "Least error of a peer"]
    contest.print_heading("Encoders in int8 and int16, per text", columns)
    points: Points = {}
    for precision in "int8", "int16":
        for model in REAL_MODELS:
            points |= run_class(model, precision, rounds, only)
    if {"sard int8", "sard int16"} <= points.keys():
        draw_chart(points, rounds)
