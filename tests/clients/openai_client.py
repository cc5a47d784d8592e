"""Checks `weft serve` with the official client, against transformers, on SmolLM2-135M-Instruct.

It needs the packages openai, prometheus-client, torch and transformers. The client validates the answers' schemas.
"""

import json
from collections.abc import Callable
from typing import Any

import openai
import torch
from prometheus_client.parser import text_string_to_metric_families
from server import Server, serve
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "not-a-secret"
PROMPT = "The capital of France is"
MESSAGES: Any = [{"role": "user", "content": "Name three colours."}]
TOKENS = 12

# This model's own template has no tools, so this one shows it by example what to write.
CALL = '<tool_call>{"name": "weather", "arguments": {"city": "%s"}}</tool_call>'
TOOL_TEMPLATE = (
    "{% if tools %}"
    + "".join(f"Weather in {city}?\n{CALL % city}\n" for city in ("Rome", "Oslo", "Lima"))
    + "{% endif %}{% for m in messages %}{{ m.content }}\n{% endfor %}"
)

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def greedy(prompt: str) -> tuple[list[int], int, torch.Tensor]:
    """All the ids, how many are the prompt's, and the log-probability of each but the first."""
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    with torch.no_grad():
        whole = model.generate(ids, max_new_tokens=TOKENS, do_sample=False)
        log_probs = model(whole).logits[0, :-1].log_softmax(-1)
    return whole[0].tolist(), ids.shape[1], log_probs.gather(1, whole[0, 1:, None])[:, 0]


def check_completions(client: openai.OpenAI) -> None:
    ids, length, log_probs = greedy(PROMPT)
    expected = tokenizer.decode(ids[length:], skip_special_tokens=True)
    ask: Any = {"model": MODEL, "prompt": PROMPT, "max_tokens": TOKENS, "temperature": 0}
    whole = client.completions.create(**ask)
    assert whole.choices[0].text == expected
    assert (whole.usage.prompt_tokens, whole.usage.total_tokens) == (length, len(ids))

    # The client's schema allows no null for a chunk's finish_reason, or for the first token of an echo.
    lenient = openai.OpenAI(base_url=client.base_url, api_key=KEY)
    *chunks, last = lenient.completions.create(**ask, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected and len(chunks) > 2
    assert last.usage.total_tokens == len(ids)
    echo = lenient.completions.create(**ask, echo=True, logprobs=2).choices[0]
    torch.testing.assert_close(torch.tensor(echo.logprobs.token_logprobs[1:]), log_probs, atol=1e-3, rtol=0)
    for token, offset in zip(echo.logprobs.tokens[:-1], echo.logprobs.text_offset, strict=False):
        assert echo.text.startswith(token, offset)

    stopped = client.completions.create(**ask, stop=expected[3:6]).choices[0]
    assert (stopped.text, stopped.finish_reason) == (expected[:3], "stop")
    assert client.completions.create(**ask, logit_bias={str(ids[length]): -100}).choices[0].text != expected
    sampled = [client.completions.create(**ask | {"temperature": 1.5}, n=2, seed=1).choices for _ in range(2)]
    assert sampled[0] == sampled[1] and sampled[0][0].text != sampled[0][1].text
    print(f"completions: {expected!r}")


def check_chat(client: openai.OpenAI) -> None:
    ids, length, log_probs = greedy(tokenizer.apply_chat_template(MESSAGES, tokenize=False, add_generation_prompt=True))
    expected = tokenizer.decode(ids[length:], skip_special_tokens=True)
    ask: Any = {"model": MODEL, "messages": MESSAGES, "max_completion_tokens": TOKENS, "temperature": 0}
    whole = client.chat.completions.create(**ask, logprobs=True, top_logprobs=3)
    assert (whole.choices[0].message.content, whole.usage.prompt_tokens) == (expected, length)
    scores = torch.tensor([token.logprob for token in whole.choices[0].logprobs.content])
    torch.testing.assert_close(scores, log_probs[length - 1 :][: len(scores)], atol=1e-3, rtol=0)
    chunks = list(client.chat.completions.create(**ask, stream=True))
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == expected
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
    again = [*MESSAGES, whole.choices[0].message, {"role": "user", "content": [{"type": "text", "text": "One more."}]}]
    assert client.chat.completions.create(**ask | {"messages": again}).usage.prompt_tokens_details.cached_tokens > 0
    print(f"chat: {expected!r}")


def check_errors(client: openai.OpenAI) -> None:
    def failure(kind: type[openai.APIStatusError], call: Callable[..., Any], **ask: Any) -> openai.APIStatusError:
        try:
            call(**{"model": MODEL} | ask)
        except kind as error:
            return error
        raise AssertionError(f"no {kind.__name__} for {ask}")

    complete, chat, bad = client.completions.create, client.chat.completions.create, openai.BadRequestError
    failure(openai.AuthenticationError, client.with_options(api_key="wrong").completions.create, prompt="a")
    assert failure(openai.NotFoundError, complete, model="gpt-4", prompt="a").code == "model_not_found"
    failure(openai.NotFoundError, client.embeddings.create, input="a")
    assert failure(bad, complete, prompt="a " * 600).code == "context_length_exceeded"
    assert failure(bad, complete, prompt="a", suffix="b", stream=True).param == "suffix"
    assert failure(bad, chat, messages=MESSAGES, response_format={"type": "json_object"}).param == "response_format"
    assert (
        failure(bad, chat, messages=MESSAGES, tools=[{"type": "function", "function": {"name": "f"}}]).param == "tools"
    )
    assert failure(openai.APIStatusError, complete, prompt="a" * 5_000_000).status_code == 413
    with complete(model=MODEL, prompt="a", n=2, max_tokens=500, stream=True, extra_body={"ignore_eos": True}):
        failure(openai.RateLimitError, complete, prompt="a")
    print("errors: 400, 401, 404, 413 and 429")


def check_metrics(server: Server) -> None:
    families = {family.name: family for family in text_string_to_metric_families(server.get("/metrics"))}
    assert all(family.type != "unknown" and family.samples for family in families.values())
    assert families["weft_generated_tokens"].samples[0].value > 0
    print(f"metrics: {len(families)} families")


def check_tools(client: openai.OpenAI) -> None:
    ask: Any = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "Weather in Paris?"}],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}],
        "temperature": 0,
        "stop": "\n",
    }
    with client.chat.completions.stream(**ask) as stream:
        streamed = stream.get_final_completion()
    for [choice] in (client.chat.completions.create(**ask).choices, streamed.choices):
        [call] = choice.message.tool_calls
        assert (choice.finish_reason, json.loads(call.function.arguments)) == ("tool_calls", {"city": "Paris"})
        result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny."}
        client.chat.completions.create(**ask | {"messages": [*ask["messages"], choice.message, result]}, max_tokens=1)
    print(f"tools: {call.function.name}({call.function.arguments})")


def client_of(server: Server) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0, _strict_response_validation=True)


if __name__ == "__main__":
    keys = [f"api_key={KEY}", "dtype=float32", "max_target_length=512", "max_queued_requests=2"]
    with serve(f"hf://{MODEL}", *keys) as server:
        client = client_of(server)
        assert [client.models.retrieve(listed.id).id for listed in client.models.list()] == [f"hf://{MODEL}"]
        check_completions(client)
        check_chat(client)
        check_errors(client)
        check_metrics(server)
    with serve(f"hf://{MODEL}", *keys, f"chat_template={TOOL_TEMPLATE}") as server:
        check_tools(client_of(server))
    print(f"openai {openai.__version__} passes")
