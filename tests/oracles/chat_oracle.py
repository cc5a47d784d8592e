"""Records how transformers renders chat templates, as the fixtures of tests/jinja and tests/chat.

    python tests/oracles/chat_oracle.py

The small templates of fixtures/chat/snippets.txt are recorded with their text. The published ones under
../shared/data/chat/templates are not ours to keep, so only digests of their renderings are.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import _compile_jinja_template, render_jinja_template

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests" / "fixtures" / "chat"
PUBLISHED = ROOT / ".." / "shared" / "data" / "chat" / "templates"

ODD = '\u3000\x1c 织布 🧵 café "so" it\'s <b>&\\ \x7f\x00\u200b\u2028 {{ x }}\r\n\u00a0\n'
VARIABLES = {
    "odd": ODD,
    "people": [
        {"name": "bo", "age": 3, "pets": ["cat"]},
        {"name": "Al", "age": 3},
        {"name": "Cy", "age": 1.5, "pets": []},
    ],
    "schema": {
        "z": None,
        "items": {"type": "string"},
        "pop": 1,
        "a": [True, 1e22, 1e-7, -0.0, 2**64, -(2**70), {}, []],
    },
    "given": "outside",
}


def say(role: str, content: Any, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def call(number: int, name: str, arguments: Any) -> Json:
    return {"id": f"call{number:05}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number: int, content: Any) -> Json:
    return say("tool", content, tool_call_id=f"call{number:05}")


def tool(name: str, properties: Json, **fields: Any) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {
        "type": "function",
        "function": {"name": name, "description": f" Uses the <{name}> é ", "parameters": parameters, **fields},
    }


TOOLS = [
    tool(
        "loom",
        {
            "pattern": {
                "type": "string",
                "description": 'What it\'s to "weave"',
                "enum": ["twill", "缎"],
                "default": "twill",
            },
            "width": {"type": "number", "default": 1.0, "minimum": 1e-05, "maximum": 2**64 - 1},
            "colours": {"type": "array", "items": {"type": "object", "properties": {"hue": {"type": "integer"}}}},
            "any": {"type": "array", "nullable": True},
            "either": {"type": ["string", "null"]},
            "choice": {"oneOf": [{"type": "boolean", "description": "On", "default": False}, {"type": "object"}]},
        },
        strict=True,
    ),
    tool("clock", {}, **{"return": {"type": "string"}}),
]
ARGUMENTS = {"pattern": "缎 <&>", "width": 2.50, "colours": [{"hue": 3}], "either": None, "choice": True}
SYSTEM, ASK, ANSWER = (
    say("system", " Be brief.\n"),
    say("user", "What is a weft?"),
    say("assistant", "The crosswise yarn. "),
)
CALL = say("assistant", "", tool_calls=[call(1, "loom", ARGUMENTS)])
PARTS = [{"type": "text", "text": " Look: "}, {"type": "image"}, {"type": "text", "text": "it's red"}]
THOUGHT = say("assistant", "<think>\nHm.\n</think>\n\nYarn.")

CONVERSATIONS: dict[str, Json] = {
    "one": {"messages": [ASK]},
    "system": {"messages": [SYSTEM, ASK]},
    "only_system": {"messages": [SYSTEM]},
    "two_systems": {"messages": [SYSTEM, ASK, ANSWER, SYSTEM, ASK]},
    "developer": {"messages": [say("developer", "Be kind."), ASK]},
    "turns": {"messages": [ASK, ANSWER, say("user", "And a warp?")]},
    "answered": {"messages": [SYSTEM, ASK, ANSWER, ASK, ANSWER]},
    "out_of_turn": {"messages": [ASK, ASK, ANSWER, ANSWER]},
    "unicode": {"messages": [say("user", ODD), say("assistant", ODD), say("user", "")]},
    "no_content": {"messages": [ASK, {"role": "assistant"}, ASK]},
    "null_content": {"messages": [ASK, say("assistant", None), ASK]},
    "parts": {"messages": [say("system", PARTS), say("user", PARTS), ANSWER, ASK]},
    "thought": {"messages": [ASK, THOUGHT, ASK, THOUGHT]},
    "reasoned": {"messages": [ASK, say("assistant", "Yarn.", reasoning_content="\nHm.\n", thinking="Hm.")]},
    "thinking_on": {"messages": [ASK], "variables": {"enable_thinking": True, "reasoning_effort": "high"}},
    "thinking_off": {"messages": [ASK], "variables": {"enable_thinking": False, "date_string": "1 May 1851"}},
    "no_tools": {"messages": [ASK], "tools": []},
    "tools": {"messages": [ASK], "tools": TOOLS},
    "bare_tools": {"messages": [SYSTEM, ASK], "tools": [entry["function"] for entry in TOOLS]},
    "tools_in_system": {"messages": [SYSTEM, ASK], "tools": TOOLS, "variables": {"tools_in_user_message": False}},
    "call": {"messages": [SYSTEM, ASK, CALL, result(1, '{"ok": true}')], "tools": TOOLS},
    "call_answered": {"messages": [ASK, CALL, result(1, "é"), ANSWER, ASK], "tools": TOOLS},
    "call_with_null": {"messages": [ASK, {**CALL, "content": None}, result(1, {"rows": [1.0, None]})], "tools": TOOLS},
    "calls_as_text": {
        "messages": [
            ASK,
            say("assistant", "Wait.", tool_calls=[call(1, "loom", '{"width": 2}'), call(2, "clock", "{}")]),
            result(1, "Done"),
            result(2, "Noon"),
            ANSWER,
        ],
        "tools": TOOLS,
    },
    "calls": {
        "messages": [
            ASK,
            say("assistant", "Wait.", tool_calls=[call(1, "loom", ARGUMENTS), call(2, "clock", {})]),
            result(1, "Done"),
            result(2, "Noon"),
        ],
        "tools": TOOLS,
    },
    "builtin": {
        "messages": [
            ASK,
            say("assistant", "", tool_calls=[call(1, "browser", {"query": "weft", "in": "books"})]),
            result(1, "Yarn"),
        ],
        "variables": {"builtin_tools": ["browser", "code_interpreter", "python"]},
    },
}


def snippet(source: str) -> Json:
    try:
        return {"source": source, "text": _compile_jinja_template(source).render(**VARIABLES)}
    except Exception as error:
        return {"source": source, "error": type(error).__name__}


def digest(tokenizer: PreTrainedTokenizerFast, source: str, case: Json, prompt: bool) -> str:
    """Of the text less today's date, and then the byte spans of its generation tags."""
    arguments = {
        "tools": case.get("tools"),
        "chat_template": source,
        "add_generation_prompt": prompt,
        **case.get("variables", {}),
    }
    try:
        text = tokenizer.apply_chat_template(case["messages"], tokenize=False, **arguments)
    except Exception:
        return "error"
    _, [spans] = render_jinja_template(
        [case["messages"]], return_assistant_tokens_mask=True, **arguments, **tokenizer.special_tokens_map
    )
    ends = "".join(f" {len(text[:end].encode())}" for span in spans for end in span)
    return hashlib.sha256((re.sub(r"(?<=Current date: ).{10}", "", text) + ends).encode()).hexdigest()[:8]


def main() -> None:
    # A line is a template, in which a pilcrow stands for a line break.
    sources = [line.replace("¶", "\n") for line in (FOLDER / "snippets.txt").read_text().split("\n") if line]
    cases = ",\n".join(json.dumps(snippet(source)) for source in sources)
    (FOLDER / "snippets.json").write_text(f'{{"variables": {json.dumps(VARIABLES)}, "cases": [\n{cases}\n]}}\n')

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>")
    digests = {
        path.name: " ".join(
            digest(tokenizer, path.read_text(), case, prompt)
            for case in CONVERSATIONS.values()
            for prompt in (True, False)
        )
        for path in sorted(PUBLISHED.glob("*.jinja"))
    }
    (FOLDER / "published.json").write_text(
        f'{{"conversations": {json.dumps(CONVERSATIONS)},\n"digests": {json.dumps(digests, indent=0)}}}\n'
    )


if __name__ == "__main__":
    main()
