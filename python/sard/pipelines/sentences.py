"""The tasks that judge a text as a whole."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sard._arguments import LARGEST_COUNT, count
from sard.errors import ArgumentError, Error
from sard.pipelines.base import Pipeline, report_cuts

NOT_GIVEN: Any = object()
FLOAT32 = np.dtype(np.float32)


class Classification(Pipeline):
    pair_keys = "text", "text_pair"

    def __call__(self, inputs: Any, /, *more: Any, **options: Any) -> Any:
        results = super().__call__(inputs, *more, **options)
        return [results] if isinstance(inputs, str) and "top_k" not in options else results

    def _run(
        self,
        items: list[Any],
        *,
        top_k: int | None = NOT_GIVEN,
        return_all_scores: bool = False,
        function_to_apply: str | None = None,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        padding: bool | str = False,
    ) -> list[Any]:
        del padding  # no result depends on it, here or in transformers
        in_label_order = return_all_scores and top_k is NOT_GIVEN
        if top_k is None or in_label_order:
            top = LARGEST_COUNT
        else:
            top = 1 if top_k is NOT_GIVEN else count("top_k", top_k)
        function = function_to_apply and function_to_apply.lower()
        rows, cut = self.model._handle.classify(
            *self._texts_of(items), top, count("max_length", max_length), function
        )
        report_cuts(cut, True if max_length and truncation is None else truncation)
        if in_label_order:
            rows = [sorted(row, key=lambda item: item[3]) for row in rows]
        elif top_k is NOT_GIVEN:
            return [{"label": row[0][1], "score": row[0][0]} for row in rows]
        return [[{"label": item[1], "score": item[0]} for item in row] for row in rows]

    def _texts_of(self, items: list[Any]) -> tuple[list[str], list[str] | None]:
        if not isinstance(items[0], dict):
            return items, None
        if all(isinstance(item, dict) and item.keys() == {"text"} for item in items):
            return [item["text"] for item in items], None
        return self._split_pairs(items)


class ZeroShot(Pipeline):
    def __call__(self, inputs: Any, /, *more: Any, **options: Any) -> Any:
        if len(more) == 1:
            return self._map(inputs, dict(candidate_labels=more[0], **options))
        return super().__call__(inputs, *more, **options)

    def _run(
        self,
        texts: list[str],
        *,
        candidate_labels: str | Sequence[str] = (),
        hypothesis_template: str = "This example is {}.",
        multi_label: bool = False,
        truncation: bool | None = True,
    ) -> list[dict[str, Any]]:
        labels = list(candidate_labels)
        if isinstance(candidate_labels, str):
            labels = [label.strip() for label in candidate_labels.split(",") if label.strip()]
        if not labels:
            raise ArgumentError("zero-shot-classification needs candidate_labels")
        hypotheses = [hypothesis_template.format(label) for label in labels]
        if hypotheses[0] == hypothesis_template:
            raise ArgumentError("hypothesis_template needs a {} for the label")
        premises = [text for text in texts for _ in labels]
        try:
            rows, cut = self.model._handle.classify(
                premises, hypotheses * len(texts), LARGEST_COUNT, 0, "none"
            )
        except Error as error:
            error.index = error.index and error.index // len(labels)
            raise
        report_cuts(cut, truncation)

        rows = [sorted(row, key=lambda item: item[3]) for row in rows]
        logits = np.array([[item[0] for item in row] for row in rows])
        logits = logits.reshape(len(texts), len(labels), -1)
        entails = next((item[3] for item in rows[0] if item[1].lower().startswith("entail")), -1)
        if multi_label or len(labels) == 1:
            scores = _softmax(logits[..., [-1 if entails == 0 else 0, entails]])[..., 1]
        else:
            scores = _softmax(logits[..., entails])
        orders = scores.argsort()[:, ::-1]
        return [
            {"sequence": text, "labels": [labels[i] for i in order], "scores": row[order].tolist()}
            for text, row, order in zip(texts, scores, orders, strict=True)
        ]


def _softmax(logits: NDArray[Any]) -> Any:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


class Embedding(Pipeline):
    """As sentence-transformers' `encode`: a vector for a text, and one matrix for a list."""

    def __call__(self, inputs: Any, /, *more: Any, **options: Any) -> Any:
        if type(inputs) is not str or more or options or self._defaults:
            return super().__call__(inputs, *more, **options)
        # A short sentence takes so little time that the general path would show.
        vector, cut = self.model._handle.embed((inputs,), None, None)
        if cut:
            report_cuts(cut, None)
        return np.frombuffer(vector, FLOAT32)

    def _run(
        self,
        texts: list[str],
        *,
        prompt_name: str | None = None,
        prompt: str | None = None,
        normalize_embeddings: bool = False,
        truncation: bool | None = None,
    ) -> NDArray[np.float32]:
        data, cut = self.model._handle.embed(texts, prompt_name, prompt)
        report_cuts(cut, truncation)
        vectors = np.frombuffer(data, FLOAT32).reshape(len(texts), -1)
        if normalize_embeddings:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    def _join(self, batches: list[Any]) -> Any:
        if not batches:  # only a run tells the width
            return self._run(["a"], truncation=True)[:0]
        return batches[0] if len(batches) == 1 else np.concatenate(batches)


class Ranking(Pipeline):
    """As sentence-transformers' CrossEncoder: `rank` for a query and documents, else `predict`."""

    pair_keys = "query", "document"

    def __call__(self, inputs: Any, /, *more: Any, **options: Any) -> Any:
        if not more:
            return super().__call__(inputs, **options)
        if len(more) > 1 or isinstance(more[0], str) or not isinstance(more[0], Iterable):
            raise TypeError(
                "text-ranking takes a query and a list of documents, or a list of pairs"
            )
        top = count("top_k", options.pop("top_k", None)) or None
        scores = self.rows(((inputs, document) for document in more[0]), **options)
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        return [{"corpus_id": index, "score": float(scores[index])} for index in best]

    def _run(self, pairs: list[Any], *, truncation: bool | None = None) -> NDArray[np.float32]:
        if isinstance(pairs[0], dict):
            queries, documents = self._split_pairs(pairs)
        elif any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
            raise ArgumentError("text-ranking needs a query with each document")
        else:
            queries, documents = map(list, zip(*pairs, strict=True))
        rows, cut = self.model._handle.rerank(queries, documents)
        report_cuts(cut, truncation)
        return np.array([row[0][0] for row in rows], FLOAT32)

    def _join(self, batches: list[Any]) -> Any:
        return np.concatenate([np.empty(0, FLOAT32), *batches])
