"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016, arXiv:1602.01783).

On-policy. Step many environments a few times, and take one RMSProp step on the policy gradient, the
value loss and an entropy bonus.

Departures: actor and critic share no layers, but an encoder with `share_features_extractor`. RMSProp's
epsilon is outside the root, as in PyTorch.
"""

import numpy as np
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import normalize_advantages, policy_gradient_loss
from rlcore.algorithms.common.rollouts import rollout_with_gae
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics


class A2CConfig(RolloutConfig):
    extension_hooks = ("observe", "reward", "transform")

    learning_rate: hp.LearningRate = 7e-4
    optimizer: hp.Optimizer = "rmsprop"
    n_envs: hp.NEnvs = 8
    n_steps: hp.RolloutSteps = 5
    gamma: hp.Gamma = 0.99
    gae_lambda: hp.GAELambda = 1.0
    normalize_advantage: hp.NormalizeAdvantage = False
    ent_coef: hp.EntCoef = 0.0
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 0.5
    log_std_init: hp.LogStdInit = 0.0
    use_sde: hp.UseSDE = False
    sde_sample_freq: hp.SDESampleFreq = 4
    share_features_extractor: hp.ShareFeaturesExtractor = False
    terminal_on_life_loss: hp.TerminalOnLifeLoss = False

    def gradient_steps_in(self, steps: int) -> int:
        return steps // (self.n_steps * self.n_envs)


@register_algorithm
class A2C:
    name = "a2c"
    summary = "On-policy, with the least compute per step. Choose it over PPO for a very fast environment."
    Config = A2CConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: A2CConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context, config.log_std_init, config.use_sde).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("actions")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        transitions = sampler.steps(
            networks.stochastic_policy(self._rng, config.sde_sample_freq), config.n_steps
        )
        rollout, metrics = rollout_with_gae(
            transitions, sampler, networks.predict_values, config.gamma, config.gae_lambda
        )
        learning_rate, ent_coef = self._context.schedules(
            sampler.steps_taken, "learning_rate", "ent_coef"
        ).values()
        batch = sampler.transform(rollout)
        self._step(learning_rate, config.max_grad_norm, ent_coef=ent_coef, vf_coef=config.vf_coef, **batch)
        return self._step.pop_metrics() | metrics | {"learning_rate": learning_rate}

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        ent_coef: Tensor,
        vf_coef: Tensor,
    ) -> LossAndMetrics:
        log_prob, entropy, value = self.networks.evaluate_actions(observation, action)
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        policy_loss = policy_gradient_loss(log_prob, advantage)
        value_loss = (value - value_target).square().mean()
        entropy = entropy.mean()
        loss = policy_loss + vf_coef * value_loss - ent_coef * entropy
        return loss, {"value_loss": value_loss, "policy_loss": policy_loss, "entropy": entropy}

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng, self._config.sde_sample_freq)
