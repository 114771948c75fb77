"""Soft actor-critic for discrete actions (Christodoulou 2019, arXiv:1910.07207).

Off-policy. The critics give a Q-value for each action, so every expectation over the policy is an exact sum.

Departure: the target entropy is half of the largest possible. The paper's 0.98 of it leaves a policy
hardly able to prefer an action, and the temperature grows without bound.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import (
    OffPolicyConfig,
)
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import (
    temperature_loss,
    weighted_mean,
)
from rlcore.algorithms.common.q_learning import greedy_action
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import select
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import (
    DeterministicPolicy,
    StatelessPolicy,
)
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


class DiscreteSACConfig(OffPolicyConfig):
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 64
    tau: hp.Tau = 0.005
    share_features_extractor: hp.ShareFeaturesExtractor = False
    ent_coef: hp.Temperature = "auto"
    target_entropy_share: Real = hyperparameter(
        0.5, "Target entropy for a learned temperature, as a share of a uniform policy's.", ge=0, le=1
    )


class CategoricalActor(nn.Module):
    def __init__(self, config: DiscreteSACConfig, context: Context) -> None:
        super().__init__()
        self.layers = context.network(config, context.actions.choices[0], role="actor")
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.mask = context.action_mask

    def forward(self, observation: Tensor) -> Tensor:
        """The logits."""
        return self.mask(self.layers(observation), observation)


def soft_value(logits: Tensor, q_values: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
    """The soft state value under the minimum of the critics, and the policy's entropy."""
    log_probs = logits.log_softmax(dim=1)
    entropy = -(log_probs.exp() * log_probs).sum(dim=1)
    return (log_probs.exp() * q_values.amin(dim=0)).sum(dim=1) + temperature * entropy, entropy


@register_algorithm
class DiscreteSAC:
    name = "discrete-sac"
    summary = "Off-policy, for discrete actions where the policy should stay stochastic."
    Config = DiscreteSACConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: DiscreteSACConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._n_actions = context.actions.choices[0]
        self._actor = CategoricalActor(config, context)
        self._critics = context.ensemble(config, 2, self._n_actions)
        self._target_critics = frozen_copy(self._critics)
        self.networks = nn.ModuleDict(
            {"actor": self._actor, "critics": self._critics, "targets": self._target_critics}
        ).to(context.device)
        self._critic_step = context.gradient_step(self.networks, self._critics, self._critic_loss)
        self._actor_step = context.gradient_step(self.networks, self._actor, self._actor_loss)
        self._polyak_update = PolyakUpdate(self._target_critics, self._critics)
        self._replay = ExperienceReplay(config, context)
        self._predict = Predictor(self._actor.layers, context.device)
        self._rng = context.generator("exploration")
        self.state = TrainingState(
            networks=self.networks,
            critic_step=self._critic_step,
            actor_step=self._actor_step,
            replay=self._replay,
            rng=self._rng,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        behaviour = StatelessPolicy(partial(self._sample_action, self._rng, self._replay.warming_up(sampler)))
        if not (updates := self._replay.collect(sampler, behaviour)):
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        ent_coef = math.nan if config.ent_coef == "auto" else config.ent_coef
        for _ in range(updates):
            batch = self._replay.sample(sampler)
            self._critic_step(learning_rate, ent_coef=ent_coef, **batch)
            self._replay.update_priorities(self._critic_step)
            self._actor_step(
                learning_rate,
                observation=batch["observation"],
                ent_coef=ent_coef,
                target_entropy=config.target_entropy_share * self._largest_entropy(batch["observation"]),
            )
            self._polyak_update(config.tau)
        return (
            self._actor_step.pop_metrics()
            | self._critic_step.pop_metrics()
            | {"learning_rate": learning_rate}
        )

    def _sample_action(self, rng: np.random.Generator, uniform: bool, observation: Array) -> Array:
        gumbel = rng.gumbel(size=(len(observation), self._n_actions))
        scores = gumbel if uniform else gumbel + self._predict(observation)
        return np.asarray(self._actor.mask(scores, observation).argmax(axis=1))

    def _largest_entropy(self, observation: Any) -> float:
        """That of a uniform choice among the legal actions. A target beyond it could never be met."""
        if not self._actor.mask.size:
            return math.log(self._n_actions)
        return float(torch.as_tensor(observation[:, -self._n_actions :] > 0.5).sum(dim=1).log().mean())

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
    ) -> LossAndMetrics:
        with torch.no_grad():
            logits, next_q_values = self._actor(next_observation), self._target_critics(next_observation)
            target = reward + discount * soft_value(logits, next_q_values, self._temperature(ent_coef))[0]
        q_values = select(self._critics(observation).permute(1, 2, 0), action[:, 0])
        td_error = q_values - target[:, None]
        loss = weighted_mean(td_error.square().mean(dim=1), weight)
        return loss, {"critic_loss": loss, "q_value": q_values.mean(), PRIORITY: td_error.abs().mean(dim=1)}

    def _actor_loss(self, observation: Tensor, ent_coef: Tensor, target_entropy: Tensor) -> LossAndMetrics:
        """The policy's loss plus the temperature's. They share no parameter."""
        temperature = self._temperature(ent_coef)
        with torch.no_grad():
            q_values = self._critics(observation)
        value, entropy = soft_value(self._actor(observation), q_values, temperature)
        loss = actor_loss = -value.mean()
        entropy = entropy.detach().mean()
        if self._config.ent_coef == "auto":
            loss = loss + temperature_loss(self._actor.log_temperature, entropy, target_entropy)
        return loss, {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._actor.layers, greedy_action, self._context.device, self._actor.mask)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return StatelessPolicy(partial(self._sample_action, rng, False))
