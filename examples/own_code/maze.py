"""An environment of one's own: find the way from a random cell to the corner."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

LAYOUT = (
    ".....",
    ".###.",
    "...#.",
    "##.#.",
    "....G",
)
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
PIXELS = 48
COLOURS = {".": (240, 240, 240), "#": (60, 60, 60), "G": (0, 158, 115), "agent": (0, 114, 178)}


class Maze(gym.Env[int, int]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, slip: float = 0.1, render_mode: str | None = None) -> None:
        self.observation_space: Any = gym.spaces.Discrete(len(LAYOUT) ** 2)
        self.action_space: Any = gym.spaces.Discrete(len(MOVES))
        self.render_mode, self._slip = render_mode, slip
        self._cells = {
            (row, column): sign for row, line in enumerate(LAYOUT) for column, sign in enumerate(line)
        }

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        # All chance comes from self.np_random, so an episode can be replayed from its seed.
        super().reset(seed=seed)
        free = [cell for cell, sign in self._cells.items() if sign == "."]
        self._at = free[self.np_random.integers(len(free))]
        return self._observation(), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        slipped = self.np_random.random() < self._slip
        down, right = MOVES[self.np_random.integers(len(MOVES)) if slipped else action]
        if self._cells.get(ahead := (self._at[0] + down, self._at[1] + right), "#") != "#":
            self._at = ahead
        arrived = self._cells[self._at] == "G"
        return self._observation(), 1.0 if arrived else -0.01, arrived, False, {}

    def render(self) -> Any:
        picture: NDArray[np.uint8] = np.array([[COLOURS[sign] for sign in line] for line in LAYOUT], np.uint8)
        picture[self._at] = COLOURS["agent"]
        return picture.repeat(PIXELS, axis=0).repeat(PIXELS, axis=1)

    def _observation(self) -> int:
        return self._at[0] * len(LAYOUT) + self._at[1]
