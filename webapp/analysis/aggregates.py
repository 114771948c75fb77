"""Statistics over environments, after Agarwal et al. 2021 (arXiv:2108.13264).

Intervals come from a stratified bootstrap: seeds are drawn anew within each environment.
Departure: environments may have unequal numbers of seeds, and each still weighs the same.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from webapp.analysis.estimates import INTERVAL, SEEDS_FOR_AN_INTERVAL, Floats

RESAMPLES = 10_000
MAX_DRAWS = 2_000_000


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


class Sample:
    """One method's normalised scores, as an array of seeds for each environment.

    Every statistic is worked out from weights on the scores. Row 0 is the sample, and the rest are resamples.
    """

    def __init__(self, scores: Sequence[Floats], stream: int = 0, resamples: int = RESAMPLES) -> None:
        self._scores = [np.sort(own) for own in scores]
        sizes = [len(own) for own in scores]
        self._has_interval = min(sizes) > 1 and sum(sizes) >= SEEDS_FOR_AN_INTERVAL
        chance = np.random.default_rng(stream)
        self._weights = [
            np.vstack([np.ones(size), chance.multinomial(size, np.full(size, 1 / size), resamples)]) / size
            for size in sizes
        ]

    def _pooled(self) -> tuple[Floats, Floats]:
        scores = np.concatenate(self._scores)
        order = np.argsort(scores)
        return scores[order], np.hstack(self._weights)[:, order] / len(self._scores)

    def _means(self) -> Floats:
        return np.array([weights @ own for weights, own in zip(self._weights, self._scores, strict=True)])

    def iqm(self) -> Estimate:
        scores, weights = self._pooled()
        cut = len(scores) // 4 / len(scores)
        inside = np.diff(np.clip(weights.cumsum(axis=1), cut, 1 - cut), axis=1, prepend=cut)
        return _estimate(inside @ scores / (1 - 2 * cut), self._has_interval)

    def mean(self) -> Estimate:
        return _estimate(self._means().mean(axis=0), self._has_interval)

    def median(self) -> Estimate:
        """Of the environments' means."""
        return _estimate(np.median(self._means(), axis=0), self._has_interval)

    def optimality_gap(self) -> Estimate:
        """By how much a run falls short of a score of 1, on average."""
        scores, weights = self._pooled()
        return _estimate(weights @ np.maximum(1 - scores, 0), self._has_interval)

    def profile(self, thresholds: Floats) -> list[Estimate]:
        """The share of runs that score above each threshold."""
        scores, weights = self._pooled()
        return [
            _estimate(shares, self._has_interval) for shares in (scores > thresholds[:, None]) @ weights.T
        ]

    def improvement_over(self, other: "Sample") -> Estimate:
        """The chance that a run of this beats one of `other` on a random environment. A tie is half a win."""
        chances = [
            ((weights @ ((np.sign(own[:, None] - theirs) + 1) / 2)) * their_weights).sum(axis=1)
            for own, weights, theirs, their_weights in zip(
                self._scores, self._weights, other._scores, other._weights, strict=True
            )
        ]
        return _estimate(np.mean(chances, axis=0), self._has_interval and other._has_interval)


def samples(methods: Sequence[Sequence[Floats]]) -> list[Sample]:
    """Resampled independently of one another, and less often where there are hundreds of runs."""
    runs = sum(len(own) for method in methods for own in method)
    resamples = min(RESAMPLES, MAX_DRAWS // max(runs, 1))
    return [Sample(scores, stream, resamples) for stream, scores in enumerate(methods)]


def _estimate(values: Floats, with_interval: bool) -> Estimate:
    low, high = np.percentile(values[1:], INTERVAL).tolist() if with_interval else (None, None)
    return Estimate(float(values[0]), low, high)
