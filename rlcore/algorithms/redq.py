"""Randomized ensembled double Q-learning (Chen et al. 2021, arXiv:2101.05982).

SAC with an ensemble of critics and a high update-to-data ratio. Every target takes the minimum over a
random subset of the critics, which keeps the bias low enough to update that often. The actor maximizes
the mean of them all. DroQ (Hiraoka et al. 2022, arXiv:2110.02034) gets the same from two critics with dropout
and layer normalization. Its dropout is on wherever a critic is read: in targets, and for the actor too.
With a dataset and `layer_norm`, REDQ is RLPD (Ball et al. 2023, arXiv:2302.02948).

Departures: the target entropy and the warm-up are SAC's, where the authors have MBPO's entropy for each task
and 5,000 steps. The critics' losses are averaged, not summed. DroQ's actor has layer normalization too.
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
from rlcore.algorithms.common.losses import ensemble_td_loss, soft_actor_loss
from rlcore.algorithms.common.soft_actor import SoftActor
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.errors import Problem
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.modes import with_dropout_of
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import uniform_random_policy
from rlcore.optim.gradient_step import LossAndMetrics


class REDQConfig(OffPolicyConfig):
    gradient_steps: hp.GradientSteps = 20
    n_critics: Count = hyperparameter(
        10, "Number of critics (N) in the ensemble.", ge=1, le=100, shapes_state=True, basic=True
    )
    n_target_critics: Count = hyperparameter(
        2, "Number of critics (M) that are sampled for each target.", ge=1, le=100
    )
    policy_delay: hp.PolicyDelay = 20
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005
    ent_coef: hp.Temperature = "auto"
    target_entropy: hp.TargetEntropy = "auto"
    use_sde: hp.UseSDE = False
    sde_sample_freq: hp.SDESampleFreq = 4
    share_features_extractor: hp.ShareFeaturesExtractor = False
    offline_ratio: hp.OfflineRatio = 0.5

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.n_target_critics > self.n_critics:
            yield Problem("n_target_critics", f"Must be at most n_critics, which is {self.n_critics}.")


@register_algorithm
class REDQ:
    name = "redq"
    summary = "For continuous tasks whose steps are costly: more sample-efficient than SAC, and far slower."
    Config = REDQConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    accepts_dataset = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: REDQConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actor = SoftActor(config, context, config.ent_coef, config.target_entropy, config.use_sde)
        self._critics = context.ensemble(config, config.n_critics, 1, context.actions.continuous)
        self._target_critics = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {"actor": self._actor, "critics": self._critics, "targets": self._target_critics}
        ).to(context.device)
        self._critic_step = context.gradient_step(
            self.networks, with_dropout_of(self._critics, self._target_critics), self._critic_loss
        )
        self._actor_step = context.gradient_step(
            self.networks, with_dropout_of(self._actor, self._critics), self._actor_loss
        )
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
            subset = self._rng.permutation(config.n_critics)[: config.n_target_critics]
            self._critic_step(learning_rate, noise=noise(), ent_coef=actor.ent_coef, subset=subset, **batch)
            self._replay.update_priorities(self._critic_step)
            self._polyak_update(config.tau)
            if self._critic_step.count % config.policy_delay == 0:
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
        subset: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        with torch.no_grad():
            next_action, next_log_prob = self._actor.sample_with_log_prob(next_observation, noise)
            entropy_bonus = -self._actor.temperature(next_observation, ent_coef) * next_log_prob
            next_values = self._target_critics(next_observation, next_action, members=subset)
            target = reward + discount * (next_values.amin(dim=0)[:, 0] + entropy_bonus)
        return ensemble_td_loss(self._critics(observation, action)[:, :, 0], target, weight)

    def _actor_loss(
        self, observation: Tensor, noise: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> LossAndMetrics:
        """SAC's, on the mean of the critics."""
        action, log_prob = self._actor.sample_with_log_prob(observation, noise)
        temperature = self._actor.temperature(observation, ent_coef)
        value = torch.mean(self._critics(observation, action), dim=(0, 2))
        log_temperature = self._actor.learned_log_temperature(observation)
        return soft_actor_loss(log_prob, value, temperature, log_temperature, target_entropy)

    def policy(self) -> Policy:
        return self._actor.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._actor.stochastic_policy(rng, self._config.sde_sample_freq)


register_variant(
    REDQ,
    "droq",
    "REDQ's sample efficiency from two critics with dropout, at a fraction of its cost.",
    defaults={"n_critics": 2, "dropout": 0.01, "layer_norm": True},
)
