"""One generation of population-based training (Jaderberg et al. 2017, arXiv:1711.09846).

The worst members stop, and each place goes to a fork of one of the best, with its hyperparameters perturbed.
Departure: a member is a group of seeds, and each seed is forked from the same seed of the parent.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from webapp.sweeps.models import Sweep, Trial
from webapp.sweeps.space import Axis, Values
from webapp.sweeps.spec import replaced

FACTORS = (0.8, 1.25)
RESAMPLE_PROBABILITY = 0.25
TRIES = 100


def next_generation(sweep: Sweep, best_first: list[Trial], step: int) -> tuple[list[Trial], list[Trial]]:
    """The survivors, and new trials for the places of the others and of any that failed."""
    size, rng = sweep.search.trials or 0, np.random.default_rng([sweep.search.seed, step])
    count = replaced(sweep.search, size)
    survivors, leaders = best_first[: size - count], best_first[:count]
    parents = [leaders[rng.integers(len(leaders))] for _ in range(size - len(survivors))]
    return survivors, [
        Trial(parent=parent, start=step, values=_explore(sweep.axes, parent.values, rng))
        for parent in parents
    ]


def _explore(axes: Sequence[Axis], values: Values, rng: np.random.Generator) -> Values:
    """Perturbed values.

    They always differ, as a fork with nothing changed would repeat its parent bit for bit.
    """
    for _ in range(TRIES):
        if (perturbed := {axis.key: _perturb(axis, values[axis.key], rng) for axis in axes}) != values:
            break
    return perturbed


def _perturb(axis: Axis, value: Any, rng: np.random.Generator) -> Any:
    resampled, up = rng.random() < RESAMPLE_PROBABILITY, int(rng.integers(2))
    if bounds := axis.range:
        return bounds.at(rng.random()) if resampled else bounds.nearest(value * FACTORS[up])
    last = len(axis.choices) - 1
    index = rng.integers(last + 1) if resampled else np.clip(axis.choices.index(value) + 2 * up - 1, 0, last)
    return axis.choices[int(index)]
