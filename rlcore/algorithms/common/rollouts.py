"""Turns an on-policy rollout into training data: advantages, value targets and minibatches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlcore.core.protocols import Array
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.returns import explained_variance, generalized_advantages


def flat_observations(transitions: Transitions, normalizer: Normalizer) -> tuple[Array, Array]:
    """The normalized observations and next observations, with a row for each step."""
    observation, next_observation = (
        normalizer.observations(raw).reshape(transitions.reward.size, -1)
        for raw in (transitions.observation, transitions.next_observation)
    )
    return observation, next_observation


def rollout_with_gae(
    transitions: Transitions,
    normalizer: Normalizer,
    critic: Callable[[Array], Array],
    gamma: float,
    gae_lambda: float,
) -> tuple[dict[str, Array], dict[str, float]]:
    """The columns `observation`, `action`, `advantage` and `value_target`, and the critic's metrics."""
    observation, next_observation = flat_observations(transitions, normalizer)
    reward = normalizer.rewards(transitions.reward)
    value, next_value = (critic(inputs).reshape(reward.shape) for inputs in (observation, next_observation))
    advantage = generalized_advantages(
        reward, value, next_value, transitions.terminated, transitions.truncated, gamma, gae_lambda
    )
    rollout = {
        "observation": observation,
        "action": transitions.action.reshape(value.size, -1),
        "advantage": advantage.ravel(),
        "value_target": (advantage + value).ravel(),
    }
    return rollout, {"explained_variance": explained_variance(value.ravel(), rollout["value_target"])}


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
