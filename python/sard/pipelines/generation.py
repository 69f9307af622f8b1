"""The tasks that write text."""

import json
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from sard._arguments import count, setting_words
from sard.errors import ArgumentError, Error, UnsupportedError
from sard.model import TOPIC_TASK, Model
from sard.pipelines.base import Options, Pipeline, report_cuts

Listener = Callable[[int, str, bool], object]

# What transformers' pipelines choose where nobody else does.
NEW_TOKENS = 256
TEMPERATURE = 0.7
UNCHOSEN_MAX_LENGTH = 20


class _Abandoned(Exception):
    """Nobody reads the stream any more."""


class Generation(Pipeline):
    """Settings come from the call, the pipeline, the config's task_specific_params, transformers'
    habits for the task and the generation config. The first to name one wins."""

    key: ClassVar[str] = "generated"
    habits: ClassVar[Options] = {}
    has_source: ClassVar[bool] = True

    def __init__(self, task: str, model: Model, defaults: Options) -> None:
        super().__init__(task, model, defaults)
        described = model._describe(TOPIC_TASK)
        about = described["description"]
        if about["task"] != ("text2text-generation" if self.has_source else "text-generation"):
            raise UnsupportedError(f"the model is for {about['task']}, not for {task}")
        self._position_limit: int | None = about.get("position_limit")
        self._holds_search: bool = about.get("search", False)
        self._own_length = json.loads(described["generation_config"] or "{}").get("max_length")
        self._usual = self.habits | self._settings_for_task(about.get("task_specific_params", {}))
        self._prefix: str = self._usual.pop("prefix", None) or ""
        if defaults:
            self._run([], **{name: defaults[name] for name in defaults.keys() - {"batch_size"}})

    def _settings_for_task(self, by_task: dict[str, Options]) -> Options:
        return by_task.get(self.task, {})

    def _check_names(self, options: Options) -> None:
        """The library refuses what is not a generation setting."""

    def _settings(self, chosen: Options) -> tuple[Options, bool]:
        """Also whether nobody chose a length."""
        if self._holds_search:  # its settings were fixed by the export
            return chosen, False
        settings = self._usual | chosen
        if not settings.get("do_sample"):
            for name in {"temperature", "top_k", "top_p"} - chosen.keys():
                settings.pop(name, None)
        elif (settings.get("num_beams") or 1) > 1:
            raise UnsupportedError(
                "sard does not sample beams: pass do_sample=False or num_beams=1"
            )
        if "max_new_tokens" in chosen:
            return settings, False
        if "max_length" in chosen:
            return settings | {"max_new_tokens": None}, False
        has_length = self._own_length not in (None, UNCHOSEN_MAX_LENGTH)
        return settings, not has_length and "max_new_tokens" not in settings

    def _rooms(self, prompts: list[str]) -> list[int]:
        """The usual number of new tokens for each prompt, or as many as the model has room for."""
        limit = self._position_limit or 2 * NEW_TOKENS
        if self.has_source:
            return [min(NEW_TOKENS, limit - 1)] * len(prompts)
        rows, _ = self.model._handle.tokenize(prompts, None, 0, True, False)
        return [max(1, min(NEW_TOKENS, limit - max(1, len(row[0])))) for row in rows]

    def _generate(
        self, prompts: list[str], chosen: Options, listener: Listener | None, cleans_up: bool
    ) -> tuple[list[tuple[str, list[int]]], int]:
        settings, is_open_ended = self._settings(chosen)
        generate = self.model._handle.generate
        if not is_open_ended or not prompts:
            return generate(prompts, setting_words(settings), listener, cleans_up)
        groups: dict[int, list[int]] = {}
        for index, room in enumerate(self._rooms(prompts)):
            groups.setdefault(room, []).append(index)
        rows: dict[int, tuple[str, list[int]]] = {}
        cuts = 0
        for room, indexes in groups.items():
            words = setting_words(settings | {"max_new_tokens": room})
            try:
                written, cut = generate([prompts[i] for i in indexes], words, listener, cleans_up)
            except Error as error:
                error.index = None if error.index is None else indexes[error.index]
                raise
            rows.update(zip(indexes, written, strict=True))
            cuts += cut
        return [rows[index] for index in range(len(prompts))], cuts

    def _run(
        self,
        prompts: list[str],
        listener: Listener | None = None,
        /,
        *,
        prefix: str | None = None,
        truncation: bool | None = None,
        return_full_text: bool | None = None,
        num_return_sequences: int = 1,
        clean_up_tokenization_spaces: bool = False,
        **chosen: Any,
    ) -> list[list[dict[str, str]]]:
        if return_full_text and self.has_source:
            raise ArgumentError(f"{self.task} cannot return its input too")
        if truncation and not self.has_source:
            raise UnsupportedError("sard never cuts a prompt, since its end is what gets continued")
        for prompt in prompts:
            if not isinstance(prompt, str):
                raise TypeError(f"{self.task} takes texts, not a {type(prompt).__name__}")
        draws = count("num_return_sequences", num_return_sequences)
        if draws > 1 and not (self._usual | chosen).get("do_sample"):
            raise UnsupportedError("num_return_sequences above 1 needs do_sample=True")

        start = self._prefix if prefix is None else prefix
        repeats_prompt = not self.has_source and return_full_text is not False
        results: list[list[dict[str, str]]] = [[] for _ in prompts]
        for draw in range(draws):
            seed = {"seed": chosen["seed"] + draw} if chosen.get("seed") is not None else {}
            whole = [start + each for each in prompts]
            rows, cut = self._generate(whole, chosen | seed, listener, clean_up_tokenization_spaces)
            report_cuts(cut, truncation)
            for result, prompt, (text, _) in zip(results, prompts, rows, strict=True):
                result.append({f"{self.key}_text": prompt + text if repeats_prompt else text})
        return results

    def stream(self, prompt: str, /, **options: Any) -> Iterator[str]:
        """The new text piece by piece. Leaving the loop stops the model at its next piece."""
        import queue

        if options.get("return_full_text"):
            raise ArgumentError("a stream has only the new text")
        options = self._defaults | options
        options.pop("batch_size", None)
        if options.get("num_return_sequences", 1) != 1:
            raise ArgumentError("a stream has only one sequence")
        pieces: queue.SimpleQueue[str | BaseException | None] = queue.SimpleQueue()
        abandoned = threading.Event()

        def listen(_index: int, piece: str, _last: bool) -> None:
            if abandoned.is_set():
                raise _Abandoned
            if piece:
                pieces.put(piece)

        def write() -> None:
            try:
                self._run([prompt], listen, **options)
                pieces.put(None)
            except BaseException as error:
                pieces.put(error)

        threading.Thread(target=write, name="sard-stream", daemon=True).start()
        try:
            while isinstance(piece := pieces.get(), str):
                yield piece
        finally:
            abandoned.set()
        if piece is not None:
            raise piece


class TextGeneration(Generation):
    habits: ClassVar[Options] = {"do_sample": True, "temperature": TEMPERATURE}
    has_source = False


class Text2Text(Generation):
    habits: ClassVar[Options] = {"num_beams": 4}

    def __call__(self, inputs: Any, /, *more: Any, **options: Any) -> Any:
        results = super().__call__(inputs, *more, **options)
        is_list = not isinstance(inputs, str | Iterator)
        return [row[0] for row in results] if is_list and {*map(len, results)} == {1} else results


class Summarization(Text2Text):
    key = "summary"


class Translation(Text2Text):
    key = "translation"

    def _settings_for_task(self, by_task: dict[str, Options]) -> Options:
        """With no languages named, the config's first pair applies."""
        names = [name for name in by_task if name.startswith(self.task)]
        if self.task != "translation":
            return by_task.get(self.task, {})
        return by_task[names[0]] if names else {}
