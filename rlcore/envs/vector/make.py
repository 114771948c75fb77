"""Makes the kind of `VecEnv` that an environment and a run's settings call for."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from rlcore.core import global_rng
from rlcore.envs import catalog
from rlcore.envs.action_masks import mask_size
from rlcore.envs.batched.resumable import ResumableBatchedEnv
from rlcore.envs.batched.stepping import BatchedEnv
from rlcore.envs.flat_env import FlatEnv, StepOptions
from rlcore.envs.resumable import ResumableEnv
from rlcore.envs.vector.plain import SyncVecEnv
from rlcore.envs.vector.processes import EnvProcesses, SubprocVecEnv
from rlcore.envs.vector.protocol import VecEnv
from rlcore.spec.experiment import EnvConfig


def make_vec_env(
    config: EnvConfig,
    seeds: list[np.random.Generator],
    options: StepOptions,
    *,
    resumable: bool = False,
    processes: EnvProcesses | None = None,
    threads: int = 1,
) -> VecEnv:
    """One environment for each of `seeds`. `processes` are for plain ones, and `threads` for batched ones."""
    options = options._replace(masked=bool(config.action_masks))
    if catalog.is_batched(config):
        batched = catalog.batched_env(config, len(seeds), threads)
        return (ResumableBatchedEnv if resumable else BatchedEnv)(batched, seeds[0], options)
    kind, make = ResumableEnv if resumable else FlatEnv, catalog.env_factory(config)
    factories: list[Callable[[], Any]] = [partial(kind, make, rng, options) for rng in seeds]
    if not processes:
        return SyncVecEnv([factory() for factory in factories])
    env = catalog.inspect(config)
    if not env.is_well_known:
        # From a copy of each stream, which the episodes' seeds come from as well.
        factories = [
            partial(_WithOwnGlobals, factory, int(copy.deepcopy(rng).spawn(1)[0].integers(2**32)))
            for factory, rng in zip(factories, seeds, strict=True)
        ]
    size = flatdim(env.observation_space) + options.masked * mask_size(env.action_space)
    return SubprocVecEnv(processes, factories, size, options.dtype)


class _WithOwnGlobals:
    """A `FlatEnv` with global generators of its own, so that it does not matter which share its process."""

    def __init__(self, factory: Callable[[], FlatEnv], seed: int) -> None:
        self._globals = global_rng.OwnGenerators(seed)
        with self._globals:
            self._env = factory()

    @property
    def observation(self) -> Any:
        return self._env.observation

    @observation.setter
    def observation(self, row: Any) -> None:
        self._env.observation = row

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            with self._globals:
                return getattr(self._env, method)(*arguments)

        return call
