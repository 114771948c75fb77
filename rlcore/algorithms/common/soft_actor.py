"""SAC's networks: a squashed Gaussian actor with a temperature that is learned, and twin critics."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from rlcore.algorithms.common.config import NetworkConfig
from rlcore.algorithms.common.context import Context
from rlcore.core.fields import ANY_CASE, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.nn.distributions import pick, squashed_gaussian
from rlcore.nn.exploration import StateDependentConfig, state_dependent_log_std
from rlcore.nn.policies import DeterministicPolicy

LOG_STD_RANGE = (-20.0, 2.0)
# Of each weight of state-dependent noise, as in Raffin et al. 2021.
FIRST_SDE_LOG_STD = -3.0

Temperature = Annotated[Annotated[Real, Field(ge=0, le=100)] | Literal["auto"], ANY_CASE]
Entropy = Annotated[Annotated[Real, Field(ge=-1000, le=1000)] | Literal["auto"], ANY_CASE]


class EntropyConfig(NetworkConfig):
    tau: Real = hyperparameter(0.005, "How far the target critics move at each update.", gt=0, le=1)
    ent_coef: Temperature = hyperparameter(
        "auto", "The temperature: weight of the entropy bonus. auto learns it."
    )


class SoftActorConfig(EntropyConfig):
    target_entropy: Entropy = hyperparameter(
        "auto", "The entropy that a learned temperature holds. auto: minus the number of actions."
    )


class SoftActor(nn.Module):
    def __init__(
        self, config: SoftActorConfig, context: Context, more_inputs: int = 0, tasks: int = 0
    ) -> None:
        """With `tasks`, it has a temperature for each. An observation's last columns say which."""
        super().__init__()
        self.actions = actions = context.actions.continuous
        smooth = isinstance(config, StateDependentConfig) and config.use_sde
        self.layers = context.network(config, actions if smooth else 2 * actions, more_inputs)
        self.log_temperature = nn.Parameter(torch.zeros((tasks,) if tasks else ()))
        self.sde_log_std = None
        if smooth:
            self.sde_log_std = nn.Parameter(torch.full((config.net_arch[-1], actions), FIRST_SDE_LOG_STD))
        self._learns_temperature = config.ent_coef == "auto"
        self.ent_coef = np.nan if config.ent_coef == "auto" else config.ent_coef
        self.target_entropy = -actions if config.target_entropy == "auto" else config.target_entropy

    def forward(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action and its log density."""
        if self.sde_log_std is None:
            mean, log_std = self.layers(observation).chunk(2, dim=1)
        else:
            features = self.layers[:-1](observation)
            mean, log_std = self.layers[-1](features), state_dependent_log_std(features, self.sde_log_std)
        return squashed_gaussian(mean, log_std.clamp(*LOG_STD_RANGE), noise)

    def softly(self, observation: Tensor, noise: Tensor, ent_coef: Tensor) -> tuple[Tensor, Tensor]:
        """An action, and the entropy bonus that it earns."""
        action, log_prob = self(observation, noise)
        return action, -self._temperature(observation, ent_coef) * log_prob

    def loss(
        self,
        value: Callable[[Tensor, Tensor], Tensor],
        observation: Tensor,
        noise: Tensor,
        ent_coef: Tensor,
        target_entropy: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """It climbs `value(observation, action)`."""
        action, log_prob = self(observation, noise)
        temperature = self._temperature(observation, ent_coef)
        loss = actor_loss = (temperature * log_prob - value(observation, action)).mean()
        entropy = -log_prob.detach().mean()
        if self._learns_temperature:
            own_entropy = -log_prob.detach() if self.log_temperature.ndim else entropy
            loss = loss + (self._log_temperature(observation) * (own_entropy - target_entropy)).mean()
        return loss, {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature.mean()}

    def _temperature(self, observation: Tensor, ent_coef: Tensor) -> Tensor:
        return self._log_temperature(observation).detach().exp() if self._learns_temperature else ent_coef

    def _log_temperature(self, observation: Tensor) -> Tensor:
        if not self.log_temperature.ndim:
            return self.log_temperature
        # The largest, since a normaliser may have shifted the one-hot columns.
        task = observation[:, -len(self.log_temperature) :].argmax(dim=1)
        return pick(self.log_temperature.expand(len(task), -1), task)

    def mode(self, output: Tensor) -> Tensor:
        return output[:, : self.actions].tanh()

    def sample(self, output: Array, rng: np.random.Generator) -> Array:
        mean, log_std = output[:, : self.actions], output[:, self.actions :]
        std = np.exp(log_std.clip(*LOG_STD_RANGE))
        return np.asarray(np.tanh(mean + std * rng.standard_normal(mean.shape)))

    def deterministic(self) -> Policy:
        return DeterministicPolicy(self.layers, self.mode, self.log_temperature.device)


class TwinCritics(nn.Module):
    def __init__(self, config: NetworkConfig, context: Context, more_inputs: int = 0) -> None:
        super().__init__()
        inputs = more_inputs + context.actions.continuous
        self.first, self.second = (context.network(config, 1, inputs) for _ in range(2))

    def forward(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([observation, action], dim=1)
        return self.first(both)[:, 0], self.second(both)[:, 0]

    def smaller(self, observation: Tensor, action: Tensor) -> Tensor:
        return torch.minimum(*self(observation, action))
