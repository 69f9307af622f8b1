"""Where sard and the files under test are, and what this machine can do."""

import functools
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support.common import BUILD
from support.foreign import MODELS

SARD = Path(BUILD) / "sard"
WORK = Path(BUILD) / "bench"
THREADS = len(os.sched_getaffinity(0))
WEIGHT_BYTES = {"float32": 4, "int16": 2, "int8": 1}


def hub_name(model: str) -> str:
    return str(MODELS[model][0])


def output_of(*command: object) -> str:
    arguments = [str(argument) for argument in command]
    process = subprocess.run(arguments, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed: {process.stderr}")
    return process.stdout


@functools.cache
def exported(model: str) -> Path:
    path = WORK / f"{model}.onnx"
    output_of(SARD, "export", hub_name(model), path)
    return path


@functools.cache
def limits() -> dict[str, float]:
    """Operations a second by number format, and bytes a second as "bandwidth"."""
    WORK.mkdir(exist_ok=True)
    source = Path(__file__).with_name("limits.c")
    output_of("cc", "-O2", "-march=native", "-fopenmp", source, "-o", WORK / "limits")
    return dict(json.loads(output_of(WORK / "limits")))


def texts_file(name: str, texts: list[str]) -> Path:
    WORK.mkdir(exist_ok=True)
    path = WORK / f"{name}.txt"
    path.write_text("".join(text + "\n" for text in texts), encoding="utf-8")
    return path


def sard_bench(*arguments: object) -> Any:
    """What `sard bench` prints, which warms up and then times calls of the C API."""
    return json.loads(output_of(SARD, "bench", *arguments, "--json"))


def sard_seconds(*arguments: object, rounds: int = 1) -> Callable[[], float]:
    """A contestant that gives sard's time for one text, or for one run of a graph."""
    return lambda: sard_bench(*arguments, "--rounds", rounds)["best_ms"] / 1e3
