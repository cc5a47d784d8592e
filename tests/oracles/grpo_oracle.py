"""Records tests/fixtures/rl/trl.* from TRL's GRPOTrainer, in float32 on a CPU.

python tests/oracles/grpo_oracle.py

The reference is the model in tests/fixtures/eval/tiny. The policy, and the one that sampled, are that model scaled.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

Fields = dict[str, Any]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
MODEL = str(FIXTURES / "eval" / "tiny")
POLICY_SCALE = 0.9
SAMPLER_SCALE = 0.97
GENERATIONS = 4
LONGEST = 9
PROMPT_LENGTHS = (7, 1, 12)
REWARDS = [1.0, 0.0, 0.25, 3.0, 2.0, 2.0, 2.0, 2.0, -1.5, 0.5, 0.5, 0.0]

# Weft's keys, and TRL's for the same.
CASES: dict[str, Fields] = {
    "": {},
    "grpo_beta=0 decode_sampling_temperature=1": {"beta": 0.0, "temperature": 1.0},
    "num_iterations=2": {"num_iterations": 2},
    "num_iterations=2 grpo_epsilon=0.05 epsilon_high=0.3 loss_agg_mode=token-mean": {
        "num_iterations": 2,
        "epsilon": 0.05,
        "epsilon_high": 0.3,
        "loss_type": "bnpo",
    },
    "off_policy_steps=1 grpo_beta=0 loss_agg_mode=sequence-mean": {
        "num_iterations": 2,
        "beta": 0.0,
        "loss_type": "dr_grpo",
    },
    "num_iterations=2 loss_algo=gspo-token": {"num_iterations": 2, "importance_sampling_level": "sequence"},
}


def scale(model: Any, factor: float) -> None:
    with torch.no_grad():
        for weight in model.parameters():
            weight.mul_(factor)


def record(settings: Fields, rollouts: Fields, folder: str) -> tuple[Fields, dict[str, torch.Tensor]]:
    usual = {"beta": 0.08, "temperature": 0.7, "loss_type": "grpo", "use_bias_correction_kl": False}
    config = GRPOConfig(
        folder,
        use_cpu=True,
        bf16=False,
        num_generations=GENERATIONS,
        per_device_train_batch_size=len(REWARDS),
        max_completion_length=LONGEST,
        report_to=[],
        **(usual | settings),
    )
    rows = [{"prompt": "unread"}] * len(REWARDS)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    trainer: Any = GRPOTrainer(
        model,
        lambda **_: REWARDS,
        config,
        Dataset.from_list(rows),
        processing_class=AutoTokenizer.from_pretrained(MODEL),
        rollout_func=lambda *_: rollouts | {"logprobs": None},
    )
    model.train()
    scale(model, SAMPLER_SCALE)
    inputs = trainer._generate_and_score_completions(rows)
    scale(model, POLICY_SCALE / SAMPLER_SCALE)
    trainer.current_gradient_accumulation_steps = 1
    loss = trainer.compute_loss(model, inputs)
    if config.loss_type == "dr_grpo":  # It divides by a constant, which Weft leaves to the rate.
        loss = loss * LONGEST
    loss.backward()

    metrics = trainer._metrics["train"]
    found = {"loss": loss.item(), "advantages": inputs["advantages"].tolist(), "kl": metrics.get("kl", [0])[0]}
    if config.importance_sampling_level == "token":
        found["clipped"] = metrics["clip_ratio/region_mean"][0]
    if "old_per_token_logps" in inputs:
        pairs = zip(inputs["old_per_token_logps"].tolist(), rollouts["completion_ids"], strict=True)
        found["sampled"] = [[round(p, 7) for p in row[: len(ids)]] for row, ids in pairs]
    return found, {name: weight.grad for name, weight in model.named_parameters()}


def main() -> None:
    torch.manual_seed(0)

    def tokens(count: int) -> list[int]:
        return list(torch.randint(320, (count,)).tolist())

    prompts = [tokens(length) for length in PROMPT_LENGTHS]
    lengths = [LONGEST, 1, *torch.randint(1, LONGEST + 1, (len(REWARDS) - 2,)).tolist()]
    completions = [tokens(length) for length in lengths]
    rollouts = {"prompt_ids": [p for p in prompts for _ in range(GENERATIONS)], "completion_ids": completions}
    cases, gradients = [], {}
    with tempfile.TemporaryDirectory() as folder:
        for number, (keys, settings) in enumerate(CASES.items()):
            found, all_gradients = record(settings, rollouts, folder)
            cases.append({"keys": keys.split()} | found)
            # The first layer's pass through all the others.
            gradients |= {f"{number}/{n}": g for n, g in all_gradients.items() if number == 0 or "0.self_attn" in n}
    batch = {"policy_scale": POLICY_SCALE, "prompts": prompts, "completions": completions, "rewards": REWARDS}
    (FIXTURES / "rl" / "trl.json").write_text(json.dumps(batch | {"cases": cases}) + "\n")
    save_file(gradients, FIXTURES / "rl" / "trl.safetensors")


if __name__ == "__main__":
    main()
