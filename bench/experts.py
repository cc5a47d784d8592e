"""Times a mixture of experts beside the dense model with the same active FLOPs, and beside transformers.

PyTorch is installed in .conda-bench, unless BENCH_TORCH_PYTHON names a Python that has it.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from hardware import ROOT, Hardware, python_for
from measure import Measurement, measure
from report import best_step, describe_cpu, table
from run import BENCH, peer_environment, positive
from workload import load_workload

NAME = "mixtures/experts64"
WORKLOAD = load_workload(NAME)
MIXTURE = "Weft"
DENSE = "Weft, dense"
DENSE_KEYS = [
    "decoder_block=llama2",
    "num_experts=1",
    "num_experts_per_tok=1",
    "base_moe_mlp_dim=-1",
    f"base_mlp_dim={WORKLOAD.active * WORKLOAD.mlp}",
]
PEERS = {f"transformers, {way}": way for way in ("grouped_mm", "eager")}  # Its ways to run experts on a CPU.
OPTIMIZER = ("adamw", "sum_squares")  # The profile's names for the update, and for the norm that clips it.


def run(name: str, args: argparse.Namespace) -> Measurement:
    steps = args.steps + 1
    with tempfile.TemporaryDirectory() as folder:
        if name in PEERS:
            python = python_for("torch", Hardware("cpu"))
            command = [str(python), str(BENCH / "peer_torch.py"), NAME, args.dtype, "cpu", str(steps), "eager"]
            environment = peer_environment(python, Hardware("cpu"), Path(folder))
            return measure(command, environment | {"BENCH_EXPERTS": PEERS[name]}, steps)
        keys = ["run_name=bench", f"base_output_directory={folder}", f"steps={steps}", f"dtype={args.dtype}"]
        keys += ["profiler=ops", "remat_policy=none", *(DENSE_KEYS if name == DENSE else [])]
        return measure([str(args.bin / "weft"), "train", str(WORKLOAD.path), *keys], dict(os.environ), steps)


def without_optimizer(rounds: list[Measurement]) -> float:
    """The share comes from the profile, which also counts the first step."""
    return min(each.step_seconds * (1 - sum(each.shares[op] for op in OPTIMIZER)) for each in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="times each contender runs (default: 3)")
    parser.add_argument("--steps", type=positive, default=3, help="timed steps, after one to warm up (default: 3)")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32", help="of activations")
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="where Weft's programs are")
    args = parser.parse_args()
    results: dict[str, list[Measurement]] = {name: [] for name in (MIXTURE, DENSE, *PEERS)}
    for number in range(1, args.rounds + 1):
        for name, rounds in results.items():
            rounds.append(run(name, args))
            print(f"experts, round {number}, {name}: {rounds[-1].step_seconds:.3f} s", file=sys.stderr)

    peer = min(PEERS, key=lambda name: best_step(results[name]))
    print(f"\n{describe_cpu()}. {results[peer][0].version}. {WORKLOAD.experts} experts, {WORKLOAD.active} active.\n")
    rows = [
        {
            "Contender": name,
            "Step, s": f"{best_step(rounds):.3f}",
            "Without the optimizer, s": "" if name in PEERS else f"{without_optimizer(rounds):.3f}",
            "Peak MiB": f"{min(each.peak_bytes for each in rounds) >> 20:,}",
        }
        for name, rounds in results.items()
    ]
    print(table(rows))
    cost = without_optimizer(results[MIXTURE]) / without_optimizer(results[DENSE])
    speed = best_step(results[peer]) / best_step(results[MIXTURE])
    print(f"\nWithout the optimizer, the mixture costs {cost:.2f} times the dense model.")
    print(f"Its whole step is {speed:.2f} times as fast as that of {peer}.")


if __name__ == "__main__":
    main()
