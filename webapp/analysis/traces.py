"""One run's series, made ready for a chart: smoothed, put on an axis, cut to the zoom, and thinned."""

import bisect
import math
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from webapp.analysis import axes, lines
from webapp.analysis.lines import NOTHING, Line
from webapp.analysis.smoothing import MovingAverage, smooth
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs.models import Run

# A longer series is read this many chunks at a time, so that memory does not grow with it.
CHUNKS_IN_MEMORY = 16
POINTS_IN_MEMORY = CHUNKS_IN_MEMORY * series.FULL_CHUNK


class TraceOptions(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    x: axes.Axis = "steps"
    smoothing: Annotated[float, Field(ge=0, le=0.9999)] = 0
    left: float | None = None
    right: float | None = None


class Wanted(NamedTuple):
    outline_points: int
    """None at all for a run that is drawn only as part of a band."""
    means: bool


class Thinned(NamedTuple):
    outline: Line = NOTHING
    """Keeps every spike, for drawing it alone."""
    means: Line = NOTHING
    """Keeps the level, for combining it with other seeds."""


class Trace(NamedTuple):
    length: int = 0
    """The length of the whole series."""
    drawn: Thinned = Thinned()
    non_finite: Line = NOTHING
    unsmoothed: Thinned = Thinned()
    """Empty if what is drawn is not smoothed."""


def trace(run: Run, name: str, count: int, options: TraceOptions, wanted: Wanted) -> Trace:
    """`count` is the series' length, as it was a moment ago."""
    if options == TraceOptions() and not wanted.means:
        points, count = series.chart(run.id, name, wanted.outline_points, count)
        return Trace(count, Thinned(_line(points)), lines.non_finite(_line(points)))
    if run.active:
        return _trace(run, name, count, options, wanted)
    # The points of a run that has stopped change only with a new attempt or a further import.
    return _cached_trace((run.attempt, run.heartbeat, run.step), run, name, count, options, wanted)


@lru_cache(maxsize=512)
def _cached_trace(
    version: object, run: Run, name: str, count: int, options: TraceOptions, wanted: Wanted
) -> Trace:
    return _trace(run, name, count, options, wanted)


def _trace(run: Run, name: str, count: int, options: TraceOptions, wanted: Wanted) -> Trace:
    if count > POINTS_IN_MEMORY and options.x == "steps" and series.is_ordered(run.id, name):
        return _LongSeries(run.id, name, count, options, wanted).trace()
    points = series.read(run.id, name)
    x, y = axes.positions(run, name, points, options.x), points.values
    if (x[1:] < x[:-1]).any():
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    # With one more point on each side, so that the line runs to the chart's edges.
    start = 0 if options.left is None else max(int(np.searchsorted(x, options.left)) - 1, 0)
    stop = len(x) if options.right is None else int(np.searchsorted(x, options.right, side="right")) + 1
    raw = Line(x[start:stop], y[start:stop])
    drawn = _thinned(raw._replace(y=smooth(y[:stop], options.smoothing)[start:]), wanted)
    return Trace(
        len(points), drawn, lines.non_finite(raw), _thinned(raw, wanted) if options.smoothing else Thinned()
    )


def _thinned(line: Line, wanted: Wanted) -> Thinned:
    outline = lines.outline(line, wanted.outline_points) if wanted.outline_points else NOTHING
    return Thinned(outline, lines.means(line) if wanted.means else NOTHING)


def _line(points: Points) -> Line:
    return Line(points.steps.astype(np.float64), points.values)


class _LongSeries:
    """Gives the same trace as reading it whole would. Its steps must be in order."""

    def __init__(self, run_id: str, name: str, count: int, options: TraceOptions, wanted: Wanted) -> None:
        self._series, self._count, self._wanted = (run_id, name), count, wanted
        self._weight, left, right = options.smoothing, options.left, options.right
        start = 0 if left is None else bisect.bisect_left(range(count), left, key=self._step) - 1
        stop = count if right is None else bisect.bisect_right(range(count), right, key=self._step) + 1
        self._shown = range(max(start, 0), min(stop, count))

    def _step(self, index: int) -> float:
        # A resume may have cut the series meanwhile.
        return float(next(iter(series.read(*self._series, index, index + 1).steps), math.inf))

    def trace(self) -> Trace:
        if not self._shown or (last := self._step(self._shown[-1])) == math.inf:
            return Trace(self._count)
        if len(self._shown) <= POINTS_IN_MEMORY and not self._weight:
            line = _line(series.read(*self._series, self._shown.start, self._shown.stop))
            return Trace(self._count, _thinned(line, self._wanted), lines.non_finite(line))
        if not (self._weight or self._wanted.means):
            return Trace(self._count, Thinned(line := self._from_outlines()), lines.non_finite(line))
        return self._in_pieces(self._step(self._shown.start), last)

    def _outline(self, piece: Line) -> Line:
        return lines.outline(piece, max(self._wanted.outline_points * len(piece.x) // len(self._shown), 5))

    def _from_outlines(self) -> Line:
        """Only the chunks at both ends are read in full."""
        start, stop = self._shown.start, self._shown.stop
        inner = range(start + -start % series.FULL_CHUNK, stop - stop % series.FULL_CHUNK)
        middle, _ = series.chart(*self._series, self._wanted.outline_points, len(inner), inner)
        before, after = (
            self._outline(_line(series.read(*self._series, *ends)))
            for ends in ((start, inner.start), (inner.stop, stop))
        )
        return Line.join([before, _line(middle), after])

    def _in_pieces(self, first: float, last: float) -> Trace:
        average, non_finite = MovingAverage(self._weight), []
        for points in series.pieces(
            *self._series, self._shown.start if self._weight else 0, CHUNKS_IN_MEMORY
        ):
            average(points.values)
        # What is drawn, and then what was logged if that differs.
        versions: list[tuple[list[Line], lines.Bins]] = [
            ([], lines.Bins(first, last)) for _ in range(2 if self._weight else 1)
        ]
        for points in series.pieces(*self._series, self._shown.stop, CHUNKS_IN_MEMORY, self._shown.start):
            non_finite.append(lines.non_finite(raw := _line(points)))
            for line, (outlines, bins) in zip((raw._replace(y=average(raw.y)), raw), versions, strict=False):
                if self._wanted.outline_points:
                    outlines.append(self._outline(line))
                if self._wanted.means:
                    bins.add(line)
        drawn, *unsmoothed = (
            Thinned(Line.join(outlines), bins.means() if self._wanted.means else NOTHING)
            for outlines, bins in versions
        )
        return Trace(self._count, drawn, lines.non_finite(Line.join(non_finite)), *unsmoothed)
