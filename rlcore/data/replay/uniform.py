"""A uniform replay buffer with n-step returns, which holds each observation once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rlcore.core.protocols import Array, State
from rlcore.core.transitions import INFO, Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.observations import ObservationStorage
from rlcore.data.replay.table import Table

NOT_FINAL = -1
REWARD, NOT_TERMINATED = -2, -1
RESET_STEPS = "reset_steps"


class Batch(NamedTuple):
    """The target for a row is `reward + discount * value(next_observation)`."""

    observation: Array | Tensor
    action: Array
    reward: Array
    next_observation: Array | Tensor
    discount: Array


class ReplayBuffer:
    """A ring buffer of steps, each with a slot for every environment.

    A transition's next observation is in the next step's slot, until a new episode needs that slot.
    Then it moves to the final observations. A batched environment's reset step takes a slot too, and is
    never sampled.
    """

    def __init__(
        self,
        capacity: int,
        n_envs: int,
        action_size: int,
        make_storage: Callable[[int], ObservationStorage],
        rng: np.random.Generator,
    ) -> None:
        self._n_envs, self.capacity = n_envs, max(capacity // n_envs, 1) * n_envs
        self._slots = self.capacity + n_envs
        self.rng = rng
        self._added = 0
        self._observations = make_storage(self._slots)
        self._tables: dict[str, Table] = {}
        """Those with a row for each slot, by their keys in a snapshot."""
        self._reserved = 0
        self._scalars = self._table("facts", (action_size + 2,))
        """The action, then the columns REWARD and NOT_TERMINATED."""
        self._final = self._table("final", (), np.int64)
        """Which final observation a transition led to, or NOT_FINAL."""
        self._is_reset_step: Table | None = None
        self._final_observations = _FinalObservations(make_storage)
        self._info: dict[str, Table] = {}
        """The values of the algorithm's `info_keys`."""

    def _table(self, name: str, shape: tuple[int, ...], dtype: type = np.float32) -> Table:
        if name not in self._tables:
            self._tables[name], self._reserved = Table(self._slots, shape, dtype), 0
        return self._tables[name]

    def _reserve(self, transitions: int) -> None:
        """Makes room in every table for so many more."""
        if (needed := min(self._added + transitions + self._n_envs, self._slots)) > self._reserved:
            for table in self._tables.values():
                table.reserve(needed)
            self._reserved = min(len(table.rows) for table in self._tables.values())

    def _next_slots(self, transitions: Transitions) -> Array:
        return (self._added + np.arange(transitions.reward.size)) % self._slots

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, transitions: Transitions) -> None:
        """Takes all that a sampler gives, in order."""
        n_envs = self._n_envs
        if transitions.extras or self._is_reset_step:
            self._add_extras(transitions)
        if self._reserved < self._slots:
            self._reserve(transitions.reward.size)
        for time in range(len(transitions.reward)):
            start = self._added % self._slots
            slots, next_start = slice(start, start + n_envs), (start + n_envs) % self._slots
            if not self._added:
                self._observations.write(slots, transitions.observation[time])
            elif len(starting := transitions.first[time].nonzero()[0]):
                self._start_episodes(start, starting, transitions.observation[time])
            self._observations.write(
                slice(next_start, next_start + n_envs), transitions.next_observation[time]
            )
            scalars = self._scalars.rows[slots]
            scalars[:, :REWARD] = transitions.action[time]
            scalars[:, REWARD] = transitions.reward[time]
            scalars[:, NOT_TERMINATED] = ~transitions.terminated[time]
            self._final.rows[slots] = NOT_FINAL
            self._added += n_envs

    def _add_extras(self, transitions: Transitions) -> None:
        slots, valid = self._next_slots(transitions), transitions.valid
        for key, values in transitions.info.items():
            self._info_table(key, values.shape[2:]).write(slots, values.reshape(-1, *values.shape[2:]))
        if valid is not None or self._is_reset_step:
            self._is_reset_step = self._table(RESET_STEPS, (), bool)
            self._is_reset_step.write(slots, np.zeros(len(slots), bool) if valid is None else ~valid.ravel())

    def _info_table(self, key: str, shape: tuple[int, ...]) -> Table:
        self._info[key] = self._table(INFO + key, shape)
        return self._info[key]

    def _start_episodes(self, start: int, starting: Array, observation: Array) -> None:
        slots, owners = start + starting, self._added - self._n_envs + starting
        oldest = self._added + self._n_envs - self.capacity
        self._final.rows[slots - self._n_envs] = self._final_observations.add(
            self._observations.read(slots), owners, oldest
        )
        self._observations.write(slots, observation[starting])

    def sample(self, size: int, normalizer: Normalizer, gamma: float, n_steps: int = 1) -> Batch:
        """Rewards are summed over `n_steps`, or fewer where the episode or the stored data ends."""
        return self._batch(self._sample_indices(size), normalizer, gamma, n_steps)

    def sample_with_info(
        self, size: int, normalizer: Normalizer, gamma: float, n_steps: int = 1
    ) -> tuple[Batch, dict[str, Array]]:
        """As `sample`, with the `info` of each transition's first step."""
        indices = self._sample_indices(size)
        return self._batch(indices, normalizer, gamma, n_steps), self._info_at(indices % self._slots)

    def _info_at(self, slots: Array) -> dict[str, Array]:
        return {key: table.rows[slots] for key, table in self._info.items()}

    def _sample_indices(self, size: int) -> Array:
        """Indices of transitions, which count from the first ever added."""
        # Several times faster than `integers`, and uneven by at most `len(self)` in 2**53.
        indices = (self.rng.random(size) * len(self)).astype(np.intp) + (self._added - len(self))
        if self._is_reset_step and (again := self._is_reset_step.rows[indices % self._slots]).any():
            indices[again] = self._sample_indices(int(again.sum()))
        return indices

    def _batch(self, indices: Array, normalizer: Normalizer, gamma: float, n_steps: int) -> Batch:
        # `take` wraps by subtracting, so it must not be sent far past the end.
        laps = (self._added - len(self)) // self._slots * self._slots
        first = last = indices - laps
        scalars = self._scalars.read(first)
        reward, discount = normalizer.rewards(scalars[:, REWARD]), gamma * scalars[:, NOT_TERMINATED]
        self._summed: list[tuple[Array, Array | float]] = [(first, 1.0)]
        for _ in range(1, n_steps):
            stored = last + self._n_envs < self._added - laps
            continues = stored & (self._final.read(last) == NOT_FINAL)
            last = last + self._n_envs * continues
            later = self._scalars.read(last)
            self._summed.append((last, continues * discount))
            reward = np.where(continues, reward + discount * normalizer.rewards(later[:, REWARD]), reward)
            discount = np.where(continues, discount * gamma * later[:, NOT_TERMINATED], discount)
        observation = normalizer.batch(self._observations.fetch(first))
        return Batch(
            observation,
            scalars[:, :REWARD],
            reward,
            normalizer.batch(self._next_observations(last)),
            discount,
        )

    def summed_steps(self, normalizer: Normalizer, gamma: float) -> tuple[Batch, Array]:
        """The single steps behind the last batch's rewards, and their weights, shaped (step, row)."""
        slots, weights = zip(*self._summed, strict=True)
        indices = np.concatenate(slots) + (self._added - len(self)) // self._slots * self._slots
        return self._batch(indices, normalizer, gamma, 1), np.array(np.broadcast_arrays(*weights))

    def _next_observations(self, slots: Array) -> Array | Tensor:
        next_observation = self._observations.fetch(slots + self._n_envs)
        final = self._final.read(slots)
        if len(ended := (final != NOT_FINAL).nonzero()[0]):
            self._final_observations.rows.fetch_into(
                next_observation, ended, final[ended] % len(self._final_observations.rows)
            )
        return next_observation

    def state_dict(self) -> State:
        return {
            "added": self._added,
            "rng": self.rng.bit_generator.state,
            "observations": self._observations.saved(self._added + self._n_envs),
            "finals": self._final_observations.state_dict(),
            **{name: table.saved(self._added) for name, table in self._tables.items()},
        }

    def load_state_dict(self, state: State) -> None:
        self._added, self.rng.bit_generator.state = state["added"], state["rng"]
        self._observations.load(state["observations"])
        self._final_observations.load_state_dict(state["finals"])
        for name in [name for name in state if name.startswith(INFO)]:
            self._info_table(name.removeprefix(INFO), state[name].shape[1:])
        if RESET_STEPS in state:
            self._is_reset_step = self._table(RESET_STEPS, (), bool)
        for name, table in self._tables.items():
            table.load(state[name])
        self._reserved = 0


class _FinalObservations:
    """The final observations of episodes, in a ring buffer that grows to hold those still in use."""

    def __init__(self, make_storage: Callable[[int], ObservationStorage]) -> None:
        self._make_storage = make_storage
        self._added = 0
        self.rows = make_storage(16)
        self._owners: Array = np.full(len(self.rows), -1)

    def add(self, observations: Array, owners: Array, oldest: int) -> Array:
        """Returns their indices. Those whose transition, or owner, is before `oldest` may be replaced."""
        indices = np.arange(self._added, self._added + len(observations))
        while len(indices) > len(self.rows) or self._owners[indices[-1] % len(self.rows)] >= max(oldest, 0):
            self._double()
        self.rows.write(indices % len(self.rows), observations)
        self._owners[indices % len(self.rows)] = owners
        self._added += len(indices)
        return indices

    def _double(self) -> None:
        size = len(self.rows)
        indices = np.arange(max(self._added - size, 0), self._added)
        rows, owners = self._make_storage(2 * size), np.full(2 * size, -1)
        owners[indices % (2 * size)] = self._owners[indices % size]
        # In pieces, since bytes pass through float32.
        for piece in np.array_split(indices, size // 256 + 1):
            rows.write(piece % (2 * size), self.rows.read(piece % size))
        self.rows, self._owners = rows, owners

    def state_dict(self) -> State:
        return {"added": self._added, "rows": self.rows.saved(self._added), "reached_by": self._owners}

    def load_state_dict(self, state: State) -> None:
        self._added, self._owners = state["added"], state["reached_by"]
        self.rows = self._make_storage(len(self._owners))
        self.rows.load(state["rows"])
