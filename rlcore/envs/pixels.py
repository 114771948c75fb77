"""Control from pixels: an environment's rendered picture in the place of its observation."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from PIL import Image

from rlcore.core.protocols import Array


class FromPixels(gym.Wrapper[Any, Any, Any, Any]):
    """Each action is repeated, with its rewards summed. The defaults are DrQ-v2's."""

    def __init__(self, env: gym.Env[Any, Any], size: int = 84, action_repeat: int = 2) -> None:
        super().__init__(env)
        if env.render_mode != "rgb_array":
            raise ValueError("FromPixels needs env_args: {render_mode: rgb_array}.")
        if action_repeat < 1:
            raise ValueError("action_repeat must be at least 1.")
        self._size, self._action_repeat = size, action_repeat
        self.observation_space = Box(0, 255, (size, size, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        return self._picture(), info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._action_repeat):
            _, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return self._picture(), total, terminated, truncated, info

    def _picture(self) -> Array:
        picture = Image.fromarray(np.asarray(self.env.render()))
        return np.array(picture.resize((self._size, self._size), Image.Resampling.BOX))
