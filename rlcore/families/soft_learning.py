"""What SAC and its successors share: a squashed Gaussian actor, and a temperature that is learned."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from rlcore.config import defaults, setting
from rlcore.context import Context
from rlcore.distributions import squashed_gaussian
from rlcore.families.experience import Experience, ExperienceConfig
from rlcore.gradient import Loss
from rlcore.networks import Lagging, frozen_copy
from rlcore.noise import StateDependentConfig, state_dependent_log_std, state_dependent_noise
from rlcore.policies import Deterministic, Memoryless, Remembering, uniform
from rlcore.predictor import Predictor
from rlcore.protocols import Array, Policy
from rlcore.sampler import Sampler
from rlcore.spec.fields import ANY_CASE, Real
from rlcore.state import Parts

LOG_STD_RANGE = (-20.0, 2.0)
# Of each weight of state-dependent noise, as in Raffin et al. 2021.
FIRST_SDE_LOG_STD = -3.0

Temperature = Annotated[Annotated[Real, Field(ge=0, le=100)] | Literal["auto"], ANY_CASE]
Entropy = Annotated[Annotated[Real, Field(ge=-1000, le=1000)] | Literal["auto"], ANY_CASE]


@defaults(net_arch=(256, 256))
class TemperatureConfig(ExperienceConfig):
    tau: Real = setting(0.005, "How far the target critics move at each update.", gt=0, le=1)
    ent_coef: Temperature = setting("auto", "The temperature: weight of the entropy bonus. auto learns it.")


class SoftConfig(StateDependentConfig, TemperatureConfig):
    target_entropy: Entropy = setting(
        "auto", "The entropy that a learned temperature holds. auto: minus the number of actions."
    )


class SoftActor(nn.Module):
    def __init__(self, config: SoftConfig, context: Context) -> None:
        super().__init__()
        actions = context.actions.continuous
        self.layers = context.network(config, actions if config.use_sde else 2 * actions)
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.sde_log_std = None
        if config.use_sde:
            self.sde_log_std = nn.Parameter(torch.full((config.net_arch[-1], actions), FIRST_SDE_LOG_STD))

    def forward(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action and its log density."""
        if self.sde_log_std is None:
            mean, log_std = self.layers(observation).chunk(2, dim=1)
        else:
            features = self.layers[:-1](observation)
            mean, log_std = self.layers[-1](features), state_dependent_log_std(features, self.sde_log_std)
        return squashed_gaussian(mean, log_std.clamp(*LOG_STD_RANGE), noise)


class SoftLearning:
    """`critic_loss` takes a batch, `noise` and `ent_coef`. The actor climbs `value(observation, action)`."""

    def __init__(
        self,
        config: SoftConfig,
        context: Context,
        actor: SoftActor,
        critics: nn.Module,
        critic_loss: Loss,
        value: Callable[[Tensor, Tensor], Tensor],
    ) -> None:
        self._config, self._context, self._actor, self._value = config, context, actor, value
        self._actions = context.actions.continuous
        self.targets = frozen_copy(critics)
        self.networks = nn.ModuleDict({"actor": actor, "critics": critics, "targets": self.targets})
        self.networks.to(context.device)
        self.critic_step = context.gradient_step(self.networks, critics, critic_loss)
        self._actor_step = context.gradient_step(self.networks, actor, self._actor_loss)
        self._lagging = Lagging(self.targets, critics)
        self._experience = Experience(config, context)
        self._predict, self._features, self._head = (
            Predictor(layers, context.device)
            for layers in (actor.layers, actor.layers[:-1], actor.layers[-1:])
        )
        self._ent_coef = math.nan if config.ent_coef == "auto" else config.ent_coef
        self.rng = context.generator("noise")
        self.state = Parts(
            networks=self.networks,
            critic_step=self.critic_step,
            actor_step=self._actor_step,
            replay=self._experience.replay,
            rng=self.rng,
        )

    def collect(self, sampler: Sampler) -> int:
        """Gives the number of updates that are due."""
        exploring: Policy = Remembering(self._smooth) if self._config.use_sde else Memoryless(self._explore)
        if self._experience.warming_up(sampler):
            exploring = uniform(self._actions, self.rng)
        return self._experience.collect(sampler, exploring)

    def _explore(self, observation: Array) -> Array:
        output = self._predict(observation)
        mean, log_std = output[:, : self._actions], output[:, self._actions :]
        std = np.exp(log_std.clip(*LOG_STD_RANGE))
        return np.asarray(np.tanh(mean + std * self.rng.standard_normal(mean.shape)))

    def _smooth(self, observation: Array, memory: Array | None) -> tuple[Array, Array]:
        assert self._actor.sde_log_std is not None
        features, std = self._features(observation), self._actor.sde_log_std.detach().exp().cpu().numpy()
        noise, memory = state_dependent_noise(features, std, memory, self._config.sde_sample_freq, self.rng)
        return np.tanh(self._head(features) + noise), memory

    def update_critics(self, sampler: Sampler, **inputs: Any) -> Any:
        """Gives the batch's observations."""
        observation = self._experience.learn(
            sampler, self.critic_step, noise=self._noise(), ent_coef=self._ent_coef, **inputs
        )
        self._lagging.move(self._config.tau)
        return observation

    def update_actor(self, sampler: Sampler, observation: Any) -> None:
        wanted = self._config.target_entropy
        self._actor_step(
            self._context.scheduled("learning_rate", sampler.steps_taken),
            observation=observation,
            noise=self._noise(),
            ent_coef=self._ent_coef,
            target_entropy=-self._actions if wanted == "auto" else wanted,
        )

    def _noise(self) -> Array:
        return self.rng.standard_normal((self._config.batch_size, self._actions), np.float32)

    def figures(self, sampler: Sampler) -> dict[str, float]:
        return self._experience.figures(sampler, self._actor_step, self.critic_step)

    def act_softly(self, observation: Tensor, noise: Tensor, ent_coef: Tensor) -> tuple[Tensor, Tensor]:
        """An action, and the entropy bonus that it earns."""
        action, log_prob = self._actor(observation, noise)
        return action, -self._temperature(ent_coef) * log_prob

    def _temperature(self, ent_coef: Tensor) -> Tensor:
        return self._actor.log_temperature.detach().exp() if self._config.ent_coef == "auto" else ent_coef

    def _actor_loss(
        self, observation: Tensor, noise: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        action, log_prob = self._actor(observation, noise)
        temperature = self._temperature(ent_coef)
        loss = actor_loss = (temperature * log_prob - self._value(observation, action)).mean()
        entropy = -log_prob.detach().mean()
        if self._config.ent_coef == "auto":
            loss = loss + self._actor.log_temperature * (entropy - target_entropy)
        return loss, {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature}

    def policy(self) -> Policy:
        actions, device = self._actions, self._context.device
        return Deterministic(self._actor.layers, lambda output: output[:, :actions].tanh(), device)
