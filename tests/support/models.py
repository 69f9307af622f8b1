"""The tiny checkpoints of tests/fixtures/models, and running an exported file both ways."""

import json
import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from support.common import FIXTURES, assert_equal, command_for, sard

MODELS = FIXTURES / "models"
NAMES = sorted(path.name for path in MODELS.iterdir())
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
DECODER_INPUTS = ("decoder_input_ids", "position_ids")
OPSETS = range(12, 24)


def instruction_sets():
    """Those that this processor runs, or that the sanitized build emulates."""
    names = ("avx512_vnni", "avx512", "avx_vnni", "avx2", "neon_dot", "neon", "plain")
    return [name for name in names if command_for(name)]


def cases(name, parent=MODELS):
    """A fixture's (inputs, outputs), by case."""
    found = {}
    for key, array in np.load(parent / name / "expected.npz").items():
        case, tensor = key.split(".")
        found.setdefault(case, ({}, {}))[tensor not in INPUTS + DECODER_INPUTS][tensor] = array
    return found


def export(model, path, *flags):
    """Exports to a file, which must pass the onnx package's full check."""
    sard("export", model, path, *flags)
    onnx.checker.check_model(path, full_check=True)
    return path


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run_onnxruntime(session, inputs):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def run_sard(model, inputs, *flags, env=None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "inputs.npz", **inputs)
        sard("run", model, folder / "inputs.npz", "-o", folder / "out", *flags, env=env)
        return {path.stem: np.load(path) for path in (folder / "out").iterdir()}


def assert_outputs_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_equal(actual[name], expected[name])


def assert_runs_right(path, examples):
    """In stock ONNX Runtime, and in sard on every instruction set."""
    session = session_of(path)
    for inputs, expected in examples:
        assert_outputs_equal(run_onnxruntime(session, inputs), expected)
        for name in instruction_sets():
            assert_outputs_equal(run_sard(path, inputs, env={"SARD_ISA": name}), expected)


def ports(path):
    """The inputs and the outputs of a file, each as {name: axes} in order."""
    graph = onnx.load(path, load_external_data=False).graph
    return [
        {
            port.name: [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]
            for port in side
        }
        for side in (graph.input, graph.output)
    ]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def read_weights(path):
    """A safetensors file of float32 tensors."""
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], "<f4").reshape(
            entry["shape"]
        )
        for name, entry in header.items()
    }


def write_weights(path, weights):
    header, offsets = {}, [0, 0]
    for name, array in weights.items():
        offsets = [offsets[1], offsets[1] + 4 * array.size]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for array in weights.values():
            np.asarray(array, "<f4").tofile(file)


def edited_copy(name, folder, edit_weights=None, parent=MODELS, **config):
    """A copy of a fixture with other config values, and weights that a function has changed."""
    copy = Path(shutil.copytree(parent / name, folder / name))
    edit_json(copy / "config.json", **config)
    if edit_weights:
        path = copy / "model.safetensors"
        write_weights(path, edit_weights(read_weights(path)))
    return copy


def without(*parts):
    """An edit for edited_copy that drops the weights whose names hold any of these."""
    return lambda weights: {
        name: array for name, array in weights.items() if not any(part in name for part in parts)
    }
