"""Plain environments in worker processes: several in each, with their observations in shared memory."""

import contextlib
import itertools
import multiprocessing
import os
import pickle
import select
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from rlcore.core.errors import RLCoreError, StepError
from rlcore.core.protocols import Array
from rlcore.envs.flat_env import EpisodeEnd
from rlcore.envs.vector.plain import Arguments, PlainVecEnv, SyncVecEnv
from rlcore.envs.vector.protocol import StepResult

SPIN_SECONDS = 0.001

Request = tuple[int, str, tuple[Any, ...]]
"""The number of a `SubprocVecEnv`, a method of its share in a process, and the arguments."""


class EnvProcesses:
    """Worker processes that outlast the environments in them, so that no evaluation waits for new ones."""

    def __init__(self, count: int) -> None:
        # Not fork: the trainer has threads, and may have CUDA.
        context = multiprocessing.get_context("spawn")
        self._pipes, self._processes = [], []
        self.numbers = itertools.count()
        for core in _own_cores(count):
            parent_end, child_end = context.Pipe()
            process = context.Process(target=_serve, args=(child_end, core))
            process.start()
            child_end.close()
            self._pipes.append(parent_end)
            self._processes.append(process)

    def __len__(self) -> int:
        return len(self._pipes)

    def ask(self, requests: dict[int, Request]) -> list[Any]:
        """The replies of the processes whose indices are the keys. They work at the same time."""
        for index, request in requests.items():
            # A dead process is reported below, with its exit code.
            with contextlib.suppress(ConnectionError):
                self._pipes[index].send_bytes(pickle.dumps(request))
        replies = [self._receive(index) for index in requests]
        for _, failure in replies:
            if failure:
                raise failure
        return [result for result, _ in replies]

    def _receive(self, index: int) -> tuple[Any, Exception | None]:
        try:
            result, failure = self._pipes[index].recv()
        except (EOFError, ConnectionError):
            self._processes[index].join()
            code = self._processes[index].exitcode
            return None, RLCoreError(f"A process of the environments ended with code {code}.")
        return result, failure

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(timeout=5)
            process.kill()
            process.join()


class SubprocVecEnv(PlainVecEnv):
    def __init__(
        self, processes: EnvProcesses, factories: Sequence[Callable[[], Any]], size: int, dtype: type
    ) -> None:
        """`size` and `dtype` are those of a flat observation."""
        self._processes, self._number = processes, next(processes.numbers)
        parts = np.array_split(range(len(factories)), min(len(processes), len(factories)))
        self._shares = [slice(int(part[0]), int(part[-1]) + 1) for part in parts]
        # A file, since a container's /dev/shm is small. With no name left, no kill can leave it behind.
        with tempfile.NamedTemporaryFile(prefix="rldeck-observations-") as file:
            self.observation = np.asarray(np.memmap(file.name, dtype, "w+", shape=(len(factories), size)))
            layout = file.name, dtype, self.observation.shape
            self._ask_each(
                "open", lambda share: (list(map(CloudpickleWrapper, factories[share])), layout, share)
            )

    def _ask_each(self, method: str, arguments: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        return self._processes.ask(
            {index: (self._number, method, arguments(share)) for index, share in enumerate(self._shares)}
        )

    def step(self, action: Array, active: Array | None = None) -> StepResult:
        replies = self._ask_each(
            "step", lambda share: (action[share].tobytes(), None if active is None else active[share])
        )
        rewards: list[float] = []
        ends: dict[int, EpisodeEnd] = {}
        for share, (their_rewards, their_ends) in zip(self._shares, replies, strict=True):
            rewards += their_rewards
            ends |= {share.start + index: end for index, end in their_ends.items()}
        return rewards, ends

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        def of_share(share: slice) -> tuple[str, Arguments]:
            theirs = [index for index in arguments if share.start <= index < share.stop]
            return method, {index - share.start: arguments[index] for index in theirs}

        return list(itertools.chain(*self._ask_each("call", of_share)))

    def close(self) -> None:
        with contextlib.suppress(RLCoreError):
            self._ask_each("close", lambda share: ())


def _own_cores(count: int) -> list[int | None]:
    """With no core to spare, the system tends to wake two processes on one. Then each keeps to its own."""
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
    return [*cores] if len(cores) == count > 1 else [None] * count


def _next_message(pipe: Connection, spin: bool) -> bytes:
    """A core that has gone idle takes longer to wake than a policy takes to act."""
    until = time.perf_counter() + spin * SPIN_SECONDS
    while time.perf_counter() < until and not select.select([pipe], [], [], 0)[0]:
        os.sched_yield()
    return pipe.recv_bytes()


def _serve(pipe: Connection, core: int | None) -> None:
    if core is not None:
        os.sched_setaffinity(0, [core])
    # Ctrl-C reaches the whole process group, and the parent still needs the environments for its snapshot.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    shares: dict[int, SyncVecEnv] = {}
    with contextlib.suppress(EOFError, ConnectionError):
        while message := _next_message(pipe, spin=core is not None):
            try:
                pipe.send_bytes(pickle.dumps((_carry_out(shares, *pickle.loads(message)), None)))
            except StepError as error:
                pipe.send((None, error))
            except Exception:
                trace = traceback.format_exc().strip()
                pipe.send((None, RuntimeError(f"An environment raised {trace.splitlines()[-1]}\n\n{trace}")))
    for share in shares.values():
        share.close()


def _carry_out(shares: dict[int, SyncVecEnv], number: int, method: str, arguments: tuple[Any, ...]) -> Any:
    if method == "step":
        # As bytes, since pickling an array takes several times as long.
        envs, (action, active) = shares[number], arguments
        return envs.step(np.frombuffer(action, np.float32).reshape(len(envs.observation), -1), active)
    if method != "open":
        return getattr(shares.pop(number) if method == "close" else shares[number], method)(*arguments)
    factories, (name, dtype, shape), share = arguments
    observation = np.asarray(np.memmap(name, dtype, "r+", shape=shape))[share]
    shares[number] = SyncVecEnv([factory() for factory in factories], observation)
    return None
