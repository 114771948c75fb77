"""The HalfCheetah task families of Finn et al. 2017, on Gymnasium's v5."""

from typing import Any

import numpy as np
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv


class HalfCheetahDirection(HalfCheetahEnv):
    """Run forwards or backwards. There are no other ways, so as in the paper both are also held out."""

    training_tasks = held_out_tasks = (1.0, -1.0)
    _direction = 1.0

    def set_task(self, task: float) -> None:
        self._direction = task

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = super().step(action)  # type: ignore[no-untyped-call]
        reward = self._direction * info["x_velocity"] + info["reward_ctrl"]
        return observation, reward, terminated, truncated, info


class HalfCheetahVelocity(HalfCheetahEnv):
    """Run at a speed between 0 and 2."""

    training_tasks = np.linspace(0, 2, 41).tolist()
    held_out_tasks = np.linspace(0.125, 1.925, 10).tolist()
    _speed = 0.0

    def set_task(self, task: float) -> None:
        self._speed = task

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = super().step(action)  # type: ignore[no-untyped-call]
        reward = info["reward_ctrl"] - abs(info["x_velocity"] - self._speed)
        return observation, reward, terminated, truncated, info
