"""Whatever an environment hides, its resumed twin goes on as it does, or says that it may not."""

import itertools
import sys
import time
from contextlib import closing, contextmanager
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlcore.core import global_rng
from rlcore.core.randomness import generator
from rlcore.envs import env_state
from rlcore.envs.env_state import EnvState
from rlcore.envs.flat_env import StepOptions
from rlcore.envs.resumable import ResumableEnv
from rlcore.envs.vector.plain import SyncVecEnv
from rlcore.snapshots import tree


class Kind(NamedTuple):
    """Source code: the constructor's, and an expression that also changes the state."""

    init: str
    draw: str


RESTORED = {
    "number": Kind("self.x = 0", "vars(self).update(x=self.x + 1) or self.x"),
    "late attribute": Kind("pass", "vars(self).update(x=getattr(self, 'x', 0) + 1) or self.x"),
    "array": Kind("self.x = np.zeros(2)", "np.add(self.x, 0.37, out=self.x)[0]"),
    "view": Kind("self.x = np.zeros(4); self.y = self.x[2:]", "np.add(self.x, 1, out=self.x)[0] * self.y[0]"),
    "tensor": Kind("self.x = torch.zeros(2)", "self.x.add_(1)[0].item()"),
    "text": Kind(
        "self.x = ''", "vars(self).update(x=self.x[-6:] + 'a' * (len(self.x) % 3 + 1)) or len(self.x)"
    ),
    "list": Kind("self.x = []", "self.x.append((1, 'a')) or len(self.x)"),
    "alias": Kind("self.x = self.y = []", "self.x.append(1) or len(self.y)"),
    "deque": Kind("self.x = deque([1], 3)", "self.x.append(sum(self.x) % 17) or self.x[0]"),
    "set": Kind("self.x = set()", "self.x.add(len(self.x) ** 2) or len(self.x)"),
    "counter": Kind("self.x = Counter()", "self.x.update([(len(self.x) % 5, b'k')]) or self.x.total()"),
    "defaultdict": Kind("self.x = defaultdict(list)", "self.x[len(self.x)].append(1) or len(self.x)"),
    "object": Kind("self.x = Box()", "self.x.tick()"),
    "objects": Kind("self.x = [Box()]", "self.x.append(Box()) or sum(box.tick() for box in self.x[:3])"),
    "slots": Kind("self.x = Slotted()", "self.x.tick()"),
    "running mean": Kind("self.x = RunningMeanStd()", "self.x.update(np.ones(1)) or self.x.count"),
    "generator": Kind("self.x = np.random.default_rng(3)", "self.x.random()"),
    "generator by two names": Kind("self.x = self.y = np.random.default_rng(3)", "self.y.random()"),
    "namespace": Kind("self.x = SimpleNamespace(rng=np.random.default_rng(3))", "self.x.rng.random()"),
    "unseeded generator": Kind("self.x = np.random.default_rng()", "self.x.random()"),
    "RandomState": Kind("self.x = np.random.RandomState(3)", "self.x.randn()"),
    "Random": Kind("self.x = random.Random(3)", "self.x.gauss()"),
    "torch generator": Kind("self.x = torch.Generator()", "torch.rand((), generator=self.x).item()"),
    "space": Kind("self.x = gym.spaces.Discrete(99, seed=1)", "self.x.sample()"),
    "closure": Kind("self.x = counting()", "self.x()"),
    "global numpy": Kind("pass", "np.random.randn()"),
    "global python": Kind("pass", "random.random()"),
    "global torch": Kind("pass", "torch.rand(()).item()"),
    "class attribute": Kind("pass", "setattr(Hider, 'shared', Hider.shared + 1) or Hider.shared"),
    "module global": Kind("pass", "tick()"),
    "module generator": Kind("pass", "RNG.random()"),
}
# Each with the attribute that is named. None, where it has no attribute.
REPORTED = {
    "iterator": (Kind("self.x = itertools.count()", "next(self.x)"), "x"),
    "generator function": (Kind("self.x = (n for n in range(10**9))", "next(self.x)"), "x"),
    "file": (Kind("self.x = io.BytesIO(bytes(range(256)) * 99)", "self.x.read(1)[0]"), None),
    "drawn at birth": (Kind("self.x = np.random.default_rng().random()", "self.x"), "x"),
    "entropy": (Kind("pass", "vars(self).update(x=np.random.default_rng().random()) or self.x"), "x"),
}
KINDS = RESTORED | {name: kind for name, (kind, _) in REPORTED.items()}
EFFECTS = {
    "observation": "observation[0] += np.sin(self.value)",
    "reward": "reward += np.sin(self.value)",
    "last reward": "reward += done * np.sin(self.value)",
    "end": "done = done or np.sin(self.value) > 0.9",
    "late": "reward += (self.episodes > 9) * np.sin(self.value)",
}
SOURCE = """
import io, itertools, random
from types import SimpleNamespace
from collections import Counter, defaultdict, deque
import gymnasium as gym, numpy as np, torch
from gymnasium.wrappers.utils import RunningMeanStd

COUNT, RNG = 0, np.random.default_rng(5)

def tick():
    global COUNT
    COUNT += 1
    return COUNT

def counting():
    count = 0
    def tick():
        nonlocal count
        count += 1
        return count
    return tick

class Box:
    count = 0
    def tick(self):
        self.count += 1
        return self.count

class Slotted:
    __slots__ = ("count",)
    def tick(self):
        self.count = getattr(self, "count", 0) + 1
        return self.count

class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0.0
        return np.zeros(1, np.float32), {{}}
    def step(self, action):
        self.place += action + self.np_random.random()
        return np.array([self.place], np.float32), 0.0, self.place > 5, False, {{}}

class Hider({base}):
    shared = 0
    def __init__(self):
        super().__init__({inner})
        self.value = self.episodes = 0
        {init}
    def draw(self):
        self.value = float({draw})
    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        {at_reset}
        return super().reset(seed=seed)
    def step(self, action):
        observation, reward, done, truncated, info = super().step(action)
        {at_step}
        {effect}
        return observation, reward, done, truncated, info
"""
_names = (f"hider_{index}" for index in itertools.count())


@contextmanager
def fresh_process(source, n_envs):
    """Environments from a module of their own, as if nothing had run before."""
    module = sys.modules[name] = ModuleType(name := next(_names))
    module.__file__ = f"/project/{name}.py"
    exec(source, vars(module))
    options = StepOptions()
    with (
        global_rng.isolated(0),
        closing(
            SyncVecEnv([ResumableEnv(module.Hider, generator(0, i), options) for i in range(n_envs)])
        ) as envs,
    ):
        envs.call("reset", dict.fromkeys(range(n_envs), ()))
        yield envs
    del sys.modules[name]


def play(envs, actions):
    return [(repr(envs.step(action)), envs.observation.tobytes()) for action in actions]


def resumed(kind, effect, in_wrapper, when, n_envs, step):
    """Whether it went on as the original did, and the reasons that it gave."""
    source = SOURCE.format(
        base="gym.Wrapper" if in_wrapper else "Walk",
        inner="Walk()" if in_wrapper else "",
        at_reset="self.draw()" if when == "reset" else "pass",
        at_step={"reset": "pass", "step": "self.draw()", "end": "done and self.draw()"}[when],
        effect=EFFECTS[effect],
        **KINDS[kind]._asdict(),
    )
    actions = np.random.default_rng(step).integers(2, size=(step + 70, n_envs, 1)).astype(np.float32)
    everyone = dict.fromkeys(range(n_envs), ())
    with fresh_process(source, n_envs) as original:
        play(original, actions[:step])
        arrays = {}
        saved = tree.split([original.call("state_dict", everyone), global_rng.state_dict()], "", arrays)
        arrays = {name: array.copy() for name, array in arrays.items()}
        expected = play(original, actions[step:])
    states, globals_ = tree.join(saved, arrays.__getitem__)
    with fresh_process(source, n_envs) as twin:
        restored = twin.call("restore", {index: (state,) for index, state in enumerate(states)})
        global_rng.load_state_dict(globals_)
        return play(twin, actions[step:]) == expected, [reason for one in restored for reason in one.reasons]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(
    effect=st.sampled_from(list(EFFECTS)),
    in_wrapper=st.booleans(),
    when=st.sampled_from(["reset", "step", "end"]),
    n_envs=st.integers(1, 2),
    step=st.integers(0, 90),
)
def test_it_equals_its_twin_or_says_that_it_may_not(kind, effect, in_wrapper, when, n_envs, step):
    check(kind, effect, in_wrapper, when, n_envs, step)


@pytest.mark.full
@pytest.mark.parametrize("kind", KINDS)
def test_so_it_does_in_every_combination(kind):
    combinations = itertools.product(EFFECTS, [False, True], ["reset", "step", "end"], [1, 3])
    for index, combination in enumerate(combinations):
        check(kind, *combination, step=7 * index % 97)


def check(kind, *how, **more):
    same, reasons = resumed(kind, *how, **more)
    if kind in RESTORED:
        assert (same, reasons) == (True, [])
    elif kind != "entropy":
        assert same or reasons


@pytest.mark.parametrize("kind", [name for name, (_, named) in REPORTED.items() if named])
def test_what_does_not_come_back_is_named(kind):
    # Long after the start, or the replay would repeat the whole run and so bring an iterator back.
    _, reasons = resumed(kind, "late", in_wrapper=False, when="reset", n_envs=1, step=3000)
    assert any("Hider.x" in reason for reason in reasons)


@pytest.mark.parametrize("clock", [time.time, time.monotonic, time.perf_counter])
def test_a_clock_reading_is_not_compared(clock):
    env = gym.Env()
    state = EnvState(env)
    env.began = clock()
    saved = state.save()
    env.began = clock()
    assert state.differences(saved, state.capture()) == []


def test_a_small_number_is_no_clock_reading_on_a_machine_that_has_just_booted(monkeypatch):
    monkeypatch.setattr(env_state, "_IMPORTED_AT", 20.0)
    clocks = SimpleNamespace(time=time.time, monotonic=lambda: 30.0, perf_counter=lambda: 30.0)
    monkeypatch.setattr(env_state, "time", clocks)
    env = gym.Env()
    state = EnvState(env)
    env.friction, env.began = 0.25, 9000.5
    saved = state.save()
    env.friction, env.began = 0.75, 25.5
    assert state.differences(saved, state.capture()) == ["Env.friction"]


def test_an_environment_that_another_holds_is_saved_beneath_its_wrappers():
    class Holder(gym.Env):
        def __init__(self):
            self.inner = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))

    original, twin = Holder(), Holder()
    states = EnvState(original), EnvState(twin)
    original.inner.reset(seed=1)
    twin.inner.reset(seed=2)
    states[1].load(states[0].save())
    assert twin.inner.step(1)[0].tolist() == original.inner.step(1)[0].tolist()
