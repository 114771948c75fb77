"""MLPs, ensembles of them, orthogonal initialization and target networks."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU}

ALL = slice(None)

Network = TypeVar("Network", bound=nn.Module)


def mlp(inputs: int, hidden: Sequence[int], outputs: int, activation: str) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise([inputs, *hidden]):
        layers += [nn.Linear(fan_in, fan_out), ACTIVATIONS[activation]()]
    return nn.Sequential(*layers, nn.Linear([inputs, *hidden][-1], outputs))


def orthogonal_init(network: nn.Sequential, output_gain: float) -> nn.Sequential:
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, output_gain if layer is layers[-1] else 2**0.5)
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)
    return network


class Ensemble(nn.Module):
    """Independent MLPs on one input, as batched matmuls. The output is shaped (member, row, output)."""

    def __init__(self, members: Sequence[nn.Sequential], encoder: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoder, self.activation = nn.Sequential(*encoder), members[0][1]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for layers in zip(*(list(member)[::2] for member in members), strict=True):
            self.weights.append(torch.stack([layer.weight.detach().T for layer in layers]))
            self.biases.append(torch.stack([layer.bias.detach()[None] for layer in layers]))

    def forward(self, *inputs: Tensor, members: Tensor | slice = ALL) -> Tensor:
        chosen = members if isinstance(members, slice) else members.long()
        values: Tensor = self.encoder(torch.cat(inputs, dim=1))
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            weight, bias = weight[chosen], bias[chosen]
            values = self.activation(values) if depth else values.expand(len(weight), -1, -1)
            values = torch.bmm(values, weight) + bias
        return values


def frozen_copy(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


class PolyakUpdate:
    """Moves a target network towards its online network."""

    def __init__(self, target: nn.Module, online: nn.Module) -> None:
        self._target, self._online = list(target.parameters()), list(online.parameters())

    @torch.no_grad()
    def __call__(self, tau: float) -> None:
        torch._foreach_lerp_(self._target, self._online, tau)  # type: ignore[arg-type]

    def at_intervals(self, tau: float, interval: int, start: int, stop: int) -> None:
        """As one update for each multiple of `interval` after step `start`, up to step `stop`."""
        if updates := stop // interval - start // interval:
            self(1 - (1 - tau) ** updates)


def predict(network: Callable[[Tensor], Tensor], inputs: Array, device: torch.device) -> Array:
    # torch.tensor copies into aligned memory. Matmuls round differently at other alignments.
    with torch.no_grad():
        output: Tensor = network(torch.tensor(inputs, device=device))
    return output.cpu().numpy()
