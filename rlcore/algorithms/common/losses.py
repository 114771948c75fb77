"""The mathematics that several algorithms' losses share, as pure functions of tensors."""

import torch
from torch import Tensor

from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


def normalize_advantages(advantage: Tensor) -> Tensor:
    """To a mean of 0 and a standard deviation of 1."""
    if advantage.numel() == 1:
        return advantage
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8)


def policy_gradient_loss(log_prob: Tensor, weight: Tensor) -> Tensor:
    """The negative log-likelihood of the actions, each weighted by its advantage or the like."""
    return -(log_prob * weight).mean()


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip_range: Tensor) -> Tensor:
    """PPO's objective for each step: equation 7 of Schulman et al. 2017."""
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return torch.minimum(ratio * advantage, clipped * advantage)


def ppo_loss(
    log_ratio: Tensor,
    advantage: Tensor,
    value_error: Tensor,
    entropy: Tensor,
    clip_range: Tensor,
    ent_coef: Tensor,
    vf_coef: Tensor,
) -> LossAndMetrics:
    """The loss in `ppo.py`, for algorithms that apply it to other networks or rewards."""
    policy_loss = -clipped_surrogate(log_ratio.exp(), advantage, clip_range).mean()
    value_loss, entropy = value_error.square().mean(), entropy.mean()
    metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
    loss = policy_loss + vf_coef * value_loss - ent_coef * entropy
    return loss, metrics | ratio_metrics(log_ratio, clip_range)


def ratio_metrics(log_ratio: Tensor, clip_range: Tensor) -> dict[str, Tensor]:
    """How far PPO's policy has moved from the one that collected the rollout."""
    ratio = log_ratio.exp()
    clipped = ratio != ratio.clamp(1 - clip_range, 1 + clip_range)
    return {"approx_kl": (ratio - 1 - log_ratio).mean(), "clip_fraction": clipped.float().mean()}


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    """`weight` holds the importance sampling weights of prioritized replay."""
    return (losses if weight is None else weight * losses).mean()


def ensemble_td_loss(values: Tensor, target: Tensor, weight: Tensor | None) -> LossAndMetrics:
    """The mean squared TD error of critics whose `values` are shaped (critic, row)."""
    loss = weighted_mean((values - target).square(), weight)
    td_error = (values - target).abs().mean(dim=0)
    return loss, {"critic_loss": loss, "q_value": values.mean(), PRIORITY: td_error}


def temperature_loss(log_temperature: Tensor, entropy: Tensor, target_entropy: Tensor) -> Tensor:
    """It lowers the temperature while the entropy is above its target, and raises it below."""
    return (log_temperature * (entropy - target_entropy)).mean()


def soft_actor_loss(
    log_prob: Tensor,
    value: Tensor,
    temperature: Tensor,
    log_temperature: Tensor | None,
    target_entropy: Tensor,
) -> LossAndMetrics:
    """The actor's and the temperature's losses in `sac.py`, for algorithms that have other critics.

    `log_temperature` is None where the temperature is fixed.
    """
    loss = actor_loss = (temperature * log_prob - value).mean()
    entropy = -log_prob.detach().mean()
    if log_temperature is not None:
        loss = loss + temperature_loss(log_temperature, entropy, target_entropy)
    return loss, {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature.mean()}


def quantile_midpoints(count: int, device: torch.device) -> Tensor:
    """The fractions of so many evenly spaced quantiles."""
    return (torch.arange(count, device=device) + 0.5) / count


def quantile_huber_loss(quantiles: Tensor, fractions: Tensor, targets: Tensor) -> Tensor:
    """Dabney et al. 2018 with kappa 1, averaged over all pairs of the last axes of quantiles and targets."""
    error = targets.unsqueeze(-2) - quantiles.unsqueeze(-1)
    size = error.abs()
    huber = torch.where(size < 1, 0.5 * error.square(), size - 0.5)
    fraction = fractions.unsqueeze(-1)
    return (torch.where(error < 0, 1 - fraction, fraction) * huber).mean(dim=(-2, -1))
