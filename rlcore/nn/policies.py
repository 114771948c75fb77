"""Policies that algorithms share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array, Decision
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


def uniform_random_policy(actions: int, rng: np.random.Generator) -> StatelessPolicy:
    """Continuous actions from anywhere within their bounds."""
    return StatelessPolicy(lambda observation: rng.uniform(-1, 1, (len(observation), actions)))


class DeterministicPolicy(nn.Module):
    """A network, and how to read an action from its output. As a module, it can be exported."""

    def __init__(self, network: nn.Module, read: Callable[[Tensor], Tensor], device: torch.device) -> None:
        super().__init__()
        self.network, self._read, self._device = network, read, device

    def forward(self, observation: Tensor) -> Tensor:
        return self._read(self.network(observation))

    def act(self, observation: Array, memory: Array | None) -> Decision:
        return Decision(predict(self, observation, self._device))


def memory_or_initial(fresh: Array, memory: Array | None) -> Array:
    """Each row of memory, or the fresh one where that is blank because an episode begins."""
    if memory is None:
        return fresh
    return np.where(memory.any(axis=1, keepdims=True), memory, fresh)
