"""Turns an on-policy rollout into training data: advantages, value targets and minibatches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlcore.core.protocols import Array
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.data.sampler import Sampler


def flat_observations(transitions: Transitions, normalizer: Normalizer) -> tuple[Array, Array]:
    """The normalized observations and next observations, with a row for each step."""
    observation, next_observation = (
        normalizer.observations(raw).reshape(transitions.reward.size, -1)
        for raw in (transitions.observation, transitions.next_observation)
    )
    return observation, next_observation


def rollout_with_gae(
    transitions: Transitions,
    sampler: Sampler,
    critic: Callable[[Array], Array],
    gamma: float,
    gae_lambda: float,
    *,
    signal: Array | None = None,
    **columns: Array,
) -> tuple[dict[str, Array], dict[str, float]]:
    """`columns` with `observation`, `action`, `advantage` and `value_target`, and the critic's metrics.

    `signal` takes the place of the rewards, for a critic of something else, such as a cost.
    """
    normalizer, reward = sampler.normalizer, sampler.rewards(transitions) if signal is None else signal
    observation = normalizer.observations(transitions.observation).reshape(reward.size, -1)
    value = critic(observation).reshape(reward.shape)
    next_value = _next_values(transitions, normalizer, critic, value)
    advantage = generalized_advantages(
        reward, value, next_value, transitions.terminated, transitions.truncated, gamma, gae_lambda
    )
    rollout = {
        "observation": observation,
        "action": transitions.action.reshape(value.size, -1),
        "advantage": advantage.ravel(),
        "value_target": (advantage + value).ravel(),
        **columns,
    }
    if (valid := transitions.valid) is not None:
        rows = _without_reset_steps(valid.ravel())
        rollout, value = (
            {name: column.take(rows, axis=0) for name, column in rollout.items()},
            value.take(rows),
        )
    return rollout, {"explained_variance": explained_variance(value.ravel(), rollout["value_target"])}


def _next_values(
    transitions: Transitions, normalizer: Normalizer, critic: Callable[[Array], Array], value: Array
) -> Array:
    """Within an episode they are the next step's values. Only the others need the critic again."""
    next_value, n_envs = np.roll(value, -1, axis=0), value.shape[1]
    unknown = transitions.truncated.copy()
    unknown[-1] = True
    rows = np.flatnonzero(unknown)
    # Filled up to a multiple, so that the critic meets few shapes.
    rows = np.resize(rows, -(-len(rows) // n_envs) * n_envs)
    observation = transitions.next_observation.reshape(value.size, -1)[rows]
    np.put(next_value, rows, critic(normalizer.observations(observation)))
    return next_value


def _without_reset_steps(valid: Array) -> Array:
    """Row indices, with evenly spread transitions in the place of reset steps, so that shapes stay fixed."""
    rows, real = np.arange(len(valid)), np.flatnonzero(valid)
    count = len(rows) - len(real)
    rows[~valid] = real[(2 * np.arange(count) + 1) * len(real) // (2 * count)]
    return rows


def minibatches(
    columns: dict[str, Array], n_epochs: int, batch_size: int, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Each epoch goes through all the rows once, in a new random order."""
    rows = len(next(iter(columns.values())))
    for _ in range(n_epochs):
        order = rng.permutation(rows)
        for start in range(0, rows, batch_size):
            chosen = order[start : start + batch_size]
            yield {name: column.take(chosen, axis=0) for name, column in columns.items()}


def random_minibatches(
    columns: dict[str, Array], count: int, batch_size: int, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Their rows are sampled with replacement."""
    for chosen in rng.integers(len(next(iter(columns.values()))), size=(count, batch_size)):
        yield {name: column[chosen] for name, column in columns.items()}
