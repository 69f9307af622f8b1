"""The text tasks, called as transformers' pipelines are."""

import re
from typing import Any

from sard._arguments import Path
from sard._origin import FOR_RUNNING, Pretrained, Source
from sard.errors import ArgumentError, UnsupportedError
from sard.model import Model, model_for
from sard.pipelines.base import Pipeline
from sard.pipelines.generation import Summarization, Text2Text, TextGeneration, Translation
from sard.pipelines.sentences import Classification, Embedding, Ranking, ZeroShot
from sard.pipelines.tokens import FillMask, QuestionAnswering, TokenClassification

__all__ = ["Pipeline", "pipeline"]

TASKS: dict[str, type[Pipeline]] = {
    "feature-extraction": Embedding,
    "fill-mask": FillMask,
    "ner": TokenClassification,
    "question-answering": QuestionAnswering,
    "sentence-similarity": Embedding,
    "sentiment-analysis": Classification,
    "summarization": Summarization,
    "text-classification": Classification,
    "text-generation": TextGeneration,
    "text-ranking": Ranking,
    "text2text-generation": Text2Text,
    "token-classification": TokenClassification,
    "translation": Translation,
    "zero-shot-classification": ZeroShot,
}


def _family_of(task: str | None) -> str:
    family = "translation" if re.fullmatch(r"translation_[^_]+_to_[^_]+", task or "") else task
    if family is None:
        raise ArgumentError("the model does not say what it is for, so name a task")
    if family not in TASKS:
        raise UnsupportedError(f'there is no pipeline "{task}"; there are {", ".join(TASKS)}')
    return family


def pipeline(
    task: str | None = None,
    model: Model | Source | None = None,
    config: Path | Pretrained | None = None,
    tokenizer: Path | Pretrained | None = None,
    *,
    precision: str | None = None,
    threads: int | None = None,
    revision: str | None = None,
    weights: Path | None = None,
    data_folder: Path | None = None,
    device: Any = None,
    **defaults: Any,
) -> Pipeline:
    """A function from texts to results. Other arguments become the defaults of its calls."""
    if model is None:
        raise ArgumentError("name a model, since sard has no default one")
    if device is not None and str(device) not in ("cpu", "-1"):
        raise UnsupportedError(f"sard runs on the CPU, and not on the device {device}")
    head = task and _family_of(task)
    loaded = model_for(
        FOR_RUNNING,
        model,
        threads,
        task=None if isinstance(model, Model) else head,
        precision=precision,
        revision=revision,
        weights=weights,
        config=config,
        tokenizer=tokenizer,
        data_folder=data_folder,
    )
    name = task or _family_of(loaded.task)
    return TASKS[_family_of(name)](name, loaded, defaults)
