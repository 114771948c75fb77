"""Linear layers that learn how much noise their weights have (Fortunato et al. 2018, arXiv:1706.10295)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

FIRST_DEVIATION = 0.5


class NoisyLinear(nn.Module):
    """A weight's noise is the product of a draw for its input and one for its output."""

    def __init__(self, mean: nn.Linear) -> None:
        super().__init__()
        self.mean = mean
        deviation = FIRST_DEVIATION / mean.in_features**0.5
        self.weight_deviation = nn.Parameter(torch.full_like(mean.weight, deviation))
        self.bias_deviation = nn.Parameter(torch.full_like(mean.bias, deviation))
        self.draws = mean.in_features + mean.out_features

    def forward(self, inputs: Tensor, white: Tensor | None) -> Tensor:
        output: Tensor = self.mean(inputs)
        if white is None:
            return output
        before, after = (white.sign() * white.abs().sqrt()).split([inputs.shape[1], output.shape[1]])
        noise: Tensor = after * functional.linear(inputs * before, self.weight_deviation, self.bias_deviation)
        return output + noise


class NoisyNetwork(nn.Module):
    """It takes `draws` standard normal numbers, or none to act as its mean. Plain if not `noisy`."""

    def __init__(self, network: nn.Sequential, noisy: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            NoisyLinear(layer) if noisy and isinstance(layer, nn.Linear) else layer for layer in network
        )
        self.draws = sum(layer.draws for layer in self.layers if isinstance(layer, NoisyLinear))

    def forward(self, values: Tensor, white: Tensor | None = None) -> Tensor:
        used = 0
        for layer in self.layers:
            if isinstance(layer, NoisyLinear):
                values = layer(values, None if white is None else white[used : used + layer.draws])
                used += layer.draws
            else:
                values = layer(values)
        return values
