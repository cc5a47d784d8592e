from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

version: str
_Verdict = tuple[float, bool | None, str]

class Error(Exception): ...
class UsageError(Error): ...

def train(
    command: str,
    args: Sequence[str],
    data: Callable[[], str | None] | None,
    eval_data: Callable[[], str | None] | None,
    reward: Callable[[list[tuple[str, str, bool, str | None, str, str]]], Iterable[_Verdict]] | None,
    on_metrics: Callable[[int, dict[str, float]], bool],
) -> tuple[str, int, bool, int]: ...

class Model:
    def __init__(self, source: str, settings: Sequence[str], /) -> None: ...
    def settings(self) -> dict[str, str]: ...
    def encode(self, text: str, /) -> list[int]: ...
    def encode_chat(self, messages: str, /) -> list[int]: ...
    def decode(self, ids: Sequence[int], /) -> str: ...
    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        on_text: Callable[[str], bool],
        chat: bool,
        max_new_tokens: int = ...,
        temperature: float = ...,
        top_k: int = ...,
        top_p: float = ...,
        seed: int = ...,
        stop: Sequence[str] = ...,
    ) -> list[tuple[str, list[int], list[float], bool]]: ...
    def logits(self, ids: Sequence[int], /) -> NDArray[np.float32]: ...
    def weights(self) -> dict[str, NDArray[np.float32]]: ...
    def export(self, destination: str, format: str, /) -> None: ...
