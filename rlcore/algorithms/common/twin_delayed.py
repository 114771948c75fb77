"""What TD3 is online and offline: a deterministic actor, critics, and lagging copies of both."""

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import NetworkConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import weighted_mean
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.nn.networks import TargetNetwork, frozen_copy
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import PRIORITY, Loss


class TwinDelayedConfig(NetworkConfig):
    tau: Real = hyperparameter(
        0.005, "How far the target networks move at each update of the actor.", gt=0, le=1
    )
    n_critics: Count = hyperparameter(2, "Critics in the ensemble.", ge=1, le=100, shapes_state=True)
    policy_delay: Count = hyperparameter(
        2, "Updates of the critics for each one of the actor.", ge=1, le=1000
    )
    target_policy_noise: Real = hyperparameter(
        0.2, "Deviation of the noise on a target's action.", ge=0, le=10
    )
    target_noise_clip: Real = hyperparameter(0.5, "Where the noise on a target's action is cut.", ge=0, le=10)


class TwinDelayed:
    def __init__(self, config: TwinDelayedConfig, context: Context, actor_loss: Loss) -> None:
        self._config, self._device, self._actions = config, context.device, context.actions.continuous
        self.actor = context.network(config, self._actions).append(nn.Tanh())
        self._critics = context.ensemble(config, config.n_critics, 1, self._actions)
        online = nn.ModuleDict({"actor": self.actor, "critics": self._critics})
        self._targets = frozen_copy(online)
        self.networks = nn.ModuleDict({"online": online, "targets": self._targets}).to(context.device)
        self.critic_step = context.gradient_step(self.networks, self._critics, self.critic_loss)
        self.actor_step = context.gradient_step(self.networks, self.actor, actor_loss)
        self._lagging = TargetNetwork(self._targets, online)
        self.parts = {
            "networks": self.networks,
            "critic_step": self.critic_step,
            "actor_step": self.actor_step,
        }

    def blur(self, rows: int, rng: np.random.Generator) -> Array:
        config = self._config
        noise = rng.normal(0, config.target_policy_noise, (rows, self._actions))
        return noise.clip(-config.target_noise_clip, config.target_noise_clip)

    def update_actor_if_due(self, learning_rate: float, **inputs: Array | Tensor | float) -> None:
        if self.critic_step.count % self._config.policy_delay == 0:
            self.actor_step(learning_rate, 0.0, **inputs)
            self._lagging.move(self._config.tau)

    def critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        blur: Tensor,
        weight: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            next_action = (self._targets["actor"](next_observation) + blur).clamp(-1, 1)
            next_values = self._targets["critics"](next_observation, next_action)
            target = reward + discount * next_values.amin(dim=0)[:, 0]
        values = self._critics(observation, action)[:, :, 0]
        loss = weighted_mean((values - target).square(), weight)
        error = (values - target).abs().mean(dim=0)
        return loss, {"critic_loss": loss, "q_value": values.mean(), PRIORITY: error}

    def value(self, observation: Tensor, action: Tensor) -> Tensor:
        """By the first critic, which the actor climbs."""
        values: Tensor = self._critics(observation, action, members=slice(1))
        return values

    def policy(self) -> Policy:
        return DeterministicPolicy(self.actor, lambda action: action, self._device)
