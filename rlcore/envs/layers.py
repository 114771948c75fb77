"""An environment as a stack of wrappers, and what each of them may change."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from rlcore.envs.action_masks import MaskInInfo
from rlcore.envs.task_switch import TaskSwitch

Env = gym.Env[Any, Any]

# A wrapper that inherits its `step` from one of these passes rewards on, or sums them.
_KEEP_REWARDS: tuple[Any, ...] = (
    *(gym.Wrapper, gym.ObservationWrapper, gym.ActionWrapper, TaskSwitch, MaskInInfo),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    *(wrappers.AtariPreprocessing, wrappers.MaxAndSkipObservation, wrappers.FrameStackObservation),
    *(wrappers.RecordEpisodeStatistics, wrappers.TimeAwareObservation),
)


def layers(env: Env) -> Iterator[Any]:
    """The wrappers, outermost first, and then the environment."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def named_layers(env: Env) -> dict[str, Any]:
    """By the names of their classes, innermost first. A second of one class is `Name#2`."""
    named, counts = {}, Counter[str]()
    for layer in reversed(list(layers(env))):
        counts[name := type(layer).__name__] += 1
        named[name if counts[name] == 1 else f"{name}#{counts[name]}"] = layer
    return named


def may_shape_rewards(env: Env) -> bool:
    known = {wrapper.step for wrapper in _KEEP_REWARDS}
    return any(isinstance(layer, gym.Wrapper) and type(layer).step not in known for layer in layers(env))
