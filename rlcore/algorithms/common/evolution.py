"""What evolution strategies share: a policy's weights as one vector, and the fitness of many such vectors."""

from collections.abc import Callable

import numpy as np
import torch

from rlcore.algorithms.common.config import EvolutionConfig
from rlcore.algorithms.common.context import Context
from rlcore.core.protocols import Array, Policy
from rlcore.data.sampler import Sampler
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.networks import mlp
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.nn.policies import DeterministicPolicy, StatelessPolicy

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
    "elu": lambda values: np.where(values > 0, values, np.expm1(np.minimum(values, 0))),
}


class Population:
    """`network` holds the mean of the search distribution, which is the policy that is evaluated."""

    def __init__(self, config: EvolutionConfig, context: Context) -> None:
        self._config, self._distribution = config, ActionDistribution(context.actions)
        # On the CPU whatever the run's device: each environment has weights of its own, in NumPy.
        self.network = mlp(
            context.observation_size, config.net_arch, self._distribution.output_size, config.activation
        )
        # Or the search could begin so set on one action that no candidate tries another.
        for parameter in self.network[-1].parameters():
            torch.nn.init.zeros_(parameter)

    @property
    def mean(self) -> Array:
        return parameters_to_vector(self.network.parameters()).numpy().astype(np.float64)

    @mean.setter
    def mean(self, vector: Array) -> None:
        vector_to_parameters(torch.from_numpy(vector), self.network.parameters())

    def fitness(self, sampler: Sampler, candidates: Array) -> Array:
        """Each candidate's mean return. One runs in each environment at a time."""
        config = self._config
        queue, returns = candidates.astype(np.float32).repeat(config.n_eval_episodes, axis=0), []
        for start in range(0, len(queue), config.n_envs):
            batch = queue[start : start + config.n_envs]
            policy = self._batched_policy(np.resize(batch, (config.n_envs, batch.shape[1])))
            for trajectory in sampler.trajectories(policy, len(batch)):
                sampler.require_finite(trajectory.observation, trajectory.reward)
                returns.append(trajectory.reward.sum())
        return np.asarray(np.reshape(returns, (len(candidates), -1)).mean(axis=1))

    def _batched_policy(self, vectors: Array) -> Policy:
        """It acts in each environment with that environment's row of `vectors` as its weights."""
        shapes = [parameter.shape for parameter in self.network.parameters()]
        pieces = np.split(vectors, np.cumsum([shape.numel() for shape in shapes])[:-1], axis=1)
        parts = [piece.reshape(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]
        activation = _ACTIVATIONS[self._config.activation]

        def act(values: Array) -> Array:
            for depth, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
                values = (weight * (activation(values) if depth else values)[:, None]).sum(axis=2) + bias
            return self._distribution.numpy_mode(values)

        return StatelessPolicy(act)

    def policy(self) -> Policy:
        return DeterministicPolicy(self.network, self._distribution.mode, torch.device("cpu"))


def fitness_metrics(fitness: Array) -> dict[str, float]:
    return {"mean_score": float(fitness.mean()), "best_score": float(fitness.max())}
