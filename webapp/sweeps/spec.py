"""The `sweep` part of a file, and the stages and the size that follow from it."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from rlcore.core.fields import ANY_CASE, Count, Real, StrictModel
from rlcore.spec.experiment import ExperimentSpec, Label, Seed

MAX_TRIALS = 1000
MAX_RUNGS = 100

Concurrency = Annotated[
    Count, Field(ge=1, le=MAX_TRIALS, description="Concurrent trials: how many run at once.")
]


class HalvingSpec(StrictModel):
    first: Count | None = Field(
        None, ge=1, description="First rung: steps before any pruning. Default: steps over factor squared."
    )
    factor: Count = Field(
        3,
        ge=2,
        le=10,
        description="Reduction factor: one trial in so many goes on, for so many times as long.",
    )


class PopulationSpec(StrictModel):
    every: Count | None = Field(
        None, ge=1, description="Perturbation interval: steps between generations. Default: a tenth."
    )
    share: Real = Field(
        0.25,
        gt=0,
        le=0.5,
        description="Truncation fraction: this worst share is replaced by forks of the best.",
    )


class SearchSpec(StrictModel):
    space: dict[str, Any] = Field(
        description="Search space: for each hyperparameter, a list of values or {low, high, log}."
    )
    method: Annotated[Literal["auto", "grid", "random", "tpe", "pbt"], ANY_CASE] = Field(
        "auto", description="Search method. auto is a grid of lists, or TPE where there is a range."
    )
    trials: Count | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description="Number of trials, or the population's size. A grid counts its own.",
    )
    concurrency: Concurrency = 8
    seed: Seed = Field(0, description="Seed of the search. The trials have the experiment's seeds.")
    metric: Label = Field(
        "eval/return",
        description="Objective metric, such as eval/success. Default: that of evaluation.score. "
        "A trial's score is its IQM over the seeds.",
    )
    last: Count | None = Field(
        None,
        ge=1,
        le=10**6,
        description="Window: a seed's score is the mean of so many points. Default: 100 episodes, else 1.",
    )
    goal: Annotated[Literal["max", "min"], ANY_CASE] = Field(
        "max", description="Direction: whether to maximise or minimise."
    )
    batch: Count | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description="Batch size: trials that TPE proposes together. Default: 8, or factor squared.",
    )
    halving: Annotated[
        HalvingSpec | None,
        BeforeValidator(lambda given: {} if given is True else None if given is False else given),
    ] = None
    population: PopulationSpec = PopulationSpec()

    def rungs(self, steps: int | None) -> list[int]:
        """The steps below the budget at which trials are ranked against one another."""
        if steps and self.method == "pbt" and (every := self.population.every):
            return list(range(every, steps, every))
        if not (steps and self.halving and self.halving.first):
            return []
        rungs = [self.halving.first * self.halving.factor**power for power in range(50)]
        # A last stretch that is short would cost a round of pruning and save next to nothing.
        return [rung for rung in rungs if rung == rungs[0] or 1.5 * rung <= steps]

    def survivors(self, entered: int) -> int:
        return math.ceil(entered / self.halving.factor) if self.halving else entered


class SweepSpec(ExperimentSpec):
    """An experiment or a script, with `sweep`. What its space varies may be left out."""

    sweep: SearchSpec


class SweepSize(BaseModel):
    trials: int = Field(description="Trials, with a population's forks and without skipped cells.")
    runs: int
    steps: int | None = Field(description="Steps over all runs, to within an iteration each.")
    unpruned_steps: int | None = Field(description="Steps if every trial ran to the end.")
    rungs: list[int]
    skipped: list[str] = Field([], description="Reasons why cells of the grid are left out.")


def replaced(search: SearchSpec, size: int) -> int:
    return max(int(size * search.population.share), 1)


def size_of(
    search: SearchSpec, groups: list[int], seeds: int, steps: int | None, rungs: list[int]
) -> SweepSize:
    """A sweep's size. `groups` counts the trials that are pruned against one another."""
    trials, spent = sum(groups), 0
    for count in groups:
        for start, stop in zip([0, *rungs], [*rungs, steps or 0], strict=True):
            spent += count * (stop - start)
            count = search.survivors(count)
    forks = replaced(search, trials) * len(rungs) if search.method == "pbt" else 0
    return SweepSize(
        trials=trials + forks,
        runs=(trials + forks) * seeds,
        steps=steps and spent * seeds,
        unpruned_steps=steps and trials * steps * seeds,
        rungs=rungs,
    )
