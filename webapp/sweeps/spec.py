"""The `sweep` part of a file, and the stages and the size that follow from it."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from rlcore.core.fields import ANY_CASE, Count, Real, StrictModel
from rlcore.spec.experiment import ExperimentSpec, Label, Seed

MAX_TRIALS = 1000
MAX_RUNGS = 100

Concurrency = Annotated[Count, Field(ge=1, le=MAX_TRIALS, description="Trials that run at once.")]


class Halving(StrictModel):
    first: Count | None = Field(
        None, ge=1, description="Steps after which the first cut is made. Default: steps over factor squared."
    )
    factor: Count = Field(
        3, ge=2, le=10, description="One trial in so many goes on, for so many times as long."
    )


class Population(StrictModel):
    every: Count | None = Field(None, ge=1, description="Steps between generations. Default: a tenth.")
    share: Real = Field(0.25, gt=0, le=0.5, description="The worst share is replaced by forks of the best.")


class Search(StrictModel):
    space: dict[str, Any] = Field(description="For each setting, a list of values or {low, high, log}.")
    method: Annotated[Literal["auto", "grid", "random", "tpe", "pbt"], ANY_CASE] = Field(
        "auto", description="auto: a grid of lists, or TPE where there is a range."
    )
    trials: Count | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description="How many to try, or the population's size. A grid counts its own.",
    )
    concurrency: Concurrency = 8
    seed: Seed = Field(0, description="Of the proposals. The trials have the experiment's seeds.")
    metric: Label = Field("eval/return", description="A trial's score is its IQM over the seeds.")
    last: Count | None = Field(
        None,
        ge=1,
        le=10**6,
        description="A seed's score is the mean of so many points. Default: 100 episodes, else 1.",
    )
    goal: Annotated[Literal["max", "min"], ANY_CASE] = Field("max", description="Which way is better.")
    batch: Count | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description="Trials that TPE proposes together. Default: 8, or factor squared.",
    )
    halving: Annotated[
        Halving | None,
        BeforeValidator(lambda given: {} if given is True else None if given is False else given),
    ] = None
    population: Population = Population()

    def rungs(self, steps: int | None) -> list[int]:
        """The steps below the budget at which trials are judged against one another."""
        if steps and self.method == "pbt" and (every := self.population.every):
            return list(range(every, steps, every))
        if not (steps and self.halving and self.halving.first):
            return []
        rungs = [self.halving.first * self.halving.factor**power for power in range(50)]
        # A last stretch that is short would cost a cut and save next to nothing.
        return [rung for rung in rungs if rung == rungs[0] or 1.5 * rung <= steps]

    def survivors(self, entered: int) -> int:
        return math.ceil(entered / self.halving.factor) if self.halving else entered


class SweepSpec(ExperimentSpec):
    """An experiment or a script, with `sweep`. What its space varies may be left out."""

    sweep: Search


class Size(BaseModel):
    trials: int = Field(description="With the forks of a population, and without skipped cells.")
    runs: int
    steps: int | None = Field(description="Over all runs, to within an iteration each.")
    unpruned_steps: int | None = Field(description="If every trial ran to the end.")
    rungs: list[int]
    skipped: list[str] = Field([], description="Why cells of the grid are left out.")


def replaced(search: Search, size: int) -> int:
    return max(int(size * search.population.share), 1)


def size_of(search: Search, groups: list[int], seeds: int, steps: int | None, rungs: list[int]) -> Size:
    """`groups` counts the trials that are cut against one another."""
    trials, spent = sum(groups), 0
    for count in groups:
        for start, stop in zip([0, *rungs], [*rungs, steps or 0], strict=True):
            spent += count * (stop - start)
            count = search.survivors(count)
    forks = replaced(search, trials) * len(rungs) if search.method == "pbt" else 0
    return Size(
        trials=trials + forks,
        runs=(trials + forks) * seeds,
        steps=steps and spent * seeds,
        unpruned_steps=steps and trials * steps * seeds,
        rungs=rungs,
    )
