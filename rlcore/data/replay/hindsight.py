"""Hindsight experience replay (Andrychowicz et al. 2017, arXiv:1707.01495).

Replay a transition as if its goal had been one that the episode did reach, so that failures pay too.

Departure: goals are swapped when a batch is drawn, so nothing is stored twice.
"""

from typing import Any

import numpy as np

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.observations import restore_array
from rlcore.data.replay.uniform import BOOTSTRAPS, REWARD, Batch, ReplayBuffer
from rlcore.envs.goals import Goals

UNDER_WAY = -1


class HindsightReplayBuffer(ReplayBuffer):
    """Its observations must be in the host's memory, where the environment can judge them."""

    def __init__(self, *arguments: Any, goals: Goals, strategy: str, swapped_share: float) -> None:
        super().__init__(*arguments)
        self._goals, self._strategy, self._swapped_share = goals, strategy, swapped_share
        self._episode: Array = np.zeros((self._slots, 2), np.int64)
        """The numbers of the first and the last transition of each slot's episode."""
        self._began: Array = np.arange(self._copies)

    def add(self, transitions: Transitions) -> None:
        numbers = self._added + np.arange(transitions.reward.size).reshape(-1, self._copies)
        super().add(transitions)
        for row, first in zip(numbers, transitions.first, strict=True):
            for copy in np.flatnonzero(first):
                oldest = max(self._began[copy], row[copy] - self._capacity)
                over = np.arange(oldest, row[copy], self._copies)
                self._episode[over % self._slots, 1] = row[copy] - self._copies
                self._began[copy] = row[copy]
            self._episode[row % self._slots, 0] = self._began
            self._episode[row % self._slots, 1] = UNDER_WAY

    def sample(self, size: int, normalizer: Normalizer, gamma: float, n_steps: int = 1) -> Batch:
        numbers = self._draw(size)
        slots, goals = numbers % self._slots, self._goals
        observation, reached = self._observations.read(slots), np.asarray(self._reached(slots))
        facts = self._facts[slots]
        if len(swapped := np.flatnonzero(self._rng.random(size) < self._swapped_share)):
            goal = self._reached(self._sources(numbers[swapped]) % self._slots)[:, goals.achieved]
            observation[swapped, goals.desired] = reached[swapped, goals.desired] = goal
            reward, terminated = goals.outcome(reached[swapped], facts[swapped, BOOTSTRAPS] == 0)
            facts[swapped, REWARD], facts[swapped, BOOTSTRAPS] = reward, ~terminated
        return Batch(
            normalizer.observations(observation),
            facts[:, :REWARD],
            normalizer.rewards(facts[:, REWARD]),
            normalizer.observations(reached),
            gamma * facts[:, BOOTSTRAPS],
        )

    def _sources(self, numbers: Array) -> Array:
        """For each transition, one of the same episode whose outcome becomes its goal."""
        first, last = self._episode[numbers % self._slots].T
        copy = numbers % self._copies
        last = np.where(last == UNDER_WAY, self._added - self._copies + copy, last)
        oldest = np.maximum(first, self._added - len(self) + copy)
        earliest = {"future": numbers, "final": last, "episode": oldest}[self._strategy]
        return np.asarray(earliest + self._copies * self._rng.integers((last - earliest) // self._copies + 1))

    def state_dict(self) -> State:
        return super().state_dict() | {"episode": self._episode[: self._added], "began": self._began}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._episode, self._began = restore_array(self._episode, state["episode"]), state["began"]
