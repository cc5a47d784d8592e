import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import weft
from support import FIXTURES, TEXTS, checkpoints, column, command, read_records, write_records

POST = FIXTURES / "post_training"


def test_an_iterable_trains_as_the_command_does_on_its_file():
    write_records("texts.jsonl", [{"text": text} for text in TEXTS])
    assert command("train", "my.yml", "train_files=texts.jsonl", "steps=6", "run_name=file").returncode == 0
    run = weft.train(Path("my.yml"), data=iter(TEXTS), steps=np.int64(6), run_name="python")
    assert (run.folder, run.steps, run.finished) == ("out/python", 6, True)
    assert column(run) == column("out/file")
    assert run.metrics["learning/loss"] == column(run)[-1]


def test_ids_may_be_arrays_and_come_in_many_chunks():
    rows = np.random.default_rng(0).integers(0, 50, (12_000, 33))  # 1.5 million characters.
    write_records("ids.jsonl", [{"text": row} for row in rows.tolist()])
    from_file = weft.train("my.yml", train_files="ids.jsonl", steps=3, run_name="file")
    assert column(weft.train("my.yml", data=rows, steps=3)) == column(from_file)


def test_callbacks_get_each_step_and_evaluation():
    seen = []
    callbacks = [lambda step, metrics: metrics.clear(), lambda step, metrics: seen.append((step, metrics))]
    run = weft.train("my.yml", data=TEXTS, eval_data=TEXTS[:8], eval_interval=2, steps=4, callbacks=callbacks)
    records = read_records("out/train/metrics.jsonl")
    assert [step for step, _ in seen] == [record["step"] for record in records] == [0, 0, 1, 2, 2, 3, 3]
    assert all(
        metrics and metrics.items() <= record.items() for (_, metrics), record in zip(seen, records, strict=True)
    )
    assert run.metrics["eval/avg_loss"] == column(run, "eval/avg_loss")[-1]


def test_a_run_that_callbacks_stop_resumes_as_if_unbroken():
    def train(**more):
        return weft.train("my.yml", data=TEXTS, eval_data=TEXTS[:8], eval_interval=2, steps=8, **more)

    def fail(step, _):
        if step == 5:
            raise ZeroDivisionError("mine")

    stopped = train(callbacks=[lambda step, _: np.int64(step) < 2])
    assert (stopped.steps, stopped.finished) == (3, False)
    with pytest.raises(ZeroDivisionError, match="mine"):
        train(callbacks=[fail])
    assert checkpoints(stopped)[-2:] == [2, 5]
    assert train().finished
    whole = train(run_name="whole")
    for tag in ("learning/loss", "eval/avg_loss"):
        assert column(stopped, tag) == column(whole, tag)
    assert train() == weft.Run("out/train", 8, True, {})


def test_other_data_does_not_resume_a_run():
    weft.train("my.yml", data=TEXTS, steps=2)
    with pytest.raises(weft.Error, match="run_name"):
        weft.train("my.yml", data=TEXTS[1:], steps=4)


def test_the_log_goes_to_a_notebooks_stderr(capsys):
    weft.train("my.yml", dataset_type="synthetic", vocab_size=64, steps=1)
    assert "Finished 1 steps" in capsys.readouterr().err


def test_settings_keep_their_values():
    text = 'null: "é" ${x}\n\\x41\x01'
    given = {"system_prompt": text, "stop_strings": ["a,b", "😀"], "adam_b1": np.float32(0.5), "packing": False}
    run = weft.train("my.yml", data=TEXTS, steps=1, metrics_file=None, **given)
    config = weft.load(run, **given).config
    assert {key: config[key] for key in given} == given
    assert "adam_b1: 0.5\n" in Path(run, "config.yml").read_text()


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"data": TEXTS, "stepz": 3}, weft.UsageError, "stepz.*steps"),
        ({}, weft.UsageError, "nothing to train on"),
        ({"train_files": "absent.txt"}, weft.Error, "absent.txt"),
        ({"data": TEXTS, "train_files": "my.yml"}, weft.UsageError, "train_files"),
        ({"data": TEXTS, "learning_rate": math.nan}, weft.UsageError, "learning_rate"),
        ({"data": TEXTS, "steps": object()}, weft.UsageError, "steps: .*object"),
        ({"data": TEXTS, "steps": 9, "learning_rate": 1e30}, weft.Error, "Lower learning_rate"),
        ({"data": "books/"}, weft.UsageError, "train_files"),
        ({"data": TEXTS, "eval_data": Path("a")}, weft.UsageError, "eval_files"),
        ({"data": {"train": TEXTS}}, weft.UsageError, "not a dict"),
        ({"data": itertools.cycle(TEXTS)}, weft.UsageError, "must end"),
        ({"data": []}, weft.Error, "data"),
        ({"data": ["a", b"b"]}, weft.UsageError, "item 1 of data: .*bytes"),
        ({"data": ["\ud800"]}, weft.UsageError, "item 0 of data"),
        ({"data": ["a", None]}, weft.Error, ":2: "),
        ({"data": (1 // n and "a" for n in (1, 0))}, ZeroDivisionError, "zero"),
        ({"data": TEXTS, "callbacks": print}, weft.UsageError, "a list"),
    ],
)
def test_errors_are_exceptions(arguments, kind, message):
    with pytest.raises(kind, match=message):
        weft.train("my.yml", **arguments)


def test_dpo_gives_trls_losses():
    run = weft.dpo(
        POST / "model",
        data=read_records(POST / "pairs.jsonl"),
        **{"eval_fraction": 0, "dtype": "float32", "per_device_batch_size": 1, "max_target_length": 512, "steps": 3},
        **{"learning_rate": 0.05, "warmup_steps_fraction": 0, "learning_rate_final_fraction": 1, "opt_type": "sgd"},
        **{"gradient_clipping_threshold": 0, "dpo_beta": 0.3},
    )
    assert column(run) == pytest.approx(json.loads((POST / "preferences.json").read_text())["dpo"], abs=1e-4)


def test_sft_teaches_an_answer():
    chat = [{"role": "user", "content": "What is a weft?"}, {"role": "assistant", "content": "The thread."}]
    run = weft.sft(POST / "model", data=[{"messages": chat}] * 8, steps=120, learning_rate=2e-2, threads=1)
    assert weft.load(run).chat(chat[:1]) == "The thread."


def test_a_student_nears_its_teacher():
    teacher = weft.train("my.yml", data=TEXTS, steps=20)
    student = weft.distill("my.yml", teacher=teacher, data=TEXTS, steps=20)
    assert student.folder == "out/distill"
    assert column(student)[-1] < 0.8 * column(student)[0]
