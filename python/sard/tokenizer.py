"""Text to token ids and back, called as transformers' tokenizers are."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

import numpy as np

from sard._arguments import count
from sard._origin import FOR_TOKENIZING, Source
from sard.errors import ArgumentError, UnsupportedError
from sard.model import TOPIC_TOKENIZER, Model, model_for


class Tokenizer:
    """The tokenizer of any model that `load` takes. No weights are fetched."""

    def __init__(self, model: Model | Source, **options: Any) -> None:
        self._model = model_for(FOR_TOKENIZING, model, **options)
        about = self._model._describe(TOPIC_TOKENIZER)
        self._size: int = about["size"]
        self._gives_type_ids: bool = about["type_ids"]
        self.model_max_length: int | None = about["max_length"] or None
        self.padding_side: Literal["left", "right"] = about["padding_side"]
        ids = {name: id if id >= 0 else None for name, id in about["ids"].items()}
        self.pad_token_id: int | None = ids["pad"]
        self.unk_token_id: int | None = ids["unk"]
        self.bos_token_id: int | None = ids["bos"]
        self.eos_token_id: int | None = ids["eos"]
        self.cls_token_id: int | None = ids["cls"]
        self.sep_token_id: int | None = ids["sep"]
        self.mask_token_id: int | None = ids["mask"]

    @classmethod
    def from_pretrained(cls, model: Model | Source, **options: Any) -> "Tokenizer":
        return cls(model, **options)

    def __len__(self) -> int:
        return self._size

    @property
    def mask_token(self) -> str | None:
        id = self.mask_token_id
        return None if id is None else self.convert_ids_to_tokens(id)

    def __call__(
        self,
        text: str | Iterable[str],
        text_pair: str | Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        padding: bool | Literal["longest", "max_length"] = False,
        truncation: bool | Literal["longest_first"] | None = None,
        max_length: int | None = None,
        return_tensors: Literal["np"] | None = None,
        return_token_type_ids: bool | None = None,
        return_offsets_mapping: bool = False,
    ) -> dict[str, Any]:
        """`input_ids`, `attention_mask` and, where transformers gives them, `token_type_ids`."""
        if return_tensors not in (None, "np"):
            raise UnsupportedError(f'return_tensors may be "np", but not {return_tensors!r}')
        if padding not in (False, True, "longest", "max_length"):
            raise UnsupportedError(f'padding may be True or "max_length", but not {padding!r}')
        if truncation not in (None, False, True, "longest_first"):
            raise UnsupportedError(f"truncation may be True or False, but not {truncation!r}")
        single = isinstance(text, str)
        if text_pair is not None and isinstance(text_pair, str) != single:
            raise ArgumentError("text and text_pair must be two strings, or two lists")
        limit = count("max_length", max_length) or self.model_max_length or 0
        cuts = truncation or (truncation is None and max_length and not padding)
        if max_length and not cuts and padding != "max_length":
            raise ArgumentError('max_length needs truncation=True or padding="max_length"')
        if padding == "max_length" and not limit:
            raise ArgumentError("this tokenizer has no length of its own: give max_length")

        rows, _ = self._model._handle.tokenize(
            (text,) if isinstance(text, str) else text,
            (text_pair,) if isinstance(text_pair, str) else text_pair,
            limit if cuts else 0,
            add_special_tokens,
            return_offsets_mapping,
        )
        columns: dict[str, Any] = {"input_ids": [row[0] for row in rows]}
        if self._gives_type_ids if return_token_type_ids is None else return_token_type_ids:
            columns["token_type_ids"] = [list(row[1]) for row in rows]
        columns["attention_mask"] = [[1] * len(row[0]) for row in rows]
        if return_offsets_mapping:
            columns["offset_mapping"] = [row[2] for row in rows]

        if padding:
            longest = max(map(len, columns["input_ids"]), default=0)
            self._pad(columns, limit if padding == "max_length" else longest)
        if return_tensors:
            return self._arrays(columns)
        return {name: column[0] for name, column in columns.items()} if single else columns

    def _pad(self, columns: dict[str, Any], length: int) -> None:
        if self.pad_token_id is None:
            raise ArgumentError("this tokenizer has no padding token: set its pad_token_id")
        fillers = {"input_ids": self.pad_token_id, "offset_mapping": (0, 0)}
        for name, column in columns.items():
            filler = [fillers.get(name, 0)]
            for row in column:
                at = 0 if self.padding_side == "left" else len(row)
                row[at:at] = filler * (length - len(row))

    @staticmethod
    def _arrays(columns: dict[str, Any]) -> dict[str, Any]:
        if len(set(map(len, columns["input_ids"]))) > 1:
            raise ArgumentError("the texts differ in length, so arrays need padding=True")
        return {name: np.array(column, np.int64) for name, column in columns.items()}

    def encode(self, text: str, text_pair: str | None = None, **options: Any) -> Any:
        return self(text, text_pair, **options)["input_ids"]

    def tokenize(self, text: str, *, add_special_tokens: bool = False) -> list[str | None]:
        ids: list[int] = self.encode(text, add_special_tokens=add_special_tokens)
        return self.convert_ids_to_tokens(ids)

    def decode(
        self, token_ids: int | Sequence[int] | Any, skip_special_tokens: bool = False
    ) -> str:
        ids = np.asarray(token_ids)
        if ids.ndim > 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise ArgumentError("decode takes one row of whole numbers")
        known = ids[(ids >= 0) & (ids < self._size)]  # the library passes over the others too
        return self._model._handle.decode(known.astype(np.int32), skip_special_tokens)

    def batch_decode(
        self, sequences: Iterable[Any], skip_special_tokens: bool = False
    ) -> list[str]:
        return [self.decode(ids, skip_special_tokens) for ids in sequences]

    @overload
    def convert_ids_to_tokens(self, ids: int) -> str | None: ...
    @overload
    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str | None]: ...
    def convert_ids_to_tokens(self, ids: int | Iterable[int]) -> Any:
        token = self._model._handle.token
        return [token(id) for id in ids] if isinstance(ids, Iterable) else token(ids)

    def convert_tokens_to_ids(self, tokens: str | Iterable[str]) -> Any:
        if not isinstance(tokens, str):
            return [self.convert_tokens_to_ids(token) for token in tokens]
        id = self._model._handle.token_id(tokens)
        return id if id >= 0 else self.unk_token_id
