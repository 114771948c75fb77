"""What the sampler hands to algorithms."""

from collections.abc import Mapping
from typing import NamedTuple

from rlcore.core.protocols import Array


class Transitions(NamedTuple):
    """Arrays of shape (time, copy, ...), with raw observations and rewards."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    """Where the action led, also at the end of an episode: never the next episode's start."""
    terminated: Array
    truncated: Array
    first: Array
    """True where an episode begins."""
    extras: Mapping[str, Array]


class Trajectory(NamedTuple):
    """One whole episode, with raw observations and rewards."""

    observation: Array
    action: Array
    reward: Array


class Episode(NamedTuple):
    step: int
    """The sampler's step count when it ended."""
    total_reward: float
    length: int
