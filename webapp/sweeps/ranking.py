"""Scores a trial's seeds, and puts trials in order."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from rlcore.logs.returns import Source
from webapp.jobs.models import State
from webapp.metrics import names, series
from webapp.runs import returns
from webapp.runs.models import Run
from webapp.sweeps.models import Sweep, Trial, TrialState
from webapp.sweeps.spec import SearchSpec


class NoScore(Exception):
    """Says why a seed has no score, in words that follow its name."""


def no_metric(search: SearchSpec) -> str:
    return f"has no {search.metric}."


def seed_score(run: Run | None, search: SearchSpec, step: int | None) -> float:
    """A run's score at `step`.

    It goes by step and not by time, so it is the same whenever it is asked for.
    """
    if not run:
        raise NoScore("was deleted.")
    if run.state in (State.FAILED, State.CANCELLED):
        raise NoScore(f"failed. {run.error}" if run.error else "was cancelled.")
    for name in (search.metric, names.EPISODE_RETURN, names.EVAL_RETURN):
        if len(first := series.first_non_finite(run.id, name)) and (not step or first.steps[0] <= step):
            raise NoScore(f"had a {name} that is not finite.")
    source = returns.sources([run], search.metric).get(run.id, Source(search.metric))
    points, last = returns.read(run.id, source), 1 if source.averaging else search.last or 1
    # An iteration ends a little past the step, and is evaluated there.
    past = np.flatnonzero(points.steps >= (step or np.inf))
    values = points.values[: past[0] + 1 if len(past) else None][-last:]
    if not len(values):
        raise NoScore(no_metric(search))
    if not np.isfinite(values).all():
        raise NoScore(f"had a {search.metric} that is not finite.")
    return float((values / len(values)).sum())


def sort_key(sweep: Sweep, trial: Trial) -> tuple[int, int, float]:
    """A trial's place, lower being better: first how far it came, then its score. Failed trials come last."""
    if trial.score is None:
        return {TrialState.FAILED: 2, TrialState.SKIPPED: 3}.get(TrialState(trial.state), 1), 0, 0.0
    return 0, -trial.step, -trial.score if sweep.search.goal == "max" else trial.score


def ranked(sweep: Sweep, trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    """The trials by environment, best first.

    Of equals, the one that was better earlier, and then the older.
    """
    sign = -1 if sweep.search.goal == "max" else 1
    by_env = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.number):
        by_env[trial.env].append(trial)
    for env_trials in by_env.values():
        env_trials.sort(
            key=lambda trial: (sort_key(sweep, trial), [sign * score for _, score in trial.history[::-1]])
        )
    return dict(by_env)


def normalized_ranks(sweep: Sweep, trials: Iterable[Trial]) -> dict[Trial, float]:
    """Each trial's rank, from 0, the best on its environment, to 1. Ties share their mean rank."""
    places: dict[Trial, float] = {}
    for env_trials in ranked(sweep, trials).values():
        ahead = 0
        for _, same in groupby(env_trials, lambda trial: sort_key(sweep, trial)):
            equals = list(same)
            places |= dict.fromkeys(equals, (ahead + (len(equals) - 1) / 2) / max(len(env_trials) - 1, 1))
            ahead += len(equals)
    return places


def best(sweep: Sweep, trials: Iterable[Trial]) -> list[Trial]:
    """The best complete trial on each environment."""
    complete = (trial for trial in trials if trial.state == TrialState.COMPLETE and not trial.confirms_id)
    return [env_trials[0] for env_trials in ranked(sweep, complete).values()]


def lineage(trial: Trial, trials: Iterable[Trial]) -> list[Trial]:
    """A trial's ancestors and itself, oldest first: the schedule of values that it was trained with."""
    by_id, ancestry = {other.pk: other for other in trials}, [trial]
    while ancestry[0].parent_id:
        ancestry.insert(0, by_id[ancestry[0].parent_id])
    return ancestry
