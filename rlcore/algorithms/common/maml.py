"""What MAML's kinds share: one policy-gradient step for each task, and a way to differentiate through it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from rlcore.algorithms.common.config import EpisodicConfig, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorConfig, StochasticActor
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.data.returns import discounted_cumsum, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.nn.policies import StatelessPolicy

Weights = dict[str, Tensor]
RIDGE = 1e-5


@defaults(n_envs=16, activation="tanh")
class MetaGradientConfig(ActorConfig, EpisodicConfig):
    n_episodes: Count = hyperparameter(
        10, "Episodes of a task before each step of adaptation, and after.", ge=1, le=10**4, basic=True
    )
    inner_learning_rate: Real = hyperparameter(0.1, "The step size of adaptation.", gt=0, le=100, basic=True)
    inner_steps: Count = hyperparameter(1, "Steps of adaptation, each on fresh episodes.", ge=1, le=10)
    gamma: Real = hyperparameter(0.99, "Discount per step on future rewards.", ge=0, le=1, basic=True)
    gae_lambda: Real = hyperparameter(
        1.0, "From trusting the critic (0) to trusting returns (1).", ge=0, le=1
    )


class Stage(NamedTuple):
    """Shaped (task, step, ...). A task's `weight` sums to 1, and is 0 where its steps are padding."""

    observation: Tensor
    action: Tensor
    advantage: Tensor
    weight: Tensor
    log_prob: Tensor


def advantages(
    observations: Sequence[Array], rewards: Sequence[Array], gamma: float, gae_lambda: float
) -> Array:
    """Standardised, for one task's episodes in turn. The critic is the linear one of Duan et al. 2016."""
    seen, reward = np.concatenate(observations).clip(-10, 10), np.concatenate(rewards)
    time = np.concatenate([np.arange(len(own)) for own in rewards])
    last = np.append(time[1:] == 0, True)
    features = np.hstack([seen, seen**2, (time[:, None] / (time.max() + 1)) ** np.arange(4)])
    returns = discounted_cumsum(reward, gamma * ~last)
    # In the space of steps where that is the smaller, as it is for images.
    if len(features) < features.shape[1]:
        gram = features @ features.T
        value = gram @ np.linalg.solve(gram + RIDGE * np.eye(len(gram)), returns)
    else:
        gram = features.T @ features
        value = features @ np.linalg.solve(gram + RIDGE * np.eye(len(gram)), features.T @ returns)
    found = generalized_advantages(reward, value, np.roll(value, -1), last, last, gamma, gae_lambda)
    return np.asarray((found - found.mean()) / (found.std() + 1e-6))


class MetaGradient:
    def __init__(self, config: MetaGradientConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.actor = StochasticActor(config, context).to(context.device)
        self.rng = context.generator("actions")

    def collect(self, sampler: Sampler) -> tuple[list[Stage], dict[str, float]]:
        """On a task for each copy: before each step of adaptation, and after the last."""
        tasks = sampler.copies
        sampler.set_tasks(np.resize(self.rng.permutation(self._context.training_tasks), tasks).tolist())
        stages: list[Stage] = []
        returns = []
        for _ in range(self._config.inner_steps + 1):
            stage, mean_return = self._play(sampler, stages, tasks, self.rng)
            stages.append(stage)
            returns.append(mean_return)
        return stages, {"return_before": returns[0], "return_after": returns[-1]}

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        stages: list[Stage] = []
        for _ in range(self._config.inner_steps):
            stages.append(self._play(sampler, stages, 1, rng)[0])
        with torch.no_grad():
            weights = {name: own[0] for name, own in self.adapted(stages, 1).items()}
        return StatelessPolicy(partial(self._likeliest, weights))

    @torch.no_grad()
    def _likeliest(self, weights: Weights, observation: Array) -> Array:
        output, _ = functional_call(self.actor, weights, self._tensor(observation))
        return self.actor.distribution.likeliest(output.cpu().numpy())

    def adapted(self, stages: Sequence[Stage], tasks: int) -> Weights:
        """Each task's weights after a step on each stage, as a function of the actor's own."""
        weights = {name: own.expand(tasks, *own.shape) for name, own in self.actor.named_parameters()}
        for stage in stages:
            slope = vmap(grad(self._inner_gain))(weights, stage)
            weights = {
                name: own + self._config.inner_learning_rate * slope[name] for name, own in weights.items()
            }
        return weights

    def _inner_gain(self, weights: Weights, own: Stage) -> Tensor:
        ratio = (self._log_prob(weights, own.observation, own.action) - own.log_prob).exp()
        return (own.weight * ratio * own.advantage).sum()

    def _log_prob(self, weights: Weights, observation: Tensor, action: Tensor) -> Tensor:
        output, log_std = functional_call(self.actor, weights, observation)
        return self.actor.distribution.log_prob_and_entropy(output, log_std, action)[0]

    def outputs(self, weights: Weights, observation: Tensor) -> tuple[Tensor, Tensor]:
        """Each task's policy on its own observations."""
        found: tuple[Tensor, Tensor] = vmap(partial(functional_call, self.actor))(weights, observation)
        return found

    def after(self, stages: Sequence[Stage]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """For the last stage's steps: their probability ratios under the adapted policies, and `outputs`."""
        *before, last = stages
        outputs = self.outputs(self.adapted(before, len(last.weight)), last.observation)
        log_prob, _ = vmap(self.actor.distribution.log_prob_and_entropy)(*outputs, last.action)
        return (log_prob - last.log_prob).exp(), outputs

    @torch.no_grad()
    def _play(
        self, sampler: Sampler, earlier: Sequence[Stage], tasks: int, rng: np.random.Generator
    ) -> tuple[Stage, float]:
        """With one task, all copies play that one."""
        config, weights = self._config, self.adapted(earlier, tasks)
        std = weights["log_std"].exp().cpu().numpy()

        def explore(observation: Array) -> Array:
            output, _ = self.outputs(weights, self._tensor(observation).unflatten(0, (tasks, -1)))
            return self.actor.distribution.sample(output.flatten(0, 1).cpu().numpy(), std, rng)

        played = sampler.trajectories(StatelessPolicy(explore), tasks * config.n_episodes)
        columns = []
        for start in range(0, len(played), config.n_episodes):
            raw, actions, rewards = zip(*played[start : start + config.n_episodes], strict=True)
            sampler.require_finite(*raw, *rewards)
            seen = list(map(sampler.normalizer.observations, raw))
            advantage = advantages(seen, rewards, config.gamma, config.gae_lambda)
            weight = np.full(len(advantage), 1 / len(advantage))
            columns.append([*map(np.concatenate, (seen, actions)), advantage, weight])
        observation, action, *rest = (
            torch.nn.utils.rnn.pad_sequence(list(map(self._tensor, column)), batch_first=True)
            for column in zip(*columns, strict=True)
        )
        log_prob = vmap(self._log_prob)(weights, observation, action)
        mean_return = float(np.mean([own.reward.sum() for own in played]))
        return Stage(observation, action, rest[0], rest[1], log_prob), mean_return

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=self.actor.log_std.dtype, device=self._context.device)
