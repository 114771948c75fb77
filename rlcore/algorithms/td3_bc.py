"""TD3+BC (Fujimoto and Gu 2021, arXiv:2106.06860): TD3 for offline RL, with a behaviour cloning term.

A critic is wrong about out-of-distribution actions, and an actor would seek out just those. So the actor is
also penalized for its distance from the dataset's action. Q-values are divided by their mean magnitude, so
that one `alpha` suits rewards of any scale.

Departures: the critics' losses are averaged, not summed. Normalized observations are clipped at 10.
"""

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import OfflineConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import ensemble_td_loss
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.exploration import clipped_gaussian_noise
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import LossAndMetrics


class TD3BCConfig(OfflineConfig):
    alpha: Coefficient = hyperparameter(
        2.5, "Weight (alpha) of the Q-value against behaviour cloning. 0: only cloning.", basic=True
    )
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 256
    gamma: hp.Gamma = 0.99
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005
    n_critics: hp.NCritics = 2
    policy_delay: hp.PolicyDelay = 2
    target_policy_noise: hp.TargetPolicyNoise = 0.2
    target_noise_clip: hp.TargetNoiseClip = 0.5
    share_features_extractor: hp.ShareFeaturesExtractor = False


@register_algorithm
class TD3BC:
    name = "td3+bc"
    summary = "Offline RL that improves on a dataset of mixed quality. Cheaper than CQL."
    Config = TD3BCConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "updates"
    needs_dataset = True
    presets = load_presets(name)

    def __init__(self, config: TD3BCConfig, context: Context) -> None:
        self._config, self._context, self._actions = config, context, context.actions.continuous
        self._actor = context.network(config, self._actions, role="actor").append(nn.Tanh())
        self._critics = context.ensemble(config, config.n_critics, 1, self._actions)
        online = nn.ModuleDict({"actor": self._actor, "critics": self._critics})
        self._targets = frozen_copy(online)
        self.networks = nn.ModuleDict({"online": online, "targets": self._targets}).to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._polyak_update = PolyakUpdate(self._targets, online)
        self._rng = context.generator("batches")
        self.state = TrainingState(
            networks=self.networks, critic_step=self._critic_step, actor_step=self._actor_step, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, shape = self._config, (self._config.batch_size, self._actions)
        learning_rate, alpha = self._context.schedules(sampler.steps_taken, "learning_rate", "alpha").values()
        for _ in range(config.updates_per_iteration):
            batch = sampler.sample_dataset(config.batch_size, self._rng, config.gamma)
            noise = clipped_gaussian_noise(
                shape, config.target_policy_noise, config.target_noise_clip, self._rng
            )
            self._critic_step(learning_rate, smoothing_noise=noise, **batch)
            if self._critic_step.count % config.policy_delay == 0:
                self._actor_step(
                    learning_rate, observation=batch["observation"], action=batch["action"], alpha=alpha
                )
                self._polyak_update(config.tau)
        sampler.count_updates(config.updates_per_iteration)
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
    ) -> LossAndMetrics:
        """TD3's."""
        with torch.no_grad():
            next_action = (self._targets["actor"](next_observation) + smoothing_noise).clamp(-1, 1)
            next_values = self._targets["critics"](next_observation, next_action)
            target = reward + discount * next_values.amin(dim=0)[:, 0]
        return ensemble_td_loss(self._critics(observation, action)[:, :, 0], target, weight=None)

    def _actor_loss(self, observation: Tensor, action: Tensor, alpha: Tensor) -> LossAndMetrics:
        """Equations 3 and 5, through the first critic."""
        policy_action = self._actor(observation)
        q_value = self._critics(observation, policy_action, members=slice(1))
        cloning_loss = (policy_action - action).square().mean()
        loss = cloning_loss - alpha * q_value.mean() / (q_value.detach().abs().mean() + 1e-8)
        return loss, {"actor_loss": loss, "cloning_loss": cloning_loss}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._actor, lambda action: action, self._context.device)
