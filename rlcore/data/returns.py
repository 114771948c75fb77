"""Returns and advantages, as pure functions on arrays of shape (time, copy)."""

import numpy as np

from rlcore.core.protocols import Array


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
    error = reward + gamma * np.where(terminated, 0, next_value) - value
    return discounted_cumsum(error, gamma * gae_lambda * ~(terminated | truncated))


def retrace(error: Array, value: Array, ratio: Array, ended: Array, gamma: float) -> Array:
    """Munos et al. 2016: targets for the action values `value`, from their one-step errors.

    An error counts for earlier steps only as far as the policy would still take the actions between.
    """
    next_trace = np.roll(np.minimum(ratio, 1), -1, axis=0)
    return np.asarray(value + discounted_cumsum(error, gamma * next_trace * ~ended))


def discounted_cumsum(terms: Array, carry: Array) -> Array:
    """`sums[time] = terms[time] + carry[time] * sums[time + 1]`, with nothing after the last step."""
    sums, carry = terms.copy(), carry.astype(terms.dtype)
    # Each pass doubles how far ahead the sums reach, and `carry` becomes the weight of what lies beyond.
    reach = 1
    while reach < len(sums):
        sums[:-reach] += carry[:-reach] * sums[reach:]
        carry[:-reach] *= carry[reach:]
        reach *= 2
    return sums


def explained_variance(prediction: Array, target: Array) -> float:
    """1 for a perfect prediction, and 0 for one no better than a constant or for a constant target."""
    spread = target.var(dtype=np.float64)
    return float(1 - (target - prediction).var(dtype=np.float64) / spread) if spread else 0.0


def symlog(reward: Array) -> Array:
    """For a network that reads rewards: as they are near zero, and logarithmic beyond."""
    return np.asarray(np.sign(reward) * np.log1p(np.abs(reward)))
