"""One final score for each run, laid out as a grid of methods by environments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from rlcore.core.fields import Count
from rlcore.logs.returns import Source
from webapp.analysis import custom_groups, groups, methods
from webapp.analysis.custom_groups import CustomGroups
from webapp.jobs.models import State
from webapp.metrics import names
from webapp.runs import returns
from webapp.runs.models import Run

EPISODES_IN_A_SCORE = 100


class ScoreOptions(CustomGroups):
    metric: str = Field(
        "",
        max_length=200,
        description="Metric to score. Default: the runs' evaluation.score, or their commonest return.",
    )
    last: Count | None = Field(
        None,
        ge=1,
        le=10**6,
        description="Window: a score is the mean of this many points. Default: 100 episodes, else 1.",
    )
    step: Count | None = Field(
        None, ge=1, description="Step at which to score every run. Default: at its end."
    )
    failed: Literal["omit", "lowest"] = Field(
        "omit", description="Failed seeds: left out, or given the lowest score."
    )
    rows: methods.Rows = Field("algorithm", description="Grouping: what makes a row of the grid.")

    def cells(self, runs: Sequence[Run]) -> methods.Cells:
        return custom_groups.cells(runs, self.rows, not self.step, self)


@dataclass
class Cell:
    scores: list[float] = field(default_factory=list)
    failed: int = 0
    """Runs that failed, or whose metric was ever not finite."""
    unfinished: int = 0
    """Runs that have not come far enough."""
    lacking: int = 0
    """Runs that have come far enough, and have no point of the metric."""
    scored: list[Run] = field(default_factory=list, compare=False)
    """The run of each score."""


class Grid(NamedTuple):
    metric: str
    last: int
    cells: dict[str, dict[str, Cell]]
    """By method, then by environment."""
    colours: dict[str, int]
    lowest: dict[str, float]
    """By environment: the lowest value that the metric had at any step of any run."""
    notes: list[str]


def grid(runs: Sequence[Run], options: ScoreOptions) -> Grid:
    metric = options.metric or default_metric(runs)
    last = options.last or (EPISODES_IN_A_SCORE if metric.startswith("episode/") else 1)
    cells: dict[str, dict[str, Cell]] = defaultdict(dict)
    colours: dict[str, int] = {}
    lowest: dict[str, float] = {}
    counted: list[Run] = []
    sources = returns.sources(runs, metric)
    for (method, env), group in (grouped := options.cells(runs)).items():
        cell = cells[method][env] = Cell()
        colours[method] = group.colour
        for run in group.runs:
            counted.append(run)
            source = sources.get(run.id, Source(metric))
            points = returns.read(run.id, source)
            points = points[np.argsort(points.steps, kind="stable")]
            values = points.values[points.steps <= options.step] if options.step else points.values
            if np.isfinite(values).any():
                lowest[env] = min(lowest.get(env, np.inf), float(values[np.isfinite(values)].min()))
            arrived = run.step >= options.step if options.step else run.state == State.SUCCEEDED
            # Leaving it out would leave out the seeds that did best, or worst.
            arrived |= run.stopped_early
            with np.errstate(over="ignore", invalid="ignore"):
                score = float(values[-(1 if source.averaging else last) :].mean()) if len(values) else 0
            if not (np.isfinite(values).all() and np.isfinite(score)) or (
                run.state == State.FAILED and not arrived
            ):
                cell.failed += 1
            elif arrived and len(values):
                cell.scores.append(score)
                cell.scored.append(run)
            elif arrived or (run.state == State.SUCCEEDED and not len(points)):
                cell.lacking += 1
            else:
                cell.unfinished += 1
    notes = groups.caveats(runs, counted) + custom_groups.notes(grouped.values())
    notes += custom_groups.unused_edits(grouped.values(), options)
    if options.rows == "algorithm" and not options.by:
        pairs = dict.fromkeys(
            (run.experiment.name, first.name) for run, first in groups.later_seeds(runs).items()
        )
        notes += [
            f"{later} has the hyperparameters of {first} and other seeds, so they count as one."
            for later, first in pairs
        ]
    used = [sources[run.id] for run in counted if run.id in sources]
    notes += returns.notes(used, metric, "and only its last point is the score")
    if lacking := sum(cell.lacking for row in cells.values() for cell in row.values()):
        notes.append(f"{lacking} of the runs lack {metric}, and are left out.")
    if early := sum(run.stopped_early and run.step < (options.step or np.inf) for run in counted):
        notes.append(
            f"{early} of the runs stopped early, and count with the score that they had then. "
            "The rule chose that moment by the score, so a fresh evaluation may differ."
        )
    return Grid(metric, last, dict(cells), colours, lowest, notes)


def default_metric(runs: Sequence[Run]) -> str:
    return _chosen_score(runs) or _commonest_return(runs)


def _chosen_score(runs: Sequence[Run]) -> str | None:
    """The `evaluation.score` of their specs, if they all have the same."""
    chosen = {run.spec.get("evaluation", {}).get("score") for run in runs}
    return f"eval/{chosen.pop()}" if len(chosen) == 1 and None not in chosen else None


def _commonest_return(runs: Sequence[Run]) -> str:
    ours = names.EVAL_RETURN, names.EPISODE_RETURN, names.EVAL_SUCCESS
    held = {name: set(returns.sources(runs, name)) for name in ours}
    anything = set[str]().union(*held.values())
    # A run that has only begun has episodes and no evaluation yet, which must not change the metric.
    voting = anything & {run.id for run in runs if not run.active} or anything
    return max(ours, key=lambda name: len(held[name] & voting))
