"""Records tests/fixtures/orbax from the real MaxText 0.2.7, Orbax and TensorStore. Run it as maxtext_oracle.py is run:

    python tests/oracles/orbax_oracle.py formats               # stores of arrays
    python tests/oracles/orbax_oracle.py models [CASE...]      # MaxText's checkpoints, and its loss on each
    python tests/oracles/orbax_oracle.py exports WEFT [CASE...]  # loads Weft's exports in MaxText

Record llama2 with XLA_FLAGS=--xla_force_host_platform_device_count=2, so that its arrays are saved in pieces.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore as ts
from flax import nnx
from maxtext.common import checkpointing
from maxtext.configs import pyconfig
from maxtext.layers import nnx_decoders
from maxtext.trainers.pre_train import train
from maxtext.utils import model_creation_utils
from maxtext_oracle import BASE_CONFIG, attend_unrounded, built_model

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "orbax"
SHARED = ROOT.parent / "shared" / "data" / "formats" / "orbax"

TOKENS = [3, 17, 5, 0, 22, 9, 9, 14, 1, 20, 6, 11, 2]
RUN = (
    "run_name=oracle hardware=cpu skip_jax_distributed_system=true dataset_type=synthetic attention=dot_product "
    "log_config=false enable_tensorboard=false dtype=float32 per_device_batch_size=1 max_target_length=12 "
    "max_prefill_predict_length=4 enable_dropout=false sparse_matmul=false"
)
TINY = (
    "base_emb_dim=8 base_num_query_heads=2 base_num_kv_heads=2 head_dim=6 base_mlp_dim=10 vocab_size=24 "
    "base_num_decoder_layers=2"
)
GEMMA = "mlp_activations=[gelu,linear] logits_via_embedding=true normalization_layer_epsilon=1e-6"
GEMMA3 = (
    "model_name=gemma3-4b override_model_config=true base_num_decoder_layers=7 sliding_window_size=5 "
    "rope_max_timescale=300 local_rope_max_timescale=50"
)
OLMO3 = (
    "model_name=olmo3-7b override_model_config=true sliding_window_size=5 rope_max_timescale=100 "
    "original_max_position_embeddings=32 max_position_embeddings=64 beta_fast=2"
)
EXPERTS = "num_experts=3 num_experts_per_tok=2 base_moe_mlp_dim=10"
# The way that each is saved, and its keys. With as many layers as heads, a mix-up of axes changes no shape.
CASES = {
    "llama2": ("train", "rope_type=llama3.1 rope_max_timescale=500000 base_num_kv_heads=1"),
    "default": ("plain", "decoder_block=default scan_layers=false base_num_decoder_layers=1"),
    "mistral": ("nnx", "decoder_block=mistral scan_layers=false"),
    "qwen2": ("params", "decoder_block=qwen2 attention_bias=true param_scan_axis=0 base_num_decoder_layers=8"),
    "qwen3": ("params", "decoder_block=qwen3 use_qk_norm=true weight_dtype=bfloat16"),
    "mixtral": ("params", f"decoder_block=mixtral {EXPERTS}"),
    "envy": (
        "params",
        f"decoder_block=envy {EXPERTS} interleave_moe_layer_step=2 inhomogeneous_layer_cycle_interval=2 "
        "base_num_decoder_layers=4 scan_layers=false",
    ),
    "gpt_oss": (
        "params",
        f"decoder_block=gpt_oss {EXPERTS} inhomogeneous_layer_cycle_interval=2 base_num_decoder_layers=4 "
        "sliding_window_size=5 attention_sink=true attention_bias=true mlp_bias=true routed_bias=true "
        "mlp_activations=[sigmoid,linear] mlp_activations_limit=7 rope_type=yarn rope_factor=4 rope_interleave=false",
    ),
    "llama4": (
        "params",
        f"decoder_block=llama4 {EXPERTS} num_experts_per_tok=1 shared_experts=1 interleave_moe_layer_step=2 "
        "nope_layer_interval=2 inhomogeneous_layer_cycle_interval=2 base_num_decoder_layers=4 "
        "chunk_attn_window_size=5 use_qk_norm=true scan_layers=false",
    ),
    "gemma": ("params", f"decoder_block=gemma {GEMMA}"),
    "gemma2": (
        "params",
        f"decoder_block=gemma2 {GEMMA} use_post_attn_norm=true use_post_ffw_norm=true sliding_window_size=5 "
        "attn_logits_soft_cap=1.5 final_logits_soft_cap=3 scan_layers=false",
    ),
    "gemma3": ("params", GEMMA3),
    "olmo3": ("params", f"{OLMO3} base_num_decoder_layers=8 scan_layers=false"),
    "gpt3": (
        "params",
        "decoder_block=gpt3 mlp_activations=[gelu] fused_qkv=true trainable_position_size=14 head_dim=4 "
        "logits_via_embedding=true normalize_embedding_logits=false",
    ),
    "variants": (
        "params",
        f"decoder_block=qwen3_moe {EXPERTS} norm_topk_prob=true prefuse_moe_weights=true use_qk_norm=true "
        "qk_norm_with_scale=false use_untrainable_positional_embedding=true",
    ),
}
# The exports that are not stored in the usual way.
STORAGES = {
    "variants": "checkpoint_storage_use_ocdbt=true",
    "qwen3": "checkpoint_storage_use_ocdbt=true checkpoint_storage_use_zarr3=false",
    "mistral": "checkpoint_storage_use_zarr3=false",
}


def merged(*lists: str) -> list[str]:
    return list({key.split("=")[0]: key for keys in lists for key in keys.split()}.values())


def arguments(keys: list[str], more: str = "") -> list[str]:
    return ["", str(BASE_CONFIG), *merged(RUN, f"base_output_directory={tempfile.gettempdir()}", " ".join(keys), more)]


def loss_of(model: Any, config: Any) -> float:
    rows = np.tile(np.array(TOKENS, np.int32), (jax.device_count(), 1))
    ones = np.ones_like(rows[:, 1:])
    data = {"inputs": rows[:, :-1], "targets": rows[:, 1:]}
    for side in ("inputs", "targets"):
        data |= {f"{side}_position": ones.cumsum(1, np.int32) - 1, f"{side}_segmentation": ones}
    with mock.patch.object(nnx_decoders, "attend_on_embedding", attend_unrounded):
        return float(nnx.jit(lambda model: train.loss_fn(model, config, data, None, None, is_train=False)[0])(model))


def loaded_loss(keys: list[str], items: Path) -> float:
    """Loads as pre-training does, and checks that inference and post-training load the same."""
    config = pyconfig.initialize(arguments(keys, f"load_parameters_path={items}"))
    with built_model(config) as model:
        nnx.update(model, checkpointing.load_params_from_path(str(items), nnx.state(model, nnx.Param), 1))
        other = model_creation_utils.from_pretrained(config, model.mesh)
        jax.tree.map(np.testing.assert_array_equal, *(jax.tree.leaves(nnx.state(m, nnx.Param)) for m in (model, other)))
        return loss_of(model, config)


def record_model(way: str, keys: list[str], folder: Path) -> float:
    if way == "train":
        with tempfile.TemporaryDirectory() as out:
            more = f"base_output_directory={out} steps=3 learning_rate=0.1 save_checkpoint_on_start=false"
            train.main(arguments(keys, more))
            shutil.copytree(Path(out) / "oracle" / "checkpoints", folder / "checkpoints")
        return loaded_loss(keys, folder / "checkpoints" / "2" / "items")
    config = pyconfig.initialize(arguments(keys))
    random = np.random.default_rng(0)
    with built_model(config) as model:
        for path, weight in nnx.to_flat_state(nnx.state(model, nnx.Param)):
            if path[-1] in ("scale", "bias"):
                weight.set_value(weight.get_value() + random.normal(0, 0.3, weight.shape).astype(weight.dtype))
        if way == "nnx":
            ocp.PyTreeCheckpointer().save(folder / "model_params", nnx.state(model))
        else:
            params = {"params": nnx.state(model, nnx.Param).to_pure_dict()}
            checkpointing.save_params_to_path(str(folder), params, use_ocdbt=way != "plain", use_zarr3=way != "plain")
        return loss_of(model, config)


def update(file: str, name: str, record: dict[str, Any]) -> None:
    path = FIXTURES / file
    records = (json.loads(path.read_text()) if path.exists() else {}) | {name: record}
    path.write_text(json.dumps(records, indent=1, sort_keys=True) + "\n")


def record_models(names: list[str]) -> None:
    for name in names or CASES:
        way, keys = CASES[name][0], merged(TINY, CASES[name][1])
        shutil.rmtree(FIXTURES / name, ignore_errors=True)
        update("models.json", name, {"keys": " ".join(keys), "loss": record_model(way, keys, FIXTURES / name)})
        for unread in (FIXTURES / name).rglob("_sharding"):  # It is the largest file, and only says where arrays were.
            unread.unlink()
        for mark in (FIXTURES / name).rglob("commit_success.txt"):  # Its text is only the path that it was saved to.
            mark.write_text("")


def record_exports(weft: str, names: list[str]) -> None:
    """Each model goes through transformers' form where there is one, and comes back stacked the other way."""
    models = json.loads((FIXTURES / "models.json").read_text())
    for name in names or CASES:
        keys = models[name]["keys"].split()
        with tempfile.TemporaryDirectory() as scratch:
            source, out = [str(FIXTURES / name), *keys], Path(scratch) / "out"
            if name not in ("default", "envy", "variants"):
                subprocess.run([weft, "export", source[0], f"{scratch}/hf", *keys], check=True)
                source = [f"{scratch}/hf"]
            scan = f"scan_layers={str('scan_layers=false' in keys).lower()}"
            more = [*source[1:], scan, *STORAGES.get(name, "").split()]
            subprocess.run([weft, "export", source[0], out, "--format", "orbax", *more], check=True)
            printed = (out / "keys.txt").read_text().split()
            loss = loaded_loss(printed, out / "items")
        print(f"{name}: {loss} from the export, {models[name]['loss']} from MaxText's own weights")
        assert abs(loss - models[name]["loss"]) < 1e-5
        update("exports.json", name, {"keys": " ".join(printed), "loss": loss})


def record_formats() -> None:
    """In every array, an element is its own flat index. The nodes are small, so that the tree has several levels."""
    folder = FIXTURES / "store"
    shutil.rmtree(folder, ignore_errors=True)
    settings = {"max_decoded_node_bytes": 400, "max_inline_value_bytes": 40}
    shape = [5, 6, 7]
    plain = {"name": "bytes", "configuration": {"endian": "little"}}

    def sharded(location: str) -> dict[str, Any]:
        inner = {"chunk_shape": [2, 3, 4], "codecs": [plain, "zstd"], "index_location": location}
        return {"name": "sharding_indexed", "configuration": inner | {"index_codecs": [plain, "crc32c"]}}

    def version3(dtype: str, chunk: list[int], codecs: list[Any]) -> dict[str, Any]:
        grid = {"name": "regular", "configuration": {"chunk_shape": chunk}}
        return {"data_type": dtype, "chunk_grid": grid, "codecs": codecs, "fill_value": 7}

    arrays = {
        "v2": {"dtype": "bfloat16", "chunks": [2, 4, 7], "compressor": {"id": "zstd"}},
        "v2_raw": {"dtype": "<i8", "chunks": [5, 6, 4], "compressor": None, "dimension_separator": "/"},
        "v3": version3("float16", [3, 6, 5], [plain, "zstd", "crc32c"]),
        "shards": version3("float32", [4, 6, 4], [sharded("end")]),
        "index_first": version3("int32", [4, 3, 8], [sharded("start")]),
        "first_rows": version3("float32", [4, 6, 4], [sharded("end")]),  # The rest is left to its fill value.
    }
    store = ts.KvStore.open({"driver": "ocdbt", "base": f"file://{folder}/", "config": settings}).result()
    for names in (list(arrays)[:2], list(arrays)[2:]):  # Two versions of the tree.
        with ts.Transaction(atomic=True) as transaction:
            for name in names:
                memory = ts.KvStore.open("memory://").result()
                spec = {"driver": "zarr" if "v2" in name else "zarr3", "metadata": arrays[name] | {"shape": shape}}
                array = ts.open(spec, kvstore=memory, create=True).result()
                rows = 2 if name == "first_rows" else shape[0]
                array[:rows] = np.arange(np.prod(shape)).reshape(shape).astype(array.dtype.numpy_dtype)[:rows]
                for key in memory.list().result():
                    store.with_transaction(transaction)[f"{name}/{key.decode()}"] = memory[key]
    assert ts.ocdbt.dump(store.base).result()["versions"][-1]["root_height"] > 1

    for item in ("aggregate-some", "v0-composite/state", "v1-composite/state"):
        leaves = jax.tree.leaves_with_path(ocp.PyTreeCheckpointer().restore(SHARED / item))
        record = {
            jax.tree_util.keystr(path, simple=True, separator="/"): [leaf.shape, np.ravel(leaf).tolist()]
            for path, leaf in leaves
        }
        update("shared.json", item.split("/")[0], {name: json.dumps(leaf) for name, leaf in record.items()})


def main() -> None:
    FIXTURES.mkdir(exist_ok=True)
    if sys.argv[1] == "formats":
        record_formats()
    elif sys.argv[1] == "models":
        record_models(sys.argv[2:])
    else:
        record_exports(sys.argv[2], sys.argv[3:])


if __name__ == "__main__":
    main()
