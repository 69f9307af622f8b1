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
from bench.encoders import MODELS, Pipeline, peer_contestants, peer_tokenizer, workloads
from bench.engines import Engine, onnx_runtime, open_vino
from bench.setting import SARD, WORK, exported, output_of, sard_seconds, texts_file

CHART = Path(__file__).parents[1] / "docs" / "speed-and-error.svg"
CHARTED_MODEL, CHARTED_WORK = "sst2", "One sentence at a time"
MEASURED, CALIBRATING = slice(200, 300), slice(300, 364)  # of the sentences


def arrays_of(ids: list[int]) -> dict[str, Any]:
    row = np.array([ids])
    return {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": row * 0}


def openvino_int8(source: Path, path: Path, model: str) -> None:
    graph = openvino.Core().read_model(source)
    encodings = peer_tokenizer(model).encode_batch(corpus.sentences(400)[CALIBRATING])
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
    return engines | {"OV int8": open_vino(path)}


def peer_errors(model: str, engines: dict[str, Engine]) -> dict[str, float]:
    """The L2 distance from float32's outputs over their norm, as sard verify measures it."""
    encodings = peer_tokenizer(model).encode_batch(corpus.sentences(400)[MEASURED])

    def outputs(engine: Engine) -> Any:
        rows = [np.array(engine(arrays_of(each.ids))[0]) for each in encodings]
        if MODELS[model][0] == "embed":
            rows = [row.sum(0) / np.linalg.norm(row.sum(0)) for row in rows]
        return np.concatenate([row.ravel() for row in rows])

    exact = outputs(onnx_runtime(foreign("optimum", model) / "model.onnx"))
    size = np.linalg.norm(exact)
    return {name: float(np.linalg.norm(outputs(e) - exact) / size) for name, e in engines.items()}


def sard_error(model: str, *variant: object) -> float:
    texts = texts_file("measured", corpus.sentences(400)[MEASURED])
    flags = ["--against", exported(model), "--input", texts, "--max-error", 1, "--json"]
    report = json.loads(output_of(SARD, "verify", *variant, *flags))
    return float(report["outputs"][-1]["relative_error"])


def sard_variants(model: str) -> dict[str, list[object]]:
    quantized = WORK / f"{model}-quantized.onnx"
    output_of(SARD, "quantize", exported(model), "-o", quantized)
    return {"sard": [quantized], "sard int16": [exported(model), "--precision", "int16"]}


def run_model(model: str, rounds: int, only: str) -> None:
    chosen = [each for each in list(workloads())[1:] if only in f"{model} {each.name}"]
    if not chosen:
        return
    task, engines, variants = MODELS[model][0], int8_peers(model), sard_variants(model)
    errors = peer_errors(model, engines)
    errors |= {name: sard_error(model, *variant) for name, variant in variants.items()}
    tokenizer = peer_tokenizer(model)
    pipelines = {name: Pipeline(engine, tokenizer, task) for name, engine in engines.items()}
    for workload in chosen:
        contestants = dict(peer_contestants(pipelines, workload))
        for name, variant in (variants | {"sard float32": [exported(model)]}).items():
            contestants[name] = sard_seconds(*variant, *workload.flags(task))
        times = contest.best_times(contestants, rounds)
        percent = "{:.2%}".format
        contest.print_row(
            model,
            workload.name,
            *contest.verdict(times),
            percent(errors["sard"]),
            percent(min(errors[name] for name in engines)),
            contest.milliseconds(times["sard int16"]),
            percent(errors["sard int16"]),
            contest.milliseconds(times["sard float32"]),
        )
        if (model, workload.name) == (CHARTED_MODEL, CHARTED_WORK):
            points = {name: (errors[name], 1 / times[name]) for name in errors}
            points["sard int8"] = points.pop("sard")
            title = "DistilBERT SST-2, one sentence at a time"
            CHART.write_text(chart.speed_against_error(title, points, 1 / times["sard float32"]))


def run(rounds: int, only: str) -> None:
    columns = ["Model", "Work", *contest.VERDICT_COLUMNS, "sard's error", "Least error of a peer"]
    columns += ["sard in int16, ms", "Its error", "sard in float32, ms"]
    contest.print_heading("Encoders in int8 and int16, per text", columns)
    for model in MODELS:
        run_model(model, rounds, only)
