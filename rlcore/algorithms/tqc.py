"""Truncated quantile critics (Kuznetsov et al. 2020, arXiv:2005.04269).

SAC whose critics learn quantiles of the return. A target pools the quantiles of all critics and
drops the highest, which sets how pessimistic it is more finely than the smaller of two can.

Departure: two critics by default, where the paper has five.
"""

from collections.abc import Iterator

import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import midpoints, quantile_huber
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


class TQCConfig(SoftConfig):
    n_critics: Count = hyperparameter(2, "Critics in the ensemble.", ge=1, le=100, shapes_state=True)
    n_quantiles: Count = hyperparameter(25, "Quantiles of each critic.", ge=1, le=1000, shapes_state=True)
    top_quantiles_to_drop_per_net: Count = hyperparameter(
        2, "Highest quantiles left out of a target, for each critic.", ge=0, le=999, basic=True
    )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            yield Problem(
                "top_quantiles_to_drop_per_net", f"Must be below n_quantiles, which is {self.n_quantiles}."
            )


def truncated(quantiles: Tensor, dropped_per_critic: int) -> Tensor:
    """From (critic, row, quantile) to each row's lowest, over all critics."""
    critics, _, count = quantiles.shape
    return (
        quantiles.transpose(0, 1).flatten(1).sort(dim=1).values[:, : critics * (count - dropped_per_critic)]
    )


@register_algorithm
class TQC:
    name = "tqc"
    summary = "SAC with finer control of overestimation. Often scores highest on hard continuous control."
    Config = TQCConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    presets = {"Pendulum-v1": Preset(20_000, {"learning_rate": 1e-3, "net_arch": [64, 64]})}

    def __init__(self, config: TQCConfig, context: Context) -> None:
        self._config, self._actor = config, SoftActor(config, context)
        self._critics = context.ensemble(
            config, config.n_critics, config.n_quantiles, context.actions.continuous
        )
        self._learning = SoftLearning(
            config, context, self._actor, self._critics, self._critic_loss, self._value
        )
        self.networks = self._learning.networks

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        learning = self._learning
        for _ in range(learning.collect(sampler)):
            learning.update_actor(sampler, learning.update_critics(sampler))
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
        weight: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        config = self._config
        with torch.no_grad():
            next_action, bonus = self._actor.softly(next_observation, noise, ent_coef)
            following = self._learning.targets(next_observation, next_action)
            kept = truncated(following, config.top_quantiles_to_drop_per_net)
            samples = reward[:, None] + discount[:, None] * (kept + bonus[:, None])
        quantiles = self._critics(observation, action)
        losses = quantile_huber(quantiles, midpoints(config.n_quantiles, reward.device), samples).mean(dim=0)
        loss = weighted_mean(losses, weight)
        return loss, {"critic_loss": loss, "q_value": quantiles.mean(), PRIORITY: losses}

    def _value(self, observation: Tensor, action: Tensor) -> Tensor:
        return torch.mean(self._critics(observation, action), dim=(0, 2))

    def policy(self) -> Policy:
        return self._actor.deterministic()

    def state_dict(self) -> State:
        return self._learning.state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._learning.state.load_state_dict(state)
