"""Task embeddings (Hausman et al. 2018, "Learning an embedding space for transferable robot skills").

Each task has a Gaussian over a small latent. The policy sees a draw from it, once an episode, and never
the task itself. It is rewarded for behaving so that a third network can tell the latent from a few
steps, and each Gaussian for staying wide. So the latents become a space of distinct skills.

Departure: on PPO, where the paper learns off-policy with Retrace.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.clipping import ON_POINTS, ClippedConfig, clipped_loss
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import minibatches, standardised
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy, State
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import POINT_NAVIGATION
from rlcore.nn.distributions import ActionDistribution, gaussian_log_prob
from rlcore.nn.networks import mlp, orthogonal, predict
from rlcore.nn.policies import DeterministicPolicy, memory_or_initial

FIRST_LOG_STD = -1.0
# Or the bonus for a wide embedding, and that for a sure inference, would have no end.
LOG_STD_RANGE = (-4.0, 0.0)


class TEPPOConfig(ClippedConfig):
    latent_size: Count = hyperparameter(
        4, "Dimensions of a task's latent.", ge=1, le=1000, shapes_state=True, basic=True
    )
    inference_window: Count = hyperparameter(
        4, "Observations from which the latent is inferred.", ge=1, le=100, shapes_state=True
    )
    inference_coef: Coefficient = hyperparameter(0.01, "Weight of the reward for showing the latent.")
    embedding_ent_coef: Coefficient = hyperparameter(1e-3, "Weight of the bonus for a wide embedding.")


def windows(observation: Array, first: Array, length: int) -> Array:
    """Each step's last observations side by side. Before its episode or the rollout, the first repeats."""
    time = np.arange(len(first))[:, None]
    began = np.maximum.accumulate(np.where(first, time, 0))
    earlier = [np.maximum(time - lag, began)[:, :, None] for lag in range(length)]
    return np.concatenate([np.take_along_axis(observation, own, axis=0) for own in earlier], axis=2)


class Skills(nn.Module):
    """The actor, with the embedding that stands between it and the task."""

    def __init__(self, config: TEPPOConfig, context: Context, outputs: int) -> None:
        super().__init__()
        self.tasks = context.observed_tasks
        self.means = nn.Parameter(0.5 * torch.randn(self.tasks, config.latent_size))
        self.log_stds = nn.Parameter(torch.full_like(self.means, FIRST_LOG_STD))
        self.layers = orthogonal(context.network(config, outputs, config.latent_size), output_gain=0.01)

    def embed(self, observation: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """A latent, and its Gaussian's log deviations."""
        # The largest, since a normaliser may have shifted the one-hot columns.
        task = observation[:, -self.tasks :].argmax(dim=1, keepdim=True)
        chosen = (task == torch.arange(self.tasks, device=task.device)).float()
        mean, log_std = chosen @ self.means, chosen @ self.log_stds.clamp(*LOG_STD_RANGE)
        return mean if noise is None else mean + log_std.exp() * noise, log_std

    def forward(self, observation: Tensor, noise: Tensor | None = None) -> Tensor:
        blind = observation[:, : -self.tasks], torch.zeros_like(observation[:, -self.tasks :])
        output: Tensor = self.layers(torch.cat([*blind, self.embed(observation, noise)[0]], dim=1))
        return output


class Networks(nn.Module):
    def __init__(self, config: TEPPOConfig, context: Context, outputs: int) -> None:
        super().__init__()
        self.skills = Skills(config, context, outputs)
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))
        self.critic = orthogonal(context.network(config, 1, config.latent_size), output_gain=1.0)
        shown = config.inference_window * (context.observation_size - context.observed_tasks) + outputs
        self.inference = mlp(shown, config.net_arch, 2 * config.latent_size, config.activation)

    def inferred(self, observation: Tensor, noise: Tensor, behaviour: Tensor) -> Tensor:
        """The log density that the inference network gives the true latent."""
        mean, spread = self.inference(behaviour).chunk(2, dim=1)
        log_std = LOG_STD_RANGE[0] + nn.functional.softplus(spread - LOG_STD_RANGE[0])
        latent = self.skills.embed(observation, noise)[0].detach()
        return gaussian_log_prob((latent - mean) / log_std.exp(), log_std)


@register_algorithm
class TEPPO:
    name = "te-ppo"
    summary = "Multi-task PPO that sees each task only through a small learned embedding: a space of skills."
    Config = TEPPOConfig
    spaces = Spaces()
    step_unit = "steps"
    observes_task = True
    presets = {POINT_NAVIGATION: ON_POINTS}

    def __init__(self, config: TEPPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution = ActionDistribution(context.actions)
        self.networks = Networks(config, context, self._distribution.output_size).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self._state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, context = self._config, self._context
        rollout, fit = self._collect(sampler)
        controls = config.controls(context, sampler.steps_taken)
        controls["embedding_ent_coef"] = context.scheduled("embedding_ent_coef", sampler.steps_taken)
        for batch in minibatches(config.n_epochs, config.batch_size, self._rng, **rollout):
            self._step(**controls, **batch)
        return self._step.means() | {"explained_variance": fit, "learning_rate": controls["learning_rate"]}

    @torch.no_grad()
    def act(self, observation: Array, memory: Array | None) -> Decision:
        """The policy that explores. Its memory is the noise of the episode's latent."""
        noise = self._rng.standard_normal((len(observation), self._config.latent_size), np.float32)
        noise = memory_or_initial(noise, memory)
        output = self.networks.skills(self._tensor(observation), self._tensor(noise)).cpu().numpy()
        action = self._distribution.sample(output, self.networks.log_std.exp().cpu().numpy(), self._rng)
        return Decision(action, noise, {"noise": noise})

    @torch.no_grad()
    def _collect(self, sampler: Sampler) -> tuple[dict[str, Array], float]:
        config, networks, context = self._config, self.networks, self._context
        steps = sampler.steps(self, config.n_steps)
        seen, reached = map(sampler.normalizer.observations, (steps.observation, steps.next_observation))
        history = windows(seen[:, :, : -context.observed_tasks], steps.first, config.inference_window)
        taken = {
            "observation": seen,
            "noise": steps.extras["noise"],
            "behaviour": np.concatenate([history, self._distribution.as_input(steps.action)], axis=2),
            "action": steps.action,
        }
        rollout = {name: own.reshape(steps.reward.size, -1) for name, own in taken.items()}
        observation, noise, behaviour, action = map(self._tensor, rollout.values())
        shown = networks.inferred(observation, noise, behaviour).cpu().numpy().reshape(steps.reward.shape)
        reward = (
            sampler.normalizer.rewards(steps.reward)
            + context.scheduled("inference_coef", sampler.steps_taken) * shown
        )
        value, next_value = (
            predict(
                networks.critic, np.dstack([own, taken["noise"]]).reshape(reward.size, -1), context.device
            ).reshape(reward.shape)
            for own in (seen, reached)
        )
        advantage = generalized_advantages(
            reward, value, next_value, steps.terminated, steps.truncated, config.gamma, config.gae_lambda
        )
        log_prob, _ = self._distribution.log_prob_and_entropy(
            networks.skills(observation, noise), networks.log_std, action
        )
        rollout |= {
            "old_log_prob": log_prob.cpu().numpy(),
            "advantage": advantage.ravel(),
            "value_target": (advantage + value).ravel(),
        }
        return rollout, explained_variance(value, advantage + value)

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, device=self._context.device)

    def _loss(
        self,
        observation: Tensor,
        noise: Tensor,
        behaviour: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        embedding_ent_coef: Tensor,
        **coefficients: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        networks = self.networks
        # With the same noise, so the policy's gradient reaches the embedding through the latent.
        log_prob, entropy = self._distribution.log_prob_and_entropy(
            networks.skills(observation, noise), networks.log_std, action
        )
        value_error = networks.critic(torch.cat([observation, noise], dim=1))[:, 0] - value_target
        advantage = standardised(advantage, self._config.normalize_advantage)
        loss, logged = clipped_loss(log_prob - old_log_prob, advantage, value_error, entropy, **coefficients)
        inference_loss = -networks.inferred(observation, noise, behaviour).mean()
        # The embedding's entropy, but for a constant.
        width = networks.skills.embed(observation, None)[1].sum(dim=1).mean()
        return loss + inference_loss - embedding_ent_coef * width, logged | {"inference_loss": inference_loss}

    def policy(self) -> Policy:
        return DeterministicPolicy(self.networks.skills, self._distribution.mode, self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
