"""A pipeline as a worker of Ray Data's map_batches. This module does not import Ray."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sard.errors import ArgumentError
from sard.pipelines import Pipeline, pipeline


class Worker:
    """Adds the column `output` to each batch, with the pipeline's result for each row of `column`.

    Give it a pipeline, or the arguments of `sard.pipeline`, which leave the driver nothing to load.
    Two columns are a pair of texts, a question and its context, or a query and a document.
    """

    def __init__(
        self,
        task: Pipeline | str,
        model: Any = None,
        *,
        column: str | Sequence[str] = "text",
        output: str = "output",
        **options: Any,
    ) -> None:
        if isinstance(task, Pipeline) and (model is not None or options):
            raise ArgumentError("give a pipeline, or the arguments for one, but not both")
        self.pipeline = task if isinstance(task, Pipeline) else pipeline(task, model, **options)
        self._columns = [column] if isinstance(column, str) else list(column)
        self._output = output
        if len(self._columns) not in (1, len(self.pipeline.pair_keys) or 1):
            raise ArgumentError(f"{self.pipeline.task} cannot read {len(self._columns)} columns")

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        columns = [batch[name] for name in self._columns]
        items = list(columns[0])
        if len(columns) > 1:
            keys = self.pipeline.pair_keys
            items = [dict(zip(keys, pair, strict=True)) for pair in zip(*columns, strict=True)]
        results = self.pipeline.rows(items)
        if not isinstance(results, np.ndarray):
            results = np.fromiter(results, object, len(results))
        return {**batch, self._output: results}
