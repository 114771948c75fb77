"""Soft actor-critic for discrete actions (Christodoulou 2019, arXiv:1910.07207).

With few actions, the critics give a value for each, and every expectation over the policy is an exact sum.

Departure: the entropy target is half of the largest possible. The paper's 0.98 of it leaves a policy
hardly able to prefer an action, and the temperature grows without end.
"""

import math
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import Experience, weighted_mean
from rlcore.algorithms.common.soft_learning import TemperatureConfig
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import pick
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import TargetNetwork, frozen_copy
from rlcore.nn.policies import DeterministicPolicy, StatelessPolicy
from rlcore.optim.gradient_step import PRIORITY


@defaults(net_arch=(64, 64), batch_size=64)
class DiscreteSACConfig(TemperatureConfig):
    target_entropy_share: Real = hyperparameter(
        0.5, "The entropy that a learned temperature holds, as a share of a uniform policy's.", ge=0, le=1
    )


class Actor(nn.Module):
    def __init__(self, config: DiscreteSACConfig, context: Context) -> None:
        super().__init__()
        self.layers = context.network(config, context.actions.choices[0])
        self.log_temperature = nn.Parameter(torch.zeros(()))


def soft_value(logits: Tensor, values: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
    """A state's value with its entropy bonus, by the smaller critic for each action, and the entropy."""
    log_probs = logits.log_softmax(dim=1)
    entropy = -(log_probs.exp() * log_probs).sum(dim=1)
    return (log_probs.exp() * values.amin(dim=0)).sum(dim=1) + temperature * entropy, entropy


@register_algorithm
class DiscreteSAC:
    name = "discrete-sac"
    summary = "For discrete actions where the policy should stay random, and old experience be reused."
    Config = DiscreteSACConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(
            50_000,
            {
                "n_envs": 2,
                "normalize_observations": True,
                "n_steps": 5,
                "learning_starts": 1000,
                "learning_rate": "lin_2e-3_to_2e-4",
                "tau": 0.05,
                "target_entropy_share": 0.85,
            },
        )
    }

    def __init__(self, config: DiscreteSACConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actions = context.actions.choices[0]
        self._actor, self._critics = Actor(config, context), context.ensemble(config, 2, self._actions)
        self._targets = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {"actor": self._actor, "critics": self._critics, "targets": self._targets}
        )
        self.networks.to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._lagging = TargetNetwork(self._targets, self._critics)
        self._experience = Experience(config, context)
        self._predict = Predictor(self._actor.layers, context.device)
        self._rng = context.generator("exploration")
        self._state = TrainingState(
            networks=self.networks,
            critic_step=self._critic_step,
            actor_step=self._actor_step,
            replay=self._experience.replay,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, experience = self._config, self._experience
        exploring = StatelessPolicy(partial(self._explore, at_random=experience.warming_up(sampler)))
        ent_coef = math.nan if config.ent_coef == "auto" else config.ent_coef
        for _ in range(experience.collect(sampler, exploring)):
            observation = experience.learn(sampler, self._critic_step, ent_coef=ent_coef)
            self._actor_step(
                self._context.scheduled("learning_rate", sampler.steps_taken),
                observation=observation,
                ent_coef=ent_coef,
                target_entropy=config.target_entropy_share * math.log(self._actions),
            )
            self._lagging.move(config.tau)
        return experience.figures(sampler, self._actor_step, self._critic_step)

    def _explore(self, observation: Array, at_random: bool) -> Array:
        noise = self._rng.gumbel(size=(len(observation), self._actions))
        return np.asarray((noise if at_random else noise + self._predict(observation)).argmax(axis=1))

    def _temperature(self, ent_coef: Tensor) -> Tensor:
        return self._actor.log_temperature.detach().exp() if self._config.ent_coef == "auto" else ent_coef

    def _critic_loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        ent_coef: Tensor,
        weight: Tensor | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            logits, next_values = self._actor.layers(next_observation), self._targets(next_observation)
            target = reward + discount * soft_value(logits, next_values, self._temperature(ent_coef))[0]
        values = pick(self._critics(observation).permute(1, 2, 0), action[:, 0])
        error = values - target[:, None]
        loss = weighted_mean(error.square().mean(dim=1), weight)
        return loss, {"critic_loss": loss, "q_value": values.mean(), PRIORITY: error.abs().mean(dim=1)}

    def _actor_loss(
        self, observation: Tensor, ent_coef: Tensor, target_entropy: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        temperature = self._temperature(ent_coef)
        with torch.no_grad():
            values = self._critics(observation)
        value, entropies = soft_value(self._actor.layers(observation), values, temperature)
        loss = actor_loss = -value.mean()
        entropy = entropies.detach().mean()
        if self._config.ent_coef == "auto":
            loss = loss + self._actor.log_temperature * (entropy - target_entropy)
        return loss, {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature}

    def policy(self) -> Policy:
        return DeterministicPolicy(
            self._actor.layers, lambda logits: logits.argmax(dim=1), self._context.device
        )

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
