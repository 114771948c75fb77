"""Generative adversarial imitation learning (Ho and Ermon 2016, arXiv:1606.03476).

A discriminator learns to tell the expert's observation-action pairs from the policy's, and the policy is
rewarded for being taken for the expert. It never reads the environment's or the dataset's rewards. Its own
reward is always positive, so where episodes can end early it favours long ones.

Departures: PPO in place of TRPO. The discriminator has a gradient penalty (Orsini et al. 2021), where the
authors' code has an entropy bonus. That keeps its reward informative far from the expert.
"""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import normalize_advantages, ppo_loss
from rlcore.algorithms.common.rollouts import minibatches, rollout_with_gae
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.modes import acting_mode
from rlcore.nn.networks import predict
from rlcore.optim.gradient_step import LossAndMetrics


class GAILConfig(RolloutConfig):
    # Not hyperparameters here, as they concern the environment's rewards.
    normalize_rewards: ClassVar[bool] = False  # type: ignore[misc]
    clip_rewards: ClassVar[bool] = False  # type: ignore[misc]

    normalize_observations: hp.NormalizeObservations = True
    discriminator_learning_rate: Rate = hyperparameter(1e-3, "Learning rate of the discriminator.")
    discriminator_steps: Count = hyperparameter(
        10, "Gradient steps of the discriminator on each rollout.", ge=1, le=10**5, basic=True
    )
    gradient_penalty: Real = hyperparameter(
        0.1, "Gradient penalty coefficient in the discriminator's loss.", ge=0, le=1000
    )
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 64
    n_epochs: hp.NEpochs = 10
    gae_lambda: hp.GAELambda = 0.95
    clip_range: hp.ClipRange = 0.2
    normalize_advantage: hp.NormalizeAdvantage = True
    ent_coef: hp.EntCoef = 0.0
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 0.5
    log_std_init: hp.LogStdInit = 0.0

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)


class GAILNetworks(ActorCritic):
    def __init__(self, config: GAILConfig, context: Context) -> None:
        super().__init__(config, context, config.log_std_init)
        self.discriminator = context.network(config, 1, self.distribution.output_size, output_gain=None)


@register_algorithm
class GAIL:
    name = "gail"
    summary = "Adversarial imitation, with no reward. Needs fewer expert episodes than behaviour cloning."
    Config = GAILConfig
    spaces = Spaces()
    step_unit = "steps"
    needs_dataset = True
    supports_reset_steps = True
    presets = load_presets(name)

    def __init__(self, config: GAILConfig, context: Context) -> None:
        self._config, self._context = config, context
        networks = self.networks = GAILNetworks(config, context).to(context.device)
        actor_and_critic = nn.ModuleList([networks.actor_parameters(), networks.critic])
        self._step = context.gradient_step(networks, actor_and_critic, self._loss, epsilon=1e-5)
        self._discriminator_step = context.gradient_step(
            networks, networks.discriminator, self._discriminator_loss
        )
        self._rng = context.generator("ppo")
        self.state = TrainingState(
            networks=networks, step=self._step, discriminator_step=self._discriminator_step, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        transitions = sampler.steps(networks.stochastic_policy(self._rng), config.n_steps)
        pairs = self._pairs(sampler.normalizer.observations(transitions.observation), transitions.action)
        pairs = pairs.reshape(transitions.reward.size, -1)
        self._update_discriminator(
            sampler, pairs if transitions.valid is None else pairs[transitions.valid.ravel()]
        )

        # -log(1 - D), where D is the probability of being the expert.
        reward = np.logaddexp(0, predict(networks.discriminator, pairs, self._context.device))
        transitions = transitions._replace(reward=reward.reshape(transitions.reward.shape))
        rollout, metrics = rollout_with_gae(
            *(transitions, sampler, networks.predict_values, config.gamma, config.gae_lambda),
            old_log_prob=networks.rollout_log_probs(transitions, sampler.normalizer),
        )
        scheduled = self._context.schedules(sampler.steps_taken, "learning_rate", "clip_range", "ent_coef")
        for minibatch in minibatches(rollout, config.n_epochs, config.batch_size, self._rng):
            self._step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **scheduled, **minibatch)
        metrics |= {"imitation_reward": float(reward.mean()), "learning_rate": scheduled["learning_rate"]}
        return self._discriminator_step.pop_metrics() | self._step.pop_metrics() | metrics

    def _pairs(self, observation: Array | Tensor, action: Array) -> Array:
        return np.concatenate([observation, self.networks.distribution.encode(action)], axis=-1)

    def _update_discriminator(self, sampler: Sampler, pairs: Array) -> None:
        config, rng = self._config, self._rng
        learning_rate = self._context.scheduled("discriminator_learning_rate", sampler.steps_taken)
        for rows in rng.integers(len(pairs), size=(config.discriminator_steps, config.batch_size)):
            expert = sampler.dataset.sample(config.batch_size, sampler.normalizer, rng)
            self._discriminator_step(
                learning_rate,
                policy_pairs=pairs[rows],
                expert_pairs=self._pairs(expert.observation, expert.action),
                interpolation=rng.random((config.batch_size, 1)),
                gradient_penalty=config.gradient_penalty,
            )

    def _discriminator_loss(
        self, policy_pairs: Tensor, expert_pairs: Tensor, interpolation: Tensor, gradient_penalty: Tensor
    ) -> LossAndMetrics:
        """Binary cross-entropy with the expert as 1, and a penalty on the gradient between the two."""
        discriminator = self.networks.discriminator
        policy_logits, expert_logits = discriminator(policy_pairs), discriminator(expert_pairs)
        loss = (functional.softplus(policy_logits) + functional.softplus(-expert_logits)).mean()
        between = policy_pairs.lerp(expert_pairs, interpolation)
        # BatchNorm in training mode would make each row's slope depend on the other rows.
        with acting_mode(discriminator):
            gradient = torch.func.grad(lambda pairs: discriminator(pairs).sum())(between)
        accuracy = ((policy_logits < 0).float() + (expert_logits > 0).float()).mean() / 2
        penalty = gradient_penalty * gradient.square().sum(dim=1).mean()
        return loss + penalty, {"discriminator_loss": loss, "discriminator_accuracy": accuracy}

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        **coefficients: Tensor,
    ) -> LossAndMetrics:
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        log_prob, entropy = self.networks.log_prob_and_entropy(observation, action)
        value_error = self.networks.value(observation) - value_target
        return ppo_loss(log_prob - old_log_prob, advantage, value_error, entropy, **coefficients)

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng)
