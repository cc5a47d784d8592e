"""PyTorch at its best on one device: transformers' Llama or Mixtral with fused attention, and fused AdamW."""

import os
from collections.abc import Callable
from functools import partial

import torch
import transformers

import peer
from workload import Workload

VERSION = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"


def prepare(
    workload: Workload,
    dtype: str,
    hardware: str,
    compiled: bool,
    adapt: Callable[[torch.nn.Module], None] | None = None,
) -> peer.Step:
    device = {"cpu": "cpu", "gpu": "cuda"}[hardware]
    family: Callable[..., transformers.PreTrainedConfig] = transformers.LlamaConfig
    if workload.experts > 1:
        family = partial(
            transformers.MixtralConfig,
            num_local_experts=workload.experts,
            num_experts_per_tok=workload.active,
            experts_implementation=os.environ["BENCH_EXPERTS"],
        )
    config = family(
        vocab_size=workload.vocab,
        hidden_size=workload.width,
        intermediate_size=workload.mlp,
        num_hidden_layers=workload.layers,
        num_attention_heads=workload.heads,
        num_key_value_heads=workload.kv_heads,
        head_dim=workload.head_size,
        max_position_embeddings=workload.length,
        rms_norm_eps=peer.NORM_EPSILON,
        tie_word_embeddings=workload.tied,
        use_cache=False,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa").to(device).train()
    if adapt:
        adapt(model)
    weights = list(model.parameters())
    assert sum(weight.numel() for weight in weights) == workload.parameters
    optimizer = torch.optim.AdamW(
        weights, lr=peer.LEARNING_RATE, betas=peer.ADAM_BETAS, weight_decay=peer.WEIGHT_DECAY, fused=True
    )
    inputs, targets = torch.randint(workload.vocab, (2, workload.rows, workload.length), device=device)

    # Only the loss leaves, so that the compiler need not keep the logits for a caller.
    def loss_of(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            return torch.nn.functional.cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten())

    forward = torch.compile(loss_of) if compiled else loss_of

    def step() -> float:
        loss = forward(inputs, targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, peer.CLIP_NORM, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    return step


if __name__ == "__main__":
    peer.run_peer(VERSION, prepare)
