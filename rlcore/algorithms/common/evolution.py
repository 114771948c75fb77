"""What evolution strategies share: a policy as one vector, and a score for each of many such vectors."""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated

import numpy as np
import torch
from gymnasium.spaces import flatdim
from pydantic import Field

from rlcore.algorithms.common.config import Activation, EpisodicConfig, Width, defaults
from rlcore.algorithms.common.context import Context
from rlcore.core.fields import SPLIT_WIDTHS, Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import ActionCodec
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.networks import mlp
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.nn.policies import DeterministicPolicy, StatelessPolicy

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
    "elu": lambda values: np.where(values > 0, values, np.expm1(np.minimum(values, 0))),
}


@defaults(n_envs=8)
class PopulationConfig(EpisodicConfig):
    eager_only = True

    net_arch: Annotated[tuple[Width, ...], Field(max_length=16), SPLIT_WIDTHS] = hyperparameter(
        (16,), "Hidden widths of the policy. []: a linear one.", shapes_state=True, basic=True
    )
    activation: Activation = hyperparameter("tanh", "The hidden layers' non-linearity.", shapes_state=True)
    pop_size: Count = hyperparameter(
        32, "Candidates in a generation.", ge=4, le=10**4, basic=True, shapes_state=True
    )
    n_eval_episodes: Count = hyperparameter(1, "Episodes that score each candidate.", ge=1, le=1000)
    sigma_init: Real = hyperparameter(
        0.5, "Starting deviation of the weights.", gt=0, le=100, basic=True, shapes_state=True
    )

    def weights_on(self, env: EnvProperties) -> int:
        outputs = ActionDistribution(ActionCodec(env.action_space)).output_size
        widths = [flatdim(env.observation_space), *self.net_arch, outputs]
        return sum((narrow + 1) * wide for narrow, wide in pairwise(widths))


class Population:
    """`network` is the mean of the search, which is what is evaluated."""

    def __init__(self, config: PopulationConfig, context: Context) -> None:
        self._config, self._distribution = config, ActionDistribution(context.actions)
        # On the CPU whatever the run's device: each copy acts by weights of its own, in NumPy.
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

    def scores(self, sampler: Sampler, candidates: Array) -> Array:
        """Each one's mean return. The copies play as many at once as there are of them."""
        config = self._config
        queue, returns = candidates.astype(np.float32).repeat(config.n_eval_episodes, axis=0), []
        for start in range(0, len(queue), config.n_envs):
            wave = queue[start : start + config.n_envs]
            policy = self._playing(np.resize(wave, (config.n_envs, wave.shape[1])))
            for played in sampler.trajectories(policy, len(wave)):
                sampler.require_finite(played.observation, played.reward)
                returns.append(played.reward.sum())
        return np.asarray(np.reshape(returns, (len(candidates), -1)).mean(axis=1))

    def _playing(self, vectors: Array) -> Policy:
        shapes = [parameter.shape for parameter in self.network.parameters()]
        pieces = np.split(vectors, np.cumsum([shape.numel() for shape in shapes])[:-1], axis=1)
        parts = [piece.reshape(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]
        activation = _ACTIVATIONS[self._config.activation]

        def choose(values: Array) -> Array:
            for depth, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
                values = (weight * (activation(values) if depth else values)[:, None]).sum(axis=2) + bias
            return self._distribution.likeliest(values)

        return StatelessPolicy(choose)

    def policy(self) -> Policy:
        return DeterministicPolicy(self.network, self._distribution.mode, torch.device("cpu"))


def score_figures(scores: Array) -> dict[str, float]:
    return {"mean_score": float(scores.mean()), "best_score": float(scores.max())}
