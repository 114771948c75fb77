"""The supervisor's handle on a trainer process: its messages, its output and its exit code."""

import codecs
import contextlib
import os
import selectors
import signal
import socket
from collections.abc import Iterator
from typing import Self

from worker.trainer import messages


class TrainerHandle:
    def __init__(self, channel: socket.socket, output: socket.socket, status: socket.socket) -> None:
        self.pid: int | None = None
        self.exit_code: int | None = None
        """Negative for a signal. None while it runs, and for good if the fork server died first."""
        self.ended = False
        self._channel, self._output, self._status = channel, output, status
        self._partial_line = {channel: b"", status: b""}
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

    def send(self, message: messages.Message) -> None:
        with contextlib.suppress(ConnectionError):
            self._channel.sendall(message.encode())

    def signal(self, number: int) -> None:
        """Signals the trainer. SIGKILL goes to its whole process group."""
        if self.pid and self.exit_code is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.killpg if number == signal.SIGKILL else os.kill)(self.pid, number)

    def receive(self, timeout: float) -> Iterator[messages.Message]:
        """Yields the messages and output that have come, waiting up to `timeout` seconds for the first."""
        # Once it has exited, all that it sent is here, though a stray child may keep the sockets open.
        gone = self.exit_code is not None or not {self._channel, self._status} & self._open()
        ready = [key.fileobj for key, _ in self._selector.select(0 if gone else timeout)]
        self.ended = gone and self._channel not in ready
        for source in (self._status, self._output, self._channel):
            if source in ready and (data := self._read(source)):
                if source is self._output:
                    yield messages.Output(text=self._decoder.decode(data))
                    continue
                *lines, self._partial_line[source] = (self._partial_line[source] + data).split(b"\n")
                for message in map(messages.decode, lines):
                    match message:
                        case messages.Forked():
                            self.pid = message.pid
                        case messages.Exited():
                            self.exit_code = message.exit_code
                        case _:
                            yield message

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
