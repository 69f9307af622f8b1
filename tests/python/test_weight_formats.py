"""One tiny BERT exports alike from every format that PyTorch and Keras save it in."""

import shutil

import numpy as np
import pytest
from support.common import FIXTURES, sard_error
from support.weight_formats import assert_bert_axes, check_export

SAVED = FIXTURES / "weight_formats"
FORMATS = sorted(path.name for path in SAVED.iterdir() if path.is_dir() and path.name != "views")
EXPECTED = dict(np.load(SAVED / "expected.npz"))
INPUTS = {name: EXPECTED[name] for name in ("input_ids", "attention_mask", "token_type_ids")}


def checkpoint_in(tmp_path, saved_as):
    folder = shutil.copytree(SAVED / saved_as, tmp_path / "моя модель")
    for name in ("config.json", "vocab.txt"):
        shutil.copy(SAVED / "safetensors" / name, folder)
    return folder


@pytest.mark.parametrize("saved_as", FORMATS)
def test_export(tmp_path, saved_as):
    folder, path = checkpoint_in(tmp_path, saved_as), tmp_path / "model.onnx"
    check_export(path, folder, INPUTS, [EXPECTED["logits"]])
    outputs = [EXPECTED["last_hidden_state"], EXPECTED["pooler_output"]]
    assert_bert_axes(check_export(path, folder, INPUTS, outputs, "--task", "feature-extraction"))


def test_a_missing_shard_is_named(tmp_path):
    folder = checkpoint_in(tmp_path, "keras-shards")
    (folder / "tf_model-00002-of-00002.h5").unlink()
    assert "tf_model-00002-of-00002.h5" in sard_error("export", folder, tmp_path / "model.onnx")


@pytest.mark.parametrize("saved_as", ["safetensors", "pytorch-zip", "pytorch-legacy", "keras"])
def test_a_cut_file_gets_one_line(tmp_path, saved_as):
    folder = checkpoint_in(tmp_path, saved_as)
    (weights,) = folder.glob("*model.*")
    weights.write_bytes(weights.read_bytes()[:-100])
    message = sard_error("export", folder, tmp_path / "model.onnx")
    assert weights.name in message and "cut short" in message
    assert not (tmp_path / "model.onnx").exists()
