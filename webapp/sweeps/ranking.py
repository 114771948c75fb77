"""Scores a trial's seeds, and puts trials in order."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from webapp.jobs.models import State
from webapp.metrics import names, series
from webapp.runs.models import Run
from webapp.sweeps.models import Sweep, Trial, TrialState
from webapp.sweeps.spec import Search


class NoScore(Exception):
    """Says why a seed has none, in words that follow its name."""


def seed_score(run: Run | None, search: Search, step: int | None) -> float:
    """By step and not by time, so that it is the same whenever it is asked for."""
    if not run:
        raise NoScore("was deleted.")
    if run.state in (State.FAILED, State.CANCELLED):
        raise NoScore(f"failed. {run.error}" if run.error else "was cancelled.")
    for name in (search.metric, names.EPISODE_RETURN, names.EVAL_RETURN):
        if len(first := series.first_non_finite(run.id, name)) and (not step or first.steps[0] <= step):
            raise NoScore(f"had a {name} that is not finite.")
    points = series.read(run.id, search.metric)
    # An iteration ends a little past the step, and is evaluated there.
    past = np.flatnonzero(points.steps >= (step or np.inf))
    values = points.values[: past[0] + 1 if len(past) else None][-(search.last or 1) :]
    if not len(values):
        raise NoScore(f"has no {search.metric}.")
    if not np.isfinite(values).all():
        raise NoScore(f"had a {search.metric} that is not finite.")
    return float((values / len(values)).sum())


def merit(sweep: Sweep, trial: Trial) -> tuple[int, int, float]:
    """Lower is better: first how far it came, then its score. A failed trial is below every other."""
    if trial.score is None:
        return {TrialState.FAILED: 2, TrialState.SKIPPED: 3}.get(TrialState(trial.state), 1), 0, 0.0
    return 0, -trial.step, -trial.score if sweep.search.goal == "max" else trial.score


def ranked(sweep: Sweep, trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    """By environment, best first. Of equals, the one that was better earlier, and then the older."""
    sign = -1 if sweep.search.goal == "max" else 1
    by_env = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.number):
        by_env[trial.env].append(trial)
    for own in by_env.values():
        own.sort(key=lambda trial: (merit(sweep, trial), [sign * score for _, score in trial.history[::-1]]))
    return dict(by_env)


def standings(sweep: Sweep, trials: Iterable[Trial]) -> dict[Trial, float]:
    """From 0, the best on its environment, to 1. Equals share a place."""
    places: dict[Trial, float] = {}
    for own in ranked(sweep, trials).values():
        ahead = 0
        for _, same in groupby(own, lambda trial: merit(sweep, trial)):
            equals = list(same)
            places |= dict.fromkeys(equals, (ahead + (len(equals) - 1) / 2) / max(len(own) - 1, 1))
            ahead += len(equals)
    return places


def best(sweep: Sweep, trials: Iterable[Trial]) -> list[Trial]:
    """The best complete trial on each environment."""
    complete = (trial for trial in trials if trial.state == TrialState.COMPLETE and not trial.confirms_id)
    return [own[0] for own in ranked(sweep, complete).values()]


def lineage(trial: Trial, trials: Iterable[Trial]) -> list[Trial]:
    """From its first ancestor to itself: the schedule of values that it was trained with."""
    by_id, line = {own.pk: own for own in trials}, [trial]
    while line[0].parent_id:
        line.insert(0, by_id[line[0].parent_id])
    return line
