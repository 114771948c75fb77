"""The trash. Deleting a run hides it whole for a week, and only then do its rows and files go."""

import contextlib
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from webapp.accounts.models import Role, User
from webapp.core.errors import Conflict
from webapp.core.storage.deletion import delete_later
from webapp.jobs.models import ACTIVE, State
from webapp.projects import access
from webapp.runs import lifecycle, retention
from webapp.runs.models import KEPT_IN_TRASH, Experiment, Run

PURGES_PER_ROUND = 100


def contents(user: User, role: Role = Role.VIEWER) -> QuerySet[Run]:
    deleted = Run.with_trash.exclude(deleted=None).filter(access.within(user, "experiment__project", role))
    return deleted.select_related("experiment__project").order_by("-deleted", "seed")


@transaction.atomic
def delete(run_id: str, by: object, moment: datetime | None = None) -> None:
    """Puts a run in the trash.

    Runs deleted together share a `moment`, so that they can be restored together.
    """
    run = lifecycle.locked(run_id)
    if run.state == State.RUNNING:
        raise Conflict("The run is running. Cancel it first.")
    if run.snapshots.filter(pinned=True).exists():
        raise Conflict("The run has a pinned snapshot. Unpin it first.")
    if run.state == State.QUEUED:
        # Or restoring it would start it unasked.
        lifecycle.pause(run_id, by)
    retention.delete_playbacks(run.playbacks.filter(state__in=ACTIVE))
    lifecycle.event(run, f"Deleted by {by}.").save()
    Run.objects.filter(pk=run_id).update(deleted=moment or timezone.now())
    if not run.experiment.runs.exists():
        # The same request may now launch anew.
        Experiment.objects.filter(pk=run.experiment_id).update(idempotency_key="")


def _locked(run_id: str) -> Run:
    return Run.with_trash.exclude(deleted=None).select_for_update().get(pk=run_id)


@transaction.atomic
def restore(run_id: str, by: object) -> None:
    lifecycle.event(_locked(run_id), f"Restored by {by}.").save()
    Run.with_trash.filter(pk=run_id).update(deleted=None)


@transaction.atomic
def purge(run_id: str) -> None:
    """Deletes a run in the trash for good. Its forks keep what they need."""
    run = _locked(run_id)
    retention.delete_playbacks(run.playbacks.all())
    for snapshot in run.snapshots.all():
        retention.discard(snapshot)
    delete_later(f"runs/{run.id}/")
    sources, experiment_id = {run.origin, run.experiment.start}, run.experiment_id
    run.delete()
    Experiment.objects.filter(pk=experiment_id, runs=None).delete()
    for source in sources:
        if source and not (source.run_id or source.uploader_id):
            retention.discard(source)


def purge_expired() -> None:
    expired = Run.with_trash.filter(deleted__lt=timezone.now() - KEPT_IN_TRASH)
    for run_id in list(expired.values_list("id", flat=True)[:PURGES_PER_ROUND]):
        # A user, or another scheduler, may have got there first.
        with contextlib.suppress(Run.DoesNotExist):
            purge(run_id)
