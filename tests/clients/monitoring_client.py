"""Has TensorBoard and Prometheus's client read a run that is killed and resumed. `make check-monitoring` runs it.

With --record, it writes tests/fixtures/tensorboardx.tfevents with tensorboardX, which MaxText uses.
"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from server import PROGRAM, ROOT, Server
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.util.tensor_util import make_ndarray

NAME = 'a "b" \\'
KEYS = (
    "base_emb_dim=32 base_num_query_heads=2 base_num_kv_heads=1 head_dim=16 base_mlp_dim=64 base_num_decoder_layers=2 "
    "max_target_length=32 vocab_size=99 per_device_batch_size=2 dataset_type=synthetic eval_interval=3 eval_steps=1 "
    "record_internal_nn_metrics=1 threads=1"
)


def record_fixture(folder: str) -> None:
    from tensorboardX import SummaryWriter

    with SummaryWriter(folder) as writer:
        for step, loss in enumerate([4, 3.5, 3]):
            writer.add_scalar("learning/loss", loss, step)
    shutil.copy(next(Path(folder).iterdir()), ROOT / "tests/fixtures/tensorboardx.tfevents")


def recorded(run: Path) -> dict[str, list[tuple[float, np.float32]]]:
    curves = {}
    for line in (run / "metrics.jsonl").read_text().splitlines(keepends=True):
        record = json.loads(line) if line.endswith("\n") else {}
        for tag in (tag for tag in record if "/" in tag):
            curves.setdefault(tag, []).append((record["step"], np.float32(record[tag])))
    return curves


def scrape_then_kill(command: list[str | Path], run: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([*command, "steps=1000000", f"prometheus_port={port}"], stderr=subprocess.DEVNULL)
    try:
        while not ((run / "checkpoints/0").exists() and len(recorded(run).get("learning/loss", [])) > 20):
            assert process.poll() is None
            time.sleep(0.01)
        text = Server(port, process.pid).get("/metrics")
    finally:
        process.kill()
        process.wait()
    gauges = {family.name: family.samples for family in text_string_to_metric_families(text)}
    (loss,) = gauges["weft_learning_loss"]
    assert loss.labels == {"run_name": NAME}, loss
    assert np.float32(loss.value) == recorded(run)["learning/loss"][int(gauges["weft_steps_completed"][0].value) - 1][1]
    assert [sample.labels["layer"] for sample in gauges["weft_activ_stdev"]] == ["0", "1"]


def check(folder: str) -> None:
    run = Path(folder, NAME)
    events = str(run / "tensorboard" / NAME)
    command = [PROGRAM, "train", *KEYS.split(), f"base_output_directory={folder}", f"run_name={json.dumps(NAME)}"]
    scrape_then_kill(command, run)
    watching = plugin_event_accumulator.EventAccumulator(events, {"tensors": 0}, {"scalars": 0, "text": 0}).Reload()
    assert len(watching.Tensors("learning/loss")) >= 20
    resumed = subprocess.run([*command, "steps=10"], capture_output=True, text=True, check=True)
    assert "Training steps 1 to 9" in resumed.stderr, resumed.stderr

    expected = recorded(run)
    assert [step for step, _ in expected["learning/loss"]] == list(range(10))
    watching.Reload()
    fresh = event_accumulator.EventAccumulator(events, {"scalars": 0}).Reload()
    assert set(fresh.Tags()["scalars"]) == set(expected)
    for tag, points in expected.items():
        assert [(event.step, event.value) for event in fresh.Scalars(tag)] == points, tag
        assert [(event.step, make_ndarray(event.tensor_proto)) for event in watching.Tensors(tag)] == points, tag
    assert "num_model_parameters/text_summary" in watching.PluginTagToContent("text")
    assert make_ndarray(watching.Tensors("steps/text_summary")[-1].tensor_proto)[0].strip() == b"10"
    print(f"TensorBoard read {len(expected)} curves, as it watched and afresh. Prometheus's client read the gauges.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (record_fixture if "--record" in sys.argv else check)(temporary)
