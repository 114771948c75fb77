"""The one owner of run states. Each change is a conditional UPDATE, stored as an event with its reason."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F
from django.db.models.functions import Now
from django.utils import timezone

from rlcore.core.errors import spec_error
from rlcore.planning.forks import extended
from rlcore.planning.needs import Needs
from rlcore.spec.plan import Plan
from webapp.accounts.models import User
from webapp.code import permissions
from webapp.core import broker
from webapp.core.errors import Conflict
from webapp.core.storage.deletion import delete_later
from webapp.jobs.models import ENDED, State
from webapp.runs import configs, memory, retention
from webapp.runs.models import Attempt, Event, RequestedAction, Run
from webapp.worker_interface.payloads import Outcome
from webapp.workers.models import Worker

MAX_BACKOFF_SECONDS = 60

_TRANSITIONS = {
    State.QUEUED: {State.RUNNING, State.PAUSED, State.CANCELLED},
    State.RUNNING: {State.QUEUED, State.PAUSED, State.SUCCEEDED, State.FAILED, State.CANCELLED},
    State.PAUSED: {State.QUEUED, State.CANCELLED},
    State.FAILED: {State.QUEUED},
    State.CANCELLED: {State.QUEUED},
    State.SUCCEEDED: {State.QUEUED},
}
_STATE_AFTER = {
    RequestedAction.PAUSE: State.PAUSED,
    RequestedAction.CANCEL: State.CANCELLED,
    RequestedAction.REQUEUE: State.QUEUED,
}


def locked(run_id: str) -> Run:
    """The run as it is now, locked until the transaction ends."""
    return Run.objects.select_for_update().get(pk=run_id)


def event(run: Run, message: str, kind: str = "note") -> Event:
    return Event(run=run, kind=kind, message=message, step=run.step, attempt=run.attempt)


def _transition(run: Run, state: State, message: str, **fields: Any) -> None:
    fields = {"state": state, "requested_action": "", "reason": "", "steps_per_second": 0, **fields}
    unchanged = Run.objects.filter(pk=run.pk, state=run.state, attempt=run.attempt)
    if state not in _TRANSITIONS[State(run.state)] or not unchanged.update(**fields):
        raise Conflict(f"A {run.state} run cannot be {state}.")
    change = event(run, message, state)
    change.needs_notification = state in ENDED
    change.save()
    broker.wake_scheduler()


def pause(run_id: str, by: object) -> None:
    _request_action(run_id, RequestedAction.PAUSE, f"Paused by {by}.")


def cancel(run_id: str, by: object) -> None:
    _request_action(run_id, RequestedAction.CANCEL, f"Cancelled by {by}.")


@transaction.atomic
def _request_action(run_id: str, requested_action: RequestedAction, reason: str) -> None:
    run = locked(run_id)
    if run.external and requested_action == RequestedAction.PAUSE:
        raise Conflict("The run trains elsewhere, so it cannot be paused from here.")
    if run.state != State.RUNNING or run.external:
        if run.state == _STATE_AFTER[requested_action]:
            raise Conflict(f"The run is already {run.state}.")
        _transition(run, _STATE_AFTER[requested_action], reason)
    elif run.requested_action == RequestedAction.CANCEL and requested_action == RequestedAction.PAUSE:
        raise Conflict("The run is being cancelled.")
    else:
        Run.objects.filter(pk=run_id).update(requested_action=requested_action, reason=reason)


@transaction.atomic
def ask_to_requeue(run_id: str, reason: str) -> None:
    """Asks a run to save and requeue, unless a user has asked for something else.

    A run that is locked is left for the next pass.
    """
    running = Run.objects.filter(pk=run_id, state=State.RUNNING, requested_action="")
    if running.select_for_update(skip_locked=True).only("id"):
        running.update(requested_action=RequestedAction.REQUEUE, reason=reason)


@transaction.atomic
def resume(run_id: str, by: object, steps: int | None = None) -> None:
    run = locked(run_id)
    if isinstance(by, User) and not run.external:
        permissions.check(by, run.spec)
    if run.external:
        raise Conflict("The run trains elsewhere, so it cannot be resumed from here.")
    if run.active:
        raise Conflict(f"The run is {run.state}. Only one that has stopped can be resumed.")
    if run.state == State.SUCCEEDED:
        _check_extensible(run, steps)
    fields: dict[str, Any] = {"error": "", "faults": 0, "not_before": None, "running_seconds": 0}
    if _has_reached_its_pause(run):
        fields["pause_at"] = None
    message = f"Resumed by {by}."
    if steps and steps != run.steps:
        fields |= {"plan": extended_plan(run, steps), "steps": steps}
        message = f"Extended to {steps:,} {run.step_unit} by {by}."
    if run.stopped_early:
        plan = fields.get("plan", run.plan)
        spec = {name: value for name, value in plan["spec"].items() if name != "stopping"}
        fields |= {"plan": plan | {"spec": spec}, "config_hash": configs.register(spec)}
        message += " It no longer stops early."
    _transition(run, State.QUEUED, message, **fields)


@transaction.atomic
def continue_training(run_id: str, by: str, pause_at: int | None, steps: int | None) -> None:
    """Has a sweep's run go on to `pause_at`, or else to `steps`, unless it is there or has failed."""
    run = locked(run_id)
    longer = steps if steps and run.steps and run.steps < steps and run.step < steps else None
    if (
        (pause_at and run.step >= pause_at)
        or (run.state == State.SUCCEEDED and not longer)
        or run.stopped_early
    ):
        return
    if run.state in (State.PAUSED, State.SUCCEEDED):
        resume(run_id, by, longer)
    # One that is still saving for a pause goes back to the queue instead.
    Run.objects.filter(pk=run_id, requested_action=RequestedAction.PAUSE).update(
        requested_action=RequestedAction.REQUEUE, reason=f"Resumed by {by}."
    )
    Run.objects.filter(pk=run_id).update(pause_at=pause_at)


def extended_plan(run: Run, steps: int) -> dict[str, Any]:
    if reason := memory.over_limit(Needs(**run.experiment.needs).memory_for(steps)):
        raise spec_error("steps", reason)
    if not run.script:
        return extended(Plan.model_validate(run.plan), steps).model_dump(mode="json")
    if steps < (run.steps or 0):
        raise spec_error("steps", f"A budget can only grow: give at least {run.steps:,}.")
    return dict(run.plan) | {"spec": run.spec | {"steps": steps}}


def _has_reached_its_pause(run: Run) -> bool:
    return run.pause_at is not None and run.step >= run.pause_at


def _check_extensible(run: Run, steps: int | None) -> None:
    if steps in (None, run.steps) and not run.stopped_early:
        raise Conflict(f"The run has used its budget. To continue, give steps above {run.step:,}.")
    if steps and steps <= run.step:
        raise spec_error("steps", f"Is the total, so it must be above the {run.step:,} already taken.")
    if not run.snapshots.filter(step=run.step).exists():
        raise Conflict("The run's last snapshot was not kept, so it cannot be extended. Clone it instead.")


@transaction.atomic
def finish_external(run_id: str, state: State, message: str) -> None:
    """Ends an external run. A repeat changes nothing."""
    run = locked(run_id)
    if not run.external:
        raise Conflict("Only an external run is finished by hand. Pause or cancel this one.")
    if run.lost:
        revive(run)
    if run.state == state:
        return
    if run.state != State.RUNNING:
        raise Conflict(f"The run has already ended as {run.state}.")
    _transition(run, state, message, error=message if state == State.FAILED else "")


def mark_lost(run: Run, seconds: float) -> None:
    """Fails an external run, which the caller has locked, until it reports again."""
    silence = f"{seconds / 3600:g} h" if seconds >= 3600 else f"{seconds:g} s"
    message = f"It has sent nothing for {silence}, so it counts as lost. It revives if it reports again."
    _transition(run, State.FAILED, message, error=message, lost=True)


def revive(run: Run) -> None:
    Run.objects.filter(pk=run.pk).update(state=State.RUNNING, error="", lost=False, heartbeat=Now())
    run.state, run.lost = State.RUNNING, False
    run.events.update(needs_notification=False)
    event(run, "It has reported again.", State.RUNNING).save()


def follow_folder(run: Run, state: State, message: str, reason: str) -> None:
    """Gives an imported run, which the caller has locked, the state that its folder shows.

    It ended elsewhere, so nobody is notified.
    """
    assert run.follows_folder
    fields = {"state": state, "reason": reason, "error": message if state == State.FAILED else ""}
    if Run.objects.filter(pk=run.pk).exclude(**fields).update(**fields):
        event(run, message, state).save()


@transaction.atomic
def set_priority(run_id: str, by: object, priority: int) -> None:
    run = locked(run_id)
    if priority != run.priority:
        Run.objects.filter(pk=run_id).update(priority=priority)
        event(run, f"Priority changed from {run.priority} to {priority} by {by}.").save()
        broker.wake_scheduler()


@transaction.atomic
def open_attempts(placements: Mapping[str, tuple[Worker, str]]) -> None:
    """Starts runs, by id, each on a worker and a GPU. One that no longer waits is left alone."""
    waiting = Run.objects.filter(pk__in=placements, state=State.QUEUED).only("step", "attempt")
    attempts, events, assignments = [], [], []
    for run in waiting.select_for_update(skip_locked=True):
        worker, gpu = placements[run.id]
        run.attempt += 1
        attempts.append(Attempt(run=run, number=run.attempt, worker_name=worker.name))
        events.append(event(run, f"Attempt {run.attempt} placed on {worker.name}.", State.RUNNING))
        assignments.append((worker.id, gpu, run.id))
    Run.objects.filter(pk__in=[attempt.run_id for attempt in attempts], state=State.QUEUED).update(
        state=State.RUNNING, attempt=F("attempt") + 1, claimed=False, heartbeat=Now(), reason=""
    )
    # The ORM would build a statement for each, which is slow when a whole fleet fills at once.
    with connection.cursor() as cursor:
        cursor.executemany("UPDATE runs_run SET worker_id = %s, gpu = %s WHERE id = %s", assignments)
    Attempt.objects.bulk_create(attempts)
    Event.objects.bulk_create(events)


def close_attempt(run: Run, outcome: Outcome, message: str = "") -> None:
    """Ends the present attempt of a running run that the caller has locked."""
    run.attempts.filter(number=run.attempt).update(closed=timezone.now(), outcome=outcome)
    delete_later(f"{retention.attempt_folder(run.id, run.attempt)}/")
    if outcome == Outcome.SUCCEEDED:
        summary = (
            f"Stopped early at step {run.step:,}. {message}" if message else f"Finished at step {run.step:,}."
        )
        _transition(run, State.SUCCEEDED, summary, reason=message)
        retention.apply_policy(run, succeeded=True)
    elif outcome == Outcome.FAILED:
        _transition(run, State.FAILED, message, error=message)
    elif (
        outcome == Outcome.STOPPED
        and _has_reached_its_pause(run)
        and run.requested_action != RequestedAction.CANCEL
    ):
        _transition(
            run, State.PAUSED, f"Paused for its sweep to score it at {run.pause_at:,} {run.step_unit}."
        )
    elif outcome == Outcome.STOPPED or run.requested_action in (
        RequestedAction.PAUSE,
        RequestedAction.CANCEL,
    ):
        state = _STATE_AFTER[RequestedAction(run.requested_action or RequestedAction.REQUEUE)]
        reasons = [run.reason, message] if outcome == Outcome.FAULT else [run.reason or message]
        _transition(run, state, " ".join(reasons))
    else:
        _retry(run, message)


def _retry(run: Run, cause: str) -> None:
    faults = run.faults + 1
    if faults > settings.MAX_RETRIES:
        error = f"{cause} That makes {faults} faults in a row with no new snapshot, so it is not tried again."
        _transition(run, State.FAILED, error, error=error, faults=faults)
        return
    delay = min(settings.BACKOFF_SECONDS * (2 ** (faults - 1) - 1), MAX_BACKOFF_SECONDS)
    message = f"{cause} Retry {faults} of {settings.MAX_RETRIES}" + (f" in {delay:g} s." if delay else ".")
    not_before = Now() + timedelta(seconds=delay) if delay else None
    _transition(run, State.QUEUED, message, reason=message, faults=faults, not_before=not_before)
