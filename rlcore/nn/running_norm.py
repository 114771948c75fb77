"""Normalization by running statistics, as a layer."""

import torch
from torch import Tensor, nn

from rlcore.core.protocols import Array

CLIP, EPSILON = 10.0, 1e-8


class RunningNorm(nn.Module):
    """Standardizes its input by all that `update` was given. Until then, it only clips."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    @property
    def deviation(self) -> Tensor:
        return (self.variance + EPSILON).sqrt()

    def update(self, batch: Array) -> None:
        rows = torch.tensor(batch, device=self.mean.device).reshape(-1, len(self.mean)).double()
        weight = len(rows) / self.count.add_(len(rows)).item()
        shift = rows.mean(dim=0) - self.mean
        self.variance.copy_(
            (1 - weight) * (self.variance + weight * shift**2) + weight * rows.var(dim=0, correction=0)
        )
        self.mean.add_(weight * shift)

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.deviation).clamp(-CLIP, CLIP)
