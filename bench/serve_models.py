"""The models that bench/serve.py serves, in each side's files."""

import json
import random
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

SMOL = "hf://HuggingFaceTB/SmolLM2-135M"
# Each of Weft's serve_weight_dtype, and llama.cpp's types of as many bits.
TYPES = {"bfloat16": ["BF16", "F16"], "int8": ["Q8_0"], "int4": ["Q4_0"]}
# Llama 3.2 1B, with SmolLM2's vocabulary.
ONE_BILLION = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "num_attention_heads": 32}
ONE_BILLION |= {"num_key_value_heads": 8, "head_dim": 64}


def run(*command: str | Path | int, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [str(word) for word in command], input=stdin, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(done.args)} failed:\n{done.stderr[-2000:]}")
    return done


def llama_shapes(config: dict[str, int]) -> dict[str, list[int]]:
    width, mlp = config["hidden_size"], config["intermediate_size"]
    kv = config["num_key_value_heads"] * config["head_dim"]
    layer = {"input_layernorm": [width], "post_attention_layernorm": [width], "mlp.down_proj": [width, mlp]}
    layer |= {f"mlp.{name}_proj": [mlp, width] for name in ("gate", "up")}
    layer |= {f"self_attn.{name}_proj": [kv if name in "kv" else width, width] for name in "qkvo"}
    shapes = {f"layers.{i}.{name}": shape for i in range(config["num_hidden_layers"]) for name, shape in layer.items()}
    return {"embed_tokens": [config["vocab_size"], width], "norm": [width], **shapes}


def randomize(folder: Path, sizes: dict[str, int]) -> None:
    """Gives an exported Llama these sizes, and random bfloat16 weights."""
    config = json.loads((folder / "config.json").read_text()) | sizes
    (folder / "config.json").write_text(json.dumps(config))
    draw = random.Random(0)
    pool = b"".join(struct.pack("<f", draw.gauss(0, 0.02))[2:] for _ in range(1 << 20))
    header, end = {}, 0
    for name, shape in llama_shapes(config).items():
        start, end = end, end + 2 * shape[0] * (shape[1] if shape[1:] else 1)
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        while end > 0:
            end -= file.write(pool[2 * draw.randrange(1 << 19) :][:end])


@dataclass(frozen=True)
class Files:
    """Makes each file when it is first asked for, and keeps it in `folder`."""

    folder: Path
    weft: Path
    llama: Path

    def original(self, model: str) -> Path:
        path = self.folder / model
        if not path.exists():
            draft = path.with_name(f"{model}.draft")
            run(self.weft, "export", SMOL, draft)
            if model == "random1b":
                randomize(draft, ONE_BILLION)
            draft.rename(path)
        return path

    def packed(self, model: str, dtype: str) -> Path:
        path = self.folder / f"{model}-{dtype}"
        if not path.exists():
            keys = [f"serve_weight_dtype={dtype}", f"save_quantized_params_path={path}"]
            run(self.weft, "decode", self.original(model), *keys, "max_new_tokens=1")
        return path

    def gguf(self, model: str, kind: str) -> Path:
        """Q4_0 keeps the tied table in Q8_0, as Weft's int4 keeps it in int8, so that both have the same bytes."""
        path = self.folder / f"{model}-{kind}.gguf"
        if not path.exists():
            draft = path.with_name("draft.gguf")
            if kind == "BF16":
                run(self.weft, "export", self.original(model), draft, "--format", "gguf")
            else:
                table = ["--token-embedding-type", "q8_0"] if kind == "Q4_0" else []
                run(self.llama / "llama-quantize", *table, self.gguf(model, "BF16"), draft, kind)
            draft.rename(path)
        return path
