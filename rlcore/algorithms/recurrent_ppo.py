"""PPO with an LSTM in the actor and another in the critic, for partially observable tasks.

Rollouts are cut into sequences of one length for truncated backpropagation through time. A sequence starts
from the hidden state that the rollout had there, and may hold the end of an episode, which resets it. So no
minibatch is padded, and all have one shape.

Departures: as for PPO. Gradients reach back `sequence_length` steps at most, though memory lasts longer.
"""

from collections.abc import Iterator
from functools import partial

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
from rlcore.core.errors import Problem
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.state import TrainingState
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.policies import FunctionPolicy
from rlcore.nn.recurrent import RecurrentPolicy
from rlcore.optim.gradient_step import LossAndMetrics


class RecurrentPPOConfig(RolloutConfig):
    n_envs: hp.NEnvs = 8
    n_steps: hp.RolloutSteps = 128
    net_arch: hp.NetArch = (64,)
    lstm_hidden_size: hp.LSTMHiddenSize = 64
    sequence_length: Count = hyperparameter(
        16, "Sequence length of truncated backpropagation through time.", ge=1, le=256, basic=True
    )
    learning_rate: hp.LearningRate = 3e-4
    batch_size: hp.BatchSize = 256
    n_epochs: hp.NEpochs = 10
    gae_lambda: hp.GAELambda = 0.95
    clip_range: hp.ClipRange = 0.2
    normalize_advantage: hp.NormalizeAdvantage = True
    ent_coef: hp.EntCoef = 0.0
    vf_coef: hp.VFCoef = 0.5
    max_grad_norm: hp.MaxGradNorm = 0.5
    log_std_init: hp.LogStdInit = 0.0

    def gradient_steps_in(self, steps: int) -> int:
        return steps * self.n_epochs // min(self.batch_size, self.n_steps * self.n_envs)

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        for name in ("n_steps", "batch_size"):
            if getattr(self, name) % self.sequence_length:
                yield Problem(
                    name, f"Must be a multiple of sequence_length, which is {self.sequence_length}."
                )


class RecurrentActorCritic(nn.Module):
    """Its memory is the actor's LSTM state, then the critic's."""

    def __init__(self, config: RecurrentPPOConfig, context: Context, outputs: int) -> None:
        super().__init__()
        self.actor = lstm_network(config, context, outputs, "actor")
        self.critic = lstm_network(config, context, 1, "critic")
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))
        self.mask = context.action_mask

    def forward(self, observation: Tensor, first: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The actor's outputs, the values, and the memory after each step."""
        actor_memory, critic_memory = memory.chunk(2, dim=1)
        output, actor_memory = self.actor.unroll(observation, first, actor_memory)
        value, critic_memory = self.critic.unroll(observation, first, critic_memory)
        return self.mask(output, observation), value[:, :, 0], torch.cat([actor_memory, critic_memory], dim=2)


@register_algorithm
class RecurrentPPO:
    name = "recurrent-ppo"
    summary = "PPO with an LSTM, for partially observable tasks. Try frame_stack first."
    Config = RecurrentPPOConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    supports_byte_observations = True
    presets = load_presets(name)

    def __init__(self, config: RecurrentPPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution = ActionDistribution(context.actions)
        self.networks = RecurrentActorCritic(config, context, self._distribution.output_size).to(
            context.device
        )
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        sequences, metrics = self._collect(sampler)
        scheduled = self._context.schedules(sampler.steps_taken, "learning_rate", "clip_range", "ent_coef")
        batch_size = config.batch_size // config.sequence_length
        for minibatch in minibatches(sequences, config.n_epochs, batch_size, self._rng):
            self._step(max_grad_norm=config.max_grad_norm, vf_coef=config.vf_coef, **scheduled, **minibatch)
        return self._step.pop_metrics() | metrics | {"learning_rate": scheduled["learning_rate"]}

    @torch.no_grad()
    def _sample_action(self, rng: np.random.Generator, observation: Array, memory: Array | None) -> Decision:
        networks = self.networks
        if memory is None:
            memory = np.zeros((len(observation), 2 * networks.actor.memory_size), np.float32)
        inputs, (actor_memory, critic_memory) = (
            self._tensor(observation),
            self._tensor(memory).chunk(2, dim=1),
        )
        output, actor_memory = networks.actor(inputs, actor_memory)
        next_memory = torch.cat([actor_memory, networks.critic(inputs, critic_memory)[1]], dim=1)
        action = self._distribution.sample(
            networks.mask(output, inputs).cpu().numpy(), networks.log_std.exp().cpu().numpy(), rng
        )
        return Decision(action, next_memory.cpu().numpy(), {"memory": memory})

    @torch.no_grad()
    def _collect(self, sampler: Sampler) -> tuple[dict[str, Array], dict[str, float]]:
        """A rollout with its advantages, shaped (sequence, time, ...), and each sequence's first memory."""
        config, networks, length = self._config, self.networks, self._config.sequence_length
        rollout = sampler.steps(self.stochastic_policy(self._rng), config.n_steps)
        observation, next_observation, first, action = (
            self._tensor(np.ascontiguousarray(column.swapaxes(0, 1)))
            for column in (
                *map(sampler.normalizer.observations, (rollout.observation, rollout.next_observation)),
                rollout.first.astype(np.float32),
                rollout.action,
            )
        )
        # Unrolled again with the normalizer's present statistics, so that every ratio starts at 1.
        initial_memory = self._tensor(rollout.extras["memory"][0])
        output, values, memory_after = networks(observation, first, initial_memory)
        critic_memory = memory_after.flatten(0, 1).chunk(2, dim=1)[1]
        next_values, _ = networks.critic(next_observation.flatten(0, 1), critic_memory)
        value, next_value = (flat.reshape(first.shape).T.cpu().numpy() for flat in (values, next_values))
        reward = sampler.rewards(rollout)
        advantage = generalized_advantages(
            reward, value, next_value, rollout.terminated, rollout.truncated, config.gamma, config.gae_lambda
        )
        log_prob, _ = self._distribution.log_prob_and_entropy(
            output.flatten(0, 1), networks.log_std, action.flatten(0, 1)
        )
        tensors = {
            "observation": observation,
            "first": first,
            "action": action,
            "old_log_prob": log_prob.view(first.shape),
        }
        columns = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        columns |= {"advantage": advantage.T, "value_target": (advantage + value).T}
        sequences = {name: column.reshape(-1, length, *column.shape[2:]) for name, column in columns.items()}
        memory_before = torch.cat([initial_memory[:, None], memory_after[:, :-1]], dim=1)
        sequences["memory"] = memory_before[:, ::length].flatten(0, 1).cpu().numpy()
        return sequences, {"explained_variance": explained_variance(value, advantage + value)}

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, device=self._context.device)

    def _loss(
        self,
        observation: Tensor,
        first: Tensor,
        memory: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        **coefficients: Tensor,
    ) -> LossAndMetrics:
        output, value, _ = self.networks(observation, first, memory)
        log_prob, entropy = self._distribution.log_prob_and_entropy(
            output.flatten(0, 1), self.networks.log_std, action.flatten(0, 1)
        )
        advantage = advantage.flatten()
        if self._config.normalize_advantage:
            advantage = normalize_advantages(advantage)
        return ppo_loss(
            log_prob - old_log_prob.flatten(), advantage, value - value_target, entropy, **coefficients
        )

    def policy(self) -> Policy:
        return RecurrentPolicy(
            self.networks.actor, self._distribution.mode, self._context.device, self.networks.mask
        )

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return FunctionPolicy(partial(self._sample_action, rng))
