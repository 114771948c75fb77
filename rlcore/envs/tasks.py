"""Small tasks that each need one feature, to try that feature on."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.wrappers import TransformObservation

from rlcore.core.protocols import Array


class BitFlipping(gym.Env[Any, Any]):
    """Flip one bit a step to match a random goal, in as many steps as there are bits.

    After Andrychowicz et al. 2017. Only the match pays, and it pays 1, so the return is the rate of success.
    """

    def __init__(self, n_bits: int = 15) -> None:
        if not 1 <= n_bits <= 1000:
            raise ValueError("n_bits must be from 1 to 1,000.")
        self._size = n_bits
        self.observation_space = Dict(achieved_goal=MultiBinary(n_bits), desired_goal=MultiBinary(n_bits))
        self.action_space = Discrete(n_bits)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._bits, self._goal = self.np_random.integers(2, size=(2, self._size), dtype=np.int8)
        if np.array_equal(self._bits, self._goal):
            self._bits[self.np_random.integers(self._size)] ^= 1
        self._time = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        self._bits[action] ^= 1
        self._time += 1
        matched = self.compute_terminated(self._bits, self._goal, {})
        return self._observe(), float(matched), matched, self._time == self._size and not matched, {}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return np.asarray((achieved_goal == desired_goal).all(axis=-1), np.float32)

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> bool:
        return achieved_goal.tobytes() == desired_goal.tobytes()

    def _observe(self) -> dict[str, Array]:
        return {"achieved_goal": self._bits.copy(), "desired_goal": self._goal.copy()}


class Arrows(gym.Env[Array, Any]):
    """Ten pictures, each of an arrow somewhere in noise. Naming its direction pays 1: guesses get 2.5."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}
    SIDE, PICTURES, NOISE = 36, 10, 96
    UP = np.array([[abs(column - 4) <= (row if row < 5 else 1) for column in range(9)] for row in range(9)])

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = Box(0, 255, (self.SIDE, self.SIDE, 1), np.uint8)
        self.action_space = Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        return self._draw(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward = float(action == self._direction)
        self._time += 1
        return self._draw(), reward, self._time == self.PICTURES, False, {}

    def _draw(self) -> Array:
        rng, size = self.np_random, len(self.UP)
        self._direction, (top, left) = int(rng.integers(4)), rng.integers(self.SIDE - size + 1, size=2)
        self._picture = rng.integers(self.NOISE, size=(self.SIDE, self.SIDE, 1), dtype=np.uint8)
        self._picture[top : top + size, left : left + size][np.rot90(self.UP, self._direction)] = 255
        return self._picture

    def render(self) -> Any:
        return self._picture.repeat(8, axis=0).repeat(8, axis=1).repeat(3, axis=2)


class Chase(gym.Env[Array, Any]):
    """Steer a red square onto a green one, seen only as pixels, on a ground of noise that each episode draws.

    Each of 20 steps pays up to 1, and nothing from 8 pixels away. The action is the velocity.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    SIDE, SQUARE, SPEED, REACH, STEPS, NOISE = 32, 4, 3, 8, 20, 96

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = Box(0, 255, (self.SIDE, self.SIDE, 3), np.uint8)
        self.action_space = Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._ground = self.np_random.integers(self.NOISE, size=(self.SIDE, self.SIDE, 3), dtype=np.uint8)
        self._place, self._goal = self.np_random.uniform(self.SQUARE, self.SIDE - 2 * self.SQUARE, (2, 2))
        self._time = 0
        return self._draw(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._place = np.clip(self._place + self.SPEED * action, 0, self.SIDE - self.SQUARE)
        self._time += 1
        reward = max(1 - float(np.linalg.norm(self._place - self._goal)) / self.REACH, 0.0)
        return self._draw(), reward, False, self._time == self.STEPS, {}

    def _draw(self) -> Array:
        picture = self._ground.copy()
        for channel, (top, left) in enumerate(np.rint([self._place, self._goal]).astype(int)):
            picture[top : top + self.SQUARE, left : left + self.SQUARE, channel] = 255
        return picture

    def render(self) -> Any:
        return self._draw()


class PointCircle(gym.Env[Array, Any]):
    """Run anticlockwise along a circle of radius 1, for 100 steps. A step with |x| over 0.6 costs 1.

    A point mass in the Circle task of Achiam et al. 2017. Standing still earns nothing, and costs nothing.
    """

    WALL, FORCE, DRAG, SECONDS, STEPS = 0.6, 0.3, 0.8, 0.1, 100

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (4,))
        self.action_space = Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._place, self._velocity, self._time = self.np_random.uniform(-0.1, 0.1, 2), np.zeros(2), 0
        return self._observe(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._velocity = self.DRAG * self._velocity + self.FORCE * action
        self._place = self._place + self.SECONDS * self._velocity
        self._time += 1
        (x, y), (along_x, along_y) = self._place.tolist(), self._velocity.tolist()
        reward = (x * along_y - y * along_x) / (1 + 10 * abs(math.hypot(x, y) - 1))
        return self._observe(), reward, False, self._time == self.STEPS, {"cost": float(abs(x) > self.WALL)}

    def _observe(self) -> Array:
        return np.concatenate([self._place, self._velocity], dtype=np.float32)


def cartpole_without_velocities(render_mode: str | None = None) -> gym.Env[Any, Any]:
    env = CartPoleEnv(render_mode=render_mode)
    assert isinstance(env.observation_space, Box)
    positions = Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return TransformObservation(env, lambda observation: observation[::2], positions)


def register() -> None:
    gym.register("rldeck/BitFlipping-v0", f"{__name__}:BitFlipping")
    gym.register("rldeck/Arrows-v0", f"{__name__}:Arrows")
    gym.register("rldeck/Chase-v0", f"{__name__}:Chase")
    gym.register("rldeck/PointCircle-v0", f"{__name__}:PointCircle")
    gym.register(
        "rldeck/CartPoleNoVel-v1", f"{__name__}:cartpole_without_velocities", 475, max_episode_steps=500
    )
