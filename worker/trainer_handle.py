"""A running trainer, as its supervisor holds it."""

import codecs
import contextlib
import json
import os
import selectors
import signal
import socket
from collections.abc import Iterator
from typing import Any, Self

from worker.trainer.channel import Message, send


class TrainerHandle:
    def __init__(self, channel: socket.socket, output: socket.socket, status: socket.socket) -> None:
        self.pid: int | None = None
        self.exit_code: int | None = None
        """Negative for a signal. None while it runs, and for good if the fork server died first."""
        self.ended = False
        self._channel, self._output, self._status = channel, output, status
        self._unfinished = {channel: b"", status: b""}
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._selector = selectors.DefaultSelector()
        for source in (channel, output, status):
            self._selector.register(source, selectors.EVENT_READ)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.signal(signal.SIGKILL)
        self._selector.close()
        for source in (self._channel, self._output, self._status):
            source.close()

    def tell(self, **message: Any) -> None:
        with contextlib.suppress(ConnectionError):
            send(self._channel, **message)

    def signal(self, number: int) -> None:
        """SIGKILL goes to its environments too."""
        if self.pid and self.exit_code is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.killpg if number == signal.SIGKILL else os.kill)(self.pid, number)

    def receive(self, timeout: float) -> Iterator[Message | str]:
        """Whatever has come: its messages, and its output as text."""
        # Once it has exited, all that it sent is here, though a stray child may keep the sockets open.
        gone = self.exit_code is not None or not {self._channel, self._status} & self._open()
        ready = [key.fileobj for key, _ in self._selector.select(0 if gone else timeout)]
        self.ended = gone and self._channel not in ready
        for source in (self._status, self._output, self._channel):
            if source in ready and (data := self._read(source)):
                if source is self._output:
                    yield self._decoder.decode(data)
                    continue
                *lines, self._unfinished[source] = (self._unfinished[source] + data).split(b"\n")
                for message in map(json.loads, lines):
                    if source is self._channel:
                        yield message
                    else:
                        self.pid, self.exit_code = message.get("pid", self.pid), message.get("exit_code")

    def _open(self) -> set[object]:
        return {key.fileobj for key in self._selector.get_map().values()}

    def _read(self, source: socket.socket) -> bytes:
        try:
            data = source.recv(2**20)
        except ConnectionResetError:
            data = b""
        if not data:
            self._selector.unregister(source)
        return data
