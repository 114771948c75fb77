"""A series as a few dozen binned means, kept up as points arrive.

Sparklines and warnings read nothing else.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from webapp.metrics.points import Points

BINS = 64


class Sketch(NamedTuple):
    """The sum and number of the finite values in each bin of `width` steps."""

    width: int
    sums: NDArray[np.float64]
    counts: NDArray[np.float64]

    @classmethod
    def empty(cls) -> Self:
        return cls(1, np.zeros(BINS), np.zeros(BINS))

    @np.errstate(over="ignore", invalid="ignore")
    def plus(self, points: Points) -> "Sketch":
        points = points[np.isfinite(points.values)]
        width = self.width
        while points.steps.max(initial=0) >= width * BINS:
            width *= 2
        bins = np.concatenate([np.arange(BINS) // (width // self.width), points.steps // width])
        sums, counts = (
            np.bincount(bins, np.concatenate(parts), BINS).astype(np.float64)
            for parts in ((self.sums, points.values), (self.counts, np.ones(len(points))))
        )
        return Sketch(width, sums, counts)

    def means(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """For each bin that has points: its last step, and their mean."""
        filled = np.flatnonzero((self.counts > 0) & np.isfinite(self.sums))
        return (filled + 1) * self.width - 1, self.sums[filled] / self.counts[filled]

    def encode(self) -> bytes:
        return np.concatenate([[self.width], self.sums, self.counts]).astype("<f8").tobytes()

    @classmethod
    def decode(cls, stored: bytes | memoryview | None) -> Self:
        if stored is None:
            return cls.empty()
        numbers = np.frombuffer(stored, "<f8")
        return cls(int(numbers[0]), *numbers[1:].reshape(2, BINS))
