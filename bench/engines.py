"""The peers' engines behind one call, each at its best settings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import openvino

from bench.setting import THREADS

# From named arrays to the first output.
Engine = Callable[[dict[str, Any]], Any]


def onnx_runtime(path: Path) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    wanted = [session.get_outputs()[0].name]
    return lambda arrays: session.run(wanted, {name: arrays[name] for name in names})[0]


def open_vino(path: Path, precision: str = "f32") -> Engine:
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": THREADS,
    }
    model = openvino.Core().compile_model(path, "CPU", settings)
    request = model.create_infer_request()
    names = [port.any_name for port in model.inputs]
    return lambda arrays: request.infer(
        {name: arrays[name] for name in names}, share_inputs=True, share_outputs=True
    )[0]
