"""Batch renormalization (Ioffe 2017, arXiv:1702.03275)."""

import torch
from torch import Tensor, nn

EPSILON = 1e-3
MAX_SCALE_CORRECTION, MAX_SHIFT_CORRECTION = 3.0, 5.0


class BatchRenorm(nn.Module):
    """Batch normalization whose output in training is corrected to what the running statistics would give.

    The correction begins after `warmup_steps`, and takes no gradient.
    """

    running_mean: Tensor
    running_var: Tensor
    steps: Tensor

    def __init__(self, features: int, momentum: float, warmup_steps: int) -> None:
        super().__init__()
        self._momentum, self._warmup_steps = momentum, warmup_steps
        self.weight, self.bias = nn.Parameter(torch.ones(features)), nn.Parameter(torch.zeros(features))
        self.register_buffer("running_mean", torch.zeros(features))
        self.register_buffer("running_var", torch.ones(features))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def forward(self, values: Tensor) -> Tensor:
        running_std = (self.running_var + EPSILON).sqrt()
        if not self.training:
            return (values - self.running_mean) / running_std * self.weight + self.bias
        mean, var = values.mean(dim=0), values.var(dim=0, correction=0)
        std = (var + EPSILON).sqrt()
        with torch.no_grad():
            is_warm = self.steps >= self._warmup_steps
            scale = (std / running_std).clamp(1 / MAX_SCALE_CORRECTION, MAX_SCALE_CORRECTION)
            shift = ((mean - self.running_mean) / running_std).clamp(
                -MAX_SHIFT_CORRECTION, MAX_SHIFT_CORRECTION
            )
            scale, shift = torch.where(is_warm, scale, 1.0), torch.where(is_warm, shift, 0.0)
            self.running_mean.copy_(mean.lerp(self.running_mean, self._momentum))
            self.running_var.copy_(var.lerp(self.running_var, self._momentum))
            self.steps.add_(1)
        return ((values - mean) / std * scale + shift) * self.weight + self.bias


def with_batch_renorm(network: nn.Sequential, momentum: float, warmup_steps: int) -> nn.Sequential:
    """The same layers, with one of these before each that is linear."""
    layers: list[nn.Module] = []
    for layer in network:
        layers += (
            [BatchRenorm(layer.in_features, momentum, warmup_steps)] if isinstance(layer, nn.Linear) else []
        )
        layers.append(layer)
    return nn.Sequential(*layers)
