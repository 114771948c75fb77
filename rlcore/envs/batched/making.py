"""Makes a batched environment with its wrappers, from an id's vector entry point or a user's factory."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rlcore.core import global_rng, references
from rlcore.core.errors import spec_error
from rlcore.envs.batched import envpool_env, vmas_env
from rlcore.envs.batched.masks import BatchedMaskInInfo
from rlcore.envs.batched.tensors import TensorsToNumpy
from rlcore.envs.batched.traits import Batched
from rlcore.spec.experiment import EnvConfig


def gives_batches(factory: Callable[..., Any], env_args: dict[str, Any]) -> bool:
    """Whether it takes `num_envs`, and makes anything but a plain environment of it."""
    try:
        if "num_envs" not in inspect.signature(factory).parameters:
            return False
    except ValueError:
        return False
    if isinstance(factory, type):
        return issubclass(factory, VectorEnv) or not issubclass(factory, gym.Env)
    # If it fails, making it in earnest says why.
    with suppress(Exception), global_rng.isolated(0):
        made = factory(**{"num_envs": 1} | deepcopy(env_args))
        is_plain = isinstance(made, gym.Env) and not (
            isinstance(made, VectorEnv) or vmas_env.simulator_in(made)
        )
        made.close()
        return not is_plain
    return True


def is_atari(config: EnvConfig, spec: EnvSpec) -> bool:
    if references.is_envpool(config.env):
        return envpool_env.is_atari(config.env)
    return str(spec.vector_entry_point).startswith("ale_py")


def make(config: EnvConfig, spec: EnvSpec, n_envs: int, threads: int) -> Batched:
    env: Batched = TensorsToNumpy(_bare(config, spec, n_envs, _arguments(config, spec, threads)))
    if env.num_envs != n_envs:
        raise spec_error("env", f"Asked for {n_envs} environments, {config.env} made {env.num_envs}.")
    for field in ("wrappers", "train_wrappers"):
        for wrapper in getattr(config, field):
            wrap = references.load(wrapper.name, field)
            if isinstance(wrap, type) and issubclass(wrap, gym.Wrapper):
                raise spec_error(
                    field,
                    f"{wrapper.name} wraps one environment, and {config.env} is batched. "
                    "Use a vector wrapper, such as gymnasium.wrappers.vector:NormalizeObservation.",
                )
            env = wrap(env, **deepcopy(wrapper.args))
    return BatchedMaskInInfo(env) if config.action_masks else env


def _arguments(config: EnvConfig, spec: EnvSpec, threads: int) -> dict[str, Any]:
    if "num_envs" in config.env_args:
        raise spec_error("env_args", "Leave num_envs out, and set params.n_envs.")
    if config.observe_task:
        raise spec_error("observe_task", "Needs a task family, and a batched environment is none.")
    defaults: dict[str, Any] = {"num_threads": threads} if references.is_envpool(config.env) else {}
    if is_atari(config, spec):
        if config.atari_preprocessing is False:
            raise spec_error(
                "atari_preprocessing", "A batched Atari game is always preprocessed. Leave it out."
            )
        defaults |= {"stack_num": config.frame_stack or 4}
        if not references.is_envpool(config.env):
            # As the plain game is played, and so that returns are the game's own score.
            defaults |= {"num_threads": threads, "reward_clipping": False, "use_fire_reset": False}
    elif config.atari_preprocessing:
        raise spec_error("atari_preprocessing", f"{config.env} is no Atari game. Leave it out.")
    elif (config.frame_stack or 1) > 1:
        raise spec_error(
            "frame_stack", "Of batched environments, only Atari games stack frames. Leave it out."
        )
    return defaults | deepcopy(config.env_args)


def _bare(config: EnvConfig, spec: EnvSpec, n_envs: int, arguments: dict[str, Any]) -> Batched:
    if references.is_envpool(config.env):
        return envpool_env.EnvPool(config.env.removeprefix(references.ENVPOOL), n_envs, **arguments)
    if spec.vector_entry_point:
        env = gym.make_vec(spec, n_envs, "vector_entry_point", **arguments)
        if env.metadata is VectorEnv.metadata:
            # ALE writes its mode into the dictionary that every class without one of its own shares.
            env.metadata = dict(env.metadata)
            VectorEnv.metadata.pop("autoreset_mode", None)
        return env
    assert callable(spec.entry_point)
    made: Any = spec.entry_point(num_envs=n_envs, **arguments)
    if simulator := vmas_env.simulator_in(made):
        return vmas_env.Vmas(simulator)
    if not isinstance(made, VectorEnv):
        raise spec_error(
            "env",
            f"{config.env} takes num_envs, so it must give a VectorEnv, not a {type(made).__name__}.",
        )
    return made
