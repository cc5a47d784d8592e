"""Serves the same models with Weft and llama.cpp, and prints a Markdown table. Use it on an idle machine.

llama.cpp is installed in .conda-bench-serve, unless --llama names the folders of other builds' programs.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hardware import ROOT
from report import Row, describe_cpu, table
from serve_models import TYPES, Files, run

STREAMS = 16
STAGES = ("Prefill", "1 stream", f"{STREAMS} streams")
WINDOW = 512  # Of perplexity.


@dataclass(frozen=True)
class Sizes:
    prefill: int
    prompt: int  # Of each stream.
    steps: int


MODELS = {"smol135m": Sizes(512, 64, 32), "random1b": Sizes(128, 8, 8)}


def time_weft(files: Files, model: Path, sizes: Sizes) -> list[float]:
    """Tokens a second in each of STAGES."""

    def bench(stage: str, length: int, iterations: int) -> Any:
        keys = {"stages": stage, "prefill_lengths": length, "loop_iters": iterations, "batch_sizes": f"1,{STREAMS}"}
        settings = [f"inference_microbenchmark_{key}={value}" for key, value in keys.items()]
        return json.loads(run(files.weft, "bench", "inference", model, "--json", *settings).stdout)

    prefill = bench("prefill", sizes.prefill, 1)["prefill"]
    generate = bench("generate", sizes.prompt, sizes.steps)["autoregressive"]
    return [prefill[0]["tokens_per_second"], *(row["total_throughput_tokens_per_second"] for row in generate)]


def time_llama(programs: Path, model: Path, sizes: Sizes) -> list[float]:
    def bench(length: int, steps: int, streams: str) -> list[dict[str, float]]:
        threads = len(os.sched_getaffinity(0))
        options = ["-npp", length, "-ntg", steps, "-npl", streams, "-c", 4096, "-t", threads, "-tb", threads]
        done = run(programs / "llama-batched-bench", "-m", model, *map(str, options), "--output-format", "jsonl")
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]

    prefill = bench(sizes.prefill, 1, "1,1")  # The first warms up, as Weft's does.
    return [prefill[1]["speed_pp"], *(row["speed_tg"] for row in bench(sizes.prompt, sizes.steps, f"1,{STREAMS}"))]


def speed_row(files: Files, model: str, dtype: str, args: argparse.Namespace) -> Row:
    """The two take turns. In each stage, the best round counts, and llama.cpp's best build and type."""
    packed = files.packed(model, dtype)
    peers = [(programs, files.gguf(model, kind)) for programs in args.llama for kind in TYPES[dtype]]
    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(time_weft(files, packed, MODELS[model]))
        print(packed, *(f"{rate:.1f}" for rate in ours[-1]), file=sys.stderr)
        for programs, gguf in peers:
            theirs.append(time_llama(programs, gguf, MODELS[model]))
            print(programs, gguf.name, *(f"{rate:.1f}" for rate in theirs[-1]), file=sys.stderr)
    row = {"Model": model, "Weights": dtype}
    for i, stage in enumerate(STAGES):
        weft, peer = (max(rates[i] for rates in side) for side in (ours, theirs))
        row[stage] = f"{weft / peer:.2f} ({weft:.1f} / {peer:.1f})"
    return row


def weft_perplexity(files: Files, dtype: str, args: argparse.Namespace) -> float:
    """Of the tokens that llama-perplexity scores: the second half of each window, whose first token is BOS."""
    model = files.original("smol135m")
    ids = ["BOS", *run(files.weft, "tokenizer", "encode", model, stdin=args.perplexity.read_text()).stdout.split()]
    totals = []
    for length in (WINDOW, WINDOW // 2 + 1):
        windows = [" ".join(ids[i * WINDOW + 1 : i * WINDOW + length]) for i in range(args.windows)]
        texts = [run(files.weft, "tokenizer", "decode", model, stdin=window).stdout for window in windows]
        documents = files.folder / "windows.jsonl"
        documents.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        keys = [f"serve_weight_dtype={dtype}", f"max_target_length={2 * WINDOW}", "add_bos=false"]
        totals.append(json.loads(run(files.weft, "eval", model, documents, *keys, "--json").stdout)["text"][0])
    whole, start = totals
    return math.exp((start["log_likelihood"] - whole["log_likelihood"]) / (whole["tokens"] - start["tokens"]))


def llama_perplexity(files: Files, kind: str, args: argparse.Namespace) -> float:
    text = files.folder / "text.txt"
    text.write_text(args.perplexity.read_text())  # With the line ends that Weft was given.
    options = ["-c", WINDOW, "--chunks", args.windows, "--override-kv", "tokenizer.ggml.add_bos_token=bool:true"]
    done = run(files.llama / "llama-perplexity", "-m", files.gguf("smol135m", kind), "-f", text, *map(str, options))
    return float(re.findall(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)[0])


def perplexity_rows(files: Files, args: argparse.Namespace) -> list[Row]:
    ours = {dtype: weft_perplexity(files, dtype, args) for dtype in TYPES}
    theirs = {dtype: llama_perplexity(files, kinds[-1], args) for dtype, kinds in TYPES.items()}

    def cell(side: dict[str, float], dtype: str) -> str:
        return f"{side[dtype]:.3f} ({side[dtype] / side['bfloat16'] - 1:+.2%})"

    return [{"Weights": dtype, "Weft": cell(ours, dtype), "llama.cpp": cell(theirs, dtype)} for dtype in TYPES]


def install_llama() -> Path:
    folder = ROOT / ".conda-bench-serve"
    subprocess.run([ROOT / "scripts/setup-env", ROOT / "bench/environment-serve.yml", folder], check=True)
    return folder / "bin"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--dtypes", nargs="+", choices=list(TYPES), default=list(TYPES))
    parser.add_argument("--rounds", type=int, default=3, help="times each side runs (default: 3)")
    parser.add_argument("--llama", nargs="+", type=Path, metavar="BIN", help="the fastest of these builds counts")
    parser.add_argument("--perplexity", type=Path, metavar="TEXT", help="score SmolLM2 on this, and time nothing")
    parser.add_argument("--windows", type=int, default=16, help=f"of {WINDOW} tokens to score (default: 16)")
    parser.add_argument("--files", type=Path, default=ROOT / "build/bench-serve", help="keeps the models: 13 GB")
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="where Weft's programs are")
    args = parser.parse_args()
    args.llama = args.llama or [install_llama()]
    args.files.mkdir(parents=True, exist_ok=True)
    files = Files(args.files, args.bin / "weft", args.llama[0])
    if args.perplexity:
        print(table(perplexity_rows(files, args)))
        return
    rows = [speed_row(files, model, dtype, args) for model in args.models for dtype in args.dtypes]
    print(f"{describe_cpu()}. Weft's speed over llama.cpp's, and each one's tokens a second.\n\n{table(rows)}")


if __name__ == "__main__":
    main()
