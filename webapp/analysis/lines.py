"""A curve as two arrays, and what thins it or lines it up with others."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from webapp.analysis.estimates import Floats
from webapp.metrics.downsampling import extreme_indices

GRID_POINTS = 500
MAX_MARKED = 200
RAGGED_SHARE = 0.04


class Line(NamedTuple):
    x: Floats
    y: Floats

    @classmethod
    def join(cls, parts: Iterable["Line"]) -> Self:
        return cls(*map(np.concatenate, zip(NOTHING, *parts, strict=True)))


NOTHING = Line(np.empty(0), np.empty(0))


def outline(line: Line, limit: int) -> Line:
    kept = extreme_indices(line.y, limit)
    return Line(line.x[kept], line.y[kept])


def non_finite(line: Line) -> Line:
    indices = np.flatnonzero(~np.isfinite(line.y))
    indices = indices[:: len(indices) // MAX_MARKED + 1]
    return Line(line.x[indices], line.y[indices])


def means(line: Line) -> Line:
    """One value for each x. Past `GRID_POINTS`, one for each equal stretch, held out to both ends."""
    if not len(line.x):
        return line
    if np.count_nonzero(is_new := line.x[1:] != line.x[:-1]) < GRID_POINTS:
        starts = np.flatnonzero(np.append(True, is_new))
        return Line(line.x[starts], _Totals.of(line, starts).means())
    bins = Bins(line.x[0], line.x[-1])
    bins.add(line)
    return bins.means()


class _Totals(NamedTuple):
    """Of each stretch of a line."""

    x: Floats
    points: Floats
    y: Floats
    finite: Floats
    lowest: Floats
    highest: Floats

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")
    def of(cls, line: Line, starts: NDArray[np.intp]) -> Self:
        finite = np.isfinite(line.y)
        return cls(
            np.add.reduceat(line.x, starts),
            np.diff(starts, append=len(line.x)).astype(np.float64),
            np.add.reduceat(np.where(finite, line.y, 0), starts),
            np.add.reduceat(finite, starts, dtype=np.float64),
            np.fmin.reduceat(line.y, starts),
            np.fmax.reduceat(line.y, starts),
        )

    @np.errstate(invalid="ignore")
    def means(self) -> Floats:
        y = np.clip(self.y / self.finite, self.lowest, self.highest)
        return np.where(np.isfinite(y), y, np.nan)


class Bins:
    """The means of a line that comes in pieces, over `GRID_POINTS` equal stretches between its ends."""

    def __init__(self, first: float, last: float) -> None:
        self._ends, self._edges = (first, last), np.linspace(first, last, GRID_POINTS, endpoint=False)
        self._numbers: list[NDArray[np.intp]] = []
        self._totals: list[_Totals] = []

    def add(self, piece: Line) -> None:
        starts = np.unique(np.searchsorted(piece.x, self._edges))
        starts = starts[starts < len(piece.x)]
        self._numbers.append(np.searchsorted(self._edges, piece.x[starts], side="right"))
        self._totals.append(_Totals.of(piece, starts))

    @np.errstate(invalid="ignore", over="ignore")
    def means(self) -> Line:
        _, starts = np.unique(np.concatenate(self._numbers), return_index=True)
        columns = zip([np.add] * 4 + [np.fmin, np.fmax], np.hstack(self._totals), strict=True)
        totals = _Totals(*(combine.reduceat(column, starts) for combine, column in columns))
        x, first = np.unique([self._ends[0], *(totals.x / totals.points), self._ends[1]], return_index=True)
        return Line(x, np.pad(totals.means(), 1, mode="edge")[first])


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
