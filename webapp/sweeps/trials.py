"""A trial's dealings with its runs: launching them, moving them on, and judging them."""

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


def examined(sweep: Sweep, trial: Trial) -> tuple[ValidationResult, dict[int, Snapshot]]:
    """Outside any transaction, as it may import torch. It raises `Pending` while a worker checks it."""
    name = f"{sweep.name[:150]} #{trial.confirms.number if trial.confirms else trial.number}"
    if trial.confirms:
        name += f" on fresh seeds from {trial.start:,}" if trial.start else " on fresh seeds"
    origins = _origins(trial)
    if origins:
        first = origins[trial.seeds[0]]
        params = space.applied(first.plan["spec"], trial.values)["params"]
        question = launch.fork_question(first, {"name": name, "params": params, "steps": sweep.steps})
    else:
        experiment = space.applied(sweep.experiment, trial.values) | {"name": name, "seeds": trial.seeds}
        question = ValidationRequest(experiment=experiment)
    return validation.findings(sweep.owner, question, patience=0), origins


def _origins(trial: Trial) -> dict[int, Snapshot]:
    if not (parent := trial.parent):
        return {}
    if parent.state == TrialState.FAILED:
        raise spec_error("", f"It would carry on from {parent}, which failed.")
    later = Snapshot.objects.visible().filter(
        run__experiment=parent.experiment_id or "", step__gte=trial.start
    )
    origins = {seed: snapshot for seed in trial.seeds if (snapshot := later.filter(run__seed=seed).first())}
    if len(origins) < len(trial.seeds):
        raise spec_error(
            "", f"It would carry on from {parent}, which has no snapshot at step {trial.start:,}."
        )
    return origins


def begin(sweep: Sweep, trial: Trial, findings: ValidationResult, origins: dict[int, Snapshot]) -> None:
    pause_at = _pause_at(trial, findings.raise_for_problems().spec["steps"])
    trial.experiment, trial.launched = launch.create(sweep.owner, findings, origins, pause_at), True


@transaction.atomic
def carry_on(sweep: Sweep, trial: Trial) -> None:
    for run in runs_of(trial).values():
        steps = sweep.steps if (trial.target or 0) > (run.steps or 0) else run.steps
        lifecycle.carry_on(run.id, f"sweep {sweep}", _pause_at(trial, steps), steps)


def _pause_at(trial: Trial, steps: int | None) -> int | None:
    return trial.target if trial.target and steps and trial.target < steps else None


def is_held_up(trial: Trial, runs: dict[int | None, Run]) -> bool:
    """Whether a user has paused one of its runs on the way."""
    return any(
        run.state == State.PAUSED
        and not (trial.target and _pause_at(trial, run.steps) and run.step >= trial.target)
        for run in runs.values()
    )


def judge(sweep: Sweep, trial: Trial, runs: dict[int | None, Run]) -> None:
    """Once all its runs are at rest. It changes the trial, and leaves saving it to the caller."""
    scores: list[float | None] = []
    faults = []
    for seed in trial.seeds:
        try:
            scores.append(ranking.seed_score(runs.get(seed), sweep.search, trial.target))
        except ranking.NoScore as cause:
            scores.append(None)
            faults.append(f"Seed {seed} {cause}")
    trial.seed_scores = scores
    if faults:
        trial.state, trial.error = TrialState.FAILED, " ".join(faults[:3])
        return
    step = trial.target or 0
    trial.history = [*trial.history, [step, interquartile_mean([own for own in scores if own is not None])]]
    if step == trial.until:
        trial.state = TrialState.STOPPED
    elif step in sweep.rungs and not trial.confirms_id:
        trial.state = TrialState.JUDGED
    else:
        send_on(sweep, trial)


def send_on(sweep: Sweep, trial: Trial) -> None:
    if target := next_target(sweep, trial, trial.step):
        trial.state, trial.target = TrialState.WAITING, target
    else:
        trial.state = TrialState.COMPLETE


def next_target(sweep: Sweep, trial: Trial, step: int) -> int | None:
    """A trial that began with the first budget runs to its end before it is given a larger one."""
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
