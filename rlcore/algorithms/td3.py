"""Twin delayed DDPG (Fujimoto et al. 2018, arXiv:1802.09477), and DDPG (Lillicrap et al. 2016).

A deterministic actor climbs a critic. TD3 stops it from exploiting the critic's errors in three ways:
targets take the smallest of several critics, the target's action is blurred, and the actor learns
less often. DDPG is the same with all three turned off.

Departures: noise is measured with actions scaled from -1 to 1. DDPG has no batch normalisation or
weight decay, and one learning rate.
"""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from gymnasium.spaces import Box
from torch import Tensor
from torch.nn import functional

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import Experience, ExperienceConfig
from rlcore.algorithms.common.twin_delayed import TwinDelayed, TwinDelayedConfig
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.fields import ANY_CASE
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.exploration import ADAPT_EVERY, ParameterNoise, ornstein_uhlenbeck
from rlcore.nn.inference import Predictor
from rlcore.nn.policies import StatefulPolicy, uniform_random_policy


@defaults(learning_rate=1e-3, net_arch=(256, 256))
class TD3Config(TwinDelayedConfig, ExperienceConfig):
    noise_type: Annotated[Literal["gaussian", "ornstein-uhlenbeck", "parameter"], ANY_CASE] = hyperparameter(
        "gaussian",
        "How to explore: fresh noise on each action, noise that drifts, or noise on the weights.",
        shapes_state=True,
    )
    noise_std: Coefficient = hyperparameter(
        0.1, "How far exploring moves an action, as a deviation.", basic=True
    )


@register_algorithm
class TD3:
    name = "td3"
    summary = "For bounded continuous actions, with a deterministic policy. Cheaper for each step than SAC."
    Config = TD3Config
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    presets = {"Pendulum-v1": Preset(20_000, {"gamma": 0.98, "learning_starts": 1000, "net_arch": [64, 64]})}

    def __init__(self, config: TD3Config, context: Context) -> None:
        self._config, self._context = config, context
        self._actions = context.actions.continuous
        self._learning = TwinDelayed(config, context, self._actor_loss)
        self.networks, self._actor = self._learning.networks, self._learning.actor
        self._experience = Experience(config, context)
        self._predict = Predictor(self._actor, context.device)
        self._rng = context.generator("noise")
        self._noisy = (
            ParameterNoise(self._actor, context.device, self._rng)
            if config.noise_type == "parameter"
            else None
        )
        self._state = TrainingState(
            **self._learning.parts, replay=self._experience.replay, rng=self._rng, noisy=self._noisy
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, experience, learning = self._config, self._experience, self._learning
        std = self._context.scheduled("noise_std", sampler.steps_taken)
        exploring: Policy = StatefulPolicy(self._noisy or partial(self._explore, std=std))
        if experience.warming_up(sampler):
            exploring = uniform_random_policy(self._actions, self._rng)
        for _ in range(experience.collect(sampler, exploring)):
            blur = learning.blur(config.batch_size, self._rng)
            observation = experience.learn(sampler, learning.critic_step, blur=blur)
            learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
            learning.update_actor_if_due(learning_rate, observation=observation)
            if self._noisy and learning.critic_step.count % ADAPT_EVERY == 0:
                self._noisy.adapt(
                    observation, lambda clean, noisy: functional.mse_loss(noisy, clean).sqrt(), std
                )
        return experience.figures(sampler, learning.actor_step, learning.critic_step)

    def _explore(self, observation: Array, memory: Array | None, std: float) -> tuple[Array, Array | None]:
        white = self._rng.standard_normal((len(observation), self._actions), np.float32)
        if self._config.noise_type == "gaussian":
            return (self._predict(observation) + std * white).clip(-1, 1), None
        drift = ornstein_uhlenbeck(np.zeros_like(white) if memory is None else memory, std, white)
        return (self._predict(observation) + drift).clip(-1, 1), drift

    def _actor_loss(self, observation: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        loss = -self._learning.value(observation, self._actor(observation)).mean()
        return loss, {"actor_loss": loss}

    def policy(self) -> Policy:
        return self._learning.policy()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)


register_variant(
    TD3,
    "ddpg",
    "TD3's forerunner, with one critic. Choose it to compare with older work.",
    {
        "n_critics": 1,
        "policy_delay": 1,
        "target_policy_noise": 0.0,
        "noise_type": "ornstein-uhlenbeck",
        "noise_std": 0.2,
    },
    TD3.presets,
)
