"""The commands that train, as functions."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, SupportsFloat

from weft._encode import StrPath, to_arguments, to_records
from weft._native import Error, UsageError
from weft._supervise import supervise

_CHUNK_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Run:
    """What a call has trained. It stands for its folder wherever a model is named."""

    folder: str
    steps: int
    """Taken so far, with those of earlier calls."""
    finished: bool
    """False if a callback stopped it. The same call then goes on."""
    metrics: dict[str, float]
    """The last value of each that this call recorded, by MaxText's tags."""

    def __fspath__(self) -> str:
        return self.folder


@dataclass(frozen=True)
class Sample:
    """What the model made of a prompt."""

    prompt: str
    completion: str
    finished: bool
    """False if it was cut off at max_new_tokens."""
    answer: str | None
    record: dict[str, Any]
    """The data's whole record."""
    messages: list[dict[str, Any]] = field(default_factory=list)
    """With use_agentic_rollout, the model's turns so far and the replies between them. `completion` is the last."""


Data = Iterable[object] | None
Callback = Callable[[int, dict[str, float]], object]
Verdict = SupportsFloat | dict[str, Any]
Reward = Callable[[Sample], Verdict]
BatchReward = Callable[[list[Sample]], Iterable[Verdict]]


def train(
    config: StrPath | None = None,
    /,
    *,
    data: Data = None,
    eval_data: Data = None,
    callbacks: Sequence[Callback] = (),
    **settings: object,
) -> Run:
    """Trains a model, as `weft train` does. The same call again resumes it.

    `config` is a YAML file, and `settings` are keys of the config. `data` and `eval_data` take the place of files: each
    item is a str, a list of token ids or a dict, and they must end. A callback gets the step and its metrics after each
    step and each evaluation. If it returns False or raises, the run saves and stops.
    """
    return _run("train", [config], settings, data, eval_data, callbacks)


def sft(
    model: StrPath | None = None,
    config: StrPath | None = None,
    /,
    *,
    data: Data = None,
    eval_data: Data = None,
    callbacks: Sequence[Callback] = (),
    **settings: object,
) -> Run:
    """Fine-tunes a model on conversations, or on prompts and their completions. See `train`."""
    return _run("sft", [model, config], settings, data, eval_data, callbacks)


def dpo(
    model: StrPath | None = None,
    config: StrPath | None = None,
    /,
    *,
    data: Data = None,
    eval_data: Data = None,
    callbacks: Sequence[Callback] = (),
    **settings: object,
) -> Run:
    """Teaches a model to prefer the chosen answer of each pair to the rejected one. See `train`."""
    return _run("dpo", [model, config], settings, data, eval_data, callbacks)


def distill(
    student: StrPath | None = None,
    config: StrPath | None = None,
    /,
    *,
    data: Data = None,
    eval_data: Data = None,
    callbacks: Sequence[Callback] = (),
    **settings: object,
) -> Run:
    """Trains a student to predict as the model of the setting `teacher` does. See `train`."""
    return _run("distill", [student, config], settings, data, eval_data, callbacks)


def rl(
    model: StrPath | None = None,
    config: StrPath | None = None,
    /,
    *,
    data: Data = None,
    eval_data: Data = None,
    reward: Reward | None = None,
    batch_reward: BatchReward | None = None,
    callbacks: Sequence[Callback] = (),
    **settings: object,
) -> Run:
    """Trains a model on its own answers to prompts, by their rewards. See `train`.

    `reward` gives a Sample a number, or True or False. `batch_reward` gives one to each of a step's samples, in order.
    Either may give a dict with `reward`, `correct` and `reply` instead, as a reward_program does.
    """
    if reward is not None:
        if batch_reward is not None:
            raise UsageError("give reward or batch_reward, and not both")
        batch_reward = partial(map, _function("reward", reward))
    return _run("rl", [model, config], settings, data, eval_data, callbacks, batch_reward)


def _run(
    command: str,
    paths: list[StrPath | None],
    settings: Mapping[str, object],
    data: Data,
    eval_data: Data,
    callbacks: Sequence[Callback],
    reward: BatchReward | None = None,
) -> Run:
    if callable(callbacks):
        raise UsageError("callbacks takes a list of functions")
    functions = [_function("each of callbacks", callback) for callback in callbacks]
    latest: dict[str, float] = {}

    def on_metrics(step: int, metrics: dict[str, float]) -> bool:
        latest.update(metrics)
        verdicts = [_scalar(function(step, dict(metrics))) for function in functions]
        return all(verdict is not False for verdict in verdicts)

    answers: dict[str, Callable[..., object]] = {"metrics": on_metrics}
    for name, items in (("data", data), ("eval_data", eval_data)):
        if items is not None:
            answers[name] = partial(_next_chunk, to_records(name, items, "prompt" if command == "rl" else "text"))
    if reward is not None:
        answers["reward"] = partial(_judge, _function("batch_reward", reward))
    args = [os.fspath(path) for path in paths if path is not None] + to_arguments(settings)
    return Run(*supervise(command, args, answers), latest)


def _function(name: str, value: Any) -> Any:
    if not callable(value):
        raise UsageError(f"{name} must be a function, and not a {type(value).__name__}")
    return value


def _scalar(value: Any) -> Any:
    """Python's own number or bool for one of NumPy's or PyTorch's."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _next_chunk(records: Iterator[str]) -> list[str]:
    chunk, size = [], 0
    for record in records:
        chunk.append(record)
        size += len(record)
        if size >= _CHUNK_CHARACTERS:
            break
    return chunk


def _judge(
    reward: BatchReward, rows: list[tuple[str, str, bool, str | None, str, str]]
) -> list[tuple[float, bool | None, str]]:
    given = reward([Sample(*row[:4], json.loads(row[4]), json.loads(row[5] or "[]")) for row in rows])
    if isinstance(given, dict) or not isinstance(given, Iterable):
        raise Error(f"batch_reward gave {given!r:.80}, and must give a list with one for each sample")
    return [_verdict(one) for one in given]


def _verdict(given: Verdict) -> tuple[float, bool | None, str]:
    """The reward, whether the answer is correct if it says so, and any reply as JSON."""
    fields = given if isinstance(given, dict) else {"reward": given}
    reply = fields.get("reply")
    value = _scalar(fields.get("reward", None if reply is None else 0))
    if not isinstance(value, SupportsFloat) or getattr(value, "ndim", 0) > 0:
        raise Error(f"the reward function gave {given!r:.80}, and a reward must be a number, True or False")
    correct = _scalar(fields.get("correct", value if isinstance(value, bool) else None))
    return float(value), None if correct is None else bool(correct), "" if reply is None else json.dumps(reply)
