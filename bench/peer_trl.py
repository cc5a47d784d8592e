"""TRL's trainers on a file of examples, all of which make each step. It logs the lines that Weft logs."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers
import trl
from datasets import Dataset


class Lines(transformers.TrainerCallback):  # type: ignore[misc]
    def on_train_begin(self, *_: object, **__: object) -> None:
        print("Training steps", file=sys.stderr)

    def on_step_end(self, _: object, state: transformers.TrainerState, *__: object, **___: object) -> None:
        print(f"completed step: {state.global_step - 1}", file=sys.stderr)


def length(completions: list[list[dict[str, str]]], **_: object) -> list[float]:
    return [len(messages[0]["content"]) for messages in completions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", choices=["SFT", "DPO", "GRPO"])
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("steps", type=int)
    parser.add_argument("lora_rank", type=int)
    parser.add_argument("settings", type=json.loads)
    args = parser.parse_args()
    print(f"Version: TRL {trl.__version__}, PEFT {peft.__version__}, PyTorch {torch.__version__}", file=sys.stderr)
    examples = Dataset.from_list([json.loads(line) for line in args.data.read_text().splitlines()])
    rank = args.lora_rank
    with tempfile.TemporaryDirectory() as output:
        config = getattr(trl, f"{args.trainer}Config")(
            output,
            max_steps=args.steps,
            per_device_train_batch_size=len(examples) * args.settings.get("num_generations", 1),
            model_init_kwargs={"dtype": torch.float32},
            use_cpu=True,
            bf16=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            **args.settings,
        )
        getattr(trl, f"{args.trainer}Trainer")(
            model=args.model,
            args=config,
            train_dataset=examples,
            peft_config=peft.LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear") if rank else None,
            callbacks=[Lines()],
            **({"reward_funcs": length} if args.trainer == "GRPO" else {}),
        ).train()


if __name__ == "__main__":
    main()
