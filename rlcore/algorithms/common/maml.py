"""MAML's inner loop: policy gradient steps on each task, which an outer step can differentiate through."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from rlcore.algorithms.common.actor_critic import StochasticActor
from rlcore.algorithms.common.config import EpisodicConfig
from rlcore.algorithms.common.context import Context
from rlcore.core.protocols import Array, Policy
from rlcore.data.returns import discounted_cumsum, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.nn.policies import StatelessPolicy

Weights = dict[str, Tensor]
RIDGE = 1e-5


class TaskBatch(NamedTuple):
    """Episodes shaped (task, step, ...). A task's `weight` sums to 1, and is 0 on its padding."""

    observation: Tensor
    action: Tensor
    advantage: Tensor
    weight: Tensor
    log_prob: Tensor


def linear_baseline_advantages(
    observations: Sequence[Array], rewards: Sequence[Array], gamma: float, gae_lambda: float
) -> Array:
    """Normalized, for one task's episodes in turn, with the linear feature baseline of Duan et al. 2016."""
    observation, reward = np.concatenate(observations).clip(-10, 10), np.concatenate(rewards)
    time = np.concatenate([np.arange(len(episode)) for episode in rewards])
    last = np.append(time[1:] == 0, True)
    features = np.hstack([observation, observation**2, (time[:, None] / (time.max() + 1)) ** np.arange(4)])
    returns = discounted_cumsum(reward, gamma * ~last)
    # Ridge regression in its dual form where that is the smaller, as it is for images.
    if len(features) < features.shape[1]:
        gram = features @ features.T
        value = gram @ np.linalg.solve(gram + RIDGE * np.eye(len(gram)), returns)
    else:
        gram = features.T @ features
        value = features @ np.linalg.solve(gram + RIDGE * np.eye(len(gram)), features.T @ returns)
    advantage = generalized_advantages(reward, value, np.roll(value, -1), last, last, gamma, gae_lambda)
    return np.asarray((advantage - advantage.mean()) / (advantage.std() + 1e-6))


class InnerLoop:
    def __init__(
        self,
        config: EpisodicConfig,
        context: Context,
        n_episodes: int,
        learning_rate: float,
        steps: int,
        gae_lambda: float,
    ) -> None:
        self._context, self._gamma, self._gae_lambda = context, config.gamma, gae_lambda
        self._n_episodes, self._learning_rate, self._steps = n_episodes, learning_rate, steps
        self.actor = StochasticActor(config, context, config.log_std_init).to(context.device)

    def collect(self, sampler: Sampler, rng: np.random.Generator) -> tuple[list[TaskBatch], dict[str, float]]:
        """With a task in each environment: a batch before each inner step, and one after the last."""
        tasks = sampler.n_envs
        sampler.set_tasks(np.resize(rng.permutation(self._context.training_tasks), tasks).tolist())
        batches: list[TaskBatch] = []
        returns = []
        for _ in range(self._steps + 1):
            batch, mean_return = self._sample(sampler, batches, tasks, rng)
            batches.append(batch)
            returns.append(mean_return)
        return batches, {"return_before": returns[0], "return_after": returns[-1]}

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        batches: list[TaskBatch] = []
        for _ in range(self._steps):
            batches.append(self._sample(sampler, batches, 1, rng)[0])
        with torch.no_grad():
            weights = {name: by_task[0] for name, by_task in self.adapted_weights(batches, 1).items()}
        return StatelessPolicy(partial(self._deterministic_action, weights))

    @torch.no_grad()
    def _deterministic_action(self, weights: Weights, observation: Array) -> Array:
        output, _ = functional_call(self.actor, weights, self._tensor(observation))
        return self.actor.distribution.numpy_mode(output.cpu().numpy())

    def adapted_weights(self, batches: Sequence[TaskBatch], tasks: int) -> Weights:
        """Each task's weights after an inner step on each batch, as a function of the actor's."""
        weights = {
            name: weight.expand(tasks, *weight.shape)
            for name, weight in self.actor.named_parameters()
            if weight.requires_grad
        }
        for batch in batches:
            gradient = vmap(grad(self._inner_objective))(weights, batch)
            weights = {
                name: weight + self._learning_rate * gradient[name] for name, weight in weights.items()
            }
        return weights

    def _inner_objective(self, weights: Weights, batch: TaskBatch) -> Tensor:
        ratio = (self._log_prob(weights, batch.observation, batch.action) - batch.log_prob).exp()
        return (batch.weight * ratio * batch.advantage).sum()

    def _log_prob(self, weights: Weights, observation: Tensor, action: Tensor) -> Tensor:
        output, log_std = functional_call(self.actor, weights, observation)
        return self.actor.distribution.log_prob_and_entropy(output, log_std, action)[0]

    def _outputs(self, weights: Weights, observation: Tensor) -> tuple[Tensor, Tensor]:
        """The output and log standard deviations of each task's policy, on that task's observations."""
        outputs: tuple[Tensor, Tensor] = vmap(partial(functional_call, self.actor))(weights, observation)
        return outputs

    def post_adaptation(self, batches: Sequence[TaskBatch]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The adapted policies on the last batch: their probability ratios, and their distributions."""
        *earlier, last = batches
        outputs = self._outputs(self.adapted_weights(earlier, len(last.weight)), last.observation)
        log_prob, _ = vmap(self.actor.distribution.log_prob_and_entropy)(*outputs, last.action)
        return (log_prob - last.log_prob).exp(), outputs

    @torch.no_grad()
    def _sample(
        self, sampler: Sampler, earlier: Sequence[TaskBatch], tasks: int, rng: np.random.Generator
    ) -> tuple[TaskBatch, float]:
        """A batch from the policies adapted on `earlier`, and its mean return. One task gets all the envs."""
        weights = self.adapted_weights(earlier, tasks)
        std = weights["log_std"].exp().cpu().numpy()

        def act(observation: Array) -> Array:
            output, _ = self._outputs(weights, self._tensor(observation).unflatten(0, (tasks, -1)))
            return self.actor.distribution.sample(output.flatten(0, 1).cpu().numpy(), std, rng)

        trajectories = sampler.trajectories(StatelessPolicy(act), tasks * self._n_episodes)
        columns = []
        for start in range(0, len(trajectories), self._n_episodes):
            raw, actions, rewards = zip(*trajectories[start : start + self._n_episodes], strict=True)
            sampler.require_finite(*raw, *rewards)
            observations = list(map(sampler.normalizer.observations, raw))
            advantage = linear_baseline_advantages(observations, rewards, self._gamma, self._gae_lambda)
            weight = np.full(len(advantage), 1 / len(advantage))
            columns.append([*map(np.concatenate, (observations, actions)), advantage, weight])
        observation, action, *rest = (
            torch.nn.utils.rnn.pad_sequence(list(map(self._tensor, column)), batch_first=True)
            for column in zip(*columns, strict=True)
        )
        log_prob = vmap(self._log_prob)(weights, observation, action)
        mean_return = float(np.mean([trajectory.reward.sum() for trajectory in trajectories]))
        return TaskBatch(observation, action, rest[0], rest[1], log_prob), mean_return

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=self.actor.log_std.dtype, device=self._context.device)
