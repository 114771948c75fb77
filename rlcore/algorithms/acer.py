"""Actor-critic with experience replay (Wang et al. 2017, arXiv:1611.01224), for discrete actions.

After each rollout, update on it and on a few replayed ones. Retrace corrects the critic's targets for the
behaviour policy. The policy gradient uses truncated importance sampling with bias correction, and is
projected into a trust region around a running average of the policy.

Departures: environments step synchronously, and the number of replayed batches is fixed. Actor and critic
share no layers. There is no continuous form. The critic's squared error is not halved, so `q_coef` is half
of OpenAI Baselines'.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.config import RolloutConfig
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.q_learning import greedy_action
from rlcore.algorithms.common.rollouts import flat_observations
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core.errors import Problem
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.core.state import TrainingState
from rlcore.core.transitions import Transitions
from rlcore.data.replay.segments import SegmentReplayBuffer
from rlcore.data.returns import retrace
from rlcore.data.sampler import Sampler
from rlcore.envs.catalog import EnvProperties
from rlcore.envs.spaces import Spaces
from rlcore.nn.distributions import select
from rlcore.nn.inference import Predictor
from rlcore.nn.networks import PolyakUpdate, frozen_copy
from rlcore.nn.policies import DeterministicPolicy, FunctionPolicy
from rlcore.optim.gradient_step import LossAndMetrics

MIN_PROBABILITY = 1e-6


class ACERConfig(RolloutConfig):
    critic_key = "qf"

    learning_rate: hp.LearningRate = 7e-4
    optimizer: hp.Optimizer = "rmsprop"
    n_envs: hp.NEnvs = 8
    n_steps: Count = hyperparameter(
        20, "Rollout length, in steps of each environment.", ge=1, le=10**4, basic=True
    )
    gamma: hp.Gamma = 0.99
    buffer_size: hp.BufferSize = 50_000
    learning_starts: Count = hyperparameter(
        1000, "Warm-up: steps before anything is replayed.", ge=0, le=10**9
    )
    replay_ratio: Count = hyperparameter(
        4, "Replay ratio: replayed batches after each rollout.", ge=0, le=1000, basic=True
    )
    correction_term: Real = hyperparameter(10.0, "Importance weight truncation (c).", gt=0, le=10**6)
    delta: Real = hyperparameter(1.0, "Trust region size (delta) around the average policy.", ge=0, le=10**6)
    alpha: Real = hyperparameter(0.99, "Decay rate (alpha) of the average policy.", ge=0, le=1)
    ent_coef: hp.EntCoef = 0.01
    q_coef: Real = hyperparameter(0.5, "Q-function coefficient in the loss.", ge=0, le=100)
    max_grad_norm: hp.MaxGradNorm = 10.0

    def gradient_steps_in(self, steps: int) -> int:
        return steps * (1 + self.replay_ratio) // (self.n_steps * self.n_envs)

    def transitions_held(self, steps: int) -> int:
        return min(self.buffer_size, steps)

    def problems_with(self, env: EnvProperties) -> Iterator[Problem]:
        yield from super().problems_with(env)
        if self.buffer_size < self.n_steps * self.n_envs:
            yield Problem("buffer_size", f"Must hold a rollout: {self.n_steps * self.n_envs:,} transitions.")


def truncated_policy_gradient(
    probabilities: Tensor,
    behaviour: Tensor,
    q_values: Tensor,
    action: Tensor,
    target: Tensor,
    truncation: Tensor,
) -> Tensor:
    """Equation 9, as a gradient with respect to the action probabilities."""
    ratio = probabilities / behaviour
    baseline = (probabilities * q_values).sum(dim=1, keepdim=True)
    taken = action[:, None] == torch.arange(q_values.shape[1], device=q_values.device)
    sampled = torch.where(
        taken, ratio.clamp(max=truncation) * (target[:, None] - baseline) / probabilities, 0.0
    )
    return sampled + (1 - truncation / ratio).clamp(min=0) * (q_values - baseline)


def project_to_trust_region(gradient: Tensor, kl_gradient: Tensor, delta: Tensor) -> Tensor:
    """Equation 12: the nearest gradient whose product with `kl_gradient` is at most `delta`."""
    excess = ((kl_gradient * gradient).sum(dim=1, keepdim=True) - delta).clamp(min=0)
    return gradient - excess / kl_gradient.square().sum(dim=1, keepdim=True) * kl_gradient


def _probabilities(logits: Tensor) -> Tensor:
    return logits.softmax(dim=1) + MIN_PROBABILITY


@register_algorithm
class ACER:
    name = "acer"
    summary = "An actor-critic for discrete actions with experience replay. More sample-efficient than A2C."
    Config = ACERConfig
    spaces = Spaces(actions=(Discrete,))
    step_unit = "steps"
    supports_action_masks = True
    presets = load_presets(name)

    def __init__(self, config: ACERConfig, context: Context) -> None:
        self._config, self._context, self._mask = config, context, context.action_mask
        actions = context.actions.choices[0]
        self._actor = context.network(config, actions, role="actor", output_gain=0.01)
        self._critic = context.network(config, actions)
        self._average_actor = frozen_copy(self._actor)
        trained = nn.ModuleDict({"actor": self._actor, "critic": self._critic})
        self.networks = nn.ModuleDict({"trained": trained, "average": self._average_actor}).to(context.device)
        self._step = context.gradient_step(self.networks, trained, self._loss, epsilon=1e-5)
        self._polyak_update = PolyakUpdate(self._average_actor, self._actor)
        self._predict_logits = Predictor(self._actor, context.device)
        self._predict_q_values = Predictor(self._critic, context.device)
        self._replay = SegmentReplayBuffer(
            config.buffer_size, config.n_envs, actions, context.flat_space, context.generator("replay")
        )
        self._rng = context.generator("actions")
        self.state = TrainingState(
            networks=self.networks, step=self._step, replay=self._replay, rng=self._rng
        )

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        rollout = sampler.steps(self.stochastic_policy(self._rng), config.n_steps)
        self._replay.add(rollout)
        learning_rate, ent_coef = self._context.schedules(
            sampler.steps_taken, "learning_rate", "ent_coef"
        ).values()
        self._update(rollout, sampler, learning_rate, ent_coef)
        for _ in range(config.replay_ratio if sampler.steps_taken >= config.learning_starts else 0):
            replayed = self._replay.sample_segments(config.n_steps, config.n_envs)
            self._update(replayed, sampler, learning_rate, ent_coef)
        return self._step.pop_metrics() | {"learning_rate": learning_rate}

    def _sample_action(self, rng: np.random.Generator, observation: Array, memory: Array | None) -> Decision:
        """The behaviour policy, whose probabilities are stored for importance sampling."""
        probabilities = self._predict_probabilities(observation)
        scores = np.log(probabilities) + rng.gumbel(size=probabilities.shape)
        action = self._mask(scores, observation).argmax(axis=1)
        return Decision(action, extras={"probabilities": probabilities})

    def _predict_probabilities(self, observation: Array) -> Array:
        logits = self._mask(self._predict_logits(observation), observation)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True) + MIN_PROBABILITY)

    def _update(self, rollout: Transitions, sampler: Sampler, learning_rate: float, ent_coef: float) -> None:
        config, shape, size = self._config, rollout.reward.shape, rollout.reward.size
        observation, next_observation = flat_observations(rollout, sampler.normalizer)
        behaviour, action = rollout.extras["probabilities"].reshape(size, -1), rollout.action.ravel()
        taken = np.arange(size), action.astype(np.intp)
        q_value = self._predict_q_values(observation)[taken].reshape(shape)
        ratio = (self._predict_probabilities(observation)[taken] / behaviour[taken]).reshape(shape)
        next_terms = self._predict_probabilities(next_observation) * self._predict_q_values(next_observation)
        next_value = next_terms.sum(axis=1).reshape(shape)
        td_error = sampler.rewards(rollout) + config.gamma * next_value * ~rollout.terminated - q_value
        target = retrace(td_error, q_value, ratio, rollout.terminated | rollout.truncated, config.gamma)
        self._step(
            learning_rate,
            config.max_grad_norm,
            observation=observation,
            action=action,
            behaviour=behaviour,
            target=target.ravel(),
            coefficients=np.array([config.correction_term, config.delta, config.q_coef, ent_coef]),
        )
        self._polyak_update(1 - config.alpha)

    def _loss(
        self, observation: Tensor, action: Tensor, behaviour: Tensor, target: Tensor, coefficients: Tensor
    ) -> LossAndMetrics:
        truncation, delta, q_coef, ent_coef = coefficients
        probabilities = _probabilities(self._mask(self._actor(observation), observation))
        q_values = self._critic(observation)
        with torch.no_grad():
            gradient = truncated_policy_gradient(
                probabilities, behaviour, q_values, action, target, truncation
            )
            gradient = gradient - ent_coef * (probabilities.log() + 1)
            # Of KL(average policy || policy).
            average = _probabilities(self._mask(self._average_actor(observation), observation))
            kl_gradient = -average / probabilities
            gradient = project_to_trust_region(gradient, kl_gradient, delta)
            entropy = -(probabilities * probabilities.log()).sum(dim=1).mean()
        value_loss = (select(q_values, action) - target).square().mean()
        loss = q_coef * value_loss - (gradient * probabilities).sum(dim=1).mean()
        return loss, {"value_loss": value_loss, "q_value": q_values.mean(), "entropy": entropy}

    def policy(self) -> Policy:
        return DeterministicPolicy(self._actor, greedy_action, self._context.device, self._mask)

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return FunctionPolicy(partial(self._sample_action, rng))
