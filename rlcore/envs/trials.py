"""What an environment shows only once it runs: its masks, its `info`, and whether it follows its seed."""

import time
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlcore.core import references
from rlcore.core.errors import StepError
from rlcore.envs import action_masks, catalog, wrapper_statistics
from rlcore.envs.benchmarks import benchmark_of
from rlcore.envs.episode_info import lookup
from rlcore.envs.flat_env import FlatEnv, StepOptions
from rlcore.envs.layers import Env, named_layers
from rlcore.envs.plain_state import nodes
from rlcore.envs.plain_state.capture import Capture
from rlcore.envs.spaces import ActionCodec, Spaces, format_space, unsupported_reason
from rlcore.spec.experiment import EnvConfig

STEPS = 100
MAX_SECONDS = 2


class MaskOffer(NamedTuple):
    offered: bool
    problem: str = ""
    """Why it cannot be used."""


class RandomRollout(NamedTuple):
    steps: list[int]
    """A hash of the reset, and of each step."""
    info_keys: frozenset[str]
    generators: nodes.Tree
    """The states of the environment's own generators at the end, by their paths."""
    learning_wrappers: list[str]
    """Observation wrappers whose arrays outlast a reset, and that cannot be frozen."""


def mask_offer(config: EnvConfig) -> MaskOffer:
    return _mask_offer(config.model_copy(update={"action_masks": True}).model_dump_json())


@lru_cache(maxsize=256)
def _mask_offer(config_json: str) -> MaskOffer:
    config = EnvConfig.model_validate_json(config_json)
    env = catalog.inspect(config.model_copy(update={"action_masks": None}))
    space = env.action_space
    # Each of several agents has its mask in the joint observation.
    if env.team or unsupported_reason(Spaces(), space, space) or not ActionCodec(space).choices:
        return MaskOffer(False)
    with catalog.trial_env(config, "cannot be reset") as made:
        if (given := lookup(made.reset(seed=0)[1], action_masks.KEY)) is None:
            return MaskOffer(False)
    if not action_masks.mask_size(space):
        return MaskOffer(True, f"masks need a Discrete or MultiDiscrete space, not {format_space(space)}")
    try:
        action_masks.MaskReader(space).flat(given)
    except StepError as error:
        return MaskOffer(True, f"its reset gave {error}")
    return MaskOffer(True)


class _WatchedInfo(dict[str, Any]):
    """Notes the keys that are read."""

    def __init__(self, info: dict[str, Any]) -> None:
        super().__init__(info)
        self.read: list[str] = []

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        self.read.append(key)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        self.read += [key] * (key in self)
        return super().get(key, default)


def reward_info_keys(config: EnvConfig) -> list[str]:
    """The keys of `info` that an environment with goals reads to compute a reward or a termination."""
    with catalog.trial_env(config, "cannot take a step") as env:
        env.reset(seed=0)
        observation, *_, given = env.step(env.action_space.sample())
        info, goals = _WatchedInfo(given), [observation[key] for key in ("achieved_goal", "desired_goal")]
        # Training reports what these raise.
        with suppress(Exception):
            env.get_wrapper_attr("compute_reward")(*(goal[None] for goal in goals), np.full(1, info))
            env.get_wrapper_attr("compute_terminated")(*goals, info)
    return sorted(set(info.read))


def random_rollouts(config: EnvConfig) -> tuple[RandomRollout, RandomRollout]:
    """Of two instances, with the same seeds and the same random actions. Raises `SpecError` if one fails."""
    return _random_rollouts(config.model_dump_json(), trial_steps(config))


def trial_steps(config: EnvConfig) -> int:
    """A server only resets a plugin's environment. A crash or a hang in its step would be the server's."""
    benchmark = benchmark_of(config.env)
    known = (*catalog.WELL_KNOWN, *(benchmark.modules if benchmark else ()))
    modules = catalog.inspect(config).modules
    return STEPS if references.is_trusted() or all(name.startswith(known) for name in modules) else 0


@lru_cache(maxsize=256)
def _random_rollouts(config_json: str, count: int) -> tuple[RandomRollout, RandomRollout]:
    first = _random_rollout(config := EnvConfig.model_validate_json(config_json), count, MAX_SECONDS)
    return first, _random_rollout(config, len(first.steps) - 1, np.inf)


def _random_rollout(config: EnvConfig, count: int, seconds: float) -> RandomRollout:
    rng, keys = np.random.default_rng(0), set[str]()
    with catalog.trial_env(config, "cannot take a step") as made:
        env = FlatEnv(lambda: made, np.random.default_rng(0), StepOptions(masked=bool(config.action_masks)))
        env.reset(0)
        steps, deadline, at_first = (
            [hash(env.observation.tobytes())],
            time.monotonic() + seconds,
            _unfreezable_state(made),
        )
        while len(steps) <= count and time.monotonic() < deadline:
            reward, end = env.step(env.random_action(rng))
            steps.append(hash((reward, (end.final_observation if end else env.observation).tobytes())))
            keys |= _keys(env.info)
        capture = Capture(named_layers(made))
        env.reset(0)
        changed = nodes.differences(at_first, _unfreezable_state(made))
        learning = {path.partition(".")[0] for path, node in changed if nodes.kind(node) == nodes.ARRAY}
    return RandomRollout(steps, frozenset(keys), _generators(capture.tree), sorted(learning))


def _unfreezable_state(env: Env) -> nodes.Tree:
    """The state of the observation wrappers that have no switch to freeze them."""
    frozen = wrapper_statistics.normalizers(env)
    wrappers = {
        name: layer
        for name, layer in named_layers(env).items()
        if isinstance(layer, gym.ObservationWrapper | gym.vector.VectorObservationWrapper)
        and name not in frozen
    }
    return Capture(wrappers).tree


def _keys(info: Any, prefix: str = "") -> set[str]:
    if not isinstance(info, dict):
        return set()
    return {f"{prefix}{key}" for key in info}.union(
        *(_keys(item, f"{prefix}{key}.") for key, item in info.items())
    )


def _generators(tree: nodes.Tree, prefix: str = "") -> nodes.Tree:
    """Not those of spaces, which wrappers make and seldom draw from."""
    found = {prefix + name: node for name, node in tree.items() if nodes.kind(node) == nodes.GENERATOR}
    for name, node in tree.items():
        if not name.endswith("_space"):
            found |= _generators(nodes.members(node), f"{prefix}{name}.")
    return found
