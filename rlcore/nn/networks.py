"""MLPs, ensembles of them, orthogonal initialization and target networks."""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array
from rlcore.nn.own_encoder import OwnEncoder

ACTIVATIONS = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "mish": nn.Mish,
    "selu": nn.SELU,
}
SIMBA_EXPANSION = 4

ALL = slice(None)

Network = TypeVar("Network", bound=nn.Module)


class SimBaBlock(nn.Module):
    """A residual block with a layer norm before it (Lee et al. 2024, arXiv:2410.09754)."""

    def __init__(self, width: int, activation: str, dropout: float) -> None:
        super().__init__()
        inner = hidden_layers(width, [SIMBA_EXPANSION * width], activation, dropout=dropout)
        self.layers = nn.Sequential(nn.LayerNorm(width), *inner, nn.Linear(SIMBA_EXPANSION * width, width))

    def forward(self, values: Tensor) -> Tensor:
        residual: Tensor = self.layers(values)
        return values + residual


def hidden_layers(
    inputs: int,
    widths: Sequence[int],
    activation: str,
    layer_norm: bool = False,
    dropout: float = 0.0,
    residual: bool = False,
) -> list[nn.Module]:
    """Each is linear, dropout, layer norm and activation, in DroQ's order. Or each is a SimBa block."""
    if residual and widths:
        blocks = (SimBaBlock(width, activation, dropout) for width in widths)
        return [nn.Linear(inputs, widths[0]), *blocks, nn.LayerNorm(widths[-1])]
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise([inputs, *widths]):
        layers.append(nn.Linear(fan_in, fan_out))
        layers += [nn.Dropout(dropout)] if dropout else []
        layers += [nn.LayerNorm(fan_out)] if layer_norm else []
        layers.append(ACTIVATIONS[activation]())
    return layers


def mlp(inputs: int, hidden: Sequence[int], outputs: int, activation: str, **options: Any) -> nn.Sequential:
    """Hidden layers of these widths and a linear output. Options: `layer_norm`, `dropout`, `residual`."""
    layers = hidden_layers(inputs, hidden, activation, **options)
    return nn.Sequential(*layers, nn.Linear([inputs, *hidden][-1], outputs))


def orthogonal_init(network: nn.Sequential, output_gain: float) -> nn.Sequential:
    """Orthogonal weights and zero biases. A user's encoder stays as it was built: it may be pretrained."""
    layers = [layer for layer in _our_modules(network) if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, output_gain if layer is layers[-1] else 2**0.5)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return network


def _our_modules(module: nn.Module) -> Iterator[nn.Module]:
    if not isinstance(module, OwnEncoder):
        yield module
        for child in module.children():
            yield from _our_modules(child)


def output_features(network: nn.Sequential) -> int:
    """How many features its last layer reads."""
    last = network[-1]
    assert isinstance(last, nn.Linear)
    return last.in_features


def shared_depth(first: nn.Sequential, second: nn.Sequential) -> int:
    """How many leading layers need to run only once for both, as they end in a shared encoder."""
    pairs = enumerate(zip(first, second, strict=False), 1)
    return next((depth for depth, (one, other) in pairs if one is other), 0)


class StackedNetworks(nn.Module):
    """As `Ensemble`, for MLPs of any layers. They run one after another."""

    def __init__(self, members: Sequence[nn.Sequential], encoder: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoder, self.members = nn.Sequential(*encoder), nn.ModuleList(members)

    def forward(self, *inputs: Tensor, members: Tensor | slice = ALL) -> Tensor:
        features = self.encoder(torch.cat(inputs, dim=1))
        if isinstance(members, slice):
            return torch.stack([member(features) for member in self.members[members]])
        return torch.stack([member(features) for member in self.members])[members.long()]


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
    """A copy that takes no gradient, as a target network."""
    return copy.deepcopy(network).requires_grad_(False)


class PolyakUpdate:
    """Call it with `tau` to move a target network towards its online one. Buffers are copied."""

    def __init__(self, target: nn.Module, online: nn.Module) -> None:
        self._target, self._online = list(target.parameters()), list(online.parameters())
        self._with_buffers = (target, online) if list(online.buffers()) else None

    @torch.no_grad()
    def __call__(self, tau: float) -> None:
        torch._foreach_lerp_(self._target, self._online, tau)  # type: ignore[arg-type]
        # Such as BatchNorm's statistics, which are running averages already.
        if self._with_buffers:
            for target, online in zip(*(network.buffers() for network in self._with_buffers), strict=True):
                target.copy_(online)

    def at_intervals(self, tau: float, interval: int, start: int, stop: int) -> None:
        """As one update for each multiple of `interval` after step `start`, up to step `stop`."""
        if updates := stop // interval - start // interval:
            self(1 - (1 - tau) ** updates)


def predict(network: Callable[[Tensor], Tensor], inputs: Array, device: torch.device) -> Array:
    """A network's output for an array, as an array and with no gradient."""
    # torch.tensor copies into aligned memory. Matmuls round differently at other alignments.
    with torch.no_grad():
        output: Tensor = network(torch.tensor(inputs, device=device))
    return output.cpu().numpy()
