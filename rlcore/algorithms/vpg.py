"""The vanilla policy gradient: REINFORCE (Williams 1992) with a learned baseline.

On-policy. Take one step that makes each action likelier in proportion to its advantage, then fit the
critic to the returns.

Departures: Adam. Where a rollout or a time limit cuts an episode, the return bootstraps from the critic.
"""

import numpy as np
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import normalize_advantages, policy_gradient_loss
from rlcore.algorithms.common.rollouts import minibatches, rollout_with_gae
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics


class VPGConfig(RolloutConfig):
    learning_rate: hp.LearningRate = 3e-3
    critic_learning_rate: hp.CriticLearningRate = 1e-3
    n_steps: hp.RolloutSteps = 2048
    gamma: hp.Gamma = 0.99
    gae_lambda: hp.GAELambda = 1.0
    normalize_advantage: hp.NormalizeAdvantage = True
    ent_coef: hp.EntCoef = 0.0
    n_critic_updates: hp.NCriticUpdates = 5
    batch_size: hp.CriticBatchSize = 128
    log_std_init: hp.LogStdInit = 0.0
    use_sde: hp.UseSDE = False
    sde_sample_freq: hp.SDESampleFreq = 4

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_critic_updates // min(self.batch_size, self.n_steps * self.n_envs)


@register_algorithm
class VPG:
    name = "vpg"
    summary = "The plainest on-policy policy gradient. Choose it to teach with, or as a baseline."
    Config = VPGConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: VPGConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context, config.log_std_init, config.use_sde).to(context.device)
        self._actor_step = context.gradient_step(
            self.networks, self.networks.actor_parameters(), self._policy_loss
        )
        self._critic_step = context.gradient_step(self.networks, self.networks.critic, self._value_loss)
        self._rng = context.generator("actions")
        self.state = TrainingState(
            networks=self.networks, actor_step=self._actor_step, critic_step=self._critic_step, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        transitions = sampler.steps(
            networks.stochastic_policy(self._rng, config.sde_sample_freq), config.n_steps
        )
        rollout, metrics = rollout_with_gae(
            transitions, sampler, networks.predict_values, config.gamma, config.gae_lambda
        )
        learning_rate, critic_learning_rate, ent_coef = self._context.schedules(
            sampler.steps_taken, "learning_rate", "critic_learning_rate", "ent_coef"
        ).values()
        actor_batch = {name: rollout[name] for name in ("observation", "action", "advantage")}
        self._actor_step(learning_rate, 0.0, ent_coef=ent_coef, **actor_batch)
        critic_data = {name: rollout[name] for name in ("observation", "value_target")}
        for minibatch in minibatches(critic_data, config.n_critic_updates, config.batch_size, self._rng):
            self._critic_step(critic_learning_rate, **minibatch)
        # grad_norm is the actor's.
        losses = self._critic_step.pop_metrics() | self._actor_step.pop_metrics()
        return losses | metrics | {"learning_rate": learning_rate}

    def _policy_loss(
        self, observation: Tensor, action: Tensor, advantage: Tensor, ent_coef: Tensor
    ) -> LossAndMetrics:
        log_prob, entropy = self.networks.log_prob_and_entropy(observation, action)
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        policy_loss, entropy = policy_gradient_loss(log_prob, advantage), entropy.mean()
        return policy_loss - ent_coef * entropy, {"policy_loss": policy_loss, "entropy": entropy}

    def _value_loss(self, observation: Tensor, value_target: Tensor) -> LossAndMetrics:
        loss = (self.networks.value(observation) - value_target).square().mean()
        return loss, {"value_loss": loss}

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng, self._config.sde_sample_freq)
