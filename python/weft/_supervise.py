"""Trains in a process of its own, so that no interrupt, hang or crash of a run takes its caller with it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import IO, Any

from weft._channel import Channel, ClosedError
from weft._native import Error, UsageError

_START = "import sys; sys.path[:] = sys.argv[2:]; from weft._trainer import main; main(int(sys.argv[1]))"
_ERRORS: dict[str, type[Exception]] = {"Error": Error, "UsageError": UsageError, "MemoryError": MemoryError}

Answers = Mapping[str, Callable[..., object]]


def supervise(command: str, args: list[str], answers: Answers) -> tuple[str, int, bool]:
    """Answers the trainer's questions, by their names, and returns the run's folder, steps and whether it finished."""
    with _exit_on_signals(), _trainer() as (process, channel):
        message = _converse(channel, [command, args, list(answers)], answers)
        if message is None:
            status = process.wait()
            if status in (-signal.SIGINT, 128 + signal.SIGINT):
                raise KeyboardInterrupt
            cause = f"was ended by {signal.strsignal(-status)!r}" if status < 0 else f"exited with status {status}"
            raise Error(f"the training process {cause}. The same call resumes from the last checkpoint")
    if message[0] == "error":
        raise _ERRORS[message[1]](message[2])
    _, folder, steps, finished, stopped_by = message
    if stopped_by == signal.SIGINT:
        raise KeyboardInterrupt
    if stopped_by:
        raise Error(f"{signal.Signals(stopped_by).name} stopped the run after {steps} steps. The same call resumes")
    return folder, steps, finished


def _converse(channel: Channel, reply: object, answers: Answers) -> Any:
    """The trainer's last message, or None if it died."""
    while True:
        try:
            channel.send(reply)
            message = channel.receive()
        except ClosedError:
            return None
        if message[0] in ("done", "error"):
            return message
        reply = answers[message[0]](*message[1:])


@contextlib.contextmanager
def _trainer() -> Iterator[tuple["subprocess.Popen[str]", Channel]]:
    """However the block is left, the trainer has saved and ended afterwards."""
    ours, theirs = socket.socketpair()
    channel = Channel(ours)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
            pass_fds=[theirs.fileno()],
            env={"WEFT_PYTHON": sys.executable, **os.environ},
            # A notebook shows only what goes through sys.stderr.
            stderr=None if sys.stderr is sys.__stderr__ else subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
    relay = threading.Thread(target=_relay, args=[process.stderr, sys.stderr], daemon=True)
    relay.start()
    try:
        yield process, channel
    except (KeyboardInterrupt, SystemExit):
        process.terminate()  # Not SIGINT: if the terminal has sent it one, a second would skip the save.
        raise
    finally:
        channel.close()
        try:
            process.wait()
        finally:
            process.kill()  # After a second Ctrl-C.
            process.wait()
            relay.join(timeout=2)  # What the trainer started may keep the pipe open.


def _relay(log: IO[str] | None, into: IO[str]) -> None:
    if log is None:
        return
    with log:
        for line in log:
            with contextlib.suppress(OSError, ValueError):  # A pipe that nobody empties would hold the run up.
                into.write(line)
                into.flush()


@contextlib.contextmanager
def _exit_on_signals() -> Iterator[None]:
    """A scheduler's signal would end Python at once, and a container with it, before the run has saved."""

    def leave(number: int, _: FrameType | None) -> None:
        for each in fatal:
            signal.signal(each, signal.SIG_IGN)  # Launchers pass one on twice.
        raise SystemExit(128 + number)

    numbers = [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1]
    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [number for number in numbers if may_handle and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
