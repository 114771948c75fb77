"""Quantile regression DQN (Dabney et al. 2018, arXiv:1710.10044).

Off-policy. Learn fixed quantiles of each action's return distribution. Unlike C51's atoms, they need
no range.

Departures: 32 quantiles and Adam's usual epsilon, but the paper's 200 and its epsilon in the Atari preset.
Gradients are clipped.
"""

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
from rlcore.algorithms.common.q_learning import EpsilonGreedy, dueling_q_values, greedy_action, q_network
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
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
)
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


class QRDQNConfig(OffPolicyConfig):
    critic_key = ""
    # Runs that were stored without these.
    assumed_when_absent = {"encoder": "mlp", "dueling_layers": 0}

    n_quantiles: Count = hyperparameter(
        32, "Number of quantiles for each action.", ge=1, le=1000, shapes_state=True, basic=True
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


class QuantileNetwork(nn.Module):
    def __init__(self, config: QRDQNConfig, context: Context) -> None:
        super().__init__()
        self.dueling, self._mask = config.dueling, context.action_mask
        self.output_shape = (context.actions.choices[0] + config.dueling, config.n_quantiles)
        self.layers = q_network(config, context, config.n_quantiles)

    def forward(self, observation: Tensor) -> Tensor:
        """Shaped (row, action, quantile). An illegal action's are so low that no maximum picks it."""
        output: Tensor = self.layers(observation).unflatten(1, self.output_shape)
        return self._mask(dueling_q_values(output) if self.dueling else output, observation)


def greedy_by_mean(quantiles: Tensor) -> Tensor:
    return greedy_action(quantiles.mean(dim=2))


@register_algorithm
class QRDQN:
    name = "qr-dqn"
    summary = "Distributional DQN that learns quantiles of the return, and needs no bounds on it."
    Config = QRDQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: QRDQNConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._online = QuantileNetwork(config, context)
        self._target = frozen_copy(self._online)
        self.networks = nn.ModuleDict({"online": self._online, "target": self._target}).to(context.device)
        self._step = context.gradient_step(self.networks, self._online, self._loss)
        self._polyak_update = PolyakUpdate(self._target, self._online)
        self._replay = ExperienceReplay(config, context)
        self._rng = context.generator("exploration")
        self._exploration = EpsilonGreedy(config, context, self._replay, self._rng)
        self._predict = Predictor(self._online.layers, context.device)
        self.state = TrainingState(
            networks=self.networks, step=self._step, replay=self._replay, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, start = self._config, sampler.steps_taken
        updates = self._replay.collect(sampler, self._exploration.policy(self._predict_q_values, sampler))
        self._polyak_update.at_intervals(
            config.tau, config.target_update_interval, start, sampler.steps_taken
        )
        if not updates:
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(updates):
            self._step(learning_rate, config.max_grad_norm, **self._replay.sample(sampler))
            self._replay.update_priorities(self._step)
        epsilon = self._exploration.epsilon(sampler)
        return self._step.pop_metrics() | {"learning_rate": learning_rate, "epsilon": epsilon}

    def _predict_q_values(self, observation: Array) -> Array:
        """Up to a factor and, with dueling, the state value. Neither changes the greedy action."""
        quantiles = self._predict(observation).reshape(-1, *self._online.output_shape)
        return np.asarray(quantiles[:, self._config.dueling :].sum(axis=2))

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        """Algorithm 1: summed over the quantiles, and averaged over the targets."""
        with torch.no_grad():
            next_quantiles = self._target(next_observation)
            selector = self._online(next_observation) if self._config.double_q else next_quantiles
            targets = reward[:, None] + discount[:, None] * select(next_quantiles, greedy_by_mean(selector))
        quantiles, count = select(self._online(observation), action[:, 0]), self._config.n_quantiles
        losses = count * quantile_huber_loss(quantiles, quantile_midpoints(count, reward.device), targets)
        loss = weighted_mean(losses, weight)
        return loss, {"loss": loss, "q_value": quantiles.mean(), PRIORITY: losses}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, greedy_by_mean, self._context.device)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._exploration.final_policy(self._predict_q_values, rng)
