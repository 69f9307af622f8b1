"""Rewrites the generated part of docs/operators.md. Needs the build and the tests' packages."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    node_cases = importlib.import_module("support.node_cases")
    node_cases.PAGE.write_text(node_cases.operators_page())
