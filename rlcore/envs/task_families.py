"""Small task families. In each, only rewards tell which task it is."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from rlcore.core.protocols import Array

POINT_NAVIGATION, BANDITS = "rldeck/PointNavigation-v0", "rldeck/Bandits-v0"


def _on_a_circle(count: int, phase: float) -> list[tuple[float, float]]:
    angles = [2 * math.pi * (index + phase) / count for index in range(count)]
    return [(math.cos(angle), math.sin(angle)) for angle in angles]


class PointNavigation(gym.Env[Array, Array]):
    """Walk from the centre of a circle to an unseen goal on it. Each step costs the distance that is left.

    After Finn et al. 2017. Goals are evenly spread, so that without knowing one it is best to stand still.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    STRIDE, NEAR, WALL, JITTER, PIXELS = 0.2, 0.2, 2.0, 0.05, 240
    training_tasks = _on_a_circle(16, phase=0)
    # Each halfway between two of those.
    held_out_tasks = _on_a_circle(8, phase=0.25)

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space, self.action_space = Box(-self.WALL, self.WALL, (2,)), Box(-1, 1, (2,))
        self._goal = self.training_tasks[0]

    def set_task(self, task: tuple[float, float]) -> None:
        self._goal = task

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._place: list[float] = self.np_random.uniform(-self.JITTER, self.JITTER, 2).tolist()
        return np.array(self._place, np.float32), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._place = [
            min(max(place + self.STRIDE * move, -self.WALL), self.WALL)
            for place, move in zip(self._place, action.tolist(), strict=True)
        ]
        distance = math.dist(self._place, self._goal)
        return (
            np.array(self._place, np.float32),
            -distance,
            False,
            False,
            {"is_success": distance < self.NEAR},
        )

    def render(self) -> Any:
        line = np.linspace(-self.WALL, self.WALL, self.PIXELS)
        picture = np.full((self.PIXELS, self.PIXELS, 3), 255, np.uint8)
        for (x, y), radius, colour in (
            (self._goal, self.NEAR, (230, 159, 0)),
            (self._place, 0.07, (0, 114, 178)),
        ):
            picture[np.hypot(line[None] - x, line[::-1, None] - y) < radius] = colour
        return picture


class Bandits(gym.Env[Array, Any]):
    """An episode is one pull of one of several arms, each of which pays 1 with a chance of its own.

    After Duan et al. 2016. Each draw of chances comes in all its rotations, so no arm is better beforehand.
    """

    TRAINING_DRAWS, HELD_OUT_DRAWS = 40, 8

    def __init__(self, n_arms: int = 5) -> None:
        if not 2 <= n_arms <= 100:
            raise ValueError("n_arms must be from 2 to 100.")
        self.observation_space, self.action_space = Box(0, 1, (1,)), Discrete(n_arms)
        draws = np.random.default_rng(0).random((self.TRAINING_DRAWS + self.HELD_OUT_DRAWS, n_arms))
        tasks = [np.roll(chances, shift).tolist() for chances in draws for shift in range(n_arms)]
        self.training_tasks = tasks[: self.TRAINING_DRAWS * n_arms]
        self.held_out_tasks = tasks[self.TRAINING_DRAWS * n_arms :]
        self._chances: list[float] = tasks[0]

    def set_task(self, task: list[float]) -> None:
        self._chances = task

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        chance = self._chances[action]
        reward = float(self.np_random.random() < chance)
        return np.ones(1, np.float32), reward, True, False, {"is_success": chance == max(self._chances)}


def register() -> None:
    gym.register(POINT_NAVIGATION, f"{__name__}:PointNavigation", max_episode_steps=20)
    gym.register(BANDITS, f"{__name__}:Bandits")
    for name in ("HalfCheetahDirection", "HalfCheetahVelocity"):
        gym.register(f"rldeck/{name}-v0", f"rlcore.envs.mujoco_tasks:{name}", max_episode_steps=200)
