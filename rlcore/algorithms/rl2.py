"""RL squared (Duan et al. 2016, arXiv:1611.02779; Wang et al. 2016): a recurrent policy that learns to learn.

A trial is several episodes of one task. The policy sees its last action and reward, keeps its memory
through the trial, and is trained on the trial's whole return. So its memory learns to find the task out.

Departures: PPO and an LSTM, for TRPO and a GRU. A trial has a fixed number of steps, not of episodes.
Rewards are compressed before the policy reads them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlcore.algorithms.common.clipping import ClippedConfig, clipped_loss
from rlcore.algorithms.common.config import Preset, Width, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.on_policy import minibatches, standardised
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.fields import Count
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy, State
from rlcore.core.state import TrainingState
from rlcore.data.returns import explained_variance, generalized_advantages, symlog
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.envs.task_families import BANDITS, POINT_NAVIGATION
from rlcore.nn.distributions import ActionDistribution
from rlcore.nn.policies import memory_or_initial
from rlcore.nn.recurrent import Recurrent


@defaults(n_envs=32, batch_size=2048, n_epochs=4, net_arch=(64,), learning_rate=1e-3)
class RL2Config(ClippedConfig):
    # Compiling would unroll a whole trial.
    eager_only = True

    n_steps: Count = hyperparameter(
        400, "Steps in a trial. Make it hold several episodes.", ge=1, le=10**4, basic=True
    )
    lstm_hidden_size: Width = hyperparameter(64, "Width of each LSTM.", shapes_state=True, basic=True)
    adapt_episodes: Count = hyperparameter(
        1,
        "Episodes of a new task before it is scored. A trial should hold one more.",
        ge=1,
        le=1000,
        affects_training=False,
    )


@dataclass
class Listening:
    """A row of its memory is the LSTM's, then what it heard last: the action, the reward and an end."""

    actor: Recurrent
    distribution: ActionDistribution
    choose: Callable[[Array], Array]
    start: Array
    """What a blank memory stands for."""
    through_episodes: bool
    """Else the sampler blanks it when an episode ends."""

    @torch.no_grad()
    def act(self, observation: Array, memory: Array | None) -> Decision:
        memory = memory_or_initial(np.tile(self.start, (len(observation), 1)), memory)
        state, heard = np.hsplit(memory, [self.actor.memory_size])
        device = self.actor.from_output.weight.device
        inputs = (torch.tensor(own, device=device) for own in (np.hstack([observation, heard]), state))
        output, state = (own.cpu().numpy() for own in self.actor(*inputs))
        action = self.choose(output)
        following = np.hstack(
            [state, self.distribution.as_input(action), np.zeros((len(action), 2), np.float32)]
        )
        return Decision(action, following, {"heard": heard})

    def feedback(self, memory: Array, reward: Array, ended: Array) -> Array:
        self.latest = np.column_stack([memory[:, :-2], symlog(reward), ended])
        return self.latest


class Networks(nn.Module):
    def __init__(self, config: RL2Config, context: Context, outputs: int) -> None:
        super().__init__()
        self.heard, width = outputs + 2, config.lstm_hidden_size
        self.actor = Recurrent(config, context, width, outputs, output_gain=0.01, more_inputs=self.heard)
        self.critic = Recurrent(config, context, width, 1, output_gain=1.0, more_inputs=self.heard + 1)
        self.log_std = nn.Parameter(torch.full((context.actions.continuous,), config.log_std_init))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Over whole trials. The critic also sees how much of the trial has gone, as nothing follows it."""
        trials, steps, _ = inputs.shape
        never, blank = inputs.new_zeros(trials, steps), inputs.new_zeros(trials, self.actor.memory_size)
        gone = (torch.arange(steps, device=inputs.device) / steps).expand(trials, -1).unsqueeze(2)
        value, _ = self.critic.along(torch.cat([inputs, gone], dim=2), never, blank)
        return self.actor.along(inputs, never, blank)[0].flatten(0, 1), value.flatten()


@register_algorithm
class RL2:
    name = "rl2"
    summary = "Adapts to a new task in its memory, within an episode or two. For any action space."
    Config = RL2Config
    spaces = Spaces()
    step_unit = "steps"
    needs_tasks = True
    presets = {
        POINT_NAVIGATION: Preset(
            1_500_000,
            {
                "n_envs": 64,
                "n_steps": 40,
                "batch_size": 1280,
                "gamma": 0.9,
                "gae_lambda": 0.7,
                "learning_rate": "lin_3e-3_to_1e-4",
                "lstm_hidden_size": 64,
                "normalize_observations": True,
                "normalize_rewards": True,
            },
        ),
        BANDITS: Preset(
            500_000,
            {
                "n_envs": 64,
                "n_steps": 20,
                "batch_size": 640,
                "adapt_episodes": 19,
                "gamma": 0.9,
                "gae_lambda": 0.5,
                "ent_coef": 0.01,
                "learning_rate": "lin_5e-3_to_1e-4",
                "lstm_hidden_size": 32,
            },
        ),
    }

    def __init__(self, config: RL2Config, context: Context) -> None:
        self._config, self._context = config, context
        self._distribution = ActionDistribution(context.actions)
        self.networks = Networks(config, context, self._distribution.output_size).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss, epsilon=1e-5)
        self._rng = context.generator("ppo")
        self._state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        trials, fit = self._collect(sampler)
        controls = config.controls(self._context, sampler.steps_taken)
        for batch in minibatches(
            config.n_epochs, max(config.batch_size // config.n_steps, 1), self._rng, **trials
        ):
            self._step(**controls, **batch)
        return self._step.means() | {"explained_variance": fit, "learning_rate": controls["learning_rate"]}

    @torch.no_grad()
    def _collect(self, sampler: Sampler) -> tuple[dict[str, Array], float]:
        config = self._config
        sampler.set_tasks(self._rng.integers(self._context.training_tasks, size=sampler.copies).tolist())
        steps = sampler.steps(self._exploring(self._rng), config.n_steps)
        seen = np.concatenate(
            [sampler.normalizer.observations(steps.observation), steps.extras["heard"]], axis=2
        )
        trials = {"inputs": seen.swapaxes(0, 1), "action": steps.action.swapaxes(0, 1)}
        log_prob, _, values = self._judge(
            *(torch.tensor(own.copy(), device=self._context.device) for own in trials.values())
        )
        old_log_prob, value = (own.view(sampler.copies, -1).cpu().numpy().T for own in (log_prob, values))
        # An episode's end is no end here: what is learned in it pays in the next.
        over = np.broadcast_to((np.arange(config.n_steps) == config.n_steps - 1)[:, None], value.shape)
        reward, next_value = sampler.normalizer.rewards(steps.reward), np.roll(value, -1, axis=0)
        advantage = generalized_advantages(
            reward, value, next_value, over, over, config.gamma, config.gae_lambda
        )
        trials |= {
            "old_log_prob": old_log_prob.T,
            "advantage": advantage.T,
            "value_target": (advantage + value).T,
        }
        return trials, explained_variance(value, advantage + value)

    def _judge(self, inputs: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output, value = self.networks(inputs)
        return *self._distribution.log_prob_and_entropy(
            output, self.networks.log_std, action.flatten(0, 1)
        ), value

    def _loss(
        self,
        inputs: Tensor,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        value_target: Tensor,
        **coefficients: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        log_prob, entropy, value = self._judge(inputs, action)
        advantage = standardised(advantage.flatten(), self._config.normalize_advantage)
        log_ratio, value_error = log_prob - old_log_prob.flatten(), value - value_target.flatten()
        return clipped_loss(log_ratio, advantage, value_error, entropy, **coefficients)

    def _exploring(self, rng: np.random.Generator) -> Listening:
        policy, std = self.policy(), self.networks.log_std.detach().exp().cpu().numpy()
        policy.choose = lambda output: self._distribution.sample(output, std, rng)
        policy.through_episodes = True
        return policy

    def adapt(self, sampler: Sampler, rng: np.random.Generator) -> Policy:
        """Each scored episode then begins from the memory that these left."""
        exploring, adapted = self._exploring(rng), self.policy()
        exploring.through_episodes = False
        for _ in range(self._config.adapt_episodes):
            sampler.episodes(exploring, 1)
            exploring.start = adapted.start = exploring.latest[0]
        return adapted

    def policy(self) -> Listening:
        actor = self.networks.actor
        blank = np.zeros(actor.memory_size + self.networks.heard, np.float32)
        return Listening(
            actor, self._distribution, self._distribution.likeliest, blank, through_episodes=False
        )

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
