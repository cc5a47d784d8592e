"""Records tests/fixtures/rl/rewards.jsonl from MaxText's own reward functions. It needs MaxText and math-verify.

python tests/oracles/rewards_oracle.py
"""

import json
import multiprocessing.pool  # noqa: F401  MaxText takes it for granted.
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "rl" / "rewards.jsonl"

# The defaults of MaxText's schema, no two of which add up alike.
CONFIG = {
    "reward_exact_answer": 5.0,
    "reward_white_space_format_match": 1.5,
    "reward_exact_format_match": 3.0,
    "reward_partial_format_match": 0.5,
    "penalty_incorrect_format": -0.5,
    "penalty_incorrect_answer": -1.0,
    "reasoning_start_token": "<reasoning>",
    "reasoning_end_token": "</reasoning>",
    "solution_start_token": "<answer>",
    "solution_end_token": "</answer>",
    "math_verify_num_procs": 1,
    "debug": False,
}
THINKING = {"reasoning_start_token": "<think>", "reasoning_end_token": "</think>"}

# Completions of a problem whose answer is 18.
LAYOUTS = [
    "",
    "18",
    "The answer is 18.",
    "<reasoning>9 + 9</reasoning><answer>18</answer>",
    "Well.\n<reasoning>\na\n</reasoning>\nSo:\n<answer>\n18\n</answer>\nDone",
    "<reasoning></reasoning><answer>17</answer>",
    "<reasoning>a</reasoning><answer></answer>",
    "<reasoning>a</reasoning><answer></answer>18</answer>",
    "<reasoning>a</reasoning><answer> </answer>",
    "<reasoning>a</reasoning><answer>18",
    "<reasoning>a<answer>18</answer>",
    "a</reasoning><answer>18</answer>",
    "<answer>18</answer><reasoning>a</reasoning>",
    "</reasoning><reasoning><answer>18</answer>",
    "<answer>17</answer> no, <answer>18</answer>",
    "<answer>18</answer> no, <answer>17</answer>",
    "<answer><answer>18</answer></answer>",
    "<reasoning>a</reasoning><reasoning>b</reasoning><answer>18</answer>",
    "<ANSWER>18</ANSWER>",
    r"So \boxed{18}.",
    r"\boxed{17} or \boxed{ 18 }",
    r"\boxed{18} <answer>17</answer>",
    r"<answer>It is \boxed{18}</answer>",
    r"\boxed{\frac{36}{2}}",
    r"\boxed{18} and \boxed{17",
    r"\boxed 18",
    r"\boxed {18}",
    r"\boxed{18",
    r"\boxed{}",
    r"}{\boxed{\text{18}}",
    "<think>a</think><answer>18</answer>",
]

# What stands between the answer's tags, by the right answer.
GUESSES = {
    "18": r"18.|18.0|18.00|018|+18|-18|$18|\$18|$18.00|$18$|18 dollars|18 miles|18 hours|18 cm^2|18 degrees|18^\circ"
    r'|x = 18|9 + 9 = 18|9 + 9|36/2|\frac{36}{2}|\dfrac{36}{2}|\text{18}|\textbf{18}|{18}|"18"|(18)|**18**|18%'
    r"|18\%|18.5|17|19.9"
    r"|16.1|180|1.8|18 or 19|18, 19|eighteen|It is 18|18 apples|18 eggs|18/0|nan|inf|1.8e1|18.0000001|18.001|0x12",
    "1,080": "1080|1,080|1,080.00|$1,080|1{,}080|1.080|1,08|108",
    "2000000": "2,000,000|2 million|2*10^6|2 billion",
    "0.5": r".5|0.50|1/2|\frac12|\frac{1}{2}|50%|0.51",
    "7.75": r"7 3/4|31/4|7\frac{3}{4}",
    "-3": r"-3.0|- 3|3|-\frac{6}{2}|\frac{-6}{2}|-$3",
    "0": "0.0|-0|0.01",
    r"\frac{1}{3}": "1/3|0.333333|0.33|2/6",
    "12345678901234567890": "12345678901234567890.|12345678901234567891",
    r"2\sqrt{3}": r"2 \sqrt{3}|2\sqrt3|$2\sqrt{3}$|3\sqrt{2}",
    "Paris": r"Paris|\text{Paris}|paris|London",
    " 18 ": "18",
}


def main() -> None:
    # Tunix is imported for a class that the rewards do not use.
    sys.modules["tunix.rl.agentic.parser.chat_template_parser"] = MagicMock()
    from maxtext.trainers.post_train.rl import utils_rl as rl

    cases: list[tuple[dict[str, Any], str, str]] = [({}, text, "18") for text in LAYOUTS]
    cases += [
        (THINKING | {"reasoning_start_token_in_prompt": True}, t, "18") for t in ("a</think><answer>18</answer>", "18")
    ]
    cases += [({}, f"<answer>{g}</answer>", answer) for answer, guesses in GUESSES.items() for g in guesses.split("|")]
    lines = []
    for keys, text, answer in cases:
        config = SimpleNamespace(**(CONFIG | keys))
        rewards = (rl.match_format_exactly, rl.match_format_approximately, rl.check_numbers)
        given = {"prompts": [""], "completions": [text], "answer": [json.dumps([answer])], "question": [""]}
        parts = [reward(tmvp_config=config, **given)[0] for reward in rewards]
        correct, close = rl.check_correctness(rl.extract_answer(text, config), [answer], config)
        found = {"reward": sum(parts), "correct": correct, "close": close, "formatted": parts[0] > 0}
        lines.append(json.dumps({"completion": text, "answer": answer} | found | ({"keys": keys} if keys else {})))
    FIXTURE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
