"""Puts a run's points on an x axis of steps, episodes or training time."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from webapp.analysis.estimates import Floats
from webapp.metrics import names, series
from webapp.metrics.points import Points
from webapp.runs.models import Run

Axis = Literal["steps", "episodes", "time"]


class NoSuchAxis(Exception):
    """The run did not record what this axis needs."""


def positions(run: Run, name: str, points: Points, axis: Axis) -> Floats:
    """The x of each point of a whole series."""
    if axis == "episodes" and name.startswith("episode/"):
        return np.arange(1.0, len(points) + 1)
    if axis == "time" and run.began is not None:
        seconds = points.milliseconds / 1000 - run.began
        if len(points) > 1 and not np.ptp(seconds):
            raise NoSuchAxis
        return seconds
    return at_steps(run, points.steps, axis)


def at_steps(run: Run, steps: NDArray[np.int64], axis: Axis) -> Floats:
    if axis == "steps":
        return steps.astype(np.float64)
    reference = series.read(run.id, names.EPISODE_RETURN if axis == "episodes" else names.SECONDS)
    if not len(reference):
        raise NoSuchAxis
    if axis == "episodes":
        return np.searchsorted(np.sort(reference.steps), steps, side="right").astype(np.float64)
    # A fork of an upload has no history before its first step.
    first = [] if reference.steps[0] == 0 or run.origin_id else [0]
    return np.asarray(np.interp(steps, [*first, *reference.steps], [*first, *reference.values]))
