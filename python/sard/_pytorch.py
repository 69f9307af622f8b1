"""Checking a model against PyTorch: the module's answers go to the library as .npz files."""

import contextlib
import copy
import inspect
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sard.convert import Check, Report, report_of
from sard.errors import ArgumentError, MismatchError, NotFoundError, UnsupportedError
from sard.model import TOPIC_TASK, Model
from sard.session import InferenceSession
from sard.tokenizer import Tokenizer

Arrays = dict[str, NDArray[Any]]

TEXTS = [
    "The ferry left at 6:40, and nobody on the quay waved.",
    "Short.",
    "Zoë paid 12 € for two coffees in Lisbon!",
]
TEXTS_PER_CASE = 8
MOST_TOKENS = 512  # for a model with no limit of its own
DECODER_TOKENS = 3
ROLE_ALIASES = {"last_hidden_state": "token_embeddings"}


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[Any]:
    """The module in float32, without dropout or gradients. The caller's is left as it was."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(module, torch.nn.Module)):
        raise TypeError(f"a {type(module).__name__} is no PyTorch module, path or hub name")
    if any(each.dtype in (torch.float16, torch.bfloat16) for each in module.parameters()):
        module = copy.deepcopy(module).float()
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            yield module.eval()
    finally:
        for part, training in modes:
            part.training = training


def _forward(module: Any, inputs: Arrays, by_position: bool = False) -> dict[Any, NDArray[Any]]:
    """The module's tensors, by name where it names them and otherwise by position."""
    torch = sys.modules["torch"]
    device = next((each.device for each in module.parameters()), "cpu")
    given = {name: torch.tensor(array, device=device) for name, array in inputs.items()}
    if hasattr(module, "get_max_seq_length"):  # of sentence-transformers
        results = module(dict(given))
    else:
        results = module(*given.values()) if by_position else module(**given)
    if not isinstance(results, Mapping):
        results = dict(enumerate([results] if torch.is_tensor(results) else results))
    return {key: value.cpu().numpy() for key, value in results.items() if torch.is_tensor(value)}


class Examiner:
    """Makes cases, each of which has a model's inputs and the outputs that the module expects."""

    def __init__(self, model: Model, module: Any) -> None:
        self.model, self.module = model, module
        self.about = model._describe(TOPIC_TASK)["description"]
        self.roles = {name: role for role, name in self.about["tensors"].items()}
        self.inputs = {port.name: port for port in model.inputs if not port.optional}

    def role(self, name: str) -> str:
        return str(self.roles.get(name, name))

    def expected(self, results: dict[Any, NDArray[Any]]) -> Arrays:
        names = [port.name for port in self.model.outputs]
        found = {}
        for index, name in enumerate(names):
            for key in self.role(name), ROLE_ALIASES.get(self.role(name)), index:
                if key in results:
                    found[name] = results[key]
                    break
        if not found and len(names) == 1 and results:
            found[names[0]] = next(iter(results.values()))
        if not found:
            given = ", ".join(map(str, results))
            raise MismatchError(f"the module gives {given}, but the model has {', '.join(names)}")
        return found

    def given_case(self, inputs: Mapping[str, Any]) -> Arrays:
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        ordered = {self.role(name): arrays[name] for name in self.inputs if name in arrays}
        parameters = inspect.signature(self.module.forward).parameters
        by_position = not ordered.keys() <= parameters.keys()
        return arrays | self.expected(_forward(self.module, ordered, by_position))

    def batches(self, check: Check) -> Iterator[Arrays]:
        """Ids and masks, with padding on the right wherever the model can be told of it."""
        pads = "attention_mask" in self.roles.values() and not self.has_cache()
        try:
            tokenizer = Tokenizer(self.model)
        except NotFoundError:
            if check.texts:
                raise
            yield self.made_up_batch(pads)
            return
        config = getattr(self.module, "config", None)
        pad_ids = getattr(config, "pad_token_id", None), tokenizer.pad_token_id
        tokenizer.pad_token_id = next((id for id in pad_ids if id is not None), None)
        tokenizer.padding_side = "right"
        step = TEXTS_PER_CASE if pads and tokenizer.pad_token_id is not None else 1
        texts = check.texts or TEXTS
        for start in range(0, len(texts), step):
            yield tokenizer(
                texts[start : start + step],
                check.pairs and check.pairs[start : start + step],
                padding=step > 1,
                truncation=True,
                max_length=self.about.get("position_limit", MOST_TOKENS),
                return_tensors="np",
                return_token_type_ids=True,
            )

    def made_up_batch(self, pads: bool) -> Arrays:
        config = getattr(self.module, "config", None)
        if not hasattr(config, "vocab_size"):
            raise ArgumentError("the model has no tokenizer, so verify needs its inputs")
        ids = np.random.default_rng(0).integers(0, config.vocab_size, (3, 7))  # type: ignore[union-attr]
        mask = np.ones_like(ids)
        if getattr(config, "is_encoder_decoder", False):  # their classifiers look for the end token
            end = config.eos_token_id  # type: ignore[union-attr]
            ids[ids == end] = end + 1
            ids[:, -1] = end
        elif pads:
            mask[1, 4:] = 0
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    def has_cache(self) -> bool:
        return any(name.startswith("past_key_values") for name in self.inputs)

    def text_cases(self, check: Check) -> Iterator[Arrays]:
        if self.about.get("search") or self.about.get("text"):
            raise UnsupportedError("a graph that holds a search or a tokenizer has no PyTorch twin")
        if "input_ids" not in self.roles.values():
            raise ArgumentError("the model takes no token ids, so verify needs its inputs")
        if "encoder_hidden_states" in self.inputs:
            raise UnsupportedError("export this model as one file to check it against PyTorch")
        for batch in self.batches(check):
            if "decoder_input_ids" in self.inputs:
                ids = np.resize(batch["input_ids"], (len(batch["input_ids"]), DECODER_TOKENS))
                batch["decoder_input_ids"] = ids
            if self.about["task"] == "multiple-choice":
                batch = {name: array[None] for name, array in batch.items()}
            wanted = {name: self.role(name) for name in self.inputs if self.role(name) in batch}
            results = _forward(self.module, {role: batch[role] for role in wanted.values()})
            feed = {name: batch[role] for name, role in wanted.items()}
            if self.has_cache():
                if "logits" not in results:
                    raise MismatchError("the model generates text, but the module gives no logits")
                yield from self.steps(feed, results["logits"])
                continue
            if "position_ids" in self.inputs:
                feed["position_ids"] = np.indices(batch["input_ids"].shape)[-1]
            yield feed | self.expected(results)

    def steps(self, whole: Arrays, logits: NDArray[Any]) -> Iterator[Arrays]:
        """All but the last token with an empty cache, and then that one with the model's own."""
        grows = "decoder_input_ids" if "decoder_input_ids" in whole else "input_ids"
        rows, length = whole[grows].shape
        pasts = {
            name: np.zeros((rows, _size(port.shape[1]), 0, _size(port.shape[3])), np.float32)
            for name, port in self.inputs.items()
            if name.startswith("past_key_values") and port.shape
        }
        for start, end in [(0, length - 1), (length - 1, length)][length == 1 :]:
            step = whole | pasts | {grows: whole[grows][:, start:end]}
            if grows == "input_ids":
                step["attention_mask"] = np.ones((rows, end), np.int64)
            step["position_ids"] = np.tile(np.arange(start, end), (rows, 1))
            step["use_cache_branch"] = np.array([start > 0])
            step = {name: step[name] for name in self.inputs if name in step}
            yield step | {"logits": logits[:, start:end]}
            presents = [name.replace("past_key_values", "present") for name in pasts]
            pasts = dict(zip(pasts, InferenceSession(self.model).run(presents, step), strict=True))


def _size(axis: int | str | None) -> int:
    return axis if isinstance(axis, int) else 1


def _worst_share(report: Report) -> float:
    return max(float(output["share_of_tolerance"]) for output in report["outputs"])


def _retitled(report: Any, compared: str, inputs: str) -> Any:
    """The library knows only of a temporary file."""
    if report:
        report.text = report.text.replace(report["compared"], compared)
        report.text = report.text.replace(report["inputs"], inputs)
        report.update(compared=compared, inputs=inputs)
    return report


def verify_against_module(
    model: Model, module: Any, inputs: Mapping[str, Any] | None, check: Check
) -> Report:
    """The report is that of the case which came nearest to its tolerance."""
    name = model._origin.name or "the model"
    titles = (
        f"{os.fspath(name)} with {type(module).__name__} in PyTorch",
        "the given inputs" if inputs else "the given texts" if check.texts else "made-up inputs",
    )
    limits = check._replace(texts=None, pairs=None)
    reports = []
    with _evaluating(module) as evaluating, tempfile.TemporaryDirectory() as folder:
        examiner = Examiner(model, evaluating)
        path = os.path.join(folder, "case.npz")
        for case in [examiner.given_case(inputs)] if inputs else examiner.text_cases(check):
            np.savez(path, **case)  # type: ignore[arg-type]
            try:
                reports.append(report_of(model._handle.verify(os.fsencode(path), limits)))
            except MismatchError as error:
                _retitled(error.report, *titles)
                raise
    worst: Report = _retitled(max(reports, key=_worst_share), *titles)
    return worst
