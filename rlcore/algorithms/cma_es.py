"""The covariance matrix adaptation evolution strategy, as in Hansen's tutorial (arXiv:1604.00772).

Draw policies from a full Gaussian over the weights. Move its mean to a weighted average of the better
half, stretch its covariance along good steps and shrink it along bad ones, and lengthen its steps while
they keep pointing the same way. The equation numbers are the tutorial's.

Departure: it never restarts. It stops at the budget.
"""

import math
from collections.abc import Iterator

import numpy as np

from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.evolution import Population, PopulationConfig, score_figures
from rlcore.algorithms.registry import register_algorithm
from rlcore.core import heartbeat
from rlcore.core.errors import Problem
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces

# The covariance then takes 32 MB, and seconds to decompose in each generation.
MOST_WEIGHTS = 2000
SIGMA_RANGE = (1e-12, 1e6)


class CMAESConfig(PopulationConfig):
    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if (size := self.weights_on(env)) > MOST_WEIGHTS:
            yield Problem(
                "net_arch",
                f"The policy has {size:,} weights on {env.id}. CMA-ES keeps a covariance for each pair, "
                f"so it takes at most {MOST_WEIGHTS:,}. Use narrower layers, [] for a linear policy, or cem.",
            )


class Search:
    """The Gaussian, apart from its mean."""

    def __init__(self, size: int, pop_size: int, sigma: float) -> None:
        self.sigma, self.generation = sigma, 0
        self.covariance: Array = np.eye(size)
        self.sigma_path: Array = np.zeros(size)
        self.covariance_path: Array = np.zeros(size)

        raw = math.log((pop_size + 1) / 2) - np.log(np.arange(1, pop_size + 1))
        good, bad = raw[: pop_size // 2], raw[pop_size // 2 :]
        mass, bad_mass = (own.sum() ** 2 / np.square(own).sum() for own in (good, bad))
        self._mass = mass
        # 55 to 58.
        self._sigma_rate = (mass + 2) / (size + mass + 5)
        self._damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (size + 1)) - 1) + self._sigma_rate
        self._path_rate = (4 + mass / size) / (size + 4 + 2 * mass / size)
        one = self._rank_one = 2 / ((size + 1.3) ** 2 + mass)
        many = self._rank_many = min(1 - one, 2 * (mass - 2 + 1 / mass) / ((size + 2) ** 2 + mass))
        # 50 to 53.
        bad_total = min(1 + one / many, 1 + 2 * bad_mass / (mass + 2), (1 - one - many) / (size * many))
        self._weights = np.concatenate([good / good.sum(), bad_total * bad / -bad.sum()])

    def draw(self, white: Array) -> Array:
        """Steps from the mean, before `sigma` scales them."""
        with heartbeat.long_operation():
            variances, axes = np.linalg.eigh(self.covariance)
        return np.asarray((white @ axes) * np.sqrt(variances.clip(min=0)) @ axes.T)

    def learn(self, white: Array, steps: Array) -> Array:
        """Takes the draws with the best first, and gives the mean's move."""
        size, weights, positive = white.shape[1], self._weights, self._weights.clip(min=0)
        step, move = positive @ steps, self.sigma * (positive @ steps)
        self.generation += 1

        # 43 and 44. `draw` uses the symmetric root, so undoing the covariance gives `white` back.
        rate, usual = self._sigma_rate, math.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))
        self.sigma_path = (1 - rate) * self.sigma_path + math.sqrt(rate * (2 - rate) * self._mass) * (
            positive @ white
        )
        length = math.sqrt(np.square(self.sigma_path).sum())
        self.sigma = float(
            np.clip(self.sigma * math.exp(rate / self._damping * (length / usual - 1)), *SIGMA_RANGE)
        )
        stalled = (
            length / math.sqrt(1 - (1 - rate) ** (2 * self.generation)) >= (1.4 + 2 / (size + 1)) * usual
        )

        # 45 to 47.
        rate, one, many = self._path_rate, self._rank_one, self._rank_many
        push = 0.0 if stalled else math.sqrt(rate * (2 - rate) * self._mass)
        self.covariance_path = (1 - rate) * self.covariance_path + push * step
        bounded = np.where(weights < 0, weights * size / np.square(white).sum(axis=1), weights)
        self.covariance = (
            (1 + one * stalled * rate * (2 - rate) - one - many * weights.sum()) * self.covariance
            + one * np.outer(self.covariance_path, self.covariance_path)
            + many * (steps.T * bounded) @ steps
        )
        return np.asarray(move)

    def state_dict(self) -> State:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def load_state_dict(self, state: State) -> None:
        for name in self.state_dict():
            setattr(self, name, state[name])


@register_algorithm
class CMAES:
    name = "cma-es"
    summary = "The strongest search with no gradients, for policies of up to 2,000 weights."
    Config = CMAESConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(200_000, {"net_arch": []})}

    def __init__(self, config: CMAESConfig, context: Context) -> None:
        self._config, self._population = config, Population(config, context)
        self.networks = self._population.network
        self._search = Search(len(self._population.mean), config.pop_size, config.sigma_init)
        self._rng = context.generator("candidates")
        self._state = TrainingState(networks=self.networks, search=self._search, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        search, mean = self._search, self._population.mean
        white = self._rng.standard_normal((self._config.pop_size, len(mean)))
        steps = search.draw(white)
        scores = self._population.scores(sampler, mean + search.sigma * steps)
        order = np.argsort(-scores, kind="stable")
        self._population.mean = mean + search.learn(white[order], steps[order])
        return score_figures(scores) | {"sigma": search.sigma}

    def policy(self) -> Policy:
        return self._population.policy()

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
