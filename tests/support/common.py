"""Running the sard command, and what "equal" means."""

import functools
import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
BUILD = Path(os.environ.get("SARD_BUILD", ROOT / "build"))
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@functools.cache
def command_for(instruction_set):
    """A build of the command that runs it here, or None."""
    for command in BUILD / "sard", BUILD / "sanitized" / "sard":
        call = {"env": {"SARD_ISA": instruction_set}, "capture_output": True}
        if command.exists() and subprocess.run([command, "--version"], **call).returncode == 0:
            return command
    return None


def sard(*args, stdin=None, env=None, status=0):
    """Runs the command, checks its exit status and returns the finished process."""
    forced = (env or {}).get("SARD_ISA")
    process = subprocess.run(
        [(forced and command_for(forced)) or BUILD / "sard", *map(str, args)],
        input=stdin if stdin is not None else "",
        capture_output=True,
        encoding=None if isinstance(stdin, bytes) else "utf-8",
        env={**os.environ, **(env or {})},
    )
    assert process.returncode == status, process.stderr
    return process


def sard_json(*args, **options):
    """The parsed lines that a command prints with --json."""
    output = sard(*args, "--json", **options).stdout
    return [json.loads(line) for line in output.split("\n") if line]


def sard_error(*args, status=1, **options):
    """The one line that a failing command prints."""
    lines = sard(*args, status=status, **options).stderr.strip().split("\n")
    assert len(lines) == 1, lines
    return lines[0]


def assert_equal(actual, expected):
    """Within rtol 1e-3, and atol 1e-5 times the largest magnitude (at least 1)."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    scale = max(1.0, float(np.abs(expected[np.isfinite(expected)]).max(initial=0)))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5 * scale)
