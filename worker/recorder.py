"""Takes what an attempt produces to the database, from a thread, so that training never waits for it."""

import threading
from collections import defaultdict
from contextvars import copy_context
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connection

from webapp.core.retry import patiently
from webapp.metrics.points import Points
from webapp.runs.leases import Batch, Lease
from webapp.runs.models import Snapshot

WISH_SECONDS = 0.25
MAX_LOG_CHARACTERS = 5_000_000
LOG_TAIL_CHARACTERS = 50_000


class Recorder:
    """Its writes are the attempt's heartbeat. Through an outage it holds everything, in order."""

    def __init__(self, lease: Lease, give_up: threading.Event) -> None:
        self.wish = ""
        self.error: Exception | None = None
        """Why it can record nothing more. `Fenced`, unless something is broken."""
        self._lease, self._give_up = lease, give_up
        self._lock = threading.Lock()
        self._batch = Batch()
        self._points: dict[str, list[Points]] = defaultdict(list)
        self._log_room, self._log_tail = MAX_LOG_CHARACTERS, ""
        self._urgent, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=copy_context().run, args=[self._keep_writing], daemon=True)
        self._thread.start()

    def points(self, name: str, points: Points) -> None:
        with self._lock:
            self._points[name].append(points)

    def progress(self, **fields: Any) -> None:
        with self._lock:
            self._batch.progress |= fields

    def note(self, message: str) -> None:
        with self._lock:
            self._batch.notes.append(storable(message))

    def output(self, text: str) -> None:
        """Past the limit only the end is kept, since that is where a traceback is."""
        with self._lock:
            self._batch.log += storable(text[: self._log_room])
            self._log_tail = (self._log_tail + text[self._log_room :])[-LOG_TAIL_CHARACTERS:]
            self._log_room = max(self._log_room - len(text), 0)

    def snapshot(self, snapshot: Snapshot) -> None:
        """It is registered together with, or after, every point given before it."""
        with self._lock:
            self._batch.snapshots.append(snapshot)
        self._urgent.set()

    def close(self) -> None:
        """Returns once everything is stored, or raises what prevented that."""
        if self._log_tail:
            with self._lock:
                self._batch.log += f"\n[The log passed {MAX_LOG_CHARACTERS:,} characters. Its end follows.]\n"
                self._batch.log += storable(self._log_tail)
        self._closing = True
        self._urgent.set()
        self._thread.join()
        if self.error:
            raise self.error

    def _keep_writing(self) -> None:
        polls_per_write = max(round(min(1, settings.LOST_SECONDS / 5) / WISH_SECONDS), 1)
        try:
            while True:
                for _ in range(polls_per_write):
                    self.wish = patiently(self._lease.wish, self._give_up)
                    if self._urgent.wait(WISH_SECONDS):
                        break
                self._urgent.clear()
                last = self._closing
                patiently(partial(self._lease.write, self._take()), self._give_up)
                if last:
                    return
        except Exception as error:
            self.error = error
        finally:
            connection.close()

    def _take(self) -> Batch:
        with self._lock:
            batch, points = self._batch, self._points
            self._batch, self._points = Batch(), defaultdict(list)
        batch.points = {name: Points.join(parts) for name, parts in points.items()}
        return batch


def storable(text: str) -> str:
    """Databases refuse NUL and lone surrogates."""
    return text.replace("\0", "").encode(errors="replace").decode()
