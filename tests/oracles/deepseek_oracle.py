"""Records what transformers' DeepSeek lacks, into tests/fixtures/maxtext. Run it as maxtext_oracle.py is run."""

import sys
from typing import Any
from unittest import mock

import maxtext_oracle as oracle
import numpy as np
import yaml
from maxtext.layers.attention_op import AttentionOp
from maxtext_oracle import Arrays, Keys
from safetensors.numpy import save_file

LATENT: Keys = {key: value for key, value in oracle.TINY.items() if key != "head_dim"} | {
    "decoder_block": "deepseek",
    "attention_type": "mla",
    "base_emb_dim": 10,
    "base_num_query_heads": 3,
    "base_num_kv_heads": 3,
    "base_mlp_dim": 9,
    "base_num_decoder_layers": 2,
    "vocab_size": 23,
    "first_num_dense_layers": 1,
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "base_moe_mlp_dim": 5,
    "shared_experts": 1,
    "routed_score_func": "softmax",
    "routed_scaling_factor": 1.5,
    "q_lora_rank": 7,
    "kv_lora_rank": 6,
    "qk_nope_head_dim": 3,
    "qk_rope_head_dim": 4,
    "v_head_dim": 5,
    "rope_type": "yarn",
    "rope_factor": 4,
    "original_max_position_embeddings": 16,
    "max_position_embeddings": 64,
    "mscale": 0.7,
    "opt_type": "sgd",
    "learning_rate": 0.05,
}
INDEXED: Keys = LATENT | {
    "use_indexer": True,
    "indexer_n_heads": 3,
    "indexer_head_dim": 6,
    "indexer_topk": 4,
    "indexer_loss_scaling_factor": 0.5,
}
# With rows that are full and scored throughout, since MaxText's indexer also learns from padding.
PACKED = [[19], [7, 1, 11], [10, 9], [2, 17]]
CASES: dict[str, tuple[Keys, list[list[int]]]] = {
    # One document a row, since MaxText's second depth reads across their ends.
    "deepseek_mtp": (
        LATENT | {"mtp_num_layers": 2, "mtp_loss_scaling_factor": 0.6, "mtp_norm_main_hidden_state": True},
        [[19], [19], [19], [19]],
    ),
    "deepseek_streams": (LATENT | {"mhc_expansion_rate": 2, "sinkhorn_iterations": 3, "q_lora_rank": 0}, PACKED),
    "deepseek_qk_clip": (LATENT | {"use_qk_clip": True, "qk_clip_threshold": 2.5}, PACKED),
    "deepseek_indexer": (
        INDEXED | {"indexer_sparse_training": True, "mtp_num_layers": 1, "mtp_loss_scaling_factor": 0.6},
        PACKED,
    ),
    "deepseek_warm_up": (INDEXED | {"trainable_parameters_mask": [".*indexer.*"]}, PACKED),
}


def layers_first(name: str, items: Any) -> np.ndarray:
    stacked = name.startswith("decoder/") and "layers/" in name
    return np.ascontiguousarray(np.moveaxis(items, 1, 0) if stacked else items)


def record(keys: Keys, documents: list[list[int]]) -> Arrays:
    make_batch, attend = oracle.make_batch, AttentionOp.__call__
    # MaxText cannot run its other products of experts on a CPU.
    theirs = keys | {"sparse_matmul": False, "megablox": False}

    def scored_batch(*args: Any) -> Arrays:
        batch = make_batch(*args)
        batch["scored"][:] = 1
        return batch

    def attend_as_the_paper_does(*args: Any, **named: Any) -> Any:
        """In the warm-up MaxText applies the untrained indexer's choice, where the paper attends to all."""
        if not keys.get("indexer_sparse_training"):
            named["indexer_mask"] = None
        return attend(*args, **named)

    with (
        mock.patch.multiple(oracle, DOCUMENTS=documents, make_batch=scored_batch, layers_first=layers_first),
        mock.patch.object(AttentionOp, "__call__", attend_as_the_paper_does),
    ):
        return oracle.record_training(theirs)


def main() -> None:
    for case in sys.argv[1:] or CASES:
        keys, documents = CASES[case]
        save_file(record(keys, documents), oracle.FIXTURES / f"{case}.safetensors")
        (oracle.FIXTURES / f"{case}.yml").write_text(yaml.safe_dump(keys, sort_keys=False))


if __name__ == "__main__":
    main()
