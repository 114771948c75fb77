"""Training and acting modes. Networks are in acting mode, but for the moment of their own gradient step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from rlcore.nn.batch_renorm import BatchRenorm
from rlcore.nn.networks import ACTIVATIONS

_SAME_IN_BOTH = {
    *(nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.Identity),
    *(nn.Linear, nn.Conv2d, nn.MaxPool2d, nn.LayerNorm, *ACTIVATIONS.values()),
}


def may_depend_on_mode(network: nn.Module) -> bool:
    """False where all its layers are known not to, which saves the switching."""
    return any(
        isinstance(layer, BatchRenorm)
        or (type(layer) not in _SAME_IN_BOTH and not type(layer).__module__.startswith("rlcore."))
        for layer in network.modules()
    )


def needs_training_mode(network: nn.Module) -> str | None:
    """The name of a layer that does nothing, or never updates its statistics, in acting mode."""
    for layer in network.modules():
        drops = isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0
        if drops or getattr(layer, "track_running_stats", False):
            return type(layer).__name__
    return None


def with_dropout_of(trained: nn.Module, read: nn.Module) -> nn.Module:
    """What to give a gradient step, so that a network which its loss only reads has its dropout on too."""
    layers = [layer for layer in read.modules() if isinstance(layer, nn.Dropout)]
    return nn.ModuleList([trained, *layers]) if layers else trained


@contextmanager
def acting_mode(network: nn.Module) -> Iterator[None]:
    """Afterwards each layer has its mode back, for an algorithm that switches them itself."""
    training = [layer for layer in network.modules() if layer.training]
    network.eval()
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


class Detached(nn.Module):
    """An actor's view of the encoder that its critic trains."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def train(self, mode: bool = True) -> Self:
        """The critic's step switches it."""
        return self

    @torch.no_grad()
    def forward(self, observation: Tensor) -> Tensor:
        features: Tensor = self.encoder(observation)
        return features


def trained_parameters(network: nn.Module) -> dict[str, nn.Parameter]:
    """Without those that are frozen, and those of a `Detached` encoder."""
    detached = [layer for layer in network.modules() if isinstance(layer, Detached)]
    borrowed = {id(parameter) for layer in detached for parameter in layer.parameters()}
    return {
        name: parameter
        for name, parameter in network.named_parameters()
        if parameter.requires_grad and id(parameter) not in borrowed
    }
