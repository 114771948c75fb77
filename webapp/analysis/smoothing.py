"""An exponential moving average, corrected for its start as in Adam."""

import numpy as np
from numpy.typing import NDArray

WEIGHTS = (0.6, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999)
WINDOWS_IN_A_CURVE = 50


class MovingAverage:
    """Smooths causally, so a series may come in pieces. Non-finite values stay, and are skipped."""

    def __init__(self, weight: float) -> None:
        self._weight, self._total, self._count = weight, 0.0, 0
        self._lowest, self._highest = np.inf, -np.inf

    def __call__(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if not (self._weight and (finite := np.isfinite(values)).any()):
            return values
        seen = values[finite]
        total = _decayed_sums((1 - self._weight) * seen, self._weight, self._total)
        share = -np.expm1(np.log(self._weight) * np.arange(self._count + 1, self._count + len(seen) + 1))
        self._total, self._count = total[-1], self._count + len(seen)
        lowest = np.minimum(np.minimum.accumulate(seen), self._lowest)
        highest = np.maximum(np.maximum.accumulate(seen), self._highest)
        self._lowest, self._highest = lowest[-1], highest[-1]
        smoothed = values.copy()
        # Or rounding would make a constant wobble, and a chart would scale up the wobble.
        smoothed[finite] = np.clip(total / share, lowest, highest)
        return smoothed


def _decayed_sums(terms: NDArray[np.float64], decay: float, before: float) -> NDArray[np.float64]:
    """Each term plus the decayed sum before it, by doubling. SciPy's filter takes 80 MB to import."""
    terms[0] += decay * before
    reach = 1
    while reach < len(terms) and (factor := decay**reach):
        terms[reach:] += factor * terms[:-reach]
        reach *= 2
    return terms


def smooth(values: NDArray[np.float64], weight: float) -> NDArray[np.float64]:
    return MovingAverage(weight)(values)


def weight_for(points: float) -> float:
    """The highest round weight whose window is a small share of a curve, so that the curve hardly lags."""
    return max((weight for weight in WEIGHTS if WINDOWS_IN_A_CURVE / (1 - weight) <= points + 0.5), default=0)
