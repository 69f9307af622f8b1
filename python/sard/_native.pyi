from collections.abc import Callable, Iterable
from typing import Any, Self, TypeAlias, TypeVar, final

from typing_extensions import Buffer

_Found = TypeVar("_Found")
# What a task found, and how many texts it cut.
_Answer: TypeAlias = tuple[_Found, int]
# The score, label, text, id, position, start and end of a sard_item.
_Item: TypeAlias = tuple[float, str, str, int, int, int, int]
_Items: TypeAlias = _Answer[list[list[_Item]]]
# Ids, type ids and offsets.
_Encoding: TypeAlias = tuple[list[int], bytes, list[tuple[int, int]] | None]
_Texts: TypeAlias = Iterable[str]
_Target: TypeAlias = bytes | Callable[[bytes], object] | None
# rtol, atol, texts, pairs, max_error and min_agreement.
_Check: TypeAlias = tuple[float | None, float | None, _Texts | None, _Texts | None, float, float]
# Text, JSON, and the message of a check that missed.
_Report: TypeAlias = tuple[str, str, str | None] | None

version: str

def claim_signals(thread: int, /) -> None: ...
def supported_operators() -> list[tuple[str, str, int]]: ...

@final
class Model:
    def __new__(
        cls,
        name: bytes | None,
        data: Buffer | None,
        purpose: int,
        threads: int,
        task: str | None,
        precision: str | None,
        revision: str | None,
        weights: bytes | None,
        config: bytes | None,
        tokenizer: bytes | None,
        data_folder: bytes | None,
        /,
    ) -> Self: ...
    def is_busy(self) -> bool: ...
    def threads(self) -> int: ...
    def ports(
        self, outputs: bool, /
    ) -> list[tuple[str, str, list[int | str | None] | None, bool]]: ...
    def metadata(self) -> list[tuple[str, str]]: ...
    def task(self) -> str | None: ...
    def describe(self, topic: int, /) -> str: ...
    def summarize(self) -> dict[str, Any]: ...
    def token(self, id: int, /) -> str | None: ...
    def token_id(self, token: str, /) -> int: ...
    def run(
        self,
        inputs: list[tuple[str, int, tuple[int, ...], Any]],
        outputs: _Texts | None,
        rewrites: bool,
        /,
    ) -> list[tuple[int, list[int], Any]]: ...
    def classify(
        self,
        texts: _Texts,
        pairs: _Texts | None,
        top: int,
        max_length: int,
        function: str | None,
        /,
    ) -> _Items: ...
    def embed(
        self, texts: _Texts, prompt_name: str | None, prompt: str | None, /
    ) -> _Answer[bytearray]: ...
    def rerank(self, queries: _Texts, documents: _Texts, /) -> _Items: ...
    def tag(self, texts: _Texts, strategy: str, stride: int, /) -> _Items: ...
    def answer(
        self,
        questions: _Texts,
        contexts: _Texts,
        top: int,
        max_length: int,
        stride: int,
        max_answer_length: int,
        allow_no_answer: bool,
        /,
    ) -> _Items: ...
    def fill(self, texts: _Texts, top: int, /) -> _Items: ...
    def generate(
        self,
        prompts: _Texts,
        settings: _Texts,
        listener: Callable[[int, str, bool], object] | None,
        cleans_up: bool,
        /,
    ) -> _Answer[list[tuple[str, list[int]]]]: ...
    def tokenize(
        self,
        texts: _Texts,
        pairs: _Texts | None,
        max_length: int,
        special_tokens: bool,
        offsets: bool,
        /,
    ) -> _Answer[list[_Encoding]]: ...
    def decode(self, ids: Any, skip_special_tokens: bool, /) -> str: ...
    def save(self, target: _Target, /) -> None: ...
    def export(
        self,
        target: _Target,
        quantizes: bool,
        check: _Check,
        opset: int,
        external_data: bool,
        inputs: _Texts | None,
        renames: _Texts,
        search: bool,
        text: bool,
        settings: _Texts,
        /,
    ) -> _Report: ...
    def optimize(self, target: _Target, check: _Check, /) -> _Report: ...
    def verify(self, against: _Target, check: _Check, /) -> _Report: ...
