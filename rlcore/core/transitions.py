"""What the sampler returns to algorithms: transitions, trajectories and episode statistics."""

from collections.abc import Mapping
from typing import NamedTuple

from rlcore.core.protocols import Array

INFO = "info/"
VALID = "sampler/valid"


class Transitions(NamedTuple):
    """Arrays of shape (time, env, ...), with raw observations and rewards."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    """At the end of an episode it is the final observation, never the next episode's first."""
    terminated: Array
    truncated: Array
    first: Array
    """True where an episode begins."""
    extras: Mapping[str, Array]

    @property
    def valid(self) -> Array | None:
        """False where a batched environment spent the step on a reset, which is no transition.

        None if none did. Such a step has no reward and no end flag, and both it and the next are `first`.
        """
        return self.extras.get(VALID)

    @property
    def info(self) -> dict[str, Array]:
        """The values of the algorithm's `info_keys`, as each step gave them."""
        return {
            name.removeprefix(INFO): array for name, array in self.extras.items() if name.startswith(INFO)
        }


class Trajectory(NamedTuple):
    """One whole episode, with raw observations and rewards."""

    observation: Array
    action: Array
    reward: Array


class Episode(NamedTuple):
    step: int
    """The sampler's step count when it ended."""
    total_reward: float
    """As the wrappers give it."""
    length: int
