"""Hands a run's metrics to Weights & Biases. The trainer starts it, and writes it lines of JSON."""

import json
import os
import sys
from typing import Any

from weft._encode import from_yaml


def _open(start: dict[str, Any]) -> Any:
    try:
        import wandb
    except ModuleNotFoundError as error:
        raise RuntimeError(
            f"{error}. Install Weft's extra `wandb`, or: {sys.executable} -m pip install wandb"
        ) from None
    config = from_yaml(start["config"])
    return wandb.init(
        project=start["project"],
        name=start["name"],
        id=os.environ.get("WANDB_RUN_ID", start["id"]),
        dir=os.environ.get("WANDB_DIR", start["folder"] or None),
        resume="allow",
        config=config,
        allow_val_change=True,  # A run may go on with more steps.
    )


def main() -> None:
    """Answers the first line with what is wrong, or with an empty line."""
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as answer:
        os.dup2(2, 1)
        try:
            run = _open(json.loads(sys.stdin.buffer.readline()))
        except Exception as error:
            print(" ".join(str(error).split()) or type(error).__name__, file=answer)
            return
        print(file=answer)
    first_step = run.step
    status = 1  # Unless the trainer lives to say otherwise.
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):
            break
        record = json.loads(line)
        if "status" in record:
            status = record["status"]
        # W&B takes no step twice, and a resumed run repeats those after its checkpoint. RL evaluates at step -1.
        elif (step := max(record["step"], 0)) >= first_step:
            run.log({tag: float(value) for tag, value in record["metrics"].items()}, step=step)
    run.finish(exit_code=status)
