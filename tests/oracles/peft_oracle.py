"""Records tests/fixtures/peft from PEFT, bitsandbytes and Qwix, in float32 on a CPU, or checks Weft's adapters in PEFT.

python tests/oracles/peft_oracle.py adapters
python tests/oracles/peft_oracle.py integers    # this needs Qwix, and not torch
WEFT_KEEP_EXPORTS=DIR build/bin/lora_test && python tests/oracles/peft_oracle.py exports DIR
"""

import sys
from pathlib import Path
from typing import Any

Fields = dict[str, Any]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
VOCABULARY = 37

# By their folders: the base model's folder, and the adapter's config.
CASES: dict[str, tuple[str, Fields]] = {
    "llama": ("transformers/llama", {"r": 3, "lora_alpha": 5, "target_modules": "all-linear"}),
    "some_layers": (
        "transformers/llama",
        {
            "r": 2,
            "lora_alpha": 3,
            "use_rslora": True,
            "target_modules": ["q_proj", "v_proj", "down_proj"],
            "layers_to_transform": [1],
            "rank_pattern": {"v_proj": 4},
            "alpha_pattern": {"mlp.down_proj": 7},
        },
    ),
    "gpt2": ("transformers/gpt2", {"r": 2, "target_modules": ["c_attn", "c_fc"], "fan_in_fan_out": True}),
    "nf4": ("peft/nf4/base", {"r": 2, "lora_alpha": 4, "target_modules": ["q_proj", "o_proj", "down_proj"]}),
}


def load(source: Path | str, **options: Any) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    return AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, **eager, **options)


def make_wide_base(folder: Path) -> None:
    """Its inputs are whole blocks of 64, which bitsandbytes would otherwise run on from row to row."""
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 1}
    config = LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=1, initializer_range=0.15, max_position_embeddings=64, **sizes
    )
    AutoModelForCausalLM.from_config(config).to(torch.bfloat16).save_pretrained(folder)


def record_adapter(name: str, base: str, fields: Fields) -> None:
    import torch
    from peft import LoraConfig, get_peft_model
    from safetensors.torch import save_file
    from transformers import BitsAndBytesConfig

    torch.manual_seed(0)
    folder = FIXTURES / "peft" / name
    options: Fields = {}
    if name == "nf4":
        make_wide_base(FIXTURES / base)
        coding = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": torch.float32}
        options = {"quantization_config": BitsAndBytesConfig(load_in_4bit=True, **coding), "device_map": "cpu"}
    model = get_peft_model(load(FIXTURES / base, **options), LoraConfig(task_type="CAUSAL_LM", **fields)).eval()
    model.peft_config["default"].base_model_name_or_path = f"tests/fixtures/{base}"
    trained = {key: weight for key, weight in model.named_parameters() if weight.requires_grad}
    with torch.no_grad():
        for weight in trained.values():
            weight.add_(0.1 * torch.randn_like(weight))
    model.save_pretrained(folder)
    (folder / "README.md").unlink()

    tokens = torch.randint(VOCABULARY, (1, 14))
    inputs, targets = tokens[:, :-1], tokens[:, 1:]
    logits = model(inputs).logits
    loss = torch.nn.functional.cross_entropy(logits[0], targets[0])
    loss.backward()
    record = {"inputs": inputs.int(), "targets": targets.int(), "logits": logits.detach(), "loss": loss.detach()[None]}
    save_file(record, folder / "record.safetensors")
    if name in ("llama", "nf4"):
        gradients = {key.replace(".default", ""): weight.grad for key, weight in trained.items()}
        save_file(gradients, folder / "gradients.safetensors")


def record_integers() -> None:
    import numpy as np
    from qwix._src.core import qarray
    from safetensors.numpy import save_file

    record = {"matrix": np.random.default_rng(0).normal(size=(48, 5)).astype(np.float32)}
    record["matrix"][16:32, 2] = 0
    for qtype in ("int8", "int4"):
        how = qarray.HowToQuantize(qtype=qtype, channelwise_axes=[1], tiled_axes={0: 16})
        record[qtype] = np.asarray(qarray.dequantize(qarray.quantize(record["matrix"], how)))
    save_file(record, FIXTURES / "peft" / "integers.safetensors")


def check_export(folder: Path) -> None:
    import torch
    from peft import PeftConfig, PeftModel
    from safetensors.torch import load_file

    record = load_file(folder / "record.safetensors")
    base = load(PeftConfig.from_pretrained(str(folder)).base_model_name_or_path).float().eval()
    with torch.no_grad():
        plain = base(record["inputs"].long()).logits
        logits = PeftModel.from_pretrained(base, folder).eval()(record["inputs"].long()).logits
    error, effect = (float((logits - other).norm() / logits.norm()) for other in (record["logits"], plain))
    print(f"{folder.name}: the logits' relative error is {error:.1e}, and the adapter moves them by {effect:.1e}")
    assert error < 1e-4 < effect / 100


def main() -> None:
    match sys.argv[1:]:
        case ["adapters"]:
            for name, (base, fields) in CASES.items():
                record_adapter(name, base, fields)
        case ["integers"]:
            record_integers()
        case ["exports", parent]:
            for config in sorted(Path(parent).glob("*/adapter_config.json")):
                check_export(config.parent)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
