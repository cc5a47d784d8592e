"""Trains a Llama in plain PyTorch from given weights and batches, so that Weft's losses can be compared with its.

INPUT is a safetensors file of:

    params/<name>                                       Weft's weights, with layers on axis 0
    train/{inputs,targets,positions,segments,scored}    int32 [steps, rows, length]
    eval/{inputs,targets,positions,segments,scored}     int32 [batches, rows, length]
    learning_rate                                       float32 [steps]

OUTPUT is JSON: `loss`, for each step before its update, `seconds`, which all steps took, and `validation_loss`,
over all scored tokens at the end.
The rest is as MaxText's defaults have it.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

Tensors = dict[str, Tensor]


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def unstack(tensors: Tensors) -> list[Tensors]:
    slices = zip(*(tensor.unbind() for tensor in tensors.values()), strict=True)
    return [dict(zip(tensors, values, strict=True)) for values in slices]


def norm(x: Tensor, scale: Tensor) -> Tensor:
    return functional.rms_norm(x, scale.shape, scale, eps=1e-5)


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    pairs = first.shape[-1]
    angles = positions[:, None, :, None] / 10_000 ** (torch.arange(pairs) / pairs)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


def attention(x: Tensor, weights: Tensors, positions: Tensor, visible: Tensor | None) -> Tensor:
    q, k, v = (torch.einsum("bse,ehd->bhsd", x, weights[f"{name}/kernel"]) for name in ("query", "key", "value"))
    # The query's weights hold the usual 1/sqrt(head size).
    mixed = functional.scaled_dot_product_attention(
        rotate(q, positions),
        rotate(k, positions),
        v,
        attn_mask=visible,
        is_causal=visible is None,
        scale=1.0,
        enable_gqa=True,
    )
    return torch.einsum("bhsd,hde->bse", mixed, weights["out/kernel"])


def summed_loss(params: Tensors, batch: Tensors) -> Tensor:
    segments = batch["segments"]
    packed = bool((segments > 1).any())  # Otherwise no mask is needed, and attention is faster without.
    visible = (segments[:, None, :, None] == segments[:, None, None, :]).tril() if packed else None
    table = params["token_embedder/embedding"]
    x = functional.embedding(batch["inputs"], table)
    for layer in unstack(under("decoder/layers/", params)):
        h = norm(x, layer["pre_self_attention_layer_norm/scale"])
        x = x + attention(h, under("self_attention/", layer), batch["positions"], visible)
        h = norm(x, layer["post_self_attention_layer_norm/scale"])
        gated = functional.silu(h @ layer["mlp/wi_0/kernel"]) * (h @ layer["mlp/wi_1/kernel"])
        x = x + gated @ layer["mlp/wo/kernel"]
    h = norm(x, params["decoder/decoder_norm/scale"])
    head = params.get("decoder/logits_dense/kernel")
    logits = h @ head if head is not None else h @ table.T / table.shape[1] ** 0.5
    targets = batch["targets"].long().masked_fill(batch["scored"] == 0, -1)
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="sum")


def train(params: Tensors, batches: list[Tensors], rates: list[float]) -> list[float]:
    weights = [weight.requires_grad_() for weight in params.values()]
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.95), eps=1e-8, weight_decay=0.1, fused=True)
    losses = []
    for step, (batch, rate) in enumerate(zip(batches, rates, strict=True)):
        loss = summed_loss(params, batch) / batch["scored"].count_nonzero()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        print(f"step {step}: loss {losses[-1]:.4f}", file=sys.stderr)
    return losses


@torch.no_grad()
def evaluate(params: Tensors, batches: Tensors) -> float:
    return sum(summed_loss(params, batch).item() for batch in unstack(batches)) / int(batches["scored"].count_nonzero())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_argument("output", type=Path, metavar="OUTPUT")
    args = parser.parse_args()
    tensors = load_file(args.input)
    params = under("params/", tensors)
    start = time.perf_counter()
    losses = train(params, unstack(under("train/", tensors)), tensors["learning_rate"].tolist())
    result = {
        "loss": losses,
        "seconds": time.perf_counter() - start,
        "validation_loss": evaluate(params, under("eval/", tensors)),
    }
    args.output.write_text(json.dumps(result) + "\n")


if __name__ == "__main__":
    main()
