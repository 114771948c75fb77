"""Tiny environments whose right answers are known. Servers under test load this as a plugin."""

import ctypes
import itertools
import os
import sys
import time
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple

SPACES = {
    "discrete": Discrete(2),
    "offset": Discrete(3, start=-1),
    "box": Box(-1, 1, (1,)),
    "shifted-box": Box(2, 10, (2,)),
    "matrix": Box(-1, 1, (2, 2)),
    "picture": Box(0, 255, (8, 8, 1), np.uint8),
    "infinite": Box(-np.inf, np.inf, (1,)),
    "float-max": Box(-3.4e38, 3.4e38, (1,)),
    "half-open": Box(2, np.inf, (1,)),
    "multi-discrete": MultiDiscrete([[2, 3], [2, 2]], start=[[1, -1], [0, 5]]),
    "multi-binary": MultiBinary(3),
    "tuple": Tuple([Discrete(2, start=4), Box(-1, 1, (1,))]),
    "dict": Dict({"b": Dict({"z": MultiBinary(2), "y": Box(2, 4, (1,))}), "a": Discrete(3)}),
    "text": Text(5),
    "sequence": Sequence(Discrete(2)),
}


def registered(env):
    gym.register(f"{env.__name__}-v0", entry_point=f"{__name__}:{env.__name__}")
    return env


def extreme(space, high):
    """The space's lowest or highest member. Keys come in reverse, as an environment may give them."""
    match space:
        case Dict():
            return {key: extreme(space[key], high) for key in reversed(space.spaces)}
        case Tuple():
            return tuple(extreme(part, high) for part in space)
        case Box():
            return np.clip(space.high if high else space.low, np.float32(-10), 10).astype(space.dtype)
        case MultiDiscrete():
            return space.start + (space.nvec - 1) * high
        case MultiBinary():
            return np.full(space.shape, high, np.int8)
    return int(space.start + (space.n - 1) * high)


class Probe(gym.Env):
    observation_space = Box(-np.inf, np.inf, (1,))
    task = 0

    def __init__(self, actions="discrete"):
        self.action_space = SPACES[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is outside {self.action_space}"
        self.time += 1
        reward, terminated, truncated = self.outcome(action)
        return self.observe(), reward, terminated, truncated, {}

    def observe(self):
        return np.array([self.time], np.float32)

    def best_action(self):
        return extreme(self.action_space, getattr(self, "high", True))

    def says_yes(self, action):
        return bool(np.ravel(action)[0] > 0)


@registered
class Match(Probe):
    """Shows the lowest or the highest observation, and pays up to 1 for the like action."""

    def __init__(self, actions="discrete", observations="box"):
        super().__init__(actions)
        self.observation_space = SPACES[observations]

    def observe(self):
        self.high = bool(self.np_random.integers(2))
        return extreme(self.observation_space, self.high)

    def outcome(self, action):
        targets = [extreme(self.action_space, high) for high in (self.high, not self.high)]
        taken, right, wrong = (gym.spaces.flatten(self.action_space, one) for one in (action, *targets))
        return 1 - float(np.abs(taken - right).sum() / np.abs(wrong - right).sum()), True, False


@registered
class Delayed(Probe):
    """Yes costs 0.3 at once and pays 1 a step later, so only a learner that looks ahead says yes."""

    def outcome(self, action):
        if self.time == 1:
            self.invested = self.says_yes(action)
            return -0.3 * self.invested, False, False
        return float(self.invested), True, False

    def observe(self):
        return np.array([0 if not self.time else 1 if self.invested else -1], np.float32)


@registered
class Reach(gym.Env):
    """Walks in a square for 10 steps. Each costs 1, unless it ends very near the goal."""

    observation_space = Dict({name: Box(-1, 1, (2,)) for name in ("achieved_goal", "desired_goal")})
    action_space = Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.place, self.goal) = 0, self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return {"achieved_goal": self.place, "desired_goal": self.goal}, {}

    def step(self, action):
        self.time, self.place = self.time + 1, (self.place + 0.5 * action).clip(-1, 1)
        seen = {"achieved_goal": self.place, "desired_goal": self.goal}
        return seen, float(self.compute_reward(**seen, info={})), False, self.time == 10, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.1)


@registered
class Recall(Probe):
    """Shows a cue and then two blanks. Only the last action counts, and pays 1 if it repeats the cue."""

    def observe(self):
        if not self.time:
            self.cue = bool(self.np_random.integers(2))
        return np.array([0 if self.time else 2 * self.cue - 1], np.float32)

    def outcome(self, action):
        return float(self.time == 3 and self.says_yes(action) == self.cue), self.time == 3, False


class StayOrQuit(Probe):
    """Staying pays 1. Quitting pays 2, and terminates."""

    def outcome(self, action):
        return (1.0, False, False) if self.says_yes(action) else (2.0, True, False)

    def observe(self):
        return np.ones(1, np.float32)


def _wrapped_twice(**arguments):
    return gym.Wrapper(gym.wrappers.TimeLimit(StayOrQuit(**arguments), 1))


gym.register("StayOrQuit-v0", entry_point=f"{__name__}:_wrapped_twice", max_episode_steps=5)


@registered
class Counting(Probe):
    """Observes the time, pays 1 a step, and ends after `length` steps."""

    steps_taken = 0

    def __init__(self, actions="discrete", length=3, truncates=False):
        super().__init__(actions)
        self.length, self.truncates = length, truncates

    def outcome(self, action):
        Counting.steps_taken += 1
        over = self.time == self.length
        return 1.0, over and not self.truncates, over and self.truncates


@registered
class Lives(Counting):
    """Has three lives, and loses one at every second step."""

    def __init__(self):
        super().__init__(length=6)

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"lives": 3 - self.time // 2}


@registered
class ShortOrLong(Probe):
    def outcome(self, action):
        return 1.0, self.time == 100 or (self.time == 1 and self.np_random.random() < 0.5), False


@registered
class Drifting(Probe):
    """Its observations wander, and its rewards are large and depend on the action."""

    def observe(self):
        self.place = (
            self.np_random.normal(50, 5) if not self.time else self.place + self.np_random.normal(3, 5)
        )
        return np.array([self.place], np.float32)

    def outcome(self, action):
        reward = 5 * np.sin(self.place / 9 + self.task) * (np.ravel(action)[0] - 0.3)
        return float(reward), self.np_random.random() < 0.05, self.time == 23


@registered
class Poisoned(Drifting):
    """From its 30th step on, its rewards or its observations are NaN."""

    lifetime = 0

    def __init__(self, actions, part):
        super().__init__(actions)
        self.part = part

    def step(self, action):
        self.lifetime += 1
        action = self.action_space.sample() if np.isnan(action).any() else action
        observation, reward, *rest = super().step(action)
        poison = {self.part: np.nan} if self.lifetime >= 30 else {}
        return observation * poison.get("observation", 1), reward * poison.get("reward", 1), *rest


@registered
class Unrepeatable(Counting):
    def observe(self):
        return np.random.default_rng().random(1, np.float32)


@registered
class SavesItself(Counting):
    """Its observations depend on earlier episodes, so only its own state can restore it."""

    lifetime = 0

    def observe(self):
        self.lifetime += 1
        return np.array([np.sin(self.lifetime)], np.float32)

    def state_dict(self):
        return {"lifetime": self.lifetime, "time": self.time}

    def load_state_dict(self, state):
        self.lifetime, self.time = state["lifetime"], state["time"]


@registered
class Leaky(Counting):
    """Draws from a global generator and keeps a count on its class, as careless code does."""

    made = 0

    def outcome(self, action):
        Leaky.made += 1
        return np.random.random() + Leaky.made, self.time == self.length, False


@cache
def _steps_of_this_process():
    """Behind a cache, where no snapshot looks."""
    return itertools.count()


@registered
class Held(CartPoleEnv):
    """CartPole that crawls while a file exists, so that a test decides when a run may end.

    The file holds the number of steps that each process takes at full speed first.
    """

    def __init__(self, hold=""):
        super().__init__()
        self.hold = Path(hold)

    def step(self, action):
        try:
            if next(_steps_of_this_process()) >= int(self.hold.read_text()):
                time.sleep(0.03)
        except (OSError, ValueError):
            pass
        return super().step(action)


gym.registry["Held-v0"].max_episode_steps = 100


@registered
class Screenless(Counting):
    """Aborts when asked to draw, as some graphics libraries do."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        os.write(2, b"No display was found.\n")
        os.abort()


@registered
class Wide(Counting):
    """A transition of it takes a quarter of a mebibyte in replay."""

    observation_space = Box(-np.inf, np.inf, (2**16,))

    def observe(self):
        return self.np_random.random(2**16, np.float32)


@registered
class Faulty(Counting):
    def __init__(self, fault="raise", at=100):
        super().__init__()
        self.fault, self.at, self.lifetime = fault, at, 0

    def outcome(self, action):
        self.lifetime += 1
        reward, *ends = super().outcome(action)
        return (self.misbehave() if self.lifetime == self.at else reward), *ends

    def misbehave(self):
        match self.fault:
            case "raise":
                raise ValueError("the <b>pole</b> snapped")
            case "segfault":
                ctypes.string_at(0)
            case "exit":
                sys.exit(0)
            case "hard-exit":
                os._exit(0)
            case "memory":
                np.empty(2**55, np.uint8)
            case "hang":
                time.sleep(3600)
            case "chatter":
                os.write(1, "plain, 中文, <script>alert(1)</script>, \0 and ".encode() + b"\xff\n")
                print("on stderr", file=sys.stderr)
                print("environment:", *sorted(os.environ))
                print("sees", repr(os.environ["CUDA_VISIBLE_DEVICES"]))
                print("threads:", sys.modules["torch"].get_num_threads())
                return 1.0
        return float(self.fault)


class WithTasks(gym.Wrapper):
    """Makes a family of any environment. Few of them mind which task it is."""

    training_tasks, held_out_tasks = (0, 1), (2,)

    def set_task(self, task):
        self.unwrapped.task = task


def _with_tasks(inner, **arguments):
    return WithTasks(gym.make(inner, disable_env_checker=True, **arguments))


PROBES = ("Match", "Delayed", "StayOrQuit", "Counting", "Drifting", "Poisoned", "ShortOrLong", "Masked")
for _inner in PROBES:
    gym.register(f"Tasks/{_inner}-v0", f"{__name__}:_with_tasks", kwargs={"inner": f"{_inner}-v0"})


class Costly(gym.Wrapper):
    """Every other step of an episode has a small cost."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action):
        *outcome, info = super().step(action)
        self.steps += 1
        return *outcome, info | {"cost": 0.01 * (self.steps % 2)}


def _with_costs(inner, **arguments):
    return Costly(gym.make(inner, disable_env_checker=True, **arguments))


for _inner in PROBES:
    gym.register(f"Costs/{_inner}-v0", f"{__name__}:_with_costs", kwargs={"inner": f"{_inner}-v0"})


class Labelled(Probe):
    """Pays its task's number at each step, and succeeds at its first step where that is even."""

    ID = "Tasks/Labelled-v0"
    training_tasks, held_out_tasks = (1, 2, 3), (10, 11)

    def __init__(self):
        super().__init__("box")

    def set_task(self, task):
        self.task = task

    def step(self, action):
        self.time += 1
        return self.observe(), self.task, False, False, {"success": self.time == 1 and self.task % 2 == 0}


gym.register(Labelled.ID, f"{__name__}:Labelled", max_episode_steps=3)


@registered
class Unhurried(CartPoleEnv):
    """As a simulator that runs in real time, so that an actor leaves the machine to the server."""

    def step(self, action):
        time.sleep(0.005)
        return super().step(action)


@registered
class Scripted(gym.Env):
    """Gives good steps, and at the third the values that it was made with."""

    action_space = Discrete(2)

    def __init__(self, space="vector", **bad):
        self.observation_space = {"vector": Box(-1, 1, (3,)), "states": Discrete(4), **SPACES}[space]
        self.bad = {
            name: np.array(value["array"]) if "array" in str(value) else value for name, value in bad.items()
        }

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return extreme(self.observation_space, False), {}

    def step(self, action):
        self.time += 1
        result = {"observation": extreme(self.observation_space, True), "reward": 1.0, "info": {}}
        result |= self.bad if self.time == 3 else {}
        reward = float(result["reward"]) if isinstance(result["reward"], str) else result["reward"]
        if result.get("old_api"):
            return result["observation"], reward, False, {}
        return result["observation"], reward, self.time == 5, False, result["info"]


@registered
class Masked(gym.Env):
    """A random part of its actions is legal, and higher ones pay more. An illegal one raises."""

    def __init__(self, convention="info", sizes=(4,), strict=True, empty_at=0):
        self.sizes, self.convention, self.strict, self.empty_at = sizes, convention, strict, empty_at
        self.action_space = MultiDiscrete(sizes) if len(sizes) > 1 else Discrete(sizes[0])
        self.observation_space = Box(0, 9, (1,))
        if convention == "observation":
            self.observation_space = Dict(time=self.observation_space, action_mask=MultiBinary(sum(sizes)))
        if convention == "method":
            self.action_masks = lambda: np.concatenate(self.legal).astype(bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def observe(self):
        self.legal = [np.int8(self.np_random.permutation(size) < size // 2) for size in self.sizes]
        if self.time in (6, self.empty_at or 6):
            self.legal = [0 * part for part in self.legal]
        time = np.array([self.time], np.float32)
        if self.convention == "observation":
            return {"time": time, "action_mask": np.concatenate(self.legal)}, {}
        mask = tuple(self.legal) if len(self.sizes) > 1 else self.legal[0]
        return time, {"action_mask": mask} if self.convention == "info" else {}

    def step(self, action):
        legal = all(part[choice] for part, choice in zip(self.legal, np.ravel(action), strict=True))
        assert legal or not self.strict, f"{action} is illegal under {self.legal}"
        self.time += 1
        observation, info = self.observe()
        return observation, float(np.sum(action)), self.time == 6, False, info


@registered
class Informative(Counting):
    """Its info has the time as `height`, and a cost at its last step. It succeeds where its seed is even."""

    def __init__(self, key="is_success", level=1, **arguments):
        super().__init__(**arguments)
        self.key, self.level = key, level

    def reset(self, *, seed=None, options=None):
        self.lucky = seed % 2 == 0
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        info = {"height": self.time, "parts": {"cost": np.float32(2)}} | ({"cost": 5} if terminated else {})
        # Only when it is true, as many environments have it.
        info |= {self.key: True} if self.lucky and self.time == (3 if self.key == "is_success" else 1) else {}
        return observation, float(self.level + self.lucky), terminated, truncated, info


@registered
class CostlyReach(Reach):
    """Its reward includes a cost of moving, which only `info` tells."""

    def step(self, action):
        seen, _, terminated, truncated, _ = super().step(action)
        info = {"effort": float(np.abs(action).sum()), "unused": 1}
        return seen, float(self.compute_reward(**seen, info=info)), terminated, truncated, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        effort = (
            info.get("effort", 0) if isinstance(info, dict) else np.array([row["effort"] for row in info])
        )
        return super().compute_reward(achieved_goal, desired_goal, info) - effort


@registered
class Stubborn(Counting):
    """It takes a seed when it is made, and ignores that of a reset."""

    def __init__(self, seed=None):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def observe(self):
        return self.rng.random(1, np.float32)


class Bonus(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 10


class Centred(gym.ObservationWrapper):
    """A running mean, with no switch to freeze it."""

    def __init__(self, env):
        super().__init__(env)
        self.mean = np.zeros(env.observation_space.shape, np.float32)

    def observation(self, observation):
        self.mean = 0.99 * self.mean + 0.01 * observation
        return observation - self.mean
