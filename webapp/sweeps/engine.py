"""Moves each running sweep on from what the database holds, so that any process may die between two steps.

Decisions wait for a whole batch to reach a rung. That is why they do not depend on timing or on concurrency.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import transaction
from django.db.models import Exists, Max, OuterRef

from rlcore.core.errors import SpecError, suggestion
from webapp.core.database import DATABASE_DOWN
from webapp.core.errors import Conflict, Forbidden, Pending
from webapp.core.retry import first_line
from webapp.jobs.models import ACTIVE
from webapp.runs.models import Run
from webapp.sweeps import control, objective, pbt, ranking, space, trials
from webapp.sweeps.models import OPEN, Sweep, SweepState, Trial, TrialState
from webapp.sweeps.preflight import CANNOT_RESUME
from webapp.sweeps.space import Values

log = logging.getLogger(__name__)

_NO_CHECKPOINT = (
    f"Its script saved nothing at the first rung, so the trials that go on would start over. {CANNOT_RESUME} "
    "To go on all the same, resume the sweep."
)


class _ConcurrentChange(Exception):
    """A user, or another scheduler, has changed what this step was worked out from."""


def advance_all() -> bool:
    """Returns whether any sweep is running."""
    running = Sweep.objects.filter(state=SweepState.RUNNING)
    # The first query is much the cheaper, and all that an idle scheduler needs.
    if not running.exists():
        return False
    for sweep in list(running.select_related("owner")):
        try:
            with suppress(_ConcurrentChange):
                _advance(sweep)
        except DATABASE_DOWN:
            raise
        except Exception as error:
            # One sweep's fault must not hold up the others, or be tried again for ever.
            if not isinstance(error, Forbidden):
                log.exception("Sweep %s", sweep.id)
            with suppress(Conflict, Sweep.DoesNotExist):
                control.pause(sweep.id, "the scheduler", f"It cannot go on: {first_line(error)}")
    return True


def _advance(sweep: Sweep) -> None:
    reasons = list(_score_trials(sweep))
    _prune(sweep)
    more_to_come = _propose(sweep)
    reasons += _start(sweep)
    if not (more_to_come or sweep.trials.filter(state__in=OPEN).exists()):
        with _locked_if_unchanged(sweep):
            if not sweep.trials.filter(state__in=OPEN).exists():
                Sweep.objects.filter(pk=sweep.pk).update(state=SweepState.FINISHED, reason="")
    elif (reason := next(iter(reasons), "")) != sweep.reason:
        Sweep.objects.filter(pk=sweep.pk, state=SweepState.RUNNING).update(reason=reason)


@contextmanager
def _locked_if_unchanged(sweep: Sweep, trial: Trial | None = None) -> Iterator[None]:
    """Locks the sweep, if it and the trial are still as they were read. The trial is saved at the end."""
    with transaction.atomic():
        now = Sweep.objects.select_for_update().filter(pk=sweep.pk, state=SweepState.RUNNING).first()
        if not now or (now.search_json, now.steps) != (sweep.search_json, sweep.steps):
            raise _ConcurrentChange
        if trial and not sweep.trials.filter(pk=trial.pk, state=trial.state, target=trial.target).exists():
            raise _ConcurrentChange
        yield
        if trial:
            trial.save()


def _score_trials(sweep: Sweep) -> Iterator[str]:
    active = Run.objects.filter(experiment=OuterRef("experiment"), state__in=ACTIVE)
    for trial in list(sweep.trials.filter(~Exists(active), state=TrialState.RUNNING)):
        runs = trials.runs_of(trial)
        if trials.has_paused_run(trial, runs):
            yield f"It waits for trial {trial.number}, which has a paused run. Resume or cancel that."
        elif not any(run.active for run in runs.values()):
            is_first = not sweep.trials.exclude(history=[]).exists()
            with _locked_if_unchanged(sweep, trial):
                trials.score(sweep, trial, runs)
                if is_first and (reason := _reason_to_pause(sweep, trial, runs)):
                    trial.save()
                    control.pause(sweep.id, "the scheduler", reason)


def _reason_to_pause(sweep: Sweep, first: Trial, runs: dict[int | None, Run]) -> str:
    """What the first trial to be scored shows would go wrong in all. It is said once."""
    if first.history:
        return _NO_CHECKPOINT if trials.would_start_over(runs) else ""
    earlier = sweep.trials.filter(state=TrialState.FAILED)
    if not trials.lacks_metric(sweep, first) or any(trials.lacks_metric(sweep, other) for other in earlier):
        return ""
    logged = objective.logged(sweep)
    hint = suggestion(sweep.search.metric, logged[:50]) if logged else "It logged no metric."
    return (
        f"Trial {first.number} ended with no {sweep.search.metric}. {hint} "
        "Edit the sweep's metric, and resume it. Nothing that has trained is lost."
    )


def _prune(sweep: Sweep) -> None:
    """Prunes or promotes the trials of each batch that has reached a rung."""
    searched = sweep.trials.filter(confirms=None)
    on_the_way = searched.filter(state__in=(TrialState.WAITING, TrialState.RUNNING)).values("batch")
    due = searched.filter(state=TrialState.JUDGED).exclude(batch__in=on_the_way)
    if not due.exists():
        return
    with _locked_if_unchanged(sweep):
        batches = defaultdict(list)
        for trial in due:
            batches[trial.batch, trial.step].append(trial)
        for (batch, step), scored in batches.items():
            for env, best_first in ranking.ranked(sweep, scored).items():
                if sweep.search.method == "pbt":
                    survivors, children = pbt.next_generation(sweep, best_first, step)
                    trials.add(sweep, children)
                else:
                    failed = searched.filter(batch=batch, target=step, state=TrialState.FAILED)
                    entered = len(best_first) + sum(trial.env == env for trial in failed)
                    survivors = best_first[: sweep.search.survivors(entered)]
                for trial in best_first:
                    trial.state = TrialState.STOPPED
                    if trial in survivors:
                        trials.promote(sweep, trial)
                    trial.save()


def _propose(sweep: Sweep) -> bool:
    """Adds the next trials if it is time, and says whether any remained to be proposed."""
    roots = sweep.trials.filter(confirms=None, parent=None)
    made = roots.count()
    if (wanted := (sweep.search.trials or 0) - made) <= 0:
        return False
    if sweep.search.method != "tpe" or not roots.filter(state__in=OPEN).exists():
        proposals = _proposals(sweep, list(roots), wanted)
        with _locked_if_unchanged(sweep):
            if roots.count() == made:
                batch = roots.aggregate(last=Max("batch", default=-1))["last"] + 1
                trials.add(sweep, [Trial(values=values) for values in proposals], batch)
    return True


def _proposals(sweep: Sweep, earlier: list[Trial], wanted: int) -> list[Values]:
    search, axes = sweep.search, sweep.axes
    if search.method == "grid":
        return list(space.grid(axes))
    # Only now, so that a scheduler with no such sweep does not carry Optuna.
    from webapp.sweeps import studies

    if search.method != "tpe":
        return [studies.at_random(axes, search.seed, len(earlier) + index) for index in range(wanted)]
    ranks = ranking.normalized_ranks(sweep, earlier)
    results = [(trial.values, ranks[trial]) for trial in earlier]
    return studies.by_tpe(axes, search.seed, results, min(wanted, search.batch or wanted))


def _start(sweep: Sweep) -> Iterator[str]:
    if (room := sweep.search.concurrency - sweep.trials.filter(state=TrialState.RUNNING).count()) <= 0:
        return
    waiting = list(sweep.trials.filter(state=TrialState.WAITING).select_related("parent", "confirms"))
    # A parent waits until it is forked, or retention might discard its snapshot.
    unforked = [trial for trial in waiting if trial.parent and not trial.launched]
    awaiting_fork = {
        trial.parent_id for trial in unforked if trial.parent and trial.parent.step >= trial.start
    }
    ready = [trial for trial in waiting if trial.pk not in awaiting_fork and _may_fork(trial)]
    for trial in sorted(ready, key=lambda trial: trial not in unforked)[:room]:
        try:
            _start_one(sweep, trial)
        except Pending as cause:
            yield str(cause)


def _may_fork(trial: Trial) -> bool:
    parent = trial.parent
    return not parent or parent.step >= trial.start or parent.state == TrialState.FAILED


def _start_one(sweep: Sweep, trial: Trial) -> None:
    validated = None
    try:
        if not trial.launched:
            validated, origins = trials.validate_trial(sweep, trial)
        with _locked_if_unchanged(sweep, trial):
            if sweep.trials.filter(state=TrialState.RUNNING).count() >= sweep.search.concurrency:
                raise _ConcurrentChange
            if validated:
                trials.begin(sweep, trial, validated, origins)
            else:
                trials.continue_training(sweep, trial)
            trial.state = TrialState.RUNNING
    except Forbidden:
        raise
    except (SpecError, Conflict) as error:
        with _locked_if_unchanged(sweep, trial):
            trials.fail(sweep, trial, str(error))
            if validated and validated.incompatible:
                trial.state = TrialState.SKIPPED
