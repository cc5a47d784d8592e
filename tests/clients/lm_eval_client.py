"""Checks that lm-eval's local-completions model, through `weft serve`, scores SmolLM2-135M as its hf model does.

    python tests/clients/lm_eval_client.py [ITEMS]

It needs the packages lm-eval[api] and accelerate, and ../shared/data/eval/piqa.jsonl.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import lm_eval
from lm_eval.tasks import TaskManager
from server import ROOT, serve

MODEL = "HuggingFaceTB/SmolLM2-135M"
ITEMS = int(sys.argv[1]) if len(sys.argv) > 1 else 50
TASKS: dict[str, dict[str, Any]] = {
    "choose": {
        "output_type": "multiple_choice",
        "doc_to_text": "{{query}}Answer:",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "generate": {
        "output_type": "generate_until",
        "doc_to_text": "{{query}}Answer:",
        "doc_to_target": "{{choices[gold]}}",
        "generation_kwargs": {"until": ["\n", "."], "max_gen_toks": 12, "do_sample": False},
        "metric_list": [{"metric": "exact_match"}],
    },
}


def evaluate(folder: Path, model: str, arguments: dict[str, Any], **more: Any) -> Any:
    tasks = TaskManager(include_path=str(folder), include_defaults=False)
    return lm_eval.simple_evaluate(model, arguments, tasks=list(TASKS), task_manager=tasks, batch_size=8, **more)


def answers(output: Any, task: str) -> list[Any]:
    return [answer for sample in output["samples"][task] for answer in sample["filtered_resps"]]


def main(folder: Path) -> None:
    lines = (ROOT.parent / "shared/data/eval/piqa.jsonl").read_text().splitlines(keepends=True)
    for name, task in TASKS.items():
        data = folder / f"{name}.jsonl"
        data.write_text("".join(lines[: ITEMS if name == "choose" else ITEMS // 5]))
        files = {"data_files": {"test": str(data)}, "cache_dir": str(folder / "cache")}
        local = {"task": name, "dataset_path": "json", "dataset_kwargs": files, "test_split": "test"}
        (folder / f"{name}.yaml").write_text(json.dumps(task | local))
    with serve(f"hf://{MODEL}", "dtype=float32") as server:
        arguments = {"model": MODEL, "base_url": f"{server.url}/v1/completions", "tokenizer_backend": "huggingface"}
        ours = evaluate(folder, "local-completions", arguments)
    # PyTorch's float32 log-softmax is too high by about 1e-5 a token, which adds up.
    theirs = evaluate(folder, "hf", {"pretrained": MODEL, "dtype": "float32", "softmax_dtype": "float64"}, device="cpu")

    pairs = list(zip(answers(ours, "choose"), answers(theirs, "choose"), strict=True))
    gap = max(abs(a[0] - b[0]) for a, b in pairs)
    for name, output in (("local-completions", ours), ("hf", theirs)):
        print(name, {metric: output["results"]["choose"][f"{metric},none"] for metric in ("acc", "acc_norm")})
    print(f"the largest gap in {len(pairs)} log-likelihoods is {gap:.1e}")
    assert gap < 1e-3 and all(a[1] == b[1] for a, b in pairs)
    assert ours["results"] == theirs["results"]
    assert answers(ours, "generate") == answers(theirs, "generate")
    print(f"all {len(answers(ours, 'generate'))} generated answers are the same")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
