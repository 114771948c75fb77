"""Where a sweep stands, for its page and the API alike."""

import json
from collections import Counter
from datetime import datetime
from functools import lru_cache
from typing import Any, Self

import numpy as np
from django.db.models import F, Sum
from django.db.models.functions import Coalesce
from pydantic import BaseModel, Field

from webapp.analysis import estimates
from webapp.runs.models import Run
from webapp.sweeps import ranking
from webapp.sweeps.models import OPEN, Sweep, SweepState, Trial, TrialState
from webapp.sweeps.space import Axis

TRIALS_FOR_IMPORTANCE = 8


class TrialOut(BaseModel):
    number: int
    rank: int | None = Field(description="Rank from 1, among the trials on its environment.")
    state: TrialState
    values: dict[str, Any]
    experiment: str | None
    score: float | None = Field(description="IQM of its seeds, at `step`.")
    step: int
    seeds: list[int]
    seed_scores: list[float | None]
    history: list[tuple[int, float]]
    parent: int | None
    start: int = Field(description="Step at which it was forked from its parent.")
    error: str | None

    @classmethod
    def of(cls, trial: Trial, numbers: dict[int | None, int], rank: int | None = None) -> Self:
        related = {
            "rank": rank,
            "experiment": trial.experiment_id,
            "parent": numbers.get(trial.parent_id),
            "error": trial.error or None,
        }
        return cls(
            **{name: getattr(trial, name) for name in cls.model_fields.keys() - related.keys()}, **related
        )


class ScheduleEntry(BaseModel):
    start: int
    trial: int
    values: dict[str, Any]


class ConfirmationOut(TrialOut):
    confirms: int
    low: float | None = Field(
        description="Lower end of the range of up to 4 seeds, or else of a 95% bootstrap CI."
    )
    high: float | None


class SweepBrief(BaseModel):
    id: str
    name: str
    owner: str
    created: datetime
    state: SweepState
    reason: str | None = Field(description="Reason for being paused or waiting.")
    method: str
    planned_trials: int
    counts: dict[str, int] = Field(description="Number of trials in each state.")

    @staticmethod
    def fields_of(sweep: Sweep, counts: dict[str, int]) -> dict[str, Any]:
        return {
            **{name: getattr(sweep, name) for name in ("id", "name", "created", "state")},
            "owner": sweep.owner.username,
            "reason": sweep.reason or None,
            "method": sweep.search.method,
            "planned_trials": sweep.search.trials,
            "counts": counts,
        }


class SweepOut(SweepBrief):
    spec: dict[str, Any] = Field(description="Spec, with its defaults and its extensions.")
    rungs: list[int]
    steps_taken: int = Field(description="Steps taken by the runs of its search.")
    unpruned_steps: int | None = Field(description="Steps that its trials so far would take with no pruning.")
    best: list[TrialOut] = Field(description="Best complete trial on each environment.")
    schedule: list[ScheduleEntry] = Field(description="Hyperparameter schedule of PBT's best trial.")
    confirmations: list[ConfirmationOut]
    importance: dict[str, float]
    trials: list[TrialOut] = Field(description="Leaderboard.")


def briefs(sweeps: list[Sweep]) -> list[SweepBrief]:
    states = Counter(Trial.objects.filter(sweep__in=sweeps, confirms=None).values_list("sweep", "state"))
    return [
        SweepBrief(
            **SweepBrief.fields_of(
                sweep, {state: n for state in TrialState if (n := states[sweep.id, state])}
            )
        )
        for sweep in sweeps
    ]


def report(sweep: Sweep) -> SweepOut:
    every = list(sweep.trials.all())
    numbers: dict[int | None, int] = {trial.pk: trial.number for trial in every}
    searched = [trial for trial in every if not trial.confirms_id]
    leaders = ranking.best(sweep, searched)
    ancestry = ranking.lineage(leaders[0], every) if leaders and sweep.search.method == "pbt" else []
    runs = Run.with_trash.filter(experiment__trial__sweep=sweep, experiment__trial__confirms=None)
    roots = sum(trial.launched and not trial.parent_id for trial in searched)
    return SweepOut(
        **SweepBrief.fields_of(sweep, Counter(trial.state for trial in searched)),
        spec=spec_of(sweep),
        rungs=sweep.rungs,
        steps_taken=runs.aggregate(total=Sum(F("step") - Coalesce("origin__step", 0), default=0))["total"],
        unpruned_steps=sweep.steps and roots * len(sweep.seeds) * sweep.steps,
        best=[TrialOut.of(trial, numbers, 1) for trial in leaders],
        schedule=[
            ScheduleEntry(start=trial.start, trial=trial.number, values=trial.values) for trial in ancestry
        ],
        confirmations=[
            _confirmed(trial, numbers)
            for trial in every
            if trial.confirms_id and not (trial.until or trial.dismissed)
        ],
        importance=_importance(sweep, searched),
        trials=[
            TrialOut.of(trial, numbers, rank if trial.history or trial.error else None)
            for best_first in ranking.ranked(sweep, searched).values()
            for rank, trial in enumerate(best_first, 1)
        ],
    )


def spec_of(sweep: Sweep) -> dict[str, Any]:
    """A file that would make the same sweep."""
    axes = {
        axis.key: axis.range.model_dump(exclude_none=True) if axis.range else axis.choices
        for axis in sweep.axes
    }
    unused = set() if sweep.search.method == "pbt" else {"population"}
    search = sweep.search.model_dump(mode="json", exclude=unused, exclude_none=True) | {"space": axes}
    steps = {"steps": sweep.steps} if sweep.steps else {}
    return dict(sweep.experiment) | {"name": sweep.name, **steps, "sweep": search}


def _confirmed(trial: Trial, numbers: dict[int | None, int]) -> ConfirmationOut:
    low = high = None
    if trial.state == TrialState.COMPLETE:
        band = estimates.band(np.array([trial.seed_scores], np.float64), "iqm")
        low, high = float(band.low[0]), float(band.high[0])
    fields = dict(TrialOut.of(trial, numbers))
    return ConfirmationOut(**fields, confirms=numbers[trial.confirms_id], low=low, high=high)


def _importance(sweep: Sweep, searched: list[Trial]) -> dict[str, float]:
    """Hyperparameter importances.

    Not for PBT, whose trials owe their scores to their ancestors' values too.
    """
    axes = [axis for axis in sweep.axes if axis.key != "env" and len(axis.corners) > 1]
    ended = [trial for trial in searched if trial.state not in (*OPEN, TrialState.SKIPPED)]
    if sweep.search.method == "pbt" or len(axes) < 2 or len(ended) < TRIALS_FOR_IMPORTANCE:
        return {}
    ranks = ranking.normalized_ranks(sweep, ended)
    if len(set(ranks.values())) == 1:
        return {}
    results = [(trial.values, ranks[trial]) for trial in ended]
    return _cached_importance(json.dumps([[axis.model_dump() for axis in axes], results]))


@lru_cache(maxsize=16)
def _cached_importance(arguments: str) -> dict[str, float]:
    from webapp.sweeps import studies

    axes, results = json.loads(arguments)
    return studies.importances(list(map(Axis.model_validate, axes)), results)
