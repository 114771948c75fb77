"""Short jobs that take no slot: behind runs that last for days, they would come too late to be of use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db.models import F, QuerySet
from django.db.models.functions import Now

from webapp.core import broker
from webapp.core.errors import Fenced
from webapp.core.ids import new_id
from webapp.jobs.models import Errand, State
from webapp.workers.models import Worker, lost_before

MAX_FAULTS = 3

Row = TypeVar("Row", bound=Errand)


def hand_to(worker: Worker, queued: QuerySet[Row]) -> None:
    queued.update(
        state=State.RUNNING, reason="", worker=worker, attempt=F("attempt") + 1, claim="", heartbeat=Now()
    )


def take_back_lost(model: type[Row], turn: Callable[[str, int], "Turn[Row]"]) -> None:
    lost = model._default_manager.filter(heartbeat__lt=lost_before(), state=State.RUNNING)
    for row in lost.select_for_update(skip_locked=True):
        turn(row.id, row.attempt).retry("Its worker was lost.")


class Turn(Generic[Row]):
    """One task's hold on one attempt at an errand. Once that is over, it can change nothing."""

    def __init__(self, model: type[Row], errand_id: str, number: int) -> None:
        self._name, self._claim = f"{model.__name__} {errand_id}, attempt {number}", new_id()
        self._held = model._default_manager.filter(pk=errand_id, attempt=number, state=State.RUNNING)

    def __str__(self) -> str:
        return self._name

    def claim(self) -> Row:
        if not self._held.filter(claim__in=["", self._claim]).update(claim=self._claim, heartbeat=Now()):
            raise Fenced
        if row := self._held.first():
            return row
        raise Fenced

    def beat(self) -> None:
        if not self._held.update(heartbeat=Now()):
            raise Fenced

    def succeed(self, **fields: Any) -> None:
        self._end(state=State.SUCCEEDED, **fields)

    def fail(self, error: str) -> None:
        self._end(state=State.FAILED, error=error)

    def retry(self, cause: str, fault: bool = True) -> None:
        if not self._held.filter(faults__lt=MAX_FAULTS).update(
            state=State.QUEUED, reason=cause, faults=F("faults") + fault
        ):
            self.fail(f"{cause} It was tried {MAX_FAULTS + 1} times.")

    def _end(self, **fields: Any) -> bool:
        ended = self._held.update(**fields)
        broker.wake_scheduler()
        return bool(ended)
