"""Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347), with the clipped objective.

Collect a rollout, estimate advantages, then take several passes of small steps that gain nothing
from moving an action's probability further than `clip_range`.

Departures: bounded actions are learned on a scale of -1 to 1. Old probabilities and values are
computed in one batch after the rollout, under the normaliser as it then stands.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rlcore.config import Activation, DiscountedConfig, Preset, Widths, setting
from rlcore.context import Context
from rlcore.distributions import ActionDistribution
from rlcore.envs.spaces import Spaces
from rlcore.networks import mlp, orthogonal
from rlcore.policies import Deterministic, Memoryless
from rlcore.predictor import Predictor
from rlcore.protocols import Array, Policy, State
from rlcore.registry import register_algorithm
from rlcore.returns import explained_variance, generalized_advantages
from rlcore.sampler import Sampler
from rlcore.schedules import Coefficient, Rate
from rlcore.spec.fields import Count, Real
from rlcore.state import Parts


class PPOConfig(DiscountedConfig):
    learning_rate: Rate = setting(3e-4, "Adam's step size. lin_3e-4 falls linearly to zero.", basic=True)
    n_steps: Count = setting(2048, "Steps of each copy in a rollout.", ge=1, le=10**6, basic=True)
    batch_size: Count = setting(64, "Transitions in a gradient step.", ge=1, le=10**6, basic=True)
    n_epochs: Count = setting(10, "Passes over each rollout.", ge=1, le=1000)
    gae_lambda: Real = setting(0.95, "From trusting the critic (0) to trusting returns (1).", ge=0, le=1)
    clip_range: Rate = setting(0.2, "How far from 1 a probability ratio is still rewarded.")
    ent_coef: Coefficient = setting(0.0, "Weight of the entropy bonus, which keeps the policy exploring.")
    vf_coef: Real = setting(0.5, "Weight of the critic's loss.", ge=0, le=100)
    max_grad_norm: Real = setting(0.5, "Gradients are scaled down to this norm. 0: never.", ge=0, le=10**6)
    normalize_advantage: bool = setting(True, "Standardise advantages within each batch.")
    log_std_init: Real = setting(
        0.0, "Starting log deviation of continuous actions.", ge=-10, le=2, shapes_state=True
    )
    net_arch: Widths = setting((64, 64), "Hidden widths of actor and critic.", shapes_state=True, basic=True)
    activation: Activation = setting("tanh", "The hidden layers' non-linearity.", shapes_state=True)

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)

    def transitions_held(self, steps: int) -> int:
        return self.n_steps * self.n_envs


class Networks(nn.Module):
    def __init__(self, config: PPOConfig, context: Context, outputs: int) -> None:
        super().__init__()
        inputs = context.observation_size
        self.actor = orthogonal(mlp(inputs, config.net_arch, outputs, config.activation), output_gain=0.01)
        self.critic = orthogonal(mlp(inputs, config.net_arch, 1, config.activation), output_gain=1.0)
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))


@register_algorithm
class PPO:
    name = "ppo"
    summary = "A sturdy first choice for any action space. Needs many steps, but each is cheap."
    Config = PPOConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(
            100_000,
            {
                "n_envs": 8,
                "n_steps": 32,
                "batch_size": 256,
                "n_epochs": 20,
                "gamma": 0.98,
                "gae_lambda": 0.8,
                "learning_rate": "lin_1e-3_to_1e-4",
            },
        ),
    }

    def __init__(self, config: PPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution = ActionDistribution(context.actions)
        self.networks = Networks(config, context, self._distribution.output_size).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._actor = Predictor(self.networks.actor, context.device)
        self._critic = Predictor(self.networks.critic, context.device)
        self._rng = context.generator("ppo")
        self._state = Parts(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        rollout, old_value = self._collect(sampler)
        scheduled = {
            name: self._context.scheduled(name, sampler.steps_taken)
            for name in ("learning_rate", "clip_range", "ent_coef")
        }
        for _ in range(config.n_epochs):
            order = self._rng.permutation(len(old_value))
            for start in range(0, len(order), config.batch_size):
                rows = order[start : start + config.batch_size]
                batch: dict[str, Any] = {name: column.take(rows, axis=0) for name, column in rollout.items()}
                self._step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **scheduled, **batch)
        fit = explained_variance(old_value, rollout["value_target"])
        return self._step.means() | {"explained_variance": fit, "learning_rate": scheduled["learning_rate"]}

    def _collect(self, sampler: Sampler) -> tuple[dict[str, Array], Array]:
        config, log_std = self._config, self.networks.log_std.detach().cpu()
        std = log_std.exp().numpy()
        exploring = Memoryless(lambda seen: self._distribution.sample(self._actor(seen), std, self._rng))
        steps = sampler.steps(exploring, config.n_steps)

        observation, reached = (
            sampler.normalizer.observations(seen).reshape(steps.reward.size, -1)
            for seen in (steps.observation, steps.next_observation)
        )
        value, next_value = (
            self._critic(seen).reshape(steps.reward.shape) for seen in (observation, reached)
        )
        reward = sampler.normalizer.rewards(steps.reward)
        advantage = generalized_advantages(
            reward, value, next_value, steps.terminated, steps.truncated, config.gamma, config.gae_lambda
        )
        action = steps.action.reshape(value.size, -1)
        log_prob, _ = self._distribution.log_prob_and_entropy(
            torch.from_numpy(self._actor(observation)), log_std, torch.from_numpy(action)
        )
        rollout = {
            "observation": observation,
            "action": action,
            "old_log_prob": log_prob.numpy(),
            "advantage": advantage.ravel(),
            "value_target": (advantage + value).ravel(),
        }
        return rollout, value.ravel()

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        clip_range: Tensor,
        ent_coef: Tensor,
        vf_coef: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if self._config.normalize_advantage and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_prob, entropies = self._distribution.log_prob_and_entropy(
            self.networks.actor(observation), self.networks.log_std, action
        )
        log_ratio = log_prob - old_log_prob
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
        policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
        value_loss = (self.networks.critic(observation)[:, 0] - value_target).square().mean()
        entropy = entropies.mean()
        return policy_loss + vf_coef * value_loss - ent_coef * entropy, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": (ratio - 1 - log_ratio).mean(),
            "clip_fraction": (ratio != clipped).float().mean(),
        }

    def policy(self) -> Policy:
        return Deterministic(self.networks.actor, self._distribution.mode, self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
