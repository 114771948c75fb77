"""Trust region policy optimization (Schulman et al. 2015, arXiv:1502.05477), and TNPG (Duan et al. 2016).

On-policy. Step along the natural gradient as far as a quadratic model keeps the policy within `target_kl`
of the old one. A line search then shortens the step until it truly stays within that and improves the
surrogate objective. The truncated natural policy gradient (TNPG) has no line search.

Departure: advantages come from GAE (Schulman et al. 2016). Only the critic's steps can be compiled.
"""

import numpy as np
import torch
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import normalize_advantages
from rlcore.algorithms.common.rollouts import minibatches, rollout_with_gae
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics
from rlcore.optim.trust_region import trust_region_step


class TRPOConfig(RolloutConfig):
    has_training_mode = False

    target_kl: hp.TargetKL = 0.01
    cg_max_steps: hp.CGMaxSteps = 15
    cg_damping: hp.Damping = 0.1
    line_search_max_iter: hp.LineSearchMaxIter = 10
    line_search_shrinking_factor: hp.LineSearchShrinkingFactor = 0.8
    n_steps: hp.RolloutSteps = 2048
    gamma: hp.Gamma = 0.99
    gae_lambda: hp.GAELambda = 0.95
    normalize_advantage: hp.NormalizeAdvantage = True
    learning_rate: Rate = hyperparameter(1e-3, "Learning rate of the critic.", basic=True)
    n_critic_updates: hp.NCriticUpdates = 10
    batch_size: hp.CriticBatchSize = 128
    log_std_init: hp.LogStdInit = 0.0
    use_sde: hp.UseSDE = False
    sde_sample_freq: hp.SDESampleFreq = 4

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_critic_updates // min(self.batch_size, self.n_steps * self.n_envs)


@register_algorithm
class TRPO:
    name = "trpo"
    summary = "On-policy, with a trust region, so it needs little tuning. Slow on large networks."
    Config = TRPOConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: TRPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context, config.log_std_init, config.use_sde).to(context.device)
        self._critic_step = context.gradient_step(self.networks, self.networks.critic, self._value_loss)
        self._rng = context.generator("actions")
        self.state = TrainingState(networks=self.networks, critic_step=self._critic_step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        transitions = sampler.steps(
            networks.stochastic_policy(self._rng, config.sde_sample_freq), config.n_steps
        )
        rollout, metrics = rollout_with_gae(
            transitions, sampler, networks.predict_values, config.gamma, config.gae_lambda
        )
        learning_rate, target_kl = self._context.schedules(
            sampler.steps_taken, "learning_rate", "target_kl"
        ).values()
        observation, action, advantage = (
            torch.tensor(rollout[name], device=self._context.device)
            for name in ("observation", "action", "advantage")
        )
        metrics |= self._update_policy(observation, action, advantage, target_kl)
        critic_data = {name: rollout[name] for name in ("observation", "value_target")}
        for minibatch in minibatches(critic_data, config.n_critic_updates, config.batch_size, self._rng):
            self._critic_step(learning_rate, **minibatch)
        return self._critic_step.pop_metrics() | metrics | {"learning_rate": learning_rate}

    def _update_policy(
        self, observation: Tensor, action: Tensor, advantage: Tensor, target_kl: float
    ) -> dict[str, float]:
        config, distribution = self._config, self.networks.distribution
        if config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        # Cloned, since the log standard deviation is a parameter that is about to change.
        old_output, old_log_std = (part.detach().clone() for part in self.networks(observation))
        old_log_prob, entropy = distribution.log_prob_and_entropy(old_output, old_log_std, action)

        def surrogate_and_kl() -> tuple[Tensor, Tensor]:
            """Equation 14, with the surrogate measured from the old policy's."""
            output, log_std = self.networks(observation)
            log_prob, _ = distribution.log_prob_and_entropy(output, log_std, action)
            surrogate = ((log_prob - old_log_prob).expm1() * advantage).mean()
            return surrogate, distribution.kl_divergence(old_output, old_log_std, output, log_std).mean()

        metrics = trust_region_step(
            surrogate_and_kl,
            self.networks.actor_parameters(),
            target_kl=target_kl,
            cg_max_steps=config.cg_max_steps,
            cg_damping=config.cg_damping,
            line_search_max_iter=config.line_search_max_iter,
            line_search_shrinking_factor=config.line_search_shrinking_factor,
        )
        return metrics | {"entropy": entropy.mean().item()}

    def _value_loss(self, observation: Tensor, value_target: Tensor) -> LossAndMetrics:
        loss = (self.networks.value(observation) - value_target).square().mean()
        return loss, {"value_loss": loss}

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng, self._config.sde_sample_freq)


register_variant(
    TRPO,
    "tnpg",
    "The truncated natural policy gradient: TRPO with no line search. Choose it to study that step.",
    defaults={"line_search_max_iter": 0},
)
register_variant(
    TRPO, "mt-trpo", "Multi-task TRPO, with a one-hot task id in the observation.", observes_task=True
)
