"""The examples in the README and the docs print what the pages say, on the real models."""

import shutil

import pytest
from support import manual
from support.cluster import run_on_cluster
from support.package import run_python

SAVE_WEIGHTS = """
import huggingface_hub, safetensors.torch, torch
path = huggingface_hub.hf_hub_download("FacebookAI/roberta-base", "model.safetensors")
torch.save(safetensors.torch.load_file(path), "pytorch_model.bin")
"""


@pytest.fixture
def folder(tmp_path):
    manual.prepare(tmp_path)
    yield tmp_path
    shutil.rmtree(tmp_path)  # gigabytes, which pytest would keep


@pytest.mark.parametrize("page", manual.WITH_EXAMPLES)
def test_a_page_prints_what_it_says(page, folder):
    if any("pytorch_model.bin" in line for line, _ in manual.commands(page)):
        run_python(SAVE_WEIGHTS, cwd=folder)
    for printed, promised in manual.run_commands(page, folder):
        assert not promised or printed.split() == promised.split()
    for package, program in manual.programs(page).items():
        run = run_on_cluster if package == "ray" else run_python
        manual.assert_prints_its_comments(program, run(program, cwd=folder))


def test_the_examples_in_c(folder):
    whole, fragments = manual.c_programs()
    assert manual.run_c(whole, folder) == "NEGATIVE 0.9998\n"
    assert manual.run_c(fragments, folder) == "Gute Nacht."
