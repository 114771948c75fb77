"""TRPO's step: along the natural gradient, with a backtracking line search under a KL bound."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from rlcore.nn.modes import trained_parameters
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.optim.natural_gradient import fisher_vector_product, flat_gradient, natural_step


def trust_region_step(
    surrogate_and_kl: Callable[[], tuple[Tensor, Tensor]],
    trained: nn.Module,
    target_kl: float,
    cg_max_steps: int,
    cg_damping: float,
    line_search_max_iter: int,
    line_search_shrinking_factor: float,
) -> dict[str, float]:
    """Maximizes the surrogate. It and the KL are measured from the present policy, so both begin at zero."""
    parameters = list(trained_parameters(trained).values())
    # The faster kernels of attention have no second derivative.
    with sdpa_kernel(SDPBackend.MATH):
        surrogate, kl = surrogate_and_kl()
    product = fisher_vector_product(kl, parameters, cg_damping)
    full_step = natural_step(flat_gradient(surrogate, parameters), product, target_kl, cg_max_steps)
    start = parameters_to_vector(parameters)
    fractions = [line_search_shrinking_factor**iteration for iteration in range(line_search_max_iter)]
    # No step at all is the last resort.
    for fraction in [*fractions, 0.0] if fractions else [1.0]:
        vector_to_parameters(start + fraction * full_step, parameters)
        with torch.no_grad():
            surrogate, kl = surrogate_and_kl()
        if surrogate > 0 and kl <= target_kl:
            break
    return {"policy_loss": -surrogate.item(), "kl": kl.item(), "step_share": fraction}
