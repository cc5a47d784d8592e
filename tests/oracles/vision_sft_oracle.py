"""Records transformers' loss and gradient norms on conversations with images and sound, and the same data as tables.

    python tests/oracles/vision_sft_oracle.py

It needs datasets and tfrecord.
The models are those of fixtures/multimodal, and the tokenizer, templates and pictures those of fixtures/media.
"""

import json
import re

import torch
from datasets import Dataset, Features, Image, List, Value
from encoders_oracle import FOLDER as MODELS
from encoders_oracle import load
from media_oracle import FILES, FIXTURES, Fields, keys_of, kind_of, make_processor, process
from pyarrow import feather
from tfrecord.writer import TFRecordWriter
from transformers_oracle import weights_of

FOLDER = FIXTURES.parent / "vision_sft"

# A question, its files and its answer.
EXAMPLES = [
    ("What is it?", ["rgb.png"], "A pattern."),
    ("Which is larger?", ["tiny.png", "turned6.jpg"], "The second."),
    ("Say hello.", [], "Hello."),
    ("And this?", ["tiny.png"], "Small."),
]
HEARD = [("What sings?", ["long.flac", "tiny.png"], "A sweep."), ("And now?", ["stereo.wav"], "Two.")]

# By model: its family and template, and the keys of its processor that are not those of fixtures/media.
CASES: dict[str, tuple[str, str, Fields]] = {
    "gemma3": ("gemma3", "gemma3", {"vision_output_length": 9}),
    "gemma4": ("gemma4", "gemma4", {"vision_output_length": 70}),
    "llama4": ("llama4", "llama4", {"image_max_tiles": 2}),
    "qwen3_vl": ("qwen3_vl", "qwen", {}),
    "qwen3_omni_moe": ("qwen3_omni", "qwen", {"num_mel_bins_for_audio": 10}),
}
PASSED_ON = ("vision_output_length", "image_max_tiles", "image_min_pixels", "image_max_pixels")

# What MaxText freezes.
TOWER = re.compile(r"vision_tower|vision_model|visual\.(?!merger\.)|audio_tower\.(?!proj)")


def conversation(question: str, files: list[str], answer: str) -> list[Fields]:
    parts = [{"type": kind_of(file)} for file in files] + [{"type": "text", "text": question}]
    return [{"role": "user", "content": parts}, {"role": "assistant", "content": [{"type": "text", "text": answer}]}]


def write_conversations(name: str, examples: list[tuple[str, list[str], str]]) -> None:
    with (FOLDER / name).open("w") as out:
        for example in examples:
            record: Fields = {"messages": conversation(*example)}
            for file in example[1]:
                record.setdefault(kind_of(file) + "s", []).append(f"../media/files/{file}")
            print(json.dumps(record), file=out)


def write_tables() -> None:
    def stored(file: str) -> Fields:
        return {"bytes": (FILES / file).read_bytes(), "path": file}

    chats = Dataset.from_list([{"messages": conversation(*e), "images": list(map(stored, e[1]))} for e in EXAMPLES])
    chats.cast_column("images", List(Image())).to_parquet(FOLDER / "chats.parquet")

    # As ChartQA has its answers, and SlideVQA its pages.
    rows = [
        {"query": question, "label": [answer, "Or else."], "page_1": None, "page_2": None}
        | {f"page_{i + 1}": stored(file) if i == 0 else stored(file)["bytes"] for i, file in enumerate(files)}
        for question, files, answer in EXAMPLES
    ]
    features = {"query": Value("string"), "label": List(Value("string")), "page_1": Image(), "page_2": Value("binary")}
    feather.write_feather(Dataset.from_list(rows, Features(features)).data.table, FOLDER / "pages.arrow", "zstd")

    writer = TFRecordWriter(str(FOLDER / "questions.tfrecord"))
    for question, files, answer in EXAMPLES:
        images = {"image": ([stored(file)["bytes"] for file in files], "byte")} if files else {}
        writer.write({"question": (question.encode(), "byte"), "answer": (answer.encode(), "byte")} | images)
    writer.close()


def record(name: str) -> Fields:
    family, template, more = CASES[name]
    keys = keys_of(family, more)
    processor = make_processor(keys)
    processor.chat_template = (FIXTURES / f"templates/{template}.jinja").read_text()
    whole = load(MODELS / name)
    model = getattr(whole, "thinker", whole)
    weights = [weight.requires_grad_() for weight in weights_of(model)]
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.padding_idx = None  # That row has a gradient in Weft, as in MaxText.
    token = processor.tokenizer.convert_tokens_to_ids
    image = {"gemma3": "<image_soft_token>", "gemma4": "<|image|>", "llama4": "<|patch|>"}.get(family, "<|image_pad|>")
    model.config.image_token_id = token(image)
    if template == "qwen":
        model.config.vision_start_token_id = token("<|vision_start|>")
        model.config.audio_token_id = token("<|audio_pad|>")
        model.config.audio_start_token_id = token("<|audio_start|>")

    total, count = torch.zeros(()), 0
    for example in EXAMPLES + HEARD * (family == "qwen3_omni"):
        messages = conversation(*example)
        asked = processor.apply_chat_template(messages[:1], add_generation_prompt=True)
        start = process(processor, keys, asked, example[1])["input_ids"].shape[1]
        inputs = process(processor, keys, processor.apply_chat_template(messages), example[1])
        logits = model(**inputs.to(torch.float32)).logits[0, start - 1 : -1]
        total = total + torch.nn.functional.cross_entropy(logits, inputs["input_ids"][0, start:], reduction="sum")
        count += len(logits)
    (total / count).backward()

    def norm(with_towers: bool) -> float:
        frozen = {id(weight) for path, weight in model.named_parameters() if TOWER.search(path) and not with_towers}
        return float(
            torch.cat([w.grad.flatten() for w in weights if w.grad is not None and id(w) not in frozen]).norm()
        )

    settings = [f"{key}={keys[key]}" for key in PASSED_ON if key in keys]
    results = {"scored": count, "loss": total.item() / count, "norm": norm(True), "frozen_norm": norm(False)}
    return {"template": template, "keys": " ".join(settings), **results}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_conversations("chats.jsonl", EXAMPLES)
    write_conversations("heard.jsonl", HEARD)
    write_tables()
    (FOLDER / "transformers.json").write_text(json.dumps({name: record(name) for name in CASES}, indent=1) + "\n")
