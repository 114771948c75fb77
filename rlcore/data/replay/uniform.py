"""Uniform replay with n-step returns, which holds each observation once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.observations import ObservationStorage, restore_array

GOES_ON = -1
REWARD, BOOTSTRAPS = -2, -1


class Batch(NamedTuple):
    """The target for a row is `reward + discount * value(next_observation)`."""

    observation: Array | Tensor
    action: Array
    reward: Array
    next_observation: Array | Tensor
    discount: Array


class ReplayBuffer:
    """A ring of steps, each with a slot for every copy of the environment.

    A transition's next observation is in the next step's slot, until a new episode needs that slot.
    Then it moves to the finals.
    """

    def __init__(
        self,
        capacity: int,
        copies: int,
        action_size: int,
        rows: Callable[[int], ObservationStorage],
        rng: np.random.Generator,
    ) -> None:
        self._copies, self._capacity = copies, max(capacity // copies, 1) * copies
        self._slots = self._capacity + copies
        self._rng = rng
        self._added = 0
        self._observations = rows(self._slots)
        self._facts: Array = np.zeros((self._slots, action_size + 2), np.float32)
        self._final: Array = np.zeros(self._slots, np.int64)
        """Which of the finals a transition led to, or GOES_ON."""
        self._finals = _Finals(rows)

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, transitions: Transitions) -> None:
        """Takes all that a sampler gives, in order."""
        copies = self._copies
        for time in range(len(transitions.reward)):
            start = self._added % self._slots
            slots, following = slice(start, start + copies), (start + copies) % self._slots
            if not self._added:
                self._observations.write(slots, transitions.observation[time])
            elif np.count_nonzero(first := transitions.first[time]):
                self._begin(start, np.flatnonzero(first), transitions.observation[time])
            self._observations.write(slice(following, following + copies), transitions.next_observation[time])
            facts = self._facts[slots]
            facts[:, :REWARD] = transitions.action[time]
            facts[:, REWARD] = transitions.reward[time]
            facts[:, BOOTSTRAPS] = ~transitions.terminated[time]
            self._final[slots] = GOES_ON
            self._added += copies

    def _begin(self, start: int, beginning: Array, observation: Array) -> None:
        slots, reached_by = start + beginning, self._added - self._copies + beginning
        oldest = self._added + self._copies - self._capacity
        self._final[slots - self._copies] = self._finals.add(
            self._observations.read(slots), reached_by, oldest
        )
        self._observations.write(slots, observation[beginning])

    def sample(self, size: int, normalizer: Normalizer, gamma: float, n_steps: int = 1) -> Batch:
        """Rewards are summed over `n_steps`, or fewer where the episode or the stored data ends."""
        return self._batch(self._draw(size), normalizer, gamma, n_steps)

    def _draw(self, size: int) -> Array:
        """Transitions by their numbers, which count from the first ever added."""
        # Several times faster than `integers`, and uneven by at most `len(self)` in 2**53.
        return (self._rng.random(size) * len(self)).astype(np.intp) + (self._added - len(self))

    def _batch(self, numbers: Array, normalizer: Normalizer, gamma: float, n_steps: int) -> Batch:
        # `take` wraps by subtracting, so it must not be sent far past the end.
        laps = (self._added - len(self)) // self._slots * self._slots
        first = last = numbers - laps
        facts = self._facts.take(first, axis=0, mode="wrap")
        reward, discount = normalizer.rewards(facts[:, REWARD]), gamma * facts[:, BOOTSTRAPS]
        for _ in range(1, n_steps):
            stored = last + self._copies < self._added - laps
            going = stored & (self._final.take(last, mode="wrap") == GOES_ON)
            last = last + self._copies * going
            later = self._facts.take(last, axis=0, mode="wrap")
            reward = np.where(going, reward + discount * normalizer.rewards(later[:, REWARD]), reward)
            discount = np.where(going, discount * gamma * later[:, BOOTSTRAPS], discount)
        observation = normalizer.batch(self._observations.fetch(first))
        return Batch(observation, facts[:, :REWARD], reward, normalizer.batch(self._reached(last)), discount)

    def _reached(self, slots: Array) -> Array | Tensor:
        reached = self._observations.fetch(slots + self._copies)
        final = self._final.take(slots, mode="wrap")
        if len(ended := (final != GOES_ON).nonzero()[0]):
            self._finals.rows.fetch_into(reached, ended, final[ended] % len(self._finals.rows))
        return reached

    def state_dict(self) -> State:
        return {
            "added": self._added,
            "rng": self._rng.bit_generator.state,
            "observations": self._observations.saved(self._added + self._copies),
            "facts": self._facts[: self._added],
            "final": self._final[: self._added],
            "finals": self._finals.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self._added, self._rng.bit_generator.state = state["added"], state["rng"]
        self._observations.load(state["observations"])
        self._facts, self._final = (
            restore_array(self._facts, state["facts"]),
            restore_array(self._final, state["final"]),
        )
        self._finals.load_state_dict(state["finals"])


class _Finals:
    """The last observations of episodes, numbered as they come. A ring that grows to hold those in use."""

    def __init__(self, rows: Callable[[int], ObservationStorage]) -> None:
        self._new_rows = rows
        self._added = 0
        self.rows = rows(16)
        self._reached_by: Array = np.full(len(self.rows), -1)

    def add(self, observations: Array, reached_by: Array, oldest: int) -> Array:
        """Gives their numbers. Transitions before `oldest` are gone, so their finals may be replaced."""
        numbers = np.arange(self._added, self._added + len(observations))
        while len(numbers) > len(self.rows) or self._reached_by[numbers[-1] % len(self.rows)] >= max(
            oldest, 0
        ):
            self._double()
        self.rows.write(numbers % len(self.rows), observations)
        self._reached_by[numbers % len(self.rows)] = reached_by
        self._added += len(numbers)
        return numbers

    def _double(self) -> None:
        size = len(self.rows)
        numbers = np.arange(max(self._added - size, 0), self._added)
        rows, reached_by = self._new_rows(2 * size), np.full(2 * size, -1)
        reached_by[numbers % (2 * size)] = self._reached_by[numbers % size]
        # In pieces, since bytes pass through float32.
        for piece in np.array_split(numbers, size // 256 + 1):
            rows.write(piece % (2 * size), self.rows.read(piece % size))
        self.rows, self._reached_by = rows, reached_by

    def state_dict(self) -> State:
        return {"added": self._added, "rows": self.rows.saved(self._added), "reached_by": self._reached_by}

    def load_state_dict(self, state: State) -> None:
        self._added, self._reached_by = state["added"], state["reached_by"]
        self.rows = self._new_rows(len(self._reached_by))
        self.rows.load(state["rows"])
