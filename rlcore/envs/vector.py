"""Vector environments: several environments behind one call, in this process or each in a subprocess."""

import contextlib
import copy
import multiprocessing
import signal
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Protocol

import numpy as np
from gymnasium.spaces import flatdim
from gymnasium.vector.utils import CloudpickleWrapper

from rlcore.core import global_rng
from rlcore.core.errors import RLCoreError, StepError
from rlcore.core.protocols import Array
from rlcore.envs import catalog
from rlcore.envs.action_masks import mask_size
from rlcore.envs.flat_env import EpisodeEnd, FlatEnv, StepOptions
from rlcore.spec.experiment import EnvConfig

Arguments = dict[int, tuple[Any, ...]]


class VecEnv(Protocol):
    observation: Array
    """A row for each environment. Every call changes it in place."""

    def __len__(self) -> int: ...

    def step(self, active: list[int], action: Array) -> list[tuple[float, EpisodeEnd | None]]:
        """Steps the environments with these indices, each with its row of `action`."""

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        """Calls a method of the environments whose indices are the keys, in that order."""

    def close(self) -> None: ...


class SyncVecEnv:
    def __init__(self, factories: Sequence[Callable[[], FlatEnv]]) -> None:
        self._envs = [factory() for factory in factories]
        self.observation: Array = np.stack([env.observation for env in self._envs])
        for env, row in zip(self._envs, self.observation, strict=True):
            env.observation = row

    def __len__(self) -> int:
        return len(self._envs)

    def step(self, active: list[int], action: Array) -> list[tuple[float, EpisodeEnd | None]]:
        return [self._envs[index].step(action[index]) for index in active]

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        return [getattr(self._envs[index], method)(*args) for index, args in arguments.items()]

    def close(self) -> None:
        for env in self._envs:
            env.close()


class SubprocVecEnv:
    def __init__(self, factories: Sequence[Callable[[], FlatEnv]], observation_size: int) -> None:
        self.observation: Array = np.zeros((len(factories), observation_size), np.float32)
        # Not fork: the trainer has threads, and may have CUDA.
        context = multiprocessing.get_context("spawn")
        self._pipes, self._processes = [], []
        for factory in factories:
            parent_end, child_end = context.Pipe()
            process = context.Process(target=_subprocess_main, args=(CloudpickleWrapper(factory), child_end))
            process.start()
            child_end.close()
            self._pipes.append(parent_end)
            self._processes.append(process)

    def __len__(self) -> int:
        return len(self._pipes)

    def step(self, active: list[int], action: Array) -> list[tuple[float, EpisodeEnd | None]]:
        return self.call("step", {index: (action[index],) for index in active})

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        for index, args in arguments.items():
            # A dead process is reported below, with its exit code.
            with contextlib.suppress(ConnectionError):
                self._pipes[index].send((method, args))
        return [self._receive(index) for index in arguments]

    def _receive(self, index: int) -> Any:
        try:
            result, observation, failure = self._pipes[index].recv()
        except (EOFError, ConnectionError):
            self._processes[index].join()
            code = self._processes[index].exitcode
            raise RLCoreError(f"The process of environment {index} ended with code {code}.") from None
        if isinstance(failure, StepError):
            raise failure
        if failure:
            raise RuntimeError(f"Environment {index} raised {failure.splitlines()[-1]}\n\n{failure}")
        self.observation[index] = observation
        return result

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(timeout=5)
            process.kill()
            process.join()


def _subprocess_main(factory: Callable[[], FlatEnv], pipe: Connection) -> None:
    # Ctrl-C reaches the whole process group, and the parent still needs this environment for its snapshot.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            with contextlib.closing(factory()) as env:
                while True:
                    method, arguments = pipe.recv()
                    pipe.send((getattr(env, method)(*arguments), env.observation, None))
        except StepError as error:
            pipe.send((None, None, error))
        except Exception:
            # Once the parent has closed its end, this fails too and the process ends quietly.
            pipe.send((None, None, traceback.format_exc().strip()))


def _with_seeded_globals(factory: Callable[[], FlatEnv], seed: int) -> FlatEnv:
    global_rng.seed(seed)
    return factory()


def make_vec_env(
    config: EnvConfig,
    seeds: list[np.random.Generator],
    subprocesses: bool,
    options: StepOptions,
    kind: type[FlatEnv] = FlatEnv,
) -> VecEnv:
    make, options = catalog.env_factory(config), options._replace(masked=bool(config.action_masks))
    factories = [partial(kind, make, rng, options) for rng in seeds]
    if not subprocesses:
        return SyncVecEnv(factories)
    env = catalog.inspect(config)
    # From a copy of each stream, which the episodes' seeds come from as well.
    seeded = [
        partial(_with_seeded_globals, factory, int(copy.deepcopy(rng).spawn(1)[0].integers(2**32)))
        for factory, rng in zip(factories, seeds, strict=True)
    ]
    return SubprocVecEnv(
        seeded, flatdim(env.observation_space) + options.masked * mask_size(env.action_space)
    )
