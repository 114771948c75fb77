"""Action masks: which of the actions of a Discrete or MultiDiscrete space are legal at a step."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, Discrete, MultiDiscrete

from rlcore.core.errors import StepError
from rlcore.core.fields import short_repr
from rlcore.core.protocols import Array
from rlcore.envs.spaces import ActionCodec, format_space

KEY = "action_mask"
METHOD = "action_masks"


def mask_size(action_space: Space[Any]) -> int:
    """0 for a space that no mask is defined for."""
    return sum(ActionCodec(action_space).choices) if isinstance(action_space, Discrete | MultiDiscrete) else 0


class MaskInInfo(gym.Wrapper[Any, Any, Any, Any]):
    """Puts a mask from an `action_masks()` method, or from a Dict observation, in `info["action_mask"]`."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        space = env.observation_space
        self._has_method = env.has_wrapper_attr(METHOD) and callable(env.get_wrapper_attr(METHOD))
        self._in_observation = isinstance(space, Dict) and KEY in space.spaces

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._with_mask(observation, info)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # A game that is over may be in no state to list its moves.
        return (
            *(observation, reward, terminated, truncated),
            info if terminated else self._with_mask(observation, info),
        )

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        if self._has_method:
            return {**(info or {}), KEY: self.env.get_wrapper_attr(METHOD)()}
        return {**(info or {}), KEY: observation[KEY]} if self._in_observation else info


class MaskReader:
    def __init__(self, action_space: Space[Any]) -> None:
        self._space, choices = action_space, ActionCodec(action_space).choices
        self.size = sum(choices)
        self._starts = np.cumsum(choices) - choices

    def flat(self, given: Any) -> Array:
        """One flag for each action. For a MultiDiscrete space, its dimensions' masks follow each other."""
        if given is None:
            raise StepError("no action mask, though it gave one at its first reset")
        is_nested = isinstance(given, tuple | list) and len(given) and np.ndim(given[0])
        mask = np.concatenate([np.ravel(part) for part in given]) if is_nested else np.ravel(given)
        if mask.size != self.size or mask.dtype.kind not in "biuf" or np.count_nonzero(mask != (mask != 0)):
            raise self._error(given, f"but {self.size} flags are needed, each 0 or 1")
        return mask

    def legal(self, given: Any, episode_is_over: bool = False) -> Array:
        """As `flat`, with something legal in every dimension. An episode's end needs no mask."""
        mask = np.zeros(self.size) if episode_is_over and given is None else self.flat(given)
        if np.count_nonzero(np.logical_or.reduceat(mask, self._starts)) == len(self._starts):
            return mask
        if episode_is_over:
            return np.ones(self.size)
        raise self._error(given, "which leaves no legal action")

    def _error(self, given: Any, fault: str) -> StepError:
        return StepError(
            f"the action mask {short_repr(given)}, {fault}. The action space is {format_space(self._space)}"
        )
