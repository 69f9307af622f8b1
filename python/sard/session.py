"""Tensors in and tensors out, with the names and the habits of onnxruntime."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sard._origin import FOR_RUNNING, Source
from sard._tensors import DTYPE_NAMES, LAST_OF_NUMPY, to_array, to_tensor
from sard.errors import UnsupportedError
from sard.model import TOPIC_FILE, Model, Port, model_for

PROVIDER = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}
_NUMPY_NAMES = {name for type, name in DTYPE_NAMES.items() if type <= LAST_OF_NUMPY}


def get_available_providers() -> list[str]:
    return [PROVIDER]


class GraphOptimizationLevel(enum.IntEnum):
    """The first runs the nodes as written. The others all allow sard's rewrites."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class SessionOptions:
    """Setting one of onnxruntime's other options is an AttributeError."""

    __slots__ = "graph_optimization_level", "intra_op_num_threads"

    def __init__(self) -> None:
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.intra_op_num_threads = 0


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port) -> NodeArg:
    return NodeArg(port.name, f"tensor({_TYPE_NAMES.get(port.type, port.type)})", port.shape or [])


def _check_providers(providers: Sequence[Any], options: Sequence[Any]) -> None:
    pairs = [(each, None) if isinstance(each, str) else each for each in providers]
    others = ", ".join(name for name, _ in pairs if name != PROVIDER)
    if any(options) or any(given for name, given in pairs if name == PROVIDER):
        raise UnsupportedError("sard takes no provider options")
    if others and PROVIDER not in dict(pairs):
        raise UnsupportedError(f"sard runs on the CPU, and has no {others}")
    if others:
        warnings.warn(f"sard has no {others}, and runs on the CPU", stacklevel=3)


class InferenceSession:
    """onnxruntime's class of that name. It also takes `load`'s options, or what that returns."""

    def __init__(
        self,
        path_or_bytes: Model | Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        _check_providers(providers or (), provider_options or ())
        chosen = SessionOptions() if sess_options is None else sess_options
        if not isinstance(chosen, SessionOptions):
            raise TypeError("sess_options must be a sard.SessionOptions")
        if chosen.intra_op_num_threads:
            options = dict(threads=chosen.intra_op_num_threads, **options)
        self.model = model_for(FOR_RUNNING, path_or_bytes, **options)
        self._rewrites = chosen.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        self._dtypes = {p.name: p.type for p in self.model.inputs if p.type in _NUMPY_NAMES}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. Lists are converted to their input's type."""
        if run_options is not None:
            raise UnsupportedError("sard takes no run_options")
        if isinstance(output_names, str):
            raise TypeError("output_names must be a list of names, or None")
        inputs = [
            to_tensor(name, value if type(value) is np.ndarray else self._array_of(name, value))
            for name, value in input_feed.items()
        ]
        outputs = self.model._handle.run(inputs, output_names, self._rewrites)
        return [to_array(*output) for output in outputs]

    def _array_of(self, name: str, value: Any) -> NDArray[Any]:
        array = np.asarray(value)
        if hasattr(value, "dtype"):
            return array
        if array.dtype.kind in "SU":
            return np.array(value, object)  # NumPy's own strings lose their final NULs
        wanted = np.dtype(self._dtypes.get(name, array.dtype))
        loses_fractions = array.size and array.dtype.kind == "f" and wanted.kind not in "fc"
        return array if loses_fractions else np.asarray(value, wanted)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs if not port.optional]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs if port.optional]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        header = self.model._describe(TOPIC_FILE)
        return ModelMetadata(**header, custom_metadata_map=self.model.metadata)

    def get_providers(self) -> list[str]:
        return [PROVIDER]
