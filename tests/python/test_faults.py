"""Commands that write models, when the disk fills and when the output is the input.

tests/c/test_faults.c strikes each moment of the same work through the library.
"""

import os
import resource
import subprocess

import pytest
from support.common import BUILD, sard
from support.models import MODELS

CLASSIFIER = MODELS / "bert-classifier"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def answer(model):
    return sard("classify", model, "the dog", "--json").stdout


@pytest.mark.parametrize("over_old", [False, True])
@pytest.mark.parametrize("words", [["a.onnx"], ["a.onnx", "--external-data"], ["folder"]])
@pytest.mark.parametrize("command", ["export", "quantize"])
def test_a_file_that_cannot_grow_changes_nothing(command, words, over_old, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    output, *flags = tmp_path / words[0], *words[1:]
    if over_old:
        sard("export", MODELS / "distilbert-base", output, *flags)
    before = contents(tmp_path)
    call = [BUILD / "sard", command, CLASSIFIER, output, *flags]
    process = subprocess.run(call, capture_output=True, text=True, preexec_fn=limit)
    assert process.returncode == 1
    assert "File too large" in process.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
@pytest.mark.parametrize("command", ["export", "optimize", "quantize"])
def test_a_model_may_be_written_over_itself(command, flags, tmp_path):
    path, apart = tmp_path / "a" / "model.onnx", tmp_path / "b" / "model.onnx"
    sard("export", CLASSIFIER, path, *flags)
    flags = [] if command == "optimize" else flags
    sard(command, path, apart, *flags)
    sard(command, path, path, *flags)
    assert path.read_bytes() == apart.read_bytes()
    assert answer(path) == answer(apart)
    assert not [name for name in os.listdir(path.parent) if name.startswith(".")]


def test_the_name_of_standard_output_is_written_through(tmp_path):
    with (tmp_path / "log").open("a") as log:
        print("earlier", file=log, flush=True)
        call = [BUILD / "sard", "classify", CLASSIFIER, "the dog", "--json", "-o", "/dev/fd/1"]
        subprocess.run(call, stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "earlier\n" + answer(CLASSIFIER)
