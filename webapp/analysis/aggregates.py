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
        self._scores = [np.sort(env_scores) for env_scores in scores]
        sizes = [len(env_scores) for env_scores in scores]
        self._has_interval = min(sizes) > 1 and sum(sizes) >= SEEDS_FOR_AN_INTERVAL
        rng = np.random.default_rng(stream)
        self._weights = [
            np.vstack([np.ones(size), rng.multinomial(size, np.full(size, 1 / size), resamples)]) / size
            for size in sizes
        ]

    def _pooled(self) -> tuple[Floats, Floats]:
        scores = np.concatenate(self._scores)
        order = np.argsort(scores)
        return scores[order], np.hstack(self._weights)[:, order] / len(self._scores)

    def _means(self) -> Floats:
        return np.array(
            [weights @ env_scores for weights, env_scores in zip(self._weights, self._scores, strict=True)]
        )

    def iqm(self) -> Estimate:
        scores, weights = self._pooled()
        cut = len(scores) // 4 / len(scores)
        inside = np.diff(np.clip(weights.cumsum(axis=1), cut, 1 - cut), axis=1, prepend=cut)
        return _estimate(inside @ scores / (1 - 2 * cut), self._has_interval)

    def mean(self) -> Estimate:
        return _estimate(self._means().mean(axis=0), self._has_interval)

    def median(self) -> Estimate:
        """The median of the environments' means."""
        return _estimate(np.median(self._means(), axis=0), self._has_interval)

    def optimality_gap(self) -> Estimate:
        """The optimality gap: by how much a run falls short of a score of 1, on average."""
        scores, weights = self._pooled()
        return _estimate(weights @ np.maximum(1 - scores, 0), self._has_interval)

    def profile(self, thresholds: Floats) -> list[Estimate]:
        """The performance profile: the share of runs that score above each threshold."""
        scores, weights = self._pooled()
        return [
            _estimate(shares, self._has_interval) for shares in (scores > thresholds[:, None]) @ weights.T
        ]

    def improvement_over(self, other: "Sample") -> Estimate:
        """Probability of improvement: that a run of this beats one of `other` on a random environment.

        A tie counts as half a win.
        """
        probabilities = [
            ((weights @ ((np.sign(env_scores[:, None] - theirs) + 1) / 2)) * their_weights).sum(axis=1)
            for env_scores, weights, theirs, their_weights in zip(
                self._scores, self._weights, other._scores, other._weights, strict=True
            )
        ]
        return _estimate(np.mean(probabilities, axis=0), self._has_interval and other._has_interval)


def samples(methods: Sequence[Sequence[Floats]]) -> list[Sample]:
    """A `Sample` of each method, resampled independently, and less often where there are hundreds of runs."""
    runs = sum(len(env_scores) for method in methods for env_scores in method)
    resamples = min(RESAMPLES, MAX_DRAWS // max(runs, 1))
    return [Sample(scores, stream, resamples) for stream, scores in enumerate(methods)]


def _estimate(values: Floats, with_interval: bool) -> Estimate:
    low, high = np.percentile(values[1:], INTERVAL).tolist() if with_interval else (None, None)
    return Estimate(float(values[0]), low, high)
