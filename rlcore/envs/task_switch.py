"""Task families: environments with `training_tasks`, `held_out_tasks` and a `set_task` method."""

from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.spaces import Dict, Discrete

from rlcore.core.randomness import generator

MEMBERS = ("training_tasks", "held_out_tasks", "set_task")
HOW_TO_MAKE_ONE = "an environment with training_tasks, held_out_tasks and set_task"


class TaskCounts(NamedTuple):
    training: int = 0
    held_out: int = 0


def is_task_family(env: gym.Env[Any, Any]) -> bool:
    return all(map(env.has_wrapper_attr, MEMBERS))


class TaskSwitch(gym.Wrapper[Any, Any, Any, Any]):
    """Sets a task before each reset: the pinned one, or else a training task that the seed picks."""

    def __init__(self, env: gym.Env[Any, Any], observed: bool) -> None:
        super().__init__(env)
        self._training, self._held_out, self._set_task = map(env.get_wrapper_attr, MEMBERS)
        self.counts = TaskCounts(len(self._training), len(self._held_out))
        if not self.counts.training:
            raise ValueError("training_tasks is empty.")
        self._observed = observed
        if observed:
            self.observation_space = Dict(
                observation=env.observation_space, task=Discrete(self.counts.training)
            )
        self.pinned: tuple[int, bool] | None = None
        """A task's index, and whether it is among the held-out ones."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._index, held_out = self.pinned or (self._draw(seed), False)
        self._set_task((self._held_out if held_out else self._training)[self._index])
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def _draw(self, seed: int | None) -> int:
        # A stream of its own, or the task would show in the episode's first random numbers.
        rng = self.np_random if seed is None else generator(seed, "task")
        return int(rng.integers(self.counts.training))

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observe(observation), reward, terminated, truncated, info

    def _observe(self, observation: Any) -> Any:
        return {"observation": observation, "task": self._index} if self._observed else observation
