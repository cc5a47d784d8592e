import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import weft
from support import FIXTURES, checkpoints, column

ENDLESS = "weft.train('my.yml', dataset_type='synthetic', vocab_size=64, steps=10**8, checkpoint_period=10**8, {})"
TELL = "callbacks=[lambda step, _: step == 3 and print('ready', flush=True) or None]"


@pytest.fixture
def start():
    """Starts a script in a process group of its own, as a shell does, and returns once it has printed a line."""
    started = []

    def start(call):
        script = (
            "import signal, weft\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"try:\n  {call}\nexcept KeyboardInterrupt:\n  print('caught')"
        )
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True, "start_new_session": True}
        started.append(subprocess.Popen([sys.executable, "-c", script], **options))
        assert started[-1].stdout.readline() == "ready\n"
        return started[-1]

    yield start
    for script in started:
        if script.poll() is None:
            os.killpg(script.pid, signal.SIGKILL)
        script.stdout.close()


def assert_saved_its_last_step():
    assert checkpoints("out/train")[-1] == len(column("out/train")) - 1 >= 3


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_c_saves_and_raises(start, send):
    script = start(ENDLESS.format(TELL))
    send(script.pid, signal.SIGINT)
    assert (script.stdout.readline(), script.wait()) == ("caught\n", 0)
    assert_saved_its_last_step()


def test_a_schedulers_signal_saves_before_python_ends(start):
    script = start(ENDLESS.format(TELL))
    script.terminate()
    assert script.wait() == 128 + signal.SIGTERM
    assert_saved_its_last_step()


def test_a_run_saves_and_ends_when_its_caller_is_killed(start):
    script = start(ENDLESS.format(TELL))
    script.kill()
    assert script.stdout.read() == ""  # The trainer holds the pipe until it ends.
    assert_saved_its_last_step()


def test_ctrl_c_stops_data_that_never_ends(start):
    script = start(
        "weft.train('my.yml', data=(n == 10**5 and print('ready', flush=True) or 'a' for n in range(10**15)))"
    )
    os.killpg(script.pid, signal.SIGINT)
    assert (script.stdout.readline(), script.wait()) == ("caught\n", 0)
    assert not [path for path in Path("out").rglob("*") if path.is_file() and path.stat().st_size > 0]


def test_ctrl_c_stops_generation():
    model = weft.load(FIXTURES / "eval/tiny", threads=1)
    expected = model.generate("It was", max_new_tokens=5)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            model.generate(["It was"] * 100_000, max_new_tokens=50, temperature=1)  # Minutes of work.
    finally:
        signal.signal(signal.SIGALRM, before)
    assert model.generate("It was", max_new_tokens=5) == expected


@pytest.mark.parametrize(("number", "message"), [(signal.SIGKILL, "Killed"), (signal.SIGUSR1, "SIGUSR1 stopped")])
def test_the_end_of_the_trainer_is_an_exception(monkeypatch, number, message):
    trainers, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: trainers.append(popen(*a, **k)) or trainers[0])
    callbacks = [lambda *_: trainers[0].send_signal(number)]
    with pytest.raises(weft.Error, match=message):
        weft.train("my.yml", dataset_type="synthetic", vocab_size=64, steps=10**6, callbacks=callbacks)
