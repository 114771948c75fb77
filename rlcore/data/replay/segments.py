"""A replay buffer of trajectory segments, for multi-step targets such as Retrace."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space

from rlcore.core.transitions import Transitions
from rlcore.data.replay.observations import ObservationStorage
from rlcore.data.replay.uniform import NOT_TERMINATED, REWARD, ReplayBuffer


class SegmentReplayBuffer(ReplayBuffer):
    """With each action it keeps the `probabilities` that the policy gave, from the transitions' extras."""

    def __init__(
        self,
        capacity: int,
        n_envs: int,
        choices: int,
        space: Space[Any],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(capacity, n_envs, 1, partial(ObservationStorage, space), rng)
        self._probabilities = self._table("probabilities", (choices,))

    def add(self, transitions: Transitions) -> None:
        """Takes all that a sampler gives, in order."""
        slots = self._next_slots(transitions)
        self._probabilities.write(slots, transitions.extras["probabilities"].reshape(len(slots), -1))
        super().add(transitions)

    def sample_segments(self, length: int, count: int) -> Transitions:
        """Each from a random environment and step. The buffer must hold `length` steps of every one."""
        starts = self.rng.integers(self._added - len(self), self._added - (length - 1) * self._n_envs, count)
        slots = (starts + self._n_envs * np.arange(length)[:, None]) % self._slots
        scalars = self._scalars.rows[slots]
        terminated, ended = scalars[..., NOT_TERMINATED] == 0, self._final.rows[slots] >= 0
        return Transitions(
            self._observations.read(slots.ravel()).reshape(length, count, -1),
            scalars[..., :REWARD],
            scalars[..., REWARD],
            np.asarray(self._next_observations(slots.ravel())).reshape(length, count, -1),
            terminated,
            ended & ~terminated,
            self._final.rows[slots - self._n_envs] >= 0,
            {"probabilities": self._probabilities.rows[slots]},
        )
