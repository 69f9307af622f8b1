"""What the Python package costs: its import, and a call beside the same call from C."""

import functools
import importlib
import os
import subprocess
import sys

from support.common import BUILD

from bench import contest
from bench.setting import WORK, exported, sard_seconds

TEXT = "This film is so bad"
CALLS = 2000
TIMED_IMPORT = """
import time, numpy
start = time.perf_counter()
import sard
print(time.perf_counter() - start)
"""


def import_seconds() -> float:
    """With the bytecode cached, as pip leaves it."""
    env = os.environ | {"PYTHONPATH": str(BUILD / "python"), "PYTHONDONTWRITEBYTECODE": ""}
    env["PYTHONPYCACHEPREFIX"] = str(WORK / "bytecode")
    return float(subprocess.check_output([sys.executable, "-c", TIMED_IMPORT], env=env))


def run(rounds: int, only: str) -> None:
    columns = ["Work", "C, ms", "Python, ms", "Python adds"]
    contest.print_heading("The Python package", columns)
    if only in (name := "import sard, after NumPy"):
        seconds = contest.milliseconds(min(import_seconds() for _ in range(1 + 4 * rounds)))
        contest.print_row(name, "", seconds, f"{seconds} ms")

    sys.path.insert(0, str(BUILD / "python"))
    sard = importlib.import_module("sard")
    for precision in "float32", "int8":
        if only not in (name := f"all-MiniLM-L6-v2 in {precision}, one short sentence"):
            continue
        path = exported("minilm")
        embed = sard.pipeline("feature-extraction", path, precision=precision)
        contestants = {
            "sard in C": sard_seconds(path, TEXT, "--precision", precision, rounds=CALLS),
            "sard in Python": contest.timed(functools.partial(embed, TEXT), repeats=CALLS),
        }
        in_c, in_python = contest.best_times(contestants, rounds).values()
        added = f"{in_python / in_c - 1:.1%}"
        contest.print_row(name, f"{in_c * 1e3:.3f}", f"{in_python * 1e3:.3f}", added)
