"""Actor-critic with experience replay (Wang et al. 2017, arXiv:1611.01224), for discrete actions.

After each rollout, learn from it and from a few replayed ones. Retrace corrects the critic's targets for
the older policy. The policy gradient cuts large importance weights and makes up for the cut with the
critic, and is bent to keep the policy near a running average of itself.

Departures: copies step together, and the number of replayed batches is fixed. Actor and critic share no
layers. There is no continuous form.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common.config import DiscountedConfig, NetworkConfig, Preset, defaults
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy, State
from rlcore.core.schedules import Coefficient, Rate
from rlcore.core.state import TrainingState
from rlcore.core.transitions import Transitions
from rlcore.data.replay.observations import ObservationStorage
from rlcore.data.replay.segments import SegmentReplayBuffer
from rlcore.data.returns import retrace
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import pick
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import TargetNetwork, frozen_copy, orthogonal
from rlcore.nn.policies import DeterministicPolicy

SMALLEST_PROBABILITY = 1e-6


@defaults(activation="tanh", n_envs=8)
class ACERConfig(NetworkConfig, DiscountedConfig):
    learning_rate: Rate = hyperparameter(7e-4, "The step size. lin_3e-4 falls linearly to zero.", basic=True)
    n_steps: Count = hyperparameter(20, "Steps of each copy in a rollout.", ge=1, le=10**4, basic=True)
    buffer_size: Count = hyperparameter(
        50_000, "Transitions that replay holds.", ge=1, le=10**8, shapes_state=True
    )
    learning_starts: Count = hyperparameter(1000, "Steps before anything is replayed.", ge=0, le=10**9)
    replay_ratio: Count = hyperparameter(4, "Replayed batches after each rollout.", ge=0, le=1000, basic=True)
    correction_term: Real = hyperparameter(10.0, "Where importance weights are cut.", gt=0, le=10**6)
    delta: Real = hyperparameter(
        1.0, "How fast a step may lead away from the average policy.", ge=0, le=10**6
    )
    alpha: Real = hyperparameter(0.99, "Share of the average policy that a step keeps.", ge=0, le=1)
    ent_coef: Coefficient = hyperparameter(
        0.01, "Weight of the entropy bonus, which keeps the policy exploring."
    )
    q_coef: Real = hyperparameter(0.5, "Weight of the critic's loss.", ge=0, le=100)
    max_grad_norm: Real = hyperparameter(
        10.0, "Gradients are scaled down to this norm. 0: never.", ge=0, le=10**6
    )

    def gradient_steps_in(self, steps: int) -> int:
        return steps * (1 + self.replay_ratio) // (self.n_steps * self.n_envs)

    def transitions_held(self, steps: int) -> int:
        return min(self.buffer_size, steps)

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.buffer_size < self.n_steps * self.n_envs:
            yield Problem("buffer_size", f"Must hold a rollout: {self.n_steps * self.n_envs:,} transitions.")


def policy_direction(
    probabilities: Tensor, behaviour: Tensor, values: Tensor, action: Tensor, target: Tensor, cut: Tensor
) -> Tensor:
    """Equation 9, as a gradient with respect to the action probabilities."""
    ratio = probabilities / behaviour
    baseline = (probabilities * values).sum(dim=1, keepdim=True)
    taken = action[:, None] == torch.arange(values.shape[1], device=values.device)
    sampled = torch.where(taken, ratio.clamp(max=cut) * (target[:, None] - baseline) / probabilities, 0.0)
    return sampled + (1 - cut / ratio).clamp(min=0) * (values - baseline)


def within_trust_region(direction: Tensor, away: Tensor, delta: Tensor) -> Tensor:
    """Equation 12: the nearest direction whose product with `away` is at most `delta`."""
    excess = ((away * direction).sum(dim=1, keepdim=True) - delta).clamp(min=0)
    return direction - excess / away.square().sum(dim=1, keepdim=True) * away


def _probabilities(logits: Tensor) -> Tensor:
    return logits.softmax(dim=1) + SMALLEST_PROBABILITY


@register_algorithm
class ACER:
    name = "acer"
    summary = "An actor-critic for discrete actions that also replays, so it needs fewer steps than A2C."
    Config = ACERConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(200_000, {})}

    def __init__(self, config: ACERConfig, context: Context) -> None:
        self._config, self._context = config, context
        actions = context.actions.choices[0]
        self._actor = orthogonal(context.network(config, actions), output_gain=0.01)
        self._critic = orthogonal(context.network(config, actions), output_gain=1.0)
        self._average = frozen_copy(self._actor)
        trained = nn.ModuleDict({"actor": self._actor, "critic": self._critic})
        self.networks = nn.ModuleDict({"trained": trained, "average": self._average}).to(context.device)
        self._step = context.gradient_step(self.networks, trained, self._loss, 1e-5, "rmsprop")
        self._lagging = TargetNetwork(self._average, self._actor)
        self._logits, self._values = (Predictor(own, context.device) for own in (self._actor, self._critic))
        rows = partial(ObservationStorage, context.observation_space)
        self._replay = SegmentReplayBuffer(
            config.buffer_size, config.n_envs, actions, rows, context.generator("replay")
        )
        self._rng = context.generator("actions")
        self._state = TrainingState(
            networks=self.networks, step=self._step, replay=self._replay, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        fresh = sampler.steps(self, config.n_steps)
        self._replay.add(fresh)
        self._learn(sampler, fresh)
        for _ in range(config.replay_ratio if sampler.steps_taken >= config.learning_starts else 0):
            self._learn(sampler, self._replay.segments(config.n_steps, config.n_envs))
        return self._step.means() | {
            "learning_rate": self._context.scheduled("learning_rate", sampler.steps_taken)
        }

    def act(self, observation: Array, memory: Array | None) -> Decision:
        """The policy that explores."""
        probabilities = self._chances(observation)
        action = (np.log(probabilities) + self._rng.gumbel(size=probabilities.shape)).argmax(axis=1)
        return Decision(action, extras={"probabilities": probabilities})

    def _chances(self, observation: Array) -> Array:
        logits = self._logits(observation)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True) + SMALLEST_PROBABILITY)

    def _learn(self, sampler: Sampler, steps: Transitions) -> None:
        config, shape, size = self._config, steps.reward.shape, steps.reward.size
        observation, reached = (
            sampler.normalizer.observations(seen).reshape(size, -1)
            for seen in (steps.observation, steps.next_observation)
        )
        behaviour, action = steps.extras["probabilities"].reshape(size, -1), steps.action.ravel()
        taken = np.arange(size), action.astype(np.intp)
        value = self._values(observation)[taken].reshape(shape)
        ratio = (self._chances(observation)[taken] / behaviour[taken]).reshape(shape)
        next_value = (self._chances(reached) * self._values(reached)).sum(axis=1).reshape(shape)
        error = (
            sampler.normalizer.rewards(steps.reward) + config.gamma * next_value * ~steps.terminated - value
        )
        self._step(
            self._context.scheduled("learning_rate", sampler.steps_taken),
            config.max_grad_norm,
            observation=observation,
            action=action,
            behaviour=behaviour,
            target=retrace(error, value, ratio, steps.terminated | steps.truncated, config.gamma).ravel(),
            coefficients=np.array(
                [
                    config.correction_term,
                    config.delta,
                    config.q_coef,
                    self._context.scheduled("ent_coef", sampler.steps_taken),
                ]
            ),
        )
        self._lagging.move(1 - config.alpha)

    def _loss(
        self, observation: Tensor, action: Tensor, behaviour: Tensor, target: Tensor, coefficients: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        cut, delta, q_coef, ent_coef = coefficients
        probabilities, values = _probabilities(self._actor(observation)), self._critic(observation)
        with torch.no_grad():
            direction = policy_direction(probabilities, behaviour, values, action, target, cut)
            direction = direction - ent_coef * (probabilities.log() + 1)
            # The gradient of KL(average || policy).
            away = -_probabilities(self._average(observation)) / probabilities
            direction = within_trust_region(direction, away, delta)
            entropy = -(probabilities * probabilities.log()).sum(dim=1).mean()
        value_loss = (pick(values, action) - target).square().mean()
        loss = q_coef * value_loss - (direction * probabilities).sum(dim=1).mean()
        return loss, {"value_loss": value_loss, "q_value": values.mean(), "entropy": entropy}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._actor, lambda logits: logits.argmax(dim=1), self._context.device)

    def state_dict(self) -> State:
        return self._state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._state.load_state_dict(state)
