"""What a `VectorEnv` is like: how it resets, its time limit, and what its sub-environments hide."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from rlcore.envs.layers import Env, is_adapter, layers

Batched = VectorEnv[Any, Any, Any]


def is_ale(env: Batched) -> bool:
    return type(env.unwrapped).__module__.startswith("ale_py")


def autoreset_mode(env: Batched) -> AutoresetMode:
    """How to treat it. Where a partial reset is known to work, it takes the place of the reset step."""
    *wrappers, base = layers(env)
    # Gymnasium's vector wrappers may refuse a partial reset, or count it as a step of all.
    resets_in_part = (type(base) in (SyncVectorEnv, AsyncVectorEnv) or is_ale(env)) and all(
        map(is_adapter, wrappers)
    )
    mode = declared_mode(env) or AutoresetMode.NEXT_STEP
    return AutoresetMode.DISABLED if resets_in_part and mode == AutoresetMode.NEXT_STEP else mode


def declared_mode(env: Batched) -> AutoresetMode | None:
    mode = env.metadata.get("autoreset_mode") or getattr(env.unwrapped, "autoreset_mode", None)
    return AutoresetMode(mode) if mode else None


@contextmanager
def sub_environment(env: Batched) -> Iterator[Env | None]:
    """One like those that it holds, if it is made of plain environments."""
    if isinstance(base := env.unwrapped, SyncVectorEnv):
        yield base.envs[0]
    elif isinstance(base, AsyncVectorEnv):
        with closing(base.env_fns[0]()) as plain:
            yield plain
    else:
        yield None


def time_limit(env: Batched) -> int | None:
    if is_ale(env) and env.spec:
        return int(env.spec.kwargs["max_num_frames_per_episode"] // env.spec.kwargs["frameskip"])
    with sub_environment(env) as plain:
        limit = getattr(plain.spec if plain else env.unwrapped, "max_episode_steps", None)
    return limit if isinstance(limit, int) and 0 < limit < 2**31 - 1 else None
