"""Records tests/fixtures/distillation from MaxText's models and its loss. Run it as maxtext_oracle.py is run."""

import json
import sys
from typing import Any
from unittest import mock

import jax
import numpy as np
from flax import nnx
from maxtext.utils import maxtext_utils
from maxtext_oracle import FIXTURES, SHALLOW, Keys, arrays_of, built_model, configure, make_batch
from safetensors.numpy import save_file

# Tunix runs MaxText's loop, and has no part in the loss.
tunix = mock.MagicMock()
tunix.peft_trainer.TrainingInput = tunix.checkpoint_manager.CheckpointManager = object
sys.modules |= {"tunix": tunix, "tunix.sft": tunix}
from maxtext.trainers.post_train.distillation import distillation_utils  # noqa: E402

FOLDER = FIXTURES.parent / "distillation"
STEP = 3
STUDENT: Keys = SHALLOW | {"base_emb_dim": 10, "base_mlp_dim": 7, "base_num_query_heads": 2}
TEACHER: Keys = STUDENT | {"decoder_block": "qwen3", "use_qk_norm": True, "base_mlp_dim": 12, "init_weights_seed": 1}
CASES: dict[str, Keys] = {
    "plain": {"alpha": 0.5, "temperature": 1.0},
    "scheduled": {"alpha": 0.9, "alpha_end": 0.2, "alpha_schedule": "linear"}
    | {"temperature": 3.0, "temperature_end": 0.5, "temperature_schedule": "cosine"}
    | {"beta": 0.5, "beta_end": 2.0, "beta_schedule": "cosine"},
    "l2": {"alpha": 0.3, "temperature": 2.0, "beta": 1.5, "feature_loss_type": "l2", "layer_indices": [1]},
    "top_k": {"alpha": 0.7, "temperature": 2.0, "top_k": 5},
}


def run(model: Any, batch: dict[str, np.ndarray]) -> Any:
    logits = model(batch["inputs"], batch["positions"], batch["segments"], enable_dropout=False)
    features = maxtext_utils.get_intermediate_value(model, "out_projection_activations", clear=True)
    return distillation_utils.DistillationForwardOutput(logits, features)


def loss_of(case: Keys, student: Any, teacher: Any, batch: dict[str, np.ndarray]) -> jax.Array:
    settings = {"beta_feature" if key == "beta" else key: value for key, value in case.items() if key != "top_k"}
    strategy = distillation_utils.CombinedDistillationStrategy(
        None, None, pad_id=-1, vocab_size=STUDENT["vocab_size"], max_steps=STUDENT["steps"], **settings
    )
    if "top_k" in case:
        logits, ids = jax.lax.top_k(teacher.logits, case["top_k"])
        teacher = distillation_utils.DistillationForwardOutput(logits, top_k_indices=ids)
    labels = strategy.create_labels(batch["targets"], batch["scored"])
    return strategy.compute_loss(student, teacher, labels, jax.numpy.array(STEP))[0]


def main() -> None:
    config = configure(STUDENT | {"distill_beta": 1.0})
    batch = make_batch(config, np.random.default_rng(0))
    record = {f"batch/{name}": array for name, array in batch.items()}
    with built_model(configure(TEACHER | {"distill_beta": 1.0})) as model:
        record |= arrays_of(nnx.state(model, nnx.Param), "teacher/")
        teacher = nnx.jit(run)(model, batch)
    logits, ids = jax.lax.top_k(teacher.logits, CASES["top_k"]["top_k"])
    record |= {"batch/top_ids": np.asarray(ids), "batch/top_logits": np.asarray(logits)}
    losses = {}
    with built_model(config) as model:
        record |= arrays_of(nnx.state(model, nnx.Param), "student/")
        graph, weights, rest = nnx.split(model, nnx.Param, ...)
        outputs, pullback = jax.vjp(jax.jit(lambda w: run(nnx.merge(graph, w, rest, copy=True), batch)), weights)
        for name, case in CASES.items():
            loss, cotangent = jax.jit(jax.value_and_grad(lambda s, c=case: loss_of(c, s, teacher, batch)))(outputs)
            losses[name] = {"keys": {f"distill_{key}": value for key, value in case.items()}, "loss": float(loss)}
            record |= arrays_of(pullback(cotangent)[0], f"{name}/")
    FOLDER.mkdir(exist_ok=True)
    save_file(record, FOLDER / "maxtext.safetensors")
    notes = {"step": STEP, "student": STUDENT, "teacher": TEACHER, "cases": losses}
    (FOLDER / "maxtext.json").write_text(json.dumps(notes, indent=1) + "\n")


if __name__ == "__main__":
    main()
