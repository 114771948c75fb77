"""Min/max downsampling, which thins a series for a chart and keeps its spikes."""

import numpy as np
from numpy.typing import NDArray

from webapp.metrics.points import Points


def downsample(points: Points, limit: int) -> Points:
    return points if len(points) <= limit else points[extreme_indices(points.values, limit)]


def extreme_indices(values: NDArray[np.float64], limit: int) -> NDArray[np.int64]:
    """At most `limit` indices: both ends, and of each stretch its lowest, highest and first non-finite."""
    if len(values) <= limit:
        return np.arange(len(values))
    per_stretch = 2 if np.isfinite(values).all() else 3
    stretches = max((limit - 2) // per_stretch, 1)
    width = -(-len(values) // stretches)
    # The padding repeats the last point, so it adds no extreme of its own.
    rows = np.pad(values, (0, -len(values) % width), mode="edge").reshape(-1, width)
    finite, offsets = np.isfinite(rows), np.arange(len(rows)) * width
    highest = np.where(finite, rows, -np.inf).argmax(axis=1) + offsets
    lowest = np.where(finite, rows, np.inf).argmin(axis=1) + offsets
    non_finite = (finite.argmin(axis=1) + offsets)[~finite.all(axis=1)]
    wanted = np.concatenate([[len(values) - 1, 0], highest, lowest, non_finite])
    return np.unique(wanted[:limit])
