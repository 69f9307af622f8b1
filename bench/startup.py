"""Opening DistilBERT SST-2, and exporting it, with a warm file cache."""

import sys
import time
from pathlib import Path

from support.environments import python_of
from support.foreign import foreign

from bench import contest
from bench.first_answer import first_answer
from bench.processes import Process
from bench.setting import SARD, WORK, exported, hub_name, sard_bench

TEXT = "This film is so bad"


def peer_opening(model: str | bytes, tokenizer: Path) -> contest.Contestant:
    def contestant() -> float:
        start = time.perf_counter()
        _answer_and_session = first_answer(model, str(tokenizer), TEXT)
        return time.perf_counter() - start

    return contestant


def opening(origin: str) -> dict[str, contest.Contestant]:
    def ours() -> float:
        times = sard_bench(exported("sst2"), TEXT, "--load", "--rounds", 1)
        return float(times[origin]["best_ms"]) / 1e3

    contestants: dict[str, contest.Contestant] = {"sard": ours}
    for name, recipe in ("ORT", "optimum"), ("ORT O2", "optimum-O2"):
        path = foreign(recipe, "sst2") / "model.onnx"
        model = str(path) if origin == "path" else path.read_bytes()
        contestants[name] = peer_opening(model, path.with_name("tokenizer.json"))
    return contestants


def whole_process() -> dict[str, Process]:
    folder = foreign("optimum", "sst2")
    files = folder / "model.onnx", folder / "tokenizer.json"
    return {
        "sard": Process(SARD, "classify", exported("sst2"), TEXT),
        "Python with ORT": Process(sys.executable, "-m", "bench.first_answer", *files, TEXT),
    }


def export() -> dict[str, Process]:
    optimum = [python_of("optimum"), "-m", "optimum.commands.optimum_cli", "export", "onnx"]
    model = hub_name("sst2")
    return {
        "sard": Process(SARD, "export", model, WORK / "export.onnx"),
        "Optimum": Process(*optimum, "-m", model, "--task", "text-classification", WORK / "export"),
    }


def run(rounds: int, only: str) -> None:
    size = exported("sst2").stat().st_size / 1e6
    columns = ["Work", *contest.VERDICT_COLUMNS, "sard, MB", "Peer, MB"]
    contest.print_heading(f"Start-up and export, for a file of {size:.0f} MB", columns)
    for origin in "path", "bytes":
        if only in (name := f"Open plus first answer, from {origin}"):
            times = contest.best_times(opening(origin), rounds)
            contest.print_row(name, *contest.verdict(times), "", "")
    for name, processes, its_rounds in (
        ("Whole process, to the first answer", whole_process(), rounds),
        ("Export with its check", export(), 2),
    ):
        if only in name:
            times = contest.best_times(processes, its_rounds)
            memory = [f"{process.megabytes:,.0f}" for process in processes.values()]
            contest.print_row(name, *contest.verdict(times), *memory)
