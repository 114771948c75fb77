"""An environment that resets itself, and that can be saved and restored in the middle of an episode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, flatdim
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rlcore.core import heartbeat
from rlcore.core.errors import RLCoreError
from rlcore.core.protocols import Array, State
from rlcore.envs import catalog
from rlcore.envs.spaces import ActionCodec, flatten_observation
from rlcore.envs.task_switch import TaskSwitch


class EpisodeEnd(NamedTuple):
    final_observation: Array
    terminated: bool
    truncated: bool
    total_reward: float
    length: int
    success: bool | None


class ResumableEnv:
    def __init__(
        self, make: Callable[[], catalog.Env], seeds: np.random.Generator, max_length: int | None
    ) -> None:
        self._env = make()
        self._observation_space = self._env.observation_space
        self.observation: Array = np.zeros(flatdim(self._observation_space), np.float32)
        """The current flat observation. It is written in place, so it may be a row of a larger array."""
        self._codec = ActionCodec(self._env.action_space)
        self._seeds = seeds
        self._max_length = max_length
        self._task_switch = self._env if isinstance(self._env, TaskSwitch) else None
        self.layers = [
            layer
            for layer in catalog.layers(self._env)
            if type(layer) not in (OrderEnforcing, PassiveEnvChecker)
        ]
        self._has_state_dict = all(
            type(layer) is TimeLimit or hasattr(layer, "state_dict") for layer in self.layers
        )

    def reset(self, seed: int | None = None) -> None:
        # Every episode has a seed of its own, so that replaying its actions needs none of those before it.
        self._seed = int(self._seeds.integers(2**31)) if seed is None else seed
        self._actions = bytearray()
        self._return, self._length = 0.0, 0
        observation = self._env.reset(seed=self._seed)[0]
        flat = flatten_observation(self._observation_space, observation)
        if flat.shape != self.observation.shape:
            raise RLCoreError(
                f"The environment gave an observation of size {flat.size}, but its space has size "
                f"{self.observation.size}."
            )
        self.observation[...] = flat
        self._already_flat = type(self._observation_space) is Box and np.shape(observation) == flat.shape

    def set_task(self, index: int, held_out: bool) -> None:
        """Resets into that task, and stays with it."""
        if not self._task_switch:
            raise RLCoreError("set_tasks needs a task family, and this environment is none.")
        self._task_switch.pinned = index, held_out
        self.reset()

    def step(self, action: Array) -> tuple[float, EpisodeEnd | None]:
        """Returns the reward. If the episode ended, the environment has been reset."""
        reward, terminated, truncated = self._step_env(action)
        if not (terminated or truncated):
            return reward, None
        success = self._task_switch.success if self._task_switch else None
        episode_end = EpisodeEnd(
            self.observation.copy(), bool(terminated), bool(truncated), self._return, self._length, success
        )
        self.reset()
        return reward, episode_end

    def _step_env(self, action: Array) -> tuple[float, bool, bool]:
        observation, raw_reward, terminated, truncated, _ = self._env.step(self._codec.decode(action))
        reward = float(raw_reward)
        if not self._has_state_dict:
            self._actions += action.tobytes()
        self.observation[...] = (
            observation if self._already_flat else flatten_observation(self._observation_space, observation)
        )
        self._return += reward
        self._length += 1
        return reward, terminated, truncated or self._length == self._max_length

    def state_dict(self) -> State:
        return {
            "seeds": self._seeds.bit_generator.state,
            "seed": self._seed,
            "task": self._task_switch and self._task_switch.pinned,
            "actions": np.frombuffer(bytes(self._actions), np.float32).reshape(-1, self._codec.size),
            "observation": self.observation.copy(),
            "return": self._return,
            "length": self._length,
            "layers": [_layer_state(layer) for layer in self.layers] if self._has_state_dict else None,
        }

    def restore(self, state: State) -> bool:
        """Returns whether it is back at the saved observation. If not, it has been reset."""
        if not (restored := self.try_restore(state)):
            self.reset()
        return restored

    def try_restore(self, state: State) -> bool:
        self._seeds.bit_generator.state = state["seeds"]
        if self._task_switch:
            self._task_switch.pinned = state.get("task")
        self.reset(state["seed"])
        return self._load(state) if state["layers"] is not None else self._replay_actions(state)

    def _load(self, state: State) -> bool:
        if not self._has_state_dict or len(state["layers"]) != len(self.layers):
            return False
        for layer, saved in zip(self.layers, state["layers"], strict=True):
            if type(layer) is TimeLimit:
                layer._elapsed_steps = saved
            else:
                layer.load_state_dict(saved)
        self.observation[...] = state["observation"]
        self._return, self._length = state["return"], state["length"]
        return True

    def _replay_actions(self, state: State) -> bool:
        for action in state["actions"]:
            heartbeat.beat()
            _, terminated, truncated = self._step_env(action)
            if terminated or truncated:
                return False
        return np.array_equal(self.observation, state["observation"], equal_nan=True) and np.array_equal(
            self._return, state["return"], equal_nan=True
        )

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()


def _layer_state(layer: Any) -> Any:
    return layer._elapsed_steps if type(layer) is TimeLimit else layer.state_dict()
