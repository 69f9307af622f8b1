"""Exporting, shrinking, checking and saving from Python. The command's files are the standard."""

import io
import shutil
import tomllib

import numpy as np
import pytest
import sard
from onnx import helper
from support.common import ROOT, sard_json
from support.common import sard as command
from support.generating import GENERATORS
from support.graphs import floats, make_model
from support.models import MODELS, assert_runs_right, cases, edited_copy

CLASSIFIER = MODELS / "bert-classifier"


@pytest.fixture
def exported(tmp_path):
    sard.export(CLASSIFIER, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(
    "model, options, flags",
    [
        (CLASSIFIER, {"opset": 14}, "--opset 14"),
        (CLASSIFIER, {"task": "feature-extraction"}, "--task feature-extraction"),
        (CLASSIFIER, {"quantize": True, "max_error": 0.2}, "--quantize --max-error 0.2"),
        (
            CLASSIFIER,
            {"inputs": ["input_ids"], "rename": {"logits": "out"}},
            "--inputs input_ids --rename logits=out",
        ),
        (
            GENERATORS / "gpt2-lm",
            {"search": True, "text": True, "settings": {"num_beams": np.int64(2)}},
            "--search --text --num-beams 2",
        ),
    ],
)
def test_an_export_is_the_commands(model, options, flags, tmp_path):
    path = tmp_path / "model.onnx"
    (printed,) = sard_json("export", model, path, *flags.split())
    written = path.read_bytes()
    path.unlink()
    report = sard.export(model, path, **options)
    assert path.read_bytes() == written
    assert [sard.inspect(path)] == sard_json("inspect", path)
    assert report.keys() == printed.keys() and str(path) in str(report)


def test_a_model_in_memory_is_exported_through_its_own_files(tmp_path):
    class InMemory:
        name_or_path = str(CLASSIFIER)

        def save_pretrained(self, folder):
            self.folder = folder
            for name in "config.json", "model.safetensors":
                shutil.copy(CLASSIFIER / name, folder)

    model, path = InMemory(), tmp_path / "model.onnx"
    sard.export(model, path)
    assert not (tmp_path / model.folder).exists()
    assert_runs_right(path, cases("bert-classifier").values())
    assert sard.pipeline(model=path)("so bad") == sard.pipeline(model=CLASSIFIER)("so bad")


def test_a_file_object_gets_the_same_bytes(exported, tmp_path):
    class Unbuffered(io.BytesIO):
        def write(self, data):
            return super().write(data[:1000])

    model = sard.load(exported)
    sard.save(model, tmp_path / "copy.onnx")
    assert sard.save(model) == (tmp_path / "copy.onnx").read_bytes() == exported.read_bytes()
    for write, source in (sard.save, model), (sard.export, CLASSIFIER):
        write(source, stream := Unbuffered())
        assert stream.getvalue() == exported.read_bytes()
    with pytest.raises(TypeError, match="string argument"):
        sard.save(model, io.StringIO())


@pytest.mark.parametrize("name", ["quantize", "optimize"])
def test_shrinking_is_the_commands(name, exported, tmp_path):
    command(name, exported, tmp_path / "theirs.onnx")
    getattr(sard, name)(exported)
    ours = tmp_path / f"model-{name}d.onnx"
    assert ours.read_bytes() == (tmp_path / "theirs.onnx").read_bytes()
    with pytest.raises(sard.ArgumentError, match="needs an output"):
        getattr(sard, name)(exported.read_bytes())


def test_verify_returns_a_report_or_raises_with_one(exported, tmp_path):
    assert [sard.verify(exported, CLASSIFIER)] == sard_json(
        "verify", exported, "--against", CLASSIFIER
    )
    other = edited_copy("bert-classifier", tmp_path, hidden_act="relu")
    texts = [("so bad", "the fox")]
    with pytest.raises(sard.MismatchError, match="logits") as caught:
        sard.verify(exported, against=other, texts=texts)
    assert caught.value.report["outputs"][0]["share_of_tolerance"] > 1
    assert sard.verify(exported, against=other, texts=texts, atol=100)
    with pytest.raises(TypeError, match="no PyTorch module"):
        sard.verify(exported, against=object())


def test_a_model_that_cannot_run_is_still_loaded_and_saved():
    node = helper.make_node("Det", ["x"], ["y"])
    data = make_model([node], [floats("x")], [floats("y")]).SerializeToString()
    model = sard.load(data)
    assert sard.save(model) == data
    assert "Det" in sard.inspect(model)["lacking"]
    with pytest.raises(sard.UnsupportedError, match="Det"):
        sard.InferenceSession(model)


def test_the_package_has_the_librarys_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] == sard.__version__ == command("--version").stdout.split()[1]
