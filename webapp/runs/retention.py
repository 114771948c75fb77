"""Which snapshots stay, and how they are discarded.

A row goes first, in one transaction with a `PendingDeletion`; the scheduler removes the file later. So no
crash leaves a snapshot without its file, or a file that nothing will ever remove.
"""

from django.db import transaction
from django.db.models import QuerySet

from rlcore.snapshots.retention import best as best
from rlcore.snapshots.retention import unkept
from rlcore.snapshots.thinning import KEPT_FOR_RESUMING
from rlcore.spec.experiment import Snapshots
from webapp.core.errors import Conflict
from webapp.core.storage.deletion import delete_later
from webapp.jobs.models import ACTIVE, State
from webapp.runs.models import Experiment, Playback, Run, Snapshot


def attempt_folder(run_id: str, attempt: int) -> str:
    return f"runs/{run_id}/attempt-{attempt}"


def apply_policy(run: Run, succeeded: bool = False) -> None:
    """Discards the snapshots that the spec's `snapshots.keep` does not keep, and thins the older ones."""
    policy = Snapshots.model_validate(run.spec["snapshots"])
    if policy.keep != "all":
        for snapshot in unkept(list(run.snapshots.defer("plan", "runtime", "counts")), policy, succeeded):
            if not _in_use(snapshot):
                discard(snapshot)
    if policy.replay == "newest":
        newest = list(run.snapshots.reverse().values_list("pk", flat=True)[:KEPT_FOR_RESUMING])
        for snapshot in run.snapshots.exclude(thin_key="").exclude(pk__in=newest).only("pk"):
            if not _in_use(snapshot):
                _thin(_locked(snapshot))


def _thin(snapshot: Snapshot) -> None:
    delete_later(snapshot.key)
    snapshot.key, snapshot.size, snapshot.sha256 = snapshot.thin_key, snapshot.thin_size, snapshot.thin_sha256
    snapshot.thinned, snapshot.thin_key, snapshot.thin_size, snapshot.thin_sha256 = True, "", 0, ""
    snapshot.save()


def _in_use(snapshot: Snapshot) -> bool:
    # Locked and read again, since a user may be pinning, forking or playing it.
    return (
        _locked(snapshot).pinned
        or _has_forks(snapshot)
        or snapshot.playbacks.filter(state__in=ACTIVE).exists()
    )


def _has_forks(snapshot: Snapshot) -> bool:
    return (
        Run.with_trash.filter(origin=snapshot).exists() or Experiment.objects.filter(start=snapshot).exists()
    )


def _locked(snapshot: Snapshot) -> Snapshot:
    return Snapshot.objects.select_for_update().get(pk=snapshot.pk)


def discard(snapshot: Snapshot) -> None:
    """Takes a snapshot from its run. Its file stays for as long as a fork or another run starts from it."""
    if _has_forks(snapshot := _locked(snapshot)):
        Snapshot.objects.filter(pk=snapshot.pk).update(run=None, uploader=None)
    else:
        for key in filter(None, (snapshot.key, snapshot.thin_key)):
            delete_later(key)
        # With no run, no page would show them any more.
        delete_playbacks(snapshot.playbacks.filter(run=None))
        snapshot.delete()


def delete_playbacks(playbacks: QuerySet[Playback]) -> None:
    for key in playbacks.exclude(video_key="").values_list("video_key", flat=True):
        delete_later(key)
    playbacks.delete()


def pin(snapshot_id: str, pinned: bool) -> None:
    if not Snapshot.objects.visible().filter(pk=snapshot_id).update(pinned=pinned):
        raise Snapshot.DoesNotExist


@transaction.atomic
def delete_snapshot(snapshot: Snapshot) -> None:
    if snapshot.run_id:
        run = Run.objects.select_for_update().get(pk=snapshot.run_id)
        if run.state != State.SUCCEEDED and snapshot in run.snapshots.reverse()[:KEPT_FOR_RESUMING]:
            raise Conflict("Until a run succeeds, its two newest snapshots stay so that it can resume.")
    if _locked(snapshot).pinned:
        raise Conflict("The snapshot is pinned. Unpin it first.")
    discard(snapshot)
