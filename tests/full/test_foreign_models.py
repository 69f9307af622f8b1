"""Real models as Optimum, PyTorch and ONNX Runtime's optimizer write them."""

import numpy as np
import pytest
from support.common import sard
from support.comparison import (
    assert_as_accurate_as_reference,
    assert_fully_fused,
    assert_runs_like_reference,
    transformer_cases,
)
from support.foreign import foreign

# Recipe, model, file, and how many attentions it has.
ENCODERS = [
    ("optimum", "minilm", "model", 6),
    ("optimum-eager", "minilm", "model", 6),
    ("optimum-O2", "minilm", "model", 6),
    ("optimum-eager-O2", "minilm", "model", 6),
    ("torchscript", "minilm", "model", 6),
    ("dynamo", "minilm", "model", 6),
    ("download", "xenova", "model", 6),
    ("optimum", "sst2", "model", 6),
    ("optimum-O2", "sst2", "model", 6),
    ("optimum", "roberta", "model", 12),
    ("optimum", "xlmr", "model", 12),
    ("optimum", "mpnet", "model", 12),
    ("optimum", "t5", "encoder_model", 6),
    ("optimum", "bart", "encoder_model", 6),
]
DECODERS = [
    ("optimum", "gpt2", "model", 12),
    ("optimum", "t5", "decoder_model_merged", 24),
    ("optimum", "bart", "decoder_model_merged", 24),
]


@pytest.mark.parametrize("recipe, model, file, attentions", ENCODERS + DECODERS)
def test_file_is_fused_and_right(recipe, model, file, attentions):
    path = foreign(recipe, model) / f"{file}.onnx"
    encoder = "decoder" in file and path.with_name("encoder_model.onnx")
    assert_runs_like_reference(path, lambda session: transformer_cases(session, encoder))
    assert_fully_fused(path, attentions, is_encoder=(recipe, model, file, attentions) in ENCODERS)


@pytest.mark.parametrize("recipe, model", [row[:2] for row in ENCODERS if row[2] == "model"])
def test_text_task_skips_padding(recipe, model):
    task = "classify" if model == "sst2" else "embed"
    arguments = ["a short text", "one", "--task", task, "--profile", "--rounds", 1]
    assert "PackedAttention" in sard("bench", foreign(recipe, model), *arguments).stdout


def test_int8_file_is_as_accurate_as_in_onnx_runtime():
    folder = foreign("download", "xenova")
    assert_as_accurate_as_reference(folder / "model_quantized.onnx", folder / "model.onnx")


@pytest.mark.parametrize("depth", ["18", "50"])
def test_resnet_is_right(depth):
    images = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    path = foreign("resnet", depth) / "model.onnx"
    assert_runs_like_reference(path, lambda _: [{"input": images[:1]}, {"input": images}])
