"""Returns and advantages, as pure functions on arrays of shape (time, env)."""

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
    """GAE (Schulman et al. 2016). A truncated episode still bootstraps; only a terminated one does not."""
    td_error = reward + gamma * np.where(terminated, 0, next_value) - value
    return discounted_cumsum(td_error, gamma * gae_lambda * ~(terminated | truncated))


def retrace(td_error: Array, value: Array, ratio: Array, ended: Array, gamma: float) -> Array:
    """Retrace (Munos et al. 2016): targets for the Q-values `value`, from their TD errors.

    An error counts for earlier steps only as far as the policy would still take the actions between.
    """
    next_trace = np.roll(np.minimum(ratio, 1), -1, axis=0)
    return np.asarray(value + discounted_cumsum(td_error, gamma * next_trace * ~ended))


def discounted_cumsum(terms: Array, discount: Array) -> Array:
    """`sums[time] = terms[time] + discount[time] * sums[time + 1]`, with nothing after the last step."""
    sums, discount = terms.copy(), discount.astype(terms.dtype)
    # Each pass doubles how far ahead the sums reach, and `discount` becomes the weight of what lies beyond.
    reach = 1
    while reach < len(sums):
        sums[:-reach] += discount[:-reach] * sums[reach:]
        discount[:-reach] *= discount[reach:]
        reach *= 2
    return sums


def explained_variance(prediction: Array, target: Array) -> float:
    """1 for a perfect prediction, and 0 for one no better than a constant or for a constant target."""
    variance = target.var(dtype=np.float64)
    return float(1 - (target - prediction).var(dtype=np.float64) / variance) if variance else 0.0


def symlog(reward: Array) -> Array:
    """Linear near zero and logarithmic beyond, for a network that takes rewards as input."""
    return np.asarray(np.sign(reward) * np.log1p(np.abs(reward)))
