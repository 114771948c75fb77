"""External runs, which train elsewhere and only report their points here."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from pydantic import BaseModel, ConfigDict, Field, model_validator
from redis import RedisError

from rlcore.core.errors import SpecError, spec_error
from rlcore.core.fields import ANY_CASE, LATEST_TIME, MAX_COUNT, MAX_SERIES, Count, StrictModel, validate
from rlcore.spec.experiment import MAX_TAGS, Label, PlainValues
from webapp.accounts import idempotency
from webapp.accounts.models import Role, User
from webapp.audit import audit_log
from webapp.core.clock import has_heartbeat
from webapp.core.errors import Conflict
from webapp.jobs.models import State
from webapp.metrics import live, series
from webapp.metrics.models import Series
from webapp.metrics.points import Points
from webapp.people.members import get_or_create_project
from webapp.projects import access
from webapp.projects.models import Project
from webapp.runs import configs, launch, lifecycle
from webapp.runs.labels import Notes
from webapp.runs.models import COLOURS, Experiment, Kind, Run, Tag

# More than this at once is history. Open pages get it from the database.
MAX_LIVE_POINTS, MAX_LIVE_SERIES = 500, 100
SILENCE_WITHOUT_HEARTBEATS = 86_400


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

    @property
    def spec(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"experiment", "seed"}, exclude_none=True)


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


class MetricBatch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    series: list[dict[str, Any]] = Field(
        [],
        max_length=2 * MAX_SERIES,
        description="Points of each series, as `POST /runs/{id}/metrics` takes them.",
    )
    heartbeats: bool = Field(
        False,
        description="Whether you also send empty batches, so that a short silence means a lost run.",
    )

    def checked(self) -> tuple[list[MetricPoints], dict[str, str]]:
        """The valid series, and why each other is not. One bad metric must not cost a script the others."""
        valid: dict[str, MetricPoints] = {}
        refused = {}
        for given in self.series:
            try:
                metric = validate(MetricPoints, given)
            except SpecError as error:
                refused[str(given.get("name"))] = str(error)
                continue
            if valid.setdefault(metric.name, metric) is not metric:
                raise spec_error("series", f"{metric.name} is given twice. Send its points together.")
        return list(valid.values()), refused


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
    spec = given.spec
    experiment = experiment_for(owner, given, spec)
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
        heartbeat=Now(),
        state=State.RUNNING,
        steps=given.steps,
        step_unit="steps",
    )
    Tag.objects.bulk_create(Tag(run=run, name=name) for name in dict.fromkeys(given.tags))
    lifecycle.event(run, message, State.RUNNING).save()
    audit_log.add_subject(experiment.project, run)
    return run


def experiment_for(owner: User, given: ExternalRun, spec: dict[str, Any]) -> Experiment:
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
    digest = idempotency.digest(given.experiment) if given.experiment else ""
    return new_experiment(owner, project, given.experiment or given.name, spec, digest)


def new_experiment(owner: User, project: Project, name: str, spec: dict[str, Any], digest: str) -> Experiment:
    """Later runs find it by `digest`."""
    return Experiment.objects.create(
        project=project,
        owner=owner,
        name=name,
        kind=Kind.EXTERNAL,
        colour=launch.next_colour(),
        spec=spec | {"name": name},
        needs={},
        request_digest=digest,
    )


@transaction.atomic
def report(run_id: str, sent: Sequence[MetricPoints], heartbeats: bool = False) -> dict[str, int]:
    """Appends those points that the series do not have yet, and gives their lengths."""
    run = lifecycle.locked(run_id)
    if not run.external:
        raise Conflict("The run trains here, so its points come only from its worker.")
    known = series.summaries(run.id, [metric.name for metric in sent])
    counts, fresh = {name: summary.count for name, summary in known.items()}, {}
    for metric in sent:
        count = counts.setdefault(metric.name, 0)
        if (start := count if metric.start is None else metric.start) > count:
            raise Conflict(f"{metric.name} has {count:,} points, so a start of {start:,} would leave a hole.")
        if len(points := metric.points()[count - start :]):
            fresh[metric.name] = points
    if run.lost:
        lifecycle.revive(run)
    elif run.state != State.RUNNING:
        if fresh or not sent:
            raise Conflict(f"The run has ended as {run.state}, and takes no more points.")
        return counts
    run.sends_heartbeats |= heartbeats
    store(run, fresh, known)
    if 0 < sum(map(len, fresh.values())) <= MAX_LIVE_POINTS and len(fresh) <= MAX_LIVE_SERIES:
        slices = [live.Slice.of(name, run.attempt, counts[name], points) for name, points in fresh.items()]
        transaction.on_commit(lambda: _publish(run_id, slices))
    return {name: count + len(fresh.get(name, ())) for name, count in counts.items()}


def report_batch(run_id: str, batch: MetricBatch) -> dict[str, Any]:
    valid, refused = batch.checked()
    try:
        counts = report(run_id, valid, batch.heartbeats)
    except SpecError as error:
        # There are too many names, so the first that fit are taken.
        stored = series.counts(run_id)
        surplus = [metric.name for metric in valid if metric.name not in stored][MAX_SERIES - len(stored) :]
        refused |= dict.fromkeys(surplus, str(error))
        counts = report(run_id, [metric for metric in valid if metric.name not in refused], batch.heartbeats)
    return {"counts": counts, "refused": refused, "silence_seconds": settings.SILENCE_SECONDS}


def store(run: Run, additions: Mapping[str, Points], known: dict[str, Series] | None = None) -> None:
    """Appends points to a run whose lock the caller holds. `known` saves reading their series again."""
    has_new_name = known is None or additions.keys() - known
    if has_new_name and len(series.counts(run.id).keys() | additions.keys()) > MAX_SERIES:
        raise spec_error("name", f"A run may have {MAX_SERIES:,} metrics at most.")
    series.append(run.id, additions, known)
    some = [points for points in additions.values() if len(points)]
    run.step = max([run.step, *(int(points.steps.max()) for points in some)])
    run.began = min([run.began or 0, *(int(points.milliseconds.min()) / 1000 for points in some)])
    Run.objects.filter(pk=run.pk).update(
        step=run.step, began=run.began, sends_heartbeats=run.sends_heartbeats, heartbeat=Now()
    )


def _publish(run_id: str, slices: list[live.Slice]) -> None:
    with contextlib.suppress(RedisError):
        live.publish(run_id, slices)


def mark_silent_runs_lost() -> None:
    """A client that sends no heartbeats may only be between two points, so it has far longer."""
    running = Run.objects.filter(kind=Kind.EXTERNAL, state=State.RUNNING)
    for sends_heartbeats, seconds in {
        True: settings.SILENCE_SECONDS,
        False: SILENCE_WITHOUT_HEARTBEATS,
    }.items():
        # Release 0.2.0 left the heartbeat empty until the first point.
        is_new = Q(heartbeat=None, created__gt=Now() - timedelta(seconds=seconds))
        silent = running.filter(sends_heartbeats=sends_heartbeats).exclude(has_heartbeat(seconds) | is_new)
        for run in silent.select_for_update(skip_locked=True):
            lifecycle.mark_lost(run, seconds)


def finish(run_id: str, result: RunFinish, by: object) -> None:
    lifecycle.finish_external(
        run_id, State(result.state), result.error or f"Ended as {result.state} by {by}."
    )
