"""Point estimates and bootstrap confidence intervals over seeds, for many steps at once."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Centre = Literal["iqm", "mean", "median"]
Floats = NDArray[np.float64]

CENTRE_NAMES = {"iqm": "IQM", "mean": "mean", "median": "median"}
RESAMPLES = 2000
INTERVAL = (2.5, 97.5)
# On normal data, a 95% interval of the IQM held the truth 73% of the time with 3 seeds,
# 89% with 5, and 94% with 10.
SEEDS_FOR_AN_INTERVAL = 5
SEEDS_FOR_A_RELIABLE_INTERVAL = 10
TOO_NARROW = (
    f"With fewer than {SEEDS_FOR_A_RELIABLE_INTERVAL} seeds the interval is too narrow: "
    "it misses over 5% of the time."
)


class Band(NamedTuple):
    """An estimate at each step.

    `low` and `high` are the range of few seeds, or else a 95% bootstrap interval.
    """

    centre: Floats
    low: Floats
    high: Floats
    seeds: NDArray[np.int64]


def band(values: Floats, centre: Centre) -> Band:
    """The band of `values`: a row for each step and a column for each seed, NaN where a seed has none."""
    ranked, seeds = np.sort(values, axis=1), np.isfinite(values).sum(axis=1)
    low, high = np.full((2, len(values)), np.nan)
    for count in np.unique(seeds[seeds > 0]).tolist():
        rows = seeds == count
        present = ranked[rows, :count]
        if count < SEEDS_FOR_AN_INTERVAL:
            low[rows], high[rows] = present[:, 0], present[:, -1]
        else:
            ends = _interval(present @ _resampled_weights(count, centre).T)
            low[rows], high[rows] = np.clip(ends, present[:, 0], present[:, -1])
    return Band(centres(values, centre), low, high, seeds)


def centres(values: Floats, centre: Centre) -> Floats:
    ranked, seeds = np.sort(values, axis=1), np.isfinite(values).sum(axis=1)
    middle = np.full(len(values), np.nan)
    for count in np.unique(seeds[seeds > 0]).tolist():
        present = ranked[seeds == count, :count]
        middle[seeds == count] = np.clip(present @ _weights(count, centre), present[:, 0], present[:, -1])
    return middle


def _interval(resampled: Floats) -> Floats:
    """`np.percentile` of each row, which sorting gives in a quarter of the time."""
    resampled.sort(axis=1)
    share, below = np.modf(np.array(INTERVAL) / 100 * (resampled.shape[1] - 1))
    lower, upper = (resampled[:, below.astype(int) + step] for step in (0, 1))
    return np.asarray(lower * (1 - share) + upper * share).T


def interquartile_mean(values: list[float]) -> float | None:
    """The IQM, without NumPy, whose overhead would dominate a list of a thousand experiments."""
    cut = len(values) // 4
    kept = sorted(values)[cut : len(values) - cut]
    return min(max(sum(value / len(kept) for value in kept), kept[0]), kept[-1]) if kept else None


def _weights(count: int, centre: Centre) -> Floats:
    """The weights of the ranked values. Each centre is a trimmed mean."""
    cut = {"mean": 0, "iqm": count // 4, "median": (count - 1) // 2}[centre]
    return np.pad(np.full(count - 2 * cut, 1 / (count - 2 * cut)), cut)


@lru_cache(maxsize=8)
def _resampled_weights(count: int, centre: Centre) -> Floats:
    """What each ranked value weighs in each resample, which makes a whole bootstrap one matrix product."""
    if count == SEEDS_FOR_AN_INTERVAL:
        # All there are. So few seeds give few distinct values, and chance would move an end by a whole one.
        drawn = np.indices([count] * count).reshape(count, -1).T
    else:
        drawn = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    cells = (np.sort(drawn, axis=1) + count * np.arange(len(drawn))[:, None]).ravel()
    weights = np.bincount(cells, np.tile(_weights(count, centre), len(drawn)), drawn.size)
    return weights.astype(np.float64).reshape(drawn.shape)
