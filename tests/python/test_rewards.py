import math
from pathlib import Path

import numpy as np
import pytest

import weft
from support import FIXTURES, checkpoints, column, command, read_records

PROBLEMS = [{"question": f"{n * n} and {n}?", "answer": n, "mine": [n]} for n in range(40)]


def rl(**more):
    settings = {"chat_template": "{{ messages[-1].content }}", "max_new_tokens": 6, "num_generations": 4, "threads": 1}
    return weft.rl(FIXTURES / "eval/tiny", **{"data": PROBLEMS, "learning_rate": 1e-2, "steps": 4} | settings | more)


def count_e(sample):
    return sample.completion.count("e")


def test_a_function_raises_its_reward_on_held_out_prompts():
    before, after = column(rl(reward=count_e, steps=30, batch_size=4), "eval/reward")
    assert after > before + 2


def test_a_function_trains_as_the_same_program_does():
    Path("count.py").write_text("import json, sys\nfor x in sys.stdin: print(json.loads(x)['completion'].count('e'))")
    program = rl(reward_program="python3 -S count.py", run_name="program")
    batched = rl(batch_reward=lambda samples: np.array([count_e(sample) for sample in samples]), run_name="batched")
    assert any(column(program, "learning/raw_grad_norm"))
    for tag in ("rl/reward", "learning/raw_grad_norm"):
        assert column(rl(reward=count_e), tag) == column(batched, tag) == column(program, tag)


def test_a_sample_has_its_record():
    samples = []
    rl(reward=lambda sample: samples.append(sample) or count_e(sample), steps=1)
    for sample in samples:
        assert sample.record == PROBLEMS[int(sample.answer)]
        assert sample.prompt == sample.record["question"]
    kept = {record["completion"] for record in read_records("out/rl/completions.jsonl")}
    assert kept
    assert kept <= {sample.completion for sample in samples}


def test_prompts_may_be_text_and_rewards_true_or_false():
    run = rl(data=[problem["question"] for problem in PROBLEMS], reward=lambda sample: sample.answer is None, steps=1)
    assert run.metrics["rl/reward"] == 1
    assert all(record["correct"] for record in read_records("out/rl/completions.jsonl"))


def test_a_function_may_reply():
    def twice(sample):
        return {"reward": 1, "reply": "Again"} if len(sample.messages) == 1 else {"reward": 2, "correct": True}

    template = "{% for m in messages %}{{ m.content }};{% endfor %}"
    turns = {"use_agentic_rollout": True, "chat_template": template, "stop_strings": ["e", "t"], "max_new_tokens": 30}
    run = rl(reward=twice, steps=1, **turns)
    assert run.metrics["rl/turns"] > 1
    for record in read_records("out/rl/completions.jsonl"):
        assert record["messages"][1] == {"role": "user", "content": "Again"}
        assert record["reward"] == (3 if len(record["messages"]) == 3 else 1)


def test_a_reward_that_raises_loses_nothing():
    steps = []

    def flaky(sample):
        if 1 in steps:
            raise KeyError("mine")
        return count_e(sample)

    with pytest.raises(KeyError, match="mine"):
        rl(reward=flaky, callbacks=[lambda step, _: steps.append(step)])
    assert checkpoints("out/rl") == [1]
    assert "was a function" in command("train", "out/rl/config.yml").stderr
    assert column(rl(reward=count_e), "rl/reward") == column(rl(reward=count_e, run_name="whole"), "rl/reward")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reward": lambda _: None}, "gave None"),
        ({"reward": lambda _: "1"}, "gave '1'"),
        ({"reward": lambda _: np.ones(2)}, "gave array"),
        ({"reward": lambda _: math.nan}, "gave nan"),
        ({"batch_reward": lambda _: [1.0]}, "1 rewards for"),
        ({"batch_reward": lambda _: 1.0}, "one for each"),
        ({"reward": [count_e]}, "must be a function"),
        ({"reward": count_e, "batch_reward": list}, "not both"),
        ({"reward": count_e, "reward_program": "true"}, "reward_program"),
    ],
)
def test_a_wrong_reward_is_an_error(arguments, message):
    with pytest.raises(weft.Error, match=message):
        rl(**arguments)
