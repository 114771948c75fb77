"""Implicit quantile networks (Dabney et al. 2018, arXiv:1806.06923).

Off-policy. Learn the return's whole quantile function: the network takes a quantile fraction (tau) beside
the observation, and is trained on fractions that are sampled afresh for every transition.

Departures: actions are chosen on evenly spaced fractions, so the policy is deterministic. It is risk-neutral.
With no encoder, the fraction's embedding joins after the first hidden layer. Gradients are clipped.
A loss samples 8 fractions, where Dopamine's settings for the paper have 64.
"""

import math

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
    quantile_huber_loss,
    quantile_midpoints,
    weighted_mean,
)
from rlcore.algorithms.common.q_learning import EpsilonGreedy, dueling_q_values, greedy_action, q_head
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.images import chosen_encoder
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import select
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy, hidden_layers
from rlcore.nn.policies import (
    DeterministicPolicy,
)
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics

EMBEDDING_SIZE = 64


class IQNConfig(OffPolicyConfig):
    critic_key = ""
    # Runs that were stored without these.
    assumed_when_absent = {"encoder": "mlp", "dueling_layers": 0}

    n_quantiles: Count = hyperparameter(
        8, "Quantile samples (N and N') for each prediction and each target.", ge=1, le=256
    )
    n_policy_quantiles: Count = hyperparameter(
        32, "Quantiles (K) that are averaged to choose an action.", ge=1, le=256
    )
    learning_rate: hp.LearningRate = 5e-4
    batch_size: hp.BatchSize = 64
    target_update_interval: hp.TargetUpdateInterval = 500
    tau: hp.Tau = 1.0
    double_q: hp.DoubleQ = False
    dueling: hp.Dueling = False
    dueling_layers: hp.DuelingLayers = 1
    exploration_initial_eps: hp.InitialEpsilon = 1.0
    exploration_final_eps: hp.FinalEpsilon = 0.05
    exploration_fraction: hp.ExplorationFraction = 0.1
    max_grad_norm: hp.MaxGradNorm = 10.0
    terminal_on_life_loss: hp.TerminalOnLifeLoss = False


class ImplicitQuantileNetwork(nn.Module):
    def __init__(self, config: IQNConfig, context: Context) -> None:
        super().__init__()
        self.dueling, self._policy_quantiles = config.dueling, config.n_policy_quantiles
        self._mask = context.action_mask
        trunk, features = context.encoder(config)
        hidden = [int(width) for width in config.net_arch]
        if chosen_encoder(config.encoder, context.observation_space) == "mlp" and hidden:
            options = {name: getattr(config, name) for name in ("layer_norm", "dropout", "residual")}
            trunk += hidden_layers(features, hidden[:1], config.activation, **options)
            features = hidden.pop(0)
        self.trunk, self.embedding = nn.Sequential(*trunk), nn.Linear(EMBEDDING_SIZE, features)
        self.head = q_head(config, context, features, hidden)

    def quantiles(self, observation: Tensor, fractions: Tensor) -> Tensor:
        """Shaped (row, action, fraction). `fractions` has a row for each observation, or one for all."""
        cosines = (
            math.pi * torch.arange(EMBEDDING_SIZE, device=fractions.device) * fractions.unsqueeze(-1)
        ).cos()
        features = self.trunk(observation).unsqueeze(1) * self.embedding(cosines).relu()
        output: Tensor = self.head(features).transpose(1, 2)
        return dueling_q_values(output) if self.dueling else output

    def forward(self, observation: Tensor) -> Tensor:
        fractions = quantile_midpoints(self._policy_quantiles, observation.device)
        return self._mask(self.quantiles(observation, fractions).mean(dim=2), observation)


@register_algorithm
class IQN:
    name = "iqn"
    summary = "Learns every quantile of the return. Close to Rainbow on Atari, and costlier than QR-DQN."
    Config = IQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: IQNConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._online = ImplicitQuantileNetwork(config, context)
        self._target = frozen_copy(self._online)
        self.networks = nn.ModuleDict({"online": self._online, "target": self._target}).to(context.device)
        self._step = context.gradient_step(self.networks, self._online, self._loss)
        self._polyak_update = PolyakUpdate(self._target, self._online)
        self._replay = ExperienceReplay(config, context)
        self._rng = context.generator("exploration")
        self._exploration = EpsilonGreedy(config, context, self._replay, self._rng)
        self._predict = Predictor(self._online, context.device)
        self.state = TrainingState(
            networks=self.networks, step=self._step, replay=self._replay, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, start = self._config, sampler.steps_taken
        updates = self._replay.collect(sampler, self._exploration.policy(self._predict, sampler))
        self._polyak_update.at_intervals(
            config.tau, config.target_update_interval, start, sampler.steps_taken
        )
        if not updates:
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(updates):
            fractions = self._rng.random((2, config.batch_size, config.n_quantiles), np.float32)
            sampled = {"fractions": fractions[0], "next_fractions": fractions[1]}
            self._step(learning_rate, config.max_grad_norm, **sampled, **self._replay.sample(sampler))
            self._replay.update_priorities(self._step)
        epsilon = self._exploration.epsilon(sampler)
        return self._step.pop_metrics() | {"learning_rate": learning_rate, "epsilon": epsilon}

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        fractions: Tensor,
        next_fractions: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        """Equation 3."""
        with torch.no_grad():
            next_action = greedy_action(
                (self._online if self._config.double_q else self._target)(next_observation)
            )
            next_quantiles = select(self._target.quantiles(next_observation, next_fractions), next_action)
        quantiles = select(self._online.quantiles(observation, fractions), action[:, 0])
        targets = reward[:, None] + discount[:, None] * next_quantiles
        losses = self._config.n_quantiles * quantile_huber_loss(quantiles, fractions, targets)
        loss = weighted_mean(losses, weight)
        return loss, {"loss": loss, "q_value": quantiles.mean(), PRIORITY: losses}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, greedy_action, self._context.device)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._exploration.final_policy(self._predict, rng)
