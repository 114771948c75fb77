"""A trial's runs: launching, continuing and scoring them."""

from django.db import transaction

from rlcore.core.errors import spec_error
from rlcore.planning.validation import ValidationRequest, ValidationResult
from webapp.analysis.estimates import interquartile_mean
from webapp.jobs.models import State
from webapp.runs import launch, lifecycle, validation
from webapp.runs.models import Run, Snapshot
from webapp.sweeps import ranking, space
from webapp.sweeps.models import Sweep, Trial, TrialState


def runs_of(trial: Trial) -> dict[int | None, Run]:
    return {run.seed: run for run in Run.objects.filter(experiment=trial.experiment_id or "")}


def validate_trial(sweep: Sweep, trial: Trial) -> tuple[ValidationResult, dict[int, Snapshot]]:
    """Validates a trial's spec, outside any transaction as it may import torch. It may raise `Pending`."""
    name = f"{sweep.name[:150]} #{trial.confirms.number if trial.confirms else trial.number}"
    if trial.confirms:
        name += f" on fresh seeds from {trial.start:,}" if trial.start else " on fresh seeds"
    origins = _origins(trial)
    if origins:
        first = origins[trial.seeds[0]]
        spec = space.applied(first.plan["spec"], trial.values)
        changes = {key: spec[key] for key in ("params", "extensions") if key in spec}
        request = launch.fork_request(first, changes | {"name": name, "steps": sweep.steps})
    else:
        experiment = space.applied(sweep.experiment, trial.values) | {"name": name, "seeds": trial.seeds}
        request = ValidationRequest(experiment=experiment)
    return validation.validate_one(sweep.owner, request, timeout=0), origins


def _origins(trial: Trial) -> dict[int, Snapshot]:
    if not (parent := trial.parent):
        return {}
    if parent.state == TrialState.FAILED:
        raise spec_error("", f"It would be forked from {parent}, which failed.")
    later = Snapshot.objects.visible().filter(
        run__experiment=parent.experiment_id or "", step__gte=trial.start
    )
    origins = {seed: snapshot for seed in trial.seeds if (snapshot := later.filter(run__seed=seed).first())}
    if len(origins) < len(trial.seeds):
        raise spec_error(
            "", f"It would be forked from {parent}, which has no snapshot at step {trial.start:,}."
        )
    return origins


def begin(sweep: Sweep, trial: Trial, validated: ValidationResult, origins: dict[int, Snapshot]) -> None:
    pause_at = _pause_at(trial, validated.raise_for_problems().spec["steps"])
    trial.experiment, trial.launched = launch.create(sweep.owner, validated, origins, pause_at), True


@transaction.atomic
def continue_training(sweep: Sweep, trial: Trial) -> None:
    for run in runs_of(trial).values():
        steps = sweep.steps if (trial.target or 0) > (run.steps or 0) else run.steps
        lifecycle.continue_training(run.id, f"sweep {sweep}", _pause_at(trial, steps), steps)


def _pause_at(trial: Trial, steps: int | None) -> int | None:
    return trial.target if trial.target and steps and trial.target < steps else None


def has_paused_run(trial: Trial, runs: dict[int | None, Run]) -> bool:
    """Whether a user has paused one of its runs on the way."""
    return any(
        run.state == State.PAUSED
        and not (trial.target and _pause_at(trial, run.steps) and run.step >= trial.target)
        for run in runs.values()
    )


def would_start_over(runs: dict[int | None, Run]) -> bool:
    """Whether a script has stopped at a rung with nothing to resume from, and names no checkpoint to come."""
    return any(
        run.script
        and run.state == State.PAUSED
        and not (run.spec.get("checkpoint_files") or run.snapshots.exists())
        for run in runs.values()
    )


def score(sweep: Sweep, trial: Trial, runs: dict[int | None, Run]) -> None:
    """Scores a trial whose runs have all stopped. The caller saves it."""
    scores: list[float | None] = []
    faults = []
    for seed in trial.seeds:
        try:
            scores.append(ranking.seed_score(runs.get(seed), sweep.search, trial.target))
        except ranking.NoScore as cause:
            scores.append(None)
            faults.append(f"Seed {seed} {cause}")
    if not (faults and trial.has_used_its_budget(sweep)):
        trial.seed_scores = scores
    if faults:
        fail(sweep, trial, " ".join(faults[:3]))
        return
    step = trial.target or 0
    trial.history = [
        *trial.history,
        [step, interquartile_mean([value for value in scores if value is not None])],
    ]
    if step == trial.until:
        trial.state = TrialState.STOPPED
    elif step in sweep.rungs and not trial.confirms_id:
        trial.state = TrialState.JUDGED
    else:
        promote(sweep, trial)


def fail(sweep: Sweep, trial: Trial, cause: str) -> None:
    """A trial that had finished keeps its score, whatever happens to its extension."""
    if trial.has_used_its_budget(sweep):
        trial.error = f"It keeps its score at step {trial.step:,}, as its extension failed. {cause}"
        trial.state, trial.target = TrialState.COMPLETE, trial.step
    else:
        trial.state, trial.error = TrialState.FAILED, cause


def lacks_metric(sweep: Sweep, trial: Trial) -> bool:
    return trial.state == TrialState.FAILED and ranking.no_metric(sweep.search) in trial.error


def promote(sweep: Sweep, trial: Trial) -> None:
    if target := next_target(sweep, trial, trial.step):
        trial.state, trial.target = TrialState.WAITING, target
    else:
        trial.state = TrialState.COMPLETE


def next_target(sweep: Sweep, trial: Trial, step: int) -> int | None:
    """The next step to run to.

    A trial runs to the end of the first budget before it is given a larger one.
    """
    stops = [
        *([] if trial.confirms_id else sweep.rungs),
        sweep.experiment.get("steps"),
        trial.until or sweep.steps,
    ]
    return min((stop for stop in stops if stop and stop > step), default=None)


def add(sweep: Sweep, trials: list[Trial], batch: int = 0) -> None:
    """Numbers and saves new ones, in order. The caller holds the sweep's lock."""
    for number, trial in enumerate(trials, sweep.trials.count()):
        trial.sweep, trial.number, trial.batch = sweep, number, batch
        trial.seeds, trial.target = trial.seeds or sweep.seeds, next_target(sweep, trial, trial.start)
        trial.save()
