"""PEARL (Rakelly et al. 2019, arXiv:1903.08254): off-policy meta-RL that infers the task.

An encoder turns each of a task's transitions into a Gaussian over a latent, and their product is the
belief. SAC's actor and critics take a draw from it, and the critics' error trains the encoder. To adapt
is to play, update the belief, and play again.

Departures: SAC has a learned temperature, and no value network. A context comes from one recent trial,
half of it played on the prior and half on the belief that gave. The encoder reads compressed rewards.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common.config import DiscountedConfig, Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.soft_actor import SoftActor, SoftActorConfig, TwinCritics
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.schedules import Coefficient, Rate
from rlcore.core.state import TrainingState
from rlcore.core.transitions import Transitions
from rlcore.data.normalizer import Normalizer
from rlcore.data.replay.trials import TrialReplayBuffer
from rlcore.data.returns import symlog
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import POINT_NAVIGATION
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import TargetNetwork, frozen_copy, predict
from rlcore.nn.policies import DeterministicPolicy, StatefulPolicy, memory_or_initial

SMALLEST_VARIANCE = 1e-7


@defaults(n_envs=5, net_arch=(256, 256))
class PEARLConfig(SoftActorConfig, DiscountedConfig):
    learning_rate: Rate = hyperparameter(3e-4, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    n_steps: Count = hyperparameter(
        200,
        "Steps in each half of a trial: an episode or more.",
        ge=1,
        le=10**5,
        basic=True,
        shapes_state=True,
    )
    gradient_steps: Count = hyperparameter(
        500, "Updates after each round of trials.", ge=1, le=10**5, basic=True
    )
    buffer_size: Count = hyperparameter(
        1_000_000, "Transitions that replay holds.", ge=1, le=10**8, shapes_state=True
    )
    meta_batch_size: Count = hyperparameter(16, "Tasks in a gradient step.", ge=1, le=1000)
    batch_size: Count = hyperparameter(64, "Transitions of each task in a gradient step.", ge=1, le=10**5)
    context_size: Count = hyperparameter(64, "Transitions that a belief is drawn from.", ge=1, le=10**5)
    recent_trials: Count = hyperparameter(100, "The newest trials, which give the contexts.", ge=1, le=10**6)
    latent_size: Count = hyperparameter(5, "Dimensions of a task's latent.", ge=1, le=1000, shapes_state=True)
    kl_coef: Coefficient = hyperparameter(0.1, "Weight of a belief's divergence from the prior.")
    adapt_episodes: Count = hyperparameter(
        2, "Episodes of a new task before it is scored.", ge=1, le=1000, affects_training=False
    )

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.gradient_steps // (2 * self.n_steps * self.n_envs)

    def transitions_held(self, steps: int) -> int:
        # Each holds the observations before and after it.
        return 2 * min(self.buffer_size, steps)

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.buffer_size < (least := 2 * self.n_steps * self.n_envs):
            yield Problem("buffer_size", f"Must hold a round of trials, which is {least:,} transitions.")


def product_of_gaussians(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Along the second dimension."""
    joint_variance = variance.reciprocal().sum(dim=1).reciprocal()
    return joint_variance * (mean / variance).sum(dim=1), joint_variance


class Encoder(nn.Module):
    """From (task, step, observation + action + reward) to the beliefs' means, then their deviations."""

    def __init__(self, config: PEARLConfig, context: Context) -> None:
        super().__init__()
        self.layers = context.network(config, 2 * config.latent_size, context.actions.size + 1)

    def forward(self, context: Tensor) -> Tensor:
        mean, spread = self.layers(context.flatten(0, 1)).unflatten(0, context.shape[:2]).chunk(2, dim=2)
        mean, variance = product_of_gaussians(mean, functional.softplus(spread) + SMALLEST_VARIANCE)
        return torch.stack([mean, variance.sqrt()])


class Given(nn.Module):
    """Puts one latent after each observation."""

    def __init__(self, latent: Tensor) -> None:
        super().__init__()
        self.latent = latent

    def forward(self, observation: Tensor) -> Tensor:
        return torch.cat([observation, self.latent.expand(observation.shape[0], -1)], dim=1)


@register_algorithm
class PEARL:
    name = "pearl"
    summary = "Infers a new task from a few episodes. Of meta-RL it needs the fewest steps, by far."
    Config = PEARLConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    needs_tasks = True
    presets = {
        POINT_NAVIGATION: Preset(
            60_000,
            {
                "net_arch": [64, 64],
                "learning_rate": "lin_3e-3_to_3e-4",
                "kl_coef": 0.01,
                "recent_trials": 400,
                "gamma": 0.9,
                "n_envs": 8,
                "n_steps": 20,
                "gradient_steps": 100,
                "batch_size": 16,
                "context_size": 20,
            },
        )
    }

    def __init__(self, config: PEARLConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actor = SoftActor(config, context, config.latent_size)
        self._critics, self._encoder = (
            TwinCritics(config, context, config.latent_size),
            Encoder(config, context),
        )
        self._targets = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {
                "actor": self._actor,
                "critics": self._critics,
                "targets": self._targets,
                "encoder": self._encoder,
            }
        ).to(context.device)
        judges = nn.ModuleList([self._critics, self._encoder])
        self._critic_step = context.gradient_step(self.networks, judges, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._lagging = TargetNetwork(self._targets, self._critics)
        self._predict, self._rng = Predictor(self._actor.layers, context.device), context.generator("noise")
        # An observation, an action, a reward, the next observation, and whether that has a value.
        self._edges = np.cumsum([context.observation_size, context.actions.size, 1, context.observation_size])
        length = 2 * config.n_steps
        self._replay = TrialReplayBuffer(config.buffer_size // length, length, self._edges[-1] + 1, self._rng)
        self._state = TrainingState(
            networks=self.networks,
            critic_step=self._critic_step,
            actor_step=self._actor_step,
            replay=self._replay,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        self._collect(sampler)
        learning_rate, kl_coef = (
            self._context.scheduled(name, sampler.steps_taken) for name in ("learning_rate", "kl_coef")
        )
        for _ in range(self._config.gradient_steps):
            self._update(sampler.normalizer, learning_rate, kl_coef)
        return self._actor_step.means() | self._critic_step.means() | {"learning_rate": learning_rate}

    def _collect(self, sampler: Sampler) -> None:
        tasks = self._rng.integers(self._context.training_tasks, size=sampler.copies)
        halves: list[Array] = []
        for _ in range(2):
            sampler.set_tasks(tasks.tolist())
            exploring = self._exploring(self._belief(halves, sampler.normalizer), self._rng)
            halves.append(_rows(sampler.steps(exploring, self._config.n_steps)))
        self._replay.add(tasks, np.concatenate(halves, axis=1))

    def _belief(self, played: list[Array], normalizer: Normalizer) -> Array:
        if not played:
            return np.array([0, 1], np.float32).reshape(2, 1, 1).repeat(self._config.latent_size, axis=2)
        return predict(
            self._encoder, self._as_context(np.concatenate(played, axis=1), normalizer), self._context.device
        )

    def _as_context(self, rows: Array, normalizer: Normalizer) -> Array:
        observation, action, reward, _ = np.split(rows, self._edges[:3], axis=2)
        return np.concatenate(
            [normalizer.observations(observation), action, symlog(reward)], axis=2, dtype=np.float32
        )

    def _exploring(self, belief: Array, rng: np.random.Generator) -> Policy:
        def act(observation: Array, memory: Array | None) -> tuple[Array, Array]:
            """Its memory is the latent that it drew for the episode."""
            latent = belief[0] + belief[1] * rng.standard_normal(
                (len(observation), belief.shape[2]), np.float32
            )
            latent = memory_or_initial(latent, memory)
            return self._actor.sample(self._predict(np.hstack([observation, latent])), rng), latent

        return StatefulPolicy(act)

    def _update(self, normalizer: Normalizer, learning_rate: float, kl_coef: float) -> None:
        config, actor = self._config, self._actor
        context, rows = self._replay.sample(
            config.meta_batch_size, config.recent_trials, config.context_size, config.batch_size
        )
        observation, action, reward, reached, bootstraps = np.split(
            rows.reshape(-1, rows.shape[2]), self._edges, axis=1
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
            "next_observation": normalizer.observations(reached),
            "discount": config.gamma * bootstraps[:, 0],
        }
        self._critic_step(
            learning_rate, 0, **shared, **outcome, noise=noise(), ent_coef=actor.ent_coef, kl_coef=kl_coef
        )
        self._lagging.move(config.tau)
        self._actor_step(
            learning_rate,
            0,
            **shared,
            noise=noise(),
            ent_coef=actor.ent_coef,
            target_entropy=actor.target_entropy,
        )

    def _latents(self, context: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A draw for each row of the batch, and the beliefs' mean divergence from the prior."""
        mean, std = self._encoder(context)
        divergence = (0.5 * (mean.square() + std.square() - 1) - std.log()).sum(dim=1).mean()
        return (mean + std * noise)[:, None].expand(-1, self._config.batch_size, -1).flatten(0, 1), divergence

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
    ) -> tuple[Tensor, dict[str, Tensor]]:
        latent, divergence = self._latents(context, latent_noise)
        with torch.no_grad():
            reached = torch.cat([next_observation, latent], dim=1)
            next_action, bonus = self._actor.softly(reached, noise, ent_coef)
            target = reward + discount * (self._targets.smaller(reached, next_action) + bonus)
        first, second = self._critics(torch.cat([observation, latent], dim=1), action)
        loss = ((first - target).square() + (second - target).square()).mean()
        return loss + kl_coef * divergence, {
            "critic_loss": loss,
            "q_value": first.mean(),
            "belief_kl": divergence,
        }

    def _actor_loss(
        self, context: Tensor, latent_noise: Tensor, observation: Tensor, **rest: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            latent, _ = self._latents(context, latent_noise)
        return self._actor.loss(self._critics.smaller, torch.cat([observation, latent], dim=1), **rest)

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        played: list[Array] = []
        for _ in range(self._config.adapt_episodes):
            (episode,) = sampler.trajectories(
                self._exploring(self._belief(played, sampler.normalizer), rng), 1
            )
            played.append(np.column_stack(episode).astype(np.float32)[None])
        return self._acting_on(self._belief(played, sampler.normalizer)[0])

    def policy(self) -> Policy:
        return self._acting_on(np.zeros((1, self._config.latent_size), np.float32))

    def _acting_on(self, latent: Array) -> Policy:
        device = self._context.device
        layers = nn.Sequential(Given(torch.tensor(latent, device=device)), self._actor.layers)
        return DeterministicPolicy(layers, self._actor.mode, device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)


def _rows(steps: Transitions) -> Array:
    parts = (
        steps.observation,
        steps.action,
        steps.reward[..., None],
        steps.next_observation,
        ~steps.terminated[..., None],
    )
    return np.concatenate(parts, axis=2, dtype=np.float32).swapaxes(0, 1)
