"""Prints the rate of Weft's matrix product beside those of PyTorch's BLAS and oneDNN. Run it with the peers' Python.

With --library it prints only the better library's rate on 2,048-square float32 matrices: a median, as a step's time is.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

PROGRAM = Path(__file__).resolve().parent.parent / "build/bin/weft_matmul_bench"
SHAPES = [(2048, 2048, 2048), (4096, 768, 256), (1024, 576, 1536), (512, 32000, 512)]


def sample(multiply: Callable[[], object], flops: int, seconds: float) -> list[float]:
    found, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        multiply()
        found.append(flops / (time.perf_counter() - start) / 1e9)
    return found


def library_samples(m: int, n: int, k: int, dtype: str, seconds: float) -> list[list[float]]:
    a, b, c = (torch.randn(shape, dtype=getattr(torch, dtype)) for shape in ((m, k), (k, n), (m, n)))
    products = (
        partial(torch.mm, a, b, out=c),
        partial(torch.nn.functional.linear, a.to_mkldnn(), b.T.contiguous().to_mkldnn()),
    )
    return [sample(product, 2 * m * n * k, seconds) for product in products]


def rates(m: int, n: int, k: int, dtype: str) -> list[float]:
    own = float(subprocess.check_output([PROGRAM, str(m), str(n), str(k), dtype]))
    return [own, *map(max, library_samples(m, n, k, dtype, 0.5))]


def main() -> None:
    if sys.argv[1:] == ["--library"]:
        print(max(map(statistics.median, library_samples(*SHAPES[0], "float32", 2))))
        return
    print("| Rows x columns x depth | dtype | Weft | `torch.mm` | oneDNN |\n| --- | --- | --- | --- | --- |")
    for dtype in ("float32", "bfloat16"):
        for m, n, k in SHAPES:
            best = map(max, rates(m, n, k, dtype), rates(m, n, k, dtype))
            print(f"| {m} x {n} x {k} | {dtype} | {' | '.join(f'{rate:.0f}' for rate in best)} |")


if __name__ == "__main__":
    main()
