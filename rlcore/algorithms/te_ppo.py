"""Task embeddings (Hausman et al. 2018, "Learning an embedding space for transferable robot skills").

Each task has a Gaussian over a small latent. The policy observes a sample of it, once an episode, and never
the task id. It is rewarded for behaving so that an inference network can tell the latent from a few steps,
and each Gaussian has an entropy bonus. So the latents become a space of distinct skills.

Departure: on-policy with PPO, where the paper learns off-policy with Retrace.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import normalize_advantages, ppo_loss
from rlcore.algorithms.common.rollouts import minibatches
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import ActionDistribution, gaussian_log_prob
from rlcore.nn.networks import predict
from rlcore.nn.policies import DeterministicPolicy, memory_or_initial
from rlcore.optim.gradient_step import LossAndMetrics

EMBEDDING_LOG_STD_INIT = -1.0
# Or the embedding's entropy bonus and the inference reward would be unbounded.
LOG_STD_RANGE = (-4.0, 0.0)


class TEPPOConfig(RolloutConfig):
    latent_size: Count = hyperparameter(
        4, "Latent dimension of the task embedding.", ge=1, le=1000, shapes_state=True, basic=True
    )
    inference_window: Count = hyperparameter(
        4,
        "Inference window: the observations that the latent is inferred from.",
        ge=1,
        le=100,
        shapes_state=True,
    )
    inference_coef: Coefficient = hyperparameter(0.01, "Inference reward coefficient.")
    embedding_ent_coef: Coefficient = hyperparameter(1e-3, "Entropy coefficient of the task embedding.")
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 64
    n_epochs: hp.NEpochs = 10
    gae_lambda: hp.GAELambda = 0.95
    clip_range: hp.ClipRange = 0.2
    normalize_advantage: hp.NormalizeAdvantage = True
    ent_coef: hp.EntCoef = 0.0
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 0.5
    log_std_init: hp.LogStdInit = 0.0

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)


def observation_windows(observation: Array, first: Array, length: int) -> Array:
    """Each step's last observations side by side, padded with the first of its episode or of the rollout."""
    time = np.arange(len(first))[:, None]
    episode_start = np.maximum.accumulate(np.where(first, time, 0))
    lagged = [np.maximum(time - lag, episode_start)[:, :, None] for lag in range(length)]
    return np.concatenate([np.take_along_axis(observation, times, axis=0) for times in lagged], axis=2)


class EmbeddingActor(nn.Module):
    """An actor that observes the task only through its embedding."""

    def __init__(self, config: TEPPOConfig, context: Context, outputs: int) -> None:
        super().__init__()
        self.tasks = context.observed_tasks
        self.means = nn.Parameter(0.5 * torch.randn(self.tasks, config.latent_size))
        self.log_stds = nn.Parameter(torch.full_like(self.means, EMBEDDING_LOG_STD_INIT))
        self.layers = context.network(config, outputs, config.latent_size, "actor", output_gain=0.01)

    def embed(self, observation: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """A latent, and its Gaussian's log standard deviations."""
        # The largest, since a normalizer may have shifted the one-hot columns.
        task = observation[:, -self.tasks :].argmax(dim=1, keepdim=True)
        one_hot = (task == torch.arange(self.tasks, device=task.device)).float()
        mean, log_std = one_hot @ self.means, one_hot @ self.log_stds.clamp(*LOG_STD_RANGE)
        return mean if noise is None else mean + log_std.exp() * noise, log_std

    def forward(self, observation: Tensor, noise: Tensor | None = None) -> Tensor:
        task_masked = observation[:, : -self.tasks], torch.zeros_like(observation[:, -self.tasks :])
        output: Tensor = self.layers(torch.cat([*task_masked, self.embed(observation, noise)[0]], dim=1))
        return output


class TEPPONetworks(nn.Module):
    def __init__(self, config: TEPPOConfig, context: Context, outputs: int) -> None:
        super().__init__()
        self.skills = EmbeddingActor(config, context, outputs)
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))
        self.critic = context.network(config, 1, config.latent_size)
        window_size = config.inference_window * (context.observation_size - context.observed_tasks) + outputs
        self.inference = context.mlp(config, window_size, 2 * config.latent_size)

    def inference_log_prob(self, observation: Tensor, noise: Tensor, window: Tensor) -> Tensor:
        """The log density that the inference network gives the true latent."""
        mean, raw_log_std = self.inference(window).chunk(2, dim=1)
        log_std = LOG_STD_RANGE[0] + functional.softplus(raw_log_std - LOG_STD_RANGE[0])
        latent = self.skills.embed(observation, noise)[0].detach()
        return gaussian_log_prob((latent - mean) / log_std.exp(), log_std)


@register_algorithm
class TEPPO:
    name = "te-ppo"
    summary = "Multi-task PPO that observes each task only through a learned embedding: a space of skills."
    Config = TEPPOConfig
    spaces = Spaces()
    step_unit = "steps"
    observes_task = True
    presets = load_presets(name)

    def __init__(self, config: TEPPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution = ActionDistribution(context.actions)
        self.networks = TEPPONetworks(config, context, self._distribution.output_size).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        rollout, metrics = self._collect(sampler)
        scheduled = self._context.schedules(
            sampler.steps_taken, "learning_rate", "clip_range", "ent_coef", "embedding_ent_coef"
        )
        for minibatch in minibatches(rollout, config.n_epochs, config.batch_size, self._rng):
            self._step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **scheduled, **minibatch)
        return self._step.pop_metrics() | metrics | {"learning_rate": scheduled["learning_rate"]}

    @torch.no_grad()
    def act(self, observation: Array, memory: Array | None) -> Decision:
        """The stochastic policy that collects rollouts. Its memory is the noise of the episode's latent."""
        noise = self._rng.standard_normal((len(observation), self._config.latent_size), np.float32)
        noise = memory_or_initial(noise, memory)
        output = self.networks.skills(self._tensor(observation), self._tensor(noise)).cpu().numpy()
        action = self._distribution.sample(output, self.networks.log_std.exp().cpu().numpy(), self._rng)
        return Decision(action, noise, {"noise": noise})

    @torch.no_grad()
    def _collect(self, sampler: Sampler) -> tuple[dict[str, Array], dict[str, float]]:
        """A rollout with the advantages of the augmented reward."""
        config, networks, context = self._config, self.networks, self._context
        transitions = sampler.steps(self, config.n_steps)
        shape, size = transitions.reward.shape, transitions.reward.size
        normalized, next_normalized = map(
            sampler.normalizer.observations, (transitions.observation, transitions.next_observation)
        )
        history = observation_windows(
            normalized[:, :, : -context.observed_tasks], transitions.first, config.inference_window
        )
        columns = {
            "observation": normalized,
            "noise": transitions.extras["noise"],
            "window": np.concatenate([history, self._distribution.encode(transitions.action)], axis=2),
            "action": transitions.action,
        }
        rollout = {name: column.reshape(size, -1) for name, column in columns.items()}
        observation, noise, window, action = map(self._tensor, rollout.values())

        inference_reward = (
            networks.inference_log_prob(observation, noise, window).cpu().numpy().reshape(shape)
        )
        inference_coef = context.scheduled("inference_coef", sampler.steps_taken)
        reward = sampler.rewards(transitions) + inference_coef * inference_reward
        critic_inputs = (
            np.dstack([inputs, columns["noise"]]).reshape(size, -1)
            for inputs in (normalized, next_normalized)
        )
        value, next_value = (
            predict(networks.critic, inputs, context.device).reshape(shape) for inputs in critic_inputs
        )
        advantage = generalized_advantages(
            reward,
            value,
            next_value,
            transitions.terminated,
            transitions.truncated,
            config.gamma,
            config.gae_lambda,
        )
        log_prob, _ = self._distribution.log_prob_and_entropy(
            networks.skills(observation, noise), networks.log_std, action
        )
        rollout |= {
            "old_log_prob": log_prob.cpu().numpy(),
            "advantage": advantage.ravel(),
            "value_target": (advantage + value).ravel(),
        }
        return rollout, {"explained_variance": explained_variance(value, advantage + value)}

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, device=self._context.device)

    def _loss(
        self,
        observation: Tensor,
        noise: Tensor,
        window: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        embedding_ent_coef: Tensor,
        **coefficients: Tensor,
    ) -> LossAndMetrics:
        networks = self.networks
        # Reparameterized with the rollout's noise, so that the policy gradient reaches the embedding.
        log_prob, entropy = self._distribution.log_prob_and_entropy(
            networks.skills(observation, noise), networks.log_std, action
        )
        value_error = networks.critic(torch.cat([observation, noise], dim=1))[:, 0] - value_target
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        loss, metrics = ppo_loss(log_prob - old_log_prob, advantage, value_error, entropy, **coefficients)
        inference_loss = -networks.inference_log_prob(observation, noise, window).mean()
        # But for a constant.
        embedding_entropy = networks.skills.embed(observation, None)[1].sum(dim=1).mean()
        loss = loss + inference_loss - embedding_ent_coef * embedding_entropy
        return loss, metrics | {"inference_loss": inference_loss}

    def policy(self) -> Policy:
        return DeterministicPolicy(self.networks.skills, self._distribution.mode, self._context.device)
