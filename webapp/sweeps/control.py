"""What a user can do with a sweep. The pages and the API both come through here."""

import contextlib
import itertools
from typing import Annotated, Any, Literal

from django.db import transaction
from pydantic import Field

from rlcore.core.errors import Problem, SpecError, spec_error
from rlcore.core.fields import ANY_CASE, Count, StrictModel
from rlcore.spec.experiment import MAX_SEEDS, Label
from webapp.accounts import idempotency
from webapp.accounts.models import User
from webapp.analysis.estimates import SEEDS_FOR_A_RELIABLE_INTERVAL
from webapp.audit import audit_log
from webapp.code import permissions
from webapp.core.errors import Conflict
from webapp.jobs.models import ACTIVE
from webapp.people.members import get_or_create_project
from webapp.runs import inputs, lifecycle
from webapp.runs.models import Event, Run
from webapp.sweeps import extension, objective, preflight, ranking, space, trials
from webapp.sweeps.models import OPEN, Sweep, SweepState, Trial, TrialState
from webapp.sweeps.spec import MAX_TRIALS, Concurrency


class SweepChange(StrictModel):
    name: Label | None = None
    concurrency: Concurrency | None = None
    metric: Label | None = Field(
        None, description="Objective metric. Trials that have ended are scored again."
    )
    goal: Annotated[Literal["max", "min"], ANY_CASE] | None = None


class SweepExtension(StrictModel):
    trials: Count | None = Field(
        None, ge=1, le=MAX_TRIALS, description="Total trials, for random search and TPE."
    )
    steps: Count | None = Field(None, ge=1, description="Total steps, to which complete trials go on.")


class Confirmation(StrictModel):
    seeds: Count = Field(
        SEEDS_FOR_A_RELIABLE_INTERVAL, ge=1, le=MAX_SEEDS, description="Number of fresh seeds."
    )


def create(user: User, data: dict[str, Any], idempotency_key: str = "") -> Sweep:
    sweep, _, validated = preflight.check(user, data)

    def save() -> Sweep:
        sweep.project = get_or_create_project(user, validated.spec["project"])
        sweep.save(force_insert=True)
        audit_log.add_subject(sweep.project, sweep)
        return sweep

    content = [inputs.unpinned(sweep.experiment), sweep.search_json, sweep.axes_json]
    if made := Sweep.objects.filter(pk=idempotency.once(user, idempotency_key, content, save)).first():
        return made
    raise Conflict("That request made a sweep before, which has since been deleted.")


def _locked(sweep_id: str, by: User | None = None) -> Sweep:
    """The sweep, locked. For an action that starts runs, `by` must be allowed to run its code."""
    sweep = Sweep.objects.select_for_update().get(pk=sweep_id)
    if by and not permissions.may_run_code(by):
        for values in ({axis.key: value} for axis in sweep.axes for value in axis.corners):
            permissions.check(by, space.applied(sweep.experiment, values))
    return sweep


@transaction.atomic
def pause(sweep_id: str, by: object, reason: str = "") -> None:
    sweep = _locked(sweep_id)
    if sweep.state != SweepState.RUNNING:
        raise Conflict(f"The sweep is {sweep.state}.")
    sweep.state, sweep.reason = SweepState.PAUSED, reason or f"Paused by {by}."
    sweep.save()
    runs = Run.objects.filter(experiment__trial__sweep=sweep, experiment__trial__state=TrialState.RUNNING)
    for run_id in runs.filter(state__in=ACTIVE).order_by("state").values_list("id", flat=True):
        with contextlib.suppress(Conflict):
            lifecycle.pause(run_id, by)
    sweep.trials.filter(state=TrialState.RUNNING).update(state=TrialState.WAITING)


@transaction.atomic
def resume(sweep_id: str, by: User) -> None:
    sweep = _locked(sweep_id, by)
    if sweep.state != SweepState.PAUSED:
        raise Conflict(f"The sweep is {sweep.state}.")
    sweep.state, sweep.reason = SweepState.RUNNING, ""
    sweep.save()


@transaction.atomic
def change(sweep_id: str, request: SweepChange) -> None:
    """Trials beyond a lower concurrency go on to their next rung."""
    sweep = _locked(sweep_id)
    sweep.name = request.name or sweep.name
    search = sweep.search
    objective.change(sweep, request.metric or search.metric, request.goal or search.goal)
    sweep.search_json |= {"concurrency": request.concurrency or search.concurrency}
    if sweep.trials.filter(state__in=OPEN).exists():
        _reopen(sweep)
    if sweep.state == SweepState.PAUSED and request.metric not in (None, search.metric):
        sweep.reason = f"Its metric is now {request.metric}. Resume it to have its trials scored."
    sweep.save()


@transaction.atomic
def extend(sweep_id: str, by: User, request: SweepExtension) -> None:
    sweep = _locked(sweep_id, by)
    if not (request.trials or request.steps):
        raise spec_error("", "Give a new total of trials or of steps.")
    problems: list[Problem] = []
    for add, total in ((extension.add_trials, request.trials), (extension.add_steps, request.steps)):
        try:
            if total:
                add(sweep, total)
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(*problems)
    _reopen(sweep)


@transaction.atomic
def confirm(sweep_id: str, by: User, request: Confirmation) -> None:
    """Reruns the best trial on fresh seeds. It was also the luckiest, so its own seeds overrate it."""
    sweep = _locked(sweep_id, by)
    every = list(sweep.trials.all())
    if not (leaders := ranking.best(sweep, every)):
        raise Conflict("No trial is complete yet.")
    used = {seed for trial in every for seed in trial.seeds}
    seeds = list(itertools.islice((seed for seed in itertools.count() if seed not in used), request.seeds))
    links: list[Trial] = []
    for leader in leaders:
        ancestry, parent = ranking.lineage(leader, every), None
        for ancestor, until in zip(
            ancestry, [*(descendant.start for descendant in ancestry[1:]), None], strict=True
        ):
            fields = {"values": ancestor.values, "start": ancestor.start, "until": until, "parent": parent}
            links.append(parent := Trial(confirms=leader, seeds=seeds, **fields))
    preflight.check_limit(sum(len(trial.seeds) for trial in [*every, *links]))
    trials.add(sweep, links)
    _reopen(sweep)


@transaction.atomic
def dismiss_confirmation(sweep_id: str, number: int) -> None:
    """Takes it off the sweep's page. Its runs stay."""
    trial = _locked(sweep_id).trials.exclude(confirms=None).get(number=number)
    if trial.state in OPEN:
        raise Conflict("That confirmation has not ended. Cancel its runs first.")
    Trial.objects.filter(pk=trial.pk).update(dismissed=True)


def _reopen(sweep: Sweep) -> None:
    if sweep.state == SweepState.FINISHED:
        sweep.state = SweepState.RUNNING
    sweep.save()


@transaction.atomic
def delete(sweep_id: str) -> None:
    """Deletes a sweep. Its trials' runs stay, as ordinary experiments."""
    sweep = _locked(sweep_id)
    if sweep.state == SweepState.RUNNING:
        raise Conflict("The sweep is running. Pause it first.")
    Run.with_trash.filter(experiment__trial__sweep=sweep).update(pause_at=None)
    # Or each trial would now be announced as an experiment that has ended.
    Event.objects.filter(needs_notification=True, run__experiment__trial__sweep=sweep).update(
        needs_notification=False
    )
    sweep.delete()
