import re
from pathlib import Path

from support import ROOT


def test_the_guides_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec("\n".join(blocks), {})
    assert all(Path("out", run, "metrics.jsonl").exists() for run in ("train", "sft", "rl"))
