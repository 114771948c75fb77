"""One run's series, made ready for a chart: smoothed, put on an axis, cut to the zoom, and thinned."""

from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from webapp.analysis import axes
from webapp.analysis.estimates import Floats
from webapp.analysis.smoothing import smooth
from webapp.metrics import series
from webapp.metrics.downsampling import extreme_indices
from webapp.runs.models import Run

GRID_POINTS = 500
MAX_MARKED = 200
RAGGED_SHARE = 0.04


class TraceOptions(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    x: axes.Axis = "steps"
    smoothing: Annotated[float, Field(ge=0, le=0.9999)] = 0
    left: float | None = None
    right: float | None = None


class Line(NamedTuple):
    x: Floats
    y: Floats


class Trace(NamedTuple):
    length: int
    """The length of the whole series."""
    outline: Line
    """Keeps every spike, for drawing it alone."""
    means: Line
    """Keeps the level, for combining it with other seeds."""
    non_finite: Line
    """The points that are not finite."""


def outline_only(run: Run, name: str, limit: int, about: int) -> Trace:
    """A trace of the whole series by steps and unsmoothed, which needs only its chunks' outlines."""
    points, count = series.chart(run.id, name, limit, about)
    line = Line(points.steps.astype(np.float64), points.values)
    return Trace(count, line, line, _non_finite(line))


def trace(run: Run, name: str, options: TraceOptions, limit: int) -> Trace:
    # The points of a run that has stopped change only with a new attempt or a further import.
    return (
        _trace(run, name, options, limit)
        if run.active
        else _cached_trace(run, (run.attempt, run.heartbeat, run.step), name, options, limit)
    )


@lru_cache(maxsize=512)
def _cached_trace(run: Run, version: object, name: str, options: TraceOptions, limit: int) -> Trace:
    return _trace(run, name, options, limit)


def _trace(run: Run, name: str, options: TraceOptions, limit: int) -> Trace:
    points = series.read(run.id, name)
    x, y = axes.positions(run, name, points, options.x), points.values
    if (np.diff(x) < 0).any():
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    # With one more point on each side, so that the line runs to the chart's edges.
    start = 0 if options.left is None else max(int(np.searchsorted(x, options.left)) - 1, 0)
    stop = len(x) if options.right is None else int(np.searchsorted(x, options.right, side="right")) + 1
    line = Line(x[start:stop], smooth(y[:stop], options.smoothing)[start:])
    kept = extreme_indices(line.y, limit)
    return Trace(len(points), Line(line.x[kept], line.y[kept]), _means(line), _non_finite(line))


def _non_finite(line: Line) -> Line:
    indices = np.flatnonzero(~np.isfinite(line.y))
    indices = indices[:: len(indices) // MAX_MARKED + 1]
    return Line(line.x[indices], line.y[indices])


@np.errstate(invalid="ignore", over="ignore")
def _means(line: Line) -> Line:
    """One value for each x. Past `GRID_POINTS`, one for each equal stretch, held out to both ends."""
    if not len(line.x):
        return line
    starts = np.flatnonzero(np.diff(line.x, prepend=-np.inf))
    thinned = len(starts) > GRID_POINTS
    if thinned:
        edges = np.linspace(line.x[0], line.x[-1], GRID_POINTS, endpoint=False)
        starts = np.unique(np.searchsorted(line.x, edges))
    finite = np.isfinite(line.y)
    y = np.add.reduceat(np.where(finite, line.y, 0), starts) / np.add.reduceat(
        finite.astype(np.float64), starts
    )
    y = np.clip(y, np.fmin.reduceat(line.y, starts), np.fmax.reduceat(line.y, starts))
    y[~np.isfinite(y)] = np.nan
    if not thinned:
        return Line(line.x[starts], y)
    x = np.add.reduceat(line.x, starts) / np.diff(starts, append=len(line.x))
    x, first = np.unique(np.concatenate([line.x[:1], x, line.x[-1:]]), return_index=True)
    return Line(x, np.pad(y, 1, mode="edge")[first])


def aligned(lines: list[Line]) -> tuple[Floats, Floats]:
    """A shared x, and a column for each line. It is NaN outside the line's span: nothing is extrapolated."""
    grid = np.unique(np.concatenate([line.x for line in lines]))
    if len(grid) > 2 * GRID_POINTS:
        ends = [line.x[[0, -1]] for line in lines[:GRID_POINTS]]
        grid = np.unique(np.concatenate([np.linspace(grid[0], grid[-1], GRID_POINTS), *ends]))
    return grid, np.column_stack(
        [np.interp(grid, line.x, line.y, left=np.nan, right=np.nan) for line in lines]
    )


def without_ragged_ends(x: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Trims the ends.

    Seeds begin and end a little apart, where the centre would leap to the last one left.
    """
    seeds = np.isfinite(values).sum(axis=1)
    first, last = np.flatnonzero(seeds == seeds.max())[[0, -1]]
    slight = (x[-1] - x[0]) * RAGGED_SHARE
    kept = slice(first if x[first] - x[0] < slight else 0, last + 1 if x[-1] - x[last] < slight else None)
    return x[kept], values[kept]
