"""What Q-learning algorithms share: epsilon-greedy exploration and dueling networks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.core.protocols import Array, Policy
from rlcore.data.sampler import Sampler
from rlcore.nn.masks import ILLEGAL
from rlcore.nn.networks import output_features
from rlcore.nn.policies import StatelessPolicy

EPSILON_SCHEDULE = ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction")


class DuelingStreams(nn.Module):
    """The state value's outputs, and then the advantages'."""

    def __init__(self, value: nn.Module, advantage: nn.Module) -> None:
        super().__init__()
        self.value, self.advantage = value, advantage

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([self.value(features), self.advantage(features)], dim=-1)


def q_head(config: Any, context: Context, inputs: int, widths: Sequence[int], each: int = 1) -> nn.Sequential:
    """An MLP with `each` outputs for every action. With `dueling`, as many for the state value come first."""
    outputs = context.actions.choices[0] * each
    if not (config.dueling and config.dueling_layers):
        outputs += config.dueling * each
        return context.mlp(config, inputs, outputs, output_gain=1.0, widths=widths)
    shared, own = widths[: -config.dueling_layers], widths[-config.dueling_layers :]
    trunk = context.mlp(config, inputs, 1, output_gain=1.0, widths=shared)
    streams = (
        context.mlp(config, output_features(trunk), size, output_gain=1.0, widths=own)
        for size in (each, outputs)
    )
    return nn.Sequential(*list(trunk)[:-1], DuelingStreams(*streams))


def q_network(config: Any, context: Context, each: int = 1) -> nn.Sequential:
    """An encoder and a `q_head`. The config has `dueling` and `dueling_layers`."""
    if not (config.dueling and config.dueling_layers):
        return context.network(config, (context.actions.choices[0] + config.dueling) * each)
    encoder, features = context.encoder(config)
    return nn.Sequential(*encoder, *q_head(config, context, features, config.net_arch, each))


def dueling_q_values(output: Tensor) -> Tensor:
    """Wang et al. 2016, equation 9. Along axis 1, `output` has the state value, then the advantages."""
    value, advantage = output[:, :1], output[:, 1:]
    return value + advantage - advantage.mean(dim=1, keepdim=True)


def greedy_action(q_values: Tensor) -> Tensor:
    """The index of each row's largest."""
    return q_values.argmax(dim=1)


class EpsilonGreedy:
    """Epsilon is 1 during a replay's warm-up, and then follows the config's `exploration_*` linearly."""

    def __init__(
        self,
        config: AlgorithmConfig,
        context: Context,
        replay: ExperienceReplay | None,
        rng: np.random.Generator,
    ) -> None:
        self._context, self._replay, self._rng = context, replay, rng
        self._mask, self._n_actions = context.action_mask, context.actions.choices[0]
        self._initial, self._final, self._fraction = (
            float(getattr(config, name)) for name in EPSILON_SCHEDULE
        )

    def epsilon(self, sampler: Sampler) -> float:
        """At the present step."""
        if self._replay and self._replay.warming_up(sampler):
            return 1.0
        decayed = min(self._context.progress(sampler.steps_taken, *EPSILON_SCHEDULE) / self._fraction, 1.0)
        return self._initial * (1 - decayed) + self._final * decayed

    def policy(self, q_values: Callable[[Array], Array], sampler: Sampler) -> Policy:
        """The policy to collect with."""
        return StatelessPolicy(
            lambda observation: self._choose(q_values, observation, self.epsilon(sampler), self._rng)
        )

    def final_policy(self, q_values: Callable[[Array], Array], rng: np.random.Generator) -> Policy:
        """With the last epsilon of the schedule, to evaluate with."""
        return StatelessPolicy(lambda observation: self._choose(q_values, observation, self._final, rng))

    def _choose(
        self, q_values: Callable[[Array], Array], observation: Array, epsilon: float, rng: np.random.Generator
    ) -> Array:
        draws = rng.random(len(observation))
        if draws[draws.argmax()] >= epsilon:
            action: Array = self._mask(q_values(observation), observation).argmax(axis=1)
        else:
            action = np.zeros(len(observation), np.intp)
        if draws[draws.argmin()] < epsilon:
            explores = np.flatnonzero(draws < epsilon)
            if not self._mask.size:
                action[explores] = rng.integers(self._n_actions, size=len(explores))
                return action
            legal = self._mask(np.zeros((len(explores), self._n_actions)), observation[explores]) != ILLEGAL
            rank = rng.integers(legal.sum(axis=1))
            action[explores] = (legal.cumsum(axis=1) > rank[:, None]).argmax(axis=1)
        return action
