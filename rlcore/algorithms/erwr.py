"""Episodic reward-weighted regression (Peters and Schaal 2007; Kober and Peters 2009).

Play whole episodes, then fit the policy to its own actions, each weighted by the return that followed
it. This is expectation-maximisation, so there is no critic and no policy gradient.

Departures: a network fitted with Adam, where the papers solve for a linear policy. Weights are
exponentials of standardised returns, so that rewards may have any sign and scale.
"""

from collections.abc import Sequence

import numpy as np

from rlcore.algorithms.common.config import EpisodicConfig, Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.weighted_fit import WeightedFit, WeightedFitConfig
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.data.returns import discounted_cumsum
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces

# In deviations. One lucky step must not outweigh all the others.
FURTHEST = 3.0


class ERWRConfig(WeightedFitConfig, EpisodicConfig):
    gamma: Real = hyperparameter(0.99, "Discount per step on future rewards.", ge=0, le=1, basic=True)
    n_episodes: Count = hyperparameter(20, "Episodes before each fit.", ge=1, le=10**5, basic=True)
    temperature: Real = hyperparameter(
        1.0, "Lower favours the best returns more.", ge=0.01, le=100, basic=True
    )


def return_weights(rewards: Sequence[Array], gamma: float, temperature: float) -> Array:
    """For each step of each episode in turn."""
    returns = np.concatenate([discounted_cumsum(own, np.full(len(own), gamma)) for own in rewards])
    deviations = ((returns - returns.mean()) / (returns.std() + 1e-8)).clip(max=FURTHEST)
    return np.asarray(np.exp((deviations - deviations.max()) / temperature))


@register_algorithm
class ERWR:
    name = "erwr"
    summary = "Imitates its own best episodes, with no critic. For short episodes, and as a baseline."
    Config = ERWRConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(200_000, {"n_envs": 10})}

    def __init__(self, config: ERWRConfig, context: Context) -> None:
        self._config, self._fit = config, WeightedFit(config, context)
        self.networks = self._fit.actor

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        played = sampler.trajectories(self.networks.exploring(self._fit.rng), config.n_episodes)
        observations, actions, rewards = zip(*played, strict=True)
        observation = sampler.normalizer.observations(np.concatenate(observations))
        weight = return_weights(rewards, config.gamma, config.temperature)
        return self._fit(sampler, observation, np.concatenate(actions), weight)

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._fit.state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._fit.state.load_state_dict(state)
