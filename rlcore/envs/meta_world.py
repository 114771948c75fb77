"""Meta-World's benchmarks (Yu et al. 2019, arXiv:1910.10897) as task families that follow a seed."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import gymnasium as gym
import metaworld
import numpy as np
from gymnasium.spaces import Box
from metaworld import env_dict

from rlcore.core.protocols import Array

GOALS = 50
EPISODE_STEPS = 500
OBSERVATION_SIZE = 39


class SeededReset(gym.Wrapper[Any, Any, Any, Any]):
    """Meta-World ignores the seed of a reset, so all of a run's environments would draw the same goals."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        return self.env.reset(seed=seed, options=options)


@cache
def _goals(name: str, seed: int, hidden: bool) -> list[Any]:
    """For one kind of task at a time, since drawing them takes a second or two."""
    return list((metaworld.ML1 if hidden else metaworld.MT1)(name, seed=seed).train_tasks)


class _Family(gym.Env[Array, Array]):
    """A task is the name of a Meta-World environment, and the goals that an episode draws its own from."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}
    hides_goals: bool

    def __init__(self, first: str, goals: int, seed: int, render_mode: str | None, **arguments: Any) -> None:
        if not 1 <= goals <= GOALS:
            raise ValueError(f"goals must be from 1 to {GOALS}.")
        self.render_mode, self._goal_seed = render_mode, seed
        self.observation_space = Box(-np.inf, np.inf, (OBSERVATION_SIZE,), np.float64)
        self.action_space = Box(-1, 1, (4,))
        self._env_named = cache(partial(_make, render_mode=render_mode, **arguments))
        self.set_task((first, (0,)))

    def set_task(self, task: tuple[str, tuple[int, ...]]) -> None:
        self._task = task

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        name, goals = self._task
        self._env = self._env_named(name)
        self._env.set_task(_goals(name, self._goal_seed, self.hides_goals)[self.np_random.choice(goals)])
        observation, info = self._env.reset()
        return observation, info

    def step(self, action: Array) -> Any:
        return self._env.step(action)

    def render(self) -> Any:
        return self._env.render()


def _make(name: str, **arguments: Any) -> Any:
    return env_dict.ALL_V3_ENVIRONMENTS[name](**arguments)


class MultiTask(_Family):
    """Each kind of task is one task. Its goal is observed, and changes with every episode."""

    hides_goals = False

    def __init__(
        self,
        benchmark: str,
        goals: int = GOALS,
        seed: int = 0,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        names = list(getattr(env_dict, f"{benchmark}_V3"))
        super().__init__(names[0], goals, seed, render_mode, **arguments)
        self.training_tasks = [(name, tuple(range(goals))) for name in names]
        self.held_out_tasks: list[tuple[str, tuple[int, ...]]] = []


class MetaLearning(_Family):
    """Each goal of each kind is one task, and is hidden. The held-out tasks are of other kinds."""

    hides_goals = True

    def __init__(
        self,
        benchmark: str,
        goals: int = GOALS,
        seed: int = 0,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        split = getattr(env_dict, f"{benchmark}_V3")
        super().__init__(next(iter(split["train"])), goals, seed, render_mode, **arguments)
        self.training_tasks, self.held_out_tasks = (
            [(name, (goal,)) for name in split[part] for goal in range(goals)] for part in ("train", "test")
        )


def register() -> None:
    """Meta-World itself offers these only as vector environments."""
    for family, benchmarks in (
        (MultiTask, ("MT10", "MT25", "MT50")),
        (MetaLearning, ("ML10", "ML25", "ML45")),
    ):
        for name in benchmarks:
            spec = gym.registry.get(env_id := f"Meta-World/{name}") or gym.envs.registration.EnvSpec(env_id)
            gym.registry[env_id] = replace(
                spec, entry_point=partial(family, name), max_episode_steps=EPISODE_STEPS
            )
