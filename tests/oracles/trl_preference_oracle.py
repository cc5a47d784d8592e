"""Records three steps of SGD on fixtures/post_training/pairs.jsonl with TRL's losses, after trl_data_oracle.py."""

import json
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import save_file
from trl.experimental.orpo import ORPOTrainer
from trl_data_oracle import FOLDER, MODEL, trainer_for

STEPS = 3
RATE = 0.05
TEMPLATE = (MODEL / "chat_template.jinja").read_text()
SGD = {"optim": "sgd", "learning_rate": RATE, "lr_scheduler_type": "constant", "max_grad_norm": 0, "logging_steps": 1}


def dpo(**settings: object) -> tuple[Any, list[float]]:
    trainer = trainer_for("pairs", TEMPLATE, beta=0.3, max_steps=STEPS, **SGD, **settings)
    trainer.train()
    return trainer.model, [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def orpo() -> tuple[Any, list[float]]:
    """TRL's odds ratio. Its trainer would add the prompt's own loss, which the paper does not."""
    trainer = trainer_for("pairs", TEMPLATE)
    model, batch = trainer.model, trainer.data_collator(list(trainer.train_dataset))
    labels = torch.where(batch["completion_mask"] == 1, batch["input_ids"], -100)
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    own = SimpleNamespace(beta=0.7, accelerator=trainer.accelerator)
    losses = []
    for _ in range(STEPS):
        logits = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits
        chosen, rejected = ORPOTrainer.get_batch_logps(logits, labels, average_log_prob=True).chunk(2)
        loss = (-chosen - ORPOTrainer.odds_ratio_loss(own, chosen, rejected)[0]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return model, losses


def main() -> None:
    # On one pair at a time AOT has nothing to sort, and is DPO with MaxText's label smoothing.
    smoothed = {"loss_type": ["aot"], "per_device_train_batch_size": 1, "gradient_accumulation_steps": 2}
    cases = {"dpo": dpo(), "smoothed": dpo(label_smoothing=0.2, **smoothed), "orpo": orpo()}
    weights = {
        f"{case}/{name}": w.detach() for case, (model, _) in cases.items() for name, w in model.named_parameters()
    }
    save_file(weights, FOLDER / "preferences.safetensors")
    (FOLDER / "preferences.json").write_text(json.dumps({case: c[1] for case, c in cases.items()}, indent=1) + "\n")


if __name__ == "__main__":
    main()
