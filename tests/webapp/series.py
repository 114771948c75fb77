"""Points for tests to store."""

import numpy as np

from webapp.metrics.points import Points


def points(values, first=0):
    return Points.of(np.arange(first, first + len(values)), values, np.zeros(len(values)))
