"""The rows and columns of a table of runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet, prefetch_related_objects

from webapp.accounts.models import User
from webapp.analysis import ranking
from webapp.analysis.ranking import Ranked
from webapp.metrics import names, series
from webapp.metrics.sketch import Sketch
from webapp.runs import configs, listing, returns
from webapp.runs.models import Experiment, Run
from webapp.scheduler import queue

RUNS_PER_PAGE = 50
GROUPED_ROWS_PER_PAGE = 100
RUNS_PER_GROUP = 10
CONFIG_COLUMNS = 12
MAX_PAGES = 100_000


class Sparkline(NamedTuple):
    metric: str
    points: str
    """For an SVG polyline in a box of 100 by 100."""
    last: float


class RunRow(NamedTuple):
    run: Run
    colour: int
    place: int | None
    config: list[str]
    sparkline: Sparkline | None
    success: float | None


@dataclass
class ExperimentRows:
    """An experiment's rows. Its statistics are of all its runs that passed the filter, shown or not."""

    experiment: Experiment
    colour: int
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
    is_open_ended: bool = False
    """Whether there may be more pages than `page` knows of."""

    @property
    def total(self) -> int:
        return self.states.total()

    @property
    def has_success(self) -> bool:
        rows = [*self.rows, *(row for group in self.groups for row in group.rows)]
        return any(row.success is not None for row in rows)


def flat(runs: QuerySet[Run], page_number: str | None) -> RunTable:
    """A table with a row for each run. Like `grouped`, it takes runs from `listing.runs`."""
    states = listing.count_states(runs)
    page = Paginator(range(states.total()), RUNS_PER_PAGE).get_page(page_number)
    start = (page.number - 1) * RUNS_PER_PAGE
    return RunTable(page, states, *_laid_out(list(runs[start : start + RUNS_PER_PAGE])), groups=[])


def grouped(
    user: User,
    runs: QuerySet[Run],
    page_number: str | None,
    order: str,
    colours: Mapping[str, int] | None = None,
) -> RunTable:
    """A table by experiment. `colours` has, by run, those of a chart on the same page."""
    number = Paginator(range(MAX_PAGES), 1).get_page(page_number).number
    # An experiment takes two rows at least. One more shows whether there is a next page.
    wanted = number * (GROUPED_ROWS_PER_PAGE + 1) // 2 + 1
    ranked = {one.id: one for one in ranking.leading(user, runs, order, wanted)}
    pages = _paginate_groups({name: len(one.members) for name, one in ranked.items()})
    page = Paginator(pages, 1).get_page(number)
    shown = [member.id for name in page[0] for member in ranked[name].members[:RUNS_PER_GROUP]]
    keys, shared, rows = _laid_out(list(runs.filter(pk__in=shown)))
    rates = listing.success_rates([member.id for name in page[0] for member in ranked[name].members])
    groups = [
        _group(ranked[name], group_rows, rates, colours or {})
        for name in page[0]
        if (group_rows := [row for row in rows if row.run.experiment_id == name])
    ]
    return RunTable(page, listing.count_states(runs), keys, shared, [], groups, len(ranked) == wanted)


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


def _group(
    ranked: Ranked, rows: list[RunRow], success_rates: dict[str, float], colours: Mapping[str, int]
) -> ExperimentRows:
    experiment, charted = rows[0].run.experiment, colours.get(rows[0].run.id)
    columns = zip(*(row.config for row in rows), strict=True)
    common = [cells[0] if len(set(cells)) == 1 else "" for cells in columns]
    if len(ranked.members) > 1:
        rows = [
            row._replace(
                config=[
                    "" if in_heading else cell for cell, in_heading in zip(row.config, common, strict=True)
                ]
            )
            for row in rows
        ]
    elif charted is not None:
        rows = [rows[0]._replace(colour=charted)]
    return ExperimentRows(
        experiment=experiment,
        colour=experiment.colour if charted is None else charted,
        size=len(ranked.members),
        states=ranked.states,
        eval_return=ranking.iqm(ranked.eval_returns),
        scored=len(ranked.eval_returns),
        success=ranking.iqm(success_rates.get(member.id) for member in ranked.pooled),
        is_mixed=ranked.is_mixed,
        sort_number=ranked.level,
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
            run.colour,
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
