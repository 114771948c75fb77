"""Which methods differ by more than their seeds' chance, and how many seeds would settle the other pairs.

The test is the stratified rank-sum test of van Elteren 1960, with each environment weighing the same. Its
statistic is the probability of improvement, so it needs no normalisation. Holm's 1979 correction keeps
the chance of any false claim among all pairs to 5%. Seeds are counted after Noether 1987.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

LEVEL = 0.05
POWER = 0.8
MAX_SEEDS = 200
_NORMAL = NormalDist()

Scores = Sequence[Sequence[float]]
"""A method's, by environment and seed."""


class Difference(BaseModel):
    method: str = Field(description="The one that is ahead so far.")
    over: str
    probability: float = Field(description="Probability of improvement.")
    p_value: float = Field(description="Two-sided, after Holm's correction for all the pairs.")
    supported: bool = Field(description="Whether `p_value` is at most 0.05.")
    more_seeds: int | None = Field(
        description="Further seeds in each cell that would settle it 4 times in 5, if the gap is as it "
        f"looks. Null where that takes over {MAX_SEEDS} in all."
    )


class RankSum(NamedTuple):
    probability: float
    p_value: float
    seeds: int
    """In the smallest cell."""
    variance_share: float
    """What ties leave of the variance."""


def rank_sum(ours: Scores, theirs: Scores) -> RankSum:
    wins, variances, untied = [], [], []
    for one, other in zip(ours, theirs, strict=True):
        pairs, total = len(one) * len(other), len(one) + len(other)
        _, ties = np.unique([*one, *other], return_counts=True)
        wins.append((np.greater.outer(one, other).sum() + np.equal.outer(one, other).sum() / 2) / pairs)
        untied.append((total + 1) / (12 * pairs))
        variances.append(untied[-1] * (1 - (ties**3 - ties).sum() / (total**3 - total)))
    seeds, envs = min(map(len, [*ours, *theirs])), len(wins)
    probability, deviation = float(np.mean(wins)), np.sqrt(sum(variances)) / envs
    gap = max(abs(probability - 0.5) - _half_step(seeds, envs), 0)
    p_value = 2 * _NORMAL.cdf(-gap / deviation) if gap else 1
    return RankSum(probability, p_value, seeds, sum(variances) / sum(untied))


def _half_step(seeds: int, envs: int) -> float:
    """The continuity correction. Without it, 3 seeds against 3 could pass, which chance does 1 time in 10."""
    return 0.5 / (envs * seeds**2)


def seeds_needed(
    probability: float, envs: int, level: float = LEVEL, variance_share: float = 1
) -> int | None:
    """The seeds in each cell with which the test finds this probability of improvement, at `POWER`."""
    deviations = _NORMAL.inv_cdf(1 - level / 2) + _NORMAL.inv_cdf(POWER)
    for seeds in range(2, MAX_SEEDS + 1):
        variance = variance_share * (2 * seeds + 1) / (12 * seeds**2 * envs)
        if abs(probability - 0.5) - _half_step(seeds, envs) >= deviations * np.sqrt(variance):
            return seeds
    return None


def differences(methods: Mapping[str, Scores]) -> list[Difference]:
    """Of each pair, the clearest first. All methods have scores on the same environments."""
    tests = {pair: rank_sum(methods[pair[0]], methods[pair[1]]) for pair in combinations(methods, 2)}
    found, corrected = [], 0.0
    for rank, (pair, test) in enumerate(sorted(tests.items(), key=lambda item: item[1].p_value)):
        corrected = min(max(corrected, (len(tests) - rank) * test.p_value), 1)
        ahead, behind = pair if test.probability >= 0.5 else pair[::-1]
        needed = seeds_needed(test.probability, len(methods[ahead]), LEVEL / len(tests), test.variance_share)
        found.append(
            Difference(
                method=ahead,
                over=behind,
                probability=max(test.probability, 1 - test.probability),
                p_value=corrected,
                supported=corrected <= LEVEL,
                more_seeds=0 if corrected <= LEVEL else needed and max(needed - test.seeds, 1),
            )
        )
    return found
