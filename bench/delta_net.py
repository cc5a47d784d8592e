"""Prints the time of a training step of one Gated DeltaNet layer at several lengths, beside that of transformers.

Run it with the peers' Python. The MLP and the vocabulary are tiny, so the layer is nearly all of the step.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import transformers

from measure import measure

WEFT = Path(__file__).resolve().parent.parent / "build/bin/weft"
LENGTHS = [1024, 2048, 4096, 8192]
STEPS = 4

# Weft's key, transformers' field, and the value. The heads have Qwen3.5's size.
SIZES = [
    ("base_emb_dim", "hidden_size", 512),
    ("base_mlp_dim", "intermediate_size", 16),
    ("base_num_decoder_layers", "num_hidden_layers", 1),
    ("vocab_size", "vocab_size", 64),
    ("inhomogeneous_layer_cycle_interval", "full_attention_interval", 4),
    ("gdn_num_key_heads", "linear_num_key_heads", 4),
    ("gdn_num_value_heads", "linear_num_value_heads", 8),
    ("gdn_key_head_dim", "linear_key_head_dim", 128),
    ("gdn_value_head_dim", "linear_value_head_dim", 128),
]
KEYS = "decoder_block=qwen3_5 dataset_type=synthetic dtype=float32 hardware=cpu per_device_batch_size=1"


def weft_seconds(length: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        keys = [*KEYS.split(), *(f"{key}={value}" for key, _, value in SIZES), f"max_target_length={length}"]
        run = [f"base_output_directory={folder}", f"steps={STEPS}", "enable_checkpointing=false", "log_period=1"]
        return measure([str(WEFT), "train", *keys, *run], dict(os.environ), STEPS).step_seconds


def transformers_seconds(length: int) -> float:
    config = transformers.Qwen3_5TextConfig(use_cache=False, **{field: value for _, field, value in SIZES})
    model = transformers.AutoModelForCausalLM.from_config(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(config.vocab_size, (1, length))

    def step() -> float:
        start = time.perf_counter()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    return statistics.median([step() for _ in range(STEPS)][1:])


def main() -> None:
    torch.set_flush_denormal(True)  # As Weft does. Decays make many, and they are slow.
    print(f"PyTorch {torch.__version__}, transformers {transformers.__version__}\n")
    print("| Length | Weft, µs a token | transformers | Weft's speed |\n| --- | --- | --- | --- |")
    for length in LENGTHS:
        own, theirs = weft_seconds(length), transformers_seconds(length)
        print(f"| {length:,} | {own / length * 1e6:.0f} | {theirs / length * 1e6:.0f} | {theirs / own:.1f}x |")


if __name__ == "__main__":
    main()
