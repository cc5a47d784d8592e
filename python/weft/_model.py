"""A trained model."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypedDict, overload

from weft import _native
from weft._encode import StrPath, from_yaml, to_arguments, to_json

if TYPE_CHECKING:  # The `weft` command need not wait for NumPy.
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

Messages = Sequence[Mapping[str, Any]]


class Sampling(TypedDict, total=False):
    max_new_tokens: int  # 64.
    temperature: float  # 0, which takes the likeliest token.
    top_k: int  # 0, which is all.
    top_p: float  # 1.
    seed: int  # 0. Prompt i samples with seed + i.
    stop: str | Sequence[str]


class Generation(str):
    """New text, without its prompt."""

    tokens: list[int]
    log_probs: list[float]
    """Of those tokens, before the temperature."""
    finished: bool
    """False if it was cut off by max_new_tokens or the model's length."""


def load(source: StrPath, /, **settings: object) -> Model:
    """Opens a run, a checkpoint, a Hugging Face folder or hf://owner/name. `settings` are keys of the config."""
    arguments = os.fspath(source), to_arguments(settings)
    opened: Future[_native.Model] = Future()

    def open_model() -> None:
        try:
            opened.set_result(_native.Model(*arguments))
        except Exception as error:
            opened.set_exception(error)

    threading.Thread(target=open_model, daemon=True).start()  # So that Ctrl-C need not wait for a download.
    return Model(opened.result())


class Model:
    """What `load` gives. Any thread may call it, and calls take turns."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self._worker = ThreadPoolExecutor(1, "weft")  # The caller only waits, and so hears Ctrl-C.

    @property
    def config(self) -> dict[str, Any]:
        """Every key with its value."""
        return from_yaml(self._worker.submit(self._native.settings).result())

    def encode(self, text: str) -> list[int]:
        """The ids that `generate` gives the model for this text, with BOS if it takes one."""
        return self._worker.submit(self._native.encode, _text(text)).result()

    def decode(self, ids: Iterable[SupportsIndex]) -> str:
        return self._worker.submit(self._native.decode, _ids(ids)).result()

    @overload
    def generate(self, prompt: str, /, **sampling: Unpack[Sampling]) -> Generation: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompt: Iterable[str], /, **sampling: Unpack[Sampling]) -> list[Generation]: ...
    def generate(self, prompt: str | Iterable[str], /, **sampling: Unpack[Sampling]) -> Generation | list[Generation]:
        """Continues a text, or many at once."""
        if isinstance(prompt, str):
            return self._generate([prompt], sampling)[0]
        return self._generate([_text(each) for each in prompt], sampling)

    def chat(self, messages: str | Messages, /, **sampling: Unpack[Sampling]) -> Generation:
        """Answers a user's message, or a conversation, through the model's chat template."""
        conversation = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self._generate([conversation], sampling)[0]

    def stream(self, prompt: str | Messages, /, **sampling: Unpack[Sampling]) -> Iterator[str]:
        """The continuation of a text, or the answer to a conversation, in pieces as it is made."""
        pieces: SimpleQueue[str | None] = SimpleQueue()
        made, abandon = self._start([prompt], sampling, pieces.put)
        try:
            made.add_done_callback(lambda _: pieces.put(None))
            yield from filter(None, iter(pieces.get, None))
            made.result()
        finally:
            abandon()

    def logits(self, tokens: str | Iterable[SupportsIndex], /) -> NDArray[np.float32]:
        """[tokens, vocabulary] for a text or its ids. Row i scores the token after token i."""
        ids = self.encode(tokens) if isinstance(tokens, str) else _ids(tokens)
        return self._worker.submit(self._native.logits, ids).result()

    def weights(self) -> dict[str, NDArray[np.float32]]:
        """A copy of each, by MaxText's name. Layers are stacked on axis 0, and an adapter is merged."""
        return self._worker.submit(self._native.weights).result()

    def export(self, destination: StrPath, /, format: Literal["hf", "orbax", "gguf", "peft"] = "hf") -> None:
        """Writes the model as `weft export` does."""
        self._worker.submit(self._native.export, os.fspath(destination), format).result()

    def _generate(self, prompts: Sequence[str | Messages], sampling: Sampling) -> list[Generation]:
        made, abandon = self._start(prompts, sampling, lambda _: None)
        try:
            return made.result()
        finally:
            abandon()

    def _start(
        self, prompts: Sequence[str | Messages], sampling: Sampling, emit: Callable[[str], None]
    ) -> tuple[Future[list[Generation]], Callable[[], None]]:
        """The generations to come, and the function that ends the work on them."""
        if unknown := sampling.keys() - Sampling.__annotations__.keys():
            raise TypeError(f"there is no option {min(unknown)}. There are: {', '.join(Sampling.__annotations__)}")
        stop = sampling.get("stop", ())
        options: dict[str, Any] = {**sampling, "stop": [stop] if isinstance(stop, str) else list(stop)}
        abandoned = threading.Event()

        def on_text(text: str) -> bool:
            emit(text)
            return not abandoned.is_set()

        def work() -> list[Generation]:
            native = self._native
            ids = [
                native.encode(each) if isinstance(each, str) else native.encode_chat(to_json(each)) for each in prompts
            ]
            chat = not all(isinstance(each, str) for each in prompts)
            return [_generation(*row) for row in native.generate(ids, on_text, chat, **options)]

        return self._worker.submit(work), abandoned.set


def _generation(text: str, tokens: list[int], log_probs: list[float], finished: bool) -> Generation:
    made = Generation(text)
    made.tokens, made.log_probs, made.finished = tokens, log_probs, finished
    return made


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, and not a {type(value).__name__}. Messages are for Model.chat")
    return value


def _ids(values: Iterable[SupportsIndex]) -> list[int]:
    ids = [operator.index(value) for value in values]
    if wrong := [each for each in ids if not 0 <= each < 1 << 31]:
        raise _native.UsageError(f"{wrong[0]} is no token's id")
    return ids
