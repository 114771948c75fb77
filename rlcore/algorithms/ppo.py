"""Proximal policy optimization (Schulman et al. 2017, arXiv:1707.06347), with the clipped objective.

On-policy. Collect a rollout, estimate advantages with GAE, then take several epochs of minibatch steps
on an objective that gains nothing from moving an action's probability ratio beyond `clip_range`.

Departures: bounded actions are learned on a scale of -1 to 1. Old probabilities and values are
computed after the rollout, with the normalizer's statistics as they then stand.
"""

import numpy as np
import torch
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import ActorCritic
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import clipped_surrogate, normalize_advantages, ratio_metrics
from rlcore.algorithms.common.rollouts import minibatches, rollout_with_gae
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.schedules import Rate
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics

# As in Spinning Up and Stable-Baselines3.
KL_MARGIN = 1.5


class PPOConfig(RolloutConfig):
    extension_hooks = ("observe", "reward", "transform")

    learning_rate: hp.LearningRate = 3e-4
    n_steps: hp.RolloutSteps = 2048
    batch_size: hp.BatchSize = 64
    n_epochs: hp.NEpochs = 10
    gamma: hp.Gamma = 0.99
    gae_lambda: hp.GAELambda = 0.95
    clip_range: hp.ClipRange = 0.2
    clip_range_vf: Rate | None = hyperparameter(
        None,
        "Value clip range: how far a value may move from the rollout's. Default: any.",
        omit_default=True,
    )
    target_kl: Rate | None = hyperparameter(
        None,
        "Target KL divergence: a rollout's updates stop at a minibatch past 1.5 times it. Default: none.",
        omit_default=True,
    )
    normalize_advantage: hp.NormalizeAdvantage = True
    ent_coef: hp.EntCoef = 0.0
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 0.5
    log_std_init: hp.LogStdInit = 0.0
    use_sde: hp.UseSDE = False
    sde_sample_freq: hp.SDESampleFreq = 4
    share_features_extractor: hp.ShareFeaturesExtractor = False
    terminal_on_life_loss: hp.TerminalOnLifeLoss = False

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)


@register_algorithm
class PPO:
    name = "ppo"
    summary = "On-policy, and a robust first choice for any action space. Needs many steps, each cheap."
    Config = PPOConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: PPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = ActorCritic(config, context, config.log_std_init, config.use_sde).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, networks = self._config, self.networks
        transitions = sampler.steps(
            networks.stochastic_policy(self._rng, config.sde_sample_freq), config.n_steps
        )
        rollout, metrics = rollout_with_gae(
            *(transitions, sampler, networks.predict_values, config.gamma, config.gae_lambda),
            old_log_prob=networks.rollout_log_probs(transitions, sampler.normalizer),
        )

        scheduled = self._context.schedules(
            sampler.steps_taken, "learning_rate", "clip_range", "clip_range_vf", "target_kl", "ent_coef"
        )
        target_kl = scheduled.pop("target_kl", None)
        for minibatch in minibatches(rollout, config.n_epochs, config.batch_size, self._rng):
            if target_kl is not None and self._approx_kl(minibatch) > KL_MARGIN * target_kl:
                break
            inputs = scheduled | sampler.transform(minibatch)
            self._step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **inputs)
        return self._step.pop_metrics() | metrics | {"learning_rate": scheduled["learning_rate"]}

    @torch.no_grad()
    def _approx_kl(self, minibatch: dict[str, Array]) -> float:
        observation, action, old_log_prob = (
            torch.tensor(minibatch[name], device=self._context.device)
            for name in ("observation", "action", "old_log_prob")
        )
        log_ratio = self.networks.log_prob_and_entropy(observation, action)[0] - old_log_prob
        return (log_ratio.expm1() - log_ratio).mean().item()

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        clip_range: Tensor,
        ent_coef: Tensor,
        vf_coef: Tensor,
        clip_range_vf: Tensor | None = None,
    ) -> LossAndMetrics:
        """Equation 9, negated."""
        log_prob, entropy, value = self.networks.evaluate_actions(observation, action)
        if clip_range_vf is not None:
            old_value = value_target - advantage
            value = old_value + (value - old_value).clamp(-clip_range_vf, clip_range_vf)
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        log_ratio = log_prob - old_log_prob
        policy_loss = -clipped_surrogate(log_ratio.exp(), advantage, clip_range).mean()
        value_loss = (value - value_target).square().mean()
        entropy = entropy.mean()
        loss = policy_loss + vf_coef * value_loss - ent_coef * entropy
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return loss, metrics | ratio_metrics(log_ratio, clip_range)

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng, self._config.sde_sample_freq)


register_variant(
    PPO,
    "mt-ppo",
    "Multi-task PPO, with a one-hot task id in the observation. A robust first choice for a task family.",
    observes_task=True,
)
