"""Export Hugging Face transformers to ONNX, and run them. See docs/python.md."""

from sard._native import version as __version__
from sard.convert import Report, export, optimize, quantize, verify
from sard.errors import (
    ArgumentError,
    Error,
    FileError,
    InvalidError,
    MismatchError,
    NetworkError,
    NotFoundError,
    OutOfMemoryError,
    TruncationWarning,
    UnsupportedError,
)
from sard.model import Model, Port, inspect, load, save
from sard.pipelines import Pipeline, pipeline
from sard.session import (
    GraphOptimizationLevel,
    InferenceSession,
    SessionOptions,
    get_available_providers,
)
from sard.tokenizer import Tokenizer

__all__ = [
    "ArgumentError",
    "Error",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidError",
    "MismatchError",
    "Model",
    "NetworkError",
    "NotFoundError",
    "OutOfMemoryError",
    "Pipeline",
    "Port",
    "Report",
    "SessionOptions",
    "Tokenizer",
    "TruncationWarning",
    "UnsupportedError",
    "__version__",
    "export",
    "get_available_providers",
    "inspect",
    "load",
    "optimize",
    "pipeline",
    "quantize",
    "save",
    "verify",
]
