"""Noisy networks, which learn how much noise their weights have (Fortunato et al., arXiv:1706.10295)."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlcore.nn.own_encoder import OwnEncoder

SIGMA_INIT = 0.5


class NoisyLinear(nn.Module):
    """With factorized Gaussian noise: a weight's is the product of its input's and its output's."""

    def __init__(self, mean: nn.Linear) -> None:
        super().__init__()
        self.mean = mean
        deviation = SIGMA_INIT / mean.in_features**0.5
        self.weight_deviation = nn.Parameter(torch.full_like(mean.weight, deviation))
        self.bias_deviation = nn.Parameter(torch.full_like(mean.bias, deviation))
        self.noise_size = mean.in_features + mean.out_features
        self.noise: Tensor | None = None
        """Its `NoisyNetwork` sets it for one pass."""

    def forward(self, inputs: Tensor) -> Tensor:
        output: Tensor = self.mean(inputs)
        if (noise := self.noise) is None:
            return output
        input_noise, output_noise = (noise.sign() * noise.abs().sqrt()).split(
            [inputs.shape[1], output.shape[1]]
        )
        perturbation: Tensor = output_noise * functional.linear(
            inputs * input_noise, self.weight_deviation, self.bias_deviation
        )
        return output + perturbation


class NoisyNetwork(nn.Module):
    """It takes `noise_size` standard normal numbers, or none to act as its mean. Plain if not `noisy`."""

    def __init__(self, network: nn.Sequential, noisy: bool) -> None:
        super().__init__()
        self.layers, self._noisy_layers = network, list(_make_noisy(network)) if noisy else []
        self.noise_size = sum(layer.noise_size for layer in self._noisy_layers)

    def forward(self, values: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is not None and self._noisy_layers:
            parts = noise.split([layer.noise_size for layer in self._noisy_layers])
            for layer, part in zip(self._noisy_layers, parts, strict=True):
                layer.noise = part
        try:
            output: Tensor = self.layers(values)
        finally:
            for layer in self._noisy_layers:
                layer.noise = None
        return output


def _make_noisy(module: nn.Module) -> Iterator[NoisyLinear]:
    """Replaces each linear layer that is not a user's encoder's."""
    for name, child in list(module.named_children()):
        if isinstance(child, nn.Linear):
            setattr(module, name, noisy := NoisyLinear(child))
            yield noisy
        elif not isinstance(child, OwnEncoder):
            yield from _make_noisy(child)
