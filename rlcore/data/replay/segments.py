"""Replay of unbroken stretches of steps, for methods whose targets run along them."""

from collections.abc import Callable

import numpy as np

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.data.replay.observations import ObservationStorage, restore_array
from rlcore.data.replay.uniform import BOOTSTRAPS, REWARD, ReplayBuffer


class SegmentReplayBuffer(ReplayBuffer):
    """With each action it keeps the `probabilities` that the policy gave, from the transitions' extras."""

    def __init__(
        self,
        capacity: int,
        copies: int,
        choices: int,
        rows: Callable[[int], ObservationStorage],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(capacity, copies, 1, rows, rng)
        self._probabilities: Array = np.zeros((self._slots, choices), np.float32)

    def add(self, transitions: Transitions) -> None:
        slots = (self._added + np.arange(transitions.reward.size)) % self._slots
        self._probabilities[slots] = transitions.extras["probabilities"].reshape(len(slots), -1)
        super().add(transitions)

    def segments(self, length: int, count: int) -> Transitions:
        """Each from a random copy and step. The buffer must hold `length` steps of every copy."""
        starts = self._rng.integers(self._added - len(self), self._added - (length - 1) * self._copies, count)
        slots = (starts + self._copies * np.arange(length)[:, None]) % self._slots
        facts = self._facts[slots]
        terminated, ended = facts[..., BOOTSTRAPS] == 0, self._final[slots] >= 0
        return Transitions(
            self._observations.read(slots.ravel()).reshape(length, count, -1),
            facts[..., :REWARD],
            facts[..., REWARD],
            np.asarray(self._reached(slots.ravel())).reshape(length, count, -1),
            terminated,
            ended & ~terminated,
            self._final[slots - self._copies] >= 0,
            {"probabilities": self._probabilities[slots]},
        )

    def state_dict(self) -> State:
        return super().state_dict() | {"probabilities": self._probabilities[: self._added]}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._probabilities = restore_array(self._probabilities, state["probabilities"])
