"""The covariance matrix adaptation evolution strategy, as in Hansen's tutorial (arXiv:1604.00772).

Sample policies from a full Gaussian over the weights. Move its mean to a weighted average of the better
half, adapt its covariance by rank-one and active rank-mu updates, and adapt its step size by the length
of the evolution path. The symbols and equation numbers are the tutorial's.

Departure: it never restarts. It stops at the budget.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from gymnasium.spaces import flatdim

from rlcore.algorithms.common.config import (
    EvolutionConfig,
)
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.evolution import Population, fitness_metrics
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core import heartbeat
from rlcore.core.errors import Problem
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import ActionCodec, Spaces
from rlcore.nn.distributions import ActionDistribution

# The covariance then takes 32 MB, and seconds to decompose in each generation.
MAX_WEIGHTS = 2000
SIGMA_RANGE = (1e-12, 1e6)


class CMAESConfig(EvolutionConfig):
    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        outputs = ActionDistribution(ActionCodec(env.action_space)).output_size
        widths = [flatdim(env.observation_space), *self.net_arch, outputs]
        if (size := sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))) > MAX_WEIGHTS:
            yield Problem(
                "net_arch",
                f"The policy has {size:,} weights on {env.id}. CMA-ES keeps a covariance for each pair, "
                f"so it takes at most {MAX_WEIGHTS:,}. Use narrower layers, [] for a linear policy, or cem.",
            )


class SearchDistribution:
    """The Gaussian's step size, covariance and evolution paths. Its mean is the policy's weights."""

    def __init__(self, n: int, pop_size: int, sigma: float) -> None:
        self.sigma, self.generation = sigma, 0
        self.covariance: Array = np.eye(n)
        self.sigma_path: Array = np.zeros(n)
        self.covariance_path: Array = np.zeros(n)

        raw = math.log((pop_size + 1) / 2) - np.log(np.arange(1, pop_size + 1))
        positive, negative = raw[: pop_size // 2], raw[pop_size // 2 :]
        mu_eff, negative_mu_eff = (half.sum() ** 2 / np.square(half).sum() for half in (positive, negative))
        self._mu_eff = mu_eff
        # 55 to 58.
        self._c_sigma = (mu_eff + 2) / (n + mu_eff + 5)
        self._d_sigma = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1) + self._c_sigma
        self._c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
        c_1 = self._c_1 = 2 / ((n + 1.3) ** 2 + mu_eff)
        c_mu = self._c_mu = min(1 - c_1, 2 * (mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
        # 50 to 53.
        negative_sum = min(
            1 + c_1 / c_mu, 1 + 2 * negative_mu_eff / (mu_eff + 2), (1 - c_1 - c_mu) / (n * c_mu)
        )
        self._weights = np.concatenate([positive / positive.sum(), negative_sum * negative / -negative.sum()])

    def sample(self, noise: Array) -> Array:
        """Steps from the mean, before `sigma` scales them, from standard normal noise."""
        with heartbeat.long_operation():
            eigenvalues, eigenvectors = np.linalg.eigh(self.covariance)
        return np.asarray((noise @ eigenvectors) * np.sqrt(eigenvalues.clip(min=0)) @ eigenvectors.T)

    def update(self, noise: Array, steps: Array) -> Array:
        """Takes the samples with the fittest first, and returns the change of the mean."""
        n, weights, positive = noise.shape[1], self._weights, self._weights.clip(min=0)
        step, mean_change = positive @ steps, self.sigma * (positive @ steps)
        self.generation += 1

        # 43 and 44. `sample` uses the symmetric root, so whitening a step gives its noise back.
        c_sigma, expected_norm = self._c_sigma, math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))
        scale = math.sqrt(c_sigma * (2 - c_sigma) * self._mu_eff)
        self.sigma_path = (1 - c_sigma) * self.sigma_path + scale * (positive @ noise)
        norm = math.sqrt(np.square(self.sigma_path).sum())
        sigma = self.sigma * math.exp(c_sigma / self._d_sigma * (norm / expected_norm - 1))
        self.sigma = float(np.clip(sigma, *SIGMA_RANGE))
        unbiased_norm = norm / math.sqrt(1 - (1 - c_sigma) ** (2 * self.generation))
        stalled = unbiased_norm >= (1.4 + 2 / (n + 1)) * expected_norm

        # 45 to 47.
        c_c, c_1, c_mu = self._c_c, self._c_1, self._c_mu
        scale = 0.0 if stalled else math.sqrt(c_c * (2 - c_c) * self._mu_eff)
        self.covariance_path = (1 - c_c) * self.covariance_path + scale * step
        bounded_weights = np.where(weights < 0, weights * n / np.square(noise).sum(axis=1), weights)
        self.covariance = (
            (1 + c_1 * stalled * c_c * (2 - c_c) - c_1 - c_mu * weights.sum()) * self.covariance
            + c_1 * np.outer(self.covariance_path, self.covariance_path)
            + c_mu * (steps.T * bounded_weights) @ steps
        )
        return np.asarray(mean_change)

    def state_dict(self) -> State:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def load_state_dict(self, state: State) -> None:
        for name in self.state_dict():
            setattr(self, name, state[name])


@register_algorithm
class CMAES:
    name = "cma-es"
    summary = "The strongest gradient-free search, for policies of up to 2,000 weights."
    Config = CMAESConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_reset_steps = True
    presets = load_presets(name)

    def __init__(self, config: CMAESConfig, context: Context) -> None:
        self._config, self._population = config, Population(config, context)
        self.networks = self._population.network
        self._search = SearchDistribution(len(self._population.mean), config.pop_size, config.sigma_init)
        self._rng = context.generator("candidates")
        self.state = TrainingState(networks=self.networks, search=self._search, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        search, mean = self._search, self._population.mean
        noise = self._rng.standard_normal((self._config.pop_size, len(mean)))
        steps = search.sample(noise)
        fitness = self._population.fitness(sampler, mean + search.sigma * steps)
        order = np.argsort(-fitness, kind="stable")
        self._population.mean = mean + search.update(noise[order], steps[order])
        return fitness_metrics(fitness) | {"sigma": search.sigma}

    def policy(self) -> Policy:
        return self._population.policy()
