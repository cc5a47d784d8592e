"""Times `weft report` on a made-up run of a million steps, and headless Chromium on its page.

The run has the records and the log that training writes. Chromium's time is from its launch to a finished screenshot,
so an empty page is timed beside it. Each is the best of three.
"""

import argparse
import json
import math
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from report import describe_cpu

WEFT = Path(__file__).resolve().parents[1] / "build/bin/weft"


def write_run(folder: Path, steps: int) -> None:
    folder.mkdir()
    with (folder / "metrics.jsonl").open("w") as metrics, (folder / "log.txt").open("w") as log:
        for step in range(steps):
            loss = 2 + 8 / (1 + step / 300) ** 0.5 + random.gauss(0, 0.03)
            seconds = random.gauss(0.25, 0.002) + (20 if step % 100_000 == 0 else 0)
            norm = random.lognormvariate(0, 0.2)
            rate = 3e-4 * min((step + 1) / 2000, 0.55 + 0.45 * math.cos(math.pi * step / steps))
            learning = {"loss": loss, "lm_loss": loss, "perplexity": math.exp(loss), "z_loss": 0.0}
            learning |= {"raw_grad_norm": norm, "grad_norm": min(norm, 1), "param_norm": 300 + math.log1p(step)}
            learning |= {"current_learning_rate": rate, "total_weights": 4096.0}
            perf = {"step_time_seconds": seconds, "per_device_tflops": 0.03, "per_device_tokens": 4096.0}
            perf |= {"per_device_tflops_per_sec": 0.03 / seconds, "per_device_tokens_per_sec": 4096 / seconds}
            record = {f"learning/{k}": v for k, v in learning.items()} | {f"perf/{k}": v for k, v in perf.items()}
            whole = record | {"format_version": 1, "run_name": "long", "step": float(step)}
            print(json.dumps(whole, sort_keys=True, separators=(",", ":")), file=metrics)
            print(
                f"completed step: {step}, seconds: {seconds:.3f}, TFLOP/s/device: {0.03 / seconds:.3f}, "
                f"Tokens/s/device: {4096 / seconds:.3f}, total_weights: 4096, loss: {loss:.3f}, lm_loss: {loss:.3f}, "
                f"perplexity: {math.exp(loss):.3f}",
                file=log,
            )


def best_seconds(command: list[str | Path]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder for the run and its page, which is used again if it exists")
    options = parser.parse_args()
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if chromium is None:
        raise SystemExit("Chromium is not installed")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        run, page = folder / "long", folder / "report.html"
        folder.mkdir(exist_ok=True)
        if not run.exists():
            write_run(run, options.steps)
        size = sum(file.stat().st_size for file in run.iterdir())
        print(describe_cpu())
        print(f"weft report, on {size / 1e6:.0f} MB: {best_seconds([WEFT, 'report', run, '-o', page]):.2f} s")
        browse: list[str | Path] = [chromium, "--headless", "--no-sandbox", "--disable-gpu", "--window-size=1400,1000"]
        browse += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={scratch}/profile"]
        browse += [f"--screenshot={folder}/page.png"]
        print(f"Chromium, on an empty page: {best_seconds([*browse, 'about:blank']):.2f} s")
        seconds = best_seconds([*browse, page.as_uri()])
        print(f"Chromium, on the page of {page.stat().st_size / 1e6:.1f} MB: {seconds:.2f} s")


if __name__ == "__main__":
    main()
