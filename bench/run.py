"""Runs Weft beside PyTorch and JAX, and prints a Markdown table. Use it on an idle machine.

The peers are installed in .conda-bench*, unless BENCH_TORCH_PYTHON and BENCH_JAX_PYTHON name Pythons that have them.
MaxText joins in on a CPU if BENCH_MAXTEXT_PYTHON names one that has it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hardware import ROOT, Hardware, describe_device, find_accelerator, python_for
from measure import ContenderError, Measurement, measure
from report import STABLEHLO, Results, describe_cpu, render
from workload import FOLDER, Workload, load_workload

BENCH = ROOT / "bench"
# Each peer's framework and mode.
PEERS = {"torch": ("torch", "eager"), "torch-compile": ("torch", "compiled"), "jax": ("jax", "compiled")}
MAXTEXT = "maxtext"
ON_CPU = {"workloads": ["small", "smol135m", "long"], "dtype": "float32", "steps": 3}
ON_ACCELERATOR = {"workloads": ["smol135m", "long", "medium"], "dtype": "bfloat16", "steps": 20}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def choose_hardware(args: argparse.Namespace) -> Hardware:
    if args.cpu_plugin:
        return Hardware("cpu", args.bin / "xla_cpu_pjrt.so")
    return find_accelerator(args.bin / "weft") if args.accelerator else Hardware("cpu")


def contenders_on(hardware: Hardware) -> list[str]:
    peers = ["jax"] if hardware.kind == "tpu" else list(PEERS)  # PyTorch would need torch_xla.
    if hardware.kind == "cpu" and "BENCH_MAXTEXT_PYTHON" in os.environ:
        peers.append(MAXTEXT)
    return ["weft", *peers, *([STABLEHLO] if hardware.plugin else [])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accelerator", action="store_true", help="run on one GPU or TPU, whichever is present")
    parser.add_argument("--cpu-plugin", action="store_true", help="let XLA's CPU plugin stand in for the accelerator")
    parser.add_argument("--workloads", nargs="+", choices=sorted(path.stem for path in FOLDER.glob("*.yml")))
    parser.add_argument("--contenders", nargs="+", choices=["weft", *PEERS, MAXTEXT, STABLEHLO])
    parser.add_argument("--variants", nargs="+", default=[], metavar="KEY=VALUE", help="each runs Weft again with it")
    parser.add_argument("--library", action="store_true", help="compare with the rate of PyTorch's best matrix library")
    parser.add_argument("--rounds", type=positive, default=3, help="times each contender runs (default: 3)")
    parser.add_argument("--steps", type=positive, help="timed steps, after one to warm up (CPU: 3, accelerator: 20)")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="of activations (CPU: float32, else bfloat16)")
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="where Weft's programs are")
    hardware = choose_hardware(parser.parse_args())
    defaults = ON_CPU if hardware.kind == "cpu" else ON_ACCELERATOR
    parser.set_defaults(hardware=hardware, contenders=contenders_on(hardware), **defaults)
    args = parser.parse_args()
    if not set(args.contenders) <= set(contenders_on(hardware)):
        parser.error(f"the contenders on this hardware are {', '.join(contenders_on(hardware))}")
    args.contenders = [*(f"weft {variant}" for variant in args.variants), *args.contenders]
    return args


def run_weft(name: str, workload: Workload, args: argparse.Namespace, caches: Path) -> Measurement:
    steps = args.steps + 1
    with tempfile.TemporaryDirectory() as output:
        keys = ["run_name=bench", f"base_output_directory={output}", f"steps={steps}", f"dtype={args.dtype}"]
        keys += [f"jax_cache_dir={caches / 'weft'}", *args.hardware.keys]
        keys += name.split()[1:]  # A variant's, which win by coming last.
        return measure([str(args.bin / "weft"), "train", str(workload.path), *keys], dict(os.environ), steps)


def peer_environment(python: Path, hardware: Hardware, caches: Path) -> dict[str, str]:
    environment = os.environ | {
        "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",  # For the C++ compiler beside it.
        "TORCHINDUCTOR_CACHE_DIR": str(caches / "torch"),
        "JAX_COMPILATION_CACHE_DIR": str(caches / "jax"),
        "JAX_PLATFORMS": "cuda" if hardware.kind == "gpu" else hardware.kind,  # So it cannot fall back to the CPU.
        "HF_HUB_OFFLINE": "1",
    }
    if hardware.kind != "tpu":
        environment["TPU_SKIP_MDS_QUERY"] = "1"
    environment.pop("OPENBLAS_CORETYPE", None)  # It would hold a peer to an older CPU's kernels.
    return environment


def run_peer(name: str, workload: Workload, args: argparse.Namespace, caches: Path) -> Measurement:
    framework, mode = PEERS.get(name, (MAXTEXT, "compiled"))
    python = python_for(framework, args.hardware)
    steps = args.steps + 1
    arguments = [workload.path.stem, args.dtype, args.hardware.kind, str(steps), mode]
    command = [str(python), str(BENCH / f"peer_{framework}.py"), *arguments]
    if name == MAXTEXT:
        command = ["unshare", "--map-root-user", "--net", "env", "DECOUPLE_GCLOUD=TRUE", *command]
    return measure(command, peer_environment(python, args.hardware, caches), steps)


def run_stablehlo(workload: Workload, args: argparse.Namespace, caches: Path) -> Measurement:
    folder = caches / STABLEHLO
    if not folder.exists():
        folder.mkdir()
        python = python_for("jax", args.hardware)
        export = [str(python), str(BENCH / "export_jax.py"), workload.path.stem, args.dtype, str(folder)]
        subprocess.run(export, env=peer_environment(python, args.hardware, caches), check=True)
    steps = args.steps + 1
    command = [str(args.bin / "weft_stablehlo_bench"), str(args.hardware.plugin), str(folder), str(steps)]
    return measure(command, dict(os.environ), steps)


def run_contender(name: str, workload: Workload, args: argparse.Namespace, caches: Path) -> Measurement:
    if name in (*PEERS, MAXTEXT):
        return run_peer(name, workload, args, caches)
    return run_stablehlo(workload, args, caches) if name == STABLEHLO else run_weft(name, workload, args, caches)


def library_rate(args: argparse.Namespace) -> float:
    command = [str(python_for("torch", args.hardware)), str(BENCH / "matmul.py"), "--library"]
    return float(subprocess.check_output(command))


def compete(workload: Workload, args: argparse.Namespace, library_rates: list[float]) -> Results:
    """Contenders take turns, so that a slow spell of the machine falls on all of them. One that fails drops out."""
    results: Results = {name: [] for name in args.contenders}
    with tempfile.TemporaryDirectory() as caches:
        for number in range(1, args.rounds + 1):
            if args.library:
                library_rates.append(library_rate(args))
            for name in list(results):
                try:
                    run = run_contender(name, workload, args, Path(caches))
                except (ContenderError, OSError, subprocess.CalledProcessError) as error:
                    print(error, file=sys.stderr)
                    del results[name]
                    continue
                results[name].append(run)
                print(f"{workload.path.stem}, round {number}, {name}: {run.step_seconds:.3f} s", file=sys.stderr)
    return results


def main() -> None:
    args = parse_arguments()
    results: dict[Workload, Results] = {}
    peaks: list[float] = []
    library_rates: list[float] = []
    machine = [describe_cpu()]
    if not args.hardware.is_native:
        machine.insert(0, describe_device(args.bin / "weft", args.hardware))
    for workload in map(load_workload, args.workloads):
        if args.hardware.is_native and (program := args.bin / "weft_matmul_bench").exists():
            peaks.append(float(subprocess.check_output([program, "--peak"])))
        results[workload] = compete(workload, args, library_rates)
    if library_rates:
        machine.append(f"The best library multiplies 2,048-square matrices at {max(library_rates):.0f} GFLOP/s")
    method = f"{args.dtype}: the best of {args.rounds} rounds, each the median of {args.steps} steps after the first."
    print(render(results, max(peaks, default=None), machine, method, args.hardware.kind == "cpu"))
    failed = [f"{name} on {w.path.stem}" for w, each in results.items() for name in args.contenders if name not in each]
    if failed:
        sys.exit(f"Failed, and missing from the figures: {', '.join(failed)}")


if __name__ == "__main__":
    main()
