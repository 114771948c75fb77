"""A step that is as long as a bound on the policy's change allows."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlcore.algorithms.common.config import AlgorithmConfig
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.schedules import Rate
from rlcore.nn.parameters import parameters_to_vector, vector_to_parameters
from rlcore.optim.natural_gradient import fisher_product, flat_gradient, natural_step


class TrustRegionConfig(AlgorithmConfig):
    target_kl: Rate = hyperparameter(
        0.01, "How far an update may move the policy, as a KL divergence.", basic=True
    )
    cg_max_steps: Count = hyperparameter(15, "Steps of conjugate gradient.", ge=1, le=1000)
    cg_damping: Real = hyperparameter(0.1, "Added to the Fisher matrix's diagonal.", gt=0, le=100)
    line_search_max_iter: Count = hyperparameter(
        10, "Step lengths to try. 0: take the full step.", ge=0, le=100
    )
    line_search_shrinking_factor: Real = hyperparameter(
        0.8, "Each step tried, as a share of the last.", gt=0, lt=1
    )


def improve(
    gain_and_divergence: Callable[[], tuple[Tensor, Tensor]],
    parameters: list[nn.Parameter],
    config: TrustRegionConfig,
    target_kl: float,
) -> dict[str, float]:
    """Both are measured from the policy as it stands, so both begin at zero."""
    gain, divergence = gain_and_divergence()
    product = fisher_product(divergence, parameters, config.cg_damping)
    full_step = natural_step(flat_gradient(gain, parameters), product, target_kl, config.cg_max_steps)
    start = parameters_to_vector(parameters)
    shares = [config.line_search_shrinking_factor**tried for tried in range(config.line_search_max_iter)]
    # No step at all is the last resort.
    for share in [*shares, 0.0] if shares else [1.0]:
        vector_to_parameters(start + share * full_step, parameters)
        with torch.no_grad():
            gain, divergence = gain_and_divergence()
        if gain > 0 and divergence <= target_kl:
            break
    return {"policy_loss": -gain.item(), "kl": divergence.item(), "step_share": share}
