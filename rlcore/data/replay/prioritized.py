"""Proportional prioritized experience replay (Schaul et al. 2016, arXiv:1511.05952).

Departure: importance weights are divided by the largest in their batch, not in the whole buffer.
"""

from typing import Any

import numpy as np

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.table import Table
from rlcore.data.replay.uniform import Batch, ReplayBuffer

# A level costs a few calls into NumPy whatever its width. A million leaves have 1,000 roots.
BRANCHES = 32
MIN_PRIORITY = 1e-6


class SumTree:
    """A forest of one depth at any size, so a sample takes as many calls in a large buffer as in a small.

    Sums are worked out afresh from their parts, so they never drift and only the leaves need saving.
    """

    def __init__(self, size: int) -> None:
        self._leaves = Table(-(-size // BRANCHES), (BRANCHES,), np.float64)
        self._sums = np.zeros((-(-size // BRANCHES**2), BRANCHES))
        self._roots = np.zeros(len(self._sums))
        self._changed: list[Array] = []
        """The rows of leaves whose sums are out of date."""

    @property
    def leaves(self) -> Array:
        return self._leaves.rows.reshape(-1)

    def set(self, index: Array, values: Array | float) -> None:
        rows = index // BRANCHES
        if len(self._leaves.rows) < self._leaves.capacity:
            self._leaves.reserve(rows.max(initial=0) + 1)
        self.leaves[index] = values
        self._changed.append(rows)
        if len(self._changed) > 2:
            self._update_sums()

    def _update_sums(self) -> None:
        rows, self._changed = np.concatenate(self._changed), []
        self._sums.reshape(-1)[rows] = self._leaves.rows.take(rows, axis=0).sum(axis=1)
        rows //= BRANCHES
        self._roots[rows] = self._sums.take(rows, axis=0).sum(axis=1)

    def find(self, fractions: Array) -> Array:
        """The leaves at these fractions of the total, each in [0, 1). An empty leaf is never found."""
        if self._changed:
            self._update_sums()
        ends, rows = self._roots.cumsum(), np.arange(len(fractions))
        # Rounding may push a target to the end, and so into the empty leaves that follow.
        target = np.minimum(fractions * ends[-1], np.nextafter(ends[-1], 0))
        index: Array = ends.searchsorted(target, "right")
        target -= ends[index] - self._roots[index]
        for level in (self._sums, self._leaves.rows):
            parts = level.take(index, axis=0)
            ends = parts.cumsum(axis=1)
            target = np.minimum(np.maximum(target, 0), np.nextafter(ends[:, -1], 0))
            branch = (ends > target[:, None]).argmax(axis=1)
            target -= ends[rows, branch] - parts[rows, branch]
            index = index * BRANCHES + branch
        return index


class PrioritizedReplayBuffer(ReplayBuffer):
    def __init__(self, *arguments: Any, alpha: float) -> None:
        super().__init__(*arguments)
        self._alpha = alpha
        self._tree = SumTree(self._slots)
        self._max_priority = 1.0

    def add(self, transitions: Transitions) -> None:
        super().add(transitions)
        new = min(transitions.reward.size, self.capacity)
        slots = np.arange(self._added - new, self._added + self._n_envs) % self._slots
        # The slots after the newest transitions hold only their next observations.
        priorities = np.repeat([self._max_priority, 0.0], [new, self._n_envs])
        if transitions.valid is not None:
            priorities[:new] *= transitions.valid.ravel()[-new:]
        self._tree.set(slots, priorities)

    def sample_by_priority(
        self, size: int, normalizer: Normalizer, gamma: float, n_steps: int, beta: float
    ) -> tuple[Batch, Array, Array]:
        """A batch by stratified sampling of the priorities, its importance weights, and its slots."""
        slots = self._tree.find((np.arange(size) + self.rng.random(size)) / size)
        priority, oldest = self._tree.leaves[slots], self._added - len(self)
        batch = self._batch(oldest + (slots - oldest) % self._slots, normalizer, gamma, n_steps)
        return batch, (priority.min() / priority) ** beta, slots

    def update_priorities(self, slots: Array, errors: Array) -> None:
        # A diverged network is the loop's to report. Until it does, the tree must stay whole.
        priority = (np.abs(np.nan_to_num(errors), dtype=np.float64) + MIN_PRIORITY) ** self._alpha
        self._max_priority = max(self._max_priority, float(priority.max()))
        self._tree.set(slots, priority)

    def state_dict(self) -> State:
        return super().state_dict() | {
            "priorities": self._tree.leaves[: self._added],
            "highest": self._max_priority,
        }

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._max_priority = state["highest"]
        # In pieces, since each leaf that is set copies its 31 neighbours.
        for piece in np.array_split(
            np.arange(len(state["priorities"])), len(state["priorities"]) // 4096 + 1
        ):
            self._tree.set(piece, state["priorities"][piece])
