"""Parallelised Q-network (Gallici et al. 2024, arXiv:2407.04811): Q-learning with no replay or targets.

Many environments take a short rollout epsilon-greedily. The Q-values are then fitted to its Q(lambda) returns
for a few epochs, as PPO fits its critic. Layer normalization is what keeps that stable.

Departures: Adam in place of RAdam. Only the MLP has layer normalization, and a CNN before it none. A
truncated episode bootstraps, where the authors end its return.
"""

import numpy as np
from gymnasium.spaces import Discrete
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.q_learning import EpsilonGreedy, greedy_action
from rlcore.algorithms.common.rollouts import minibatches, rollout_with_gae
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
from rlcore.nn.policies import DeterministicPolicy
from rlcore.optim.gradient_step import LossAndMetrics


class PQNConfig(RolloutConfig):
    critic_key = ""
    extension_hooks = ("observe", "reward", "transform")

    n_envs: hp.NEnvs = 128
    n_steps: hp.RolloutSteps = 32
    learning_rate: hp.LearningRate = 2.5e-4
    batch_size: hp.BatchSize = 128
    n_epochs: hp.NEpochs = 2
    gamma: hp.Gamma = 0.99
    q_lambda: Real = hyperparameter(
        0.65, "Lambda of the Q(lambda) returns. 0 gives one-step Q-learning.", ge=0, le=1, basic=True
    )
    net_arch: hp.NetArch = (256, 256)
    activation: hp.Activation = "relu"
    layer_norm: hp.LayerNorm = True
    exploration_initial_eps: hp.InitialEpsilon = 1.0
    exploration_final_eps: hp.FinalEpsilon = 0.05
    exploration_fraction: hp.ExplorationFraction = 0.1
    max_grad_norm: hp.MaxGradNorm = 10.0
    terminal_on_life_loss: hp.TerminalOnLifeLoss = False

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)


@register_algorithm
class PQN:
    name = "pqn"
    summary = "Q-learning with no replay buffer, for few discrete actions. Fast on many cheap environments."
    Config = PQNConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    supports_reset_steps = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: PQNConfig, context: Context) -> None:
        self._config, self._context, self._mask = config, context, context.action_mask
        self.networks = context.network(config, context.actions.choices[0]).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss)
        self._predict = Predictor(self.networks, context.device)
        self._rng = context.generator("pqn")
        self._exploration = EpsilonGreedy(config, context, None, self._rng)
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        transitions = sampler.steps(self._exploration.policy(self._predict, sampler), config.n_steps)
        # Peng's Q(lambda) return is the TD(lambda) return of the greedy value, which is GAE's value target.
        rollout, _ = rollout_with_gae(
            transitions, sampler, self._greedy_values, config.gamma, config.q_lambda
        )
        del rollout["advantage"]

        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for minibatch in minibatches(rollout, config.n_epochs, config.batch_size, self._rng):
            self._step(learning_rate, config.max_grad_norm, **sampler.transform(minibatch))
        epsilon = self._exploration.epsilon(sampler)
        return self._step.pop_metrics() | {"learning_rate": learning_rate, "epsilon": epsilon}

    def _greedy_values(self, observation: Array) -> Array:
        return np.asarray(self._mask(self._predict(observation), observation).max(axis=1))

    def _loss(self, observation: Tensor, action: Tensor, value_target: Tensor) -> LossAndMetrics:
        """Half the squared error against the Q(lambda) return."""
        q_value = select(self.networks(observation), action[:, 0])
        loss = 0.5 * (q_value - value_target).square().mean()
        return loss, {"loss": loss, "q_value": q_value.mean()}

    def policy(self) -> Policy:
        return DeterministicPolicy(self.networks, greedy_action, self._context.device, self._mask)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self._exploration.final_policy(self._predict, rng)
