"""A replay buffer for meta-RL: trials of one length, each on one task."""

import numpy as np

from rlcore.core.protocols import Array, State
from rlcore.data.replay.table import Table


class TrialReplayBuffer:
    """A ring buffer of trials. What a step's columns mean is up to the algorithm."""

    def __init__(self, trials: int, length: int, columns: int, rng: np.random.Generator) -> None:
        self._steps = Table(trials, (length, columns))
        self._tasks: Array = np.zeros(trials, np.int64)
        self._added, self._rng = 0, rng

    def add(self, tasks: Array, steps: Array) -> None:
        slots = np.arange(self._added, self._added + len(tasks)) % len(self._tasks)
        self._tasks[slots] = tasks
        self._steps.write(slots, steps)
        self._added += len(tasks)
        self._index()

    def _index(self) -> None:
        self._by_task = np.argsort(self._tasks[: self._added], kind="stable")
        self._sorted_tasks = self._tasks[self._by_task]

    def sample(self, tasks: int, recent: int, context_size: int, batch_size: int) -> tuple[Array, Array]:
        """For each of some recent trials: steps of that trial, and steps of any trial on its task."""
        rng, steps, slots = self._rng, self._steps.rows, len(self._tasks)
        length = steps.shape[1]
        anchors = (self._added - 1 - rng.integers(min(recent, self._added, slots), size=(tasks, 1))) % slots
        first, stop = (
            np.searchsorted(self._sorted_tasks, self._tasks[anchors], side) for side in ("left", "right")
        )
        same_task = self._by_task[rng.integers(first, stop, size=(tasks, batch_size))]
        context = steps[anchors, rng.integers(length, size=(tasks, context_size))]
        return context, steps[same_task, rng.integers(length, size=same_task.shape)]

    def state_dict(self) -> State:
        return {
            "added": self._added,
            "tasks": self._tasks[: self._added],
            "steps": self._steps.saved(self._added),
        }

    def load_state_dict(self, state: State) -> None:
        self._added = state["added"]
        self._tasks[: len(state["tasks"])] = state["tasks"]
        self._steps.load(state["steps"])
        self._index()
