"""Real models export at opset 12, with equal results, from files that PyTorch and Keras wrote."""

import shutil
import subprocess

import pytest
import torch
import transformers
from support.common import ROOT
from support.environments import python_of
from support.weight_formats import assert_bert_axes, check_export

TEXTS = ["This film is so bad", "A second, rather longer sentence makes the first one padded."]


@pytest.fixture(scope="module", params=["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def reference(request):
    torch.manual_seed(0)  # for the pooler, where the checkpoint has none
    model = transformers.AutoModel.from_pretrained(request.param).eval()
    return model, transformers.AutoTokenizer.from_pretrained(request.param)


def save_weights(model, saved_as, folder):
    if saved_as == "keras":
        source = folder / "source"
        model.save_pretrained(source)
        script = ROOT / "scripts" / "fixtures" / "keras_weights.py"
        job = f"{type(model).__name__},{source},{folder}"
        subprocess.run([python_of("tensorflow"), script, job], check=True)
        shutil.rmtree(source)
    else:
        model.config.save_pretrained(folder)
        path, zipped = folder / "pytorch_model.bin", saved_as == "zip"
        torch.save(model.state_dict(), path, _use_new_zipfile_serialization=zipped)


@pytest.mark.parametrize("saved_as", ["zip", "legacy", "keras"])
def test_export(tmp_path, reference, saved_as):
    model, tokenizer = reference
    folder = tmp_path / "checkpoint"
    tokenizer.save_pretrained(folder)
    save_weights(model, saved_as, folder)
    encoded = tokenizer(TEXTS, TEXTS[:1] * 2, padding=True, return_tensors="pt")
    with torch.no_grad():
        outputs = model(**encoded)

    inputs = {name: tensor.numpy() for name, tensor in encoded.items()}
    expected = [outputs.last_hidden_state.numpy(), outputs.pooler_output.numpy()]
    session = check_export(
        folder / "model.onnx", folder, inputs, expected, "--task", "feature-extraction"
    )
    if model.config.model_type == "bert":
        assert_bert_axes(session)
    shutil.rmtree(folder)  # a gigabyte, which pytest would keep
