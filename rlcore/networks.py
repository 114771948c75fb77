"""Network pieces that algorithms share."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import nn

from rlcore.protocols import Array

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU}

Network = TypeVar("Network", bound=nn.Module)


def mlp(inputs: int, hidden: Sequence[int], outputs: int, activation: str) -> nn.Sequential:
    layers: list[nn.Module] = []
    for narrow, wide in pairwise([inputs, *hidden]):
        layers += [nn.Linear(narrow, wide), _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers, nn.Linear(hidden[-1], outputs))


def orthogonal(network: nn.Sequential, output_gain: float) -> nn.Sequential:
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, output_gain if layer is layers[-1] else 2**0.5)
        nn.init.zeros_(layer.bias)
    return network


def frozen_copy(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


class Lagging:
    """Moves a frozen copy towards the network that it was made from."""

    def __init__(self, target: nn.Module, online: nn.Module) -> None:
        self._target, self._online = list(target.parameters()), list(online.parameters())

    @torch.no_grad()
    def move(self, tau: float) -> None:
        torch._foreach_lerp_(self._target, self._online, tau)  # type: ignore[arg-type]


def predict(network: nn.Module, inputs: Array, device: torch.device) -> Array:
    # torch.tensor copies into aligned memory. Matrix products round differently at other alignments.
    with torch.no_grad():
        output: torch.Tensor = network(torch.tensor(inputs, device=device))
    return output.cpu().numpy()
