"""Stands in for a simulator that cannot run here, so that a run can learn from its dataset all the same."""

from typing import Any, NoReturn

import gymnasium as gym

from rlcore.core.errors import RLCoreError
from rlcore.envs.space_json import from_json

DATASET_ONLY_ENV = "rldeck/Recorded-v0"
CANNOT_STEP = f"{DATASET_ONLY_ENV} has only a dataset's spaces, so it cannot be stepped."


class Recorded(gym.Env[Any, Any]):
    def __init__(self, observation_space: Any = None, action_space: Any = None) -> None:
        # Until a dataset is named, spaces that every offline algorithm takes.
        self.observation_space, self.action_space = (
            from_json(given) if given else gym.spaces.Box(-1, 1)
            for given in (observation_space, action_space)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> NoReturn:
        raise RLCoreError(CANNOT_STEP)


def register() -> None:
    gym.register(DATASET_ONLY_ENV, f"{__name__}:Recorded")
