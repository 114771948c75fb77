"""An algorithm as a plugin: RLDECK_PLUGINS=examples.hill_climbing rldeck up

It nudges a linear policy both ways along a random direction, and keeps the better side.
"""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete

import rlcore


class HillClimbingConfig(rlcore.AlgorithmConfig):
    noise: float = rlcore.setting(0.5, "The size of a nudge.", gt=0, le=100, basic=True)
    episodes: int = rlcore.setting(2, "Episodes that judge each side.", ge=1, le=1000)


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
        self._state = rlcore.Parts(networks=self.networks, rng=self._rng)

    def iterate(self, sampler: rlcore.Sampler) -> dict[str, float]:
        nudge = self._rng.normal(0, self._config.noise, self._weights.shape)
        sides = [self._weights + nudge, self._weights - nudge]
        played = [sampler.episodes(Linear(side), self._config.episodes) for side in sides]
        scores = [np.mean([episode.total_reward for episode in episodes]) for episodes in played]
        self._weights[:] = sides[np.argmax(scores)]
        return {"best_side": float(max(scores))}

    def policy(self) -> rlcore.Policy:
        return Linear(self._weights)

    def state_dict(self) -> dict[str, Any]:
        return self._state.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._state.load_state_dict(state)
