"""Running the Python package in a process of its own, and replaying transformers' calls on it."""

import os
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import sard

from support.common import BUILD

WITH_PACKAGE = {"PYTHONPATH": str(BUILD / "python")}


def run_python(code, *arguments, python=sys.executable, env=None, **options):
    """What a program prints. One that hangs fails the test."""
    process = subprocess.run(
        [python, "-c", code, *map(str, arguments)],
        env=os.environ | WITH_PACKAGE | (env or {}),
        **{"capture_output": True, "text": True, "timeout": 600, **options},
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def plain(value):
    """As it would come back from JSON."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def replay(call, model):
    """Our result for a call of scripts/fixtures/python_calls.py."""
    if call["task"] == "tokenizer":
        function = sard.Tokenizer.from_pretrained(model)
    else:
        function = sard.pipeline(call["task"], model, **call["defaults"])
    if not call["lazy"]:
        return plain(function(*call["arguments"], **call["keywords"]))
    results = function(iter(call["arguments"][0]), **call["keywords"])
    assert isinstance(results, Iterator)
    return plain(list(results))
