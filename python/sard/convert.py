"""Exporting, shrinking and checking models. Each function also takes `load`'s options."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sard._arguments import Path, Writable, count, setting_words, target_of
from sard._origin import FOR_READING, FOR_RUNNING, Source
from sard.errors import ArgumentError, MismatchError
from sard.model import Model, model_for

Texts = Iterable[str] | Iterable[tuple[str, str]]


class Report(dict[str, Any]):
    """What the command prints with --json. As a string, it is what the command prints without."""

    text = ""

    def __str__(self) -> str:
        return self.text.rstrip("\n")


class Check(NamedTuple):
    rtol: float | None
    atol: float | None
    texts: list[str] | None
    pairs: list[str] | None
    max_error: float
    min_agreement: float


NO_CHECK = Check(None, None, None, None, 0, 0)


def _check_of(
    texts: Texts | None,
    rtol: float | None = None,
    atol: float | None = None,
    max_error: float | None = None,
    min_agreement: float | None = None,
) -> Check:
    if max_error == 0 or min_agreement == 0:
        raise ArgumentError("an error budget must be above 0")
    firsts: list[Any] | None = None
    seconds = None
    if texts is not None:
        firsts = [texts] if isinstance(texts, str) else list(texts)
        if not firsts:
            raise ArgumentError("there are no texts to check on")
        if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in firsts):
            firsts, seconds = map(list, zip(*firsts, strict=True))
    return Check(rtol, atol, firsts, seconds, max_error or 0, min_agreement or 0)


def report_of(written: tuple[str, str, str | None] | None) -> Report:
    text, document, miss = written or ("", "", None)
    report = Report(json.loads(document or "{}"))
    report.text = text
    if miss is None:
        return report
    error = MismatchError(miss)
    error.report = report
    raise error


def _require_output(model: Model, output: object) -> None:
    name = model._origin.name
    if output is None and not isinstance(name, str):
        raise ArgumentError("a model that has no path needs an output")


def export(
    model: Model | Source,
    output: Path | Writable | None,
    *,
    opset: int | None = None,
    quantize: bool = False,
    external_data: bool = False,
    inputs: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    search: bool = False,
    text: bool = False,
    settings: Mapping[str, Any] | None = None,
    texts: Texts | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_error: float | None = None,
    min_agreement: float | None = None,
    **options: Any,
) -> Report:
    """Writes one file if `output` ends in ".onnx", and otherwise a folder that Optimum loads.

    It is checked before it takes its name. A file object cannot be read back, so it goes unchecked
    and has an empty report.
    """
    check = _check_of(texts, rtol, atol, max_error, min_agreement)
    if output is None and not quantize:
        raise ArgumentError("export needs an output")
    target = None if output is None else target_of(output)
    if callable(target) and (quantize or check != NO_CHECK):
        raise ArgumentError("a file object cannot be read back and checked: give a path")
    if isinstance(inputs, str) or (inputs is not None and not len(inputs)):
        raise ArgumentError("inputs must list at least one name")
    loaded = model_for(FOR_READING, model, **options)
    _require_output(loaded, output)
    renames = [f"{old}={new}" for old, new in (rename or {}).items()]
    form = count("opset", opset), external_data, inputs, renames, search, text
    words = setting_words(settings or {})
    return report_of(loaded._handle.export(target, quantize, check, *form, words))


def quantize(model: Model | Source, output: Path | None = None, **options: Any) -> Report:
    """`export` with int8 weights. Without an output it writes NAME-quantized.onnx."""
    return export(model, output, quantize=True, **options)


def optimize(
    model: Model | Source,
    output: Path | Writable | None = None,
    *,
    texts: Texts | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> Report:
    """Removes duplicate and dead weights, and folds constants, into NAME-optimized.onnx."""
    check = _check_of(texts, rtol, atol)
    loaded = model_for(FOR_READING, model, **options)
    _require_output(loaded, output)
    return report_of(loaded._handle.optimize(None if output is None else target_of(output), check))


def verify(
    model: Model | Source,
    against: Any = None,
    *,
    texts: Texts | None = None,
    inputs: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_error: float | None = None,
    min_agreement: float | None = None,
    **options: Any,
) -> Report:
    """Compares a model's outputs with a reference, and raises MismatchError if they differ.

    `against` is a PyTorch module, another model's name or path, or an .npz file of inputs and
    outputs. Without it, the nodes as written are compared with the fused path. A module is given
    `inputs` if there are any, and otherwise tokenized texts.
    """
    check = _check_of(texts, rtol, atol, max_error, min_agreement)
    is_named = against is None or isinstance(against, str | os.PathLike)
    if inputs is not None and (is_named or texts is not None):
        raise ArgumentError("inputs are for a PyTorch module, in place of texts")
    loaded = model_for(FOR_RUNNING, model, **options)
    if is_named:
        name = None if against is None else os.fsencode(against)
        return report_of(loaded._handle.verify(name, check))
    from sard._pytorch import verify_against_module

    return verify_against_module(loaded, against, inputs, check)
