"""The cross-entropy method, with the added noise of Szita and Lőrincz 2006.

Draw policies from a Gaussian over the weights, play each, and refit the Gaussian to the best few. Each
weight has its own deviation. The added noise keeps them from shrinking before the mean has arrived.
"""

import numpy as np

from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.evolution import Population, PopulationConfig, score_figures
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces


class CEMConfig(PopulationConfig):
    elite_fraction: Real = hyperparameter(
        0.2, "Share of a generation that the next is fitted to.", gt=0, le=1
    )
    extra_std: Coefficient = hyperparameter(
        "lin_0.3_to_0.02", "Deviation of the noise that is added to each fit."
    )


def refit(candidates: Array, scores: Array, elite_fraction: float, extra_std: float) -> tuple[Array, Array]:
    """The next mean and deviations."""
    elite = candidates[np.argsort(-scores, kind="stable")[: max(round(elite_fraction * len(scores)), 1)]]
    return elite.mean(axis=0), np.sqrt(elite.var(axis=0) + extra_std**2)


@register_algorithm
class CEM:
    name = "cem"
    summary = "Searches a small policy's weights with no gradients. For rewards that come only at the end."
    Config = CEMConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(200_000, {"net_arch": []})}

    def __init__(self, config: CEMConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._population = Population(config, context)
        self.networks = self._population.network
        self._std: Array = np.full_like(self._population.mean, config.sigma_init)
        self._rng = context.generator("candidates")
        self._state = TrainingState(networks=self.networks, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, population = self._config, self._population
        candidates = population.mean + self._std * self._rng.standard_normal(
            (config.pop_size, len(self._std))
        )
        scores = population.scores(sampler, candidates)
        extra_std = self._context.scheduled("extra_std", sampler.steps_taken)
        population.mean, self._std = refit(candidates, scores, config.elite_fraction, extra_std)
        return score_figures(scores) | {"sigma": float(self._std.mean())}

    def policy(self) -> Policy:
        return self._population.policy()

    def state_dict(self) -> State:
        return self._state.state_dict() | {"std": self._std}

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
        self._std = state["std"]
