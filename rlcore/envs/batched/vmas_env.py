"""VMAS as a `VectorEnv`, with one policy for the whole team and the mean of its agents' rewards."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


def simulator_in(made: Any) -> Any:
    """VMAS's `Environment`, bare or beneath one of its own wrappers. None for anything else."""
    module = sys.modules.get("vmas.simulator.environment.environment")
    found = getattr(made, "_env", made)
    return found if module and isinstance(found, module.Environment) else None


class Vmas(VectorEnv[Any, Any, Any]):
    metadata = {"autoreset_mode": AutoresetMode.DISABLED, "render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, simulator: Any) -> None:
        simulator.terminated_truncated, simulator.dict_spaces = True, False
        self.simulator, self.num_envs = simulator, simulator.num_envs
        self.max_episode_steps = simulator.max_steps
        self.single_observation_space = spaces.Tuple(
            map(_gymnasium_space, _parts(simulator.observation_space))
        )
        self.single_action_space = spaces.Tuple(map(_gymnasium_space, _parts(simulator.action_space)))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._random_state = copy.deepcopy(simulator.vmas_random_state)

    @contextmanager
    def _own_random_state(self) -> Iterator[None]:
        """VMAS keeps one for all its instances, so an evaluation would change what training draws."""
        self.simulator.vmas_random_state[:] = self._random_state
        yield
        self._random_state = list(self.simulator.vmas_random_state)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        with self._own_random_state():
            rows = options["reset_mask"].nonzero().flatten().tolist() if options else range(self.num_envs)
            if len(rows) == self.num_envs:
                return tuple(self.simulator.reset(seed=seed)), {}
            for row in rows:
                self.simulator.reset_at(row, return_observations=False)
            return tuple(self.simulator.get_from_scenario(True, False, False, False)[0]), {}

    def step(self, actions: Any) -> Any:
        with self._own_random_state():
            observations, rewards, terminated, truncated, infos = self.simulator.step(list(actions))
        info = {agent.name: one for agent, one in zip(self.simulator.agents, infos, strict=True)}
        return tuple(observations), sum(rewards) / len(rewards), terminated, truncated, info

    def render(self) -> Any:
        return [self.simulator.render(mode="rgb_array")]


def _parts(space: Any) -> Any:
    return space.spaces.values() if isinstance(space.spaces, dict) else space.spaces


def _gymnasium_space(space: Any) -> Space[Any]:
    """VMAS has the old Gym's."""
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, dtype=np.float32)
        case "Discrete":
            return spaces.Discrete(space.n)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
    return spaces.Dict({key: _gymnasium_space(part) for key, part in space.spaces.items()})
