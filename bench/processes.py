"""The time and peak memory of a whole process."""

import subprocess
import time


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
