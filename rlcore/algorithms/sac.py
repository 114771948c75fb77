"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905).

Twin critics learn the return plus an entropy bonus. The actor climbs the smaller of the two, and
the temperature moves to hold the policy's entropy at a target.

Departures: the temperature's loss is on its logarithm, and it shares the actor's gradient step.
Entropy is measured with actions scaled from -1 to 1.
"""

import math
from typing import Annotated, Literal

import numpy as np
import torch
from gymnasium.spaces import Box
from pydantic import Field
from torch import Tensor, nn

from rlcore.config import Activation, Preset, Widths, setting
from rlcore.context import Context
from rlcore.distributions import squashed_gaussian
from rlcore.envs.spaces import Spaces
from rlcore.networks import Lagging, frozen_copy, mlp
from rlcore.policies import Deterministic, Memoryless
from rlcore.predictor import Predictor
from rlcore.protocols import Array, Policy, State
from rlcore.registry import register_algorithm
from rlcore.sampler import Sampler
from rlcore.schedules import Rate
from rlcore.spec.fields import ANY_CASE, Count, Real
from rlcore.state import Parts
from rlcore.update_schedule import ReplayConfig, UpdateSchedule

LOG_STD_RANGE = (-20.0, 2.0)

Temperature = Annotated[Annotated[Real, Field(ge=0, le=100)] | Literal["auto"], ANY_CASE]
Entropy = Annotated[Annotated[Real, Field(ge=-1000, le=1000)] | Literal["auto"], ANY_CASE]


class SACConfig(ReplayConfig):
    learning_rate: Rate = setting(3e-4, "Adam's step size. lin_3e-4 falls linearly to zero.", basic=True)
    batch_size: Count = setting(256, "Transitions in a gradient step.", ge=1, le=10**6, basic=True)
    tau: Real = setting(0.005, "How far the target critics move at each update.", gt=0, le=1)
    ent_coef: Temperature = setting("auto", "The temperature: weight of the entropy bonus. auto learns it.")
    target_entropy: Entropy = setting(
        "auto", "The entropy that a learned temperature holds. auto: minus the number of actions."
    )
    net_arch: Widths = setting(
        (256, 256), "Hidden widths of actor and critics.", shapes_state=True, basic=True
    )
    activation: Activation = setting("relu", "The hidden layers' non-linearity.", shapes_state=True)


class Actor(nn.Module):
    def __init__(self, config: SACConfig, inputs: int, actions: int) -> None:
        super().__init__()
        self.layers = mlp(inputs, config.net_arch, 2 * actions, config.activation)
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def forward(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.layers(observation).chunk(2, dim=1)
        return squashed_gaussian(mean, log_std.clamp(*LOG_STD_RANGE), noise)


class TwinCritics(nn.Module):
    def __init__(self, config: SACConfig, inputs: int) -> None:
        super().__init__()
        self.first = mlp(inputs, config.net_arch, 1, config.activation)
        self.second = mlp(inputs, config.net_arch, 1, config.activation)

    def forward(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([observation, action], dim=1)
        return self.first(both)[:, 0], self.second(both)[:, 0]


@register_algorithm
class SAC:
    name = "sac"
    summary = "For bounded continuous actions. Needs the fewest steps, and computes the most for each."
    Config = SACConfig
    spaces = Spaces(actions=(Box,), bounded_actions_only=True)
    step_unit = "steps"
    presets = {"Pendulum-v1": Preset(20_000, {"learning_rate": 1e-3, "net_arch": [64, 64]})}

    def __init__(self, config: SACConfig, context: Context) -> None:
        self._config, self._context = config, context
        inputs, self._actions = context.observation_size, context.actions.continuous
        self._actor = Actor(config, inputs, self._actions)
        self._critics = TwinCritics(config, inputs + self._actions)
        self._targets = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {"actor": self._actor, "critics": self._critics, "targets": self._targets}
        )
        self.networks.to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._schedule = UpdateSchedule(config)
        self._replay = context.replay(config.buffer_size, config.n_envs)
        self._lagging = Lagging(self._targets, self._critics)
        self._predict = Predictor(self._actor.layers, context.device)
        self._rng = context.generator("noise")
        self._state = Parts(
            networks=self.networks,
            critic_step=self._critic_step,
            actor_step=self._actor_step,
            replay=self._replay,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        exploring = Memoryless(self._at_random if self._schedule.warming_up(sampler) else self._explore)
        transitions, updates = self._schedule.collect(sampler, exploring)
        self._replay.add(transitions)
        if not updates:
            return {}

        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        ent_coef = math.nan if config.ent_coef == "auto" else config.ent_coef
        target_entropy = -self._actions if config.target_entropy == "auto" else config.target_entropy
        for _ in range(updates):
            batch = self._replay.sample(config.batch_size, sampler.normalizer, config.gamma, config.n_steps)
            next_noise, noise = self._rng.standard_normal((2, config.batch_size, self._actions), np.float32)
            self._critic_step(learning_rate, noise=next_noise, ent_coef=ent_coef, **batch._asdict())
            self._actor_step(
                learning_rate,
                observation=batch.observation,
                noise=noise,
                ent_coef=ent_coef,
                target_entropy=target_entropy,
            )
            self._lagging.move(config.tau)
        # grad_norm is the critics'.
        return self._actor_step.means() | self._critic_step.means() | {"learning_rate": learning_rate}

    def _at_random(self, observation: Array) -> Array:
        return self._rng.uniform(-1, 1, (len(observation), self._actions))

    def _explore(self, observation: Array) -> Array:
        output = self._predict(observation)
        mean, log_std = output[:, : self._actions], output[:, self._actions :]
        std = np.exp(log_std.clip(*LOG_STD_RANGE))
        return np.asarray(np.tanh(mean + std * self._rng.standard_normal(mean.shape)))

    def _temperature(self, ent_coef: Tensor) -> Tensor:
        return self._actor.log_temperature.detach().exp() if self._config.ent_coef == "auto" else ent_coef

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
        ent_coef: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            next_action, next_log_prob = self._actor(next_observation, noise)
            next_value = torch.minimum(*self._targets(next_observation, next_action))
            target = reward + discount * (next_value - self._temperature(ent_coef) * next_log_prob)
        first, second = self._critics(observation, action)
        loss = 0.5 * ((first - target).square() + (second - target).square()).mean()
        return loss, {"critic_loss": loss, "q_value": first.mean()}

    def _actor_loss(
        self, observation: Tensor, noise: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        action, log_prob = self._actor(observation, noise)
        temperature = self._temperature(ent_coef)
        loss = actor_loss = (
            temperature * log_prob - torch.minimum(*self._critics(observation, action))
        ).mean()
        entropy = -log_prob.detach().mean()
        if self._config.ent_coef == "auto":
            loss = loss + self._actor.log_temperature * (entropy - target_entropy)
        return loss, {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature}

    def policy(self) -> Policy:
        actions, device = self._actions, self._context.device
        return Deterministic(self._actor.layers, lambda output: output[:, :actions].tanh(), device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
