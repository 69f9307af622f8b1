"""What the quick and the full tests of the weight formats share."""

import onnx
import onnxruntime

from support.common import assert_equal, sard


def check_export(path, source, inputs, expected, *flags):
    """Exports at opset 12, and holds the file's results in ONNX Runtime to the expected ones."""
    sard("export", source, path, "--opset", 12, *flags)
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 12)]
    session = onnxruntime.InferenceSession(path)
    for actual, wanted in zip(session.run(None, inputs), expected, strict=True):
        assert_equal(actual, wanted)
    return session


def assert_bert_axes(session):
    """Three inputs and the first output have a dynamic batch and sequence, the second a batch."""
    inputs, (hidden, pooled) = session.get_inputs(), session.get_outputs()
    assert [port.name for port in inputs] == ["input_ids", "attention_mask", "token_type_ids"]
    batch, sequence, width = hidden.shape
    assert isinstance(batch, str) and isinstance(sequence, str) and batch != sequence
    assert all(port.shape == [batch, sequence] for port in inputs)
    assert isinstance(width, int) and pooled.shape == [batch, width]
