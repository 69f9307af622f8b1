"""What all pipelines share: their options, and the forms that inputs come in."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from sard._arguments import count
from sard.errors import ArgumentError, Error, InvalidError, TruncationWarning, UnsupportedError
from sard.model import Model
from sard.tokenizer import Tokenizer

Options = dict[str, Any]
# Enough to batch by length, and few enough that the library's copies of them stay small.
INPUTS_PER_CALL = 4096


class Pipeline:
    """One input gives one result, a collection gives a list, and an iterator gives an iterator."""

    pair_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of an input that has two texts."""

    _run: Callable[..., Any]
    """Gives a result for each of a list of inputs. Its keywords are the pipeline's options."""

    def __init__(self, task: str, model: Model, defaults: Options) -> None:
        self.task, self.model = task, model
        self._check_names(defaults)
        self._defaults = defaults

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.model)

    def __call__(self, inputs: Any, /, *more: Any, **options: Any) -> Any:
        if more:
            raise TypeError(f"{self.task} takes one input or one list of them")
        return self._map(inputs, options)

    def rows(self, inputs: Iterable[Any], /, **options: Any) -> Any:
        """A result for each input, in one form however many there are."""
        return self._map(list(inputs), options)

    def stream(self, prompt: str, /, **options: Any) -> Iterator[str]:
        """The new text piece by piece, from a pipeline that generates."""
        raise UnsupportedError(f"{self.task} generates no text to stream")

    def _check_names(self, options: Options) -> None:
        known = ["batch_size", *(self._run.__kwdefaults__ or ())]
        for name in options:
            if name not in known:
                raise TypeError(f"{self.task} takes no {name}; it takes {', '.join(known)}")

    def _map(self, inputs: Any, options: Options) -> Any:
        if options:
            self._check_names(options)
        options = self._defaults | options
        size = count("batch_size", options.pop("batch_size", None))
        if isinstance(inputs, str | dict):
            return self._run([inputs], **options)[0]
        # A data set of PyTorch, such as transformers' KeyDataset, can only be indexed.
        is_collection = isinstance(inputs, Iterable) or hasattr(inputs, "__getitem__")
        if isinstance(inputs, bytes | Mapping) or not is_collection:
            raise TypeError(f"{self.task} takes texts, not a {type(inputs).__name__}")
        if isinstance(inputs, Iterator):
            # One at a time unless told, since the next input may wait for this one's result.
            return itertools.chain.from_iterable(self._batches(inputs, size or 1, options))
        return self._join(list(self._batches(iter(inputs), size or INPUTS_PER_CALL, options)))

    def _batches(self, inputs: Iterator[Any], size: int, options: Options) -> Iterator[Any]:
        done = 0
        while batch := list(itertools.islice(inputs, size)):
            try:
                results = self._run(batch, **options)
            except Error as error:
                if error.index is not None:
                    error.index += done
                    error.add_note(f"The input at index {error.index} caused this.")
                raise
            yield results
            done += len(batch)

    def _join(self, batches: list[Any]) -> Any:
        return list(itertools.chain.from_iterable(batches))

    def _split_pairs(self, items: list[Any]) -> tuple[list[str], list[str]]:
        keys = self.pair_keys
        for item in items:
            if not isinstance(item, dict) or item.keys() != set(keys):
                raise ArgumentError(f'{self.task} needs "{keys[0]}" and "{keys[1]}" in each input')
        return [item[keys[0]] for item in items], [item[keys[1]] for item in items]


def report_cuts(cut: int, truncation: bool | str | None) -> None:
    """Texts are cut silently if `truncation` is true, with a warning if it is None, or refused."""
    if truncation not in (None, False, True, "longest_first"):
        raise UnsupportedError(f"truncation may be True or False, but not {truncation!r}")
    if cut and truncation is None:
        message = "a text was cut to the model's limit; pass truncation=True to allow that"
        warnings.warn(message, TruncationWarning, stacklevel=1)
    elif cut and not truncation:
        raise InvalidError("a text is longer than the model's limit, and truncation is off")
