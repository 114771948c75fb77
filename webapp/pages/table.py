"""The rows and columns of a table of runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet, prefetch_related_objects

from webapp.analysis.estimates import interquartile_mean
from webapp.jobs.models import State
from webapp.metrics import names, series
from webapp.metrics.sketch import Sketch
from webapp.runs import configs, listing, returns
from webapp.runs.models import ConfigValue, Experiment, Run
from webapp.scheduler import queue

RUNS_PER_PAGE = 50
GROUPED_ROWS_PER_PAGE = 100
RUNS_PER_GROUP = 10
CONFIG_COLUMNS = 12


class Sparkline(NamedTuple):
    metric: str
    points: str
    """For an SVG polyline in a box of 100 by 100."""
    last: float


class RunRow(NamedTuple):
    run: Run
    place: int | None
    config: list[str]
    sparkline: Sparkline | None
    success: float | None


@dataclass
class ExperimentRows:
    """An experiment's rows. Its statistics are of all its runs that passed the filter, shown or not."""

    experiment: Experiment
    size: int
    states: list[tuple[str, int]]
    eval_return: float | None
    scored: int
    success: float | None
    is_mixed: bool
    """Whether its runs are on several environments."""
    sort_number: float | None
    rows: list[RunRow]
    config: list[str]

    @property
    def hidden(self) -> int:
        return self.size - len(self.rows)


class RunTable(NamedTuple):
    page: Page[Any]
    states: Counter[str]
    keys: list[str]
    """The config keys in which the runs on the page differ."""
    shared: list[str]
    """The algorithm and environment, where all have the same."""
    rows: list[RunRow]
    groups: list[ExperimentRows]

    @property
    def total(self) -> int:
        return self.states.total()

    @property
    def has_success(self) -> bool:
        rows = [*self.rows, *(row for group in self.groups for row in group.rows)]
        return any(row.success is not None for row in rows)


class _Brief(NamedTuple):
    id: str
    experiment: str
    state: str
    eval_return: float | None
    sort_number: float | None
    config_hash: str


def flat(runs: QuerySet[Run], page_number: str | None) -> RunTable:
    """A table with a row for each run. Like `grouped`, it takes runs from `listing.runs`."""
    states = listing.count_states(runs)
    page = Paginator(range(states.total()), RUNS_PER_PAGE).get_page(page_number)
    start = (page.number - 1) * RUNS_PER_PAGE
    return RunTable(page, states, *_laid_out(list(runs[start : start + RUNS_PER_PAGE])), groups=[])


def grouped(runs: QuerySet[Run], page_number: str | None, order: str, by_result: bool = False) -> RunTable:
    """A table by experiment.

    They rank by the IQM of what their runs are sorted by, so one lucky seed lifts none.
    """
    members: dict[str, list[_Brief]] = defaultdict(list)
    for brief in map(_Brief._make, runs.values_list(*_Brief._fields)):
        members[brief.experiment].append(brief)
    counted = _not_failed if by_result else list
    mixed = _on_several_environments(members)
    levels = {
        name: None if by_result and name in mixed else _iqm(brief.sort_number for brief in counted(briefs))
        for name, briefs in members.items()
    }
    sign = -1 if order.startswith("-") else 1
    ranked = sorted(members, key=lambda name: (levels[name] is None, sign * (levels[name] or 0)))
    page = Paginator(_paginate_groups({name: len(members[name]) for name in ranked}), 1).get_page(page_number)
    shown = [brief.id for name in page[0] for brief in members[name][:RUNS_PER_GROUP]]
    keys, shared, rows = _laid_out(list(runs.filter(pk__in=shown)))
    rates = listing.success_rates([brief.id for name in page[0] for brief in members[name]])
    groups = [
        _group(members[name], levels[name], group_rows, rates, name in mixed)
        for name in page[0]
        if (group_rows := [row for row in rows if row.run.experiment_id == name])
    ]
    states = Counter(brief.state for briefs in members.values() for brief in briefs)
    return RunTable(page, states, keys, shared, [], groups)


def _on_several_environments(members: dict[str, list[_Brief]]) -> set[str]:
    """Their returns have no scale in common, and so no IQM."""
    hashes = {name: {brief.config_hash for brief in briefs} for name, briefs in members.items()}
    varied = {name: own for name, own in hashes.items() if len(own) > 1}
    stated = ConfigValue.objects.filter(key="env", config_hash__in=set().union(*varied.values()))
    envs = dict(stated.values_list("config_hash", "text"))
    return {name for name, own in varied.items() if len(set(map(envs.get, own))) > 1}


def _paginate_groups(sizes: dict[str, int]) -> list[list[str]]:
    """Pages of about equal length, however many seeds their experiments have."""
    pages: list[list[str]] = [[]]
    filled = 0
    for name, size in sizes.items():
        if filled >= GROUPED_ROWS_PER_PAGE:
            pages.append([])
            filled = 0
        pages[-1].append(name)
        filled += 1 + min(size, RUNS_PER_GROUP)
    return pages


def _not_failed(members: list[_Brief]) -> list[_Brief]:
    """Leaves out failed seeds, as the statistics do, since their last value is from wherever they stopped."""
    return [brief for brief in members if brief.state != State.FAILED]


def _iqm(values: Iterable[float | None]) -> float | None:
    return interquartile_mean([value for value in values if value is not None])


def _group(
    members: list[_Brief],
    level: float | None,
    rows: list[RunRow],
    success_rates: dict[str, float],
    is_mixed: bool,
) -> ExperimentRows:
    columns = zip(*(row.config for row in rows), strict=True)
    common = [cells[0] if len(set(cells)) == 1 else "" for cells in columns]
    if len(members) > 1:
        rows = [
            row._replace(
                config=[
                    "" if in_heading else cell for cell, in_heading in zip(row.config, common, strict=True)
                ]
            )
            for row in rows
        ]
    states = Counter(brief.state for brief in members)
    pooled = [] if is_mixed else _not_failed(members)
    returns = [brief.eval_return for brief in pooled if brief.eval_return is not None]
    return ExperimentRows(
        experiment=rows[0].run.experiment,
        size=len(members),
        states=[(state, states[state]) for state in State.values if state in states],
        eval_return=interquartile_mean(returns),
        scored=len(returns),
        success=_iqm(success_rates.get(brief.id) for brief in pooled),
        is_mixed=is_mixed,
        sort_number=level,
        rows=rows,
        config=common,
    )


def _laid_out(runs: list[Run]) -> tuple[list[str], list[str], list[RunRow]]:
    prefetch_related_objects(runs, "tags")
    flats = {
        run.config_hash: configs.flatten(run.spec) for run in {run.config_hash: run for run in runs}.values()
    }
    absent = configs.differing(flats.values(), count_absence=True)
    names_first = [key for key in ("algorithm", "env") if key in absent]
    # A hyperparameter that only one algorithm has is no difference worth a column.
    differing = configs.differing(flats.values(), count_absence=False) if names_first else absent
    keys = list(dict.fromkeys(names_first + _varied(flats.values()) + differing))[:CONFIG_COLUMNS]
    first = next(iter(flats.values()), {})
    shared = [first[key] for key in ("algorithm", "env") if key in first and key not in keys]
    places, sparklines = queue.places_of(runs), _sparklines(runs)
    success_rates = listing.success_rates([run.id for run in runs])
    rows = [
        RunRow(
            run,
            places.get(run.id),
            [configs.as_text(flats[run.config_hash].get(key, "")) for key in keys],
            sparklines.get(run.id),
            success_rates.get(run.id),
        )
        for run in runs
    ]
    return keys, shared, rows


def _varied(flats: Iterable[configs.Flat]) -> list[str]:
    """The keys that differ for one algorithm on one environment, which a user chose and no preset did."""
    alike = defaultdict(list)
    for flat in flats:
        alike[flat.get("algorithm"), flat.get("env")].append(flat)
    varied = {
        key
        for alike_configs in alike.values()
        for key in configs.differing(alike_configs, count_absence=False)
    }
    return sorted(filter(configs.affects_learning, varied))


def _sparklines(runs: Sequence[Run]) -> dict[str, Sparkline]:
    sources = returns.sources(runs, names.EVAL_RETURN) | returns.sources(runs, names.EPISODE_RETURN)
    by_run = {}
    for run_id, name, count, stored in returns.series_of(sources, "count", "sketch"):
        # Only the returns of known names have a sketch.
        sketch = (
            Sketch.decode(stored)
            if stored
            else Sketch.empty().plus(series.chart(run_id, name, 500, count)[0])
        )
        steps, means = sketch.means()
        if len(steps):
            # Halved, or the range of values near the largest float would overflow.
            x, y = steps - steps[0], means / 2 - means.min() / 2
            x, y = 100 * x / max(x[-1], 1), 100 - 100 * (y / y.max()) if y.max() else np.full(len(y), 50)
            points = " ".join(f"{across:.0f},{down:.0f}" for across, down in zip(x, y, strict=True))
            by_run[run_id] = Sparkline(name, points, float(means[-1]))
    return by_run
