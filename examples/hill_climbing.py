"""An algorithm as a plugin: RLDECK_PLUGINS=examples.hill_climbing rldeck up

It perturbs a linear policy both ways along a random direction, and keeps the better side.
"""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete

import rlcore


class HillClimbingConfig(rlcore.AlgorithmConfig):
    noise: float = rlcore.hyperparameter(
        0.5, "Standard deviation of a perturbation.", gt=0, le=100, basic=True
    )
    episodes: int = rlcore.hyperparameter(2, "Episodes that evaluate each side.", ge=1, le=1000)


class Linear:
    def __init__(self, weights: Any) -> None:
        self._weights = weights

    def act(self, observation: Any, memory: Any) -> rlcore.Decision:
        return rlcore.Decision((observation @ self._weights.T).argmax(axis=1))


@rlcore.register_algorithm
class HillClimbing:
    name = "hill-climbing"
    summary = "Random search over a linear policy."
    Config = HillClimbingConfig
    spaces = rlcore.Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {"CartPole-v1": rlcore.Preset(50_000, {})}

    def __init__(self, config: HillClimbingConfig, context: rlcore.Context) -> None:
        self._config = config
        self.networks = torch.nn.Linear(context.observation_size, context.actions.choices[0], bias=False)
        self._weights = self.networks.weight.detach().numpy()
        self._rng = context.generator("nudges")
        self.state = rlcore.TrainingState(networks=self.networks, rng=self._rng)

    def iterate(self, sampler: rlcore.Sampler) -> dict[str, float]:
        perturbation = self._rng.normal(0, self._config.noise, self._weights.shape)
        sides = [self._weights + perturbation, self._weights - perturbation]
        results = [sampler.episodes(Linear(side), self._config.episodes) for side in sides]
        scores = [np.mean([episode.total_reward for episode in episodes]) for episodes in results]
        self._weights[:] = sides[np.argmax(scores)]
        return {"best_side": float(max(scores))}

    def policy(self) -> rlcore.Policy:
        return Linear(self._weights)
