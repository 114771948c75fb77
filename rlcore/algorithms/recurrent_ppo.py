"""PPO with an LSTM in the actor and another in the critic, for tasks where one observation is not enough.

Rollouts are cut into sequences of one length, and gradients run back through each. A sequence starts
from the memory that the rollout had there, and may hold the end of an episode, which clears it. So no
batch is padded, and all have one shape.

Departures: as for PPO. Gradients reach back `sequence_length` steps at most, though memory lasts longer.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.clipping import ClippedConfig, clipped_loss
from rlcore.algorithms.common.config import Preset, Width, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import minibatches, standardised
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.returns import explained_variance, generalized_advantages
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.recurrent import Recurrent, RecurrentPolicy


@defaults(n_envs=8, n_steps=128, batch_size=256, net_arch=(64,))
class RecurrentPPOConfig(ClippedConfig):
    lstm_hidden_size: Width = hyperparameter(64, "Width of each LSTM.", shapes_state=True, basic=True)
    sequence_length: Count = hyperparameter(
        16, "Steps that gradients run back through.", ge=1, le=256, basic=True
    )

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        for name in ("n_steps", "batch_size"):
            if getattr(self, name) % self.sequence_length:
                yield Problem(
                    name, f"Must be a multiple of sequence_length, which is {self.sequence_length}."
                )


class Networks(nn.Module):
    """Its memory is the actor's, then the critic's."""

    def __init__(self, config: RecurrentPPOConfig, context: Context, outputs: int) -> None:
        super().__init__()
        self.actor = Recurrent(config, context, config.lstm_hidden_size, outputs, output_gain=0.01)
        self.critic = Recurrent(config, context, config.lstm_hidden_size, 1, output_gain=1.0)
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))

    def forward(self, observation: Tensor, first: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The actor's outputs, the values, and the memory after each step."""
        actors, critics = memory.chunk(2, dim=1)
        output, actors = self.actor.along(observation, first, actors)
        value, critics = self.critic.along(observation, first, critics)
        return output, value[:, :, 0], torch.cat([actors, critics], dim=2)


CARTPOLE = Preset(
    100_000,
    {
        "normalize_observations": True,
        "normalize_rewards": True,
        "activation": "relu",
        "batch_size": 128,
        "gae_lambda": 0.9,
        "learning_rate": "lin_2e-3_to_2e-5",
        "lstm_hidden_size": 32,
        "sequence_length": 8,
    },
)


@register_algorithm
class RecurrentPPO:
    name = "recurrent-ppo"
    summary = "PPO with a memory, for tasks where one observation hides what matters. Try frame_stack first."
    Config = RecurrentPPOConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {"CartPole-v1": CARTPOLE, "rldeck/CartPoleNoVel-v1": CARTPOLE}

    def __init__(self, config: RecurrentPPOConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution = ActionDistribution(context.actions)
        self.networks = Networks(config, context, self._distribution.output_size).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self._state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        sequences, fit = self._collect(sampler)
        controls = config.controls(self._context, sampler.steps_taken)
        for batch in minibatches(
            config.n_epochs, config.batch_size // config.sequence_length, self._rng, **sequences
        ):
            self._step(**controls, **batch)
        return self._step.means() | {"explained_variance": fit, "learning_rate": controls["learning_rate"]}

    @torch.no_grad()
    def act(self, observation: Array, memory: Array | None) -> Decision:
        """The policy that explores."""
        networks = self.networks
        if memory is None:
            memory = np.zeros((len(observation), 2 * networks.actor.memory_size), np.float32)
        seen, (actors, critics) = self._tensor(observation), self._tensor(memory).chunk(2, dim=1)
        output, actors = networks.actor(seen, actors)
        following = torch.cat([actors, networks.critic(seen, critics)[1]], dim=1)
        action = self._distribution.sample(
            output.cpu().numpy(), networks.log_std.exp().cpu().numpy(), self._rng
        )
        return Decision(action, following.cpu().numpy(), {"memory": memory})

    @torch.no_grad()
    def _collect(self, sampler: Sampler) -> tuple[dict[str, Array], float]:
        config, networks, length = self._config, self.networks, self._config.sequence_length
        steps = sampler.steps(self, config.n_steps)
        observation, reached, first, action = (
            self._tensor(own.swapaxes(0, 1).astype(np.float32, order="C"))
            for own in (
                *map(sampler.normalizer.observations, (steps.observation, steps.next_observation)),
                steps.first,
                steps.action,
            )
        )
        # Played again under the normaliser as it now stands, so that every ratio starts at 1.
        start = self._tensor(steps.extras["memory"][0])
        output, values, after = networks(observation, first, start)
        next_values, _ = networks.critic(reached.flatten(0, 1), after.flatten(0, 1).chunk(2, dim=1)[1])
        value, next_value = (own.reshape(first.shape).T.cpu().numpy() for own in (values, next_values))
        reward = sampler.normalizer.rewards(steps.reward)
        advantage = generalized_advantages(
            reward, value, next_value, steps.terminated, steps.truncated, config.gamma, config.gae_lambda
        )
        log_prob, _ = self._distribution.log_prob_and_entropy(
            output.flatten(0, 1), networks.log_std, action.flatten(0, 1)
        )
        taken = {
            "observation": observation,
            "first": first,
            "action": action,
            "old_log_prob": log_prob.view(first.shape),
        }
        columns = {name: own.cpu().numpy() for name, own in taken.items()}
        columns |= {"advantage": advantage.T, "value_target": (advantage + value).T}
        sequences = {name: own.reshape(-1, length, *own.shape[2:]) for name, own in columns.items()}
        before = torch.cat([start[:, None], after[:, :-1]], dim=1)
        sequences["memory"] = before[:, ::length].flatten(0, 1).cpu().numpy()
        return sequences, explained_variance(value, advantage + value)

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
    ) -> tuple[Tensor, dict[str, Tensor]]:
        output, value, _ = self.networks(observation, first, memory)
        log_prob, entropy = self._distribution.log_prob_and_entropy(
            output.flatten(0, 1), self.networks.log_std, action.flatten(0, 1)
        )
        advantage = standardised(advantage.flatten(), self._config.normalize_advantage)
        log_ratio = log_prob - old_log_prob.flatten()
        return clipped_loss(log_ratio, advantage, value - value_target, entropy, **coefficients)

    def policy(self) -> Policy:
        return RecurrentPolicy(self.networks.actor, self._distribution.mode, self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
