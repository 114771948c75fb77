"""Several copies of an environment behind one call, in this process or each in its own."""

import contextlib
import multiprocessing
import signal
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, Protocol

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from rlcore.envs.copy import Ending, EnvCopy
from rlcore.errors import RLCoreError
from rlcore.protocols import Array

Arguments = dict[int, tuple[Any, ...]]


class Copies(Protocol):
    observation: Array
    """What each copy shows now. Every call changes it in place."""

    def __len__(self) -> int: ...

    def step(self, playing: list[int], action: Array) -> list[tuple[float, Ending | None]]:
        """`EnvCopy.step` for these copies, each with its row of `action`."""

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        """Calls an `EnvCopy` method on the copies whose indices are the keys, and answers in that order."""

    def close(self) -> None: ...


class LocalCopies:
    def __init__(self, factories: Sequence[Callable[[], EnvCopy]]) -> None:
        self._copies = [factory() for factory in factories]
        self.observation: Array = np.stack([copy.observation for copy in self._copies])
        for copy, row in zip(self._copies, self.observation, strict=True):
            copy.observation = row

    def __len__(self) -> int:
        return len(self._copies)

    def step(self, playing: list[int], action: Array) -> list[tuple[float, Ending | None]]:
        return [self._copies[index].step(action[index]) for index in playing]

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        function = getattr(EnvCopy, method)
        return [function(self._copies[index], *own) for index, own in arguments.items()]

    def close(self) -> None:
        for copy in self._copies:
            copy.close()


class SubprocessCopies:
    def __init__(self, factories: Sequence[Callable[[], EnvCopy]], observation_size: int) -> None:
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

    def step(self, playing: list[int], action: Array) -> list[tuple[float, Ending | None]]:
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


def _serve(factory: Callable[[], EnvCopy], pipe: Connection) -> None:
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
