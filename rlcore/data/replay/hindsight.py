"""Hindsight experience replay (Andrychowicz et al. 2017, arXiv:1707.01495).

Replay a transition as if its goal had been one that the episode did reach, so that failures teach too.

Departure: goals are relabelled when a minibatch is sampled, so nothing is stored twice.
"""

from typing import Any

import numpy as np

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.uniform import NOT_TERMINATED, REWARD, Batch, ReplayBuffer
from rlcore.envs.goals import Goals

IN_PROGRESS = -1


class HindsightReplayBuffer(ReplayBuffer):
    """Its observations must be in the host's memory, where the environment can compute rewards."""

    def __init__(self, *arguments: Any, goals: Goals, strategy: str, relabel_probability: float) -> None:
        super().__init__(*arguments)
        self._goals, self._strategy, self._relabel_probability = goals, strategy, relabel_probability
        self._episode = self._table("episode", (2,), np.int64)
        """The indices of the first and the last transition of each slot's episode."""
        self._episode_start: Array = np.arange(self._n_envs)

    def add(self, transitions: Transitions) -> None:
        indices = self._added + np.arange(transitions.reward.size).reshape(-1, self._n_envs)
        super().add(transitions)
        for row, first in zip(indices, transitions.first, strict=True):
            for env in np.flatnonzero(first):
                oldest = max(self._episode_start[env], row[env] - self.capacity)
                finished = np.arange(oldest, row[env], self._n_envs)
                self._episode.rows[finished % self._slots, 1] = row[env] - self._n_envs
                self._episode_start[env] = row[env]
            self._episode.rows[row % self._slots, 0] = self._episode_start
            self._episode.rows[row % self._slots, 1] = IN_PROGRESS

    def sample(self, size: int, normalizer: Normalizer, gamma: float, n_steps: int = 1) -> Batch:
        indices = self._sample_indices(size)
        slots, goals = indices % self._slots, self._goals
        observation, next_observation = (
            self._observations.read(slots),
            np.asarray(self._next_observations(slots)),
        )
        scalars = self._scalars.rows[slots]
        if len(relabelled := np.flatnonzero(self.rng.random(size) < self._relabel_probability)):
            goal = self._next_observations(self._goal_indices(indices[relabelled]) % self._slots)[
                :, goals.achieved
            ]
            observation[relabelled, goals.desired] = next_observation[relabelled, goals.desired] = goal
            reward, terminated = goals.recompute(
                next_observation[relabelled],
                scalars[relabelled, NOT_TERMINATED] == 0,
                self._info_at(slots[relabelled]),
            )
            scalars[relabelled, REWARD], scalars[relabelled, NOT_TERMINATED] = reward, ~terminated
        return Batch(
            normalizer.observations(observation),
            scalars[:, :REWARD],
            normalizer.rewards(scalars[:, REWARD]),
            normalizer.observations(next_observation),
            gamma * scalars[:, NOT_TERMINATED],
        )

    def _goal_indices(self, indices: Array) -> Array:
        """For each transition, one of the same episode whose achieved goal becomes its goal."""
        first, last = self._episode.rows[indices % self._slots].T
        env = indices % self._n_envs
        last = np.where(last == IN_PROGRESS, self._added - self._n_envs + env, last)
        oldest = np.maximum(first, self._added - len(self) + env)
        earliest = {"future": indices, "final": last, "episode": oldest}[self._strategy]
        return np.asarray(earliest + self._n_envs * self.rng.integers((last - earliest) // self._n_envs + 1))

    def state_dict(self) -> State:
        return super().state_dict() | {"began": self._episode_start}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._episode_start = state["began"]
