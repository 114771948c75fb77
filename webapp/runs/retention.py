"""Which snapshots stay, and how files leave storage.

A row goes first, in one transaction with a `Sweeping`; the scheduler removes the file later.
So no crash leaves a snapshot without its file, or a file that nothing will ever remove.
"""

from django.db import transaction

from rlcore.spec.experiment import Snapshots
from webapp.runs.errors import Conflict
from webapp.runs.models import Experiment, Run, Snapshot, State, Sweeping
from webapp.storage import store

# One may turn out damaged.
KEPT_FOR_RESUMING = 2


def attempt_folder(run_id: str, attempt: int) -> str:
    return f"runs/{run_id}/attempt-{attempt}"


def sweep_later(path: str) -> None:
    Sweeping.objects.create(path=path)


def sweep() -> None:
    for sweeping in list(Sweeping.objects.order_by("pk")[:1000]):
        keys = store().keys(sweeping.path) if sweeping.path.endswith("/") else [sweeping.path]
        named = set(Snapshot.objects.filter(key__in=keys).values_list("key", flat=True))
        for key in set(keys) - named:
            store().delete(key)
        sweeping.delete()


def best(snapshots: list[Snapshot]) -> Snapshot | None:
    """By evaluation. Of equals, the later."""
    scored = [snapshot for snapshot in snapshots if snapshot.eval_return is not None]
    return max(scored, key=lambda snapshot: (snapshot.eval_return, snapshot.step), default=None)


def thin(run: Run, succeeded: bool = False) -> None:
    """Applies `snapshots.keep`."""
    policy = Snapshots.model_validate(run.spec["snapshots"])
    if policy.keep == "all":
        return
    snapshots = list(run.snapshots.defer("plan", "runtime", "counts"))
    newest = KEPT_FOR_RESUMING if not succeeded else 0 if policy.keep == "none" else 1
    kept = {*snapshots[::-1][:newest], best(snapshots) if policy.keep_best else None}
    for snapshot in snapshots:
        nth = isinstance(policy.keep, int) and snapshot.number % policy.keep == 0
        # Locked and read again, since a user may be pinning or forking it.
        if not (nth or snapshot in kept) and not _locked(snapshot).pinned and not snapshot.forks.exists():
            discard(snapshot)


def _locked(snapshot: Snapshot) -> Snapshot:
    return Snapshot.objects.select_for_update().get(pk=snapshot.pk)


def discard(snapshot: Snapshot) -> None:
    """Takes it from its run. Its file stays for as long as a fork starts from it."""
    if _locked(snapshot).forks.exists():
        Snapshot.objects.filter(pk=snapshot.pk).update(run=None, uploader=None)
    else:
        sweep_later(snapshot.key)
        snapshot.delete()


def pin(snapshot_id: str, pinned: bool) -> None:
    if not Snapshot.objects.filter(pk=snapshot_id).update(pinned=pinned):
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


@transaction.atomic
def delete_run(run_id: str) -> None:
    run = Run.objects.select_for_update().get(pk=run_id)
    if run.state == State.RUNNING:
        raise Conflict("The run is running. Cancel it first.")
    if run.snapshots.filter(pinned=True).exists():
        raise Conflict("The run has a pinned snapshot. Unpin it first.")
    for snapshot in run.snapshots.all():
        discard(snapshot)
    sweep_later(f"runs/{run.id}/")
    origin, experiment_id = run.origin, run.experiment_id
    run.delete()
    Experiment.objects.filter(pk=experiment_id, runs=None).delete()
    if origin and not (origin.run_id or origin.uploader_id):
        discard(origin)
