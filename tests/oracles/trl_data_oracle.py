"""Records the ids and masks that TRL makes of conversations and pairs, and a step of its SFT.

    python tests/oracles/trl_data_oracle.py

It reads the .jsonl files of fixtures/post_training, and writes there a tiny model, its weights after one step of SGD
at rate 1, and trl.json. Each sequence in that is a digest of its ids, and its mask as the lengths of stretches that
are in turn not scored and scored. The published templates are under ../shared/data/chat/templates.
"""

import csv
import json
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import trl
from datasets import Dataset, disable_progress_bars
from pyarrow import Table, feather, parquet
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests" / "fixtures" / "post_training"
MODEL = FOLDER / "model"
PUBLISHED = ROOT / ".." / "shared" / "data" / "chat" / "templates"

SPECIAL = """<|endoftext|> <s> <|im_start|> <|im_end|> <think> </think> <|start_header_id|> <|end_header_id|> <|eot_id|>
<start_of_turn> <end_of_turn> <|user|> <|assistant|> <|end|> <|start|> <|message|> <|channel|> <|return|> [INST] [/INST]
<\uff5cUser\uff5c> <\uff5cAssistant\uff5c> <\uff5cend▁of▁sentence\uff5c>""".split()  # noqa: SIM905
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.role == 'assistant' %}BEGIN{{ message.content }}<|im_end|>\nEND"
    "{% else %}{{ message.content }}<|im_end|>\n{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# TRL needs generation tags for several turns, so it gets its own twin of a template, which has them.
TWINS = {
    "Qwen-Qwen2.5-7B-Instruct": "qwen2_5",
    "Qwen3-Coder": "qwen3_coder",
    "deepseekv3": "deepseekv3",
    "gemma3": "gemma3",
    "google-gemma-2-2b-it": "gemma",
    "llama3": "llama3",
    "llama3_training": "llama3",
    "meta-llama-Llama-3.1-8B-Instruct": "llama3_1",
    "qwen3_training": "qwen3",
}
TODAY = 'strftime_now("%Y-%m-%d")'


def read(name: str) -> list[Json]:
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]


def make_model() -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=384, special_tokens=SPECIAL, initial_alphabet=alphabet)
    tokenizer.train([str(path) for path in sorted(FOLDER.glob("*.jsonl"))], trainer)
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="<|endoftext|>")
    wrapped.chat_template = TEMPLATE.replace("BEGIN", "").replace("END", "")
    wrapped.save_pretrained(MODEL)
    tokenizer.save(str(MODEL / "tokenizer.json"), pretty=False)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    marks = {"bos_token_id": 1, "eos_token_id": 0}
    config = LlamaConfig(vocab_size=384, num_hidden_layers=2, tie_word_embeddings=True, **sizes, **marks)
    config.initializer_range = 0.3
    LlamaForCausalLM(config).save_pretrained(MODEL)


def trainer_for(name: str, template: str, skip: int | None = None, **settings: object) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = template
    kind = "DPO" if name.startswith("pairs") else "SFT"
    settings |= {"use_cpu": True, "bf16": False, "report_to": [], "save_strategy": "no", "max_length": None}
    return getattr(trl, f"{kind}Trainer")(
        model=str(MODEL),
        args=getattr(trl, f"{kind}Config")(tempfile.gettempdir(), **settings),
        train_dataset=Dataset.from_list([record for i, record in enumerate(read(name)) if i != skip]),
        processing_class=tokenizer,
    )


def describe(ids: list[int], scored: list[bool]) -> str:
    digest = 0
    for token in ids:
        digest = (digest * 1_000_003 + token) % 2**32
    stretches = [len(list(stretch)) for _, stretch in groupby([False, *scored[1:]])]
    return f"{digest:08x} {' '.join(map(str, stretches))}"


def sequences(trainer: Any) -> list[str]:
    found = []
    for row in trainer.train_dataset:
        if "labels" in row:
            found.append(describe(row["input_ids"], [label != -100 for label in row["labels"]]))
            continue
        for answer in (row["chosen_ids"], row["rejected_ids"]):
            found.append(describe(row["prompt_ids"] + answer, [False] * len(row["prompt_ids"]) + [True] * len(answer)))
    return found


def own_cases(tagged: str) -> Json:
    names = [path.stem for path in sorted(FOLDER.glob("*.jsonl"))]
    return {name: sequences(trainer_for(name, tagged, **settings_for(name))) for name in names}


def settings_for(name: str) -> Json:
    return {"assistant_only_loss": True} if name == "chats" else {}


def published_cases() -> Json:
    cases: Json = {}
    for path in sorted(PUBLISHED.glob("*.jinja")):
        template = path.read_text().replace(TODAY, '"today"')
        cases[path.stem] = {name: sequences(trainer_for(name, template)) for name in ("prompts", "pairs")}
        if path.stem in TWINS:
            twin = (Path(trl.__file__).parent / "chat_templates" / f"{TWINS[path.stem]}_training.jinja").read_text()
            with_system = 2 if "gemma-2" in path.stem else None
            cases[path.stem]["chats"] = sequences(trainer_for("chats", twin, with_system, **settings_for("chats")))
    return cases


def one_step(tagged: str) -> float:
    sgd = {"optim": "sgd", "learning_rate": 1, "lr_scheduler_type": "constant", "max_grad_norm": 0, "max_steps": 1}
    trainer = trainer_for("chats", tagged, per_device_train_batch_size=4, assistant_only_loss=True, **sgd)
    loss = trainer.train().training_loss
    save_file(
        {name: weight.detach() for name, weight in trainer.model.named_parameters()}, FOLDER / "after.safetensors"
    )
    return float(loss)


def write_tables() -> None:
    """The same records in other formats."""
    folder = FOLDER / "tables"
    folder.mkdir(exist_ok=True)
    chats = read("chats")
    table = Table.from_pylist([{"id": i, "score": float("nan"), "tools": None, **chat} for i, chat in enumerate(chats)])
    parquet.write_table(table, folder / "chats.parquet", row_group_size=3)
    feather.write_feather(table, folder / "chats.arrow")
    with (folder / "chats.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "Messages"], *((i, json.dumps(c["messages"])) for i, c in enumerate(chats))])


def main() -> None:
    disable_progress_bars()
    make_model()
    write_tables()
    tagged = TEMPLATE.replace("BEGIN", "{% generation %}").replace("END", "{% endgeneration %}")
    record = {
        "trl": trl.__version__,
        "loss": one_step(tagged),
        "own": own_cases(tagged),
        "published": published_cases(),
    }
    (FOLDER / "trl.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
