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


def fisher_vector_product(
    kl: Tensor, parameters: Sequence[Tensor], damping: float
) -> Callable[[Tensor], Tensor]:
    """Where a KL divergence is zero, its Hessian is the Fisher matrix."""
    kl_gradient = flat_gradient(kl, parameters, create_graph=True)
    return lambda vector: flat_gradient(kl_gradient @ vector, parameters) + damping * vector


def conjugate_gradient(product: Callable[[Tensor], Tensor], b: Tensor, steps: int) -> Tensor:
    """Solves `product(x) = b` approximately."""
    solution, residual, direction = torch.zeros_like(b), b, b
    residual_squared = residual @ residual
    negligible = 1e-12 * residual_squared
    for _ in range(steps):
        if residual_squared <= negligible:
            break
        heartbeat.beat()
        product_with_direction = product(direction)
        step_size = residual_squared / (direction @ product_with_direction)
        solution, residual = solution + step_size * direction, residual - step_size * product_with_direction
        previous, residual_squared = residual_squared, residual @ residual
        direction = residual + residual_squared / previous * direction
    return solution


def natural_step(
    gradient: Tensor, product: Callable[[Tensor], Tensor], target_kl: float, steps: int
) -> Tensor:
    """Along the natural gradient, as far as the KL is `target_kl` to second order."""
    # The gradient of a nearly deterministic policy is so small that its squares underflow.
    # Its norm does not matter, and a power of two rounds nothing.
    _, exponent = math.frexp(gradient.abs().max().item())
    direction = conjugate_gradient(product, (gradient.double() * 2.0**-exponent).to(gradient), steps)
    curvature = direction @ product(direction)
    if curvature <= 0:
        # From no gradient, or from rounding. NaN goes on, for the loop to report.
        return torch.zeros_like(direction)
    return direction * (2 * target_kl / curvature).sqrt()
