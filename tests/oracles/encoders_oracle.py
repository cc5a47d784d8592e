"""Records transformers' small random models that see and hear: encoder outputs, logits and gradients.

python tests/oracles/encoders_oracle.py record [CASE...]
WEFT_KEEP_EXPORTS=DIR build/bin/pretrained_test --gtest_filter='*Encoders*'
python tests/oracles/encoders_oracle.py DIR
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoConfig
from transformers_oracle import CASES as TEXT
from transformers_oracle import FIXTURES, GEMMA4_CYCLE, PLAIN, Fields, gradients_as_saved, weights_of

FOLDER = FIXTURES.parent / "multimodal"
EAGER: Fields = {"attn_implementation": "eager", "experts_implementation": "eager"}
VOCABULARY = 320  # That of the tokenizer in fixtures/media.
LOGITS = 24  # Of a token's, so many are recorded.
IMAGE, VIDEO, AUDIO, START, END, AUDIO_START = range(310, 316)
PATCH = 2
WIDTH = 12

SIZES: Fields = {"vocab_size": VOCABULARY, "hidden_size": WIDTH, "max_position_embeddings": 2048}
TOWER: Fields = {"hidden_size": 16, "intermediate_size": 7, "patch_size": PATCH}
VIT: Fields = TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2}
GEMMA4: Fields = VIT | {
    "num_key_value_heads": 2,
    "head_dim": 8,
    "pooling_kernel_size": 2,
    "position_embedding_size": 560,
    "hidden_size": 16,
}
QWEN: Fields = TOWER | {
    "depth": 4,
    "hidden_size": 8,
    "num_heads": 1,
    "out_hidden_size": WIDTH,
    "num_position_embeddings": 9,
    "deepstack_visual_indexes": [0, 2],
}
SOUND: Fields = {
    "num_mel_bins": 10,
    "encoder_layers": 2,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 5,
    "d_model": 6,
    "output_dim": WIDTH,
    "downsample_hidden_size": 3,
    "n_window_infer": 200,
}
MROPE: Fields = {"head_dim": 16, "num_attention_heads": 2, "num_hidden_layers": 3} | {
    "rope_parameters": PLAIN | {"mrope_section": [4, 3, 1], "mrope_interleaved": True}
}
PARTIAL_MROPE: Fields = {
    "head_dim": 16,
    "rope_parameters": PLAIN | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5},
}
IDS: Fields = {"image_token_id": IMAGE, "video_token_id": VIDEO}
QWEN_IDS: Fields = IDS | {"vision_start_token_id": START}
GEMMA4_TEXT: Fields = SIZES | {"pad_token_id": 0, "vocab_size_per_layer_input": VOCABULARY}
EXPERTS: Fields = TEXT["qwen3_moe"] | SIZES | MROPE | {"norm_topk_prob": True, "num_experts": 5}

CASES: dict[str, Fields] = {
    "gemma3": {
        "text_config": TEXT["gemma3_text"] | SIZES | {"final_logit_softcapping": None},
        "vision_config": VIT | {"image_size": 12, "vision_use_head": False},
        "mm_tokens_per_image": 9,
        "image_token_index": IMAGE,
    },
    "gemma4": IDS
    | {
        "text_config": TEXT["gemma4_text"]
        | GEMMA4_TEXT
        | {"use_bidirectional_attention": "vision", "num_hidden_layers": 3, "layer_types": GEMMA4_CYCLE},
        "vision_config": GEMMA4 | {"standardize": True},
    },
    "gemma4_small": IDS
    | {
        "text_config": TEXT["gemma4_text_small"] | GEMMA4_TEXT,
        "vision_config": GEMMA4 | {"use_clipped_linears": True},
    },
    "llama4": {
        "text_config": TEXT["llama4_text"] | SIZES,
        "vision_config": VIT
        | {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 32, "image_size": 8}
        | dict.fromkeys(("projector_input_dim", "projector_output_dim", "vision_output_dim"), 10),
        "image_token_index": IMAGE,
    },
    "qwen3_vl": QWEN_IDS | {"text_config": TEXT["qwen3"] | SIZES | MROPE, "vision_config": QWEN},
    "qwen3_vl_moe": QWEN_IDS | {"text_config": EXPERTS, "vision_config": QWEN | {"deepstack_visual_indexes": [3]}},
    "qwen3_5": QWEN_IDS | {"text_config": TEXT["qwen3_5_text"] | SIZES | PARTIAL_MROPE, "vision_config": QWEN},
    "qwen3_omni_moe": {
        "enable_audio_output": False,
        "thinker_config": QWEN_IDS
        | {"audio_token_id": AUDIO, "audio_start_token_id": AUDIO_START, "position_id_per_seconds": 13}
        | {"text_config": EXPERTS, "vision_config": QWEN, "audio_config": SOUND},
    },
}


@dataclass
class Prompt:
    """One sequence, both as transformers takes it and in the layout of config/media_shapes.h."""

    ids: list[int] = field(default_factory=list)
    marks: list[list[int]] = field(default_factory=list)
    arguments: Fields = field(default_factory=dict)
    values: list[torch.Tensor] = field(default_factory=list)
    places: list[list[int]] = field(default_factory=list)
    sound: dict[str, torch.Tensor] = field(default_factory=dict)

    def text(self, count: int, *last: int) -> None:
        self.ids += [*torch.randint(6, 256, (count,)).tolist(), *last]
        self.marks += [[0, 0, 0]] * (count + len(last))

    def group(self, token: int, patches: torch.Tensor, ahead: bool = False) -> torch.Tensor:
        """Adds patches [rows, columns, features], four to a token, and returns them in that order."""
        rows, columns = patches.shape[:2]
        order = sorted(((y, x) for y in range(rows) for x in range(columns)), key=lambda p: (p[0] // 2, p[1] // 2))
        first, count = len(self.places) // 4, len(order) // 4
        self.ids += [token] * count
        self.marks += [[1, first + i, count - 1 - i if ahead else 0] for i in range(count)]
        self.places += [[len(self.values) + 1, y, x, rows, columns] for y, x in order]
        self.values.append(torch.stack([patches[place] for place in order]))
        return self.values[-1]


def squares(prompt: Prompt, side: int, ahead: bool) -> None:
    pixels = torch.randn(2, 3, side, side)
    for image in pixels:
        prompt.group(
            IMAGE, image.unfold(1, PATCH, PATCH).unfold(2, PATCH, PATCH).permute(1, 2, 0, 3, 4).flatten(2), ahead
        )
        prompt.text(2)
    prompt.arguments["pixel_values"] = pixels


def rectangles(prompt: Prompt, ahead: bool) -> None:
    pixels, places = torch.zeros(2, 32, 3 * PATCH * PATCH), torch.full((2, 32, 2), -1)
    for i, (rows, columns) in enumerate(((4, 8), (6, 2))):
        pixels[i, : rows * columns] = torch.rand(rows * columns, pixels.shape[2])
        places[i, : rows * columns] = torch.tensor([[x, y] for y in range(rows) for x in range(columns)])
        prompt.group(IMAGE, pixels[i, : rows * columns].view(rows, columns, -1), ahead)
        prompt.text(2)
    prompt.arguments |= {"pixel_values": pixels, "image_position_ids": places}


def images_and_video(prompt: Prompt, omni: bool) -> None:
    def group(token: int, rows: int, columns: int, framed: bool = True) -> torch.Tensor:
        prompt.text(int(framed), *[START] * framed)
        patches = prompt.group(token, torch.randn(rows, columns, 3 * 2 * PATCH * PATCH))
        prompt.text(0, *[END] * framed)
        return patches

    prompt.arguments["pixel_values"] = torch.cat([group(IMAGE, 4, 6), group(IMAGE, 8, 2)])
    prompt.text(1, *[START] * omni)
    prompt.arguments["pixel_values_videos"] = torch.cat([group(VIDEO, 2, 4, not omni) for _ in range(3)])
    prompt.text(0, *[END] * omni)
    prompt.arguments |= {
        "image_grid_thw": torch.tensor([[1, 4, 6], [1, 8, 2]]),
        "video_grid_thw": torch.tensor([[3, 2, 4]]),
    }


def chunks(spectrogram: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(spectrogram, (0, -spectrogram.shape[1] % 100)).T.reshape(
        1, -1, 100 * len(spectrogram)
    )


def sound(prompt: Prompt) -> None:
    spectrogram = torch.randn(SOUND["num_mel_bins"], 230)
    prompt.text(1, AUDIO_START)
    prompt.ids += [AUDIO] * 30
    prompt.marks += [[2, slot, 0] for slot in range(30)]
    places = [[1, 0, 0, 13, 100], [1, 0, 0, 13, 100], [2, 0, 0, 4, 100]]
    prompt.sound = {"audio_values": chunks(spectrogram), "audio_places": torch.tensor([places]).int()}
    prompt.arguments |= {
        "input_features": spectrogram[None],
        "feature_attention_mask": torch.ones(1, 230, dtype=torch.long),
        "video_second_per_grid": torch.tensor([0.3]),
        "use_audio_in_video": False,
    }


def prompt_for(name: str) -> Prompt:
    torch.manual_seed(1)
    prompt = Prompt()
    prompt.text(3)
    if name in ("gemma3", "llama4"):
        squares(prompt, CASES[name]["vision_config"]["image_size"], ahead=name == "gemma3")
    elif name.startswith("gemma4"):
        rectangles(prompt, ahead=name == "gemma4")
    else:
        images_and_video(prompt, omni="omni" in name)
    if "omni" in name:
        sound(prompt)
    prompt.text(5)
    ids = torch.tensor([prompt.ids])
    prompt.arguments |= {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    if name != "llama4" and "omni" not in name:
        kinds = "token_type_ids" if name == "gemma3" else "mm_token_type_ids"
        prompt.arguments[kinds] = (ids == IMAGE) + 2 * (ids == VIDEO)
    return prompt


def load(folder: Path) -> Any:
    architecture = getattr(transformers, AutoConfig.from_pretrained(folder).architectures[0])
    model, report = architecture.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **EAGER)
    assert not report["missing_keys"], report
    assert not report["unexpected_keys"], report
    return model.eval()


def save_random(name: str) -> None:
    torch.manual_seed(0)
    config = AutoConfig.for_model(name.removesuffix("_small"), **CASES[name])
    architecture = type(config).__name__.replace("Config", "ForConditionalGeneration")
    model = getattr(transformers, architecture)._from_config(config)
    with torch.no_grad():
        for path, weight in model.named_parameters():
            is_scale = weight.dim() == 1 and bool((weight == 1).all())
            weight.normal_(-3 if path.endswith("A_log") else float(is_scale), 0.25)
        for path, buffer in model.named_buffers():
            if path.endswith(("_min", "_max", "std_bias", "std_scale")):
                buffer.uniform_(1, 2).mul_(-1 if path.endswith("_min") else 1)
    model.save_pretrained(FOLDER / name)
    (FOLDER / name / "generation_config.json").unlink(missing_ok=True)


def what_the_text_model_got(given: Fields, marks: torch.Tensor) -> dict[str, torch.Tensor]:
    length = len(marks)
    deep = given.get("deepstack_visual_embeds") or []
    features = torch.zeros(length, 1 + len(deep), WIDTH)
    features[marks[:, 0] > 0, 0] = given["inputs_embeds"][0, marks[:, 0] > 0]
    for depth, vectors in enumerate(deep):
        features[marks[:, 0] == 1, 1 + depth] = vectors
    positions = given.get("position_ids")
    has_axes = positions is not None and positions.dim() == 3
    shifts = positions[-3:, 0].T - torch.arange(length)[:, None] if has_axes else torch.zeros(length, 3)
    return {"features": features[None].detach(), "marks": torch.cat([marks, shifts], 1).float()[None]}


def record(name: str) -> None:
    save_random(name)
    whole = load(FOLDER / name)
    model = getattr(whole, "thinker", whole)
    for weight in weights_of(model):
        weight.requires_grad_()
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.padding_idx = None  # Weft holds no row of a table still.
    given: Fields = {}
    text = getattr(model, "language_model", None) or getattr(model.model, "language_model", model.model)
    text.register_forward_pre_hook(lambda _module, _args, keywords: given.update(keywords), with_kwargs=True)

    prompt = prompt_for(name)
    logits = model(**prompt.arguments).logits
    targets = torch.randint(VOCABULARY, logits.shape[:2])
    torch.nn.functional.cross_entropy(logits[0], targets[0], reduction="sum").backward()
    arrays = what_the_text_model_got(given, torch.tensor(prompt.marks)) | prompt.sound
    arrays |= {"vision_values": torch.cat(prompt.values)[None], "vision_places": torch.tensor([prompt.places]).int()}
    arrays |= {"inputs": torch.tensor([prompt.ids]).int(), "targets": targets.int()}
    arrays["logits"] = logits[..., :LOGITS].detach()
    if prompt.sound:
        short = torch.randn(SOUND["num_mel_bins"], 25)
        arrays["short_slots"] = model.audio_tower(short, feature_lens=torch.tensor([25])).last_hidden_state.detach()
        arrays |= {"short_values": chunks(short), "short_places": torch.tensor([[[1, 0, 0, 4, 25]]]).int()}
    arrays |= {f"grads/{path}": gradient for path, gradient in gradients_as_saved(whole).items()}
    save_file({path: array.contiguous() for path, array in arrays.items()}, FOLDER / name / "record.safetensors")


def check_export(folder: Path) -> None:
    whole = load(folder)
    model = getattr(whole, "thinker", whole)
    ours = CASES[folder.name].get("thinker_config", CASES[folder.name])
    model.config.update({key: value for key, value in ours.items() if "_token_" in key})  # It had no tokenizer.
    with torch.no_grad():
        logits = model(**prompt_for(folder.name).arguments).logits[..., :LOGITS]
    error = float((logits - load_file(FOLDER / folder.name / "record.safetensors")["logits"]).norm() / logits.norm())
    print(f"{folder.name}: the logits' relative error is {error:.1e}")
    assert error < 1e-5


def main() -> None:
    match sys.argv[1:]:
        case ["record", *names]:
            for name in names or CASES:
                record(name)
        case [parent]:
            for name in CASES:
                check_export(Path(parent) / name)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
