"""RL squared (Duan et al. 2016, arXiv:1611.02779; Wang et al. 2016): a recurrent policy that learns to learn.

A trial is several episodes of one task. The policy observes its previous action and reward, keeps its hidden
state through the trial, and is trained on the trial's whole return. So that state learns to infer the task.

Departures: PPO and an LSTM in place of TRPO and a GRU. A trial has a fixed number of steps, not of episodes.
The policy observes the symlog of rewards.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import normalize_advantages, ppo_loss
from rlcore.algorithms.common.lstm import lstm_network
from rlcore.algorithms.common.rollouts import minibatches
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.state import TrainingState
from rlcore.data.returns import explained_variance, generalized_advantages, symlog
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.policies import memory_or_initial
from rlcore.nn.recurrent import LSTMNetwork
from rlcore.optim.gradient_step import LossAndMetrics


class RL2Config(RolloutConfig):
    # Compiling would unroll a whole trial.
    eager_only = True

    n_envs: hp.NEnvs = 32
    n_steps: Count = hyperparameter(
        400, "Trial length, in steps. Make it hold several episodes.", ge=1, le=10**4, basic=True
    )
    net_arch: hp.NetArch = (64,)
    lstm_hidden_size: hp.LSTMHiddenSize = 64
    adapt_episodes: Count = hyperparameter(
        1,
        "Adaptation episodes on a new task before it is scored. A trial should hold one more.",
        ge=1,
        le=1000,
        affects_training=False,
    )
    learning_rate: hp.LearningRate = 1e-3
    batch_size: hp.BatchSize = 2048
    n_epochs: hp.NEpochs = 4
    gae_lambda: hp.GAELambda = 0.95
    clip_range: hp.ClipRange = 0.2
    normalize_advantage: hp.NormalizeAdvantage = True
    ent_coef: hp.EntCoef = 0.0
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 0.5
    log_std_init: hp.LogStdInit = 0.0

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)


@dataclass
class RL2Policy:
    """A row of its memory is the LSTM's state, then the previous action, reward and done flag."""

    actor: LSTMNetwork
    distribution: ActionDistribution
    choose_action: Callable[[Array], Array]
    initial_memory: Array
    through_episodes: bool
    """If false, the sampler resets the memory when an episode ends."""

    @torch.no_grad()
    def act(self, observation: Array, memory: Array | None) -> Decision:
        memory = memory_or_initial(np.tile(self.initial_memory, (len(observation), 1)), memory)
        state, previous = np.hsplit(memory, [self.actor.memory_size])
        device = self.actor.from_output.weight.device
        inputs = (torch.tensor(part, device=device) for part in (np.hstack([observation, previous]), state))
        output, state = (part.cpu().numpy() for part in self.actor(*inputs))
        action = self.choose_action(output)
        next_memory = np.hstack(
            [state, self.distribution.encode(action), np.zeros((len(action), 2), np.float32)]
        )
        return Decision(action, next_memory, {"previous": previous})

    def feedback(self, memory: Array, reward: Array, ended: Array) -> Array:
        self.latest_memory = np.column_stack([memory[:, :-2], symlog(reward), ended])
        return self.latest_memory


class RL2Networks(nn.Module):
    def __init__(self, config: RL2Config, context: Context, outputs: int) -> None:
        super().__init__()
        self.previous_size = outputs + 2
        self.actor = lstm_network(config, context, outputs, "actor", self.previous_size)
        self.critic = lstm_network(config, context, 1, "critic", self.previous_size + 1)
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Over whole trials. The critic also observes the time, since a trial's horizon is finite."""
        trials, steps, _ = inputs.shape
        no_resets, memory = inputs.new_zeros(trials, steps), inputs.new_zeros(trials, self.actor.memory_size)
        time = (torch.arange(steps, device=inputs.device) / steps).expand(trials, -1).unsqueeze(2)
        value, _ = self.critic.unroll(torch.cat([inputs, time], dim=2), no_resets, memory)
        return self.actor.unroll(inputs, no_resets, memory)[0].flatten(0, 1), value.flatten()


@register_algorithm
class RL2:
    name = "rl2"
    summary = "Adapts to a new task in its LSTM's state, within an episode or two. For any action space."
    Config = RL2Config
    spaces = Spaces()
    step_unit = "steps"
    needs_tasks = True
    presets = load_presets(name)

    def __init__(self, config: RL2Config, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution = ActionDistribution(context.actions)
        self.networks = RL2Networks(config, context, self._distribution.output_size).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        trials, metrics = self._collect(sampler)
        scheduled = self._context.schedules(sampler.steps_taken, "learning_rate", "clip_range", "ent_coef")
        batch_size = max(config.batch_size // config.n_steps, 1)
        for minibatch in minibatches(trials, config.n_epochs, batch_size, self._rng):
            self._step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **scheduled, **minibatch)
        return self._step.pop_metrics() | metrics | {"learning_rate": scheduled["learning_rate"]}

    @torch.no_grad()
    def _collect(self, sampler: Sampler) -> tuple[dict[str, Array], dict[str, float]]:
        """A trial in each environment with its advantages, shaped (trial, time, ...)."""
        config = self._config
        sampler.set_tasks(self._rng.integers(self._context.training_tasks, size=sampler.n_envs).tolist())
        rollout = sampler.steps(self._stochastic_policy(self._rng), config.n_steps)
        inputs = np.concatenate(
            [sampler.normalizer.observations(rollout.observation), rollout.extras["previous"]], axis=2
        )
        trials = {"inputs": inputs.swapaxes(0, 1), "action": rollout.action.swapaxes(0, 1)}
        log_prob, _, values = self._evaluate_actions(
            *(torch.tensor(column.copy(), device=self._context.device) for column in trials.values())
        )
        old_log_prob, value = (flat.view(sampler.n_envs, -1).cpu().numpy().T for flat in (log_prob, values))
        # Only the trial's end is terminal: what one episode finds out pays in the next.
        done = np.broadcast_to((np.arange(config.n_steps) == config.n_steps - 1)[:, None], value.shape)
        reward, next_value = sampler.rewards(rollout), np.roll(value, -1, axis=0)
        advantage = generalized_advantages(
            reward, value, next_value, done, done, config.gamma, config.gae_lambda
        )
        trials |= {
            "old_log_prob": old_log_prob.T,
            "advantage": advantage.T,
            "value_target": (advantage + value).T,
        }
        return trials, {"explained_variance": explained_variance(value, advantage + value)}

    def _evaluate_actions(self, inputs: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output, value = self.networks(inputs)
        log_prob, entropy = self._distribution.log_prob_and_entropy(
            output, self.networks.log_std, action.flatten(0, 1)
        )
        return log_prob, entropy, value

    def _loss(
        self,
        inputs: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        **coefficients: Tensor,
    ) -> LossAndMetrics:
        log_prob, entropy, value = self._evaluate_actions(inputs, action)
        advantage = advantage.flatten()
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        log_ratio, value_error = log_prob - old_log_prob.flatten(), value - value_target.flatten()
        return ppo_loss(log_ratio, advantage, value_error, entropy, **coefficients)

    def _stochastic_policy(self, rng: np.random.Generator) -> RL2Policy:
        policy, std = self.policy(), self.networks.log_std.detach().exp().cpu().numpy()
        policy.choose_action = lambda output: self._distribution.sample(output, std, rng)
        policy.through_episodes = True
        return policy

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        """Each scored episode then begins from the memory that the adaptation episodes left."""
        exploring, adapted = self._stochastic_policy(rng), self.policy()
        exploring.through_episodes = False
        for _ in range(self._config.adapt_episodes):
            sampler.episodes(exploring, 1)
            exploring.initial_memory = adapted.initial_memory = exploring.latest_memory[0]
        return adapted

    def policy(self) -> RL2Policy:
        actor, distribution = self.networks.actor, self._distribution
        zeros = np.zeros(actor.memory_size + self.networks.previous_size, np.float32)
        return RL2Policy(actor, distribution, distribution.numpy_mode, zeros, through_episodes=False)
