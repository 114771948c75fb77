"""Randomised ensembled double Q-learning (Chen et al. 2021, arXiv:2101.05982).

SAC with many critics and many updates for each step. Every target takes the smallest of a few
critics, drawn at random, which keeps the bias low enough to learn that often. The actor climbs
the mean of them all.
"""

from collections.abc import Iterator

import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import weighted_mean
from rlcore.algorithms.common.soft_actor import SoftActor
from rlcore.algorithms.common.soft_learning import SoftConfig, SoftLearning
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy, State
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import PRIORITY


@defaults(gradient_steps=20)
class REDQConfig(SoftConfig):
    n_critics: Count = hyperparameter(
        10, "Critics in the ensemble.", ge=1, le=100, shapes_state=True, basic=True
    )
    n_target_critics: Count = hyperparameter(2, "Critics drawn for each target.", ge=1, le=100)
    policy_delay: Count = hyperparameter(
        20, "Updates of the critics for each one of the actor.", ge=1, le=1000
    )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.n_target_critics > self.n_critics:
            yield Problem("n_target_critics", f"Must be at most n_critics, which is {self.n_critics}.")


@register_algorithm
class REDQ:
    name = "redq"
    summary = "For continuous tasks whose steps are dear: it needs fewer than SAC, and computes far more."
    Config = REDQConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    presets = {"Pendulum-v1": Preset(5000, {"learning_rate": 1e-3, "net_arch": [64, 64], "batch_size": 64})}

    def __init__(self, config: REDQConfig, context: Context) -> None:
        self._config, self._actor = config, SoftActor(config, context)
        self._critics = context.ensemble(config, config.n_critics, 1, context.actions.continuous)
        self._learning = SoftLearning(
            config, context, self._actor, self._critics, self._critic_loss, self._value
        )
        self.networks = self._learning.networks

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, learning = self._config, self._learning
        for _ in range(learning.collect(sampler)):
            drawn = learning.rng.permutation(config.n_critics)[: config.n_target_critics]
            observation = learning.update_critics(sampler, drawn=drawn)
            if learning.critic_step.count % config.policy_delay == 0:
                learning.update_actor(sampler, observation)
        return learning.figures(sampler)

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
        ent_coef: Tensor,
        drawn: Tensor,
        weight: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            next_action, bonus = self._actor.softly(next_observation, noise, ent_coef)
            next_values = self._learning.targets(next_observation, next_action, members=drawn)
            target = reward + discount * (next_values.amin(dim=0)[:, 0] + bonus)
        values = self._critics(observation, action)[:, :, 0]
        loss = weighted_mean((values - target).square(), weight)
        error = (values - target).abs().mean(dim=0)
        return loss, {"critic_loss": loss, "q_value": values.mean(), PRIORITY: error}

    def _value(self, observation: Tensor, action: Tensor) -> Tensor:
        return torch.mean(self._critics(observation, action), dim=(0, 2))

    def policy(self) -> Policy:
        return self._actor.deterministic()

    def state_dict(self) -> State:
        return self._learning.state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._learning.state.load_state_dict(state)
