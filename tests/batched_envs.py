"""One environment with known transitions: plain, and batched in each way that Gymnasium allows."""

import itertools

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from tests.envs import SPACES, Match

LIMIT = 4


class Known(gym.Env):
    """Shows its episode's number, the time and the sum of its actions. A sum of 3 terminates it."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    observation_space, action_space = Box(0, np.inf, (3,)), Discrete(3)

    def __init__(self, render_mode=None):
        self.render_mode, self.state = render_mode, np.zeros(3, np.float32)

    def reset(self, *, seed=None, options=None):
        self.state = np.array([self.state[0] + 1, 0, 0], np.float32)
        return self.state, {"action_mask": mask_at(self.state)}

    def step(self, action):
        self.state = self.state + np.array([0, 1, action], np.float32)
        _, time, total = self.state.tolist()
        info = {"cost": time, "is_success": total >= 3, "action_mask": mask_at(self.state)}
        return self.state, 10 * time + float(action), total >= 3, time == LIMIT, info

    def render(self):
        return np.full((8, 8, 3), 50 * self.state[1], np.uint8)


def mask_at(state):
    """The largest action is illegal at odd times."""
    return np.stack(np.broadcast_arrays(1, 1, state[..., 1] % 2 == 0), axis=-1).astype(np.int8)


class Native(VectorEnv):
    """`Known` on arrays. What it gives for a step that only resets is rubbish, which must go unused."""

    single_observation_space, single_action_space = Known.observation_space, Known.action_space

    def __init__(self, num_envs, mode="NextStep", tensors=False, render_mode=None, omit=()):
        self.num_envs, self.tensors, self.omit = num_envs, tensors, omit
        self.metadata = Known.metadata | ({"autoreset_mode": AutoresetMode(mode)} if mode else {})
        self.observation_space = batch_space(Known.observation_space, num_envs)
        self.action_space = batch_space(Known.action_space, num_envs)
        self.mode, self.state, self.over = (
            mode or "NextStep",
            np.zeros((num_envs, 3)),
            np.zeros(num_envs, bool),
        )

    def given(self, value):
        if isinstance(value, dict):
            return {key: self.given(item) for key, item in value.items() if key not in self.omit}
        return torch.tensor(value) if self.tensors else value.copy()

    def restart(self, rows):
        self.state[rows] = self.state[rows] * [1, 0, 0] + [1, 0, 0]
        self.over[rows] = False

    def reset(self, *, seed=None, options=None):
        assert not options or self.mode == "Disabled"
        self.restart(np.array(options["reset_mask"].tolist()) if options else slice(None))
        return self.given(self.state), self.given({"action_mask": mask_at(self.state)})

    def step(self, actions):
        assert isinstance(actions, torch.Tensor if self.tensors else np.ndarray)
        assert self.mode == "NextStep" or not self.over.any()
        actions, stale = np.array(actions.tolist()), self.over.copy()
        self.state += np.stack(np.broadcast_arrays(0, 1, actions), axis=1)
        time, total = self.state[:, 1:].T.copy()
        reward, terminated, truncated = np.where(stale, 1e6, 10 * time + actions), total >= 3, time == LIMIT
        self.over = terminated | truncated
        info = {"cost": time, "is_success": total >= 3, "action_mask": mask_at(self.state)}
        if self.mode == "SameStep":
            info = {
                "final_obs": self.state.copy(),
                "final_info": info,
                "cost": np.where(self.over, 1e6, time),
            }
            info["is_success"] = np.zeros(self.num_envs, bool)
        self.restart(self.over.copy() if self.mode == "SameStep" else stale)
        info["action_mask"] = mask_at(self.state)
        return *map(self.given, (self.state, reward, terminated, truncated)), self.given(info)

    def render(self):
        return [np.full((8, 8, 3), 50 * time, np.uint8) for time in self.state[:, 1]]


def in_gymnasium(num_envs, mode="NextStep", kind="SyncVectorEnv", **arguments):
    return getattr(gym.vector, kind)([lambda: Known(**arguments)] * num_envs, autoreset_mode=mode)


def behind_a_wrapper(num_envs, **arguments):
    """Gymnasium's own next-step autoreset, as no partial reset may pass a wrapper."""
    return gym.wrappers.vector.RecordEpisodeStatistics(in_gymnasium(num_envs, **arguments))


def matching(num_envs, actions, observations, mode="NextStep"):
    assert {actions, observations} <= SPACES.keys()
    return gym.vector.SyncVectorEnv([lambda: Match(actions, observations)] * num_envs, autoreset_mode=mode)


def of_id(num_envs, id, wrapper=None):
    wrappers = [getattr(gym.wrappers, wrapper)] if wrapper else []
    return gym.make_vec(id, num_envs, "sync", wrappers=wrappers)


def plain_despite_its_argument(num_envs=1):
    return Known()


class Hiding(Native):
    """Its rewards depend on state that only its own `state_dict` can reach, if it has one."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.ticks = (tick for tick in itertools.count())
        self.tick = -1

    def step(self, actions):
        observation, reward, *rest = super().step(actions)
        self.tick = next(self.ticks)
        return observation, reward + self.tick % 7, *rest


class SavingItself(Hiding):
    def state_dict(self):
        return {"tick": self.tick}

    def load_state_dict(self, state):
        self.ticks = (tick for tick in itertools.count(state["tick"] + 1))


class Noisy(Native):
    def step(self, actions):
        observation, reward, *rest = super().step(actions)
        return observation, reward + np.random.random(self.num_envs), *rest


class Faulty(Native):
    """Its third step has one part replaced."""

    def __init__(self, num_envs, part, value):
        super().__init__(num_envs, "Disabled")
        self.part, self.value, self.steps = part, value, 0

    def step(self, actions):
        result, self.steps = list(super().step(actions)), self.steps + 1
        if self.steps == 3:
            result[self.part] = np.array(self.value, float)
        return result


class DrawsFromGlobals(Known):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.normal(), *rest


class Flicker(gym.Env):
    """Frames of noise that no compression shrinks, in episodes of 50 steps."""

    observation_space, action_space = Box(0, 255, (40, 40), np.uint8), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.integers(256, size=(40, 40), dtype=np.uint8), {}

    def step(self, action):
        self.time += 1
        frame = self.np_random.integers(256, size=(40, 40), dtype=np.uint8)
        return frame, float(action), False, self.time == 50, {}


class Broad(gym.Env):
    """A thousand of its transitions take over 100 MB."""

    observation_space, action_space = Box(-np.inf, np.inf, (26_000,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(26_000, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.full(26_000, self.time / 100, np.float32), float(action), self.time == 100, False, {}
