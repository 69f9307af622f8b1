"""Measuring a quantized model from outside."""

import numpy as np


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def first_step_inputs(session, tokens, source=None):
    """For a step graph to read all of `tokens` at once, with nothing cached."""
    tokens = np.array([tokens], np.int64)
    ids = tokens if source is None else np.array([source], np.int64)
    known = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(ids.size)[None],
        "decoder_input_ids": tokens,
        "use_cache_branch": np.array([False]),
    }
    return {
        port.name: known[port.name]
        if port.name in known
        else np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
    }
