"""Neural fitted Q iteration (Riedmiller 2005).

Off-policy. Turn the stored transitions into a regression problem with fixed targets, fit it, and begin
again with targets from the fitted network. By default ten such iterations follow each episode.

Departures: RMSProp on minibatches in place of Rprop on all the data, as in ReinforcementLearning.jl.
The network has an output for each action. An iteration's targets come from a target network.
"""

import numpy as np
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import OffPolicyConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.experience_replay import ExperienceReplay
from rlcore.algorithms.common.losses import weighted_mean
from rlcore.algorithms.common.q_learning import EpsilonGreedy, greedy_action
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import select
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import PRIORITY, LossAndMetrics


class NFQConfig(OffPolicyConfig):
    critic_key = ""

    learning_rate: hp.LearningRate = 1e-3
    optimizer: hp.Optimizer = "rmsprop"
    batch_size: hp.BatchSize = 128
    gamma: hp.Gamma = 0.95
    net_arch: hp.NetArch = (32, 32)
    buffer_size: hp.BufferSize = 10_000
    update_unit: hp.UpdateUnit = "episodes"
    learning_starts: hp.LearningStarts = 1
    gradient_steps: Count = hyperparameter(
        10, "Fitted Q iterations in each round of updates.", ge=1, le=10**5
    )
    fit_steps: Count = hyperparameter(
        10, "Gradient steps in each iteration, on the same targets.", ge=1, le=10**4
    )
    exploration_initial_eps: hp.InitialEpsilon = 1.0
    exploration_final_eps: hp.FinalEpsilon = 0.05
    exploration_fraction: hp.ExplorationFraction = 0.1

    def gradient_steps_in(self, steps: int) -> int:
        return super().gradient_steps_in(steps) * self.fit_steps


@register_algorithm
class NFQ:
    name = "nfq"
    summary = "For small discrete tasks whose steps are costly: it refits all its data after every episode."
    Config = NFQConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: NFQConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._online = context.network(config, context.actions.choices[0])
        self._target = frozen_copy(self._online)
        self.networks = nn.ModuleDict({"online": self._online, "frozen": self._target}).to(context.device)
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
        if not (
            iterations := self._replay.collect(sampler, self._exploration.policy(self._predict, sampler))
        ):
            return {}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for _ in range(iterations):
            self._polyak_update(tau=1.0)
            for _ in range(self._config.fit_steps):
                self._step(learning_rate, **self._replay.sample(sampler))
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
        weight: Tensor | None = None,
    ) -> LossAndMetrics:
        q_value = select(self._online(observation), action[:, 0])
        next_q_values = self._context.action_mask(self._target(next_observation), next_observation)
        td_error = q_value - (reward + discount * next_q_values.amax(dim=1))
        loss = weighted_mean(td_error.square(), weight)
        return loss, {"loss": loss, "q_value": q_value.mean(), PRIORITY: td_error}

    def policy(self) -> Policy:
        return DeterministicPolicy(
            self._online, greedy_action, self._context.device, self._context.action_mask
        )

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._exploration.final_policy(self._predict, rng)
