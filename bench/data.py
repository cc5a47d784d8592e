"""Compares how fast one core reads, tokenizes and packs with Weft and with Hugging Face `datasets`, and shows Weft's
memory on ten times the data.

The text is cut into documents of about 2 to 8 KB. Weft's time is that of a whole `weft data inspect` with nothing
kept, so it includes starting, loading the tokenizer, shuffling and syncing to disk. Both must count the same tokens.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from report import describe_cpu

ROOT = Path(__file__).resolve().parents[1]
WEFT = ROOT / "build/bin/weft"
LENGTH = 2048
# Weft plans a step before it packs, which for a tiny model takes no time.
KEYS = ["base_emb_dim=32", "base_mlp_dim=32", "base_num_decoder_layers=1", "per_device_batch_size=1", "add_bos=false"]


def run(command: list[Any]) -> dict[str, Any]:
    """What the command prints as JSON, with its time unless it gives one, and its peak memory."""
    start = time.perf_counter()
    environment = os.environ | {"TOKENIZERS_PARALLELISM": "false", "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment) as process,
    ):
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            raise SystemExit(log.read())
    return {"seconds": time.perf_counter() - start, "peak_bytes": usage.ru_maxrss * 1024, **json.loads(output)}


def inspect(file: Path, tokenizer: Path, cache: str) -> dict[str, Any]:
    keys = [f"tokenizer_path={tokenizer}", f"data_cache_dir={cache}", f"max_target_length={LENGTH}", *KEYS]
    return run([WEFT, "data", "inspect", file, "--json", "--rows", "0", *keys])


def write_documents(texts: Path, file: Path, copies: int) -> int:
    """Returns the bytes of text."""
    total = 0
    sizes = random.Random(0)
    with file.open("w", encoding="utf-8") as out:
        for path in sorted(texts.glob("*.txt")) * copies:
            # A little at a time, since a child's peak memory starts from that of this process.
            with path.open(encoding="utf-8-sig") as book:
                while document := "".join(book.readlines(sizes.randrange(2000, 8000))):
                    if not document.isspace():
                        out.write(json.dumps({"text": document}, ensure_ascii=False) + "\n")
                        total += len(document.encode())
    return total


def compare(python: Path, file: Path, megabytes: float, tokenizer: Path, repeats: int) -> str:
    eos = json.loads((tokenizer / "tokenizer_config.json").read_text())["eos_token"]
    peer = [python, ROOT / "bench/peer_datasets.py", file, tokenizer / "tokenizer.json", eos, str(LENGTH)]
    ours, theirs = [], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            ours.append(inspect(file, tokenizer, cache))
            theirs.append(run([*peer, cache]))
    if ours[0]["tokens"] != theirs[0]["tokens"]:
        raise SystemExit(f"{file.name}: Weft has {ours[0]['tokens']} tokens, and the peer {theirs[0]['tokens']}")
    weft, other = (megabytes / min(result["seconds"] for result in results) for results in (ours, theirs))
    return f"| {file.suffix[1:]} | {weft:.1f} | {other:.1f} | {weft / other:.1f} | {theirs[0]['version']} |"


def find_python() -> Path:
    folder = ROOT / ".conda-bench-data"
    subprocess.run([ROOT / "scripts/setup-env", ROOT / "bench/environment-data.yml", folder], check=True)
    return folder.resolve() / "bin/python"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--texts", type=Path, default=ROOT / "../shared/data/text/books", help="a folder of .txt files")
    parser.add_argument("--tokenizer", type=Path, help="a folder with tokenizer.json; without it one is trained")
    parser.add_argument("--python", type=Path, help="one that has datasets and tokenizers; without it one is installed")
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    args = parser.parse_args()
    if not any(args.texts.glob("*.txt")):
        sys.exit(f"{args.texts} has no .txt files. Name a folder that has with --texts")
    python = args.python or find_python()
    print(f"{describe_cpu()}, of which one is used.\n")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tokenizer = args.tokenizer or folder / "tokenizer"
        if args.tokenizer is None:
            train = [WEFT, "tokenizer", "train", args.texts, "-o", tokenizer]
            subprocess.run(train, check=True, capture_output=True)
        lines, table, large = folder / "a.jsonl", folder / "a.parquet", folder / "large.jsonl"
        megabytes = write_documents(args.texts, lines, 1) / 1e6
        convert = (
            "import sys, pyarrow.json as j, pyarrow.parquet as p; p.write_table(j.read_json(sys.argv[1]), sys.argv[2])"
        )
        subprocess.run([python, "-c", convert, lines, table], check=True)
        print("| Format | Weft, MB/s | Peer, MB/s | Ratio | Peer |\n| --- | --- | --- | --- | --- |")
        for file in (lines, table):
            print(compare(python, file, megabytes, tokenizer, args.repeats), flush=True)

        print("\n| Text, MB | Peak memory, MB | First start, s | Later starts, s |\n| --- | --- | --- | --- |")
        for file, size in ((lines, megabytes), (large, write_documents(args.texts, large, 10) / 1e6)):
            first, later = (inspect(file, tokenizer, f"{name}/cache") for _ in range(2))
            print(f"| {size:.0f} | {first['peak_bytes'] / 1e6:.1f} | {first['seconds']:.2f} | {later['seconds']:.2f} |")


if __name__ == "__main__":
    main()
