"""The natural gradient, found without ever forming the Fisher matrix."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rlcore.core import heartbeat


def flat_gradient(value: Tensor, parameters: Sequence[Tensor], create_graph: bool = False) -> Tensor:
    parts = torch.autograd.grad(
        value, parameters, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )
    return torch.cat([part.flatten() for part in parts])


def fisher_product(
    divergence: Tensor, parameters: Sequence[Tensor], damping: float
) -> Callable[[Tensor], Tensor]:
    """Where a KL divergence is zero, its Hessian is the Fisher matrix."""
    slope = flat_gradient(divergence, parameters, create_graph=True)
    return lambda vector: flat_gradient(slope @ vector, parameters) + damping * vector


def conjugate_gradient(product: Callable[[Tensor], Tensor], wanted: Tensor, steps: int) -> Tensor:
    """About the x for which `product(x)` is `wanted`."""
    solution, residual, direction = torch.zeros_like(wanted), wanted, wanted
    remaining = residual @ residual
    negligible = 1e-12 * remaining
    for _ in range(steps):
        if remaining <= negligible:
            break
        heartbeat.beat()
        image = product(direction)
        length = remaining / (direction @ image)
        solution, residual = solution + length * direction, residual - length * image
        before, remaining = remaining, residual @ residual
        direction = residual + remaining / before * direction
    return solution


def natural_step(
    gradient: Tensor, product: Callable[[Tensor], Tensor], target_kl: float, steps: int
) -> Tensor:
    """Along the natural gradient, as far as the divergence is `target_kl` to second order."""
    # The gradient of a policy that has made up its mind is so small that its squares underflow.
    # Its length does not matter, and a power of two rounds nothing.
    _, exponent = math.frexp(gradient.abs().max().item())
    direction = conjugate_gradient(product, (gradient.double() * 2.0**-exponent).to(gradient), steps)
    curvature = direction @ product(direction)
    if curvature <= 0:
        # From no gradient, or from rounding. NaN goes on, for the loop to report.
        return torch.zeros_like(direction)
    return direction * (2 * target_kl / curvature).sqrt()
