"""Runs Weft's post-training beside TRL's, and prints Markdown tables. Use it on an idle machine.

Both train SmolLM2-135M-Instruct in float32, and every step is on the same examples. TRL is installed in .conda-bench,
unless BENCH_TORCH_PYTHON names a Python that has it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from hardware import ROOT, Hardware, python_for
from measure import Measurement, measure
from report import MIB, describe_cpu, table

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARAMETERS = 134_515_008
ADAPTER_PARAMETERS_PER_RANK = 305_280
ROW = 1024
WORDS = ["the", "thread", "goes", "over", "and", "under", "to", "make", "a", "cloth"]  # Each is one token.

# Tokens of each prompt and its answers. With the template's they fill a row.
CHATS = [(12, 20), (15, 60), (20, 110), (150, 30), (10, 180), (190, 40)]
PAIRS = [(15, 60, 40), (60, 110, 150), (30, 150, 100)]

# Tokens of each question. It asks for a long text, so that every completion is cut off at the same length.
QUESTIONS = [(40,), (70,)]
GENERATIONS = 8
COMPLETION = 64
REWARD = "awk '{ print length }'"

# As TRL comes, and without padding or recomputation.
PEERS: dict[str, dict[str, object]] = {
    "TRL": {},
    "TRL tuned": {"gradient_checkpointing": False, "padding_free": True, "max_length": None},
}
GRPO = {"num_generations": GENERATIONS, "max_completion_length": COMPLETION, "beta": 0.08, "top_k": 50}


@dataclass(frozen=True)
class Case:
    command: str
    lengths: Sequence[tuple[int, ...]]
    lora_rank: int = 0

    @property
    def state_bytes(self) -> int:
        """Float32 weights, the gradient and two moments of each that is trained, and the reference."""
        if self.lora_rank:
            return 4 * PARAMETERS + 16 * self.lora_rank * ADAPTER_PARAMETERS_PER_RANK
        return (16 if self.command == "sft" else 20) * PARAMETERS


CASES = {
    "sft": Case("sft", CHATS),
    "lora": Case("sft", CHATS, lora_rank=16),
    "dpo": Case("dpo", PAIRS),
    "grpo": Case("rl", QUESTIONS),
}


def write_examples(case: Case, path: Path) -> None:
    columns = ["prompt", "chosen", "rejected"] if case.command == "dpo" else ["prompt", "completion"]

    def said(column: int, words: int) -> list[dict[str, str]]:
        text = " ".join(islice(cycle(WORDS), column, column + words))
        text += ". Write a very long story about that." if case.command == "rl" else ""
        return [{"role": "assistant" if column else "user", "content": text}]

    records = ({columns[i]: said(i, words) for i, words in enumerate(lengths)} for lengths in case.lengths)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def weft_arguments(case: Case, data: Path) -> list[str]:
    keys = [f"max_target_length={ROW}", "per_device_batch_size=1"]
    if case.command == "rl":
        keys = [f"batch_size={len(case.lengths)}", f"num_generations={GENERATIONS}", f"max_new_tokens={COMPLETION}"]
        keys += [f"reward_program={REWARD}", "decode_sampling_temperature=1", "eval_fraction=0"]
    keys += ["dtype=float32", "weight_dtype=float32"]
    keys += [f"lora_rank={case.lora_rank}", "enable_checkpointing=false", f"base_output_directory={data.parent}"]
    return [case.command, f"hf://{MODEL}", f"train_files={data}", *keys]


def count_tokens(case: Case, data: Path, weft: Path) -> int:
    if case.command == "rl":
        return len(case.lengths) * GENERATIONS * COMPLETION
    facts = json.loads(subprocess.check_output([weft, "data", "inspect", *weft_arguments(case, data), "--json"]))
    assert facts["rows"] == 1 and facts["dropped_tokens"] == 0, "the examples must fit one row"
    return int(facts["tokens"])


def run(name: str, case: Case, data: Path, args: argparse.Namespace) -> Measurement:
    steps = args.steps + 1
    if name in PEERS:
        trainer, settings = case.command.upper(), PEERS[name]
        if case.command == "rl":
            trainer, settings = (
                "GRPO",
                GRPO | {key: settings[key] for key in settings.keys() & {"gradient_checkpointing"}},
            )
        command = [python_for("torch", Hardware("cpu")), ROOT / "bench/peer_trl.py", trainer, MODEL, data]
        command += [steps, case.lora_rank, json.dumps(settings)]
    else:
        command = [args.weft, *weft_arguments(case, data), f"steps={steps}", *name.split()[1:]]
    return measure([str(word) for word in command], dict(os.environ), steps)


def compete(title: str, args: argparse.Namespace) -> list[dict[str, str]]:
    case = CASES[title]
    runs: dict[str, list[Measurement]] = {name: [] for name in args.contenders}
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "examples.jsonl"
        write_examples(case, data)
        tokens = count_tokens(case, data, args.weft)
        for _ in range(args.rounds):
            for name, rounds in runs.items():
                rounds.append(run(name, case, data, args))
                print(f"{title}, {name}: {rounds[-1]}", file=sys.stderr)
    rates = {name: tokens / min(run.step_seconds for run in rounds) for name, rounds in runs.items()}
    memory = {name: min(run.peak_bytes for run in rounds) - case.state_bytes for name, rounds in runs.items()}
    first = args.contenders[0]
    return [
        {
            "Case": f"`{title}`",
            "Contender": name,
            "Tokens a second": f"{rates[name]:.0f}",
            "Working MiB": f"{memory[name] / MIB:,.0f}",
            f"{first}'s speed over it": f"{rates[first] / rates[name]:.2f}",
            f"{first}'s memory over it": f"{memory[first] / memory[name]:.2f}",
        }
        for name in runs
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--contenders", nargs="+", default=["Weft", *PEERS], help="`Weft KEY=VALUE` is a variant")
    parser.add_argument("--rounds", type=int, default=3, help="times each contender runs (default: 3)")
    parser.add_argument("--steps", type=int, default=3, help="timed steps, after one to warm up (default: 3)")
    parser.add_argument("--weft", type=Path, default=ROOT / "build/bin/weft")
    args = parser.parse_args()
    rows = [row for title in args.cases for row in compete(title, args)]
    print(f"{describe_cpu()}. Working memory is peak resident memory less the weights and the optimizer's state.\n")
    print(table(rows))


if __name__ == "__main__":
    main()
