"""Records tests/fixtures/maxtext from the real MaxText 0.2.7, in float32 on a CPU.

Run it with no network, since MaxText otherwise asks a cloud metadata server about the machine:

    unshare -n env DECOUPLE_GCLOUD=TRUE TPU_SKIP_MDS_QUERY=1 JAX_PLATFORMS=cpu python tests/oracles/maxtext_oracle.py

With the names of training cases after it, it records only those.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import yaml
from flax import linen, nnx
from maxtext.common.train_state_nnx import TrainStateNNX
from maxtext.configs import pyconfig
from maxtext.layers import embeddings, moe, nnx_decoders
from maxtext.optimizers import optimizers
from maxtext.trainers.pre_train import train
from maxtext.utils import max_utils, maxtext_utils, model_creation_utils, rampup_batch, train_utils
from safetensors.numpy import save_file

Keys = dict[str, Any]
Arrays = dict[str, np.ndarray]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "maxtext"
BASE_CONFIG = Path(pyconfig.__file__).parent / "base.yml"

# The width differs from heads times head size, and no size is a multiple of a vector, so that mix-ups show.
TINY: Keys = {
    "dtype": "float32",
    "base_emb_dim": 20,
    "base_num_query_heads": 4,
    "base_num_kv_heads": 2,
    "head_dim": 6,
    "base_mlp_dim": 28,
    "base_num_decoder_layers": 3,
    "vocab_size": 53,
    "max_target_length": 19,
    "per_device_batch_size": 4,
    "steps": 10,
    "learning_rate": 1e-3,
    "warmup_steps_fraction": 0.0,
}
SHALLOW: Keys = TINY | {"base_num_decoder_layers": 2}
EXPERTS: Keys = SHALLOW | {
    "base_emb_dim": 10,
    "base_mlp_dim": 7,
    "base_moe_mlp_dim": 7,
    "num_experts": 5,
    "num_experts_per_tok": 2,
    "load_balance_loss_weight": 0.3,
    "moe_exclude_padding_from_routing": True,
    "sparse_matmul": False,
}
# MaxText takes DeepSeek V3's way of routing from the name.
SIGMOID: Keys = {
    "model_name": "deepseek3-tiny",
    "override_model_config": True,
    "base_num_decoder_layers": 3,
    "first_num_dense_layers": 1,
    "head_dim": 128,  # Unread, so Weft refuses another.
    "base_num_query_heads": 2,
    "q_lora_rank": 0,
    "kv_lora_rank": 5,
    "qk_nope_head_dim": 3,
    "qk_rope_head_dim": 4,
    "v_head_dim": 7,
    "base_moe_mlp_dim": 3,
    "num_experts": 9,
    "num_experts_per_tok": 4,
    "n_routing_groups": 3,
    "topk_routing_group": 2,
    "routed_bias_update_rate": 0.02,
}
CASES: dict[str, Keys] = {
    "llama2": TINY,
    "default_block": TINY
    | {
        "decoder_block": "default",
        "z_loss_multiplier": 1e-2,
        "per_device_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "lr_schedule_type": "wsd",
        "warmup_steps_fraction": 0.2,
        "wsd_decay_steps_fraction": 0.4,
        "mlp_activations": ["gelu"],
        "rope_min_timescale": 2,
        "rope_max_timescale": 500,
        "rope_linear_scaling_factor": 1.5,
    },
    "tied_sgd": TINY
    | {"logits_via_embedding": True, "opt_type": "sgd", "gradient_clipping_threshold": 0.0, "learning_rate": 0.05},
    # With SGD, since the keys' bias has no gradient but rounding, which Adam would blow up.
    "gpt3": TINY
    | {
        "decoder_block": "gpt3",
        "base_num_kv_heads": 4,
        "base_num_decoder_layers": 2,
        "mlp_activations": ["gelu"],
        "fused_qkv": True,
        "trainable_position_size": 21,
        "logits_via_embedding": True,
        "normalize_embedding_logits": False,
        "opt_type": "sgd",
        "learning_rate": 0.05,
    },
    "muon": SHALLOW | {"opt_type": "muon", "muon_beta": 0.9, "muon_weight_decay": 0.3},
    "muon_by_head": SHALLOW
    | {"opt_type": "muon", "muon_type": "maxtext_muon", "muon_consistent_rms": 0.2, "muon_per_head_qkv": True},
    "masked_adam_pax": SHALLOW | {"opt_type": "adam_pax", "adam_weight_decay": 0.5, "adamw_mask": [".*norm", "wo"]},
    "moba": SHALLOW | {"base_emb_dim": 10, "base_mlp_dim": 7, "moba": True, "moba_chunk_size": 3, "moba_topk": 3},
    "gpt_oss": EXPERTS
    | {"decoder_block": "gpt_oss", "inhomogeneous_layer_cycle_interval": 2, "sliding_window_size": 4}
    | {"attention_sink": True, "attention_bias": True, "mlp_bias": True, "routed_bias": True, "num_experts": 3}
    | {
        "mlp_activations": ["sigmoid", "linear"],
        "mlp_activations_limit": 0.7,
        "opt_type": "sgd",
        "learning_rate": 0.05,
    },
    "llama4": EXPERTS
    | {"decoder_block": "llama4", "inhomogeneous_layer_cycle_interval": 2, "chunk_attn_window_size": 4}
    | {"nope_layer_interval": 2, "interleave_moe_layer_step": 2, "shared_experts": 1, "num_experts_per_tok": 1}
    | {"use_qk_norm": True, "rope_type": "llama3.1", "num_experts": 3, "load_balance_loss_weight": 0.0},
    "mixtral_dropping": EXPERTS | {"decoder_block": "mixtral", "capacity_factor": 0.7},
    "qwen3_custom_moe": EXPERTS
    | {"decoder_block": "qwen3_custom_moe", "use_qk_norm": True, "attention_output_dim": 9, "moe_expert_input_dim": 9},
    "envy": EXPERTS
    | {
        "decoder_block": "envy",
        "base_num_decoder_layers": 4,
        "num_experts_per_tok": 1,
        "interleave_moe_layer_step": 2,
        "inhomogeneous_layer_cycle_interval": 2,
        "use_qk_norm": True,
        "use_post_ffw_norm": True,
    },
    "sigmoid_router": EXPERTS | SIGMOID,
    "megatron_loss": EXPERTS | SIGMOID | {"moe_use_megatron_seq_aux_loss": True},
}
MEDIUM: Keys = {
    "dtype": "float32",
    "base_emb_dim": 192,
    "base_num_query_heads": 8,
    "base_num_kv_heads": 2,
    "head_dim": 48,
    "base_mlp_dim": 640,
    "base_num_decoder_layers": 3,
    "vocab_size": 1000,
    "max_target_length": 32,
    "per_device_batch_size": 1,
}
WSD: Keys = {"lr_schedule_type": "wsd"}
SCHEDULES: list[Keys] = [
    {"steps": 30},
    {"steps": 1},
    {"steps": 2, "warmup_steps_fraction": 0.5},
    {"steps": 7, "warmup_steps_fraction": 0.0, "learning_rate_final_fraction": 0.0},
    {"steps": 5, "warmup_steps_fraction": 1.0},
    {"steps": 100, "warmup_steps_fraction": 0.29},  # The product is just below 29.
    {"steps": 25, "learning_rate_schedule_steps": 20, "warmup_steps_fraction": 0.25},
    {"steps": 12, "learning_rate_schedule_steps": 40},
    WSD | {"steps": 30},
    WSD | {"steps": 23, "wsd_decay_steps_fraction": 0.4, "wsd_decay_style": "cosine"},
    WSD | {"steps": 10},  # One step of decay.
    WSD | {"steps": 10, "wsd_decay_style": "cosine"},
    WSD | {"steps": 8, "wsd_decay_steps_fraction": 0.0, "warmup_steps_fraction": 0.0},
    WSD | {"steps": 12, "wsd_decay_steps_fraction": 0.5, "warmup_steps_fraction": 0.5},
    WSD | {"steps": 25, "learning_rate_schedule_steps": 20, "wsd_decay_steps_fraction": 0.3},
]
# The lengths of the documents in each row. Rows score unequal numbers of tokens, so a mean of means is wrong.
DOCUMENTS = [[19], [7, 1, 11], [5, 9], [6]]
METRICS = ["loss", "z_loss", "raw_grad_norm", "grad_norm", "param_norm"]


def configure(keys: Keys) -> Any:
    return pyconfig.initialize(
        ["", str(BASE_CONFIG)],
        run_name="oracle",
        base_output_directory=tempfile.gettempdir(),
        hardware="cpu",
        skip_jax_distributed_system=True,
        dataset_type="synthetic",
        attention="dot_product",
        enable_checkpointing=False,
        log_config=False,
        max_prefill_predict_length=4,
        **keys,
    )


@contextmanager
def built_model(config: Any) -> Iterator[Any]:
    mesh = maxtext_utils.get_mesh_from_config(config)
    create, _ = model_creation_utils.create_nnx_abstract_model(config, mesh)
    with jax.set_mesh(mesh), linen.logical_axis_rules(config.logical_axis_rules):
        yield nnx.jit(create)()


def by_name(tree: Any) -> dict[str, Any]:
    return {"/".join(path): variable for path, variable in nnx.to_flat_state(tree)}


def layers_first(name: str, items: Any) -> np.ndarray:
    stacked_first = name.endswith("DeepSeekMoeBlock_0/MoeBlock_0/gate/bias")  # It is no parameter.
    return np.ascontiguousarray(np.moveaxis(items, 1, 0) if "layers/" in name and not stacked_first else items)


def arrays_of(tree: Any, prefix: str = "") -> Arrays:
    return {prefix + name: layers_first(name, np.asarray(v.get_value())) for name, v in by_name(tree).items()}


def make_batch(config: Any, random: np.random.Generator) -> Arrays:
    shape = (len(DOCUMENTS), config.max_target_length)
    batch = {name: np.zeros(shape, np.int32) for name in ("inputs", "targets", "positions", "segments", "scored")}
    # MaxText counts blocks and chunks from the start of a row, and Weft from that of a document.
    by_row = config.moba or config.chunk_attn_window_size > 0
    for row, lengths in enumerate([[sum(lengths)] for lengths in DOCUMENTS] if by_row else DOCUMENTS):
        start = 0
        for segment, length in enumerate(lengths, 1):
            tokens = random.integers(config.vocab_size, size=length + 1)
            span = (row, slice(start, start + length))
            batch["inputs"][span], batch["targets"][span] = tokens[:-1], tokens[1:]
            batch["positions"][span], batch["segments"][span], batch["scored"][span] = np.arange(length), segment, 1
            start += length
    batch["inputs"][0, 4] = batch["targets"][0, 3] = 0  # The id of padding, as an ordinary token.
    batch["scored"][1, 8:11] = 0  # Seen by attention but not scored, as a prompt is.
    return batch


def attend_unrounded(*args: Any) -> jax.Array:
    """MaxText rounds a tied table to bfloat16 even in a float32 run. Weft does not, so that rounding is taken out."""
    with mock.patch.object(jnp, "bfloat16", jnp.float32):
        return embeddings.attend_on_embedding(*args)


def record_training(keys: Keys) -> Arrays:
    config = configure(keys)
    random = np.random.default_rng(0)
    batch = make_batch(config, random)
    data = {
        "inputs": batch["inputs"],
        "targets": batch["targets"],
        "inputs_position": batch["positions"],
        "targets_position": batch["positions"],
        "inputs_segmentation": batch["segments"],
        "targets_segmentation": batch["segments"] * batch["scored"],
    }
    record = {f"batch/{name}": array for name, array in batch.items()}
    norm = max_utils.l2norm_pytree
    with (
        built_model(config) as model,
        mock.patch.object(nnx_decoders, "attend_on_embedding", attend_unrounded),
        # train_step returns no gradients, so its norms carry their operands out with them.
        mock.patch.object(max_utils, "l2norm_pytree", lambda tree: (norm(tree), tree)),
    ):
        for name, weight in by_name(nnx.state(model, nnx.Param)).items():
            if name.endswith("/scale"):
                weight.set_value(weight.get_value() + random.normal(0, 0.2, weight.shape).astype(np.float32))
        record |= arrays_of(nnx.state(model, (nnx.Param, moe.MoEBiasVar)), "params/")
        schedule, optimizer = train_utils.create_training_optimizer(config, model, model.mesh)
        graph, state = nnx.split(TrainStateNNX(model, nnx.Optimizer(model, optimizer, wrt=nnx.Param)))
        shardings = jax.tree.map(lambda array: array.sharding, nnx.state(model, nnx.Param))
        step = jax.jit(lambda state, data: train.train_step(graph, config, None, shardings, state, data))
        history = []
        for _ in range(config.steps):
            state, metrics = step(state, data)
            history.append({name: metrics["scalar"][f"learning/{name}"] for name in METRICS})
            record |= {tag: np.asarray(x) for tag, x in metrics["scalar"].items() if tag.startswith("activ_")}
    record |= arrays_of(history[0]["raw_grad_norm"][1], "grads/") | arrays_of(history[-1]["param_norm"][1], "after/")
    record |= arrays_of(nnx.state(nnx.merge(graph, state).model, moe.MoEBiasVar), "after/")
    for name in METRICS:
        record[name] = np.array([row[name][0] if name.endswith("norm") else row[name] for row in history], np.float32)
    record["learning_rate"] = np.array([schedule(step) for step in range(config.steps)], np.float32)
    return record


def record_layer_metrics() -> None:
    record = record_training(CASES["llama2"] | {"record_internal_nn_metrics": 1, "steps": 1})
    metrics = {tag: float(value) for tag, value in record.items() if tag.startswith("activ_")}
    (FIXTURES / "layer_metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")


def record_schedule(changes: Keys) -> Keys:
    keys = {"learning_rate": 1e-3} | changes
    schedule = maxtext_utils.create_learning_rate_schedule(configure(keys))
    return {"keys": keys, "rates": np.broadcast_to(schedule(np.arange(keys["steps"])), keys["steps"]).tolist()}


def record_spikes() -> Keys:
    random = np.random.default_rng(0)
    losses, norms = (np.round(1 + random.exponential(0.3, 60) ** 2, 3) for _ in range(2))
    losses[[1, 30]], norms[[20, 40]] = [50, np.nan], [np.inf, 9]
    optimizer = optimizers.skip_step_on_spikes(optax.sgd(1.0), interval=8, scaling_factor=2.0)
    state, skipped = optimizer.init(jnp.zeros(1)), []
    for loss, norm in zip(losses, norms, strict=True):
        _, state = optimizer.update(jnp.ones(1), state, loss=jnp.float32(loss), grad_norm=jnp.float32(norm))
        skipped.append(int(state["is_skipped"]))
    return {"losses": [str(x) for x in losses], "norms": [str(x) for x in norms], "skipped": skipped}


def record_ramp() -> Keys:
    keys = {
        "enable_rampup_batch_size": True,
        "per_device_batch_size": 10,
        "per_device_batch_size_start": 1,
        "per_device_batch_size_increment": 3,
        "global_rampup_samples": 40,
    }
    manager, rows = rampup_batch.RampupBatchManager(configure(keys), -1), []
    for _ in range(25):
        rows.append(manager.global_batch_size_current)
        manager.update()
    return {"keys": keys, "rows": rows}


def record_initializers() -> Keys:
    with built_model(configure(MEDIUM)) as model:
        params = nnx.state(model, nnx.Param)
    variables = by_name(params)
    weights = {
        name: {
            "shape": array.shape,
            "axes": axes_of(name, variables[name]),
            "mean": float(array.mean()),
            "std": float(array.std()),
            "max_abs": float(np.abs(array).max()),
        }
        for name, array in arrays_of(params).items()
    }
    return {"keys": MEDIUM, "weights": weights}


def axes_of(name: str, weight: Any) -> list[str]:
    axes = list(weight.get_metadata()["out_sharding"])
    if "/layers/" in name:
        axes.insert(0, axes.pop(1))
    return axes


def main() -> None:
    FIXTURES.mkdir(parents=True, exist_ok=True)
    for case in sys.argv[1:] or CASES:
        save_file(record_training(CASES[case]), FIXTURES / f"{case}.safetensors")
        (FIXTURES / f"{case}.yml").write_text(yaml.safe_dump(CASES[case], sort_keys=False))
    if sys.argv[1:]:
        return
    record_layer_metrics()
    schedules = ",\n".join(json.dumps(record_schedule(changes)) for changes in SCHEDULES)
    (FIXTURES / "schedules.json").write_text(f"[\n{schedules}\n]\n")
    (FIXTURES / "spikes.json").write_text(json.dumps(record_spikes()) + "\n")
    (FIXTURES / "ramp.json").write_text(json.dumps(record_ramp()) + "\n")
    (FIXTURES / "initializers.json").write_text(json.dumps(record_initializers(), indent=1) + "\n")


if __name__ == "__main__":
    main()
