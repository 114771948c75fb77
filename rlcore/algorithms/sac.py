"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905).

Off-policy. Twin critics learn the return plus an entropy bonus. The actor maximizes the smaller of the two
plus its entropy, and the temperature adapts to hold that entropy at a target. MTSAC (Yu et al. 2019,
arXiv:1910.10897) has a temperature for each task, so that solving an easy one ends no exploration in another.
Given a dataset, half of each minibatch comes from it, as in RLPD (Ball et al. 2023, arXiv:2302.02948).

Departures: the temperature's loss is on its logarithm, and it shares the actor's gradient step. Entropy is
measured with actions scaled from -1 to 1. MTSAC samples each episode's task at random, into one replay
buffer.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import OffPolicyConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import temperature_loss, weighted_mean
from rlcore.algorithms.common.soft_actor import SoftActor, TwinCritics
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.errors import Problem
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import uniform_random_policy
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


class SACConfig(OffPolicyConfig):
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 256
    gamma: hp.Gamma = 0.99
    buffer_size: hp.BufferSize = 1_000_000
    learning_starts: hp.LearningStarts = 100
    gradient_steps: hp.GradientSteps = 1
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005
    ent_coef: hp.Temperature = "auto"
    target_entropy: hp.TargetEntropy = "auto"
    use_sde: hp.UseSDE = False
    sde_sample_freq: hp.SDESampleFreq = 4
    clip_mean: Real = hyperparameter(
        0.0,
        "Bound of the mean action before its tanh, with gSDE. 0: none. Stable-Baselines3 has 2.",
        ge=0,
        only_with={"use_sde": True},
        omit_default=True,
    )
    share_features_extractor: hp.ShareFeaturesExtractor = False
    offline_ratio: hp.OfflineRatio = 0.5
    temperature_per_task: bool = hyperparameter(
        False, "Temperature per task of a task family. Needs observe_task.", shapes_state=True
    )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.temperature_per_task and not env.observes_task:
            yield Problem("temperature_per_task", "Needs a task family, and observe_task: true.")


@register_algorithm
class SAC:
    name = "sac"
    summary = "Off-policy, and a robust first choice for bounded continuous actions. Few steps, each costly."
    Config = SACConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    accepts_dataset = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: SACConfig, context: Context) -> None:
        self._config, self._context = config, context
        tasks = context.observed_tasks if config.temperature_per_task else 0
        self._actor = SoftActor(
            config,
            context,
            config.ent_coef,
            config.target_entropy,
            config.use_sde,
            tasks=tasks,
            clip_mean=config.clip_mean,
        )
        self._critics = TwinCritics(config, context)
        self._target_critics = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {"actor": self._actor, "critics": self._critics, "targets": self._target_critics}
        ).to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._polyak_update = PolyakUpdate(self._target_critics, self._critics)
        self._replay = ExperienceReplay(config, context)
        self._rng = context.generator("noise")
        self.state = TrainingState(
            networks=self.networks,
            critic_step=self._critic_step,
            actor_step=self._actor_step,
            replay=self._replay,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, actor = self._config, self._actor
        if self._replay.warming_up(sampler):
            behaviour = uniform_random_policy(actor.actions, self._rng)
        else:
            behaviour = actor.stochastic_policy(self._rng, config.sde_sample_freq)
        if not (updates := self._replay.collect(sampler, behaviour)):
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        noise = partial(self._rng.standard_normal, (config.batch_size, actor.actions), np.float32)
        for _ in range(updates):
            batch = self._replay.sample(sampler)
            self._critic_step(learning_rate, noise=noise(), ent_coef=actor.ent_coef, **batch)
            self._replay.update_priorities(self._critic_step)
            self._polyak_update(config.tau)
            self._actor_step(
                learning_rate,
                observation=batch["observation"],
                noise=noise(),
                ent_coef=actor.ent_coef,
                target_entropy=actor.target_entropy,
            )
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
        noise: Tensor,
        ent_coef: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        """The soft Bellman residual, equation 5. `discount` is gamma, or 0 after a terminal state."""
        with torch.no_grad():
            next_action, next_log_prob = self._actor.sample_with_log_prob(next_observation, noise)
            entropy_bonus = -self._actor.temperature(next_observation, ent_coef) * next_log_prob
            next_q = self._target_critics.minimum(next_observation, next_action)
            target = reward + discount * (next_q + entropy_bonus)
        q1, q2 = self._critics(observation, action)
        loss = 0.5 * weighted_mean((q1 - target).square() + (q2 - target).square(), weight)
        td_error = 0.5 * ((q1 - target).abs() + (q2 - target).abs())
        return loss, {"critic_loss": loss, "q_value": q1.mean(), PRIORITY: td_error}

    def _actor_loss(
        self, observation: Tensor, noise: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> LossAndMetrics:
        """The policy's loss, equation 9, plus the temperature's, equation 18. They share no parameter."""
        action, log_prob = self._actor.sample_with_log_prob(observation, noise)
        temperature = self._actor.temperature(observation, ent_coef)
        loss = actor_loss = (temperature * log_prob - self._critics.minimum(observation, action)).mean()
        entropy = -log_prob.detach().mean()
        if (log_temperature := self._actor.learned_log_temperature(observation)) is not None:
            # A task's temperature follows the entropy of that task's rows alone.
            entropies = -log_prob.detach() if self._config.temperature_per_task else entropy
            loss = loss + temperature_loss(log_temperature, entropies, target_entropy)
        return loss, {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature.mean()}

    def policy(self) -> Policy:
        return self._actor.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._actor.stochastic_policy(rng, self._config.sde_sample_freq)


register_variant(
    SAC,
    "mtsac",
    "Multi-task SAC, with a one-hot task id in the observation and a temperature for each task.",
    defaults={"temperature_per_task": True},
    observes_task=True,
)
