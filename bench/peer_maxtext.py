"""MaxText's own compiled step, on a CPU. Run it with no network, or it asks a cloud metadata server."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import jax
import yaml
from flax import linen, nnx
from maxtext.configs import pyconfig
from maxtext.trainers.pre_train import train
from maxtext.utils import train_utils

import peer
from workload import Workload

KEYS = {
    "run_name": "bench",
    "base_output_directory": tempfile.gettempdir(),
    "hardware": "cpu",
    "skip_jax_distributed_system": True,
    "attention": "dot_product",
    "remat_policy": "minimal",  # Faster than the default, which computes every product again.
    "log_config": False,
}


def prepare(workload: Workload, dtype: str, _hardware: str, _compiled: bool) -> peer.Step:
    keys = yaml.safe_load(workload.path.read_text()) | KEYS | {"dtype": dtype}
    config = pyconfig.initialize(["", str(Path(pyconfig.__file__).parent / "base.yml")], **keys)
    _, _, shardings, _, mesh, _, _, loader, _, _, whole = train_utils.setup_train_loop(config, None)
    graph, state = nnx.split(whole)
    weight_shardings, shardings = train.sharding.maybe_update_params_sharding_with_opt(config, shardings)
    compiled, _ = train_utils.jit_train_and_eval_step(
        config, graph, mesh, state, shardings, train.train_step, params_shardings=weight_shardings
    )
    batch = loader.load_next_batch()

    def step() -> float:
        nonlocal state
        with jax.set_mesh(mesh), linen.logical_axis_rules(config.logical_axis_rules):
            state, metrics = jax.block_until_ready(compiled(state, batch))
        return float(metrics["scalar"]["learning/loss"])

    return step


if __name__ == "__main__":
    peer.run_peer(f"MaxText {version('maxtext')}", prepare)
