"""Environments with goals, by the convention of Gymnasium-Robotics."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, flatdim

from rlcore.core.errors import RLCoreError
from rlcore.core.protocols import Array

KEYS = ("achieved_goal", "desired_goal")


def has_goals(env: gym.Env[Any, Any]) -> bool:
    space = env.observation_space
    if not (isinstance(space, Dict) and space.keys() >= set(KEYS) and env.has_wrapper_attr("compute_reward")):
        return False
    achieved, desired = (space[key] for key in KEYS)
    return isinstance(achieved, Box | MultiBinary) and achieved.shape == desired.shape


class Goals:
    """Where the goals lie in a flat observation, and the rewards for relabelled ones."""

    def __init__(self, space: gym.Space[Any], make: Callable[[], gym.Env[Any, Any]]) -> None:
        assert isinstance(space, Dict)
        self._make, self._space = make, space["desired_goal"]
        ends = dict(zip(space, np.cumsum([flatdim(part) for part in space.values()]).tolist(), strict=True))
        self.achieved, self.desired = (slice(ends[key] - flatdim(space[key]), ends[key]) for key in KEYS)

    @cached_property
    def _env(self) -> gym.Env[Any, Any]:
        # Only once training asks, since a snapshot's policy must load without its environment.
        return self._make()

    def recompute(
        self, next_observation: Array, terminated: Array, info: Mapping[str, Array]
    ) -> tuple[Array, Array]:
        """Rewards and terminations. Without a `compute_terminated`, the given terminations stand."""
        achieved, desired = (
            next_observation[:, columns].reshape(-1, *self._space.shape or ()).astype(self._space.dtype)
            for columns in (self.achieved, self.desired)
        )
        infos: Array = np.full(len(next_observation), {})
        if info:
            infos[:] = [dict(zip(info, row, strict=True)) for row in zip(*info.values(), strict=True)]
        try:
            reward = np.asarray(self._env.get_wrapper_attr("compute_reward")(achieved, desired, infos))
        except KeyError as error:
            raise RLCoreError(
                f"compute_reward looked for {error}. If that is a key of info, list it in params.info_keys."
            ) from error
        if reward.size != len(next_observation):
            raise RLCoreError(
                f"compute_reward gave {reward.size} rewards for {len(next_observation)} goals. "
                "It must take a batch."
            )
        if self._env.has_wrapper_attr("compute_terminated"):
            # Row by row: unlike compute_reward, it commonly takes no batch.
            compute_terminated = self._env.get_wrapper_attr("compute_terminated")
            terminated = np.array(
                [compute_terminated(*row) for row in zip(achieved, desired, infos, strict=True)], bool
            )
        return reward.ravel(), terminated
