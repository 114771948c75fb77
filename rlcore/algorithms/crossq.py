"""CrossQ (Bhatt et al. 2024, arXiv:1902.05605): SAC with batch normalization, and no target networks.

A critic reads a minibatch's transitions and their successors in one pass. So its batch statistics are of
both, and neither is out of distribution for it. With wide critics, one update for each step then learns as
much as REDQ's twenty.

Departures: the temperature shares the actor's gradient step, and so its optimizer's settings.
"""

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
from rlcore.algorithms.common.soft_actor import SoftActor, TwinCritics
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.batch_renorm import with_batch_renorm
from rlcore.nn.policies import uniform_random_policy
from rlcore.optim.gradient_step import LossAndMetrics


class CrossQConfig(OffPolicyConfig):
    learning_rate: hp.LearningRate = 1e-3
    batch_size: hp.BatchSize = 256
    gamma: hp.Gamma = 0.99
    net_arch: hp.NetArch = {"pi": (256, 256), "qf": (2048, 2048)}
    optimizer_args: hp.OptimizerArgs = {"betas": [0.5, 0.999]}
    policy_delay: hp.PolicyDelay = 3
    ent_coef: hp.Temperature = "auto"
    target_entropy: hp.TargetEntropy = "auto"
    batch_norm_momentum: Real = hyperparameter(
        0.99, "Batch normalization momentum: what an update keeps of the running statistics.", ge=0, lt=1
    )
    renorm_warmup_steps: Count = hyperparameter(
        100_000, "Warm-up of batch renormalization: updates with plain batch normalization.", ge=0, le=10**9
    )
    share_features_extractor: hp.ShareFeaturesExtractor = False


@register_algorithm
class CrossQ:
    name = "crossq"
    summary = (
        "SAC with batch normalization and wide critics. As sample-efficient as REDQ, with fewer updates."
    )
    Config = CrossQConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: CrossQConfig, context: Context) -> None:
        self._config, self._context = config, context
        normalized = partial(
            with_batch_renorm, momentum=config.batch_norm_momentum, warmup_steps=config.renorm_warmup_steps
        )
        self._actor = SoftActor(config, context, config.ent_coef, config.target_entropy, modify=normalized)
        self._critics = TwinCritics(config, context, modify=normalized)
        self.networks = nn.ModuleDict({"actor": self._actor, "critics": self._critics}).to(context.device)
        # A network uses a batch's statistics only in its own step, and its running ones in the other's.
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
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
            behaviour = actor.stochastic_policy(self._rng)
        if not (updates := self._replay.collect(sampler, behaviour)):
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        noise = partial(self._rng.standard_normal, (config.batch_size, actor.actions), np.float32)
        for _ in range(updates):
            batch = self._replay.sample(sampler)
            self._critic_step(learning_rate, noise=noise(), ent_coef=actor.ent_coef, **batch)
            self._replay.update_priorities(self._critic_step)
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
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        """SAC's, with the values and the next values from one joint pass."""
        with torch.no_grad():
            next_action, next_log_prob = self._actor.sample_with_log_prob(next_observation, noise)
            entropy_bonus = -self._actor.temperature(next_observation, ent_coef) * next_log_prob
        joint = self._critics(torch.cat([observation, next_observation]), torch.cat([action, next_action]))
        values, next_values = torch.stack(joint).chunk(2, dim=1)
        target = reward + discount * (next_values.detach().amin(dim=0) + entropy_bonus)
        return ensemble_td_loss(values, target, weight)

    def _actor_loss(
        self, observation: Tensor, noise: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> LossAndMetrics:
        """SAC's."""
        action, log_prob = self._actor.sample_with_log_prob(observation, noise)
        temperature = self._actor.temperature(observation, ent_coef)
        value = self._critics.minimum(observation, action)
        log_temperature = self._actor.learned_log_temperature(observation)
        return soft_actor_loss(log_prob, value, temperature, log_temperature, target_entropy)

    def policy(self) -> Policy:
        return self._actor.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._actor.stochastic_policy(rng)
