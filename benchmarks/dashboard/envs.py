"""An environment that prints the time of its first step."""

import time
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class TimestampedCartPole(CartPoleEnv):
    stepped = False

    def step(self, action: Any) -> Any:
        if not TimestampedCartPole.stepped:
            TimestampedCartPole.stepped = True
            print(f"First step at {time.time()}", flush=True)
        return super().step(action)  # type: ignore[no-untyped-call]


gym.register("TimestampedCartPole-v0", f"{__name__}:TimestampedCartPole", max_episode_steps=500)
