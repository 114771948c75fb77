"""Thins a series for a chart without hiding anything that a reader would look for."""

import numpy as np

from webapp.metrics.points import Points


def reduce(points: Points, limit: int) -> Points:
    """At most `limit` points: both ends, and of each stretch its lowest, highest and first non-finite."""
    if len(points) <= limit:
        return points
    per_stretch = 3 if points.non_finite else 2
    stretches = max((limit - 2) // per_stretch, 1)
    width = -(-len(points) // stretches)
    # The padding repeats the last point, so it adds no extreme of its own.
    rows = np.pad(points.values, (0, -len(points) % width), mode="edge").reshape(-1, width)
    finite, offsets = np.isfinite(rows), np.arange(len(rows)) * width
    highest = np.where(finite, rows, -np.inf).argmax(axis=1) + offsets
    lowest = np.where(finite, rows, np.inf).argmin(axis=1) + offsets
    odd = (finite.argmin(axis=1) + offsets)[~finite.all(axis=1)]
    wanted = np.concatenate([[len(points) - 1, 0], highest, lowest, odd])
    return points[np.unique(wanted[:limit])]
