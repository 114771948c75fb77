"""Quantile-regression DQN (Dabney et al. 2018, arXiv:1710.10044).

Learn where fixed quantiles of each action's return lie. Unlike C51's atoms, they need no range.
"""

import math

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common.config import Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import midpoints, quantile_huber
from rlcore.algorithms.common.off_policy import weighted_mean
from rlcore.algorithms.common.q_learning import ATARI, CARTPOLE, QConfig, QLearning, by_action
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import pick
from rlcore.nn.inference import Predictor
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import PRIORITY


@defaults(double_q=False)
class QRDQNConfig(QConfig):
    n_quantiles: Count = hyperparameter(
        32, "Quantiles for each action.", ge=1, le=1000, shapes_state=True, basic=True
    )


class Quantiles(nn.Module):
    def __init__(self, config: QRDQNConfig, context: Context) -> None:
        super().__init__()
        self.dueling = config.dueling
        self.output_shape = (context.actions.choices[0] + config.dueling, config.n_quantiles)
        self.layers = context.network(config, math.prod(self.output_shape))

    def forward(self, observation: Tensor) -> Tensor:
        """(row, action, quantile)."""
        return by_action(self.layers(observation).unflatten(1, self.output_shape), self.dueling)


def best_action(quantiles: Tensor) -> Tensor:
    return quantiles.mean(dim=2).argmax(dim=1)


@register_algorithm
class QRDQN:
    name = "qr-dqn"
    summary = "A steadier DQN that learns quantiles of the return, and needs no bounds on it."
    Config = QRDQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(
            50_000, CARTPOLE | {"n_quantiles": 10, "double_q": True, "normalize_observations": True}
        ),
        "Atari": Preset(10_000_000, ATARI | {"n_quantiles": 200, "learning_rate": 5e-5}),
    }

    def __init__(self, config: QRDQNConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._online = Quantiles(config, context)
        self._learning = QLearning(config, context, self._online, self._loss)
        self.networks = self._learning.networks
        self._predict = Predictor(self._online.layers, context.device)
        self._state = TrainingState(**self._learning.parts)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        learning = self._learning
        for _ in range(learning.collect(sampler, learning.greedy.policy(self._values, sampler))):
            learning.update(sampler)
        return learning.figures(sampler)

    def _values(self, observation: Array) -> Array:
        """Up to a factor and, with dueling, the state's value. Neither changes the best action."""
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
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            following = self._learning.target(next_observation)
            judge = self._online(next_observation) if self._config.double_q else following
            samples = reward[:, None] + discount[:, None] * pick(following, best_action(judge))
        quantiles, count = pick(self._online(observation), action[:, 0]), self._config.n_quantiles
        losses = count * quantile_huber(quantiles, midpoints(count, reward.device), samples)
        loss = weighted_mean(losses, weight)
        return loss, {"loss": loss, "q_value": quantiles.mean(), PRIORITY: losses}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, best_action, self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
