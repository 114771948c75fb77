"""Gives a sweep more trials or more steps. What could not be carried out is refused beforehand."""

from contextlib import suppress

from rlcore.core.errors import spec_error
from rlcore.planning.forks import extended
from rlcore.planning.validation import ValidationRequest
from rlcore.spec import own_code
from rlcore.spec.plan import Plan
from webapp.core.errors import Pending
from webapp.runs import lifecycle, validation
from webapp.runs.models import Run
from webapp.sweeps import preflight, space, trials
from webapp.sweeps.models import OPEN, Sweep, Trial, TrialState
from webapp.sweeps.spec import replaced


def add_trials(sweep: Sweep, total: int) -> None:
    if sweep.search.method not in ("random", "tpe"):
        raise spec_error("trials", "Only a random or a TPE sweep can take more. Give it more steps instead.")
    if total <= (sweep.search.trials or 0):
        raise spec_error("trials", f"Is the total, so it must be above {sweep.search.trials:,}.")
    preflight.check_limit(total * len(sweep.seeds))
    sweep.search_json |= {"trials": total}


def add_steps(sweep: Sweep, steps: int) -> None:
    search = sweep.search
    if not sweep.steps or steps <= sweep.steps:
        raise spec_error(
            "steps", f"Is the total, so it must be above {sweep.steps:,}." if sweep.steps else "It has none."
        )
    searched = sweep.trials.filter(confirms=None)
    complete = list(searched.filter(state=TrialState.COMPLETE))
    for run in Run.objects.filter(
        experiment__trial__in=searched.filter(state__in=(*OPEN, TrialState.COMPLETE))
    ):
        # It refuses a learning rate that has fallen to zero.
        lifecycle.extended_plan(run, steps)
    if not complete:
        _check_coming_trials(sweep, steps)
    obstacles = {trial: _obstacle(trial) for trial in complete}
    if complete and all(obstacles.values()):
        raise spec_error("steps", f"No complete trial can go on. {obstacles[complete[0]]}")
    sweep.steps = steps
    if search.method == "pbt":
        preflight.check_generations(search, steps)
        sweep.rungs, size = search.rungs(steps), search.trials or 0
        preflight.check_limit((size + replaced(search, size) * len(sweep.rungs)) * len(sweep.seeds))
    for trial, obstacle in obstacles.items():
        trial.error = ""
        if obstacle:
            trials.fail(sweep, trial, obstacle)
        elif search.method == "pbt":
            trial.state = TrialState.JUDGED
        else:
            trials.promote(sweep, trial)
        trial.save()


def _obstacle(trial: Trial) -> str:
    """Why a complete trial can never go on. What the user can mend is refused instead."""
    runs = list(Run.with_trash.filter(experiment=trial.experiment_id or ""))
    if any(run.deleted for run in runs):
        raise spec_error("steps", f"A run of {trial} is in the trash. Restore it, or delete it for good.")
    if len(runs) < len(trial.seeds):
        return f"A run of {trial} was deleted."
    for run in runs:
        if run.state in ("failed", "cancelled"):
            return f"Seed {run.seed} of {trial} is {run.state}. Resume that run first."
        if (
            run.state == "succeeded"
            and not run.stopped_early
            and not run.snapshots.filter(step=run.step).exists()
        ):
            return f"Seed {run.seed} of {trial} has no snapshot of its last step to go on from."
    return ""


def _check_coming_trials(sweep: Sweep, steps: int) -> None:
    if own_code.is_script(sweep.experiment):
        has_saved = Run.objects.filter(experiment__trial__sweep=sweep, snapshots__isnull=False).exists()
        if not has_saved and preflight.may_resume(sweep.experiment) is False:
            raise spec_error(
                "steps", "Each trial would stop at its first budget, and its script cannot resume."
            )
        return
    first = {axis.key: axis.corners[0] for axis in sweep.axes}
    corners = [first | {axis.key: value} for axis in sweep.axes for value in axis.corners]
    requests = [ValidationRequest(experiment=space.applied(sweep.experiment, values)) for values in corners]
    # A user's own code needs a worker's answer. Its runs so far have been checked.
    with suppress(Pending):
        for result in validation.validate_all(sweep.owner, requests, timeout=0):
            if result.plan:
                extended(Plan.model_validate(result.plan | {"spec": result.spec | {"seeds": [0]}}), steps)
