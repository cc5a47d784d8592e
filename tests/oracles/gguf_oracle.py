"""Runs Weft's GGUF exports in llama.cpp, and compares with transformers and with Weft.

    python tests/oracles/gguf_oracle.py LLAMA_CPP_BIN              the tiny models of tests/pretrained/gguf_test.cc
    python tests/oracles/gguf_oracle.py LLAMA_CPP_BIN MODEL ...    runs or Hugging Face models

A tiny model must give the ids of `tokenizers`, and transformers' logits on its other export. A quantized one must have
the bytes that the `gguf` package makes. Their digests are then recorded. A named model must give Weft's greedy text.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "bin"
EXACT = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", "2"]  # llama.cpp's cache is float16 otherwise.
PROMPT = "The weaver's loom isn't idle in 1851, and the warp"
TEXT = (
    "The weaver's loom isn't idle; she'll say THEY'RE done.  two spaces,   three,\ttab \n\n  \nlines\r\n"
    "In 1851 it cost 1234567.89 or ½ of ٣٤٥.\ndef weave(warp):\n                    return [w**2 for w in warp]\n"
    "café 织布机在响。ткань, नमस्ते 🧵<|endoftext|> one<s>two </s> <|eot_id|>aaaaaaa ======= <label> end  "
)


def run(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, (command, done.stdout[-2000:], done.stderr[-1000:])
    return done.stdout.decode(errors="replace")


def their_ids(llama: Path, file: Path, text: str) -> list[int]:
    return json.loads(run(llama / "llama-tokenize", "-m", file, "-p", text, "--ids", "--no-escape", "--log-disable"))


def check_blocks(file: Path, plain: Path) -> None:
    import gguf

    for ours, source in zip(gguf.GGUFReader(file).tensors, gguf.GGUFReader(plain).tensors, strict=True):
        assert np.array_equal(ours.data, gguf.quantize(np.array(source.data), ours.tensor_type)), ours.name


def check_tiny(llama: Path, folder: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    file = folder / "model.gguf"
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert their_ids(llama, file, TEXT) == tokenizer.encode(TEXT).ids, folder.name
    run(llama / "llama-debug", "-m", file, "-p", PROMPT, "--save-logits", "--logits-output-dir", folder, *EXACT)
    theirs = np.fromfile(folder / "llamacpp-model.bin", np.float32)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    expected = model(torch.tensor([tokenizer.encode(PROMPT).ids])).logits[0, -1].detach().numpy()
    error = np.abs(theirs - expected).max() / np.abs(expected).max()
    print(f"{folder.name}: the same ids, and logits within {error:.1e} of the largest")
    # llama.cpp rounds the inputs of a product to the weights' type, and looks GELU up in a float16 table.
    limit = {"float16": 5e-3, "bfloat16": 5e-2, "int8": 0.1, "int4": 0.5}.get(folder.name.split("_")[-1])
    assert error < (limit or (5e-3 if folder.name.startswith("g") else 2e-5)), folder.name
    if "_int" in folder.name:
        run(BUILD / "weft", "export", folder, folder / "plain.gguf", "--format", "gguf")
        check_blocks(file, folder / "plain.gguf")


def check_named(llama: Path, model: str, file: Path) -> None:
    run(BUILD / "weft", "export", model, file, "--format", "gguf", "weight_dtype=float32")
    for prompt in (PROMPT, "Gravity is", "def fibonacci(n):"):
        ours = run(BUILD / "weft", "decode", model, f"prompt={prompt}", "max_new_tokens=64", "dtype=float32")
        theirs = run(
            llama / "llama-completion", "-m", file, "-p", prompt, "-n", 64, "--temp", 0, "-no-cnv", "-c", 256, *EXACT
        )
        assert ours.strip() == theirs.replace("[end of text]", "").strip(), (ours, theirs)
    print(f"{model}: the same greedy text")


def main() -> None:
    llama = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        for number, model in enumerate(sys.argv[2:]):
            check_named(llama, model, Path(scratch) / f"{number}.gguf")
        if sys.argv[2:]:
            return
        os.environ["WEFT_KEEP_EXPORTS"] = scratch
        run(BUILD / "pretrained_test", "--gtest_filter=Gguf.Writes*")
        digests = {}
        for folder in sorted(Path(scratch).iterdir()):
            check_tiny(llama, folder)
            digests[folder.name] = hashlib.sha256((folder / "model.gguf").read_bytes()).hexdigest()
    (ROOT / "tests" / "fixtures" / "gguf.json").write_text(json.dumps(digests, indent=0) + "\n")


if __name__ == "__main__":
    main()
