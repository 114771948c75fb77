"""Connects a script to the worker that started it. `worker/trainer/script.py` is the other end."""

import contextlib
import json
import math
import shutil
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rldeck.tracking.spool import PointQueue, Record

if TYPE_CHECKING:
    # Only for their types: in a script, `worker` may be the user's own module.
    from worker.trainer.script_messages import SaveReply, ScriptMessage, ScriptProgress

SEND_SECONDS = 0.1


class Supervised:
    url = None

    def __init__(self, folder: Path, points: PointQueue) -> None:
        self.run_info: dict[str, Any] = json.loads((folder / "run.json").read_text())
        self.id: str = self.run_info["id"]
        self.step: int = self.run_info["step"]
        self._points, self._save_request = points, folder / "save"
        self._saves = False
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._channel = socket.socket(socket.AF_UNIX)
        self._channel.connect(str(folder / "socket"))
        self._replies = self._channel.makefile("rb")
        self._plan_next_save()
        threading.Thread(target=self._send_loop, name="rldeck reporter", daemon=True).start()

    def should_save(self) -> bool:
        self._saves = True
        return (
            self.step >= self._due_step or time.monotonic() >= self._due_time or self._save_request.exists()
        )

    def saved(self) -> bool:
        """Returns once the files are copied, and says whether the script is to stop."""
        self._send({"type": "saved"})
        reply: SaveReply = json.loads(self._replies.readline())
        self._plan_next_save()
        return reply["stop"]

    def add_file(self, name: str, write: Callable[[Path], object]) -> None:
        """The worker keeps what is in the working folder."""
        target = Path(self.run_info["working_folder"], name)
        target.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(shutil.SameFileError):
            write(target)

    def finish(self, result: Record, timeout: float) -> bool:
        if not self._ended.is_set():
            self._ended.set()
            error = result["error"] or f"The script ended its run as {result['state']}."
            with contextlib.suppress(OSError):
                self._send({"type": "finished", "error": "" if result["state"] == "succeeded" else error})
        return True

    def _plan_next_save(self) -> None:
        every, minutes = self.run_info["snapshots"]["every"], self.run_info["snapshots"]["minutes"]
        regular = (self.step // every + 1) * every if every else math.inf
        self._due_step: float = min(regular, self.run_info["pause_at"] or math.inf)
        self._due_time: float = time.monotonic() + 60 * minutes if minutes else math.inf

    def _send(self, *messages: "ScriptMessage") -> None:
        """Sends every point so far, and then `messages`."""
        with self._lock:
            # Before the points are taken, so that all up to this step go with it.
            step = self.step
            points = [self._points.popleft() for _ in range(len(self._points))]
            progress: ScriptProgress = {
                "type": "progress",
                "step": step,
                "points": points,
                "saves": self._saves,
            }
            self._channel.sendall(
                b"".join(json.dumps(message).encode() + b"\n" for message in (progress, *messages))
            )

    def _send_loop(self) -> None:
        saves_sent = None
        with contextlib.suppress(OSError):
            while not self._ended.wait(SEND_SECONDS):
                if self._points or saves_sent != self._saves:
                    saves_sent = self._saves
                    self._send()
