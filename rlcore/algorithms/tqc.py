"""Truncated quantile critics (Kuznetsov et al. 2020, arXiv:2005.04269).

SAC whose critics learn quantiles of the return. A target pools the quantiles of all critics and drops the
highest, which controls overestimation more finely than the minimum of two critics can.

Departures: two critics of two layers of 256 by default, where the paper has five of three layers of 512.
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
from rlcore.algorithms.common.losses import (
    quantile_huber_loss,
    quantile_midpoints,
    soft_actor_loss,
    weighted_mean,
)
from rlcore.algorithms.common.soft_actor import SoftActor
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import uniform_random_policy
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


class TQCConfig(OffPolicyConfig):
    n_critics: hp.NCritics = 2
    n_quantiles: Count = hyperparameter(
        25, "Number of quantiles of each critic.", ge=1, le=1000, shapes_state=True
    )
    top_quantiles_to_drop_per_net: Count = hyperparameter(
        2, "Top quantiles that are dropped from a target, for each critic.", ge=0, le=999, basic=True
    )
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005
    ent_coef: hp.Temperature = "auto"
    target_entropy: hp.TargetEntropy = "auto"
    use_sde: hp.UseSDE = False
    sde_sample_freq: hp.SDESampleFreq = 4
    share_features_extractor: hp.ShareFeaturesExtractor = False

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            yield Problem(
                "top_quantiles_to_drop_per_net", f"Must be below n_quantiles, which is {self.n_quantiles}."
            )


def truncate_quantiles(quantiles: Tensor, dropped_per_critic: int) -> Tensor:
    """From (critic, row, quantile) to each row's lowest, over all critics."""
    critics, _, count = quantiles.shape
    pooled = quantiles.transpose(0, 1).flatten(1).sort(dim=1).values
    return pooled[:, : critics * (count - dropped_per_critic)]


@register_algorithm
class TQC:
    name = "tqc"
    summary = "SAC with finer control of overestimation. Often scores highest on hard continuous control."
    Config = TQCConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: TQCConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actor = SoftActor(config, context, config.ent_coef, config.target_entropy, config.use_sde)
        self._critics = context.ensemble(
            config, config.n_critics, config.n_quantiles, context.actions.continuous
        )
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
        config = self._config
        with torch.no_grad():
            next_action, next_log_prob = self._actor.sample_with_log_prob(next_observation, noise)
            entropy_bonus = -self._actor.temperature(next_observation, ent_coef) * next_log_prob
            next_quantiles = self._target_critics(next_observation, next_action)
            kept = truncate_quantiles(next_quantiles, config.top_quantiles_to_drop_per_net)
            targets = reward[:, None] + discount[:, None] * (kept + entropy_bonus[:, None])
        quantiles = self._critics(observation, action)
        fractions = quantile_midpoints(config.n_quantiles, reward.device)
        losses = quantile_huber_loss(quantiles, fractions, targets).mean(dim=0)
        loss = weighted_mean(losses, weight)
        return loss, {"critic_loss": loss, "q_value": quantiles.mean(), PRIORITY: losses}

    def _actor_loss(
        self, observation: Tensor, noise: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> LossAndMetrics:
        """SAC's, on the mean of all the quantiles, with none dropped."""
        action, log_prob = self._actor.sample_with_log_prob(observation, noise)
        temperature = self._actor.temperature(observation, ent_coef)
        value = torch.mean(self._critics(observation, action), dim=(0, 2))
        log_temperature = self._actor.learned_log_temperature(observation)
        return soft_actor_loss(log_prob, value, temperature, log_temperature, target_entropy)

    def policy(self) -> Policy:
        return self._actor.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._actor.stochastic_policy(rng, self._config.sde_sample_freq)
