"""The command on files of each format, and on ten times as much: its time and its memory."""

import csv
import json

from bench import contest, corpus
from bench.precisions import our_variant
from bench.processes import Process
from bench.setting import SARD, WORK, texts_file

TEXTS = 1000


def input_flags(kind: str, texts: list[str]) -> list[object]:
    if kind == "lines":
        return ["--input", texts_file(f"stream-{len(texts)}", texts)]
    path = WORK / f"stream-{len(texts)}.{kind}"
    with path.open("w", encoding="utf-8", newline="") as file:
        if kind == "csv":
            csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
        else:
            file.writelines(json.dumps({"id": i, "text": t}) + "\n" for i, t in enumerate(texts))
    return ["--input", path, "--column", "text"]


def run(rounds: int, only: str) -> None:
    columns = ["Input", "Output", f"{TEXTS:,} texts, ms", "Ten times as many", "Memory, MB"]
    contest.print_heading("sard embed on MiniLM in int8, the whole process", columns)
    model = our_variant("minilm", "int8")
    for kind, output in ("lines", "npy"), ("csv", "npy"), ("jsonl", "json"):
        if only not in f"{kind} {output}":
            continue
        flags = ["-o", WORK / f"vectors.{output}", *["--json"] * (output == "json")]
        small, large = (
            Process(SARD, "embed", *model, *input_flags(kind, corpus.sentences(count)), *flags)
            for count in (TEXTS, 10 * TEXTS)
        )
        times = contest.best_times({"sard": small, "sard, large": large}, rounds)
        growth = f"{times['sard, large'] / times['sard']:.1f}x"
        memory = f"{small.megabytes:.0f}, then {large.megabytes:.0f}"
        contest.print_row(kind, output, contest.milliseconds(times["sard"]), growth, memory)
