"""What on-policy methods share: a stochastic actor, a critic, and rollouts with their advantages."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import DiscountedConfig, NetworkConfig, defaults
from rlcore.algorithms.common.context import Context
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.schedules import Rate
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import ActionCodec
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.exploration import StateDependentConfig, state_dependent_log_std, state_dependent_noise
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import orthogonal
from rlcore.nn.policies import DeterministicPolicy, StatefulPolicy, StatelessPolicy


class ActorConfig(NetworkConfig):
    log_std_init: Real = hyperparameter(
        0.0, "Starting log deviation of continuous actions.", ge=-10, le=2, shapes_state=True
    )


@defaults(activation="tanh")
class RolloutConfig(ActorConfig, DiscountedConfig):
    learning_rate: Rate = hyperparameter(3e-4, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    n_steps: Count = hyperparameter(2048, "Steps of each copy in a rollout.", ge=1, le=10**6, basic=True)

    def transitions_held(self, steps: int) -> int:
        return self.n_steps * self.n_envs


class AdvantageConfig(RolloutConfig):
    gae_lambda: Real = hyperparameter(
        0.95, "From trusting the critic (0) to trusting returns (1).", ge=0, le=1
    )
    normalize_advantage: bool = hyperparameter(True, "Standardise advantages within each batch.")


class SmoothConfig(StateDependentConfig, AdvantageConfig):
    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.use_sde and not ActionCodec(env.action_space).continuous:
            yield Problem("use_sde", f"Is noise on continuous actions, and {env.id} has none.")


class StochasticActor(nn.Module):
    def __init__(self, config: ActorConfig, context: Context) -> None:
        super().__init__()
        self.distribution = ActionDistribution(context.actions)
        self.actor = orthogonal(context.network(config, self.distribution.output_size), output_gain=0.01)
        smooth = isinstance(config, StateDependentConfig) and config.use_sde
        shape = (*config.net_arch[-1:] * smooth, context.actions.continuous)
        self.log_std = nn.Parameter(torch.full(shape, config.log_std_init))
        self._lifetime = config.sde_sample_freq if isinstance(config, StateDependentConfig) else 1
        self._output, self._features, self._head = (
            Predictor(layers, context.device) for layers in (self.actor, self.actor[:-1], self.actor[-1:])
        )

    def actor_parameters(self) -> nn.ParameterList:
        return nn.ParameterList([self.log_std, *self.actor.parameters()])

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the log deviations, as `ActionDistribution` takes them."""
        if self.log_std.ndim == 1:
            return self.actor(observation), self.log_std
        features = self.actor[:-1](observation)
        # Detached, or the features would be trained to set the noise.
        return self.actor[-1](features), state_dependent_log_std(features.detach(), self.log_std)

    def log_prob_and_entropy(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        output, log_std = self(observation)
        return self.distribution.log_prob_and_entropy(output, log_std, action)

    def log_probs(self, observation: Array, action: Array) -> Array:
        log_std = self.log_std.detach().cpu()
        if log_std.ndim == 2:
            log_std = state_dependent_log_std(torch.tensor(self._features(observation)), log_std)
        output = torch.from_numpy(self._output(observation))
        return self.distribution.log_prob_and_entropy(output, log_std, torch.from_numpy(action))[0].numpy()

    def exploring(self, rng: np.random.Generator) -> Policy:
        std = self.log_std.detach().cpu().exp().numpy()
        if std.ndim == 1:
            return StatelessPolicy(lambda seen: self.distribution.sample(self._output(seen), std, rng))

        def smooth(observation: Array, memory: Array | None) -> tuple[Array, Array]:
            features = self._features(observation)
            noise, memory = state_dependent_noise(features, std, memory, self._lifetime, rng)
            output = self._head(features)
            output[:, : noise.shape[1]] += noise
            return self.distribution.sample(output, 0.0, rng), memory

        return StatefulPolicy(smooth)

    def deterministic(self) -> Policy:
        return DeterministicPolicy(self.actor, self.distribution.mode, self.log_std.device)


class ActorCritic(StochasticActor):
    def __init__(self, config: AdvantageConfig, context: Context) -> None:
        super().__init__(config, context)
        self._config = config
        self.critic = orthogonal(context.network(config, 1), output_gain=1.0)
        self._value = Predictor(self.critic, context.device)

    def collect(
        self, sampler: Sampler, rng: np.random.Generator
    ) -> tuple[dict[str, Array], dict[str, float]]:
        """A rollout as columns with a row for each step, and what to log of it."""
        steps = sampler.steps(self.exploring(rng), self._config.n_steps)
        return self.valued(steps, sampler.normalizer.rewards(steps.reward), sampler.normalizer)

    def valued(
        self, steps: Transitions, reward: Array, normalizer: Normalizer
    ) -> tuple[dict[str, Array], dict[str, float]]:
        config = self._config
        observation, reached = (
            normalizer.observations(seen).reshape(steps.reward.size, -1)
            for seen in (steps.observation, steps.next_observation)
        )
        value, next_value = (self._value(seen).reshape(steps.reward.shape) for seen in (observation, reached))
        advantage = generalized_advantages(
            reward, value, next_value, steps.terminated, steps.truncated, config.gamma, config.gae_lambda
        )
        rollout = {
            "observation": observation,
            "action": steps.action.reshape(value.size, -1),
            "advantage": advantage.ravel(),
            "value_target": (advantage + value).ravel(),
        }
        return rollout, {"explained_variance": explained_variance(value.ravel(), rollout["value_target"])}

    def value_loss(self, observation: Tensor, value_target: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        loss = (self.critic(observation)[:, 0] - value_target).square().mean()
        return loss, {"value_loss": loss}


def standardised(advantage: Tensor, wanted: bool) -> Tensor:
    if not wanted or advantage.numel() == 1:
        return advantage
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8)


def minibatches(
    epochs: int, size: int, rng: np.random.Generator, **columns: Array
) -> Iterator[dict[str, Any]]:
    rows = len(next(iter(columns.values())))
    for _ in range(epochs):
        order = rng.permutation(rows)
        for start in range(0, rows, size):
            yield {name: column.take(order[start : start + size], axis=0) for name, column in columns.items()}


class CriticFitConfig(SmoothConfig):
    n_critic_updates: Count = hyperparameter(10, "The critic's passes over each rollout.", ge=1, le=1000)
    batch_size: Count = hyperparameter(128, "Transitions in a gradient step of the critic.", ge=1, le=10**6)

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_critic_updates // min(self.batch_size, self.n_steps * self.n_envs)

    def critic_batches(self, rollout: dict[str, Array], rng: np.random.Generator) -> Iterator[dict[str, Any]]:
        columns = {name: rollout[name] for name in ("observation", "value_target")}
        return minibatches(self.n_critic_updates, self.batch_size, rng, **columns)
