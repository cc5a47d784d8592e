"""Times one training process from outside, by when its log lines arrive, so that nobody reports their own score."""

import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import pairwise

PROFILE_ROW = re.compile(r"(\w+) +\d+ +[\d.]+ +([\d.]+)%")


@dataclass(frozen=True)
class Measurement:
    start_seconds: float  # From launch to the start of the first step,
    first_step_seconds: float  # and to its end.
    step_seconds: float  # The median of the later steps.
    peak_bytes: int
    version: str
    shares: dict[str, float]  # Of the time, by operation, if Weft logged its profile.


class ContenderError(Exception):
    pass


def measure(command: list[str], environment: dict[str, str], steps: int) -> Measurement:
    log: list[tuple[float, str]] = []
    launch = time.perf_counter()
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, stdout=sys.stderr, text=True) as process:
        assert process.stderr is not None
        log.extend((time.perf_counter() - launch, line) for line in process.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    starts = [seconds for seconds, line in log if line.startswith("Training steps")]
    ends = [seconds for seconds, line in log if line.startswith("completed step:")]
    if process.returncode != 0 or not starts or len(ends) != steps:
        tail = "".join(line for _, line in log[-20:])
        raise ContenderError(
            f"{tail}{shlex.join(command)} ended with {process.returncode} after {len(ends)} of {steps} steps"
        )
    return Measurement(
        start_seconds=starts[0],
        first_step_seconds=ends[0],
        step_seconds=statistics.median(later - earlier for earlier, later in pairwise(ends)),
        peak_bytes=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        version="".join(line.removeprefix("Version: ").strip() for _, line in log if line.startswith("Version: ")),
        shares={row[1]: float(row[2]) / 100 for _, line in log if (row := PROFILE_ROW.match(line))},
    )
