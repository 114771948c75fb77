"""Finds environments by id. An id is only ever looked up: it never names a module to import."""

import json
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlcore.errors import nearest, refusal
from rlcore.registry import load_plugins


class _Extra(NamedTuple):
    module: str
    requirement: str


_EXTRAS = {
    "gymnasium.envs.box2d": _Extra("Box2D", "gymnasium[box2d]"),
    "gymnasium.envs.mujoco": _Extra("mujoco", "gymnasium[mujoco]"),
    "gymnasium.envs.phys2d": _Extra("jax", "gymnasium[jax]"),
    "gymnasium.envs.tabular": _Extra("jax", "gymnasium[jax]"),
}


@dataclass(frozen=True)
class EnvFacts:
    id: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None


def env_specs() -> dict[str, EnvSpec]:
    load_plugins()
    # Gymnasium keeps retired ids registered, with entry points that only raise.
    return {
        name: spec
        for name, spec in gym.registry.items()
        if getattr(spec.entry_point, "__module__", "") != "gymnasium.envs"
    }


def install_command(spec: EnvSpec) -> str | None:
    """What to run before this environment can be made, if anything."""
    extra = _EXTRAS.get(".".join(str(spec.entry_point).split(".")[:3]))
    return f'pip install "{extra.requirement}"' if extra and not find_spec(extra.module) else None


def find_env(name: str) -> str:
    """The registered id that `name` means, in any letter case. With no version it means the newest."""
    name, specs = name.strip(), env_specs()
    if name in specs:
        return name
    if ":" in name:
        raise refusal(
            "env", "An id cannot import a module. List the module in RLDECK_PLUGINS, and give the id alone."
        )
    if known := next((known for known in specs if known.lower() == name.lower()), None):
        return known
    family = _family(name)
    versions = [spec for spec in specs.values() if _family(spec.id) == family]
    if versions:
        newest = max(versions, key=lambda spec: spec.version or 0).id
        if family == name.lower():
            return newest
        raise refusal("env", f"{name} is not available in this version of Gymnasium. Use {newest}.")
    if name.upper().startswith("ALE/") or "noframeskip" in name.lower():
        raise refusal("env", 'Atari needs pip install "gymnasium[atari]", and ale_py in RLDECK_PLUGINS.')
    match = nearest(name, specs)
    mend = f"Did you mean {match}?" if match else "To add your own, list its module in RLDECK_PLUGINS."
    raise refusal("env", f"Unknown environment {name!r}. {mend}")


def _family(name: str) -> str:
    stem, _, version = name.lower().rpartition("-v")
    return stem if stem and version.isdigit() else name.lower()


def usable_spec(env_id: str) -> EnvSpec:
    spec = env_specs()[find_env(env_id)]
    if command := install_command(spec):
        raise refusal("env", f"{env_id} needs a package that is not installed. Run: {command}")
    return spec


def make(spec: EnvSpec, env_args: dict[str, Any]) -> gym.Env[Any, Any]:
    # A copy of the arguments each time, since an environment may keep and change what it is given.
    return gym.make(spec, **{"disable_env_checker": True} | json.loads(json.dumps(env_args)))


def inspect(env_id: str, env_args: dict[str, Any]) -> EnvFacts:
    return _inspect(env_id, json.dumps(env_args))


@lru_cache(maxsize=256)
def _inspect(env_id: str, env_args_json: str) -> EnvFacts:
    spec, env_args = usable_spec(env_id), json.loads(env_args_json)
    try:
        with closing(make(spec, env_args)) as env:
            time_limit = env.spec.max_episode_steps if env.spec else None
            return EnvFacts(env_id, env.observation_space, env.action_space, time_limit)
    except Exception as error:
        reason = str(error).split(" was raised from the environment creator")[0][:500]
        field = "env_args" if env_args else "env"
        raise refusal(field, f"{env_id} cannot be made: {type(error).__name__}: {reason}") from error
