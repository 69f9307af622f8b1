"""The tiny models of tests/fixtures/generators, and stepping through exported decoders."""

import json

import numpy as np
import onnx

from support.common import FIXTURES, assert_equal
from support.models import run_onnxruntime, session_of

GENERATORS = FIXTURES / "generators"
WRITERS = ["gpt2-lm", "bart-lm", "t5-lm", "flan-lm"]


def generated(name):
    """What transformers generates: see scripts/fixtures/generators.py."""
    return json.loads((GENERATORS / name / "generated.json").read_text())


def setting_flags(settings):
    return [word for key in settings for word in ("--set", f"{key}={json.dumps(settings[key])}")]


def assert_logits_equal(actual, expected, inputs):
    """Leaves out the padding of a decoder alone, whose keys are all masked."""
    real = np.ones(expected.shape[:2], bool)
    if "decoder_input_ids" not in inputs:
        real = inputs["attention_mask"][:, -real.shape[1] :] == 1
    assert actual.shape == expected.shape
    assert_equal(actual[real], expected[real])


def size_of(axis):
    return axis if isinstance(axis, int) else 1


def assert_steps_equal(path, steps, run=None):
    """Takes a file, or a folder's two, through steps of (inputs, outputs) that share a cache.

    They run in ONNX Runtime, unless `run` takes the file's place.
    """
    session = session_of(path / "decoder_model_merged.onnx" if path.is_dir() else path)
    rows = len(steps[0][0]["input_ids"])
    pasts = {  # an axis that is left open takes any size on the first step
        port.name: np.zeros((rows, size_of(port.shape[1]), 0, size_of(port.shape[3])), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past_key_values")
    }
    for index, (inputs, expected) in enumerate(steps):
        given = dict(inputs)
        if path.is_dir():
            source = {name: inputs[name] for name in ("input_ids", "attention_mask")}
            [states] = session_of(path / "encoder_model.onnx").run(None, source)
            given = {
                "input_ids": inputs["decoder_input_ids"],
                "encoder_hidden_states": states,
                "encoder_attention_mask": inputs["attention_mask"],
            }
        if "decoder_input_ids" in inputs:
            given["use_cache_branch"] = np.array([index > 0])
        outputs = run(given | pasts) if run else run_onnxruntime(session, given | pasts)
        assert_logits_equal(outputs["logits"], expected["logits"], inputs)
        pasts = {name: outputs[name.replace("past_key_values", "present")] for name in pasts}


def stored_bytes(path):
    """Of the float weights in a file, its subgraphs' included."""

    def count(graph):
        inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
        floats = [each for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT]
        return sum(4 * int(np.prod(each.dims)) for each in floats) + sum(map(count, inner))

    return count(onnx.load(path, load_external_data=False).graph)
