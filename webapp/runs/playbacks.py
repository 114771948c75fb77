"""The queue of playbacks. Each worker plays one at a time, beside its runs."""

import secrets
from contextlib import ExitStack, suppress
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from pydantic import Field

from rlcore.core.errors import DatasetError, spec_error
from rlcore.core.fields import Count, StrictModel
from rlcore.data.datasets.record_options import RecordOptions
from rlcore.envs import catalog
from rlcore.envs.recorded import CANNOT_STEP, DATASET_ONLY_ENV
from rlcore.planning.validation import ValidationRequest
from rlcore.spec import own_code
from rlcore.spec.experiment import EnvArgs, Seed
from webapp.accounts.models import User
from webapp.code import permissions
from webapp.core import broker
from webapp.core.errors import Conflict, Pending
from webapp.core.storage.deletion import delete_later
from webapp.datasets import storing
from webapp.datasets.models import Dataset, DatasetPart
from webapp.jobs import leases
from webapp.jobs.models import State
from webapp.metrics.points import json_numbers
from webapp.runs import retention, snapshots, validation
from webapp.runs.models import Playback, Run, Snapshot
from webapp.worker_interface.payloads import PlaybackResult
from webapp.workers.models import SlurmSubmitter, Worker

MAX_VIDEO_EPISODES = 10
LOOKED_AT_PER_PASS = 200
WAITS_ITS_TURN = "Waiting for another evaluation or video to end."


class PlaybackRequest(StrictModel):
    episodes: Count | None = Field(
        None,
        ge=1,
        le=100_000,
        description="Number of episodes. Default: the run's own number, or 1 for a video.",
    )
    seed: Seed | None = Field(None, description="Seed. Default: the run's, which repeats its own evaluation.")
    env_args: EnvArgs = Field({}, description="env_args, laid over the evaluation's. For held-out levels.")


class DatasetRequest(RecordOptions):
    dataset: storing.DatasetName = Field(description="Dataset name. One that exists is added to.")
    seed: Seed | None = Field(None, description="Seed of the episodes and the noise. Default: a fresh one.")


@transaction.atomic
def queue(
    snapshot_id: str, request: PlaybackRequest, records_video: bool, by: User | None, **dataset_fields: Any
) -> Playback:
    """Queues a playback. With no user, it is one of the videos that the spec asks for."""
    # The lock keeps retention from taking the snapshot meanwhile.
    snapshot = Snapshot.objects.visible().select_for_update(of=["self"]).get(pk=snapshot_id)
    spec = snapshot.plan["spec"]
    snapshots.check_has_policy(snapshot)
    if spec["env"] == DATASET_ONLY_ENV:
        raise Conflict(f"{CANNOT_STEP} Publish the policy, and play it with rldeck act.")
    if by:
        permissions.check(by, spec)
        permissions.check(by, {"env_args": request.env_args})
    episodes = request.episodes or (1 if records_video else spec["evaluation"]["episodes"] or 10)
    if records_video and episodes > MAX_VIDEO_EPISODES:
        raise spec_error("episodes", f"A video may show {MAX_VIDEO_EPISODES} episodes at most.")
    broker.wake_scheduler()
    return Playback.objects.create(
        run_id=snapshot.run_id,
        snapshot=snapshot,
        step=snapshot.step,
        episodes=episodes,
        seed=spec["seeds"][0] if request.seed is None else request.seed,
        env_args=request.env_args,
        records_video=records_video,
        periodic=by is None,
        user=by,
        **dataset_fields,
    )


def record(snapshot_id: str, request: DatasetRequest, by: User) -> Playback:
    _check_fits(name := request.dataset, Snapshot.objects.visible().get(pk=snapshot_id), by)
    # So that recording again adds other episodes, and not the same.
    fresh = secrets.randbelow(2**31)
    playback_request = PlaybackRequest(
        episodes=request.episodes, seed=fresh if request.seed is None else request.seed
    )
    return queue(snapshot_id, playback_request, False, by, dataset=name, noise=request.noise)


def _check_fits(name: str, snapshot: Snapshot, by: User) -> None:
    try:
        storing.check_in_project(name, snapshot.project)
    except DatasetError as error:
        raise spec_error("dataset", str(error)) from None
    if snapshot.of_script or not (dataset := Dataset.objects.filter(name=name).first()):
        return
    # A user's own code may need a worker's answer. Its episodes are checked in any case.
    with suppress(Pending):
        (result,) = validation.without_inputs(
            by, [ValidationRequest(experiment=snapshot.plan["spec"])], timeout=0
        )
        if result.spaces and (
            reason := result.spaces.mismatch(dataset.layout, "The policy", f"the dataset {name}")
        ):
            raise spec_error("dataset", reason)


def queue_video_if_due(run: Run, snapshot: Snapshot, at_end: bool = False) -> None:
    if not (every := run.spec.get("videos", {}).get("every")):
        return
    steps = run.playbacks.filter(periodic=True).values_list("step", flat=True)
    last = steps.last() or (run.origin.step if run.origin else 0)
    if snapshot.step // every > last // every or (at_end and last < snapshot.step):
        queue(snapshot.id, PlaybackRequest(), records_video=True, by=None)


def visible() -> QuerySet[Playback]:
    return Playback.objects.filter(run__deleted=None)


@transaction.atomic
def delete(playback_id: str) -> None:
    """Deletes a playback and its video. One that is playing stops."""
    visible().get(pk=playback_id)
    retention.delete_playbacks(Playback.objects.filter(pk=playback_id))


def video_key(playback: Playback) -> str:
    if not playback.video_key:
        raise Conflict(playback.error or f"There is no video: the {playback} is {playback.state}.")
    return playback.video_key


def place() -> None:
    """Gives queued playbacks to workers. Those that a user asked for go first."""
    queued = Playback.objects.filter(state=State.QUEUED)
    queued.filter(snapshot=None).update(
        state=State.FAILED, error="Its snapshot was deleted first.", reason=""
    )
    wanted = ("id", "reason", "snapshot__project", "snapshot__plan__spec")
    if not (
        waiting := list(queued.order_by("periodic", "created").values_list(*wanted)[:LOOKED_AT_PER_PASS])
    ):
        return
    workers = list(Worker.objects.available().order_by("usage__cpu_percent"))
    submitters = list(SlurmSubmitter.objects.online())
    busy = set(Playback.objects.filter(state=State.RUNNING).values_list("worker", flat=True))
    for playback_id, old_reason, project_id, spec in waiting:
        able = [
            worker for worker in workers if worker.serves(project_id) and _can_play(worker.inventory, spec)
        ]
        row = queued.filter(pk=playback_id)
        if free := next((worker for worker in able if worker.id not in busy), None):
            busy.add(free.id)
            leases.grant(free, row)
            continue
        if able:
            reason = WAITS_ITS_TURN
        elif awaited := [
            submitter for submitter in submitters if slurm_can_play(submitter, project_id, spec)
        ]:
            reason = awaited[0].waiting_reason
        elif any(_can_play(worker.inventory, spec) for worker in workers):
            reason = "Every worker that could play it has a token for other projects."
        elif any(
            _can_play(worker.inventory, spec) for worker in Worker.objects.online().filter(draining=True)
        ):
            reason = "Every worker that could play it is drained."
        elif not workers:
            reason = "No worker is taking jobs."
        else:
            reason = f"No worker that takes jobs has {spec['algorithm']} and {_env(spec)}."
        if reason != old_reason:
            row.update(reason=reason)


def slurm_can_play(submitter: SlurmSubmitter, project_id: str, spec: dict[str, Any]) -> bool:
    inventory = submitter.inventory or {}
    return submitter.token.serves(project_id) and (
        not inventory.get("algorithms") or _can_play(inventory, spec)
    )


def _can_play(inventory: dict[str, Any], spec: dict[str, Any]) -> bool:
    return bool(own_code.field_with_code(spec)) or (
        spec["algorithm"] in inventory["algorithms"] and catalog.is_among(_env(spec), inventory["envs"])
    )


def _env(spec: dict[str, Any]) -> str:
    return str(spec["evaluation"].get("env", spec["env"]))


def requeue_expired() -> None:
    leases.requeue_expired(Playback, PlaybackLease)


class PlaybackLease(leases.ShortJobLease[Playback]):
    """The lease on a playback, which also looks after its uploads and the snapshot that it kept alive."""

    def __init__(self, playback_id: str, attempt: int) -> None:
        super().__init__(Playback, playback_id, attempt)
        self.video_key = f"videos/{playback_id}-{attempt}.webm"
        self.dataset_key = f"datasets/{playback_id}-{attempt}.zip"

    def store_result(self, result: PlaybackResult) -> None:
        playback, file = self._job.first(), result.dataset
        video_key = self.video_key if playback and playback.records_video else ""
        try:
            with ExitStack() as stack:
                if playback and file:
                    part = DatasetPart(
                        key=self.dataset_key, size=file.size, sha256=file.sha256, user=playback.user
                    )
                    # It may rewrite the file, which takes too long for a transaction.
                    new = stack.enter_context(storing.without_copies(playback.dataset, part, file.summary))
                stack.enter_context(transaction.atomic())
                ended = self._end(
                    state=State.SUCCEEDED,
                    returns=json_numbers(result.returns),
                    metrics=dict(
                        zip(result.metrics, json_numbers(list(result.metrics.values())), strict=True)
                    ),
                    video_key=video_key,
                )
                if ended and playback and file:
                    is_added = storing.attach(playback.project, playback.dataset, part, new) is part
                    if copies := len(file.summary.episodes) - is_added * len(new.episodes):
                        said = f"The dataset had {copies:,} of these episodes already."
                        Playback.objects.filter(pk=playback.pk).update(reason=said)
        except DatasetError as error:
            self.fail(str(error))
        if file:
            # The file is deleted only if no row refers to it.
            delete_later(self.dataset_key)

    def retry(self, cause: str, is_fault: bool = True) -> None:
        super().retry(cause, is_fault)
        delete_later(self.video_key)
        delete_later(self.dataset_key)

    @transaction.atomic
    def _end(self, **fields: Any) -> bool:
        run = Run.objects.select_for_update().filter(pk__in=self._job.values("run")).first()
        if not (ended := super()._end(**fields)):
            delete_later(self.video_key)
        elif run:
            # Its snapshot may have been kept only for this.
            retention.apply_policy(run, succeeded=run.state == State.SUCCEEDED)
        return ended
