"""Ties a script to the worker that started it. `worker/trainer/script.py` is the other end."""

import contextlib
import json
import math
import socket
import threading
import time
from pathlib import Path
from typing import Any

from rldeck.tracking.spool import PointQueue, Record

SEND_SECONDS = 0.1


class Supervised:
    url = None

    def __init__(self, post: Path, points: PointQueue) -> None:
        self.told: dict[str, Any] = json.loads((post / "run.json").read_text())
        self.id: str = self.told["id"]
        self.step: int = self.told["step"]
        self._points, self._asked = points, post / "save"
        self._saves = False
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._channel = socket.socket(socket.AF_UNIX)
        self._channel.connect(str(post / "socket"))
        self._replies = self._channel.makefile("rb")
        self._plan_next_save()
        threading.Thread(target=self._keep_sending, name="rldeck reporter", daemon=True).start()

    def should_save(self) -> bool:
        self._saves = True
        return self.step >= self._due_step or time.monotonic() >= self._due_time or self._asked.exists()

    def saved(self) -> bool:
        """Returns once the files are copied, and says whether the script is to stop."""
        self._send(saved=True)
        stop = json.loads(self._replies.readline())["stop"]
        self._plan_next_save()
        return bool(stop)

    def finish(self, ending: Record, timeout: float) -> bool:
        if not self._ended.is_set():
            self._ended.set()
            error = ending["error"] or f"The script ended its run as {ending['state']}."
            with contextlib.suppress(OSError):
                self._send(error="" if ending["state"] == "succeeded" else error)
        return True

    def _plan_next_save(self) -> None:
        every, minutes = self.told["snapshots"]["every"], self.told["snapshots"]["minutes"]
        regular = (self.step // every + 1) * every if every else math.inf
        self._due_step: float = min(regular, self.told["pause_at"] or math.inf)
        self._due_time: float = time.monotonic() + 60 * minutes if minutes else math.inf

    def _send(self, **more: object) -> None:
        with self._lock:
            # Before the points are taken, so that all up to this step go with it.
            step = self.step
            points = [self._points.popleft() for _ in range(len(self._points))]
            message = {"step": step, "points": points, "saves": self._saves, **more}
            self._channel.sendall(json.dumps(message).encode() + b"\n")

    def _keep_sending(self) -> None:
        said = None
        with contextlib.suppress(OSError):
            while not self._ended.wait(SEND_SECONDS):
                if self._points or said != self._saves:
                    said = self._saves
                    self._send()
