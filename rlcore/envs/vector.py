"""Several copies of an environment behind one call, in this process or each in its own."""

import contextlib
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

from rlcore.core.errors import RLCoreError
from rlcore.core.protocols import Array
from rlcore.envs import catalog
from rlcore.envs.resumable import EpisodeEnd, ResumableEnv
from rlcore.spec.experiment import ExperimentSpec

Arguments = dict[int, tuple[Any, ...]]


class VecEnv(Protocol):
    observation: Array
    """What each copy shows now. Every call changes it in place."""

    def __len__(self) -> int: ...

    def step(self, playing: list[int], action: Array) -> list[tuple[float, EpisodeEnd | None]]:
        """`EnvCopy.step` for these copies, each with its row of `action`."""

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        """Calls an `EnvCopy` method on the copies whose indices are the keys, and answers in that order."""

    def close(self) -> None: ...


class SyncVecEnv:
    def __init__(self, factories: Sequence[Callable[[], ResumableEnv]]) -> None:
        self._copies = [factory() for factory in factories]
        self.observation: Array = np.stack([copy.observation for copy in self._copies])
        for copy, row in zip(self._copies, self.observation, strict=True):
            copy.observation = row

    def __len__(self) -> int:
        return len(self._copies)

    def step(self, playing: list[int], action: Array) -> list[tuple[float, EpisodeEnd | None]]:
        return [self._copies[index].step(action[index]) for index in playing]

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        function = getattr(ResumableEnv, method)
        return [function(self._copies[index], *own) for index, own in arguments.items()]

    def close(self) -> None:
        for copy in self._copies:
            copy.close()


class SubprocVecEnv:
    def __init__(self, factories: Sequence[Callable[[], ResumableEnv]], observation_size: int) -> None:
        self.observation: Array = np.zeros((len(factories), observation_size), np.float32)
        # Not fork: the trainer has threads, and may have CUDA.
        context = multiprocessing.get_context("spawn")
        self._pipes, self._processes = [], []
        for factory in factories:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(CloudpickleWrapper(factory), theirs))
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def __len__(self) -> int:
        return len(self._pipes)

    def step(self, playing: list[int], action: Array) -> list[tuple[float, EpisodeEnd | None]]:
        return self.call("step", {index: (action[index],) for index in playing})

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        for index, own in arguments.items():
            # A dead process is reported below, with its exit code.
            with contextlib.suppress(ConnectionError):
                self._pipes[index].send((method, own))
        return [self._answer(index) for index in arguments]

    def _answer(self, index: int) -> Any:
        try:
            answer, observation, failure = self._pipes[index].recv()
        except (EOFError, ConnectionError):
            self._processes[index].join()
            code = self._processes[index].exitcode
            raise RLCoreError(f"The process of environment copy {index} ended with code {code}.") from None
        if failure:
            raise RuntimeError(f"Environment copy {index} raised {failure.splitlines()[-1]}\n\n{failure}")
        self.observation[index] = observation
        return answer

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(timeout=5)
            process.kill()
            process.join()


def _serve(factory: Callable[[], ResumableEnv], pipe: Connection) -> None:
    # Ctrl-C reaches the whole process group, and the parent still needs this copy for its snapshot.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            with contextlib.closing(factory()) as copy:
                while True:
                    method, arguments = pipe.recv()
                    pipe.send((getattr(copy, method)(*arguments), copy.observation, None))
        except Exception:
            # Once the parent has closed its end, this fails too and the process ends quietly.
            pipe.send((None, None, traceback.format_exc().strip()))


def make_vec_env(
    spec: ExperimentSpec, seeds: list[np.random.Generator], subprocesses: bool, max_length: int | None = None
) -> VecEnv:
    make = catalog.env_factory(spec)
    factories = [partial(ResumableEnv, make, own, max_length) for own in seeds]
    if not subprocesses:
        return SyncVecEnv(factories)
    return SubprocVecEnv(factories, flatdim(catalog.inspect(spec).observation_space))
