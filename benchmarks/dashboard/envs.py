"""An environment that says when it was first stepped."""

import time
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class Stamped(CartPoleEnv):
    stepped = False

    def step(self, action: Any) -> Any:
        if not Stamped.stepped:
            Stamped.stepped = True
            print(f"First step at {time.time()}", flush=True)
        return super().step(action)  # type: ignore[no-untyped-call]


gym.register("Stamped-v0", f"{__name__}:Stamped", max_episode_steps=500)
