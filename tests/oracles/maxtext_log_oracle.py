"""Records tests/fixtures/maxtext_run: the log and the metrics file of one small run of the real MaxText 0.2.7.

Run it with no network, since MaxText otherwise asks a cloud metadata server about the machine:

    unshare -n env DECOUPLE_GCLOUD=TRUE TPU_SKIP_MDS_QUERY=1 JAX_PLATFORMS=cpu \\
        python tests/oracles/maxtext_log_oracle.py
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "maxtext_run"
KEYS = """run_name=tiny base_output_directory=out metrics_file=metrics.txt hardware=cpu skip_jax_distributed_system=true
dataset_type=synthetic attention=dot_product enable_checkpointing=false enable_tensorboard=false steps=6 eval_interval=3
eval_steps=2 base_emb_dim=64 base_num_query_heads=2 base_num_kv_heads=2 head_dim=32 base_mlp_dim=128 learning_rate=1e-2
base_num_decoder_layers=2 vocab_size=512 max_target_length=64 max_prefill_predict_length=8 per_device_batch_size=2"""
# Of a thousand keys, one for each way in which Python prints a value.
SHOWN_KEYS = (
    "decoder_block|dtype|learning_rate|mlp_activations|enable_dropout|per_device_batch_size|load_parameters_path"
)
KEPT = re.compile(rf"Config param ({SHOWN_KEYS}):|System Information|Num_devices|number param|[Cc]ompleted|[Mm]em")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "maxtext.trainers.pre_train.train", *KEYS.split()]
        run = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if run.returncode != 0:
            raise SystemExit(run.stdout)
        FIXTURE.mkdir(exist_ok=True)
        lines = [line for line in run.stdout.splitlines(keepends=True) if KEPT.search(line)]
        kept = [line for line in lines if "Config param" not in line or re.search(rf" ({SHOWN_KEYS}):", line)]
        (FIXTURE / "train.log").write_text("".join(kept))
        shutil.copy(Path(folder) / "metrics.txt", FIXTURE)


if __name__ == "__main__":
    main()
