"""Relative entropy policy search (Peters et al. 2010).

Reweight a rollout's steps to earn the most reward, while the weights stay within `epsilon` of even and
the states that are left still balance those that are reached. The dual of that problem gives a value
function and a temperature, and a step's weight is the exponential of its Bellman error over the
temperature. Then fit the policy to the weighted actions.

Departures: discounted episodes in place of an endless task, so the weights need not sum to one, and their
divergence is the generalised one. The value function is linear in random Fourier features (van Hoof et al.
2015). As in the paper, a sampled next state stands for the expected one, which is optimistic under noise.
"""

import math

import numpy as np
from threadpoolctl import threadpool_limits

from rlcore.algorithms.common.config import DiscountedConfig, Preset
from rlcore.algorithms.common.context import Context
from rlcore.algorithms.common.weighted_fit import WeightedFit, WeightedFitConfig
from rlcore.algorithms.registry import register_algorithm
from rlcore.core import heartbeat
from rlcore.core.fields import Count, Real
from rlcore.core.hyperparameters import hyperparameter
from rlcore.core.protocols import Array, Policy, State
from rlcore.data.sampler import Sampler
from rlcore.envs.spaces import Spaces

# Beyond it, a trial point of the dual's search would overflow.
LARGEST_EXPONENT = 30.0


class REPSConfig(WeightedFitConfig, DiscountedConfig):
    n_steps: Count = hyperparameter(2048, "Steps of each copy in a rollout.", ge=1, le=10**6, basic=True)
    epsilon: Real = hyperparameter(
        0.1, "How uneven the weights may be, as a KL divergence.", gt=0, le=10, basic=True
    )
    n_features: Count = hyperparameter(64, "Random features of the value function.", ge=1, le=2048)

    def transitions_held(self, steps: int) -> int:
        return self.n_steps * self.n_envs


def fourier_features(
    seen: Array, reached: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """With a constant. Their wavelengths suit the spread of what was seen."""
    centre, spread = seen.mean(axis=0), seen.std(axis=0) + 1e-3
    frequencies = rng.standard_normal((seen.shape[1], count + 1)) / np.sqrt(seen.shape[1])
    phases = rng.uniform(0, 2 * np.pi, count + 1)
    frequencies[:, 0] = phases[0] = 0
    here, there = (np.cos((own - centre) / spread @ frequencies + phases) for own in (seen, reached))
    return here, there


def solve_dual(reward: Array, change: Array, epsilon: float) -> tuple[Array, float]:
    """The weights and the temperature. `change` is each step's discounted next features less its own.

    The weights w maximise mean(w * reward), with mean(w * change) = mean(change) and
    mean(w log w - w + 1) <= epsilon.
    """
    # Imported here because it takes a third of a second, which other algorithms should not pay.
    from scipy import optimize

    # Start from the least-squares value function, in a basis in which the dual is nearly round.
    axes, sizes, _ = np.linalg.svd(change, full_matrices=False)
    basis = axes[:, sizes > 1e-6 * sizes[0]] * math.sqrt(len(reward))
    residual = reward - basis @ (basis.T @ reward) / len(reward)
    scale = math.sqrt(np.square(residual).mean())
    if scale <= 1e-6 * np.abs(reward).max():
        return np.ones(len(reward)), 0.0
    balance = basis.mean(axis=0)

    def exponents(point: Array) -> Array:
        return np.asarray((residual / scale + basis @ point[1:]) / point[0]).clip(max=LARGEST_EXPONENT)

    def dual(point: Array) -> tuple[float, Array]:
        heartbeat.beat()
        exponent = exponents(point)
        weight = np.exp(exponent)
        value = point[0] * (epsilon + weight.mean() - 1) - balance @ point[1:]
        slack = epsilon - (weight * exponent - weight + 1).mean()
        return value, np.append(slack, weight @ basis / len(weight) - balance)

    start = np.append(max(1 / math.sqrt(2 * epsilon), np.abs(residual).max() / scale), np.zeros(len(balance)))
    bounds = [(1e-3, math.inf)] + [(-math.inf, math.inf)] * len(balance)
    # SciPy brings a BLAS of its own, which would round by the number of cores.
    with threadpool_limits(1, "blas"):
        found = optimize.minimize(dual, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return np.exp(exponents(found)), float(found[0] * scale)


@register_algorithm
class REPS:
    name = "reps"
    summary = "Reweights its own steps within a bound on information loss. For small, nearly noiseless tasks."
    Config = REPSConfig
    spaces = Spaces()
    step_unit = "steps"
    presets = {"CartPole-v1": Preset(200_000, {"n_envs": 8, "n_steps": 256})}

    def __init__(self, config: REPSConfig, context: Context) -> None:
        self._config, self._fit = config, WeightedFit(config, context)
        self.networks = self._fit.actor

    def iterate(self, sampler: Sampler) -> dict[str, float]:
        config, rng = self._config, self._fit.rng
        steps = sampler.steps(self.networks.exploring(rng), config.n_steps)
        observation, reached = (
            sampler.normalizer.observations(seen).reshape(steps.reward.size, -1)
            for seen in (steps.observation, steps.next_observation)
        )
        sampler.require_finite(observation, reached, steps.reward)
        here, there = fourier_features(observation, reached, config.n_features, rng)
        change = config.gamma * ~steps.terminated.reshape(-1, 1) * there - here
        reward = sampler.normalizer.rewards(steps.reward).ravel().astype(np.float64)
        weight, temperature = solve_dual(reward, change, config.epsilon)
        figures = self._fit(sampler, observation, steps.action.reshape(len(weight), -1), weight)
        return figures | {"temperature": temperature}

    def policy(self) -> Policy:
        return self.networks.deterministic()

    def state_dict(self) -> State:
        return self._fit.state.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._fit.state.load_state_dict(state)
