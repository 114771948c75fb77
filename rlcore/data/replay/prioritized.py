"""Proportional prioritized experience replay (Schaul et al. 2016, arXiv:1511.05952).

Departure: importance weights are divided by the largest in their batch, not in the whole buffer.
"""

from typing import Any

import numpy as np

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.uniform import Batch, ReplayBuffer

# A wide tree is shallow, and each level costs a few calls into NumPy whatever its width.
BRANCHES = 32
MIN_PRIORITY = 1e-6


class SumTree:
    """Sums are worked out afresh from their parts, so they never drift and only the leaves need saving."""

    def __init__(self, size: int) -> None:
        self._levels: list[Array] = []
        while size > 1 or not self._levels:
            size = -(-size // BRANCHES)
            self._levels.append(np.zeros((size, BRANCHES)))
        self.leaves = self._levels[0].reshape(-1)

    def set(self, index: Array, values: Array | float) -> None:
        self.leaves[index] = values
        for lower, upper in zip(self._levels, self._levels[1:], strict=False):
            index = index // BRANCHES
            upper.reshape(-1)[index] = lower[index].sum(axis=1)

    def find(self, fractions: Array) -> Array:
        """The leaves at these fractions of the total, each in [0, 1). An empty leaf is never found."""
        index, rows = np.zeros(len(fractions), np.intp), np.arange(len(fractions))
        for level in reversed(self._levels):
            parts = level[index]
            ends = parts.cumsum(axis=1)
            # Rounding may push a fraction to 1, and so into the empty leaves that follow.
            target = np.minimum(fractions * ends[:, -1], np.nextafter(ends[:, -1], 0))
            branch = (ends > target[:, None]).argmax(axis=1)
            fractions = np.maximum(1 - (ends[rows, branch] - target) / parts[rows, branch], 0)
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
        new = min(transitions.reward.size, self._capacity)
        slots = np.arange(self._added - new, self._added + self._n_envs) % self._slots
        # The slots after the newest transitions hold only their next observations.
        self._tree.set(slots, np.repeat([self._max_priority, 0.0], [new, self._n_envs]))

    def sample_by_priority(
        self, size: int, normalizer: Normalizer, gamma: float, n_steps: int, beta: float
    ) -> tuple[Batch, Array, Array]:
        """A batch by stratified sampling of the priorities, its importance weights, and its slots."""
        slots = self._tree.find((np.arange(size) + self._rng.random(size)) / size)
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
