"""Records in tests/fixtures/datasets.json which files the `datasets` library reads from some folders.

HF_HUB_OFFLINE=1 python tests/oracles/datasets_oracle.py
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import datasets

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "datasets.json"

CARD = """---
license: mit
configs:
- config_name: en
  default: true
  data_files:
  - split: train
    path: [en/z-*.json.gz, en/a-*.json.gz]
  - split: held_out
    path: en/test.json.gz
- config_name: de
  data_files: de/**
- config_name: fr
  data_dir: fr
- config_name: it
  data_dir: it
  data_files: "*.json.gz"
---
# A data set
"""
NO_DEFAULT = "---\nconfigs:\n- {config_name: a, data_files: a/*}\n- {config_name: b, data_files: b/*}\n---\n"
SPLITS = [{}, {"split": "validation"}, {"split": "test"}]

# The card, the files, and what is asked.
FOLDERS: list[tuple[str, str, list[dict[str, str]]]] = [
    (
        "",
        "data/train-00001-of-00002.parquet data/train-00000-of-00002.parquet data/extra-00000-of-00001-1f.parquet "
        "train.parquet",
        [*SPLITS, {"split": "extra"}, {"data_files": "*.parquet"}, {"name": "default"}, {"name": "other"}],
    ),
    ("# No YAML\n", "x/training/b.csv x/training/deep/a.csv dev_2/a.csv my-eval/a.csv train.csv latest/a.csv", SPLITS),
    ("", "my_train.jsonl train-1.jsonl a/train0.jsonl strain.jsonl val.jsonl trainer.jsonl b.test.jsonl", SPLITS),
    (
        "",
        "b.txt a/z.txt a.txt a-b.txt .hidden.txt .git/a.txt __pycache__/a.txt LICENSE config.json notes.csv",
        [*SPLITS, {"data_dir": "a"}, {"data_files": ".git/*"}, {"data_files": "[ab].tx?"}, {"data_files": "c.txt"}],
    ),
    ("", "a.json b.json c.parquet dataset_info.json", [{}, {"data_files": "**/*.parquet"}, {"data_files": "a**"}]),
    ("", "a.json b.parquet", [{}]),
    ("", "LICENSE run.sh", [{}]),
    (
        CARD,
        "en/a-1.json.gz en/z-2.json.gz en/z-1.json.gz en/test.json.gz de/a.json.gz de/b/c.json.gz fr/train.json.gz "
        "fr/test.json.gz it/a.json.gz it/b/a.json.gz",
        [
            *SPLITS,
            {"split": "held_out"},
            *({"name": name} for name in ("de", "fr", "it", "es")),
            {"name": "fr", "split": "test"},
            {"name": "fr", "data_files": "it/*"},
        ],
    ),
    (
        NO_DEFAULT,
        "a/1.arrow b/1.arrow",
        [{}, {"name": "b"}, {"data_files": "*/1.arrow"}, {"data_dir": "a"}, {"data_dir": "b", "data_files": "*"}],
    ),
    (
        "",
        "train/a.data train/b.json test/a.data",
        [
            {"format": "json"},
            {"format": "json", "split": "test"},
            {"format": "csv", "data_files": "*/a.data"},
            {"format": "text", "data_files": "none*"},
        ],
    ),
]


def answer(folder: Path, asked: dict[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = {key: value for key, value in asked.items() if key not in ("split", "format")}
    if "format" in asked:
        options["data_dir"] = str(folder)
    try:
        builder = datasets.load_dataset_builder(
            asked.get("format", str(folder)), cache_dir=f"{folder}.cache", **options
        )
        files = [str(Path(file).relative_to(folder)) for file in builder.config.data_files[asked.get("split", "train")]]
    except (FileNotFoundError, KeyError, ValueError):
        return {"asked": asked, "files": []}
    return {"asked": asked, "format": builder.name, "files": files}


def main() -> None:
    records = []
    for card, files, questions in FOLDERS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch).resolve() / "corpus"
            contents = {name: name for name in files.split()} | ({"README.md": card} if card else {})
            for name, text in contents.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
            answers = [answer(folder, asked) for asked in questions]
            records.append(json.dumps({"contents": contents, "answers": answers}))
    FIXTURE.write_text("[\n" + ",\n".join(records) + "\n]\n")


if __name__ == "__main__":
    main()
