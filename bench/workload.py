"""A benchmark workload: the shape of a model and its batch, read from the Weft config that states it."""

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "workloads"


@dataclass(frozen=True)
class Workload:
    path: Path
    width: int
    heads: int
    kv_heads: int
    head_size: int
    mlp: int
    layers: int
    vocab: int
    tied: bool
    rows: int
    length: int
    experts: int
    active: int

    @property
    def layer_weights(self) -> int:
        """The elements of one layer's matrices, with one MLP."""
        return 2 * self.width * (self.heads + self.kv_heads) * self.head_size + 3 * self.width * self.mlp

    @property
    def parameters(self) -> int:
        tables = (1 if self.tied else 2) * self.vocab * self.width
        mixture = 0 if self.experts == 1 else self.width * (self.experts + (self.experts - 1) * 3 * self.mlp)
        return tables + self.width + self.layers * (self.layer_weights + mixture + 2 * self.width)

    @property
    def flops(self) -> int:
        """Of one step, as MaxText counts: backward is twice forward, and causal attention is half of the full."""
        attention = self.length * self.heads * self.head_size
        multiply_adds = self.layers * (self.layer_weights + attention) + self.vocab * self.width
        return 3 * 2 * multiply_adds * self.rows * self.length


def load_workload(name: str) -> Workload:
    path = FOLDER / f"{name}.yml"
    # The files are flat, so the benchmark runs on a Python that has no YAML library.
    keys = dict(line.split(": ") for line in path.read_text().splitlines() if line and not line.startswith("#"))
    return Workload(
        path=path,
        width=int(keys["base_emb_dim"]),
        heads=int(keys["base_num_query_heads"]),
        kv_heads=int(keys["base_num_kv_heads"]),
        head_size=int(keys["head_dim"]),
        mlp=int(keys["base_mlp_dim"]),
        layers=int(keys["base_num_decoder_layers"]),
        vocab=int(keys["vocab_size"]),
        tied=keys["logits_via_embedding"] == "true",
        rows=int(keys["per_device_batch_size"]),
        length=int(keys["max_target_length"]),
        experts=int(keys.get("num_experts", 1)),
        active=int(keys.get("num_experts_per_tok", 1)),
    )
