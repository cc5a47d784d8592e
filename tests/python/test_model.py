import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weft
from support import FIXTURES, read_safetensors

LLAMA = FIXTURES / "transformers/llama"


@pytest.fixture(scope="module")
def model():
    return weft.load(FIXTURES / "post_training/model", dtype="float32", threads=1)


def test_logits_are_those_of_transformers():
    record = read_safetensors(LLAMA / "record.safetensors")
    logits = weft.load(LLAMA, dtype="float32").logits(record["inputs"][0])
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, record["logits"][0], atol=1e-4)


def test_weights_are_the_files_and_outlive_the_model():
    theirs = read_safetensors(LLAMA / "model.safetensors")
    ours = weft.load(LLAMA).weights()
    gc.collect()
    assert sum(weight.size for weight in ours.values()) == sum(weight.size for weight in theirs.values())
    np.testing.assert_array_equal(ours["token_embedder/embedding"], theirs["model.embed_tokens.weight"])
    np.testing.assert_array_equal(
        ours["decoder/layers/mlp/wo/kernel"][1], theirs["model.layers.1.mlp.down_proj.weight"].T
    )


def test_changing_an_array_leaves_the_model_alone(model):
    first = model.logits("It was")
    kept = first.copy()
    for weight in model.weights().values():
        weight[...] = 0
    model.logits("Another")
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(model.logits("It was"), kept)


def test_generation_follows_the_logits(model):
    made = model.generate("It was", max_new_tokens=8)
    prompt = model.encode("It was")
    logits = model.logits(prompt + made.tokens)[len(prompt) - 1 : -1]
    assert (made.tokens, made.finished) == (logits.argmax(1).tolist(), False)
    assert made.log_probs == pytest.approx(logits.max(1) - np.log(np.exp(logits).sum(1)), abs=1e-4)
    assert model.decode(np.array(prompt)).endswith("It was")


def test_batches_streams_and_threads_give_the_same_text(model):
    options = {"max_new_tokens": 12, "temperature": 1, "top_k": 20, "top_p": 0.95}
    prompts = ["It was", "A café", "It was"]
    together = model.generate(prompts, seed=5, **options)
    assert together[0] != together[2]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda i: model.generate(prompts[i], seed=5 + i, **options), range(3))) == together
    pieces = list(model.stream(prompts[0], seed=5, **options))
    assert len(pieces) > 1
    assert "".join(pieces) == together[0]
    assert model.generate([]) == []


def test_a_stop_string_ends_it(model):
    whole = model.generate("It was", max_new_tokens=20, temperature=1)
    stop = next(whole[i : i + 2] for i in range(3, len(whole)) if whole[i : i + 2].isascii())
    cut = model.generate("It was", max_new_tokens=20, temperature=1, stop=stop)
    assert (cut, cut.finished) == (whole[: whole.index(stop)], True)


def test_chat_takes_a_message_or_a_conversation(model):
    messages = [{"role": "user", "content": "Hello"}]
    answer = model.chat("Hello", max_new_tokens=6)
    assert answer == model.chat(messages, max_new_tokens=6) == "".join(model.stream(messages, max_new_tokens=6))
    assert answer.log_probs != model.generate("Hello", max_new_tokens=6).log_probs


def test_an_export_loads_again(model, folder):
    model.export(folder / "copy")
    np.testing.assert_allclose(weft.load("copy", dtype="float32").logits("It was"), model.logits("It was"), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda _: weft.load("absent"), weft.Error, "absent"),
        (lambda _: weft.load(LLAMA, thread=1), weft.UsageError, "threads"),
        (lambda model: model.logits([10**6]), weft.UsageError, "1000000"),
        (lambda model: model.logits([-1]), weft.UsageError, "-1"),
        (lambda model: model.logits([1.5]), TypeError, "float"),
        (lambda model: model.logits([1] * 10**5), weft.UsageError, "max_target_length"),
        (lambda model: model.decode([10**6]), weft.Error, "1000000"),
        (lambda model: model.generate("a", max_tokens=3), TypeError, "max_new_tokens"),
        (lambda model: model.generate("a", temperature=-1), weft.UsageError, "temperature"),
        (lambda model: list(model.stream("a", temperature=-1)), weft.UsageError, "temperature"),
        (lambda model: model.generate([{"role": "user"}]), TypeError, "chat"),
        (lambda model: model.export("x", "onnx"), weft.UsageError, "gguf"),
    ],
)
def test_errors_are_exceptions(model, call, kind, message):
    with pytest.raises(kind, match=message):
        call(model)
