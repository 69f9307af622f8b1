"""From one thread to all, the serial share of a run, and more busy processes than cores."""

import contextlib
import functools
import json
import subprocess
import time
from collections.abc import Iterator

from bench import contest, corpus
from bench.setting import SARD, THREADS, exported, output_of, sard_seconds, texts_file

Flags = list[object]

# A crowd's work is long enough that starting and warming up hardly count, and are then taken off.
CROWD_SECONDS = 3.0


def workloads() -> Iterator[tuple[str, str, Flags]]:
    """A name, a model and the arguments of sard bench."""
    few = texts_file("few-sentences", corpus.sentences(16))
    many = texts_file("many-sentences", corpus.sentences(32 * THREADS))
    documents = texts_file("documents", corpus.documents(4))
    for model, task in ("sst2", "classify"), ("minilm", "embed"):
        singly: Flags = ["--task", task, "--one-at-a-time", "--input"]
        yield "One sentence at a time", model, [*singly, few]
        yield "One document at a time", model, [*singly, documents]
        yield "File of sentences", model, ["--task", task, "--input", many]
    prompt = corpus.of_length(1, 100, 130)[0]
    length = ["--set=max_new_tokens=32", "--set=min_new_tokens=32"]
    yield "Greedy, 32 tokens", "gpt2", [prompt, *length]
    german = f"translate English to German: {prompt}"
    yield "4 beams, 32 tokens", "t5", [german, *length, "--set=num_beams=4"]


def thread_counts() -> list[int]:
    return [2**power for power in range((THREADS - 1).bit_length())] + [THREADS]


def serial_seconds(flags: Flags) -> float:
    command = SARD.with_name("sard_serial_clock")
    report = json.loads(output_of(command, "bench", *flags, "--rounds", 3, "--json"))
    return float(report["best_ms"]) / 1e3


def crowd_seconds(flags: Flags, processes: int, rounds: int) -> float:
    """Until the last of some processes ends, each with the default number of threads."""
    command = [str(word) for word in (SARD, "bench", *flags, "--rounds", rounds)]
    start = time.perf_counter()
    with contextlib.ExitStack() as running:
        crowd = [
            running.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            for _ in range(processes)
        ]
    if any(process.returncode for process in crowd):
        raise RuntimeError(f"{' '.join(command)} failed")
    return time.perf_counter() - start


def seconds_per_round(flags: Flags, processes: int, rounds: int, repeats: int) -> float:
    """Of all the processes together, without what they take to start."""
    long, short = (
        min(crowd_seconds(flags, processes, count) for _ in range(repeats))
        for count in (1 + rounds, 1)
    )
    return (long - short) / (processes * rounds)


def kept_throughput(flags: Flags, repeats: int) -> float:
    report = json.loads(output_of(SARD, "bench", *flags, "--rounds", 2, "--json"))
    rounds = max(1, round(CROWD_SECONDS * 1e3 / report["best_ms"] / report["texts"]))
    processes = 2 * THREADS
    alone = seconds_per_round(flags, 1, rounds, repeats)
    return alone / seconds_per_round(flags, processes, max(2, rounds // processes), repeats)


def run(rounds: int, only: str) -> None:
    output_of("cmake", "--build", SARD.parent, "--target", "sard_serial_clock")
    counts = thread_counts()
    columns = ["Model", "Work", "1 thread, ms", *(f"{count} threads" for count in counts[1:])]
    crowd = f"Throughput of {2 * THREADS} processes"
    contest.print_heading("Threads, per text", [*columns, "Serial share", crowd])
    for name, model, arguments in workloads():
        if only not in f"{model} {name}":
            continue
        flags = [exported(model), *arguments]
        contestants = {
            f"sard {count}": sard_seconds(*flags, "--threads", count, rounds=3) for count in counts
        }
        contestants["sard serial"] = functools.partial(serial_seconds, flags)
        *times, serial = contest.best_times(contestants, rounds).values()
        gains = [f"{times[0] / seconds:.2f}x" for seconds in times[1:]]
        shares = f"{serial / times[-1]:.1%}", f"{kept_throughput(flags, min(rounds, 3)):.0%}"
        contest.print_row(model, name, contest.milliseconds(times[0]), *gains, *shares)
