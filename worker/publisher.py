"""Takes points to Redis as they come. What Redis misses, readers get from the database."""

import contextlib
import queue
import threading

from redis import RedisError

from webapp.metrics import live

BACKLOG = 100


class Publisher:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._pending: queue.Queue[list[live.Slice]] = queue.Queue(BACKLOG)
        self._closed = False
        threading.Thread(target=self._keep_publishing, daemon=True).start()

    def publish(self, slices: list[live.Slice]) -> None:
        with contextlib.suppress(queue.Full):
            self._pending.put_nowait(slices)

    def close(self) -> None:
        self._closed = True
        self.publish([])

    def _keep_publishing(self) -> None:
        while not (self._closed and self._pending.empty()):
            slices = self._pending.get()
            while not self._pending.empty():
                slices += self._pending.get()
            with contextlib.suppress(RedisError):
                live.publish(self._run_id, slices)
