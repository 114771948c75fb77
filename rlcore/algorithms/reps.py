"""Relative entropy policy search (Peters et al. 2010).

Reweight a rollout's steps to maximize reward, under a KL bound of `epsilon` and with the state
distribution kept stationary. The dual of that problem gives a value function and a temperature, and a
step's weight is the exponential of its Bellman error over the temperature. Then fit the policy to the
weighted actions.

Departures: discounted episodes in place of a continuing task, so the weights need not sum to one, and the
KL divergence is the generalized one. The value function is linear in random Fourier features (van Hoof et
al. 2015). As in the paper, a sampled next state stands for the expected one, which is optimistic under noise.
"""

import math

import numpy as np
from threadpoolctl import threadpool_limits
from torch import Tensor

from rlcore.algorithms.common import hyperparameters as hp
from rlcore.algorithms.common.actor_critic import StochasticActor
from rlcore.algorithms.common.config import (
    RolloutConfig,
)
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.losses import (
    policy_gradient_loss,
)
from rlcore.algorithms.common.rollouts import (
    flat_observations,
    random_minibatches,
)
from rlcore.algorithms.presets import load_presets
from rlcore.algorithms.registry import register_algorithm
from rlcore.core import heartbeat
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy
from rlcore.core.state import TrainingState
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces
from rlcore.optim.gradient_step import LossAndMetrics

# Beyond it, a trial point of the dual's search would overflow.
MAX_EXPONENT = 30.0


class REPSConfig(RolloutConfig):
    critic_key = ""

    n_steps: hp.RolloutSteps = 2048
    gamma: hp.Gamma = 0.99
    epsilon: Real = hyperparameter(
        0.1, "KL bound (epsilon) on the reweighting of a rollout.", gt=0, le=10, basic=True
    )
    n_features: Count = hyperparameter(64, "Random Fourier features of the value function.", ge=1, le=2048)
    learning_rate: hp.LearningRate = 1e-3
    fit_steps: hp.FitSteps = 50
    batch_size: hp.FitBatchSize = 256
    log_std_init: hp.LogStdInit = 0.0


def fourier_features(
    observation: Array, next_observation: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Of both, with a constant feature. The bandwidth follows the observations' standard deviation."""
    mean, std = observation.mean(axis=0), observation.std(axis=0) + 1e-3
    frequencies = rng.standard_normal((observation.shape[1], count + 1)) / np.sqrt(observation.shape[1])
    phases = rng.uniform(0, 2 * np.pi, count + 1)
    frequencies[:, 0] = phases[0] = 0
    features, next_features = (
        np.cos((inputs - mean) / std @ frequencies + phases) for inputs in (observation, next_observation)
    )
    return features, next_features


def solve_dual(reward: Array, feature_difference: Array, epsilon: float) -> tuple[Array, float]:
    """The weights and the temperature, given each step's discounted next features less its features, d.

    The weights w maximize mean(w * reward), with mean(w * d) = mean(d) and mean(w log w - w + 1) <= epsilon.
    """
    # Imported here because it takes a third of a second, which other algorithms should not pay.
    from scipy import optimize

    # Start from the least-squares value function, in a basis in which the dual is well conditioned.
    vectors, singular_values, _ = np.linalg.svd(feature_difference, full_matrices=False)
    basis = vectors[:, singular_values > 1e-6 * singular_values[0]] * math.sqrt(len(reward))
    residual = reward - basis @ (basis.T @ reward) / len(reward)
    scale = math.sqrt(np.square(residual).mean())
    if scale <= 1e-6 * np.abs(reward).max():
        return np.ones(len(reward)), 0.0
    feature_mean = basis.mean(axis=0)

    def exponents(point: Array) -> Array:
        return np.asarray((residual / scale + basis @ point[1:]) / point[0]).clip(max=MAX_EXPONENT)

    def dual(point: Array) -> tuple[float, Array]:
        heartbeat.beat()
        exponent = exponents(point)
        weight = np.exp(exponent)
        value = point[0] * (epsilon + weight.mean() - 1) - feature_mean @ point[1:]
        slack = epsilon - (weight * exponent - weight + 1).mean()
        return value, np.append(slack, weight @ basis / len(weight) - feature_mean)

    start = np.append(
        max(1 / math.sqrt(2 * epsilon), np.abs(residual).max() / scale), np.zeros(len(feature_mean))
    )
    bounds = [(1e-3, math.inf)] + [(-math.inf, math.inf)] * len(feature_mean)
    # SciPy brings a BLAS of its own, which would round by the number of cores.
    with threadpool_limits(1, "blas"):
        solution = optimize.minimize(dual, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return np.exp(exponents(solution)), float(solution[0] * scale)


@register_algorithm
class REPS:
    name = "reps"
    summary = "Reweights its own rollouts under a KL bound. For small, nearly deterministic tasks."
    Config = REPSConfig
    spaces = Spaces()
    step_unit = "steps"
    supports_action_masks = True
    presets = load_presets(name)

    def __init__(self, config: REPSConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.networks = StochasticActor(config, context, config.log_std_init).to(context.device)
        self._step = context.gradient_step(self.networks, self.networks, self._loss)
        self._rng = context.generator("actions")
        self.state = TrainingState(networks=self.networks, step=self._step, rng=self._rng)

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config = self._config
        rollout = sampler.steps(self.networks.stochastic_policy(self._rng), config.n_steps)
        observation, next_observation = flat_observations(rollout, sampler.normalizer)
        sampler.require_finite(observation, next_observation, rollout.reward)
        features, next_features = fourier_features(
            observation, next_observation, config.n_features, self._rng
        )
        feature_difference = config.gamma * ~rollout.terminated.reshape(-1, 1) * next_features - features
        reward = sampler.rewards(rollout).ravel().astype(np.float64)
        weight, temperature = solve_dual(reward, feature_difference, config.epsilon)

        action = rollout.action.reshape(len(weight), -1)
        data = {"observation": observation, "action": action, "weight": weight / weight.mean()}
        learning_rate = self._context.scheduled("learning_rate", sampler.steps_taken)
        for minibatch in random_minibatches(data, config.fit_steps, config.batch_size, self._rng):
            self._step(learning_rate, **minibatch)
        effective_share = float(1 / np.square(data["weight"]).mean())
        metrics = {
            "effective_share": effective_share,
            "learning_rate": learning_rate,
            "temperature": temperature,
        }
        return self._step.pop_metrics() | metrics

    def _loss(self, observation: Tensor, action: Tensor, weight: Tensor) -> LossAndMetrics:
        """Weighted maximum likelihood."""
        log_prob, entropy = self.networks.log_prob_and_entropy(observation, action)
        loss = policy_gradient_loss(log_prob, weight)
        return loss, {"policy_loss": loss, "entropy": entropy.mean()}

    def policy(self) -> Policy:
        return self.networks.deterministic_policy()

    def stochastic_policy(self, rng: np.random.Generator) -> Policy:
        return self.networks.stochastic_policy(rng)
