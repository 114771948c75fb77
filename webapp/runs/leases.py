"""A worker's only way to change a run. Every write is conditional on the attempt's number."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.db.models.functions import Now

from webapp.core.errors import Fenced
from webapp.core.ids import new_id
from webapp.jobs.models import State
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import lifecycle, playbacks, retention
from webapp.runs.lifecycle import Outcome
from webapp.runs.models import Attempt, LogPiece, Run, Snapshot


@dataclass
class Batch:
    """What an attempt has produced since its last write. It is stored whole, and once."""

    points: dict[str, Points] = field(default_factory=dict)
    log: str = ""
    notes: list[str] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    progress: dict[str, Any] = field(default_factory=dict)
    """New values of the run's fields."""


class Lease:
    """One task's hold on one attempt. After a database error, any call may simply be made again."""

    def __init__(self, run_id: str, number: int) -> None:
        self.run_id, self.number = run_id, number
        self._claim = new_id()
        self._writes = 0
        self._run = Run.objects.filter(pk=run_id, attempt=number, state=State.RUNNING)
        self._attempt = Attempt.objects.filter(run=run_id, number=number)

    def _held(self) -> Run:
        """Heartbeats, and locks the run until the transaction ends."""
        if not self._run.update(heartbeat=Now()):
            raise Fenced
        return self._run.get()

    @transaction.atomic
    def claim(self) -> Run:
        """Of several deliveries of one message, only the first gets the run."""
        run = self._held()
        if not self._attempt.filter(claim__in=["", self._claim]).update(claim=self._claim):
            raise Fenced
        self._run.update(claimed=True)
        return run

    def wish(self) -> str:
        wish = self._run.values_list("wish", flat=True).first()
        if wish is None:
            raise Fenced
        return wish

    def starting_points(self) -> list[Snapshot]:
        """The snapshots that the run could carry on from, newest first."""
        own = Snapshot.objects.filter(run=self.run_id).reverse()
        return [*own, *Snapshot.objects.filter(forks=self.run_id)]

    @transaction.atomic
    def begin(self, snapshot: Snapshot | None, damaged: Mapping[Snapshot, str]) -> dict[str, int]:
        """Takes the run's history back to `snapshot`, and gives the length of each series."""
        run = self._held()
        if (cut := self._attempt.get().cut) is not None:
            return dict(cut)
        for other, fault in damaged.items():
            assert snapshot is not None
            lifecycle.event(run, f"{fault} Falling back to the snapshot at step {snapshot.step:,}.").save()
            if Snapshot.objects.filter(pk=other.pk).exists():
                retention.discard(other)
        if not snapshot and run.runtime:
            lifecycle.event(run, "There is no snapshot yet, so it starts again from step 0.").save()
        counts = series.cut(run.id, snapshot.counts if snapshot else {})
        step = snapshot.step if snapshot else 0
        self._attempt.update(cut=counts, first_step=step)
        self._run.update(step=step)
        return counts

    def write(self, batch: Batch) -> None:
        self._once(lambda run: _store(run, batch))

    def close(self, outcome: Outcome, message: str) -> None:
        self._once(lambda run: _close(run, outcome, message))

    def _once(self, action: Callable[[Run], None]) -> None:
        with transaction.atomic():
            run = self._held()
            # If the reply to a commit was lost, the count has moved and the repeat does nothing.
            if self._attempt.filter(writes=self._writes).update(writes=self._writes + 1):
                action(run)
        self._writes += 1


def _close(run: Run, outcome: Outcome, message: str) -> None:
    if outcome == Outcome.SUCCEEDED and (last := run.snapshots.last()):
        playbacks.film_if_due(run, last, at_end=True)
    lifecycle.close_attempt(run, outcome, message)


def _store(run: Run, batch: Batch) -> None:
    progress = batch.progress | ({"faults": 0} if batch.snapshots else {})
    Run.objects.filter(pk=run.pk).update(**progress)
    run.step = progress.get("step", run.step)
    series.append(run.id, batch.points)
    if batch.log:
        LogPiece.objects.create(run=run, text=batch.log)
    for note in batch.notes:
        lifecycle.event(run, note).save()
    for snapshot in batch.snapshots:
        snapshot.number = (run.snapshots.aggregate(last=Max("number"))["last"] or 0) + 1
        snapshot.project_id = run.experiment.project_id
        snapshot.save(force_insert=True)
        playbacks.film_if_due(run, snapshot)
    if batch.snapshots:
        retention.thin(run)
