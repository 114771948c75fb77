"""Returns and advantages, as pure functions on arrays of shape (time, copy)."""

import numpy as np

from rlcore.protocols import Array


def generalized_advantages(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """Schulman et al. 2016. A truncated episode still bootstraps; only a terminated one does not."""
    advantage: Array = reward + gamma * np.where(terminated, 0, next_value) - value
    carry = (gamma * gae_lambda * ~(terminated | truncated)).astype(advantage.dtype)
    # Each pass doubles how far ahead the sums reach, and `carry` becomes the weight of what lies beyond.
    reach = 1
    while reach < len(advantage):
        advantage[:-reach] += carry[:-reach] * advantage[reach:]
        carry[:-reach] *= carry[reach:]
        reach *= 2
    return advantage


def explained_variance(prediction: Array, target: Array) -> float:
    """1 for a perfect prediction, and 0 for one no better than a constant or for a constant target."""
    spread = target.var(dtype=np.float64)
    return float(1 - (target - prediction).var(dtype=np.float64) / spread) if spread else 0.0
