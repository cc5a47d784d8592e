"""The process that trains. It asks its caller for records and rewards, and tells it each step's metrics."""

import contextlib
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any

from weft import _native
from weft._channel import Channel, ClosedError


def _handle_signals(handler: signal.Handlers) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _train(channel: Channel) -> list[object]:
    def ask(*question: object) -> Any:
        channel.send(question)
        return channel.receive()

    def records(name: str) -> Callable[[], str | None]:
        def read() -> Iterator[str]:
            # The caller hears a signal too, and then ends this by an exception, which leaves no half-written file.
            _handle_signals(signal.SIG_IGN)
            while chunk := ask(name):
                yield from chunk
            _handle_signals(signal.SIG_DFL)

        lines = read()
        return lambda: next(lines, None)

    command, args, served = channel.receive()
    result = _native.train(
        command,
        args,
        data=records("data") if "data" in served else None,
        eval_data=records("eval_data") if "eval_data" in served else None,
        reward=(lambda samples: ask("reward", samples)) if "reward" in served else None,
        on_metrics=lambda step, metrics: ask("metrics", step, metrics),
    )
    return ["done", *result]


def main(descriptor: int) -> None:
    _handle_signals(signal.SIG_DFL)  # Before the first step there is nothing to save.
    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    channel = Channel(connection)
    with contextlib.suppress(ClosedError):  # A run has saved by the time that it lets this through.
        try:
            channel.send(_train(channel))
        except (_native.Error, MemoryError) as error:
            try:
                channel.send(["error", type(error).__name__, str(error)])
            except ClosedError:
                print(f"error: {error}", file=sys.stderr)
            sys.exit(1)
