"""Implicit quantile networks (Dabney et al. 2018, arXiv:1806.06923).

Learn the return's whole quantile function: the network takes a fraction between 0 and 1 beside the
observation, and is trained on fractions that are drawn afresh for every transition.

Departures: actions are chosen on evenly spaced fractions, so the policy is deterministic. It is neutral
to risk. Where no images are read, the fraction joins after the first hidden layer.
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
from rlcore.core.protocols import Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import pick
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import ACTIVATIONS, mlp
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import PRIORITY

COSINES = 64


@defaults(double_q=False)
class IQNConfig(QConfig):
    n_quantiles: Count = hyperparameter(
        8, "Fractions drawn for each prediction and each target.", ge=1, le=256
    )
    n_policy_quantiles: Count = hyperparameter(32, "Fractions averaged to choose an action.", ge=1, le=256)


class QuantileFunction(nn.Module):
    def __init__(self, config: IQNConfig, context: Context) -> None:
        super().__init__()
        self.dueling, self._policy_quantiles = config.dueling, config.n_policy_quantiles
        trunk, features = context.encoder(config)
        hidden = list(config.net_arch)
        if not trunk:
            trunk = [nn.Linear(features, hidden[0]), ACTIVATIONS[config.activation]()]
            features = hidden.pop(0)
        self.trunk, self.embedding = nn.Sequential(*trunk), nn.Linear(COSINES, features)
        self.head = mlp(features, hidden, context.actions.choices[0] + config.dueling, config.activation)

    def at(self, observation: Tensor, fractions: Tensor) -> Tensor:
        """(row, action, fraction). `fractions` has a row for each observation, or one for all."""
        cosines = (math.pi * torch.arange(COSINES, device=fractions.device) * fractions.unsqueeze(-1)).cos()
        mixed = self.trunk(observation).unsqueeze(1) * self.embedding(cosines).relu()
        return by_action(self.head(mixed).transpose(1, 2), self.dueling)

    def forward(self, observation: Tensor) -> Tensor:
        return self.at(observation, midpoints(self._policy_quantiles, observation.device)).mean(dim=2)


@register_algorithm
class IQN:
    name = "iqn"
    summary = "Learns every quantile of the return. Close to Rainbow on Atari, and dearer than QR-DQN."
    Config = IQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(50_000, CARTPOLE),
        "Atari": Preset(10_000_000, ATARI | {"learning_rate": 5e-5}),
    }

    def __init__(self, config: IQNConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._online = QuantileFunction(config, context)
        self._learning = QLearning(config, context, self._online, self._loss)
        self.networks = self._learning.networks
        self._predict = Predictor(self._online, context.device)
        self._state = TrainingState(**self._learning.parts)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        learning, shape = self._learning, (2, self._config.batch_size, self._config.n_quantiles)
        for _ in range(learning.collect(sampler, learning.greedy.policy(self._predict, sampler))):
            fractions, next_fractions = learning.rng.random(shape, np.float32)
            learning.update(sampler, fractions=fractions, next_fractions=next_fractions)
        return learning.figures(sampler)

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
    ) -> tuple[Tensor, dict[str, Tensor]]:
        target = self._learning.target
        with torch.no_grad():
            best = (self._online if self._config.double_q else target)(next_observation).argmax(dim=1)
            following = pick(target.at(next_observation, next_fractions), best)
        quantiles = pick(self._online.at(observation, fractions), action[:, 0])
        samples = reward[:, None] + discount[:, None] * following
        losses = self._config.n_quantiles * quantile_huber(quantiles, fractions, samples)
        loss = weighted_mean(losses, weight)
        return loss, {"loss": loss, "q_value": quantiles.mean(), PRIORITY: losses}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, lambda values: values.argmax(dim=1), self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
