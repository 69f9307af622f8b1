"""Holding sard to ONNX Runtime on one file, and seeing what it fused."""

import numpy as np
import onnxruntime

from support.common import assert_equal, sard_json
from support.library import Model

PADDINGS = {"right": slice(-2, None), "left": slice(0, 2), "interior": slice(1, 3)}
# Batch, new tokens, cached tokens and padding.
CASES = [(1, 1, 0, None), (1, 1, 6, None), (2, 5, 0, None)] + [
    case for padding in PADDINGS for case in [(3, 19, 0, padding), (2, 1, 5, padding)]
]


def reference_session(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options)


def padded_mask(batch, length, padding):
    """The last row is padded, where it has the room."""
    mask = np.ones((batch, length), np.int64)
    if padding and length > 3:
        mask[-1, PADDINGS[padding]] = 0
    return mask


def run_reference(session, inputs):
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def transformer_inputs(session, batch, length, past, padding, encoder=None):
    """Inputs for an encoder or a decoder that has Optimum's names.

    A cache and an encoder's states come from the model itself, as they do in use.
    """
    ports = {port.name: port for port in session.get_inputs()}
    caches = [name for name in ports if name.startswith("past_key_values")]
    if not caches:
        length, past = length + past, 0
    random = np.random.default_rng(batch * length + past)
    known = {
        "input_ids": random.integers(3, 30, (batch, length)),
        "token_type_ids": random.integers(0, 2, (batch, length)),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        "attention_mask": padded_mask(batch, past + length, padding),
        "use_cache_branch": np.array([past > 0]),
    }
    if encoder:
        source = transformer_inputs(encoder, batch, 7, 0, padding)
        known["encoder_attention_mask"] = source["attention_mask"]
        known["encoder_hidden_states"] = encoder.run(None, source)[0]
    if past:
        first = run_reference(
            session, transformer_inputs(session, batch, past, 0, padding, encoder)
        )
        known |= {name: first[name.replace("past_key_values", "present")] for name in caches}
    else:
        for name in caches:
            _, heads, _, size = ports[name].shape
            known[name] = np.zeros((batch, heads, 0, size), np.float32)
    return {name: known[name] for name in ports}


def assert_same_outputs(actual, session, inputs):
    for name, expected in run_reference(session, inputs).items():
        assert actual[name].dtype == expected.dtype
        assert_equal(actual[name], expected)


def assert_runs_like_reference(path, cases):
    """With rewrites on and off. `cases` makes a list of inputs for the reference's session."""
    session = reference_session(path)
    model = Model(path)
    for inputs in cases(session):
        for rewrites in (True, False):
            assert_same_outputs(model.run(inputs, rewrites=rewrites), session, inputs)


def transformer_cases(session, encoder_path=None):
    encoder = encoder_path and reference_session(encoder_path)
    return [transformer_inputs(session, *case, encoder) for case in CASES]


def planned(path):
    """How often each operator runs once the file is rewritten."""
    (summary,) = sard_json("inspect", path)
    return {**summary["fused"], **summary["unfused"]}


def assert_fully_fused(path, attentions, is_encoder):
    counts = planned(path)
    assert not counts.keys() & {"Softmax", "Erf", "Tanh", "ReduceMean", "Pow", "MatMul"}, counts
    assert counts.get("Attention", 0) + counts.get("PackedAttention", 0) == attentions, counts
    if is_encoder:  # the heads are absorbed and the mask is shared; a position bias is transposed
        assert counts.get("Transpose", 0) <= 1 and counts.get("Reshape", 0) <= 2, counts


def assert_as_accurate_as_reference(quantized, original):
    """The distance from float32, over all cases, is at most 1.2 times ONNX Runtime's."""
    exact, reference = reference_session(original), reference_session(quantized)
    errors = np.zeros(3)
    model = Model(quantized)
    for inputs in transformer_cases(exact):
        name = exact.get_outputs()[0].name
        results = [model.run(inputs, rewrites=rewrites)[name] for rewrites in (True, False)]
        results.append(reference.run([name], inputs)[0])
        errors += [np.square(result - exact.run([name], inputs)[0]).sum() for result in results]
    assert np.sqrt(errors[:2].max() / errors[2]) <= 1.2
