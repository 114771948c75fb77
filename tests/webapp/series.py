"""Points for tests to store."""

import numpy as np

from webapp.metrics.points import Points
from webapp.worker_interface.payloads import PointColumns, WriteBatch


def points(values, first=0):
    return Points.of(np.arange(first, first + len(values)), values, np.zeros(len(values)))


def batch_of(by_name, **fields):
    """A worker's batch with these `Points`."""
    columns = {
        name: PointColumns(steps=points.steps.tolist(), values=points.values.tolist(), times=points.times())
        for name, points in by_name.items()
    }
    return WriteBatch(points=columns, **fields)
