"""Leases, the one way in which a worker changes a job.

The scheduler grants a lease by raising the job's attempt number, which is the fencing token. Every write is
an UPDATE that is conditional on that number, so a worker that was presumed lost can change nothing.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from webapp.core import broker
from webapp.core.clock import has_heartbeat
from webapp.core.errors import LeaseLost
from webapp.jobs.models import Job, ShortJob, State
from webapp.workers.models import Worker

MAX_SHORT_JOB_FAULTS = 3
AnyJob = TypeVar("AnyJob", bound=Job)
AnyShortJob = TypeVar("AnyShortJob", bound=ShortJob)


class Lease(Generic[AnyJob]):
    """The right to one attempt at one job. After a database error, any call may simply be made again."""

    def __init__(self, model: type[AnyJob], job_id: str, attempt: int) -> None:
        self._job = model._default_manager.filter(pk=job_id, attempt=attempt, state=State.RUNNING)
        """The job's row for as long as the lease lasts, and no row afterwards."""
        self._claim_row: QuerySet[Any] = self._job
        """The row whose `claim` column names the holder."""

    def renew(self) -> None:
        """Records a heartbeat. In a transaction, that also locks the job until the end."""
        if not self._job.update(heartbeat=Now()):
            raise LeaseLost

    @transaction.atomic
    def claim(self, holder: str) -> AnyJob:
        """Gives the job to the first holder that asks, however often its task is delivered."""
        self.renew()
        if not self._claim_row.filter(claim__in=["", holder]).update(claim=holder):
            raise LeaseLost
        return self._job.get()


class ShortJobLease(Lease[AnyShortJob]):
    """A lease on a playback or a probe, whose only write is its result. A late result changes nothing."""

    def succeed(self, **fields: Any) -> None:
        self._end(state=State.SUCCEEDED, **fields)

    def fail(self, error: str) -> None:
        self._end(state=State.FAILED, error=error)

    def retry(self, cause: str, is_fault: bool = True) -> None:
        if not self._job.filter(faults__lt=MAX_SHORT_JOB_FAULTS).update(
            state=State.QUEUED, reason=cause, faults=F("faults") + is_fault
        ):
            self.fail(f"{cause} It was tried {MAX_SHORT_JOB_FAULTS + 1} times.")

    def _end(self, **fields: Any) -> bool:
        ended = self._job.update(**fields)
        broker.wake_scheduler()
        return bool(ended)


def grant(worker: Worker, queued: QuerySet[AnyShortJob]) -> None:
    """Opens the next attempt of these short jobs on `worker`."""
    queued.update(
        state=State.RUNNING, reason="", worker=worker, attempt=F("attempt") + 1, claim="", heartbeat=Now()
    )


def requeue_expired(
    model: type[AnyShortJob], lease_of: Callable[[str, int], ShortJobLease[AnyShortJob]]
) -> None:
    """Requeues the short jobs whose heartbeats have stopped."""
    expired = model._default_manager.filter(~has_heartbeat(), state=State.RUNNING)
    for job in expired.select_for_update(skip_locked=True):
        lease_of(job.id, job.attempt).retry("Its worker was lost.")
