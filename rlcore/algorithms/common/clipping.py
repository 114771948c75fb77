"""The clipped objective and its settings, which PPO has with and without memory."""

import torch
from torch import Tensor

from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import ActorCritic, AdvantageConfig, standardised
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.schedules import Coefficient, Rate

# The family's preset for point navigation.
ON_POINTS = Preset(
    100_000,
    {"n_envs": 16, "n_steps": 100, "batch_size": 200, "gamma": 0.9, "learning_rate": "lin_1e-3_to_1e-4"},
)


class ClippedConfig(AdvantageConfig):
    batch_size: Count = hyperparameter(64, "Transitions in a gradient step.", ge=1, le=10**6, basic=True)
    n_epochs: Count = hyperparameter(10, "Passes over each rollout.", ge=1, le=1000)
    clip_range: Rate = hyperparameter(0.2, "How far from 1 a probability ratio is still rewarded.")
    ent_coef: Coefficient = hyperparameter(
        0.0, "Weight of the entropy bonus, which keeps the policy exploring."
    )
    vf_coef: Real = hyperparameter(0.5, "Weight of the critic's loss.", ge=0, le=100)
    max_grad_norm: Real = hyperparameter(
        0.5, "Gradients are scaled down to this norm. 0: never.", ge=0, le=10**6
    )

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)

    def controls(self, context: Context, step: int) -> dict[str, float]:
        """What a gradient step takes beside its batch."""
        scheduled = {
            name: context.scheduled(name, step) for name in ("learning_rate", "clip_range", "ent_coef")
        }
        return {"max_grad_norm": self.max_grad_norm, "vf_coef": self.vf_coef} | scheduled


def ppo_loss(
    networks: ActorCritic,
    normalize_advantage: bool,
    observation: Tensor,
    action: Tensor,
    old_log_prob: Tensor,
    advantage: Tensor,
    value_target: Tensor,
    **coefficients: Tensor,
) -> tuple[Tensor, dict[str, Tensor]]:
    advantage = standardised(advantage, normalize_advantage)
    log_prob, entropy = networks.log_prob_and_entropy(observation, action)
    value_error = networks.critic(observation)[:, 0] - value_target
    return clipped_loss(log_prob - old_log_prob, advantage, value_error, entropy, **coefficients)


def clipped_loss(
    log_ratio: Tensor,
    advantage: Tensor,
    value_error: Tensor,
    entropies: Tensor,
    clip_range: Tensor,
    ent_coef: Tensor,
    vf_coef: Tensor,
) -> tuple[Tensor, dict[str, Tensor]]:
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
    value_loss, entropy = value_error.square().mean(), entropies.mean()
    return policy_loss + vf_coef * value_loss - ent_coef * entropy, {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "approx_kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (ratio != clipped).float().mean(),
    }
