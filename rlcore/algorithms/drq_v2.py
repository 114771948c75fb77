"""DrQ-v2 (Yarats et al. 2022, arXiv:2107.09645): DDPG from pixels, with data augmentation.

Every image in a minibatch is shifted by a few pixels at random, which keeps the critics from overfitting to
the replay buffer. It has twin critics, n-step returns, and exploration noise that decays. The actor and the
critics read one encoder, which only the critics train and which has no target network.

Departures: the actor's update reads the encoder after the critics' update, not before. Updates begin with the
end of random actions. Orthogonal initialization has the gains of our other algorithms.
"""

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import OffPolicyConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import weighted_mean
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.augmentation import ImageShift
from rlcore.nn.networks import PolyakUpdate, frozen_copy, predict
from rlcore.nn.policies import DeterministicPolicy, FunctionPolicy, uniform_random_policy
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics

NOISE_SCHEDULE = ("initial_noise_std", "final_noise_std", "noise_decay_fraction")


class DrQV2Config(OffPolicyConfig):
    max_shift: Count = hyperparameter(
        4,
        "Data augmentation: the most pixels by which an image is shifted. 0: none.",
        ge=0,
        le=64,
        basic=True,
    )
    feature_dim: Count = hyperparameter(
        50,
        "Features to which the actor and the critics each project the encoder's.",
        ge=2,
        le=8192,
        shapes_state=True,
    )
    initial_noise_std: Real = hyperparameter(
        1.0, "Initial standard deviation of the action noise.", ge=0, le=10
    )
    final_noise_std: Real = hyperparameter(0.1, "Final standard deviation of the action noise.", ge=0, le=10)
    noise_decay_fraction: Real = hyperparameter(
        0.2, "Share of training over which the action noise decays.", gt=0, le=1, basic=True
    )
    target_noise_clip: hp.TargetNoiseClip = 0.3
    learning_rate: hp.LearningRate = 1e-4
    n_steps: Count = hyperparameter(
        3, "N-step returns: the rewards that are summed before bootstrapping.", ge=1, le=100
    )
    learning_starts: hp.LearningStarts = 2000
    train_freq: Count = hyperparameter(
        2,
        "Training frequency: steps of each environment, or episodes, between rounds of updates.",
        ge=1,
        le=10**6,
    )
    net_arch: hp.NetArch = (1024, 1024)
    ortho_init: hp.OrthoInit = True
    tau: hp.Tau = 0.01


def projection(features: int, size: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(features, size), nn.LayerNorm(size), nn.Tanh())


class Critics(nn.Module):
    """Two Q-networks on one projection of the features. Their values are shaped (critic, row)."""

    def __init__(self, config: DrQV2Config, context: Context, features: int) -> None:
        super().__init__()
        inputs = config.feature_dim + context.actions.continuous
        self.projection = projection(features, config.feature_dim)
        self.heads = nn.ModuleList(context.mlp(config, inputs, 1, output_gain=1.0) for _ in range(2))

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        inputs = torch.cat([self.projection(features), action], dim=1)
        return torch.stack([head(inputs)[:, 0] for head in self.heads])


@register_algorithm
class DrQV2:
    name = "drq-v2"
    summary = "Continuous control from pixels, with random shifts as data augmentation. Best on a GPU."
    Config = DrQV2Config
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    supports_reset_steps = True
    supports_byte_observations = True
    image_encoder = "drq_cnn"
    presets = load_presets(name)

    def __init__(self, config: DrQV2Config, context: Context) -> None:
        self._config, self._context, self._actions = config, context, context.actions.continuous
        self._shift = ImageShift(context.observation_space)
        layers, features = context.encoder(config)
        self._encoder = nn.Sequential(*layers)
        head = context.mlp(config, config.feature_dim, self._actions, "actor", output_gain=1.0)
        self._actor = nn.Sequential(projection(features, config.feature_dim), head, nn.Tanh())
        self._critics = Critics(config, context, features)
        self._target_critics = frozen_copy(self._critics)
        self._policy = nn.Sequential(self._encoder, self._actor)
        self.networks = nn.ModuleDict(
            {
                "encoder": self._encoder,
                "actor": self._actor,
                "critics": self._critics,
                "targets": self._target_critics,
            }
        ).to(context.device)
        self._critic_step = context.gradient_step(
            self.networks, nn.ModuleList([self._encoder, self._critics]), self._critic_loss
        )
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
        config, rng = self._config, self._rng
        decayed = min(
            self._context.progress(sampler.steps_taken, *NOISE_SCHEDULE) / config.noise_decay_fraction, 1
        )
        std = (1 - decayed) * config.initial_noise_std + decayed * config.final_noise_std
        if self._replay.warming_up(sampler):
            behaviour = uniform_random_policy(self._actions, rng)
        else:
            behaviour = self._noisy_policy(std, rng)
        if not (updates := self._replay.collect(sampler, behaviour)):
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(updates):
            batch, shift = self._replay.sample(sampler), self._random_shifts()
            noise = rng.normal(0, std, (2, config.batch_size, self._actions))
            noise = noise.clip(-config.target_noise_clip, config.target_noise_clip)
            self._critic_step(
                learning_rate, shift=shift, next_shift=self._random_shifts(), noise=noise[0], **batch
            )
            self._replay.update_priorities(self._critic_step)
            self._actor_step(learning_rate, observation=batch["observation"], shift=shift, noise=noise[1])
            self._polyak_update(config.tau)
        return (
            self._actor_step.pop_metrics()
            | self._critic_step.pop_metrics()
            | {"learning_rate": learning_rate, "noise_std": std}
        )

    def _random_shifts(self) -> Array:
        most = self._config.max_shift
        return self._rng.integers(-most, most + 1, (self._config.batch_size, 2))

    def _noisy_action(self, features: Tensor, noise: Tensor) -> Tensor:
        """Clipped to its bounds, with the gradient of one that is not."""
        action: Tensor = self._actor(features) + noise
        return action + (action.clamp(-1, 1) - action).detach()

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        shift: Tensor,
        next_shift: Tensor,
        noise: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        """Equation 1, summed over the critics."""
        with torch.no_grad():
            next_features = self._encoder(self._shift(next_observation, next_shift))
            next_values = self._target_critics(next_features, self._noisy_action(next_features, noise))
            target = reward + discount * next_values.amin(dim=0)
        values = self._critics(self._encoder(self._shift(observation, shift)), action)
        loss = weighted_mean((values - target).square().sum(dim=0), weight)
        td_error = (values - target).abs().mean(dim=0)
        return loss, {"critic_loss": loss, "q_value": values.mean(), PRIORITY: td_error}

    def _actor_loss(self, observation: Tensor, shift: Tensor, noise: Tensor) -> LossAndMetrics:
        """Equation 2."""
        with torch.no_grad():
            features = self._encoder(self._shift(observation, shift))
        loss = -self._critics(features, self._noisy_action(features, noise)).amin(dim=0).mean()
        return loss, {"actor_loss": loss}

    def _noisy_policy(self, std: float, rng: np.random.Generator) -> Policy:
        def act(observation: Array, memory: Array | None) -> Decision:
            mean = predict(self._policy, observation, self._context.device)
            return Decision(rng.normal(mean, std).clip(-1, 1))

        return FunctionPolicy(act)

    def policy(self) -> Policy:
        return DeterministicPolicy(self._policy, lambda action: action, self._context.device)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._noisy_policy(self._config.final_noise_std, rng)
