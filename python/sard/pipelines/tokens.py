"""The tasks that pick tokens out of a text, or for it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from sard._arguments import count
from sard.errors import ArgumentError, UnsupportedError
from sard.pipelines.base import Pipeline, report_cuts


class TokenClassification(Pipeline):
    def _run(
        self,
        texts: list[str],
        *,
        aggregation_strategy: str | None = None,
        grouped_entities: bool = False,
        ignore_labels: Sequence[str] = ("O",),
        stride: int | None = None,
    ) -> list[list[dict[str, Any]]]:
        if "O" not in ignore_labels:
            raise UnsupportedError('ignore_labels must hold "O", since sard never reports it')
        strategy = (aggregation_strategy or ("simple" if grouped_entities else "none")).lower()
        rows, _ = self.model._handle.tag(texts, strategy, count("stride", stride))
        kept = ([item for item in row if item[1] not in ignore_labels] for row in rows)
        return [list(map(_token if strategy == "none" else _group, row)) for row in kept]


def _token(item: Any) -> dict[str, Any]:
    score, label, word, _, index, start, end = item
    place = {"index": index, "word": word, "start": start, "end": end}
    return {"entity": label, "score": score, **place}


def _group(item: Any) -> dict[str, Any]:
    score, label, word, _, _, start, end = item
    return {"entity_group": label, "score": score, "word": word, "start": start, "end": end}


class QuestionAnswering(Pipeline):
    pair_keys = "question", "context"

    def __call__(self, inputs: Any = None, /, *more: Any, **options: Any) -> Any:
        if inputs is None:
            inputs = _questions(options.pop("question", None), options.pop("context", None))
        elif isinstance(inputs, str) and len(more) == 1:
            inputs, more = _questions(inputs, more[0]), ()
        results = super().__call__(
            [inputs] if isinstance(inputs, dict) else inputs, *more, **options
        )
        if isinstance(results, Iterator):
            return map(_unwrapped, results)
        return _unwrapped(list(map(_unwrapped, results)))

    def _run(
        self,
        items: list[Any],
        *,
        top_k: int | None = None,
        doc_stride: int | None = None,
        max_answer_len: int | None = None,
        max_seq_len: int | None = None,
        handle_impossible_answer: bool = False,
    ) -> list[list[dict[str, Any]]]:
        rows, _ = self.model._handle.answer(
            *self._split_pairs(items),
            count("top_k", top_k),
            count("max_seq_len", max_seq_len),
            count("doc_stride", doc_stride),
            count("max_answer_len", max_answer_len),
            handle_impossible_answer,
        )
        return [
            [
                {"score": item[0], "start": item[5], "end": item[6], "answer": item[2]}
                for item in row
            ]
            for row in rows
        ]


def _questions(questions: Any, contexts: Any) -> list[dict[str, str]]:
    if questions is None or contexts is None:
        raise ArgumentError("question-answering needs a question and a context")
    questions = [questions] if isinstance(questions, str) else questions
    contexts = [contexts] * len(questions) if isinstance(contexts, str) else contexts
    if len(questions) != len(contexts):
        raise ArgumentError(f"there are {len(questions)} questions, but {len(contexts)} contexts")
    pairs = zip(questions, contexts, strict=True)
    return [{"question": question, "context": context} for question, context in pairs]


def _unwrapped(results: list[Any]) -> Any:
    """transformers gives the item of a list of one, in several places."""
    return results[0] if len(results) == 1 else results


class FillMask(Pipeline):
    def __call__(self, inputs: Any, /, *more: Any, **options: Any) -> Any:
        results = super().__call__(inputs, *more, **options)
        if isinstance(inputs, str):
            return _unwrapped(results)
        if isinstance(results, Iterator):
            return map(_unwrapped, results)
        return _unwrapped(list(map(_unwrapped, results)))

    def _run(
        self, texts: list[str], *, top_k: int | None = None, truncation: bool | None = None
    ) -> list[list[list[dict[str, Any]]]]:
        rows, cut = self.model._handle.fill(texts, count("top_k", top_k))
        report_cuts(cut, truncation)
        return [
            [
                list(map(_candidate, mask))
                for _, mask in itertools.groupby(row, lambda item: item[4])
            ]
            for row in rows
        ]


def _candidate(item: Any) -> dict[str, Any]:
    return {"score": item[0], "token": item[3], "token_str": item[1], "sequence": item[2]}
