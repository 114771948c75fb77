"""Twin delayed DDPG (Fujimoto et al. 2018, arXiv:1802.09477), and DDPG (Lillicrap et al. 2016).

Off-policy. A deterministic actor maximizes a critic. TD3 stops it from exploiting the critic's errors in
three ways: clipped double Q-learning, target policy smoothing, and delayed policy updates. DDPG is the same
with all three turned off.

Departures: noise is measured with actions scaled from -1 to 1. The critics' losses are averaged, not summed,
which Adam makes all but the same. DDPG has one learning rate, no batch normalization, and no weight decay
unless it is asked for. Networks are two layers of 256, as in the authors' later code, not 400 and 300.
"""

from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import OffPolicyConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import ensemble_td_loss
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.fields import ANY_CASE, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.exploration import ADAPT_EVERY, ParameterNoise, clipped_gaussian_noise, ornstein_uhlenbeck
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import DeterministicPolicy, StatefulPolicy, uniform_random_policy
from rlcore.optim.gradient_step import LossAndMetrics


class TD3Config(OffPolicyConfig):
    learning_rate: hp.LearningRate = 1e-3
    batch_size: hp.BatchSize = 256
    gamma: hp.Gamma = 0.99
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005
    n_critics: hp.NCritics = 2
    policy_delay: hp.PolicyDelay = 2
    target_policy_noise: hp.TargetPolicyNoise = 0.2
    target_noise_clip: hp.TargetNoiseClip = 0.5
    share_features_extractor: hp.ShareFeaturesExtractor = False
    noise_type: Annotated[Literal["gaussian", "ornstein-uhlenbeck", "parameter"], ANY_CASE] = hyperparameter(
        "gaussian",
        "Exploration noise: Gaussian or Ornstein-Uhlenbeck action noise, or parameter space noise.",
        shapes_state=True,
    )
    noise_std: Coefficient = hyperparameter(
        0.1,
        "Standard deviation of the exploration noise, in action space. Of Ornstein-Uhlenbeck noise, the "
        "stationary one.",
        basic=True,
    )
    noise_theta: Real = hyperparameter(
        0.15,
        "Rate (theta) at which the noise reverts to 0, in each step.",
        gt=0,
        le=1,
        only_with={"noise_type": "ornstein-uhlenbeck"},
        omit_default=True,
    )


@register_algorithm
class TD3:
    name = "td3"
    summary = "Off-policy and deterministic, for bounded continuous actions. Cheaper per step than SAC."
    Config = TD3Config
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: TD3Config, context: Context) -> None:
        self._config, self._context, self._actions = config, context, context.actions.continuous
        self._actor = context.network(config, self._actions, role="actor").append(nn.Tanh())
        self._critics = context.ensemble(config, config.n_critics, 1, self._actions)
        online = nn.ModuleDict({"actor": self._actor, "critics": self._critics})
        self._targets = frozen_copy(online)
        self.networks = nn.ModuleDict({"online": online, "targets": self._targets}).to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._polyak_update = PolyakUpdate(self._targets, online)
        self._replay = ExperienceReplay(config, context)
        self._predict = Predictor(self._actor, context.device)
        self._rng = context.generator("noise")
        self._parameter_noise = None
        if config.noise_type == "parameter":
            self._parameter_noise = ParameterNoise(self._actor, context.device, self._rng)
        self.state = TrainingState(
            networks=self.networks,
            critic_step=self._critic_step,
            actor_step=self._actor_step,
            replay=self._replay,
            rng=self._rng,
            noisy=self._parameter_noise,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, shape = self._config, (self._config.batch_size, self._actions)
        noise_std = self._context.scheduled("noise_std", sampler.steps_taken)
        if self._replay.warming_up(sampler):
            behaviour = uniform_random_policy(self._actions, self._rng)
        else:
            behaviour = StatefulPolicy(self._parameter_noise or partial(self._act_with_noise, std=noise_std))
        if not (updates := self._replay.collect(sampler, behaviour)):
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(updates):
            batch = self._replay.sample(sampler)
            noise = clipped_gaussian_noise(
                shape, config.target_policy_noise, config.target_noise_clip, self._rng
            )
            self._critic_step(learning_rate, smoothing_noise=noise, **batch)
            self._replay.update_priorities(self._critic_step)
            if self._critic_step.count % config.policy_delay == 0:
                self._actor_step(learning_rate, observation=batch["observation"])
                self._polyak_update(config.tau)
            if self._parameter_noise and self._critic_step.count % ADAPT_EVERY == 0:
                self._parameter_noise.adapt(batch["observation"], _root_mean_square_distance, noise_std)
        return (
            self._actor_step.pop_metrics()
            | self._critic_step.pop_metrics()
            | {"learning_rate": learning_rate}
        )

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        smoothing_noise: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        with torch.no_grad():
            next_action = (self._targets["actor"](next_observation) + smoothing_noise).clamp(-1, 1)
            next_values = self._targets["critics"](next_observation, next_action)
            target = reward + discount * next_values.amin(dim=0)[:, 0]
        return ensemble_td_loss(self._critics(observation, action)[:, :, 0], target, weight)

    def _actor_loss(self, observation: Tensor) -> LossAndMetrics:
        """The deterministic policy gradient, through the first critic."""
        loss = -self._critics(observation, self._actor(observation), members=slice(1)).mean()
        return loss, {"actor_loss": loss}

    def _act_with_noise(
        self, observation: Array, memory: Array | None, std: float
    ) -> tuple[Array, Array | None]:
        """Its memory is the state of the Ornstein-Uhlenbeck process."""
        noise = self._rng.standard_normal((len(observation), self._actions), np.float32)
        if self._config.noise_type == "gaussian":
            return (self._predict(observation) + std * noise).clip(-1, 1), None
        previous = np.zeros_like(noise) if memory is None else memory
        noise = ornstein_uhlenbeck(previous, std, self._config.noise_theta, noise)
        return (self._predict(observation) + noise).clip(-1, 1), noise

    def policy(self) -> Policy:
        return DeterministicPolicy(self._actor, lambda action: action, self._context.device)


def _root_mean_square_distance(action: Tensor, perturbed_action: Tensor) -> Tensor:
    return functional.mse_loss(perturbed_action, action).sqrt()


register_variant(
    TD3,
    "ddpg",
    "TD3's predecessor, with one critic. Choose it to compare with older work.",
    defaults={
        "n_critics": 1,
        "policy_delay": 1,
        "target_policy_noise": 0.0,
        "noise_type": "ornstein-uhlenbeck",
        # The paper's sigma of 0.2 in each step, at its theta of 0.15.
        "noise_std": 0.38,
    },
)
