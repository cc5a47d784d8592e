"""Records what Grain packs and mixes, and what MaxText makes of OLMo's shards, in tests/fixtures/grain.

    python tests/oracles/grain_oracle.py

It needs maxtext 0.2.7, which brings grain and numpy.
"""

import json
import os
from pathlib import Path
from typing import Any

import grain
import numpy as np
from maxtext.input_pipeline import olmo_data, olmo_data_grain

FOLDER = Path(__file__).parent.parent / "fixtures/grain"
LENGTH = 24
RANDOM = np.random.default_rng(0)


def pack(kind: str, lengths: list[int], **options: Any) -> dict[str, Any]:
    """Each row as the document and the length of each of its segments."""
    documents = [{"x": np.full(length, number + 1)} for number, length in enumerate(lengths)]
    source = grain.MapDataset.source(documents).to_iter_dataset()
    if kind != "concat_then_split":
        options |= {"num_packing_bins": len(lengths), "shuffle_bins": False}
    packer = {
        "first_fit": grain.experimental.FirstFitPackIterDataset,
        "best_fit": grain.experimental.BestFitPackIterDataset,
        "concat_then_split": grain.experimental.ConcatThenSplitIterDataset,
    }[kind]
    rows = []
    for row in packer(source, length_struct={"x": LENGTH}, **options):
        parts = [row["x"][row["x_segment_ids"] == segment + 1] for segment in range(row["x_segment_ids"].max())]
        rows.append([[int(part[0]) - 1, len(part)] for part in parts])
    return {"kind": kind, "max_segments": options.get("max_sequences_per_bin", 0), "lengths": lengths, "rows": rows}


def mix(weights: list[float]) -> dict[str, Any]:
    sources = [grain.MapDataset.source([[i, n] for n in range(100)]) for i in range(len(weights))]
    mixed = grain.MapDataset.mix(sources, weights)
    return {"weights": weights, "turns": [mixed[place] for place in range(100)]}


def repeats() -> list[dict[str, Any]]:
    """Runs that are one token short of being junk, and just long enough."""
    cases = []
    for period in (1, 2, 7, 13, 14):
        for length in (32 * period - 1, 32 * period):
            before = int(RANDOM.integers(1, 30))
            ids = np.concatenate([100 + np.arange(before), np.arange(length) % period, 200 + np.arange(30)])
            clean = olmo_data.is_clean_instance(ids)
            cases.append({"period": period, "length": length, "before": before, "clean": clean})
    return cases


def olmo() -> list[dict[str, list[int]]]:
    first = RANDOM.integers(1, 300, 110, dtype=np.uint32)
    first[52:88] = 7
    first.tofile("part-0.npy")
    RANDOM.integers(1, 300, 60, dtype=np.uint32).tofile("part-1.npy")
    index = olmo_data.build_index(
        [(f"gs://olmo/part-{number}.npy", "web") for number in (0, 1, 1)],
        48,
        tokenizer="none",
        header_reader=lambda path: olmo_data.read_raw_metadata_from_path(Path(path).name, "uint32"),
    )
    index.save("index.json")
    source = olmo_data_grain.OlmoNpyDataSource(index, path_remap={"gs://olmo/": "./"})
    filtered = [olmo_data_grain.NgramFilterTransform().map(source[i]) for i in range(len(source))]
    rows = [olmo_data_grain.ShiftToInputsTargets().map(instance) for instance in filtered]
    return [{name: values.tolist() for name, values in row.items()} for row in rows]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    short = RANDOM.integers(1, LENGTH + 1, 80).tolist()
    packings = [pack(kind, short) for kind in ("first_fit", "best_fit")]
    packings += [pack(kind, short, max_sequences_per_bin=2) for kind in ("first_fit", "best_fit")]
    packings += [pack("concat_then_split", RANDOM.integers(1, 3 * LENGTH, 30).tolist())]
    record = {
        "length": LENGTH,
        "packings": packings,
        "mixtures": [mix([1, 1]), mix([0.25, 0.75]), mix([5, 1, 2, 4])],
        "repeats": repeats(),
        "olmo_rows": olmo(),
    }
    Path("record.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")
    for dtype in ("uint8", "uint16", "int32", "int64", "float32"):
        np.save(f"{dtype}.npy", np.array([3, 0, 200, 5], dtype=dtype))
    np.save("square.npy", np.ones((2, 2), dtype=np.uint16))


if __name__ == "__main__":
    main()
