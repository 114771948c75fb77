"""A trainer's voice."""

import os
import socket
import threading
import time
from typing import Any, NoReturn

import torch

from rlcore.core import heartbeat
from rlcore.training.loop import Point, Report
from worker.trainer.channel import send

REPORT_SECONDS = 0.1


class Reporter:
    """Sends points in batches from a thread, so that a quick iteration pays for no message."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._points: dict[str, list[list[float]]] = {}
        self._step: int | None = None
        self._pulse = 0
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def add(self, report: Report) -> None:
        if report.points:
            self.add_points(report.points)
        self._step = report.step

    def add_points(self, points: list[Point], at: float | None = None) -> None:
        now = at or time.time()
        with self._lock:
            for name, step, value in points:
                self._points.setdefault(name, []).append([step, value, now])

    def say(self, **message: Any) -> None:
        """After every point so far."""
        with self._lock:
            points, self._points = self._points, {}
            gpu_memory = torch.cuda.memory_reserved() if torch.cuda.is_initialized() else 0
            send(self._channel, step=self._step, points=points, gpu_memory=gpu_memory, **message)

    def hand_over(self, command: list[str]) -> NoReturn:
        """Becomes `command`, which is given the channel's descriptor last, between two messages."""
        with self._lock:
            self._channel.set_inheritable(True)
            os.execv(command[0], [*command, str(self._channel.fileno())])

    def _keep_sending(self) -> None:
        while True:
            time.sleep(REPORT_SECONDS)
            # Silence is how the supervisor learns of a hang.
            if (now := heartbeat.read()) != self._pulse or self._points:
                self._pulse = now
                self.say()
