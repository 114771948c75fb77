"""Policies that algorithms share."""

from collections.abc import Callable
from dataclasses import dataclass

from rlcore.protocols import Array, Decision


@dataclass(frozen=True)
class Memoryless:
    """A policy that is a function of the observation alone."""

    choose: Callable[[Array], Array]

    def act(self, observation: Array, memory: Array | None) -> Decision:
        return Decision(self.choose(observation))
