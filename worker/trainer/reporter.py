"""Sends a trainer's metrics and other messages to its supervisor."""

import os
import socket
import threading
import time
from typing import NoReturn

import torch

from rlcore.core import heartbeat
from rlcore.core.errors import RLCoreError
from rlcore.training.loop import Point
from worker.trainer.messages import Columns, Message, Progress

REPORT_SECONDS = 0.1


def check_metric_name(name: str) -> None:
    if not (0 < len(name) <= 200 and name.isprintable()):
        raise RLCoreError(f"A metric's name is 1 to 200 printable characters, not {name[:60]!r}.")


class Reporter:
    """Sends points in batches from a thread, so that a quick iteration pays for no message."""

    def __init__(self, channel: socket.socket) -> None:
        self.step: int | None = None
        """The trainer's step. Set it after adding that step's points."""
        self._channel = channel
        self._lock = threading.Lock()
        self._points: dict[str, Columns] = {}
        self._heartbeats = 0
        threading.Thread(target=self._send_loop, daemon=True).start()

    def add_points(self, points: list[Point], at: float | None = None) -> None:
        now = at or time.time()
        with self._lock:
            for name, step, value in points:
                steps, values, times = self._points.get(name) or self._points.setdefault(name, ([], [], []))
                steps.append(step)
                values.append(value)
                times.append(now)

    def add_columns(self, name: str, columns: Columns) -> None:
        with self._lock:
            steps, values, times = self._points.setdefault(name, ([], [], []))
            steps += columns[0]
            values += columns[1]
            times += columns[2]

    def send(self, *messages: Message) -> None:
        """Sends every point so far, and then `messages`."""
        with self._lock:
            points, self._points = self._points, {}
            gpu_memory = torch.cuda.memory_reserved() if torch.cuda.is_initialized() else 0
            progress = Progress(step=self.step, points=points, gpu_memory=gpu_memory)
            self._channel.sendall(b"".join(message.encode() for message in (progress, *messages)))

    def exec(self, arguments: list[str]) -> NoReturn:
        """Replaces this process between two messages. The new one gets the channel's descriptor last."""
        with self._lock:
            self._channel.set_inheritable(True)
            os.execv(arguments[0], [*arguments, str(self._channel.fileno())])

    def _send_loop(self) -> None:
        while True:
            time.sleep(REPORT_SECONDS)
            # Silence is how the supervisor learns of a hang.
            if (heartbeats := heartbeat.read()) != self._heartbeats or self._points:
                self._heartbeats = heartbeats
                self.send()
