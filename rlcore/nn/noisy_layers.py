"""Noisy networks, which learn how much noise their weights have (Fortunato et al., arXiv:1706.10295)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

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

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        output: Tensor = self.mean(inputs)
        if noise is None:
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
        self.layers = nn.ModuleList(
            NoisyLinear(layer) if noisy and isinstance(layer, nn.Linear) else layer for layer in network
        )
        self.noise_size = sum(layer.noise_size for layer in self.layers if isinstance(layer, NoisyLinear))

    def forward(self, values: Tensor, noise: Tensor | None = None) -> Tensor:
        used = 0
        for layer in self.layers:
            if isinstance(layer, NoisyLinear):
                values = layer(values, None if noise is None else noise[used : used + layer.noise_size])
                used += layer.noise_size
            else:
                values = layer(values)
        return values
