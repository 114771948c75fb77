"""Sends points to live readers as they come. Whatever is dropped here, readers get from the database."""

import contextlib
import queue
import threading

from webapp.worker_interface.payloads import LivePoints
from worker.job_client import JobClient

BACKLOG = 100


class LivePublisher:
    def __init__(self, job: JobClient) -> None:
        self._job = job
        self._pending: queue.Queue[list[LivePoints]] = queue.Queue(BACKLOG)
        self._closed = False
        threading.Thread(target=self._publish_loop, daemon=True).start()

    def publish(self, points: list[LivePoints]) -> None:
        with contextlib.suppress(queue.Full):
            self._pending.put_nowait(points)

    def close(self) -> None:
        self._closed = True
        self.publish([])

    def _publish_loop(self) -> None:
        while not (self._closed and self._pending.empty()):
            points = self._pending.get()
            while not self._pending.empty():
                points += self._pending.get()
            self._job.server.publish(self._job.lease, points)
