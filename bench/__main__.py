"""python -m bench [GROUP...] [--only WORDS] [--rounds N]"""

import argparse
import importlib
import importlib.metadata
import os
import re
import sys
from pathlib import Path

GROUPS = [
    "encoders",
    "startup",
    "tokenizing",
    "foreign_files",
    "generation",
    "one_file",
    "precisions",
    "shapes",
    "searches",
    "streams",
    "python_package",
    "threads",
]
PEERS = ["onnxruntime", "openvino", "tokenizers"]


def print_machine() -> None:
    from bench.setting import THREADS, limits

    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["CPU"]
    print(
        f"{names[0]}, {THREADS} threads: {limits()['float32'] / 1e9:.0f} Gop/s in float32, "
        f"{limits()['bandwidth'] / 1e9:.0f} GB/s from memory."
    )
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in PEERS) + ".")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times sard beside its peers.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--only", default="", help="the rows whose name holds these words")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")

    # Before any peer is imported: no telemetry, and no idle threads to compete with the timed ones.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.update(OPENBLAS_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the other exporters' files
    print_machine()
    for group in arguments.groups or GROUPS:
        importlib.import_module(f"bench.{group}").run(arguments.rounds, arguments.only)


main()
