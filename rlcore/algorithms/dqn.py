"""Deep Q-learning (Mnih et al. 2015), with its refinements as settings.

Fit action values to bootstrapped targets from a lagging copy of the network, and act greedily
except for a falling share of random actions. `double_q` is van Hasselt et al. 2016, `dueling` is
Wang et al. 2016, and `n_steps` gives uncorrected n-step targets as in Hessel et al. 2018.

Departures: Adam in place of RMSProp. The dueling streams share all layers but the last.
"""

import math
from typing import Any

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common.config import Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.off_policy import weighted_mean
from rlcore.algorithms.common.q_learning import ATARI, CARTPOLE, QConfig, QLearning, by_action
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import pick
from rlcore.nn.exploration import ADAPT_EVERY, ParameterNoise
from rlcore.nn.inference import Predictor
from rlcore.nn.policies import DeterministicPolicy, StatefulPolicy
from rlcore.optim.gradient_step import PRIORITY


class DQNConfig(QConfig):
    parameter_noise: bool = hyperparameter(
        False, "Explore by noise on the weights, as strong as epsilon's random actions.", shapes_state=True
    )


class QNetwork(nn.Module):
    def __init__(self, config: DQNConfig, context: Context) -> None:
        super().__init__()
        self.dueling = config.dueling
        self.layers = context.network(config, context.actions.choices[0] + config.dueling)

    def forward(self, observation: Tensor) -> Tensor:
        return by_action(self.layers(observation), self.dueling)


DQN_CARTPOLE = CARTPOLE | {"exploration_fraction": 0.16, "exploration_final_eps": 0.04}
CONTROL = {
    "net_arch": [128, 128],
    "learning_rate": "lin_1e-3_to_1e-4",
    "batch_size": 128,
    "buffer_size": 100_000,
    "n_steps": 3,
    "train_freq": 4,
    "gradient_steps": 2,
    "target_update_interval": 250,
    "exploration_fraction": 0.12,
    "exploration_final_eps": 0.1,
}
MOUNTAIN_CAR = {
    "normalize_observations": True,
    "gamma": 0.98,
    "learning_rate": "lin_3e-3_to_2e-4",
    "buffer_size": 20_000,
    "learning_starts": 1000,
    "train_freq": 16,
    "gradient_steps": 8,
    "target_update_interval": 600,
    "exploration_fraction": 0.2,
    "exploration_final_eps": 0.07,
}
BIT_FLIPPING = {
    "replay": "hindsight",
    "net_arch": [256],
    "n_envs": 8,
    "gamma": 0.9,
    "learning_rate": 1e-3,
    "batch_size": 128,
    "learning_starts": 1000,
    "gradient_steps": 2,
    "exploration_final_eps": 0.1,
}


@register_algorithm
class DQN:
    name = "dqn"
    summary = "For a small set of discrete actions. Reuses old experience, so it needs fewer steps than PPO."
    Config = DQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {
        "CartPole-v1": Preset(50_000, DQN_CARTPOLE),
        "Acrobot-v1": Preset(
            100_000, CONTROL | {"buffer_size": 50_000, "gamma": 0.98, "normalize_observations": True}
        ),
        "MountainCar-v0": Preset(120_000, CONTROL | MOUNTAIN_CAR),
        "LunarLander-v3": Preset(100_000, CONTROL),
        "rldeck/BitFlipping-v0": Preset(50_000, BIT_FLIPPING),
        "Atari": Preset(10_000_000, ATARI),
    }

    def __init__(self, config: DQNConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._actions = context.actions.choices[0]
        self._online = QNetwork(config, context)
        self._learning = QLearning(config, context, self._online, self._loss)
        self.networks = self._learning.networks
        self._predict = Predictor(self._online.layers, context.device)
        self._noisy = None
        if config.parameter_noise:
            self._noisy = ParameterNoise(self._online.layers, context.device, self._learning.rng)
        self._state = TrainingState(**self._learning.parts, noisy=self._noisy)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        learning = self._learning
        exploring = learning.greedy.policy(lambda seen: self._of_actions(self._predict(seen)), sampler)
        if self._noisy and not learning.experience.warming_up(sampler):
            exploring = StatefulPolicy(self._perturbed)
        for _ in range(learning.collect(sampler, exploring)):
            observation = learning.update(sampler)
            if self._noisy and learning.step.count % ADAPT_EVERY == 0:
                # How far an epsilon-greedy policy lies from the greedy one.
                wanted = -math.log(1 - learning.greedy.epsilon(sampler) * (1 - 1 / self._actions))
                self._noisy.adapt(observation, self._divergence, wanted)
        return learning.figures(sampler)

    def _of_actions(self, output: Any) -> Any:
        # With dueling, the first column is the state's value, which does not change the best action.
        return output[:, -self._actions :]

    def _perturbed(self, observation: Array, memory: Array | None) -> tuple[Array, Array]:
        assert self._noisy
        output, memory = self._noisy(observation, memory)
        return self._of_actions(output).argmax(axis=1), memory

    def _divergence(self, clean: Tensor, noisy: Tensor) -> Tensor:
        was, now = (self._of_actions(output).log_softmax(dim=1) for output in (clean, noisy))
        return functional.kl_div(now, was, reduction="batchmean", log_target=True)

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
            next_values = self._learning.target(next_observation)
            judge = self._online(next_observation) if self._config.double_q else next_values
            target = reward + discount * pick(next_values, judge.argmax(dim=1))
        value = pick(self._online(observation), action[:, 0])
        loss = weighted_mean(functional.smooth_l1_loss(value, target, reduction="none"), weight)
        return loss, {"loss": loss, "q_value": value.mean(), PRIORITY: value - target}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, lambda values: values.argmax(dim=1), self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)


register_variant(
    DQN,
    "dueling-dqn",
    "DQN for many actions of like value: it learns a state's worth apart from theirs.",
    {"dueling": True},
    {"CartPole-v1": Preset(50_000, DQN_CARTPOLE), "Atari": Preset(10_000_000, ATARI)},
)
register_variant(
    DQN,
    "prioritized-dqn",
    "DQN for rare rewards: it replays the transitions that surprised it most.",
    {"replay": "prioritized"},
    {
        "CartPole-v1": Preset(50_000, DQN_CARTPOLE | {"normalize_observations": True}),
        "Atari": Preset(10_000_000, ATARI),
    },
)
