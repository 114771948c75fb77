"""External runs, which train elsewhere and only report their points here."""

import contextlib
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from django.db import transaction
from django.db.models.functions import Now
from pydantic import BaseModel, ConfigDict, Field, model_validator
from redis import RedisError

from rlcore.core.errors import spec_error
from rlcore.core.fields import ANY_CASE, MAX_COUNT, MAX_SERIES, Count, StrictModel
from rlcore.spec.experiment import MAX_TAGS, Label, PlainValues
from webapp.accounts import idempotency
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.core.errors import Conflict
from webapp.jobs.models import State
from webapp.metrics import live, series
from webapp.metrics.points import Points
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.runs import configs, launch, lifecycle
from webapp.runs.labels import Notes
from webapp.runs.models import COLOURS, Experiment, Kind, Run, Tag

# The year 5138, which also catches times in milliseconds.
LATEST_TIME = 10**11
# More than this at once is history. Open pages get it from the database.
MAX_LIVE_POINTS = 1000


class ExternalRun(StrictModel):
    name: Label
    project: Label = "default"
    experiment: Label | None = Field(
        None, description="Experiment name or id. Runs that share it are seeds of one experiment."
    )
    seed: Count | None = Field(None, ge=0)
    algorithm: Label | None = None
    env: Label | None = None
    steps: Count | None = Field(None, ge=1, description="Total steps, for the progress bar.")
    params: PlainValues = {}
    tags: tuple[Label, ...] = Field((), max_length=MAX_TAGS)


class MetricPoints(BaseModel):
    """Points of one series."""

    model_config = ConfigDict(extra="forbid")

    name: Label
    steps: list[Annotated[int, Field(ge=0, le=MAX_COUNT)]] = Field(fail_fast=True)
    values: list[float] = Field(fail_fast=True, description='Numbers, or "NaN", "Infinity" or "-Infinity".')
    times: Annotated[list[Annotated[float, Field(ge=0, le=LATEST_TIME)]], Field(fail_fast=True)] | None = (
        Field(None, description="Wall times, in seconds since 1970. Default: now.")
    )
    start: int | None = Field(
        None,
        ge=0,
        le=MAX_COUNT,
        description="Index of the first point in the series. It makes a repeat harmless.",
    )

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        for field, column in {"values": self.values, "times": self.times}.items():
            if column is not None and len(column) != len(self.steps):
                raise spec_error(
                    field, f"Has {len(column)} items, and steps has {len(self.steps)}. They must match."
                )
        return self

    def points(self) -> Points:
        times = np.full(len(self.steps), time.time()) if self.times is None else self.times
        return Points.of(self.steps, self.values, times)


class RunFinish(StrictModel):
    """How an external run ended."""

    state: Annotated[Literal["succeeded", "failed", "cancelled"], ANY_CASE] = "succeeded"
    error: Notes = Field("", description="Error message, if it failed.")


def lock_owner(owner: User) -> None:
    """Serialises a user's new runs until the transaction ends, so a job array's seeds find each other."""
    User.objects.select_for_update().get(pk=owner.pk)


@transaction.atomic
def create(owner: User, given: ExternalRun, idempotency_key: str = "") -> Run:
    lock_owner(owner)
    source = idempotency_key and idempotency.digest([owner.pk, idempotency.checked_key(idempotency_key)])
    request = idempotency.digest(given.model_dump(mode="json"))
    if source and (earlier := Run.objects.filter(source=source).first()):
        if earlier.plan["request"] != request:
            raise idempotency.key_reuse_error()
        access.require(owner, earlier.project, Role.MEMBER)
        return earlier
    return begin(owner, given, f"Reported by {owner}.", source, request=request)


def begin(owner: User, given: ExternalRun, message: str, source: str, **extra_plan: Any) -> Run:
    """Creates a running external run. Call `lock_owner` first."""
    spec = given.model_dump(mode="json", exclude={"experiment", "seed"}, exclude_none=True)
    experiment = _experiment_for(owner, given, spec)
    run = Run.objects.create(
        experiment=experiment,
        kind=Kind.EXTERNAL,
        name=given.name,
        seed=given.seed,
        plan={"spec": spec | {"seeds": [] if given.seed is None else [given.seed]}, **extra_plan},
        config_hash=configs.register(spec),
        colour=(experiment.colour + experiment.runs.count()) % COLOURS,
        source=source,
        began=time.time(),
        state=State.RUNNING,
        steps=given.steps,
        step_unit="steps",
    )
    Tag.objects.bulk_create(Tag(run=run, name=name) for name in dict.fromkeys(given.tags))
    lifecycle.event(run, message, State.RUNNING).save()
    audit_log.add_subject(experiment.project, run)
    return run


def _experiment_for(owner: User, given: ExternalRun, spec: dict[str, Any]) -> Experiment:
    if named := Experiment.objects.filter(access.within(owner), pk=given.experiment or "").first():
        access.require(owner, named.project, Role.MEMBER)
        if named.kind != Kind.EXTERNAL:
            raise spec_error("experiment", "That experiment trains here, so no other run can join it.")
        return named
    project = get_or_create_project(owner, given.project)
    if given.experiment:
        # By the name that it was made with, which a later renaming does not change.
        external = owner.experiments.filter(kind=Kind.EXTERNAL, project=project)
        if joined := external.filter(request_digest=idempotency.digest(given.experiment)).first():
            return joined
    name = given.experiment or given.name
    return Experiment.objects.create(
        project=project,
        owner=owner,
        name=name,
        kind=Kind.EXTERNAL,
        colour=launch.next_colour(),
        spec=spec | {"name": name},
        needs={},
        request_digest=idempotency.digest(name) if given.experiment else "",
    )


@transaction.atomic
def report(run_id: str, sent: MetricPoints) -> int:
    """Appends those points that the series does not have yet, and gives its length."""
    run = lifecycle.locked(run_id)
    if not run.external:
        raise Conflict("The run trains here, so its points come only from its worker.")
    count = run.series.filter(name=sent.name).values_list("count", flat=True).first() or 0
    start = count if sent.start is None else sent.start
    if start > count:
        raise Conflict(f"{sent.name} has {count:,} points, so a start of {start:,} would leave a hole.")
    fresh = sent.points()[count - start :]
    if not len(fresh):
        return count
    if run.state != State.RUNNING:
        raise Conflict(f"The run has ended as {run.state}, and takes no more points.")
    store(run, {sent.name: fresh}, any_new_name=not count)
    if len(fresh) <= MAX_LIVE_POINTS:
        transaction.on_commit(lambda: _publish(run_id, live.Slice.of(sent.name, run.attempt, count, fresh)))
    return count + len(fresh)


def store(run: Run, additions: Mapping[str, Points], any_new_name: bool = True) -> None:
    """Appends points to a run whose lock the caller holds."""
    if any_new_name and len(series.counts(run.id).keys() | additions.keys()) > MAX_SERIES:
        raise spec_error("name", f"A run may have {MAX_SERIES:,} metrics at most.")
    series.append(run.id, additions)
    some = [points for points in additions.values() if len(points)]
    run.step = max([run.step, *(int(points.steps.max()) for points in some)])
    run.began = min([run.began or 0, *(int(points.milliseconds.min()) / 1000 for points in some)])
    Run.objects.filter(pk=run.pk).update(step=run.step, began=run.began, heartbeat=Now())


def _publish(run_id: str, part: live.Slice) -> None:
    with contextlib.suppress(RedisError):
        live.publish(run_id, [part])


def finish(run_id: str, result: RunFinish, by: object) -> None:
    lifecycle.finish_external(
        run_id, State(result.state), result.error or f"Ended as {result.state} by {by}."
    )
