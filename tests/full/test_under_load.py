"""The C tests of faults and load at full length, and a model past 2 GB."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import torch
import transformers
from support.common import BUILD, assert_equal, sard, sard_json
from support.models import MODELS, run_onnxruntime, run_sard, session_of
from support.quantizing import relative_error


def run_c_test(build, name, *patterns, **env):
    subprocess.run([build / "tests" / "c" / name, *patterns], env=os.environ | env, check=True)


def test_every_fault_in_turn():
    run_c_test(BUILD, "test_faults", SARD_TEST_EVERY_FAULT="1")


# The sanitizer cannot start threads in a forked child, so those tests are left out. Nor can it see
# the lock that the C library holds to reload an unset TZ, which libzip makes it do.
@pytest.mark.parametrize("pattern", ["eight_threads*", "memory_is_flat*"])
def test_threads_are_clean_under_thread_sanitizer(pattern):
    run_c_test(BUILD / "races", "test_load", pattern, TSAN_OPTIONS="halt_on_error=1", TZ="UTC0")


def test_memory_is_flat_over_100_000_requests():
    run_c_test(BUILD, "test_load", "memory_is_flat*", SARD_TEST_REQUESTS="100000")


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def save_large_model(folder, inputs):
    """Random weights in the shape of xlm-roberta-large. Returns transformers' answer."""
    config = transformers.XLMRobertaConfig(
        vocab_size=250002,
        hidden_size=1024,
        num_hidden_layers=24,
        num_attention_heads=16,
        intermediate_size=4096,
        max_position_embeddings=514,
        type_vocab_size=1,
    )
    torch.manual_seed(0)
    model = transformers.XLMRobertaModel(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    for path in (MODELS / "xlm-roberta-mlm").glob("tokenizer*"):
        shutil.copy(path, folder)
    tensors = {name: torch.tensor(array) for name, array in inputs.items()}
    return model(**tensors).last_hidden_state.numpy()


def test_a_model_past_2_gb_exports_optimizes_quantizes_and_runs(folder):
    ids = np.array([[0, 17, 250001, 131072, 99, 2]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    expected = save_large_model(folder / "checkpoint", inputs)
    path, narrow = folder / "model.onnx", folder / "int8.onnx"

    def answers(model):
        yield run_sard(model, inputs)["last_hidden_state"]
        yield run_onnxruntime(session_of(model), inputs)["last_hidden_state"]

    sard("export", folder / "checkpoint", path)
    shutil.rmtree(folder / "checkpoint")
    sard("optimize", path, path)
    size = path.with_suffix(".onnx_data").stat().st_size
    assert size > 2**31
    for answer in answers(path):
        assert_equal(answer, expected)

    (folder / "texts.txt").write_text("the dog is bad\na quick brown fox\n")
    sard("quantize", path, narrow, "--input", folder / "texts.txt")
    assert narrow.stat().st_size < size / 2
    for answer in answers(narrow):
        assert relative_error(answer, expected) < 0.03
    assert len(sard_json("embed", narrow, "the dog")[0]) == 1024
