"""The cross-entropy method, with the added noise of Szita and Lőrincz 2006.

Sample policies from a diagonal Gaussian over the weights, run each, and refit the Gaussian to the elite.
The added noise keeps its variance from collapsing before the mean has converged.
"""

import numpy as np

from rlcore.algorithms.common.config import EvolutionConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.evolution import Population, fitness_metrics
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces


class CEMConfig(EvolutionConfig):
    elite_fraction: Real = hyperparameter(
        0.2, "Elite fraction: the share of a generation that the next is fitted to.", gt=0, le=1
    )
    extra_std: Coefficient = hyperparameter(
        "lin_0.3_to_0.02", "Standard deviation of the noise that is added to each fit."
    )


def fit_elite(
    candidates: Array, fitness: Array, elite_fraction: float, extra_std: float
) -> tuple[Array, Array]:
    """The next mean and standard deviations."""
    elite = candidates[np.argsort(-fitness, kind="stable")[: max(round(elite_fraction * len(fitness)), 1)]]
    return elite.mean(axis=0), np.sqrt(elite.var(axis=0) + extra_std**2)


@register_algorithm
class CEM:
    name = "cem"
    summary = "Gradient-free search over a small policy's weights. For rewards that come only at the end."
    Config = CEMConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_reset_steps = True
    presets = load_presets(name)

    def __init__(self, config: CEMConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._population = Population(config, context)
        self.networks = self._population.network
        self._std: Array = np.full_like(self._population.mean, config.sigma_init)
        self._rng = context.generator("candidates")
        self.state = TrainingState(networks=self.networks, rng=self._rng, std=self._std)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, population = self._config, self._population
        noise = self._rng.standard_normal((config.pop_size, len(self._std)))
        candidates = population.mean + self._std * noise
        fitness = population.fitness(sampler, candidates)
        extra_std = self._context.scheduled("extra_std", sampler.steps_taken)
        population.mean, self._std[:] = fit_elite(candidates, fitness, config.elite_fraction, extra_std)
        return fitness_metrics(fitness) | {"sigma": float(self._std.mean())}

    def policy(self) -> Policy:
        return self._population.policy()
