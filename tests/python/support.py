import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
WEFT = Path(sys.executable).with_name("weft")

TINY = """
base_emb_dim: 32
base_num_query_heads: 2
base_num_kv_heads: 1
head_dim: 16
base_mlp_dim: 64
base_num_decoder_layers: 2
max_target_length: 32
per_device_batch_size: 4
learning_rate: 1e-2
dtype: float32
threads: 1
hardware: cpu
"""

LINES = ["It was the best of times.", "A café opened by the river.", "Nobody came."]
TEXTS = [" ".join(random.Random(seed).choices(LINES, k=4)) for seed in range(60)]


def command(*args, **options):
    return subprocess.run([WEFT, *args], capture_output=True, text=True, **options)


def write_records(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def read_records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def column(run, tag="learning/loss"):
    return [record[tag] for record in read_records(Path(run) / "metrics.jsonl") if tag in record]


def checkpoints(run):
    return sorted(int(path.name) for path in Path(run).glob("checkpoints/[0-9]*") if path.name.isdigit())


def read_safetensors(path):
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    types = {"F32": np.float32, "I32": np.int32, "I64": np.int64}
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], types[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
        if name != "__metadata__"
    }
