"""Uniform replay with n-step returns."""

from typing import NamedTuple

import numpy as np

from rlcore.normalizer import Normalizer
from rlcore.protocols import Array, State
from rlcore.transitions import Transitions


class Batch(NamedTuple):
    """The target for a row is `reward + discount * value(next_observation)`."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    discount: Array


class Replay:
    """A ring with one column per copy of the environment, so that a column is a sequence in time."""

    def __init__(
        self, capacity: int, copies: int, observation_size: int, action_size: int, rng: np.random.Generator
    ) -> None:
        self._rows, self._copies = max(capacity // copies, 1), copies
        self._rng = rng
        self._added = 0
        shape = (self._rows, copies)
        # Pages of zeros cost no memory until they are written.
        self._fields: dict[str, Array] = {
            "observation": np.zeros((*shape, observation_size), np.float32),
            "action": np.zeros((*shape, action_size), np.float32),
            "reward": np.zeros(shape, np.float32),
            "next_observation": np.zeros((*shape, observation_size), np.float32),
            "terminated": np.zeros(shape, bool),
            "first": np.zeros(shape, bool),
        }

    def __len__(self) -> int:
        return min(self._added, self._rows) * self._copies

    def add(self, transitions: Transitions) -> None:
        count = len(transitions.reward)
        rows = np.arange(self._added, self._added + count)[-self._rows :] % self._rows
        for name, stored in self._fields.items():
            stored[rows] = getattr(transitions, name)[-self._rows :]
        self._added += count

    def sample(self, size: int, normalizer: Normalizer, gamma: float, n_steps: int = 1) -> Batch:
        """Rewards are summed over `n_steps`, or fewer where the episode or the stored data ends."""
        fields = self._fields
        age, copy = np.divmod(self._rng.integers(len(self), size=size), self._copies)
        start = last = (self._added - 1 - age) % self._rows
        reward = normalizer.rewards(fields["reward"][start, copy])
        discount = np.full(size, gamma, np.float32)
        going = np.ones(size, bool)
        for offset in range(1, n_steps):
            row = (start + offset) % self._rows
            going &= (offset <= age) & ~fields["first"][row, copy]
            reward = np.where(
                going, reward + discount * normalizer.rewards(fields["reward"][row, copy]), reward
            )
            discount = np.where(going, discount * gamma, discount)
            last = np.where(going, row, last)
        return Batch(
            observation=normalizer.observations(fields["observation"][start, copy]),
            action=fields["action"][start, copy],
            reward=reward,
            next_observation=normalizer.observations(fields["next_observation"][last, copy]),
            discount=discount * ~fields["terminated"][last, copy],
        )

    def state_dict(self) -> State:
        filled = {name: stored[: self._added] for name, stored in self._fields.items()}
        return {"added": self._added, "rng": self._rng.bit_generator.state, **filled}

    def load_state_dict(self, state: State) -> None:
        self._added, self._rng.bit_generator.state = state["added"], state["rng"]
        for name, stored in self._fields.items():
            if state[name].shape == stored.shape:
                # Taken over and not copied, since a full buffer may be most of the machine's memory.
                self._fields[name] = state[name]
            else:
                stored[: self._added] = state[name]
