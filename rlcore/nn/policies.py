"""Adapters that make a `Policy` of a function or of a network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array, Decision, Policy
from rlcore.nn.masks import NO_MASK, ActionMask
from rlcore.nn.networks import predict


@dataclass(frozen=True)
class StatelessPolicy:
    """A policy that is a function of the observation alone."""

    choose: Callable[[Array], Array]

    def act(self, observation: Array, memory: Array | None) -> Decision:
        return Decision(self.choose(observation))


@dataclass(frozen=True)
class StatefulPolicy:
    """A policy that is a function of the observation and its memory."""

    choose: Callable[[Array, Array | None], tuple[Array, Array | None]]

    def act(self, observation: Array, memory: Array | None) -> Decision:
        return Decision(*self.choose(observation, memory))


@dataclass(frozen=True)
class FunctionPolicy:
    """A policy whose function gives the whole decision, with its extras."""

    decide: Callable[[Array, Array | None], Decision]

    def act(self, observation: Array, memory: Array | None) -> Decision:
        return self.decide(observation, memory)


def uniform_random_policy(actions: int, rng: np.random.Generator) -> Policy:
    """Continuous actions, sampled uniformly within their bounds."""
    return StatelessPolicy(lambda observation: rng.uniform(-1, 1, (len(observation), actions)))


class DeterministicPolicy(nn.Module):
    """A network, and how its output becomes an action. As a module, it can be exported."""

    def __init__(
        self,
        network: nn.Module,
        to_action: Callable[[Tensor], Tensor],
        device: torch.device,
        mask: ActionMask = NO_MASK,
    ) -> None:
        super().__init__()
        self.network, self._to_action, self._device, self._mask = network, to_action, device, mask

    def forward(self, observation: Tensor) -> Tensor:
        """The actions for a batch."""
        return self._to_action(self._mask(self.network(observation), observation))

    def act(self, observation: Array, memory: Array | None) -> Decision:
        return Decision(predict(self, observation, self._device))


def memory_or_initial(initial: Array, memory: Array | None) -> Array:
    """Each row of memory, or the initial one where that is zero because an episode begins."""
    if memory is None:
        return initial
    return np.where(memory.any(axis=1, keepdims=True), memory, initial)
