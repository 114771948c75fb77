"""What SAC and its successors share: exploring, and the updates of their actor and critics from replay."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlcore.algorithms.common.config import defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import Experience, ExperienceConfig
from rlcore.algorithms.common.soft_actor import EntropyConfig, SoftActor, SoftActorConfig
from rlcore.core.protocols import Array, Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.nn.exploration import StateDependentConfig, state_dependent_noise
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import TargetNetwork, frozen_copy
from rlcore.nn.policies import StatefulPolicy, StatelessPolicy, uniform_random_policy
from rlcore.optim.gradient_step import Loss


@defaults(net_arch=(256, 256))
class TemperatureConfig(EntropyConfig, ExperienceConfig):
    pass


@defaults(net_arch=(256, 256))
class SoftConfig(StateDependentConfig, SoftActorConfig, ExperienceConfig):
    pass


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
        self._config, self._context, self._actor = config, context, actor
        self._actions = context.actions.continuous
        self.targets = frozen_copy(critics)
        self.networks = nn.ModuleDict({"actor": actor, "critics": critics, "targets": self.targets})
        self.networks.to(context.device)
        self.critic_step = context.gradient_step(self.networks, critics, critic_loss)
        self._actor_step = context.gradient_step(self.networks, actor, partial(actor.loss, value))
        self._lagging = TargetNetwork(self.targets, critics)
        self._experience = Experience(config, context)
        self._predict, self._features, self._head = (
            Predictor(layers, context.device)
            for layers in (actor.layers, actor.layers[:-1], actor.layers[-1:])
        )
        self.rng = context.generator("noise")
        self.state = TrainingState(
            networks=self.networks,
            critic_step=self.critic_step,
            actor_step=self._actor_step,
            replay=self._experience.replay,
            rng=self.rng,
        )

    def collect(self, sampler: Sampler) -> int:
        """Gives the number of updates that are due."""
        exploring: Policy = (
            StatefulPolicy(self._smooth) if self._config.use_sde else StatelessPolicy(self._explore)
        )
        if self._experience.warming_up(sampler):
            exploring = uniform_random_policy(self._actions, self.rng)
        return self._experience.collect(sampler, exploring)

    def _explore(self, observation: Array) -> Array:
        return self._actor.sample(self._predict(observation), self.rng)

    def _smooth(self, observation: Array, memory: Array | None) -> tuple[Array, Array]:
        assert self._actor.sde_log_std is not None
        features, std = self._features(observation), self._actor.sde_log_std.detach().exp().cpu().numpy()
        noise, memory = state_dependent_noise(features, std, memory, self._config.sde_sample_freq, self.rng)
        return np.tanh(self._head(features) + noise), memory

    def update_critics(self, sampler: Sampler, **inputs: Any) -> Any:
        """Gives the batch's observations."""
        observation = self._experience.learn(
            sampler, self.critic_step, noise=self._noise(), ent_coef=self._actor.ent_coef, **inputs
        )
        self._lagging.move(self._config.tau)
        return observation

    def update_actor(self, sampler: Sampler, observation: Any) -> None:
        self._actor_step(
            self._context.scheduled("learning_rate", sampler.steps_taken),
            observation=observation,
            noise=self._noise(),
            ent_coef=self._actor.ent_coef,
            target_entropy=self._actor.target_entropy,
        )

    def _noise(self) -> Array:
        return self.rng.standard_normal((self._config.batch_size, self._actions), np.float32)

    def figures(self, sampler: Sampler) -> dict[str, float]:
        return self._experience.figures(sampler, self._actor_step, self.critic_step)
