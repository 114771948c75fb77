"""Deep Q-learning (Mnih et al. 2015), with its extensions as hyperparameters.

Off-policy. Act epsilon-greedily, and fit Q-values to TD targets from a target network, on minibatches from
a replay buffer. `double_q` is van Hasselt et al. 2016, `dueling` is Wang et al. 2016,
and `n_steps` gives uncorrected n-step targets as in Hessel et al. 2018.

Departures: `double_q` is on by default, and some presets have 3-step or 5-step returns. For the DQN of 2015,
turn it off and set `n_steps` to 1. Adam in place of RMSProp. The dueling streams' gradient is not rescaled.
"""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn
from torch.nn import functional

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import (
    OffPolicyConfig,
)
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import (
    weighted_mean,
)
from rlcore.algorithms.common.q_learning import EpsilonGreedy, dueling_q_values, greedy_action, q_network
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm, register_variant
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import select
from rlcore.nn.exploration import ADAPT_EVERY, ParameterNoise
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import (
    DeterministicPolicy,
    StatefulPolicy,
)
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


class DQNConfig(OffPolicyConfig):
    critic_key = ""
    # Runs that were stored without these.
    assumed_when_absent = {"encoder": "mlp", "dueling_layers": 0}

    gamma: hp.Gamma = 0.99
    buffer_size: hp.BufferSize = 1_000_000
    learning_starts: hp.LearningStarts = 100
    learning_rate: hp.LearningRate = 5e-4
    batch_size: hp.BatchSize = 64
    target_update_interval: hp.TargetUpdateInterval = 500
    tau: hp.Tau = 1.0
    double_q: hp.DoubleQ = True
    dueling: hp.Dueling = False
    dueling_layers: hp.DuelingLayers = 1
    exploration_initial_eps: hp.InitialEpsilon = 1.0
    exploration_final_eps: hp.FinalEpsilon = 0.05
    exploration_fraction: hp.ExplorationFraction = 0.1
    max_grad_norm: hp.MaxGradNorm = 10.0
    terminal_on_life_loss: hp.TerminalOnLifeLoss = False
    parameter_noise: bool = hyperparameter(
        False, "Parameter space noise for exploration, scaled to match epsilon-greedy.", shapes_state=True
    )


class QNetwork(nn.Module):
    def __init__(self, config: DQNConfig, context: Context) -> None:
        super().__init__()
        self.dueling, self._mask = config.dueling, context.action_mask
        self.layers = q_network(config, context)

    def forward(self, observation: Tensor) -> Tensor:
        """An illegal action's is so low that no maximum picks it."""
        output: Tensor = self.layers(observation)
        return self._mask(dueling_q_values(output) if self.dueling else output, observation)


@register_algorithm
class DQN:
    name = "dqn"
    summary = "Double DQN by default. Off-policy, for few discrete actions. More sample-efficient than PPO."
    Config = DQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: DQNConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._online = QNetwork(config, context)
        self._target = frozen_copy(self._online)
        self.networks = nn.ModuleDict({"online": self._online, "target": self._target}).to(context.device)
        self._step = context.gradient_step(self.networks, self._online, self._loss)
        self._polyak_update = PolyakUpdate(self._target, self._online)
        self._replay = ExperienceReplay(config, context)
        self._rng = context.generator("exploration")
        self._exploration = EpsilonGreedy(config, context, self._replay, self._rng)
        self._n_actions, self._predict = (
            context.actions.choices[0],
            Predictor(self._online.layers, context.device),
        )
        self._parameter_noise = None
        if config.parameter_noise:
            self._parameter_noise = ParameterNoise(self._online.layers, context.device, self._rng)
        self.state = TrainingState(
            networks=self.networks,
            step=self._step,
            replay=self._replay,
            rng=self._rng,
            noisy=self._parameter_noise,
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, start = self._config, sampler.steps_taken
        updates = self._replay.collect(sampler, self._behaviour_policy(sampler))
        self._polyak_update.at_intervals(
            config.tau, config.target_update_interval, start, sampler.steps_taken
        )
        if not updates:
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        epsilon = self._exploration.epsilon(sampler)
        for _ in range(updates):
            batch = self._replay.sample(sampler)
            self._step(learning_rate, config.max_grad_norm, **batch)
            self._replay.update_priorities(self._step)
            if self._parameter_noise and self._step.count % ADAPT_EVERY == 0:
                # The KL divergence between the greedy and the epsilon-greedy policy.
                target_kl = -math.log(1 - epsilon * (1 - 1 / self._n_actions))
                self._parameter_noise.adapt(batch["observation"], self._softmax_kl, target_kl)
        return self._step.pop_metrics() | {"learning_rate": learning_rate, "epsilon": epsilon}

    def _loss(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        """The Huber loss of the TD error. `discount` is gamma to the n, or 0 after a terminal state."""
        with torch.no_grad():
            next_q_values = self._target(next_observation)
            selector = self._online(next_observation) if self._config.double_q else next_q_values
            target = reward + discount * select(next_q_values, greedy_action(selector))
        q_value = select(self._online(observation), action[:, 0])
        loss = weighted_mean(functional.smooth_l1_loss(q_value, target, reduction="none"), weight)
        return loss, {"loss": loss, "q_value": q_value.mean(), PRIORITY: q_value - target}

    def _behaviour_policy(self, sampler: Sampler) -> Policy:
        if self._parameter_noise and not self._replay.warming_up(sampler):
            return StatefulPolicy(self._act_with_parameter_noise)
        return self._exploration.policy(self._predict_q_values, sampler)

    def _predict_q_values(self, observation: Array) -> Array:
        return np.asarray(self._action_columns(self._predict(observation)))

    def _act_with_parameter_noise(self, observation: Array, memory: Array | None) -> tuple[Array, Array]:
        assert self._parameter_noise
        output, memory = self._parameter_noise(observation, memory)
        return self._context.action_mask(self._action_columns(output), observation).argmax(axis=1), memory

    def _softmax_kl(self, output: Tensor, perturbed_output: Tensor) -> Tensor:
        log_probs, perturbed = (
            self._action_columns(q).log_softmax(dim=1) for q in (output, perturbed_output)
        )
        return functional.kl_div(perturbed, log_probs, reduction="batchmean", log_target=True)

    def _action_columns(self, output: Any) -> Any:
        # With dueling, the first column is the state value, which does not change the greedy action.
        return output[:, -self._n_actions :]

    def policy(self) -> Policy:
        return DeterministicPolicy(self._online, greedy_action, self._context.device)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._exploration.final_policy(self._predict_q_values, rng)


register_variant(
    DQN,
    "dueling-dqn",
    "DQN with a dueling network, for many actions of similar value.",
    defaults={"dueling": True},
)
register_variant(
    DQN,
    "prioritized-dqn",
    "DQN with prioritized experience replay, for sparse rewards.",
    defaults={"replay": "prioritized"},
)
