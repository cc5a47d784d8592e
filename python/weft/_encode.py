"""Between Python's values and the text that the library takes and gives."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle
from typing import Any

from weft._native import UsageError

StrPath = str | os.PathLike[str]


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # The arrays and scalars of NumPy, PyTorch and JAX.
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not text, a number, a list or a dict")


def to_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
    text.encode()  # Refuses half of a surrogate pair.
    return text


def to_arguments(settings: Mapping[str, object]) -> list[str]:
    """Each as key=value. A str is what would be typed on the command line."""
    arguments = []
    for key, value in settings.items():
        try:
            plain = json.loads(to_json(value))
        except (TypeError, ValueError) as error:
            raise UsageError(f"{key}: {error}") from None
        arguments.append(f"{key}={plain if isinstance(plain, str) else '' if plain is None else to_json(plain)}")
    return arguments


def to_records(name: str, data: Iterable[object], field: str) -> Iterator[str]:
    """Each item as a JSON object, where one that is no dict becomes `field`. `name` is the argument's."""
    files = "train_files" if name == "data" else "eval_files"
    if isinstance(data, str | bytes | os.PathLike):
        raise UsageError(f"{name} takes an iterable of records. Name files with {files}")
    if isinstance(data, Mapping):
        raise UsageError(
            f'{name} takes an iterable of records, and not a dict. Of splits, give one: {name}=data["train"]'
        )
    if hasattr(data, "columns") and hasattr(data, "to_dict"):
        raise UsageError(f'{name} takes rows, and a table would give its columns. Give table.to_dict("records")')
    if isinstance(data, cycle):
        raise UsageError(f"{name} must end, and a cycle does not. Give the data once: steps repeats it")
    return (
        _to_record(name, index, item if isinstance(item, Mapping) else {field: item}) for index, item in enumerate(data)
    )


def _to_record(name: str, index: int, item: object) -> str:
    try:
        return to_json(item)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"item {index} of {name}: {error}") from None


def from_yaml(values: Mapping[str, str]) -> dict[str, Any]:
    """A config's values. The library writes them as JSON, but for its escapes of control characters."""
    escapes = re.compile(r"(\\\\)|\\x")
    return {key: json.loads(escapes.sub(lambda found: found[1] or r"\u00", text)) for key, text in values.items()}
