"""A `VecEnv` of plain Gymnasium environments, which are stepped one by one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlcore.core.protocols import Array, State
from rlcore.envs.flat_env import FlatEnv
from rlcore.envs.resumable import Restored
from rlcore.envs.vector.protocol import StepResult

Arguments = dict[int, tuple[Any, ...]]


class PlainVecEnv(ABC):
    """All but `step` and `close`, in terms of `call`."""

    observation: Array
    resetting: list[int] = []
    batched = False

    @abstractmethod
    def call(self, method: str, arguments: Arguments) -> list[Any]:
        """Calls a method of the `FlatEnv`s whose indices are the keys, which are in ascending order."""

    def _call_all(self, method: str, *arguments: Any) -> list[Any]:
        return self.call(method, dict.fromkeys(range(len(self.observation)), arguments))

    def reset(self, indices: Sequence[int]) -> None:
        self.call("reset", dict.fromkeys(indices, ()))

    def asked_info(self) -> list[Array]:
        return [np.array(values) for values in zip(*self._call_all("asked_info"), strict=True)]

    def set_tasks(self, tasks: Sequence[int], held_out: bool) -> None:
        indices = range(len(self.observation))
        self.call(
            "set_task", {index: (int(task), held_out) for index, task in zip(indices, tasks, strict=True)}
        )

    def set_attribute(self, name: str, value: Any) -> None:
        self._call_all("set_attribute", name, value)

    def statistics(self) -> State:
        return dict(self.call("statistics", {0: ()})[0])

    def load_statistics(self, statistics: State, frozen: bool) -> None:
        self._call_all("load_statistics", statistics, frozen)

    def render(self) -> Any:
        return self.call("render", {0: ()})[0]

    def state_dicts(self) -> list[State]:
        return self._call_all("state_dict")

    def restore(self, saved: list[State]) -> list[Restored]:
        return self.call("restore", {index: (state,) for index, state in enumerate(saved)})


class SyncVecEnv(PlainVecEnv):
    """In this process. The observations go into `observation`, if it is given."""

    def __init__(self, envs: Sequence[FlatEnv], observation: Array | None = None) -> None:
        self._envs = envs
        self.observation = np.stack([env.observation for env in envs]) if observation is None else observation
        for env, row in zip(envs, self.observation, strict=True):
            env.observation = row

    def step(self, action: Array, active: Array | None = None) -> StepResult:
        envs = self._envs
        rewards, ends = [0.0] * len(envs), {}
        for index in range(len(envs)) if active is None else active.nonzero()[0].tolist():
            rewards[index], end = envs[index].step(action[index])
            if end is not None:
                ends[index] = end
        return rewards, ends

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        return [getattr(self._envs[index], method)(*args) for index, args in arguments.items()]

    def close(self) -> None:
        for env in self._envs:
            env.close()
