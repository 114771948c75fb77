"""Finds environments, by a registered id or by a reference to a user's own, and makes them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import AtariPreprocessing, TimeLimit

from rlcore.core import references
from rlcore.core.errors import CodeError, nearest, spec_error
from rlcore.core.plugins import load_plugins
from rlcore.envs import recorded, task_families, tasks
from rlcore.envs.frame_stack import FrameStack
from rlcore.envs.goals import has_goals
from rlcore.envs.task_switch import HOW_TO_MAKE_ONE, TaskCounts, TaskSwitch, is_task_family
from rlcore.spec.experiment import EnvConfig, ExperimentSpec

Env = gym.Env[Any, Any]


class _Extra(NamedTuple):
    module: str
    requirement: str


_EXTRAS = {
    "gymnasium.envs.box2d": _Extra("Box2D", "gymnasium[box2d]"),
    "gymnasium.envs.mujoco": _Extra("mujoco", "gymnasium[mujoco]"),
    "rlcore.envs.mujoco_tasks": _Extra("mujoco", "gymnasium[mujoco]"),
    "gymnasium.envs.phys2d": _Extra("jax", "gymnasium[jax]"),
    "gymnasium.envs.tabular": _Extra("jax", "gymnasium[jax]"),
}
INSTALL_ATARI = 'pip install "gymnasium[atari]" opencv-python-headless'
ATARI_FRAME_SKIP = 4


@dataclass(frozen=True)
class EnvProperties:
    id: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None
    has_goals: bool
    tasks: TaskCounts
    observes_task: bool


@cache
def _register() -> None:
    for module in (tasks, task_families, recorded):
        module.register()
    if find_spec("ale_py"):
        import_module("ale_py")


def is_atari(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("ale_py")


def env_specs() -> dict[str, EnvSpec]:
    _register()
    load_plugins()
    # Gymnasium keeps retired ids registered, with entry points that only raise.
    return {
        name: spec
        for name, spec in gym.registry.items()
        if getattr(spec.entry_point, "__module__", "") != "gymnasium.envs"
    }


def install_command(spec: EnvSpec) -> str | None:
    """What to run before this environment can be made, if anything."""
    extra = _EXTRAS.get(".".join(str(spec.entry_point).partition(":")[0].split(".")[:3]))
    return f'pip install "{extra.requirement}"' if extra and not find_spec(extra.module) else None


def find_env(name: str) -> str:
    """The registered id that `name` means, in any letter case. With no version it means the newest."""
    name, specs = name.strip(), env_specs()
    if name in specs or references.is_reference(name):
        return name
    if known := next((known for known in specs if known.lower() == name.lower()), None):
        return known
    unversioned = _without_version(name)
    versions = [spec for spec in specs.values() if _without_version(spec.id) == unversioned]
    if versions:
        newest = max(versions, key=lambda spec: spec.version or 0).id
        if unversioned == name.lower():
            return newest
        raise spec_error("env", f"{name} is not available in this version of Gymnasium. Use {newest}.")
    if (name.upper().startswith("ALE/") or "noframeskip" in name.lower()) and not find_spec("ale_py"):
        raise spec_error("env", f"{name} needs a package that is not installed. Run: {INSTALL_ATARI}")
    match = nearest(name, specs)
    hint = f"Did you mean {match}?" if match else "Name your own as my_pkg.envs:Maze."
    raise spec_error("env", f"Unknown environment {name!r}. {hint}")


def _without_version(name: str) -> str:
    stem, _, version = name.lower().rpartition("-v")
    return stem if stem and version.isdigit() else name.lower()


def usable_spec(env_id: str) -> EnvSpec:
    if references.is_reference(env_id):
        references.module_of(env_id, "env")
        name = env_id.partition(":")[2]
        if not name.isidentifier():
            return usable_spec(name)
        return EnvSpec("Own-v0", references.load(env_id, "env"))
    spec = env_specs()[find_env(env_id)]
    if command := install_command(spec):
        raise spec_error("env", f"{env_id} needs a package that is not installed. Run: {command}")
    return spec


def env_factory(config: EnvConfig | ExperimentSpec) -> Callable[[], Env]:
    """A function that makes the environment with its wrappers. It also works in another process."""
    wrappers = [(references.load(wrapper.name, "wrappers"), wrapper.args) for wrapper in config.wrappers]
    spec, env_args = usable_spec(config.env), config.env_args
    if config.atari_preprocessing:
        if not is_atari(spec):
            raise spec_error("atari_preprocessing", f"{config.env} is no Atari game. Leave it out.")
        if not find_spec("cv2"):
            raise spec_error("env", f"Atari's preprocessing needs OpenCV. Run: {INSTALL_ATARI}")
        # The wrapper skips frames in the game's place, so that it can max-pool the last two.
        wrappers.insert(0, (AtariPreprocessing, {"frame_skip": env_args.get("frameskip", ATARI_FRAME_SKIP)}))
        env_args = env_args | {"frameskip": 1}
    if (config.frame_stack or 1) > 1:
        wrappers.append((FrameStack, {"stack_size": config.frame_stack}))
    return partial(_make, spec, env_args, wrappers, bool(config.observe_task))


def _make(
    spec: EnvSpec,
    env_args: dict[str, Any],
    wrappers: Sequence[tuple[Any, dict[str, Any]]],
    observe_task: bool,
) -> Env:
    # A copy of the arguments each time, since an environment may keep and change what it is given.
    env = gym.make(spec, **{"disable_env_checker": True} | deepcopy(env_args))
    for wrapper, args in wrappers:
        env = wrapper(env, **deepcopy(args))
    if is_task_family(env):
        return TaskSwitch(env, observe_task)
    if observe_task:
        raise spec_error("observe_task", f"Needs a task family: {HOW_TO_MAKE_ONE}.")
    return env


def layers(env: Env) -> Iterator[Any]:
    """The wrappers, outermost first, and then the environment."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def inspect(config: EnvConfig | ExperimentSpec) -> EnvProperties:
    return _inspect(config.model_dump_json(include=set(EnvConfig.model_fields)))


@lru_cache(maxsize=256)
def _inspect(config_json: str) -> EnvProperties:
    config = EnvConfig.model_validate_json(config_json)
    make, field = env_factory(config), "env_args" if config.env_args else "env"
    try:
        with references.reporting_errors(field, f"{config.env} cannot be made"), closing(make()) as env:
            limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
            limits += _game_limits(env)
            goals = has_goals(env) and (config.frame_stack or 1) == 1
            counts = env.counts if isinstance(env, TaskSwitch) else TaskCounts()
            return EnvProperties(
                config.env,
                env.observation_space,
                env.action_space,
                min(limits, default=None),
                goals,
                counts,
                bool(config.observe_task),
            )
    except CodeError as error:
        # Gymnasium's own traceback would tell a user nothing.
        raise error if references.is_trusted() else spec_error(*error.problems[0]) from error.__cause__


def _game_limits(env: Env) -> list[int]:
    """The emulator has a time limit of its own, in frames."""
    return [
        layer.ale.getInt("max_num_frames_per_episode") // layer.frame_skip
        for layer in layers(env)
        if isinstance(layer, AtariPreprocessing) and layer.ale.getInt("max_num_frames_per_episode") > 0
    ]
