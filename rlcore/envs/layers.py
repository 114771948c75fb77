"""An environment as a stack of wrappers, and what each of them may change."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium import vector, wrappers

from rlcore.core.errors import RLCoreError
from rlcore.envs.action_masks import MaskInInfo
from rlcore.envs.task_switch import TaskSwitch

Env = gym.Env[Any, Any]
AnyEnv = Env | vector.VectorEnv[Any, Any, Any]

WRAPPERS = (gym.Wrapper, vector.VectorWrapper)

# A wrapper that inherits its `step` from one of these passes rewards on, or sums them.
_KEEP_REWARDS: tuple[Any, ...] = (
    *(gym.Wrapper, gym.ObservationWrapper, gym.ActionWrapper, TaskSwitch, MaskInInfo),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    *(wrappers.AtariPreprocessing, wrappers.MaxAndSkipObservation, wrappers.FrameStackObservation),
    *(wrappers.RecordEpisodeStatistics, wrappers.TimeAwareObservation),
    *(vector.VectorWrapper, vector.VectorObservationWrapper, vector.VectorActionWrapper),
    wrappers.vector.RecordEpisodeStatistics,
)


def layers(env: AnyEnv) -> Iterator[Any]:
    """The wrappers, outermost first, and then the environment. A batch of one counts as that batch.

    Beneath a joint environment comes PettingZoo's, without its wrappers.
    """
    yield (env := getattr(env, "batch_of_one", env))
    if isinstance(env, WRAPPERS):
        yield from layers(env.env)
    elif hasattr(type(env), "parallel_env"):
        yield env.parallel_env.unwrapped  # type: ignore[union-attr]


def named_layers(env: AnyEnv) -> dict[str, Any]:
    """By the names of their classes, innermost first. A second of one class is `Name#2`."""
    named, counts = {}, Counter[str]()
    for layer in reversed(list(layers(env))):
        counts[name := type(layer).__name__] += 1
        named[name if counts[name] == 1 else f"{name}#{counts[name]}"] = layer
    return named


def is_adapter(layer: object) -> bool:
    """One of our own, for a batch or for several agents. They change neither rewards nor resets."""
    return type(layer).__module__.startswith(("rlcore.envs.batched", "rlcore.envs.multi_agent"))


def may_shape_rewards(env: AnyEnv) -> bool:
    known = {wrapper.step for wrapper in _KEEP_REWARDS}
    *stack, _ = layers(env)
    return any(type(layer).step not in known and not is_adapter(layer) for layer in stack)


def owner_of(env: AnyEnv, attribute: str) -> Any:
    """The outermost layer that has it. Raises if none does, as setting it would then change nothing."""
    for layer in layers(env):
        if hasattr(layer, attribute):
            return layer
    raise RLCoreError(f"Neither the environment nor a wrapper has an attribute {attribute} to set.")
