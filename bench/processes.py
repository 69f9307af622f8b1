"""Contestants that are processes of their own."""

import json
import subprocess
import time
from pathlib import Path

from support.environments import python_of

from bench.setting import THREADS


class Process:
    """A contestant that also keeps its peak resident size."""

    def __init__(self, *command: object) -> None:
        self.command = [str(argument) for argument in command]
        self.megabytes = 0.0

    def __call__(self) -> float:
        # A direct child would count the memory of this process, from before its exec.
        command = ["/usr/bin/time", "--format=%M", *self.command]
        start = time.perf_counter()
        finished = subprocess.run(command, capture_output=True, text=True, check=True)
        seconds = time.perf_counter() - start
        self.megabytes = max(self.megabytes, int(finished.stderr.split()[-1]) * 1024 / 1e6)
        return seconds


class PeerGenerator:
    """A contestant that runs peer_generator.py, and is warm from the start."""

    def __init__(self, engine: str, path: object, prompts: list[list[int]], **job: object) -> None:
        job |= {"engine": engine, "path": str(path), "prompts": prompts, "threads": THREADS}
        python = python_of("optimum" if engine == "optimum" else "generators")
        command = [python, Path(__file__).with_name("peer_generator.py"), json.dumps(job)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.outputs: list[list[int]] = []
        self()

    def __call__(self) -> float:
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        self.outputs = reply["outputs"]
        return float(reply["seconds"])
