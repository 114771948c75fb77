"""A batched environment of one as a plain environment, for inspecting it and for recording datasets."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from rlcore.envs.batched import traits
from rlcore.envs.batched.tensors import to_numpy


class OneOfBatch(gym.Env[Any, Any]):
    def __init__(self, batched: traits.Batched) -> None:
        self.batch_of_one = batched
        self.observation_space = batched.single_observation_space
        self.action_space = batched.single_action_space
        self.metadata = {key: value for key, value in batched.metadata.items() if key.startswith("render")}
        self._resets_at_once = traits.autoreset_mode(batched) == AutoresetMode.SAME_STEP
        base = batched.unwrapped
        for name in ("compute_reward", "compute_terminated"):
            if isinstance(base, SyncVectorEnv) and base.envs[0].has_wrapper_attr(name):
                setattr(self, name, base.envs[0].get_wrapper_attr(name))
            elif hasattr(base, name):
                setattr(self, name, getattr(base, name))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.batch_of_one.reset(seed=seed, options=options)
        return self._only(observation), _only_info(info)

    def step(self, action: Any) -> Any:
        empty: Any = create_empty_array(self.action_space, 1)
        actions = concatenate(self.action_space, [action], empty)
        observation, *outcome, info = self.batch_of_one.step(actions)
        reward, terminated, truncated = (np.asarray(part).item() for part in outcome)
        if self._resets_at_once and (terminated or truncated):
            observation = info.get("final_obs", info.get("final_observation", observation))
            info = info.get("final_info", info)
        return self._only(observation), reward, bool(terminated), bool(truncated), _only_info(info)

    def _only(self, observation: Any) -> Any:
        if isinstance(observation, np.ndarray) and observation.dtype.hasobject:
            return to_numpy(observation[0])
        return _first(observation)

    def render(self) -> Any:
        frames: Any = self.batch_of_one.render()
        return to_numpy(frames[0])

    def close(self) -> None:
        self.batch_of_one.close()


def _first(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _first(part) for key, part in batch.items()}
    return tuple(map(_first, batch)) if isinstance(batch, tuple) else np.asarray(batch)[0]


def _only_info(info: Mapping[str, Any]) -> dict[str, Any]:
    """Without the `_key` flags, and without what they mark as absent."""
    return {
        key: _only_info(value) if isinstance(value, Mapping) else value[0] if _is_one(value) else value
        for key, value in info.items()
        if not (str(key).startswith("_") and key[1:] in info) and np.all(info.get(f"_{key}", True))
    }


def _is_one(value: Any) -> bool:
    return len(value) == 1 if isinstance(value, list | tuple) else getattr(value, "shape", ())[:1] == (1,)
