"""Messages between a caller and the process that trains for it."""

import json
import socket
from typing import Any


class ClosedError(Exception):
    """The other side has gone, or will answer no more."""


class Channel:
    """A line of JSON each way, in turn."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        self._connection = connection
        self._lines = connection.makefile("rb")

    def send(self, message: object) -> None:
        try:
            self._connection.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            raise ClosedError from None

    def receive(self) -> Any:
        try:
            line = self._lines.readline()
        except ConnectionError:
            raise ClosedError from None
        if not line.endswith(b"\n"):
            raise ClosedError
        return json.loads(line)

    def close(self) -> None:
        # Closing alone would not tell the other side if a fork of this process holds the socket too.
        self._connection.shutdown(socket.SHUT_RDWR)
        self._lines.close()
        self._connection.close()
