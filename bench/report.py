"""Turns measurements into Markdown."""

import os
import platform
from pathlib import Path

from measure import Measurement
from workload import Workload

# The rounds of each contender, by its name.
Results = dict[str, list[Measurement]]
Row = dict[str, str]

STABLEHLO = "jax-stablehlo"  # The module that JAX emits, run through the same plugin as Weft's.
MIB = 1 << 20
STATE_BYTES_PER_PARAMETER = 16  # A float32 weight, its gradient and two moments.
FEATURES = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16", "asimd", "sve", "bf16")


def describe_cpu() -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = facts.get("flags", facts.get("Features", "")).split()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    features = " ".join(feature for feature in FEATURES if feature in flags)
    return f"{facts.get('model name', platform.machine())}, {cores} cores ({features or 'no vector features known'})"


def table(rows: list[Row]) -> str:
    """A column that is empty in every row is left out."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row[column] for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def best_step(rounds: list[Measurement]) -> float:
    return min(run.step_seconds for run in rounds)


def working_bytes(workload: Workload, rounds: list[Measurement]) -> int:
    return min(run.peak_bytes for run in rounds) - STATE_BYTES_PER_PARAMETER * workload.parameters


def contender_row(workload: Workload, name: str, rounds: list[Measurement], peak: float | None, on_cpu: bool) -> Row:
    gflops = workload.flops / best_step(rounds) / 1e9
    return {
        "Workload": workload.path.stem,
        "Contender": name,
        "Step, s": f"{best_step(rounds):.{3 if on_cpu else 4}f}",
        "GFLOP/s": f"{gflops:,.0f}",
        "Of peak": f"{gflops / peak:.0%}" if peak else "",
        "Peak MiB": f"{min(run.peak_bytes for run in rounds) / MIB:,.0f}" if on_cpu else "",
        "Working MiB": f"{working_bytes(workload, rounds) / MIB:,.0f}" if on_cpu else "",
        # A peer may compile after this.
        "First step starts, s": f"{min(run.start_seconds for run in rounds):.2f}" if name == "weft" else "",
        "First step ends, s": f"{min(run.first_step_seconds for run in rounds):.1f}",
        "The same, cold": f"{rounds[0].first_step_seconds:.1f}",
    }


def peers_in(results: Results) -> list[str]:
    return [name for name in results if not name.startswith("weft")]


def ratio_row(workload: Workload, results: Results, on_cpu: bool) -> Row:
    steps = {name: best_step(rounds) for name, rounds in results.items()}
    memory = {name: working_bytes(workload, rounds) for name, rounds in results.items()}
    peers = peers_in(results)
    fastest, leanest = min(peers, key=steps.__getitem__), min(peers, key=memory.__getitem__)
    return {
        "Workload": workload.path.stem,
        "Weft's speed over the fastest peer's": f"{steps[fastest] / steps['weft']:.2f} ({fastest})",
        "Weft's working memory over the leanest peer's": (
            f"{memory['weft'] / memory[leanest]:.2f} ({leanest})" if on_cpu else ""
        ),
        "Weft's step time over that of JAX's StableHLO": (
            f"{steps['weft'] / steps[STABLEHLO]:.2f}" if STABLEHLO in steps else ""
        ),
    }


def render(results: dict[Workload, Results], peak: float | None, machine: list[str], method: str, on_cpu: bool) -> str:
    """`peak` is in GFLOP/s. Only on a CPU does resident memory say what a step takes."""
    entries = [(workload, name, rounds) for workload, each in results.items() for name, rounds in each.items()]
    versions = sorted({rounds[0].version for _, _, rounds in entries} - {""})
    memory = f"\nWorking memory is peak resident memory less {STATE_BYTES_PER_PARAMETER} bytes a parameter."
    rows = [contender_row(*entry, peak, on_cpu) for entry in entries]
    ratios = [ratio_row(w, each, on_cpu) for w, each in results.items() if "weft" in each and peers_in(each)]
    parts = [
        ". ".join([*machine, *([f"Float32 peak {peak:.0f} GFLOP/s"] if peak else []), *versions]) + ".",
        f"{method} Cold is the first round, with empty compiler caches.{memory if on_cpu else ''}",
        *(table(each) for each in (rows, ratios) if each),
    ]
    return "\n\n".join(parts)
