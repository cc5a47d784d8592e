"""Records tests/fixtures/maxtext/streams.safetensors: MaxText 0.2.7's hyper-connections and Engram, in float32.

unshare -n env DECOUPLE_GCLOUD=TRUE TPU_SKIP_MDS_QUERY=1 JAX_PLATFORMS=cpu python tests/oracles/streams_oracle.py
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from maxtext.common.common_types import HyperConnectionType
from maxtext.configs import pyconfig
from maxtext.layers import engram, mhc
from maxtext.utils import maxtext_utils
from safetensors.numpy import save_file
from transformers import PreTrainedTokenizerFast

Arrays = dict[str, np.ndarray]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
STREAMS, WIDTH = 3, 10
SHAPE = (2, 13, STREAMS, WIDTH)
KEYS = {
    "dtype": "float32",
    "base_emb_dim": WIDTH,
    "mhc_expansion_rate": STREAMS,
    "sinkhorn_iterations": 3,
    "normalization_layer_epsilon": 1e-2,
    "enable_checkpointing": False,
    "skip_jax_distributed_system": True,
    "log_config": False,
}
RANDOM = np.random.default_rng(0)


def noise(shape: tuple[int, ...]) -> np.ndarray:
    return RANDOM.standard_normal(shape, dtype=np.float32)


def configured(**changes: Any) -> tuple[Any, Any]:
    config = pyconfig.initialize(["", str(Path(pyconfig.__file__).parent / "base.yml")], **KEYS, **changes)
    return config, jax.sharding.Mesh(maxtext_utils.create_device_mesh(config), config.mesh_axes)


def record(name: str, module: nnx.Module, apply: Callable[[Any, jax.Array], jax.Array]) -> Arrays:
    """The layer's output at random weights, and the gradients of the sum of its sines."""
    graph, weights, rest = nnx.split(module, nnx.Param, ...)
    weights = jax.tree.map(lambda weight: weight + 0.4 * noise(weight.shape), weights)
    x = noise(SHAPE)

    def loss(weights: nnx.State, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        y = apply(nnx.merge(graph, weights, rest, copy=True), x)
        return jnp.sin(y).sum(), y

    (gradients, dx), y = jax.jit(jax.grad(loss, argnums=(0, 1), has_aux=True))(weights, x)
    arrays = {"x": x, "y": y, "dx": dx}
    for kind, tree in (("weights", weights), ("grads", gradients)):
        arrays |= {"/".join([kind, *path]): leaf[...] for path, leaf in nnx.to_flat_state(tree)}
    return {f"{name}/{key}": np.asarray(value) for key, value in arrays.items()}


def record_connections() -> Arrays:
    def connect(module: Any, x: jax.Array) -> jax.Array:
        return module(jnp.tanh, lambda inputs: inputs, x, HyperConnectionType.MLP_DENSE)[0]

    arrays: Arrays = {}
    for name, lite in (("sinkhorn", False), ("lite", True)):
        config, mesh = configured(enable_mhc_lite=lite)
        arrays |= record(name, mhc.ManifoldConstrainedHyperConnections(config, WIDTH, mesh, nnx.Rngs(0)), connect)
    return arrays | record("blend", mhc.DeepSeek4HyperHead(config, mesh, nnx.Rngs(0)), lambda head, x: head(x))


def record_engram() -> Arrays:
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(FIXTURES / "tokenizer" / "tokenizer.json"))
    tokens = RANDOM.integers(len(tokenizer), size=SHAPE[:2], dtype=np.int32)

    def mapping(bases: list[int]) -> Any:
        return engram.NgramHashMapping(bases, 3, 2, [1, 4], tokenizer, pad_id=0, seed=7)

    small, large = mapping([10, 12]), mapping([226240, 16000000])
    config, mesh = configured()
    module = engram.Engram(config, mesh, small.get_vocab_sizes(4), 2, 3, 3, 4, STREAMS, rngs=nnx.Rngs(0))
    addresses = small(tokens)[4]
    return record("engram", module, lambda layer, x: layer(x, addresses)) | {
        "tokens": tokens,
        "classes": small.compressed_tokenizer.lookup_table_np.astype(np.int32),
        "addresses": np.asarray(large(tokens)[4] + np.cumsum([0, *large.get_vocab_sizes(4)[:-1]]), dtype=np.int32),
    }


if __name__ == "__main__":
    save_file(record_connections() | record_engram(), FIXTURES / "maxtext" / "streams.safetensors")
