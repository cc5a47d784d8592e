"""Records tests/fixtures/stored_forms from transformers: other ways in which a text model's weights are stored.

python tests/oracles/stored_forms_oracle.py
"""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, FineGrainedFP8Config
from transformers_oracle import DELTA_EXPERTS, EXPERTS, FIXTURES, LENGTH, PLAIN, VOCABULARY, Fields, load

FOLDER = FIXTURES.parent / "stored_forms"
EAGER: Fields = {"attn_implementation": "eager", "experts_implementation": "eager"}
TEXT: Fields = EXPERTS | {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8, "moe_intermediate_size": 8}
SPLIT: Fields = {"rope_parameters": PLAIN | {"mrope_section": [1, 1, 1], "mrope_interleaved": True}}
VISION: Fields = {
    "depth": 1,
    "hidden_size": 4,
    "intermediate_size": 2,
    "num_heads": 1,
    "patch_size": 1,
    "spatial_merge_size": 1,
    "out_hidden_size": 12,
    "num_position_embeddings": 4,
    "deepstack_visual_indexes": [],
}
AUDIO: Fields = {
    "num_mel_bins": 2,
    "encoder_layers": 1,
    "encoder_attention_heads": 1,
    "encoder_ffn_dim": 2,
    "d_model": 4,
    "output_dim": 12,
    "downsample_hidden_size": 1,
}


def perturbed(model: Any) -> Any:
    with torch.no_grad():
        for weight in model.parameters():
            weight.normal_(0, 0.4)
    return model.eval()


def text_model(model_type: str) -> Any:
    return perturbed(AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **TEXT), **EAGER))


def record(name: str, model: Any) -> None:
    inputs = torch.randint(VOCABULARY, (1, LENGTH))
    with torch.no_grad():
        save_file({"inputs": inputs.int(), "logits": model(inputs).logits}, FOLDER / name / "record.safetensors")
    (FOLDER / name / "generation_config.json").unlink(missing_ok=True)


def record_wrapped(model_type: str, architecture: str, fields: Fields) -> None:
    config = AutoConfig.for_model(model_type, **fields)
    model = perturbed(getattr(transformers, architecture)._from_config(config, **EAGER))
    model.save_pretrained(FOLDER / model_type)
    record(model_type, getattr(model, "thinker", model))


def save_as_fp8(folder: Path, block: tuple[int, int]) -> dict[str, torch.Tensor]:
    """Returns the matrices that the file then stands for."""
    model = text_model("qwen3_moe")
    model.config.quantization_config = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": block}
    model.save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    floats = {name: tensor.clone() for name, tensor in tensors.items()}
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        rows, columns = tensors[name].shape
        scales = 0.005 * torch.exp(2 * torch.rand(-(-rows // block[0]), -(-columns // block[1])))
        spread = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:rows, :columns]
        tensors[name] = (tensors[name] / spread).to(torch.float8_e4m3fn)
        tensors[name].view(torch.uint8)[0, :2] = torch.tensor([3, 133])  # Subnormal numbers.
        tensors[f"{name}_scale_inv"] = scales
        floats[name] = tensors[name].float() * spread
    save_file(tensors, folder / "model.safetensors")
    return floats


def record_fp8() -> None:
    save_as_fp8(FOLDER / "fp8", (2, 4))
    dequantize = FineGrainedFP8Config(weight_block_size=(2, 4), dequantize=True)
    record("fp8", load(FOLDER / "fp8", quantization_config=dequantize).float())

    # DeepSeek's matrices end in part of a block, which transformers does not decode on a CPU.
    floats = save_as_fp8(FOLDER / "fp8_ragged", (5, 7))
    config = AutoConfig.for_model("qwen3_moe", **TEXT)
    model = transformers.Qwen3MoeForCausalLM.from_pretrained(None, config=config, state_dict=floats, **EAGER)
    record("fp8_ragged", model.eval())


def record_qwen3_5() -> None:
    torch.manual_seed(0)
    rope = SPLIT["rope_parameters"] | {"mrope_section": [1, 1, 0], "partial_rotary_factor": 0.5}
    sees = {"text_config": DELTA_EXPERTS | {"hidden_size": 12, "rope_parameters": rope}, "vision_config": VISION}
    record_wrapped("qwen3_5", "Qwen3_5ForConditionalGeneration", sees | {"tie_word_embeddings": True})
    record_wrapped("qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", sees)


def main() -> None:
    torch.manual_seed(0)
    fused = text_model("mixtral")
    fused.save_pretrained(FOLDER / "mixtral_fused", save_original_format=False)
    record("mixtral_fused", fused)
    sees = {"text_config": TEXT | SPLIT, "vision_config": VISION}
    record_wrapped("qwen3_vl", "Qwen3VLForConditionalGeneration", sees | {"tie_word_embeddings": True})
    record_wrapped("qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration", sees)
    hears = sees | {"text_config": TEXT | SPLIT | {"num_experts": 5}, "audio_config": AUDIO}
    omni = {"thinker_config": hears, "enable_audio_output": False}
    record_wrapped("qwen3_omni_moe", "Qwen3OmniMoeForConditionalGeneration", omni)
    record_fp8()
    record_qwen3_5()


if __name__ == "__main__":
    main()
