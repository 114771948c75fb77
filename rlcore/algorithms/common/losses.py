"""Quantile regression, which fits a distribution of returns from samples of it."""

import torch
from torch import Tensor


def midpoints(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, device=device) + 0.5) / count


def quantile_huber(quantiles: Tensor, fractions: Tensor, samples: Tensor) -> Tensor:
    """Dabney et al. 2018 with kappa 1, averaged over all pairs of the last axes of quantiles and samples."""
    error = samples.unsqueeze(-2) - quantiles.unsqueeze(-1)
    size = error.abs()
    huber = torch.where(size < 1, 0.5 * error.square(), size - 0.5)
    fraction = fractions.unsqueeze(-1)
    return (torch.where(error < 0, 1 - fraction, fraction) * huber).mean(dim=(-2, -1))
