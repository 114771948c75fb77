"""PEARL (Rakelly et al. 2019, arXiv:1903.08254): off-policy meta-RL that infers the task.

An encoder turns each transition of a task's context into a Gaussian over a latent, and their product is the
posterior. SAC's actor and critics take a sample of it, and the critics' loss trains the encoder. Adaptation
is posterior sampling: run an episode, update the posterior, and repeat.

Departures: SAC has a learned temperature, and no value network. A context comes from one recent trial, half
of it collected under the prior and half under the posterior. The encoder reads the symlog of rewards.
As in the authors' code, the KL term is summed over tasks and each scored episode samples a latent, unless
`kl_reduction` and `sample_latent` say otherwise. The policy before adaptation takes the prior's mean.
"""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import soft_actor_loss
from rlcore.algorithms.common.soft_actor import SoftActor, TwinCritics
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import ANY_CASE, Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.schedules import Coefficient
from rlcore.core.state import TrainingState
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.trials import TrialReplayBuffer
from rlcore.data.returns import symlog
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.networks import PolyakUpdate, frozen_copy, predict
from rlcore.nn.policies import DeterministicPolicy, StatefulPolicy, memory_or_initial
from rlcore.optim.gradient_step import LossAndMetrics

MIN_VARIANCE = 1e-7


class PEARLConfig(RolloutConfig):
    critic_key = "qf"
    extension_hooks = ("observe",)
    # Runs that were stored without these.
    assumed_when_absent = {"encoder": "mlp", "kl_reduction": "mean", "sample_latent": False}

    learning_rate: hp.LearningRate = 3e-4
    n_envs: hp.NEnvs = 5
    n_steps: Count = hyperparameter(
        200,
        "Rollout length of each half of a trial: an episode or more.",
        ge=1,
        le=10**5,
        basic=True,
        shapes_state=True,
    )
    gradient_steps: Count = hyperparameter(
        500, "Gradient steps after each round of trials.", ge=1, le=10**5, basic=True
    )
    buffer_size: hp.BufferSize = 1_000_000
    meta_batch_size: Count = hyperparameter(
        16, "Meta-batch size: the tasks in a gradient step.", ge=1, le=1000
    )
    batch_size: Count = hyperparameter(64, "Minibatch size, in transitions of each task.", ge=1, le=10**5)
    context_size: Count = hyperparameter(
        64, "Context size: the transitions that the posterior is inferred from.", ge=1, le=10**5
    )
    recent_trials: Count = hyperparameter(
        100, "Recent trials that contexts are sampled from.", ge=1, le=10**6
    )
    latent_size: Count = hyperparameter(
        5, "Latent dimension of the task variable.", ge=1, le=1000, shapes_state=True
    )
    kl_coef: Coefficient = hyperparameter(
        0.1, "KL coefficient: the weight of the posterior's divergence from the prior."
    )
    kl_reduction: Annotated[Literal["sum", "mean"], ANY_CASE] = hyperparameter(
        "sum", "KL reduction over the tasks of a meta-batch. The authors sum.", omit_default=True
    )
    sample_latent: bool = hyperparameter(
        True,
        "Posterior sampling in each scored episode, as the authors do. false: the posterior's mean.",
        affects_training=False,
        omit_default=True,
    )
    adapt_episodes: Count = hyperparameter(
        2, "Adaptation episodes on a new task before it is scored.", ge=1, le=1000, affects_training=False
    )
    activation: hp.Activation = "relu"
    ortho_init: hp.OrthoInit = False
    net_arch: hp.NetArch = (256, 256)
    tau: hp.Tau = 0.005
    ent_coef: hp.Temperature = "auto"
    target_entropy: hp.TargetEntropy = "auto"

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.gradient_steps // (2 * self.n_steps * self.n_envs)

    def transitions_held(self, steps: int) -> int:
        # Each holds its observation and the next.
        return 2 * min(self.buffer_size, steps)

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.buffer_size < (least := 2 * self.n_steps * self.n_envs):
            yield Problem("buffer_size", f"Must hold a round of trials, which is {least:,} transitions.")


def product_of_gaussians(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Along the second dimension."""
    joint_variance = variance.reciprocal().sum(dim=1).reciprocal()
    return joint_variance * (mean / variance).sum(dim=1), joint_variance


def kl_from_standard_normal(mean: Tensor, std: Tensor) -> Tensor:
    """For each row, which is a diagonal Gaussian."""
    return (0.5 * (mean.square() + std.square() - 1) - std.log()).sum(dim=1)


class ContextEncoder(nn.Module):
    """From (task, step, observation + action + reward) to the posteriors' means and standard deviations."""

    def __init__(self, config: PEARLConfig, context: Context) -> None:
        super().__init__()
        self.layers = context.network(config, 2 * config.latent_size, context.actions.size + 1)

    def forward(self, context: Tensor) -> Tensor:
        mean, raw_variance = (
            self.layers(context.flatten(0, 1)).unflatten(0, context.shape[:2]).chunk(2, dim=2)
        )
        mean, variance = product_of_gaussians(mean, functional.softplus(raw_variance) + MIN_VARIANCE)
        return torch.stack([mean, variance.sqrt()])


class AppendLatent(nn.Module):
    def __init__(self, latent: Tensor) -> None:
        super().__init__()
        self.latent = latent

    def forward(self, observation: Tensor) -> Tensor:
        return torch.cat([observation, self.latent.expand(observation.shape[0], -1)], dim=1)


@register_algorithm
class PEARL:
    name = "pearl"
    summary = "Infers a new task from a few episodes. By far the most sample-efficient meta-RL here."
    Config = PEARLConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    needs_tasks = True
    presets = load_presets(name)

    def __init__(self, config: PEARLConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actor = SoftActor(
            config, context, config.ent_coef, config.target_entropy, more_inputs=config.latent_size
        )
        self._critics = TwinCritics(config, context, config.latent_size)
        self._encoder = ContextEncoder(config, context)
        self._target_critics = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {
                "actor": self._actor,
                "critics": self._critics,
                "targets": self._target_critics,
                "encoder": self._encoder,
            }
        ).to(context.device)
        critics_and_encoder = nn.ModuleList([self._critics, self._encoder])
        self._critic_step = context.gradient_step(self.networks, critics_and_encoder, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._polyak_update = PolyakUpdate(self._target_critics, self._critics)
        self._rng = context.generator("noise")
        # A stored row is an observation, an action, a reward, the next observation, and not terminated.
        self._splits = np.cumsum(
            [context.observation_size, context.actions.size, 1, context.observation_size]
        )
        length = 2 * config.n_steps
        self._replay = TrialReplayBuffer(
            config.buffer_size // length, length, self._splits[-1] + 1, self._rng
        )
        self.state = TrainingState(
            networks=self.networks,
            critic_step=self._critic_step,
            actor_step=self._actor_step,
            replay=self._replay,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        self._collect(sampler)
        learning_rate, kl_coef = self._context.schedules(
            sampler.steps_taken, "learning_rate", "kl_coef"
        ).values()
        for _ in range(self._config.gradient_steps):
            self._update(sampler.normalizer, learning_rate, kl_coef)
        return (
            self._actor_step.pop_metrics()
            | self._critic_step.pop_metrics()
            | {"learning_rate": learning_rate}
        )

    def _collect(self, sampler: Sampler) -> None:
        tasks = self._rng.integers(self._context.training_tasks, size=sampler.n_envs)
        halves: list[Array] = []
        for _ in range(2):
            sampler.set_tasks(tasks.tolist())
            policy = self._stochastic_policy(self._posterior(halves, sampler.normalizer), self._rng)
            halves.append(_as_rows(sampler.steps(policy, self._config.n_steps)))
        self._replay.add(tasks, np.concatenate(halves, axis=1))

    def _posterior(self, rollouts: list[Array], normalizer: Normalizer) -> Array:
        """The means and standard deviations. With no rollout yet, it is the prior."""
        if not rollouts:
            return np.array([0, 1], np.float32).reshape(2, 1, 1).repeat(self._config.latent_size, axis=2)
        context = self._as_context(np.concatenate(rollouts, axis=1), normalizer)
        return predict(self._encoder, context, self._context.device)

    def _as_context(self, rows: Array, normalizer: Normalizer) -> Array:
        observation, action, reward, _ = np.split(rows, self._splits[:3], axis=2)
        return np.concatenate(
            [normalizer.observations(observation), action, symlog(reward)], axis=2, dtype=np.float32
        )

    def _stochastic_policy(
        self, posterior: Array, rng: np.random.Generator, deterministic_actions: bool = False
    ) -> Policy:
        def act(observation: Array, memory: Array | None) -> tuple[Array, Array]:
            """Its memory is the latent that it sampled for the episode."""
            noise = rng.standard_normal((len(observation), posterior.shape[2]), np.float32)
            latent = memory_or_initial(posterior[0] + posterior[1] * noise, memory)
            inputs = np.hstack([observation, latent])
            if deterministic_actions:
                return self._actor.deterministic_policy().act(inputs, None).action, latent
            return self._actor.predict_sample(inputs, rng), latent

        return StatefulPolicy(act)

    def _update(self, normalizer: Normalizer, learning_rate: float, kl_coef: float) -> None:
        config, actor = self._config, self._actor
        context, rows = self._replay.sample(
            config.meta_batch_size, config.recent_trials, config.context_size, config.batch_size
        )
        observation, action, reward, next_observation, not_terminated = np.split(
            rows.reshape(-1, rows.shape[2]), self._splits, axis=1
        )
        noise = partial(self._rng.standard_normal, action.shape, np.float32)
        shared = {
            "context": self._as_context(context, normalizer),
            "latent_noise": self._rng.standard_normal((len(rows), config.latent_size), np.float32),
            "observation": normalizer.observations(observation),
        }
        outcome = {
            "action": action,
            "reward": normalizer.rewards(reward[:, 0]),
            "next_observation": normalizer.observations(next_observation),
            "discount": config.gamma * not_terminated[:, 0],
        }
        self._critic_step(
            learning_rate, 0, **shared, **outcome, noise=noise(), ent_coef=actor.ent_coef, kl_coef=kl_coef
        )
        self._polyak_update(config.tau)
        self._actor_step(
            learning_rate,
            0,
            **shared,
            noise=noise(),
            ent_coef=actor.ent_coef,
            target_entropy=actor.target_entropy,
        )

    def _sample_latents(self, context: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Each task's latent for every row of that task, and the posteriors' mean KL from the prior."""
        mean, std = self._encoder(context)
        kl = kl_from_standard_normal(mean, std).mean()
        return (mean + std * noise)[:, None].expand(-1, self._config.batch_size, -1).flatten(0, 1), kl

    def _critic_loss(
        self,
        context: Tensor,
        latent_noise: Tensor,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
        ent_coef: Tensor,
        kl_coef: Tensor,
    ) -> LossAndMetrics:
        """The soft Bellman residual, which also trains the encoder, plus the information bottleneck."""
        latent, kl = self._sample_latents(context, latent_noise)
        with torch.no_grad():
            next_observation = torch.cat([next_observation, latent], dim=1)
            next_action, next_log_prob = self._actor.sample_with_log_prob(next_observation, noise)
            entropy_bonus = -self._actor.temperature(next_observation, ent_coef) * next_log_prob
            next_q = self._target_critics.minimum(next_observation, next_action)
            target = reward + discount * (next_q + entropy_bonus)
        q1, q2 = self._critics(torch.cat([observation, latent], dim=1), action)
        td_loss = ((q1 - target).square() + (q2 - target).square()).mean()
        tasks = len(context) if self._config.kl_reduction == "sum" else 1
        return td_loss + kl_coef * tasks * kl, {"critic_loss": td_loss, "q_value": q1.mean(), "belief_kl": kl}

    def _actor_loss(
        self,
        context: Tensor,
        latent_noise: Tensor,
        observation: Tensor,
        noise: Tensor,
        ent_coef: Tensor,
        target_entropy: Tensor,
    ) -> LossAndMetrics:
        """SAC's, with the latent as part of the observation."""
        with torch.no_grad():
            latent, _ = self._sample_latents(context, latent_noise)
        observation = torch.cat([observation, latent], dim=1)
        action, log_prob = self._actor.sample_with_log_prob(observation, noise)
        temperature = self._actor.temperature(observation, ent_coef)
        value = self._critics.minimum(observation, action)
        log_temperature = self._actor.learned_log_temperature(observation)
        return soft_actor_loss(log_prob, value, temperature, log_temperature, target_entropy)

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        episodes: list[Array] = []
        for _ in range(self._config.adapt_episodes):
            policy = self._stochastic_policy(self._posterior(episodes, sampler.normalizer), rng)
            (trajectory,) = sampler.trajectories(policy, 1)
            episodes.append(np.column_stack(trajectory).astype(np.float32)[None])
        posterior = self._posterior(episodes, sampler.normalizer)
        if self._config.sample_latent:
            return self._stochastic_policy(posterior, rng, deterministic_actions=True)
        return self._conditioned_on(posterior[0])

    def policy(self) -> Policy:
        return self._conditioned_on(np.zeros((1, self._config.latent_size), np.float32))

    def _conditioned_on(self, latent: Array) -> Policy:
        device = self._context.device
        layers = nn.Sequential(AppendLatent(torch.tensor(latent, device=device)), self._actor.layers)
        return DeterministicPolicy(layers, self._actor.mode, device)


def _as_rows(rollout: Transitions) -> Array:
    columns = (
        rollout.observation,
        rollout.action,
        rollout.reward[..., None],
        rollout.next_observation,
        ~rollout.terminated[..., None],
    )
    return np.concatenate(columns, axis=2, dtype=np.float32).swapaxes(0, 1)
