"""A worker's calls to the server about one job."""

import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from rlcore.core import disk
from webapp.core.retry import retry
from webapp.worker_interface.payloads import AttemptResult, JobKind, LeaseKey, WriteBatch
from webapp.worker_interface.server import Server

STORAGE_RETRY_SECONDS = (1, 2, 4, 8, 15, 30, 60)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class JobClient:
    """Holds the job's lease key, retries calls through an outage, and numbers the writes."""

    def __init__(
        self, server: Server, kind: JobKind, job_id: str, attempt: int, give_up: threading.Event | None = None
    ) -> None:
        self.server = server
        self.lease = LeaseKey(kind=kind, job_id=job_id, attempt=attempt, holder=secrets.token_hex(6))
        self._give_up = give_up
        self._sequence = 0

    def call(
        self,
        method: Callable[Concatenate[LeaseKey, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Calls a method of `server` with the lease key, until the server answers."""
        return retry(lambda: method(self.lease, *args, **kwargs), self._give_up)

    def upload(self, path: Path) -> None:
        """Waits out a fault of storage for two minutes, unless its disk is full."""
        for delay in STORAGE_RETRY_SECONDS:
            try:
                return self.call(self.server.upload, path.name, path)
            except OSError as error:
                if disk.is_full(error):
                    raise
                time.sleep(delay)
        return self.call(self.server.upload, path.name, path)

    def write(self, batch: WriteBatch) -> None:
        self.call(self.server.write, self._sequence, batch)
        self._sequence += 1

    def finish_attempt(self, result: AttemptResult) -> None:
        self.call(self.server.finish_attempt, self._sequence, result)
