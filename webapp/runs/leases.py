"""The lease on a run: a worker's only way to change it."""

from collections.abc import Mapping

from django.db import transaction
from django.db.models import Max

from webapp.core.errors import LeaseLost
from webapp.core.storage.deletion import delete_later
from webapp.jobs.leases import Lease
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs import corrections, files, lifecycle, playbacks, retention, snapshots
from webapp.runs.models import Attempt, LogChunk, Run, Snapshot
from webapp.worker_interface.payloads import AttemptResult, Outcome, StoredSnapshot, WriteBatch


class RunLease(Lease[Run]):
    """Adds numbered writes, so that one whose reply was lost can be repeated without effect."""

    def __init__(self, run_id: str, attempt: int) -> None:
        super().__init__(Run, run_id, attempt)
        self._attempt = self._claim_row = Attempt.objects.filter(run=run_id, number=attempt)
        self.folder = f"{retention.attempt_folder(run_id, attempt)}/"
        """Where its files go in storage. The attempt's number keeps them apart from a later attempt's."""

    @transaction.atomic
    def claim(self, holder: str) -> Run:
        run = super().claim(holder)
        self._job.update(claimed=True)
        return run

    def requested_action(self) -> str:
        action = self._job.values_list("requested_action", flat=True).first()
        if action is None:
            raise LeaseLost
        return action

    @transaction.atomic
    def begin(self, snapshot: StoredSnapshot | None, damaged: Mapping[str, str]) -> dict[str, int]:
        """Takes the run's history back to `snapshot`, and gives the length of each series."""
        run = self._locked_run()
        if (cut := self._attempt.get().cut) is not None:
            return dict(cut)
        for snapshot_id, fault in damaged.items():
            assert snapshot is not None
            lifecycle.event(run, f"{fault} Falling back to the snapshot at step {snapshot.step:,}.").save()
            if row := Snapshot.objects.filter(pk=snapshot_id).first():
                retention.discard(row)
        if not snapshot and run.runtime:
            lifecycle.event(run, "There is no snapshot yet, so it starts again from step 0.").save()
        counts = series.cut(run.id, snapshot.counts if snapshot else {})
        step = snapshot.step if snapshot else 0
        self._attempt.update(cut=counts, first_step=step)
        self._job.update(step=step)
        return counts

    @transaction.atomic
    def write(self, sequence: int, batch: WriteBatch) -> dict[str, int]:
        """Gives the index at which each series' new points begin, unless the write is a repeat."""
        run = self._locked_run()
        if not self._count_write(sequence):
            return {}
        self._job.update(**_changed_fields(batch))
        run.step = batch.progress.step if batch.progress else run.step
        points = {name: Points.of(**dict(columns)) for name, columns in batch.points.items()}
        starts = series.append(run.id, points)
        if batch.log:
            LogChunk.objects.create(run=run, text=batch.log)
        for note in batch.notes:
            lifecycle.event(run, note).save()
        if batch.files:
            files.record(run, batch.files, self.folder)
        if batch.labels and run.script:
            corrections.fill_in(run, batch.labels)
        for info in batch.snapshots:
            snapshot = snapshots.new_row(info, key=self.folder + info.file_name, run=run)
            if thin := info.thin_file:
                snapshot.thin_key = self.folder + thin.file_name
                snapshot.thin_size, snapshot.thin_sha256 = thin.size, thin.sha256
            snapshot.number = (run.snapshots.aggregate(last=Max("number"))["last"] or 0) + 1
            snapshot.project_id = run.experiment.project_id
            snapshot.save(force_insert=True)
            playbacks.queue_video_if_due(run, snapshot)
        if batch.snapshots:
            retention.apply_policy(run)
        return starts

    @transaction.atomic
    def finish(self, sequence: int, result: AttemptResult) -> None:
        run = self._locked_run()
        if not self._count_write(sequence):
            return
        if result.outcome == Outcome.SUCCEEDED and (last := run.snapshots.last()):
            playbacks.queue_video_if_due(run, last, at_end=True)
        lifecycle.close_attempt(run, result.outcome, result.message)

    def discard_uploads(self) -> None:
        delete_later(self.folder)

    def _locked_run(self) -> Run:
        self.renew()
        return self._job.get()

    def _count_write(self, sequence: int) -> bool:
        """Whether this write is new. If the reply to its commit was lost, the count has moved already."""
        return bool(self._attempt.filter(writes=sequence).update(writes=sequence + 1))


def _changed_fields(batch: WriteBatch) -> dict[str, object]:
    fields: dict[str, object] = {"faults": 0} if batch.snapshots else {}
    if batch.startup:
        fields |= batch.startup.model_dump()
    if batch.progress:
        fields |= batch.progress.model_dump()
    return fields
