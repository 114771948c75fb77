"""Checks by simulation what a benchmark says of its differences, and of the seeds that would settle them."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from benchmarks.measuring import print_row
from webapp.analysis.differences import differences, rank_sum, seeds_needed

TRIALS = 2000
FIRST_SEEDS = 5
TOP_UPS = 3
GAP = 0.5

Floats = NDArray[np.float64]
Shape = Callable[[Floats], Floats]
# Each makes scores of standard normal draws, which a better method has shifted by the gap.
SHAPES: dict[str, Shape] = {
    "normal": lambda draws: draws,
    "a third fail alike": lambda draws: np.where(draws < -0.43, -10, draws),
    "half reach the ceiling": lambda draws: np.minimum(draws, 0),
}


class Simulation:
    def __init__(self, shape: Shape, envs: int, trials: int = TRIALS) -> None:
        self._shape, self._envs, self._trials, self._rng = (
            shape,
            envs,
            range(trials),
            np.random.default_rng(0),
        )

    def _scores(self, seeds: int, gap: float = 0) -> list[list[float]]:
        return list(self._shape(self._rng.normal(gap, 1, (self._envs, seeds))).tolist())

    def false_claims(self) -> float:
        """How often any difference is supported among three methods that are the same."""
        found = (differences({name: self._scores(FIRST_SEEDS) for name in "abc"}) for _ in self._trials)
        return float(np.mean([any(pair.supported for pair in pairs) for pairs in found]))

    def seeds_needed(self) -> int:
        """For the true probability of improvement."""
        truth = rank_sum(self._scores(2000, GAP), self._scores(2000))
        seeds = seeds_needed(truth.probability, self._envs, variance_share=truth.variance_share)
        assert seeds
        return seeds

    def power(self, seeds: int) -> float:
        found = (differences({"a": self._scores(seeds, GAP), "b": self._scores(seeds)}) for _ in self._trials)
        return float(np.mean([pair.supported for (pair,) in found]))

    def after_top_ups(self, gap: float, top_ups: int) -> float:
        """Of the pairs that were open with an estimate, the share that adding so many seeds settles."""
        return float(np.mean(list(self._followed(gap, top_ups))))

    def _followed(self, gap: float, top_ups: int) -> Iterator[bool]:
        for _ in self._trials:
            scores = {"a": self._scores(FIRST_SEEDS, gap), "b": self._scores(FIRST_SEEDS)}
            (pair,) = differences(scores)
            if gap and not pair.more_seeds:
                continue
            for _ in range(top_ups):
                if more := pair.more_seeds:
                    added = {"a": self._scores(more, gap), "b": self._scores(more)}
                    scores = {name: np.hstack([scores[name], added[name]]).tolist() for name in scores}
                    (pair,) = differences(scores)
            yield pair.supported and (not gap or pair.method == "a")


def main() -> None:
    print_row(
        "Scores",
        "Environments",
        "False claims",
        "Seeds needed",
        "Settled by those",
        "Settled by the estimate",
        "False claims after top-ups",
    )
    print_row("---", *["--:"] * 6)
    for (name, shape), envs in product(SHAPES.items(), (1, 5)):
        simulation = Simulation(shape, envs)
        power = simulation.power(seeds := simulation.seeds_needed())
        followed = simulation.after_top_ups(GAP, 1), simulation.after_top_ups(0, TOP_UPS)
        print_row(
            name,
            envs,
            f"{simulation.false_claims():.1%}",
            seeds,
            f"{power:.0%}",
            f"{followed[0]:.0%}",
            f"{followed[1]:.1%}",
        )


if __name__ == "__main__":
    main()
