"""A worker's calls to the server about one job."""

import secrets
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from webapp.core.retry import retry
from webapp.worker_interface.payloads import AttemptResult, JobKind, LeaseKey, WriteBatch
from webapp.worker_interface.server import Server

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

    def write(self, batch: WriteBatch) -> None:
        self.call(self.server.write, self._sequence, batch)
        self._sequence += 1

    def finish_attempt(self, result: AttemptResult) -> None:
        self.call(self.server.finish_attempt, self._sequence, result)
