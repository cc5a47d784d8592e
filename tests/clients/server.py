"""Runs `weft serve` on a free port of the loopback address, for the scripts beside this one."""

import contextlib
import http.client
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build/bin/weft"
TINY = ROOT / "tests/fixtures/eval/tiny"

# These clients speak only to their own server.
os.environ["NO_PROXY"] = os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))


@dataclass
class Server:
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def get(self, path: str) -> str:
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200, f"{path} gave {response.status}"
            return response.read().decode()

    def metrics(self) -> dict[str, float]:
        samples = (line.rsplit(" ", 1) for line in self.get("/metrics").splitlines() if not line.startswith("#"))
        return {name.removeprefix("weft_"): float(value) for name, value in samples}


@contextlib.contextmanager
def serve(model: str | Path, *keys: str, program: Path = PROGRAM) -> Iterator[Server]:
    """The server must then end well on SIGTERM, which under a sanitizer means that it had no finding."""
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as errors:
        process = subprocess.Popen([program, "serve", model, "port=0", *keys], stderr=errors)
        try:
            while not (found := re.search(r"^Serving .* at http://127.0.0.1:(\d+)/v1$", log.read_text(), re.MULTILINE)):
                assert process.poll() is None
                time.sleep(0.05)
            yield Server(int(found[1]), process.pid)
        finally:
            process.terminate()
            if process.wait() != 0:
                lines = [line for line in log.read_text().splitlines() if not line.startswith("/v1/")]
                raise SystemExit("\n".join([*lines, f"weft serve ended with {process.returncode}"]))
