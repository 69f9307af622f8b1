"""Running a case of scripts/fixtures/pipelines.py through the command, and judging the result."""

import json
import subprocess
import sys

import numpy as np

from support.common import BUILD, assert_equal, sard_json


def run_case(case, model, *extra, texts=None):
    texts = case["texts"] if texts is None else texts
    words = []
    for flag, value in case["flags"].items():
        words += [f"--{flag}"] if value is True else [f"--{flag}", value]
    columns = ["first", "second"][: len(texts[0])]
    lines = [json.dumps(dict(zip(columns, text, strict=True))) + "\n" for text in texts]
    words += [f"--column={column}" for column in columns]
    return sard_json(case["command"], model, *words, *extra, stdin="".join(lines))


def assert_same(actual, expected):
    """Scores and vectors are equal within the tolerance, and all else exactly."""
    if isinstance(expected, float) or is_vector(expected):
        assert_equal(np.float64(actual), expected)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in sorted(expected, key=lambda key: key == "score"):
            assert_same(actual[key], expected[key])
    elif isinstance(expected, list):
        assert len(actual) == len(expected), (actual, expected)
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same(actual_item, expected_item)
    else:
        assert actual == expected


def is_vector(value):
    return isinstance(value, list) and any(isinstance(item, float) for item in value)


def case_name(case):
    flags = [f"{flag}={value}" for flag, value in case["flags"].items()]
    pairs = ["pairs"] if len(case["texts"][0]) == 2 else []
    return "-".join([case["command"], case["model"].split("/")[-1], *pairs, *flags])


def peak_megabytes(*args):
    """Measured from a small interpreter, since a child starts with its parent's figure."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", script, BUILD / "sard", *map(str, args)]
    return int(subprocess.check_output(command)) / 1000
