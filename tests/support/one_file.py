"""Running files that hold a search or a tokenizer, in ONNX Runtime and in sard."""

import numpy as np
import onnxruntime
import onnxruntime_extensions

from support.common import sard
from support.generating import setting_flags
from support.library import Model


def export(model, path, *flags, **settings):
    sard("export", model, path, *flags, *setting_flags(settings))
    return path


def in_onnx_runtime(path, extensions=False, threads=1):
    """A function from named inputs to the list of outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if extensions:
        options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def in_sard(path, rewrites=True, threads=1):
    model = Model(path, threads=threads)
    return lambda inputs: list(model.run(inputs, rewrites=rewrites).values())


def engines(path, extensions=False, threads=1):
    """Each is made when its turn comes, so that large models are loaded one at a time."""
    yield in_onnx_runtime(path, extensions, threads)
    yield in_sard(path, threads=threads)


def padded(rows, pad=0, left=False):
    """The ids and the mask."""
    width = max(map(len, rows))
    ids, mask = np.full((len(rows), width), pad), np.zeros((len(rows), width), np.int64)
    for index, row in enumerate(rows):
        place = slice(width - len(row), None) if left else slice(len(row))
        ids[index, place], mask[index, place] = row, 1
    return ids, mask


def search_inputs(prompts, beams, new_tokens, start=None):
    """`start` is None for a decoder alone."""
    ids, mask = padded(prompts, left=start is None)
    inputs = {"input_ids": ids, "attention_mask": mask, "num_beams": np.array(beams)}
    if start is None:
        return {**inputs, "max_length": np.array(ids.shape[1] + new_tokens)}
    length, first = np.array(1 + new_tokens), np.array(start)
    return {**inputs, "max_length": length, "decoder_start_token_id": first}


def text_inputs(texts, new_tokens=None):
    inputs = {"text": np.array(texts, dtype=object)}
    return inputs if new_tokens is None else {**inputs, "num_tokens": np.array(new_tokens)}
