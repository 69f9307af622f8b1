"""Loading, describing and saving models."""

import functools
import io
import json
import os
import threading
import weakref
from typing import Any, NamedTuple, overload

from sard import _native, _workers
from sard._arguments import Path, Writable, count, target_of
from sard._origin import FOR_READING, FOR_RUNNING, Origin, Pretrained, Source, origin_of
from sard.errors import ArgumentError, UnsupportedError

TOPIC_FILE, TOPIC_TASK, TOPIC_TOKENIZER = range(3)
MODELS_KEPT_BY_A_WORKER = 4


class Port(NamedTuple):
    """An input or an output. An axis is its size, its name if it is dynamic, or None."""

    name: str
    type: str
    shape: list[int | str | None] | None
    optional: bool


class Model:
    """What `load` returns. It never changes, and threads, pipelines and sessions may share it."""

    def __init__(self, origin: Origin, purpose: int, threads: int | None) -> None:
        self._origin, self._purpose, self._threads = origin, purpose, threads
        self._identity = os.urandom(16)
        self._refusal: str | None = None  # why it cannot run
        self._handle  # noqa: B018 (so that a bad model fails now)
        _models.add(self)

    @functools.cached_property
    def _handle(self) -> _native.Model:
        threads = count("threads", self._threads) or _workers.assigned_threads()
        return self._origin.open(self._purpose, threads)

    def _describe(self, topic: int) -> dict[str, Any]:
        described: dict[str, Any] = json.loads(self._handle.describe(topic))
        return described

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._identity, self._origin, self._purpose, self._threads, self._refusal)

    @property
    def task(self) -> str | None:
        """Optimum's name for what the model does, such as "text-classification"."""
        return self._handle.task()

    @property
    def threads(self) -> int:
        return self._handle.threads()

    @property
    def inputs(self) -> list[Port]:
        return [Port(*port) for port in self._handle.ports(False)]

    @property
    def outputs(self) -> list[Port]:
        return [Port(*port) for port in self._handle.ports(True)]

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._handle.metadata())


_models: weakref.WeakSet[Model] = weakref.WeakSet()
_kept: dict[tuple[bytes, int], Model] = {}


def _restore(
    identity: bytes, origin: Origin, purpose: int, threads: int | None, refusal: str | None
) -> Model:
    """A worker gets the same pickle with every task, so it keeps its latest models open."""
    key = identity, _workers.assigned_threads()
    model = _kept.pop(key, None) or Model(origin, purpose, threads)
    model._identity, model._refusal = identity, refusal
    if _workers.is_worker():
        _kept[key] = model
        for oldest in list(_kept)[:-MODELS_KEPT_BY_A_WORKER]:
            _kept.pop(oldest, None)
    return model


def _after_fork() -> None:
    """A model that another thread was using may hold locks for ever, so it is opened anew."""
    _native.claim_signals(threading.get_ident())
    for model in _models:
        if "_handle" in vars(model) and model._handle.is_busy():
            del model._handle


_native.claim_signals(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=_after_fork)


def model_for(
    purpose: int, source: Model | Source, threads: int | None = None, **parts: Any
) -> Model:
    """Opens the source, unless `load` already has."""
    if not isinstance(source, Model):
        return Model(origin_of(source, **parts), purpose, threads)
    for name, value in {"threads": threads, **parts}.items():
        if value is not None:
            raise ArgumentError(f"the model is already loaded: give {name} to sard.load")
    if purpose == FOR_RUNNING and source._refusal:
        raise UnsupportedError(source._refusal)
    return source


def load(
    model: Source,
    *,
    task: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    revision: str | None = None,
    weights: Path | None = None,
    config: Path | Pretrained | None = None,
    tokenizer: Path | Pretrained | None = None,
    data_folder: Path | None = None,
) -> Model:
    """Opens a hub name, a path, bytes, a binary file or a transformers model in memory.

    A valid ONNX model that sard cannot run can still be inspected, optimized and saved.
    """
    origin = origin_of(
        model,
        task=task,
        precision=precision,
        revision=revision,
        weights=weights,
        config=config,
        tokenizer=tokenizer,
        data_folder=data_folder,
    )
    try:
        return Model(origin, FOR_RUNNING, threads)
    except UnsupportedError as error:
        refusal = str(error)
    loaded = Model(origin, FOR_READING, threads)
    loaded._refusal = refusal
    return loaded


@overload
def save(model: Model, output: None = None) -> bytes: ...
@overload
def save(model: Model, output: Path | Writable) -> None: ...
def save(model: Model, output: Path | Writable | None = None) -> bytes | None:
    """Writes a loaded model unchanged to a path or a binary file, or else returns its bytes."""
    if not isinstance(model, Model):
        raise TypeError(f"save takes what sard.load returns, not a {type(model).__name__}")
    if output is not None:
        model._handle.save(target_of(output))
        return None
    stream = io.BytesIO()
    model._handle.save(stream.write)
    return stream.getvalue()


def _port_summary(port: Port) -> dict[str, Any]:
    return {name: value for name, value in port._asdict().items() if value is not False}


def inspect(model: Model | Source, **options: Any) -> dict[str, Any]:
    """The model's inputs, outputs, weights and operators. It takes `load`'s options."""
    loaded = model_for(FOR_READING, model, **options)
    return {
        "task": loaded.task,
        "inputs": list(map(_port_summary, loaded.inputs)),
        "outputs": list(map(_port_summary, loaded.outputs)),
        **loaded._handle.summarize(),
        "metadata": loaded.metadata,
    }
