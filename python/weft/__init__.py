"""Trains and runs language models, from MaxText's configs."""

from weft._model import Generation, Model, load
from weft._native import Error, UsageError
from weft._native import version as __version__
from weft._train import Run, Sample, distill, dpo, rl, sft, train

__all__ = [
    "Error",
    "Generation",
    "Model",
    "Run",
    "Sample",
    "UsageError",
    "__version__",
    "distill",
    "dpo",
    "load",
    "rl",
    "sft",
    "train",
]
