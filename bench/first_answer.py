"""python -m bench.first_answer MODEL.onnx TOKENIZER.json TEXT: ONNX Runtime's way to one answer."""

import sys
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


def first_answer(model: str | bytes, tokenizer: str, text: str) -> tuple[Any, Any]:
    """The label's number, and the session, which the caller frees outside its timing."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    ids = np.array([Tokenizer.from_file(tokenizer).encode(text).ids])
    logits = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0]
    return logits.argmax(), session


if __name__ == "__main__":
    print(first_answer(*sys.argv[1:])[0])
