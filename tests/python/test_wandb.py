"""With W&B's own client, offline: these read what it would upload."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import weft
from support import TEXTS, column, command

SYNTHETIC = ["train", "my.yml", "dataset_type=synthetic", "vocab_size=64", "enable_wandb=true"]


@pytest.fixture(autouse=True)
def offline(folder, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("HOME", str(folder))


def read_wandb(path):
    """The records of a .wandb file, which is a LevelDB log of protobufs."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, body = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        body += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # Whole, or the last part.
            yield Record.FromString(body)
            body = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def uploads():
    return sorted(Path("out/train/wandb").glob("offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime)


def test_wandb_gets_the_config_and_the_metrics():
    settings = {"enable_wandb": True, "wandb_project_name": "loom", "hf_access_token": "hf_secret"}
    weft.train("my.yml", data=TEXTS, eval_data=TEXTS[:8], eval_interval=2, steps=3, **settings)
    (first,) = uploads()
    records = list(read_wandb(first))
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.project, run.display_name) == ("loom", "train")
    assert values(run.config.update).items() >= {"steps": 3, "learning_rate": 0.01, "dtype": "float32"}.items()
    assert b"hf_secret" not in first.read_bytes()
    history = [values(record.history.item) for record in records if record.HasField("history")]
    assert [row["_step"] for row in history] == [0, 1, 2]
    for tag in ("learning/loss", "eval/avg_loss"):
        assert [row[tag] for row in history if tag in row] == pytest.approx(column("out/train", tag))
    assert [record.exit.exit_code for record in records if record.HasField("exit")] == [0]
    assert json.loads(Path("out/train/wandb.json").read_text()) == {"version": 1, "id": run.run_id}


def test_the_command_resumes_by_the_stored_id():
    assert command(*SYNTHETIC[:-1], "steps=2").returncode == 0
    Path("out/train/wandb.json").write_text('{"id":"0123456789abcdef","version":1}\n')
    done = command(*SYNTHETIC, "steps=4", "wandb_run_name=mine")
    assert done.returncode == 0, done.stderr
    records = list(read_wandb(*uploads()))
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.run_id, run.display_name) == ("0123456789abcdef", "mine")
    assert [values(record.history.item)["_step"] for record in records if record.HasField("history")] == [2, 3]


def test_without_the_client_the_key_is_refused(folder, monkeypatch):
    program = Path(weft.__file__).with_name("bin") / "weft"
    native = subprocess.run([program, *SYNTHETIC, "steps=1"], capture_output=True, text=True)
    assert native.returncode == 2
    assert "enable_wandb needs Weft's Python package" in native.stderr
    Path("wandb.py").write_text("raise ModuleNotFoundError('No module named wandb')")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    done = command(*SYNTHETIC, "steps=1")
    assert done.returncode == 2
    assert "extra `wandb`" in done.stderr


def test_a_client_that_dies_does_not_end_the_run(folder, monkeypatch):
    Path("wandb.py").write_text("def init(**_): return None")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    done = command(*SYNTHETIC, "steps=600")
    assert done.returncode == 0
    assert "gets no metrics" in done.stderr
