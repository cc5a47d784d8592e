"""Records tests/fixtures/transformers from transformers, in float32 on a CPU, or checks Weft's exports against it.

python tests/oracles/transformers_oracle.py families [NAME...]  # a tiny random model of each family, or of those
python tests/oracles/transformers_oracle.py mxfp4               # gpt-oss with its experts as they are published
python tests/oracles/transformers_oracle.py greedy              # two real models' tokens; this needs the hub
WEFT_KEEP_EXPORTS=DIR build/bin/pretrained_test && python tests/oracles/transformers_oracle.py exports DIR
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, Mxfp4Config

Fields = dict[str, Any]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "transformers"
LENGTH = 23
VOCABULARY = 37
TOKENS: Fields = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": [2, 5], "pad_token_id": None}

# Sizes differ from each other, so that a transposed or misplaced tensor shows.
TINY: Fields = TOKENS | {
    "hidden_size": 20,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 6,
    "intermediate_size": 14,
    "num_hidden_layers": 2,
    "rms_norm_eps": 1e-2,
    "max_position_embeddings": 64,
}
DEEP: Fields = TINY | {"hidden_size": 10, "num_attention_heads": 2, "intermediate_size": 7, "sliding_window": 5}
GEMMA: Fields = DEEP | {"num_key_value_heads": 1, "query_pre_attn_scalar": 11, "final_logit_softcapping": 3.0}
EXPERTS: Fields = TINY | {"num_local_experts": 5, "num_experts_per_tok": 2}

# In each, some pairs are scaled wholly, some in part and some not at all.
PLAIN: Fields = {"rope_type": "default", "rope_theta": 50.0}
LINEAR: Fields = {"rope_type": "linear", "rope_theta": 300.0, "factor": 3.0}
LLAMA3: Fields = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 4.0,
    "low_freq_factor": 0.5,
    "high_freq_factor": 2.0,
    "original_max_position_embeddings": 24,
}
YARN: Fields = {
    "rope_type": "yarn",
    "rope_theta": 100.0,
    "factor": 4.0,
    "beta_fast": 2.0,
    "beta_slow": 0.5,
    "original_max_position_embeddings": 16,
}
BY_KIND = ("full_attention", "sliding_attention")

PROPORTIONAL: Fields = {"rope_type": "proportional", "rope_theta": 30.0, "partial_rotary_factor": 0.4}
GEMMA4: Fields = DEEP | {
    "rms_norm_eps": 0.3,  # With a small one, so deep a model with unscaled scores magnifies rounding past 1e-4.
    "global_head_dim": 10,
    "final_logit_softcapping": 3.0,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": VOCABULARY,
    "rope_parameters": dict(zip(BY_KIND, (PROPORTIONAL, PLAIN), strict=True)),
}
GEMMA4_CYCLE = ["sliding_attention", "sliding_attention", "full_attention"]
LATENT: Fields = TOKENS | {
    "hidden_size": 12,
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "intermediate_size": 11,
    "num_hidden_layers": 3,
    "first_k_dense_replace": 1,
    "rms_norm_eps": 1e-2,
    "max_position_embeddings": 64,
    "q_lora_rank": 9,
    "kv_lora_rank": 8,
    "qk_nope_head_dim": 2,
    "qk_rope_head_dim": 6,
    "v_head_dim": 5,
    "n_routed_experts": 6,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 3,
    "n_group": 3,
    "topk_group": 2,
    "routed_scaling_factor": 1.5,
    "rope_parameters": YARN | {"mscale": 0.7, "mscale_all_dim": 0.7},
}
# With so many indexer heads no rating is zero, and so none ties: torch breaks ties at will.
INDEXER: Fields = {"index_n_heads": 16, "index_head_dim": 8}
COMPRESSED: Fields = TOKENS | {
    "hidden_size": 10,
    "num_attention_heads": 4,
    "head_dim": 8,
    "qk_rope_head_dim": 6,
    "q_lora_rank": 5,
    "o_groups": 2,
    "o_lora_rank": 3,
    "num_hidden_layers": 6,
    "compress_ratios": [0, 4, 128, 4, 128, 4],
    "compress_rate_hca": 6,
    "num_hash_layers": 2,
    "sliding_window": 5,
    "index_topk": 2,
    "n_routed_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 7,
    "swiglu_limit": 0.8,
    "hc_mult": 3,
    "hc_sinkhorn_iters": 4,
    "rms_norm_eps": 0.3,  # With less, six layers amplify rounding past the tolerance.
    "max_position_embeddings": 64,
    "rope_theta": 50.0,
    "compress_rope_theta": 100.0,
    "rope_parameters": dict(YARN),
}

DELTA: Fields = DEEP | {
    "num_key_value_heads": 1,
    "head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 5,
    "linear_value_head_dim": 3,
    "full_attention_interval": 2,
    "max_position_embeddings": 200,
    "rope_parameters": PLAIN | {"partial_rotary_factor": 0.5},
}
del DELTA["sliding_window"]
DELTA_EXPERTS: Fields = DELTA | {
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 3,
    "shared_expert_intermediate_size": 6,
}

CASES: dict[str, Fields] = {
    "deepseek_v2": LATENT | {"q_lora_rank": None, "topk_method": "group_limited_greedy"},
    "deepseek_v3": LATENT | {"rope_interleave": False, "rope_parameters": YARN},
    "deepseek_v32": LATENT | INDEXER | {"index_topk": 6},
    "deepseek_v4": COMPRESSED | INDEXER,
    "llama": TINY | {"attention_bias": True, "mlp_bias": True, "rope_parameters": LLAMA3},
    "mistral": TINY | {"sliding_window": 5, "hidden_act": "relu", "rope_parameters": LINEAR},
    "qwen2": TINY | {"tie_word_embeddings": True, "rope_parameters": YARN | {"truncate": False}},
    "qwen3": TINY | {"attention_bias": True, "head_dim": 12, "num_key_value_heads": 1, "rope_parameters": YARN},
    "mixtral": EXPERTS | {"sliding_window": 5, "intermediate_size": 7},
    "qwen3_moe": EXPERTS | {"moe_intermediate_size": 7, "norm_topk_prob": False, "attention_bias": True},
    "qwen3_next": DELTA_EXPERTS | {"num_hidden_layers": 5, "norm_topk_prob": False},
    "qwen3_5_text": DELTA | {"num_hidden_layers": 3, "full_attention_interval": 3, "linear_conv_kernel_dim": 3},
    "qwen3_5_moe_text": DELTA_EXPERTS | {"attention_bias": True, "tie_word_embeddings": True},
    "gemma": TINY | {"attention_bias": True, "hidden_act": "gelu", "rope_parameters": PLAIN},
    "gemma2": GEMMA | {"num_hidden_layers": 4, "attn_logit_softcapping": 1.5, "attention_bias": True},
    "gemma3_text": GEMMA
    | {"num_hidden_layers": 13, "rope_parameters": dict(zip(BY_KIND, (LINEAR, PLAIN), strict=True))},
    "olmo3": DEEP | {"num_hidden_layers": 8, "rope_parameters": dict(zip(BY_KIND, (YARN, PLAIN), strict=True))},
    "gpt_oss": DEEP
    | {"num_key_value_heads": 1, "num_hidden_layers": 5}
    | {"num_local_experts": 3, "num_experts_per_tok": 2, "rope_parameters": YARN | {"truncate": False}},
    "llama4_text": TINY
    | {"hidden_size": 10, "intermediate_size": 7, "intermediate_size_mlp": 9, "num_hidden_layers": 5}
    | {"num_local_experts": 3, "num_experts_per_tok": 2, "interleave_moe_layer_step": 2, "attention_chunk_size": 6}
    | {"floor_scale": 4, "attn_scale": 0.3, "rope_parameters": LLAMA3},
    "gemma4_text": GEMMA4 | {"num_hidden_layers": 6, "attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "gemma4_text_experts": GEMMA4
    | {"num_hidden_layers": 4, "layer_types": GEMMA4_CYCLE[1:] * 2, "enable_moe_block": True}
    | {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 3},
    "gemma4_text_small": GEMMA4
    | {"num_hidden_layers": 12, "layer_types": GEMMA4_CYCLE * 4, "num_key_value_heads": 1}
    | {"hidden_size_per_layer_input": 3, "num_kv_shared_layers": 6, "use_double_wide_mlp": True},
    "gpt2": TOKENS
    | {"n_embd": 18, "n_head": 3, "n_layer": 2, "n_inner": 26, "n_positions": 30, "layer_norm_epsilon": 1e-2},
}
STORED_AS = {
    "mistral": torch.float16,
    "gemma3_text": torch.bfloat16,
    "olmo3": torch.bfloat16,
    "gemma4_text": torch.bfloat16,
}
LENGTHS = {"qwen3_5_text": 140}  # Several chunks.
REAL_MODELS = {"openai-community/gpt2": "The loom was", "HuggingFaceTB/SmolLM2-135M-Instruct": "Gravity is"}


def load(source: Path | str, **options: Any) -> Any:
    # Only eager attention applies a soft cap.
    model, report = AutoModelForCausalLM.from_pretrained(
        source,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
        **options,
    )
    assert not report["missing_keys"], report
    assert not report["unexpected_keys"], report
    return model.eval()


def gradients_as_saved(model: Any) -> dict[str, torch.Tensor]:
    """They take the weights' place, since the files' names and shapes are not always those in memory."""
    for weight in weights_of(model):
        weight.data = torch.zeros_like(weight) if weight.grad is None else weight.grad
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        saved = load_file(f"{folder}/model.safetensors")
        return {"lm_head.weight" if name == "head.weight" else name: x.float().clone() for name, x in saved.items()}


def weights_of(model: Any) -> list[torch.Tensor]:
    """Gemma 4's layer_scalar is a buffer in transformers, and a weight in MaxText."""
    return [*model.parameters(), *(buffer for name, buffer in model.named_buffers() if "layer_scalar" in name)]


def store_as_mxfp4(file: Path) -> None:
    """Puts random codes and scales in the place of the experts' matrices."""
    tensors = load_file(file)
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, inputs, outputs = tensors.pop(name).shape
        tensors[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(122, 127, (experts, outputs, inputs // 32), dtype=torch.uint8)
    save_file(tensors, file)


def record_mxfp4() -> None:
    torch.manual_seed(0)
    folder = FIXTURES / "gpt_oss_mxfp4"
    fields = CASES["gpt_oss"] | {
        "hidden_size": 64,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "initializer_range": 0.02,
    }
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt_oss", **fields))
    model.config.quantization_config = {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(0.25 * torch.randn_like(weight))
    model.to(torch.bfloat16).save_pretrained(folder)
    store_as_mxfp4(folder / "model.safetensors")
    inputs = torch.randint(VOCABULARY, (1, LENGTH))
    with torch.no_grad():
        logits = load(folder, quantization_config=Mxfp4Config(dequantize=True)).float()(inputs).logits
    save_file({"inputs": inputs.int(), "logits": logits}, folder / "record.safetensors")


def record_family(name: str, fields: Fields) -> None:
    torch.manual_seed(0)
    folder = FIXTURES / name
    model_type = name.removesuffix("_experts").removesuffix("_small")
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **fields))
    with torch.no_grad():
        for weight in weights_of(model):
            weight.add_(0.25 * torch.randn_like(weight))
        for path, buffer in model.named_buffers():
            if path.endswith("e_score_correction_bias"):
                buffer.add_(0.25 * torch.randn_like(buffer))
            elif path.endswith("tid2eid"):
                buffer.copy_(torch.rand(VOCABULARY, fields["n_routed_experts"]).topk(buffer.shape[1]).indices)
        for path, weight in model.named_parameters():
            if path.endswith("A_log"):  # At its first values a state lasts hardly a token.
                weight.sub_(5)
            elif path.endswith("gate_up_proj_bias"):  # So that gpt-oss's branches reach their limit.
                weight.mul_(20)
    model.to(STORED_AS.get(model_type, torch.float32)).save_pretrained(folder)

    model = load(folder)
    for weight in weights_of(model):
        weight.requires_grad_()
    tokens = torch.randint(VOCABULARY, (1, LENGTHS.get(name, LENGTH) + 1))
    inputs, targets = tokens[:, :-1], tokens[:, 1:]
    logits = model(inputs).logits
    torch.nn.functional.cross_entropy(logits[0], targets[0], reduction="sum").backward()
    record = {f"grads/{name}": gradient for name, gradient in gradients_as_saved(model).items()}
    record |= {"inputs": inputs.int(), "targets": targets.int(), "logits": logits.detach()}
    save_file(record, folder / "record.safetensors")


def record_greedy(name: str, prompt: str) -> Fields:
    model = load(name)
    ids = AutoTokenizer.from_pretrained(name)(prompt).input_ids
    output = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=100, eos_token_id=None)
    return {"model": f"hf://{name}", "prompt": prompt, "ids": ids, "continuation": output[0, len(ids) :].tolist()}


def check_export(folder: Path) -> None:
    record = load_file(folder / "record.safetensors")
    with torch.no_grad():
        logits = load(folder)(record["inputs"].long()).logits
    error = float((logits - record["logits"]).norm() / logits.norm())
    print(f"{folder.name}: the logits' relative error is {error:.1e}")
    assert error < 1e-4


def main() -> None:
    match sys.argv[1:]:
        case ["families", *names]:
            for model_type in names or CASES:
                record_family(model_type, CASES[model_type])
        case ["mxfp4"]:
            record_mxfp4()
        case ["greedy"]:
            records = ",\n".join(json.dumps(record_greedy(name, prompt)) for name, prompt in REAL_MODELS.items())
            (FIXTURES / "greedy.json").write_text(f"[\n{records}\n]\n")
        case ["exports", parent]:
            for folder in sorted(Path(parent).iterdir()):
                check_export(folder)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
